//! Counted cells: allocating, sharing, copying on write, and freeing.

use std::alloc::Layout;
use std::ptr;
use std::ptr::NonNull;

use bpvm_model::error::{Error, Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::types::{SLOT_BYTES, Slot, SlotKind, Type};

use super::annex::Annexes;
use super::blocks::Blocks;
use super::lent::LentCells;
use super::text::text_steps;
use crate::exec::Machine;
use crate::image::{CELL_HEADER_BYTES, CellKind, CellLayout, Linked};

#[repr(C)]
pub(crate) struct CellHeader {
    pub count: usize,
    /// Bytes of text, elements, live entries, or a delegate's bound slots.
    pub length: usize,
    pub capacity: usize,
    pub(super) layout: Linked<CellLayout>,
    /// Text's hash, or zero; for other cells, the collection that last looked inside.
    pub(super) detail: u32,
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

const _: () = assert!(size_of::<CellHeader>() == CELL_HEADER_BYTES);

/// A live cell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct CellRef(NonNull<CellHeader>);

macro_rules! header_fields {
    ($($field:ident $(/ $setter:ident)?: $ty:ty;)*) => {$(
        #[inline(always)]
        pub fn $field(self) -> $ty {
            // SAFETY: the cell is live, and no reference to its header is ever held.
            unsafe { (*self.0.as_ptr()).$field }
        }

        $(
            #[inline(always)]
            pub(crate) fn $setter(self, value: $ty) {
                // SAFETY: as for the getter.
                unsafe { (*self.0.as_ptr()).$field = value }
            }
        )?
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
        count / set_count: usize;
        length / set_length: usize;
        capacity / set_capacity: usize;
        layout: Linked<CellLayout>;
        detail / set_detail: u32;
        annex / set_annex: u32;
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
    pub(super) fn rows<'vm>(self) -> (usize, &'vm [SlotKind]) {
        let layout = self.layout().get();
        match layout.kind {
            CellKind::String | CellKind::Name => (0, &[]),
            CellKind::Array => (self.length(), &layout.slots),
            CellKind::Table => (self.positions(), &layout.slots),
            CellKind::Delegate => (1, &layout.slots[..self.length()]),
        }
    }

    /// Calls `visit` with each counted slot in some of its rows.
    #[inline]
    pub(super) fn each_counted(self, rows: std::ops::Range<usize>, mut visit: impl FnMut(Slot)) {
        if !self.layout().has_counted {
            return;
        }
        let kinds = self.rows().1;
        for row in rows {
            for (slot, _) in kinds.iter().enumerate().filter(|(_, kind)| kind.is_counted()) {
                // SAFETY: the row is in use, and rows with counted slots are not packed.
                visit(unsafe { *self.element(row).add(slot) });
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
    // SAFETY: the caller's promise.
    unsafe { CellRef::from_slot(slot) }.map_or(0, CellRef::length)
}

/// Adds a count, and gives the slot back.
///
/// # Safety
/// The slot must be of a counted kind.
#[inline(always)]
pub(crate) unsafe fn retain(slot: Slot) -> Slot {
    // SAFETY: the caller's promise.
    if let Some(cell) = unsafe { CellRef::from_slot(slot) } {
        cell.set_count(cell.count() + 1);
    }
    slot
}

/// Copies slots and no counts. Most values are too small to be worth a call of `memcpy`.
///
/// # Safety
/// Both must be that many slots, which are the same or do not overlap.
#[inline(always)]
pub(crate) unsafe fn copy_slots(from: *const Slot, to: *mut Slot, width: usize) {
    // SAFETY: the caller's promise. Volatile, or the optimiser makes the loop such a call.
    let copy = |slot: usize| unsafe { to.add(slot).write(from.add(slot).read_volatile()) };
    for slot in 0..4 {
        if slot == width {
            return;
        }
        copy(slot);
    }
    (4..width).for_each(copy);
}

/// The same for zeroes.
///
/// # Safety
/// There must be room for that many slots.
#[inline(always)]
pub(crate) unsafe fn zero_slots(slots: *mut Slot, width: usize) {
    // SAFETY: each write is to one of those slots. Volatile, as in `copy_slots`.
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

/// The tally of script memory, and the means to give it back.
#[derive(Default)]
pub(crate) struct Heap {
    /// Bytes in use, objects included.
    pub bytes: usize,
    /// Bytes ever allocated, wrapping. It paces the collector.
    pub allocated: usize,
    /// Up to this size, allocating needs no collection first.
    pub unchecked_bytes: usize,
    pub blocks: Blocks,
    pub lent: LentCells,
    pub(super) annexes: Annexes,
    /// Cells whose count has reached zero. A list, since delegates nest without limit.
    dying: Vec<CellRef>,
}

fn allocation(layout: &CellLayout, capacity: usize) -> Option<Layout> {
    Layout::from_size_align(layout.bytes(capacity), SLOT_BYTES).ok()
}

pub(super) fn refused_by_system(bytes: usize) -> Error {
    error!(FaultKind::OutOfMemory, "the system refused {bytes} bytes")
}

impl Heap {
    #[inline(always)]
    pub fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.allocated = self.allocated.wrapping_add(bytes);
    }

    /// Gives up a count.
    ///
    /// # Safety
    /// The slot must be of a counted kind, and its count the caller's to give up.
    #[inline(always)]
    pub unsafe fn release(&mut self, slot: Slot) {
        // SAFETY: the caller's promise.
        if let Some(cell) = unsafe { CellRef::from_slot(slot) } {
            cell.set_count(cell.count() - 1);
            if cell.count() == 0 {
                // SAFETY: that was the last count.
                unsafe { self.free(cell) }
            }
        }
    }

    /// Puts an owned count into a counted slot, and releases what was there.
    ///
    /// # Safety
    /// `place` must be a counted slot that owns its count, and `value` of its type.
    #[inline(always)]
    pub unsafe fn replace(&mut self, place: *mut Slot, value: Slot) {
        // SAFETY: the caller's promise.
        unsafe { self.release(place.replace(value)) }
    }

    /// Copies a value over another.
    ///
    /// # Safety
    /// Both must be values of one type with these kinds, and `place` must own its counts.
    #[inline]
    pub unsafe fn assign(&mut self, place: *mut Slot, value: *const Slot, kinds: &[SlotKind]) {
        if let [kind] = kinds {
            // SAFETY: the caller's promise.
            return unsafe {
                match kind.is_counted() {
                    true => self.replace(place, retain(*value)),
                    false => *place = *value,
                }
            };
        }
        let counted = || (0..kinds.len()).filter(|slot| kinds[*slot].is_counted());
        // SAFETY: the caller's promise. All are retained first, as `value` may be borrowed
        // from what `place` holds.
        unsafe {
            counted().for_each(|slot| _ = retain(*value.add(slot)));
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
            // SAFETY: the caller's promise.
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
            match cell.layout().has_counted {
                true => self.free_with_contents(cell),
                false => self.deallocate(cell),
            }
        }
    }

    #[inline(never)]
    unsafe fn free_with_contents(&mut self, first: CellRef) {
        let mut next = Some(first);
        while let Some(cell) = next {
            cell.each_counted(0..cell.rows().0, |slot| {
                // SAFETY: the dying cell held a count of this one.
                if let Some(inner) = unsafe { CellRef::from_slot(slot) } {
                    inner.set_count(inner.count() - 1);
                    self.dying.extend((inner.count() == 0).then_some(inner));
                }
            });
            // SAFETY: nothing refers to the cell, and its contents are released.
            unsafe { self.deallocate(cell) };
            next = self.dying.pop();
        }
    }

    /// # Safety
    /// Nothing may use the cell afterwards. Its contents are forgotten.
    #[inline]
    pub(super) unsafe fn deallocate(&mut self, cell: CellRef) {
        let (layout, capacity) = (cell.layout(), cell.capacity());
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

impl Machine {
    /// An empty cell with one count. The caller initialises a table's or a delegate's head.
    #[inline]
    pub(super) fn allocate_cell(
        &mut self,
        layout: Linked<CellLayout>,
        capacity: usize,
    ) -> Result<CellRef> {
        let cost = layout.cost(capacity);
        self.reserve(cost)?;
        let memory = allocation(&layout, capacity).and_then(|size| self.heap.blocks.take(size));
        let header = memory.ok_or_else(|| refused_by_system(cost))?.cast();
        // SAFETY: the memory is fresh, aligned and large enough.
        unsafe { header.write(CellHeader::new(layout, capacity)) };
        self.heap.add(cost);
        Ok(CellRef(header))
    }

    /// A string, an array or a table with nothing in it, exactly this much room, and one count.
    pub(crate) fn empty_cell(
        &mut self,
        layout: Linked<CellLayout>,
        capacity: usize,
    ) -> Result<Slot> {
        assert_ne!(layout.kind, CellKind::Delegate);
        let is_table = layout.kind == CellKind::Table;
        if is_table {
            self.allocate_table(layout, capacity)
        } else {
            self.allocate_cell(layout, capacity)
        }
        .map(CellRef::to_slot)
    }

    /// Releases a value's counts and leaves its slots zero.
    ///
    /// # Safety
    /// `slots` must hold a value of this type, or zeroes, and own its counts.
    pub(crate) unsafe fn clear_value(&mut self, slots: *mut Slot, ty: &Type) {
        // SAFETY: those are the types of the value's slots.
        unsafe { self.release_leaves(slots, self.image().registry.leaves(ty)) };
    }

    /// As [`clear_value`](Self::clear_value), by the type of each slot.
    ///
    /// # Safety
    /// The slots must be of these types, or zero, and own their counts.
    pub(crate) unsafe fn release_leaves(&mut self, slots: *mut Slot, leaves: &[Type]) {
        for (index, leaf) in leaves.iter().enumerate() {
            // SAFETY: there is a slot for each leaf, and a counted one has a count to give up.
            unsafe {
                let old = slots.add(index).replace(0);
                self.heap.release(if leaf.is_counted() { old } else { 0 });
            }
        }
    }

    /// As `allocate_cell` for so few bytes after the header, and with the steps paid, if no limit
    /// is near.
    #[inline(always)]
    pub(super) fn allocate_short_cell(
        &mut self,
        layout: Linked<CellLayout>,
        (capacity, bytes): (usize, u8),
        steps: usize,
    ) -> Option<CellRef> {
        let cost = CELL_HEADER_BYTES + usize::from(bytes);
        let fuel = self.fuel - steps as i64;
        if !self.has_room_for(cost) || fuel < 0 {
            return None;
        }
        let header = self.heap.blocks.take_spare(cost)?.cast();
        // SAFETY: the memory is unused, aligned and large enough.
        unsafe { header.write(CellHeader::new(layout, capacity)) };
        self.fuel = fuel;
        self.heap.add(cost);
        Some(CellRef(header))
    }

    /// As [`allocate_paid_array`](Self::allocate_paid_array), if it is short and no limit is near.
    #[inline(always)]
    pub(crate) fn allocate_short_array(
        &mut self,
        layout: Linked<CellLayout>,
        length: usize,
    ) -> Option<CellRef> {
        let bytes = usize::from(u8::try_from(length).ok()?) * layout.stride;
        self.allocate_short_cell(layout, (length, bytes.try_into().ok()?), length)
    }

    /// An empty array with room for so many elements, each paid for with a step.
    #[inline(never)]
    pub(crate) fn allocate_paid_array(
        &mut self,
        layout: Linked<CellLayout>,
        length: usize,
    ) -> Result<CellRef> {
        self.reserve(layout.cost(length))?;
        self.charge(layout.steps(length))?;
        self.allocate_cell(layout, length)
    }

    /// Makes the array or string in a slot unshared, with room for `length`, and gives its cell.
    ///
    /// # Safety
    /// `place` must own its count, have this layout, and be rooted.
    #[inline]
    pub(crate) unsafe fn unshare(
        &mut self,
        place: *mut Slot,
        layout: Linked<CellLayout>,
        length: usize,
    ) -> Result<CellRef> {
        // SAFETY: the caller's promise.
        unsafe {
            match CellRef::from_slot(*place) {
                Some(cell) if cell.count() == 1 && cell.capacity() >= length => Ok(cell),
                old => self.regrow(place, old, layout, length),
            }
        }
    }

    #[inline(never)]
    unsafe fn regrow(
        &mut self,
        place: *mut Slot,
        old: Option<CellRef>,
        layout: Linked<CellLayout>,
        length: usize,
    ) -> Result<CellRef> {
        let kept = old.map_or(0, CellRef::length);
        let mut capacity = length.max(kept);
        if length > kept {
            // Doubling, but never so far that spare room is what breaks the limit.
            let headroom = self.limits.heap_bytes.saturating_sub(self.heap.bytes) / layout.stride;
            capacity = capacity.max(kept + kept.max(4).min(headroom / 2));
        }
        if let Some(cell) = old.filter(|cell| cell.count() == 1) {
            let added = layout.cost(capacity) - layout.cost(cell.capacity());
            self.reserve(added)?;
            // SAFETY: `place` is the only reference.
            let cell = unsafe { self.heap.without_slack(place, cell)? };
            let sizes = allocation(&layout, cell.capacity()).zip(allocation(&layout, capacity));
            // SAFETY: `place` is the only reference, and a full collection leaves no other.
            let memory = sizes
                .and_then(|(old, new)| unsafe { self.heap.blocks.grow(cell.0.cast(), old, new) });
            let cell = CellRef(memory.ok_or_else(|| refused_by_system(added))?.cast());
            cell.set_capacity(capacity);
            self.heap.add(added);
            // SAFETY: the count moves with the cell.
            unsafe { *place = cell.to_slot() };
            return Ok(cell);
        }
        self.reserve(layout.cost(capacity))?;
        self.charge(if layout.kind == CellKind::Array {
            layout.steps(kept)
        } else {
            text_steps(kept)
        })?;
        let cell = self.allocate_cell(layout, capacity)?;
        // SAFETY: both cells have this layout, the new one has room, and the copies get counts.
        unsafe {
            if let Some(old) = old {
                cell.append_elements(old.element(0).cast(), kept);
            }
            self.heap.replace(place, cell.to_slot());
        }
        Ok(cell)
    }
}

impl CellRef {
    /// Copies elements or text to the end.
    ///
    /// # Safety
    /// The cell must be an unshared array or string with room; `source` must be such elements.
    #[inline]
    pub(super) unsafe fn append_elements(self, source: *const u8, count: usize) {
        let start = self.length();
        // SAFETY: the caller's promise.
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
