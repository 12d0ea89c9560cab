//! The commands for editors.

use crate::session::{Session, Status};

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: &Command, _session: &Session) -> Result<(), Status> {
    match *command {}
}
