//! Lists that keep nothing alive, and from which nothing is searched out to be removed.

use std::ops::{Deref, DerefMut};

use bpvm::Stored;

#[derive(Clone, Stored)]
pub struct WeakList<T> {
    items: Vec<T>,
    /// The length at which it is next pruned. Unlike a capacity, a snapshot brings it back.
    limit: usize,
}

impl<T> WeakList<T> {
    /// Adds an item, and now and then drops what is gone, at an amortised constant cost.
    pub fn add(&mut self, item: T, is_kept: impl FnMut(&T) -> bool) {
        if self.items.len() >= self.limit {
            self.items.retain(is_kept);
            self.limit = 2 * self.items.len() + 2;
        }
        self.items.push(item);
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
