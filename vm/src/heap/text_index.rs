//! Finding a character of a long string by its position, without reading all that is before it.
//!
//! Scripts count in characters, and UTF-8 does not. Without an index, a loop over a string's
//! characters would take quadratic time.

use super::Heap;
use super::annex::Annex;
use super::cell::CellRef;

/// Shorter text is quicker to read than to index. Lent text, which has no annex, is shorter too.
pub(super) const LONGEST_UNINDEXED_TEXT: usize = 128;
const CHARACTERS_PER_MARK: usize = 64;

/// It is made on first use, and extended after text has been appended. Either is paid for by the
/// steps that making the text has cost.
#[derive(Default)]
pub(crate) struct TextIndex {
    bytes: usize,
    characters: usize,
    /// So many bytes at the start are ASCII, and need no marks.
    ascii_bytes: usize,
    /// After those, where every so many characters begin.
    marks: Vec<usize>,
}

impl TextIndex {
    /// The text must begin with what has been indexed so far.
    fn extend(&mut self, text: &str) {
        if self.ascii_bytes == self.bytes {
            let added = &text[self.bytes..];
            self.ascii_bytes +=
                added.find(|letter: char| !letter.is_ascii()).unwrap_or(added.len());
            self.bytes = self.ascii_bytes;
            self.characters = self.ascii_bytes;
        }
        for (at, _) in text[self.bytes..].char_indices() {
            if (self.characters - self.ascii_bytes).is_multiple_of(CHARACTERS_PER_MARK) {
                self.marks.push(self.bytes + at);
            }
            self.characters += 1;
        }
        self.bytes = text.len();
    }

    pub fn characters(&self) -> usize {
        self.characters
    }

    /// The position and the offset of a character that is at most a few before this one.
    pub fn landmark_before(&self, position: usize) -> (usize, usize) {
        let Some(past_ascii) = position.checked_sub(self.ascii_bytes) else {
            return (position, position);
        };
        let mark = past_ascii / CHARACTERS_PER_MARK;
        match self.marks.get(mark) {
            Some(offset) => (self.ascii_bytes + mark * CHARACTERS_PER_MARK, *offset),
            None => (self.characters, self.bytes),
        }
    }
}

impl Heap {
    #[inline(never)]
    pub(super) fn index_of_long_text(&mut self, cell: CellRef, text: &str) -> Option<&TextIndex> {
        if cell.annex() == 0 {
            self.annexes.give(cell, Annex::Text(Box::default()));
        }
        let Annex::Text(index) = self.annexes.of(cell)? else { return None };
        if index.bytes < text.len() {
            index.extend(text);
        }
        Some(index)
    }
}
