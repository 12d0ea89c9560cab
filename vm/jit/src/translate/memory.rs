//! Loads and stores, and reference counts.
//!
//! Each access names its region of memory. Cranelift then knows that a store to one cannot change
//! what it has loaded from another.

use bpvm_model::types::SlotKind;
use bpvm_vm::exec::abi;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AliasRegionData, InstBuilder, MemFlagsData, Type, Value};

use super::Translator;

/// Sorts of memory that never overlap, so that a store to one does not make Cranelift forget
/// what it has loaded from another.
#[derive(Clone, Copy, Debug)]
pub enum Region {
    Machine,
    Frame,
    /// A cell's count.
    Count,
    /// A cell's length and capacity.
    Length,
    Elements,
    Fields,
    /// What only the VM's own code changes: objects' headers, classes and functions.
    Runtime,
}

impl Translator<'_, '_, '_> {
    fn flags(&mut self, region: Region) -> MemFlagsData {
        let regions = &mut self.builder.func.dfg.alias_regions;
        let known = regions.get(region as u32);
        let region = known.unwrap_or_else(|| {
            regions.insert(AliasRegionData {
                user_id: region as u32,
                description: format!("{region:?}").into(),
            })
        });
        MemFlagsData::trusted().with_alias_region(Some(region))
    }

    pub(super) fn load(&mut self, region: Region, ty: Type, base: Value, offset: i32) -> Value {
        let flags = self.flags(region);
        self.builder.ins().load(ty, flags, base, offset)
    }

    pub(super) fn store(&mut self, region: Region, value: Value, base: Value, offset: i32) {
        let flags = self.flags(region);
        self.builder.ins().store(flags, value, base, offset);
    }

    pub(super) fn machine(&mut self) -> Value {
        self.machine.unwrap_or_else(|| self.linker.target.machine(self.builder))
    }

    pub(super) fn machine_field(&mut self, offset: i32) -> Value {
        let machine = self.machine();
        self.load(Region::Machine, I64, machine, offset)
    }

    pub(super) fn set_machine_field(&mut self, offset: i32, value: Value) {
        let machine = self.machine();
        self.store(Region::Machine, value, machine, offset);
    }

    /// A cell whose header can be read, also if the slot is zero.
    pub(super) fn cell_or_empty(&mut self, cell: Value) -> Value {
        let empty = self.address_of(&abi::EMPTY_CELL);
        self.builder.ins().select(cell, cell, empty)
    }

    /// Gives the new count. The cell must not be zero.
    pub(super) fn add_to_count(&mut self, cell: Value, amount: i64) -> Value {
        let count = self.load(Region::Count, I64, cell, abi::CELL_COUNT);
        let count = self.add(count, amount);
        self.store(Region::Count, count, cell, abi::CELL_COUNT);
        count
    }

    /// Adds a count to a value, if its kind has any.
    pub(super) fn retain(&mut self, kind: SlotKind, value: Value) {
        if kind.is_counted() {
            self.when(value, false, |it| _ = it.add_to_count(value, 1));
        }
    }

    pub(super) fn release(&mut self, cell: Value) {
        self.when(cell, false, |it| {
            let count = it.add_to_count(cell, -1);
            let is_last = it.compare(IntCC::Equal, count, 0);
            // Temporary strings die here all the time, which is too often for a cold call.
            it.when(is_last, false, |it| it.call_helper(abi::free, [cell, cell]));
        });
    }
}
