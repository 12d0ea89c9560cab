//! The command line, and its `--help`.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::run::Run;

const EXIT_STATUS: &str = "Exit status: 0 on success, 1 after a fault or if `Main` can never end, 2 for a compile error or wrong usage.";

/// Runs and checks gameplay scripts in the .bp language
#[derive(Parser)]
#[command(name = "bp", version, after_help = EXIT_STATUS)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Compile scripts and call their `Main`
    ///
    /// `Main` is a global function or event. While it waits, frames are simulated. The run stops
    /// as it ends, at `Quit()`, or with status 1 when nothing is left that could wake it. `Print`
    /// goes to standard output, and everything else to standard error.
    #[command(after_help = EXIT_STATUS)]
    Run(Run),
    /// Report every mistake in scripts, without running them
    #[command(after_help = EXIT_STATUS)]
    Check(Scripts),
    /// Print the bytecode of every function in scripts
    #[command(after_help = EXIT_STATUS)]
    Disasm(Scripts),

    #[command(flatten)]
    Editing(crate::editing::Command),
}

#[derive(Args)]
pub struct Scripts {
    /// Script files, and folders to search for .bp files; together they are one program
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}
