//! Maps and sets: entries in insertion order, and a hash index over their positions.
//!
//! An entry is its hash, its key and its value. Removing one zeroes it in place, which keeps the
//! order at O(1); the gaps are closed once they outnumber the entries. Until then, a gap
//! has in place of its hash how many more gaps are known to follow it.
#![expect(unsafe_code, reason = "this is the VM's memory")]

use std::hash::{BuildHasher, Hasher};
use std::ops::Deref;

use bpvm_model::error::Result;
use bpvm_model::types::{Slot, SlotKind};
use hashbrown::HashTable;

use super::annex::TABLE_ANNEX;
use super::cell::{CellRef, allocate_cell, length_of, refused_by_system, retain};
use super::text::{same_text, text_steps};
use super::{Heap, Mutator};
use crate::image::{CELL_HEADER_BYTES, CellKind, CellLayout, Linked, TABLE_HEAD_BYTES};

pub(super) struct TableHead {
    index: HashTable<u32>,
    /// How many positions have been used, gaps included.
    positions: usize,
}

const _: () = assert!(size_of::<TableHead>() <= TABLE_HEAD_BYTES);

/// Set in every hash, and in no gap. The index uses the lowest and the highest bits.
const IN_USE: u64 = 1 << 40;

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
    pub(super) fn head(self) -> *mut TableHead {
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

    /// Takes the next position of an unshared table with room, and gives it a zeroed entry.
    unsafe fn open_entry(self, hash: u64) -> usize {
        let position = self.positions();
        // SAFETY: the table is unshared, and has room at this position. The head and the entries do
        // not overlap.
        unsafe {
            self.element(position).write_bytes(0, self.layout().slots.len());
            *self.element(position) = hash;
            let head = &mut *self.head();
            head.positions += 1;
            head.index.insert_unique(hash, position as u32, |at| *self.element(*at as usize));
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
                let index = &mut (*self.head()).index;
                if let Some(at) =
                    index.find_mut(self.hash_at(position), |at| *at == position as u32)
                {
                    *at = next as u32;
                }
                self.element(position).copy_to(self.element(next), self.layout().slots.len());
                next += 1;
            }
            (*self.head()).positions = next;
        }
    }
}

impl Heap {
    /// The hash of a key that is one slot.
    #[inline(always)]
    unsafe fn hash_slot(&self, key: Slot, kind: SlotKind) -> u64 {
        if kind.is_counted() {
            // SAFETY: the key is of this kind, and a key's counted slots are text.
            return IN_USE | unsafe { self.text_hash(key) };
        }
        IN_USE | self.hasher.hash_one(key)
    }

    /// The value's slots for a key that is one slot. The caller counts the steps for its text.
    #[inline(always)]
    pub(crate) unsafe fn find_value(&self, cell: TableRef, key: Slot) -> Option<*mut Slot> {
        let layout = &*cell.layout();
        // SAFETY: the key is of the table's key type. The index holds only positions of entries,
        // each of which is its hash, its key and its value.
        unsafe {
            let kind = *layout.slots.get(1)?;
            let entries = cell.at::<Slot>(layout.start);
            let hash = self.hash_slot(key, kind);
            let width = layout.slots.len();
            let entry_at = |at: &u32| entries.add(*at as usize * width);
            let is_same = |entry: *mut Slot| {
                *entry.add(1) == key
                    || kind.is_counted() && *entry == hash && same_text(*entry.add(1), key)
            };
            let found = (*cell.head()).index.find(hash, |at| is_same(entry_at(at)));
            found.map(|at| entry_at(at).add(2))
        }
    }

    #[inline]
    unsafe fn find_hashed(&self, cell: TableRef, hash: u64, key: *const Slot) -> Option<usize> {
        let layout = cell.layout();
        let kinds = layout.key();
        // SAFETY: the key is of the table's key type, and the index holds only positions of
        // entries.
        unsafe {
            let is_match = |at: &u32| {
                cell.hash_at(*at as usize) == hash
                    && same_key(cell.key_at(*at as usize), key, kinds)
            };
            (*cell.head()).index.find(hash, is_match).map(|at| *at as usize)
        }
    }
}

#[inline]
unsafe fn hash_key(
    mutator: &mut impl Mutator,
    layout: &CellLayout,
    key: *const Slot,
) -> Result<u64> {
    if let [kind] = *layout.key() {
        // SAFETY: the key is one slot of this kind, and is text if it is counted.
        unsafe {
            mutator.charge(if kind.is_counted() { text_steps(length_of(*key)) } else { 0 })?;
            return Ok(mutator.heap().hash_slot(*key, kind));
        }
    }
    let mut hasher = mutator.heap().hasher.build_hasher();
    let mut text_bytes = 0;
    for (slot, kind) in layout.key().iter().enumerate() {
        // SAFETY: the key has a slot for each kind, and its counted slots are text.
        unsafe {
            let slot = *key.add(slot);
            text_bytes += if kind.is_counted() { length_of(slot) } else { 0 };
            hasher.write_u64(if kind.is_counted() { mutator.heap().text_hash(slot) } else { slot });
        }
    }
    let hash = hasher.finish() | IN_USE;
    mutator.charge(text_steps(text_bytes))?;
    Ok(hash)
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
    let mut index = HashTable::new();
    if u32::try_from(capacity).is_err() || index.try_reserve(capacity, |_| 0).is_err() {
        return Err(refused_by_system(layout.cost(capacity)));
    }
    let cell = TableRef(allocate_cell(mutator, layout, capacity)?);
    // SAFETY: the cell is new, and its layout has room for the head.
    unsafe { cell.head().write(TableHead { index, positions: 0 }) };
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
        let index = &mut (*cell.head()).index;
        if let Ok(entry) = index.find_entry(hash, |at| *at as usize == position) {
            entry.remove();
        }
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
