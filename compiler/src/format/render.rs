//! Writing the lines that the layout chose, with their comments.
//!
//! The lines are collected first, because the comments that end neighbouring lines stand in one
//! column.

use super::FormatError;
use super::layout::INDENT;
use super::pieces::{Bracket, Piece, Role};
use crate::source::MAX_SOURCE_BYTES;

#[derive(Default)]
struct Line<'s> {
    depth: usize,
    code: String,
    /// The `//` comment after its code.
    remark: Option<&'s str>,
}

impl Line<'_> {
    fn width(&self) -> usize {
        match self.code.rsplit_once('\n') {
            Some((_, last)) => last.chars().count(),
            None => self.depth * INDENT.len() + self.code.chars().count(),
        }
    }
}

pub fn render(pieces: &[Piece<'_>], depths: &[Option<usize>]) -> Result<String, FormatError> {
    let lines = lines(pieces, depths);
    let mut text = String::new();
    // The comments that end neighbouring lines stand in one column.
    for run in lines.chunk_by(|upper, lower| upper.remark.and(lower.remark).is_some()) {
        let column = run.iter().map(Line::width).max().unwrap_or(0);
        for line in run {
            text.extend(std::iter::repeat_n(INDENT, line.depth));
            text.push_str(&line.code);
            if let Some(remark) = line.remark {
                text.extend(std::iter::repeat_n(' ', column - line.width() + 1));
                text.push_str(remark);
            }
            text.push('\n');
            if text.len() > MAX_SOURCE_BYTES {
                return Err(FormatError::TooLarge);
            }
        }
    }
    Ok(text)
}

fn lines<'s>(pieces: &[Piece<'s>], depths: &[Option<usize>]) -> Vec<Line<'s>> {
    let mut lines = Vec::new();
    let mut is_at_top = true;
    for (piece, depth) in pieces.iter().zip(depths) {
        let is_closing = matches!(piece.role, Role::Close(_));
        if let Some(depth) = *depth {
            // A blank line stays, but not at the top or the bottom of a file, a block or a list.
            let mut begin = |depth, code: &str, has_blank: bool| {
                let is_first = std::mem::take(&mut is_at_top);
                lines.extend((has_blank && !is_first).then(Line::default));
                lines.push(Line { depth, code: code.to_owned(), remark: None });
            };
            for comment in &piece.above {
                begin(depth + usize::from(is_closing), comment.text, comment.breaks > 1);
            }
            if piece.role == Role::End {
                break;
            }
            begin(depth, "", piece.breaks > 1 && !is_closing);
        }
        if let Some(line) = lines.last_mut() {
            write(piece, depth.is_none() && piece.has_space, line);
        }
        is_at_top = matches!(piece.role, Role::Open(_));
    }
    lines
}

fn write<'s>(piece: &Piece<'s>, has_space: bool, line: &mut Line<'s>) {
    line.code.extend(has_space.then_some(' '));
    line.code.extend(piece.before.iter().flat_map(|comment| [comment.text, " "]));
    line.code.push_str(piece.text);
    for (position, comment) in piece.after.iter().enumerate() {
        if comment.text.starts_with("//") {
            line.remark = Some(comment.text);
        } else {
            let clings = position == 0 && piece.role == Role::Open(Bracket::List);
            line.code.extend([if clings { "" } else { " " }, comment.text]);
        }
    }
}
