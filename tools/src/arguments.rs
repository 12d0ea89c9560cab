//! The command line, and its `--help`.
//!
//! Each command's options are declared beside its code. This only lists the commands.

use std::path::PathBuf;

use bpvm::__tooling::SCRIPT;
use clap::{Parser, Subcommand};

use crate::output_file::file_without;
use crate::run::Run;
use crate::scripts::Scripts;

const EXIT_STATUS: &str = "Exit status: 0 on success, 1 after a fault, a failed test or if `Main` can never end, 2 for a compile error or wrong usage.";
const COMPILING_STATUS: &str = "Exit status: 0 on success, 2 for a compile error or wrong usage.";

/// Runs, checks and tests gameplay scripts in the .bp language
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
    Run(Box<Run>),
    /// Report every mistake in scripts, without running them
    #[command(after_help = COMPILING_STATUS)]
    Check(crate::check::Check),
    /// Run the `test` blocks in scripts
    ///
    /// Each runs in a fresh world, with frames simulated while it waits. Any fault fails it, as does
    /// a wait that cannot end or that lasts too long.
    #[command(after_help = EXIT_STATUS)]
    Test(crate::testing::Options),
    /// Try lines of script at a prompt, in a world with the scripts
    ///
    /// Variables last from line to line, and objects go by their names. `:help` lists the commands.
    /// From a pipe it runs each line, and its status is 1 if any has failed.
    Repl(crate::repl::Options),
    /// Debug a run or a test for an editor, with the Debug Adapter Protocol on standard input and output
    ///
    /// The editor's `launch` has `program`, a file or a folder, and the options of `bp run` in camel case, such as `maxSteps`. With `"test": true` they are those of `bp test`.
    Debug,
    /// Write a reference of scripts and of the game's natives, as Markdown
    Doc(crate::doc::Doc),
    /// Print the bytecode of every function in scripts
    #[command(after_help = COMPILING_STATUS)]
    Disasm {
        #[command(flatten)]
        scripts: Scripts,
        /// Print what the JIT's optimiser makes of each function instead
        #[arg(long, alias = "optimized")]
        optimised: bool,
    },
    /// Create a small game: a crate with a native class, a script and a test
    New(crate::new::New),
    /// Write the natives that a game has linked into this command as a .bpi file
    Declare {
        /// Write to a file instead of standard output
        #[arg(long, short, value_name = "FILE", value_parser = file_without(&[SCRIPT]))]
        output: Option<PathBuf>,
    },
    /// Print a script that completes this command in a shell
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },

    #[command(flatten)]
    Editing(crate::editing::Command),
}
