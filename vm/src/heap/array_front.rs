//! Adding and removing near the front of a long array, in amortised constant time.
//!
//! Elements follow their header, so it is the header that moves, by one element. The room that is
//! left before it is the array's slack. The capacity changes with each move, and the slack is not
//! counted, so the heap's tally does not depend on how much there is.

use std::alloc::Layout;

use bpvm_model::error::Result;
use bpvm_model::types::{SLOT_BYTES, Slot};

use super::annex::Annex;
use super::cell::{CellRef, Heap, refused_by_system};
use crate::image::CELL_HEADER_BYTES;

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
        // SAFETY: both functions ask the same.
        if self.slack_of(cell) == 0 { Ok(cell) } else { unsafe { self.relocate(place, cell, 0) } }
    }

    /// Removes the first element, and releases its counts.
    ///
    /// # Safety
    /// `place` must hold the only count of the cell, an array of whole slots that is not empty.
    pub(super) unsafe fn remove_first(&mut self, place: *mut Slot, cell: CellRef) {
        let layout = cell.layout().get();
        let slack = self.slack_of(cell) + layout.stride;
        cell.set_length(cell.length() - 1);
        cell.set_capacity(cell.capacity() - 1);
        self.bytes -= layout.stride;
        // SAFETY: the element owns its counts. Once it is cleared, the header can lie over it, and
        // stays aligned.
        unsafe {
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
        let layout = cell.layout().get();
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
