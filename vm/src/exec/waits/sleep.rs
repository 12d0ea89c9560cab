//! The usual life of a loop that waits: a frame sleeps on a latent native that gives no result, is
//! woken, and sleeps again.
//!
//! Each function here does what the general code does in that one case, in far fewer instructions.
//! In any other case it changes nothing, and says so.

use bpvm_model::error::Result;
use bpvm_model::types::Slot;

use super::table::{Ending, Kind, State, Wait, WaitId, WaitIndex, cost};
use crate::exec::Machine;
use crate::heap::ObjectRef;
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
        if !self.has_room_for(cost(0)) {
            return None;
        }
        let index = match self.waits.free.woken.take() {
            Some(index) => index,
            None => self.blank_native_wait()?,
        };
        self.heap.add(cost(0));
        let order = self.waits.count.wrapping_add(1);
        self.waits.count = order;
        // SAFETY: the index is from the table's own list.
        let wait = unsafe { &mut *self.waits.entry(index) };
        wait.state = State::Running;
        wait.mark = self.collector.cycle as u8;
        wait.order = order;
        wait.parent = None;
        wait.function = Some(Linked::to(function));
        wait.object = object;
        let generation = wait.generation;
        if object.is_some() {
            self.enter_ring(index);
        }
        self.waits.token = index.with_generation(generation);
        Some(self.waits.token)
    }

    /// Takes a free entry, and sets it up for a native with no slots.
    #[inline(always)]
    fn blank_native_wait(&mut self) -> Option<WaitIndex> {
        let index = self.waits.free.rest.pop()?;
        // SAFETY: the index is from the table's own list.
        let wait = unsafe { &mut *self.waits.entry(index) };
        *wait = Wait { generation: wait.generation, ..Wait::RUNNING_NATIVE };
        Some(index)
    }

    /// Does all of `after_latent_native` and of the `Suspend` that follows, but for moving the
    /// registers, if the native goes on waiting and its caller was resumed. Gives the frame's slots.
    ///
    /// # Safety
    /// `native` must be from [`open_native_wait`](Self::open_native_wait), for the call that has
    /// just returned.
    #[inline(always)]
    pub(crate) unsafe fn fall_asleep(
        &mut self,
        native: WaitId,
        function: &Function,
        task: WaitId,
        number: u32,
    ) -> Option<*mut Slot> {
        let (index, frame) = self.waits.find_entry(task)?;
        let is_usual = frame.state == State::Running
            && !frame.is_cancelled
            && frame.function == Some(Linked::to(function))
            && frame.child.is_none()
            && frame.object.is_none_or(ObjectRef::is_valid)
            && self.pending.is_none();
        if !is_usual {
            return None;
        }
        // SAFETY: nothing frees a native's wait during its own call. The two entries differ, since
        // one is a script function's.
        let (child, frame, awaited) = unsafe {
            let child = native.index();
            (child, &mut *self.waits.entry(index), &mut *self.waits.entry(child))
        };
        if awaited.state != State::Running || !awaited.object.is_none_or(ObjectRef::is_valid) {
            return None;
        }
        (awaited.state, awaited.parent) = (State::Waiting, Some(index));
        (frame.kind, frame.state) = (Kind::Frame { wait: number }, State::Waiting);
        frame.child = Some(child);
        self.waits.suspended = WaitId::default();
        Some(frame.slots)
    }

    /// Ends a native's wait that gives no result, and says whether it was pending. Within a scope.
    #[inline(always)]
    pub(crate) fn wake(&mut self, id: WaitId) -> Result<bool> {
        let Some((index, wait)) = self.waits.find_entry(id) else { return Ok(false) };
        if wait.state == State::Waiting
            && !wait.is_cancelled
            && matches!(wait.kind, Kind::Native)
            && !wait.has_slots()
            && let (Some(parent), is_on_object) = (wait.parent, wait.object.is_some())
            // SAFETY: the link is this table's.
            && let frame = unsafe { &mut *self.waits.entry(parent) }
            && let (Kind::Frame { wait: number }, State::Waiting, Some(function)) = (frame.kind, frame.state, frame.function)
        {
            frame.child = None;
            if is_on_object || self.collector.is_marking() {
                self.prepare_unusual_waking(index, parent);
            }
            if self.vacate_wait(index) {
                self.waits.free.push_woken(index);
            }
            let outer = self.waits.agenda.len();
            let outcome = self.run_frame(parent, function, number, true);
            // SAFETY: as above.
            let waits_again = unsafe { (*self.waits.entry(parent)).state } == State::Waiting;
            if outcome.is_ok()
                && waits_again
                && self.waits.agenda.len() == outer
                && self.waits.finished == WaitId::default()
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
