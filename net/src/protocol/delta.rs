//! The difference between two values of a large property.
//!
//! It works on the codec's bytes, and so is the same for every sort of container, at any depth. A delta is a list of steps, each of
//! which has some new bytes and then a stretch to copy from the old ones.

use bpvm::replication::{Input, MOST_VALUE_BYTES, Output, damaged, require};
use bpvm::stable::Result;
use foldhash::HashMap;

/// A shorter stretch takes more to name than to send.
const BLOCK: usize = 8;

fn common_length(left: &[u8], right: &[u8]) -> usize {
    const STRIDE: usize = 64;
    let strides = std::iter::zip(left.chunks_exact(STRIDE), right.chunks_exact(STRIDE))
        .take_while(|(left, right)| left == right)
        .count();
    let start = strides * STRIDE;
    start
        + std::iter::zip(&left[start..], &right[start..])
            .take_while(|(left, right)| left == right)
            .count()
}

pub fn between(old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut output = Output::default();
    let mut blocks: Option<HashMap<&[u8], usize>> = None;
    // `written` is how much of `new` the steps so far make, and `copied_to` is where their last stretch ended in `old`.
    let mut written = 0;
    let mut copied_to = 0;
    let mut position = 0;
    while let Some(block) = new.get(position..position + BLOCK) {
        let is_there = |start: &usize| old.get(*start..*start + BLOCK) == Some(block);
        // Most changes overwrite something or move all the rest, and need no search.
        let in_place = copied_to + position - written;
        let from_the_end = (old.len() + position).checked_sub(new.len());
        let guesses = [Some(in_place), from_the_end].into_iter().flatten().filter(is_there);
        let found = guesses
            .max_by_key(|start| {
                common_length(&old[*start..], &new[position..new.len().min(position + 4096)])
            })
            .or_else(|| {
                let index = || {
                    (0..old.len() / BLOCK)
                        .rev()
                        .map(|count| (&old[count * BLOCK..][..BLOCK], count * BLOCK))
                        .collect()
                };
                (position - written >= BLOCK)
                    .then(|| blocks.get_or_insert_with(index).get(block).copied())
                    .flatten()
            });
        let Some(start) = found else {
            position += 1;
            continue;
        };
        let length = common_length(&old[start..], &new[position..]);
        write_step(&mut output, &new[written..position], start as i64 - copied_to as i64, length);
        position += length;
        written = position;
        copied_to = start + length;
    }
    if written < new.len() {
        write_step(&mut output, &new[written..], 0, 0);
    }
    output.0
}

fn write_step(output: &mut Output, bytes: &[u8], skipped: i64, length: usize) {
    output.count(bytes.len());
    output.0.extend_from_slice(bytes);
    output.int(skipped);
    output.count(length);
}

pub fn apply(old: &[u8], delta: &[u8]) -> Result<Vec<u8>> {
    let mut input = Input::new(delta);
    let mut new = Vec::new();
    let mut copied_to = 0u64;
    while !input.is_at_end() {
        let count = input.narrow()?;
        new.extend_from_slice(input.take(count)?);
        let start = copied_to.wrapping_add_signed(input.int()?);
        let length: usize = input.narrow()?;
        let stretch = usize::try_from(start).ok().and_then(|start| old.get(start..)?.get(..length));
        new.extend_from_slice(stretch.ok_or_else(|| damaged("a delta copies what is not there"))?);
        copied_to = start + length as u64;
        require(new.len() <= MOST_VALUE_BYTES, "a delta makes too much")?;
    }
    Ok(new)
}

#[cfg(test)]
mod tests {
    use bpvm::stable::Random;

    use super::*;

    #[test]
    fn a_few_edits_make_a_short_delta_that_gives_the_new_bytes() {
        let mut random = Random::new(2);
        for round in 0..2000 {
            let variety = [0, 1, 255][round % 3];
            let old: Vec<_> =
                (0..random.up_to(3000)).map(|_| random.up_to(variety) as u8).collect();
            let mut new = old.clone();
            let edits = random.up_to(4) as usize;
            for _ in 0..edits {
                let start = random.up_to(new.len() as u64) as usize;
                let end = new.len().min(start + random.up_to(9) as usize);
                new.splice(
                    start..end,
                    (0..random.up_to(9)).map(|_| random.up_to(255) as u8).collect::<Vec<_>>(),
                );
            }
            let delta = between(&old, &new);
            assert_eq!(apply(&old, &delta).unwrap(), new);
            // Among random bits, any eight bytes are found in many wrong places.
            assert!(
                variety == 1 || delta.len() <= 12 + 45 * edits,
                "{} bytes for {edits} edits in round {round}",
                delta.len()
            );
        }
    }
}
