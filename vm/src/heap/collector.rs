//! A non-moving mark-and-sweep collector that works in slices, paced by allocation.
//!
//! Marking finds what was reachable when it began. So new objects are born marked, and an object
//! is scanned before its first change. Containers need no barrier: the marker holds a count of
//! each one that it has yet to finish, and copy-on-write then leaves that one as it was, but for
//! the elements that have passed `before_element_changes`.
//!
//! Slices run only where an instruction begins. In the middle of one, where a container may be
//! taken to be unshared, only whole collections run, and they leave no counts behind.

use std::sync::Arc;

use bpvm_model::error::{Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::handle::VmId;
use bpvm_model::types::{Slot, SlotKind};

use super::cell::{CellRef, retain};
use super::object::ObjectRef;
use super::watch::Watch;
use crate::exec::{Machine, WaitIndex};

/// A heap this small is not worth a collection.
const SMALLEST_THRESHOLD: usize = 1 << 20;
/// A slice runs for each so many bytes allocated…
const BYTES_PER_SLICE: usize = 16 << 10;
/// …and looks at this many objects and rows: enough to outrun the smallest objects tenfold.
const WORK_PER_SLICE: usize = 4096;
/// In a larger heap each look misses the cache, so its slices are shorter and more frequent.
const LARGEST_CACHED_HEAP: usize = 32 << 20;

/// Ways of collecting far too often, to find missing roots and barriers in tests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CollectorStress {
    /// Collect as usual.
    #[default]
    Off,
    /// Collect everything at every allocation.
    EveryAllocation,
    /// Keep marking half done at all times, and advance it by the least amount.
    AlwaysMarking,
}

#[derive(Default)]
pub(crate) struct Collector {
    /// Whether a change to an object has to pass the write barrier. Machine code reads this.
    pub has_barrier: bool,
    is_marking: bool,
    pub(super) watch: Option<Watch>,
    /// The VM's id while no collection is under way, or else zero. One comparison with a handle's then tells
    /// both that it is this VM's, and that the collector need not hear of its use.
    pub idle_vm: u32,
    /// The next entry of the object table to sweep.
    sweeping: Option<usize>,
    /// Counts collections begun. Marks are relative to it, so none has to be cleared.
    pub cycle: u64,
    /// How far marking has come in the root set and among the waits. There can be too many of
    /// either to mark at once.
    next_rooted: usize,
    next_wait: usize,
    gray: Vec<ObjectRef>,
    /// Containers held by a count, each with the next row to look at.
    cells: Vec<(CellRef, usize)>,
    threshold: usize,
    allocated_at_last_slice: usize,
    /// How often a slice's bytes and work are halved.
    halvings: u32,
    /// What the heap counts for the contents of Rust properties. The host changes those unseen,
    /// so this is what the last collection found, and what scripts have put there since.
    host_bytes: usize,
    /// The same, for the collection under way.
    next_host_bytes: usize,
    /// How much has been looked at since the last whole collection began.
    work_done: usize,
    pub stress: CollectorStress,
    /// Set while objects are being built that nothing roots yet. The heap limit is then final.
    pub is_suspended: bool,
}

/// All that decides when the next collection begins, besides the size of the heap.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub threshold: usize,
    pub since_slice: usize,
    pub halvings: u32,
    pub host_bytes: usize,
}

impl Collector {
    pub fn new(vm: VmId) -> Self {
        Self { idle_vm: vm.number(), ..Self::default() }
    }

    /// The mark of an object that is reached but not yet scanned.
    #[inline]
    fn gray(&self) -> u8 {
        (self.cycle as u8) << 1
    }

    #[inline]
    pub(super) fn black(&self) -> u8 {
        self.gray() | 1
    }

    /// The mark of a cell that has been reached. A new cell's is zero, and this never is.
    #[inline]
    fn cell_mark(&self) -> u32 {
        (self.cycle as u32) << 1 | 1
    }

    pub fn is_marking(&self) -> bool {
        self.is_marking
    }

    pub fn set_marking(&mut self, is_marking: bool) {
        self.is_marking = is_marking;
        self.update_barrier();
    }

    pub(super) fn update_barrier(&mut self) {
        self.has_barrier = self.is_marking || self.watch.is_some();
    }

    #[inline]
    fn is_white(&self, object: ObjectRef) -> bool {
        object.mark() & !1 != self.gray()
    }

    /// Whether the object is garbage that the sweep has yet to come to.
    #[inline]
    pub fn is_condemned(&self, object: ObjectRef) -> bool {
        self.sweeping.is_some() && self.is_white(object)
    }

    /// Makes an object survive the collection under way.
    #[inline]
    pub fn keep(&mut self, object: ObjectRef) {
        if self.is_marking && self.is_white(object) {
            object.set_mark(self.gray());
            self.gray.push(object);
        }
    }

    /// # Safety
    /// The slot must be a live value of this kind.
    #[inline]
    unsafe fn reach(&mut self, slot: Slot, kind: SlotKind) {
        // SAFETY: the caller's promise; the queue gets a count of its own.
        unsafe {
            if kind == SlotKind::Object {
                ObjectRef::from_slot(slot).into_iter().for_each(|object| self.keep(object));
            } else if kind == SlotKind::TracedCell
                && let Some(cell) = CellRef::from_slot(slot)
                && cell.layout().is_traced
                && cell.detail() != self.cell_mark()
            {
                cell.set_detail(self.cell_mark());
                retain(slot);
                self.cells.push((cell, 0));
            }
        }
    }
}

impl Machine {
    /// Checks that `bytes` more fit under the heap limit, collecting everything if they do not.
    #[inline]
    pub(crate) fn reserve(&mut self, bytes: usize) -> Result<()> {
        if self.has_room_for(bytes) { Ok(()) } else { self.reserve_after_collecting(bytes) }
    }

    #[inline(always)]
    pub(crate) fn has_room_for(&self, bytes: usize) -> bool {
        // The heap is never half of all memory, so the sum cannot overflow.
        bytes <= isize::MAX as usize && self.heap.bytes + bytes <= self.heap.unchecked_bytes
    }

    /// Comes after a change of the heap limit, or of the collector's stress.
    pub(crate) fn update_unchecked_bytes(&mut self) {
        let is_stressed = self.collector.stress == CollectorStress::EveryAllocation;
        self.heap.unchecked_bytes = if is_stressed { 0 } else { self.limits.heap_bytes };
    }

    /// Whether `bytes` more need neither a slice of collecting nor a whole collection first.
    #[inline(always)]
    pub(super) fn can_allocate_at_once(&self, bytes: usize) -> bool {
        !self.is_slice_due()
            && self.heap.bytes + bytes <= self.limits.heap_bytes
            && self.collector.stress == CollectorStress::Off
    }

    #[inline(always)]
    fn is_slice_due(&self) -> bool {
        self.heap.allocated.wrapping_sub(self.collector.allocated_at_last_slice)
            >= BYTES_PER_SLICE >> self.collector.halvings
    }

    #[cold]
    fn reserve_after_collecting(&mut self, bytes: usize) -> Result<()> {
        let is_needed = self.heap.bytes.saturating_add(bytes) > self.limits.heap_bytes;
        let work = self.collect_everything();
        let (used, limit) = (self.heap.bytes, self.limits.heap_bytes);
        if used.saturating_add(bytes) > limit {
            return Err(error!(
                FaultKind::OutOfMemory,
                "{bytes} more bytes would take the script heap past its limit of {limit}"
            ));
        }
        // Or a script that keeps the heap nearly full could have it collected at each step.
        self.charge(if is_needed { work } else { 0 })
    }

    #[inline]
    pub(crate) fn add_host_bytes(&mut self, bytes: usize) {
        self.heap.add(bytes);
        self.collector.host_bytes += bytes;
        self.collector.next_host_bytes += bytes;
    }

    /// The write barrier: comes before any change to an object's references.
    #[inline]
    pub(crate) fn before_change(&mut self, object: ObjectRef) {
        if self.collector.has_barrier {
            self.pass_barrier(object);
        }
    }

    #[cold]
    #[inline(never)]
    fn pass_barrier(&mut self, object: ObjectRef) {
        if self.needs_scanning(object) {
            self.scan_object(object);
        }
        self.note_change(object);
    }

    /// Whether [`before_change`](Self::before_change) has anything to do.
    #[inline(always)]
    pub(crate) fn needs_barrier(&self, object: ObjectRef) -> bool {
        self.collector.has_barrier && (self.needs_scanning(object) || self.is_watched(object))
    }

    #[inline(always)]
    fn needs_scanning(&self, object: ObjectRef) -> bool {
        self.collector.is_marking && object.mark() != self.collector.black()
    }

    /// Whether an array is shared with the marker alone. If so, this is the barrier for one of its
    /// elements, which may then be changed in place: a copy of a large array would be a long pause.
    #[inline]
    pub(crate) fn before_element_changes(&mut self, array: CellRef, index: usize) -> bool {
        let collector = &mut self.collector;
        // The marker goes depth first, so an array that takes it a while is near the top.
        let is_held =
            |cells: &[(CellRef, usize)]| cells.iter().rev().take(16).any(|it| it.0 == array);
        if array.count() != 2 || !is_held(&collector.cells) {
            return false;
        }
        let (rows, kinds) = array.rows();
        for (slot, kind) in kinds.iter().enumerate().filter(|_| index < rows) {
            // SAFETY: the element is in use.
            unsafe { collector.reach(*array.element(index).add(slot), *kind) };
        }
        true
    }

    /// The same for a wait, before a value leaves its slots.
    #[inline(always)]
    pub(crate) fn before_wait_changes(&mut self, index: WaitIndex) {
        if self.collector.is_marking && self.waits[index].mark != self.collector.cycle as u8 {
            self.scan_wait(index);
        }
    }

    /// Runs a slice if enough has been allocated since the last one.
    #[inline]
    pub(crate) fn collect_as_paced(&mut self) {
        if self.is_slice_due() {
            self.collect_slice();
        }
    }

    /// Does a bounded amount of collecting, if the heap has grown enough to need any.
    #[inline(never)]
    pub(crate) fn collect_slice(&mut self) {
        if self.collector.is_suspended {
            return;
        }
        self.collector.allocated_at_last_slice = self.heap.allocated;
        if !self.is_collecting()
            && self.heap.bytes >= self.collector.threshold.max(SMALLEST_THRESHOLD)
        {
            self.begin_marking();
        }
        self.collector.halvings = if self.heap.bytes > LARGEST_CACHED_HEAP { 2 } else { 0 };
        self.advance(WORK_PER_SLICE >> self.collector.halvings);
    }

    /// One turn of [`CollectorStress::AlwaysMarking`].
    #[cold]
    pub(crate) fn keep_marking_half_done(&mut self) {
        if self.collector.is_suspended {
            return;
        }
        self.advance(1);
        if !self.collector.is_marking {
            self.advance(usize::MAX);
            self.begin_marking();
        }
    }

    /// Frees everything that is unreachable now, and says how many things it has looked at.
    pub(crate) fn collect_everything(&mut self) -> usize {
        if self.collector.is_suspended {
            return 0;
        }
        self.advance(usize::MAX);
        self.collector.work_done = self.objects.count;
        self.begin_marking();
        self.advance(usize::MAX);
        self.heap.blocks.release_spare();
        self.collector.work_done
    }

    pub(crate) fn finish_collection(&mut self) {
        self.advance(usize::MAX);
    }

    pub(crate) fn pace(&self) -> Pace {
        let Collector { threshold, halvings, host_bytes, allocated_at_last_slice, .. } =
            self.collector;
        let since_slice = self.heap.allocated.wrapping_sub(allocated_at_last_slice);
        Pace { threshold, since_slice, halvings, host_bytes }
    }

    pub(crate) fn set_pace(&mut self, Pace { threshold, since_slice, halvings, host_bytes }: Pace) {
        let collector = &mut self.collector;
        self.heap.bytes = self.heap.bytes - collector.host_bytes + host_bytes;
        (collector.threshold, collector.halvings, collector.host_bytes) =
            (threshold, halvings, host_bytes);
        collector.allocated_at_last_slice = self.heap.allocated.wrapping_sub(since_slice);
    }

    /// Frees every object, reachable or not, as the VM ends.
    pub(crate) fn free_all_objects(&mut self) {
        self.advance(usize::MAX);
        (self.collector.cycle, self.collector.next_host_bytes) = (self.collector.cycle + 1, 0);
        (self.collector.sweeping, self.collector.idle_vm) = (Some(0), 0);
        self.advance(usize::MAX);
    }

    fn is_collecting(&self) -> bool {
        self.collector.is_marking || self.collector.sweeping.is_some()
    }

    fn begin_marking(&mut self) {
        self.roots.retain(|(guard, _)| Arc::strong_count(guard) > 1);
        self.end_lease();
        let collector = &mut self.collector;
        collector.idle_vm = 0;
        (collector.cycle, collector.next_host_bytes) = (collector.cycle + 1, 0);
        (collector.next_rooted, collector.next_wait) = (0, 0);
        collector.set_marking(true);
        let defaults = self.classes.iter().filter_map(|class| class.default_object);
        let rooted = self.roots.iter().map(|(_, object)| *object);
        defaults
            .chain(rooted)
            .chain(self.singletons.iter().map(|(_, object)| *object))
            .chain(self.destroyed.iter().copied())
            .for_each(|it| collector.keep(it));
        // SAFETY: pins, and the roots of linked calls and frames, are live values of their kinds.
        unsafe {
            self.pins.iter().for_each(|(slot, kind)| collector.reach(*slot, *kind));
            if let Some((_, delegate)) = self.recent_delegate {
                collector.reach(delegate, SlotKind::TracedCell);
            }
            let mut call = self.host_call;
            while let Some(found) = call.as_ref() {
                for (slot, kind) in found.roots() {
                    collector.reach(slot, kind);
                }
                call = found.outer;
            }
            let mut next = self.top_frame;
            while let Some(frame) = next {
                let flow = frame.function().flow(&self.image.registry);
                for (register, kind) in flow.roots(frame.position()) {
                    collector.reach(frame.get(register), kind);
                }
                next = frame.caller();
            }
        }
    }

    fn advance(&mut self, mut work: usize) {
        while self.collector.is_marking && work > 0 {
            // Containers first: while one is held, a script that changes it pays for a copy.
            let done = if let Some((cell, row)) = self.collector.cells.pop() {
                self.scan_cell(cell, row, work)
            } else if let Some(object) = self.collector.gray.pop() {
                if self.needs_scanning(object) {
                    self.scan_object(object);
                }
                1 + object.class().memory.traced.len()
            } else if self.collector.next_rooted * (usize::BITS as usize) < self.objects.capacity()
            {
                self.scan_rooted_block()
            } else if self.collector.next_wait < self.waits.capacity() {
                let wait = self.waits.at(self.collector.next_wait);
                self.collector.next_wait += 1;
                wait.into_iter().for_each(|wait| self.before_wait_changes(wait));
                1 + wait.map_or(0, |wait| self.waits[wait].kinds().len())
            } else {
                self.collector.set_marking(false);
                self.collector.sweeping = Some(0);
                0
            };
            work = work.saturating_sub(done);
            self.collector.work_done = self.collector.work_done.wrapping_add(done);
        }
        if let Some(first) = self.collector.sweeping {
            self.sweep(first, work);
        }
    }

    #[cold]
    #[inline(never)]
    fn scan_object(&mut self, object: ObjectRef) {
        let (collector, objects) = (&mut self.collector, &self.objects);
        object.set_mark(collector.black());
        object.outer().into_iter().for_each(|outer| collector.keep(outer));
        if !object.is_usable() {
            return;
        }
        collector.next_host_bytes += object.host_bytes();
        let memory = &object.class().get().memory;
        // SAFETY: the layout says what is where. No `&mut` to the host's struct is live, as
        // whoever holds one cannot reach the VM.
        unsafe {
            for (offset, kind) in &memory.traced {
                collector.reach(*object.at(*offset), *kind);
            }
            for field in &memory.traced_host_fields {
                field.access.trace(object.at(field.offset as i32), &mut |handle| {
                    let key = handle.key;
                    let found =
                        objects.find(key.index, key.generation).filter(|_| key.vm == self.id);
                    found.into_iter().for_each(|object| collector.keep(object));
                });
            }
        }
    }

    fn scan_rooted_block(&mut self) -> usize {
        let first = self.collector.next_rooted * usize::BITS as usize;
        let block =
            self.objects.rooted.as_slice().get(self.collector.next_rooted).copied().unwrap_or(0);
        self.collector.next_rooted += 1;
        for bit in (0..usize::BITS as usize).filter(|bit| block >> bit & 1 == 1) {
            self.objects.at(first + bit).into_iter().for_each(|it| self.collector.keep(it));
        }
        1 + block.count_ones() as usize
    }

    #[inline(never)]
    fn scan_wait(&mut self, index: WaitIndex) {
        let wait = &mut self.waits[index];
        wait.mark = self.collector.cycle as u8;
        wait.object.into_iter().for_each(|object| self.collector.keep(object));
        for (slot, kind) in wait.kinds().iter().enumerate() {
            // SAFETY: a wait's slots hold live values of their kinds, or zero.
            unsafe { self.collector.reach(*wait.slots.add(slot), *kind) };
        }
    }

    fn scan_cell(&mut self, cell: CellRef, first: usize, work: usize) -> usize {
        let (rows, kinds) = cell.rows();
        let end = rows.min(first.saturating_add(work));
        if end < rows {
            self.collector.cells.push((cell, end));
        }
        // SAFETY: the queue's count has kept the cell as it was, and is given up once, at the end.
        unsafe {
            for row in first..end {
                for (slot, kind) in kinds.iter().enumerate() {
                    self.collector.reach(*cell.element(row).add(slot), *kind);
                }
            }
            if end == rows {
                self.heap.release(cell.to_slot());
            }
        }
        1 + end - first
    }

    fn sweep(&mut self, first: usize, work: usize) {
        let end = self.objects.capacity().min(first.saturating_add(work));
        for index in first..end {
            if let Some(object) = self.objects.at(index).filter(|it| self.collector.is_white(*it)) {
                // SAFETY: marking did not reach it, and handles no longer resolve to it.
                unsafe { self.free_object(object) };
            }
        }
        self.collector.sweeping = (end < self.objects.capacity()).then_some(end);
        if self.collector.sweeping.is_none() {
            self.collector.idle_vm = self.id.number();
            let Collector { host_bytes, next_host_bytes, .. } = &mut self.collector;
            self.heap.bytes -= std::mem::replace(host_bytes, *next_host_bytes);
            self.heap.bytes += *host_bytes;
            self.collector.threshold = self.heap.bytes.saturating_mul(2);
            self.heap.blocks.expect_churn(self.collector.threshold);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Engine, Object};

    #[test]
    fn a_suspended_collector_frees_nothing_however_it_is_asked() {
        let mut engine = Engine::default();
        let garbage = *engine.create_native::<Object>().unwrap();
        // Enough for a slice to begin a collection.
        engine.machine.add_host_bytes(2 * super::SMALLEST_THRESHOLD);
        engine.machine.collector.is_suspended = true;
        for _ in 0..4 {
            engine.machine.collect_slice();
            engine.machine.keep_marking_half_done();
            engine.machine.collect_everything();
        }
        assert!(engine.is_valid(garbage));
        engine.machine.collector.is_suspended = false;
        engine.machine.collect_slice();
        assert!(!engine.is_valid(garbage));
    }
}
