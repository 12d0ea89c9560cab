//! Save slots as files, and writing a file so that a crash cannot leave half of it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use bpvm_stdlib::gameplay::check_quota;

use crate::{MAX_SAVE_BYTES, SaveStore};

/// Until the new file is whole and on the disk, the path names the old one.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Made as any other file is, and not for its owner alone.
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    write(file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_folder(folder)
}

/// So that a change of names lasts too. Elsewhere than on Unix, a folder cannot be opened.
fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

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
        let spell = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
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
        write_atomically(&path, |file| file.write_all(bytes))
    }

    fn delete(&mut self, slot: &str) -> io::Result<bool> {
        let removed = unless_missing(fs::remove_file(self.path_of(slot)))?;
        removed.map_or(Ok(false), |()| sync_folder(&self.folder).map(|()| true))
    }

    fn contains(&mut self, slot: &str) -> io::Result<bool> {
        self.path_of(slot).try_exists()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_halfway_leaves_the_old_file_and_nothing_else() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("game.sav");
        write_atomically(&path, |file| file.write_all(b"old"))?;
        let outcome = write_atomically(&path, |file| {
            file.write_all(b"half of the n")?;
            assert_eq!(fs::read(&path)?, b"old");
            Err(ErrorKind::StorageFull.into())
        });
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::StorageFull);
        assert_eq!((fs::read(&path)?, fs::read_dir(&folder)?.count()), (b"old".to_vec(), 1));
        Ok(())
    }
}
