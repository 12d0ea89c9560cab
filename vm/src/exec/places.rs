//! Walking a path to read, write or measure what is at its end.
//!
//! One instruction walks a whole path, so no pointer into an object or a container ever rests in a
//! register. The host's paths come through here too.
#![expect(unsafe_code, reason = "slots are untagged, and the verifier is what says what they hold")]

use bpvm_model::bytecode::{Place, PlaceRoot};
use bpvm_model::error::{Error, ErrorKind, Result, error, guarded};
use bpvm_model::fault::FaultKind;
use bpvm_model::registry::Storage;
use bpvm_model::types::{Slot, SlotKind, Type};
use smallvec::{SmallVec, smallvec};

use super::Machine;
use super::frame::Registers;
use super::host::{HostEntry, Reader, Writer};
use super::segments::{ACCESSOR_VALUE, SEGMENT_OBJECT, Segment};
use crate::heap::{
    CellRef, Mutator, ObjectRef, TableRef, ValueMut, ValueRef, checked_index, find_entry,
    insert_entry, length_of, unshare, unshare_table,
};
use crate::image::{Hop, HostAccess, HostForm, HostScalar, Opaque, Path, PathEnd};

/// Why a path is walked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    /// Every container on the way is made unshared.
    Change,
}

// Each of these takes a linked path, and registers that hold its operands and root its object or
// container. That is why they are unsafe.
impl Machine {
    /// The address at the end of a path's first `hops` hops.
    #[inline]
    pub(super) unsafe fn walk(
        &mut self,
        path: &Path,
        hops: usize,
        registers: Registers,
        intent: Access,
    ) -> Result<*mut u8> {
        // SAFETY: the registers hold the path's operands, and root its object or container. Each
        // hop leads to a value of the next hop's type.
        unsafe {
            let mut address: *mut u8 = match path.root {
                PlaceRoot::Register(register) => {
                    registers.at(register).byte_offset(path.offset as isize).cast()
                }
                PlaceRoot::Property(object, property) => {
                    let name = &self.linked_image().registry[property].field.info.name;
                    let object = self.usable(*registers.at(object), name)?;
                    if intent == Access::Change && path.needs_barrier {
                        self.before_change(object);
                    }
                    object.at(path.offset)
                }
            };
            for (hop, offset) in &path.hops[..hops] {
                address = self.hop(hop, address, registers, intent)?.offset(*offset as isize);
            }
            Ok(address)
        }
    }

    #[inline]
    unsafe fn hop(
        &mut self,
        hop: &Hop,
        address: *mut u8,
        registers: Registers,
        intent: Access,
    ) -> Result<*mut u8> {
        let place = address.cast::<Slot>();
        // SAFETY: `address` holds the hop's container, in script or host form as the hop says.
        unsafe {
            match hop {
                Hop::Element { index, .. } => {
                    let index = checked_index(*registers.at(*index), length_of(*place))?;
                    let mut cell = CellRef::from_slot(*place).unwrap_unchecked();
                    if intent == Access::Change && !self.before_element_changes(cell, index) {
                        cell = unshare(self, place, cell.layout(), 0)?;
                    }
                    Ok(cell.element(index).cast())
                }
                Hop::Entry(key, key_type, layout) => {
                    if intent == Access::Change && *place != 0 {
                        unshare_table(self, place, *layout, 0)?;
                    }
                    match find_entry(self, *place, registers.at(*key))?
                        .zip(TableRef::from_slot(*place))
                    {
                        Some((position, cell)) => Ok(cell.value_at(position).cast()),
                        None => Err(self.missing_key(registers.at(*key), key_type)),
                    }
                }
                Hop::Converted => Ok(self.call.converted.cast()),
                Hop::HostElement(index, list) => Ok(list.element_at(
                    address,
                    checked_index(*registers.at(*index), list.length(address))?,
                )),
                Hop::HostEntry(key, key_type, map) => {
                    let found =
                        map.find(address, Opaque::new(&mut Reader::new(self, registers.at(*key))))?;
                    found.ok_or_else(|| self.missing_key(registers.at(*key), key_type))
                }
            }
        }
    }

    #[cold]
    unsafe fn missing_key(&mut self, key: *const Slot, ty: &Type) -> Error {
        // SAFETY: the caller gives a value of this type.
        let key = unsafe { self.describe(ValueRef::new(key, ty)) };
        error!(FaultKind::MissingKey, "the map has no key {key}")
    }

    /// Does `work` on a path. If that has a conversion, the host's value is copied first, and after a change stored back.
    #[inline(always)]
    pub(super) unsafe fn along<T>(
        &mut self,
        path: &Path,
        registers: Registers,
        intent: Access,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        match path.conversion {
            None => work(self),
            // SAFETY: the path is linked, and the registers hold its operands.
            Some(_) => unsafe { self.in_converted_copy(path, registers, intent, work) },
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn in_converted_copy<T>(
        &mut self,
        path: &Path,
        registers: Registers,
        intent: Access,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let Some(conversion) = &path.conversion else { return work(self) };
        // SAFETY: the hops lead to a host value of this type. No script runs meanwhile, so it stays where it is, and
        // the writer pins the objects in the copy.
        self.with_value(&conversion.ty, |machine, copy, _| unsafe {
            let address = machine.walk(path, conversion.hops, registers, intent)?;
            let loaded = conversion
                .access
                .load(address, Opaque::new(&mut Writer::new(machine, copy, &conversion.ty)));
            loaded.map_err(|error| machine.about_property(path, error))?;
            machine.call.converted = copy;
            let outcome = work(machine)?;
            if intent == Access::Change {
                let stored = machine.fill_host_field(|machine| {
                    conversion
                        .access
                        .store(address, Opaque::new(&mut Reader::for_field(machine, copy)))
                });
                stored.map_err(|error| machine.about_property(path, error))?;
            }
            Ok(outcome)
        })
    }

    /// `result` must be slots of the path's type that own their counts.
    #[inline]
    pub(crate) unsafe fn load(
        &mut self,
        path: &Path,
        registers: Registers,
        result: *mut Slot,
    ) -> Result<()> {
        // SAFETY: the caller has given a linked path, with its operands and its values.
        unsafe {
            self.along(
                path,
                registers,
                Access::Read,
                #[inline(always)]
                |machine| machine.load_at_end(path, registers, result),
            )
        }
    }

    #[inline(always)]
    unsafe fn load_at_end(
        &mut self,
        path: &Path,
        registers: Registers,
        result: *mut Slot,
    ) -> Result<()> {
        // SAFETY: the registers hold the path's operands, the path says how its end is stored, and
        // the result is slots of that type.
        unsafe {
            let address = self.walk(path, path.hops.len(), registers, Access::Read)?;
            let outcome = match &path.end {
                PathEnd::Slots => {
                    self.heap.assign(result, address.cast(), &path.kinds);
                    Ok(())
                }
                PathEnd::Host(access) => self.load_host(*access, address, &path.ty, result),
                PathEnd::Scalars(scalars) => {
                    let load = |(offset, scalar): &(i32, HostScalar)| {
                        scalar.load(address.offset(*offset as isize))
                    };
                    let value = scalars.iter().map(load).collect::<Result<SmallVec<[Slot; 8]>>>();
                    value.map(|value| result.copy_from(value.as_ptr(), value.len()))
                }
            };
            outcome.map_err(|error| self.about_property(path, error))
        }
    }

    /// Converts a host value on the side, so that a fault halfway leaves the result as it was.
    pub(super) unsafe fn load_host(
        &mut self,
        access: &dyn HostAccess,
        address: *const u8,
        ty: &Type,
        result: *mut Slot,
    ) -> Result<()> {
        // SAFETY: the caller gives the host type behind `access`, and slots of type `ty`.
        self.with_value(ty, |machine, value, kinds| unsafe {
            access.load(address, Opaque::new(&mut Writer::new(machine, value, ty)))?;
            machine.heap.assign(result, value, kinds);
            Ok(())
        })
    }

    /// Lends zeroed slots for one value, and releases what is left in them. Nothing roots them.
    pub(super) fn with_value<T>(
        &mut self,
        ty: &Type,
        body: impl FnOnce(&mut Self, *mut Slot, &[SlotKind]) -> Result<T>,
    ) -> Result<T> {
        let kinds: SmallVec<[SlotKind; 16]> = self.image().registry.slot_kinds(ty).collect();
        let mut value: SmallVec<[Slot; 8]> = smallvec![0; kinds.len()];
        let slots = value.as_mut_ptr();
        let outcome = guarded(|| body(self, slots, &kinds));
        // SAFETY: the slots own whatever was put into them.
        unsafe { self.heap.clear(slots, &kinds) };
        outcome
    }

    /// `value` must be rooted slots of the path's type.
    #[inline]
    pub(crate) unsafe fn store(
        &mut self,
        path: &Path,
        registers: Registers,
        value: *const Slot,
    ) -> Result<()> {
        // SAFETY: the caller has given a linked path, with its operands and its values.
        unsafe {
            self.along(
                path,
                registers,
                Access::Change,
                #[inline(always)]
                |machine| machine.store_at_end(path, registers, value),
            )
        }
    }

    #[inline(always)]
    unsafe fn store_at_end(
        &mut self,
        path: &Path,
        registers: Registers,
        value: *const Slot,
    ) -> Result<()> {
        let hops = path.hops.len() - usize::from(path.ends_at_key);
        // SAFETY: the registers hold the path's operands, the path says how its end is stored, and
        // the value is rooted and of that type.
        unsafe {
            let address = self.walk(path, hops, registers, Access::Change)?;
            let outcome = match (path.hops.get(hops), &path.end) {
                (Some((Hop::Entry(key, _, layout), _)), _) => {
                    let (place, _) =
                        insert_entry(self, address.cast(), *layout, registers.at(*key))?;
                    self.heap.assign(place, value, &path.kinds);
                    Ok(())
                }
                (Some((Hop::HostEntry(key, _, map), _)), _) => self.fill_host_field(|machine| {
                    map.insert(
                        address,
                        Opaque::new(&mut HostEntry::new(machine, registers.at(*key), value)),
                    )
                    .map(drop)
                }),
                (_, PathEnd::Slots) => {
                    self.heap.assign(address.cast(), value, &path.kinds);
                    Ok(())
                }
                (_, PathEnd::Host(access)) => self.fill_host_field(|machine| {
                    access.store(address, Opaque::new(&mut Reader::for_field(machine, value)))
                }),
                (_, PathEnd::Scalars(scalars)) => {
                    let parts =
                        || scalars.iter().enumerate().map(|(slot, part)| (part, *value.add(slot)));
                    parts().try_for_each(|((_, scalar), bits)| scalar.check(bits)).map(|()| {
                        for ((offset, scalar), bits) in parts() {
                            scalar.store(address.offset(*offset as isize), bits);
                        }
                    })
                }
            };
            outcome.map_err(|error| self.about_property(path, error))
        }
    }

    /// Counts what `fill` copies into a Rust property towards the heap.
    pub(crate) fn fill_host_field<T>(
        &mut self,
        fill: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.copies.bytes = 0;
        fill(self).inspect(|_| self.add_host_bytes(self.copies.bytes))
    }

    pub(crate) unsafe fn length(&mut self, path: &Path, registers: Registers) -> Result<usize> {
        // SAFETY: the caller has given a linked path, with its operands and its values.
        unsafe {
            self.along(
                path,
                registers,
                Access::Read,
                #[inline(always)]
                |machine| machine.length_at_end(path, registers),
            )
        }
    }

    #[inline(always)]
    unsafe fn length_at_end(&mut self, path: &Path, registers: Registers) -> Result<usize> {
        // SAFETY: the registers hold the path's operands, and the verifier has seen a container at
        // its end.
        unsafe {
            let address = self.walk(path, path.hops.len(), registers, Access::Read)?;
            let PathEnd::Host(access) = path.end else { return Ok(length_of(*address.cast())) };
            Ok(match access.form() {
                HostForm::Map(map) => map.length(address),
                form if let Some(list) = form.list() => list.length(address),
                _ => self.with_value(&path.ty, |machine, copy, _| {
                    machine.load_host(access, address, &path.ty, copy).map(|()| length_of(*copy))
                })?,
            })
        }
    }

    /// Names the host's field in an error from converting to or from it.
    #[cold]
    pub(super) fn about_property(&self, path: &Path, error: Error) -> Error {
        match path.root {
            PlaceRoot::Property(_, property) => {
                error.about(format_args!("`{}`", self.image().registry[property].field.info.name))
            }
            PlaceRoot::Register(_) => error,
        }
    }
}

impl Machine {
    /// The object in a slot, or the fault for using its `member`.
    ///
    /// # Safety
    /// As for [`ObjectRef::from_slot`].
    #[inline]
    pub(crate) unsafe fn usable(&self, slot: Slot, member: &str) -> Result<ObjectRef> {
        // SAFETY: the slot is a reference, and whoever holds it roots its object.
        match unsafe { ObjectRef::from_slot(slot) } {
            Some(object) if object.is_usable() => Ok(object),
            other => Err(self.unusable(other, member)),
        }
    }
}

impl Machine {
    /// Reads the end of a segment of a rooted object into `value`, or writes it from there. After a change, an
    /// accessor's setter is called.
    pub(super) fn walk_segment(
        &mut self,
        object: ObjectRef,
        segment: &Segment,
        intent: Access,
        value: ValueMut<'_>,
    ) -> Result<()> {
        assert!(value.ty() == segment.ty());
        let image = self.linked_image();
        let property = &image.registry[segment.property()];
        if !object.class().is_a(image.class(property.owner)) {
            let name = self.population.objects.name(object);
            let owner = image.class(property.owner).name();
            return Err(error!(
                ErrorKind::WrongClass,
                "{name} has no `{owner}.{}`", property.field.info.name
            ));
        }
        let (root, getter, setter) = match property.storage {
            Storage::Accessor { getter, setter } => {
                (PlaceRoot::Register(ACCESSOR_VALUE), Some(getter), setter)
            }
            _ => (PlaceRoot::Property(SEGMENT_OBJECT, segment.property()), None, None),
        };
        let path = segment.path.get_or_init(|| {
            Path::link(
                &image,
                &mut self.heap.layouts,
                &Place { root, steps: segment.steps.as_slice().into() },
                &property.field.ty,
            )
        });
        let mut slots: SmallVec<[Slot; 8]> = smallvec![0; segment.kinds.len()];
        let registers = Registers(slots.as_mut_ptr());
        // SAFETY: each register is written as the type that the path takes it for, and released
        // at the end. The object and the accessor's value are the getter's and the setter's buffer.
        unsafe {
            *registers.at(SEGMENT_OBJECT) = object.to_slot();
            let outcome = guarded(|| {
                for (register, ty, value) in &segment.operands {
                    Writer::new(self, registers.at(*register), ty).value(ty, value)?;
                }
                if let Some(getter) = getter {
                    self.usable(object.to_slot(), &property.field.info.name)?;
                    self.enter(image.function(getter), registers.0)?;
                    // Reading the value pins the objects in it.
                    if image.registry.is_traced(&property.field.ty) {
                        Reader::new(self, registers.at(ACCESSOR_VALUE))
                            .value(&property.field.ty)?;
                    }
                }
                match intent {
                    Access::Read => self.load(path, registers, value.slots())?,
                    Access::Change => self.store(path, registers, value.slots())?,
                }
                setter
                    .filter(|_| intent == Access::Change)
                    .map_or(Ok(()), |setter| self.enter(image.function(setter), registers.0))
            });
            self.heap.clear(registers.0, &segment.kinds);
            outcome
        }
    }

    /// Lends a zeroed value, and releases what is left in it. Nothing roots it.
    pub(crate) fn with_scratch<T>(
        &mut self,
        ty: &Type,
        body: impl FnOnce(&mut Self, ValueMut<'_>) -> Result<T>,
    ) -> Result<T> {
        // SAFETY: the slots are zeroes for this type, and are released only after the body.
        self.with_value(ty, |machine, slots, _| body(machine, unsafe { ValueMut::new(slots, ty) }))
    }
}
