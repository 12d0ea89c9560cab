//! Reloading scripts as their files are saved.
//!
//! A thread looks at the files that a load would read, with the same walk. The system's notices of
//! changes would cost less, but they follow a folder rather than its path, and no links: after a
//! `git checkout` or a `mv` they would be about a folder that the game no longer loads from.

use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::contents::{Edit, are_same};
use crate::files::{read_files, read_scripts, read_text, scripts_at};
use crate::{Contexts, Lending, LoadError, Mod, Reloaded, Source, Vm};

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
    mods: Vec<Mod>,
    /// Each with whether it may be missing.
    config: Vec<(PathBuf, bool)>,
    /// The thread ends once this is dropped.
    shared: Arc<Shared>,
    /// The changes that had settled when the files were last read.
    changes_seen: u64,
    /// What was last read of the scripts and of the rest, or why it could not be, so that saving the same again does nothing.
    last_read: [Summary; 2],
}

struct Shared {
    paths: Mutex<Vec<PathBuf>>,
    settled_changes: AtomicU64,
}

impl Shared {
    fn paths(&self) -> MutexGuard<'_, Vec<PathBuf>> {
        self.paths.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

type Summary = Result<Vec<String>, String>;

fn texts<'a>(sources: impl IntoIterator<Item = &'a Source>) -> Vec<String> {
    sources.into_iter().map(|it| it.text().to_owned()).collect()
}

fn summary_of_rest(read: &Result<Edit, LoadError>) -> Summary {
    let all = |edit: &Edit| {
        texts(edit.mods.iter().flat_map(|it| &it.sources).chain(edit.config.iter().flatten()))
    };
    read.as_ref().map(all).map_err(LoadError::to_string)
}

impl Watcher {
    /// Begins to watch. Make it before loading, so that no edit falls between the two.
    pub fn new(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, LoadError> {
        let paths: Vec<_> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        let refuse = |path: &Path, cause| LoadError::Read { path: path.to_owned(), cause };
        for path in &paths {
            path.metadata().map_err(|cause| refuse(path, cause))?;
        }
        let shared = Arc::new(Shared { paths: paths.clone().into(), settled_changes: 0.into() });
        let signal = Arc::downgrade(&shared);
        let mut lookout = Lookout { seen: fingerprint(&paths), changed_at: None };
        let keep_looking = move || {
            while let Some(shared) = signal.upgrade() {
                let began = Instant::now();
                let watched = shared.paths().clone();
                shared
                    .settled_changes
                    .fetch_add(lookout.has_settled(&watched).into(), Ordering::Relaxed);
                std::thread::sleep(INTERVAL.max(began.elapsed() * REST_PER_LOOK));
            }
        };
        let thread = std::thread::Builder::new().name("bpvm-watch".to_owned());
        thread.spawn(keep_looking).map_err(|cause| refuse(Path::new("."), cause))?;
        let scripts = read_scripts(&paths).as_ref().map(texts).map_err(LoadError::to_string);
        Ok(Self {
            last_read: [scripts, Ok(Vec::new())],
            paths,
            mods: Vec::new(),
            config: Vec::new(),
            shared,
            changes_seen: 0,
        })
    }

    /// Also watches the folder of a mod that was made by [`Mod::from_folder`].
    #[must_use]
    pub fn with_mod(mut self, watched: &Mod) -> Self {
        self.mods.extend(watched.folder.is_some().then(|| watched.clone()));
        self.also_watching(watched.folder.clone())
    }

    /// Also watches a config file. Give it all of them, in their order. One that is not there yet counts as empty whenever it is missing.
    #[cfg(feature = "config")]
    #[must_use]
    pub fn with_config(mut self, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref().to_owned();
        self.config.push((path.clone(), !path.exists()));
        self.also_watching(Some(path))
    }

    fn also_watching(mut self, path: Option<PathBuf>) -> Self {
        self.shared.paths().extend(path);
        self.last_read[1] = summary_of_rest(&self.read_rest());
        self
    }

    /// The mods and the config files.
    fn read_rest(&self) -> Result<Edit, LoadError> {
        let mut mods = Vec::new();
        for old in &self.mods {
            mods.push(Mod {
                sources: Mod::new(&old.name, &read_scripts(&old.folder)?).sources,
                ..old.clone()
            });
        }
        let present =
            self.config.iter().filter(|(path, may_be_missing)| !may_be_missing || path.exists());
        let config =
            (!self.config.is_empty()).then(|| read_files(present.map(|it| &it.0))).transpose()?;
        Ok(Edit { mods, config, ..Edit::default() })
    }

    /// Reloads if the files have changed and settled, and otherwise gives `None` at once. Call
    /// it between frames. After an error the old scripts run on, until the next edit.
    pub fn poll(&mut self, vm: &mut Vm) -> Option<Result<Reloaded, LoadError>> {
        vm.lending(&mut Contexts::new()).poll(self)
    }

    /// As [`poll`](Self::poll), but gives all the game's scripts instead of reloading them, for several VMs.
    /// It passes over mods and config files.
    pub fn changed_scripts(&mut self) -> Option<Result<Vec<Source>, LoadError>> {
        self.read_if_settled().and_then(|(sources, has_changed)| has_changed.then_some(sources))
    }

    /// The game's scripts, and whether they differ from last time.
    fn read_if_settled(&mut self) -> Option<(Result<Vec<Source>, LoadError>, bool)> {
        let changes = self.shared.settled_changes.load(Ordering::Relaxed);
        if std::mem::replace(&mut self.changes_seen, changes) == changes {
            return None;
        }
        let sources = read_scripts(&self.paths);
        let before = std::mem::replace(
            &mut self.last_read[0],
            sources.as_ref().map(texts).map_err(LoadError::to_string),
        );
        Some((sources, before != self.last_read[0]))
    }

    /// If any file has changed: all that differs from what the VM has, so also what an earlier reload has refused.
    #[doc(hidden)]
    pub fn next_edit(&mut self, vm: &Vm) -> Option<Result<Edit, LoadError>> {
        let (scripts, have_scripts_changed) = self.read_if_settled()?;
        let rest = self.read_rest();
        let before = std::mem::replace(&mut self.last_read[1], summary_of_rest(&rest));
        let differences = |scripts: Vec<Source>| {
            let Edit { mut mods, config, .. } = rest?;
            let current = &vm.contents;
            mods.retain(|new| {
                current.find_mod(&new.name).is_some_and(|old| !are_same(&old.sources, &new.sources))
            });
            let are_scripts_new =
                have_scripts_changed || !are_same(&current.loads.sources(), &scripts);
            let config = config.filter(|files| !are_same(files, &current.config));
            Ok(Edit { scripts: are_scripts_new.then_some(scripts), mods, config, unloaded: None })
        };
        (have_scripts_changed || before != self.last_read[1]).then(|| scripts.and_then(differences))
    }
}

impl Lending<'_, '_> {
    /// See [`Watcher::poll`].
    pub fn poll(&mut self, watcher: &mut Watcher) -> Option<Result<Reloaded, LoadError>> {
        watcher.next_edit(self.vm).map(|edit| self.apply(&edit?))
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
