//! The profiler. It puts an entry of its own where each function's machine code would be, so that
//! both tiers bring every call to it, and neither tests for it while it is off.

mod recording;
mod report;

use bpvm_model::error::{Error, Result};
use bpvm_model::registry::FunctionFlags;
use bpvm_model::types::Slot;
pub(crate) use recording::Profiler;
pub use report::{FunctionProfile, Profile};

use super::Machine;
use crate::image::Function;

impl Machine {
    /// Comes before each generation of machine code, and so after each load.
    pub(crate) fn divert_calls_to_profiler(&mut self) {
        let Some(profiler) = &mut self.profiler else { return };
        let has_body = |it: &&Function| it.code().is_some() || it.native.is_some();
        for function in self.image.functions.iter().map(AsRef::as_ref).filter(has_body) {
            let definition = &function.definition;
            let name = match definition.parameters.first() {
                Some(receiver) if definition.flags.contains(FunctionFlags::EXTENSION) => {
                    format!("{}.{}", self.image.registry.type_name(&receiver.ty), function.name)
                }
                _ => function.name.to_string(),
            };
            let file = function.code().map(|code| code.bytecode.file.to_string());
            let index = profiler.index_of(name, file);
            // SAFETY: `profiled_entry` runs the function that it is given, and no generator has
            // been started yet.
            unsafe { function.machine_code.divert(index, profiled_entry) };
        }
    }

    /// # Safety
    /// As for `enter`.
    unsafe fn enter_profiled(&mut self, function: &Function, buffer: *mut Slot) -> Result<()> {
        // Going on after a wait adds to a function's time, but is no new call.
        let is_call = self.waits.resuming.frame == Default::default();
        let profiled = self.profiler.as_mut().zip(function.machine_code.profile_index());
        let call = profiled.map(|(profiler, index)| profiler.begin(index, is_call));
        // SAFETY: the caller's promise.
        let outcome = unsafe { self.enter_slowly(function, buffer) };
        if let Some((profiler, call)) = self.profiler.as_mut().zip(call) {
            profiler.end(call);
        }
        outcome
    }

    /// For a call that the interpreter makes in place, because the thread's stack or the call
    /// depth is running out. Its time goes to the nearest caller that is timed.
    #[cold]
    pub(crate) fn count_untimed_call(&mut self, function: &Function) {
        if let Some((profiler, index)) =
            self.profiler.as_mut().zip(function.machine_code.profile_index())
        {
            profiler.count(index);
        }
    }
}

/// A `BufferedEntry`.
unsafe extern "C" fn profiled_entry(
    machine: &mut Machine,
    buffer: *mut Slot,
    function: &Function,
) -> Option<Error> {
    // SAFETY: both functions ask the same.
    unsafe { machine.enter_profiled(function, buffer) }.err()
}
