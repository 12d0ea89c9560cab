//! Checks the literals of numbers and containers.
//!
//! A container's literal takes its type from what is expected there, and is a constant if its items are.

use bpvm_model::Value;
use bpvm_model::types::Type;
use foldhash::HashSet;

use super::Checker;
use super::operators::Key;
use super::types::all;
use crate::diagnostic::{Checked, mistake};
use crate::ir::{self, Changes, Kind};
use crate::source::Span;
use crate::syntax::tree::ExpressionId;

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

    pub(super) fn list(
        &mut self,
        items: &[ExpressionId],
        hint: Option<&Type>,
        span: Span,
    ) -> Checked<ir::Expression> {
        let hint = hint.map(|ty| self.registry.inside_optional(ty).unwrap_or(ty).clone());
        let (ty, items) = match &hint {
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
        let hint = hint.map(|ty| self.registry.inside_optional(ty).unwrap_or(ty).clone());
        let hints = if let Some(Type::Map(entry)) = &hint {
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
