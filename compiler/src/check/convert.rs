//! Implicit conversions, and finding one type for several expressions.
//!
//! Each conversion is written into the `ir`, so the emitter never has to compare types.

use bpvm_model::Value;
use bpvm_model::bytecode::UnaryOperation;
use bpvm_model::types::{ClassId, Type};

use super::Checker;
use super::lowering::guarded;
use super::optionals::{is_bare_none, none, wrap};
use super::query_loops::Callback;
use super::types::all;
use crate::diagnostic::{Checked, Mistake, mistake};
use crate::ir::{self, Conversion};
use crate::source::Span;
use crate::syntax::tree::{Expression, ExpressionId};

pub(super) const MAY_BE_NONE: &str =
    "it may be `none`: take its value with `if let`, or give another with `??`";

impl Checker<'_> {
    pub(super) fn converts(&self, value: &ir::Expression, to: &Type) -> bool {
        match (value.as_constant(), &value.ty, self.registry.inside_optional(to).unwrap_or(to)) {
            _ if is_bare_none(value) => self.registry.can_be_none(to),
            (Some(_), Type::String, Type::Name) => true,
            (_, from, _) => self.type_converts(from, to),
        }
    }

    fn type_converts(&self, from: &Type, to: &Type) -> bool {
        match (from, to) {
            (Type::Int, Type::Float) => true,
            (Type::Object(from), Type::Weak(to)) => self.registry.is_a(*from, *to),
            _ if let Some(to) = self.registry.inside_optional(to) => {
                self.type_converts(self.registry.inside_optional(from).unwrap_or(from), to)
            }
            _ => self.widens(from, to),
        }
    }

    /// Whether it is assignable, or an array whose items are.
    fn widens(&self, from: &Type, to: &Type) -> bool {
        match (from, to) {
            (Type::Array(from), Type::Array(to)) => self.widens(from, to),
            _ => self.registry.is_assignable(from, to),
        }
    }

    /// `span` is where a mismatch is reported.
    pub(super) fn convert(
        &mut self,
        value: ir::Expression,
        to: &Type,
        span: Span,
    ) -> Checked<ir::Expression> {
        if value.ty == *to {
            return Ok(value);
        }
        if !self.converts(&value, to) {
            if is_bare_none(&value) {
                return self.fail(mistake!(span, "expected `{}`, found `none`", self.show(to)));
            }
            return self.mismatch(span, &value.ty, to);
        }
        if let Some(inner) = self.registry.inside_optional(to).cloned() {
            if value.as_constant() == Some(&Value::None) {
                return Ok(none(to, value.span));
            }
            let mut clauses = Vec::new();
            let is_optional = self.registry.inside_optional(&value.ty).is_some();
            let value = if is_optional { self.unwrap(value, &mut clauses) } else { value };
            let value = wrap(self.convert(value, &inner, span)?, to);
            return Ok(if clauses.is_empty() {
                value
            } else {
                guarded(clauses, value, Some(none(to, span)))
            });
        }
        Ok(match (value.as_constant(), &value.ty, to) {
            (_, Type::Int, _) => self.apply_unary(UnaryOperation::ToFloat, value, Type::Float),
            (Some(Value::String(text)), ..) => {
                ir::Expression::constant(Value::Name(text.as_str().into()), Type::Name, value.span)
            }
            (Some(_), ..) => ir::Expression { ty: to.clone(), ..value },
            (_, Type::Array(from), Type::Array(item)) => {
                let each = self.identity(from, span);
                let converted = self.convert(each.value, item, span)?;
                let changes = value.changes;
                ir::Expression {
                    changes,
                    ..self.map_items(value, Callback { value: converted, ..each }, span)?
                }
            }
            (_, Type::Object(_), Type::Weak(_)) => value.converted(Conversion::Weaken, to.clone()),
            _ => value.converted(Conversion::Retype, to.clone()),
        })
    }

    pub(super) fn mismatch<T>(&mut self, span: Span, found: &Type, wanted: &Type) -> Checked<T> {
        let lost_parent = |ty: &Type| matches!(ty, Type::Object(class) | Type::Class(class) if self.has_lost_parent(*class));
        if lost_parent(found) {
            return Err(crate::diagnostic::Reported);
        }
        let mistake =
            mistake!(span, "expected `{}`, found `{}`", self.show(wanted), self.show(found));
        self.fail(self.with_conversion_hint(mistake, found, wanted))
    }

    pub(super) fn with_conversion_hint(
        &self,
        mistake: Mistake,
        found: &Type,
        wanted: &Type,
    ) -> Mistake {
        let hint = match (found, wanted) {
            _ if found != wanted && self.show(found) == self.show(wanted) => {
                "your own type hides a native one of the same name: rename yours".to_owned()
            }
            (_, Type::Bool)
                if self.registry.inside_optional(found).is_some_and(|it| *it != Type::Bool) =>
            {
                "to test it, add `!= none`".to_owned()
            }
            _ if self
                .registry
                .inside_optional(found)
                .is_some_and(|inner| self.type_converts(inner, wanted)) =>
            {
                MAY_BE_NONE.to_owned()
            }
            (Type::Delegate(found), Type::Delegate(wanted))
                if found.is_latent && !wanted.is_latent =>
            {
                "it is latent: give a lambda that awaits it or starts it".to_owned()
            }
            (Type::Int | Type::String | Type::Name, Type::Enum(id)) => {
                format!("`as {}` gives its entry, or `none`", self.registry[*id].info.name)
            }
            (Type::Float, Type::Int) => {
                "round it with `Floor`, `Ceil`, `Round` or `Trunc`".to_owned()
            }
            (Type::String, Type::Name) => "turn it into a name with `ToName(…)`".to_owned(),
            (Type::String, Type::Int | Type::Float) => {
                "`ToInt()` and `ToFloat()` give its number, or `none`".to_owned()
            }
            (Type::Enum(_), Type::Int) => "add `as int`".to_owned(),
            (Type::Object(_), Type::Bool) => "test it with `IsValid(…)`".to_owned(),
            (Type::Weak(_), Type::Object(_)) => "add `.Get()`".to_owned(),
            (Type::Object(_), Type::Object(class)) | (Type::Class(_), Type::Class(class)) => {
                format!("if it may be one, add `as {}`", self.registry[*class].info.name)
            }
            (Type::Class(_), Type::Object(_)) => {
                "this is the class: create an object with `new`".to_owned()
            }
            (Type::Array(_), Type::Array(_)) => "convert each element with `.Map(…)`".to_owned(),
            (Type::Map(_), Type::Map(_)) | (Type::Set(_), Type::Set(_)) => {
                "maps and sets never convert: copy the elements in a loop".to_owned()
            }
            (Type::Delegate(signature), wanted) if signature.result.as_ref() == Some(wanted) => {
                "to call it, add `()`".to_owned()
            }
            (_, Type::String) => "put it in a string: `\"{…}\"`".to_owned(),
            _ => return mistake,
        };
        mistake.hint(hint)
    }

    /// Whether the expression is a literal whose type depends on what is expected.
    pub(super) fn takes_a_hint(&self, id: ExpressionId) -> bool {
        match &self.tree[id].kind {
            Expression::Group(inner) => self.takes_a_hint(*inner),
            other => matches!(
                other,
                Expression::None
                    | Expression::List(_)
                    | Expression::Map(_)
                    | Expression::Lambda(..)
            ),
        }
    }

    /// Whether it is a `?:` that has `none` for a branch.
    fn may_give_none(&self, id: ExpressionId) -> bool {
        let is_none = |id| {
            matches!(self.tree[self.ungrouped(id)].kind, Expression::None) || self.may_give_none(id)
        };
        matches!(self.tree[self.ungrouped(id)].kind, Expression::Conditional(_, yes, no) if is_none(yes) || is_none(no))
    }

    /// Checks expressions that must have one type: `hint` if there is one, or else the narrowest
    /// that all of them convert to.
    pub(super) fn alike(
        &mut self,
        ids: &[ExpressionId],
        hint: Option<&Type>,
    ) -> Checked<(Type, Vec<ir::Expression>)> {
        if let Some(ty) = hint {
            return Ok((ty.clone(), all(ids.iter().map(|id| self.typed(*id, ty)))?));
        }
        // What has a type of its own goes first, and tells the literals theirs.
        let mut order: Vec<_> = (0..ids.len()).collect();
        order.sort_by_key(|index| {
            (self.has_no_type_alone(ids[*index]), self.takes_a_hint(ids[*index]))
        });
        let mut common: Option<Type> = None;
        let mut values = all(order.into_iter().map(|index| {
            let hint = common
                .as_ref()
                .filter(|ty| self.registry.can_be_none(ty) || !self.may_give_none(ids[index]));
            let value = self.value(ids[index], hint)?;
            common = Some(match common.take() {
                Some(so_far) => self.common_type(so_far, &value),
                None => value.ty.clone(),
            });
            Ok((index, value))
        }))?;
        values.sort_by_key(|(index, _)| *index);
        let ty = common.unwrap_or(Type::OBJECT);
        let values = all(values
            .into_iter()
            .map(|(index, value)| self.convert(value, &ty, self.tree[ids[index]].span)))?;
        Ok((ty, values))
    }

    /// A type for both, if there is one, and otherwise `so_far`.
    pub(super) fn common_type(&mut self, so_far: Type, value: &ir::Expression) -> Type {
        if self.converts(value, &so_far) {
            return so_far;
        }
        let left = self.registry.inside_optional(&so_far);
        let right = self.registry.inside_optional(&value.ty);
        let is_optional = left.is_some() || right.is_some() || is_bare_none(value);
        let common = if is_bare_none(value) {
            Some(so_far.clone())
        } else {
            self.meet(left.unwrap_or(&so_far), right.unwrap_or(&value.ty))
        };
        common
            .and_then(|ty| if is_optional { self.registry.optional(&ty).ok() } else { Some(ty) })
            .unwrap_or(so_far)
    }

    /// The narrowest type that both convert to.
    fn meet(&self, left: &Type, right: &Type) -> Option<Type> {
        let ancestor = |left: ClassId, right: ClassId| {
            self.registry
                .lineage(left)
                .find(|ancestor| self.registry.is_a(right, *ancestor))
                .unwrap_or(ClassId::OBJECT)
        };
        Some(match (left, right) {
            _ if self.type_converts(right, left) => left.clone(),
            (Type::Int, Type::Float) | (Type::String, Type::Name) => right.clone(),
            _ if self.widens(left, right) => right.clone(),
            (Type::Object(left), Type::Object(right)) => Type::Object(ancestor(*left, *right)),
            (Type::Object(left) | Type::Weak(left), Type::Object(right) | Type::Weak(right)) => {
                Type::Weak(ancestor(*left, *right))
            }
            (Type::Class(left), Type::Class(right)) => Type::Class(ancestor(*left, *right)),
            _ => return None,
        })
    }
}
