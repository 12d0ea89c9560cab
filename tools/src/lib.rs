//! The `bp` command, for a game to build with its own natives linked in.
#![warn(missing_docs)]

mod arguments;
mod commands;
mod console;
mod editing;
mod run;
mod session;

use std::process::ExitCode;

use bpvm::VmBuilder;
use clap::Parser;

/// Runs `bp` on the process's arguments. `host` begins each VM that a command needs, with the
/// game's natives; the standard library is added to it.
pub fn main(host: impl Fn() -> VmBuilder + 'static) -> ExitCode {
    let session = session::Session { console: console::Console::new(), host: Box::new(host) };
    let outcome = commands::run(arguments::Arguments::parse().command, &session);
    session.console.flush();
    outcome.map_or_else(|status| ExitCode::from(status as u8), |()| ExitCode::SUCCESS)
}
