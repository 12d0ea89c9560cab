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

/// What is known of the stack that the VM is running on.
#[derive(Clone, Copy, Default)]
pub(crate) struct ThreadStack {
    /// Below this address, machine code leaves the stack alone.
    pub limit: usize,
    /// Below this one, a call faults.
    floor: usize,
    /// Where the call from the host began.
    start: usize,
    /// How much was left there.
    remaining: usize,
}

impl ThreadStack {
    #[inline(always)]
    fn at(start: usize, remaining: usize) -> Self {
        let floor = start.saturating_sub(remaining) + STACK_RESERVE;
        // Machine code takes only half, and leaves the interpreter room for natives that call
        // back. Otherwise it would fault where the interpreter alone does not.
        Self { limit: floor + STACK_GAP.max(remaining / 2), floor, start, remaining }
    }

    #[inline(always)]
    fn update(&mut self, remaining: usize) {
        let start = stack_pointer();
        if (self.start, self.remaining) != (start, remaining) {
            *self = Self::at(start, remaining);
        }
    }

    #[inline(always)]
    fn is_current(&self) -> bool {
        (self.floor..=self.start).contains(&stack_pointer())
    }
}

impl Machine {
    /// No call may be under way.
    pub(crate) fn set_limits(&mut self, limits: Limits) {
        (self.limits, self.spare_steps, self.fuel) = (limits, limits.steps, 0);
        let fuel = limits.steps.min(self.interpreter_slice());
        self.first_slice = (fuel as i64, limits.steps - fuel);
    }

    /// Runs something for the host. The outermost scope has a fresh budget; an inner one, which a
    /// native has opened, shares it.
    #[inline(always)]
    pub(crate) fn scope<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.unguarded_scope(|machine| guarded(|| body(machine)))
    }

    /// A scope for a body that cannot panic.
    #[inline(always)]
    pub(crate) fn unguarded_scope<T>(
        &mut self,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut has_moved = false;
        if self.nesting == 0 {
            (self.fuel, self.spare_steps) = self.first_slice;
            self.depth = self.limits.call_depth.into();
            self.interrupt.reset();
            self.thread_stack.update(stacker::remaining_stack().unwrap_or(ASSUMED_STACK));
        } else if self.limit_fault.is_some() || !self.thread_stack.is_current() {
            has_moved = self.open_unusual_scope()?;
        }
        self.nesting += 1;
        let outcome = body(self);
        if has_moved {
            self.leave_other_stack();
        }
        let outcome = match outcome {
            Ok(value) if self.limit_fault.is_none() => Ok(value),
            failed => return Err(self.close_failed_scope(failed.err())),
        };
        self.nesting -= 1;
        if self.nesting == 0 {
            self.pins.clear();
            if !self.destroyed.is_empty() || self.stack.has_grown() {
                self.tidy_after_call();
            }
        }
        outcome
    }

    /// Says whether a native has moved to another stack, whose bounds then apply.
    #[cold]
    fn open_unusual_scope(&mut self) -> Result<bool> {
        if let Some(fault) = &self.limit_fault {
            return Err(fault.clone());
        }
        let found = stacker::remaining_stack().map(|it| ThreadStack::at(stack_pointer(), it));
        let other = found.filter(|it| it.floor.abs_diff(self.thread_stack.floor) > STACK_RESERVE);
        self.outer_stacks.extend(other.map(|it| std::mem::replace(&mut self.thread_stack, it)));
        Ok(other.is_some())
    }

    #[cold]
    fn leave_other_stack(&mut self) {
        self.thread_stack = self.outer_stacks.pop().unwrap_or(self.thread_stack);
    }

    #[cold]
    fn close_failed_scope(&mut self, error: Option<Error>) -> Error {
        // The host's own code in the body may have ignored a limit.
        let error = self.limit_fault.clone().or(error).expect("the scope has failed");
        if self.nesting > 1 {
            self.nesting -= 1;
            self.remember_limit(&error);
            return error;
        }
        self.limit_fault_count += u64::from(error.is_limit());
        self.drop_open_selects(&error);
        self.nesting = 0;
        self.pins.clear();
        self.tidy_after_call();
        error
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

    /// Makes the next step begin another slice.
    pub(crate) fn end_slice(&mut self) {
        self.spare_steps += std::mem::take(&mut self.fuel).max(0) as u64;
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
        self.depth > super::abi::DEEPEST_INLINING as i64
            && stack_pointer() > self.thread_stack.limit
    }

    #[inline(always)]
    pub(super) fn check_stack(&self) -> Result<()> {
        if stack_pointer() < self.thread_stack.floor {
            return Err(error!(FaultKind::StackOverflow, "the thread's stack is nearly used up"));
        }
        Ok(())
    }
}
