//! The profiler. It puts an entry of its own where each function's machine code would be, so that
//! both tiers bring every call to it, and neither tests for it while it is off.

mod recording;
mod report;

use bpvm_model::error::Result;
use bpvm_model::registry::FunctionFlags;
pub(crate) use recording::Profiler;
pub use report::{FunctionProfile, Profile};

use super::Machine;
use crate::image::Function;

impl Machine {
    /// Comes before each generation of machine code, and so after each load.
    pub(crate) fn divert_calls_to_profiler(&mut self) {
        let image = self.linked_image();
        let Some(profiler) = &mut self.tiering.profiler else { return };
        let has_body = |it: &&Function| it.code().is_some() || it.native.is_some();
        for function in image.functions.iter().map(|function| &**function).filter(has_body) {
            let definition = &function.definition;
            let name = match definition.parameters.first() {
                Some(receiver) if definition.flags.contains(FunctionFlags::EXTENSION) => {
                    format!("{}.{}", image.registry.type_name(&receiver.ty), function.name)
                }
                _ => function.name.to_string(),
            };
            let file = function.code().map(|code| code.bytecode.file.to_string());
            let index = profiler.index_of(name, file);
            function.machine_code.divert_to_profiler(index);
        }
    }

    /// Times one call of a function.
    pub(super) fn profiled(
        &mut self,
        function: &Function,
        call: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        // Going on after a wait adds to a function's time, but is no new call.
        let is_call = self.population.waits.resuming.frame == Default::default();
        let profiled = self.tiering.profiler.as_mut().zip(function.machine_code.profile_index());
        let timing = profiled.map(|(profiler, index)| profiler.begin(index, is_call));
        let outcome = call(self);
        if let Some((profiler, timing)) = self.tiering.profiler.as_mut().zip(timing) {
            profiler.end(timing);
        }
        outcome
    }

    /// Begins a profile, in place of any that is running. No call may be under way.
    pub(crate) fn start_profiling(&mut self) {
        self.stop_compiling();
        self.tiering.profiler = Some(Box::new(Profiler::new()));
        self.start_compiling();
    }

    /// No call may be under way.
    pub(crate) fn stop_profiling(&mut self) -> Option<Profile> {
        let profile = self.tiering.profiler.as_ref()?.profile();
        self.stop_compiling();
        self.tiering.profiler = None;
        self.start_compiling();
        Some(profile)
    }

    /// For a call that the interpreter makes in place, because the thread's stack or the call
    /// depth is running out. Its time goes to the nearest caller that is timed.
    #[cold]
    pub(crate) fn count_untimed_call(&mut self, function: &Function) {
        if let Some((profiler, index)) =
            self.tiering.profiler.as_mut().zip(function.machine_code.profile_index())
        {
            profiler.count(index);
        }
    }
}
