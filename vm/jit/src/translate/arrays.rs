//! Making and searching arrays, and their methods that take constant time.
//!
//! Anything else, such as copying a shared array, is left to shared code.

use bpvm_model::bytecode::{ContainerOperation, Register};
use bpvm_model::types::{SLOT_BYTES, SlotKind, Type};
use bpvm_vm::exec::abi;
use bpvm_vm::image::{CellLayout, Path};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{I8, I64};

use super::Translator;
use super::memory::{Room, Slots};
use super::places::At;
use super::shared::{Slow, external};
use crate::ir::{Check, Effects, Family, Operation, Region, Value, Writes};

/// The VM searches a longer array of numbers faster, with a loop that is unrolled.
const LONGEST_SEARCHED_IN_PLACE: i64 = 32;

#[derive(Clone, Copy)]
struct Array<'a> {
    cell: Value,
    length: Value,
    family: Family,
    layout: &'a CellLayout,
}

impl Translator<'_, '_> {
    pub(super) fn on_array(
        &mut self,
        operation: ContainerOperation,
        path: &Path,
        arguments: &[Register],
        result: Option<Register>,
    ) {
        use ContainerOperation::{
            Add, Clear, Contains, Find, IsValidIndex, Last, Listener, Pop, Resize, Swap,
        };
        let is_quick = |layout: &&CellLayout| match operation {
            Contains | Find => {
                layout.slots.len() == 1
                    && (!layout.slots[0].is_counted()
                        || matches!(self.type_of(arguments[0]), Type::String | Type::Name))
            }
            Clear | Resize => !layout.slots.iter().any(|kind| kind.is_counted()),
            other => matches!(other, Add | IsValidIndex | Last | Listener | Pop | Swap),
        };
        let Some(layout) = path.layout().filter(is_quick) else { return self.run_shared() };
        let family = self.family_of(layout);
        self.along(path, path.hops.len(), operation.mutates(), |it, at, slow| {
            let cell = it.cell_at(at, slow);
            let array = Array { cell, length: it.length_of(family, cell), family, layout };
            if matches!(operation, Pop | Swap) {
                it.check_unshared(family, cell, slow);
            }
            match (operation, result) {
                (Add, _) => it.push(at, array, arguments[0], slow),
                (Clear | Resize, _) => {
                    let length = match arguments.first() {
                        Some(length) => it.get(*length),
                        None => it.int(0),
                    };
                    it.truncate(array, length, slow)
                }
                (IsValidIndex, Some(result)) => {
                    let index = it.get(arguments[0]);
                    let is_inside = it.builder.icmp(IntCC::UnsignedLessThan, index, array.length);
                    it.set_flag(result, is_inside);
                }
                (Contains | Find, Some(result)) => {
                    let index = it.search(array, arguments[0], slow);
                    it.set_found(operation, result, index);
                }
                (Listener, Some(result)) => {
                    let index = it.checked_index(arguments[0], array.length, slow);
                    let delegate = it.load_element(array, index, slow.proof)[0];
                    it.listener(delegate, result)
                }
                (_, Some(result)) => it.last(array, result, operation == Pop, slow),
                (_, None) => {
                    let indices =
                        [0, 1].map(|side| it.checked_index(arguments[side], array.length, slow));
                    let [first, second] =
                        indices.map(|index| it.load_element(array, index, slow.proof));
                    it.store_element(array, indices[0], &second);
                    it.store_element(array, indices[1], &first);
                }
            }
            if let (At::Register(array), Add | Clear | Pop | Resize) = (at, operation) {
                it.refresh_bounds(array);
            }
        });
    }

    /// Gives a register the result of `Find` or `Contains`, from an index or -1.
    pub(super) fn set_found(
        &mut self,
        operation: ContainerOperation,
        result: Register,
        index: Value,
    ) {
        if operation == ContainerOperation::Find {
            return self.set(result, index);
        }
        let is_there = self.compare(IntCC::SignedGreaterThanOrEqual, index, 0);
        self.set_flag(result, is_there);
    }

    fn element(&mut self, array: Array<'_>, index: Value) -> Slots {
        Slots {
            region: Region::Elements(array.family),
            base: self.indexed(array.cell, index, array.layout.stride),
            offset: abi::CELL_ELEMENTS,
        }
    }

    /// Adds no counts.
    fn load_element(&mut self, array: Array<'_>, index: Value, proof: Value) -> Vec<Value> {
        let slots = self.element(array, index);
        if array.layout.stride != 1 {
            return self.load_slots(proof, slots, &array.layout.slots);
        }
        let packed = self.load_after(proof, slots.region, I8, slots.base, slots.offset);
        vec![self.builder.uextend(I64, packed)]
    }

    /// Changes no counts.
    fn store_element(&mut self, array: Array<'_>, index: Value, values: &[Value]) {
        let slots = self.element(array, index);
        for (slot, value) in values.iter().copied().enumerate() {
            let value = if array.layout.stride == 1 {
                self.compare(IntCC::NotEqual, value, 0)
            } else {
                value
            };
            self.store(slots.region, value, slots.base, slots.plus(slot).offset);
        }
    }

    fn copy_to_element(&mut self, array: Array<'_>, index: Value, first: Register) {
        let values = self.get_all(first, array.layout.slots.len());
        for (slot, value) in values.iter().enumerate() {
            self.retain(first.plus(slot), *value);
        }
        self.store_element(array, index, &values);
    }

    /// The array that takes another's place, with room for so many more elements.
    fn make_room(
        &mut self,
        array: Value,
        layout: &CellLayout,
        more: usize,
        effects: Effects,
        slow: &mut Slow,
    ) -> Value {
        let arguments = [self.machine(), array, self.address_of(layout), self.int(more as i64)];
        let cell = self.call_address(external!(make_room), effects, &arguments, I64);
        let has_failed = self.compare(IntCC::Equal, cell, 0);
        self.give_up_without_proof(has_failed, slow);
        slow.can_recover = true;
        cell
    }

    fn push(&mut self, at: At, array: Array<'_>, first: Register, slow: &mut Slow) {
        let Array { cell, length, family, layout } = array;
        let grows = self.cold_block();
        let ready = self.meeting(I64);
        let is_shared = self.is_shared(family, cell);
        self.check(Check::Other, is_shared, grows);
        let capacity = self.header(Region::Length(family), cell, abi::CELL_CAPACITY);
        let is_full = self.builder.icmp(IntCC::Equal, length, capacity);
        self.check(Check::Other, is_full, grows);
        self.builder.jump(ready, &[cell]);

        self.builder.switch_to(grows);
        let grown = self.make_room(
            cell,
            layout,
            1,
            Effects { writes: Writes::Container(family), takes: true, ..Effects::NONE },
            slow,
        );
        self.put_cell(at, grown);
        let cell = self.meet(ready, grown);
        self.copy_to_element(Array { cell, ..array }, length, first);
        let length = self.add(length, 1);
        self.store(Region::Length(family), length, cell, abi::CELL_LENGTH);
    }

    pub(super) fn collect(&mut self, result: Register, items: &[Register], layout: &CellLayout) {
        let family = self.family_of(layout);
        self.fast_path(true, |it, slow| {
            let length = it.int(items.len() as i64);
            it.charge(length, slow);
            let empty = it.int(0);
            let cell = it.make_room(empty, layout, items.len(), Effects::NONE, slow);
            for (index, item) in items.iter().enumerate() {
                let index = it.int(index as i64);
                it.copy_to_element(Array { cell, length, family, layout }, index, *item);
            }
            it.store(Region::Length(family), length, cell, abi::CELL_LENGTH);
            it.assign(result, cell);
        });
    }

    /// For elements that hold no counts. Each that goes costs a step.
    fn truncate(&mut self, array: Array<'_>, length: Value, slow: &mut Slow) {
        let grows = self.builder.icmp(IntCC::UnsignedGreaterThan, length, array.length);
        self.give_up_without_proof(grows, slow);
        let removed = self.builder.isub(array.length, length);
        self.charge(removed, slow);
        self.when(None, removed, |it| {
            let is_shared = it.is_shared(array.family, array.cell);
            it.give_up_without_proof(is_shared, slow);
            it.store(Region::Length(array.family), length, array.cell, abi::CELL_LENGTH);
        });
    }

    /// An element that is removed takes its counts along.
    fn last(&mut self, array: Array<'_>, result: Register, removes: bool, slow: &mut Slow) {
        self.give_up_if_zero(Check::Bounds, array.length, slow);
        let index = self.add(array.length, -1);
        let values = self.load_element(array, index, slow.proof);
        if !removes {
            return self.copy_to(result, &values);
        }
        self.store(Region::Length(array.family), index, array.cell, abi::CELL_LENGTH);
        self.assign_all(result, &values);
    }

    /// The index of a value of one slot, or -1. Each element that is looked at costs a step.
    fn search(&mut self, array: Array<'_>, wanted: Register, slow: &mut Slow) -> Value {
        let kind = self.kind(wanted);
        let are_names = *self.type_of(wanted) == Type::Name;
        let wanted = self.get(wanted);
        if kind.is_counted() {
            self.check_short(wanted, slow);
        }
        let done = self.next_block();
        let [found, steps] = [(); 2].map(|()| self.builder.graph.add_parameter(done, I64));
        if !kind.is_counted() && array.layout.stride > 1 {
            let is_long =
                self.compare(IntCC::SignedGreaterThan, array.length, LONGEST_SEARCHED_IN_PLACE);
            self.divert_if(None, is_long, |it| {
                let room = it.room(Room::Arguments, SLOT_BYTES as i32);
                it.store(Region::Frame, wanted, room, 0);
                let arguments = [it.machine(), array.cell, room];
                let found = it.call_address(external!(search), Effects::NONE, &arguments, I64);
                let is_missing = it.compare(IntCC::SignedLessThan, found, 0);
                let next = it.add(found, 1);
                let steps = it.builder.select(is_missing, array.length, next);
                it.builder.jump(done, &[found, steps]);
            });
        }
        let header = self.meeting(I64);
        let [start, missing] = [0, -1].map(|it| self.int(it));
        let index = self.meet(header, start);
        let is_at_end = self.builder.icmp(IntCC::SignedGreaterThanOrEqual, index, array.length);
        self.divert_if(None, is_at_end, |it| it.builder.jump(done, &[missing, array.length]));
        let pinned = self.pinned();
        let element = self.load_element(array, index, pinned)[0];
        let is_same = match kind {
            SlotKind::Float => self.builder.fcmp(FloatCC::Equal, element, wanted),
            _ if kind.is_counted() => {
                self.builder.push(Operation::SameText { are_names }, &[element, wanted, pinned], I8)
            }
            _ => self.builder.icmp(IntCC::Equal, element, wanted),
        };
        let next = self.add(index, 1);
        self.divert_if(None, is_same, |it| it.builder.jump(done, &[index, next]));
        self.builder.jump(header, &[next]);
        self.builder.switch_to(done);
        self.charge(steps, slow);
        found
    }
}
