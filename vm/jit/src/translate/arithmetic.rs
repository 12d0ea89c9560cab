//! Scalar operations. Each gives what `apply` in the VM gives, and none can trap.

use bpvm_model::bytecode::{FloatOperation, IntOperation, Operand, Register, UnaryOperation};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I64};

use super::Translator;
use super::shared::external;
use crate::ir::{Check, Effects, Value};

impl Translator<'_, '_> {
    pub(super) fn int_operand(&mut self, operand: Operand<i64>) -> Value {
        match operand {
            Operand::Register(register) => self.get(register),
            Operand::Constant(constant) => self.int(constant),
        }
    }

    pub(super) fn float_operand(&mut self, operand: Operand<f64>) -> Value {
        match operand {
            Operand::Register(register) => self.get(register),
            Operand::Constant(constant) => self.builder.float(constant),
        }
    }

    pub(super) fn int_operation(
        &mut self,
        operation: IntOperation,
        result: Register,
        left: Register,
        right: Operand<i64>,
    ) {
        let left = self.get(left);
        let right = self.int_operand(right);
        let value = match operation {
            IntOperation::Add => self.builder.iadd(left, right),
            IntOperation::Subtract => self.builder.isub(left, right),
            IntOperation::Multiply => self.builder.imul(left, right),
            IntOperation::And => self.builder.band(left, right),
            IntOperation::Or => self.builder.bor(left, right),
            IntOperation::Xor => self.builder.bxor(left, right),
            IntOperation::ShiftLeft => self.builder.ishl(left, right),
            IntOperation::ShiftRight => self.builder.sshr(left, right),
            IntOperation::Min => self.builder.smin(left, right),
            IntOperation::Max => self.builder.smax(left, right),
            IntOperation::Divide | IntOperation::Remainder => {
                if self.builder.graph.bits_of(right).is_none_or(|divisor| divisor == 0) {
                    self.fast_path(false, |it, slow| it.give_up_if_zero(Check::Other, right, slow));
                }
                if operation == IntOperation::Divide {
                    self.builder.sdiv(left, right)
                } else {
                    self.builder.srem(left, right)
                }
            }
        };
        self.set(result, value);
    }

    pub(super) fn float_operation(
        &mut self,
        operation: FloatOperation,
        result: Register,
        left: Register,
        right: Operand<f64>,
    ) {
        let left = self.get(left);
        let right = self.float_operand(right);
        let value = match operation {
            FloatOperation::Add => self.builder.fadd(left, right),
            FloatOperation::Subtract => self.builder.fsub(left, right),
            FloatOperation::Multiply => self.builder.fmul(left, right),
            FloatOperation::Divide => self.builder.fdiv(left, right),
            FloatOperation::Remainder => {
                self.call_address(external!(float_remainder), Effects::NONE, &[left, right], F64)
            }
            // Cranelift's `fmin` gives NaN if either is one.
            FloatOperation::Min | FloatOperation::Max => {
                let order = if operation == FloatOperation::Min {
                    FloatCC::LessThan
                } else {
                    FloatCC::GreaterThan
                };
                let is_better = self.builder.fcmp(order, right, left);
                let is_nan = self.builder.fcmp(FloatCC::Unordered, left, left);
                let takes_right = self.builder.bor(is_better, is_nan);
                self.builder.select(takes_right, right, left)
            }
        };
        self.set(result, value);
    }

    pub(super) fn unary_operation(
        &mut self,
        operation: UnaryOperation,
        result: Register,
        source: Register,
    ) {
        let source = self.get(source);
        let value = match operation {
            UnaryOperation::NegateInt => self.builder.ineg(source),
            UnaryOperation::Complement => self.builder.bnot(source),
            UnaryOperation::AbsInt => self.builder.iabs(source),
            UnaryOperation::SignInt => {
                let signs = [IntCC::SignedGreaterThan, IntCC::SignedLessThan]
                    .map(|order| self.compare(order, source, 0));
                self.sign(signs)
            }
            UnaryOperation::ToFloat => self.builder.fcvt_from_sint(F64, source),
            UnaryOperation::NegateFloat => self.builder.fneg(source),
            UnaryOperation::AbsFloat => self.builder.fabs(source),
            UnaryOperation::SignFloat => {
                let zero = self.zero(F64);
                let signs = [FloatCC::GreaterThan, FloatCC::LessThan]
                    .map(|order| self.builder.fcmp(order, source, zero));
                let sign = self.sign(signs);
                self.builder.fcvt_from_sint(F64, sign)
            }
            UnaryOperation::Sqrt => self.builder.sqrt(source),
            UnaryOperation::Floor
            | UnaryOperation::Ceil
            | UnaryOperation::Round
            | UnaryOperation::Trunc => {
                let whole = match operation {
                    UnaryOperation::Floor => self.builder.floor(source),
                    UnaryOperation::Ceil => self.builder.ceil(source),
                    // Cranelift's `nearest` rounds halves to even. Adding the float just below a
                    // half and truncating rounds them away from zero, and nothing else too far.
                    UnaryOperation::Round => {
                        let almost_half = self.builder.float(0.5f64.next_down());
                        let nudge = self.builder.fcopysign(almost_half, source);
                        self.builder.fadd(source, nudge)
                    }
                    _ => source,
                };
                self.builder.fcvt_to_sint_sat(I64, whole)
            }
        };
        self.set(result, value);
    }

    /// 1, -1 or 0, from whether a number is positive and whether it is negative.
    fn sign(&mut self, signs: [Value; 2]) -> Value {
        let [positive, negative] = signs.map(|flag| self.builder.uextend(I64, flag));
        self.builder.isub(positive, negative)
    }
}
