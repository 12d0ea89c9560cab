//! Strings and names: UTF-8 in a cell, with the hash cached.

use std::hash::{BuildHasher, Hasher};

use super::{CellKind, CellLayout, CellRef};
use crate::error::Result;
use crate::image::Linked;
use crate::machine::Machine;
use crate::name::hash_name;
use crate::types::Slot;

/// The steps that work on this much text costs.
#[inline]
pub(crate) fn text_steps(bytes: usize) -> usize {
    bytes / 8
}

/// # Safety
/// The slot must be a string or a name that is neither freed nor appended to during `'a`.
#[inline]
pub(crate) unsafe fn text_of<'a>(slot: Slot) -> &'a str {
    // SAFETY: the caller's promise. Only whole `str`s are ever copied into a text cell.
    unsafe {
        CellRef::from_slot(slot).map_or("", |cell| {
            str::from_utf8_unchecked(std::slice::from_raw_parts(
                cell.element(0).cast(),
                cell.length(),
            ))
        })
    }
}

impl Machine {
    /// A string or a name, with one count for the caller.
    pub(crate) fn new_text(&mut self, layout: Linked<CellLayout>, text: &str) -> Result<Slot> {
        self.join_text(layout, std::iter::once(text))
    }

    /// Joins pieces into a string or a name with one allocation.
    pub(crate) fn join_text<'a>(
        &mut self,
        layout: Linked<CellLayout>,
        pieces: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<Slot> {
        let length =
            pieces.clone().fold(0, |length: usize, piece| length.saturating_add(piece.len()));
        if length == 0 {
            return Ok(0);
        }
        self.reserve(layout.cost(length))?;
        self.charge(text_steps(length))?;
        let cell = self.allocate_cell(layout, length)?;
        for piece in pieces {
            assert!(piece.len() <= length - cell.length(), "the pieces changed");
            // SAFETY: the cell is new, and has room.
            unsafe { cell.append_elements(piece.as_ptr(), piece.len()) };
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
            let length = super::length_of(*place).saturating_add(text.len());
            let cell = self.unshare(place, self.layouts.string, length)?;
            self.charge(text_steps(text.len()))?;
            cell.append_elements(text.as_ptr(), text.len());
            cell.set_detail(0);
        }
        Ok(())
    }

    /// # Safety
    /// The slot must be a string or a name.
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
            cell.set_detail(hasher.finish() | 1);
        }
        cell.detail()
    }
}
