//! Conveniences for calling functions. The calls themselves, and the handles that make them, are in
//! `exec/inbound`, since they fill parameter buffers.

use bpvm_model::error::Result;

use crate::exec::{Arguments, Handle, Receiver, Runtime, TypedFunction, UFunction};

impl Runtime {
    /// What runs when the function is called on this object.
    pub fn override_of(&self, object: impl Handle, function: &UFunction) -> Result<UFunction> {
        let id = self.find_override(object.handle().untyped(), function)?.id;
        Ok(UFunction::new(self.machine.edition.shared_image(), id))
    }

    /// Whether calling the function on this object would do anything.
    #[doc(hidden)]
    #[inline(always)]
    pub fn has_body_for(&self, object: impl Handle, function: &UFunction) -> bool {
        let object = object.handle().untyped();
        match self.resolve_quickly(function, Receiver::Object(object)) {
            Some(resolved) => !resolved.callee.is_empty,
            None => self.find_override(object, function).is_ok_and(|found| !found.is_empty),
        }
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
        runtime.check_family(&self.function().image, self.function().name())?;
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
