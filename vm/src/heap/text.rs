//! Strings and names: UTF-8 in a cell, with the hash cached.

use std::hash::{BuildHasher, Hasher};

use bpvm_model::error::Result;
use bpvm_model::name::hash_name;
use bpvm_model::types::Slot;

use super::cell::{CellRef, length_of};
use crate::exec::Machine;
use crate::exec::abi::TEXT_BYTES_PER_STEP;
use crate::image::{CELL_HEADER_BYTES, CellKind, CellLayout, Linked};

/// The steps that work on this much text costs.
#[inline]
pub(crate) fn text_steps(bytes: usize) -> usize {
    bytes / TEXT_BYTES_PER_STEP
}

/// # Safety
/// The slot must be a string or a name that is neither freed nor appended to during `'a`.
#[inline]
pub(crate) unsafe fn text_of<'a>(slot: Slot) -> &'a str {
    // SAFETY: the caller's promise. Only whole `str`s are ever copied into a text cell.
    unsafe {
        CellRef::from_slot(slot).map_or("", |cell| {
            str::from_utf8_unchecked(std::slice::from_raw_parts(
                cell.at(CELL_HEADER_BYTES),
                cell.length(),
            ))
        })
    }
}

/// Copies text into a cell. Up to 32 bytes take two moves, which may overlap; a call of `memcpy`
/// would cost several times as much.
///
/// # Safety
/// The cell must have room for the text, and nothing else may be using it.
#[inline(always)]
pub(super) unsafe fn fill_with_text(cell: CellRef, text: &str) {
    #[inline(always)]
    unsafe fn copy_ends<const WIDTH: usize>(from: *const u8, to: *mut u8, length: usize) {
        // SAFETY: both have `length` bytes, which is at least `WIDTH`.
        unsafe {
            to.copy_from_nonoverlapping(from, WIDTH);
            to.add(length - WIDTH).copy_from_nonoverlapping(from.add(length - WIDTH), WIDTH);
        }
    }
    let (from, to) = (text.as_ptr(), cell.at::<u8>(CELL_HEADER_BYTES));
    // SAFETY: the cell has room for so many bytes, and does not hold the text already.
    unsafe {
        match text.len() {
            length @ 8..=16 => copy_ends::<8>(from, to, length),
            length @ 17..=32 => copy_ends::<16>(from, to, length),
            length @ 4..8 => copy_ends::<4>(from, to, length),
            length => to.copy_from_nonoverlapping(from, length),
        }
    }
}

impl CellRef {
    /// The cell must be unshared text with room.
    #[inline]
    unsafe fn append_text(self, text: &str) -> Self {
        let end = self.at::<u8>(CELL_HEADER_BYTES + self.length());
        // SAFETY: the caller's promise.
        unsafe { end.copy_from_nonoverlapping(text.as_ptr(), text.len()) };
        self.set_length(self.length() + text.len());
        self
    }
}

impl Machine {
    /// A string or a name, with one count for the caller.
    #[inline]
    pub(crate) fn new_text(&mut self, layout: Linked<CellLayout>, text: &str) -> Result<Slot> {
        if let Some(cell) = self.new_short_text(layout, text) {
            return Ok(cell);
        }
        let cell = self.allocate_text(layout, text.len())?;
        // SAFETY: the cell is new, and has room.
        Ok(cell.map_or(0, |cell| unsafe { cell.append_text(text) }.to_slot()))
    }

    /// The same, if the text is short but not empty, and no limit is near.
    #[inline(always)]
    pub(crate) fn new_short_text(
        &mut self,
        layout: Linked<CellLayout>,
        text: &str,
    ) -> Option<Slot> {
        let bytes = u8::try_from(text.len()).ok().filter(|bytes| *bytes > 0)?;
        let cell = self.allocate_short_cell(layout, (text.len(), bytes), text_steps(text.len()))?;
        cell.set_length(text.len());
        // SAFETY: the cell is new, and has room.
        unsafe { fill_with_text(cell, text) };
        Some(cell.to_slot())
    }

    /// A cell with room for so many bytes, which are paid for. Empty text needs none.
    fn allocate_text(
        &mut self,
        layout: Linked<CellLayout>,
        bytes: usize,
    ) -> Result<Option<CellRef>> {
        if bytes == 0 {
            return Ok(None);
        }
        self.reserve(layout.cost(bytes))?;
        self.charge(text_steps(bytes))?;
        self.allocate_cell(layout, bytes).map(Some)
    }

    /// Joins pieces into a string or a name with one allocation.
    pub(crate) fn join_text<'a>(
        &mut self,
        layout: Linked<CellLayout>,
        pieces: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<Slot> {
        let length =
            pieces.clone().fold(0, |length: usize, piece| length.saturating_add(piece.len()));
        let Some(cell) = self.allocate_text(layout, length)? else { return Ok(0) };
        for piece in pieces {
            assert!(piece.len() <= length - cell.length(), "the pieces changed");
            // SAFETY: the cell is new, and has room.
            unsafe { cell.append_text(piece) };
        }
        Ok(cell.to_slot())
    }

    /// # Safety
    /// `place` must be a rooted string that owns its count, and `text` not borrowed from that count.
    pub(crate) unsafe fn append_text(&mut self, place: *mut Slot, text: &str) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller's promise; `unshare` makes the room.
        unsafe {
            let length = length_of(*place).saturating_add(text.len());
            let cell = self.unshare(place, self.layouts.string, length)?;
            self.charge(text_steps(text.len()))?;
            cell.append_text(text).set_detail(0);
        }
        Ok(())
    }

    /// # Safety
    /// The slot must be a string or a name.
    #[inline]
    pub(super) unsafe fn text_hash(&self, slot: Slot) -> u64 {
        // SAFETY: the caller's promise.
        let (cell, text) = unsafe { (CellRef::from_slot(slot), text_of(slot)) };
        let Some(cell) = cell.filter(|_| !text.is_empty()) else { return 0 };
        if cell.detail() == 0 {
            let mut hasher = self.hasher.build_hasher();
            match cell.layout().kind {
                CellKind::Name => hash_name(text, &mut hasher),
                _ => hasher.write(text.as_bytes()),
            }
            cell.set_detail((hasher.finish() as u32).max(1));
        }
        // A table's index uses both ends of a hash.
        u64::from(cell.detail()) * 0x1_0000_0001
    }
}
