//! The `bp` command.

mod arguments;
mod commands;
mod console;
mod simulate;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let console = console::Console::new();
    let status = commands::run(arguments::Arguments::parse().command, &console);
    console.flush();
    ExitCode::from(status as u8)
}
