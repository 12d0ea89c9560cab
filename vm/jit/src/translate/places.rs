//! Properties and array elements, read and written in place.
//!
//! A failed check, such as an index out of range, leaves the whole instruction to shared code,
//! which raises the fault.

use bpvm_model::bytecode::{PlaceRoot, Register};
use bpvm_vm::exec::abi;
use bpvm_vm::image::{Hop, HostScalar, Path, PathEnd};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};

use super::Translator;
use super::memory::Slots;
use super::shared::Slow;
use crate::ir::{Check, Effects, Family, Region, Value};

/// Where a walk along a path has got to.
#[derive(Clone, Copy)]
pub(super) enum At {
    Register(Register),
    Memory(Slots),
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

impl Translator<'_, '_> {
    /// Faults unless the object in a register is neither `none` nor gone, and gives the proof that it is.
    pub(super) fn check_object(&mut self, register: Register) -> Value {
        // The call has checked `self`.
        if register.index() == 0 && self.frame().function.is_method() {
            return self.frame().self_proof;
        }
        let object = self.get(register);
        let unusable = self.cold_block();
        let always = self.always();
        let is_none = self.compare(IntCC::Equal, object, 0);
        let proof = self.prove(Check::Object, is_none, always, unusable);
        let is_gone = self.is_gone(object, proof);
        let proof = self.prove(Check::Object, is_gone, proof, unusable);
        // This is the commonest slow path, and so has a helper that needs no frame.
        let usable = self.builder.current();
        self.builder.switch_to(unusable);
        self.save_fuel();
        let instruction =
            self.address_of(&self.frame().code.bytecode.instructions[self.frame().position]);
        self.call_helper("refuse_object", abi::refuse_object, Effects::NONE, [instruction, object]);
        self.fault();
        self.builder.switch_to(usable);
        proof
    }

    pub(super) fn is_gone(&mut self, object: Value, proof: Value) -> Value {
        let state = self.load_after(proof, Region::Fixed, I8, object, abi::OBJECT_STATE);
        self.compare(IntCC::Equal, state, abi::STATE_DEAD.into())
    }

    pub(super) fn cell_at(&mut self, at: At, slow: &Slow) -> Value {
        match at {
            At::Register(register) => self.get(register),
            At::Memory(Slots { region, base, offset }) => {
                self.load_after(slow.proof, region, I64, base, offset)
            }
        }
    }

    /// Puts a cell in the place of one that has passed its count on to it.
    pub(super) fn put_cell(&mut self, at: At, cell: Value) {
        match at {
            At::Register(register) => self.set(register, cell),
            At::Memory(Slots { region, base, offset }) => self.store(region, cell, base, offset),
        }
    }

    /// Whether a container is shared, or zero.
    pub(super) fn is_shared(&mut self, family: Family, cell: Value) -> Value {
        let count = self.header(Region::Count(family), cell, abi::CELL_COUNT);
        self.compare(IntCC::NotEqual, count, 1)
    }

    /// That is no fault: the slow path copies it.
    pub(super) fn check_unshared(&mut self, family: Family, cell: Value, slow: &mut Slow) {
        let is_shared = self.is_shared(family, cell);
        self.give_up_if(Check::Cell, is_shared, slow);
        slow.can_recover = true;
    }

    /// Builds a fast path that walks the first `hops` of a path, and then does `work` where it has got to.
    /// The object is checked apart, so that this stays known after a slow path that recovers.
    pub(super) fn along(
        &mut self,
        path: &Path,
        hops: usize,
        changes: bool,
        work: impl FnOnce(&mut Self, At, &mut Slow),
    ) {
        let (mut at, proof) = match path.root {
            PlaceRoot::Register(register) => (At::Register(register), self.always()),
            PlaceRoot::Property(object, _) => {
                let proof = self.check_object(object);
                let object = self.get(object);
                if changes && path.needs_barrier {
                    self.barrier(object);
                }
                (
                    At::Memory(Slots { region: Region::Fields, base: object, offset: path.offset }),
                    proof,
                )
            }
        };
        self.fast_path(false, |it, slow| {
            slow.proof = proof;
            for (hop, offset) in &path.hops[..hops] {
                let slots = it.hop(at, hop, changes, slow);
                at = At::Memory(Slots { offset: slots.offset + offset, ..slots });
            }
            work(it, at, slow)
        });
    }

    fn barrier(&mut self, object: Value) {
        let machine = self.machine();
        let proof = self.always();
        let is_needed =
            self.load_after(proof, Region::Barrier, I8, machine, abi::MACHINE_HAS_BARRIER);
        self.when(Some(Check::Other), is_needed, |it| {
            it.call_helper("barrier", abi::barrier, Effects::COUNTS, [object, object])
        });
    }

    fn hop(&mut self, at: At, hop: &Hop, changes: bool, slow: &mut Slow) -> Slots {
        let cell = self.cell_at(at, slow);
        match hop {
            Hop::Element { index, stride, layout } => {
                let family = self.family_of(layout);
                let bounds = if let At::Register(array) = at {
                    self.frame().bounds.get(&array)
                } else {
                    None
                };
                let length = match bounds
                    .and_then(|bounds| if changes { bounds.writable } else { Some(bounds.length) })
                {
                    Some(known) => {
                        slow.can_recover |= changes;
                        self.builder.read(known)
                    }
                    None => {
                        if changes {
                            self.check_unshared(family, cell, slow);
                        }
                        self.length_of(family, cell)
                    }
                };
                let index = self.checked_index(*index, length, slow);
                Slots {
                    region: Region::Elements(family),
                    base: self.indexed(cell, index, *stride),
                    offset: abi::CELL_ELEMENTS,
                }
            }
            Hop::Entry(key, _, layout) => {
                let value = self.find(cell, layout, *key, changes, slow);
                self.give_up_if_zero(Check::Bounds, value.base, slow);
                value
            }
            _ => unreachable!("the host's containers are left to shared code"),
        }
    }

    pub(super) fn checked_index(
        &mut self,
        index: Register,
        length: Value,
        slow: &mut Slow,
    ) -> Value {
        let index = self.get(index);
        let is_outside = self.builder.icmp(IntCC::UnsignedGreaterThanOrEqual, index, length);
        self.give_up_if(Check::Bounds, is_outside, slow);
        index
    }

    pub(super) fn load_place(&mut self, path: &Path, result: Register) {
        self.along(path, path.hops.len(), false, |it, at, slow| {
            let values: Vec<_> = match (at, &path.end) {
                (At::Register(source), _) => vec![it.get(source)],
                (At::Memory(Slots { region, base, offset }), PathEnd::Scalars(scalars)) => {
                    let widened = scalars.iter().map(|(inner, scalar)| {
                        let value = it.load_after(
                            slow.proof,
                            region,
                            stored_as(*scalar).0,
                            base,
                            offset + inner,
                        );
                        it.widen(value, *scalar, slow)
                    });
                    widened.collect()
                }
                (At::Memory(slots), _) => it.load_slots(slow.proof, slots, &path.kinds),
            };
            it.copy_to(result, &values);
        });
    }

    fn widen(&mut self, value: Value, scalar: HostScalar, slow: &mut Slow) -> Value {
        match stored_as(scalar) {
            (F64, _) | (I64, true) => value,
            (F32, _) => self.builder.fpromote(F64, value),
            (I64, false) => {
                let is_too_large = self.compare(IntCC::SignedLessThan, value, 0);
                self.give_up_without_proof(is_too_large, slow);
                value
            }
            (_, true) => self.builder.sextend(I64, value),
            (_, false) => self.builder.uextend(I64, value),
        }
    }

    fn narrow(&mut self, value: Value, scalar: HostScalar, slow: &mut Slow) -> Value {
        match stored_as(scalar).0 {
            _ if scalar == HostScalar::Bool => self.compare(IntCC::NotEqual, value, 0),
            F32 => self.builder.fdemote(F32, value),
            F64 | I64 => self.widen(value, scalar, slow),
            narrower => {
                let narrowed = self.builder.ireduce(narrower, value);
                let widened = self.widen(narrowed, scalar, slow);
                let has_changed = self.builder.icmp(IntCC::NotEqual, widened, value);
                self.give_up_without_proof(has_changed, slow);
                narrowed
            }
        }
    }

    pub(super) fn store_place(&mut self, path: &Path, first: Register) {
        if let (PlaceRoot::Register(_), []) = (path.root, &*path.hops) {
            return self.run_shared();
        }
        let hops = path.hops.len() - usize::from(path.ends_at_key);
        self.along(path, hops, true, |it, at, slow| {
            let slots = match (path.hops.get(hops), at) {
                (Some((Hop::Entry(key, _, layout), _)), _) => {
                    let table = it.cell_at(at, slow);
                    it.insert(table, layout, *key, slow).0
                }
                (_, At::Memory(slots)) => slots,
                _ => unreachable!("the place is more than a register"),
            };
            let Slots { region, base, offset } = slots;
            let values = it.get_all(first, path.kinds.len());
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
                let offset = slots.plus(slot).offset;
                it.retain(first.plus(slot), value);
                let old = kind.is_counted().then(|| it.load(region, I64, base, offset));
                it.store(region, value, base, offset);
                if let Some(old) = old {
                    it.release(first.plus(slot), old);
                }
            }
        });
    }

    pub(super) fn length(&mut self, path: &Path, result: Register) {
        let Some(layout) = path.layout() else { return self.run_shared() };
        self.along(path, path.hops.len(), false, |it, at, slow| {
            let length = match at {
                At::Register(array) if let Some(bounds) = it.frame().bounds.get(&array) => {
                    it.builder.read(bounds.length)
                }
                at => {
                    let cell = it.cell_at(at, slow);
                    let family = it.family_of(layout);
                    it.length_of(family, cell)
                }
            };
            it.set(result, length);
        });
    }
}
