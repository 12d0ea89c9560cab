//! Rearranging an array: reversing, shuffling, filtering and sorting.
//!
//! These move whole elements and never look inside one, so no count changes. Each asks all of its
//! questions before it moves anything, so a fault in a script's comparison leaves the array as it was.

use bpvm_model::error::{Result, guarded};
use bpvm_model::types::{SLOT_BYTES, Slot};
use fixedbitset::FixedBitSet;

use super::Mutator;
use super::array::ArrayPlace;

impl ArrayPlace {
    pub fn reverse(self, mutator: &mut impl Mutator) -> Result<()> {
        let length = self.length();
        mutator.charge(self.layout.steps(length))?;
        for index in 0..length / 2 {
            self.swap(mutator, index, length - 1 - index)?;
        }
        Ok(())
    }

    /// `up_to` gives a random number that is no larger than its argument.
    pub fn shuffle<M: Mutator>(
        self,
        mutator: &mut M,
        up_to: impl Fn(&mut M, u64) -> u64,
    ) -> Result<()> {
        mutator.charge(self.layout.steps(self.length()))?;
        for index in (1..self.length()).rev() {
            let other = up_to(mutator, index as u64) as usize;
            self.swap(mutator, index, other)?;
        }
        Ok(())
    }

    /// Removes the elements that `is_chosen`, and says whether there were any. It is asked about
    /// all of them first, so that a fault in it changes nothing.
    pub fn remove_where<M: Mutator>(
        self,
        mutator: &mut M,
        mut is_chosen: impl FnMut(&mut M, *const Slot) -> Result<bool>,
    ) -> Result<bool> {
        mutator.charge(self.layout.steps(self.length()))?;
        let mut chosen = FixedBitSet::with_capacity(self.length());
        for index in 0..self.length() {
            chosen.set(index, is_chosen(mutator, self.lend(index))?);
        }
        let Some(mut kept) = chosen.minimum() else { return Ok(false) };
        let stride = self.layout.stride;
        let length = self.length();
        if chosen.count_ones(kept..) < length - kept {
            let bytes = self.bytes(mutator)?;
            for index in (kept..length).filter(|index| !chosen[*index]) {
                let (before, after) = bytes.split_at_mut(index * stride);
                match (
                    before[kept * stride..].first_chunk_mut::<SLOT_BYTES>(),
                    after.first_chunk_mut(),
                ) {
                    (Some(hole), Some(element)) if stride == SLOT_BYTES => {
                        std::mem::swap(hole, element)
                    }
                    _ => before[kept * stride..][..stride].swap_with_slice(&mut after[..stride]),
                }
                kept += 1;
            }
        }
        self.truncate(mutator, kept).map(|()| true)
    }

    /// A stable merge sort that asks `less` about positions, and changes nothing if it faults.
    /// Unlike the standard library's, it may be given an order that contradicts itself.
    pub fn sort_by<M: Mutator>(
        self,
        mutator: &mut M,
        less: impl FnMut(&mut M, *const Slot, *const Slot) -> Result<bool>,
    ) -> Result<()> {
        self.with_order(mutator, less, |mutator, order| {
            let stride = self.layout.stride;
            let bytes = self.bytes(mutator)?;
            let unsorted = bytes.to_vec();
            for (element, index) in bytes.chunks_exact_mut(stride).zip(order) {
                element.copy_from_slice(&unsorted[index * stride..][..stride]);
            }
            Ok(())
        })
    }

    /// Lends the indices of the elements, in the order that `sort_by` would put those in.
    pub fn with_order<M: Mutator>(
        self,
        mutator: &mut M,
        less: impl FnMut(&mut M, *const Slot, *const Slot) -> Result<bool>,
        then: impl FnOnce(&mut M, Vec<usize>) -> Result<()>,
    ) -> Result<()> {
        // It counts for as long as it is held, since `less` may begin another sort.
        let scratch = self.length().saturating_mul(2 * size_of::<u64>() + self.layout.stride);
        mutator.reserve(scratch)?;
        mutator.heap_mut().bytes += scratch;
        let outcome = guarded(|| {
            let order = self.merge_sort(mutator, less)?;
            then(mutator, order)
        });
        mutator.heap_mut().bytes -= scratch;
        outcome
    }

    fn merge_sort<M: Mutator>(
        self,
        mutator: &mut M,
        mut less: impl FnMut(&mut M, *const Slot, *const Slot) -> Result<bool>,
    ) -> Result<Vec<usize>> {
        let length = self.length();
        let mut order: Vec<usize> = (0..length).collect();
        let mut merged = Vec::new();
        let mut width = 1;
        while width < length {
            mutator.charge(self.layout.steps(length))?;
            for pair in order.chunks(2 * width) {
                let (mut left, mut right) = pair.split_at(width.min(pair.len()));
                while let (Some(&first), Some(&second)) = (left.first(), right.first()) {
                    let goes_first = less(mutator, self.lend(second), self.lend(first))?;
                    merged
                        .extend(if goes_first { &mut right } else { &mut left }.split_off_first());
                }
                merged.extend(left.iter().chain(right));
            }
            std::mem::swap(&mut order, &mut merged);
            merged.clear();
            width *= 2;
        }
        Ok(order)
    }
}
