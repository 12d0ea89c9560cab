//! Loads and stores, and reference counts.
//!
//! Each access names its region of memory and each load its proof, from which the passes know where it may go.

use bpvm_model::bytecode::Register;
use bpvm_model::types::{self, SlotKind};
use bpvm_vm::exec::abi;
use bpvm_vm::image::{CellKind, CellLayout};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{I64, INVALID};

use super::Translator;
use crate::ir::{Family, Operation, Region, Value};
use crate::shape::machine_type;
use crate::stubs::offset_of_slot;

/// The pieces of the stack. Each grows to the largest that is asked of it.
#[derive(Clone, Copy)]
pub enum Room {
    /// For what a call takes by address.
    Arguments,
    /// For a frame's header and registers, at one depth of inlining.
    Frame(usize),
}

/// Some slots in memory.
#[derive(Clone, Copy)]
pub struct Slots {
    pub region: Region,
    pub base: Value,
    pub offset: i32,
}

impl Slots {
    pub fn plus(self, slots: usize) -> Self {
        Self { offset: self.offset + offset_of_slot(slots), ..self }
    }
}

impl Translator<'_, '_> {
    /// The proof of a load that is safe anywhere.
    pub(super) fn always(&mut self) -> Value {
        self.builder.graph.flag(true)
    }

    /// The proof of a load that is safe only where it stands.
    pub(super) fn pinned(&mut self) -> Value {
        self.builder.graph.flag(false)
    }

    pub(super) fn load_after(
        &mut self,
        proof: Value,
        region: Region,
        ty: Type,
        base: Value,
        offset: i32,
    ) -> Value {
        self.builder.push(Operation::Load(region, offset), &[base, proof], ty)
    }

    /// A load that stays where it is.
    pub(super) fn load(&mut self, region: Region, ty: Type, base: Value, offset: i32) -> Value {
        let proof = self.pinned();
        self.load_after(proof, region, ty, base, offset)
    }

    /// Adds no counts.
    pub(super) fn load_slots(
        &mut self,
        proof: Value,
        from: Slots,
        kinds: &[SlotKind],
    ) -> Vec<Value> {
        let load = |(slot, kind): (usize, &SlotKind)| {
            self.load_after(
                proof,
                from.region,
                machine_type(*kind),
                from.base,
                from.plus(slot).offset,
            )
        };
        kinds.iter().enumerate().map(load).collect()
    }

    pub(super) fn store(&mut self, region: Region, value: Value, base: Value, offset: i32) {
        self.builder.push(Operation::Store(region, offset), &[value, base], INVALID);
    }

    pub(super) fn room(&mut self, room: Room, bytes: i32) -> Value {
        let number = match room {
            Room::Arguments => 0,
            Room::Frame(level) => 1 + level,
        };
        let sizes = &mut self.builder.graph.stack_slots;
        sizes.resize(sizes.len().max(number + 1), 0);
        sizes[number] = sizes[number].max(bytes as usize);
        self.builder.push(Operation::StackAddress(number), &[], I64)
    }

    pub(super) fn machine(&mut self) -> Value {
        self.machine.unwrap_or_else(|| self.builder.graph.address(self.linker.target.machine))
    }

    pub(super) fn machine_field(&mut self, offset: i32) -> Value {
        let machine = self.machine();
        self.load(Region::Machine, I64, machine, offset)
    }

    pub(super) fn set_machine_field(&mut self, offset: i32, value: Value) {
        let machine = self.machine();
        self.store(Region::Machine, value, machine, offset);
    }

    /// A word of a cell's header, also if the slot is zero.
    pub(super) fn header(&mut self, region: Region, cell: Value, offset: i32) -> Value {
        let empty = self.address_of(&abi::EMPTY_CELL);
        let cell = self.builder.select(cell, cell, empty);
        let proof = self.always();
        self.load_after(proof, region, I64, cell, offset)
    }

    pub(super) fn length_of(&mut self, family: Family, container: Value) -> Value {
        self.header(Region::Length(family), container, abi::CELL_LENGTH)
    }

    /// It goes by the kinds of slots and not by types, since an array of a class is also one of its parent.
    fn family_with(&mut self, kind: CellKind, slots: impl Iterator<Item = SlotKind>) -> Family {
        let key = (
            kind,
            slots.map(|slot| if slot.is_counted() { SlotKind::Cell } else { slot }).collect(),
        );
        let number = self.families.iter().position(|it| *it == key).unwrap_or_else(|| {
            self.families.push(key);
            self.families.len() - 1
        });
        Family(Family::DELEGATE.0 + 1 + number as u32)
    }

    pub(super) fn family_of(&mut self, container: &CellLayout) -> Family {
        self.family_with(container.kind, container.slots.iter().copied())
    }

    /// That of a counted register's cells.
    pub(super) fn family(&mut self, register: Register) -> Family {
        let registry = &self.linker.image.registry;
        let kinds = |ty| registry.slot_kinds(ty);
        let hash = std::iter::once(SlotKind::Bits);
        match self.type_of(register) {
            types::Type::String | types::Type::Name => Family::TEXT,
            types::Type::Array(element) => self.family_with(CellKind::Array, kinds(element)),
            types::Type::Set(element) => {
                self.family_with(CellKind::Table, hash.chain(kinds(element)))
            }
            types::Type::Map(entry) => self
                .family_with(CellKind::Table, hash.chain(kinds(&entry.0)).chain(kinds(&entry.1))),
            _ => Family::DELEGATE,
        }
    }

    fn change_count(&mut self, change: fn(Family) -> Operation, like: Register, value: Value) {
        if self.kind(like).is_counted() {
            let family = self.family(like);
            self.builder.push(change(family), &[value], INVALID);
        }
    }

    /// Adds a count to a value of a register's type, if that is counted.
    pub(super) fn retain(&mut self, like: Register, value: Value) {
        self.change_count(Operation::Retain, like, value)
    }

    pub(super) fn release(&mut self, like: Register, value: Value) {
        self.change_count(Operation::Release, like, value)
    }
}
