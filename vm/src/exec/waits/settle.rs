//! Carrying an end up through the waits: finishing, faulting, and cancelling.
//!
//! Cancelling marks a whole tree first, and then stops it from the leaves up, which is what runs
//! `defer` blocks innermost first. A frame that is running is only marked; the rest follows when
//! it next waits or ends.

use bpvm_model::error::{Error, Result};
use smallvec::{SmallVec, smallvec};

use super::table::{Ending, Kind, Resuming, State};
use crate::exec::Machine;
use crate::heap::{ObjectRef, WaitIndex};

impl Machine {
    /// Does `change`, and then all that follows from it. Only a limit fault is an error.
    #[inline]
    pub(crate) fn settle(&mut self, change: impl FnOnce(&mut Self)) -> Result<()> {
        self.settle_after(None, change)
    }

    /// With a limit fault, no script runs: cancelled frames are dropped, and ready ones postponed.
    #[inline]
    pub(crate) fn settle_after(
        &mut self,
        limit: Option<Error>,
        change: impl FnOnce(&mut Self),
    ) -> Result<()> {
        let outer = self.population.waits.agenda.len();
        change(self);
        self.work_through_agenda(outer, limit)
    }

    /// Does what has been put on the agenda since it had the length `outer`.
    #[inline]
    pub(super) fn work_through_agenda(
        &mut self,
        outer: usize,
        mut limit: Option<Error>,
    ) -> Result<()> {
        let mut added = outer;
        loop {
            // What one step adds is done in the order of adding, before anything older.
            self.population.waits.agenda[added..].reverse();
            if self.population.waits.agenda.len() == outer {
                return limit.map_or(Ok(()), Err);
            }
            let next =
                self.population.waits.agenda.pop().and_then(|id| self.population.waits.find(id));
            added = self.population.waits.agenda.len();
            if let Some(index) = next {
                self.advance_wait(index, &mut limit);
            }
        }
    }

    /// Moves a wait on if nothing below it is left. Looking at any other does nothing.
    fn advance_wait(&mut self, index: WaitIndex, limit: &mut Option<Error>) {
        let waits = &self.population.waits;
        let wait = &waits[index];
        if wait.state != State::Waiting || waits.children(index).any(|it| !waits[it].has_stopped())
        {
            return;
        }
        match (wait.kind, wait.is_cancelled) {
            (Kind::Frame { .. }, false) if let Some(ending) = self.orphan_that_is_ending(index) => {
                self.cancel(ending)
            }
            (Kind::Frame { .. }, _) => self.resume(index, limit),
            (Kind::Select { .. }, false) => self.stop(index, Ending::Finished),
            (Kind::Native, true) => {
                if let Err(error) = self.tell_native_of_cancellation(index) {
                    limit.get_or_insert(error);
                }
                self.stop(index, Ending::Cancelled);
            }
            (_, true) => self.stop(index, Ending::Cancelled),
            (_, false) => {}
        }
    }

    /// If a frame has lost what it awaits, the outermost of it and its awaiters whose object is
    /// being destroyed too. An `EndPlay` that destroys a helper must not fault its own events.
    #[inline]
    fn orphan_that_is_ending(&self, index: WaitIndex) -> Option<WaitIndex> {
        let child = &self.population.waits[self.population.waits[index].child?];
        if child.state != State::Stopped(Ending::Cancelled)
            && child.kind != (Kind::Select { winner: None })
        {
            return None;
        }
        let is_ending = |awaiter: &WaitIndex| {
            let mut owners =
                std::iter::successors(self.population.waits[*awaiter].object, |it| it.outer());
            owners.any(|object| object.is_ending() && object.is_valid())
        };
        self.population.waits.lineage(index).filter(is_ending).last()
    }

    /// Ends a wait, and puts whatever waited for it on the agenda.
    pub(crate) fn stop(&mut self, index: WaitIndex, ending: Ending) {
        self.mark_stopped(index, ending);
        if let Kind::Listener { .. } = self.population.waits[index].kind {
            self.stop_listening(index);
        }
        while let Some(join) = self.population.waits[index].joins {
            self.stop(join, Ending::Finished);
        }
        let Some(parent) = self.population.waits[index].parent else {
            return self.free_wait(index);
        };
        if ending == Ending::Cancelled {
            // A dropped arm may stay for long, and has no more use for what it holds.
            self.empty_wait(index);
        } else {
            self.decide_select(parent, self.population.waits[index].order);
        }
        self.population.waits.look_at(parent);
    }

    pub(crate) fn fail(&mut self, index: WaitIndex, fault: Error) {
        self.population.waits.faults.insert(index, fault);
        self.stop(index, Ending::Failed);
    }

    /// Marks a wait and all below it as cancelled, and puts the leaves on the agenda.
    pub(crate) fn cancel(&mut self, top: WaitIndex) {
        self.population.waits.endings = self.population.waits.endings.wrapping_add(1);
        let waits = &mut self.population.waits;
        let mut unmarked: SmallVec<[_; 8]> = smallvec![top];
        while let Some(index) = unmarked.pop() {
            if !waits[index].is_pending() {
                continue;
            }
            waits[index].is_cancelled = true;
            let first = unmarked.len();
            unmarked.extend(waits.children(index).filter(|child| !waits[*child].has_stopped()));
            unmarked[first..].reverse();
            if unmarked.len() == first {
                waits.look_at(index);
            }
        }
    }

    /// Cancels all that awaits a wait, for a limit fault.
    pub(crate) fn cancel_task_of(&mut self, index: WaitIndex) {
        let task = self.population.waits.lineage(index).last().unwrap_or(index);
        // What is still being started is unwound by the fault itself, and dropped then.
        if self.population.waits[task].state == State::Waiting {
            self.cancel(task);
        }
    }

    /// Ends the waits that depend on an object that has just been destroyed.
    pub(crate) fn end_waits_of(&mut self, object: ObjectRef) {
        for index in self.population.waits.ring(*self.population.objects.first_wait(object)) {
            match self.population.waits[index].kind {
                Kind::Listener { announces_destruction: true } => {
                    self.stop(index, Ending::Finished)
                }
                _ => self.cancel(index),
            }
        }
    }

    /// Goes on with the frames that a limit fault kept from going on.
    pub(crate) fn resume_postponed(&mut self) -> Result<()> {
        self.settle(|machine| {
            machine.population.waits.agenda.append(&mut machine.population.waits.postponed)
        })
    }

    /// Drops the `select`s that a limit fault left half started, but for so many outer ones.
    #[cold]
    pub(crate) fn drop_open_selects(&mut self, kept: usize, limit: &Error) {
        while self.population.waits.open_selects.len() > kept {
            // The error can only be the limit, which is on its way to the host already.
            _ = self.abandon_select(Some(limit.clone()));
        }
        self.population.waits.resuming = Resuming::default();
    }
}
