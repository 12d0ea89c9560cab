//! Finds each wait of a function again in an edited version of it. Lambdas are found in the same way.
//!
//! A wait may go on at a new one only if every statement that both versions have is on the same
//! side of the two. Otherwise that statement would be skipped, or run twice. Among the waits that
//! pass this test, the most alike is chosen. Where that leaves a doubt, none is.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::WaitLandmarks;

/// One version of a function.
pub struct Version<'a> {
    /// A hash of each statement, in the order of the text. A snapshot's file may have none.
    pub statements: &'a [u64],
    pub waits: Vec<&'a WaitLandmarks>,
}

/// Where the hash of a wait's own text is in its likeness.
const OWN_TEXT: usize = 2;
/// The level past the hashes, at which waits need only wait for the same.
const ANY_TEXT: usize = 3;

/// For each old wait, the position of the new one that it is.
pub fn pair_waits(old: &Version<'_>, new: &Version<'_>) -> Vec<Option<usize>> {
    if old.statements.is_empty() && !new.statements.is_empty() {
        // Old waits then have only the order of the code, which a `switch` makes unlike that of the text.
        let unplaced =
            |wait: &&WaitLandmarks| WaitLandmarks { statements: Vec::new(), ..(*wait).clone() };
        let waits: Vec<_> = new.waits.iter().map(unplaced).collect();
        return pair_waits(old, &Version { statements: &[], waits: waits.iter().collect() });
    }
    let mut pairing = Pairing {
        old: &old.waits,
        new: &new.waits,
        stretches: safe_stretches(old.statements, new.statements),
        pairs: vec![None; old.waits.len()],
        is_taken: vec![false; new.waits.len()],
    };
    for level in 0..=ANY_TEXT {
        for [old, new] in pairing.groups(level) {
            pairing.pair_within(&old, &new);
        }
    }
    pairing.part_unsafe_selects();
    pairing.part_crossed_pairs();
    pairing.pairs
}

/// For each old statement, the new statements at which code that has come so far may go on.
///
/// Statements with the same text cannot be told apart. If their number has changed, any of them
/// may be the ones that were added or removed, so each choice is allowed.
fn safe_stretches(old: &[u64], new: &[u64]) -> Vec<Range<usize>> {
    let mut occurrences = HashMap::<u64, [Vec<usize>; 2]>::default();
    for (side, statements) in [old, new].into_iter().enumerate() {
        for (position, hash) in statements.iter().enumerate() {
            occurrences.entry(*hash).or_default()[side].push(position);
        }
    }
    let mut stretches = vec![0..usize::MAX; old.len()];
    for [old, new] in occurrences.values() {
        let removed = old.len().saturating_sub(new.len());
        let added = new.len().saturating_sub(old.len());
        for (rank, &position) in old.iter().enumerate() {
            if let Some(earliest) = rank.checked_sub(removed) {
                stretches[position].start = new[earliest];
            }
            if let Some((before, latest)) = position.checked_sub(1).zip(new.get(rank + added)) {
                stretches[before].end = *latest;
            }
        }
    }
    for position in 1..stretches.len() {
        stretches[position].start = stretches[position].start.max(stretches[position - 1].start);
    }
    for position in (1..stretches.len()).rev() {
        stretches[position - 1].end = stretches[position - 1].end.min(stretches[position].end);
    }
    stretches
}

/// The positions of the waits in the order of the text, which is not always that of the code.
fn in_text_order(waits: &[&WaitLandmarks]) -> Vec<usize> {
    let mut order: Vec<_> = (0..waits.len()).collect();
    order.sort_by_key(|index| waits[*index].statement());
    order
}

struct Pairing<'a> {
    old: &'a [&'a WaitLandmarks],
    new: &'a [&'a WaitLandmarks],
    stretches: Vec<Range<usize>>,
    pairs: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl Pairing<'_> {
    fn stretch(&self, statement: usize) -> Range<usize> {
        self.stretches.get(statement).cloned().unwrap_or(0..usize::MAX)
    }

    /// The old and the new waits that have no partner yet, by what they look like at this level.
    fn groups(&self, level: usize) -> Vec<[Vec<usize>; 2]> {
        let mut single = [in_text_order(self.old), in_text_order(self.new)];
        single[0].retain(|index| self.pairs[*index].is_none());
        single[1].retain(|index| !self.is_taken[*index]);
        let waits = [self.old, self.new];
        let texts = [0, 1].map(|side| {
            HashSet::from_iter(single[side].iter().map(|it| waits[side][*it].likeness[OWN_TEXT]))
        });
        let mut groups = HashMap::<_, [Vec<usize>; 2]>::default();
        for side in [0, 1] {
            for &index in &single[side] {
                let wait = waits[side][index];
                // A wait whose text the other version still has was moved, and not edited.
                if level < ANY_TEXT || !texts[1 - side].contains(&wait.likeness[OWN_TEXT]) {
                    let key = (&wait.awaited, wait.likeness.get(level));
                    groups.entry(key).or_default()[side].push(index);
                }
            }
        }
        groups.into_values().collect()
    }

    /// Waits that could go on at the same places pair up in order, if there are as many of both,
    /// and no other wait could go on at any of those.
    fn pair_within(&mut self, old: &[usize], new: &[usize]) {
        let count_before = |end| new.partition_point(|it| self.new[*it].statement() < end);
        let choices: Vec<_> = (old.iter())
            .map(|&index| {
                let stretch = self.stretch(self.old[index].statement());
                (index, count_before(stretch.start)..count_before(stretch.end))
            })
            .filter(|(_, choices)| !choices.is_empty())
            .collect();
        let rivals = choices.chunk_by(|left, right| right.1.start < left.1.end);
        for rivals in rivals {
            let choices = &rivals[0].1;
            if rivals.len() == choices.len() && rivals.iter().all(|it| it.1 == *choices) {
                for ((old, _), new) in rivals.iter().zip(&new[choices.clone()]) {
                    self.pairs[*old] = Some(*new);
                    self.is_taken[*new] = true;
                }
            }
        }
    }

    /// Arms go on by their numbers, so each has to pass the test with the arm of its number.
    fn part_unsafe_selects(&mut self) {
        for index in 0..self.pairs.len() {
            let Some(new) = self.pairs[index] else { continue };
            let mut arms = self.old[index].statements.iter().zip(&self.new[new].statements);
            if !arms.all(|(old, new)| self.stretch(*old).contains(new)) {
                self.pairs[index] = None;
            }
        }
    }

    /// Two waits have changed places if their pairs cross, and nobody can say which has moved.
    fn part_crossed_pairs(&mut self) {
        let paired: Vec<_> = (in_text_order(self.old).into_iter())
            .filter_map(|old| {
                let new = self.pairs[old]?;
                Some((old, (self.new[new].statement(), new)))
            })
            .collect();
        let mut latest = (0, 0);
        for &(old, place) in &paired {
            latest = latest.max(place);
            if place < latest {
                self.pairs[old] = None;
            }
        }
        let mut earliest = (usize::MAX, 0);
        for &(old, place) in paired.iter().rev() {
            earliest = earliest.min(place);
            if place > earliest {
                self.pairs[old] = None;
            }
        }
    }
}
