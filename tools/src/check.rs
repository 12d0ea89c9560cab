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
    let mut vm = session.build(builder)?;
    let outcome = options.scripts.load_into(&mut vm, session);
    if options.format == Format::Text {
        return session.require_mods(&outcome.map_err(|error| session.explain(&error))?);
    }
    let diagnostics: Vec<_> = match &outcome {
        Ok(report) => {
            let mistakes = report.left_out.iter().flat_map(|it| describe_all(&it.error));
            report.warnings.iter().map(describe).chain(mistakes).collect()
        }
        Err(error) => describe_all(error),
    };
    session.console.print(&format!("{:#}", json!({ "diagnostics": diagnostics })));
    if outcome.is_ok_and(|report| report.left_out.is_empty()) {
        Ok(())
    } else {
        Err(Status::Refused)
    }
}

fn describe_all(error: &LoadError) -> Vec<Value> {
    match error {
        LoadError::Compile(all) => all.iter().map(describe).collect(),
        error => vec![describe_failure(error)],
    }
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
