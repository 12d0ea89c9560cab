//! What old state and new scripts did not agree on.
//!
//! Equal mismatches are counted rather than listed, since one changed property may affect thousands
//! of objects.

use std::fmt;

use bpvm_model::error::{Error, ErrorKind, error};
use indexmap::IndexMap;

/// What a [`Mismatch`] has cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MismatchKind {
    /// A value could not be converted, and a default stands in its place.
    Value,
    /// An object could not be loaded, or was destroyed by a reload.
    Object,
    /// Code that was waiting has been cancelled.
    Wait,
}

/// One way in which a save game, or a running world, does not fit the scripts. Prints as a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    kind: MismatchKind,
    subject: String,
    message: String,
    count: usize,
}

impl Mismatch {
    /// What it has cost.
    pub fn kind(&self) -> MismatchKind {
        self.kind
    }

    /// The class, property or function by its old name, such as `Hero.Health`.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// What did not fit, and what was done about it.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// How many values, objects or waits it has happened to.
    pub fn count(&self) -> usize {
        self.count
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}`: {}", self.subject, self.message)?;
        if self.count > 1 { write!(formatter, " ({} times)", self.count) } else { Ok(()) }
    }
}

#[derive(Default)]
pub(crate) struct Mismatches(IndexMap<(MismatchKind, String, String), usize>);

impl Mismatches {
    pub fn add(
        &mut self,
        kind: MismatchKind,
        subject: impl fmt::Display,
        message: impl fmt::Display,
    ) {
        *self.0.entry((kind, subject.to_string(), message.to_string())).or_default() += 1;
    }

    pub fn as_error(&mut self) -> Error {
        let first = std::mem::take(self).finish().first().map(Mismatch::to_string);
        error!(
            ErrorKind::Incompatible,
            "the snapshot does not fit this VM: {}",
            first.unwrap_or_default()
        )
    }

    pub fn finish(self) -> Vec<Mismatch> {
        let all = self.0.into_iter();
        all.map(|((kind, subject, message), count)| Mismatch { kind, subject, message, count })
            .collect()
    }
}
