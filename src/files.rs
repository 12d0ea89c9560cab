//! Finding `.bp` files and reading them as text.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use bpvm_compiler::MAX_SOURCE_BYTES;
use encoding_rs::{Encoding, UTF_8};
use walkdir::{DirEntry, WalkDir};

use crate::{LoadError, Source};

/// The scripts at these paths, in order, each once.
pub(crate) fn read_scripts(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<Vec<Source>, LoadError> {
    let (mut sources, mut seen) = (Vec::new(), HashSet::new());
    for path in paths {
        for file in scripts_at(path.as_ref())? {
            if seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) {
                let text = read_text(&file)
                    .map_err(|cause| LoadError::Read { path: file.clone(), cause })?;
                sources.push(Source::new(&file.display().to_string(), &text));
            }
        }
    }
    Ok(sources)
}

/// A file itself, whatever it is called; or a folder's `.bp` files, by name.
fn scripts_at(path: &Path) -> Result<Vec<PathBuf>, LoadError> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    // Editors and archivers leave hidden files with the same ending beside the real ones.
    let is_visible = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut scripts = Vec::new();
    for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_visible) {
        let entry = entry.map_err(|error| LoadError::Read {
            path: error.path().unwrap_or(path).to_owned(),
            cause: error.into(),
        })?;
        if entry.path().extension().is_some_and(|ending| ending.eq_ignore_ascii_case("bp"))
            && !entry.path().is_dir()
        {
            scripts.push(entry.into_path());
        }
    }
    if scripts.is_empty() {
        return Err(LoadError::Read {
            path: path.to_owned(),
            cause: io::Error::new(ErrorKind::NotFound, "the folder holds no .bp files"),
        });
    }
    Ok(scripts)
}

/// UTF-8, or UTF-16 with a byte-order mark. Anything else would have to be guessed.
fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_SOURCE_BYTES {
        return Err(io::Error::new(
            ErrorKind::FileTooLarge,
            format!("it is larger than the limit of {} MiB", MAX_SOURCE_BYTES >> 20),
        ));
    }
    let (encoding, mark_length) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
    let (text, is_malformed) = encoding.decode_without_bom_handling(&bytes[mark_length..]);
    let first_bad =
        text.find(|letter| letter == '\0' || is_malformed && letter == char::REPLACEMENT_CHARACTER);
    if let Some(at) = first_bad {
        let line = text[..at].matches('\n').count() + 1;
        let message = format!(
            "line {line} is not {} text; save the file with the UTF-8 encoding",
            encoding.name()
        );
        return Err(io::Error::new(ErrorKind::InvalidData, message));
    }
    Ok(text.into_owned())
}
