//! Function handles whose signatures have been checked against Rust types.

use std::marker::PhantomData;

use super::{Runtime, UFunction};
use crate::error::{ErrorKind, Result, error};
use crate::handle::{Handle, Obj, Receiver, Target};
use crate::hint::rarely;
use crate::host::{Arguments, Outcome, TypeSpec};
use crate::image::Function;
use crate::registry::Registry;
use crate::types::Type;

/// Which way a value goes between a Rust type and a script type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    ToScript,
    /// Also for a value that goes both ways.
    FromScript,
}

impl Registry {
    /// Checks that a Rust type can stand for a script type. Rust cannot name a script's class, so
    /// a handle may be typed as a parent of it; what goes to the script is checked at each call.
    pub(crate) fn check_spec(
        &self,
        spec: &TypeSpec,
        script: &Type,
        direction: Direction,
    ) -> Result<()> {
        let rust = self.resolve_spec(spec)?;
        if self.stands_for(&rust, script, direction) {
            return Ok(());
        }
        let (script, rust) = (self.type_name(script), self.type_name(&rust));
        Err(error!(ErrorKind::WrongType, "it is `{script}`, but the Rust type stands for `{rust}`"))
    }

    fn stands_for(&self, rust: &Type, script: &Type, direction: Direction) -> bool {
        let fits = |rust, script| self.stands_for(rust, script, direction);
        match (rust, script) {
            (Type::Array(rust), Type::Array(script)) | (Type::Set(rust), Type::Set(script)) => {
                fits(rust, script)
            }
            (Type::Map(rust), Type::Map(script)) => {
                fits(&rust.0, &script.0) && fits(&rust.1, &script.1)
            }
            _ => {
                self.is_assignable(script, rust)
                    || direction == Direction::ToScript && self.is_assignable(rust, script)
            }
        }
    }
}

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
    super::calls::refuse_latent(function)?;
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
            (true, true) => registry.check_spec(&spec, &parameter.ty, Direction::FromScript),
            (false, false) => registry.check_spec(&spec, &parameter.ty, Direction::ToScript),
        };
        checked
            .map_err(|error| error.about(format_args!("parameter `{}`", parameter.info.name)))?;
    }
    match (&definition.result, R::spec()) {
        (Some(ty), Some(spec)) => registry
            .check_spec(&spec, ty, Direction::FromScript)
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
