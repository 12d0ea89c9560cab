//! Whether platforms agree. With `STATES=FOLDER`, the first run of the corpus writes what each script's frames have left there, and later runs compare with that.

use std::fmt::Write;
use std::path::PathBuf;

use bpvm::{Gameplay, Snapshot, Tier, Vm};

use crate::modes::Mode;

type Outcome = Result<(), Box<dyn std::error::Error>>;

pub struct Trace {
    /// Without an ending. There is none if nothing is to be compared.
    path: Option<PathBuf>,
    text: String,
}

impl Trace {
    pub fn new(name: &str, mode: Mode, has_upheaval: bool) -> Self {
        let folder = std::env::var_os("STATES")
            .filter(|_| mode.tier != Tier::Auto && !mode.is_stressed() && !has_upheaval);
        Self {
            path: folder.map(|it| PathBuf::from(it).join(name.replace(['/', '.'], "-"))),
            text: String::new(),
        }
    }

    /// Comes after each frame. After the first, the game goes on from the first platform's snapshot.
    pub fn note(&mut self, vm: &mut Vm) -> Outcome {
        let Some(path) = &self.path else { return Ok(()) };
        let frame = vm.frame_count()?;
        if frame.is_power_of_two() || frame == 0 || vm.has_quit()? {
            let it = vm.statistics();
            writeln!(
                self.text,
                "frame {frame}: {} steps, {} objects, {} bytes, {} collections, hash {:x}",
                it.steps,
                it.objects,
                it.heap_bytes,
                it.collections,
                vm.state_hash()?
            )?;
        }
        if frame == 1 {
            let path = path.with_extension("state");
            if !path.exists() {
                std::fs::write(&path, vm.snapshot()?.to_bytes()?)?;
            }
            let hash = vm.state_hash()?;
            vm.restore(&Snapshot::from_bytes(&std::fs::read(path)?)?)?;
            if vm.state_hash()? != hash {
                return Err("the other platform's snapshot has another hash here".into());
            }
        }
        Ok(())
    }

    pub fn settle(self, output: &[String]) -> Outcome {
        let Some(path) = self.path.map(|it| it.with_extension("txt")) else { return Ok(()) };
        let text = self.text + &output.join("\n");
        match std::fs::read_to_string(&path) {
            Ok(first) if first != text => {
                Err(format!("the first platform had\n{first}\nand this one has\n{text}").into())
            }
            Ok(_) => Ok(()),
            Err(_) => Ok(std::fs::write(path, text)?),
        }
    }
}
