//! What the machine does for a debugger: traps in the interpreter, and work on the side of a call that has stopped.
//!
//! A trap takes the place of an op's handler, so code without one runs as ever. Only the interpreter's frames can be looked into, so
//! a debugger *holds* the functions that it needs, which keeps their machine code out of use. What to trap and to hold is its business.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bpvm_model::bytecode::Instruction;
use bpvm_model::error::{Error, ErrorKind, Result, error};
use bpvm_model::fault::{Fault, FaultKind};
use bpvm_model::value::Value;

use super::budget::Budget;
use super::limits::Limits;
use super::{Machine, Runtime};

/// So that an endless expression does not hang the debugger.
const STEPS_ASIDE: u64 = 20_000_000;

/// Why the observer is called. The innermost frame is the one that it is about.
#[derive(Clone, Copy)]
pub enum Sight<'a> {
    /// An instruction with a trap is about to run.
    Trap,
    /// A quantum has ended, and the flag for attention is set.
    Attention,
    /// An instruction has faulted, and nothing has unwound yet.
    Fault(&'a Fault),
    /// A fault is about to leave the frame.
    Unwinding,
}

/// Says whether the call goes on. If not, it ends as if the host had interrupted it. It must not make calls but through `Machine::aside`.
pub type Observer = Box<dyn FnMut(&mut Runtime, Sight<'_>) -> bool + Send>;

#[derive(Default)]
pub(crate) struct Debugging {
    /// It is away while it runs, so it never sees its own work.
    pub observer: Option<Observer>,
    /// There is one for as long as a debugger is attached.
    pub attention: Option<Arc<AtomicBool>>,
    /// How many outermost calls have ended. It is counted only while a debugger is attached.
    pub host_calls: u64,
    /// It is there once a local has been changed in the outermost call, and has the objects that were put into locals.
    /// The flow analysis may say that such a local is empty. So the collector would not look into it, and machine code would not release it.
    pub written: Option<Vec<Arc<()>>>,
    /// Whether work aside is under way, and if so whether the call that has stopped may be in machine code too.
    pub is_beside_machine_code: Option<bool>,
}

impl Debugging {
    #[inline]
    pub fn wants_attention(&self) -> bool {
        self.attention.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}

impl Machine {
    /// The innermost frame must be linked, and be the interpreter's.
    #[cold]
    pub(super) fn observe(&mut self, sight: Sight<'_>) -> Result<()> {
        let Some(mut observer) = self.debugging.observer.take() else { return Ok(()) };
        let goes_on = bpvm_platform::catch_panic(|| {
            bpvm_model::with_stack(|| observer(Runtime::of(self), sight))
        });
        if self.debugging.attention.is_some() {
            self.debugging.observer.get_or_insert(observer);
        }
        if goes_on.unwrap_or(true) {
            Ok(())
        } else {
            Err(error!(FaultKind::Interrupted, "the debugger has ended the call"))
        }
    }

    /// Shows the observer a fault that has just been raised. The same holds for the frame.
    pub(super) fn observe_fault(&mut self, error: Error) -> Error {
        let is_new = |fault: &&Fault| {
            !fault.is_cancellation
                && fault.kind() != FaultKind::Interrupted
                && fault.stack().iter().all(|it| it.location.is_none())
        };
        let outcome =
            error.fault().filter(is_new).map_or(Ok(()), |fault| self.observe(Sight::Fault(fault)));
        outcome.err().unwrap_or(error)
    }

    /// Has the end of each outermost call noticed from now on, and counts those from zero.
    pub(crate) fn count_host_calls(&mut self) {
        self.debugging.host_calls = 0;
        self.call.has_loose_ends = true;
    }

    /// Does work that the call under way cannot tell from nothing, unless it changes the world: on steps of its own, with no collecting, and unobserved.
    pub(crate) fn aside<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.debugging.is_beside_machine_code.is_some() {
            return work(self);
        }
        // Machine code counts its depth too, and only some of it links frames.
        let depth = i64::from(self.budget.limits().call_depth) - self.budget.depth();
        self.debugging.is_beside_machine_code = Some(
            self.is_in_call()
                && depth != self.running_calls().filter(|call| call.is_interpreted).count() as i64,
        );
        let observer = self.debugging.observer.take();
        let host_calls = self.debugging.host_calls;
        let pace = self.pace();
        let was_suspended = self.collector.is_suspended();
        self.collector.set_suspended(true);
        let limits = Limits { steps: STEPS_ASIDE, ..self.budget.limits() };
        let budget = std::mem::replace(&mut self.budget, Budget::new(limits));
        let shares = self.shares.set_aside();
        let waits = &mut self.population.waits;
        let resuming = std::mem::take(&mut waits.resuming);
        let carried =
            [&mut waits.suspended, &mut waits.finished, &mut waits.token].map(std::mem::take);
        let pending = self.call.pending.take();
        let pins = self.roots.pin_count();

        let outcome = self.on_own_steps(STEPS_ASIDE, work).and_then(|(outcome, _)| outcome);

        self.roots.unpin_to(pins);
        self.call.pending = pending;
        let waits = &mut self.population.waits;
        waits.resuming = resuming;
        [waits.suspended, waits.finished, waits.token] = carried;
        self.shares.take_back(shares);
        self.budget = budget;
        self.collector.set_suspended(was_suspended);
        self.set_pace(pace);
        self.debugging.host_calls = host_calls;
        self.debugging.observer = observer;
        self.debugging.is_beside_machine_code = None;
        outcome
    }

    /// Comes before a value is put into a local.
    pub(crate) fn note_written(&mut self, value: &Value) {
        let mut claims = self.debugging.written.take().unwrap_or_default();
        value.each_object(&mut |object| {
            claims.extend(self.find(object.key).map(|object| self.roots.hold(object)))
        });
        self.debugging.written = Some(claims);
        self.call.has_loose_ends = true;
    }

    /// Whether the innermost call is between two instructions that hand a wait on. No script may run there, since it could end that wait.
    fn is_handing_on_wait(&self) -> bool {
        let Some(call) = self.running_calls().next() else { return false };
        let Some(code) = call.function.code().map(|code| &code.bytecode) else { return false };
        let is_after = |instruction: &Instruction| {
            matches!(instruction, Instruction::Suspend { .. } | Instruction::Finish {})
        };
        let next = code.instructions[call.position..].iter().find(|it| {
            !matches!(
                it,
                Instruction::Clear { .. } | Instruction::Copy { .. } | Instruction::Pay { .. }
            )
        });
        match next {
            Some(
                Instruction::Suspend { .. }
                | Instruction::Restore { .. }
                | Instruction::Take { .. }
                | Instruction::AddArm { .. }
                | Instruction::Started { .. }
                | Instruction::Invoked { .. },
            ) => true,
            Some(Instruction::Return { .. }) => code.is_resumable(),
            _ => code.instructions[..call.position].last().is_some_and(is_after),
        }
    }

    /// Machine code may have kept in registers what work aside would change.
    pub(crate) fn check_may_change(&self) -> Result<()> {
        if self.is_handing_on_wait() {
            return Err(error!(
                ErrorKind::WrongOrder,
                "nothing can be changed in the middle of a wait: try again at the next statement"
            ));
        }
        match self.debugging.is_beside_machine_code {
            Some(false) => Ok(()),
            _ => Err(error!(
                ErrorKind::WrongOrder,
                "nothing can be changed here, since a caller runs as machine code: try again at the next stop"
            )),
        }
    }
}
