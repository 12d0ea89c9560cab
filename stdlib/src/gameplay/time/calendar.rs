//! A priority queue for times, most of which are soon: a calendar queue, as R. Brown described it in
//! Communications of the ACM 31(10).
//!
//! Adding an entry appends it to the bucket for its time. When time reaches a bucket, what is due
//! in it is sorted, by radix unless it was added in order. A heap takes what fits no bucket.

use std::collections::{BinaryHeap, VecDeque};

use bpvm::__private::{Decoder, Encoder};
use bpvm::{Result, Stored};

use super::schedule::Entry;

/// A bucket spans 2^14 microseconds, about one frame.
const BUCKET_BITS: u32 = 14;
/// Together they span about 8 seconds.
const BUCKETS: usize = 512;

#[derive(Default)]
pub struct Calendar {
    /// What has been gathered from the buckets, the earliest first.
    gathered: VecDeque<Entry>,
    /// All that is in the buckets is later than this microsecond.
    gathered_to: i64,
    /// A ring, which is empty until it is first needed.
    buckets: Vec<Vec<Entry>>,
    /// The memory of an emptied bucket, for the next that is begun. Left in place, each bucket's
    /// would grow to the size of the busiest frame.
    spare: Vec<Vec<Entry>>,
    others: BinaryHeap<Entry>,
    /// What [`has_any`](Self::has_any) has found to be of no more use. These still come due.
    lapsed: BinaryHeap<Entry>,
    /// What a snapshot has brought. It is filed once the time is known.
    unfiled: Vec<Entry>,
}

fn bucket_number(microseconds: i64) -> usize {
    (microseconds as u64 >> BUCKET_BITS) as usize
}

/// Sorts entries, most of which are due within a few frames of `start`.
fn sort(entries: &mut [Entry], start: i64) {
    /// Fewer are sorted more quickly by comparing them.
    const FEWEST_FOR_RADIX_SORT: usize = 100;
    let is_sorted = |entries: &[Entry]| entries.is_sorted_by_key(Entry::key);
    if is_sorted(entries) {
        return;
    }
    if entries.len() >= FEWEST_FOR_RADIX_SORT {
        radsort::sort_by_key(entries, |entry| entry.microseconds.wrapping_sub(start) as u16);
        // That is all, unless the frame is very long, or a timer has come round to tie with another.
        if is_sorted(entries) {
            return;
        }
    }
    entries.sort_unstable_by_key(Entry::key);
}

impl Calendar {
    #[inline(always)]
    pub fn push(&mut self, entry: Entry) {
        let number = bucket_number(entry.microseconds);
        let ahead = (entry.microseconds.wrapping_sub(self.gathered_to).wrapping_sub(1)) as u64;
        let is_in_ring = ahead < (BUCKETS as u64 - 1) << BUCKET_BITS;
        match self.buckets.get_mut(number % BUCKETS) {
            Some(bucket) if is_in_ring && bucket.len() < bucket.capacity() => bucket.push(entry),
            _ => self.push_slowly(entry, is_in_ring),
        }
    }

    #[inline(never)]
    fn push_slowly(&mut self, entry: Entry, is_in_ring: bool) {
        if !is_in_ring {
            return self.others.push(entry);
        }
        self.buckets.resize_with(BUCKETS, Vec::new);
        let bucket = &mut self.buckets[bucket_number(entry.microseconds) % BUCKETS];
        if bucket.capacity() == 0 {
            *bucket = self.spare.pop().unwrap_or_default();
        }
        bucket.push(entry);
    }

    /// Lets [`first`](Self::first) see every entry up to this microsecond.
    pub fn gather(&mut self, microseconds: i64) {
        let microseconds = microseconds.max(self.gathered_to);
        let start = std::mem::replace(&mut self.gathered_to, microseconds);
        let first = bucket_number(start);
        let spanned = bucket_number(microseconds).wrapping_sub(first).saturating_add(1);
        let is_due = |entry: &Entry| entry.microseconds <= microseconds;
        let mut due = Vec::from(std::mem::take(&mut self.gathered));
        for step in 0..spanned.min(self.buckets.len()) {
            let bucket = &mut self.buckets[first.wrapping_add(step) % BUCKETS];
            if !bucket.iter().all(is_due) {
                due.extend(bucket.extract_if(.., |entry| is_due(entry)));
                continue;
            }
            let mut taken = std::mem::take(bucket);
            if due.is_empty() {
                std::mem::swap(&mut due, &mut taken);
            }
            due.append(&mut taken);
            if self.spare.len() < 2 && taken.capacity() > 0 {
                self.spare.push(taken);
            }
        }
        for entry in std::mem::take(&mut self.unfiled) {
            if is_due(&entry) { due.push(entry) } else { self.push(entry) }
        }
        sort(&mut due, start);
        self.gathered = due.into();
    }

    /// The earliest entry, unless that is later than what has been gathered.
    pub fn first(&self) -> Option<&Entry> {
        self.gathered.front().max(self.others.peek()).max(self.lapsed.peek())
    }

    /// Takes what [`first`](Self::first) gives.
    pub fn pop(&mut self) -> Option<Entry> {
        let heap = if self.others.peek() > self.lapsed.peek() {
            &mut self.others
        } else {
            &mut self.lapsed
        };
        if self.gathered.front() > heap.peek() { self.gathered.pop_front() } else { heap.pop() }
    }

    /// The gathered entries, in order, and the earliest of the rest.
    #[inline(always)]
    pub fn parts(&mut self) -> (&mut VecDeque<Entry>, Option<&Entry>) {
        (&mut self.gathered, self.others.peek().max(self.lapsed.peek()))
    }

    /// Whether any entry is of use. One that is not must never be again: it is set aside, so that
    /// asking in each frame does not look at it in each.
    pub fn has_any(&mut self, is_useful: impl Fn(&Entry) -> bool) -> bool {
        let Self { gathered, buckets, others, lapsed, unfiled, .. } = self;
        while others.peek().is_some_and(|entry| !is_useful(entry)) {
            lapsed.extend(others.pop());
        }
        if !others.is_empty() || gathered.iter().any(&is_useful) {
            return true;
        }
        buckets.iter_mut().chain([unfiled]).any(|list| {
            lapsed.extend(std::iter::from_fn(|| list.pop_if(|entry| !is_useful(entry))));
            !list.is_empty()
        })
    }

    pub fn length(&self) -> usize {
        self.gathered.len()
            + self.buckets.iter().map(Vec::len).sum::<usize>()
            + self.others.len()
            + self.lapsed.len()
            + self.unfiled.len()
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.gathered
            .iter()
            .chain(self.buckets.iter().flatten())
            .chain(&self.others)
            .chain(&self.lapsed)
            .chain(&self.unfiled)
    }

    pub fn retain(&mut self, mut is_kept: impl FnMut(&Entry) -> bool) {
        self.gathered.retain(&mut is_kept);
        for bucket in &mut self.buckets {
            bucket.retain(&mut is_kept);
        }
        self.others.retain(&mut is_kept);
        self.lapsed.retain(&mut is_kept);
        self.unfiled.retain(is_kept);
    }
}

/// A list in no order. Where an entry lies depends on when the world was last restored, and so must
/// not show in the state hash.
impl Stored for Calendar {
    fn store(&self, encoder: &mut Encoder<'_>) {
        encoder.unordered(self.length(), self.iter(), |encoder, entry| entry.store(encoder));
    }

    fn revive(decoder: &mut Decoder<'_>) -> Result<Self> {
        Ok(Self { unfiled: Stored::revive(decoder)?, ..Self::default() })
    }
}
