//! Lists that keep nothing alive, and from which nothing is searched out to be removed.
//!
//! What is gone is dropped now and then, in one pass. So destroying an actor takes constant time,
//! however many there are.

use std::ops::{Deref, DerefMut};

use bpvm::__private::{Decoder, Encoder, move_to_smaller_block};
use bpvm::{Result, Stored};

#[derive(Clone)]
pub struct WeakList<T> {
    items: Vec<T>,
    /// The length at which it is next pruned. Unlike a capacity, a snapshot brings it back.
    limit: usize,
}

impl<T> WeakList<T> {
    pub fn is_due_for_pruning(&self) -> bool {
        self.items.len() >= self.limit
    }

    /// Adds an item, and now and then drops what is gone, at an amortised constant cost.
    pub fn add(&mut self, item: T, is_kept: impl FnMut(&T) -> bool) {
        if self.is_due_for_pruning() {
            self.prune(is_kept);
        }
        self.items.push(item);
    }

    /// Says that an item has gone. Each brings the next pruning nearer, so that a list to which
    /// nothing is added any more does not keep its memory, which the heap limit does not count.
    pub fn note_departure(&mut self, is_kept: impl FnMut(&T) -> bool) {
        self.limit = self.limit.saturating_sub(4);
        if self.is_due_for_pruning() {
            self.prune(is_kept);
            if self.items.capacity() > 2 * self.limit {
                move_to_smaller_block(&mut self.items, self.limit);
            }
        }
    }

    fn prune(&mut self, is_kept: impl FnMut(&T) -> bool) {
        // Where all die young, a list with no slack would be pruned at every other item.
        let slack = (self.items.len() * 2).min(32);
        self.items.retain(is_kept);
        self.limit = 2 * self.items.len() + 2 + slack;
    }
}

/// The state hash passes over it, since even a look at the list may prune it.
impl<T: Stored> Stored for WeakList<T> {
    fn store(&self, encoder: &mut Encoder<'_>) {
        if !encoder.is_hashing() {
            self.items.store(encoder);
            self.limit.store(encoder);
        }
    }

    fn revive(decoder: &mut Decoder<'_>) -> Result<Self> {
        Ok(Self { items: Stored::revive(decoder)?, limit: Stored::revive(decoder)? })
    }
}

impl<T> Default for WeakList<T> {
    fn default() -> Self {
        Self { items: Vec::new(), limit: 0 }
    }
}

impl<T> Deref for WeakList<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.items
    }
}

impl<T> DerefMut for WeakList<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.items
    }
}

#[cfg(test)]
mod tests {
    use super::WeakList;

    #[test]
    fn a_list_that_all_have_left_gives_its_memory_back() {
        let mut list = WeakList::default();
        for item in 0..3000 {
            list.add(item, |_| true);
        }
        for gone in 0..3000 {
            let block = list.as_ptr();
            let capacity = list.capacity();
            list.note_departure(|item| *item > gone);
            assert!(list.capacity() == capacity || list.as_ptr() != block, "it shrank in place");
        }
        assert!(list.capacity() < 100, "{}", list.capacity());
    }
}
