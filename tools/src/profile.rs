//! `bp run --profile`: its flags, and showing what the VM has measured.
//!
//! The measuring is part of the VM, so that a game can profile itself too.

use std::path::PathBuf;

use bpvm::Vm;
use clap::Args;

use crate::session::{Session, Status};

const MOST_ROWS: usize = 40;

#[derive(Args)]
pub struct Profiling {
    /// Afterwards, list the functions that took the most time, with their calls
    #[arg(long)]
    profile: bool,
    /// Write the tree of calls to a file that speedscope opens
    #[arg(long, value_name = "FILE", value_parser = crate::output_file::output_file())]
    profile_output: Option<PathBuf>,
}

impl Profiling {
    pub fn start(&self, vm: &mut Vm) {
        if self.profile || self.profile_output.is_some() {
            vm.start_profiling();
        }
    }

    /// This drops the machine code, so `--stats` comes first.
    pub fn finish(&self, vm: &mut Vm, session: &Session) -> Result<(), Status> {
        let Some(profile) = vm.stop_profiling() else { return Ok(()) };
        if self.profile {
            session.console.say(format_args!("{profile:.MOST_ROWS$}"));
        }
        if let Some(path) = &self.profile_output {
            session.write(path, &profile.to_speedscope())?;
        }
        Ok(())
    }
}
