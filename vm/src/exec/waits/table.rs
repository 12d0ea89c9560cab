//! The table of waits, and the links among them.

use std::alloc::Layout;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};
use std::ptr::NonNull;

use bpvm_model::error::{Error, Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::types::{SLOT_BYTES, Slot, SlotKind};
use foldhash::HashMap;
use smallvec::SmallVec;

use crate::exec::Machine;
use crate::heap::{Heap, ObjectRef, zero_slots};
use crate::image::{Function, Linked};
use crate::state::Spent;

/// The place of a wait that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WaitIndex(NonZeroU32);

/// Names a wait that may be gone: a generation and an index. Zero names none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct WaitId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A script function, at its wait of this number; with 0, at its start.
    Frame {
        wait: u32,
    },
    Native,
    /// For a dispatcher. One that announces its object's end counts as broadcast by that end.
    Listener {
        announces_destruction: bool,
    },
    Join {
        task: WaitIndex,
    },
    Select {
        winner: Option<u32>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Free,
    Waiting,
    /// Its code is on the stack, so nothing but that code's end can stop it.
    Running,
    /// It is kept until its parent has seen how it ended.
    Stopped(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Finished,
    /// The fault is in [`Waits::faults`].
    Failed,
    Cancelled,
}

const NO_SLOTS: *mut Slot = std::ptr::dangling_mut();

pub(crate) struct Wait {
    pub(super) generation: u32,
    pub kind: Kind,
    pub state: State,
    /// Once set, it is set in everything below too.
    pub is_cancelled: bool,
    /// The collection that last scanned it.
    pub mark: u8,
    /// Its place in its `select`, if it is an arm. Otherwise, the count of waits when it was made.
    pub order: u32,
    pub parent: Option<WaitIndex>,
    pub child: Option<WaitIndex>,
    pub sibling: Option<WaitIndex>,
    /// Its neighbours in a ring: of the waits on its object or, for a join, on its task.
    pub(super) ring: Option<[WaitIndex; 2]>,
    /// The oldest of the joins that wait for it.
    pub joins: Option<WaitIndex>,
    pub function: Option<Linked<Function>>,
    /// Whose end is its end.
    pub object: Option<ObjectRef>,
    /// Laid out by the function's `WaitLayout`. They stay where they are when the table grows.
    pub slots: *mut Slot,
}

impl Wait {
    /// With no slots, and linked to nothing.
    pub(super) const RUNNING_NATIVE: Self = Self {
        generation: 0,
        kind: Kind::Native,
        state: State::Running,
        is_cancelled: false,
        mark: 0,
        order: 0,
        parent: None,
        child: None,
        sibling: None,
        ring: None,
        joins: None,
        function: None,
        object: None,
        slots: NO_SLOTS,
    };

    #[inline(always)]
    pub fn has_slots(&self) -> bool {
        self.slots != NO_SLOTS
    }

    #[inline]
    pub fn kinds<'vm>(&self) -> &'vm [SlotKind] {
        self.function.map_or(&[], |function| &function.get().wait_layout().kinds)
    }

    #[inline(always)]
    pub fn has_stopped(&self) -> bool {
        matches!(self.state, State::Stopped(_))
    }

    /// Whether the wait, which is at this index, is in a ring with others.
    #[inline(always)]
    pub fn has_company(&self, index: WaitIndex) -> bool {
        self.ring.is_some_and(|[previous, _]| previous != index)
    }

    /// Whether it may still finish.
    #[inline(always)]
    pub fn is_pending(&self) -> bool {
        !self.has_stopped() && !self.is_cancelled
    }
}

/// All that machine code needs to go on from a frame, without a look into the table.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Resuming {
    pub frame: WaitId,
    /// The number of the wait that it is at.
    pub wait: Slot,
    /// Its slots, if nothing is left of that wait but to take the registers back. Otherwise null.
    pub slots: *mut Slot,
}

/// The entries that are not in use, as a stack.
#[derive(Default)]
pub(super) struct FreeEntries {
    pub rest: Vec<WaitIndex>,
    /// The top of the stack, if that is the entry of the native whose frame was woken last. It is
    /// still set up for a native with no slots. So when the frame sleeps again, as a loop does, no
    /// entry is made: the frame has kept its own, and this one is armed again.
    pub woken: Option<WaitIndex>,
}

impl FreeEntries {
    #[inline(always)]
    fn last(&self) -> Option<WaitIndex> {
        self.woken.or_else(|| self.rest.last().copied())
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<WaitIndex> {
        self.woken.take().or_else(|| self.rest.pop())
    }

    #[inline(always)]
    fn push(&mut self, index: WaitIndex) {
        if let Some(woken) = self.woken.take() {
            self.rest.push(woken);
        }
        self.rest.push(index);
    }

    #[inline(always)]
    pub fn push_woken(&mut self, index: WaitIndex) {
        if let Some(earlier) = self.woken.replace(index) {
            self.rest.push(earlier);
        }
    }
}

#[derive(Default)]
pub(crate) struct Waits {
    pub(super) all: Vec<Wait>,
    pub(super) free: FreeEntries,
    /// How many have been made, wrapping.
    pub count: u32,
    pub faults: HashMap<WaitIndex, Error>,
    /// The waits to look at next, last first. A list, since waits nest without limit.
    pub agenda: Vec<WaitId>,
    /// Frames that were ready when a limit fault ended the call.
    pub postponed: Vec<WaitId>,
    /// The `select`s whose arms are being started, innermost last.
    pub open_selects: Vec<WaitIndex>,
    /// The innermost frame that has been resumed and is running.
    pub running: Option<WaitIndex>,
    pub spent: Spent,
    /// Changes whenever a wait stops or is cancelled, other than by being woken.
    pub endings: u64,

    // Each of these carries one wait to the very next instruction or thunk.
    /// The frame that the function being entered goes on from.
    pub resuming: Resuming,
    /// What the latent call that has just returned is waiting in, if it has not finished.
    pub suspended: WaitId,
    /// The wait whose result is about to be taken.
    pub finished: WaitId,
    /// For the latent native that is being called.
    pub token: WaitId,
}

impl Index<WaitIndex> for Waits {
    type Output = Wait;

    #[inline(always)]
    fn index(&self, index: WaitIndex) -> &Wait {
        &self.all[index.0.get() as usize - 1]
    }
}

impl IndexMut<WaitIndex> for Waits {
    #[inline(always)]
    fn index_mut(&mut self, index: WaitIndex) -> &mut Wait {
        &mut self.all[index.0.get() as usize - 1]
    }
}

impl WaitIndex {
    #[inline(always)]
    pub fn at(position: usize) -> Option<Self> {
        u32::try_from(position + 1).ok().and_then(NonZeroU32::new).map(Self)
    }

    #[inline(always)]
    pub(super) fn with_generation(self, generation: u32) -> WaitId {
        WaitId(u64::from(generation) << 32 | u64::from(self.0.get()))
    }

    #[inline(always)]
    pub fn position(self) -> usize {
        self.0.get() as usize - 1
    }
}

impl WaitId {
    /// From a position in the table, and a generation.
    pub fn of((position, generation): (u32, u32)) -> Self {
        Self(u64::from(generation) << 32 | u64::from(position.wrapping_add(1)))
    }

    /// # Safety
    /// It must be the id of a wait.
    #[inline(always)]
    pub(super) unsafe fn index(self) -> WaitIndex {
        // SAFETY: the lower half of such an id is its index.
        WaitIndex(unsafe { NonZeroU32::new_unchecked(self.0 as u32) })
    }

    pub fn parts(self) -> (u32, u32) {
        ((self.0 as u32).wrapping_sub(1), (self.0 >> 32) as u32)
    }
}

impl Waits {
    #[inline]
    pub fn id(&self, index: WaitIndex) -> WaitId {
        index.with_generation(self[index].generation)
    }

    #[inline]
    pub fn find(&self, id: WaitId) -> Option<WaitIndex> {
        self.find_entry(id).filter(|(_, wait)| wait.state != State::Free).map(|(index, _)| index)
    }

    /// The entry with this id's generation, which may be free.
    #[inline(always)]
    pub(super) fn find_entry(&self, id: WaitId) -> Option<(WaitIndex, &Wait)> {
        // Zero wraps to a position that no table has.
        let position = (id.0 as u32 as usize).wrapping_sub(1);
        if position >= self.all.len() {
            return None;
        }
        let wait = &self.all[position];
        // SAFETY: had the number been zero, the position would have been out of range.
        let index = WaitIndex(unsafe { NonZeroU32::new_unchecked(id.0 as u32) });
        (wait.generation == (id.0 >> 32) as u32).then_some((index, wait))
    }

    /// An entry's address, for paths on which bounds checks would be much of the work. It is good
    /// until the table next grows.
    ///
    /// # Safety
    /// The index must have come from this table, which never shrinks.
    #[inline(always)]
    pub(super) unsafe fn entry(&mut self, index: WaitIndex) -> *mut Wait {
        debug_assert!(index.position() < self.all.len());
        // SAFETY: such an index is in range.
        unsafe { self.all.as_mut_ptr().add(index.position()) }
    }

    /// The task of this name, if it has not stopped.
    #[inline]
    pub fn find_task(&self, id: WaitId) -> Option<WaitIndex> {
        self.find(id).filter(|index| self.is_task(*index))
    }

    #[inline]
    pub fn is_task(&self, index: WaitIndex) -> bool {
        let wait = &self[index];
        wait.parent.is_none()
            && !wait.has_stopped()
            // A native that is still in its own call has yet to be given to its awaiter.
            && matches!((wait.kind, wait.state), (Kind::Frame { .. }, _) | (Kind::Native, State::Waiting))
    }

    pub fn capacity(&self) -> usize {
        self.all.len()
    }

    /// The wait at a position of the table.
    #[inline(always)]
    pub fn at(&self, position: usize) -> Option<WaitIndex> {
        WaitIndex::at(position).filter(|index| self[*index].state != State::Free)
    }

    pub fn indices(&self) -> impl Iterator<Item = WaitIndex> {
        (0..self.capacity()).filter_map(|position| self.at(position))
    }

    /// The waits that have no parent.
    pub fn roots(&self) -> Vec<WaitIndex> {
        let mut roots = Vec::with_capacity(self.all.len());
        for (position, wait) in self.all.iter().enumerate() {
            if wait.parent.is_none() && wait.state != State::Free {
                roots.push(WaitIndex(NonZeroU32::MIN.saturating_add(position as u32)));
            }
        }
        roots
    }

    pub fn children(&self, index: WaitIndex) -> impl Iterator<Item = WaitIndex> {
        std::iter::successors(self[index].child, |child| self[*child].sibling)
    }

    /// The wait, its parent, and so on up to its task.
    pub fn lineage(&self, index: WaitIndex) -> impl Iterator<Item = WaitIndex> {
        std::iter::successors(Some(index), |index| self[*index].parent)
    }

    /// The ring that begins at `first`, oldest first.
    pub fn ring(&self, first: Option<WaitIndex>) -> SmallVec<[WaitIndex; 4]> {
        let next = |index: &WaitIndex| Some(self[*index].ring?[1]).filter(|it| Some(*it) != first);
        std::iter::successors(first, next).collect()
    }

    /// What follows a wait and all below it, in a walk of its task that visits parents first.
    #[inline(always)]
    pub fn after_descendants<'a>(&'a self, mut wait: &'a Wait) -> Option<WaitIndex> {
        while wait.sibling.is_none() {
            wait = &self[wait.parent?];
        }
        wait.sibling
    }

    #[inline]
    pub fn adopt(&mut self, parent: WaitIndex, child: WaitIndex) {
        self[child].parent = Some(parent);
        match self.children(parent).last() {
            Some(last) => self[last].sibling = Some(child),
            None => self[parent].child = Some(child),
        }
    }

    #[inline]
    pub fn look_at(&mut self, index: WaitIndex) {
        self.agenda.push(self.id(index));
    }

    fn set_neighbour(&mut self, index: WaitIndex, side: usize, neighbour: WaitIndex) {
        self[index].ring.iter_mut().for_each(|ring| ring[side] = neighbour);
    }
}

#[inline(always)]
pub(super) fn cost(slots: usize) -> usize {
    size_of::<Wait>() + slots * SLOT_BYTES
}

#[inline(always)]
fn allocation(slots: usize) -> Layout {
    Layout::array::<Slot>(slots).expect("a frame has few slots")
}

#[cold]
fn too_many() -> Error {
    error!(FaultKind::OutOfMemory, "too much code is waiting")
}

impl Heap {
    /// # Safety
    /// Nothing may use the wait's slots afterwards.
    #[inline(always)]
    unsafe fn release_slots_of(&mut self, wait: &Wait) {
        if !wait.has_slots() {
            return;
        }
        let kinds = wait.kinds();
        self.bytes -= kinds.len() * SLOT_BYTES;
        // SAFETY: the slots own their counts, and are a block of this length.
        unsafe {
            for (slot, kind) in kinds.iter().enumerate() {
                if kind.is_counted() {
                    self.release(*wait.slots.add(slot));
                }
            }
            self.blocks
                .give_back(NonNull::new_unchecked(wait.slots).cast(), allocation(kinds.len()));
        }
    }
}

impl Machine {
    /// Zeroed slots for a wait, with the wait itself counted too.
    #[inline(always)]
    pub(super) fn allocate_wait(&mut self, function: Option<&Function>) -> Result<*mut Slot> {
        self.allocate_wait_slots(function.map_or(0, |function| function.wait_layout().kinds.len()))
    }

    #[inline(always)]
    pub(super) fn allocate_wait_slots(&mut self, length: usize) -> Result<*mut Slot> {
        self.reserve(cost(length))?;
        let mut slots = NO_SLOTS;
        if length > 0 {
            slots = self.heap.blocks.take(allocation(length)).ok_or_else(too_many)?.cast().as_ptr();
            // SAFETY: the block is that many slots.
            unsafe { zero_slots(slots, length) };
        }
        self.heap.add(cost(length));
        Ok(slots)
    }

    /// A wait with zero in its slots. The object must be rooted.
    #[inline]
    pub(crate) fn new_wait(
        &mut self,
        kind: Kind,
        state: State,
        function: Option<&Function>,
        object: Option<ObjectRef>,
    ) -> Result<WaitIndex> {
        let reused = self.waits.free.last();
        let index = reused.or_else(|| WaitIndex::at(self.waits.all.len())).ok_or_else(too_many)?;
        // A collection frees no waits, so the entry stays free meanwhile.
        let slots = self.allocate_wait(function)?;
        let waits = &mut self.waits;
        waits.count = waits.count.wrapping_add(1);
        waits.free.pop();
        let wait = Wait {
            generation: reused.map_or_else(
                || waits.spent.first(index.position()),
                |index| waits[index].generation,
            ),
            kind,
            state,
            mark: self.collector.cycle as u8,
            order: waits.count,
            function: function.map(Linked::to),
            object,
            slots,
            ..Wait::RUNNING_NATIVE
        };
        match reused {
            Some(index) => waits[index] = wait,
            None => {
                // By a quarter: doubling would be most of what a wait costs.
                if waits.all.len() == waits.all.capacity() {
                    waits.all.reserve_exact(waits.all.len() / 4 + 16);
                }
                waits.all.push(wait)
            }
        }
        if !matches!(state, State::Stopped(_)) {
            self.enter_ring(index);
        }
        Ok(index)
    }

    /// Frees a wait that has stopped, with its children. A fault that nobody took is reported.
    #[inline]
    pub(crate) fn free_wait(&mut self, index: WaitIndex) {
        // A stopped frame has no child, so this goes no deeper than a `select`'s arms.
        while let Some(child) = self.waits[index].child {
            self.waits[index].child = self.waits[child].sibling;
            self.free_wait(child);
        }
        if self.waits[index].state == State::Stopped(Ending::Failed) {
            self.waits.faults.remove(&index).into_iter().for_each(|fault| self.report(fault));
        }
        self.release_wait(index);
    }

    #[inline]
    pub(super) fn release_wait(&mut self, index: WaitIndex) {
        self.before_wait_changes(index);
        // SAFETY: the entry is vacated at once.
        unsafe { self.heap.release_slots_of(&self.waits[index]) };
        if self.vacate_wait(index) {
            self.waits.free.push(index);
        }
    }

    /// Frees the entry of a wait that has no slots, and that the collector need not scan. Says
    /// whether the entry has a generation left, and so can be used again.
    #[inline(always)]
    pub(super) fn vacate_wait(&mut self, index: WaitIndex) -> bool {
        self.heap.bytes -= cost(0);
        // SAFETY: the index is this table's.
        let wait = unsafe { &mut *self.waits.entry(index) };
        wait.state = State::Free;
        let Some(generation) = self.waits.spent.after(index.position(), wait.generation) else {
            return false;
        };
        wait.generation = generation;
        true
    }

    pub(super) fn empty_wait(&mut self, index: WaitIndex) {
        self.before_wait_changes(index);
        let wait = &self.waits[index];
        // SAFETY: the slots are of these kinds, and own their counts.
        unsafe { self.heap.clear(wait.slots, wait.kinds()) };
    }

    /// Frees every wait as the VM ends. No script runs, and no native is told.
    pub(crate) fn free_all_waits(&mut self) {
        for wait in std::mem::take(&mut self.waits.all) {
            if wait.state != State::Free {
                self.heap.bytes -= cost(0);
                // SAFETY: the wait is gone from the table, and so is released once.
                unsafe { self.heap.release_slots_of(&wait) };
            }
        }
        self.waits.free = FreeEntries::default();
    }

    /// Where the ring that a wait belongs in begins.
    #[inline]
    fn ring_start(&mut self, index: WaitIndex) -> Option<&mut Option<WaitIndex>> {
        match (self.waits[index].kind, self.waits[index].object) {
            (Kind::Join { task }, _) => Some(&mut self.waits[task].joins),
            (_, object) => object.map(|object| self.objects.first_wait(object)),
        }
    }

    pub(crate) fn begins_ring(&self, index: WaitIndex) -> bool {
        let start = match (self.waits[index].kind, self.waits[index].object) {
            (Kind::Join { task }, _) => self.waits[task].joins,
            (_, object) => object.and_then(|object| self.objects.oldest_wait(object)),
        };
        start == Some(index)
    }

    #[inline(always)]
    pub(super) fn enter_ring(&mut self, index: WaitIndex) {
        let Some(start) = self.ring_start(index) else { return };
        if let Some(first) = *start {
            return self.enter_ring_before(first, index);
        }
        *start = Some(index);
        self.waits[index].ring = Some([index; 2]);
    }

    #[inline(never)]
    fn enter_ring_before(&mut self, first: WaitIndex, index: WaitIndex) {
        let last = self.waits[first].ring.map_or(index, |ring| ring[0]);
        self.waits[index].ring = Some([last, first]);
        self.waits.set_neighbour(last, 1, index);
        self.waits.set_neighbour(first, 0, index);
    }

    /// Ends a wait without telling its parent.
    #[inline]
    pub(super) fn mark_stopped(&mut self, index: WaitIndex, ending: Ending) {
        self.waits.endings = self.waits.endings.wrapping_add(1);
        self.waits[index].state = State::Stopped(ending);
        let Some([previous, next]) = self.waits[index].ring.take() else { return };
        self.waits.set_neighbour(previous, 1, next);
        self.waits.set_neighbour(next, 0, previous);
        if let Some(start) = self.ring_start(index).filter(|start| **start == Some(index)) {
            *start = (next != index).then_some(next);
        }
    }
}
