//! Whether a script could tell in which order the lambdas of a chain of queries run.
//!
//! It could by which of two faults it gets, and by a call, since even a pure function may print. The answer
//! errs on the safe side: a form that is not listed here counts as one that can fault.

use bpvm_model::Value;
use bpvm_model::bytecode::{ContainerOperation, IntOperation};
use bpvm_model::registry::Storage;
use bpvm_model::types::Type;

use super::Checker;
use super::scope::Scope;
use crate::ir::{Argument, Arithmetic, Conversion, Expression, Kind, Link, LocalId, Piece};

fn is_local(expression: &Expression, local: LocalId) -> bool {
    matches!(expression.kind, Kind::Local(other) if other == local)
}

/// Whether the expression cannot finish without reading a property of the object in a local.
pub(super) fn always_reads_through(expression: &Expression, local: LocalId) -> bool {
    let reads =
        |operand: &Expression| bpvm_model::with_stack(|| always_reads_through(operand, local));
    match &expression.kind {
        Kind::Property(object, _) => is_local(object, local) || reads(object),
        Kind::Field(first, _)
        | Kind::Not(first)
        | Kind::Check(_, first)
        | Kind::Length(first)
        | Kind::Convert(_, first)
        | Kind::Conditional(first, ..)
        | Kind::Container(_, first, _) => reads(first),
        Kind::Logical(_, operands) => operands.first().is_some_and(reads),
        Kind::Compare(_, left, right) | Kind::Element(left, right) => reads(left) || reads(right),
        Kind::Chain(first, links) => {
            reads(first) || links.iter().filter_map(|link| link.right.as_ref()).any(reads)
        }
        Kind::Call(_, _, arguments) => arguments.iter().any(|argument| reads(&argument.value)),
        _ => false,
    }
}

fn may_divide_by_zero(link: &Link) -> bool {
    let divisor = link.right.as_ref().and_then(Expression::as_constant);
    matches!(link.operation, Arithmetic::Int(IntOperation::Divide | IntOperation::Remainder))
        && divisor.is_none_or(|it| *it == Value::Int(0))
}

impl Checker<'_> {
    /// `usable` is a local whose object is known to have readable properties.
    pub(super) fn can_fault(&self, expression: &Expression, usable: Option<LocalId>) -> bool {
        use ContainerOperation::{Contains, Find, Get, IsValidIndex};
        let faults =
            |operand: &Expression| bpvm_model::with_stack(|| self.can_fault(operand, usable));
        let any_faults =
            |arguments: &[Argument]| arguments.iter().any(|argument| faults(&argument.value));
        match &expression.kind {
            Kind::Constant(_) | Kind::Local(_) | Kind::Zero => false,
            Kind::Property(object, id) => {
                let is_plain = match self.registry[*id].storage {
                    Storage::Script => true,
                    // The host's other types may hold what a script's cannot.
                    Storage::Host(_) => self
                        .registry
                        .leaves(&expression.ty)
                        .iter()
                        .all(|leaf| matches!(leaf, Type::Bool | Type::Float)),
                    Storage::Accessor { .. } => false,
                };
                let own = self.scope.has_self.then_some(Scope::SELF);
                !is_plain || !own.into_iter().chain(usable).any(|local| is_local(object, local))
            }
            Kind::Field(operand, _)
            | Kind::Not(operand)
            | Kind::Check(_, operand)
            | Kind::Length(operand)
            | Kind::Convert(
                Conversion::Retype
                | Conversion::Cast(_)
                | Conversion::Weaken
                | Conversion::Strengthen,
                operand,
            ) => faults(operand),
            Kind::Compare(_, left, right) | Kind::IsOfClass(left, right) => {
                faults(left) || faults(right)
            }
            Kind::Conditional(condition, yes, no) => faults(condition) || faults(yes) || faults(no),
            Kind::Logical(_, operands) | Kind::Collect(operands) => operands.iter().any(faults),
            Kind::Chain(first, links) => {
                faults(first)
                    || links.iter().any(|link| {
                        may_divide_by_zero(link) || link.right.as_ref().is_some_and(faults)
                    })
            }
            Kind::Format(pieces) => {
                pieces.iter().any(|piece| matches!(piece, Piece::Value(value, _) if faults(value)))
            }
            Kind::Struct(fields) => any_faults(fields),
            Kind::Container(Contains | Find | Get | IsValidIndex, container, arguments) => {
                faults(container) || any_faults(arguments)
            }
            Kind::Call(function, _, arguments) => {
                let info = &self.registry[*function].info;
                let is_instruction = info.is_library()
                    && info.metadata.iter().any(|(key, _)| key.as_str() == "Instruction");
                !is_instruction || any_faults(arguments)
            }
            _ => true,
        }
    }
}
