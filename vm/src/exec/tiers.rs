//! Deciding what becomes machine code, and keeping track of what has.
//!
//! Nothing is counted on the interpreter's fast paths. A function warms up when it is entered
//! from outside the interpreter, and when a slice of steps happens to end in it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bpvm_model::error::guarded;
use bpvm_model::types::FunctionId;

use super::Machine;
use super::entries::LoopEntry;
use crate::image::{Function, Image};

/// The heat at which a function is compiled. A call from outside the interpreter adds one.
pub(crate) const HOT: u32 = 200;
/// The heat of one sample, which stands for about a thousand interpreted steps.
const SAMPLE_HEAT: u32 = 50;
/// A prime, so that it falls on each of a loop's calls in turn.
const CALLS_PER_SAMPLE: u32 = 17;

/// How a VM runs scripts. The tiers give the same results, faults and step counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tier {
    /// Only interpret.
    Interp,
    /// Compile every function to machine code as it is loaded.
    Jit,
    /// Interpret at first, and compile what is hot on a background thread.
    #[default]
    Auto,
}

/// Something to compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    /// A whole function.
    Function(FunctionId),
    /// The rest of a call that is in the interpreter, from the start of the loop at this position.
    Loop(FunctionId, usize),
}

/// Makes machine code. It reports through each function's [`MachineCode`].
pub trait CodeGenerator: Send {
    /// Begins a generation of code for this image, and the machine at this address.
    fn start(&mut self, image: Arc<Image>, machine: usize);
    /// Compiles in the background, without waiting. `Err` says why nothing can be compiled here.
    fn submit(&mut self, job: Job) -> Result<(), String>;
    /// Compiles every script function before it returns, or fails as `submit` does.
    fn compile_all(&mut self) -> Result<(), String>;
    /// Waits for the jobs submitted so far.
    fn wait(&mut self);
    /// Ends the generation: nothing more is compiled, and its code is freed.
    fn stop(&mut self);
}

#[derive(Default)]
pub(crate) struct Tiering {
    pub tier: Tier,
    pub generator: Option<Box<dyn CodeGenerator>>,
    /// For tests: every loop is compiled at once and entered in mid-call, and nothing else is.
    pub enters_every_loop: bool,
    pub calls_out: u32,
    /// Why the generator has been given up.
    pub failure: Option<String>,
}

impl Machine {
    /// The length of the interpreter's slices of steps. They are short, because the end of one
    /// is also its sample of what is hot.
    #[inline(always)]
    pub(crate) fn interpreter_slice(&self) -> u64 {
        if self.tiering.enters_every_loop { 0 } else { 1000 }
    }

    /// No machine code may be running.
    pub(crate) fn stop_compiling(&mut self) {
        if let Some(generator) = &mut self.tiering.generator {
            generator.stop();
        }
        if self.tiering.generator.is_some() || self.profiler.is_some() {
            self.image.functions.iter().for_each(|function| function.machine_code.forget());
        }
    }

    pub(crate) fn start_compiling(&mut self) {
        self.divert_calls_to_profiler();
        let address = std::ptr::from_mut(self).expose_provenance();
        if let Some(generator) = &mut self.tiering.generator {
            generator.start(self.image.clone(), address);
            if self.tiering.tier == Tier::Jit
                && let Err(reason) = generator.compile_all()
            {
                self.give_up_compiling(reason);
            }
        }
    }

    /// A generator fails so only before it has made any code.
    #[cold]
    fn give_up_compiling(&mut self, reason: String) {
        let warning = format!("scripts will be interpreted, because {reason}");
        (self.tiering.generator, self.tiering.failure) = (None, Some(reason));
        // If the handler panics, nobody is left to tell.
        _ = guarded(|| Ok((self.on_warn)(&warning)));
    }

    /// Adds heat to a script function, and has it compiled as it turns hot.
    #[inline]
    pub(crate) fn warm(&mut self, function: &Function, heat: u32) {
        let before = function.machine_code.heat.load(Ordering::Relaxed);
        if before < HOT {
            function.machine_code.heat.store(before + heat, Ordering::Relaxed);
            if before + heat >= HOT {
                self.submit(Job::Function(function.id));
            }
        }
    }

    #[cold]
    fn submit(&mut self, job: Job) {
        let Tiering { tier: Tier::Auto, generator: Some(generator), enters_every_loop, .. } =
            &mut self.tiering
        else {
            return;
        };
        let submitted = match job {
            _ if !*enters_every_loop => generator.submit(job),
            Job::Function(_) => Ok(()),
            Job::Loop(..) => generator.submit(job).map(|()| generator.wait()),
        };
        submitted.unwrap_or_else(|reason| self.give_up_compiling(reason));
    }

    /// A slice has ended at a call.
    #[cold]
    pub(crate) fn sample_call(&mut self, caller: &Function, callee: &Function) {
        if callee.code().is_some() {
            self.warm(callee, SAMPLE_HEAT);
        }
        self.warm(caller, SAMPLE_HEAT);
    }

    /// The interpreter has called machine code, where nearly all slices then end. So that the
    /// calling loop is sampled too, a slice is sometimes cut short.
    #[inline]
    pub(crate) fn after_machine_code(&mut self) {
        self.tiering.calls_out += 1;
        if self.tiering.calls_out == CALLS_PER_SAMPLE {
            self.tiering.calls_out = 0;
            self.end_slice();
        }
    }

    /// A slice has ended in the loop that starts at `position`. Gives its machine code, if any.
    #[cold]
    pub(crate) fn sample_loop(
        &mut self,
        function: &Function,
        position: usize,
    ) -> Option<LoopEntry> {
        if self.tiering.tier != Tier::Auto || self.tiering.generator.is_none() {
            return None;
        }
        let is_hot = function.machine_code.heat.load(Ordering::Relaxed) + SAMPLE_HEAT >= HOT;
        if is_hot || self.tiering.enters_every_loop {
            if function.machine_code.loop_address(position).is_some() {
                return function
                    .machine_code
                    .loop_entry(position)
                    .filter(|_| self.has_room_for_machine_code());
            }
            if function.machine_code.request_loop(position) {
                // Ahead of the whole function, since this call is waiting and no other may come.
                self.submit(Job::Loop(function.id, position));
            }
        }
        self.warm(function, SAMPLE_HEAT);
        None
    }
}
