//! Strings and names: UTF-8 in a cell, with the hash cached.
//!
//! Most text in a game is a few bytes long, where a call of `memcpy` or `memcmp` costs more than
//! the work. So short text has ways of its own to be copied and compared.
#![expect(unsafe_code, reason = "this is the VM's memory")]

use std::cmp::Ordering;

use bpvm_model::error::Result;
use bpvm_model::name::{compare_names, same_name, same_short_bytes};
use bpvm_model::types::Slot;

use super::cell::{CellRef, allocate_cell, allocate_short_cell, length_of, unshare};
use super::text_index::{LONGEST_UNINDEXED_TEXT, TextIndex};
use super::{EMPTY_TEXT_HASH, Heap, Mutator};
use crate::image::{CELL_HEADER_BYTES, CellKind, CellLayout, Linked};

/// Work on text costs a step for each so many bytes.
const BYTES_OF_TEXT_PER_STEP: usize = 8;

/// Comparing text up to this length, or looking it up, costs no steps. So the fast paths need not count any.
pub(crate) const LONGEST_FREE_TEXT: usize = 63;

/// The steps that work on this much text costs.
#[inline]
pub(crate) fn text_steps(bytes: usize) -> usize {
    bytes / BYTES_OF_TEXT_PER_STEP
}

/// The steps that comparing or looking up this much text costs.
#[inline]
pub(super) fn comparison_steps(bytes: usize) -> usize {
    if bytes <= LONGEST_FREE_TEXT { 0 } else { text_steps(bytes) }
}

/// # Safety
/// The slot must be a string or a name that is neither freed nor appended to during `'a`.
#[inline]
pub(crate) unsafe fn text_of<'a>(slot: Slot) -> &'a str {
    // SAFETY: the slot is zero or a text cell, which stays as it is during `'a`. Only whole `str`s
    // are ever copied into one.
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
    let from = text.as_ptr();
    let to = cell.at::<u8>(CELL_HEADER_BYTES);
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
        // SAFETY: the cell is unshared text with room, and the text lies elsewhere.
        unsafe {
            end.copy_from_nonoverlapping(text.as_ptr(), text.len());
            self.set_length(self.length() + text.len());
        }
        self
    }
}

impl Heap {
    /// # Safety
    /// The slot must be a string or a name.
    #[inline(always)]
    pub(crate) unsafe fn text_hash(&self, slot: Slot) -> u64 {
        // SAFETY: the slot is a string or a name.
        match unsafe { CellRef::from_slot(slot) } {
            None => EMPTY_TEXT_HASH,
            Some(cell) if cell.detail() != 0 => cell.detail(),
            // SAFETY: nothing changes the text meanwhile.
            Some(cell) => self.remember_hash(cell, unsafe { text_of(slot) }),
        }
        .into()
    }

    #[inline(never)]
    fn remember_hash(&self, cell: CellRef, text: &str) -> u32 {
        cell.set_detail(self.hasher.text(text, cell.layout().kind == CellKind::Name));
        cell.detail()
    }

    /// Whether two names are equal. It leaves short ones with their hashes, which tell most apart at once.
    ///
    /// # Safety
    /// Both must be names.
    #[inline(always)]
    pub(crate) unsafe fn same_name_by_hash(&self, left: Slot, right: Slot) -> bool {
        // SAFETY: both are names.
        unsafe {
            let [own, other] = [left, right]
                .map(|it| CellRef::from_slot(it).map_or(EMPTY_TEXT_HASH, CellRef::detail));
            if own != other && own != 0 && other != 0 {
                return false;
            }
            left == right
                || same_short_bytes(text_of(left).as_bytes(), text_of(right).as_bytes())
                    == Some(true)
                || self.same_name_slowly(left, right)
        }
    }

    #[inline(never)]
    unsafe fn same_name_slowly(&self, left: Slot, right: Slot) -> bool {
        // SAFETY: both are text, of one kind.
        unsafe {
            // What the host lends for one call would not repay its hash.
            let is_passing = |it| {
                CellRef::from_slot(it).is_some_and(|cell| {
                    cell.length() > LONGEST_FREE_TEXT || self.lent.has_text(cell)
                })
            };
            (is_passing(left) || is_passing(right) || self.text_hash(left) == self.text_hash(right))
                && same_text(left, right)
        }
    }
}

/// A string or a name, with one count for the caller.
#[inline]
pub(crate) fn new_text(
    mutator: &mut impl Mutator,
    layout: Linked<CellLayout>,
    text: &str,
) -> Result<Slot> {
    if let Some(cell) = new_short_text(mutator, layout, text) {
        return Ok(cell);
    }
    let cell = allocate_text(mutator, layout, text.len())?;
    // SAFETY: the cell is new, and has room.
    Ok(cell.map_or(0, |cell| unsafe { cell.append_text(text) }.to_slot()))
}

/// The same, if the text is short but not empty, and no limit is near.
#[inline(always)]
pub(crate) fn new_short_text(
    mutator: &mut impl Mutator,
    layout: Linked<CellLayout>,
    text: &str,
) -> Option<Slot> {
    let bytes = u8::try_from(text.len()).ok().filter(|bytes| *bytes > 0)?;
    let cell = allocate_short_cell(mutator, layout, (text.len(), bytes), text_steps(text.len()))?;
    // SAFETY: the cell is new, and has room.
    unsafe {
        cell.set_length(text.len());
        fill_with_text(cell, text);
    }
    Some(cell.to_slot())
}

/// A cell with room for so many bytes, which are paid for. Empty text needs none.
fn allocate_text(
    mutator: &mut impl Mutator,
    layout: Linked<CellLayout>,
    bytes: usize,
) -> Result<Option<CellRef>> {
    if bytes == 0 {
        return Ok(None);
    }
    mutator.reserve(layout.cost(bytes))?;
    mutator.charge(text_steps(bytes))?;
    allocate_cell(mutator, layout, bytes).map(Some)
}

/// Joins pieces into a string or a name with one allocation.
pub(crate) fn join_text<'a>(
    mutator: &mut impl Mutator,
    layout: Linked<CellLayout>,
    pieces: impl Iterator<Item = &'a str> + Clone,
) -> Result<Slot> {
    let length = pieces.clone().fold(0, |length: usize, piece| length.saturating_add(piece.len()));
    let Some(cell) = allocate_text(mutator, layout, length)? else { return Ok(0) };
    for piece in pieces {
        assert!(piece.len() <= length - cell.length(), "the pieces changed");
        // SAFETY: the cell is new, and has room.
        unsafe { cell.append_text(piece) };
    }
    Ok(cell.to_slot())
}

/// # Safety
/// `place` must be a rooted string that owns its count, and `text` not borrowed from that count.
pub(crate) unsafe fn append_text(
    mutator: &mut impl Mutator,
    place: *mut Slot,
    text: &str,
) -> Result<()> {
    if text.is_empty() {
        return Ok(());
    }
    // SAFETY: `place` is a rooted string that owns its count, and the text is not borrowed from
    // that. `unshare` makes the room.
    unsafe {
        let length = length_of(*place).saturating_add(text.len());
        let cell = unshare(mutator, place, mutator.heap().layouts.string, length)?;
        mutator.charge(text_steps(text.len()))?;
        cell.append_text(text).set_detail(0);
    }
    Ok(())
}

/// # Safety
/// Both must be strings, or both names.
#[inline]
pub(crate) unsafe fn same_text(left: Slot, right: Slot) -> bool {
    // SAFETY: both are text, which nothing changes meanwhile.
    let (cell, own, other) = unsafe { (CellRef::from_slot(left), text_of(left), text_of(right)) };
    match cell.map(|cell| cell.layout().kind) {
        Some(CellKind::Name) => {
            same_short_bytes(own.as_bytes(), other.as_bytes()) == Some(true)
                || same_name(own, other)
        }
        _ => same_short_bytes(own.as_bytes(), other.as_bytes()).unwrap_or_else(|| own == other),
    }
}

/// Whether two strings or two names are equal, and the steps that comparing them costs.
///
/// # Safety
/// Both must be of one of those types.
#[inline(always)]
pub(crate) unsafe fn compare_text(left: Slot, right: Slot) -> (bool, usize) {
    // SAFETY: both are text, of one kind.
    unsafe {
        // Two spellings of a name can differ in length.
        let is_name = CellRef::from_slot(left).is_some_and(|it| it.layout().kind == CellKind::Name);
        if left == right || !is_name && length_of(left) != length_of(right) {
            return (left == right, 0);
        }
        (same_text(left, right), comparison_steps(length_of(left).min(length_of(right))))
    }
}

/// # Safety
/// The slots must be two strings or two names.
pub(crate) unsafe fn order_text(
    mutator: &mut impl Mutator,
    left: Slot,
    right: Slot,
) -> Result<Ordering> {
    // SAFETY: the slots are two strings or two names, and counting steps changes neither.
    unsafe {
        mutator.charge(comparison_steps(length_of(left).min(length_of(right))))?;
        let is_name = CellRef::from_slot(left).is_some_and(|it| it.layout().kind == CellKind::Name);
        let left = text_of(left);
        let right = text_of(right);
        Ok(if is_name { compare_names(left, right) } else { left.cmp(right) })
    }
}

impl Heap {
    /// A long string's index, which stays where it is until the string is changed or freed.
    ///
    /// # Safety
    /// The slot must be a live string.
    #[inline(always)]
    pub unsafe fn text_index(&mut self, string: Slot) -> Option<&TextIndex> {
        // SAFETY: a string is counted, and nothing changes it meanwhile.
        let (cell, text) = unsafe { (CellRef::from_slot(string)?, text_of(string)) };
        if text.len() <= LONGEST_UNINDEXED_TEXT {
            None
        } else {
            self.index_of_long_text(cell, text)
        }
    }
}

/// A buffer on the stack in which short text is put together.
pub(crate) struct ShortText {
    bytes: [u8; 96],
    length: usize,
}

impl ShortText {
    #[inline(always)]
    pub fn new() -> Self {
        Self { bytes: [0; _], length: 0 }
    }

    /// `None` if the text does not fit.
    #[inline(always)]
    pub fn push(&mut self, text: &str) -> Option<()> {
        copy_text(text, self.bytes.get_mut(self.length..self.length + text.len())?);
        self.length += text.len();
        Some(())
    }

    #[inline(always)]
    pub fn as_str(&self) -> &str {
        // SAFETY: only whole `str`s have been copied into these bytes.
        unsafe { str::from_utf8_unchecked(&self.bytes[..self.length]) }
    }
}

/// Copies short text as two words that may overlap, which beats a call of `memcpy`.
#[inline(always)]
fn copy_text(text: &str, to: &mut [u8]) {
    let from = text.as_bytes();
    // Through integers, or the optimiser merges these copies into one such call.
    macro_rules! both_ends {
        ($word:ident) => {
            if let (Some(first), Some(last)) = (from.first_chunk(), from.last_chunk()) {
                let [first, last] = [first, last].map(|it| $word::from_ne_bytes(*it).to_ne_bytes());
                if let Some(start) = to.first_chunk_mut() {
                    *start = first;
                }
                if let Some(end) = to.last_chunk_mut() {
                    *end = last;
                }
                return;
            }
        };
    }
    if from.len() > 16 {
        return to.copy_from_slice(from);
    }
    both_ends!(u64);
    both_ends!(u32);
    both_ends!(u16);
    both_ends!(u8);
}
