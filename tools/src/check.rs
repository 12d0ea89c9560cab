//! `bp check`, which reports the mistakes in scripts without running them.
//!
//! It loads them into a real VM, so it also finds what only linking does.

use bpvm::{Diagnostic, LoadError, Severity, Tier};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use crate::scripts::Scripts;
use crate::session::{Session, Status};

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    scripts: Scripts,
    /// How to report mistakes
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    /// For people, on standard error
    Text,
    /// One object with a list `diagnostics`, on standard output
    Json,
}

pub fn run(options: &Check, session: &Session) -> Result<(), Status> {
    let builder = session.builder().tier(Tier::Interp);
    if options.format == Format::Text {
        return session.load(builder, &options.scripts).map(drop);
    }
    let outcome = options.scripts.load_into(&mut session.build(builder)?);
    let diagnostics = match &outcome {
        Ok(all) | Err(LoadError::Compile(all)) => all.iter().map(describe).collect(),
        Err(error) => vec![describe_failure(error)],
    };
    session.console.print(&format!("{:#}", json!({ "diagnostics": diagnostics })));
    outcome.map(drop).map_err(|_| Status::Refused)
}

fn describe(diagnostic: &Diagnostic) -> Value {
    let location = diagnostic.location();
    json!({
        "severity": if diagnostic.severity() == Severity::Error { "error" } else { "warning" },
        "message": diagnostic.message(),
        "hint": diagnostic.hint(),
        "file": location.file(),
        "line": location.line(),
        "column": location.column(),
        "rendered": diagnostic.to_string(),
    })
}

/// An error that has no place in a script.
fn describe_failure(error: &LoadError) -> Value {
    let file =
        if let LoadError::Read { path, .. } = error { Some(path.to_string_lossy()) } else { None };
    json!({
        "severity": "error",
        "message": error.to_string(),
        "hint": null,
        "file": file,
        "line": null,
        "column": null,
        "rendered": format!("error: {error}"),
    })
}
