//! What the editor draws or offers unasked: colours, inferred types, quick fixes, and buttons over tests.

use bpvm_compiler::analysis::{Colour, Kind, Place, colours};
use serde_json::{Value, json};

use super::diagnostics::of_problem;
use super::document::Document;
use super::workspace::Program;

/// A token's type is its position here.
pub const TOKEN_TYPES: [&str; 17] = [
    "comment",
    "string",
    "number",
    "decorator",
    "type",
    "parameter",
    "class",
    "interface",
    "struct",
    "enum",
    "enumMember",
    "function",
    "method",
    "event",
    "property",
    "variable",
    "keyword",
];
/// Only constants have a modifier, which is the first.
pub const TOKEN_MODIFIERS: [&str; 1] = ["readonly"];

fn token_type(colour: Colour) -> &'static str {
    match colour {
        Colour::Comment => "comment",
        Colour::Text => "string",
        Colour::Number => "number",
        Colour::Attribute => "decorator",
        Colour::BuiltInType => "type",
        Colour::Parameter => "parameter",
        Colour::Word(Kind::Blueprint) => "class",
        Colour::Word(Kind::Interface) => "interface",
        Colour::Word(Kind::Struct) => "struct",
        Colour::Word(Kind::Enum) => "enum",
        Colour::Word(Kind::Entry) => "enumMember",
        Colour::Word(Kind::Function) => "function",
        Colour::Word(Kind::Method) => "method",
        Colour::Word(Kind::Dispatcher) => "event",
        Colour::Word(Kind::Property | Kind::Field) => "property",
        Colour::Word(Kind::Variable | Kind::Constant) => "variable",
        Colour::Word(Kind::Keyword | Kind::Test) => "keyword",
    }
}

/// A file that is in no program, such as a `.bpi`, gets the colours that need no meanings.
pub fn semantic_tokens(
    document: &Document,
    member: Option<(&Program, usize)>,
    within: &std::ops::Range<usize>,
) -> Value {
    let text = document.script.text();
    let all = member.map_or_else(
        || colours(text, |_| None),
        |(program, script)| program.analysis.colours(script),
    );
    let mut data = Vec::new();
    let mut last = lsp_types::Position::default();
    for (range, colour) in
        all.into_iter().filter(|(range, _)| range.end > within.start && range.start < within.end)
    {
        let number =
            TOKEN_TYPES.iter().position(|it| *it == token_type(colour)).unwrap_or(0) as u32;
        let mut offset = range.start;
        // Not every editor takes a token of several lines.
        for line in text[range].split('\n') {
            let lsp_types::Range { start, end } = document.range(&(offset..offset + line.len()));
            offset += line.len() + 1;
            if !line.is_empty() {
                let column =
                    start.character - if start.line == last.line { last.character } else { 0 };
                data.extend([
                    start.line - last.line,
                    column,
                    end.character - start.character,
                    number,
                    u32::from(colour == Colour::Word(Kind::Constant)),
                ]);
                last = start;
            }
        }
    }
    json!({ "data": data })
}

pub fn inlay_hints(program: &Program, within: &Place) -> Value {
    const TYPE: u32 = 1;
    let document = &program.documents[within.script];
    let hints = program.analysis.inferred_types(within).into_iter();
    hints.map(|(offset, ty)| json!({ "position": document.range(&(offset..offset)).start, "label": format!(": {ty}"), "kind": TYPE })).collect()
}

/// The fixes of the mistakes on the lines of a place.
pub fn quick_fixes(program: &Program, within: &Place) -> Value {
    let document = &program.documents[within.script];
    let asked = document.range(&within.range);
    let mut actions: Vec<Value> = Vec::new();
    for (place, problem) in
        program.analysis.problems().iter().filter(|(place, _)| place.script == within.script)
    {
        let range = document.range(&place.range);
        if range.start.line > asked.end.line || range.end.line < asked.start.line {
            continue;
        }
        for fix in program.analysis.fixes(place, problem) {
            let edit = json!({ "changes": { &document.uri: [{ "range": document.range(&fix.range), "newText": fix.text }] } });
            if actions.iter().all(|action| action["edit"] != edit) {
                actions.push(json!({ "title": fix.title, "kind": "quickfix", "diagnostics": [of_problem(range, problem)], "edit": edit }));
            }
        }
    }
    actions.into()
}

/// The answer to `bp/program`: what to give `bp run` for the program that a file is in, and the file's tests.
pub fn launch_facts(program: &Program, script: usize) -> Value {
    let document = &program.documents[script];
    let tests = bpvm_compiler::analysis::outline(&document.script)
        .into_iter()
        .filter(|heading| heading.kind == Kind::Test);
    let lines: Vec<_> =
        tests.map(|heading| document.range(&heading.name_range).start.line).collect();
    json!({ "program": program.root, "mods": program.mods, "testLines": lines })
}
