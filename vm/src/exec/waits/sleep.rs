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
        function: &Function,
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
        wait.slots.rearm(Linked::to(function));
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
            && frame.function() == Some(Linked::to(function))
            && frame.child.is_none()
            && frame.object.is_none_or(ObjectRef::is_valid)
            && self.call.pending.is_none();
        if !is_usual {
            return None;
        }
        let child = WaitIndex(NonZeroU32::new(native.0 as u32)?);
        let [frame, awaited] = self
            .population
            .waits
            .all
            .get_disjoint_mut([task.position(), native.position()])
            .ok()?;
        if awaited.state != State::Running || !awaited.object.is_none_or(ObjectRef::is_valid) {
            return None;
        }
        (awaited.state, awaited.parent) = (State::Waiting, Some(index));
        (frame.kind, frame.state) = (Kind::Frame { wait: number }, State::Waiting);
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
            && let (Some(parent), is_on_object) = (wait.parent, wait.object.is_some())
            && let frame = &mut self.population.waits[parent]
            && let (Kind::Frame { wait: number }, State::Waiting) = (frame.kind, frame.state)
        {
            frame.child = None;
            if is_on_object || self.collector.is_marking() {
                self.prepare_unusual_waking(index, parent);
            }
            if self.vacate_wait(index) {
                self.population.waits.free.push_woken(index);
            }
            let outer = self.population.waits.agenda.len();
            let outcome = self.run_frame(parent, number, true);
            let waits_again = self.population.waits[parent].state == State::Waiting;
            if outcome.is_ok()
                && waits_again
                && self.population.waits.agenda.len() == outer
                && self.population.waits.finished == WaitId::default()
            {
                return outcome.map(|()| true);
            }
            return self.after_waking(parent, outer, outcome).map(|()| true);
        }
        self.wake_any(id)
    }

    #[inline(never)]
    fn prepare_unusual_waking(&mut self, native: WaitIndex, frame: WaitIndex) {
        self.mark_stopped(native, Ending::Finished);
        self.before_wait_changes(native);
        self.before_wait_changes(frame);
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
