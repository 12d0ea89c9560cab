//! Maps and sets: entries in insertion order, and a hash index over their positions.
//!
//! An entry is its hash, its key and its value. Removing one zeroes it in place, which keeps the
//! order at O(1); the gaps are closed once they outnumber the entries. Until then, a gap
//! has in place of its hash how many more gaps are known to follow it.
//!
//! The index follows the entries in the same block, and is probed linearly. It is our own so that machine code can probe it too.
#![expect(unsafe_code, reason = "this is the VM's memory")]

use std::ops::Deref;

use bpvm_model::error::Result;
use bpvm_model::types::{Slot, SlotKind};

use super::annex::TABLE_ANNEX;
use super::cell::{CellRef, allocate_cell, length_of, refused_by_system, retain};
use super::text::{comparison_steps, same_text};
use super::{Heap, Mutator};
use crate::image::{
    CELL_HEADER_BYTES, CellKind, CellLayout, INDEX_BYTES_PER_ENTRY, Linked, TABLE_HEAD_BYTES,
};

pub(crate) struct TableHead {
    /// Each bucket is zero, or one more than an entry's position. At least a third of them are zero.
    pub index: *mut u32,
    /// One less than the number of buckets, which is a power of two.
    pub mask: usize,
    /// How many positions have been used, gaps included.
    pub positions: usize,
}

/// The index of a table that has room for nothing. It is never written.
static NO_BUCKETS: u32 = 0;

const _: () = assert!(size_of::<TableHead>() <= TABLE_HEAD_BYTES);

/// Set in every hash, and in no gap. The index uses the lowest bits.
pub(crate) const IN_USE: u64 = 1 << 40;

/// A live cell that is a map or a set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct TableRef(CellRef);

impl Deref for TableRef {
    type Target = CellRef;

    #[inline(always)]
    fn deref(&self) -> &CellRef {
        &self.0
    }
}

impl CellRef {
    /// Panics unless it is a map or a set.
    #[inline(always)]
    pub fn as_table(self) -> TableRef {
        assert!(self.layout().kind == CellKind::Table);
        TableRef(self)
    }
}

impl TableRef {
    /// # Safety
    /// As for [`CellRef::from_slot`], and the slot must be a map or a set.
    #[inline(always)]
    pub unsafe fn from_slot(slot: Slot) -> Option<Self> {
        // SAFETY: a map or a set is counted, and something holds a count of it.
        unsafe { CellRef::from_slot(slot) }.map(Self)
    }

    #[inline(always)]
    fn head(self) -> *mut TableHead {
        debug_assert_eq!(self.layout().kind, CellKind::Table);
        self.at(CELL_HEADER_BYTES)
    }

    pub fn positions(self) -> usize {
        // SAFETY: a table's head is initialised.
        unsafe { (*self.head()).positions }
    }

    fn hash_at(self, position: usize) -> u64 {
        // SAFETY: callers give a position that has been used.
        unsafe { *self.element(position) }
    }

    /// Whether there is an entry at this position of a table.
    pub fn has_entry_at(self, position: usize) -> bool {
        position < self.positions() && self.hash_at(position) & IN_USE != 0
    }

    /// The first position from this one on that holds an entry. Each gap on the way learns where
    /// that is, as in a union-find, so that no run of gaps is walked again and again.
    #[inline]
    pub fn next_entry(self, first: usize) -> Option<usize> {
        let is_gap = |position| position < self.positions() && self.hash_at(position) & IN_USE == 0;
        let mut found = first;
        while is_gap(found) {
            found += 1 + self.hash_at(found) as usize;
        }
        let mut gap = first;
        while gap < found {
            let next = gap + 1 + self.hash_at(gap) as usize;
            // SAFETY: the position is a gap's, and no borrow of a table's entries is ever held.
            unsafe { *self.element(gap) = (found - gap - 1) as u64 };
            gap = next;
        }
        (found < self.positions()).then_some(found)
    }

    /// The positions of a table's entries, in order.
    pub fn live_positions(self) -> impl Iterator<Item = usize> {
        (0..self.positions()).filter(move |position| self.hash_at(*position) & IN_USE != 0)
    }

    pub fn key_at(self, position: usize) -> *mut Slot {
        self.element(position).wrapping_add(1)
    }

    pub fn value_at(self, position: usize) -> *mut Slot {
        self.key_at(position).wrapping_add(self.layout().key_slots)
    }

    /// The bucket of the first position for a hash that `is_wanted`, or else the empty one that ends the search.
    #[inline(always)]
    fn probe(self, hash: u64, mut is_wanted: impl FnMut(usize) -> bool) -> *mut u32 {
        let mut number = hash as usize;
        // SAFETY: the mask keeps each bucket within the index, which has an empty one.
        unsafe {
            let TableHead { index, mask, .. } = *self.head();
            loop {
                let bucket = index.add(number & mask);
                if *bucket == 0 || is_wanted(*bucket as usize - 1) {
                    return bucket;
                }
                number = number.wrapping_add(1);
            }
        }
    }

    /// Takes an entry of an unshared table out of the index. Those that it had pushed further on move back, so that no search ends early.
    unsafe fn unlist(self, position: usize) {
        // SAFETY: the entry is in the index. The mask keeps each bucket within that, and buckets hold only positions of entries.
        unsafe {
            let TableHead { index, mask, .. } = *self.head();
            let mut hole =
                self.probe(self.hash_at(position), |at| at == position).offset_from_unsigned(index);
            let mut next = (hole + 1) & mask;
            while let Some(moved) = (*index.add(next) as usize).checked_sub(1) {
                let from_home = next.wrapping_sub(self.hash_at(moved) as usize) & mask;
                if from_home >= next.wrapping_sub(hole) & mask {
                    *index.add(hole) = *index.add(next);
                    hole = next;
                }
                next = (next + 1) & mask;
            }
            *index.add(hole) = 0;
        }
    }

    /// Takes the next position of an unshared table with room, and gives it a zeroed entry.
    unsafe fn open_entry(self, hash: u64) -> usize {
        let position = self.positions();
        // SAFETY: the table is unshared, and has room at this position. The head and the entries do
        // not overlap.
        unsafe {
            self.element(position).write_bytes(0, self.layout().slots.len());
            *self.element(position) = hash;
            (*self.head()).positions += 1;
            *self.probe(hash, |_| false) = position as u32 + 1;
            self.set_length(self.length() + 1);
        }
        position
    }

    /// Passes over the next position of an unshared table with room.
    pub fn add_gap(self) {
        let position = self.positions();
        assert!(self.count() == 1 && position < self.capacity());
        // SAFETY: the position is within the cell, and zeroes are a gap.
        unsafe {
            self.element(position).write_bytes(0, self.layout().slots.len());
            (*self.head()).positions += 1;
        }
    }

    /// Moves an unshared table's entries down over its gaps.
    unsafe fn close_gaps(self) {
        let mut next = 0;
        // SAFETY: each entry moves, with its counts, to a position that is free by then.
        unsafe {
            for position in self.live_positions() {
                *self.probe(self.hash_at(position), |at| at == position) = next as u32 + 1;
                self.element(position).copy_to(self.element(next), self.layout().slots.len());
                next += 1;
            }
            (*self.head()).positions = next;
        }
    }
}

impl Heap {
    #[inline(always)]
    unsafe fn hash_key(&self, kinds: &[SlotKind], key: *const Slot) -> u64 {
        // SAFETY: the key has a slot for each kind, and its counted slots are text.
        let word = |(slot, kind): (usize, &SlotKind)| unsafe {
            if kind.is_counted() { self.text_hash(*key.add(slot)) } else { *key.add(slot) }
        };
        IN_USE
            | match kinds {
                [kind] if kind.is_counted() => word((0, kind)),
                [kind] => self.hasher.words(std::iter::once(word((0, kind)))),
                _ => self.hasher.words(kinds.iter().enumerate().map(word)),
            }
    }

    /// The slots of a key's value. It counts no steps, so the key's text should be short.
    ///
    /// # Safety
    /// The key must be of the table's key type.
    #[inline(always)]
    pub(crate) unsafe fn find_value(&self, cell: TableRef, key: *const Slot) -> Option<*mut Slot> {
        // SAFETY: the key is of the table's key type.
        let found = unsafe { self.find_hashed(cell, self.hash_key(cell.layout().key(), key), key) };
        found.map(|position| cell.value_at(position))
    }

    /// Adds a key that the table does not have, and gives the slots of its value, which are zero. It counts no steps, and does nothing if the table is shared or full.
    ///
    /// # Safety
    /// As for [`find_value`](Self::find_value).
    #[inline(always)]
    pub(crate) unsafe fn add_missing_key(
        &mut self,
        cell: TableRef,
        key: *const Slot,
    ) -> Option<*mut Slot> {
        if cell.count() != 1 || cell.positions() == cell.capacity() {
            return None;
        }
        // SAFETY: the table is unshared and has room, and the key is of its key type.
        unsafe {
            let position = cell.open_entry(self.hash_key(cell.layout().key(), key));
            self.assign(cell.key_at(position), key, cell.layout().key());
            Some(cell.value_at(position))
        }
    }

    #[inline(always)]
    unsafe fn find_hashed(&self, cell: TableRef, hash: u64, key: *const Slot) -> Option<usize> {
        let layout = cell.layout();
        // SAFETY: the key is of the table's key type, and the index holds only positions of entries.
        unsafe {
            let is_match =
                |at| cell.hash_at(at) == hash && same_key(cell.key_at(at), key, layout.key());
            (*cell.probe(hash, is_match) as usize).checked_sub(1)
        }
    }
}

/// The steps that looking a key up costs.
///
/// # Safety
/// The key must have a slot for each kind, and its counted slots must be text.
#[inline(always)]
pub(crate) unsafe fn key_steps(kinds: &[SlotKind], key: *const Slot) -> usize {
    let texts = kinds.iter().enumerate().filter(|(_, kind)| kind.is_counted());
    // SAFETY: each of these slots is text.
    texts.map(|(slot, _)| comparison_steps(unsafe { length_of(*key.add(slot)) })).sum()
}

#[inline]
unsafe fn hash_key(
    mutator: &mut impl Mutator,
    layout: &CellLayout,
    key: *const Slot,
) -> Result<u64> {
    // SAFETY: the key is of the layout's key type.
    unsafe {
        mutator.charge(key_steps(layout.key(), key))?;
        Ok(mutator.heap().hash_key(layout.key(), key))
    }
}

/// The position of a key's entry.
pub(crate) unsafe fn find_entry(
    mutator: &mut impl Mutator,
    table: Slot,
    key: *const Slot,
) -> Result<Option<usize>> {
    // SAFETY: the slot is a map or a set, and the key is of its key type.
    unsafe {
        let Some(cell) = TableRef::from_slot(table) else { return Ok(None) };
        let hash = hash_key(mutator, &cell.layout(), key)?;
        Ok(mutator.heap().find_hashed(cell, hash, key))
    }
}

pub(super) fn allocate_table(
    mutator: &mut impl Mutator,
    layout: Linked<CellLayout>,
    capacity: usize,
) -> Result<TableRef> {
    mutator.reserve(layout.cost(capacity))?;
    if u32::try_from(capacity).is_err() {
        return Err(refused_by_system(layout.cost(capacity)));
    }
    let cell = TableRef(allocate_cell(mutator, layout, capacity)?);
    let buckets = (capacity * INDEX_BYTES_PER_ENTRY / size_of::<u32>())
        .checked_ilog2()
        .map_or(0, |bits| 1 << bits);
    let index = if buckets == 0 {
        (&raw const NO_BUCKETS).cast_mut()
    } else {
        cell.element(capacity).cast()
    };
    // SAFETY: the cell is new. Its layout has room for the head, and for so many buckets after the entries.
    unsafe {
        index.write_bytes(0, buckets);
        cell.head().write(TableHead { index, mask: buckets.max(1) - 1, positions: 0 });
    }
    cell.set_annex(TABLE_ANNEX);
    Ok(cell)
}

/// Makes a table unshared, with room for `more` entries. Positions may change.
#[inline]
pub(crate) unsafe fn unshare_table(
    mutator: &mut impl Mutator,
    place: *mut Slot,
    layout: Linked<CellLayout>,
    more: usize,
) -> Result<TableRef> {
    // SAFETY: `place` is a rooted slot with a table of this layout, and owns its count.
    unsafe {
        match TableRef::from_slot(*place) {
            Some(it) if it.count() == 1 && it.capacity() - it.positions() >= more => Ok(it),
            old => rebuild_table(mutator, place, old, layout, more),
        }
    }
}

#[inline(never)]
unsafe fn rebuild_table(
    mutator: &mut impl Mutator,
    place: *mut Slot,
    old: Option<TableRef>,
    layout: Linked<CellLayout>,
    more: usize,
) -> Result<TableRef> {
    let length = old.map_or(0, |table| table.length());
    let spare = if more == 0 { 0 } else { more.max(length).max(4) };
    let capacity = length.saturating_add(spare);
    mutator.reserve(layout.cost(capacity))?;
    mutator.charge(layout.steps(length))?;
    let cell = allocate_table(mutator, layout, capacity)?;
    // SAFETY: the new cell has room for every entry, and the copies get their own counts.
    unsafe {
        for (old, position) in
            old.iter().flat_map(|old| old.live_positions().map(move |at| (old, at)))
        {
            let copy = cell.open_entry(old.hash_at(position));
            old.element(position).copy_to(cell.element(copy), layout.slots.len());
        }
        cell.each_counted(0..length, |slot| _ = retain(slot));
        mutator.heap_mut().replace(place, cell.to_slot());
    }
    Ok(cell)
}

/// The value's slots for a key, zero if the key had to be added, and whether it had to.
pub(crate) unsafe fn insert_entry(
    mutator: &mut impl Mutator,
    place: *mut Slot,
    layout: Linked<CellLayout>,
    key: *const Slot,
) -> Result<(*mut Slot, bool)> {
    // SAFETY: `place` is a rooted slot that owns a table of this layout, and the key is of its key
    // type. `unshare_table` makes the room.
    unsafe {
        let hash = hash_key(mutator, &layout, key)?;
        let before = TableRef::from_slot(*place);
        let mut found = before.and_then(|cell| mutator.heap().find_hashed(cell, hash, key));
        let cell = unshare_table(mutator, place, layout, usize::from(found.is_none()))?;
        if found.is_some() && Some(cell) != before {
            found = mutator.heap().find_hashed(cell, hash, key);
        }
        let position = found.unwrap_or_else(|| {
            let position = cell.open_entry(hash);
            mutator.heap_mut().assign(cell.key_at(position), key, layout.key());
            position
        });
        Ok((cell.value_at(position), found.is_none()))
    }
}

/// Removes a key's entry, and says whether there was one.
pub(crate) unsafe fn remove_entry(
    mutator: &mut impl Mutator,
    place: *mut Slot,
    layout: Linked<CellLayout>,
    key: *const Slot,
) -> Result<bool> {
    // SAFETY: `place` is a rooted slot that owns a table of this layout, and the key is of its key
    // type. The table is unshared before it is changed.
    unsafe {
        let hash = hash_key(mutator, &layout, key)?;
        if TableRef::from_slot(*place)
            .and_then(|it| mutator.heap().find_hashed(it, hash, key))
            .is_none()
        {
            return Ok(false);
        }
        let cell = unshare_table(mutator, place, layout, 0)?;
        let Some(position) = mutator.heap().find_hashed(cell, hash, key) else { return Ok(false) };
        cell.unlist(position);
        mutator.heap_mut().clear(cell.element(position), &layout.slots);
        cell.set_length(cell.length() - 1);
        if cell.positions() > 2 * cell.length() + 8 {
            cell.close_gaps();
        }
        Ok(true)
    }
}

/// Compares a table's keys, which hold no containers.
///
/// # Safety
/// Both must be keys of one type, with these kinds.
#[inline]
unsafe fn same_key(left: *const Slot, right: *const Slot, kinds: &[SlotKind]) -> bool {
    kinds.iter().enumerate().all(|(slot, kind)| {
        // SAFETY: both keys have a slot for each kind, and their counted slots are text.
        unsafe {
            let left = *left.add(slot);
            let right = *right.add(slot);
            left == right || kind.is_counted() && same_text(left, right)
        }
    })
}
