//! Text that keeps its spelling and is equal whatever its case.
//!
//! A name is not an entry in a global table, as Unreal's is. Scripts make names at run time, and
//! those have to be freed like any other text.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use unicase::UniCase;

/// The language's `name`: text that keeps its spelling and is equal whatever its case.
///
/// A `Name` belongs to no VM.
#[derive(Clone, Default)]
pub struct Name(Arc<str>);

impl Name {
    /// Makes a name with this spelling.
    pub fn new(spelling: &str) -> Self {
        Self(spelling.into())
    }

    /// The name as it was spelled.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The text by Unicode's full case folding: the same for all that differ only in case.
pub fn fold_case(text: &str) -> String {
    UniCase::new(text).to_folded_case()
}

/// Compares up to 16 bytes with two loads from each side, which may overlap. For text this short
/// a call of `memcmp` would cost several times as much. Gives `None` for longer text.
#[inline(always)]
pub fn same_short_bytes(left: &[u8], right: &[u8]) -> Option<bool> {
    #[inline(always)]
    fn have_same_ends<const WIDTH: usize>(left: &[u8], right: &[u8]) -> bool {
        left.first_chunk::<WIDTH>() == right.first_chunk()
            && left.last_chunk::<WIDTH>() == right.last_chunk()
    }
    if left.len() != right.len() {
        return Some(false);
    }
    match left.len() {
        8..=16 => Some(have_same_ends::<8>(left, right)),
        4..8 => Some(have_same_ends::<4>(left, right)),
        2..4 => Some(have_same_ends::<2>(left, right)),
        0..2 => Some(left.first() == right.first()),
        _ => None,
    }
}

/// Whether the first bytes of two names already show that the names differ.
#[inline(always)]
pub fn begin_differently(left: &[u8], right: &[u8]) -> bool {
    const CASE_BIT: u8 = b'a' - b'A';
    match (left.first(), right.first()) {
        (Some(own), Some(other)) => (own | other).is_ascii() && (own ^ other) & !CASE_BIT != 0,
        _ => false,
    }
}

/// Compares bytes for as long as they are the same or are ASCII, which is nearly always to the end.
#[inline]
pub fn same_name(left: &str, right: &str) -> bool {
    if left == right {
        return true;
    }
    for (own, other) in left.bytes().zip(right.bytes()) {
        if own == other {
            continue;
        }
        if !(own | other).is_ascii() {
            return same_when_folded(left, right);
        }
        if !own.eq_ignore_ascii_case(&other) {
            return false;
        }
    }
    // No letter folds to nothing, so one name is not the same as a longer that begins with it.
    left.len() == right.len()
}

#[cold]
fn same_when_folded(left: &str, right: &str) -> bool {
    UniCase::unicode(left) == UniCase::unicode(right)
}

pub fn compare_names(left: &str, right: &str) -> Ordering {
    UniCase::unicode(left).cmp(&UniCase::unicode(right))
}

/// Hashes the folded text eight bytes at a time. Some other letters fold to ASCII, as `ſ` does to
/// `s`, so both ways must feed the hasher alike.
#[inline]
pub fn hash_name(text: &str, hasher: &mut impl Hasher) {
    if text.is_ascii() {
        hash_words(text.as_bytes(), hasher);
    } else {
        hash_words(fold_case(text).as_bytes(), hasher);
    }
}

#[inline]
fn hash_words(bytes: &[u8], hasher: &mut impl Hasher) {
    let (words, rest) = bytes.as_chunks::<8>();
    for word in words {
        hasher.write_u64(u64::from_le_bytes(word.map(|byte| byte.to_ascii_lowercase())));
    }
    let mut last = 0;
    for byte in rest {
        last = last << 8 | u64::from(byte.to_ascii_lowercase());
    }
    hasher.write_u64(last);
}

/// What has lately been found for a few spellings. Games use the same ones again and again, and a
/// look here takes no hashing.
pub struct BySpelling<T>(Box<[Option<(Name, T)>; PLACES]>);

const PLACES: usize = 64;

impl<T> Default for BySpelling<T> {
    fn default() -> Self {
        Self(Box::new([const { None }; PLACES]))
    }
}

impl<T: Copy> BySpelling<T> {
    /// Longer names are not kept, so that this holds little memory.
    const LONGEST: usize = 64;

    #[inline(always)]
    fn position(spelling: &str) -> usize {
        let bytes = spelling.as_bytes();
        let Some(last) = bytes.len().checked_sub(1) else { return 0 };
        (usize::from(bytes[0]) * 5 + usize::from(bytes[last]) + bytes.len() * 9) % PLACES
    }

    /// The place for a spelling, and whether that has it now.
    #[inline(always)]
    fn place(&mut self, spelling: &str) -> (&mut Option<(Name, T)>, bool) {
        let place = &mut self.0[Self::position(spelling)];
        let is_there = place.as_ref().is_some_and(|(name, _)| name.as_str() == spelling);
        (place, is_there)
    }

    /// What `look_up` has given for this spelling, or gives now.
    #[inline(always)]
    pub fn find<E>(
        &mut self,
        spelling: &str,
        look_up: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        match self.place(spelling) {
            (Some((_, found)), true) => Ok(*found),
            (place, _) => {
                std::hint::cold_path();
                let found = look_up()?;
                if spelling.len() <= Self::LONGEST {
                    *place = Some((Name::new(spelling), found));
                }
                Ok(found)
            }
        }
    }
}

impl BySpelling<()> {
    /// The name with this spelling, if it is short and has lately been shared.
    #[inline(always)]
    pub fn recent(&self, spelling: &str) -> Option<&Name> {
        let (name, ()) = self.0[Self::position(spelling)].as_ref()?;
        same_short_bytes(name.as_bytes(), spelling.as_bytes())?.then_some(name)
    }

    /// A name with this spelling. Sharing one is much cheaper than allocating it.
    pub fn share(&mut self, spelling: &str) -> Name {
        match self.place(spelling) {
            (Some((name, ())), true) => name.clone(),
            (place, _) => {
                std::hint::cold_path();
                let name = Name::new(spelling);
                if spelling.len() <= Self::LONGEST {
                    *place = Some((name.clone(), ()));
                }
                name
            }
        }
    }
}

/// Looks a [`Name`] key up without allocating one.
pub struct Spelling<'a>(pub &'a str);

impl Hash for Spelling<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hash_name(self.0, hasher);
    }
}

impl indexmap::Equivalent<Name> for Spelling<'_> {
    fn equivalent(&self, key: &Name) -> bool {
        same_name(self.0, key)
    }
}

/// The candidate that `wanted` is most likely a misspelling of.
pub fn closest_name<'a>(
    wanted: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    const LONGEST_COMPARED: usize = 64;
    if wanted.len() > LONGEST_COMPARED {
        return None;
    }
    let folded = fold_case(wanted);
    let length = folded.chars().count();
    let allowed = if length < 3 { 0 } else { (length / 3).max(1) };
    candidates
        .into_iter()
        .filter(|candidate| *candidate != wanted)
        .filter(|candidate| candidate.chars().count().abs_diff(length) <= allowed)
        // Each comparison costs the square of the length, and a hint is not worth a long wait.
        .take(500_000 / (length * length).max(100))
        .map(|candidate| (strsim::osa_distance(&folded, &fold_case(candidate)), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        same_name(self, other)
    }
}

impl Eq for Name {}

impl PartialEq<str> for Name {
    fn eq(&self, other: &str) -> bool {
        same_name(self, other)
    }
}

impl PartialEq<&str> for Name {
    fn eq(&self, other: &&str) -> bool {
        same_name(self, other)
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        compare_names(self, other)
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hash_name(self, hasher);
    }
}

impl Deref for Name {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Name {
    fn from(spelling: &str) -> Self {
        Self::new(spelling)
    }
}

impl From<String> for Name {
    fn from(spelling: String) -> Self {
        Self(spelling.into())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(formatter)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), formatter)
    }
}
