//! Deciding what becomes machine code, and keeping track of what has.
//!
//! Nothing is counted on the interpreter's fast paths. A function warms up when it is entered
//! from outside the interpreter, and when a quantum of steps happens to end in it. One that is called again and again is compiled
//! whole. A long call gets an entry into the loop that it is in.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bpvm_model::types::FunctionId;

use super::Machine;
use super::abi::LoopEntry;
use super::profile::Profiler;
use crate::image::{Function, Image, MachineCode, Stage};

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

/// The VM that machine code is made for.
#[derive(Clone)]
pub struct CodeOwner {
    /// The address of its machine.
    pub machine: usize,
    /// How it hashes keys.
    pub hasher: crate::heap::KeyHasher,
}

/// Makes machine code. It reports through each function's `MachineCode`.
pub trait CodeGenerator: Send {
    /// Begins a generation of code for this image.
    fn start(&mut self, image: Arc<Image>, owner: CodeOwner);
    /// Goes on with an image that has more definitions. Before it returns, the code that relies on a function having no
    /// override is out of use if that has one now. No machine code may be running.
    fn extend(&mut self, image: Arc<Image>);

    /// Compiles in the background, without waiting. `Err` says why nothing can be compiled here.
    fn submit(&mut self, job: Job) -> Result<(), String>;
    /// Compiles every script function that has no machine code before it returns, or fails as `submit` does.
    fn compile_all(&mut self) -> Result<(), String>;
    /// Waits for the jobs submitted so far.
    fn wait(&mut self);
    /// Ends the generation: nothing more is compiled, and its code is freed.
    fn stop(&mut self);
}

#[derive(Default)]
pub(crate) struct Tiering {
    tier: Tier,
    generator: Option<Box<dyn CodeGenerator>>,
    /// For tests: every loop is compiled at once and entered in mid-call, and nothing else is.
    enters_every_loop: bool,
    calls_out: u32,
    /// Why the generator has been given up.
    failure: Option<String>,
    /// How often a call has gone over from the interpreter to machine code in a loop.
    loops_entered: u64,
    pub profiler: Option<Box<Profiler>>,
}

impl Tiering {
    /// Why a function is interpreted; `None` if any of it runs as machine code.
    pub fn why_interpreted(&self, code: &MachineCode) -> Option<String> {
        if code.is_held() {
            return Some("the debugger needs it".to_owned());
        }
        if code.has_any_code() {
            return None;
        }
        let refusal = code.refusal();
        let reason = match &refusal {
            Some(reason) => reason,
            None if self.tier == Tier::Interp => "the tier is `interp`",
            None if let Some(reason) = &self.failure => reason,
            None if self.generator.is_none() => "this build has no `jit` feature",
            None if code.stage() == Stage::Submitted || code.has_requested_loop() => {
                "it is still being compiled"
            }
            None => "it has not run enough to be worth compiling",
        };
        Some(reason.to_owned())
    }
}

impl Machine {
    /// Chooses how scripts run. No call may be under way.
    pub(crate) fn set_tier(&mut self, tier: Tier, generator: Option<Box<dyn CodeGenerator>>) {
        self.stop_compiling();
        self.tiering = Tiering {
            tier,
            generator,
            profiler: self.tiering.profiler.take(),
            ..Tiering::default()
        };
        self.budget.sample_every_step(false);
        self.start_compiling();
    }

    /// Waits until what has turned hot so far is compiled.
    pub(crate) fn finish_compiling(&mut self) {
        if let Some(generator) = &mut self.tiering.generator {
            generator.wait();
        }
    }

    /// Makes the `auto` tier enter every loop in mid-call, for tests.
    pub(crate) fn enter_every_loop(&mut self) {
        self.tiering.enters_every_loop = true;
        self.budget.sample_every_step(true);
    }

    pub(crate) fn loops_entered(&self) -> u64 {
        self.tiering.loops_entered
    }

    /// No machine code may be running.
    pub(crate) fn stop_compiling(&mut self) {
        if let Some(generator) = &mut self.tiering.generator {
            generator.stop();
        }
        if self.tiering.generator.is_some() || self.tiering.profiler.is_some() {
            for function in &self.image().functions {
                function.machine_code.forget();
            }
        }
    }

    pub(crate) fn as_code_owner(&mut self) -> CodeOwner {
        CodeOwner {
            machine: std::ptr::from_mut(self).expose_provenance(),
            hasher: self.heap.hasher.clone(),
        }
    }

    pub(crate) fn start_compiling(&mut self) {
        self.divert_calls_to_profiler();
        let owner = self.as_code_owner();
        if let Some(generator) = &mut self.tiering.generator {
            generator.start(self.edition.shared_image(), owner);
        }
        self.compile_if_eager();
    }

    /// Comes after a load. No call may be under way.
    pub(crate) fn extend_compiling(&mut self) {
        if self.tiering.profiler.is_some() {
            self.stop_compiling();
            return self.start_compiling();
        }
        if let Some(generator) = &mut self.tiering.generator {
            generator.extend(self.edition.shared_image());
        }
        self.compile_if_eager();
    }

    fn compile_if_eager(&mut self) {
        if let Some(generator) = &mut self.tiering.generator
            && self.tiering.tier == Tier::Jit
            && let Err(reason) = generator.compile_all()
        {
            self.give_up_compiling(reason);
        }
    }

    /// A generator fails so only before it has made any code.
    #[cold]
    fn give_up_compiling(&mut self, reason: String) {
        let warning = format!("scripts will be interpreted, because {reason}");
        self.tiering.generator = None;
        self.tiering.failure = Some(reason);
        self.handlers.warn(&warning);
    }

    /// Adds heat to a script function, as it `is_called` or runs. It has it compiled once it is hot and has been called again.
    #[inline]
    pub(crate) fn warm(&mut self, function: &Function, heat: u32, is_called: bool) {
        let code = &function.machine_code;
        // It goes on counting, since of all that wait the hottest is compiled first.
        code.heat.store(code.heat().saturating_add(heat), Ordering::Relaxed);
        if self.tiering.tier == Tier::Auto && code.stage() != Stage::Submitted {
            self.advance_stage(function, is_called);
        }
    }

    #[inline(never)]
    fn advance_stage(&mut self, function: &Function, is_called: bool) {
        let code = &function.machine_code;
        let next = match code.stage() {
            // A call within a mod passes the entry by, and so cannot be watched for.
            Stage::Cold if !code.is_gated => Stage::Watched,
            Stage::Watched if !is_called => return,
            _ if code.heat() < HOT => Stage::CalledAgain,
            _ => Stage::Submitted,
        };
        code.set_stage(next);
        if next == Stage::Submitted {
            self.submit(Job::Function(function.id));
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

    /// A quantum has ended at a call.
    #[cold]
    pub(crate) fn sample_call(&mut self, caller: &Function, callee: &Function) {
        if callee.code().is_some() {
            self.budget.note_sample();
            self.warm(callee, SAMPLE_HEAT, true);
        }
        self.warm(caller, SAMPLE_HEAT, false);
    }

    /// The interpreter has called machine code, where nearly all quanta then end. So that the
    /// calling loop is sampled too, a quantum is sometimes cut short.
    #[inline]
    pub(crate) fn after_machine_code(&mut self) {
        self.tiering.calls_out += 1;
        if self.tiering.calls_out == CALLS_PER_SAMPLE {
            self.tiering.calls_out = 0;
            self.budget.ask_for_sample();
        }
    }

    /// A quantum has ended in the loop that starts at `position`. Gives its machine code, if any.
    #[cold]
    pub(crate) fn sample_loop(
        &mut self,
        function: &Function,
        position: usize,
    ) -> Option<LoopEntry> {
        self.budget.note_sample();
        if self.tiering.tier != Tier::Auto
            || self.tiering.generator.is_none()
            || function.machine_code.is_held()
            || self.debugging.written.is_some()
        {
            return None;
        }
        let code = &function.machine_code;
        // A function that is called often may have only short loops. That shows once it has its code.
        let is_long_call =
            code.stage() == Stage::Watched || code.has_entry() || code.has_requested_loop();
        if is_long_call && code.heat() >= HOT - SAMPLE_HEAT || self.tiering.enters_every_loop {
            if function.machine_code.loop_address(position).is_some() {
                let entry = function
                    .machine_code
                    .loop_entry(position)
                    .filter(|_| self.has_room_for_machine_code());
                self.tiering.loops_entered += u64::from(entry.is_some());
                self.warm(function, SAMPLE_HEAT, false);
                return entry;
            }
            if function.machine_code.request_loop(position) {
                self.submit(Job::Loop(function.id, position));
                if self.tiering.enters_every_loop {
                    // That mode has waited for the code, so a loop of a single pass is entered too.
                    return self.sample_loop(function, position);
                }
            }
        }
        self.warm(function, SAMPLE_HEAT, false);
        None
    }
}
