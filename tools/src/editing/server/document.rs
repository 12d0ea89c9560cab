//! One version of one file, and the way between its offsets and the protocol's positions.

use bpvm_compiler::analysis::Script;
use lsp_types::{Position, Range, TextDocumentContentChangeEvent};
use serde_json::{Value, json};

/// What a position's column counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Units {
    Utf8,
    Utf16,
}

pub struct Document {
    pub uri: String,
    pub script: Script,
    /// The editor's number for it, if it is open.
    pub version: Option<i32>,
    /// Why the file could not be read, in which case the text is empty.
    pub failure: Option<String>,
    pub declares_main: bool,
    line_starts: Vec<usize>,
    units: Units,
}

impl Document {
    pub fn new(uri: String, version: Option<i32>, text: &str, units: Units) -> Self {
        let script = Script::new(&super::uri::to_path(&uri).to_string_lossy(), text);
        let text = script.text();
        let line_starts = text.match_indices('\n').map(|(at, _)| at + 1);
        let is_main = |line: &str| {
            let name = line.strip_prefix("function ").or(line.strip_prefix("event "));
            name.is_some_and(|name| name.trim_start().starts_with("Main("))
        };
        Self {
            line_starts: [0].into_iter().chain(line_starts).collect(),
            declares_main: text.lines().any(is_main),
            // The two agree on such a text, and bytes need no counting.
            units: if text.is_ascii() { Units::Utf8 } else { units },
            failure: None,
            uri,
            script,
            version,
        }
    }

    pub fn changed(
        &self,
        version: i32,
        change: &TextDocumentContentChangeEvent,
        units: Units,
    ) -> Self {
        let old = self.script.text();
        let offsets = |range: Range| (self.offset(range.start), self.offset(range.end));
        let (start, end) = change.range.map_or((0, old.len()), offsets);
        let text = [&old[..start], &change.text, &old[end.max(start)..]].concat();
        Self::new(self.uri.clone(), Some(version), &text, units)
    }

    /// A position past the end of its line, or of the file, means that end.
    pub fn offset(&self, position: Position) -> usize {
        let (text, column) = (self.script.text(), position.character as usize);
        let Some(&start) = self.line_starts.get(position.line as usize) else { return text.len() };
        let line = text[start..].split('\n').next().unwrap_or_default();
        if self.units == Units::Utf8 {
            return start + line.floor_char_boundary(column);
        }
        let mut passed = 0;
        let found = line.find(|letter: char| {
            passed += letter.len_utf16();
            passed > column
        });
        start + found.unwrap_or(line.len())
    }

    fn position(&self, offset: usize) -> Position {
        let line = self.line_starts.partition_point(|start| *start <= offset) - 1;
        let before = &self.script.text()[self.line_starts[line]..offset];
        Position::new(line as u32, self.units.count(before) as u32)
    }

    pub fn range(&self, offsets: &std::ops::Range<usize>) -> Range {
        Range::new(self.position(offsets.start), self.position(offsets.end))
    }

    pub fn location(&self, offsets: &std::ops::Range<usize>) -> Value {
        json!({ "uri": self.uri, "range": self.range(offsets) })
    }
}

impl Units {
    pub fn count(self, text: &str) -> usize {
        if self == Self::Utf8 { text.len() } else { text.encode_utf16().count() }
    }
}
