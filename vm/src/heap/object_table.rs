//! The table that lists every object.
//!
//! Scripts hold pointers to objects, but the host holds an index into this table and a generation. An
//! entry's generation changes whenever its object is freed, so an old handle finds nothing, and never
//! another object.

use std::fmt;

use bpvm_model::name::Name;
use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::generations::{Spent, WaitIndex};
use super::object::ObjectRef;

/// It is as large with any width of pointer, since it counts towards the heap.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Entry {
    object: Option<ObjectRef>,
    /// Never zero, and never reused for this entry.
    generation: u32,
    /// The oldest of the waits that end with the object.
    first_wait: Option<WaitIndex>,
}

/// Every object of a VM.
#[derive(Default)]
pub(crate) struct Objects {
    entries: Vec<Entry>,
    free: Vec<u32>,
    names: HashMap<u32, Name>,
    /// The root set, by index. Unlike a list, it takes no time to change and can be marked in slices.
    rooted: FixedBitSet,
    count: usize,
    spent: Spent,
}

/// The free entry that the next object gets.
pub(crate) struct FreeEntry<'a> {
    object: &'a mut Option<ObjectRef>,
    free: &'a mut Vec<u32>,
    count: &'a mut usize,
}

impl FreeEntry<'_> {
    /// Gives its index.
    #[inline(always)]
    pub fn fill(self, object: ObjectRef) -> u32 {
        let index = self.free.pop().unwrap_or_default();
        *self.object = Some(object);
        *self.count += 1;
        index
    }
}

impl Objects {
    /// What an object costs besides its own memory.
    pub const ENTRY_BYTES: usize = size_of::<Entry>();

    /// The index that the next object will get.
    #[inline]
    pub fn next_index(&self) -> Option<u32> {
        self.free.last().copied().or_else(|| u32::try_from(self.entries.len()).ok())
    }

    #[inline(always)]
    pub fn insert(&mut self, object: ObjectRef) {
        self.count += 1;
        match self.free.pop() {
            Some(index) => self.entries[index as usize].object = Some(object),
            None => {
                let generation = self.spent.first(self.entries.len());
                self.entries.push(Entry { object: Some(object), generation, first_wait: None })
            }
        }
    }

    #[inline(always)]
    pub fn free_entry(&mut self) -> Option<FreeEntry<'_>> {
        let entry = self.entries.get_mut(*self.free.last()? as usize)?;
        Some(FreeEntry { object: &mut entry.object, free: &mut self.free, count: &mut self.count })
    }

    /// Offers `free` each object at these entries that has not the survivors' mark, and removes those that are freed.
    /// It stops at the first that is not, and gives where that is.
    #[inline(always)]
    pub fn sweep(
        &mut self,
        entries: std::ops::Range<usize>,
        survivor: u8,
        mut free: impl FnMut(ObjectRef) -> bool,
    ) -> usize {
        let mut freed = 0;
        let mut end = entries.end;
        for (index, entry) in (entries.start..).zip(&mut self.entries[entries]) {
            let Some(object) = entry.object.filter(|object| object.mark() | 1 != survivor) else {
                continue;
            };
            if object.is_renamed() || !free(object) {
                end = index;
                break;
            }
            freed += 1;
            entry.object = None;
            if let Some(generation) = self.spent.after(index, entry.generation) {
                entry.generation = generation;
                self.free.push(index as u32);
            }
        }
        self.count -= freed;
        end
    }

    #[inline]
    pub fn remove(&mut self, object: ObjectRef) {
        self.count -= 1;
        if object.is_renamed() {
            self.names.remove(&object.index());
        }
        self.vacate(object.index());
    }

    /// Makes an entry free, under its next generation.
    #[inline]
    pub fn vacate(&mut self, index: u32) {
        let entry = &mut self.entries[index as usize];
        entry.object = None;
        if let Some(generation) = self.spent.after(index as usize, entry.generation) {
            entry.generation = generation;
            self.free.push(index);
        }
    }

    pub fn capacity(&self) -> usize {
        self.entries.len()
    }

    /// A list of them all, for work that changes the machine meanwhile.
    pub fn to_vec(&self) -> Vec<ObjectRef> {
        let mut all = Vec::with_capacity(self.count);
        for object in self.iter() {
            all.push(object);
        }
        all
    }

    /// In the order of their indices.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = ObjectRef> {
        self.entries.iter().filter_map(|entry| entry.object)
    }

    #[inline]
    pub fn at(&self, index: usize) -> Option<ObjectRef> {
        self.entries[index].object
    }

    #[inline(always)]
    pub fn find(&self, index: u32, generation: u32) -> Option<ObjectRef> {
        // Written so, and not with `get`, it takes two instructions less in every call.
        if index as usize >= self.entries.len() {
            return None;
        }
        let entry = &self.entries[index as usize];
        let object = entry.object?;
        (entry.generation == generation).then_some(object)
    }

    #[inline]
    pub fn generation(&self, object: ObjectRef) -> u32 {
        self.entries[object.index() as usize].generation
    }

    #[inline]
    pub fn first_wait(&mut self, object: ObjectRef) -> &mut Option<WaitIndex> {
        &mut self.entries[object.index() as usize].first_wait
    }

    pub fn oldest_wait(&self, object: ObjectRef) -> Option<WaitIndex> {
        self.entries[object.index() as usize].first_wait
    }

    pub fn rename(&mut self, object: ObjectRef, name: Name) {
        object.set_is_renamed(true);
        self.names.insert(object.index(), name);
    }

    /// `Door_0`, `Default__Door`, or the name that the host gave it.
    pub fn name(&self, object: ObjectRef) -> impl fmt::Display + use<> {
        let given = self.given_name(object).cloned();
        fmt::from_fn(move |formatter| match (&given, object.class().name()) {
            (Some(name), _) => formatter.write_str(name),
            (None, class) if object.is_template() => write!(formatter, "Default__{class}"),
            (None, class) => write!(formatter, "{class}_{}", object.number()),
        })
    }
}

// For building a table that was written down.
impl Objects {
    /// None of its entries is in use, or free.
    pub fn vacant(generations: impl Iterator<Item = u32>, spent: Spent) -> Self {
        let entry = |generation| Entry { object: None, generation, first_wait: None };
        Self { entries: generations.map(entry).collect(), spent, ..Self::default() }
    }

    /// Each entry's generation, and whether it is in use.
    pub fn generations(&self) -> impl ExactSizeIterator<Item = (u32, bool)> {
        self.entries.iter().map(|entry| (entry.generation, entry.object.is_some()))
    }

    pub fn free(&self) -> impl Iterator<Item = u32> {
        self.free.iter().copied()
    }

    /// The entries must be vacant.
    pub fn set_free(&mut self, free: &[u32]) {
        free.clone_into(&mut self.free);
    }

    /// Lists an object at an entry that is vacant but not free.
    #[inline(always)]
    pub fn insert_at(&mut self, index: usize, object: ObjectRef) {
        assert!(self.entries[index].object.replace(object).is_none());
        self.count += 1;
    }

    /// Lists an object in place of the one that has its index.
    #[inline(always)]
    pub fn replace(&mut self, object: ObjectRef) {
        self.entries[object.index() as usize].object = Some(object);
    }

    /// Moves an object with no name and no waits to an entry that is vacant but not free.
    pub fn relocate(&mut self, object: ObjectRef, index: u32) {
        assert!(self.entries[index as usize].object.replace(object).is_none());
        self.vacate(object.index());
        object.set_index(index);
    }

    /// The root set.
    pub fn rooted(&self) -> impl Iterator<Item = ObjectRef> {
        self.rooted.ones().filter_map(|index| self.entries.get(index)?.object)
    }

    #[inline]
    pub fn is_rooted(&self, object: ObjectRef) -> bool {
        self.rooted.contains(object.index() as usize)
    }

    #[inline]
    pub fn given_name(&self, object: ObjectRef) -> Option<&Name> {
        object.is_renamed().then(|| self.names.get(&object.index()))?
    }
}

impl Objects {
    pub fn count(&self) -> usize {
        self.count
    }

    /// The generations that this table and those before it have used.
    pub fn spent(&self) -> Spent {
        self.spent.with(self.generations())
    }

    /// One word of the root set, whose bits stand for so many entries.
    pub(super) fn rooted_block(&self, block: usize) -> u64 {
        const WORDS: usize = (u64::BITS / usize::BITS) as usize;
        let word = |index| {
            self.rooted
                .as_slice()
                .get(block * WORDS + index)
                .map_or(0, |word| (*word as u64) << (index as u32 * usize::BITS))
        };
        (0..WORDS).map(word).sum()
    }

    #[inline]
    pub fn set_rooted(&mut self, object: ObjectRef, is_rooted: bool) {
        let index = object.index() as usize;
        if is_rooted && index >= self.rooted.len() {
            self.rooted.grow((index + 1).next_power_of_two());
        }
        if index < self.rooted.len() {
            self.rooted.set(index, is_rooted);
        }
    }
}
