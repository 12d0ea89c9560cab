//! Counted cells: allocating, sharing, copying on write, and freeing.
//!
//! A cell points to its layout, so it can be freed, compared and traced without a type. An empty
//! value is usually no cell at all but zero, so zeroed slots are always valid.
#![expect(unsafe_code, reason = "this is the VM's memory")]

use std::alloc::Layout;
use std::ptr;
use std::ptr::NonNull;

use bpvm_model::error::{Error, Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::types::{SLOT_BYTES, Slot, SlotKind, Type};

use super::annex::{Annex, TABLE_ANNEX};
use super::table::allocate_table;
use super::text::text_steps;
use super::{Heap, Mutator};
use crate::image::{CELL_HEADER_BYTES, CellKind, CellLayout, Linked};

#[repr(C)]
pub(crate) struct CellHeader {
    pub count: usize,
    /// Bytes of text, elements, live entries, or a delegate's bound slots.
    pub length: usize,
    pub capacity: usize,
    pub(super) layout: Linked<CellLayout>,
    /// Text's hash, or zero; for other cells, the collection that last looked inside.
    pub detail: u32,
    /// The number of its [`Annex`](super::annex::Annex), or zero.
    pub(super) annex: u32,
}

impl CellHeader {
    /// For an empty cell with one count.
    #[inline(always)]
    pub(super) fn new(layout: Linked<CellLayout>, capacity: usize) -> Self {
        Self { count: 1, length: 0, capacity, layout, detail: 0, annex: 0 }
    }
}

const _: () = assert!(size_of::<CellHeader>() <= CELL_HEADER_BYTES);

/// A live cell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct CellRef(NonNull<CellHeader>);

/// Writes a getter for each of these fields of a header.
macro_rules! header_fields {
    ($($field:ident: $ty:ty;)*) => {$(
        #[inline(always)]
        pub fn $field(self) -> $ty {
            // SAFETY: the header is live, and no reference to it is ever held.
            unsafe { (*self.0.as_ptr()).$field }
        }
    )*};
}
pub(super) use header_fields;

impl CellRef {
    /// # Safety
    /// The slot must be of a counted kind, and something must hold a count while this is used.
    #[inline(always)]
    pub unsafe fn from_slot(slot: Slot) -> Option<Self> {
        NonNull::new(ptr::with_exposed_provenance_mut(slot as usize)).map(Self)
    }

    #[inline(always)]
    pub fn to_slot(self) -> Slot {
        self.0.as_ptr().expose_provenance() as Slot
    }

    header_fields! {
        count: usize;
        length: usize;
        capacity: usize;
        layout: Linked<CellLayout>;
        detail: u32;
        annex: u32;
    }

    /// # Safety
    /// It must be the number of counts that are held, and a cell with none must be freed or kept for lending.
    #[inline(always)]
    pub(super) unsafe fn set_count(self, count: usize) {
        // SAFETY: the header is live, and no reference to it is ever held.
        unsafe { (*self.0.as_ptr()).count = count }
    }

    /// # Safety
    /// No script may share the cell. So many elements must be initialised, and own their counts.
    #[inline(always)]
    pub(crate) unsafe fn set_length(self, length: usize) {
        // SAFETY: the header is live, and no reference to it is ever held.
        unsafe { (*self.0.as_ptr()).length = length }
    }

    /// # Safety
    /// The block must end after so many elements.
    #[inline(always)]
    pub(super) unsafe fn set_capacity(self, capacity: usize) {
        // SAFETY: the header is live, and no reference to it is ever held.
        unsafe { (*self.0.as_ptr()).capacity = capacity }
    }

    #[inline(always)]
    pub(super) fn set_detail(self, detail: u32) {
        // SAFETY: the header is live, and no reference to it is ever held.
        unsafe { (*self.0.as_ptr()).detail = detail }
    }

    #[inline(always)]
    pub(super) fn set_annex(self, annex: u32) {
        // SAFETY: the header is live, and no reference to it is ever held.
        unsafe { (*self.0.as_ptr()).annex = annex }
    }

    /// The address `bytes` into the cell.
    #[inline(always)]
    pub fn at<T>(self, bytes: usize) -> *mut T {
        self.0.as_ptr().wrapping_byte_add(bytes).cast()
    }

    /// The address of a byte of text, an element, an entry or a bound slot.
    #[inline(always)]
    pub fn element(self, index: usize) -> *mut Slot {
        self.at(self.layout().start + index * self.layout().stride)
    }

    /// How many rows of slots it has, removed entries included, and the kinds in each row.
    pub(super) fn rows(&self) -> (usize, &[SlotKind]) {
        // SAFETY: a VM keeps each layout for as long as it has a cell with it.
        let layout = unsafe { self.layout().as_ref() };
        match layout.kind {
            CellKind::String | CellKind::Name => (0, &[]),
            CellKind::Array => (self.length(), &layout.slots),
            CellKind::Table => (self.as_table().positions(), &layout.slots),
            CellKind::Delegate => (1, &layout.slots[..self.length()]),
        }
    }

    /// Calls `visit` with each counted slot in some of its rows.
    #[inline]
    pub(super) fn each_counted(self, rows: std::ops::Range<usize>, mut visit: impl FnMut(Slot)) {
        if !self.layout().has_counted {
            return;
        }
        let stride = self.layout().stride;
        let first = self.element(0);
        // Column by column, since most rows have many more slots than counted ones.
        for (slot, _) in self.rows().1.iter().enumerate().filter(|(_, kind)| kind.is_counted()) {
            for row in rows.clone() {
                // SAFETY: the row is in use, and rows with counted slots are not packed.
                visit(unsafe { *first.byte_add(row * stride).add(slot) });
            }
        }
    }
}

/// The length of a string or container.
///
/// # Safety
/// The slot must be of a counted kind.
#[inline(always)]
pub(crate) unsafe fn length_of(slot: Slot) -> usize {
    // SAFETY: the slot is zero or a live cell.
    unsafe { CellRef::from_slot(slot) }.map_or(0, CellRef::length)
}

/// Adds a count, and gives the slot back.
///
/// # Safety
/// The slot must be of a counted kind.
#[inline(always)]
pub(crate) unsafe fn retain(slot: Slot) -> Slot {
    // SAFETY: the slot is a live cell or zero, and the caller holds the new count.
    unsafe {
        if let Some(cell) = CellRef::from_slot(slot) {
            cell.set_count(cell.count() + 1);
        }
    }
    slot
}

/// Copies slots and no counts. Most values are too small to be worth a call of `memcpy`.
///
/// # Safety
/// Both must be that many slots, which are the same or do not overlap.
#[inline(always)]
pub(crate) unsafe fn copy_slots(from: *const Slot, to: *mut Slot, width: usize) {
    // SAFETY: both are that many slots. Volatile, or the optimiser makes the loop such a call.
    let copy = |slot: usize| unsafe { to.add(slot).write(from.add(slot).read_volatile()) };
    for slot in 0..4 {
        if slot == width {
            return;
        }
        copy(slot);
    }
    for slot in 4..width {
        copy(slot);
    }
}

/// The same for zeroes.
///
/// # Safety
/// There must be room for that many slots.
#[inline(always)]
pub(crate) unsafe fn zero_slots(slots: *mut Slot, width: usize) {
    // SAFETY: each write is to one of those slots. Volatile, or the optimiser makes the loop a call
    // of `memset`.
    unsafe {
        for slot in 0..8 {
            if slot == width {
                return;
            }
            slots.add(slot).write_volatile(0);
        }
        slots.add(8).write_bytes(0, width - 8);
    }
}

fn allocation(layout: &CellLayout, capacity: usize) -> Option<Layout> {
    Layout::from_size_align(layout.cost(capacity), SLOT_BYTES).ok()
}

pub(crate) fn refused_by_system(bytes: usize) -> Error {
    error!(FaultKind::OutOfMemory, "the system refused {bytes} bytes")
}

impl Heap {
    /// Gives up a count.
    ///
    /// # Safety
    /// The slot must be of a counted kind, and its count the caller's to give up.
    #[inline(always)]
    pub unsafe fn release(&mut self, slot: Slot) {
        // SAFETY: the slot is a live cell or zero, and one of its counts ends here. After the last, nothing refers to it.
        unsafe {
            if let Some(cell) = CellRef::from_slot(slot) {
                cell.set_count(cell.count() - 1);
                if cell.count() == 0 {
                    self.free(cell);
                }
            }
        }
    }

    /// Puts an owned count into a counted slot, and releases what was there.
    ///
    /// # Safety
    /// `place` must be a counted slot that owns its count, and `value` of its type.
    #[inline(always)]
    pub unsafe fn replace(&mut self, place: *mut Slot, value: Slot) {
        // SAFETY: `place` is a counted slot, and the count that it owned is given up.
        unsafe { self.release(place.replace(value)) }
    }

    /// Copies a value over another.
    ///
    /// # Safety
    /// Both must be values of one type with these kinds, and `place` must own its counts.
    #[inline]
    pub unsafe fn assign(&mut self, place: *mut Slot, value: *const Slot, kinds: &[SlotKind]) {
        if let [kind] = kinds {
            // SAFETY: both are one slot of this kind, and `place` owns its count. The new count is
            // taken before the old is given up.
            return unsafe {
                if kind.is_counted() {
                    self.replace(place, retain(*value))
                } else {
                    *place = *value
                }
            };
        }
        let counted = || (0..kinds.len()).filter(|slot| kinds[*slot].is_counted());
        // SAFETY: both have a slot for each kind, and `place` owns its counts. All are retained
        // first, as `value` may be borrowed from what `place` holds.
        unsafe {
            for slot in counted() {
                _ = retain(*value.add(slot));
            }
            for (slot, kind) in kinds.iter().enumerate() {
                let old = place.add(slot).replace(*value.add(slot));
                if kind.is_counted() {
                    self.release(old);
                }
            }
        }
    }

    /// Releases a value's counts and leaves its slots zero.
    ///
    /// # Safety
    /// `place` must be a value with these kinds that owns its counts.
    #[inline]
    pub unsafe fn clear(&mut self, place: *mut Slot, kinds: &[SlotKind]) {
        for (slot, kind) in kinds.iter().enumerate() {
            // SAFETY: `place` has a slot for each kind, and each counted one owns the count that is
            // given up.
            unsafe {
                let old = place.add(slot).replace(0);
                if kind.is_counted() {
                    self.release(old);
                }
            }
        }
    }

    /// # Safety
    /// The cell's count must have reached zero.
    #[inline(never)]
    pub unsafe fn free(&mut self, cell: CellRef) {
        // SAFETY: the count has reached zero.
        unsafe { self.free_inline(cell) }
    }

    /// # Safety
    /// As for [`free`](Self::free).
    #[inline(always)]
    pub unsafe fn free_inline(&mut self, cell: CellRef) {
        // SAFETY: nothing refers to the cell.
        unsafe {
            if cell.layout().has_counted {
                self.free_with_contents(cell)
            } else {
                self.deallocate(cell)
            }
        }
    }

    #[inline(never)]
    unsafe fn free_with_contents(&mut self, first: CellRef) {
        let mut next = Some(first);
        while let Some(cell) = next {
            cell.each_counted(
                0..cell.rows().0,
                #[inline(always)]
                |slot| {
                    // SAFETY: the dying cell held a count of this one.
                    if let Some(inner) = unsafe { CellRef::from_slot(slot) } {
                        // SAFETY: that count ends here, and a cell with none left is freed in a later round.
                        unsafe { inner.set_count(inner.count() - 1) };
                        match inner.count() {
                            0 if inner.layout().has_counted => self.dying.push(inner),
                            // SAFETY: nothing refers to it, and it has no contents to release.
                            0 => unsafe { self.deallocate(inner) },
                            _ => {}
                        }
                    }
                },
            );
            // SAFETY: nothing refers to the cell, and its contents are released.
            unsafe { self.deallocate(cell) };
            next = self.dying.pop();
        }
    }

    /// # Safety
    /// Nothing may use the cell afterwards. Its contents are forgotten.
    #[inline]
    pub(super) unsafe fn deallocate(&mut self, cell: CellRef) {
        let layout = cell.layout();
        let capacity = cell.capacity();
        // It was allocated, so this cannot overflow.
        let bytes = layout.start + capacity * layout.stride;
        self.bytes -= bytes;
        // SAFETY: the cell's block has this size once its annex is gone, and is not used again.
        unsafe {
            let (block, bytes) = match cell.annex() {
                0 => (cell.0.cast(), bytes),
                _ => self.remove_annex(cell, bytes),
            };
            self.blocks.give_back(block, Layout::from_size_align_unchecked(bytes, SLOT_BYTES));
        }
    }
}

impl CellRef {
    /// Copies one element of whole slots to the end.
    ///
    /// # Safety
    /// The cell must be an unshared array with room, whose elements are not packed. `value` must be one.
    #[inline(always)]
    pub(crate) unsafe fn push_slots(self, value: *const Slot) {
        let layout = self.layout();
        let end = self.element(self.length());
        // SAFETY: the cell has room for the element, and the copy gets its own counts.
        unsafe {
            for (slot, kind) in layout.slots.iter().enumerate() {
                *end.add(slot) =
                    if kind.is_counted() { retain(*value.add(slot)) } else { *value.add(slot) };
            }
            self.set_length(self.length() + 1);
        }
    }

    /// Copies elements or text to the end.
    ///
    /// # Safety
    /// The cell must be an unshared array or string with room; `source` must be such elements.
    #[inline]
    pub(super) unsafe fn append_elements(self, source: *const u8, count: usize) {
        let start = self.length();
        // SAFETY: the cell is unshared and has room, and `source` is so many of its elements, which
        // lie elsewhere. The copies get their own counts.
        unsafe {
            ptr::copy_nonoverlapping(
                source,
                self.element(start).cast(),
                count * self.layout().stride,
            );
            self.set_length(start + count);
            self.each_counted(start..start + count, |slot| _ = retain(slot));
        }
    }
}

impl Heap {
    /// As [`clear`](Self::clear), by the type of each slot.
    ///
    /// # Safety
    /// The slots must be of these types, or zero, and own their counts.
    pub(crate) unsafe fn release_leaves(&mut self, slots: *mut Slot, leaves: &[Type]) {
        for (index, leaf) in leaves.iter().enumerate() {
            // SAFETY: there is a slot for each leaf, and a counted one has a count to give up.
            unsafe {
                let old = slots.add(index).replace(0);
                self.release(if leaf.is_counted() { old } else { 0 });
            }
        }
    }
}

/// An empty cell with one count. The caller initialises a table's or a delegate's head.
#[inline]
pub(super) fn allocate_cell(
    mutator: &mut impl Mutator,
    layout: Linked<CellLayout>,
    capacity: usize,
) -> Result<CellRef> {
    let cost = layout.cost(capacity);
    mutator.reserve(cost)?;
    let memory =
        allocation(&layout, capacity).and_then(|size| mutator.heap_mut().blocks.take(size));
    let header = memory.ok_or_else(|| refused_by_system(cost))?.cast();
    // SAFETY: the memory is fresh, aligned and large enough.
    unsafe { header.write(CellHeader::new(layout, capacity)) };
    mutator.heap_mut().add(cost);
    Ok(CellRef(header))
}

/// A string, an array or a table with nothing in it, exactly this much room, and one count.
pub(crate) fn empty_cell(
    mutator: &mut impl Mutator,
    layout: Linked<CellLayout>,
    capacity: usize,
) -> Result<Slot> {
    assert_ne!(layout.kind, CellKind::Delegate);
    let is_table = layout.kind == CellKind::Table;
    if is_table {
        allocate_table(mutator, layout, capacity).map(|table| *table)
    } else {
        allocate_cell(mutator, layout, capacity)
    }
    .map(CellRef::to_slot)
}

/// As `allocate_cell` for so few bytes after the header, and with the steps paid, if no limit
/// is near.
#[inline(always)]
pub(super) fn allocate_short_cell(
    mutator: &mut impl Mutator,
    layout: Linked<CellLayout>,
    (capacity, bytes): (usize, u8),
    steps: usize,
) -> Option<CellRef> {
    let cost = CELL_HEADER_BYTES + usize::from(bytes);
    if !mutator.heap().has_room_for(cost) || !mutator.can_spend(steps) {
        return None;
    }
    let header = mutator.heap_mut().blocks.take_spare(cost)?.cast();
    // SAFETY: the memory is unused, aligned and large enough.
    unsafe { header.write(CellHeader::new(layout, capacity)) };
    mutator.spend(steps);
    mutator.heap_mut().add(cost);
    Some(CellRef(header))
}

/// As [`allocate_paid_array`](Self::allocate_paid_array), if it is short and no limit is near.
#[inline(always)]
pub(crate) fn allocate_short_array(
    mutator: &mut impl Mutator,
    layout: Linked<CellLayout>,
    length: usize,
) -> Option<CellRef> {
    let bytes = usize::from(u8::try_from(length).ok()?) * layout.stride;
    allocate_short_cell(mutator, layout, (length, bytes.try_into().ok()?), length)
}

/// An empty array with room for so many elements, each paid for with a step.
#[inline(never)]
pub(crate) fn allocate_paid_array(
    mutator: &mut impl Mutator,
    layout: Linked<CellLayout>,
    length: usize,
) -> Result<CellRef> {
    mutator.reserve(layout.cost(length))?;
    mutator.charge(layout.steps(length))?;
    allocate_cell(mutator, layout, length)
}

/// Makes the array or string in a slot unshared, with room for `length`, and gives its cell.
///
/// # Safety
/// `place` must own its count, have this layout, and be rooted.
#[inline]
pub(crate) unsafe fn unshare(
    mutator: &mut impl Mutator,
    place: *mut Slot,
    layout: Linked<CellLayout>,
    length: usize,
) -> Result<CellRef> {
    // SAFETY: `place` is a rooted slot with this layout, and owns its count.
    unsafe {
        match CellRef::from_slot(*place) {
            Some(cell) if cell.count() == 1 && cell.capacity() >= length => Ok(cell),
            old => regrow(mutator, place, old, layout, length),
        }
    }
}

#[inline(never)]
unsafe fn regrow(
    mutator: &mut impl Mutator,
    place: *mut Slot,
    old: Option<CellRef>,
    layout: Linked<CellLayout>,
    length: usize,
) -> Result<CellRef> {
    let kept = old.map_or(0, CellRef::length);
    let mut capacity = length.max(kept);
    if length > kept {
        // Doubling, but never so far that spare room is what breaks the limit.
        let headroom = mutator.heap().limit.saturating_sub(mutator.heap().bytes) / layout.stride;
        capacity = capacity.max(kept + kept.max(4).min(headroom / 2));
    }
    if let Some(cell) = old.filter(|cell| cell.count() == 1) {
        let added = layout.cost(capacity) - layout.cost(cell.capacity());
        mutator.reserve(added)?;
        // SAFETY: `place` is the only reference.
        let cell = unsafe { mutator.heap_mut().without_slack(place, cell)? };
        let sizes = allocation(&layout, cell.capacity()).zip(allocation(&layout, capacity));
        // SAFETY: `place` is the only reference, and a full collection leaves no other.
        let memory = sizes.and_then(|(old, new)| unsafe {
            mutator.heap_mut().blocks.grow(cell.0.cast(), old, new)
        });
        let cell = CellRef(memory.ok_or_else(|| refused_by_system(added))?.cast());
        mutator.heap_mut().add(added);
        // SAFETY: the block now has room for so many, and the count moves with the cell.
        unsafe {
            cell.set_capacity(capacity);
            *place = cell.to_slot();
        }
        return Ok(cell);
    }
    mutator.reserve(layout.cost(capacity))?;
    mutator.charge(if layout.kind == CellKind::Array {
        layout.steps(kept)
    } else {
        text_steps(kept)
    })?;
    let cell = allocate_cell(mutator, layout, capacity)?;
    // SAFETY: both cells have this layout, the new one has room, and the copies get counts.
    unsafe {
        if let Some(old) = old {
            cell.append_elements(old.element(0).cast(), kept);
        }
        mutator.heap_mut().replace(place, cell.to_slot());
    }
    Ok(cell)
}

impl Heap {
    /// Frees what a dying cell of so many bytes has besides, and gives its block with its size.
    ///
    /// # Safety
    /// Nothing may use the cell afterwards.
    #[inline(never)]
    pub(super) unsafe fn remove_annex(
        &mut self,
        cell: CellRef,
        bytes: usize,
    ) -> (NonNull<u8>, usize) {
        if cell.annex() == TABLE_ANNEX {
            let with_index = cell.layout().cost(cell.capacity());
            self.bytes -= with_index - bytes;
            return (cell.0.cast(), with_index);
        }
        let slack = if let Some(Annex::Slack(slack)) = self.annexes.take(cell) { slack } else { 0 };
        // SAFETY: the block begins so far before the header, and so is not null.
        (unsafe { NonNull::new_unchecked(cell.at::<u8>(0).sub(slack)) }, slack + bytes)
    }
}
