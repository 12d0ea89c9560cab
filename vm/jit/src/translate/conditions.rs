//! Conditions, as flags where one comparison does it and as branches where it takes several.
//!
//! Most only decide a branch, so no bool is made unless a register needs one.

use std::mem::offset_of;

use bpvm_model::bytecode::{Comparison, Condition, Register};
use bpvm_model::types::{ClassId, SlotKind};
use bpvm_vm::exec::abi;
use bpvm_vm::image::{FlatSlice, InterfaceBlock, LinkedClass};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{I8, I32, I64};

use super::Translator;
use super::shared::external;
use crate::ir::{Block, Check, Effects, ExitKind, Region, Value};

fn codes(comparison: Comparison) -> (IntCC, FloatCC) {
    match comparison {
        Comparison::Equal => (IntCC::Equal, FloatCC::Equal),
        Comparison::Less => (IntCC::SignedLessThan, FloatCC::LessThan),
        Comparison::LessOrEqual => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
        Comparison::Greater => (IntCC::SignedGreaterThan, FloatCC::GreaterThan),
        Comparison::GreaterOrEqual => {
            (IntCC::SignedGreaterThanOrEqual, FloatCC::GreaterThanOrEqual)
        }
    }
}

impl Translator<'_, '_> {
    /// Whether the condition holds, as a byte. It may find that it does not and leave for `no`.
    fn flag(&mut self, condition: &Condition, no: &mut dyn FnMut(&mut Self) -> Block) -> Value {
        match *condition {
            Condition::Set(source) => {
                let source = self.get(source);
                self.compare(IntCC::NotEqual, source, 0)
            }
            Condition::Same(left, right) => {
                let left = self.get(left);
                let right = self.get(right);
                self.builder.icmp(IntCC::Equal, left, right)
            }
            Condition::Int(comparison, left, right) => {
                let left = self.get(left);
                let right = self.int_operand(right);
                self.builder.icmp(codes(comparison).0, left, right)
            }
            Condition::Float(comparison, left, right) => {
                let left = self.get(left);
                let right = self.float_operand(right);
                self.builder.fcmp(codes(comparison).1, left, right)
            }
            Condition::Valid(object) => {
                let object = self.get(object);
                let no = no(self);
                self.leave_if_zero(object, no);
                let state = self.load(Region::State, I8, object, abi::OBJECT_STATE);
                self.compare(IntCC::Equal, state, 0)
            }
            Condition::Is(source, wanted) => {
                let mut class = self.get(source);
                let block = no(self);
                if self.kind(source) == SlotKind::Object {
                    let is_valid = self.flag(&Condition::Valid(source), no);
                    self.leave_if_zero(is_valid, block);
                    class = self.load(Region::Fixed, I64, class, abi::OBJECT_CLASS);
                } else {
                    self.leave_if_zero(class, block);
                }
                self.is_a(class, self.linker.image.class(wanted), block)
            }
        }
    }

    /// As `LinkedClass::is_a`: one entry of one of the class's tables.
    fn is_a(&mut self, class: Value, wanted: &LinkedClass, no: Block) -> Value {
        if let Some(interface) = wanted.interface {
            let block = self.interface_block(class, interface);
            let offset = offset_of!(InterfaceBlock, interface) as i32;
            let found = self.load(Region::Fixed, I32, block, offset);
            return self.compare(IntCC::Equal, found, interface.into());
        }
        let length_offset = abi::CLASS_ANCESTORS + FlatSlice::<u32>::LENGTH_OFFSET as i32;
        let length = self.load(Region::Fixed, I64, class, length_offset);
        let is_short = self.compare(IntCC::UnsignedLessThanOrEqual, length, wanted.depth() as i64);
        self.leave_if(is_short, no);
        let ancestors = self.load(Region::Fixed, I64, class, abi::CLASS_ANCESTORS);
        let found = self.load(Region::Fixed, I32, ancestors, wanted.depth() as i32 * 4);
        self.compare(IntCC::Equal, found, wanted.id.index() as i64)
    }

    /// The place where a class has an interface, if it has it. See `InterfaceBlocks`.
    pub(super) fn interface_block(&mut self, class: Value, interface: u32) -> Value {
        let length_offset =
            abi::CLASS_INTERFACE_BLOCKS + FlatSlice::<InterfaceBlock>::LENGTH_OFFSET as i32;
        let length = self.load(Region::Fixed, I64, class, length_offset);
        let mask = self.add(length, -1);
        let number = self.int(interface.into());
        let index = self.builder.band(mask, number);
        let places = self.load(Region::Fixed, I64, class, abi::CLASS_INTERFACE_BLOCKS);
        self.indexed(places, index, size_of::<InterfaceBlock>())
    }

    pub(super) fn branch(&mut self, condition: &Condition, [yes, no]: [Block; 2]) {
        let holds = self.flag(condition, &mut |_| no);
        self.builder.branch(ExitKind::Branch, holds, [yes, no]);
    }

    /// Whether the condition holds, as a byte.
    fn holds(&mut self, condition: &Condition) -> Value {
        let mut early_no = None;
        let holds =
            self.flag(condition, &mut |it| *early_no.get_or_insert_with(|| it.next_block()));
        let Some(no) = early_no else { return holds };
        let done = self.meeting(I8);
        self.builder.jump(done, &[holds]);
        self.builder.switch_to(no);
        let never = self.zero(I8);
        self.meet(done, never)
    }

    pub(super) fn test(&mut self, result: Register, condition: &Condition, expected: bool) {
        let holds = self.holds(condition);
        let outcome = if expected { holds } else { self.compare(IntCC::Equal, holds, 0) };
        self.set_flag(result, outcome);
    }

    /// For an object or an array of objects. The result comes from where the slow path joins, so no pass can load a child's property before the test.
    pub(super) fn narrow_class(&mut self, result: Register, source: Register, class: ClassId) {
        self.fast_path(true, |it, slow| {
            let value = it.get(source);
            if it.kind(source) == SlotKind::Object {
                it.when(None, value, |it| {
                    let holds = it.holds(&Condition::Is(source, class));
                    let has_failed = it.compare(IntCC::Equal, holds, 0);
                    it.give_up_without_proof(has_failed, slow);
                });
            } else {
                let class = it.address_of(it.linker.image.class(class));
                let holds =
                    it.call_address(external!(are_all_of), Effects::NONE, &[value, class], I64);
                it.give_up_if_zero(Check::Other, holds, slow);
            }
            it.copy_to(result, &[value]);
        });
    }

    /// The result is computed from the test, so that no pass can load a child's property before that.
    pub(super) fn cast(&mut self, result: Register, source: Register, class: ClassId) {
        let holds = self.holds(&Condition::Is(source, class));
        let source = self.get(source);
        let none = self.int(0);
        let value = self.builder.select(holds, source, none);
        self.set(result, value);
    }
}
