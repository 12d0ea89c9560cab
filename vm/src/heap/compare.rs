//! Equality by content, at one step for each element or 8 bytes of text.

use bpvm_model::error::Result;
use bpvm_model::name::{begin_differently, same_name, same_short_bytes};
use bpvm_model::types::{Slot, SlotKind};
use smallvec::SmallVec;

use super::cell::{CellRef, length_of};
use super::text::{text_of, text_steps};
use crate::exec::Machine;
use crate::image::CellKind;

/// Pairs of cells still to compare. A list, since delegates nest without limit.
type Pending = SmallVec<[(CellRef, CellRef); 8]>;

impl Machine {
    /// # Safety
    /// Both must be values of one type, with these kinds.
    pub(crate) unsafe fn equal(
        &mut self,
        left: *const Slot,
        right: *const Slot,
        kinds: &[SlotKind],
    ) -> Result<bool> {
        let mut pending = Pending::new();
        // SAFETY: the caller's promise; cells in the same place of equal types have equal types.
        unsafe {
            let mut is_equal = rows_match(left, right, kinds, &mut pending);
            while is_equal && let Some((left, right)) = pending.pop() {
                is_equal = self.cells_match(left, right, &mut pending)?;
            }
            Ok(is_equal)
        }
    }

    /// Compares a table's keys, which hold no containers.
    ///
    /// # Safety
    /// As for [`equal`](Self::equal).
    #[inline]
    pub(super) unsafe fn same_key(
        &self,
        left: *const Slot,
        right: *const Slot,
        kinds: &[SlotKind],
    ) -> bool {
        kinds.iter().enumerate().all(|(slot, kind)| {
            // SAFETY: the caller's promise, and a key's counted slots are text.
            unsafe {
                let (left, right) = (*left.add(slot), *right.add(slot));
                left == right || kind.is_counted() && self.same_text(left, right)
            }
        })
    }

    #[inline]
    pub(super) unsafe fn same_text(&self, left: Slot, right: Slot) -> bool {
        // SAFETY: the caller gives two strings or two names.
        unsafe {
            let (Some(own), Some(other)) = (CellRef::from_slot(left), CellRef::from_slot(right))
            else {
                return length_of(left | right) == 0;
            };
            if own.layout().kind != CellKind::Name {
                return text_of(left) == text_of(right);
            }
            // Hashes tell most names apart at once, but are not worth making for one comparison.
            let have_hashes = own.detail() != 0 && other.detail() != 0;
            (!have_hashes || own.detail() == other.detail())
                && same_name(text_of(left), text_of(right))
        }
    }

    /// As [`equal`](Self::equal) for two strings or two names, with the steps that this costs.
    ///
    /// # Safety
    /// Both must be of one of those types.
    #[inline(always)]
    pub(crate) unsafe fn compare_text(&self, left: Slot, right: Slot) -> (bool, usize) {
        // SAFETY: both are text, of one kind.
        unsafe {
            let (Some(own), Some(other)) = (CellRef::from_slot(left), CellRef::from_slot(right))
            else {
                return (length_of(left | right) == 0, 0);
            };
            // Two spellings of a name can differ in length.
            if own.length() != other.length() && own.layout().kind != CellKind::Name {
                return (false, 0);
            }
            (
                left == right || self.same_text(left, right),
                text_steps(own.length().max(other.length())),
            )
        }
    }

    unsafe fn cells_match(
        &mut self,
        left: CellRef,
        right: CellRef,
        pending: &mut Pending,
    ) -> Result<bool> {
        let (layout, length) = (left.layout().get(), left.length());
        // SAFETY: the cells are of one type, and past these tests of one length, so their rows pair up.
        unsafe {
            if matches!(layout.kind, CellKind::String | CellKind::Name) {
                let (is_equal, steps) = self.compare_text(left.to_slot(), right.to_slot());
                return self.charge(steps).map(|()| is_equal);
            }
            if length != right.length() {
                return Ok(false);
            }
            self.charge(layout.steps(length))?;
            let mut pair =
                |at: usize, kinds| rows_match(left.element(at), right.element(at), kinds, pending);
            Ok(match layout.kind {
                CellKind::Delegate => left.function() == right.function() && pair(0, left.rows().1),
                CellKind::Array if layout.stride == 1 => left.packed() == right.packed(),
                CellKind::Array => (0..length).all(|index| pair(index, &layout.slots)),
                _ => {
                    for position in left.live_positions() {
                        let Some(found) =
                            self.find_entry(right.to_slot(), left.key_at(position))?
                        else {
                            return Ok(false);
                        };
                        let (ours, theirs) = (left.value_at(position), right.value_at(found));
                        if !rows_match(ours, theirs, layout.value(), pending) {
                            return Ok(false);
                        }
                    }
                    true
                }
            })
        }
    }
}

/// As [`Machine::compare_text`], where that takes no loop and no call.
///
/// # Safety
/// The slots must be two strings or two names.
#[inline(always)]
pub(crate) unsafe fn compare_short_text(left: Slot, right: Slot) -> Option<(bool, usize)> {
    // SAFETY: both are text, which nothing changes meanwhile.
    let (cell, _, own, other) = unsafe {
        (CellRef::from_slot(left)?, CellRef::from_slot(right)?, text_of(left), text_of(right))
    };
    let (own, other) = (own.as_bytes(), other.as_bytes());
    if own.len() == other.len() && same_short_bytes(own, other)? {
        return Some((true, text_steps(own.len())));
    }
    if cell.layout().kind == CellKind::Name {
        return begin_differently(own, other)
            .then(|| (false, text_steps(own.len().max(other.len()))));
    }
    Some((false, if own.len() == other.len() { text_steps(own.len()) } else { 0 }))
}

/// Compares what lies in the slots themselves, and leaves pairs of cells for later.
unsafe fn rows_match(
    left: *const Slot,
    right: *const Slot,
    kinds: &[SlotKind],
    pending: &mut Pending,
) -> bool {
    kinds.iter().enumerate().all(|(slot, kind)| {
        // SAFETY: the caller gives two rows with these kinds.
        unsafe {
            let (left, right) = (*left.add(slot), *right.add(slot));
            match kind {
                SlotKind::Float => f64::from_bits(left) == f64::from_bits(right),
                SlotKind::Bool | SlotKind::Bits | SlotKind::Object => left == right,
                SlotKind::Cell | SlotKind::TracedCell => {
                    match (CellRef::from_slot(left), CellRef::from_slot(right)) {
                        (Some(left), Some(right)) => pending.push((left, right)),
                        (None, None) => {}
                        // Zero equals an empty string or container, but no delegate.
                        (Some(cell), None) | (None, Some(cell)) => {
                            return cell.layout().kind != CellKind::Delegate
                                && length_of(left | right) == 0;
                        }
                    }
                    true
                }
            }
        }
    })
}
