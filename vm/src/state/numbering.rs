//! Which entries of the table of objects, or of waits, are in use, and under which generations.
//!
//! Values refer to entries by index alone. So the same bytes can bring back a VM's own handles, or
//! be given new generations in another VM, where no handle from before may find them.

use bpvm_model::error::Result;
use indexmap::IndexSet;

use super::wire::{Input, Output, require};

/// For each entry, a generation that no later one may be at or below. Restoring takes a table back
/// in time, and this is what keeps the handles from the time between stale.
#[derive(Clone, Default)]
pub(crate) struct Spent(Vec<u32>);

impl Spent {
    /// The generation that follows this one, unless they have run out.
    #[inline]
    pub fn after(&self, index: usize, generation: u32) -> Option<u32> {
        let spent = if index < self.0.len() { self.0[index] } else { 0 };
        generation.max(spent).checked_add(1)
    }

    pub fn first(&self, index: usize) -> u32 {
        self.after(index, 0).unwrap_or(u32::MAX)
    }

    /// With what a table has used since: each entry's generation, and whether that is in use yet.
    pub fn with(&self, entries: impl ExactSizeIterator<Item = (u32, bool)>) -> Self {
        let mut spent = self.0.clone();
        spent.resize(spent.len().max(entries.len()), 0);
        for (spent, (generation, is_used)) in spent.iter_mut().zip(entries) {
            *spent = (*spent).max(generation - u32::from(!is_used));
        }
        Self(spent)
    }

    fn take(&mut self, index: usize) -> u32 {
        self.0.resize(self.0.len().max(index + 1), 0);
        self.0[index] = self.first(index);
        self.0[index]
    }
}

/// An index and a generation.
pub(super) type Key = (u32, u32);

#[derive(Clone, Default)]
pub(super) struct Numbering {
    /// Zero for a vacant entry.
    pub generations: Vec<u32>,
    /// The vacant entries, the next to be used last.
    pub free: Vec<u32>,
    /// The references to what is gone. They can still be told apart.
    pub stale: Vec<Key>,
}

impl Numbering {
    pub fn new(
        entries: impl Iterator<Item = (u32, bool)>,
        free: impl Iterator<Item = u32>,
        stale: IndexSet<Key>,
    ) -> Self {
        let generations = entries.map(|(generation, is_used)| if is_used { generation } else { 0 });
        Self {
            generations: generations.collect(),
            free: free.collect(),
            stale: Vec::from_iter(stale),
        }
    }

    pub fn used(&self) -> impl Iterator<Item = usize> {
        (0..self.generations.len()).filter(|index| self.generations[*index] != 0)
    }

    /// The generations that a new table begins with.
    pub fn opening<'a>(&'a self, spent: &'a Spent) -> impl Iterator<Item = u32> + 'a {
        let generations = self.generations.iter().enumerate();
        generations.map(|(index, it)| if *it == 0 { spent.first(index) } else { *it })
    }

    /// The same with generations that have never been used, in the same order.
    pub fn renumbered(&self, spent: &mut Spent) -> Self {
        let mut new = self.clone();
        let mut stale: Vec<_> = new.stale.iter_mut().collect();
        stale.sort_unstable();
        for key in stale {
            let index = (key.0 as usize).min(self.generations.len());
            *key = (index as u32, spent.take(index));
        }
        self.used().for_each(|index| new.generations[index] = spent.take(index));
        new
    }

    pub fn write(&self, output: &mut Output) {
        output.list(&self.generations, |output, generation| output.flag(*generation != 0));
        output.list(&self.free, |output, index| output.number((*index).into()));
        output.list(&self.stale, |output, key| {
            [key.0, key.1].into_iter().for_each(|it| output.number(it.into()))
        });
    }

    pub fn read(input: &mut Input<'_>) -> Result<Self> {
        let generations = input.list(|input| input.flag().map(u32::from))?;
        require(generations.len() < u32::MAX as usize, "a table is too long")?;
        let mut is_taken = generations.clone();
        let free = input.list(|input| {
            let index = input.index(generations.len())?;
            require(std::mem::replace(&mut is_taken[index], 1) == 0, "a free entry is in use")?;
            Ok(index as u32)
        })?;
        Ok(Self { generations, free, stale: input.list(|it| Ok((it.narrow()?, it.narrow()?)))? })
    }
}
