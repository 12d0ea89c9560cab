//! `select`. Starting an arm runs script code, which may end the arms before it; so the `select`
//! is there to hear of that from the start.

use bpvm_model::error::{Error, Result};

use super::frames::out_of_order;
use super::table::{Ending, Kind, State};
use crate::exec::Machine;
use crate::heap::WaitIndex;

impl Machine {
    pub(super) fn open_select(&mut self) -> Result<()> {
        let select = self.new_wait(Kind::Select { winner: None }, State::Running, None, None)?;
        self.population.waits.open_selects.push(select);
        Ok(())
    }

    /// Takes what has just been started as an arm, and says whether an arm has finished by now.
    pub(super) fn add_arm(&mut self, arm: u32) -> Result<bool> {
        let select = *self.population.waits.open_selects.last().ok_or_else(out_of_order)?;
        let child = self.take_suspended();
        if let Some(child) = child {
            self.population.waits[child].order = arm;
            self.population.waits.adopt(select, child);
        }
        let is_decided =
            |machine: &Self| machine.population.waits[select].kind != Kind::Select { winner: None };
        self.settle(|machine| {
            match child.map(|child| (child, machine.population.waits[child].state)) {
                Some((_, State::Stopped(Ending::Cancelled))) => {}
                None | Some((_, State::Stopped(_))) => machine.decide_select(select, arm),
                Some((child, _)) if is_decided(machine) => machine.cancel(child),
                Some(_) => {}
            }
        })?;
        Ok(is_decided(self))
    }

    /// Makes the `select` what its function is about to wait for.
    pub(super) fn close_select(&mut self) -> Result<()> {
        let select = self.end_opening()?;
        if self
            .population
            .waits
            .children(select)
            .all(|arm| self.population.waits[arm].has_stopped())
        {
            self.mark_stopped(select, Ending::Finished);
        }
        self.population.waits.suspended = self.population.waits.id(select);
        Ok(())
    }

    /// Cancels the arms so far, after a fault in starting the next.
    pub(super) fn abandon_select(&mut self, limit: Option<Error>) -> Result<()> {
        let select = self.end_opening()?;
        self.settle_after(limit, |machine| machine.cancel(select))
    }

    fn end_opening(&mut self) -> Result<WaitIndex> {
        let select = self.population.waits.open_selects.pop().ok_or_else(out_of_order)?;
        self.population.waits[select].state = State::Waiting;
        Ok(select)
    }

    /// If the wait is a `select` and this arm is the first to finish, cancels the others.
    #[inline]
    pub(super) fn decide_select(&mut self, index: WaitIndex, arm: u32) {
        if let Kind::Select { winner: winner @ None } = &mut self.population.waits[index].kind {
            *winner = Some(arm);
            let mut next = self.population.waits[index].child;
            while let Some(other) = next {
                next = self.population.waits[other].sibling;
                self.cancel(other);
            }
        }
    }

    /// Frees a `select` that has stopped, all but the arm that decides how. That is the last one
    /// if all were dropped, and has no wait if it finished as it was started.
    pub(super) fn take_winner(&mut self, select: WaitIndex) -> (u32, Option<WaitIndex>) {
        let Kind::Select { winner } = self.population.waits[select].kind else { return (0, None) };
        let mut next = self.population.waits[select].child.take();
        let mut kept = None;
        while let Some(arm) = next {
            next = self.population.waits[arm].sibling.take();
            if winner.map_or(next.is_none(), |winner| winner == self.population.waits[arm].order) {
                kept = Some(arm);
            } else {
                self.free_wait(arm);
            }
        }
        self.free_wait(select);
        (winner.unwrap_or(0), kept)
    }
}
