//! Keeping the editor's list of mistakes true.
//!
//! An edit to one file can make or mend mistakes in others. So what was last sent is kept for each
//! file, and whatever differs is sent again.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use bpvm::Severity;
use bpvm_compiler::analysis::Place;
use lsp_types::{Diagnostic, DiagnosticSeverity, Range};
use serde_json::json;

use super::document::Document;
use super::{Server, uri};

#[derive(PartialEq)]
pub struct Report {
    uri: String,
    version: Option<i32>,
    diagnostics: Vec<Diagnostic>,
}

/// By path, since an editor and this server may spell one URI differently.
pub type Published = BTreeMap<PathBuf, Report>;

fn diagnostic(range: Range, severity: Severity, message: String) -> Diagnostic {
    let is_error = severity == Severity::Error;
    let severity = if is_error { DiagnosticSeverity::ERROR } else { DiagnosticSeverity::WARNING };
    Diagnostic::new(range, Some(severity), None, Some("bp".to_owned()), message, None, None)
}

pub fn of_problem(range: Range, problem: &bpvm::Diagnostic) -> Diagnostic {
    let lines: Vec<_> = [problem.message()].into_iter().chain(problem.hint()).collect();
    diagnostic(range, problem.severity(), lines.join("\n"))
}

/// Adds a report for each of the documents that is open or has a mistake.
fn collect(
    current: &mut Published,
    documents: &[Rc<Document>],
    problems: &[(Place, bpvm::Diagnostic)],
) {
    let failures = documents.iter().map(|document| {
        let failure = document.failure.iter().cloned();
        failure.map(|it| diagnostic(Range::default(), Severity::Error, it)).collect()
    });
    let mut lists: Vec<Vec<_>> = failures.collect();
    for (place, problem) in problems {
        lists[place.script].push(of_problem(documents[place.script].range(&place.range), problem));
    }
    for (document, diagnostics) in documents.iter().zip(lists) {
        let uri = document.uri.clone();
        let version = document.version;
        if version.is_some() || !diagnostics.is_empty() {
            current.entry(uri::to_path(&uri)).or_insert(Report { uri, version, diagnostics });
        }
    }
}

impl Server<'_> {
    /// Sends what has changed, for every file of the programs that have an open one.
    pub(super) fn publish_diagnostics(&mut self) {
        let mut current = Published::new();
        let programs = self.workspace.open_programs();
        for program in &programs {
            collect(&mut current, &program.documents, program.analysis.problems());
        }
        for declarations in self.workspace.open_declarations(&programs) {
            collect(&mut current, &declarations.documents, &declarations.problems);
        }
        for (path, old) in &self.published {
            if current.get(path).is_none_or(|new| new.uri != old.uri) {
                self.report(&Report {
                    uri: old.uri.clone(),
                    version: None,
                    diagnostics: Vec::new(),
                });
            }
        }
        for (path, new) in &current {
            if self.published.get(path) != Some(new) {
                self.report(new);
            }
        }
        self.published = current;
    }

    fn report(&self, Report { uri, version, diagnostics }: &Report) {
        let mut parameters = json!({ "uri": uri, "diagnostics": diagnostics });
        if let Some(version) = version {
            parameters["version"] = json!(version);
        }
        self.notify("textDocument/publishDiagnostics", parameters);
    }
}
