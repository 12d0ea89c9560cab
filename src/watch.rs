//! Reloading scripts as their files are saved.
//!
//! A thread looks at the files that a load would read, with the same walk. The system's notices of
//! changes would cost less, but they follow a folder rather than its path, and no links: after a
//! `git checkout` or a `mv` they would be about a folder that the game no longer loads from.

use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::files::{read_scripts, read_text, scripts_at};
use crate::{LoadError, Reloaded, Source, Vm};

/// An editor may save in several steps, and none but the last should be loaded.
const QUIET: Duration = Duration::from_millis(100);
/// The least time between two looks.
const INTERVAL: Duration = Duration::from_millis(50);
/// In a folder with very many files, the thread rests this many times as long as it has looked.
const REST_PER_LOOK: u32 = 20;
/// The coarsest clock of a file system. A file that is younger can change and keep its time.
const COARSEST_CLOCK: Duration = Duration::from_secs(2);

/// Watches the files and folders that a program was loaded from. It needs the feature `watch`.
pub struct Watcher {
    paths: Vec<PathBuf>,
    /// Set by the thread, which ends once this is dropped.
    has_settled: Arc<AtomicBool>,
    /// What was last read, or why it could not be, so that saving the same again does nothing.
    last_read: Result<Vec<String>, String>,
}

fn summary(read: &Result<Vec<Source>, LoadError>) -> Result<Vec<String>, String> {
    let texts = |sources: &Vec<Source>| sources.iter().map(|it| it.text().to_owned()).collect();
    read.as_ref().map(texts).map_err(LoadError::to_string)
}

impl Watcher {
    /// Begins to watch. Make it before loading, so that no edit falls between the two.
    pub fn new(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, LoadError> {
        let paths: Vec<_> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        let refuse = |path: &Path, cause| LoadError::Read { path: path.to_owned(), cause };
        for path in &paths {
            path.metadata().map_err(|cause| refuse(path, cause))?;
        }
        let has_settled = Arc::new(AtomicBool::new(false));
        let watched = paths.clone();
        let signal = Arc::downgrade(&has_settled);
        let mut lookout = Lookout { seen: fingerprint(&paths), changed_at: None };
        let keep_looking = move || {
            while let Some(signal) = signal.upgrade() {
                let began = Instant::now();
                signal.fetch_or(lookout.has_settled(&watched), Ordering::Relaxed);
                std::thread::sleep(INTERVAL.max(began.elapsed() * REST_PER_LOOK));
            }
        };
        let thread = std::thread::Builder::new().name("bpvm-watch".to_owned());
        thread.spawn(keep_looking).map_err(|cause| refuse(Path::new("."), cause))?;
        Ok(Self { last_read: summary(&read_scripts(&paths)), paths, has_settled })
    }

    /// Reloads if the scripts have changed and settled, and otherwise gives `None` at once. Call
    /// it between frames. After an error the old scripts run on, until the next edit.
    pub fn poll(&mut self, vm: &mut Vm) -> Option<Result<Reloaded, LoadError>> {
        self.changed_scripts().map(|sources| vm.reload(&sources?))
    }

    /// As [`poll`](Self::poll), but gives all the scripts instead of reloading them: for
    /// [`Vm::reload_with_context`], or for several VMs.
    pub fn changed_scripts(&mut self) -> Option<Result<Vec<Source>, LoadError>> {
        if !self.has_settled.swap(false, Ordering::Relaxed) {
            return None;
        }
        let sources = read_scripts(&self.paths);
        let before = std::mem::replace(&mut self.last_read, summary(&sources));
        (before != self.last_read).then_some(sources)
    }
}

impl std::fmt::Debug for Watcher {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Watcher").field(&self.paths).finish()
    }
}

/// What the thread knows.
struct Lookout {
    seen: u64,
    changed_at: Option<Instant>,
}

impl Lookout {
    /// Looks again. True once for each change, when no other has followed it for a while.
    fn has_settled(&mut self, paths: &[PathBuf]) -> bool {
        let before = std::mem::replace(&mut self.seen, fingerprint(paths));
        if before != self.seen {
            self.changed_at = Some(Instant::now());
        }
        self.changed_at.take_if(|at| at.elapsed() >= QUIET).is_some()
    }
}

/// Changes whenever what a load would read does.
fn fingerprint(paths: &[PathBuf]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for file in paths.iter().flat_map(|path| scripts_at(path).unwrap_or_default()) {
        file.hash(&mut hasher);
        if let Ok(metadata) = file.metadata() {
            hash_version(&file, &metadata, &mut hasher);
        }
    }
    hasher.finish()
}

fn hash_version(file: &Path, metadata: &Metadata, hasher: &mut impl Hasher) {
    let modified = metadata.modified().ok();
    (metadata.len(), modified).hash(hasher);
    // A copy or an archive may bring the old time along.
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()).hash(hasher);
    }
    let is_young = modified.and_then(|it| it.elapsed().ok()).is_some_and(|it| it < COARSEST_CLOCK);
    if is_young && metadata.is_file() {
        File::open(file).and_then(read_text).map(|(text, _)| text).ok().hash(hasher);
    }
}
