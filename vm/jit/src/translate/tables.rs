//! Looking keys up in maps and sets, adding them, and walking the entries.
//!
//! A search is one instruction, so that the passes can do it once for several uses of an entry.

use bpvm_model::bytecode::{ContainerOperation, Register};
use bpvm_vm::exec::abi;
use bpvm_vm::image::{CellLayout, Path};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;

use super::Translator;
use super::memory::{Room, Slots};
use super::shared::{Slow, external};
use crate::ir::{Check, Effects, Operation, Region, Value, Writes};
use crate::shape::machine_type;
use crate::stubs::offset_of_slot;

impl Translator<'_, '_> {
    pub(super) fn on_table(
        &mut self,
        operation: ContainerOperation,
        path: &Path,
        arguments: &[Register],
        result: Register,
    ) {
        use ContainerOperation::{Add, Contains, Get, KeyAt, NextEntry, ValueAt};
        let is_quick = matches!(operation, Add | Contains | Get | KeyAt | NextEntry | ValueAt);
        let Some(layout) = path.layout().filter(|_| is_quick) else { return self.run_shared() };
        self.along(path, path.hops.len(), operation.mutates(), |it, at, slow| {
            let table = it.cell_at(at, slow);
            match operation {
                Add => {
                    let is_new = it.insert(table, layout, arguments[0], slow).1;
                    it.set_flag(result, is_new);
                }
                Contains => {
                    let value = it.find(table, layout, arguments[0], false, slow);
                    let is_there = it.compare(IntCC::NotEqual, value.base, 0);
                    it.set_flag(result, is_there);
                }
                Get => {
                    let value = it.find(table, layout, arguments[0], false, slow);
                    it.value_or_default(value, layout, arguments[1], result);
                }
                NextEntry => it.next_entry(table, layout, arguments[0], result),
                _ => it.entry_at(table, layout, arguments[0], (operation == ValueAt, result), slow),
            }
        });
    }

    /// The slots of a key's value, whose base is zero if there is none. A key with long text costs steps, and goes the slow way.
    pub(super) fn find(
        &mut self,
        table: Value,
        layout: &CellLayout,
        key: Register,
        changes: bool,
        slow: &mut Slow,
    ) -> Slots {
        let family = self.family_of(layout);
        if changes {
            self.check_unshared(family, table, slow);
        }
        let key = self.get_all(key, layout.key_slots);
        for (value, _) in key.iter().zip(layout.key()).filter(|(_, kind)| kind.is_counted()) {
            self.check_short(*value, slow);
        }
        let tables = &mut self.builder.graph.tables;
        let number = tables.iter().position(|it| it == layout).unwrap_or_else(|| {
            tables.push(layout.clone());
            tables.len() - 1
        });
        let base = self.builder.push(
            Operation::Find(family, number),
            &[&[table], &key[..], &[slow.proof]].concat(),
            I64,
        );
        Slots { region: Region::Elements(family), base, offset: 0 }
    }

    /// The same after adding the key if it is missing, and whether it was.
    pub(super) fn insert(
        &mut self,
        table: Value,
        layout: &CellLayout,
        key: Register,
        slow: &mut Slow,
    ) -> (Slots, Value) {
        let found = self.find(table, layout, key, true, slow);
        let is_new = self.compare(IntCC::Equal, found.base, 0);
        let done = self.meeting(I64);
        self.divert_if(None, is_new, |it| {
            let room = it.room(Room::Arguments, offset_of_slot(layout.key_slots));
            let registers: Vec<_> = (0..layout.key_slots).map(|slot| key.plus(slot)).collect();
            it.store_registers(&registers, Slots { region: Region::Frame, base: room, offset: 0 });
            let effects = Effects {
                writes: Writes::Container(it.family_of(layout)),
                takes: true,
                ..Effects::NONE
            };
            let arguments = [it.machine(), table, room];
            let added = it.call_address(external!(add_key), effects, &arguments, I64);
            let is_full = it.compare(IntCC::Equal, added, 0);
            it.give_up_without_proof(is_full, slow);
            it.builder.jump(done, &[added]);
        });
        (Slots { base: self.meet(done, found.base), ..found }, is_new)
    }

    fn value_or_default(
        &mut self,
        value: Slots,
        layout: &CellLayout,
        default: Register,
        result: Register,
    ) {
        let done = self.next_block();
        let chosen: Vec<_> = layout
            .value()
            .iter()
            .map(|kind| self.builder.graph.add_parameter(done, machine_type(*kind)))
            .collect();
        let is_missing = self.compare(IntCC::Equal, value.base, 0);
        self.divert_if(None, is_missing, |it| {
            let defaults = it.get_all(default, chosen.len());
            it.builder.jump(done, &defaults);
        });
        let pinned = self.pinned();
        let loaded = self.load_slots(pinned, value, layout.value());
        self.builder.jump(done, &loaded);
        self.builder.switch_to(done);
        self.copy_to(result, &chosen);
    }

    fn is_past_entries(&mut self, table: Value, layout: &CellLayout, position: Value) -> Value {
        let keys = Region::Keys(self.family_of(layout));
        let positions = self.header(keys, table, abi::TABLE_POSITIONS);
        self.builder.icmp(IntCC::UnsignedGreaterThanOrEqual, position, positions)
    }

    /// The slots of the entry at a position that has been used, its first word, and whether it is a gap.
    fn entry(
        &mut self,
        table: Value,
        layout: &CellLayout,
        position: Value,
    ) -> (Slots, Value, Value) {
        let entry = Slots {
            region: Region::Keys(self.family_of(layout)),
            base: self.indexed(table, position, layout.stride),
            offset: layout.start as i32,
        };
        let word = self.load(entry.region, I64, entry.base, entry.offset);
        (entry, word, self.compare(IntCC::UnsignedLessThan, word, abi::ENTRY_IN_USE as i64))
    }

    /// A gap knows of some that follow it. If that is not all, shared code teaches it. Either way the new position is tested
    /// afresh, so that those tests settle the ones of `KeyAt` and `ValueAt`.
    fn next_entry(&mut self, table: Value, layout: &CellLayout, first: Register, result: Register) {
        let [again, done] = [(); 2].map(|()| self.meeting(I64));
        let none = self.int(-1);
        let position = self.get(first);
        let position = self.meet(again, position);
        let is_past = self.is_past_entries(table, layout, position);
        self.meet_if(is_past, done, none);
        let (_, gaps, is_gap) = self.entry(table, layout, position);
        self.divert_if(Some(Check::Other), is_gap, |it| {
            let last_gap = it.builder.iadd(position, gaps);
            let position = it.add(last_gap, 1);
            let is_past = it.is_past_entries(table, layout, position);
            it.meet_if(is_past, again, position);
            let (_, _, is_gap) = it.entry(table, layout, position);
            it.divert_if(None, is_gap, |it| {
                it.run_shared();
                let position = it.get(result);
                it.builder.jump(again, &[position]);
            });
            it.builder.jump(again, &[position]);
        });
        let found = self.meet(done, position);
        self.set(result, found);
    }

    fn entry_at(
        &mut self,
        table: Value,
        layout: &CellLayout,
        position: Register,
        (is_value, result): (bool, Register),
        slow: &mut Slow,
    ) {
        let position = self.get(position);
        let is_past = self.is_past_entries(table, layout, position);
        self.give_up_if(Check::Bounds, is_past, slow);
        let (entry, _, is_gap) = self.entry(table, layout, position);
        self.give_up_if(Check::Other, is_gap, slow);
        let values = if is_value {
            // A value is always reached from its own first slot, so that its offsets are the same in each access.
            let base = self.add(entry.base, entry.plus(1 + layout.key_slots).offset.into());
            let region = Region::Elements(self.family_of(layout));
            self.load_slots(slow.proof, Slots { region, base, offset: 0 }, layout.value())
        } else {
            self.load_slots(slow.proof, entry.plus(1), layout.key())
        };
        self.copy_to(result, &values);
    }
}
