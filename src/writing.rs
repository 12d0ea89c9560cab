//! The one way in which files are written: so that a crash or a full disk leaves the old one.
//!
//! The new content goes into a file beside the old one, and is renamed over it. The rest of this
//! file is for the targets where that cannot be done, such as pipes.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const UNFINISHED_START: &str = ".bpvm-";
const UNFINISHED_END: &str = ".unfinished";

/// Gives a file this content, wholly or not at all. A link stays a link, and a file keeps its
/// permissions. What is no plain file, such as a pipe, is written to as it is.
pub fn write_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_with(path, |file| file.write_all(bytes))
}

fn write_with(path: &Path, write: impl Fn(&mut File) -> io::Result<()>) -> io::Result<()> {
    let in_place = || write(&mut File::create(path)?);
    let old = match path.metadata() {
        Ok(old) if !old.is_file() => return in_place(),
        Ok(old) if old.permissions().readonly() => {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
        }
        Ok(old) => Some(old),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let target = behind_links(path);
    // Such as `/dev/stdout`: whoever has opened it would be left with the old file.
    if is_open_file(&target) {
        return in_place();
    }
    match replace(&target, old.as_ref(), &write) {
        // The file may be the user's although its folder is not, or be mounted by itself.
        Err(error)
            if old.is_some()
                && matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::ResourceBusy
                ) =>
        {
            in_place()
        }
        outcome => outcome,
    }
}

/// Whether the path names a file by the number under which a process has it open.
fn is_open_file(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path.starts_with("/proc")
}

/// The path that a chain of links leads to, whether or not anything is there yet.
fn behind_links(path: &Path) -> PathBuf {
    /// More than any system follows.
    const MOST_LINKS: usize = 64;
    let next = |link: &PathBuf| {
        let target = link.read_link().ok().filter(|_| !is_open_file(link))?;
        Some(folder_of(link).join(target))
    };
    let chain = std::iter::successors(Some(path.to_owned()), next);
    chain.take(MOST_LINKS).last().unwrap_or_default()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Until the new file is whole and on the disk, the path names the old one.
fn replace(
    path: &Path,
    old: Option<&Metadata>,
    write: impl Fn(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    // On Windows, only the canonical form of a path can be longer than 260 characters as a file is renamed.
    let folder = &folder_of(path).canonicalize()?;
    let path = &folder.join(path.file_name().ok_or(ErrorKind::InvalidFilename)?);
    remove_abandoned_files(folder);
    let mut file = unfinished_file_in(folder)?;
    if let Some(old) = old {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only some users may give a file away. For the others it becomes their own.
            _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
        }
        file.as_file().set_permissions(old.permissions())?;
    }
    write(file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_folder(folder)
}

/// A new file, locked for as long as its writer lives.
fn unfinished_file_in(folder: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(UNFINISHED_START).suffix(UNFINISHED_END);
    loop {
        // Made as any other file is, and not for its owner alone.
        let file = builder.make_in(folder, |path| File::create_new(path))?;
        // Where there are no locks, no other writer gets one to remove the file with.
        _ = file.as_file().lock();
        // Another writer may have taken it for abandoned, just before the lock.
        if file.path().try_exists()? {
            return Ok(file);
        }
    }
}

/// Whether it is the file of a write that is under way, or that was killed.
pub fn is_unfinished(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.starts_with(UNFINISHED_START) && name.ends_with(UNFINISHED_END)
}

/// Removes what killed writers have left. What cannot be removed is no reason not to write.
fn remove_abandoned_files(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if is_unfinished(&path)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = File::open(&path)
            && file.try_lock().is_ok()
        {
            _ = fs::remove_file(&path);
        }
    }
}

/// So that a change of names lasts too. Elsewhere than on Unix, a folder cannot be opened.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_halfway_leaves_the_old_file_and_nothing_else() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("game.sav");
        write_file(&path, b"old")?;
        let outcome = write_with(&path, |file| {
            file.write_all(b"half of the n")?;
            assert_eq!(fs::read(&path)?, b"old");
            Err(ErrorKind::StorageFull.into())
        });
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::StorageFull);
        assert_eq!((fs::read(&path)?, fs::read_dir(&folder)?.count()), (b"old".to_vec(), 1));
        Ok(())
    }

    #[test]
    fn a_killed_write_is_cleared_away_and_a_living_one_is_not() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let living = unfinished_file_in(folder.path())?;
        let (file, killed) = unfinished_file_in(folder.path())?.keep()?;
        drop(file);
        write_file(&folder.path().join("other"), b"new")?;
        assert_eq!((living.path().exists(), killed.exists()), (true, false));
        Ok(())
    }

    #[test]
    #[cfg(unix)]
    fn links_permissions_and_pipes_stay() -> io::Result<()> {
        use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

        let folder = tempfile::tempdir()?;
        let [file, link, pipe] = ["file", "link", "pipe"].map(|name| folder.path().join(name));
        symlink("file", &link)?;
        write_file(&link, b"first")?;
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600))?;
        write_file(&link, b"second")?;
        assert!(link.is_symlink());
        assert_eq!(fs::read(&file)?, b"second");
        assert_eq!(file.metadata()?.permissions().mode() & 0o777, 0o600);

        assert!(std::process::Command::new("mkfifo").arg(&pipe).status()?.success());
        let heard = std::thread::scope(|scope| {
            let reader = scope.spawn(|| fs::read(&pipe));
            write_file(&pipe, b"through")?;
            reader.join().unwrap()
        })?;
        assert_eq!(heard, b"through");
        assert!(pipe.metadata()?.file_type().is_fifo());
        Ok(())
    }
}
