//! Small helpers for building: constants, comparisons, and the ways from block to block.

use bpvm_model::bytecode::Label;
use bpvm_model::types::{self, Slot};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I8;

use super::Translator;
use crate::ir::{Block, Check, ExitKind, Operation, Value};

impl Translator<'_, '_> {
    pub(super) fn int(&mut self, value: i64) -> Value {
        self.builder.graph.int(value)
    }

    pub(super) fn constant(&mut self, ty: &types::Type, bits: Slot) -> Value {
        match ty {
            types::Type::Float => self.builder.float(f64::from_bits(bits)),
            _ if ty.is_counted() && bits != 0 => self.builder.graph.address(bits as usize),
            _ => self.int(bits as i64),
        }
    }

    pub(super) fn zero(&mut self, ty: Type) -> Value {
        self.builder.graph.constant(ty, 0)
    }

    pub(super) fn address_of<T>(&mut self, target: &T) -> Value {
        self.builder.graph.address(std::ptr::from_ref(target).expose_provenance())
    }

    pub(super) fn add(&mut self, value: Value, amount: i64) -> Value {
        let amount = self.int(amount);
        self.builder.iadd(value, amount)
    }

    pub(super) fn indexed(&mut self, base: Value, index: Value, stride: usize) -> Value {
        let stride = self.int(stride as i64);
        let distance = self.builder.imul(index, stride);
        self.builder.iadd(base, distance)
    }

    pub(super) fn compare(&mut self, condition: IntCC, value: Value, constant: i64) -> Value {
        let constant = self.builder.graph.constant(self.builder.graph[value].ty, constant);
        self.builder.icmp(condition, value, constant)
    }

    pub(super) fn cold_block(&mut self) -> Block {
        self.builder.graph.add_block(true)
    }

    /// A block that is as cold as the current one.
    pub(super) fn next_block(&mut self) -> Block {
        self.builder.graph.add_block(self.builder.is_cold())
    }

    /// Such a block, where several ways to one value meet.
    pub(super) fn meeting(&mut self, ty: Type) -> Block {
        let block = self.next_block();
        self.builder.graph.add_parameter(block, ty);
        block
    }

    /// Takes the last way to a [`meeting`](Self::meeting), and gives its value.
    pub(super) fn meet(&mut self, block: Block, value: Value) -> Value {
        self.builder.jump(block, &[value]);
        self.builder.switch_to(block);
        self.builder.graph[block].parameters[0]
    }

    pub(super) fn go_on_in(&mut self, block: Block) {
        self.builder.jump(block, &[]);
        self.builder.switch_to(block);
    }

    pub(super) fn jump(&mut self, target: Label) {
        self.builder.jump(self.frame().block(target), &[]);
    }

    /// Goes to `block` if the value is not zero, and otherwise on in a new block.
    pub(super) fn leave_if(&mut self, condition: Value, block: Block) {
        self.leave_by(ExitKind::Branch, condition, block);
    }

    /// The same to a slow path.
    pub(super) fn check(&mut self, check: Check, has_failed: Value, slow: Block) {
        self.leave_by(ExitKind::Check(check), has_failed, slow);
    }

    /// The same, and gives the proof that both this check and those of an `earlier` proof have passed.
    pub(super) fn prove(
        &mut self,
        check: Check,
        has_failed: Value,
        earlier: Value,
        slow: Block,
    ) -> Value {
        self.check(check, has_failed, slow);
        self.builder.push(Operation::Proof(check), &[has_failed, earlier], I8)
    }

    fn leave_by(&mut self, kind: ExitKind, condition: Value, block: Block) {
        let next = self.next_block();
        self.builder.branch(kind, condition, [block, next]);
        self.builder.switch_to(next);
    }

    pub(super) fn leave_if_zero(&mut self, value: Value, block: Block) {
        let is_zero = self.compare(IntCC::Equal, value, 0);
        self.leave_if(is_zero, block);
    }

    /// The same to a [`meeting`](Self::meeting), with a value.
    pub(super) fn meet_if(&mut self, condition: Value, meeting: Block, value: Value) {
        self.divert_if(None, condition, |it| it.builder.jump(meeting, &[value]));
    }

    /// If the value is not zero, does `then`, which ends its block. That is a slow path if there is a check.
    pub(super) fn divert_if(
        &mut self,
        check: Option<Check>,
        condition: Value,
        then: impl FnOnce(&mut Self),
    ) {
        let taken = if check.is_some() { self.cold_block() } else { self.next_block() };
        let next = self.next_block();
        self.builder.branch(
            check.map_or(ExitKind::Branch, ExitKind::Check),
            condition,
            [taken, next],
        );
        self.builder.switch_to(taken);
        then(self);
        self.builder.switch_to(next);
    }

    /// The same where both ways go on alike.
    pub(super) fn when(
        &mut self,
        check: Option<Check>,
        condition: Value,
        then: impl FnOnce(&mut Self),
    ) {
        let taken = if check.is_some() { self.cold_block() } else { self.next_block() };
        let after = self.next_block();
        self.builder.branch(
            check.map_or(ExitKind::Branch, ExitKind::Check),
            condition,
            [taken, after],
        );
        self.builder.switch_to(taken);
        then(self);
        self.go_on_in(after);
    }
}
