//! The collector: incremental mark and sweep that never moves an object, paced by allocation.
//!
//! Marking is snapshot-at-the-beginning: it finds what was reachable when it began. So new objects are
//! born marked, and the write barrier scans an object before its first change. Containers need no barrier.
//! The marker holds a count of each one that it has yet to finish, and copy-on-write then leaves that one
//! as it was, but for the elements that have passed `before_element_changes`.
//!
//! The work is done in slices, which run only where an instruction begins. In the middle of one, where a
//! container may be taken to be unshared, only whole collections run, and they leave no counts behind.
#![expect(unsafe_code, reason = "this is the VM's memory")]

use bpvm_model::handle::VmId;
use bpvm_model::types::{Slot, SlotKind};

use super::Heap;
use super::cell::{CellRef, retain};
use super::object::ObjectRef;
use super::object_table::Objects;
use super::watch::{Journal, Watch};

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
    has_barrier: bool,
    is_marking: bool,
    vm: u32,
    pub(super) watch: Option<Watch>,
    pub(super) journal: Option<Box<Journal>>,
    /// The VM's id while no collection is under way, or else zero. One comparison with a handle's then tells
    /// both that it is this VM's, and that the collector need not hear of its use.
    idle_vm: u32,
    /// The next entry of the object table to sweep.
    sweeping: Option<usize>,
    /// Counts collections begun. Marks are relative to it, so none has to be cleared.
    cycle: u64,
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

    stress: CollectorStress,
    /// Set while objects are being built that nothing roots yet. The heap limit is then final.
    is_suspended: bool,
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
        Self { vm: vm.number(), idle_vm: vm.number(), ..Self::default() }
    }

    /// The mark of an object that is reached but not yet scanned.
    #[inline]
    fn gray(&self) -> u8 {
        (self.cycle as u8) << 1
    }

    #[inline]
    pub fn black(&self) -> u8 {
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

    pub fn is_under_way(&self) -> bool {
        self.is_marking || self.sweeping.is_some()
    }

    pub fn set_marking(&mut self, is_marking: bool) {
        self.is_marking = is_marking;
        self.update_barrier();
    }

    pub(super) fn update_barrier(&mut self) {
        self.has_barrier = self.is_marking || self.watch.is_some() || self.journal.is_some();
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
    unsafe fn reach_slot(&mut self, slot: Slot, kind: SlotKind) {
        // SAFETY: the slot is a live value of this kind. The queue gets a count of its own.
        unsafe {
            if kind == SlotKind::Object {
                if let Some(object) = ObjectRef::from_slot(slot) {
                    self.keep(object);
                }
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

/// A slot that the collector has to follow, with its kind.
#[derive(Clone, Copy)]
pub(crate) struct Traced(Slot, SlotKind);

impl Traced {
    /// # Safety
    /// The slot must be zero or a value of this kind, which stays live for as long as this is kept.
    #[inline(always)]
    pub unsafe fn new(slot: Slot, kind: SlotKind) -> Self {
        Self(slot, kind)
    }

    #[inline(always)]
    pub fn object(object: ObjectRef) -> Self {
        Self(object.to_slot(), SlotKind::Object)
    }

    /// Something else has to hold a count of the cell.
    #[inline(always)]
    pub fn cell(cell: CellRef) -> Self {
        Self(cell.to_slot(), SlotKind::TracedCell)
    }
}

// What the machine asks on its fast paths.
impl Collector {
    /// Where machine code finds `has_barrier`.
    pub const BARRIER_OFFSET: usize = std::mem::offset_of!(Self, has_barrier);

    #[inline(always)]
    pub fn has_barrier(&self) -> bool {
        self.has_barrier
    }

    /// Whether this is the VM's own id, and no collection is under way.
    #[inline(always)]
    pub fn is_idle_for(&self, vm: VmId) -> bool {
        self.idle_vm == vm.number()
    }

    /// How many collections have begun.
    pub fn cycle(&self) -> u64 {
        self.cycle
    }

    /// The mark of a wait that is new, or that this collection has scanned.
    #[inline(always)]
    pub fn wait_mark(&self) -> u8 {
        self.cycle as u8
    }

    #[inline(always)]
    pub fn stress(&self) -> CollectorStress {
        self.stress
    }

    pub fn set_stress(&mut self, stress: CollectorStress) {
        self.stress = stress;
    }

    pub fn is_suspended(&self) -> bool {
        self.is_suspended
    }

    pub fn set_suspended(&mut self, is_suspended: bool) {
        self.is_suspended = is_suspended;
    }

    /// Whether marking is under way, and has yet to look into the object.
    #[inline(always)]
    pub fn needs_scanning(&self, object: ObjectRef) -> bool {
        self.is_marking && object.mark() != self.black()
    }

    /// Whether an array is shared with the marker alone. If so, this is the barrier for one of its
    /// elements, which may then be changed in place: a copy of a large array would be a long pause.
    #[inline]
    pub fn before_element_changes(&mut self, array: CellRef, index: usize) -> bool {
        // The marker goes depth first, so an array that takes it a while is near the top.
        let is_held =
            |cells: &[(CellRef, usize)]| cells.iter().rev().take(16).any(|it| it.0 == array);
        if array.count() != 2 || !is_held(&self.cells) {
            return false;
        }
        let (rows, kinds) = array.rows();
        for (slot, kind) in kinds.iter().enumerate().filter(|_| index < rows) {
            // SAFETY: the element is in use.
            unsafe { self.reach_slot(*array.element(index).add(slot), *kind) };
        }
        true
    }
}

// Pacing: when a slice runs, and when a collection begins.
impl Collector {
    #[inline(always)]
    pub fn is_slice_due(&self, heap: &Heap) -> bool {
        heap.allocated.wrapping_sub(self.allocated_at_last_slice)
            >= BYTES_PER_SLICE >> self.halvings
    }

    /// Whether the heap has grown enough since the last collection for another to begin.
    pub fn is_collection_due(&self, heap: &Heap) -> bool {
        !self.is_marking
            && self.sweeping.is_none()
            && heap.bytes >= self.threshold.max(SMALLEST_THRESHOLD)
    }

    /// Notes that a slice runs now, and gives how much work it should do.
    pub fn begin_slice(&mut self, heap: &Heap) -> usize {
        self.allocated_at_last_slice = heap.allocated;
        self.halvings = if heap.bytes > LARGEST_CACHED_HEAP { 2 } else { 0 };
        WORK_PER_SLICE >> self.halvings
    }

    /// Counts what a script has put into a Rust property.
    #[inline]
    pub fn add_host_bytes(&mut self, heap: &mut Heap, bytes: usize) {
        heap.add(bytes);
        self.host_bytes += bytes;
        self.next_host_bytes += bytes;
    }

    pub fn pace(&self, heap: &Heap) -> Pace {
        let since_slice = heap.allocated.wrapping_sub(self.allocated_at_last_slice);
        Pace {
            threshold: self.threshold,
            since_slice,
            halvings: self.halvings,
            host_bytes: self.host_bytes,
        }
    }

    pub fn set_pace(&mut self, heap: &mut Heap, pace: Pace) {
        heap.bytes = heap.bytes - self.host_bytes + pace.host_bytes;
        self.threshold = pace.threshold;
        self.halvings = pace.halvings;
        self.host_bytes = pace.host_bytes;
        self.allocated_at_last_slice = heap.allocated.wrapping_sub(pace.since_slice);
    }
}

// The phases. The machine drives them, since only it knows the frames and the waits.
impl Collector {
    /// Makes every object white. The roots have to be reached next.
    pub fn begin_marking(&mut self) {
        self.begin_cycle();
        self.next_rooted = 0;
        self.next_wait = 0;
        self.set_marking(true);
    }

    /// Begins a collection that marks nothing, and so frees every object.
    pub fn condemn_all(&mut self) {
        self.begin_cycle();
        self.begin_sweeping();
    }

    fn begin_cycle(&mut self) {
        self.idle_vm = 0;
        self.cycle += 1;
        self.next_host_bytes = 0;
    }

    #[inline]
    pub fn reach(&mut self, Traced(slot, kind): Traced) {
        // SAFETY: a traced slot is zero or a live value of its kind.
        unsafe { self.reach_slot(slot, kind) }
    }

    /// Scans one thing that has been reached, or one block of the root set, within about so much work. Gives
    /// the work that it took, or `None` if only the waits are left.
    #[inline]
    pub fn mark_next(&mut self, heap: &mut Heap, objects: &Objects, work: usize) -> Option<usize> {
        // Containers come first, because a script that changes one while it is held here pays for a copy.
        if let Some((cell, row)) = self.cells.pop() {
            return Some(self.scan_cell(heap, cell, row, work));
        }
        if let Some(object) = self.gray.pop() {
            if self.needs_scanning(object) {
                self.scan_object(objects, object);
            }
            return Some(1 + object.class().memory.traced.len());
        }
        (self.next_rooted * (u64::BITS as usize) < objects.capacity())
            .then(|| self.scan_rooted_block(objects))
    }

    /// The position of the next wait to scan, in a table of this size.
    pub fn next_wait(&mut self, capacity: usize) -> Option<usize> {
        let position = Some(self.next_wait).filter(|position| *position < capacity)?;
        self.next_wait += 1;
        Some(position)
    }

    #[cold]
    #[inline(never)]
    pub fn scan_object(&mut self, objects: &Objects, object: ObjectRef) {
        object.set_mark(self.black());
        if let Some(outer) = object.outer() {
            self.keep(outer);
        }
        if !object.is_usable() {
            return;
        }
        self.next_host_bytes += object.host_bytes();
        let memory = &object.class().memory;
        // SAFETY: the layout says what is where. No `&mut` to the host's struct is live, as
        // whoever holds one cannot reach the VM.
        unsafe {
            for (offset, kind) in &memory.traced {
                self.reach_slot(*object.at(*offset), *kind);
            }
            for field in &memory.traced_host_fields {
                field.access.trace(object.at(field.offset as i32), &mut |handle| {
                    let key = handle.key;
                    if let Some(found) = objects.find(key.index, key.generation)
                        && key.vm.number() == self.vm
                    {
                        self.keep(found);
                    }
                });
            }
        }
    }

    fn scan_rooted_block(&mut self, objects: &Objects) -> usize {
        let first = self.next_rooted * u64::BITS as usize;
        let block = objects.rooted_block(self.next_rooted);
        self.next_rooted += 1;
        for bit in (0..u64::BITS as usize).filter(|bit| block >> bit & 1 == 1) {
            if let Some(object) = objects.at(first + bit) {
                self.keep(object);
            }
        }
        1 + block.count_ones() as usize
    }

    fn scan_cell(&mut self, heap: &mut Heap, cell: CellRef, first: usize, work: usize) -> usize {
        let (rows, kinds) = cell.rows();
        let end = rows.min(first.saturating_add(work));
        if end < rows {
            self.cells.push((cell, end));
        }
        // SAFETY: the queue's count has kept the cell as it was, and is given up once, at the end.
        unsafe {
            for row in first..end {
                for (slot, kind) in kinds.iter().enumerate() {
                    self.reach_slot(*cell.element(row).add(slot), *kind);
                }
            }
            if end == rows {
                heap.release(cell.to_slot());
            }
        }
        1 + end - first
    }

    /// Comes once nothing is left to mark.
    pub fn begin_sweeping(&mut self) {
        self.set_marking(false);
        self.sweeping = Some(0);
    }

    /// The entries of the table that so much work can sweep next, if sweeping is under way.
    pub fn next_to_sweep(&self, objects: &Objects, work: usize) -> Option<std::ops::Range<usize>> {
        let first = self.sweeping?;
        Some(first..objects.capacity().min(first.saturating_add(work)))
    }

    /// Notes that the entries before `end` have been swept. After the last, the collection is over.
    pub fn swept_up_to(&mut self, heap: &mut Heap, objects: &Objects, end: usize) {
        self.sweeping = (end < objects.capacity()).then_some(end);
        if self.sweeping.is_some() {
            return;
        }
        self.idle_vm = self.vm;
        heap.bytes = heap.bytes - self.host_bytes + self.next_host_bytes;
        self.host_bytes = self.next_host_bytes;
        self.threshold = heap.bytes.saturating_mul(2);
        heap.blocks.expect_churn(self.threshold);
    }
}
