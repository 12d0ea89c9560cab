//! Scalar operations. Each gives what `apply` in the VM gives, and none can trap.

use bpvm_model::bytecode::{FloatOperation, IntOperation, Operand, Register, UnaryOperation};
use bpvm_vm::exec::abi;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{InstBuilder, InstructionData, Opcode, Value};

use super::Translator;

impl Translator<'_, '_, '_> {
    pub(super) fn int_operand(&mut self, operand: Operand<i64>) -> Value {
        match operand {
            Operand::Register(register) => self.get(register),
            Operand::Constant(constant) => self.int(constant),
        }
    }

    pub(super) fn float_operand(&mut self, operand: Operand<f64>) -> Value {
        match operand {
            Operand::Register(register) => self.get(register),
            Operand::Constant(constant) => self.builder.ins().f64const(constant),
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
            IntOperation::Add => self.builder.ins().iadd(left, right),
            IntOperation::Subtract => self.builder.ins().isub(left, right),
            IntOperation::Multiply => self.builder.ins().imul(left, right),
            IntOperation::And => self.builder.ins().band(left, right),
            IntOperation::Or => self.builder.ins().bor(left, right),
            IntOperation::Xor => self.builder.ins().bxor(left, right),
            IntOperation::ShiftLeft => self.builder.ins().ishl(left, right),
            IntOperation::ShiftRight => self.builder.ins().sshr(left, right),
            IntOperation::Min => self.builder.ins().smin(left, right),
            IntOperation::Max => self.builder.ins().smax(left, right),
            IntOperation::Divide | IntOperation::Remainder => {
                self.divide(operation == IntOperation::Remainder, left, right)
            }
        };
        self.set(result, value);
    }

    fn known_int(&self, value: Value) -> Option<i64> {
        let dfg = &self.builder.func.dfg;
        match dfg.insts[dfg.value_def(value).inst()?] {
            InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } => Some(imm.bits()),
            _ => None,
        }
    }

    /// The processor traps on a divisor of zero, and on `MinInt / -1`.
    fn divide(&mut self, gives_remainder: bool, left: Value, right: Value) -> Value {
        let divide = |it: &mut Self, right| {
            if gives_remainder {
                it.builder.ins().srem(left, right)
            } else {
                it.builder.ins().sdiv(left, right)
            }
        };
        if self.known_int(right).is_some_and(|divisor| divisor != 0 && divisor != -1) {
            return divide(self, right);
        }
        self.fast_path(false, |it, slow| {
            let is_zero = it.compare(IntCC::Equal, right, 0);
            it.give_up_if(is_zero, slow);
        });
        let wide = self.builder.create_block();
        let done = self.builder.create_block();
        let result = self.builder.append_block_param(done, I64);

        // Many processors divide in 32 bits three times as fast.
        let both = self.builder.ins().bor(left, right);
        let is_wide = self.compare(IntCC::UnsignedGreaterThan, both, i32::MAX.into());
        self.leave_if(is_wide, wide);
        let [dividend, divisor] = [left, right].map(|it| self.builder.ins().ireduce(I32, it));
        let value = if gives_remainder {
            self.builder.ins().urem(dividend, divisor)
        } else {
            self.builder.ins().udiv(dividend, divisor)
        };
        let value = self.builder.ins().uextend(I64, value);
        self.jump_with(done, &[value]);

        self.go_on_in(wide);
        let negates = self.compare(IntCC::Equal, right, -1);
        let one = self.int(1);
        let divisor = self.builder.ins().select(negates, one, right);
        let value = divide(self, divisor);
        let negated = self.builder.ins().ineg(value);
        let value = self.builder.ins().select(negates, negated, value);
        self.jump_with(done, &[value]);
        self.go_on_in(done);
        result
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
            FloatOperation::Add => self.builder.ins().fadd(left, right),
            FloatOperation::Subtract => self.builder.ins().fsub(left, right),
            FloatOperation::Multiply => self.builder.ins().fmul(left, right),
            FloatOperation::Divide => self.builder.ins().fdiv(left, right),
            FloatOperation::Remainder => {
                self.call_address(abi::float_remainder as *const (), &[left, right], F64)
            }
            // Cranelift's `fmin` gives NaN if either is one.
            FloatOperation::Min | FloatOperation::Max => {
                let order = if operation == FloatOperation::Min {
                    FloatCC::LessThan
                } else {
                    FloatCC::GreaterThan
                };
                let is_better = self.builder.ins().fcmp(order, right, left);
                let is_nan = self.builder.ins().fcmp(FloatCC::Unordered, left, left);
                let takes_right = self.builder.ins().bor(is_better, is_nan);
                self.builder.ins().select(takes_right, right, left)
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
            UnaryOperation::NegateInt => self.builder.ins().ineg(source),
            UnaryOperation::Complement => self.builder.ins().bnot(source),
            UnaryOperation::AbsInt => self.builder.ins().iabs(source),
            UnaryOperation::SignInt => {
                let signs = [IntCC::SignedGreaterThan, IntCC::SignedLessThan]
                    .map(|order| self.compare(order, source, 0));
                self.sign(signs)
            }
            UnaryOperation::ToFloat => self.builder.ins().fcvt_from_sint(F64, source),
            UnaryOperation::NegateFloat => self.builder.ins().fneg(source),
            UnaryOperation::AbsFloat => self.builder.ins().fabs(source),
            UnaryOperation::SignFloat => {
                let zero = self.zero(F64);
                let signs = [FloatCC::GreaterThan, FloatCC::LessThan]
                    .map(|order| self.builder.ins().fcmp(order, source, zero));
                let sign = self.sign(signs);
                self.builder.ins().fcvt_from_sint(F64, sign)
            }
            UnaryOperation::Sqrt => self.builder.ins().sqrt(source),
            UnaryOperation::Floor
            | UnaryOperation::Ceil
            | UnaryOperation::Round
            | UnaryOperation::Trunc => {
                let whole = match operation {
                    UnaryOperation::Floor => self.builder.ins().floor(source),
                    UnaryOperation::Ceil => self.builder.ins().ceil(source),
                    // Cranelift's `nearest` rounds halves to even. Adding the float just below a
                    // half and truncating rounds them away from zero, and nothing else too far.
                    UnaryOperation::Round => {
                        let almost_half = self.builder.ins().f64const(0.5f64.next_down());
                        let nudge = self.builder.ins().fcopysign(almost_half, source);
                        self.builder.ins().fadd(source, nudge)
                    }
                    _ => source,
                };
                self.builder.ins().fcvt_to_sint_sat(I64, whole)
            }
        };
        self.set(result, value);
    }

    /// 1, -1 or 0, from whether a number is positive and whether it is negative.
    fn sign(&mut self, signs: [Value; 2]) -> Value {
        let [positive, negative] = signs.map(|flag| self.builder.ins().uextend(I64, flag));
        self.builder.ins().isub(positive, negative)
    }
}
