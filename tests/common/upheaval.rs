//! Things to do to a VM between two calls, which no script may notice.

use bpvm::{Snapshot, Vm};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upheaval {
    /// Restores a snapshot that has just been taken.
    Restore,
    /// The same through a file, after which the host's handles are stale.
    Transplant,
    /// Reloads the same script. It collects garbage, which `Weak` can tell.
    Reload,
}

impl Upheaval {
    pub const ALL: [Self; 3] = [Self::Restore, Self::Transplant, Self::Reload];

    pub fn befall(
        self,
        vm: &mut Vm,
        name: &str,
        source: &str,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let hash = vm.state_hash()?;
        if self == Self::Reload {
            let mismatches = vm.reload_source(name, source)?.mismatches;
            if !mismatches.is_empty() {
                return Err(format!("the script does not match itself: {mismatches:?}").into());
            }
        } else {
            let mut snapshot = vm.snapshot()?;
            let bytes = vm.statistics().heap_bytes;
            if self == Self::Transplant {
                snapshot = Snapshot::from_bytes(&snapshot.to_bytes()?)?;
            }
            vm.restore(&snapshot)?;
            // What has stopped waiting comes back without its arguments.
            if vm.statistics().heap_bytes > bytes {
                return Err(format!(
                    "the heap has grown from {bytes} bytes to {}",
                    vm.statistics().heap_bytes
                )
                .into());
            }
            if vm.state_hash()? != hash {
                return Err("the state hash has changed".into());
            }
        }
        Ok(())
    }
}
