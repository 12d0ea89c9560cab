//! Properties and array elements, read and written in place.
//!
//! A failed check, such as an index out of range, leaves the whole instruction to shared code,
//! which raises the fault.

use bpvm_model::bytecode::{PlaceRoot, Register};
use bpvm_vm::exec::abi;
use bpvm_vm::image::{Hop, HostScalar, Path, PathEnd};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Type, Value};

use super::Translator;
use super::memory::Region;
use super::shared::Slow;
use crate::shape::machine_type;
use crate::stubs::offset_of_slot;

/// Where a walk along a path has got to.
#[derive(Clone, Copy)]
pub(super) enum At {
    Register(Register),
    Memory { region: Region, base: Value, offset: i32 },
}

/// A host scalar's type in memory, and whether it is signed.
fn stored_as(scalar: HostScalar) -> (Type, bool) {
    match scalar {
        HostScalar::Bool | HostScalar::U8 => (I8, false),
        HostScalar::I8 => (I8, true),
        HostScalar::U16 => (I16, false),
        HostScalar::I16 => (I16, true),
        HostScalar::U32 => (I32, false),
        HostScalar::I32 => (I32, true),
        HostScalar::U64 => (I64, false),
        HostScalar::I64 => (I64, true),
        HostScalar::F32 => (F32, true),
        HostScalar::F64 => (F64, true),
    }
}

impl Translator<'_, '_, '_> {
    /// The object in a register, once it is known to be neither `none` nor gone.
    pub(super) fn usable_object(&mut self, register: Register, slow: &mut Slow) -> Value {
        let object = self.get(register);
        // The call has checked `self`.
        let is_self = register.index() == 0 && self.frame().function.is_method();
        if !is_self && self.usable.insert(object) {
            let is_none = self.compare(IntCC::Equal, object, 0);
            self.give_up_if(is_none, slow);
            let state = self.load(Region::Runtime, I8, object, abi::OBJECT_STATE);
            let is_dead = self.compare(IntCC::Equal, state, abi::STATE_DEAD.into());
            self.give_up_if(is_dead, slow);
        }
        object
    }

    pub(super) fn indexed(&mut self, base: Value, index: Value, stride: usize) -> Value {
        let stride = self.int(stride as i64);
        let distance = self.builder.ins().imul(index, stride);
        self.builder.ins().iadd(base, distance)
    }

    pub(super) fn cell_at(&mut self, at: At) -> Value {
        match at {
            At::Register(register) => self.get(register),
            At::Memory { region, base, offset } => self.load(region, I64, base, offset),
        }
    }

    /// The length of an array that is there, and that is unshared if it `changes`.
    pub(super) fn checked_length(&mut self, cell: Value, changes: bool, slow: &mut Slow) -> Value {
        let is_empty = self.compare(IntCC::Equal, cell, 0);
        self.give_up_if(is_empty, slow);
        if changes {
            let count = self.load(Region::Count, I64, cell, abi::CELL_COUNT);
            let is_shared = self.compare(IntCC::NotEqual, count, 1);
            self.give_up_if(is_shared, slow);
        }
        self.load(Region::Length, I64, cell, abi::CELL_LENGTH)
    }

    /// The address of a key's value in a map or set that is there, or zero.
    pub(super) fn find_value(
        &mut self,
        table: Value,
        key: Register,
        changes: bool,
        slow: &mut Slow,
    ) -> Value {
        self.checked_length(table, changes, slow);
        let arguments = [self.machine(), table, self.get(key)];
        if self.kind(key).is_counted() {
            let text = self.cell_or_empty(arguments[2]);
            let per_step = self.int(abi::TEXT_BYTES_PER_STEP as i64);
            let bytes = self.load(Region::Length, I64, text, abi::CELL_LENGTH);
            let steps = self.builder.ins().udiv(bytes, per_step);
            self.charge(steps, slow);
        }
        self.call_address(abi::find_value as *const (), &arguments, I64)
    }

    pub(super) fn walk(&mut self, path: &Path, changes: bool, slow: &mut Slow) -> At {
        let mut at = match path.root {
            PlaceRoot::Register(register) => At::Register(register),
            PlaceRoot::Property(object, _) => {
                let object = self.usable_object(object, slow);
                if changes && path.needs_barrier {
                    let machine = self.machine();
                    let has_barrier =
                        self.load(Region::Machine, I8, machine, abi::MACHINE_HAS_BARRIER);
                    self.when(has_barrier, true, |it| {
                        it.call_helper(abi::barrier, [object, object])
                    });
                }
                At::Memory { region: Region::Fields, base: object, offset: path.offset }
            }
        };
        for (hop, offset) in &path.hops {
            let (index, stride) = match *hop {
                Hop::Element { index, stride } => (index, stride),
                Hop::Entry(key, ..) => {
                    let table = self.cell_at(at);
                    let base = self.find_value(table, key, changes, slow);
                    let is_missing = self.compare(IntCC::Equal, base, 0);
                    self.give_up_if(is_missing, slow);
                    at = At::Memory { region: Region::Elements, base, offset: *offset };
                    continue;
                }
                _ => unreachable!("the host's containers are left to shared code"),
            };
            let cell = self.cell_at(at);
            let index = self.get(index);
            let bounds = if let At::Register(array) = at {
                self.frame().bounds.get(&array).copied()
            } else {
                None
            };
            let length = match bounds
                .and_then(|bounds| if changes { bounds.writable } else { Some(bounds.length) })
            {
                Some(known) => self.builder.use_var(known),
                None => self.checked_length(cell, changes, slow),
            };
            let is_outside =
                self.builder.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, index, length);
            self.give_up_if(is_outside, slow);
            at = At::Memory {
                region: Region::Elements,
                base: self.indexed(cell, index, stride),
                offset: abi::CELL_ELEMENTS + offset,
            };
        }
        at
    }

    pub(super) fn load_place(&mut self, path: &Path, result: Register) {
        self.fast_path(false, |it, slow| {
            let values: Vec<_> = match (it.walk(path, false, slow), &path.end) {
                (At::Register(source), _) => vec![it.get(source)],
                (At::Memory { region, base, offset }, PathEnd::Scalars(scalars)) => {
                    let widened = scalars.iter().map(|(inner, scalar)| {
                        let value = it.load(region, stored_as(*scalar).0, base, offset + inner);
                        it.widen(value, *scalar, slow)
                    });
                    widened.collect()
                }
                (At::Memory { region, base, offset }, _) => {
                    let slots = path.kinds.iter().enumerate();
                    slots
                        .map(|(slot, kind)| {
                            it.load(
                                region,
                                machine_type(*kind),
                                base,
                                offset + offset_of_slot(slot),
                            )
                        })
                        .collect()
                }
            };
            for (kind, value) in path.kinds.iter().zip(&values) {
                it.retain(*kind, *value);
            }
            for (slot, value) in values.into_iter().enumerate() {
                it.assign(result.plus(slot), value);
            }
        });
    }

    fn widen(&mut self, value: Value, scalar: HostScalar, slow: &mut Slow) -> Value {
        match stored_as(scalar) {
            (F64, _) | (I64, true) => value,
            (F32, _) => self.builder.ins().fpromote(F64, value),
            (I64, false) => {
                let is_too_large = self.compare(IntCC::SignedLessThan, value, 0);
                self.give_up_if(is_too_large, slow);
                value
            }
            (_, true) => self.builder.ins().sextend(I64, value),
            (_, false) => self.builder.ins().uextend(I64, value),
        }
    }

    fn narrow(&mut self, value: Value, scalar: HostScalar, slow: &mut Slow) -> Value {
        match stored_as(scalar).0 {
            _ if scalar == HostScalar::Bool => self.compare(IntCC::NotEqual, value, 0),
            F32 => self.builder.ins().fdemote(F32, value),
            F64 | I64 => self.widen(value, scalar, slow),
            narrower => {
                let narrowed = self.builder.ins().ireduce(narrower, value);
                let widened = self.widen(narrowed, scalar, slow);
                let has_changed = self.builder.ins().icmp(IntCC::NotEqual, widened, value);
                self.give_up_if(has_changed, slow);
                narrowed
            }
        }
    }

    pub(super) fn store_place(&mut self, path: &Path, first: Register) {
        if let (PlaceRoot::Register(_), []) = (path.root, &*path.hops) {
            return self.run_shared();
        }
        // A shared array is no fault: the slow path copies it.
        self.fast_path(!path.hops.is_empty(), |it, slow| {
            let At::Memory { region, base, offset } = it.walk(path, true, slow) else { return };
            let values: Vec<_> =
                (0..path.kinds.len()).map(|slot| it.get(first.plus(slot))).collect();
            if let PathEnd::Scalars(scalars) = &path.end {
                let narrowed: Vec<_> = scalars
                    .iter()
                    .zip(values)
                    .map(|((_, scalar), value)| it.narrow(value, *scalar, slow))
                    .collect();
                for ((inner, _), value) in scalars.iter().zip(narrowed) {
                    it.store(region, value, base, offset + inner);
                }
                return;
            }
            for (slot, (kind, value)) in path.kinds.iter().zip(values).enumerate() {
                let offset = offset + offset_of_slot(slot);
                it.retain(*kind, value);
                let old = kind.is_counted().then(|| it.load(region, I64, base, offset));
                it.store(region, value, base, offset);
                if let Some(old) = old {
                    it.release(old);
                }
            }
        });
    }

    pub(super) fn length(&mut self, path: &Path, result: Register) {
        self.fast_path(false, |it, slow| {
            let length = match it.walk(path, false, slow) {
                At::Register(array) if let Some(bounds) = it.frame().bounds.get(&array) => {
                    it.builder.use_var(bounds.length)
                }
                at => {
                    let cell = it.cell_at(at);
                    let cell = it.cell_or_empty(cell);
                    it.load(Region::Length, I64, cell, abi::CELL_LENGTH)
                }
            };
            it.set(result, length);
        });
    }
}
