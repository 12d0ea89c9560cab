//! Comparing and hashing text. The usual cases take a few loads, and the rest a call.

use bpvm_vm::exec::abi;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::Emitter;
use crate::ir::{self, Region};

/// No letter folds to a third of its bytes or less, so longer text is equal to no short text.
const LONGEST_HASHED: usize = 4 * abi::LONGEST_FREE_TEXT;

impl<'a> Emitter<'a, '_, '_> {
    fn constant_text(&self, value: ir::Value) -> Option<&'a [u8]> {
        let empty = (self.graph.bits_of(value) == Some(0)).then_some(&[][..]);
        self.graph.texts.get(&value).map(|it| it.text.as_bytes()).or(empty)
    }

    fn text_length(&mut self, text: Value) -> Value {
        let cell = self.cell_or_empty(text);
        self.load(Region::Fixed, I64, cell, abi::CELL_LENGTH)
    }

    /// Zero if it has not been worked out yet.
    pub(super) fn known_hash(&mut self, text: Value) -> Value {
        let cell = self.cell_or_empty(text);
        self.load(Region::Fixed, I32, cell, abi::CELL_HASH)
    }

    pub(super) fn same_name(&mut self, other: ir::Value, [left, right]: [Value; 2]) -> Value {
        let done = self.meeting(I8);
        let unsure = self.new_block(true);
        let [no, yes] = [0, 1].map(|bit| self.builder.ins().iconst(I8, bit));
        let is_same_cell = self.builder.ins().icmp(IntCC::Equal, left, right);
        self.leave_if(is_same_cell, done, &[yes]);
        let own = self.known_hash(left);
        let theirs = match self.graph.texts.get(&other) {
            Some(constant) => self.builder.ins().iconst(I32, i64::from(constant.hash)),
            None => self.known_hash(right),
        };
        for hash in [own, theirs] {
            let is_unknown = self.compare(IntCC::Equal, hash, 0);
            self.leave_if(is_unknown, unsure, &[]);
        }
        let may_be_same = self.builder.ins().icmp(IntCC::Equal, own, theirs);
        self.builder.ins().brif(may_be_same, unsure, &[], done, &[no.into()]);

        self.builder.switch_to_block(unsure);
        let machine = self.linker.target.machine(self.builder);
        let is_same = self.call_function(abi::same_name as *const (), &[machine, left, right]);
        let is_same = self.builder.ins().ireduce(I8, is_same);
        self.meet(done, is_same)
    }

    pub(super) fn same_string(&mut self, other: ir::Value, [left, right]: [Value; 2]) -> Value {
        let length = self.text_length(left);
        let constant = self.constant_text(other).filter(|bytes| bytes.len() <= 8);
        let wanted = match constant {
            Some([]) => return self.compare(IntCC::Equal, length, 0),
            Some(bytes) => self.int(bytes.len() as i64),
            None => self.text_length(right),
        };
        let done = self.meeting(I8);
        let [no, yes] = [0, 1].map(|bit| self.builder.ins().iconst(I8, bit));
        let differs = self.builder.ins().icmp(IntCC::NotEqual, length, wanted);
        self.leave_if(differs, done, &[no]);
        let is_same = match constant {
            // A cell's block is a whole number of words.
            Some(bytes) => {
                let word = self.load(Region::Fixed, I64, left, abi::CELL_ELEMENTS);
                let mask = self.int((u64::MAX >> (64 - 8 * bytes.len())) as i64);
                let word = self.builder.ins().band(word, mask);
                self.compare(
                    IntCC::Equal,
                    word,
                    bytes.iter().rev().fold(0, |word, byte| word << 8 | i64::from(*byte)),
                )
            }
            None => {
                let is_same_cell = self.builder.ins().icmp(IntCC::Equal, left, right);
                self.leave_if(is_same_cell, done, &[yes]);
                let is_same = self.call_function(abi::same_string as *const (), &[left, right]);
                self.builder.ins().ireduce(I8, is_same)
            }
        };
        self.meet(done, is_same)
    }

    pub(super) fn order_strings(&mut self, other: ir::Value, [left, right]: [Value; 2]) -> Value {
        let Some(&[letter]) = self.constant_text(other) else {
            return self.call_function(abi::order_strings as *const (), &[left, right]);
        };
        let done = self.meeting(I64);
        let [before, after] = [-1, 1].map(|order| self.int(order));
        let length = self.text_length(left);
        let is_empty = self.compare(IntCC::Equal, length, 0);
        self.leave_if(is_empty, done, &[before]);
        let first = self.load(Region::Fixed, I8, left, abi::CELL_ELEMENTS);
        let is_less = self.compare(IntCC::UnsignedLessThan, first, letter.into());
        self.leave_if(is_less, done, &[before]);
        let is_greater = self.compare(IntCC::UnsignedGreaterThan, first, letter.into());
        self.leave_if(is_greater, done, &[after]);
        let is_longer = self.compare(IntCC::UnsignedGreaterThan, length, 1);
        let order = self.builder.ins().uextend(I64, is_longer);
        self.meet(done, order)
    }

    pub(super) fn hash_text(&mut self, text: Value) -> Value {
        let done = self.meeting(I64);
        let known = self.known_hash(text);
        let known = self.builder.ins().uextend(I64, known);
        self.leave_if(known, done, &[known]);
        let length = self.text_length(text);
        let is_long = self.compare(IntCC::UnsignedGreaterThan, length, LONGEST_HASHED as i64);
        self.leave_if(is_long, done, &[known]);
        let machine = self.linker.target.machine(self.builder);
        let hash = self.call_function(abi::hash_text as *const (), &[machine, text]);
        self.meet(done, hash)
    }
}
