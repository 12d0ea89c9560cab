//! A function's way to the heap and back.
//!
//! `Suspend` moves the live registers to a wait, and the function returns. To go on, the function
//! is called again, and `Restore` takes them back. So neither tier needs coroutines.

use bpvm_model::error::{Error, Result, error};
use bpvm_model::fault::Fault;
use bpvm_model::fault::FaultKind;
use bpvm_model::types::Slot;

use super::slots::FrameAtWait;
use super::table::{Ending, Kind, Resuming, State, WaitId};
use crate::exec::Machine;
use crate::exec::abi::SUSPENDED;
use crate::heap::{ObjectRef, WaitIndex};
use crate::image::Function;

/// For what the compiler never emits, and the verifier cannot rule out.
#[cold]
pub(super) fn out_of_order() -> Error {
    error!(FaultKind::Native, "the bytecode's waits are out of order")
}

impl Machine {
    /// What the latent call that has just returned is waiting in.
    #[inline]
    pub(super) fn take_suspended(&mut self) -> Option<WaitIndex> {
        let id = std::mem::take(&mut self.population.waits.suspended);
        self.population
            .waits
            .find(id)
            .filter(|index| self.population.waits[*index].parent.is_none())
    }

    /// The task of a call that has just returned; none if it has ended.
    pub(crate) fn started_task(&mut self, callee: &Function) -> WaitId {
        match callee.can_wait().then(|| self.take_suspended()).flatten() {
            Some(index) if self.population.waits[index].has_stopped() => self.free_wait(index),
            Some(index) => return self.population.waits.id(index),
            None => {}
        }
        WaitId::default()
    }

    /// The heap frame that a running function was resumed from.
    #[inline]
    fn resumed_from(&self, frame: FrameAtWait<'_>) -> Option<WaitIndex> {
        let index = self.population.waits.find(frame.task())?;
        let wait = &self.population.waits[index];
        (wait.state == State::Running && wait.function() == Some(frame.function())).then_some(index)
    }

    pub(super) fn suspend(&mut self, frame: FrameAtWait<'_>) -> Result<Slot> {
        let child = self.take_suspended();
        let resumed = self.resumed_from(frame);
        let object = frame.object();
        let must_stop = resumed.is_some_and(|index| self.population.waits[index].is_cancelled)
            || object.is_some_and(|object| !object.is_valid());
        if !must_stop && child.is_none_or(|child| self.population.waits[child].has_stopped()) {
            return self.take_outcome(child);
        }
        let index = match resumed {
            Some(index) => index,
            None => self.first_suspension(frame, object, child)?,
        };
        let wait = &mut self.population.waits[index];
        wait.kind = Kind::Frame { wait: frame.wait_number() };
        wait.state = State::Waiting;
        frame.save(&mut self.heap, &wait.slots);
        if let Some(child) = child {
            self.population.waits.adopt(index, child);
        }
        match resumed {
            // Whoever resumed it sees to the rest, once it has returned.
            Some(_) if must_stop => {
                self.population.waits[index].is_cancelled = false;
                self.cancel(index);
            }
            Some(_) => {}
            None => self.hand_to_caller(index)?,
        }
        Ok(SUSPENDED)
    }

    /// Makes the heap frame, which owns the inputs from now on and lends them to each resumption.
    fn first_suspension(
        &mut self,
        frame: FrameAtWait<'_>,
        object: Option<ObjectRef>,
        child: Option<WaitIndex>,
    ) -> Result<WaitIndex> {
        let function = frame.function();
        let made = self.new_wait(Kind::Frame { wait: 0 }, State::Running, Some(function), object);
        let index = made.inspect_err(|limit| {
            // Nothing will ever wait for it. The only error is the limit itself.
            _ = self.settle_after(Some(limit.clone()), |machine| match child {
                Some(child) if machine.population.waits[child].has_stopped() => {
                    machine.free_wait(child)
                }
                child => {
                    if let Some(child) = child {
                        machine.cancel(child);
                    }
                }
            });
        })?;
        frame.save_inputs(&mut self.heap, &self.population.waits[index].slots);
        Ok(index)
    }

    /// Ends the first run of a frame or a latent native, whose object may be gone by now.
    pub(super) fn hand_to_caller(&mut self, index: WaitIndex) -> Result<()> {
        let wait = &mut self.population.waits[index];
        let function = wait.function();
        let object = wait.object;
        if let Some(function) = function
            && !wait.has_stopped()
            && object.is_some_and(|object| !object.is_valid())
        {
            wait.is_cancelled = false;
            self.settle(|machine| machine.cancel(index))?;
            // Nobody need be told of an event's end, and nobody would free the stand-in.
            self.population.waits.suspended = WaitId::default();
            return if function.is_latent() { self.orphan(function, object) } else { Ok(()) };
        }
        self.population.waits.suspended = self.population.waits.id(index);
        Ok(())
    }

    pub(super) fn restore(&mut self, frame: FrameAtWait<'_>) -> Result<Slot> {
        let index = self.resumed_from(frame).ok_or_else(out_of_order)?;
        // A whole collection may have begun and ended since the frame was resumed.
        self.before_wait_changes(index);
        let wait = &mut self.population.waits[index];
        frame.restore(&mut self.heap, &wait.slots);
        let child = wait.child.take();
        if wait.is_cancelled {
            if let Some(child) = child {
                self.free_wait(child);
            }
            // It unwinds like a fault, through the `defer` blocks, and `resume` drops it.
            let mut cancellation = Fault::new(FaultKind::Native, String::new());
            cancellation.is_cancellation = true;
            return Err(cancellation.into());
        }
        self.take_outcome(child)
    }

    /// Gives the arm that has finished, or raises what the wait ended with.
    #[inline]
    fn take_outcome(&mut self, child: Option<WaitIndex>) -> Result<Slot> {
        self.drop_untaken_result();
        let (arm, child) = match child.map(|index| (index, self.population.waits[index].kind)) {
            Some((select, Kind::Select { .. })) => self.take_winner(select),
            _ => (0, child),
        };
        let Some(child) = child else { return Ok(arm.into()) };
        let wait = &self.population.waits[child];
        let outcome = match wait.state {
            State::Stopped(Ending::Finished) => {
                if wait.function().is_some_and(|function| function.wait_layout().result.is_some()) {
                    self.population.waits.finished = self.population.waits.id(child);
                    return Ok(arm.into());
                }
                Ok(arm.into())
            }
            State::Stopped(Ending::Failed) => {
                Err(self.population.waits.faults.remove(&child).unwrap_or_else(out_of_order))
            }
            // Only its object's end cancels a wait under an awaiter that is not cancelled too.
            _ => Err(wait.object.zip(wait.function()).map_or_else(
                out_of_order,
                |(object, function)| {
                    let member = &function.definition.info.name;
                    let name = self.population.objects.name(object);
                    error!(
                        FaultKind::Destroyed,
                        "cannot wait for `{member}` of {name}, which has been destroyed"
                    )
                },
            )),
        };
        self.free_wait(child);
        outcome
    }

    /// Runs a frame whose wait is over, up to its next wait or its end.
    pub(super) fn resume(&mut self, index: WaitIndex, limit: &mut Option<Error>) {
        let wait = &self.population.waits[index];
        let id = self.population.waits.id(index);
        let (Some(function), Kind::Frame { wait: number }) = (wait.function(), wait.kind) else {
            return;
        };
        let is_cancelled = wait.is_cancelled;
        if is_cancelled && (limit.is_some() || !function.has_defer_at_wait(number)) {
            return self.end_frame(index, Ok(Ending::Cancelled));
        }
        if limit.is_some() {
            return self.population.waits.postponed.push(id);
        }
        let is_ready = !is_cancelled && wait.child.is_none();
        self.before_wait_changes(index);
        let running = self.population.waits[index].start_running(index);
        let outcome = self.run_frame(running, number, is_ready);
        self.after_running(index, is_cancelled, outcome, limit);
    }

    /// Ends a frame that has returned or faulted, unless it waits again.
    pub(super) fn after_running(
        &mut self,
        index: WaitIndex,
        was_cancelled: bool,
        outcome: Result<()>,
        limit: &mut Option<Error>,
    ) {
        // It is still set if the function has no wait, or faulted before its first instruction.
        self.population.waits.resuming = Resuming::default();
        self.drop_untaken_result();
        match outcome {
            Ok(()) if self.population.waits[index].state == State::Waiting => {}
            Ok(()) => self.end_frame(index, Ok(Ending::Finished)),
            Err(error) if error.is_limit() => *limit = Some(self.drop_task(index, error)),
            Err(_) if was_cancelled => self.end_frame(index, Ok(Ending::Cancelled)),
            Err(fault) => self.end_frame(index, Err(fault)),
        }
    }

    /// After a reload, a wait may give a result that the new code has no use for.
    #[inline(always)]
    fn drop_untaken_result(&mut self) {
        if self.population.waits.finished != WaitId::default() {
            let untaken = std::mem::take(&mut self.population.waits.finished);
            if let Some(index) = self.population.waits.find(untaken) {
                self.free_wait(index);
            }
        }
    }

    fn end_frame(&mut self, index: WaitIndex, ending: Result<Ending>) {
        if let Some(child) = self.population.waits[index].child.take() {
            self.free_wait(child);
        }
        match ending {
            Ok(ending) => self.stop(index, ending),
            Err(fault) => self.fail(index, fault),
        }
    }

    /// A limit fault unwinds through all that awaits the frame, and runs none of it.
    #[cold]
    fn drop_task(&mut self, index: WaitIndex, mut limit: Error) -> Error {
        for awaiter in self.population.waits.lineage(index).skip(1) {
            if let (Some(function), Kind::Frame { wait }) =
                (self.population.waits[awaiter].function(), self.population.waits[awaiter].kind)
            {
                limit = limit.leaving(function.stack_entry(function.position_of_wait(wait)));
            }
        }
        self.cancel_task_of(index);
        self.end_frame(index, Ok(Ending::Cancelled));
        limit
    }
}
