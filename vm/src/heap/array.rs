//! Arrays: elements inline, bools packed into bytes, copied on write.

use std::cmp::Ordering;
use std::ptr;

use bpvm_model::error::{Result, error, guarded};
use bpvm_model::fault::FaultKind;
use bpvm_model::name::compare_names;
use bpvm_model::types::{Slot, SlotKind};
use fixedbitset::FixedBitSet;

use super::cell::{CellRef, length_of};
use super::text::{text_of, text_steps};
use crate::exec::Machine;
use crate::image::{CellKind, CellLayout, Linked};

/// A slot that holds an array.
#[derive(Clone, Copy)]
pub(crate) struct ArrayPlace {
    place: *mut Slot,
    layout: Linked<CellLayout>,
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
    /// The bytes of an array of bools.
    pub(crate) fn packed<'a>(self) -> &'a [u8] {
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
        // SAFETY: promised to `new`.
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
    pub(super) fn unshared(self, machine: &mut Machine, length: usize) -> Result<CellRef> {
        // SAFETY: promised to `new`.
        unsafe { machine.unshare(self.place, self.layout, length) }
    }

    /// Where a value's bytes begin once it is packed as an element.
    fn as_element(self, value: *const Slot) -> *const u8 {
        let is_last_byte = cfg!(target_endian = "big") && self.layout.stride == 1;
        value.cast::<u8>().wrapping_add(if is_last_byte { 7 } else { 0 })
    }

    /// The kinds of an element's slots.
    pub fn kinds<'vm>(self) -> &'vm [SlotKind] {
        &self.layout.get().slots
    }

    /// Lends an element as slots, for as long as the array is not changed.
    #[inline]
    pub fn lend(self, index: usize) -> *const Slot {
        let cell = self.cell().filter(|cell| index < cell.length()).expect("the index was checked");
        if self.layout.stride == 1 {
            return if cell.packed()[index] == 0 { &0 } else { &1 };
        }
        cell.element(index)
    }

    /// Makes room for more elements with one allocation.
    pub fn reserve(self, machine: &mut Machine, more: usize) -> Result<()> {
        if more > 0 {
            self.unshared(machine, self.length().saturating_add(more))?;
        }
        Ok(())
    }

    #[inline]
    pub unsafe fn push(self, machine: &mut Machine, value: *const Slot) -> Result<()> {
        let length = self.length();
        let cell = match self.cell() {
            Some(cell)
                if length < cell.capacity() && machine.before_element_changes(cell, length) =>
            {
                cell
            }
            _ => self.unshared(machine, length + 1)?,
        };
        // SAFETY: no script shares the cell, and it has room.
        unsafe { cell.append_elements(self.as_element(value), 1) };
        Ok(())
    }

    pub unsafe fn insert(
        self,
        machine: &mut Machine,
        index: Slot,
        value: *const Slot,
    ) -> Result<()> {
        let length = self.length();
        let index = if index == length as Slot { length } else { checked_index(index, length)? };
        if self.is_near_front(index) {
            // SAFETY: both functions ask the same.
            return unsafe { self.insert_near_front(machine, index, value) };
        }
        self.reserve(machine, 1)?;
        machine.charge(self.steps_to_move(length - index))?;
        // SAFETY: the caller's promise.
        unsafe { self.push(machine, value)? };
        self.bytes(machine)?[index * self.layout.stride..].rotate_right(self.layout.stride);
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
        machine: &mut Machine,
        index: usize,
        value: *const Slot,
    ) -> Result<()> {
        let stride = self.layout.stride;
        let cell = self.unshared(machine, 0)?;
        // A whole collection leaves the cell unshared.
        machine.reserve(stride)?;
        machine.charge(self.steps_to_move(index))?;
        // SAFETY: the cell is unshared, its elements are whole slots, and the value is not in it.
        unsafe { machine.heap.add_first(self.place, cell, value)? };
        self.bytes(machine)?[..(index + 1) * stride].rotate_left(stride);
        Ok(())
    }

    fn remove_near_front(self, machine: &mut Machine, index: usize) -> Result<()> {
        let stride = self.layout.stride;
        machine.charge(self.steps_to_move(index))?;
        self.bytes(machine)?[..(index + 1) * stride].rotate_right(stride);
        let cell = self.unshared(machine, 0)?;
        // SAFETY: the cell is unshared and not empty, and its elements are whole slots.
        unsafe { machine.heap.remove_first(self.place, cell) };
        Ok(())
    }

    /// `other` is an array of the same type, with a count that is not this one's.
    pub unsafe fn append(self, machine: &mut Machine, other: Slot) -> Result<()> {
        // SAFETY: the caller's promise; `unshared` makes the room.
        unsafe {
            let Some(other) = CellRef::from_slot(other) else { return Ok(()) };
            let cell = self.unshared(machine, self.length() + other.length())?;
            machine.charge(self.layout.steps(other.length()))?;
            cell.append_elements(other.element(0).cast(), other.length());
        }
        Ok(())
    }

    pub unsafe fn resize(
        self,
        machine: &mut Machine,
        count: Slot,
        fill: *const Slot,
    ) -> Result<()> {
        let Ok(count) = u64::try_from(count as i64) else {
            return Err(error!(
                FaultKind::OutOfRange,
                "an array cannot have {} elements", count as i64
            ));
        };
        let (count, length) = (usize::try_from(count).unwrap_or(usize::MAX), self.length());
        if count <= length {
            machine.charge(self.layout.steps(length - count))?;
            return self.truncate(machine, count);
        }
        let cell = self.unshared(machine, count)?;
        machine.charge(self.layout.steps(count - length))?;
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

    pub fn truncate(self, machine: &mut Machine, length: usize) -> Result<()> {
        let Some(old) = self.cell().filter(|cell| cell.length() > length) else { return Ok(()) };
        if length == 0 && old.count() > 1 {
            // SAFETY: promised to `new`.
            unsafe { machine.heap.replace(self.place, 0) };
            return Ok(());
        }
        let cell = self.unshared(machine, 0)?;
        // SAFETY: the elements that are cut off own these counts.
        cell.each_counted(length..cell.length(), |slot| unsafe { machine.heap.release(slot) });
        cell.set_length(length);
        Ok(())
    }

    /// Copies the last element to `result`, and removes it if asked to.
    pub unsafe fn last(
        self,
        machine: &mut Machine,
        result: *mut Slot,
        removes: bool,
    ) -> Result<()> {
        let Some(index) = self.length().checked_sub(1) else {
            return Err(error!(FaultKind::OutOfRange, "the array is empty"));
        };
        if removes {
            self.unshared(machine, 0)?;
        }
        // SAFETY: the caller gives slots of the element type that own their counts.
        unsafe { machine.heap.assign(result, self.lend(index), &self.layout.slots) };
        self.truncate(machine, index + usize::from(!removes))
    }

    /// The elements' bytes, to be rearranged whole elements at a time.
    fn bytes<'a>(self, machine: &mut Machine) -> Result<&'a mut [u8]> {
        if self.length() == 0 {
            return Ok(&mut []);
        }
        let cell = self.unshared(machine, 0)?;
        let bytes = cell.length() * self.layout.stride;
        // SAFETY: the cell is unshared, and callers drop the slice before they touch it again.
        Ok(unsafe { std::slice::from_raw_parts_mut(cell.element(0).cast(), bytes) })
    }

    pub fn remove_at(self, machine: &mut Machine, index: Slot, keeps_order: bool) -> Result<()> {
        let length = self.length();
        let index = checked_index(index, length)?;
        if keeps_order && self.is_near_front(index) {
            return self.remove_near_front(machine, index);
        }
        if keeps_order {
            machine.charge(self.steps_to_move(length - index - 1))?;
            self.bytes(machine)?[index * self.layout.stride..].rotate_left(self.layout.stride);
        } else {
            self.swap(machine, index, length - 1)?;
        }
        self.truncate(machine, length - 1)
    }

    #[inline]
    pub fn swap(self, machine: &mut Machine, first: usize, second: usize) -> Result<()> {
        assert!(first.max(second) < self.length(), "the indices were checked");
        let cell = self.unshared(machine, 0)?;
        if first != second {
            let (first, second) = (cell.element(first).cast::<u8>(), cell.element(second).cast());
            // SAFETY: two different elements of an unshared array.
            unsafe { ptr::swap_nonoverlapping(first, second, self.layout.stride) };
        }
        Ok(())
    }

    pub fn reverse(self, machine: &mut Machine) -> Result<()> {
        let length = self.length();
        machine.charge(self.layout.steps(length))?;
        (0..length / 2).try_for_each(|index| self.swap(machine, index, length - 1 - index))
    }

    pub fn shuffle(self, machine: &mut Machine) -> Result<()> {
        machine.charge(self.layout.steps(self.length()))?;
        (1..self.length()).rev().try_for_each(|index| {
            let other = machine.random.up_to(index as u64) as usize;
            self.swap(machine, index, other)
        })
    }

    pub unsafe fn find(self, machine: &mut Machine, value: *const Slot) -> Result<Option<usize>> {
        for index in 0..self.length() {
            machine.charge(self.layout.steps(1))?;
            // SAFETY: both are values of the element type.
            if unsafe { machine.equal(self.lend(index), value, &self.layout.slots)? } {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// Removes the elements that `is_chosen`, and says whether there were any. It is asked about
    /// all of them first, so that a fault in it changes nothing.
    pub fn remove_where(
        self,
        machine: &mut Machine,
        mut is_chosen: impl FnMut(&mut Machine, *const Slot) -> Result<bool>,
    ) -> Result<bool> {
        machine.charge(self.layout.steps(self.length()))?;
        let mut chosen = FixedBitSet::with_capacity(self.length());
        for index in 0..self.length() {
            chosen.set(index, is_chosen(machine, self.lend(index))?);
        }
        let Some(mut kept) = chosen.minimum() else { return Ok(false) };
        for index in (kept..self.length()).filter(|index| !chosen[*index]) {
            self.swap(machine, kept, index)?;
            kept += 1;
        }
        self.truncate(machine, kept).map(|()| true)
    }

    /// A stable merge sort that asks `less` about positions, and changes nothing if it faults.
    /// Unlike the standard library's, it may be given an order that contradicts itself.
    pub fn sort_by(
        self,
        machine: &mut Machine,
        less: impl FnMut(&mut Machine, *const Slot, *const Slot) -> Result<bool>,
    ) -> Result<()> {
        // It counts for as long as it is held, since `less` may begin another sort.
        let scratch = self.length().saturating_mul(2 * size_of::<usize>() + self.layout.stride);
        machine.reserve(scratch)?;
        machine.heap.bytes += scratch;
        let outcome = guarded(|| self.merge_sort(machine, less));
        machine.heap.bytes -= scratch;
        outcome
    }

    fn merge_sort(
        self,
        machine: &mut Machine,
        mut less: impl FnMut(&mut Machine, *const Slot, *const Slot) -> Result<bool>,
    ) -> Result<()> {
        let (length, stride) = (self.length(), self.layout.stride);
        let (mut order, mut merged): (Vec<usize>, _) = ((0..length).collect(), Vec::new());
        let mut width = 1;
        while width < length {
            machine.charge(self.layout.steps(length))?;
            for pair in order.chunks(2 * width) {
                let (mut left, mut right) = pair.split_at(width.min(pair.len()));
                while let (Some(&first), Some(&second)) = (left.first(), right.first()) {
                    let goes_first = less(machine, self.lend(second), self.lend(first))?;
                    merged
                        .extend(if goes_first { &mut right } else { &mut left }.split_off_first());
                }
                merged.extend(left.iter().chain(right));
            }
            std::mem::swap(&mut order, &mut merged);
            merged.clear();
            width *= 2;
        }
        let bytes = self.bytes(machine)?;
        let unsorted = bytes.to_vec();
        for (element, index) in bytes.chunks_exact_mut(stride).zip(order) {
            element.copy_from_slice(&unsorted[index * stride..][..stride]);
        }
        Ok(())
    }

    /// Sorts elements of one slot: numbers, with NaN last; strings; names, whatever their case.
    pub fn sort(self, machine: &mut Machine) -> Result<()> {
        let kind = self.layout.slots[0];
        self.sort_by(machine, |machine, left, right| {
            // SAFETY: both are elements, and the only counted ones that `Sort` takes are text.
            unsafe {
                let (left, right) = (*left, *right);
                Ok(match kind {
                    SlotKind::Float => {
                        let (left, right) = (f64::from_bits(left), f64::from_bits(right));
                        left < right || right.is_nan() && !left.is_nan()
                    }
                    SlotKind::Cell => machine.order_text(left, right)? == Ordering::Less,
                    _ => (left as i64) < right as i64,
                })
            }
        })
    }
}

impl Machine {
    /// # Safety
    /// The slots must be two strings or two names.
    pub(crate) unsafe fn order_text(&mut self, left: Slot, right: Slot) -> Result<Ordering> {
        // SAFETY: the caller's promise.
        unsafe {
            self.charge(text_steps(length_of(left).min(length_of(right))))?;
            let is_name =
                CellRef::from_slot(left).is_some_and(|it| it.layout().kind == CellKind::Name);
            let (left, right) = (text_of(left), text_of(right));
            Ok(if is_name { compare_names(left, right) } else { left.cmp(right) })
        }
    }
}
