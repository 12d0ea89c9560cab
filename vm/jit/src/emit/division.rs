//! Division, with the guards that the ranges of its operands have left.
//!
//! The processor traps on `MinInt / -1`, and many divide three times as fast in 32 bits.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, Opcode, Value};

use super::Emitter;
use crate::ir::Node;

impl Emitter<'_, '_, '_> {
    fn divide_plainly(&mut self, opcode: Opcode, [left, right]: [Value; 2]) -> Value {
        let ty = self.builder.func.dfg.value_type(left);
        let (made, values) = self.builder.ins().Binary(opcode, ty, left, right);
        values.first_result(made)
    }

    pub(super) fn divide(
        &mut self,
        opcode: Opcode,
        node: &Node,
        [left, right]: [Value; 2],
    ) -> Value {
        if node.ty == I32
            || self.graph.bits_of(node.arguments[1]).is_some_and(|divisor| divisor != -1)
        {
            return self.divide_plainly(opcode, [left, right]);
        }
        let wide = self.next_block();
        let done = self.meeting(I64);
        let both = self.builder.ins().bor(left, right);
        let is_wide = self.compare(IntCC::UnsignedGreaterThan, both, i32::MAX.into());
        self.leave_if(is_wide, wide, &[]);
        let narrow = [left, right].map(|it| self.builder.ins().ireduce(I32, it));
        let value = self.divide_plainly(
            if matches!(opcode, Opcode::Srem | Opcode::Urem) { Opcode::Urem } else { Opcode::Udiv },
            narrow,
        );
        let value = self.builder.ins().uextend(I64, value);
        self.builder.ins().jump(done, &[value.into()]);

        self.builder.switch_to_block(wide);
        if matches!(opcode, Opcode::Udiv | Opcode::Urem) {
            let value = self.divide_plainly(opcode, [left, right]);
            return self.meet(done, value);
        }
        let negates = self.compare(IntCC::Equal, right, -1);
        let one = self.int(1);
        let divisor = self.builder.ins().select(negates, one, right);
        let value = self.divide_plainly(opcode, [left, divisor]);
        let negated = self.builder.ins().ineg(value);
        let value = self.builder.ins().select(negates, negated, value);
        self.meet(done, value)
    }
}
