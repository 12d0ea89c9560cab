//! Results as JUnit XML, with a suite for each file.

use std::fmt::Write;

use super::trial::Trial;

pub fn report(trials: &[Trial]) -> String {
    let mut xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".to_owned();
    _ = writeln!(xml, "<testsuites name=\"bp test\" {}>", totals(trials));
    for suite in trials.chunk_by(|a, b| a.test.location.file() == b.test.location.file()) {
        let file = attribute(suite[0].test.location.file());
        _ = writeln!(xml, "  <testsuite name=\"{file}\" {}>", totals(suite));
        suite.iter().for_each(|trial| write_case(&mut xml, trial, &file));
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn totals(trials: &[Trial]) -> String {
    let failures = trials.iter().filter(|trial| !trial.has_passed()).count();
    let seconds: f64 = trials.iter().map(|trial| trial.duration.as_secs_f64()).sum();
    format!("tests=\"{}\" failures=\"{failures}\" errors=\"0\" time=\"{seconds:.3}\"", trials.len())
}

fn write_case(xml: &mut String, trial: &Trial, file: &str) {
    _ = writeln!(
        xml,
        "    <testcase name=\"{}\" classname=\"{file}\" file=\"{file}\" line=\"{}\" time=\"{:.3}\">",
        attribute(&trial.test.title),
        trial.test.location.line(),
        trial.duration.as_secs_f64()
    );
    // Most readers show only one failure for a case.
    if let Some(first) = trial.failures.first() {
        let all: Vec<_> = trial.failures.iter().map(|failure| failure.text.as_str()).collect();
        let (kind, message, all) =
            (&first.kind, attribute(&first.message), escaped(&all.join("\n")));
        _ = writeln!(xml, "      <failure type=\"{kind}\" message=\"{message}\">{all}</failure>");
    }
    if !trial.output.is_empty() {
        _ = writeln!(xml, "      <system-out>{}</system-out>", escaped(&trial.output));
    }
    *xml += "    </testcase>\n";
}

fn escaped(text: &str) -> String {
    let mut xml = String::new();
    for letter in text.chars() {
        match letter {
            '&' => xml += "&amp;",
            '<' => xml += "&lt;",
            '>' => xml += "&gt;",
            '"' => xml += "&quot;",
            '\r' => xml += "&#13;",
            '\n' | '\t' => xml.push(letter),
            // XML cannot hold these, even as references.
            '\0'..='\u{1F}' | '\u{FFFE}' | '\u{FFFF}' => xml.push(char::REPLACEMENT_CHARACTER),
            _ => xml.push(letter),
        }
    }
    xml
}

/// In an attribute, a reader would turn white space into spaces.
fn attribute(text: &str) -> String {
    escaped(text).replace('\n', "&#10;").replace('\t', "&#9;")
}
