//! The `bp` command, for a game to build with its own natives linked in.
//!
//! That is why it is a library: natives are Rust code, which the stock command cannot load.
#![warn(missing_docs)]

mod arguments;
mod check;
mod commands;
mod console;
mod debug;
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
    if matches!(command, arguments::Command::Debug) {
        return debug(host).map_or_else(
            |error| {
                eprintln!("error: {error}");
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        );
    }
    let console = console::Console::new(matches!(command, arguments::Command::Run(_)));
    carry_out(command, &session::Session { console, host, debugging: None }).into()
}

fn debug(host: Host) -> bpvm::Result<()> {
    let (debugging, command, editor) = debug::Debugging::launched()?;
    let session = session::Session {
        console: console::Console::of_editor(editor),
        host,
        debugging: Some(debugging),
    };
    let exit_code = carry_out(command, &session);
    session
        .debugging
        .map_or(Ok(()), |debugging| debugging.finish(exit_code, session.console.first_errors()))
}

fn carry_out(command: arguments::Command, session: &session::Session) -> u8 {
    let outcome = commands::run(command, session);
    session.console.flush();
    outcome.map_or_else(|status| status as u8, |()| 0)
}

/// The Rust examples in the manual run as tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/tools.md")]
struct Manual;
