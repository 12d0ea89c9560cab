//! Checks numbers, strings and container literals.
//!
//! A literal whose parts are all constant becomes one constant, which the VM builds once and
//! shares.

use bpvm_model::Value;
use bpvm_model::types::Type;
use foldhash::HashSet;

use super::Checker;
use super::operators::Key;
use super::types::all;
use crate::diagnostic::{Checked, mistake};
use crate::ir::{self, Changes, Kind, Piece};
use crate::source::Span;
use crate::syntax::tree::{ExpressionId, Identifier, TextPart};

const MOST_DECIMALS: u8 = 30;

impl<'a> Checker<'a> {
    /// With `is_negated`, the value of `-digits`, which reaches one further.
    pub(super) fn int_literal(
        &mut self,
        written: &str,
        is_negated: bool,
        span: Span,
    ) -> Checked<ir::Expression> {
        let plain = written.replace('_', "");
        let (digits, radix) = match plain.split_at_checked(2) {
            Some(("0x" | "0X", digits)) => (digits, 16),
            Some(("0b" | "0B", digits)) => (digits, 2),
            _ => (plain.as_str(), 10),
        };
        if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
            return self.fail(mistake!(span, "`{written}` is not a number"));
        }
        let largest = if radix == 10 { i64::MAX as u64 + u64::from(is_negated) } else { u64::MAX };
        let Some(bits) = u64::from_str_radix(digits, radix).ok().filter(|bits| *bits <= largest)
        else {
            return self.fail(
                mistake!(span, "this number is too large for an `int`")
                    .hint("for a `float`, add `.0`"),
            );
        };
        let value = if is_negated { bits.wrapping_neg() } else { bits };
        Ok(ir::Expression::constant(Value::Int(value as i64), Type::Int, span))
    }

    pub(super) fn float_literal(&mut self, written: &str, span: Span) -> Checked<ir::Expression> {
        match written.replace('_', "").parse::<f64>() {
            Ok(value) if value.is_finite() => {
                Ok(ir::Expression::constant(Value::Float(value), Type::Float, span))
            }
            _ => self.fail(mistake!(span, "this number is too large for a `float`")),
        }
    }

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
        let pieces = all(parts.iter().map(|part| match *part {
            TextPart::Literal(literal) => self.unescape(literal).map(Piece::Text),
            TextPart::Value(value, None) => {
                self.value(value, None).map(|value| Piece::Value(value, None))
            }
            TextPart::Value(value, Some(digits)) => {
                let value = self.typed(value, &Type::Float)?;
                match digits.text.parse().ok().filter(|decimals| *decimals <= MOST_DECIMALS) {
                    Some(decimals) => Ok(Piece::Value(value, Some(decimals))),
                    None => self.fail(
                        mistake!(
                            digits.span,
                            "a format is `:.` and from 0 to {MOST_DECIMALS} decimals"
                        )
                        .hint("as in `{Speed:.2}`"),
                    ),
                }
            }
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
        self.join(empty, Piece::Value(value, None))
    }

    /// A string with a piece added. A run of these makes one `Format`, or one constant.
    pub(super) fn join(&mut self, text: ir::Expression, piece: Piece) -> Checked<ir::Expression> {
        let span = text.span;
        let mut changes = text.changes;
        let piece = match piece {
            Piece::Value(value, decimals) => {
                changes = changes.and(value.changes);
                self.printed_constant(value, decimals)?
            }
            literal => literal,
        };
        let mut pieces = match text.kind {
            Kind::Format(pieces) => pieces,
            Kind::Constant(value) => match self.own(value, span)? {
                Value::String(text) if !text.is_empty() => vec![Piece::Text(text)],
                _ => Vec::new(),
            },
            _ => vec![Piece::Value(text, None)],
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

    fn printed_constant(&mut self, value: ir::Expression, decimals: Option<u8>) -> Checked<Piece> {
        Ok(Piece::Text(match (value.as_constant(), decimals) {
            (Some(Value::Float(number)), Some(decimals)) => {
                format!("{number:.*}", usize::from(decimals))
            }
            (Some(Value::Float(number)), None) => format!("{number:?}"),
            (Some(Value::Int(number)), _) => number.to_string(),
            (Some(Value::Bool(truth)), _) => truth.to_string(),
            (Some(Value::Enum(name)), _) => name.to_string(),
            (Some(Value::String(_) | Value::Name(_)), _) => {
                let span = value.span;
                let text = self.require_constant(value)?;
                self.own(text, span)?.to().unwrap_or_default()
            }
            _ => return Ok(Piece::Value(value, decimals)),
        }))
    }

    pub(super) fn list(
        &mut self,
        items: &[ExpressionId],
        hint: Option<&Type>,
        span: Span,
    ) -> Checked<ir::Expression> {
        let (ty, items) = match hint {
            Some(ty @ (Type::Array(element) | Type::Set(element))) => {
                (ty.clone(), all(items.iter().map(|it| self.typed(*it, element)))?)
            }
            Some(ty @ Type::Map(_)) if items.is_empty() => (ty.clone(), Vec::new()),
            Some(other) if items.is_empty() => {
                return self.fail(mistake!(span, "expected `{}`, found `[]`", self.show(other)));
            }
            None if items.is_empty() => {
                return self.fail(
                    mistake!(span, "the type of this `[]` is not known")
                        .hint("put it in a variable that has a type"),
                );
            }
            _ => {
                let (element, items) = self.alike(items, None)?;
                (self.check_depth(Type::array(element), span)?, items)
            }
        };
        self.collect(ty, items, span)
    }

    pub(super) fn map(
        &mut self,
        entries: &[(ExpressionId, ExpressionId)],
        hint: Option<&Type>,
        span: Span,
    ) -> Checked<ir::Expression> {
        let (keys, values): (Vec<_>, Vec<_>) = entries.iter().copied().unzip();
        let hints = if let Some(Type::Map(entry)) = hint {
            [Some(&entry.0), Some(&entry.1)]
        } else {
            [None, None]
        };
        let keys = self.alike(&keys, hints[0]);
        let values = self.alike(&values, hints[1]);
        let (key_type, keys) = keys?;
        let (value_type, values) = values?;
        self.check_key(&key_type, self.tree[entries[0].0].span)?;
        let ty = self.check_depth(Type::map(key_type, value_type), span)?;
        self.collect(ty, keys.into_iter().zip(values).flat_map(<[_; 2]>::from).collect(), span)
    }

    fn collect(
        &mut self,
        ty: Type,
        items: Vec<ir::Expression>,
        span: Span,
    ) -> Checked<ir::Expression> {
        match ty {
            Type::Map(_) => {
                self.warn_of_repeats(items.iter().step_by(2), "the later value is kept")
            }
            Type::Set(_) => self.warn_of_repeats(items.iter(), "a set holds each item once"),
            _ => {}
        }
        if items.iter().any(|item| item.as_constant().is_none()) {
            return Ok(ir::Expression {
                changes: Changes::of(&items),
                ..ir::Expression::new(Kind::Collect(items), ty, span)
            });
        }
        let values =
            items.into_iter().map(|item| self.owned_constant(item)).collect::<Checked<Vec<_>>>()?;
        let value = match ty {
            Type::Map(_) => {
                let mut values = values.into_iter();
                Value::Map(std::iter::from_fn(|| values.next().zip(values.next())).collect())
            }
            Type::Set(_) => Value::Set(values),
            _ => Value::Array(values),
        };
        Ok(ir::Expression::constant(value, ty, span))
    }

    fn warn_of_repeats<'k>(&mut self, keys: impl Iterator<Item = &'k ir::Expression>, hint: &str) {
        let mut constants = HashSet::default();
        let mut locals = HashSet::default();
        for key in keys {
            let is_new = match &key.kind {
                Kind::Constant(value) => constants.insert(Key(value)),
                Kind::Local(local) => locals.insert(local.0),
                _ => true,
            };
            if !is_new {
                let case =
                    if key.ty == Type::Name { "a name's case does not count, and " } else { "" };
                let text = self.files.text(key.span);
                self.diagnostics.warn(
                    mistake!(key.span, "`{text:.60}` is listed twice")
                        .hint(format!("{case}{hint}")),
                );
            }
        }
    }

    pub(super) fn owned_constant(&mut self, expression: ir::Expression) -> Checked<Value> {
        let span = expression.span;
        let value = self.require_constant(expression)?;
        self.own(value, span)
    }
}
