//! What the table of objects and the table of waits have in common.
//!
//! Both name an entry by its index and a generation, so that a name for something that is gone finds
//! nothing. A restore takes a table back in time, and [`Spent`] keeps it from giving out a generation twice.

use std::num::NonZeroU32;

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

    pub fn take(&mut self, index: usize) -> u32 {
        self.0.resize(self.0.len().max(index + 1), 0);
        self.0[index] = self.first(index);
        self.0[index]
    }
}

/// The place of a wait that exists: its position plus one. It is defined here because each object's
/// entry holds the first of its waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WaitIndex(pub NonZeroU32);

impl WaitIndex {
    #[inline(always)]
    pub fn at(position: usize) -> Option<Self> {
        u32::try_from(position + 1).ok().and_then(NonZeroU32::new).map(Self)
    }

    #[inline(always)]
    pub fn position(self) -> usize {
        self.0.get() as usize - 1
    }
}
