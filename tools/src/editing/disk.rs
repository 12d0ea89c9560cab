//! Finding, reading and replacing script files, by the same rules as loading them.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use bpvm_compiler::MAX_SOURCE_BYTES;

pub const SCRIPT: &str = "bp";
pub const DECLARATIONS: &str = "bpi";

pub fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(ending))
}

/// What a folder holds that is not hidden, by name, each with whether it is a folder to go into.
pub fn list(folder: &Path) -> io::Result<Vec<(PathBuf, bool)>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, kind) = (entry.path(), entry.file_type()?);
        // A link to a folder may lead in a circle, and reading a pipe may never end.
        let is_wanted = kind.is_dir() || kind.is_file() || path.is_file();
        if is_wanted && !entry.file_name().as_encoded_bytes().starts_with(b".") {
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

#[derive(Clone, Copy)]
pub enum Encoding {
    Utf8,
    Utf16 { is_big_endian: bool },
}

impl Encoding {
    pub fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into(),
            Self::Utf16 { is_big_endian } => {
                let bytes = if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                text.encode_utf16().flat_map(bytes).collect()
            }
        }
    }
}

/// UTF-8, or UTF-16 with a byte-order mark. The mark stays in the text.
pub fn read(source: impl Read) -> io::Result<(String, Encoding)> {
    let mut bytes = Vec::new();
    source.take(MAX_SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_SOURCE_BYTES {
        let message = format!("it is larger than the limit of {} MiB", MAX_SOURCE_BYTES >> 20);
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    let decoded = match bytes.as_chunks() {
        (pairs @ [mark @ ([0xFF, 0xFE] | [0xFE, 0xFF]), ..], []) => {
            let is_big_endian = mark[0] == 0xFE;
            let unit = if is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
            let units: Vec<_> = pairs.iter().copied().map(unit).collect();
            String::from_utf16(&units).ok().map(|text| (text, Encoding::Utf16 { is_big_endian }))
        }
        _ => String::from_utf8(bytes).ok().map(|text| (text, Encoding::Utf8)),
    };
    decoded.filter(|(text, _)| !text.contains('\0')).ok_or_else(|| {
        io::Error::new(ErrorKind::InvalidData, "it is not text; save it with the UTF-8 encoding")
    })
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
    // Hidden, so that a game that watches the folder does not load it.
    let draft = target.with_file_name(format!(".bp-fmt-{}.tmp", std::process::id()));
    let mut file = File::create_new(&draft)?;
    let written = file
        .set_permissions(metadata.permissions())
        .and_then(|()| file.write_all(bytes))
        .and_then(|()| file.sync_all());
    drop(file);
    written.and_then(|()| fs::rename(&draft, &target)).inspect_err(|_| _ = fs::remove_file(&draft))
}
