//! Reloading scripts as their files are saved.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher as _};

use crate::files::{SCRIPT, has_ending, read_scripts};
use crate::{LoadError, Reloaded, Source, Vm};

/// An editor may save in several steps, and none but the last should be loaded.
const QUIET: Duration = Duration::from_millis(100);

/// Watches the files and folders that a program was loaded from. It needs the feature `watch`.
pub struct Watcher {
    paths: Vec<PathBuf>,
    last_change: Arc<Mutex<Option<Instant>>>,
    /// What was last read, so that saving the same again does nothing.
    texts: Option<Vec<String>>,
    _watcher: RecommendedWatcher,
}

fn texts_of(sources: &[Source]) -> Vec<String> {
    sources.iter().map(|source| source.text().to_owned()).collect()
}

impl Watcher {
    /// Begins to watch. Make it before loading, so that no edit falls between the two.
    pub fn new(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, LoadError> {
        let paths: Vec<_> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        let refuse = |path: &Path, cause| LoadError::Read { path: path.to_owned(), cause };
        let real =
            paths.iter().map(|path| path.canonicalize().map_err(|cause| refuse(path, cause)));
        let real = real.collect::<Result<Vec<_>, _>>()?;

        let last_change = Arc::new(Mutex::new(None));
        let (noted, named) = (last_change.clone(), real.clone());
        // With no ending it may be a folder. A log beside the scripts must not keep them from settling.
        let matters = move |path: &PathBuf| {
            named.contains(path) || path.extension().is_none() || has_ending(path, SCRIPT)
        };
        let hear = move |event: notify::Result<Event>| {
            if event.map_or(true, |it| {
                it.need_rescan() || !it.kind.is_access() && it.paths.iter().any(&matters)
            }) {
                *noted.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
            }
        };
        let mut watcher = notify::recommended_watcher(hear)
            .map_err(|cause| refuse(Path::new("."), io::Error::other(cause)))?;
        for path in &real {
            // A file that is saved by renaming is another file afterwards, so its folder is watched.
            let watched = match path.parent().filter(|_| !path.is_dir()) {
                Some(folder) if real.iter().any(|other| folder.starts_with(other)) => Ok(()),
                Some(folder) => watcher.watch(folder, RecursiveMode::NonRecursive),
                None => watcher.watch(path, RecursiveMode::Recursive),
            };
            watched.map_err(|cause| refuse(path, io::Error::other(cause)))?;
        }
        let texts = read_scripts(&paths).ok().as_deref().map(texts_of);
        Ok(Self { paths, last_change, texts, _watcher: watcher })
    }

    /// Reloads if the scripts have changed and settled, and otherwise gives `None` at once. Call
    /// it between frames. After an error the old scripts run on, until the next edit.
    pub fn poll(&mut self, vm: &mut Vm) -> Option<Result<Reloaded, LoadError>> {
        self.changed_scripts().map(|sources| vm.reload(&sources?))
    }

    /// As [`poll`](Self::poll), but gives all the scripts instead of reloading them: for
    /// [`Vm::reload_with_context`], or for several VMs.
    pub fn changed_scripts(&mut self) -> Option<Result<Vec<Source>, LoadError>> {
        self.last_change
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take_if(|at| at.elapsed() >= QUIET)?;
        let sources = read_scripts(&self.paths);
        let before = std::mem::replace(&mut self.texts, sources.as_deref().ok().map(texts_of));
        (before.is_none() || before != self.texts).then_some(sources)
    }
}

impl std::fmt::Debug for Watcher {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Watcher").field(&self.paths).finish()
    }
}
