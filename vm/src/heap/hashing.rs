//! The hashes of text and of keys.
//!
//! Machine code works out the hash of a key itself, so that is only a few multiplications. The seeds are random, so that no
//! script can choose keys that collide.

use std::hash::{BuildHasher, Hasher};

use bpvm_model::name::hash_name;
use foldhash::fast::RandomState;

/// The hash of empty text. No text has the hash zero, which stands for one that is not known yet.
pub const EMPTY_TEXT_HASH: u32 = 1;

/// One VM's way of hashing.
#[derive(Clone)]
pub struct KeyHasher {
    pub(super) state: RandomState,
    /// What a key's hash starts as, and what it is multiplied by for each slot.
    pub seeds: [u64; 2],
}

impl Default for KeyHasher {
    fn default() -> Self {
        let state = RandomState::default();
        Self { seeds: [state.hash_one(1), state.hash_one(2) | 1], state }
    }
}

impl KeyHasher {
    /// What it is multiplied by at the end. One round alone leaves runs of neighbours with some seeds.
    pub const FINISH: u64 = 0x9E37_79B9_7F4A_7C15;

    /// The hash of a string or a name.
    #[inline]
    pub fn text(&self, text: &str, is_name: bool) -> u32 {
        if text.is_empty() {
            return EMPTY_TEXT_HASH;
        }
        let mut hasher = self.state.build_hasher();
        if is_name {
            hash_name(text, &mut hasher)
        } else {
            hasher.write(text.as_bytes())
        }
        (hasher.finish() as u32).max(1)
    }

    /// The hash of a key from its slots, with each text's hash in its place. A key that is only text has that text's.
    #[inline(always)]
    pub(super) fn words(&self, words: impl Iterator<Item = u64>) -> u64 {
        let hash =
            words.fold(self.seeds[0], |hash, word| folded_product(hash ^ word, self.seeds[1]));
        folded_product(hash, Self::FINISH)
    }
}

#[inline(always)]
fn folded_product(left: u64, right: u64) -> u64 {
    let product = u128::from(left) * u128::from(right);
    product as u64 ^ (product >> 64) as u64
}
