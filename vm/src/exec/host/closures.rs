//! The closures of natives that are built at run time.
//!
//! One that takes `Value`s is called through a thunk. A typed or a flat one gets the same two entries that the macros write, from `native`.

use bpvm_model::error::Result;
use bpvm_model::registry::Native;
use bpvm_model::value::Value;
use smallvec::SmallVec;

use super::latent::WaitKey;
use super::native::call_flat;
use super::{DynamicLatent, FFrame, Scalar, TypeSpec};
use crate::exec::Runtime;
use crate::image::{NativeBody, Reach};

pub(super) type ValueClosure = Box<dyn Fn(&mut Runtime, &[Value]) -> Result<Value> + Send + Sync>;

pub(super) trait FlatClosure:
    Fn(&mut Runtime, &[Scalar], &mut [Scalar]) -> Result<()> + Send + Sync + 'static
{
}

impl<F> FlatClosure for F where
    F: Fn(&mut Runtime, &[Scalar], &mut [Scalar]) -> Result<()> + Send + Sync + 'static
{
}

pub(super) type LatentClosure =
    Box<dyn Fn(&mut Runtime, &[Value], DynamicLatent) -> Result<()> + Send + Sync>;

/// The list is the caller's, since moving it out would cost a fifth of a call.
#[inline(always)]
fn read_arguments(frame: &mut FFrame<'_>, arguments: &mut SmallVec<[Value; 4]>) -> Result<()> {
    if let Some(object) = frame.object_value() {
        arguments.push(object);
    }
    for index in 0..frame.parts().1.parameter_slots.len() {
        arguments.push(frame.argument_value(index)?);
    }
    Ok(())
}

/// The exec thunk of a native whose signature is data.
pub(super) fn call_with_values(frame: &mut FFrame<'_>) -> Result<()> {
    let mut arguments = SmallVec::new();
    read_arguments(frame, &mut arguments)?;
    let (machine, function, _) = frame.parts();
    let closure = function.definition.closure.as_ref().and_then(Native::get::<ValueClosure>);
    let result =
        closure.expect("this thunk comes with its closure")(Runtime::of(machine), &arguments)?;
    frame.write_result(&result)
}

/// The same for one that is latent.
pub(super) fn start_with_values(frame: &mut FFrame<'_>) -> Result<()> {
    let machine = frame.parts().0;
    let token =
        DynamicLatent::from_key(WaitKey { vm: machine.id, id: machine.population.waits.token });
    let mut arguments = SmallVec::new();
    read_arguments(frame, &mut arguments)?;
    let (machine, function, _) = frame.parts();
    let closure = function.definition.closure.as_ref().and_then(Native::get::<LatentClosure>);
    closure.expect("this thunk comes with its closure")(Runtime::of(machine), &arguments, token)
}

/// The entries of one that takes and gives only scalars, and what keeps its closure alive.
pub(super) fn flat_body<F: FlatClosure>(closure: F) -> (NativeBody, Native) {
    let closure = Native::new(closure);
    let state = closure.get::<F>().map(|it| std::ptr::from_ref(it).expose_provenance());
    let direct = (call_flat::<F> as *const ()).expose_provenance();
    let body = NativeBody::new(FFrame::call_with_row::<F>, direct, Reach::Runtime, None);
    (NativeBody { state, takes_row: true, ..body }, closure)
}

/// A closure that can be a native. See [`DynamicFunction::closure`](crate::DynamicFunction::closure). The trait's items are not part of the stable API.
#[diagnostic::on_unimplemented(
    message = "this closure cannot be a native",
    note = "write the types of its parameters: `&mut Runtime` if it needs that, and then up to eight host types, foreign types or `&str`",
    note = "it has to be `Fn + Send + Sync + 'static`, and return what a native may"
)]
pub trait NativeClosure<Signature> {
    #[doc(hidden)]
    fn into_native(self, names: &[&str]) -> TypedClosure;
}

/// A closure with its entries, and the signature that those trust.
pub struct TypedClosure {
    pub(super) parameters: Vec<TypeSpec>,
    pub(super) result: Option<TypeSpec>,
    pub(super) body: NativeBody,
    pub(super) closure: Native,
}
