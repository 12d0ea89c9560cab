//! Why scripts could not be loaded.
//!
//! It is apart from `Error` because it holds the compiler's diagnostics, which the VM does not
//! know.

use std::fmt;
use std::path::PathBuf;

use crate::{Diagnostic, Error, ErrorKind};

/// Why scripts could not be loaded. Prints in full, diagnostics included.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// A file or a folder could not be read as scripts.
    #[error("cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Read {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: std::io::Error,
    },
    /// The scripts or the config files have mistakes. These are all the errors and warnings.
    #[error("{}", .0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n\n"))]
    Compile(Vec<Diagnostic>),
    /// The scripts compiled, but the VM could not take them: their constants and defaults pass
    /// the heap limit, or a native `Default` panicked.
    #[error(transparent)]
    Link(Error),
    /// A mod cannot have its name, or there is no mod with the name that was given.
    #[error("{0}")]
    Refused(String),
}

impl LoadError {
    /// The compiler's errors and warnings, if it got to run.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        if let Self::Compile(diagnostics) = self { diagnostics } else { &[] }
    }
}

// The same as `Display`, so that `fn main() -> Result<…>` and `unwrap` show the diagnostics.
impl fmt::Debug for LoadError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl From<LoadError> for Error {
    fn from(error: LoadError) -> Self {
        Self::new(ErrorKind::Load, error.to_string())
    }
}
