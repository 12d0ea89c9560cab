//! How much of the stack a call may use, and going on with another when that runs out.
//!
//! Asking for the stack's bounds costs as much as the rest of a short call. So the VM keeps a small
//! window of addresses that it has found to be far from the end, and a call that begins and stays
//! inside it asks nothing. Only one that goes deeper has the stack measured.
//!
//! How much stack a call takes depends on its tier. So the end of a stack is no fault, or the tiers
//! would disagree: the call moves to a new one, and only the limit on depth ends a recursion.

use bpvm_model::error::{Result, error, guarded};
use bpvm_model::fault::FaultKind;
use bpvm_platform::{MOST_OWN_STACKS, OWN_STACK_BYTES, end_of_stack, on_own_stack, stack_pointer};

use super::Machine;
use super::abi::DEEPEST_INLINING;

/// With less of the stack left than this, a call moves to another.
const STACK_RESERVE: usize = if cfg!(debug_assertions) { 96 << 10 } else { 48 << 10 };
/// Machine code stops at least this far above that, which holds the largest compiled frame.
const STACK_GAP: usize = 48 << 10;
/// For each level of the limit on depth, the new stacks may come to so much: several times what a
/// call through a native takes. This ends a recursion among natives, which that limit does not see.
const BYTES_PER_LEVEL: usize = if cfg!(debug_assertions) { 64 << 10 } else { 16 << 10 };
const OWN_STACKS_BYTES: std::ops::RangeInclusive<usize> = 16 << 20..=1 << 30;
const WINDOW: usize = 16 << 10;
/// How much of a new window lies below the call that opens it.
const ALLOWANCE: usize = 12 << 10;

/// What is known of the stack that the VM is running on.
#[derive(Clone, Copy, Default)]
struct ThreadStack {
    /// Below this address, machine code leaves the stack alone.
    limit: usize,
    /// Below this one, a call moves to another stack.
    floor: usize,
    /// How far above that the call from the host began.
    height: usize,
    /// Until this is set, both addresses are only the lower end of the window.
    is_measured: bool,
}

impl ThreadStack {
    /// For a call that began at `start`, on the stack that is in use now.
    fn measured(start: usize) -> Self {
        // On a stack that is not known, there is no room at all.
        let floor = end_of_stack().map_or(usize::MAX, |end| end + STACK_RESERVE);
        let limit = floor.saturating_add(STACK_GAP);
        Self { limit, floor, height: start.saturating_sub(floor), is_measured: true }
    }
}

/// Keeps the calls under way from overflowing the stack that they run on.
#[derive(Default)]
pub(super) struct StackGuard {
    known: ThreadStack,
    /// The stacks that natives have moved away from, each with the nesting at which one did.
    outer_stacks: Vec<(u32, ThreadStack)>,
    /// How many stacks of our own the calls under way have moved to.
    own_stacks: usize,
}

impl StackGuard {
    /// Where machine code finds the lowest stack pointer at which it may start a function.
    pub const LIMIT_OFFSET: usize = std::mem::offset_of!(Self, known.limit);

    #[inline(always)]
    pub(super) fn is_in_window(&self) -> bool {
        stack_pointer().wrapping_sub(self.known.limit) < WINDOW
    }

    /// Makes the next outermost call open a new one.
    #[inline(always)]
    pub(super) fn close_window(&mut self) {
        self.known.limit = 0;
    }

    #[inline(always)]
    pub(super) fn is_current(&self) -> bool {
        stack_pointer().wrapping_sub(self.known.floor) <= self.known.height
    }

    /// Whether a native that is under way has moved to another stack.
    #[inline(always)]
    pub(super) fn has_moved(&self) -> bool {
        !self.outer_stacks.is_empty()
    }
}

impl Machine {
    /// For an outermost call that begins outside the window.
    pub(super) fn open_stack_window(&mut self) {
        let start = stack_pointer();
        let measured = ThreadStack::measured(start + WINDOW - ALLOWANCE);
        let floor = start.saturating_sub(ALLOWANCE);
        if floor > measured.limit {
            self.stack_guard.known =
                ThreadStack { limit: floor, floor, height: WINDOW, is_measured: false };
        } else {
            self.use_measured_stack(measured);
        }
    }

    fn use_measured_stack(&mut self, measured: ThreadStack) {
        self.stack_guard.known = measured;
        self.call.has_loose_ends = true;
    }

    /// Puts the stack's real bounds in place of the window, for the rest of the outermost call.
    #[cold]
    fn measure_stack(&mut self) {
        let ThreadStack { floor, height, is_measured, .. } = self.stack_guard.known;
        if !is_measured {
            self.use_measured_stack(ThreadStack::measured(floor + height));
        }
    }

    /// The next call may be on another thread, whose stack lies where this one's did.
    pub(super) fn forget_measured_stack(&mut self) {
        if self.stack_guard.known.is_measured {
            self.stack_guard.known = ThreadStack::default();
        }
    }

    /// A native has called back from outside the known part of the stack. Either it has gone
    /// deeper, or it has moved to another stack, whose bounds then apply until its call ends.
    #[cold]
    pub(super) fn follow_stack(&mut self) {
        let found = ThreadStack::measured(stack_pointer() + WINDOW - ALLOWANCE);
        let known = self.stack_guard.known;
        if !known.is_measured || found.floor != known.floor {
            self.stack_guard.outer_stacks.push((self.call.nesting, known));
            self.stack_guard.known = found;
        }
    }

    /// Undoes [`follow_stack`](Self::follow_stack), once the scope that it was for has closed.
    pub(super) fn leave_other_stack(&mut self) {
        if let Some((_, outer)) =
            self.stack_guard.outer_stacks.pop_if(|(nesting, _)| *nesting == self.call.nesting)
        {
            self.stack_guard.known = outer;
        }
    }

    #[inline(always)]
    pub(crate) fn has_room_for_machine_code(&mut self) -> bool {
        if stack_pointer() <= self.stack_guard.known.limit {
            self.measure_stack();
        }
        self.budget.depth() > DEEPEST_INLINING as i64
            && stack_pointer() > self.stack_guard.known.limit
    }

    #[inline(always)]
    pub(super) fn is_within_known_stack(&self) -> bool {
        stack_pointer() >= self.stack_guard.known.floor
    }

    /// Runs work that may call scripts or natives, with room for that on the stack.
    #[inline(always)]
    pub(crate) fn with_room(
        &mut self,
        mut work: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if self.is_within_known_stack() { work(self) } else { self.find_room(&mut work) }
    }

    #[cold]
    pub(super) fn find_room(
        &mut self,
        work: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.measure_stack();
        if self.is_within_known_stack() {
            return work(self);
        }
        let allowed = (self.budget.limits().call_depth as usize)
            .saturating_mul(BYTES_PER_LEVEL)
            .clamp(*OWN_STACKS_BYTES.start(), *OWN_STACKS_BYTES.end());
        let used_up =
            || error!(FaultKind::StackOverflow, "calls through natives are nested too deeply");
        if self.stack_guard.own_stacks >= MOST_OWN_STACKS.unwrap_or(allowed / OWN_STACK_BYTES) {
            return Err(used_up());
        }
        let outer = self.stack_guard.known;
        self.stack_guard.own_stacks += 1;
        let outcome = on_own_stack(|| {
            self.stack_guard.known = ThreadStack::measured(stack_pointer() + WINDOW - ALLOWANCE);
            // While a thread ends, not even our own stacks are known.
            if self.is_within_known_stack() { guarded(|| work(self)) } else { Err(used_up()) }
        });
        self.stack_guard.own_stacks -= 1;
        self.stack_guard.known = outer;
        outcome.unwrap_or_else(|| Err(used_up()))
    }
}
