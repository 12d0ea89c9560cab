//! The steps and the depth that a call from the host is allowed.
//!
//! Steps are handed out a quantum at a time, as a scheduler hands out time. What is left of the current
//! quantum is the fuel, and that one number is all that the fast paths look at. Only when it runs out does
//! anything ask about the limit, the interrupt flag or what has turned hot.

use bpvm_model::error::{Error, Result, error};
use bpvm_model::fault::FaultKind;

use super::Machine;
use super::limits::{InterruptHandle, Limits};

/// Steps between machine code's looks at the interrupt flag.
pub(super) const MACHINE_CODE_QUANTUM: u64 = 64_000;
/// The interpreter's quantum is short, because the end of one is also its sample of what is hot.
const INTERPRETER_QUANTUM: u64 = 1000;

#[repr(C)]
pub(crate) struct Budget {
    /// Steps left in the current quantum.
    fuel: i64,
    /// Steps left after the current quantum.
    spare_steps: u64,
    /// Calls that may still be nested. Between calls from the host, that is the limit.
    depth: i64,
    /// The fuel and the spare steps that a call from the host begins with.
    opening: (i64, u64),
    interpreter_quantum: u64,
    /// How many of the interpreter's next quanta are a single step.
    short_quanta: u8,
    limits: Limits,
    interrupt: InterruptHandle,
    /// A limit fault that a native has been shown, and may not swallow.
    limit_fault: Option<Error>,
    /// How many calls from the host such faults have ended.
    limit_fault_count: u64,
}

impl Budget {
    pub const FUEL_OFFSET: usize = std::mem::offset_of!(Self, fuel);
    pub const DEPTH_OFFSET: usize = std::mem::offset_of!(Self, depth);

    pub fn new(limits: Limits) -> Self {
        let mut budget = Self {
            fuel: 0,
            spare_steps: 0,
            depth: 0,
            opening: (0, 0),
            interpreter_quantum: INTERPRETER_QUANTUM,
            short_quanta: 0,
            limits,
            interrupt: InterruptHandle::new(),
            limit_fault: None,
            limit_fault_count: 0,
        };
        budget.set_limits(limits);
        budget
    }

    #[inline(always)]
    pub fn limits(&self) -> Limits {
        self.limits
    }

    fn set_limits(&mut self, limits: Limits) {
        self.limits = limits;
        self.spare_steps = limits.steps;
        self.fuel = 0;
        self.depth = limits.call_depth.into();
        let fuel = limits.steps.min(self.interpreter_quantum);
        self.opening = (fuel as i64, limits.steps - fuel);
    }

    /// Ends the interpreter's quantum at every step, so that it samples every loop. This is for tests.
    pub fn sample_every_step(&mut self, is_on: bool) {
        self.interpreter_quantum = if is_on { 0 } else { INTERPRETER_QUANTUM };
        self.set_limits(self.limits);
    }

    pub fn interrupt_handle(&self) -> InterruptHandle {
        self.interrupt.clone()
    }

    /// Gives an outermost call its steps.
    #[inline(always)]
    pub fn open(&mut self) {
        (self.fuel, self.spare_steps) = self.opening;
        self.interrupt.reset();
    }

    /// Undoes what a fault has left of an outermost call.
    pub fn tidy(&mut self) {
        self.limit_fault = None;
        self.depth = self.limits.call_depth.into();
    }

    /// Counts steps, and faults if the budget does not have them.
    #[inline(always)]
    pub fn charge(&mut self, steps: usize) -> Result<()> {
        if !i64::try_from(steps).is_ok_and(|steps| steps <= self.fuel) {
            return self.overdraw(steps);
        }
        self.spend(steps);
        Ok(())
    }

    /// Whether the quantum has so many steps left. They must be few enough for an `i64`.
    #[inline(always)]
    pub fn can_spend(&self, steps: usize) -> bool {
        self.fuel >= steps as i64
    }

    /// Counts steps without a check. If that overdraws the quantum, `refuel` has to follow.
    #[inline(always)]
    pub fn spend(&mut self, steps: usize) {
        self.fuel -= steps as i64;
    }

    #[inline(always)]
    pub fn refund(&mut self, steps: usize) {
        self.fuel += steps as i64;
    }

    /// Whether the quantum is just used up, and the budget is not.
    pub fn is_between_quanta(&self) -> bool {
        self.fuel == 0 && self.spare_steps > 0
    }

    #[cold]
    fn overdraw(&mut self, steps: usize) -> Result<()> {
        self.fuel = self.fuel.saturating_sub_unsigned(steps as u64);
        self.refuel_interpreter()
    }

    /// Makes each of the next few steps end a quantum, since only some sorts of step are sampled.
    pub fn ask_for_sample(&mut self) {
        self.short_quanta = 16;
        self.spare_steps += std::mem::take(&mut self.fuel).max(0) as u64;
    }

    pub fn note_sample(&mut self) {
        self.short_quanta = 0;
    }

    #[cold]
    pub fn refuel_interpreter(&mut self) -> Result<()> {
        self.short_quanta = self.short_quanta.saturating_sub(1);
        self.refuel(if self.short_quanta > 0 { 0 } else { self.interpreter_quantum })
    }

    /// Pays what the quantum is overdrawn by, and starts another.
    #[cold]
    pub fn refuel(&mut self, quantum: u64) -> Result<()> {
        let owed = std::mem::take(&mut self.fuel).unsigned_abs();
        let Some(left) = self.spare_steps.checked_sub(owed) else {
            self.spare_steps = 0;
            let limit = self.limits.steps;
            return Err(error!(FaultKind::BudgetExceeded, "the call used up its {limit} steps"));
        };
        // The lengths vary, so that quanta do not always end at the same place in a loop.
        self.fuel = left.min(quantum + quantum.min(left % 61)) as i64;
        self.spare_steps = left - self.fuel as u64;
        if self.interrupt.is_pulled() {
            return Err(error!(FaultKind::Interrupted, "the host interrupted the script"));
        }
        Ok(())
    }

    pub fn steps_left(&self) -> u64 {
        self.spare_steps.saturating_add_signed(self.fuel)
    }

    /// Puts so many steps in place of those that are left, and gives those. The quantum stays as long as it was.
    pub fn exchange(&mut self, steps: u64) -> u64 {
        let left = self.steps_left();
        self.fuel = steps.min(self.fuel.max(0) as u64) as i64;
        self.spare_steps = steps - self.fuel as u64;
        left
    }

    /// The steps that the outermost call, running or last finished, has used.
    pub fn steps_used(&self) -> u64 {
        self.limits.steps.saturating_sub(self.spare_steps + self.fuel.max(0) as u64)
    }

    /// Counts the step for a call to a script function, and checks that it may nest.
    #[inline(always)]
    pub fn count_call(&mut self) -> Result<()> {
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
    pub fn depth(&self) -> i64 {
        self.depth
    }

    #[inline(always)]
    pub fn set_depth(&mut self, depth: i64) {
        self.depth = depth;
    }

    /// Counts a frame that the interpreter has opened.
    #[inline(always)]
    pub fn descend(&mut self) {
        self.depth -= 1;
    }

    #[inline(always)]
    pub fn ascend(&mut self) {
        self.depth += 1;
    }

    /// The limit fault that the call under way has met, which no native may swallow.
    #[inline(always)]
    pub fn limit_fault(&self) -> Option<&Error> {
        self.limit_fault.as_ref()
    }

    pub fn set_limit_fault(&mut self, fault: Error) {
        self.limit_fault = Some(fault);
    }

    #[inline(always)]
    pub fn take_limit_fault(&mut self) -> Option<Error> {
        self.limit_fault.take()
    }

    pub fn limit_fault_count(&self) -> u64 {
        self.limit_fault_count
    }

    pub fn set_limit_fault_count(&mut self, count: u64) {
        self.limit_fault_count = count;
    }
}

impl Machine {
    /// No call may be under way.
    pub(crate) fn set_limits(&mut self, limits: Limits) {
        self.budget.set_limits(limits);
        self.update_heap_limit();
    }

    /// Counts steps against the budget.
    #[inline(always)]
    pub(crate) fn charge(&mut self, steps: usize) -> Result<()> {
        self.budget.charge(steps)
    }
}
