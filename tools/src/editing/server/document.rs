//! One version of one file, and the way between its offsets and the protocol's positions.
//!
//! The compiler counts bytes, and most editors count UTF-16 units. Only this file knows both.

use bpvm_compiler::analysis::Script;
use line_index::{LineIndex, TextSize, WideEncoding, WideLineCol};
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
    lines: LineIndex,
    units: Units,
}

impl Document {
    pub fn new(uri: String, version: Option<i32>, text: &str, units: Units) -> Self {
        let script = Script::new(&super::uri::to_path(&uri).to_string_lossy(), text);
        let text = script.text();

        let is_main = |line: &str| {
            let name = line.strip_prefix("function ").or(line.strip_prefix("event "));
            name.is_some_and(|name| name.trim_start().starts_with("Main("))
        };
        Self {
            lines: LineIndex::new(text),
            declares_main: text.lines().any(is_main),
            units,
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
        let text = self.script.text();
        let Some(range) = self.lines.line(position.line) else { return text.len() };
        let line = text[range].trim_end_matches('\n');
        // No character has fewer bytes than units, and the index would overflow on any number.
        let mut column = position.character.min(line.len() as u32);
        if self.units == Units::Utf16 {
            let wide = WideLineCol { line: position.line, col: column };
            column = self.lines.to_utf8(WideEncoding::Utf16, wide).map_or(column, |it| it.col);
        }
        usize::from(range.start()) + line.floor_char_boundary(column as usize)
    }

    fn position(&self, offset: usize) -> Position {
        let place = self.lines.line_col(TextSize::new(offset as u32));
        match self.lines.to_wide(WideEncoding::Utf16, place) {
            Some(wide) if self.units == Units::Utf16 => Position::new(wide.line, wide.col),
            _ => Position::new(place.line, place.col),
        }
    }

    pub fn range(&self, offsets: &std::ops::Range<usize>) -> Range {
        Range::new(self.position(offsets.start), self.position(offsets.end))
    }

    pub fn location(&self, offsets: &std::ops::Range<usize>) -> Value {
        json!({ "uri": self.uri, "range": self.range(offsets) })
    }
}
