//! Vector methods, in the same order of operations as `GeometryOperation::apply`.
//!
//! Float arithmetic is not associative, so any other order would give other results than the
//! interpreter's.

use bpvm_model::bytecode::{GeometryOperation, Register};
use cranelift_codegen::ir::condcodes::FloatCC;

use super::Translator;
use crate::ir::{Check, Value};

impl Translator<'_, '_> {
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
            let forth = self.builder.fmul(left[from], right[to]);
            let back = self.builder.fmul(right[from], left[to]);
            self.builder.fsub(forth, back)
        };
        let values = match operation {
            GeometryOperation::Cross if width == 2 => vec![turn(0, 1)],
            GeometryOperation::Cross => vec![turn(1, 2), turn(2, 0), turn(0, 1)],
            GeometryOperation::Dot => vec![self.dot(&left, &right)],
            GeometryOperation::Length => vec![self.magnitude(&left)],
            GeometryOperation::Distance => {
                let axes = left.iter().zip(&right);
                let difference: Vec<_> =
                    axes.map(|(left, right)| self.builder.fsub(*left, *right)).collect();
                vec![self.magnitude(&difference)]
            }
            GeometryOperation::Normalize => return self.normalize(&left, result),
        };
        for (axis, value) in values.into_iter().enumerate() {
            self.set(result.plus(axis), value);
        }
    }

    fn dot(&mut self, left: &[Value], right: &[Value]) -> Value {
        let first = self.builder.fmul(left[0], right[0]);
        left.iter().zip(right).skip(1).fold(first, |sum, (left, right)| {
            let product = self.builder.fmul(*left, *right);
            self.builder.fadd(sum, product)
        })
    }

    fn magnitude(&mut self, vector: &[Value]) -> Value {
        let square = self.dot(vector, vector);
        self.builder.sqrt(square)
    }

    fn normalize(&mut self, vector: &[Value], result: Register) {
        let (least, most) = GeometryOperation::PLAIN_SQUARES.into_inner();
        self.fast_path(true, |it, slow| {
            // It tests the length, with a margin, so that a later use of that need not take the root again.
            let length = it.magnitude(vector);
            for (order, bound) in [
                (FloatCC::UnorderedOrLessThan, least.sqrt() * 2.0),
                (FloatCC::GreaterThan, most.sqrt() / 2.0),
            ] {
                let bound = it.builder.float(bound);
                let is_extreme = it.builder.fcmp(order, length, bound);
                it.give_up_if(Check::Other, is_extreme, slow);
            }

            for (axis, value) in vector.iter().enumerate() {
                let value = it.builder.fdiv(*value, length);
                it.set(result.plus(axis), value);
            }
        });
    }
}
