//! Function handles whose signatures have been checked against Rust types.

use std::marker::PhantomData;

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::handle::Obj;
use bpvm_model::registry::Registry;

use super::calls::refuse_latent;
use super::reflect::UFunction;
use super::runtime::Runtime;
use crate::exec::{Arguments, Direction, Handle, Outcome, Receiver, Target, check_spec, rarely};
use crate::image::Function;

/// A function whose signature has been checked, once, against Rust types.
pub struct TypedFunction<A, R = ()> {
    function: UFunction,
    signature: PhantomData<fn(A) -> R>,
}

impl UFunction {
    /// A handle that calls it with a tuple of arguments `A`, and gives `R`, or `()`.
    pub fn typed<A: Arguments, R: Outcome>(&self) -> Result<TypedFunction<A, R>> {
        let checked = check_signature::<A, R>(&self.image.registry, self.linked());
        checked.map_err(|error| error.about(format_args!("`{self}`")))?;
        Ok(TypedFunction { function: self.clone(), signature: PhantomData })
    }
}

pub(super) fn check_signature<A: Arguments, R: Outcome>(
    registry: &Registry,
    function: &Function,
) -> Result<()> {
    refuse_latent(function)?;
    let (definition, specs) = (&function.definition, A::specs());
    if specs.len() != definition.parameters.len() {
        let (wanted, given) = (definition.parameters.len(), specs.len());
        return Err(error!(
            ErrorKind::WrongCount,
            "it has {wanted} parameters, but the Rust signature has {given}"
        ));
    }
    for (parameter, (spec, is_written_back)) in definition.parameters.iter().zip(specs) {
        let checked = match (parameter.is_written_back(), is_written_back) {
            (true, false) => Err(error!(
                ErrorKind::WrongType,
                "it is written back, so its Rust type is `Ref<T>`"
            )),
            (false, true) => Err(error!(
                ErrorKind::WrongType,
                "it is not `ref` or `out`, but its Rust type is `Ref<T>`"
            )),
            (true, true) => check_spec(registry, &spec, &parameter.ty, Direction::FromScript),
            (false, false) => check_spec(registry, &spec, &parameter.ty, Direction::ToScript),
        };
        checked
            .map_err(|error| error.about(format_args!("parameter `{}`", parameter.info.name)))?;
    }
    match (&definition.result, R::spec()) {
        (Some(ty), Some(spec)) => check_spec(registry, &spec, ty, Direction::FromScript)
            .map_err(|it| it.about("the result")),
        (None, None) => Ok(()),
        (Some(_), None) => {
            Err(error!(ErrorKind::WrongType, "it gives a result, but the Rust signature has `()`"))
        }
        (None, Some(_)) => {
            Err(error!(ErrorKind::WrongType, "it gives no result, but the Rust signature has one"))
        }
    }
}

impl<A: Arguments, R: Outcome> TypedFunction<A, R> {
    /// Calls it on an object or, if it is global, on `None`. Overrides apply.
    #[inline(always)]
    pub fn call(
        &self,
        runtime: &mut Runtime,
        target: impl Target,
        arguments: A::Passed<'_>,
    ) -> Result<R> {
        let target = target.receiver();
        let Some(resolved) = runtime.resolve_quickly(&self.function, target) else {
            return rarely((target, arguments), |(target, arguments)| {
                self.call_slowly(runtime, target, arguments)
            });
        };
        // SAFETY: the signature was checked when the handle was made, and overrides have the same.
        unsafe { runtime.machine.call_typed::<A, R>(resolved, arguments) }
    }

    #[cold]
    #[inline(never)]
    fn call_slowly(
        &self,
        runtime: &mut Runtime,
        target: Receiver<Obj>,
        arguments: A::Passed<'_>,
    ) -> Result<R> {
        let resolved = runtime.resolve_function(&self.function, target)?;
        // SAFETY: as in `call`. What stands for the function after a reload has the same signature.
        unsafe { runtime.machine.call_typed_slowly::<A, R>(resolved, arguments) }
    }

    /// The function that it calls.
    pub fn function(&self) -> &UFunction {
        &self.function
    }
}

impl<A: Arguments> TypedFunction<A> {
    /// Calls it on each object that is valid when its turn comes, as a frame calls `Tick`. All the
    /// calls share one budget of steps. An error in one goes to the fault handler and the rest go
    /// on, unless it is a limit fault.
    pub fn call_each<'a>(
        &self,
        runtime: &mut Runtime,
        objects: impl IntoIterator<Item = impl Handle>,
        arguments: A::Passed<'a>,
    ) -> Result<()>
    where
        A::Passed<'a>: Clone,
    {
        runtime.check_family(&self.function.image, self.function.name())?;
        runtime.as_one_call(|runtime| {
            for object in objects {
                if runtime.is_valid(object) {
                    let outcome = self.call(runtime, object, arguments.clone());
                    runtime.report(outcome)?;
                }
            }
            Ok(())
        })
    }
}

impl<A, R> Clone for TypedFunction<A, R> {
    fn clone(&self) -> Self {
        Self { function: self.function.clone(), signature: PhantomData }
    }
}

impl<A, R> std::fmt::Debug for TypedFunction<A, R> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "TypedFunction({})", self.function)
    }
}
