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
use cranelift_codegen::ir::{Block, InstBuilder, Value};

use super::Translator;
use super::memory::Region;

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

impl Translator<'_, '_, '_> {
    pub(super) fn equal_text(&mut self, result: Register, [left, right]: [Register; 2]) {
        self.fast_path(true, |it, slow| {
            let arguments = [it.machine(), it.get(left), it.get(right)];
            let both = it.call_address(abi::compare_text as *const (), &arguments, I64);
            let one = it.int(1);
            let steps = it.builder.ins().ushr(both, one);
            it.charge(steps, slow);
            let is_equal = it.builder.ins().band(both, one);
            it.set(result, is_equal);
        });
    }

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
                self.builder.ins().icmp(IntCC::Equal, left, right)
            }
            Condition::Int(comparison, left, right) => {
                let left = self.get(left);
                let right = self.int_operand(right);
                self.builder.ins().icmp(codes(comparison).0, left, right)
            }
            Condition::Float(comparison, left, right) => {
                let left = self.get(left);
                let right = self.float_operand(right);
                self.builder.ins().fcmp(codes(comparison).1, left, right)
            }
            Condition::Valid(object) => {
                let object = self.get(object);
                let no = no(self);
                self.leave_if_zero(object, no);
                let state = self.load(Region::Runtime, I8, object, abi::OBJECT_STATE);
                self.compare(IntCC::Equal, state, 0)
            }
            Condition::Is(source, wanted) => {
                let mut class = self.get(source);
                let block = no(self);
                if self.kind(source) == SlotKind::Object {
                    let is_valid = self.flag(&Condition::Valid(source), no);
                    self.leave_if_zero(is_valid, block);
                    class = self.load(Region::Runtime, I64, class, abi::OBJECT_CLASS);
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
            let found = self.load(Region::Runtime, I32, block, offset);
            return self.compare(IntCC::Equal, found, interface.into());
        }
        let length_offset = abi::CLASS_ANCESTORS + FlatSlice::<u32>::LENGTH_OFFSET as i32;
        let length = self.load(Region::Runtime, I64, class, length_offset);
        let is_short = self.compare(IntCC::UnsignedLessThanOrEqual, length, wanted.depth() as i64);
        self.leave_if(is_short, no);
        let ancestors = self.load(Region::Runtime, I64, class, abi::CLASS_ANCESTORS);
        let found = self.load(Region::Runtime, I32, ancestors, wanted.depth() as i32 * 4);
        self.compare(IntCC::Equal, found, wanted.id.index() as i64)
    }

    /// The place where a class has an interface, if it has it. See `InterfaceBlocks`.
    pub(super) fn interface_block(&mut self, class: Value, interface: u32) -> Value {
        let length_offset =
            abi::CLASS_INTERFACE_BLOCKS + FlatSlice::<InterfaceBlock>::LENGTH_OFFSET as i32;
        let length = self.load(Region::Runtime, I64, class, length_offset);
        let mask = self.add(length, -1);
        let number = self.int(interface.into());
        let index = self.builder.ins().band(mask, number);
        let places = self.load(Region::Runtime, I64, class, abi::CLASS_INTERFACE_BLOCKS);
        self.indexed(places, index, size_of::<InterfaceBlock>())
    }

    pub(super) fn branch(&mut self, condition: &Condition, [yes, no]: [Block; 2]) {
        let holds = self.flag(condition, &mut |_| no);
        self.builder.ins().brif(holds, yes, &[], no, &[]);
    }

    /// Sets a register to one of two values.
    fn choose(&mut self, result: Register, condition: &Condition, [if_yes, if_no]: [Value; 2]) {
        let mut early_no = None;
        let holds = self
            .flag(condition, &mut |it| *early_no.get_or_insert_with(|| it.builder.create_block()));
        let chosen = self.builder.ins().select(holds, if_yes, if_no);
        self.set(result, chosen);
        if let Some(no) = early_no {
            let done = self.builder.create_block();
            self.builder.ins().jump(done, &[]);
            self.go_on_in(no);
            self.set(result, if_no);
            self.builder.ins().jump(done, &[]);
            self.go_on_in(done);
        }
    }

    pub(super) fn test(&mut self, result: Register, condition: &Condition, expected: bool) {
        let outcomes = [expected, !expected].map(|outcome| self.int(outcome.into()));
        self.choose(result, condition, outcomes);
    }

    pub(super) fn cast(&mut self, result: Register, source: Register, class: ClassId) {
        let outcomes = [self.get(source), self.int(0)];
        self.choose(result, &Condition::Is(source, class), outcomes);
    }
}
