//! Emits comparisons and logic.
//!
//! Where a condition only decides a branch, it becomes that branch, and no bool is put into a
//! register.

use std::sync::Arc;

use bpvm_model::Value;
use bpvm_model::bytecode::{Comparison, Condition, Instruction, Label, Operand, Register};
use bpvm_model::types::Type;

use super::Emitter;
use crate::ir::{Expression, Kind, Question};

/// A condition, and the outcome of it that means "true".
type Test = (Condition, bool);

impl Emitter<'_> {
    /// Jumps if the expression comes out as `wanted`.
    pub(super) fn branch(&mut self, expression: &Expression, wanted: bool, target: Label) {
        match &expression.kind {
            Kind::Constant(value) if **value == Value::Bool(wanted) => {
                self.emit(Instruction::Jump { target })
            }
            Kind::Constant(_) => {}
            Kind::Not(operand) => bpvm_model::with_stack(|| self.branch(operand, !wanted, target)),
            Kind::Logical(is_and, operands) => {
                // One operand decides an `&&` by being false, and an `||` by being true.
                let after = self.label();
                let decided = if wanted == *is_and { after } else { target };
                for (index, operand) in operands.iter().enumerate() {
                    let (wanted, target) = if index + 1 == operands.len() {
                        (wanted, target)
                    } else {
                        (!is_and, decided)
                    };
                    bpvm_model::with_stack(|| self.branch(operand, wanted, target));
                }
                self.bind(after);
            }
            _ => {
                // The temporaries are cleared before the branch, which reads no counted one.
                let (condition, expected) =
                    self.with_temporaries(|emitter| emitter.test(expression));
                self.emit(Instruction::Branch { condition, expected: expected == wanted, target });
            }
        }
    }

    pub(super) fn either(
        &mut self,
        condition: &Expression,
        yes: impl FnOnce(&mut Self),
        no: impl FnOnce(&mut Self),
    ) {
        let otherwise = self.label();
        let end = self.label();
        self.branch(condition, false, otherwise);
        yes(self);
        self.emit(Instruction::Jump { target: end });
        self.bind(otherwise);
        no(self);
        self.bind(end);
    }

    /// Puts a comparison's or a logical expression's outcome into a register.
    pub(super) fn truth(&mut self, expression: &Expression, result: Register) {
        if let Kind::Logical(..) = expression.kind {
            let set = |value| Instruction::Constant { result, value: Arc::new(Value::Bool(value)) };
            return self.either(
                expression,
                |emitter| emitter.emit(set(true)),
                |emitter| emitter.emit(set(false)),
            );
        }
        let (condition, expected) = self.test(expression);
        self.emit(Instruction::Test { result, condition, expected });
    }

    fn test(&mut self, expression: &Expression) -> Test {
        match &expression.kind {
            Kind::Not(operand) => {
                let (condition, expected) = bpvm_model::with_stack(|| self.test(operand));
                (condition, !expected)
            }
            Kind::Check(question, operand) => {
                let register = self.value(operand, false);
                match (question, &operand.ty) {
                    (Question::Is(class), _) => (Condition::Is(register, *class), true),
                    (Question::IsValid, Type::Object(_)) => (Condition::Valid(register), true),
                    (Question::IsValid, ty) => (self.is_set(register, ty), true),
                }
            }
            Kind::Compare(comparison, left, right) => {
                let (comparison, left, right) = match left.as_constant() {
                    Some(_) => (comparison.mirrored(), right, left),
                    None => (*comparison, left, right),
                };
                let left = self.value(left, right.changes.locals);
                self.compare_with(comparison, left, right)
            }
            _ => (Condition::Set(self.value(expression, false)), true),
        }
    }

    /// A condition that still holds once a counted register has been cleared.
    fn is_set(&mut self, register: Register, ty: &Type) -> Condition {
        if !ty.is_counted() {
            return Condition::Set(register);
        }
        let result = self.temporary(&Type::Bool);
        self.emit(Instruction::Test {
            result,
            condition: Condition::Set(register),
            expected: true,
        });
        Condition::Set(result)
    }

    pub(super) fn compare_with(
        &mut self,
        comparison: Comparison,
        left: Register,
        right: &Expression,
    ) -> Test {
        // An optional's constant looks like its value's.
        let constant = right.as_constant().filter(|_| !matches!(right.ty, Type::Struct(_)));
        let condition = match (constant, &right.ty) {
            (Some(Value::Int(number)), _) => {
                Condition::Int(comparison, left, Operand::Constant(*number))
            }
            (Some(Value::Float(number)), _) => {
                Condition::Float(comparison, left, Operand::Constant(*number))
            }
            (Some(Value::Enum(entry)), Type::Enum(id)) => Condition::Int(
                comparison,
                left,
                Operand::Constant(self.registry[*id].number(entry)),
            ),
            (Some(Value::Bool(value)), _) => return (Condition::Set(left), *value),
            (Some(Value::None), ty) => return (self.is_set(left, ty), false),
            (_, ty) => {
                let register = self.value(right, false);
                self.at(right.span);
                return self.relate(comparison, left, register, ty);
            }
        };
        (condition, true)
    }

    pub(super) fn relate(
        &mut self,
        comparison: Comparison,
        left: Register,
        right: Register,
        ty: &Type,
    ) -> Test {
        let condition = match ty {
            Type::Int | Type::Enum(_) => Condition::Int(comparison, left, Operand::Register(right)),
            Type::Float => Condition::Float(comparison, left, Operand::Register(right)),
            Type::Bool | Type::Object(_) | Type::Weak(_) | Type::Class(_) => {
                Condition::Same(left, right)
            }
            _ if comparison == Comparison::Equal => {
                let result = self.temporary(&Type::Bool);
                self.emit(Instruction::Equal { result, left, right, ty: ty.clone() });
                Condition::Set(result)
            }
            _ => {
                let result = self.temporary(&Type::Int);
                self.emit(Instruction::Order { result, left, right });
                Condition::Int(comparison, result, Operand::Constant(0))
            }
        };
        (condition, true)
    }
}
