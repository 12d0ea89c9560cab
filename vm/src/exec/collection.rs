//! Driving the collector: when it runs, what its roots are, and the write barrier.
//!
//! The marker itself is in `heap`. It cannot find frames and waits by itself, and freeing an object can
//! run the host's `Drop`, so those parts are here.

use bpvm_model::error::{Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_platform::with_stack;

use super::Machine;
use super::budget::Budget;
use super::limits::Limits;
use crate::heap::{CellRef, CollectorStress, Heap, Mutator, ObjectRef, Pace, WaitIndex};

impl Mutator for Machine {
    #[inline(always)]
    fn heap(&self) -> &Heap {
        &self.heap
    }

    #[inline(always)]
    fn heap_mut(&mut self) -> &mut Heap {
        &mut self.heap
    }

    #[inline(always)]
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        Self::reserve(self, bytes)
    }

    #[inline(always)]
    fn charge(&mut self, steps: usize) -> Result<()> {
        self.budget.charge(steps)
    }

    #[inline(always)]
    fn can_spend(&self, steps: usize) -> bool {
        self.budget.can_spend(steps)
    }

    #[inline(always)]
    fn spend(&mut self, steps: usize) {
        self.budget.spend(steps);
    }

    fn prepare_to_spend(&mut self, steps: usize) -> Result<()> {
        self.budget.charge(steps)?;
        self.budget.refund(steps);
        Ok(())
    }

    #[inline(always)]
    fn before_element_changes(&mut self, array: CellRef, index: usize) -> bool {
        self.collector.before_element_changes(array, index)
    }
}

impl Machine {
    /// Checks that `bytes` more fit under the heap limit, collecting everything if they do not.
    #[inline]
    pub(crate) fn reserve(&mut self, bytes: usize) -> Result<()> {
        if self.heap.has_room_for(bytes) { Ok(()) } else { self.reserve_after_collecting(bytes) }
    }

    #[cold]
    fn reserve_after_collecting(&mut self, bytes: usize) -> Result<()> {
        let is_needed = self.heap.bytes().saturating_add(bytes) > self.budget.limits().heap_bytes;
        let work = self.collect_everything();
        let used = self.heap.bytes();
        let limit = self.budget.limits().heap_bytes;
        if used.saturating_add(bytes) > limit {
            return Err(error!(
                FaultKind::OutOfMemory,
                "{bytes} more bytes would take the script heap past its limit of {limit}"
            ));
        }
        // Or a script that keeps the heap nearly full could have it collected at each step.
        self.charge(if is_needed { work } else { 0 })
    }

    /// Whether `bytes` more need neither a slice of collecting nor a whole collection first.
    #[inline(always)]
    pub(super) fn can_allocate_at_once(&self, bytes: usize) -> bool {
        !self.collector.is_slice_due(&self.heap)
            && self.heap.bytes() + bytes <= self.budget.limits().heap_bytes
            && self.collector.stress() == CollectorStress::Off
    }

    /// Comes after a change of the heap limit, or of the collector's stress.
    pub(super) fn update_heap_limit(&mut self) {
        let is_stressed = self.collector.stress() == CollectorStress::EveryAllocation;
        self.heap.set_limit(self.budget.limits().heap_bytes, is_stressed);
    }

    pub(crate) fn set_collector_stress(&mut self, stress: CollectorStress) {
        self.collector.set_stress(stress);
        self.update_heap_limit();
    }

    #[inline]
    pub(crate) fn add_host_bytes(&mut self, bytes: usize) {
        self.collector.add_host_bytes(&mut self.heap, bytes);
    }

    /// The write barrier: comes before any change to an object's references.
    #[inline]
    pub(crate) fn before_change(&mut self, object: ObjectRef) {
        if self.collector.has_barrier() {
            self.pass_barrier(object);
        }
    }

    #[cold]
    #[inline(never)]
    fn pass_barrier(&mut self, object: ObjectRef) {
        if self.collector.needs_scanning(object) {
            self.collector.scan_object(&self.population.objects, object);
        }
        self.collector.note_change(self.key_of(object));
    }

    /// Whether [`before_change`](Self::before_change) has anything to do.
    #[inline(always)]
    pub(crate) fn needs_barrier(&self, object: ObjectRef) -> bool {
        self.collector.has_barrier()
            && (self.collector.needs_scanning(object) || self.collector.is_watched(object))
    }

    /// The write barrier for a wait. It comes before a value leaves the wait's slots.
    #[inline(always)]
    pub(crate) fn before_wait_changes(&mut self, index: WaitIndex) {
        if self.collector.is_marking()
            && self.population.waits[index].mark != self.collector.wait_mark()
        {
            self.scan_wait(index);
        }
    }

    #[inline(never)]
    fn scan_wait(&mut self, index: WaitIndex) {
        let wait = &mut self.population.waits[index];
        wait.mark = self.collector.wait_mark();
        if let Some(object) = wait.object {
            self.collector.keep(object);
        }
        for slot in wait.slots.traced() {
            self.collector.reach(slot);
        }
    }

    /// Has the next change to an object noted, until the outermost call ends.
    pub(crate) fn watch(&mut self, object: ObjectRef) {
        self.collector.watch(object);
        self.call.has_loose_ends = true;
    }

    /// Runs a slice if enough has been allocated since the last one.
    #[inline]
    pub(crate) fn collect_as_paced(&mut self) {
        if self.collector.is_slice_due(&self.heap) {
            self.collect_slice();
        }
    }

    /// Does a bounded amount of collecting, if the heap has grown enough to need any.
    #[inline(never)]
    pub(crate) fn collect_slice(&mut self) {
        if self.collector.is_suspended() {
            return;
        }
        let work = self.collector.begin_slice(&self.heap);
        if self.collector.is_collection_due(&self.heap) {
            self.begin_marking();
        }
        self.advance(work);
    }

    /// One turn of [`CollectorStress::AlwaysMarking`].
    #[cold]
    pub(crate) fn keep_marking_half_done(&mut self) {
        if self.collector.is_suspended() {
            return;
        }
        self.advance(1);
        if !self.collector.is_marking() {
            self.advance(usize::MAX);
            self.begin_marking();
        }
    }

    /// Frees everything that is unreachable now, and says how many things it has looked at.
    pub(crate) fn collect_everything(&mut self) -> usize {
        if self.collector.is_suspended() {
            return 0;
        }
        self.finish_collection();
        let objects = self.population.objects.count();
        self.begin_marking();
        let marked = self.advance(usize::MAX);
        self.heap.blocks.release_spare();
        objects.wrapping_add(marked)
    }

    pub(crate) fn finish_collection(&mut self) {
        self.advance(usize::MAX);
    }

    pub(crate) fn pace(&self) -> Pace {
        self.collector.pace(&self.heap)
    }

    pub(crate) fn set_pace(&mut self, pace: Pace) {
        self.collector.set_pace(&mut self.heap, pace);
    }

    /// Frees every object, reachable or not, as the VM ends.
    pub(super) fn free_all_objects(&mut self) {
        self.finish_collection();
        self.collector.condemn_all();
        self.finish_collection();
    }

    /// Reaches all the roots but the root set and the waits, of which there can be too many for one slice.
    fn begin_marking(&mut self) {
        self.roots.forget_dropped();
        self.population.end_lease();
        let collector = &mut self.collector;
        collector.begin_marking();
        let population = &self.population;
        for object in population.default_objects().chain(self.roots.held()) {
            collector.keep(object);
        }
        for object in
            population.singletons().iter().map(|(_, object)| object).chain(population.destroyed())
        {
            collector.keep(*object);
        }
        for pin in self.roots.pins() {
            collector.reach(pin);
        }
        self.call.visit_roots(&self.edition.image().registry, |slot| collector.reach(slot));
    }

    /// Does about so much work of the collection under way, and says how much of it was marking.
    fn advance(&mut self, mut work: usize) -> usize {
        let mut marked: usize = 0;
        while self.collector.is_marking() && work > 0 {
            let done = if let Some(done) =
                self.collector.mark_next(&mut self.heap, &self.population.objects, work)
            {
                done
            } else if let Some(position) =
                self.collector.next_wait(self.population.waits.capacity())
            {
                self.mark_wait_at(position)
            } else {
                self.collector.begin_sweeping();
                0
            };
            work = work.saturating_sub(done);
            marked = marked.wrapping_add(done);
        }
        if let Some(entries) = self.collector.next_to_sweep(&self.population.objects, work) {
            self.free_garbage(entries.clone());
            self.collector.swept_up_to(&mut self.heap, &self.population.objects, entries.end);
        }
        marked
    }

    fn mark_wait_at(&mut self, position: usize) -> usize {
        let Some(index) = self.population.waits.at(position) else { return 1 };
        self.before_wait_changes(index);
        1 + self.population.waits[index].slots.kinds().len()
    }

    /// Does work that runs no script, between calls, and that the collector neither disturbs nor
    /// notices. It may allocate `room` bytes, and has no other limit.
    pub(crate) fn with_collector_suspended<T>(
        &mut self,
        room: usize,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        assert!(!self.is_in_call(), "a call is under way");
        // Otherwise the end of the scope would do this, while the write barrier is off.
        if !self.population.holds_destroyed() {
            self.release_destroyed();
        }
        let pace = self.pace();
        let was_marking = self.collector.is_marking();
        self.collector.set_marking(false);
        self.collector.set_suspended(true);
        let limits = Limits {
            steps: u64::MAX,
            heap_bytes: self.heap.bytes().saturating_add(room),
            ..self.budget.limits()
        };
        let budget = std::mem::replace(&mut self.budget, Budget::new(limits));
        self.update_heap_limit();
        let outcome = with_stack(|| self.scope(work));
        self.collector.set_suspended(false);
        self.collector.set_marking(was_marking);
        self.budget = budget;
        self.set_limits(self.budget.limits());
        self.set_pace(pace);
        outcome
    }
}
