//! Finding script files, and reading them as text.
//!
//! The compiler does no IO, so loading, watching and the tools all come here, and agree on which
//! files are a program.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use bpvm_compiler::MAX_SOURCE_BYTES;
use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use walkdir::{DirEntry, WalkDir};

use crate::{LoadError, Source};

/// The ending of a script.
pub const SCRIPT: &str = "bp";
/// The ending of a declaration file.
pub const DECLARATIONS: &str = "bpi";

/// Whatever its case.
pub fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(ending))
}

/// Editors and archivers leave hidden files with the same ending beside the real ones.
pub fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// What a path is known by, whichever links lead to it.
pub fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Every visible folder and file, by name, as far as this many folders deep. Links are followed,
/// and a folder that several lead to is gone into once.
pub fn walk(folder: &Path, depth: usize) -> impl Iterator<Item = Result<PathBuf, walkdir::Error>> {
    let mut folders = HashSet::new();
    let is_new = move |entry: &DirEntry| {
        (entry.depth() == 0 || !is_hidden(entry.file_name()))
            && (!entry.file_type().is_dir() || folders.insert(identity(entry.path())))
    };
    let walk = WalkDir::new(folder).max_depth(depth).follow_links(true).sort_by_file_name();
    walk.into_iter().filter_entry(is_new).filter_map(|entry| match entry {
        Ok(entry) => Some(Ok(entry.into_path())),
        // A link that is broken or leads in a circle matters only if it is named like a script.
        Err(error) => match error.path().filter(|path| path.is_symlink()) {
            Some(link) => (!link.file_name().is_some_and(is_hidden)).then(|| Ok(link.to_owned())),
            None => Some(Err(error)),
        },
    })
}

/// Whether the path is one to read, for a file with this ending. Reading a pipe may never end. A
/// broken link counts, so that it is reported.
pub fn is_file_with(path: &Path, ending: &str) -> bool {
    has_ending(path, ending) && path.metadata().map_or(true, |it| it.is_file())
}

/// The files with an ending that [`walk`] finds, each once.
pub fn files_in(
    folder: &Path,
    ending: &str,
    depth: usize,
) -> impl Iterator<Item = Result<PathBuf, walkdir::Error>> {
    let mut seen = HashSet::new();
    walk(folder, depth).filter(move |found| {
        found
            .as_ref()
            .map_or(true, |path| is_file_with(path, ending) && seen.insert(identity(path)))
    })
}

/// Reads what [`Vm::load_paths`](crate::Vm::load_paths) would load: each file, and the `.bp` files
/// in each folder and the folders inside it.
pub fn read_scripts(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<Vec<Source>, LoadError> {
    let mut sources = Vec::new();
    let mut seen = HashSet::new();
    for path in paths {
        for file in scripts_at(path.as_ref())? {
            if seen.insert(identity(&file)) {
                sources.push(read_file(&file)?);
            }
        }
    }
    Ok(sources)
}

/// Reads each of these files, whatever it is called.
pub fn read_files(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<Vec<Source>, LoadError> {
    paths.into_iter().map(|path| read_file(path.as_ref())).collect()
}

fn read_file(path: &Path) -> Result<Source, LoadError> {
    let (text, _) = File::open(path)
        .and_then(read_text)
        .map_err(|cause| LoadError::Read { path: path.to_owned(), cause })?;
    Ok(Source::new(&path.display().to_string(), &text))
}

/// A file itself, whatever it is called; or a folder's `.bp` files, by name.
pub fn scripts_at(path: &Path) -> Result<Vec<PathBuf>, LoadError> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let refuse = |path: PathBuf, cause| Err(LoadError::Read { path, cause });
    match files_in(path, SCRIPT, usize::MAX).collect::<Result<Vec<_>, _>>() {
        Ok(scripts) if scripts.is_empty() => refuse(
            path.into(),
            io::Error::new(ErrorKind::NotFound, "the folder holds no .bp files"),
        ),
        Ok(scripts) => Ok(scripts),
        Err(error) => refuse(error.path().unwrap_or(path).into(), error.into()),
    }
}

/// How a file spells its text.
#[derive(Clone, Copy)]
pub struct TextEncoding(&'static Encoding);

impl TextEncoding {
    /// The inverse of [`read_text`].
    pub fn encode(self, text: &str) -> Vec<u8> {
        if self.0 == UTF_8 {
            return text.into();
        }
        let bytes = if self.0 == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        text.encode_utf16().flat_map(bytes).collect()
    }
}

/// UTF-8, or UTF-16 with a byte-order mark. Anything else would have to be guessed. The mark stays
/// in the text.
pub fn read_text(source: impl Read) -> io::Result<(String, TextEncoding)> {
    let mut bytes = Vec::new();
    source.take(MAX_SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_SOURCE_BYTES {
        return Err(io::Error::new(
            ErrorKind::FileTooLarge,
            format!("it is larger than the limit of {} MiB", MAX_SOURCE_BYTES >> 20),
        ));
    }
    let (encoding, _) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
    let (text, is_malformed) = encoding.decode_without_bom_handling(&bytes);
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
    Ok((text.into_owned(), TextEncoding(encoding)))
}
