//! Lists of declarations: one file's, and those that match a search.
//!
//! They come from the syntax alone, so they work while a program has mistakes.

use std::rc::Rc;

use bpvm_compiler::analysis::{Heading, Kind, outline};
use lsp_types::{CompletionItemKind as Item, SymbolKind as Symbol};
use serde_json::{Value, json};

use super::document::Document;
use super::workspace::Program;

pub fn kinds(kind: Kind) -> (Item, Symbol) {
    match kind {
        Kind::Blueprint => (Item::CLASS, Symbol::CLASS),
        Kind::Interface => (Item::INTERFACE, Symbol::INTERFACE),
        Kind::Struct => (Item::STRUCT, Symbol::STRUCT),
        Kind::Enum => (Item::ENUM, Symbol::ENUM),
        Kind::Entry => (Item::ENUM_MEMBER, Symbol::ENUM_MEMBER),
        Kind::Constant => (Item::CONSTANT, Symbol::CONSTANT),
        Kind::Function | Kind::Test => (Item::FUNCTION, Symbol::FUNCTION),
        Kind::Method => (Item::METHOD, Symbol::METHOD),
        Kind::Dispatcher => (Item::EVENT, Symbol::EVENT),
        Kind::Property => (Item::PROPERTY, Symbol::PROPERTY),
        Kind::Field => (Item::FIELD, Symbol::FIELD),
        Kind::Variable => (Item::VARIABLE, Symbol::VARIABLE),
        Kind::Keyword => (Item::KEYWORD, Symbol::KEY),
    }
}

pub fn of_document(document: &Document, is_nested: bool) -> Value {
    if is_nested { nested(document, &outline(&document.script)) } else { flat(document, "").into() }
}

pub fn matching(programs: &[Rc<Program>], query: &str) -> Value {
    let documents = programs.iter().flat_map(|program| &program.documents);
    documents.flat_map(|document| flat(document, query)).collect()
}

/// The location of a global, or of a type's member.
pub fn find(document: &Document, names: &[String]) -> Option<Value> {
    let headings = outline(&document.script);
    let (name, owners) = names.split_last()?;
    let owner = headings.iter().find(|heading| owners.contains(&heading.name));
    // A native that is a method of a value is declared as a global function.
    let members = owner.iter().flat_map(|owner| &owner.children);
    let found = members.chain(&headings).find(|heading| heading.name == *name)?;
    Some(document.location(&found.name_range))
}

fn nested(document: &Document, headings: &[Heading]) -> Value {
    let symbols = headings.iter().map(|heading| {
        json!({
            "name": heading.name,
            "detail": heading.detail,
            "kind": kinds(heading.kind).1,
            "range": document.range(&heading.range),
            "selectionRange": document.range(&heading.name_range),
            "children": nested(document, &heading.children),
        })
    });
    symbols.collect()
}

/// The declarations whose names have the query's letters in order, whatever their case.
fn flat(document: &Document, query: &str) -> Vec<Value> {
    let headings = outline(&document.script);
    let all = headings.iter().flat_map(|global| {
        let members = global.children.iter().map(|member| (member, global.name.as_str()));
        [(global, "")].into_iter().chain(members)
    });
    let matches = all.filter(|(heading, _)| {
        let name = bpvm_model::fold_case(&heading.name);
        let mut letters = name.chars();
        bpvm_model::fold_case(query).chars().all(|wanted| letters.any(|it| it == wanted))
    });
    let symbols = matches.map(|(heading, owner)| {
        json!({
            "name": heading.name,
            "kind": kinds(heading.kind).1,
            "location": document.location(&heading.name_range),
            "containerName": owner,
        })
    });
    symbols.collect()
}
