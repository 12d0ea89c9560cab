//! Answering requests, from the compiler's analysis.
//!
//! Nothing here knows the language. Each handler converts positions, asks one question, and shapes
//! the answer as the client wants it.

use std::rc::Rc;

use bpvm_compiler::FormatError;
use bpvm_compiler::analysis::{Cursor, Definition, Place};
use lsp_server::ErrorCode;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::document::Document;
use super::workspace::Program;
use super::{Server, decorations, symbols, uri};

pub(super) type Failure = (ErrorCode, String);
type Answer = Result<Value, Failure>;

/// A request about one place in a program.
struct Question {
    program: Rc<Program>,
    cursor: Cursor,
    parameters: Value,
}

impl Question {
    fn range(&self, place: &Place) -> lsp_types::Range {
        self.program.documents[place.script].range(&place.range)
    }

    fn location(&self, place: &Place) -> Value {
        self.program.documents[place.script].location(&place.range)
    }
}

pub(super) fn field<T: DeserializeOwned>(parameters: &Value, pointer: &str) -> Result<T, Failure> {
    T::deserialize(parameters.pointer(pointer).unwrap_or(&Value::Null))
        .map_err(|error| (ErrorCode::InvalidParams, format!("cannot read `{pointer}`: {error}")))
}

fn refused(reason: String) -> Failure {
    (ErrorCode::RequestFailed, reason)
}

/// Adds a field that the protocol wants left out rather than null.
fn with(mut object: Value, key: &str, value: Option<Value>) -> Value {
    if let Some(value) = value {
        object[key] = value;
    }
    object
}

/// How a client wants its texts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Markup {
    Plain,
    Markdown,
}

impl Markup {
    /// The first in a client's list of formats that is known. Every client takes plain text.
    fn preferred(formats: &Value) -> Self {
        let mut formats = formats.as_array().into_iter().flatten();
        match formats.find(|it| *it == "markdown" || *it == "plaintext") {
            Some(format) if format == "markdown" => Self::Markdown,
            _ => Self::Plain,
        }
    }

    /// Doc comments are Markdown, in which the only common mark is the one around code.
    fn prose(self, text: String) -> String {
        if self == Self::Markdown { text } else { text.replace('`', "") }
    }

    fn content(self, text: String) -> Value {
        let kind = if self == Self::Markdown { "markdown" } else { "plaintext" };
        json!({ "kind": kind, "value": text })
    }

    fn documentation(self, text: Option<String>) -> Option<Value> {
        text.map(|text| self.content(self.prose(text)))
    }
}

impl Server<'_> {
    pub(super) fn answer(&mut self, method: &str, parameters: Value) -> Answer {
        let handler: fn(&mut Self, &Question) -> Answer = match method {
            "textDocument/completion" => |server, question| {
                let client = &server.capabilities["textDocument"]["completion"]["completionItem"];
                Ok(completion(question, Markup::preferred(&client["documentationFormat"])))
            },
            "textDocument/hover" => |server, question| {
                let client = &server.capabilities["textDocument"]["hover"];
                Ok(hover(question, Markup::preferred(&client["contentFormat"])))
            },
            "textDocument/signatureHelp" => |server, question| Ok(server.signature_help(question)),
            "textDocument/definition" => |server, question| Ok(server.definition(question)),
            "textDocument/references" => |_, question| Ok(references(question)),
            "textDocument/documentHighlight" => |_, question| Ok(highlights(question)),
            "textDocument/prepareRename" => |_, question| prepare_rename(question),
            "textDocument/rename" => |server, question| {
                for document in &question.program.documents {
                    server.workspace.check_editable(document).map_err(refused)?;
                }
                rename(question)
            },
            "textDocument/formatting" => {
                let document = self.document(&parameters)?;
                self.workspace.check_editable(&document).map_err(refused)?;
                return formatting(&document);
            }
            "textDocument/documentSymbol" => {
                let client = &self.capabilities["textDocument"]["documentSymbol"];
                let is_nested = client["hierarchicalDocumentSymbolSupport"] == true;
                return Ok(symbols::of_document(&*self.document(&parameters)?, is_nested));
            }
            "textDocument/semanticTokens/full"
            | "textDocument/semanticTokens/range"
            | "textDocument/inlayHint"
            | "textDocument/codeAction"
            | "bp/program" => return self.decorate(method, &parameters),
            "workspace/symbol" => {
                let query: String = field(&parameters, "/query")?;
                return Ok(symbols::matching(&self.workspace.open_programs(), &query));
            }
            _ => return Err((ErrorCode::MethodNotFound, format!("`{method}` is not supported"))),
        };
        let document = self.document(&parameters)?;
        let offset = document.offset(field(&parameters, "/position")?);
        let program = self.workspace.program(&uri::to_path(&document.uri));
        match program.and_then(|program| Some((program.position(&document)?, program))) {
            Some((script, program)) => {
                handler(self, &Question { program, cursor: Cursor { script, offset }, parameters })
            }
            None => Ok(Value::Null),
        }
    }

    /// Answers what is about a stretch of a file, or all of it.
    fn decorate(&mut self, method: &str, parameters: &Value) -> Answer {
        let document = self.document(parameters)?;
        let range = field::<Option<lsp_types::Range>>(parameters, "/range")?;
        let range = range.map_or(0..document.script.text().len(), |range| {
            document.offset(range.start)..document.offset(range.end)
        });
        let program = self.workspace.program(&uri::to_path(&document.uri));
        let member =
            program.as_deref().and_then(|program| Some((program, program.position(&document)?)));
        Ok(match (method, member) {
            ("textDocument/semanticTokens/full" | "textDocument/semanticTokens/range", _) => {
                decorations::semantic_tokens(&document, member, &range)
            }
            (_, None) => Value::Null,
            ("textDocument/inlayHint", Some((program, script))) => {
                decorations::inlay_hints(program, &Place { script, range })
            }
            ("textDocument/codeAction", Some((program, script))) => {
                let is_editable = self.workspace.check_editable(&document).is_ok();
                if is_editable {
                    decorations::quick_fixes(program, &Place { script, range })
                } else {
                    Value::Null
                }
            }
            (_, Some((program, script))) => decorations::launch_facts(program, script),
        })
    }

    fn document(&mut self, parameters: &Value) -> Result<Rc<Document>, Failure> {
        let uri: String = field(parameters, "/textDocument/uri")?;
        Ok(self.workspace.document(&uri::to_path(&uri)))
    }

    fn signature_help(&self, question: &Question) -> Value {
        let Some(signature) = question.program.analysis.signature(question.cursor) else {
            return Value::Null;
        };
        let client = &self.capabilities["textDocument"]["signatureHelp"]["signatureInformation"];
        let takes_offsets = client["parameterInformation"]["labelOffsetSupport"] == true;
        // These count in UTF-16 whatever the positions do.
        let units = |end: usize| signature.label[..end].encode_utf16().count();
        let parameters = signature.parameters.iter().map(|range| {
            if takes_offsets {
                json!({ "label": [units(range.start), units(range.end)] })
            } else {
                json!({ "label": signature.label[range.clone()] })
            }
        });
        let shown =
            json!({ "label": signature.label, "parameters": parameters.collect::<Value>() });
        let markup = Markup::preferred(&client["documentationFormat"]);
        let shown = with(shown, "documentation", markup.documentation(signature.documentation));
        // Past the last parameter none is active, which only newer clients can be told.
        let nothing = (client["noActiveParameterSupport"] == true).then_some(Value::Null);
        let active = signature.active.filter(|active| *active < signature.parameters.len());
        let help = json!({ "signatures": [shown], "activeSignature": 0 });
        with(help, "activeParameter", active.map(Value::from).or(nothing))
    }

    fn definition(&mut self, question: &Question) -> Value {
        match question.program.analysis.definition(question.cursor) {
            Some(Definition::Script(place)) => question.location(&place),
            Some(Definition::Native(names)) => {
                let mut files = question.program.declarations.iter();
                json!(files.find_map(|file| symbols::find(&self.workspace.document(file), &names)))
            }
            None => Value::Null,
        }
    }
}

fn completion(question: &Question, markup: Markup) -> Value {
    let Some(completions) = question.program.analysis.complete(question.cursor) else {
        return Value::Null;
    };
    let range =
        json!(question.range(&Place { script: question.cursor.script, range: completions.word }));
    let items = completions.items.into_iter().enumerate().map(|(rank, item)| {
        let plain = json!({
            "label": item.label,
            "kind": symbols::kinds(item.kind).0,
            "sortText": format!("{rank:06}"),
            "textEdit": { "range": range, "newText": item.text },
        });
        let detailed = with(plain, "detail", item.detail.map(Value::from));
        with(detailed, "documentation", markup.documentation(item.documentation))
    });
    items.collect()
}

fn hover(question: &Question, markup: Markup) -> Value {
    let Some((place, described)) = question.program.analysis.describe(question.cursor) else {
        return Value::Null;
    };
    let code = match markup {
        Markup::Markdown => format!("```bp\n{}\n```", described.declaration),
        Markup::Plain => described.declaration,
    };
    let owner = described.owner.map(|owner| format!("In `{owner}`."));
    let prose = described.documentation.into_iter().chain(owner).map(|text| markup.prose(text));
    let paragraphs: Vec<_> = [code].into_iter().chain(prose).collect();
    json!({ "contents": markup.content(paragraphs.join("\n\n")), "range": question.range(&place) })
}

fn references(question: &Question) -> Value {
    let with_declarations = question.parameters["context"]["includeDeclaration"] == true;
    let places = question.program.analysis.references(question.cursor, with_declarations);
    places.iter().map(|place| question.location(place)).collect()
}

fn highlights(question: &Question) -> Value {
    let places = question.program.analysis.references(question.cursor, true);
    let here = places.iter().filter(|place| place.script == question.cursor.script);
    here.map(|place| json!({ "range": question.range(place) })).collect()
}

fn prepare_rename(question: &Question) -> Answer {
    let place = question.program.analysis.renamable(question.cursor).map_err(refused)?;
    Ok(json!(question.range(&place)))
}

fn rename(question: &Question) -> Answer {
    let name = field::<String>(&question.parameters, "/newName")?;
    let program = &question.program;
    let places = program.analysis.rename(question.cursor, &name).map_err(refused)?;
    let changes = places.chunk_by(|left, right| left.script == right.script).map(|places| {
        let edits = places.iter().map(|it| json!({ "range": question.range(it), "newText": name }));
        (program.documents[places[0].script].uri.clone(), edits.collect())
    });
    Ok(json!({ "changes": changes.collect::<Map<_, _>>() }))
}

/// One edit, of the lines from the first that changes to the last.
fn formatting(document: &Document) -> Answer {
    let old = document.script.text();
    let new = match bpvm_compiler::format(&document.uri, old) {
        Ok(new) if new == old => return Ok(json!([])),
        Ok(new) => new,
        // The diagnostics say why, and an error here would interrupt every save.
        Err(FormatError::Syntax(_)) => return Ok(Value::Null),
        Err(error) => return Err(refused(format!("cannot format the file: {error}"))),
    };
    fn shared<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> usize {
        pairs.take_while(|(old, new)| old == new).map(|(line, _)| line.len()).sum()
    }
    let start = shared(old.split_inclusive('\n').zip(new.split_inclusive('\n')));
    let [old_rest, new_rest] = [old, &new].map(|text| text[start..].split_inclusive('\n').rev());
    let kept = shared(old_rest.zip(new_rest));
    let range = document.range(&(start..old.len() - kept));
    Ok(json!([{ "range": range, "newText": new[start..new.len() - kept] }]))
}
