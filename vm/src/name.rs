//! Text that keeps its spelling and is equal whatever its case.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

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
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Goes through upper case first, so that letters with two lower-case forms (σ and ς) meet.
fn folded(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

pub(crate) fn same_name(left: &str, right: &str) -> bool {
    if left.is_ascii() && right.is_ascii() {
        return left.eq_ignore_ascii_case(right);
    }
    folded(left).eq(folded(right))
}

pub(crate) fn compare_names(left: &str, right: &str) -> Ordering {
    folded(left).cmp(folded(right))
}

pub(crate) fn hash_name(text: &str, hasher: &mut impl Hasher) {
    if text.is_ascii() {
        text.bytes().for_each(|byte| hasher.write_u32(byte.to_ascii_lowercase().into()));
    } else {
        folded(text).for_each(|letter| hasher.write_u32(letter.into()));
    }
}

/// Looks a [`Name`] key up without allocating one.
pub(crate) struct Spelling<'a>(pub &'a str);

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
    let lowered = wanted.to_lowercase();
    let length = lowered.chars().count();
    let allowed = if length < 3 { 0 } else { (length / 3).max(1) };
    candidates
        .into_iter()
        .filter(|candidate| *candidate != wanted)
        .filter(|candidate| candidate.chars().count().abs_diff(length) <= allowed)
        // Each comparison costs the square of the length, and a hint is not worth a long wait.
        .take(500_000 / (length * length).max(100))
        .map(|candidate| (strsim::osa_distance(&lowered, &candidate.to_lowercase()), candidate))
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
