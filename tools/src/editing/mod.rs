//! The commands for editors: the formatter and the language server.
//!
//! They work on text that may not compile, and run no script.

mod format;
mod server;

use crate::session::{Session, Status};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lay scripts out in the one style
    ///
    /// Only the space between tokens and comments changes. A file with syntax errors is left as it is.
    #[command(after_help = format::EXIT_STATUS)]
    Fmt(format::Options),
    /// Serve an editor, by the Language Server Protocol on standard input and output
    Lsp {
        /// Changes nothing; some editors pass it to every server
        #[arg(long, hide = true)]
        stdio: bool,
        /// Treat a folder as a mod, beside those in the editor's setting `mods`; may be given several times
        #[arg(long = "mod", value_name = "FOLDER")]
        mods: Vec<std::path::PathBuf>,
    },
}

pub fn run(command: &Command, session: &Session) -> Result<(), Status> {
    match command {
        Command::Fmt(options) => format::run(options, session),
        Command::Lsp { mods, .. } => server::run(session, mods),
    }
}
