//! Arrays: elements inline, bools packed into bytes, copied on write.
//!
//! An operation takes the slot that holds the array, and not its cell, because a copy or a larger
//! block has to go back into that slot.
#![expect(unsafe_code, reason = "this is the VM's memory")]

use std::alloc::Layout;
use std::cmp::Ordering;
use std::ptr;

use bpvm_model::error::{Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::types::{SLOT_BYTES, Slot, SlotKind};

use super::annex::Annex;
use super::cell::{CellRef, refused_by_system, unshare};
use super::text::{LONGEST_FREE_TEXT, order_text, same_text};
use super::value::values_equal;
use super::{Heap, Mutator};
use crate::image::{CELL_HEADER_BYTES, CellKind, CellLayout, Linked};

/// A slot that holds an array.
#[derive(Clone, Copy)]
pub(crate) struct ArrayPlace {
    place: *mut Slot,
    pub(super) layout: Linked<CellLayout>,
}

/// The element `index` of `length`, or the fault that says why there is none.
#[inline]
pub(crate) fn checked_index(index: Slot, length: usize) -> Result<usize> {
    usize::try_from(index).ok().filter(|index| *index < length).ok_or_else(|| {
        let index = index as i64;
        error!(FaultKind::OutOfRange, "index {index} is outside an array of length {length}")
    })
}

impl CellRef {
    /// An array's element as slots, even if it is a packed bool.
    #[inline]
    pub(crate) fn lend_element(self, index: usize) -> *const Slot {
        assert!(index < self.length(), "the index was checked");
        if self.layout().stride == 1 {
            return if self.packed()[index] == 0 { &0 } else { &1 };
        }
        self.element(index)
    }

    /// The bytes of an array of bools.
    pub(crate) fn packed(&self) -> &[u8] {
        assert_eq!(self.layout().stride, 1);
        // SAFETY: that many one-byte elements are initialised.
        unsafe { std::slice::from_raw_parts(self.element(0).cast(), self.length()) }
    }
}

// Every method that takes a value takes a pointer to slots of the element type that hold their
// own counts, or borrowed ones that are not this array's. That is why they are unsafe.
impl ArrayPlace {
    /// # Safety
    /// While this is used, `place` must stay a rooted slot with an array of this layout. To be
    /// changed, it must own its count.
    #[inline(always)]
    pub unsafe fn new(place: *mut Slot, layout: Linked<CellLayout>) -> Self {
        Self { place, layout }
    }

    #[inline(always)]
    pub fn cell(self) -> Option<CellRef> {
        // SAFETY: the place is a rooted slot that holds an array.
        unsafe { CellRef::from_slot(*self.place) }
    }

    #[inline(always)]
    pub fn is_full_or_shared(self) -> bool {
        self.cell().is_some_and(|cell| cell.length() == cell.capacity() || cell.count() > 1)
    }

    #[inline]
    pub fn length(self) -> usize {
        self.cell().map_or(0, CellRef::length)
    }

    #[inline(always)]
    pub(super) fn unshared(self, mutator: &mut impl Mutator, length: usize) -> Result<CellRef> {
        // SAFETY: the place is a rooted slot with an array of this layout, and owns its count.
        unsafe { unshare(mutator, self.place, self.layout, length) }
    }

    /// Where a value's bytes begin once it is packed as an element.
    fn as_element(self, value: *const Slot) -> *const u8 {
        let is_last_byte = cfg!(target_endian = "big") && self.layout.stride == 1;
        value.cast::<u8>().wrapping_add(if is_last_byte { 7 } else { 0 })
    }

    /// The kinds of an element's slots.
    pub fn kinds(&self) -> &[SlotKind] {
        &self.layout.slots
    }

    /// Lends an element as slots, for as long as the array is not changed.
    #[inline]
    pub fn lend(self, index: usize) -> *const Slot {
        self.cell().expect("the index was checked").lend_element(index)
    }

    /// Makes room for more elements with one allocation.
    pub fn reserve(self, mutator: &mut impl Mutator, more: usize) -> Result<()> {
        if more > 0 {
            self.unshared(mutator, self.length().saturating_add(more))?;
        }
        Ok(())
    }

    #[inline]
    pub unsafe fn push(self, mutator: &mut impl Mutator, value: *const Slot) -> Result<()> {
        let length = self.length();
        let cell = match self.cell() {
            Some(cell)
                if length < cell.capacity() && mutator.before_element_changes(cell, length) =>
            {
                cell
            }
            _ => self.unshared(mutator, length + 1)?,
        };
        // SAFETY: no script shares the cell, and it has room.
        unsafe {
            if self.layout.stride == 1 {
                cell.append_elements(self.as_element(value), 1)
            } else {
                cell.push_slots(value)
            }
        }
        Ok(())
    }

    pub unsafe fn insert(
        self,
        mutator: &mut impl Mutator,
        index: Slot,
        value: *const Slot,
    ) -> Result<()> {
        let length = self.length();
        let index = if index == length as Slot { length } else { checked_index(index, length)? };
        if self.is_near_front(index) {
            // SAFETY: the value is of the element type, and does not borrow this array's count.
            return unsafe { self.insert_near_front(mutator, index, value) };
        }
        self.reserve(mutator, 1)?;
        mutator.charge(self.steps_to_move(length - index))?;
        // SAFETY: the value is of the element type, and does not borrow this array's count.
        unsafe { self.push(mutator, value)? };
        self.bytes(mutator)?[index * self.layout.stride..].rotate_right(self.layout.stride);
        Ok(())
    }

    /// Whether it is much less work to move the elements before this one than those after it.
    fn is_near_front(self, index: usize) -> bool {
        const FEW_BYTES: usize = 512;
        // Bools are packed, and a header cannot move by one byte.
        self.layout.stride > 1 && self.length() > 2 * index + FEW_BYTES / self.layout.stride
    }

    /// Moving elements as bytes is far quicker than looking at each.
    fn steps_to_move(self, elements: usize) -> usize {
        const BYTES_PER_STEP: usize = 64;
        elements * self.layout.stride / BYTES_PER_STEP
    }

    unsafe fn insert_near_front(
        self,
        mutator: &mut impl Mutator,
        index: usize,
        value: *const Slot,
    ) -> Result<()> {
        let stride = self.layout.stride;
        let cell = self.unshared(mutator, 0)?;
        // A whole collection leaves the cell unshared.
        mutator.reserve(stride)?;
        mutator.charge(self.steps_to_move(index))?;
        // SAFETY: the cell is unshared, its elements are whole slots, and the value is not in it.
        unsafe { mutator.heap_mut().add_first(self.place, cell, value)? };
        self.bytes(mutator)?[..(index + 1) * stride].rotate_left(stride);
        Ok(())
    }

    fn remove_near_front(self, mutator: &mut impl Mutator, index: usize) -> Result<()> {
        let stride = self.layout.stride;
        mutator.charge(self.steps_to_move(index))?;
        self.bytes(mutator)?[..(index + 1) * stride].rotate_right(stride);
        let cell = self.unshared(mutator, 0)?;
        // SAFETY: the cell is unshared and not empty, and its elements are whole slots.
        unsafe { mutator.heap_mut().remove_first(self.place, cell) };
        Ok(())
    }

    /// `other` is an array of the same type, with a count that is not this one's.
    pub unsafe fn append(self, mutator: &mut impl Mutator, other: Slot) -> Result<()> {
        // SAFETY: `other` is an array of this type with a count of its own, so it stays as it is.
        // `unshared` makes the room.
        unsafe {
            let Some(other) = CellRef::from_slot(other) else { return Ok(()) };
            let cell = self.unshared(mutator, self.length() + other.length())?;
            mutator.charge(self.layout.steps(other.length()))?;
            cell.append_elements(other.element(0).cast(), other.length());
        }
        Ok(())
    }

    pub unsafe fn resize(
        self,
        mutator: &mut impl Mutator,
        count: Slot,
        fill: *const Slot,
    ) -> Result<()> {
        let Ok(count) = u64::try_from(count as i64) else {
            return Err(error!(
                FaultKind::OutOfRange,
                "an array cannot have {} elements", count as i64
            ));
        };
        let count = usize::try_from(count).unwrap_or(usize::MAX);
        let length = self.length();
        if count <= length {
            mutator.charge(self.layout.steps(length - count))?;
            return self.truncate(mutator, count);
        }
        let cell = self.unshared(mutator, count)?;
        mutator.charge(self.layout.steps(count - length))?;
        // SAFETY: the cell is unshared and has room. Each copy doubles the filled stretch.
        unsafe {
            cell.append_elements(self.as_element(fill), 1);
            while cell.length() < count {
                let more = (cell.length() - length).min(count - cell.length());
                cell.append_elements(cell.element(length).cast(), more);
            }
        }
        Ok(())
    }

    pub fn truncate(self, mutator: &mut impl Mutator, length: usize) -> Result<()> {
        let Some(old) = self.cell().filter(|cell| cell.length() > length) else { return Ok(()) };
        if length == 0 && old.count() > 1 {
            // SAFETY: the place owns its count, and zero is an empty array.
            unsafe { mutator.heap_mut().replace(self.place, 0) };
            return Ok(());
        }
        let cell = self.unshared(mutator, 0)?;
        // SAFETY: the cell is unshared. The elements that are cut off own these counts, and are not used again.
        unsafe {
            cell.each_counted(length..cell.length(), |slot| mutator.heap_mut().release(slot));
            cell.set_length(length);
        }
        Ok(())
    }

    /// Copies the last element to `result`, and removes it if asked to.
    pub unsafe fn last(
        self,
        mutator: &mut impl Mutator,
        result: *mut Slot,
        removes: bool,
    ) -> Result<()> {
        let Some(index) = self.length().checked_sub(1) else {
            return Err(error!(FaultKind::OutOfRange, "the array is empty"));
        };
        if removes {
            self.unshared(mutator, 0)?;
        }
        // SAFETY: the caller gives slots of the element type that own their counts.
        unsafe { mutator.heap_mut().assign(result, self.lend(index), &self.layout.slots) };
        self.truncate(mutator, index + usize::from(!removes))
    }

    /// The elements' bytes, to be rearranged whole elements at a time.
    pub(super) fn bytes(self, mutator: &mut impl Mutator) -> Result<&mut [u8]> {
        if self.length() == 0 {
            return Ok(&mut []);
        }
        let cell = self.unshared(mutator, 0)?;
        let bytes = cell.length() * self.layout.stride;
        // SAFETY: the cell is unshared, and nothing can free or move it while the mutator is borrowed.
        Ok(unsafe { std::slice::from_raw_parts_mut(cell.element(0).cast(), bytes) })
    }

    pub fn remove_at(
        self,
        mutator: &mut impl Mutator,
        index: Slot,
        keeps_order: bool,
    ) -> Result<()> {
        let length = self.length();
        let index = checked_index(index, length)?;
        if keeps_order && self.is_near_front(index) {
            return self.remove_near_front(mutator, index);
        }
        if keeps_order {
            mutator.charge(self.steps_to_move(length - index - 1))?;
            self.bytes(mutator)?[index * self.layout.stride..].rotate_left(self.layout.stride);
        } else {
            self.swap(mutator, index, length - 1)?;
        }
        self.truncate(mutator, length - 1)
    }

    #[inline]
    pub fn swap(self, mutator: &mut impl Mutator, first: usize, second: usize) -> Result<()> {
        assert!(first.max(second) < self.length(), "the indices were checked");
        let cell = self.unshared(mutator, 0)?;
        if first != second {
            let first = cell.element(first).cast::<u8>();
            let second = cell.element(second).cast();
            // SAFETY: two different elements of an unshared array.
            unsafe { ptr::swap_nonoverlapping(first, second, self.layout.stride) };
        }
        Ok(())
    }

    pub unsafe fn find(
        self,
        mutator: &mut impl Mutator,
        value: *const Slot,
    ) -> Result<Option<usize>> {
        // SAFETY: the value is of the element type.
        let search = |cell| unsafe { mutator.heap().search(cell, value) };
        if let Some((found, steps)) = self.cell().and_then(search) {
            return mutator.charge(steps).map(|()| found);
        }
        for index in 0..self.length() {
            mutator.charge(self.layout.steps(1))?;
            // SAFETY: both are values of the element type.
            if unsafe { values_equal(mutator, self.lend(index), value, &self.layout.slots)? } {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// Sorts elements of one slot: numbers, with NaN last; strings; names, whatever their case.
    /// # Safety
    /// If the elements are counted, they must be strings or names.
    pub unsafe fn sort(self, mutator: &mut impl Mutator) -> Result<()> {
        // SAFETY: the caller has seen to the elements' type, and `sort_by` gives two of them.
        self.sort_by(mutator, |mutator, left, right| unsafe {
            self.is_less(mutator, *left, *right)
        })
    }

    /// The order of `Sort`.
    ///
    /// # Safety
    /// Both must be elements, of a type that `Sort` takes.
    #[inline(always)]
    pub unsafe fn is_less(
        self,
        mutator: &mut impl Mutator,
        left: Slot,
        right: Slot,
    ) -> Result<bool> {
        Ok(match self.layout.slots[0] {
            SlotKind::Float => {
                let left = f64::from_bits(left);
                let right = f64::from_bits(right);
                left < right || right.is_nan() && !left.is_nan()
            }
            // SAFETY: the only counted elements that `Sort` takes are text.
            SlotKind::Cell => (unsafe { order_text(mutator, left, right)? }) == Ordering::Less,
            _ => (left as i64) < right as i64,
        })
    }
}

/// It looks at eight at a time without a branch between them, which the processor can do side by side.
fn position_of_bits(slots: &[Slot], wanted: Slot) -> Option<usize> {
    let (groups, _) = slots.as_chunks::<8>();
    let start = 8 * groups
        .iter()
        .take_while(|group| !group.iter().fold(false, |is_there, it| is_there | (*it == wanted)))
        .count();
    slots[start..].iter().position(|it| *it == wanted).map(|index| start + index)
}

impl Heap {
    /// Where an array has a value, and the steps that the search has cost. `None` unless the elements are one slot, and comparing them is free.
    ///
    /// # Safety
    /// The value must be of the array's element type.
    #[inline]
    pub(crate) unsafe fn search(
        &self,
        array: CellRef,
        value: *const Slot,
    ) -> Option<(Option<usize>, usize)> {
        let layout = array.layout();
        let [kind] = *layout.slots else { return None };
        if layout.stride != SLOT_BYTES {
            return None;
        }
        // SAFETY: each element is one slot of this kind, as the value is, and nothing changes them meanwhile.
        let found = unsafe {
            let wanted = *value;
            let mut elements =
                std::slice::from_raw_parts(array.at::<Slot>(CELL_HEADER_BYTES), array.length())
                    .iter();
            match kind {
                SlotKind::Float => {
                    elements.position(|it| f64::from_bits(*it) == f64::from_bits(wanted))
                }
                _ if !kind.is_counted() => position_of_bits(elements.as_slice(), wanted),
                _ => match CellRef::from_slot(wanted)
                    .filter(|it| it.length() <= LONGEST_FREE_TEXT)?
                    .layout()
                    .kind
                {
                    CellKind::Name => elements.position(|it| self.same_name_by_hash(*it, wanted)),
                    CellKind::String => {
                        elements.position(|it| *it == wanted || same_text(*it, wanted))
                    }
                    _ => return None,
                },
            }
        };
        Some((found, found.map_or(array.length(), |index| index + 1)))
    }
}

// Adding and removing near the front of a long array, in amortised constant time.
//
// Elements follow their header, so it is the header that moves, by one element. The room that is
// left before it is the array's slack. The capacity changes with each move, and the slack is not
// counted, so the heap's tally does not depend on how much there is.
impl Heap {
    fn slack_of(&mut self, cell: CellRef) -> usize {
        if let Some(Annex::Slack(slack)) = self.annexes.of(cell) { *slack } else { 0 }
    }

    /// Notes the slack of a cell that has just moved, and gives the cell.
    ///
    /// # Safety
    /// `place` must have held the only count of the cell, whose header is now at `header`.
    unsafe fn settle(&mut self, place: *mut Slot, header: *mut u8, slack: usize) -> CellRef {
        // SAFETY: the header is that of a live cell, and the count moves with it.
        let cell = unsafe {
            *place = header.expose_provenance() as Slot;
            CellRef::from_slot(*place).unwrap_unchecked()
        };
        self.annexes.take(cell);
        if slack > 0 {
            self.annexes.give(cell, Annex::Slack(slack));
        }
        cell
    }

    /// Moves an array into a new block with so much slack, a whole number of slots.
    ///
    /// # Safety
    /// `place` must hold the only count of the cell.
    unsafe fn relocate(
        &mut self,
        place: *mut Slot,
        cell: CellRef,
        slack: usize,
    ) -> Result<CellRef> {
        let bytes = cell.layout().bytes(cell.capacity());
        let old_slack = self.slack_of(cell);
        let size = |slack: usize| Layout::from_size_align(slack + bytes, SLOT_BYTES).ok();
        let refused = || refused_by_system(slack + bytes);
        let old_size = size(old_slack).ok_or_else(refused)?;
        let block = size(slack).and_then(|size| self.blocks.take(size)).ok_or_else(refused)?;
        // SAFETY: the new block has room for the cell after its slack. The old one began its own
        // slack before the header, and nothing refers to it any more.
        unsafe {
            let header = block.as_ptr().add(slack);
            header.copy_from_nonoverlapping(cell.at(0), cell.layout().bytes(cell.length()));
            let old_block = std::ptr::NonNull::new_unchecked(cell.at::<u8>(0).sub(old_slack));
            self.blocks.give_back(old_block, old_size);
            Ok(self.settle(place, header, slack))
        }
    }

    /// The string or array, at the start of its block, so that the block can grow.
    ///
    /// # Safety
    /// `place` must hold the only count of the cell.
    pub(super) unsafe fn without_slack(
        &mut self,
        place: *mut Slot,
        cell: CellRef,
    ) -> Result<CellRef> {
        // SAFETY: `place` holds the only count of the cell.
        if self.slack_of(cell) == 0 { Ok(cell) } else { unsafe { self.relocate(place, cell, 0) } }
    }

    /// Removes the first element, and releases its counts.
    ///
    /// # Safety
    /// `place` must hold the only count of the cell, an array of whole slots that is not empty.
    pub(super) unsafe fn remove_first(&mut self, place: *mut Slot, cell: CellRef) {
        let layout = &*cell.layout();
        let slack = self.slack_of(cell) + layout.stride;
        self.bytes -= layout.stride;
        // SAFETY: the element owns its counts. Once it is cleared, the header can lie over it, and
        // stays aligned.
        unsafe {
            cell.set_length(cell.length() - 1);
            cell.set_capacity(cell.capacity() - 1);
            self.clear(cell.element(0), &layout.slots);
            let header = cell.at::<u8>(layout.stride);
            header.copy_from(cell.at(0), CELL_HEADER_BYTES);
            let cell = self.settle(place, header, slack);
            if slack > layout.bytes(cell.capacity()) {
                // If the system has no other block, this one will do.
                _ = self.relocate(place, cell, 0);
            }
        }
    }

    /// Puts a copy of a value before the first element. The heap must have room for one more.
    ///
    /// # Safety
    /// `place` must hold the only count of the cell, an array of whole slots, and `value` be one of
    /// its elements' type that does not lie in it.
    pub(super) unsafe fn add_first(
        &mut self,
        place: *mut Slot,
        mut cell: CellRef,
        value: *const Slot,
    ) -> Result<()> {
        let layout = &*cell.layout();
        // SAFETY: the slack has room for an element, into which the header moves. The element then
        // lies where the header's end was, and is zeroed before it is assigned.
        unsafe {
            if self.slack_of(cell) < layout.stride {
                cell = self.relocate(place, cell, (cell.capacity() / 2 + 1) * layout.stride)?;
            }
            let slack = self.slack_of(cell) - layout.stride;
            let header = cell.at::<u8>(0).sub(layout.stride);
            header.copy_from(cell.at(0), CELL_HEADER_BYTES);
            let cell = self.settle(place, header, slack);
            cell.set_length(cell.length() + 1);
            cell.set_capacity(cell.capacity() + 1);
            cell.element(0).write_bytes(0, layout.slots.len());
            self.assign(cell.element(0), value, &layout.slots);
        }
        self.add(layout.stride);
        Ok(())
    }
}
