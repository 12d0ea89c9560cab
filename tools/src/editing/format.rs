//! `bp fmt`, which formats files in place.
//!
//! The formatter is in the compiler, which does no IO. This finds, reads and writes the files.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bpvm::__tooling::{read_text, scripts_at, write_file};
use bpvm_compiler::FormatError;

use crate::session::{Session, Status};

pub const EXIT_STATUS: &str = "Exit status: 0 on success, 1 if `--check` finds a file to format, 2 if a file has syntax errors or cannot be read or written.";

#[derive(clap::Args)]
pub struct Options {
    /// Script files, and folders to search for .bp files; `-` formats standard input to standard output
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Change nothing, and list the files that are not formatted
    #[arg(long)]
    check: bool,
}

/// Goes on past a file that fails, and gives the worst status.
pub fn run(options: &Options, session: &Session) -> Result<(), Status> {
    let mut failures = Vec::new();
    for path in &options.paths {
        match if is_standard_input(path) { Ok(vec![path.clone()]) } else { scripts_at(path) } {
            Ok(files) => failures.extend(
                files.iter().filter_map(|file| format_file(file, options.check, session).err()),
            ),
            Err(error) => failures.push(session.refuse(error)),
        }
    }
    failures.into_iter().max_by_key(|status| *status as u8).map_or(Ok(()), Err)
}

fn is_standard_input(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn cannot(verb: &str, path: &Path, cause: impl std::fmt::Display, session: &Session) -> Status {
    session.refuse(format_args!("cannot {verb} {}: {cause}", path.display()))
}

fn format_file(path: &Path, only_checks: bool, session: &Session) -> Result<(), Status> {
    let is_piped = is_standard_input(path);
    let (name, read) = if is_piped {
        (Path::new("<stdin>"), read_text(io::stdin()))
    } else {
        (path, File::open(path).and_then(read_text))
    };
    let (text, encoding) = read.map_err(|cause| cannot("read", name, cause, session))?;
    let formatted = bpvm_compiler::format(&name.to_string_lossy(), &text).map_err(|error| {
        if let FormatError::Syntax(diagnostics) = &error {
            session.console.show(diagnostics);
        }
        cannot("format", name, error, session)
    })?;
    let written = match (only_checks, formatted == text) {
        (true, false) => {
            session.console.print(&name.to_string_lossy());
            return Err(Status::Fault);
        }
        (false, _) if is_piped => io::stdout().write_all(&encoding.encode(&formatted)),
        (false, false) if !path.is_file() => Err(io::Error::other("it is not a plain file")),
        (false, false) => write_file(path, &encoding.encode(&formatted)),
        (_, true) => Ok(()),
    };
    written.map_err(|cause| cannot("write", name, cause, session))
}
