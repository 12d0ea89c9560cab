//! A set of players' indices.
//!
//! Every replicated actor has some, so it is a few words with no allocation.

use bpvm_stdlib::gameplay::bridge::MOST_PLAYERS;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Players([u64; MOST_PLAYERS.div_ceil(64)]);

impl Players {
    pub fn has(&self, player: usize) -> bool {
        self.0[player / 64] >> (player % 64) & 1 == 1
    }

    pub fn set(&mut self, player: usize, is_in: bool) {
        let word = &mut self.0[player / 64];
        *word = *word & !(1 << (player % 64)) | u64::from(is_in) << (player % 64);
    }

    /// Those who are in just one of the two.
    pub fn differing_from(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] ^ other.0[index]))
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        self.0.into_iter().enumerate().flat_map(|(index, word)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)))
                .take_while(|rest| *rest != 0);
            rests.map(move |rest| index * 64 + rest.trailing_zeros() as usize)
        })
    }
}
