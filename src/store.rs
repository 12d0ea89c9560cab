//! Keeps save slots as files in one folder.
//!
//! Scripts choose the slots' names, so a name is escaped before it becomes part of a path.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;

use bpvm_stdlib::gameplay::check_quota;

use crate::writing::{sync_folder, write_file};
use crate::{MAX_SAVE_BYTES, SaveStore};

/// Slots as files in one folder, which is made when it is first written to.
#[derive(Clone, Debug)]
pub struct FolderStore {
    folder: PathBuf,
}

impl FolderStore {
    /// A store in this folder.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// The file of a slot: `slot-NAME.sav`. In the name, each byte but an ASCII letter, a digit,
    /// `-` and `_` is spelled `%XX`, so that no name is a path, or a device on Windows.
    pub fn path_of(&self, slot: &str) -> PathBuf {
        let spell = |byte: u8| {
            if byte.is_ascii_alphanumeric() || b"-_".contains(&byte) {
                char::from(byte).to_string()
            } else {
                format!("%{byte:02X}")
            }
        };
        self.folder.join(format!("slot-{}.sav", slot.bytes().map(spell).collect::<String>()))
    }
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome
        .map(Some)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

impl SaveStore for FolderStore {
    fn read(&mut self, slot: &str) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = unless_missing(File::open(self.path_of(slot)))? else { return Ok(None) };
        // One byte too many is enough for it to be refused.
        let mut bytes = Vec::new();
        file.take(MAX_SAVE_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| Some(bytes))
    }

    fn write(&mut self, slot: &str, bytes: &[u8]) -> io::Result<()> {
        let path = self.path_of(slot);
        fs::create_dir_all(&self.folder)?;
        let is_other_slot =
            |other: &PathBuf| *other != path && other.extension().is_some_and(|it| it == "sav");
        let others =
            fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path()).filter(is_other_slot);
        check_quota(others.map(|other| other.metadata().map_or(0, |it| it.len())), bytes.len())?;
        write_file(&path, bytes)
    }

    fn delete(&mut self, slot: &str) -> io::Result<bool> {
        let removed = unless_missing(fs::remove_file(self.path_of(slot)))?;
        removed.map_or(Ok(false), |()| sync_folder(&self.folder).map(|()| true))
    }

    fn contains(&mut self, slot: &str) -> io::Result<bool> {
        self.path_of(slot).try_exists()
    }
}
