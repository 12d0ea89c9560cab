//! The steps and the depth that a call from the host is allowed.

use bpvm_model::error::{Error, Result, error};
use bpvm_model::fault::FaultKind;

use super::Machine;
use super::limits::Limits;

/// Steps between machine code's looks at the interrupt flag.
pub(super) const MACHINE_CODE_SLICE: u64 = 64_000;

impl Machine {
    /// No call may be under way.
    pub(crate) fn set_limits(&mut self, limits: Limits) {
        (self.limits, self.spare_steps, self.fuel) = (limits, limits.steps, 0);
        self.depth = limits.call_depth.into();
        self.update_unchecked_bytes();
        let fuel = limits.steps.min(self.interpreter_slice());
        self.first_slice = (fuel as i64, limits.steps - fuel);
    }

    /// Counts steps against the budget.
    #[inline(always)]
    pub(crate) fn charge(&mut self, steps: usize) -> Result<()> {
        if !self.has_fuel_for(steps) {
            return self.overdraw(steps);
        }
        self.fuel -= steps as i64;
        Ok(())
    }

    /// Whether the slice has so many steps left.
    #[inline(always)]
    pub(crate) fn has_fuel_for(&self, steps: usize) -> bool {
        i64::try_from(steps).is_ok_and(|steps| steps <= self.fuel)
    }

    /// Makes the slice long enough for steps that are about to be counted, or faults as they would.
    pub(crate) fn secure_fuel_for(&mut self, steps: usize) -> Result<()> {
        self.charge(steps)?;
        self.fuel += steps as i64;
        Ok(())
    }

    #[cold]
    fn overdraw(&mut self, steps: usize) -> Result<()> {
        self.fuel = self.fuel.saturating_sub_unsigned(steps as u64);
        self.refuel(self.interpreter_slice())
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
}
