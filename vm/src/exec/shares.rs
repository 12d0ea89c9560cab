//! Each mod's share of the steps, and stopping a mod that uses it up.
//!
//! A mod's functions are entered through a gate, which exchanges the caller's steps for the mod's. So the fast paths count
//! as they always do, and a game without mods pays nothing. The gate also ends a limit fault: its caller gets an ordinary one.

use std::collections::BTreeSet;
use std::sync::Arc;

use bpvm_model::error::{Error, ErrorKind, Result, error};
use bpvm_model::fault::FaultKind;

use super::Machine;
use super::waits::State;
use crate::image::Function;

/// Unless the host says otherwise, a mod has this part of the limit.
const USUAL_SHARE: u64 = 10;

#[derive(Default)]
pub(crate) struct Shares {
    /// The mod whose steps are being counted.
    current: Option<usize>,
    /// The steps left to each mod that has run in this call from the host.
    left: Vec<Option<u64>>,
    /// The mods that run no more code.
    pub stopped: BTreeSet<Arc<str>>,
}

impl Shares {
    /// Comes at the end of a call from the host.
    pub(super) fn renew(&mut self) {
        self.left.clear();
    }

    /// Begins afresh, for a debugger's work in the middle of a call.
    pub(super) fn set_aside(&mut self) -> Self {
        Self {
            current: self.current.take(),
            left: std::mem::take(&mut self.left),
            stopped: self.stopped.clone(),
        }
    }

    /// Undoes that. No mod is stopped for what the debugger has had it do.
    pub(super) fn take_back(&mut self, earlier: Self) {
        *self = earlier;
    }

    /// Whether a call of the function needs no gate.
    #[inline]
    pub(super) fn is_inside(&self, function: &Function) -> bool {
        !function.is_remote
            && (function.mod_number.is_none() || function.mod_number == self.current)
    }
}

impl Machine {
    #[inline]
    pub(super) fn through_gate(
        &mut self,
        function: &Function,
        call: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Some(number) = function.mod_number.filter(|it| self.shares.current != Some(*it)) else {
            return call(self);
        };
        self.on_share_of(number, call, |machine, name| machine.pass_over(function, name))
    }

    /// Does `call` on a mod's steps, or `instead` if the mod has been stopped.
    #[inline]
    pub(crate) fn on_share_of(
        &mut self,
        number: usize,
        call: impl FnOnce(&mut Self) -> Result<()>,
        instead: impl FnOnce(&mut Self, &str) -> Result<()>,
    ) -> Result<()> {
        let image = self.linked_image();
        let (name, rules) =
            image.registry.mods.get_index(number).expect("the mod is in its registry");
        if self.shares.stopped.contains(name) {
            return instead(self, name);
        }
        // A mod that is only the last of a deep recursion is not its cause.
        let may_overflow = self.budget.depth() * 2 > i64::from(self.budget.limits().call_depth);
        let mut is_stopped = false;
        let share = rules.steps.unwrap_or(self.budget.limits().steps / USUAL_SHARE);
        self.shares.left.resize(image.registry.mods.len(), None);
        self.call.has_loose_ends = true;
        let open_selects = self.population.waits.open_selects.len();
        let held_faults = self.call.held_faults.len();

        let outer = self.shares.current.replace(number);
        // If the caller is a mod too, this one may call back into it, and so spend more of its steps.
        if let Some(outer) = outer {
            self.shares.left[outer] = Some(self.budget.steps_left());
        }
        let outer_steps = self.budget.exchange(self.shares.left[number].unwrap_or(share));
        let mut outcome = call(self);
        if let Err(error) = &outcome
            && let ErrorKind::Fault(kind @ (FaultKind::BudgetExceeded | FaultKind::StackOverflow)) =
                error.kind()
            && (may_overflow || kind == FaultKind::BudgetExceeded)
        {
            is_stopped = true;
            self.drop_open_selects(open_selects, error);
            self.call.held_faults.truncate(held_faults);
            let reason = if kind == FaultKind::StackOverflow {
                error.message().to_owned()
            } else {
                format!("it used up its {share} steps")
            };
            outcome = Err(self.stop_mod(name, error.clone(), &reason));
        }
        self.shares.left[number] = Some(
            self.budget
                .exchange(outer.and_then(|outer| self.shares.left[outer]).unwrap_or(outer_steps)),
        );
        self.shares.current = outer;
        if is_stopped {
            self.release_awaiters_of(number)?;
        }
        outcome
    }

    /// Wakes the frames of a stopped mod that other code awaits. They meet the gate, and so pass its fault on.
    #[cold]
    fn release_awaiters_of(&mut self, number: usize) -> Result<()> {
        let waits = &self.population.waits;
        let is_mods =
            |index| waits[index].function().is_some_and(|it| it.mod_number == Some(number));
        let is_awaited = |index: &_| {
            let wait = &waits[*index];
            is_mods(*index)
                && wait.state == State::Waiting
                && (wait.joins.is_some() || wait.parent.is_some_and(|parent| !is_mods(parent)))
        };
        let awaited: Vec<_> =
            waits.indices().filter(is_awaited).filter_map(|index| waits[index].child).collect();
        self.settle(|machine| {
            for child in awaited {
                machine.cancel(child);
            }
        })
    }

    #[cold]
    fn stop_mod(&mut self, name: &Arc<str>, limit: Error, reason: &str) -> Error {
        self.shares.stopped.insert(name.clone());
        self.budget.take_limit_fault();
        self.budget.set_limit_fault_count(self.budget.limit_fault_count() + 1);
        limit
            .into_fault()
            .recast(FaultKind::ModStopped, format!("the mod `{name}` has been stopped: {reason}"))
            .into()
    }

    /// Stands for a call into a mod that has been stopped. Nobody misses one that would have given nothing.
    #[cold]
    fn pass_over(&mut self, function: &Function, name: &str) -> Result<()> {
        self.charge(1)?;
        let is_resumed = self.population.waits.resuming.frame != Default::default();
        if function.definition.result.is_none() && !function.is_latent() && !is_resumed {
            self.population.waits.suspended = Default::default();
            return Ok(());
        }
        Err(error!(
            FaultKind::ModStopped,
            "`{}` cannot run, since the mod `{name}` has been stopped", function.name
        ))
    }
}
