//! Cells for the short strings and names that the host passes to scripts.
//!
//! Such an argument nearly always dies with its call. So a cell of each size is kept for the
//! purpose, outside the heap's tally, and becomes an ordinary one only if the script keeps it.

use std::alloc::Layout;
use std::ptr::NonNull;

use super::blocks::Blocks;
use super::cell::refused_by_system;
use super::{CELL_HEADER_BYTES, CellHeader, CellLayout, CellRef, Heap, text_steps};
use crate::error::Result;
use crate::image::Linked;
use crate::machine::Machine;
use crate::types::{SLOT_BYTES, Slot};

/// For text of up to 64 bytes.
const SIZES: usize = 8;

/// By how many slots the text fills, less one. A cell that is not lent out has a count of zero.
#[derive(Default)]
pub(crate) struct LentTexts([Option<CellRef>; SIZES]);

/// Empty text, which has no cell, wraps to a size that there is not.
#[inline(always)]
fn size_for(bytes: usize) -> usize {
    bytes.wrapping_sub(1) / SLOT_BYTES
}

/// The same block that any other text of this size would have.
fn block_of(size: usize) -> Layout {
    Layout::array::<Slot>(CELL_HEADER_BYTES / SLOT_BYTES + size + 1).expect("the size is small")
}

impl LentTexts {
    /// No call may be under way.
    pub fn give_back(&mut self, blocks: &mut Blocks) {
        for (size, cell) in std::mem::take(&mut self.0).into_iter().enumerate() {
            if let Some(block) = cell.and_then(|cell| NonNull::new(cell.at(0))) {
                // SAFETY: the block was taken with this layout, and is not lent out.
                unsafe { blocks.give_back(block, block_of(size)) };
            }
        }
    }
}

impl Machine {
    /// Text with one count, if it is short and a cell is at hand. That count must be given up
    /// with [`Heap::take_back_text`], and so the text must be a by-value argument.
    #[inline(always)]
    pub(crate) fn lend_text(&mut self, layout: Linked<CellLayout>, text: &str) -> Option<Slot> {
        let (length, steps) = (text.len(), text_steps(text.len()));
        let cell = (*self.heap.lent.0.get(size_for(length))?)?;
        if cell.count() != 0 || !self.has_fuel_for(steps) {
            return None;
        }
        self.fuel -= steps as i64;
        // SAFETY: nothing uses the cell, and it has room for text of this size.
        unsafe {
            cell.at::<CellHeader>(0)
                .write(CellHeader { length, ..CellHeader::new(layout, length) });
            cell.at::<u8>(CELL_HEADER_BYTES).copy_from_nonoverlapping(text.as_ptr(), length);
        }
        Some(cell.to_slot())
    }

    /// Gives text that [`lend_text`](Self::lend_text) has refused, lent if it can be. Whether it is
    /// counted must not depend on which cells happen to be kept, or a restored world would differ.
    pub(crate) fn lend_text_slowly(
        &mut self,
        layout: Linked<CellLayout>,
        text: &str,
    ) -> Result<Slot> {
        let (size, steps) = (size_for(text.len()), text_steps(text.len()));
        if self.heap.lent.0.get(size).is_none_or(|kept| kept.is_some_and(|cell| cell.count() != 0))
        {
            return self.new_text(layout, text);
        }
        self.secure_fuel_for(steps)?;
        if self.heap.lent.0[size].is_none() {
            let block = self
                .heap
                .blocks
                .take(block_of(size))
                .ok_or_else(|| refused_by_system(text.len()))?;
            // SAFETY: the block is new, aligned, and larger than a header.
            unsafe {
                block.cast().write(CellHeader { count: 0, ..CellHeader::new(layout, 0) });
                self.heap.lent.0[size] =
                    CellRef::from_slot(block.as_ptr().expose_provenance() as Slot);
            }
        }
        Ok(self.lend_text(layout, text).expect("there is a cell, and the fuel for it"))
    }
}

impl Heap {
    /// Gives up a count of text that may have been lent.
    ///
    /// # Safety
    /// The slot must be a string or a name, and its count the caller's to give up.
    #[inline(always)]
    pub unsafe fn take_back_text(&mut self, slot: Slot) {
        // SAFETY: text is counted, and the caller has a count of it.
        let Some(cell) = (unsafe { CellRef::from_slot(slot) }) else { return };
        if self.lent.0.get(size_for(cell.length())) == Some(&Some(cell)) && cell.count() == 1 {
            return cell.set_count(0);
        }
        // SAFETY: as above.
        unsafe { self.take_back_any_text(cell) };
    }

    #[inline(never)]
    unsafe fn take_back_any_text(&mut self, cell: CellRef) {
        if let Some(kept) =
            self.lent.0.get_mut(size_for(cell.length())).filter(|kept| **kept == Some(cell))
        {
            *kept = None;
            self.add(CELL_HEADER_BYTES + cell.capacity());
        }
        // SAFETY: the cell is an ordinary one by now, and the caller has a count of it.
        unsafe { self.release(cell.to_slot()) };
    }
}
