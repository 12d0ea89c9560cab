//! The usual life of a loop that waits: a frame sleeps on a latent native that gives no result, is
//! woken, and sleeps again.
//!
//! Each function here does what the general code does in that one case, in far fewer instructions.
//! In any other case it changes nothing, and says so.

use std::num::NonZeroU32;

use bpvm_model::error::Result;
use bpvm_model::types::Slot;

use super::entries::cost;
use super::table::{Ending, Kind, State, Wait, WaitId};
use crate::exec::Machine;
use crate::heap::{ObjectRef, WaitIndex};
use crate::image::{Function, Linked};

impl Machine {
    /// As `new_wait` for a native that is about to be called and needs no slots, if a free entry
    /// is at hand and the collector need not run.
    #[inline(always)]
    pub(crate) fn open_native_wait(
        &mut self,
        function: Linked<Function>,
        object: Option<ObjectRef>,
    ) -> Option<WaitId> {
        if !self.heap.has_room_for(cost(0)) {
            return None;
        }
        let index = match self.population.waits.free.woken.take() {
            Some(index) => index,
            None => self.blank_native_wait()?,
        };
        self.heap.add(cost(0));
        let order = self.population.waits.count.wrapping_add(1);
        self.population.waits.count = order;
        let wait = &mut self.population.waits[index];
        wait.state = State::Running;
        wait.mark = self.collector.wait_mark();
        wait.order = order;
        wait.parent = None;
        wait.slots.rearm(function);
        wait.object = object;
        let generation = wait.generation;
        if object.is_some() {
            self.enter_ring(index);
        }
        self.population.waits.token = index.with_generation(generation);
        Some(self.population.waits.token)
    }

    /// Takes a free entry, and sets it up for a native with no slots.
    #[inline(always)]
    fn blank_native_wait(&mut self) -> Option<WaitIndex> {
        let index = self.population.waits.free.rest.pop()?;
        let wait = &mut self.population.waits[index];
        *wait = Wait { generation: wait.generation, ..Wait::RUNNING_NATIVE };
        Some(index)
    }

    /// Does all of `after_latent_native` and of the `Suspend` that follows, but for moving the
    /// registers, if the native goes on waiting and its caller was resumed. Gives the frame's slots.
    #[inline(always)]
    pub(crate) fn fall_asleep(
        &mut self,
        native: WaitId,
        function: &Function,
        task: WaitId,
        number: u32,
    ) -> Option<*mut Slot> {
        let (index, frame) = self.population.waits.find_entry(task)?;
        let is_usual = frame.state == State::Running
            && !frame.is_cancelled
            && frame.function().is_some_and(|own| own.is(function))
            && frame.child.is_none()
            && frame.object.is_none_or(ObjectRef::is_valid)
            && self.call.pending.is_none();
        if !is_usual {
            return None;
        }
        let all = self.population.waits.all.as_mut_slice();
        let child = WaitIndex(NonZeroU32::new(native.0 as u32)?);
        let awaited = all.get_mut(child.position())?;
        if awaited.state != State::Running || !awaited.object.is_none_or(ObjectRef::is_valid) {
            return None;
        }
        awaited.state = State::Waiting;
        awaited.parent = Some(index);
        let frame = &mut all[index.position()];
        frame.kind = Kind::Frame { wait: number };
        frame.state = State::Waiting;
        frame.child = Some(child);
        let slots = frame.slots.address();
        self.population.waits.suspended = WaitId::default();
        Some(slots)
    }

    /// Ends a native's wait that gives no result, and says whether it was pending. Within a scope.
    #[inline(always)]
    pub(crate) fn wake(&mut self, id: WaitId) -> Result<bool> {
        let Some((index, wait)) = self.population.waits.find_entry(id) else { return Ok(false) };
        if wait.state == State::Waiting
            && !wait.is_cancelled
            && matches!(wait.kind, Kind::Native)
            && !wait.slots.has_slots()
            && let Some(parent) = wait.parent
            && let frame = &self.population.waits[parent]
            && let (Kind::Frame { wait: number }, State::Waiting) = (frame.kind, frame.state)
        {
            if wait.object.is_some() || self.collector.is_marking() {
                return self.wake_with_barriers(index, parent, number);
            }
            return self.wake_frame(index, parent, number);
        }
        self.wake_any(id)
    }

    #[inline(never)]
    fn wake_with_barriers(
        &mut self,
        native: WaitIndex,
        frame: WaitIndex,
        number: u32,
    ) -> Result<bool> {
        self.mark_stopped(native, Ending::Finished);
        self.before_wait_changes(native);
        self.before_wait_changes(frame);
        self.wake_frame(native, frame, number)
    }

    /// Frees the native's entry, and runs the frame that awaits it.
    #[inline(always)]
    fn wake_frame(&mut self, native: WaitIndex, frame: WaitIndex, number: u32) -> Result<bool> {
        let waits = &mut self.population.waits;
        // With both entries reached through one slice, the caller's bounds checks serve here too.
        let all = waits.all.as_mut_slice();
        let can_be_reused = all[native.position()].vacate(native, &waits.spent);
        let sleeper = &mut all[frame.position()];
        sleeper.child = None;
        let running = sleeper.start_running(frame);
        if can_be_reused {
            waits.free.push_woken(native);
        }
        self.heap.subtract(cost(0));
        let outer = waits.agenda.len();
        let outcome = self.run_frame(running, number, true);
        let waits = &self.population.waits;
        if outcome.is_ok()
            && waits[frame].state == State::Waiting
            && waits.agenda.len() == outer
            && waits.finished == WaitId::default()
        {
            return Ok(true);
        }
        self.after_waking(frame, outer, outcome).map(|()| true)
    }

    #[inline(never)]
    fn after_waking(&mut self, frame: WaitIndex, outer: usize, outcome: Result<()>) -> Result<()> {
        let mut limit = None;
        self.after_running(frame, false, outcome, &mut limit);
        self.work_through_agenda(outer, limit)
    }

    #[inline(never)]
    fn wake_any(&mut self, id: WaitId) -> Result<bool> {
        let Some(index) = self.pending_native(id) else { return Ok(false) };
        self.complete_native(index, Ok(())).map(|()| true)
    }
}
