//! Checks string literals: escapes, values with their formats, and strings of several lines.
//!
//! Whatever is constant is printed here, so a string with only constants in it is a constant too.

use bpvm_model::Value;
use bpvm_model::bytecode::{Alignment, Padding};
use bpvm_model::types::Type;

use super::Checker;
use super::types::all;
use crate::diagnostic::{Checked, mistake};
use crate::ir::{self, Format, Kind, Piece};
use crate::source::Span;
use crate::syntax::lexer::LONG_QUOTE;
use crate::syntax::tree::{ExpressionId, Identifier, TextPart};

const MOST_DECIMALS: u8 = 30;
const WIDEST: u16 = 1000;

/// Digits and nothing else.
fn number<T: std::str::FromStr>(digits: &str) -> Option<T> {
    digits.parse().ok().filter(|_| !digits.starts_with('+'))
}

/// A format such as `>8.2`: its alignment if it has one, its width if it has one, and its decimals.
fn parse_format(text: &str) -> Option<(Option<Alignment>, Option<u16>, Option<u8>)> {
    let (text, decimals) = match text.split_once('.') {
        Some((text, digits)) => (text, Some(number(digits).filter(|it| *it <= MOST_DECIMALS)?)),
        None => (text, None),
    };
    let alignment = match text.as_bytes() {
        [] => return decimals.map(|_| (None, None, decimals)),
        [b'0', _, ..] => Some(Alignment::Zeros),
        [b'<', b'1'..=b'9', ..] => Some(Alignment::Left),
        [b'^', b'1'..=b'9', ..] => Some(Alignment::Centre),
        [b'>', b'1'..=b'9', ..] => Some(Alignment::Right),
        _ => None,
    };
    let width = number(&text[usize::from(alignment.is_some())..]).filter(|it| *it <= WIDEST)?;
    Some((alignment, Some(width), decimals))
}

fn part_of<'s>(literal: Identifier<'s>, range: std::ops::Range<usize>) -> Identifier<'s> {
    let start = literal.span.start;
    Identifier {
        span: Span::new(start + range.start as u32, start + range.end as u32),
        text: &literal.text[range],
    }
}

impl<'a> Checker<'a> {
    pub(super) fn unescape(&mut self, literal: Identifier<'_>) -> Checked<String> {
        let mut text = String::new();
        let mut rest = literal.text;
        while let Some((before, after)) = rest.split_once('\\') {
            text.push_str(before);
            let code_point = || {
                let (digits, _) = after.strip_prefix("u{")?.split_once('}')?;
                let number =
                    u32::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?;
                Some((char::from_u32(number)?, digits.len() + 3))
            };
            let escape = match after.chars().next() {
                Some('n') => Some(('\n', 1)),
                Some('r') => Some(('\r', 1)),
                Some('t') => Some(('\t', 1)),
                Some(letter @ ('\\' | '"' | '{' | '}')) => Some((letter, 1)),
                _ => code_point(),
            };
            let Some((letter, length)) = escape else {
                let at = literal.span.end - after.len() as u32 - 1;
                let hint = r#"the escapes are \n \r \t \\ \" \{ \} and \u{…}"#;
                return self
                    .fail(mistake!(Span::new(at, at + 1), "this is not an escape").hint(hint));
            };
            text.push(letter);
            rest = &after[length..];
        }
        Ok(text + rest)
    }

    pub(super) fn text(&mut self, parts: &[TextPart<'a>], span: Span) -> Checked<ir::Expression> {
        let is_long = self
            .files
            .text(span)
            .strip_prefix(LONG_QUOTE)
            .is_some_and(|rest| rest.ends_with(LONG_QUOTE));
        let pieces = all(parts.iter().map(|part| match *part {
            TextPart::Literal(literal) if is_long => self.dedented(literal, span).map(Piece::Text),
            TextPart::Literal(literal) => self.unescape(literal).map(Piece::Text),
            TextPart::Value(value, None) => {
                self.value(value, None).map(|value| Piece::Value(value, Format::PLAIN))
            }
            TextPart::Value(value, Some(format)) => self.formatted(value, format),
        }))?;
        let empty = ir::Expression::constant(Value::String(String::new()), Type::String, span);
        pieces.into_iter().try_fold(empty, |text, piece| self.join(text, piece))
    }

    /// Any value in its printed form.
    pub(super) fn printed(&mut self, value: ir::Expression) -> Checked<ir::Expression> {
        if value.ty == Type::String {
            return Ok(value);
        }
        let empty =
            ir::Expression::constant(Value::String(String::new()), Type::String, value.span);
        self.join(empty, Piece::Value(value, Format::PLAIN))
    }

    /// A string with a piece added. A run of these makes one `Format`, or one constant.
    pub(super) fn join(&mut self, text: ir::Expression, piece: Piece) -> Checked<ir::Expression> {
        let span = text.span;
        let mut changes = text.changes;
        let piece = match piece {
            Piece::Value(value, format) => {
                changes = changes.and(value.changes);
                self.printed_constant(value, format)?
            }
            literal => literal,
        };
        let mut pieces = match text.kind {
            Kind::Format(pieces) => pieces,
            Kind::Constant(value) => match self.own(value, span)? {
                Value::String(text) if !text.is_empty() => vec![Piece::Text(text)],
                _ => Vec::new(),
            },
            _ => vec![Piece::Value(text, Format::PLAIN)],
        };
        match (pieces.last_mut(), piece) {
            (Some(Piece::Text(last)), Piece::Text(more)) => last.push_str(&more),
            (_, piece) => pieces.push(piece),
        }
        Ok(match &mut pieces[..] {
            [Piece::Text(text)] => {
                ir::Expression::constant(Value::String(std::mem::take(text)), Type::String, span)
            }
            _ => ir::Expression {
                changes,
                ..ir::Expression::new(Kind::Format(pieces), Type::String, span)
            },
        })
    }

    fn printed_constant(&mut self, value: ir::Expression, format: Format) -> Checked<Piece> {
        let span = value.span;
        let mut text = match (value.as_constant(), format.decimals) {
            (Some(Value::Float(number)), Some(decimals)) => {
                format!("{number:.*}", usize::from(decimals))
            }
            (Some(Value::Float(number)), None) => format!("{number:?}"),
            (Some(Value::Int(number)), _) => number.to_string(),
            (Some(Value::Bool(truth)), _) => truth.to_string(),
            (Some(Value::Enum(name)), _) => name.to_string(),
            (Some(Value::None), _) if self.registry.inside_optional(&value.ty).is_some() => {
                "none".to_owned()
            }
            (Some(Value::String(_) | Value::Name(_)), _) => {
                let text = self.require_constant(value)?;
                self.own(text, span)?.to().unwrap_or_default()
            }
            _ => return Ok(Piece::Value(value, format)),
        };
        if let Some(padding) = format.padding {
            self.spend(|| usize::from(padding.width) / 8, span)?;
            padding.apply(&mut text, 0);
        }
        Ok(Piece::Text(text))
    }

    fn formatted(&mut self, id: ExpressionId, written: Identifier<'_>) -> Checked<Piece> {
        let Some((alignment, width, decimals)) = parse_format(written.text) else {
            let mistake = mistake!(
                written.span,
                "a format has a width of up to {WIDEST}, or `.` and up to {MOST_DECIMALS} decimals, or both"
            );
            self.report(
                mistake.hint("as in `{Speed:.2}`, `{Count:03}`, `{Title:<12}` or `{Speed:>8.2}`"),
            );
            return self.skim([id]);
        };
        let value =
            if decimals.is_some() { self.typed(id, &Type::Float)? } else { self.value(id, None)? };
        let is_number = matches!(
            self.registry.inside_optional(&value.ty).unwrap_or(&value.ty),
            Type::Int | Type::Float
        );
        if alignment == Some(Alignment::Zeros) && !is_number {
            return self.fail(
                mistake!(
                    written.span,
                    "only a number can be filled with zeros, not `{}`",
                    self.show(&value.ty)
                )
                .hint("for spaces, write `>` in place of the `0`"),
            );
        }
        let alignment =
            alignment.unwrap_or(if is_number { Alignment::Right } else { Alignment::Left });
        Ok(Piece::Value(
            value,
            Format { decimals, padding: width.map(|width| Padding { width, alignment }) },
        ))
    }

    /// A stretch of a `"""` string, without the indent of the line on which that closes.
    fn dedented(&mut self, literal: Identifier<'_>, whole: Span) -> Checked<String> {
        let inside =
            Span::new(whole.start + LONG_QUOTE.len() as u32, whole.end - LONG_QUOTE.len() as u32);
        let is_blank = |line: &str| line.bytes().all(|byte| matches!(byte, b' ' | b'\t'));
        let all = self.files.text(inside);
        let indent = all
            .trim_end_matches([' ', '\t'])
            .strip_suffix('\n')
            .map(|before| &all[before.len() + 1..]);
        let mut text = String::new();
        let mut start = 0;
        let mut is_after_opening = false;
        for line in literal.text.split('\n') {
            let end = start + line.len();
            let is_whole_line = end < literal.text.len();
            let mut line = part_of(literal, start..end);
            if start == 0 {
                is_after_opening =
                    literal.span.start == inside.start && is_whole_line && is_blank(line.text);
                if is_after_opening {
                    line = part_of(line, 0..0);
                }
            } else if line.span.end == inside.end && indent.is_some() {
                break;
            } else {
                if !std::mem::take(&mut is_after_opening) {
                    text.push('\n');
                }
                line = match indent.unwrap_or_default() {
                    indent if line.text.starts_with(indent) => {
                        part_of(line, indent.len()..line.text.len())
                    }
                    _ if is_whole_line && is_blank(line.text) => part_of(line, 0..0),
                    _ => {
                        return self.fail(
                            mistake!(
                                line.span,
                                "this line is indented less than the string's closing `\"\"\"`"
                            )
                            .hint("that indent is taken off each line"),
                        );
                    }
                };
            }
            text += &self.unescape(line)?;
            start = end + 1;
        }
        Ok(text)
    }
}
