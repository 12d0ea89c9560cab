//! Vector methods, in the same order of operations as `GeometryOperation::apply`.
//!
//! Float arithmetic is not associative, so any other order would give other results than the
//! interpreter's.

use bpvm_model::bytecode::{GeometryOperation, Register};
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{InstBuilder, Value};

use super::Translator;

impl Translator<'_, '_, '_> {
    pub(super) fn geometry(
        &mut self,
        operation: GeometryOperation,
        width: usize,
        result: Register,
        operands: [Register; 2],
    ) {
        let [left, right]: [Vec<_>; 2] =
            operands.map(|first| (0..width).map(|axis| self.get(first.plus(axis))).collect());
        let mut turn = |from: usize, to: usize| {
            let forth = self.builder.ins().fmul(left[from], right[to]);
            let back = self.builder.ins().fmul(right[from], left[to]);
            self.builder.ins().fsub(forth, back)
        };
        let values = match operation {
            GeometryOperation::Cross if width == 2 => vec![turn(0, 1)],
            GeometryOperation::Cross => vec![turn(1, 2), turn(2, 0), turn(0, 1)],
            GeometryOperation::Dot => vec![self.dot(&left, &right)],
            GeometryOperation::Length => vec![self.magnitude(&left)],
            GeometryOperation::Distance => {
                let axes = left.iter().zip(&right);
                let difference: Vec<_> =
                    axes.map(|(left, right)| self.builder.ins().fsub(*left, *right)).collect();
                vec![self.magnitude(&difference)]
            }
            GeometryOperation::Normalize => return self.normalize(&left, result),
        };
        for (axis, value) in values.into_iter().enumerate() {
            self.set(result.plus(axis), value);
        }
    }

    fn dot(&mut self, left: &[Value], right: &[Value]) -> Value {
        let first = self.builder.ins().fmul(left[0], right[0]);
        left.iter().zip(right).skip(1).fold(first, |sum, (left, right)| {
            let product = self.builder.ins().fmul(*left, *right);
            self.builder.ins().fadd(sum, product)
        })
    }

    fn magnitude(&mut self, vector: &[Value]) -> Value {
        let square = self.dot(vector, vector);
        self.builder.ins().sqrt(square)
    }

    fn normalize(&mut self, vector: &[Value], result: Register) {
        let (least, most) = GeometryOperation::PLAIN_SQUARES.into_inner();
        self.fast_path(true, |it, slow| {
            let square = it.dot(vector, vector);
            for (order, bound) in
                [(FloatCC::UnorderedOrLessThan, least), (FloatCC::GreaterThan, most)]
            {
                let bound = it.builder.ins().f64const(bound);
                let is_extreme = it.builder.ins().fcmp(order, square, bound);
                it.give_up_if(is_extreme, slow);
            }
            let length = it.builder.ins().sqrt(square);
            for (axis, value) in vector.iter().enumerate() {
                let value = it.builder.ins().fdiv(*value, length);
                it.set(result.plus(axis), value);
            }
        });
    }
}
