//! Reading values into the types that a program has now.

use std::fmt;
use std::mem::Discriminant;
use std::sync::Arc;

use bpvm_model::error::{Result, error, guarded};
use bpvm_model::fault::FaultKind;
use bpvm_model::handle::{Class, ObjectKey};
use bpvm_model::types::{ClassId, Slot, SlotKind, Type};
use bpvm_platform::with_stack;
use foldhash::{HashMap, HashSet};
use smallvec::{SmallVec, smallvec};

use super::Purpose;
use super::matching::Matching;
use super::mismatch::{MismatchKind, Mismatches};
use super::numbering::{Key, Numbering};
use super::place::{Home, Place};
use super::schema::{Member, Role, Shape};
use super::snapshot::ConstantCells;
use super::wire::{Input, damaged, require};
use crate::exec::{Machine, Reader, WaitId, Writer};
use crate::heap::ObjectRef;
use crate::image::{HostAccess, HostScalar, LinkedClass, Opaque};

const STEPS_PER_MISMATCH: usize = 200;

/// Room for one value, which owns its counts.
pub(super) type Scratch = SmallVec<[Slot; 8]>;

pub(super) enum Reference {
    None,
    Entry(usize),
    Stale(Key),
}

impl Reference {
    #[inline(always)]
    pub fn read(input: &mut Input<'_>, entries: usize, stale: &[Key]) -> Result<Self> {
        let number: usize = input.narrow()?;
        if number % 2 == 1 && number / 2 < entries {
            return Ok(Self::Entry(number / 2));
        }
        if number == 0 {
            return Ok(Self::None);
        }
        let key = stale.get((number - 1) / 2).filter(|_| number.is_multiple_of(2));
        key.map(|key| Self::Stale(*key)).ok_or_else(|| damaged("a reference leads nowhere"))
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

/// Reads a VM's state.
pub struct Decoder<'a> {
    pub(super) machine: &'a mut Machine,
    pub(super) matching: &'a Matching,
    pub(super) input: Input<'a>,
    /// What each index refers to. All are rooted, or the collector is suspended.
    pub(super) objects: Vec<Option<ObjectRef>>,
    /// The indices of a save game's components that the scripts no longer have.
    pub(super) removed_components: HashSet<usize>,
    pub(super) stale_objects: &'a [Key],
    pub(super) waits: Option<&'a Numbering>,
    pub(super) constants: Arc<ConstantCells>,
    /// By position, each type that a shared cell has been read as, with a count of the result.
    pub(super) shared: HashMap<usize, SmallVec<[(Type, Slot); 1]>>,
    /// The text that was last found there, since a class's objects often share their defaults.
    pub(super) last_text: Option<(usize, Discriminant<Type>, Slot)>,
    defaults: HashMap<Type, Scratch>,
    /// The type or function, and its member, that a mismatch would be about.
    pub(super) subject: [&'a str; 2],
    pub(super) mismatches: &'a mut Mismatches,
    /// Within a stored field, and within delegates.
    pub(super) depth: usize,
}

impl Drop for Decoder<'_> {
    fn drop(&mut self) {
        // SAFETY: both tables own their counts.
        unsafe {
            self.shared.values().flatten().for_each(|(_, slot)| self.machine.heap.release(*slot));
            self.defaults
                .iter_mut()
                .for_each(|(ty, value)| self.machine.clear_value(value.as_mut_ptr(), ty));
        }
    }
}

impl<'a> Decoder<'a> {
    pub(super) fn new(
        machine: &'a mut Machine,
        matching: &'a Matching,
        input: Input<'a>,
        mismatches: &'a mut Mismatches,
    ) -> Self {
        let (objects, constants, shared, defaults, subject) = Default::default();
        let (stale_objects, waits, depth) = (&[][..], None, 0);
        Self {
            machine,
            matching,
            input,
            objects,
            removed_components: HashSet::default(),
            stale_objects,
            waits,
            constants,
            shared,
            last_text: None,
            defaults,
            subject,
            mismatches,
            depth,
        }
    }

    /// Notes that a value does not fit. Gives false, as the readers do then.
    #[cold]
    pub(super) fn mismatch(&mut self, problem: impl fmt::Display) -> Result<bool> {
        let [owner, member] = self.subject;
        self.mismatches.add(
            MismatchKind::Value,
            format_args!("{owner:.150}.{member:.150}"),
            problem,
        );
        // A snapshot has to fit, and no budget of steps would end its reading.
        if self.matching.purpose == Purpose::Snapshot {
            return Err(self.mismatches.as_error());
        }
        self.machine.charge(STEPS_PER_MISMATCH).map(|()| false)
    }

    #[inline(always)]
    pub(super) fn object_reference(&mut self) -> Result<Reference> {
        Reference::read(&mut self.input, self.objects.len(), self.stale_objects)
    }

    #[inline(always)]
    pub(super) fn any_object(&mut self) -> Result<Option<ObjectRef>> {
        Ok(if let Reference::Entry(index) = self.object_reference()? {
            self.objects[index]
        } else {
            None
        })
    }

    #[inline(always)]
    pub(super) fn handle(&mut self) -> Result<ObjectKey> {
        let (index, generation) = match self.object_reference()? {
            Reference::Entry(index) if let Some(object) = self.objects[index] => {
                return Ok(self.machine.key_of(object));
            }
            Reference::Stale(key) => key,
            _ => (0, 0),
        };
        Ok(ObjectKey { vm: self.machine.id, index, generation })
    }

    pub(super) fn class_handle(&mut self) -> Result<Class> {
        let number = self.input.optional(self.matching.classes.len())?;
        let (found, registry) = (
            number.and_then(|it| self.matching.classes[it].as_ref()),
            &self.machine.image.registry,
        );
        Ok(found.map_or_else(|| registry.removed_class(), |it| registry.class_handle(it.class.id)))
    }

    #[inline(always)]
    pub(super) fn wait(&mut self) -> Result<WaitId> {
        let (generations, stale) =
            self.waits.map(|it| (&it.generations[..], &it.stale[..])).unwrap_or_default();
        Ok(match Reference::read(&mut self.input, generations.len(), stale)? {
            Reference::Entry(index) if generations[index] != 0 => {
                WaitId::of((index as u32, generations[index]))
            }
            Reference::Stale(key) => WaitId::of(key),
            _ => WaitId::default(),
        })
    }

    /// Lends zeroed room for a value, and releases what is left in it.
    pub(super) fn with_scratch<T>(
        &mut self,
        ty: &Type,
        body: impl FnOnce(&mut Self, *mut Slot) -> Result<T>,
    ) -> Result<T> {
        let mut scratch: Scratch = smallvec![0; self.machine.image.registry.width(ty)];
        let slots = scratch.as_mut_ptr();
        let outcome = guarded(|| body(self, slots));
        // SAFETY: the body may only put a value of this type there.
        unsafe { self.machine.clear_value(slots, ty) };
        outcome
    }

    /// # Safety
    /// `slots` must hold a value of this type, or zeroes, and own its counts.
    pub(super) unsafe fn reset(&mut self, slots: *mut Slot, ty: &Type) -> Result<()> {
        // SAFETY: the caller's promise; a default is made for its type, and holds no objects.
        unsafe {
            if !matches!(ty, Type::Struct(_) | Type::Enum(_)) {
                return Ok(self.machine.clear_value(slots, ty));
            }
            let kinds: SmallVec<[SlotKind; 16]> =
                self.machine.image.registry.slot_kinds(ty).collect();
            if !self.defaults.contains_key(ty) {
                let default = self.defaults.entry(ty.clone()).or_insert(smallvec![0; kinds.len()]);
                Writer::new(self.machine, default.as_mut_ptr(), ty).default(ty)?;
            }
            Ok(self.machine.heap.assign(slots, self.defaults[ty].as_ptr(), &kinds))
        }
    }

    /// Reads a value over the one in `slots`. If it does not fit, that one stays and this is false.
    ///
    /// # Safety
    /// As for [`reset`](Self::reset). If they are an object's, it must have passed the barrier.
    pub(super) unsafe fn value(
        &mut self,
        shape: &'a Shape,
        ty: &Type,
        slots: *mut Slot,
    ) -> Result<bool> {
        let (matching, image) = (self.matching, self.machine.image());
        let bits = match (shape, ty) {
            (Shape::Float, Type::Float) => self.input.bits()?,
            (Shape::Int, Type::Int) => self.input.int()? as Slot,
            (Shape::Bool, Type::Bool) => self.input.flag()?.into(),
            (Shape::Int, Type::Float) => self.int_as_float()?.to_bits(),
            _ if !matching.converts(shape, ty) => {
                self.skip(shape)?;
                let (old, new) = (matching.schema.spell(shape), image.registry.type_name(ty));
                return self.mismatch(format_args!("`{old}` cannot become `{new}`"));
            }
            (Shape::Task, _) => self.wait()?.0,
            (Shape::Enum(number), _) => {
                let old = self.input.int()?;
                match matching.enums[*number].as_ref().and_then(|it| it.entries.get(&old)) {
                    Some((_, Some(new))) => *new as Slot,
                    Some((name, None)) => {
                        return self
                            .mismatch(format_args!("there is no entry `{name:.100}` any more"));
                    }
                    // A wait may keep a register that has no value yet.
                    None => return require(old == 0, "an enum has no such entry").map(|()| true),
                }
            }
            (Shape::Struct(number), _) => {
                // SAFETY: the caller's promise.
                return with_stack(|| unsafe { self.fields(*number, slots) });
            }
            (_, &(Type::Object(wanted) | Type::Weak(wanted))) => {
                let is_weak = matches!(ty, Type::Weak(_));
                match self.object_reference()? {
                    Reference::Entry(index) => match self.objects[index] {
                        Some(object) if !object.class().is_a(image.class(wanted)) => {
                            return self.wrong_class(&object.class(), wanted);
                        }
                        Some(object) if is_weak => self.machine.weaken(object),
                        None if self.removed_components.contains(&index) => {
                            return self.mismatch("the component that it refers to is gone");
                        }
                        // Why any other object is missing has been said already.
                        object => object.map_or(0, ObjectRef::to_slot),
                    },
                    Reference::Stale((index, generation)) if is_weak => {
                        ObjectKey { vm: self.machine.id, index, generation }.to_weak()
                    }
                    _ => 0,
                }
            }
            (_, &Type::Class(wanted)) => match self.input.optional(matching.classes.len())? {
                None => 0,
                Some(number) => match &matching.classes[number] {
                    Some(it) if it.class.is_a(image.class(wanted)) => it.class.to_slot(),
                    Some(it) => return self.wrong_class(&it.class, wanted),
                    None => {
                        let name = &matching.schema.classes[number].label.name;
                        return self
                            .mismatch(format_args!("there is no class `{name:.100}` any more"));
                    }
                },
            },
            _ => {
                return self.cell(shape, ty).map(|cell| {
                    // SAFETY: the caller's promise; what is left are the counted types.
                    cell.map(|it| unsafe { self.machine.heap.replace(slots, it) }).is_some()
                });
            }
        };
        // SAFETY: the type fills one slot that is not counted, and the bits are valid for it.
        unsafe { *slots = bits };
        Ok(true)
    }

    fn int_as_float(&mut self) -> Result<f64> {
        let int = self.input.int()?;
        if int as f64 as i128 != i128::from(int) {
            self.mismatch("the `int` has more digits than a `float` holds, and was rounded")?;
        }
        Ok(int as f64)
    }

    /// Passes over a value whose member is still there, but cannot take it.
    #[cold]
    fn skip_stranded(&mut self, shape: &Shape) -> Result<()> {
        self.skip(shape)?;
        let old = self.matching.schema.spell(shape);
        self.mismatch(format_args!("it has changed so that it cannot take its saved `{old}`"))
            .map(drop)
    }

    fn wrong_class(&mut self, class: &LinkedClass, wanted: ClassId) -> Result<bool> {
        let wanted = self.machine.image().class(wanted).name();
        self.mismatch(format_args!("`{}` is not a `{wanted}`", class.name()))
    }

    unsafe fn fields(&mut self, number: usize, slots: *mut Slot) -> Result<bool> {
        let (old, outer) = (&self.matching.schema.structs[number], self.subject);
        let found = self.matching.structs[number].iter();
        let targets = found.flat_map(|it| it.fields.iter().zip(&it.is_stranded));
        for (field, (target, is_stranded)) in old.fields.iter().zip(targets) {
            self.subject = [&old.label.name, &field.label.name];
            match target {
                Some((offset, ty)) => {
                    // SAFETY: the matching is for this struct, so the field lies there.
                    _ = unsafe { self.value(&field.shape, ty, slots.add(*offset))? }
                }
                None if *is_stranded => self.skip_stranded(&field.shape)?,
                None => self.skip(&field.shape)?,
            }
        }
        self.subject = outer;
        self.input.take(old.fields.is_empty().into()).map(|_| true)
    }

    pub(super) fn skip_all(&mut self, members: &[Member]) -> Result<()> {
        members.iter().try_for_each(|member| self.skip(&member.shape))
    }

    /// Passes over a value, and checks that it is well formed.
    pub(super) fn skip(&mut self, shape: &Shape) -> Result<()> {
        let schema = &*self.matching.schema;
        match shape {
            Shape::Bool => self.input.flag().map(drop),
            Shape::Int => self.input.int().map(drop),
            Shape::Enum(number) => {
                let old = self.input.int()?;
                let is_entry = self.matching.enums[*number]
                    .as_ref()
                    .is_none_or(|it| it.entries.contains_key(&old));
                require(is_entry || old == 0, "an enum has no such entry")
            }
            Shape::Float => self.input.bits().map(drop),
            Shape::Object | Shape::Weak => self.object_reference().map(drop),
            Shape::Class => self.class_handle().map(drop),
            Shape::Task => self.wait().map(drop),
            Shape::Struct(number) => match &*schema.structs[*number].fields {
                [] => self.input.take(1).map(drop),
                fields => with_stack(|| self.skip_all(fields)),
            },
            _ => with_stack(|| self.skip_cell(shape)),
        }
    }

    /// Reads the properties and stored fields that were written for a class, into a usable object
    /// of the class that it is matched with, or into nothing.
    pub(super) fn members(&mut self, class: usize, object: Option<ObjectRef>) -> Result<()> {
        let old = &self.matching.schema.classes[class];
        if let Some((object, found)) = object.zip(self.matching.classes[class].as_ref()) {
            assert!(object.class() == found.class && object.is_usable());
        }
        for index in 0..old.properties.len() {
            if self.matching.purpose == Purpose::Snapshot || self.input.flag()? {
                self.member(class, index, object)?;
            }
        }
        old.stored.iter().try_for_each(|_| self.input.skip_field())
    }

    /// The same for a snapshot, into an object that has just been made for this class.
    #[inline(always)]
    pub(super) fn whole_object(&mut self, class: usize, object: ObjectRef) -> Result<()> {
        let found =
            self.matching.classes[class].as_ref().filter(|found| found.class == object.class());
        let found = found.expect("the object has been made for this class");
        let walk = |decoder: &mut Self, part| decoder.member(class, part, Some(object));
        // SAFETY: the steps are for the object's class, and nothing has been put into it.
        unsafe { self.follow_steps(&found.steps, object.at(0), walk)? };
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

    #[inline(never)]
    fn member(&mut self, class: usize, index: usize, object: Option<ObjectRef>) -> Result<()> {
        let old = &self.matching.schema.classes[class];
        let property = &old.properties[index];
        self.subject = [&old.label.name, &property.label.name];
        let Some((object, found)) = object.zip(self.matching.classes[class].as_ref()) else {
            return self.skip(&property.shape);
        };
        match &found.places[index] {
            Some(place) => self.property(object, place, &property.shape),
            None if found.is_stranded[index] => self.skip_stranded(&property.shape),
            None => self.skip(&property.shape),
        }
    }

    fn property(&mut self, object: ObjectRef, place: &Place, shape: &'a Shape) -> Result<()> {
        let (at, ty) = (object.at::<u8>(place.offset), &place.ty);
        self.machine.before_change(object);
        // SAFETY: the place is one of the object's class, and nothing borrows the object's struct.
        unsafe {
            match &place.home {
                Home::Slots if place.role == Role::Component => {
                    // A save game's components are found by their owners, and never set.
                    match self.matching.purpose {
                        Purpose::Save => self.skip(shape),
                        _ => self.value(shape, ty, at.cast()).map(drop),
                    }
                }
                Home::Slots if place.role == Role::Dispatcher => {
                    self.listeners(shape, ty, at.cast())
                }
                Home::Slots => self.value(shape, ty, at.cast()).map(drop),
                // A struct is set wholly or not at all.
                Home::Scalars(scalars) => {
                    let parts = || {
                        scalars.iter().map(|(offset, scalar)| (at.offset(*offset as isize), scalar))
                    };
                    let mut slots: SmallVec<[Slot; 12]> =
                        parts().map(|(at, scalar)| scalar.load(at).unwrap_or(0)).collect();
                    self.value(shape, ty, slots.as_mut_ptr())?;
                    match parts()
                        .zip(&slots)
                        .try_for_each(|((_, scalar), bits)| check_fits(*scalar, *bits))
                    {
                        Ok(()) => Ok(parts()
                            .zip(slots)
                            .for_each(|((at, scalar), bits)| scalar.store(at, bits))),
                        Err(error) => self.mismatch(error.message()).map(drop),
                    }
                }
                Home::Host(access)
                    if self.matching.converts(shape, ty)
                        && access.is_empty(at)
                        && self.input.skip_zero() =>
                {
                    Ok(())
                }
                Home::Host(access) => self.host_field(*access, at, shape, ty),
            }
        }
    }

    unsafe fn host_field(
        &mut self,
        access: &dyn HostAccess,
        at: *mut u8,
        shape: &'a Shape,
        ty: &Type,
    ) -> Result<()> {
        // SAFETY: the field is of this type, and so is the scratch. The objects in it are rooted.
        self.with_scratch(ty, |decoder, slots| unsafe {
            if matches!(ty, Type::Struct(_))
                && access
                    .load(at, Opaque::new(&mut Writer::new(decoder.machine, slots, ty)))
                    .is_err()
            {
                decoder.reset(slots, ty)?;
            }
            if !decoder.value(shape, ty, slots)? {
                return Ok(());
            }
            match decoder.machine.fill_host_field(|machine| {
                access.store(at, Opaque::new(&mut Reader::for_field(machine, slots)))
            }) {
                Err(error) if !error.is_limit() => decoder.mismatch(error.message()).map(drop),
                outcome => outcome,
            }
        })
    }
}
