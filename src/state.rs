//! Snapshots and hot reload. They are on `Vm`, so that no script can be running.

use std::io::Read;
use std::path::Path;

use bpvm_compiler::{Compilation, compile};
use bpvm_vm::Migration;

use crate::files::read_scripts;
use crate::writing::write_file;
use crate::{
    Diagnostic, Error, ErrorKind, Gameplay, LoadError, Mismatch, Result, Snapshot, Source, Vm,
};

/// What a reload has to say. Prints as all of that, and then the word "reloaded".
#[derive(Debug)]
#[non_exhaustive]
pub struct Reloaded {
    /// The compiler's warnings.
    pub warnings: Vec<Diagnostic>,
    /// What in the world did not fit the new scripts.
    pub mismatches: Vec<Mismatch>,
}

impl std::fmt::Display for Reloaded {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for warning in &self.warnings {
            writeln!(formatter, "{warning}\n")?;
        }
        for mismatch in &self.mismatches {
            writeln!(formatter, "warning: {mismatch}")?;
        }
        formatter.write_str("reloaded")
    }
}

impl Vm {
    /// Copies all of the VM's state. Fails if an object has a Rust field that is neither a
    /// property nor declared with `#[ustate(…)]`.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        self.engine.snapshot()
    }

    /// Goes back, or forward, to a snapshot of this VM or of another with the same scripts. No
    /// script runs. After an error the VM is as it was.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.engine.restore(snapshot)
    }

    /// A hash of the state that can be reached. Two VMs with the same scripts, natives and version
    /// of bpvm have the same hash until they drift apart, whatever their tiers and rollbacks.
    pub fn state_hash(&mut self) -> Result<u64> {
        self.engine.state_hash()
    }

    /// Writes a [`snapshot`](Self::snapshot) to a file, wholly or not at all.
    pub fn save_state(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let bytes = self.snapshot()?.to_bytes()?;
        write_file(path, &bytes).map_err(|cause| {
            Error::new(ErrorKind::Io, format!("cannot write {}: {cause}", path.display()))
        })
    }

    /// Restores what [`save_state`](Self::save_state) has written.
    pub fn load_state(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        // A snapshot is about as large as its heap at most, and a device may have no end.
        let most = (self.limits().heap_bytes as u64).saturating_mul(4).saturating_add(64 << 20);
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes));
        let read = read.map_err(Error::from);
        let outcome = read.and_then(|_| self.restore(&Snapshot::from_bytes(&bytes)?));
        outcome.map_err(|error| {
            Error::new(error.kind(), format!("cannot load {}: {}", path.display(), error.message()))
        })
    }

    /// Reloads from a file or a folder. See [`reload`](Self::reload).
    pub fn reload_path(&mut self, path: impl AsRef<Path>) -> Result<Reloaded, LoadError> {
        self.reload_paths([path])
    }

    /// Reloads from files and folders. See [`reload`](Self::reload).
    pub fn reload_paths(
        &mut self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Reloaded, LoadError> {
        self.reload(&read_scripts(paths)?)
    }

    /// Reloads from one script. See [`reload`](Self::reload).
    pub fn reload_source(&mut self, name: &str, text: &str) -> Result<Reloaded, LoadError> {
        self.reload(&[Source::new(name, text)])
    }

    /// Puts these sources in place of all the scripts that have been loaded, and moves the objects
    /// and the waiting code over to them. After an error the old scripts run on.
    pub fn reload(&mut self, sources: &[Source]) -> Result<Reloaded, LoadError> {
        struct Nothing;
        self.reload_with_context(&mut Nothing, sources)
    }

    /// [`reload`](Self::reload), lending a context as [`with_context`](crate::Runtime::with_context)
    /// does. A reload may run `EndPlay`, `defer` blocks, `on_cancel`, and new components' events.
    /// [`read_scripts`] gives the sources in files.
    pub fn reload_with_context<C: 'static>(
        &mut self,
        context: &mut C,
        sources: &[Source],
    ) -> Result<Reloaded, LoadError> {
        let loads = self.loads.after_reload(sources, self.engine.registry().load_count);
        let Compilation { program, diagnostics: warnings } =
            compile(&self.engine.registry_for_reload(), &loads.sources());
        let Some(program) = program else { return Err(LoadError::Compile(warnings)) };
        // Without the gameplay framework, this is an error.
        let has_quit = self.has_quit().ok();
        let Migration { mismatches, components } =
            self.engine.reload(program, context).map_err(LoadError::Link)?;
        self.loads = loads;
        for source in sources {
            self.engine.add_source_text(source.text());
        }

        // The new scripts are in place, so even a limit fault in them can only be reported.
        for component in &components {
            let outcome = self.engine.construct_component(*component, context);
            self.engine.report_any(outcome);
        }
        if let Some(has_quit) = has_quit {
            let outcome = self.with_context(context, |it| {
                it.as_one_call(|it| bpvm_stdlib::gameplay::after_reload(it, !has_quit, &components))
            });
            self.engine.report_any(outcome);
        }
        self.engine.announce_reload(context);
        let outcome = self.with_context(context, |it| it.resume_postponed());
        self.engine.report_any(outcome);
        Ok(Reloaded { warnings, mismatches })
    }
}
