//! Where the codec touches the memory of objects and frames.
//!
//! The rest of the codec works on typed values, and this file is what gives it those. It also follows
//! [`Steps`], which go straight between bytes and memory, since a game may take a snapshot in every frame.
#![expect(unsafe_code, reason = "the host's values are reached by their offsets")]

use std::mem::{Discriminant, discriminant};

use bpvm_model::error::{Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::types::{ClassId, SLOT_BYTES, Slot, Type};
use indexmap::IndexMap;

use super::decode::Decoder;
use super::encode::{Encoder, reference_number, tag};
use super::place::{Home, PropertyPlace};
use super::steps::{FrameSteps, StepKind, Steps};
use super::stored::Stored;
use super::wire::{Input, damaged};
use crate::exec::{Machine, Reader, WaitSlots, Writer};
use crate::heap::{CellRef, ObjectRef, ValueMut, ValueRef, retain};
use crate::image::{HostScalar, Opaque, Treatment};

/// One property of one object.
pub(crate) enum Property<'a> {
    Slots(ValueMut<'a>),
    Rust(RustProperty<'a>),
}

/// A property that lies in an object's Rust struct.
#[derive(Clone, Copy)]
pub(crate) struct RustProperty<'a> {
    address: *mut u8,
    place: &'a PropertyPlace,
}

impl PropertyPlace {
    /// The property in a usable object of its class. A change has to come after the write barrier.
    pub fn of(&self, object: ObjectRef) -> Property<'_> {
        assert!(object.class() == self.class && object.is_usable());
        match self.home {
            Home::Slots => {
                // SAFETY: the class has slots of this type at this offset, which own their counts.
                Property::Slots(unsafe { ValueMut::new(object.at(self.offset), &self.ty) })
            }
            _ => Property::Rust(RustProperty { address: object.at(self.offset), place: self }),
        }
    }
}

/// A script's own store lets an `f32` overflow to infinity. For an old value that is a loss.
fn check_fits(scalar: HostScalar, bits: Slot) -> Result<()> {
    let float = f64::from_bits(bits);
    if scalar == HostScalar::F32 && float.is_finite() && (float as f32).is_infinite() {
        return Err(error!(FaultKind::OutOfRange, "{float:e} does not fit in an `f32`"));
    }
    scalar.check(bits)
}

// The address holds the field that the place describes. Whoever borrows a struct cannot reach the VM, so
// nothing borrows it.
impl RustProperty<'_> {
    /// Whether it is only numbers and bools.
    pub fn is_scalars(self) -> bool {
        matches!(self.place.home, Home::Scalars(_))
    }

    /// Whether it is sure to be zero in script form.
    pub fn is_empty(self) -> bool {
        // SAFETY: the accessor is for the field at this address.
        matches!(self.place.home, Home::Host(access) if unsafe { access.is_empty(self.address) })
    }

    /// Converts it to script form. If a number does not fit, the other numbers are still converted.
    pub fn load(self, machine: &mut Machine, target: ValueMut<'_>) -> Result<()> {
        assert!(*target.ty() == self.place.ty);
        // SAFETY: the target is of the field's type, and so has a flat slot for each scalar.
        unsafe {
            match &self.place.home {
                Home::Host(access) => access.load(
                    self.address,
                    Opaque::new(&mut Writer::new(machine, target.slots(), target.ty())),
                ),
                Home::Scalars(scalars) => {
                    let mut outcome = Ok(());
                    for (slot, (offset, scalar)) in scalars.iter().enumerate() {
                        match scalar.load(self.address.offset(*offset as isize)) {
                            Ok(bits) => *target.slots().add(slot) = bits,
                            Err(error) => outcome = outcome.and(Err(error)),
                        }
                    }
                    outcome
                }
                Home::Slots => unreachable!("the property is in a Rust struct"),
            }
        }
    }

    /// Sets it wholly, or not at all. The objects in the value must be rooted.
    pub fn store(self, machine: &mut Machine, value: ValueRef<'_>) -> Result<()> {
        assert!(*value.ty() == self.place.ty);
        // SAFETY: the value is of the field's type, and so has a flat slot for each scalar.
        unsafe {
            match &self.place.home {
                Home::Host(access) => machine.fill_host_field(|machine| {
                    access.store(
                        self.address,
                        Opaque::new(&mut Reader::for_field(machine, value.slots())),
                    )
                }),
                Home::Scalars(scalars) => {
                    let slots = std::slice::from_raw_parts(value.slots(), scalars.len());
                    for ((_, scalar), bits) in scalars.iter().zip(slots) {
                        check_fits(*scalar, *bits)?;
                    }
                    for ((offset, scalar), bits) in scalars.iter().zip(slots) {
                        scalar.store(self.address.offset(*offset as isize), *bits);
                    }
                    Ok(())
                }
                Home::Slots => unreachable!("the property is in a Rust struct"),
            }
        }
    }
}

/// A waiting frame's slots, with the steps for them.
#[derive(Clone, Copy)]
pub(super) struct FrameValues<'a> {
    steps: &'a FrameSteps,
    slots: *mut Slot,
}

impl<'a> FrameValues<'a> {
    /// `None` unless the wait has slots, and the steps are for its function.
    #[inline(always)]
    pub fn new(steps: &'a FrameSteps, slots: &WaitSlots) -> Option<Self> {
        (slots.function() == Some(steps.function) && slots.has_slots())
            .then(|| Self { steps, slots: slots.address() })
    }
}

impl Encoder<'_> {
    /// Writes all of a usable object's properties and stored fields, under a policy that is not sparse.
    #[inline(always)]
    pub(crate) fn whole_object<const IS_HASH: bool>(&mut self, object: ObjectRef) -> Result<()> {
        let entry = self.catalog.class(self.machine.image(), object.class().id);
        let walk =
            |encoder: &mut Self, part: usize| encoder.named_property(object, &entry.places[part]);
        // SAFETY: the steps are for the object's class, and no call is under way to change it.
        unsafe { self.follow_steps::<IS_HASH>(&entry.steps, object.at(0), walk)? };
        for (offset, store) in &entry.stored {
            // SAFETY: the function is for this field, and no call is under way to borrow it.
            unsafe { store(object.at(*offset), Opaque::new(self)) };
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn frame_values<const IS_HASH: bool>(
        &mut self,
        FrameValues { steps, slots }: FrameValues<'_>,
    ) -> Result<()> {
        // SAFETY: the steps and their parts are for these slots, which nothing changes meanwhile.
        unsafe {
            self.follow_steps::<IS_HASH>(&steps.steps, slots.cast(), |encoder, part| {
                let (slot, ty) = &steps.parts[part];
                encoder.value(ValueRef::new(slots.add(*slot), ty))
            })
        }
    }

    /// `walk` writes a part that its step cannot. Unless it is for a digest, the encoder must have no `Naming`.
    ///
    /// # Safety
    /// The steps must be for what lies at `base`, which nothing changes meanwhile.
    #[inline(always)]
    unsafe fn follow_steps<const IS_HASH: bool>(
        &mut self,
        steps: &Steps,
        base: *const u8,
        mut walk: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        debug_assert_eq!(IS_HASH, self.is_hashing());
        // SAFETY: each step's value is of its kind, and the cursor always has room for all steps.
        unsafe {
            let mut cursor = self.output.open(steps.most_bytes);
            for step in &steps.all {
                let at = base.offset(step.offset as isize);
                match step.kind {
                    StepKind::Float => cursor.float::<IS_HASH>(*at.cast()),
                    StepKind::Floats(count) => cursor.floats::<IS_HASH>(at.cast(), count as usize),
                    StepKind::Int => cursor.int(*at.cast()),
                    StepKind::BoolSlot => cursor.flag(*at.cast::<Slot>() != 0),
                    StepKind::RustBool => cursor.flag(*at.cast()),
                    StepKind::Scalar(scalar) => {
                        let bits = scalar.load(at)?;
                        if scalar == HostScalar::F32 {
                            cursor.float::<IS_HASH>(bits)
                        } else {
                            cursor.int(bits as i64)
                        }
                    }
                    StepKind::Object(_) => match ObjectRef::from_slot(*at.cast()) {
                        Some(object) if IS_HASH => {
                            self.output.close(cursor);
                            self.object(Some(object));
                            cursor = self.output.open(steps.most_bytes);
                        }
                        object => {
                            cursor.count(reference_number(object.map(|it| it.index() as usize)))
                        }
                    },
                    StepKind::Text(_) | StepKind::Cell if *at.cast::<Slot>() == 0 => {
                        cursor.count(tag::EMPTY)
                    }
                    StepKind::Text(_) if let Some(mark) = self.mark_of_text(*at.cast()) => {
                        if IS_HASH {
                            cursor.bits(mark)
                        } else {
                            cursor.number(tag::AGAIN as u64 + mark)
                        }
                    }
                    StepKind::Host(access) if access.is_empty(at) => cursor.count(tag::EMPTY),
                    _ => {
                        self.output.close(cursor);
                        walk(self, step.part as usize)?;
                        cursor = self.output.open(steps.most_bytes);
                    }
                }
            }
            self.output.close(cursor);
        }
        Ok(())
    }

    /// What stands for shared text that has been written before.
    #[inline(always)]
    fn mark_of_text(&mut self, text: Slot) -> Option<u64> {
        if self.last_text.0 != text {
            self.last_text = (text, self.shared.get(&text)?.1);
        }
        Some(self.last_text.1)
    }
}

impl Decoder<'_> {
    /// Reads all that was written for a class under a policy that is not sparse, into an object that has just been made for this class.
    #[inline(always)]
    pub(crate) fn whole_object(&mut self, class: usize, object: ObjectRef) -> Result<()> {
        let found =
            self.matching.classes[class].as_ref().filter(|found| found.class == object.class());
        let found = found.expect("the object has been made for this class");
        let walk = |decoder: &mut Self, part| decoder.member(class, part, Some(object));
        // SAFETY: the steps are for the object's class, and nothing has been put into it.
        unsafe { self.follow_steps(&found.steps, object.at(0), walk)? };
        self.revive_fields(found, object)
    }

    /// Reads only the fields that are declared `stored`, into such an object.
    pub(super) fn stored_fields(&mut self, class: usize, object: ObjectRef) -> Result<()> {
        let found = self.matching.classes[class]
            .as_ref()
            .filter(|found| found.class == object.class() && object.is_usable());
        self.revive_fields(found.expect("the object has been made for this class"), object)
    }

    /// The object must be usable, and of the class that has been found.
    #[inline(always)]
    fn revive_fields(&mut self, found: &super::ClassMatch, object: ObjectRef) -> Result<()> {
        for field in &found.stored {
            let Some((field, revive)) = field else {
                self.input.skip_field()?;
                continue;
            };
            // SAFETY: the function is for this field of the object's class.
            let outcome = unsafe { revive(object.at(field.offset as i32), Opaque::new(self)) };
            outcome.map_err(|error| error.about(format_args!("`{}`", field.name)))?;
        }
        Ok(())
    }

    /// Reads the values of a frame that has just been made. `read_part` reads those that no step can.
    #[inline(always)]
    pub(super) fn frame_values(
        &mut self,
        FrameValues { steps, slots }: FrameValues<'_>,
        read_part: impl Fn(&mut Self, usize, ValueMut<'_>) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the steps and their parts are for these slots, which are still zero.
        unsafe {
            self.follow_steps(&steps.steps, slots.cast(), |decoder, part| {
                let (slot, ty) = &steps.parts[part];
                read_part(decoder, part, ValueMut::new(slots.add(*slot), ty))
            })
        }
    }

    /// `walk` reads a part that its step cannot.
    ///
    /// # Safety
    /// The steps must be for what lies at `base`. That must be new: its counted slots zero, and its Rust
    /// fields borrowed by nothing.
    #[inline(always)]
    unsafe fn follow_steps(
        &mut self,
        steps: &Steps,
        base: *mut u8,
        mut walk: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        // A copy, which the optimiser can keep in registers.
        let mut input = self.input;
        // SAFETY: each step's place is of its kind, and is given only a value that is valid for it.
        unsafe {
            for step in &steps.all {
                let at = base.offset(step.offset as isize);
                let before = input.position();
                match step.kind {
                    StepKind::Float => *at.cast() = input.bits()?,
                    StepKind::Floats(count) => {
                        let (floats, _) = input.take(count as usize * SLOT_BYTES)?.as_chunks();
                        let slots = std::slice::from_raw_parts_mut(at.cast(), floats.len());
                        for (slot, bytes) in slots.iter_mut().zip(floats) {
                            *slot = u64::from_le_bytes(*bytes);
                        }
                    }
                    StepKind::Int => *at.cast() = input.int()?,
                    StepKind::BoolSlot => *at.cast() = Slot::from(input.flag()?),
                    StepKind::RustBool => *at.cast() = input.flag()?,
                    StepKind::Scalar(scalar) => {
                        let bits = if scalar == HostScalar::F32 {
                            input.bits()?
                        } else {
                            input.int()? as Slot
                        };
                        scalar.check(bits).map_err(|_| damaged("a number is too large"))?;
                        scalar.store(at, bits);
                    }
                    StepKind::Object(class)
                        if let Some(slot) = self.object_of(&mut input, class) =>
                    {
                        *at.cast() = slot;
                    }
                    StepKind::Text(_) | StepKind::Cell if input.skip_zero() => {}
                    StepKind::Text(kind) if let Some(text) = self.text_again(&mut input, kind) => {
                        *at.cast() = retain(text);
                    }
                    StepKind::Host(access) if access.is_empty(at) && input.skip_zero() => {}
                    _ => {
                        self.input.seek(before);
                        walk(self, step.part as usize)?;
                        input.seek(self.input.position());
                    }
                }
            }
        }
        self.input.seek(input.position());
        Ok(())
    }

    /// Reads `none`, or a reference to an object that is sure to be of this class.
    #[inline(always)]
    fn object_of(&self, input: &mut Input<'_>, class: ClassId) -> Option<Slot> {
        let number = input.narrow::<usize>().ok()?;
        if number % 2 == 0 {
            return (number == 0).then_some(0);
        }
        let object = (*self.objects.get(number / 2)?)?;
        object.class().is_surely_a(class).then(|| object.to_slot())
    }

    /// Reads a reference to text that has been read before, as this type.
    #[inline(always)]
    fn text_again(&mut self, input: &mut Input<'_>, kind: Discriminant<Type>) -> Option<Slot> {
        let position = input.narrow::<usize>().ok()?.checked_sub(tag::AGAIN)?;
        if self.last_text.is_none_or(|(last, ..)| last != position) {
            let text = self.shared.get(&position)?.first()?.get();
            self.last_text = Some((position, discriminant(text.ty()), text.bits()));
        }
        self.last_text.filter(|(_, known, _)| *known == kind).map(|(.., text)| text)
    }
}

/// Every cell in the code's constants, with its type. A value that shares one does so again after a
/// restore, so that the heap is as large as it was. It is good until scripts are next loaded.
#[derive(Default)]
pub(crate) struct ConstantCells(IndexMap<Slot, Type, foldhash::fast::RandomState>);

impl ConstantCells {
    /// Files refer to a cell by its position here, so the order must never change.
    pub fn of(machine: &Machine) -> Self {
        let registry = &machine.image().registry;
        let mut cells: IndexMap<_, _, _> =
            machine.edition.constants.iter().map(|it| (it.bits(), it.ty().clone())).collect();
        let mut next = 0;
        while let Some((slot, ty)) = cells.get_index(next).map(|(slot, ty)| (*slot, ty.clone())) {
            next += 1;
            // SAFETY: the code holds a count of each constant, and that one of its parts.
            let Some(cell) = (unsafe { CellRef::from_slot(slot) }) else { continue };
            let (rows, first, parts) = match &ty {
                Type::Array(element) => (cell.length(), 0, vec![&**element]),
                Type::Set(element) => (cell.as_table().positions(), 1, vec![&**element]),
                Type::Map(entry) => (cell.as_table().positions(), 1, vec![&entry.0, &entry.1]),
                _ => continue,
            };
            let leaves = (first..).zip(parts.into_iter().flat_map(|ty| registry.leaves(ty)));
            for (offset, leaf) in leaves.filter(|(_, leaf)| leaf.is_counted()) {
                // SAFETY: each row has these slots, after a table's hash.
                cells.extend(
                    (0..rows).map(|row| (unsafe { *cell.element(row).add(offset) }, leaf.clone())),
                );
            }
        }
        Self(cells)
    }

    pub(super) fn index_of(&self, cell: Slot) -> Option<usize> {
        self.0.get_index_of(&cell)
    }

    pub(super) fn get(&self, index: usize) -> Option<ValueRef<'_>> {
        // SAFETY: the slot is a cell of this type, which the code keeps and never changes.
        self.0.get_index(index).map(|(slot, ty)| unsafe { ValueRef::new(slot, ty) })
    }
}

impl Treatment {
    /// For a field of this type.
    pub fn stored<T: Stored>() -> Self {
        // SAFETY: whoever calls these gives the address of a `T`, and an encoder or a decoder.
        // Neither an encoder nor a decoder gives a way to the object.
        unsafe {
            Self::Stored(
                |at, encoder| encoder.get::<Encoder<'_>>().field(&*at.cast::<T>()),
                |at, decoder| decoder.get::<Decoder<'_>>().field(&mut *at.cast::<T>()),
            )
        }
    }
}
