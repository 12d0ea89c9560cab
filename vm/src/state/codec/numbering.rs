//! Which entries of the table of objects, or of waits, are in use, and under which generations.
//!
//! Values refer to entries by index alone. So the same bytes can bring back a VM's own handles, or
//! be given new generations in another VM, where no handle from before may find them.

use bpvm_model::error::Result;
use indexmap::IndexSet;

use super::wire::{Input, Output, require};
use crate::exec::{Population, Waits};
use crate::heap::{Objects, Spent};

/// An index and a generation.
pub(crate) type Key = (u32, u32);

#[derive(Clone, Default)]
pub(crate) struct Numbering {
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
        for index in self.used() {
            new.generations[index] = spent.take(index);
        }
        new
    }

    pub fn write(&self, output: &mut Output) {
        output.list(&self.generations, |output, generation| output.flag(*generation != 0));
        output.list(&self.free, |output, index| output.number((*index).into()));
        output.list(&self.stale, |output, key| {
            for it in [key.0, key.1] {
                output.number(it.into());
            }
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

/// For the objects, and for the waits.
pub(crate) type Both<T> = [T; 2];

/// The generations that a VM's two tables, and those before them, have used.
pub(crate) fn spent_generations(population: &Population) -> Both<Spent> {
    [population.objects.spent(), population.waits.spent.with(population.waits.generations())]
}

/// Vacant tables with these generations, of which no entry is free yet.
pub(crate) fn vacant_population(
    [objects, waits]: &Both<Numbering>,
    spent: Both<Spent>,
    classes: usize,
) -> Population {
    let [spent_objects, spent_waits] = spent;
    Population::new(
        Objects::vacant(objects.opening(&spent_objects), spent_objects.clone()),
        Waits::vacant(waits.opening(&spent_waits), spent_waits.clone()),
        classes,
    )
}
