//! The memory behind cells, objects and waits: the system's, with small blocks and the cells of arguments
//! kept by size for reuse. Each block is an allocation of its own, so no pattern of use can strand a page.
#![expect(unsafe_code, reason = "this is the VM's memory")]

use std::alloc;
use std::alloc::Layout;
use std::ptr::NonNull;

use bpvm_model::error::Result;
use bpvm_model::types::{SLOT_BYTES, Slot};

use super::cell::{CellHeader, CellRef, allocate_paid_array, refused_by_system};
use super::text::{fill_with_text, new_text, text_steps};
use super::{Heap, Mutator};
use crate::image::{CELL_HEADER_BYTES, CellLayout, Linked};

const GRAIN: usize = 8;
const CLASSES: usize = 64;

/// The first word of a spare block points to the next.
type Block = Option<NonNull<u8>>;

pub(crate) struct Blocks {
    spare: [Block; CLASSES],
    spare_bytes: usize,
    /// Beyond this, blocks go back to the system.
    most_spare_bytes: usize,
}

impl Default for Blocks {
    fn default() -> Self {
        let mut blocks = Self { spare: [None; CLASSES], spare_bytes: 0, most_spare_bytes: 0 };
        blocks.expect_churn(0);
        blocks
    }
}

/// How many grains a small layout fills. Any other has a class that no list has.
#[inline(always)]
fn class_of(layout: Layout) -> usize {
    if layout.align() > GRAIN { CLASSES } else { layout.size().wrapping_add(GRAIN - 1) / GRAIN }
}

/// What the system is asked for.
fn rounded(layout: Layout) -> Layout {
    let small = Layout::from_size_align(class_of(layout).max(1) * GRAIN, GRAIN).ok();
    small.filter(|_| class_of(layout) < CLASSES).unwrap_or(layout)
}

/// # Safety
/// As for [`Blocks::give_back`].
#[inline(never)]
unsafe fn give_to_system(block: NonNull<u8>, layout: Layout) {
    // SAFETY: the system was asked for the rounded layout.
    unsafe { alloc::dealloc(block.as_ptr(), rounded(layout)) }
}

impl Blocks {
    /// Keeps about as much as will be allocated before the next collection, within bounds.
    pub fn expect_churn(&mut self, bytes: usize) {
        // A sanitizer can only see a use after free if the block has gone back.
        self.most_spare_bytes = if cfg!(fuzzing) { 0 } else { bytes.clamp(1 << 20, 32 << 20) };
    }

    /// Uninitialised memory; `None` if the system refuses it. The size must not be zero.
    #[inline(always)]
    pub fn take(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: the rounded size is not zero.
        self.take_of_class(class_of(layout))
            .or_else(|| NonNull::new(unsafe { alloc::alloc(rounded(layout)) }))
    }

    /// As [`take`](Self::take) for so many bytes of slots, if a spare block has that size.
    #[inline(always)]
    pub fn take_spare(&mut self, bytes: usize) -> Option<NonNull<u8>> {
        self.take_of_class(bytes.wrapping_add(GRAIN - 1) / GRAIN)
    }

    #[inline(always)]
    fn take_of_class(&mut self, class: usize) -> Option<NonNull<u8>> {
        let first = self.spare.get_mut(class)?;
        let block = (*first)?;
        // SAFETY: a spare block is ours, and holds its link.
        *first = unsafe { block.cast::<Block>().read() };
        self.spare_bytes -= class * GRAIN;
        Some(block)
    }

    /// # Safety
    /// The block must have come from here with this layout, and nothing may use it afterwards.
    #[inline(always)]
    pub unsafe fn give_back(&mut self, block: NonNull<u8>, layout: Layout) {
        let class = class_of(layout);
        // SAFETY: the block came from here with this layout, and nothing uses it any more. One with
        // a class has room for a link.
        unsafe {
            match self.spare.get_mut(class) {
                Some(first) if self.spare_bytes < self.most_spare_bytes => {
                    block.cast::<Block>().write(first.replace(block));
                    self.spare_bytes += class * GRAIN;
                }
                _ => give_to_system(block, layout),
            }
        }
    }

    /// Moves a block's contents to a larger one. If that is refused, the old one stays.
    ///
    /// # Safety
    /// As for [`give_back`](Self::give_back); the layouts must have the same alignment.
    pub unsafe fn grow(&mut self, block: NonNull<u8>, old: Layout, new: Layout) -> Block {
        // SAFETY: the block came from here with the old layout, and the new one is larger and
        // aligned the same.
        unsafe {
            if class_of(old) >= CLASSES {
                return NonNull::new(alloc::realloc(block.as_ptr(), old, new.size()));
            }
            let larger = self.take(new)?;
            larger.copy_from_nonoverlapping(block, old.size());
            self.give_back(block, old);
            Some(larger)
        }
    }

    /// Gives every spare block back to the system.
    pub fn release_spare(&mut self) {
        for (class, first) in self.spare.iter_mut().enumerate() {
            while let Some(block) = *first {
                // SAFETY: a spare block is ours, holds its link, and has its class's layout.
                unsafe {
                    *first = block.cast::<Block>().read();
                    let layout = Layout::from_size_align_unchecked(class * GRAIN, GRAIN);
                    alloc::dealloc(block.as_ptr(), layout);
                }
            }
        }
        self.spare_bytes = 0;
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        self.release_spare();
    }
}

/// Cells for the short strings, names and arrays of numbers that the host passes to scripts. Such an argument nearly always dies
/// with its call. So a cell of each size is kept outside the heap's tally, and becomes an ordinary one only if the script keeps it.
///
/// Each is listed by how many slots its contents fill, less one. A cell that is not lent out has a
/// count of zero.
#[derive(Default)]
pub(crate) struct LentCells {
    /// Text this short never gets an annex.
    texts: [Option<CellRef>; 8],
    /// Elements this narrow cost one step each.
    arrays: [Option<CellRef>; 24],
}

/// Which of the two lists a cell is lent from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lent {
    Text,
    /// Its elements are bools, numbers, enums, or structs of those.
    Array,
}

/// An empty value, which has no cell, wraps to a size that there is not.
#[inline(always)]
fn size_for(bytes: usize) -> usize {
    bytes.wrapping_sub(1) / SLOT_BYTES
}

/// The same block that any other cell of this size would have.
fn block_of(size: usize) -> Layout {
    Layout::array::<Slot>(CELL_HEADER_BYTES / SLOT_BYTES + size + 1).expect("the size is small")
}

impl LentCells {
    /// Where the cell for so many bytes is kept, unless they are none or too many.
    #[inline(always)]
    fn place(&mut self, lent: Lent, bytes: usize) -> Option<&mut Option<CellRef>> {
        match lent {
            Lent::Text => self.texts.get_mut(size_for(bytes)),
            Lent::Array => self.arrays.get_mut(size_for(bytes)),
        }
    }

    pub fn has_text(&self, cell: CellRef) -> bool {
        self.texts.get(size_for(cell.length())) == Some(&Some(cell))
    }

    /// No call may be under way.
    pub fn give_back(&mut self, blocks: &mut Blocks) {
        let Self { texts, arrays } = std::mem::take(self);
        for (size, cell) in texts.into_iter().enumerate().chain(arrays.into_iter().enumerate()) {
            if let Some(block) = cell.and_then(|cell| NonNull::new(cell.at(0))) {
                // SAFETY: the block was taken with this layout, and is not lent out.
                unsafe { blocks.give_back(block, block_of(size)) };
            }
        }
    }
}

impl Heap {
    /// Gives up a count of a cell that may have been lent from this list.
    ///
    /// # Safety
    /// The slot must be of a counted kind, and its count the caller's to give up.
    #[inline(always)]
    pub unsafe fn take_back(&mut self, lent: Lent, slot: Slot) {
        // SAFETY: the slot is counted, and the caller has a count of it.
        let Some(cell) = (unsafe { CellRef::from_slot(slot) }) else { return };
        let stride = if lent == Lent::Text { 1 } else { cell.layout().stride };
        let bytes = cell.capacity() * stride;
        if self.lent.place(lent, bytes).is_some_and(|kept| *kept == Some(cell)) && cell.count() == 1
        {
            // SAFETY: the caller's count was the only one, and a kept cell with none is not lent out.
            return unsafe { cell.set_count(0) };
        }
        // SAFETY: the caller has a count of the cell.
        unsafe { self.take_back_any(lent, cell, bytes) };
    }

    #[inline(never)]
    unsafe fn take_back_any(&mut self, lent: Lent, cell: CellRef, bytes: usize) {
        if let Some(kept) = self.lent.place(lent, bytes).filter(|kept| **kept == Some(cell)) {
            *kept = None;
            self.add(CELL_HEADER_BYTES + bytes);
        }
        // SAFETY: the cell is an ordinary one by now, and the caller has a count of it.
        unsafe { self.release(cell.to_slot()) };
    }
}

/// A kept cell with one count, and with its steps paid, if one is at hand. Its contents have
/// yet to be written.
#[inline(always)]
fn lend_cell(
    mutator: &mut impl Mutator,
    lent: Lent,
    layout: Linked<CellLayout>,
    length: usize,
    bytes: usize,
) -> Option<CellRef> {
    let cell = (*mutator.heap_mut().lent.place(lent, bytes)?)?;
    let steps = if lent == Lent::Text { text_steps(length) } else { length };
    if cell.count() != 0 || !mutator.can_spend(steps) {
        return None;
    }
    mutator.spend(steps);
    let header = CellHeader { length, ..CellHeader::new(layout, length) };
    // SAFETY: the cell is not lent out, so nothing uses it.
    unsafe { cell.at::<CellHeader>(0).write(header) };
    Some(cell)
}

/// Sees to it that `lend_cell` succeeds, unless the cell of this size is lent out or there is
/// no such size. Whether an argument is counted must not depend on which cells happen to be
/// kept, or a restored world would differ.
fn prepare_to_lend_cell(
    mutator: &mut impl Mutator,
    lent: Lent,
    bytes: usize,
    steps: usize,
) -> Result<()> {
    let Some(&mut kept) = mutator.heap_mut().lent.place(lent, bytes) else { return Ok(()) };
    if kept.is_some_and(|cell| cell.count() != 0) {
        return Ok(());
    }
    mutator.prepare_to_spend(steps)?;
    let heap = mutator.heap_mut();
    if let Some(place @ None) = heap.lent.place(lent, bytes) {
        let block = heap.blocks.take(block_of(size_for(bytes)));
        let block = block.ok_or_else(|| refused_by_system(bytes))?;
        let header = CellHeader { count: 0, ..CellHeader::new(heap.layouts.string, 0) };
        // SAFETY: the block is new, aligned, and larger than a header.
        unsafe {
            block.cast().write(header);
            *place = CellRef::from_slot(block.as_ptr().expose_provenance() as Slot);
        }
    }
    Ok(())
}

/// Text with one count, if it is short and a cell is at hand. That count must be given up
/// with [`Heap::take_back`], and so the text must be a by-value argument.
#[inline(always)]
pub(crate) fn lend_text(
    mutator: &mut impl Mutator,
    layout: Linked<CellLayout>,
    text: &str,
) -> Option<Slot> {
    let cell = lend_cell(mutator, Lent::Text, layout, text.len(), text.len())?;
    // SAFETY: the cell has just been lent, and has room for text of this size.
    unsafe { fill_with_text(cell, text) };
    Some(cell.to_slot())
}

/// Gives text that [`lend_text`] has refused, lent if it can be.
pub(crate) fn lend_text_slowly(
    mutator: &mut impl Mutator,
    layout: Linked<CellLayout>,
    text: &str,
) -> Result<Slot> {
    prepare_to_lend_cell(mutator, Lent::Text, text.len(), text_steps(text.len()))?;
    lend_text(mutator, layout, text).map_or_else(|| new_text(mutator, layout, text), Ok)
}

/// The same for an array whose elements fill so many bytes, and have yet to be written.
#[inline(always)]
pub(crate) fn lend_array(
    mutator: &mut impl Mutator,
    layout: Linked<CellLayout>,
    length: usize,
    bytes: usize,
) -> Option<CellRef> {
    lend_cell(mutator, Lent::Array, layout, length, bytes)
}

/// Gives an array that [`lend_array`] has refused, lent if it can be.
pub(crate) fn lend_array_slowly(
    mutator: &mut impl Mutator,
    layout: Linked<CellLayout>,
    length: usize,
) -> Result<CellRef> {
    let bytes = length.saturating_mul(layout.stride);
    prepare_to_lend_cell(mutator, Lent::Array, bytes, length)?;
    let lent = lend_array(mutator, layout, length, bytes);
    lent.map_or_else(|| allocate_paid_array(mutator, layout, length), Ok)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_reused_by_size_and_only_so_many_are_kept() {
        let mut blocks = Blocks::default();
        let bytes = |size| Layout::array::<u8>(size).unwrap();
        let many: Vec<_> = (0..50_000).map(|_| blocks.take(bytes(41)).unwrap()).collect();
        // SAFETY: each is given back once, with its own layout.
        unsafe {
            for block in &many {
                blocks.give_back(*block, bytes(41));
            }
            assert_eq!(blocks.spare_bytes, blocks.most_spare_bytes.next_multiple_of(48));
            let reused = blocks.take(bytes(48)).unwrap();
            assert_eq!(reused, many[blocks.spare_bytes / 48]);
            reused.write_bytes(7, 48);
            let grown = blocks.grow(reused, bytes(48), bytes(5000)).unwrap();
            assert_eq!(grown.add(47).read(), 7);
            blocks.give_back(grown, bytes(5000));
        }
        blocks.release_spare();
        assert_eq!(blocks.spare, [None; CLASSES]);
    }
}
