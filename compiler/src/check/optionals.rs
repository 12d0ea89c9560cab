//! Optionals: making one, getting at its value, `??` and `?.`.
//!
//! Whatever may be `none` is taken apart into tests and a value. Where one such form feeds another, as in
//! `A?.B ?? C`, the tests are joined, and no optional is ever built.

use bpvm_model::Value;
use bpvm_model::bytecode::{Comparison, ContainerOperation, Dispatch};
use bpvm_model::registry::Global;
use bpvm_model::types::{FunctionId, Type};

use super::Checker;
use super::calls::{Called, Site};
use super::lowering::{
    after, compare, element, evaluate, field, give, guarded, holding_local, in_order, logical,
    operate, truth,
};
use super::operators::not;
use super::scope::Binding;
use super::types::all;
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir::{self, Arm, Clause, Conversion, Kind, Question};
use crate::source::Span;
use crate::syntax::tree::{Expression, ExpressionId, Passing};

/// A chain with `?.` that is being checked.
pub(super) struct OpenChain {
    /// Where each of its links begins, since all hold its first operand.
    start: u32,
    clauses: Vec<Clause>,
}

pub(super) fn none(ty: &Type, span: Span) -> ir::Expression {
    ir::Expression::constant(Value::None, ty.clone(), span)
}

/// Whether it is `none` as it is written, which has no type yet.
pub(super) fn is_bare_none(value: &ir::Expression) -> bool {
    value.ty == Type::OBJECT && value.as_constant() == Some(&Value::None)
}

/// The optional that holds this value.
pub(super) fn wrap(value: ir::Expression, optional: &Type) -> ir::Expression {
    if value.as_constant().is_some() {
        return ir::Expression { ty: optional.clone(), ..value };
    }
    let has_value = truth(true, value.span);
    value.wrapped(optional.clone(), |value| Kind::Struct(in_order([has_value, *value])))
}

/// Moves the tests of a value that is `none` unless they pass into `clauses`, and gives what is left.
pub(super) fn peel(value: ir::Expression, clauses: &mut Vec<Clause>) -> ir::Expression {
    match value.kind {
        Kind::Guarded(guarded)
            if guarded.otherwise.as_ref().and_then(ir::Expression::as_constant)
                == Some(&Value::None) =>
        {
            clauses.extend(guarded.clauses);
            peel(guarded.value, clauses)
        }
        _ => value,
    }
}

/// Turns a map's `Find` into its `Get`, which hashes the key only once, if the default costs nothing to work out.
fn look_up_once(arm: &mut Arm, default: &ir::Expression) {
    if let [(ir::Statement::Return(Some(value)), _)] = &mut arm.body[..]
        && let Kind::Element(map, key) = &value.kind
        && let Some(Clause::Test(test)) = arm.clauses.last()
        && let Kind::Container(ContainerOperation::Contains, tested, _) = &test.kind
        && tested.span == map.span
        && (default.as_constant().is_some() || holding_local(default).is_some())
    {
        *value =
            operate(ContainerOperation::Get, (**map).clone(), [(**key).clone(), default.clone()]);
        arm.clauses.pop();
    }
}

pub(super) fn is_valid(reference: ir::Expression) -> Clause {
    Clause::Test(reference.wrapped(Type::Bool, |it| Kind::Check(Question::IsValid, it)))
}

impl<'a> Checker<'a> {
    pub(super) fn optional(&mut self, ty: &Type, span: Span) -> Checked<Type> {
        self.registry.optional(ty).or_else(|reason| {
            self.fail(mistake!(span, "the optional of `{}` is {reason}", self.show(ty)))
        })
    }

    /// `value` as an optional if the clauses pass, and otherwise `none`.
    pub(super) fn none_unless(
        &mut self,
        clauses: Vec<Clause>,
        value: ir::Expression,
    ) -> Checked<ir::Expression> {
        let span = value.span;
        let ty = self.optional(&value.ty, span)?;
        Ok(guarded(clauses, self.convert(value, &ty, span)?, Some(none(&ty, span))))
    }

    /// Adds the tests that a value is there, and gives that value. It has to be used once, right after the tests.
    pub(super) fn unwrap(
        &mut self,
        value: ir::Expression,
        clauses: &mut Vec<Clause>,
    ) -> ir::Expression {
        let value = peel(value, clauses);
        let span = value.span;
        let Some(inner) = self.registry.inside_optional(&value.ty).cloned() else {
            let reference = match value.ty {
                Type::Weak(class) => value.converted(Conversion::Strengthen, Type::Object(class)),
                _ => value,
            };
            let reference = if let Kind::Local(_) = reference.kind {
                reference
            } else {
                self.hold(reference, Binding::Let, clauses)
            };
            clauses.push(is_valid(reference.clone()));
            return reference;
        };
        match value.kind {
            Kind::Constant(constant) if *constant == Value::None => {
                clauses.push(Clause::Test(truth(false, span)));
                ir::Expression::new(Kind::Zero, inner, span)
            }
            Kind::Constant(_) => ir::Expression { ty: inner, ..value },
            Kind::Struct(mut fields) => fields.swap_remove(1).value,
            _ => {
                let optional = self.repeatable(value, clauses);
                clauses.push(Clause::Test(field(optional.clone(), 0, Type::Bool)));
                field(optional, 1, inner)
            }
        }
    }

    /// A comparison of an optional with a constant, without a look at all of its slots.
    pub(super) fn equals_optional(
        &self,
        optional: &ir::Expression,
        constant: &ir::Expression,
    ) -> Option<ir::Expression> {
        let inner = self.registry.inside_optional(&optional.ty)?;
        let has_value = || field(optional.clone(), 0, Type::Bool);
        if *constant.as_constant()? == Value::None {
            return Some(not(has_value()));
        }
        (inner.is_scalar() && self.is_repeatable(optional)).then(|| {
            let constant = ir::Expression { ty: inner.clone(), ..constant.clone() };
            let is_equal =
                compare(Comparison::Equal, field(optional.clone(), 1, inner.clone()), constant);
            logical(true, vec![has_value(), is_equal], optional.span)
        })
    }

    fn never_none<T>(&mut self, value: &ir::Expression, span: Span, hint: &str) -> Checked<T> {
        self.fail(mistake!(span, "`{}` is never `none`", self.show(&value.ty)).hint(hint))
    }

    /// `A ?? B ?? C`, as one row of arms, so that a long one is no deep tree.
    pub(super) fn or_else(
        &mut self,
        operands: &[ExpressionId],
        hint: Option<&Type>,
        span: Span,
    ) -> Checked<ir::Expression> {
        let (&last, others) = operands.split_last().ok_or(Reported)?;
        let arms = all(others.iter().map(|&id| {
            let value = self.value(id, None)?;
            if !self.registry.can_be_none(&value.ty) {
                return self.never_none(
                    &value,
                    self.tree[id].span,
                    "remove the `??` and what follows it",
                );
            }
            let constant = value.as_constant().map(|it| *it != Value::None);
            let mut clauses = Vec::new();
            let value = match constant {
                Some(_) if value.ty.is_nullable() => {
                    clauses.push(Clause::Test(truth(constant == Some(true), span)));
                    value
                }
                _ => self.unwrap(value, &mut clauses),
            };
            Ok((constant, clauses, value))
        }));
        let Ok(mut arms) = arms else { return self.skim([last]) };
        arms.retain(|(_, _, value)| !is_bare_none(value));
        let mut ty = None;
        for (_, _, value) in &arms {
            ty = Some(match ty {
                Some(so_far) => self.common_type(so_far, value),
                None => value.ty.clone(),
            });
        }
        let otherwise = self.value(last, ty.as_ref().filter(|_| self.takes_a_hint(last)))?;
        let ty = match (hint, ty) {
            (Some(hint), _)
                if arms
                    .iter()
                    .map(|arm| &arm.2)
                    .chain([&otherwise])
                    .all(|it| self.converts(it, hint)) =>
            {
                hint.clone()
            }
            (_, Some(ty)) => self.common_type(ty, &otherwise),
            (_, None) => otherwise.ty.clone(),
        };
        let mut otherwise = self.convert(otherwise, &ty, self.tree[last].span)?;
        let mut tested = Vec::new();
        for (constant, clauses, value) in arms {
            let span = value.span;
            let value = self.convert(value, &ty, span)?;
            match constant {
                Some(false) => {}
                Some(true) => {
                    otherwise = value;
                    break;
                }
                None => tested.push(Arm { clauses, body: vec![give(value)] }),
            }
        }
        if let Some(last) = tested.last_mut() {
            look_up_once(last, &otherwise);
        }
        if tested.is_empty() && otherwise.as_constant().is_some() {
            return Ok(otherwise);
        }
        Ok(ir::Expression::new(
            Kind::Inlined(vec![(ir::Statement::If(tested, vec![give(otherwise)]), span)]),
            ty,
            span,
        ))
    }

    /// Whether this is the whole of a chain that has a `?.`.
    pub(super) fn is_optional_chain(&self, whole: ExpressionId) -> bool {
        let start = self.tree[whole].span.start;
        let mut id = whole;
        if !self.tree.has_optional_chains
            || self.scope.chain.as_ref().is_some_and(|chain| chain.start == start)
        {
            return false;
        }
        loop {
            id = match self.tree[id].kind {
                Expression::Member(base, _)
                | Expression::Index(base, _)
                | Expression::Call(base, _) => base,
                ref other => {
                    return matches!(other, Expression::IfPresent(_)) && id != whole;
                }
            };
        }
    }

    /// Checks what uses a chain, and also gives the tests of its `?.`s.
    fn in_chain<T>(
        &mut self,
        chain: ExpressionId,
        check: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<(Vec<Clause>, T)> {
        let outer = self
            .scope
            .chain
            .replace(OpenChain { start: self.tree[chain].span.start, clauses: Vec::new() });
        let checked = check(self);
        let chain = std::mem::replace(&mut self.scope.chain, outer).ok_or(Reported)?;
        Ok((chain.clauses, checked?))
    }

    /// An expression that is `none` if the chain in it is cut short.
    pub(super) fn chained_value(
        &mut self,
        chain: ExpressionId,
        check: impl FnOnce(&mut Self) -> Checked<ir::Expression>,
    ) -> Checked<ir::Expression> {
        let (clauses, value) = self.in_chain(chain, check)?;
        if self.is_template(&value) {
            return self.only_for_reading(value.span);
        }
        if value.has_value {
            self.none_unless(clauses, value)
        } else {
            Ok(guarded(clauses, value, None))
        }
    }

    /// A statement that does nothing if `chain` has a `?.` that cuts it short.
    pub(super) fn chained_statement(
        &mut self,
        chain: ExpressionId,
        check: impl FnOnce(&mut Self) -> Checked<ir::Statement>,
    ) -> Checked<ir::Statement> {
        if !self.is_optional_chain(chain) {
            return check(self);
        }
        let (clauses, statement) = self.in_chain(chain, check)?;
        Ok(after(clauses, vec![(statement, self.tree[chain].span)]))
    }

    /// The same for a call, which may turn out to be either.
    pub(super) fn maybe_chained_call(
        &mut self,
        call: ExpressionId,
        check: impl FnOnce(&mut Self) -> Checked<Called>,
    ) -> Checked<Called> {
        if !self.is_optional_chain(call) {
            return check(self);
        }
        let span = self.tree[call].span;
        Ok(match self.in_chain(call, check)? {
            (clauses, Called::Expression(value)) if value.has_value => {
                Called::Expression(self.none_unless(clauses, value)?)
            }
            (clauses, Called::Expression(call)) => {
                Called::Statement(after(clauses, vec![evaluate(call)]))
            }
            (clauses, Called::Statement(statement)) => {
                Called::Statement(after(clauses, vec![(statement, span)]))
            }
        })
    }

    /// What stands before a `?.`.
    pub(super) fn if_present(&mut self, base: ExpressionId, span: Span) -> Checked<ir::Expression> {
        let value = self.value(base, None)?;
        if !self.registry.can_be_none(&value.ty) {
            return self.never_none(&value, span, "write `.` instead of `?.`");
        }
        let mut clauses = Vec::new();
        let value = self.unwrap(value, &mut clauses);
        match &mut self.scope.chain {
            Some(chain) if chain.start == span.start => chain.clauses.append(&mut clauses),
            _ => {
                return self.fail(
                    mistake!(span, "a `case` of a `select` cannot be skipped by `?.`")
                        .hint("test it with `if let` before the `select`"),
                );
            }
        }
        // It is no place: an argument could make it `none` before a change was stored.
        let ty = value.ty.clone();
        Ok(if ty.is_nullable() { value } else { value.converted(Conversion::Retype, ty) })
    }

    /// A map's `Find`.
    pub(super) fn find(
        &mut self,
        map: ir::Expression,
        key: ir::Expression,
    ) -> Checked<ir::Expression> {
        let Type::Map(entry) = map.ty.clone() else { return Err(Reported) };
        let mut clauses = Vec::new();
        let may_change = key.changes.locals || key.changes.objects || map.as_constant().is_some();
        let map = if may_change {
            self.stable(map, &mut clauses)
        } else {
            self.repeatable(map, &mut clauses)
        };
        let key = if let Kind::Local(_) = key.kind { key } else { self.stable(key, &mut clauses) };
        clauses.push(Clause::Test(operate(
            ContainerOperation::Contains,
            map.clone(),
            [key.clone()],
        )));
        self.none_unless(clauses, element(map, key, entry.1.clone()))
    }

    /// The library's function that a string's `ToInt` or `ToFloat` is made of.
    pub(super) fn parser_for(&self, method: &str) -> Option<FunctionId> {
        let name = match method {
            "ToInt" => "ParseInt",
            "ToFloat" => "ParseFloat",
            _ => return None,
        };
        self.in_library(name, Global::function)
    }

    pub(super) fn parse_number(
        &mut self,
        text: ir::Expression,
        parser: FunctionId,
        site: &Site<'_, 'a>,
    ) -> Checked<ir::Expression> {
        self.arguments(site.name, &[], site.arguments)?;
        let span = site.name.span;
        let ty = self.registry[parser].parameters.last().ok_or(Reported)?.ty.clone();
        let mut clauses = Vec::new();
        let number =
            self.hold(ir::Expression::new(Kind::Zero, ty, span), Binding::Var, &mut clauses);
        let mut arguments = in_order([text, number.clone()]);
        arguments[1].passing = Passing::Out;
        clauses.push(Clause::Test(ir::Expression::new(
            Kind::Call(parser, Dispatch::Direct, arguments),
            Type::Bool,
            span,
        )));
        self.none_unless(clauses, number)
    }
}
