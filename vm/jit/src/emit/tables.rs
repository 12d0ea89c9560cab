//! Finding a key in a map or a set, as the VM's `heap/table.rs` does.
//!
//! A key's slots are compared as bits. Text that may be equal although it is another cell is left to the VM.

use bpvm_vm::exec::abi::{self, KeyHasher};
use bpvm_vm::image::CellLayout;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, Value};

use super::Emitter;
use crate::ir::{Family, Region};
use crate::stubs::offset_of_slot;

impl Emitter<'_, '_, '_> {
    fn folded_product(&mut self, value: Value, factor: u64) -> Value {
        let factor = self.int(factor as i64);
        let low = self.builder.ins().imul(value, factor);
        let high = self.builder.ins().umulhi(value, factor);
        self.builder.ins().bxor(low, high)
    }

    /// Leaves for `unsure` if the hash of some text is not known yet.
    fn hash_key(&mut self, layout: &CellLayout, key: &[Value], unsure: Block) -> Value {
        let [start, factor] = self.linker.hasher.seeds;
        let mut hash = self.int(start as i64);
        for (kind, &(mut word)) in layout.key().iter().zip(key) {
            if kind.is_counted() {
                let known = self.known_hash(word);
                let is_unknown = self.compare(IntCC::Equal, known, 0);
                self.leave_if(is_unknown, unsure, &[]);
                word = self.builder.ins().uextend(I64, known);
                if key.len() == 1 {
                    return word;
                }
            }
            let mixed = self.builder.ins().bxor(hash, word);
            hash = self.folded_product(mixed, factor);
        }
        self.folded_product(hash, KeyHasher::FINISH)
    }

    pub(super) fn find(
        &mut self,
        family: Family,
        layout: &CellLayout,
        table: Value,
        key: &[Value],
    ) -> Value {
        let keys = Region::Keys(family);
        let has_text = layout.key().iter().any(|kind| kind.is_counted());
        let done = self.meeting(I64);
        let probe = self.meeting(I64);
        let other_key = self.next_block();
        let unsure = self.new_block(true);
        let zero = self.int(0);
        let is_empty = self.compare(IntCC::Equal, table, 0);
        self.leave_if(is_empty, done, &[zero]);
        let hash = self.hash_key(layout, key, unsure);
        let [buckets, mask] =
            [abi::TABLE_INDEX, abi::TABLE_MASK].map(|field| self.load(keys, I64, table, field));

        let number = self.meet(probe, hash);
        let bucket = self.builder.ins().band(number, mask);
        let bucket = self.indexed(buckets, bucket, size_of::<u32>());
        let position = self.load(keys, I32, bucket, 0);
        let position = self.builder.ins().uextend(I64, position);
        let is_missing = self.compare(IntCC::Equal, position, 0);
        self.leave_if(is_missing, done, &[zero]);
        // A bucket has one more than the position.
        let entry = self.indexed(table, position, layout.stride);
        let start = layout.start as i32 - layout.stride as i32;
        for (slot, wanted) in key.iter().enumerate() {
            let found = self.load(keys, I64, entry, start + offset_of_slot(1 + slot));
            let differs = self.builder.ins().icmp(IntCC::NotEqual, found, *wanted);
            self.leave_if(differs, other_key, &[]);
        }
        let value = self.add(entry, (start + offset_of_slot(1 + key.len())).into());
        self.builder.ins().jump(done, &[value.into()]);

        self.builder.switch_to_block(other_key);
        if has_text {
            let theirs = self.load(keys, I32, entry, start);
            let own = self.builder.ins().ireduce(I32, hash);
            let may_be_same = self.builder.ins().icmp(IntCC::Equal, theirs, own);
            self.leave_if(may_be_same, unsure, &[]);
        }
        let next = self.add(number, 1);
        self.builder.ins().jump(probe, &[next.into()]);
        if has_text {
            self.builder.switch_to_block(unsure);
            let value = self.find_in_vm(table, key);
            return self.meet(done, value);
        }
        self.builder.switch_to_block(done);
        self.builder.block_params(done)[0]
    }

    fn find_in_vm(&mut self, table: Value, key: &[Value]) -> Value {
        let room = self.stack_slot(offset_of_slot(key.len()) as usize);
        let room = self.builder.ins().stack_addr(I64, room, 0);
        for (slot, value) in key.iter().enumerate() {
            self.store(Region::Frame, *value, room, offset_of_slot(slot));
        }
        let machine = self.linker.target.machine(self.builder);
        self.call_function(abi::find_value as *const (), &[machine, table, room])
    }

    fn indexed(&mut self, base: Value, index: Value, stride: usize) -> Value {
        let stride = self.int(stride as i64);
        let distance = self.builder.ins().imul(index, stride);
        self.builder.ins().iadd(base, distance)
    }
}
