//! The formatter. It changes nothing but the space between tokens and comments.
//!
//! `pieces` reads the text, `layout` decides where lines begin, and `render` writes them.

mod layout;
mod pieces;
mod render;

use std::fmt;

use pieces::Piece;

use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::source::{Files, MAX_SOURCE_BYTES, Source};
use crate::syntax;

/// Why a file was not formatted.
#[derive(Debug)]
pub enum FormatError {
    /// It has these syntax errors.
    Syntax(Vec<Diagnostic>),
    /// It is too large to compile, or would be.
    TooLarge,
    /// The result would not have had the same tokens and comments, which is the formatter's fault.
    Changed,
}

impl fmt::Display for FormatError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(_) => write!(formatter, "it has syntax errors"),
            Self::TooLarge => {
                write!(formatter, "it would be larger than {} MiB", MAX_SOURCE_BYTES >> 20)
            }
            Self::Changed => write!(formatter, "a bug in the formatter would change its meaning"),
        }
    }
}

impl std::error::Error for FormatError {}

/// Gives `text` in the one style. `name` is what messages call it.
///
/// A byte-order mark stays. Lines end with CRLF if the first one does, and otherwise with LF.
pub fn format(name: &str, text: &str) -> Result<String, FormatError> {
    let formatted = with_pieces(name, text, |before| {
        let formatted = render::render(before, &layout::lay_out(before))?;
        // The result replaces someone's only copy, so it is read back first.
        let is_same = |after: &[Piece<'_>]| Ok(pieces::words(before).eq(pieces::words(after)));
        match with_pieces(name, &formatted, is_same) {
            Ok(true) => Ok(formatted),
            _ => Err(FormatError::Changed),
        }
    })?;
    let mark = if text.starts_with('\u{FEFF}') { "\u{FEFF}" } else { "" };
    let has_crlf = text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    Ok(mark.to_owned() + &if has_crlf { formatted.replace('\n', "\r\n") } else { formatted })
}

fn with_pieces<T>(
    name: &str,
    text: &str,
    work: impl FnOnce(&[Piece<'_>]) -> Result<T, FormatError>,
) -> Result<T, FormatError> {
    let sources = [Source::new(name, text)];
    let files = Files::new(&sources).map_err(|_| FormatError::TooLarge)?;
    let mut diagnostics = Diagnostics::default();
    let tree = syntax::parse(&files, &mut diagnostics);
    if !diagnostics.errors.is_empty() {
        return Err(FormatError::Syntax(diagnostics.finish(&files)));
    }
    work(&pieces::read(files.all()[0].text, &tree))
}
