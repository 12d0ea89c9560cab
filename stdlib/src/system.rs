//! Output, assertions, and a few doors into the VM.
//!
//! Text goes to handlers that the host sets, so a script does no IO of its own.

use bpvm::{Class, Error, FaultKind, Result, Runtime, UClass, ufunctions};

use crate::text::charge_text;

pub struct System;

#[ufunctions(library)]
impl System {
    /// Writes a value, and a line break, to the game's output.
    #[ufunction(pure)]
    fn print(runtime: &mut Runtime, #[uparam(printed)] value: &str) -> Result<()> {
        charge_text(runtime, value.len()).map(|()| runtime.print(value))
    }

    /// Writes a value to the game's warnings.
    #[ufunction(pure)]
    fn warn(runtime: &mut Runtime, #[uparam(printed)] value: &str) -> Result<()> {
        charge_text(runtime, value.len()).map(|()| runtime.warn(value))
    }

    /// Faults with `AssertFailed` unless the condition is true.
    #[ufunction(pure)]
    fn assert(condition: bool, #[uparam(default = "")] message: &str) -> Result<()> {
        // More than a fault keeps, and little enough to copy at no cost in steps.
        match (condition, &message[..message.floor_char_boundary(4000)]) {
            (true, _) => Ok(()),
            (false, "") => Err(Error::new(FaultKind::AssertFailed, "the condition is false")),
            (false, message) => Err(Error::new(FaultKind::AssertFailed, message)),
        }
    }

    /// Frees every object that nothing reaches, now. It costs a step for each object and reference.
    #[ufunction]
    fn collect_garbage(runtime: &mut Runtime) {
        runtime.collect_garbage();
    }

    /// The class with this name, whatever its case, or `none`.
    #[ufunction(pure)]
    fn find_class(runtime: &mut Runtime, #[uparam(printed)] name: &str) -> Result<Option<Class>> {
        charge_text(runtime, name.len())?;
        Ok(runtime.try_find_class(name).as_ref().map(UClass::handle))
    }
}
