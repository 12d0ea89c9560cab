//! Snapshots and their files. They are on `Vm`, so that no script can be running.

use std::io::Read;
use std::path::Path;

use crate::writing::write_file;
use crate::{Contexts, Error, ErrorKind, Reloaded, Result, Snapshot, Vm};

impl Vm {
    /// Copies all of the VM's state. Fails if an object has a Rust field that is neither a
    /// property nor declared with `#[ustate(…)]`.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        self.engine.snapshot()
    }

    /// Goes back, or forward, to a snapshot of this VM or of another with the same scripts. No
    /// script runs. After an error the VM is as it was.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        bpvm_stdlib::gameplay::before_restore(self)?;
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
        self.with_state_in(path.as_ref(), Self::restore)
    }

    /// Restores a snapshot of scripts that have changed since, by the rules of a reload and with its reports.
    pub fn migrate(&mut self, snapshot: &Snapshot) -> Result<Reloaded> {
        self.lending(&mut Contexts::new()).migrate(snapshot)
    }

    /// [`migrate`](Self::migrate), from what [`save_state`](Self::save_state) has written.
    pub fn migrate_state(&mut self, path: impl AsRef<Path>) -> Result<Reloaded> {
        self.lending(&mut Contexts::new()).migrate_state(path)
    }

    pub(crate) fn with_state_in<T>(
        &mut self,
        path: &Path,
        body: impl FnOnce(&mut Self, &Snapshot) -> Result<T>,
    ) -> Result<T> {
        // A snapshot is about as large as its heap at most, and a device may have no end.
        let most = (self.limits().heap_bytes as u64).saturating_mul(4).saturating_add(64 << 20);
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes));
        let read = read.map_err(Error::from);
        let outcome = read.and_then(|_| body(self, &Snapshot::from_bytes(&bytes)?));
        outcome.map_err(|error| {
            Error::new(error.kind(), format!("cannot load {}: {}", path.display(), error.message()))
        })
    }
}
