//! Listing folders that may be anything, and replacing a script.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use bpvm::__tooling::{is_hidden, write_atomically};

/// What a folder holds that is not hidden, by name, each with whether it is a folder to go into.
pub fn list(folder: &Path) -> io::Result<Vec<(PathBuf, bool)>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, kind) = (entry.path(), entry.file_type()?);
        // A link to a folder may lead in a circle, and reading a pipe may never end.
        let is_wanted = kind.is_dir() || kind.is_file() || path.is_file();
        if is_wanted && !is_hidden(&entry.file_name()) {
            entries.push((path, kind.is_dir()));
        }
    }
    entries.sort();
    Ok(entries)
}

/// The files in a folder and those inside it, by name. Fails after looking at `limit` entries.
pub fn files_under(folder: &Path, limit: usize) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut waiting, mut count) = (Vec::new(), vec![(folder.to_owned(), true)], 0);
    while let Some((path, is_folder)) = waiting.pop() {
        count += 1;
        match is_folder {
            _ if count > limit => return Err(io::Error::other("the folder holds too many files")),
            true => waiting.extend(list(&path)?.into_iter().rev()),
            false => files.push(path),
        }
    }
    Ok(files)
}

/// Replaces a file in one step, so that a reader or a crash finds the old one or the new one.
/// A link stays a link, and the permissions stay.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let target = path.canonicalize()?;
    let metadata = target.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    if metadata.permissions().readonly() {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
    }
    write_atomically(&target, |file| {
        file.set_permissions(metadata.permissions())?;
        file.write_all(bytes)
    })
}
