//! How much of the thread's stack a call may use.
//!
//! Asking for the stack's bounds costs as much as the rest of a short call. So the VM keeps a small
//! window of addresses that it has found to be far from the end, and a call that begins and stays
//! inside it asks nothing. Only one that goes deeper has the stack measured.

use super::Machine;
use crate::error::{Result, error};
use crate::fault::FaultKind;

/// With less of the thread's stack left than this, a call faults.
const STACK_RESERVE: usize = 48 << 10;
/// Machine code stops at least this far above that, which holds the largest compiled frame.
const STACK_GAP: usize = 48 << 10;
/// What is taken to be left where the platform does not tell.
const ASSUMED_STACK: usize = 256 << 10;
const WINDOW: usize = 16 << 10;
/// How much of a new window lies below the call that opens it.
const ALLOWANCE: usize = 12 << 10;

#[inline(always)]
fn stack_pointer() -> usize {
    let marker = std::mem::MaybeUninit::<u8>::uninit();
    marker.as_ptr().addr()
}

/// What is known of the stack that the VM is running on.
#[derive(Clone, Copy, Default)]
pub(crate) struct ThreadStack {
    /// Below this address, machine code leaves the stack alone.
    pub limit: usize,
    /// Below this one, a call faults.
    floor: usize,
    /// How far above that the call from the host began.
    height: usize,
    /// Until this is set, both addresses are only the lower end of the window.
    is_measured: bool,
}

impl ThreadStack {
    /// For a call that began at `start`, on the stack that is in use now.
    fn measured(start: usize) -> Self {
        let end = match stacker::remaining_stack() {
            Some(remaining) => stack_pointer().saturating_sub(remaining),
            None => start.saturating_sub(ASSUMED_STACK),
        };
        let floor = end + STACK_RESERVE;
        // Machine code takes only half, and leaves the interpreter room for natives that call
        // back. Otherwise it would fault where the interpreter alone does not.
        let limit = floor + STACK_GAP.max(start.saturating_sub(end) / 2);
        Self { limit, floor, height: start.saturating_sub(floor), is_measured: true }
    }

    #[inline(always)]
    pub(super) fn is_in_window(&self) -> bool {
        stack_pointer().wrapping_sub(self.limit) < WINDOW
    }

    /// Makes the next outermost call open a new one.
    #[inline(always)]
    pub(super) fn close_window(&mut self) {
        self.limit = 0;
    }

    #[inline(always)]
    pub(super) fn is_current(&self) -> bool {
        stack_pointer().wrapping_sub(self.floor) <= self.height
    }
}

impl Machine {
    /// For an outermost call that begins outside the window.
    pub(super) fn open_stack_window(&mut self) {
        let start = stack_pointer();
        let measured = ThreadStack::measured(start + WINDOW - ALLOWANCE);
        let floor = start.saturating_sub(ALLOWANCE);
        if floor > measured.limit {
            self.thread_stack =
                ThreadStack { limit: floor, floor, height: WINDOW, is_measured: false };
        } else {
            self.use_measured_stack(measured);
        }
    }

    fn use_measured_stack(&mut self, measured: ThreadStack) {
        self.thread_stack = measured;
        self.has_loose_ends = true;
    }

    /// Puts the stack's real bounds in place of the window, for the rest of the outermost call.
    #[cold]
    fn measure_stack(&mut self) {
        let ThreadStack { floor, height, is_measured, .. } = self.thread_stack;
        if !is_measured {
            self.use_measured_stack(ThreadStack::measured(floor + height));
        }
    }

    /// The next call may be on another thread, whose stack lies where this one's did.
    pub(super) fn forget_measured_stack(&mut self) {
        if self.thread_stack.is_measured {
            self.thread_stack = ThreadStack::default();
        }
    }

    /// A native has called back from outside the known part of the stack. Either it has gone
    /// deeper, or it has moved to another stack, whose bounds then apply until its call ends.
    #[cold]
    pub(super) fn follow_stack(&mut self) {
        if stacker::remaining_stack().is_none() {
            return self.measure_stack();
        }
        let found = ThreadStack::measured(stack_pointer() + WINDOW - ALLOWANCE);
        let known = self.thread_stack;
        if !known.is_measured || found.floor.abs_diff(known.floor) > STACK_RESERVE {
            self.outer_stacks.push((self.nesting, known));
            self.thread_stack = found;
        }
    }

    /// Undoes [`follow_stack`](Self::follow_stack), once the scope that it was for has closed.
    pub(super) fn leave_other_stack(&mut self) {
        if let Some((_, outer)) = self.outer_stacks.pop_if(|(nesting, _)| *nesting == self.nesting)
        {
            self.thread_stack = outer;
        }
    }

    #[inline(always)]
    pub(crate) fn has_room_for_machine_code(&mut self) -> bool {
        if stack_pointer() <= self.thread_stack.limit {
            self.measure_stack();
        }
        self.depth > super::abi::DEEPEST_INLINING as i64
            && stack_pointer() > self.thread_stack.limit
    }

    #[inline(always)]
    pub(super) fn is_within_known_stack(&self) -> bool {
        stack_pointer() >= self.thread_stack.floor
    }

    #[inline(always)]
    pub(crate) fn check_stack(&mut self) -> Result<()> {
        if self.is_within_known_stack() { Ok(()) } else { self.check_measured_stack() }
    }

    #[cold]
    fn check_measured_stack(&mut self) -> Result<()> {
        self.measure_stack();
        if stack_pointer() < self.thread_stack.floor {
            return Err(error!(FaultKind::StackOverflow, "the thread's stack is nearly used up"));
        }
        Ok(())
    }
}
