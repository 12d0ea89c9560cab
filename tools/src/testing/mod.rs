//! `bp test`, which runs the `test` blocks in scripts.
//!
//! This chooses the tests and reports on them. `trial` runs each one.

mod junit;
mod options;
mod trial;

use std::fmt::Write;

use bpvm::__tooling::identity;
pub use options::Options;
use trial::{Rig, Trial};

use crate::session::{Session, Status};

pub fn run(options: &Options, session: &Session) -> Result<(), Status> {
    let console = &session.console;
    let explain = |error| session.explain(&error);
    // Read once, so that a file that is saved meanwhile does not change what the tests are.
    let sources = options.scripts.read(session).map_err(explain)?;
    let (mut rig, tests, report) = Rig::new(&sources, options, session)?;
    session.require_mods(&report)?;

    let count = tests.len();
    let mut chosen = tests;
    if let Some((file, line)) = &options.at {
        chosen.retain(|test| {
            test.location.line() <= *line
                && identity(test.location.file().as_ref()) == identity(file)
        });
        let nearest = chosen.into_iter().max_by_key(|test| test.location.line());
        chosen = vec![nearest.ok_or_else(|| {
            session.refuse(format_args!("there is no test at {}:{line}", file.display()))
        })?];
    }
    chosen.retain(|test| options.admits(&test.title));
    // A run that tests nothing must not pass for one that has.
    match (count, chosen.len()) {
        (0, _) => {
            return Err(session.refuse("the scripts have no tests: add `test \"title\" { … }`"));
        }
        (_, 0) => return Err(session.refuse("no test's title matches the filter")),
        _ => {}
    }
    let mut trials = Vec::new();
    for test in chosen {
        let trial = rig.run(test)?;
        let verdict = if trial.has_passed() { "ok    " } else { "FAILED" };
        console.print(&format!("{verdict} {}", trial.heading()));
        console.flush();
        trials.push(trial);
    }
    for trial in
        trials.iter().filter(|it| !it.has_passed() || options.show_output && !it.output.is_empty())
    {
        console.print(&details(trial));
    }
    let failed = trials.iter().filter(|trial| !trial.has_passed()).count();
    let mut summary = format!("\n{} passed, {failed} failed", trials.len() - failed);
    if count > trials.len() {
        _ = write!(summary, ", {} filtered out", count - trials.len());
    }
    console.print(&summary);
    if let Some(path) = &options.junit {
        let report = junit::report(&trials).map_err(|error| session.refuse(error))?;
        session.write(path, &report)?;
    }
    if failed == 0 { Ok(()) } else { Err(Status::Fault) }
}

fn details(trial: &Trial) -> String {
    let mut text = format!("\n---- {}", trial.heading());
    for line in trial.output.lines() {
        _ = write!(text, "\n| {line}");
    }
    for failure in &trial.failures {
        _ = write!(text, "\n{}", failure.text);
    }
    text
}
