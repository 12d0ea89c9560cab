//! Calls from the host, and the steps, depth and stack that each is allowed.

use super::Machine;
use crate::error::{Error, Result, error, guarded};
use crate::fault::FaultKind;
use crate::limits::Limits;

/// Steps between machine code's looks at the interrupt flag.
pub(super) const MACHINE_CODE_SLICE: u64 = 64_000;

/// With less of the thread's stack left than this, a call faults.
const STACK_RESERVE: usize = 48 << 10;
/// Machine code stops at least this far above that, which holds the largest compiled frame.
const STACK_GAP: usize = 48 << 10;
/// What is taken to be left where the platform does not tell.
const ASSUMED_STACK: usize = 256 << 10;

#[inline(always)]
fn stack_pointer() -> usize {
    let marker = 0u8;
    (&raw const marker).addr()
}

impl Machine {
    /// No call may be under way.
    pub(crate) fn set_limits(&mut self, limits: Limits) {
        (self.limits, self.spare_steps, self.fuel) = (limits, limits.steps, 0);
    }

    /// Runs something for the host. The outermost scope has a fresh budget; an inner one, which a
    /// native has opened, shares it.
    #[inline(always)]
    pub(crate) fn scope<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer_limits = (self.stack_limit, self.stack_floor);
        if self.nesting == 0 {
            self.fuel = self.limits.steps.min(self.interpreter_slice()) as i64;
            self.spare_steps = self.limits.steps - self.fuel as u64;
            self.depth = self.limits.call_depth.into();
            self.interrupt.reset();
        } else if let Some(fault) = &self.limit_fault {
            return Err(fault.clone());
        }
        // Asked each time, since a native may have moved to another stack.
        let remaining = stacker::remaining_stack().or((self.nesting == 0).then_some(ASSUMED_STACK));
        if let Some(remaining) = remaining {
            let floor = stack_pointer().saturating_sub(remaining) + STACK_RESERVE;
            if floor.abs_diff(self.stack_floor) > STACK_RESERVE {
                // Machine code takes only half, and leaves the interpreter room for natives that
                // call back. Otherwise it would fault where the interpreter alone does not.
                (self.stack_floor, self.stack_limit) =
                    (floor, floor + STACK_GAP.max(remaining / 2));
            }
        }
        self.nesting += 1;
        let mut outcome = guarded(|| body(self));
        if let Some(limit) = &self.limit_fault {
            // The host's own code in the body may have ignored it.
            outcome = Err(limit.clone());
        }
        if let (Err(error), 1) = (&outcome, self.nesting) {
            self.limit_fault_count += u64::from(error.is_limit());
            self.drop_open_selects(error);
        }
        self.nesting -= 1;
        (self.stack_limit, self.stack_floor) = outer_limits;
        if self.nesting == 0 {
            self.pins.clear();
            if outcome.is_err() || !self.destroyed.is_empty() || self.stack.has_grown() {
                self.tidy_after_call();
            }
            return outcome;
        }
        outcome.inspect_err(|error| self.remember_limit(error))
    }

    /// A scope for work that runs no script and no host code, and so needs no set-up in a native.
    #[inline]
    pub(crate) fn limited(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.nesting == 0 {
            return self.scope(work);
        }
        work(self).inspect_err(|error| self.remember_limit(error))
    }

    #[cold]
    fn remember_limit(&mut self, error: &Error) {
        if error.is_limit() {
            self.limit_fault = Some(error.clone());
        }
    }

    #[cold]
    fn tidy_after_call(&mut self) {
        self.held.clear();
        self.limit_fault = None;
        self.stack.shrink();
        if !self.holds_destroyed {
            self.bury_destroyed();
        }
    }

    /// The limit fault that a native was shown, whatever the native then returned.
    #[inline]
    pub(crate) fn insist_on_limits(&mut self, outcome: Result<()>) -> Result<()> {
        self.limit_fault.take().map_or(outcome, Err)
    }

    /// Counts steps against the budget.
    #[inline(always)]
    pub(crate) fn charge(&mut self, steps: usize) -> Result<()> {
        self.fuel = self.fuel.saturating_sub_unsigned(steps as u64);
        if self.fuel < 0 { self.refuel(self.interpreter_slice()) } else { Ok(()) }
    }

    /// Pays what the slice is overdrawn by, and starts another.
    #[cold]
    pub(crate) fn refuel(&mut self, slice: u64) -> Result<()> {
        let owed = std::mem::take(&mut self.fuel).unsigned_abs();
        let Some(left) = self.spare_steps.checked_sub(owed) else {
            self.spare_steps = 0;
            let limit = self.limits.steps;
            return Err(error!(FaultKind::BudgetExceeded, "the call used up its {limit} steps"));
        };
        // The lengths vary, so that slices do not always end at the same place in a loop.
        self.fuel = left.min(slice + slice.min(left % 61)) as i64;
        self.spare_steps = left - self.fuel as u64;
        if self.interrupt.is_pulled() {
            return Err(error!(FaultKind::Interrupted, "the host interrupted the script"));
        }
        Ok(())
    }

    /// The steps that the outermost call, running or last finished, has used.
    pub(crate) fn steps_used(&self) -> u64 {
        self.limits.steps.saturating_sub(self.spare_steps + self.fuel.max(0) as u64)
    }

    /// Counts the step for a call to a script function, and checks that it may nest.
    #[inline(always)]
    pub(crate) fn count_call(&mut self) -> Result<()> {
        self.charge(1)?;
        if self.depth < 1 { Err(self.too_deep()) } else { Ok(()) }
    }

    #[cold]
    fn too_deep(&self) -> Error {
        error!(
            FaultKind::StackOverflow,
            "calls are nested more than {} deep", self.limits.call_depth
        )
    }

    #[inline(always)]
    pub(crate) fn has_room_for_machine_code(&self) -> bool {
        self.depth > super::abi::DEEPEST_INLINING as i64 && stack_pointer() > self.stack_limit
    }

    #[inline(always)]
    pub(super) fn check_stack(&self) -> Result<()> {
        if stack_pointer() < self.stack_floor {
            return Err(error!(FaultKind::StackOverflow, "the thread's stack is nearly used up"));
        }
        Ok(())
    }
}
