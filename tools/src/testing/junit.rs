//! Results as JUnit XML, with a suite for each file.
//!
//! That is the format that most CI services can show.

use quick_junit::{NonSuccessKind, Report, SerializeError, TestCase, TestCaseStatus, TestSuite};

use super::trial::Trial;

pub fn report(trials: &[Trial]) -> Result<String, SerializeError> {
    let mut report = Report::new("bp test");
    report.set_time(trials.iter().map(|trial| trial.duration).sum());
    for trials in trials.chunk_by(|a, b| a.test.location.file() == b.test.location.file()) {
        let mut suite = TestSuite::new(printable(trials[0].test.location.file()));
        suite.set_time(trials.iter().map(|trial| trial.duration).sum());
        suite.add_test_cases(trials.iter().map(case));
        report.add_test_suite(suite);
    }
    report.to_string()
}

fn case(trial: &Trial) -> TestCase {
    let location = &trial.test.location;
    let mut case = TestCase::new(printable(&trial.test.title), status(trial));
    case.set_classname(printable(location.file())).set_time(trial.duration);
    case.extra.insert("file".into(), printable(location.file()).into());
    case.extra.insert("line".into(), location.line().to_string().into());
    if !trial.output.is_empty() {
        case.set_system_out(printable(&trial.output));
    }
    case
}

/// Most readers show only one failure for a case, so its text holds them all.
fn status(trial: &Trial) -> TestCaseStatus {
    let Some(first) = trial.failures.first() else { return TestCaseStatus::success() };
    let all: Vec<_> = trial.failures.iter().map(|failure| failure.text.as_str()).collect();
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
    status.set_type(&first.kind).set_message(printable(&first.message));
    status.set_description(printable(&all.join("\n")));
    status
}

/// The writer drops control characters without a trace, tabs among them, and lets through two
/// characters that XML cannot hold.
fn printable(text: &str) -> String {
    let is_unprintable = |letter: char| {
        letter.is_control() && letter != '\n' || matches!(letter, '\u{FFFE}' | '\u{FFFF}')
    };
    text.replace('\t', " ").replace(is_unprintable, "\u{FFFD}")
}
