//! The `bp` command, for a game to build with its own natives linked in.
//!
//! That is why it is a library: natives are Rust code, which the stock command cannot load.
#![warn(missing_docs)]

mod arguments;
mod check;
mod commands;
mod console;
mod doc;
mod editing;
mod game;
mod new;
mod output_file;
mod party;
mod profile;
mod repl;
mod run;
mod scripts;
mod session;
mod testing;
mod world;

use std::process::ExitCode;

use bpvm::VmBuilder;
use clap::Parser;
pub use game::Game;
use game::Host;

/// Runs `bp` on the process's arguments. `host` begins each VM that a command needs, with the
/// game's natives; the standard library is added to it. Declaration files for those natives are
/// passed over. It may be called many times, and from any thread.
pub fn main(host: impl Fn() -> VmBuilder + Send + Sync + 'static) -> ExitCode {
    run(Host::with_natives(host))
}

/// As [`main`], for a game whose natives take contexts, or that has terms for mods.
pub fn main_for<G: Game>() -> ExitCode {
    run(Host::of::<G>())
}

fn run(host: Host) -> ExitCode {
    let command = arguments::Arguments::parse().command;
    let console = console::Console::new(matches!(command, arguments::Command::Run(_)));
    let session = session::Session { console, host };
    let outcome = commands::run(command, &session);
    session.console.flush();
    outcome.map_or_else(|status| ExitCode::from(status as u8), |()| ExitCode::SUCCESS)
}

/// The Rust examples in the manual run as tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/tools.md")]
struct Manual;
