//! Mistakes and colours for the editor, from the analysis that the language server uses.

use bpvm::{Severity, Vm};
use bpvm_compiler::analysis::{Analysis, Colour, Kind, Script};
use serde_json::{Value, json};

use crate::FILE;

#[derive(Default)]
pub struct Checker(Option<Analysis>);

fn css_class(colour: Colour) -> &'static str {
    match colour {
        Colour::Comment => "comment",
        Colour::Text => "text",
        Colour::Number | Colour::Word(Kind::Entry | Kind::Constant) => "constant",
        Colour::Attribute | Colour::Word(Kind::Keyword | Kind::Test) => "keyword",
        Colour::BuiltInType
        | Colour::Word(Kind::Blueprint | Kind::Interface | Kind::Struct | Kind::Enum) => "type",
        Colour::Word(Kind::Function | Kind::Method | Kind::Dispatcher) => "function",
        Colour::Parameter | Colour::Word(Kind::Property | Kind::Field | Kind::Variable) => {
            "variable"
        }
    }
}

impl Checker {
    pub fn check(&mut self, text: &str) -> bpvm::Result<Value> {
        let scripts = vec![Script::new(FILE, text)];
        // JavaScript counts UTF-16 units.
        let mut units = vec![0];
        for letter in scripts[0].text().chars() {
            units.extend(std::iter::repeat_n(
                units[units.len() - 1] + letter.len_utf16(),
                letter.len_utf8(),
            ));
        }
        let analysis = match &self.0 {
            Some(earlier) => earlier.edited(scripts),
            None => Analysis::new(
                bpvm::__tooling::definitions(&Vm::builder().with_stdlib().build()?),
                scripts,
            ),
        };
        let analysis = self.0.insert(analysis);
        let problems = analysis.problems().iter().map(|(place, problem)| {
            let lines: Vec<_> = [problem.message()].into_iter().chain(problem.hint()).collect();
            let severity = if problem.severity() == Severity::Error { "error" } else { "warning" };
            json!({ "from": units[place.range.start], "to": units[place.range.end], "severity": severity, "message": lines.join("\n") })
        });
        let colours = analysis.colours(0).into_iter().map(|(range, colour)| {
            json!([units[range.start], units[range.end], css_class(colour)])
        });
        Ok(
            json!({ "problems": problems.collect::<Value>(), "colours": colours.collect::<Value>() }),
        )
    }
}
