//! The container methods that take constant time, where nothing has to be copied or grown.
//!
//! Anything else, such as growing or copying a shared array, is left to shared code.

use bpvm_model::bytecode::{ContainerOperation, Register};
use bpvm_model::types::SlotKind;
use bpvm_vm::exec::abi;
use bpvm_vm::image::Path;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::Translator;
use super::memory::Region;
use super::places::At;
use super::shared::Slow;
use crate::shape::machine_type;
use crate::stubs::offset_of_slot;

/// An array that is there.
#[derive(Clone, Copy)]
struct Array<'a> {
    cell: Value,
    length: Value,
    stride: usize,
    kinds: &'a [SlotKind],
}

impl Translator<'_, '_, '_> {
    pub(super) fn container(
        &mut self,
        operation: ContainerOperation,
        path: &Path,
        arguments: &[Register],
        result: Option<Register>,
    ) {
        use ContainerOperation::{Add, Contains, Get, IsValidIndex, Last, Listener, Pop, Swap};
        if let (Contains | Get, Some(kinds), Some(result)) =
            (operation, path.value_layout(), result)
            && path.is_keyed()
        {
            return self.look_up(path, kinds, arguments, result);
        }
        let is_quick = matches!(operation, Add | IsValidIndex | Last | Listener | Pop | Swap);
        let Some((stride, kinds)) = path.element_layout().filter(|_| is_quick && path.is_keyed())
        else {
            return self.run_shared();
        };
        let changes = operation.mutates();
        // A shared or full array is no fault: the slow path copies it.
        self.fast_path(changes, |it, slow| {
            let at = it.walk(path, changes, slow);
            let cell = it.cell_at(at);
            if let (IsValidIndex, Some(result)) = (operation, result) {
                return it.is_valid_index(cell, arguments[0], result);
            }
            let array =
                Array { cell, length: it.checked_length(cell, changes, slow), stride, kinds };
            match (operation, result) {
                (Add, _) => it.push(array, arguments[0], slow),
                (Listener, Some(result)) => {
                    let element = it.element_of(array, arguments[0], slow);
                    let delegate = it.load_element(array, element)[0];
                    it.listener(delegate, result)
                }
                (_, Some(result)) => it.last(array, result, operation == Pop, slow),
                (_, None) => {
                    let elements = [0, 1].map(|side| it.element_of(array, arguments[side], slow));
                    let [first, second] = elements.map(|element| it.load_element(array, element));
                    it.store_element(array, elements[0], &second);
                    it.store_element(array, elements[1], &first);
                }
            }
            if let (At::Register(array), Add | Pop) = (at, operation) {
                it.refresh_bounds(array);
            }
        });
    }

    /// `Get`, or without a default `Contains`.
    fn look_up(
        &mut self,
        path: &Path,
        kinds: &[SlotKind],
        arguments: &[Register],
        result: Register,
    ) {
        self.fast_path(true, |it, slow| {
            let at = it.walk(path, false, slow);
            let table = it.cell_at(at);
            let found = it.find_value(table, arguments[0], false, slow);
            let Some(default) = arguments.get(1) else {
                let is_there = it.compare(IntCC::NotEqual, found, 0);
                let is_there = it.builder.ins().uextend(I64, is_there);
                return it.set(result, is_there);
            };
            let missing = it.builder.create_block();
            let done = it.builder.create_block();
            let types = kinds.iter().copied().map(machine_type);
            let values: Vec<_> =
                types.clone().map(|ty| it.builder.append_block_param(done, ty)).collect();
            it.leave_if_zero(found, missing);
            let load = |(slot, ty)| it.load(Region::Elements, ty, found, offset_of_slot(slot));
            let loaded: Vec<_> = types.enumerate().map(load).collect();
            it.jump_with(done, &loaded);
            it.go_on_in(missing);
            let defaults: Vec<_> =
                (0..kinds.len()).map(|slot| it.get(default.plus(slot))).collect();
            it.jump_with(done, &defaults);
            it.go_on_in(done);
            for (kind, value) in kinds.iter().zip(&values) {
                it.retain(*kind, *value);
            }
            for (slot, value) in values.into_iter().enumerate() {
                it.assign(result.plus(slot), value);
            }
        });
    }

    fn is_valid_index(&mut self, cell: Value, index: Register, result: Register) {
        let cell = self.cell_or_empty(cell);
        let index = self.get(index);
        let length = self.load(Region::Length, I64, cell, abi::CELL_LENGTH);
        let is_inside = self.builder.ins().icmp(IntCC::UnsignedLessThan, index, length);
        let is_inside = self.builder.ins().uextend(I64, is_inside);
        self.set(result, is_inside);
    }

    fn element_of(&mut self, array: Array<'_>, index: Register, slow: &mut Slow) -> Value {
        let index = self.get(index);
        let is_outside =
            self.builder.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, index, array.length);
        self.give_up_if(is_outside, slow);
        self.indexed(array.cell, index, array.stride)
    }

    /// Adds no counts.
    fn load_element(&mut self, array: Array<'_>, element: Value) -> Vec<Value> {
        if array.stride == 1 {
            let packed = self.load(Region::Elements, I8, element, abi::CELL_ELEMENTS);
            return vec![self.builder.ins().uextend(I64, packed)];
        }
        let load = |(slot, kind): (usize, &SlotKind)| {
            let offset = abi::CELL_ELEMENTS + offset_of_slot(slot);
            self.load(Region::Elements, machine_type(*kind), element, offset)
        };
        array.kinds.iter().enumerate().map(load).collect()
    }

    /// Changes no counts.
    fn store_element(&mut self, array: Array<'_>, element: Value, values: &[Value]) {
        for (slot, value) in values.iter().copied().enumerate() {
            let value =
                if array.stride == 1 { self.compare(IntCC::NotEqual, value, 0) } else { value };
            self.store(Region::Elements, value, element, abi::CELL_ELEMENTS + offset_of_slot(slot));
        }
    }

    fn push(&mut self, array: Array<'_>, first: Register, slow: &mut Slow) {
        let capacity = self.load(Region::Length, I64, array.cell, abi::CELL_CAPACITY);
        let is_full = self.builder.ins().icmp(IntCC::Equal, array.length, capacity);
        self.give_up_if(is_full, slow);
        let values: Vec<_> =
            (0..array.kinds.len()).map(|slot| self.get(first.plus(slot))).collect();
        for (kind, value) in array.kinds.iter().zip(&values) {
            self.retain(*kind, *value);
        }
        let end = self.indexed(array.cell, array.length, array.stride);
        let length = self.add(array.length, 1);
        self.store_element(array, end, &values);
        self.store(Region::Length, length, array.cell, abi::CELL_LENGTH);
    }

    /// An element that is removed takes its counts along.
    fn last(&mut self, array: Array<'_>, result: Register, removes: bool, slow: &mut Slow) {
        let is_empty = self.compare(IntCC::Equal, array.length, 0);
        self.give_up_if(is_empty, slow);
        let index = self.add(array.length, -1);
        let element = self.indexed(array.cell, index, array.stride);
        let values = self.load_element(array, element);
        if removes {
            self.store(Region::Length, index, array.cell, abi::CELL_LENGTH);
        } else {
            for (kind, value) in array.kinds.iter().zip(&values) {
                self.retain(*kind, *value);
            }
        }
        for (slot, it) in values.into_iter().enumerate() {
            self.assign(result.plus(slot), it);
        }
    }
}
