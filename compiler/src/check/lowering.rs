//! Building blocks for the features that are lowered to plain statements.
//!
//! Optionals, patterns, queries and stepped ranges have no instructions of their own. They are written out
//! with hidden locals, so both tiers, the verifier and snapshots know nothing of them.

use bpvm_model::Value;
use bpvm_model::bytecode::{Comparison, ContainerOperation, IntOperation};
use bpvm_model::registry::{FunctionFlags, Global, Storage};
use bpvm_model::types::Type;

use super::Checker;
use super::scope::{Binding, Variable};
use crate::ir::{
    Argument, Arithmetic, Arm, Block, Changes, Clause, Expression, Guarded, Kind, Link, LocalId,
    Statement,
};
use crate::source::Span;
use crate::syntax::tree::{Identifier, Passing};

pub(super) fn int(value: i64, span: Span) -> Expression {
    Expression::constant(Value::Int(value), Type::Int, span)
}

pub(super) fn truth(value: bool, span: Span) -> Expression {
    Expression::constant(Value::Bool(value), Type::Bool, span)
}

pub(super) fn compare(comparison: Comparison, left: Expression, right: Expression) -> Expression {
    let changes = left.changes.and(right.changes);
    Expression {
        changes,
        ..left.wrapped(Type::Bool, |left| Kind::Compare(comparison, left, right.into()))
    }
}

/// `&&` if `is_and`, and `||` otherwise.
pub(super) fn logical(is_and: bool, operands: Vec<Expression>, span: Span) -> Expression {
    match operands.iter().map(Expression::as_constant).collect::<Option<Vec<_>>>() {
        Some(values) => truth(is_and != values.contains(&&Value::Bool(!is_and)), span),
        None => Expression::new(Kind::Logical(is_and, operands), Type::Bool, span),
    }
}

pub(super) fn int_link(operation: IntOperation, right: Expression) -> Link {
    Link {
        operation: Arithmetic::Int(operation),
        span: right.span,
        right: Some(right),
        ty: Type::Int,
    }
}

pub(super) fn field(base: Expression, index: usize, ty: Type) -> Expression {
    base.wrapped(ty, |base| Kind::Field(base, index))
}

pub(super) fn element(container: Expression, key: Expression, ty: Type) -> Expression {
    container.wrapped(ty, |container| Kind::Element(container, key.into()))
}

pub(super) fn length(container: Expression) -> Expression {
    container.wrapped(Type::Int, Kind::Length)
}

/// Values as the arguments of a call, in their order.
pub(super) fn in_order(values: impl IntoIterator<Item = Expression>) -> Vec<Argument> {
    values
        .into_iter()
        .enumerate()
        .map(|(position, value)| Argument { position, value, passing: Passing::Value })
        .collect()
}

pub(super) fn operate(
    operation: ContainerOperation,
    container: Expression,
    arguments: impl IntoIterator<Item = Expression>,
) -> Expression {
    let result = operation.signature(&container.ty).and_then(|signature| signature.result);
    let span = container.span;
    Expression::call(
        Kind::Container(operation, container.into(), in_order(arguments)),
        result,
        span,
    )
}

pub(super) fn assign(target: &Expression, value: Expression) -> (Statement, Span) {
    (Statement::Assign { target: target.clone(), value }, target.span)
}

pub(super) fn evaluate(call: Expression) -> (Statement, Span) {
    let span = call.span;
    (Statement::Evaluate(call), span)
}

/// Leaves the innermost [`Kind::Inlined`] with this value.
pub(super) fn give(value: Expression) -> (Statement, Span) {
    let span = value.span;
    (Statement::Return(Some(value)), span)
}

pub(super) fn when(condition: Expression, body: Block) -> (Statement, Span) {
    let span = condition.span;
    (Statement::If(vec![Arm { clauses: vec![Clause::Test(condition)], body }], Vec::new()), span)
}

/// `value` once the clauses have passed, and else `otherwise`.
pub(super) fn guarded(
    clauses: Vec<Clause>,
    value: Expression,
    otherwise: Option<Expression>,
) -> Expression {
    let result = value.has_value.then(|| value.ty.clone());
    let span = value.span;
    let changes = clauses.iter().fold(value.changes, |changes, clause| {
        changes.and(match clause {
            Clause::Declare(_, value) | Clause::Test(value) => value.changes,
            Clause::Run(_) => Changes::default(),
        })
    });
    let kind = Kind::Guarded(Box::new(Guarded { clauses, value, otherwise, stage: None }));
    Expression { changes, ..Expression::call(kind, result, span) }
}

/// A block that runs after the clauses, if they pass.
pub(super) fn after(clauses: Vec<Clause>, body: Block) -> Statement {
    Statement::If(vec![Arm { clauses, body }], Vec::new())
}

/// The local that a value is, or is a field of.
pub(super) fn holding_local(value: &Expression) -> Option<LocalId> {
    match &value.kind {
        Kind::Local(local) => Some(*local),
        Kind::Field(base, _) => holding_local(base),
        _ => None,
    }
}

impl Checker<'_> {
    /// A local that no script can name.
    pub(super) fn hidden_local(
        &mut self,
        ty: Type,
        binding: Binding,
        span: Span,
    ) -> (LocalId, Expression) {
        let id = LocalId(self.scope.variables.len());
        let variable = Variable::new(Identifier { text: "", span }, Ok(ty.clone()), binding);
        self.scope.variables.push(Variable { is_read: true, ..variable });
        (id, Expression::new(Kind::Local(id), ty, span))
    }

    /// Declares a hidden local that starts with this value.
    pub(super) fn hold(
        &mut self,
        value: Expression,
        binding: Binding,
        clauses: &mut Vec<Clause>,
    ) -> Expression {
        let (id, local) = self.hidden_local(value.ty.clone(), binding, value.span);
        clauses.push(Clause::Declare(id, value));
        local
    }

    /// The value as it is now, in a form that may be read at any later time.
    pub(super) fn stable(&mut self, value: Expression, clauses: &mut Vec<Clause>) -> Expression {
        let is_fixed = holding_local(&value)
            .is_some_and(|local| self.scope.variables[local.0].binding.is_fixed());
        if is_fixed || value.as_constant().is_some() {
            value
        } else {
            self.hold(value, Binding::Let, clauses)
        }
    }

    /// The value in a form that may be read several times, while no other code runs.
    pub(super) fn repeatable(
        &mut self,
        value: Expression,
        clauses: &mut Vec<Clause>,
    ) -> Expression {
        if self.is_repeatable(&value) { value } else { self.hold(value, Binding::Let, clauses) }
    }

    /// Whether it is a short path that runs no code.
    pub(super) fn is_repeatable(&self, value: &Expression) -> bool {
        match &value.kind {
            Kind::Local(_) => true,
            Kind::Field(base, _) => self.is_repeatable(base),
            Kind::Property(object, id) => {
                matches!(self.registry[*id].storage, Storage::Script)
                    && holding_local(object).is_some()
            }
            _ => false,
        }
    }

    /// The same place, with its object and its indices evaluated once and for all.
    pub(super) fn pinned(&mut self, place: Expression, clauses: &mut Vec<Clause>) -> Expression {
        let kind = match place.kind {
            Kind::Field(base, index) => Kind::Field(self.pinned(*base, clauses).into(), index),
            Kind::Property(object, id) => Kind::Property(self.stable(*object, clauses).into(), id),
            Kind::Element(base, index) => {
                let base = self.pinned(*base, clauses);
                Kind::Element(base.into(), self.stable(*index, clauses).into())
            }
            Kind::Call(getter, dispatch, mut arguments)
                if self.registry[getter].flags.contains(FunctionFlags::GETTER) =>
            {
                let is_changed = self
                    .registry
                    .setter_of(getter)
                    .is_some_and(|it| self.registry[it].parameters[0].is_written_back());
                let owner = arguments.swap_remove(0).value;
                let owner = if is_changed {
                    self.pinned(owner, clauses)
                } else {
                    self.stable(owner, clauses)
                };
                Kind::Call(getter, dispatch, in_order([owner]))
            }
            other => other,
        };
        Expression::new(kind, place.ty, place.span)
    }

    /// Something of the library's own, whatever hides its name.
    pub(super) fn in_library<T>(&self, name: &str, select: fn(Global) -> Option<T>) -> Option<T> {
        self.registry
            .globals_named(name)
            .filter(|it| self.registry.info(*it).is_library())
            .find_map(select)
    }
}
