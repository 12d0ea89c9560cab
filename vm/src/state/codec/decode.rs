//! Reading values into the types that a program has now.
//!
//! The bytes say what was written, and the matching says where each part goes now. A part with
//! nowhere to go is still read, and checked, so that what follows it can be found.

use std::fmt;
use std::mem::Discriminant;
use std::sync::Arc;

use bpvm_model::error::{Result, guarded};
use bpvm_model::handle::{Class, ObjectKey};
use bpvm_model::types::{ClassId, Slot, Type};
use bpvm_platform::with_stack;
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::matching::Matching;
use super::memory::{ConstantCells, Property, RustProperty};
use super::mismatch::{MismatchKind, Mismatches};
use super::numbering::{Key, Numbering};
use super::place::PropertyPlace;
use super::policy::{Fields, Resolving};
use super::schema::{Member, Role, Shape};
use super::wire::{Input, damaged, require};
use crate::exec::{Machine, WaitId};
use crate::heap::{ObjectRef, OwnedValue, ValueMut};
use crate::image::LinkedClass;

const STEPS_PER_MISMATCH: usize = 200;

pub(crate) enum Reference {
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

/// Reads a VM's state.
pub struct Decoder<'a> {
    pub(crate) machine: &'a mut Machine,
    pub(crate) matching: &'a Matching,
    pub(crate) input: Input<'a>,
    /// What each index refers to. All are rooted, or the collector is suspended.
    pub(crate) objects: Vec<Option<ObjectRef>>,
    /// The indices of a save game's components that the scripts no longer have.
    pub(crate) removed_components: HashSet<usize>,
    pub(crate) stale_objects: &'a [Key],
    pub(crate) waits: Option<&'a Numbering>,
    pub(crate) constants: Arc<ConstantCells>,
    /// By position, a shared cell as each type that it has been read as.
    pub(crate) shared: HashMap<usize, SmallVec<[OwnedValue; 1]>>,
    /// The text that was last found there, since a class's objects often share their defaults.
    pub(crate) last_text: Option<(usize, Discriminant<Type>, Slot)>,
    defaults: HashMap<Type, OwnedValue>,
    /// The type or function, and its member, that a mismatch would be about.
    pub(crate) subject: [&'a str; 2],
    pub(crate) mismatches: &'a mut Mismatches,
    pub(crate) resolving: Option<&'a dyn Resolving>,
    /// How many references that has not had the objects for.
    pub(crate) unresolved: usize,
    /// Within a stored field, and within delegates.
    pub(crate) depth: usize,
    /// How many bytes of a file it may still read a second time, for shared values that it has passed over.
    pub(crate) bytes_to_reread: usize,
    /// The waits that the scripts cannot go on with. Only a migration has any.
    pub(crate) lost_waits: foldhash::HashMap<crate::heap::WaitIndex, super::decode_lost::LostWait>,
}

impl Drop for Decoder<'_> {
    fn drop(&mut self) {
        let shared = self.shared.drain().flat_map(|(_, values)| values);
        for value in shared.chain(self.defaults.drain().map(|(_, value)| value)) {
            value.release(&mut self.machine.heap);
        }
    }
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(
        machine: &'a mut Machine,
        matching: &'a Matching,
        input: Input<'a>,
        mismatches: &'a mut Mismatches,
    ) -> Self {
        Self {
            machine,
            matching,
            input,
            objects: Vec::new(),
            removed_components: HashSet::default(),
            stale_objects: &[],
            waits: None,
            constants: Arc::default(),
            shared: HashMap::default(),
            last_text: None,
            defaults: HashMap::default(),
            subject: [""; 2],
            mismatches,
            resolving: None,
            unresolved: 0,
            depth: 0,
            bytes_to_reread: 0,
            lost_waits: Default::default(),
        }
    }

    /// Notes that a value does not fit. Gives false, as the readers do then.
    #[cold]
    pub(crate) fn mismatch(&mut self, problem: impl fmt::Display) -> Result<bool> {
        let [owner, member] = self.subject;
        self.mismatches.add(
            MismatchKind::Value,
            format_args!("{owner:.150}.{member:.150}"),
            problem,
        );
        if self.matching.policy.must_fit {
            return Err(self.mismatches.as_error());
        }
        self.machine.charge(STEPS_PER_MISMATCH).map(|()| false)
    }

    #[inline(always)]
    pub(crate) fn object_reference(&mut self) -> Result<Reference> {
        Reference::read(&mut self.input, self.objects.len(), self.stale_objects)
    }

    #[inline(always)]
    pub(crate) fn any_object(&mut self) -> Result<Option<ObjectRef>> {
        Ok(if let Reference::Entry(index) = self.object_reference()? {
            self.objects[index]
        } else {
            None
        })
    }

    #[inline(always)]
    pub(crate) fn handle(&mut self) -> Result<ObjectKey> {
        let (index, generation) = match self.object_reference()? {
            Reference::Entry(index) if let Some(object) = self.objects[index] => {
                return Ok(self.machine.key_of(object));
            }
            Reference::Stale(key) => key,
            _ => (0, 0),
        };
        Ok(ObjectKey { vm: self.machine.id, index, generation })
    }

    pub(crate) fn class_handle(&mut self) -> Result<Class> {
        let number = self.input.optional(self.matching.classes.len())?;
        let found = number.and_then(|it| self.matching.classes[it].as_ref());
        let registry = &self.machine.image().registry;
        Ok(found.map_or_else(|| registry.removed_class(), |it| registry.class_handle(it.class.id)))
    }

    #[inline(always)]
    pub(crate) fn wait(&mut self) -> Result<WaitId> {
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
        body: impl FnOnce(&mut Self, &mut OwnedValue) -> Result<T>,
    ) -> Result<T> {
        let mut scratch = OwnedValue::zeroed(&self.machine.image().registry, ty);
        let outcome = guarded(|| body(self, &mut scratch));
        scratch.release(&mut self.machine.heap);
        outcome
    }

    /// Gives a value its type's default.
    pub(super) fn reset(&mut self, target: ValueMut<'_>) -> Result<()> {
        let registry = &self.machine.linked_image().registry;
        let ty = target.ty();
        if !matches!(ty, Type::Struct(_) | Type::Enum(_)) {
            target.clear(&mut self.machine.heap, registry);
            return Ok(());
        }
        if !self.defaults.contains_key(ty) {
            let default =
                self.defaults.entry(ty.clone()).or_insert(OwnedValue::zeroed(registry, ty));
            self.machine.write_value(default.get_mut(), &registry.default_value(ty))?;
        }
        target.assign(&mut self.machine.heap, registry, self.defaults[ty].get());
        Ok(())
    }

    /// Reads a value over another. If it does not fit, the other stays and this is false.
    pub(super) fn value(&mut self, shape: &'a Shape, target: ValueMut<'_>) -> Result<bool> {
        let matching = self.matching;
        let image = self.machine.linked_image();
        match (shape, target.ty()) {
            (Shape::Float, Type::Float) if let Some(resolving) = self.resolving => {
                target.set_bits(resolving.float(&mut self.input)?)
            }
            (Shape::Float, Type::Float) => target.set_bits(self.input.bits()?),
            (Shape::Int, Type::Int) => target.set_bits(self.input.int()? as Slot),
            (Shape::Bool, Type::Bool) => target.set_bits(self.input.flag()?.into()),
            (Shape::Int, Type::Float) => target.set_bits(self.int_as_float()?.to_bits()),
            (_, ty) if !matching.converts(shape, ty) => {
                self.skip(shape)?;
                let old = matching.schema.spell(shape);
                let new = image.registry.type_name(ty);
                return self.mismatch(format_args!("`{old}` cannot become `{new}`"));
            }
            (Shape::Optional(inner), _) => return self.optional(inner, target),
            (_, ty) if let Some(inner) = image.registry.inside_optional(ty) => {
                return self.present_value(shape, target, inner);
            }
            (Shape::Task, _) => {
                target.part(&image.registry, 0, &Type::Int).set_bits(self.wait()?.0)
            }
            (Shape::Enum(number), Type::Enum(_)) => return self.enum_entry(*number, target),
            (Shape::Enum(number) | Shape::Variants(number, _), _) => {
                return with_stack(|| self.entry_with_data(*number, shape, target));
            }
            (Shape::Struct(number), _) => return with_stack(|| self.fields(*number, target)),
            (_, &(Type::Object(wanted) | Type::Weak(wanted))) => {
                return self.reference(wanted, target);
            }
            (_, &Type::Class(wanted)) => return self.class(wanted, target),
            _ => return self.counted(shape, target),
        }
        Ok(true)
    }

    fn enum_entry(&mut self, number: usize, target: ValueMut<'_>) -> Result<bool> {
        let old = self.input.int()?;
        match self.matching.enums[number].as_ref().and_then(|it| it.entries.get(&old)) {
            Some((_, Some(new))) => target.set_bits(*new as Slot),
            Some((name, None)) => {
                return self.mismatch(format_args!("there is no entry `{name:.100}` any more"));
            }
            // A wait may keep a register that has no value yet.
            None => require(old == 0 && self.resolving.is_none(), "an enum has no such entry")?,
        }
        Ok(true)
    }

    /// Reads a reference, strong or weak, to an object that has to be of this class.
    fn reference(&mut self, wanted: ClassId, target: ValueMut<'_>) -> Result<bool> {
        let is_weak = matches!(target.ty(), Type::Weak(_));
        if let Some(resolving) = self.resolving {
            let object = resolving.object(self.machine, &mut self.input)?;
            self.unresolved += usize::from(matches!(object, Some(None)));
            return self.set_reference(object.flatten(), wanted, target);
        }
        let object = match self.object_reference()? {
            Reference::Entry(index) if self.removed_components.contains(&index) => {
                return self.mismatch("the component that it refers to is gone");
            }
            // Why any other object is missing has been said already.
            Reference::Entry(index) => self.objects[index],
            Reference::Stale((index, generation)) if is_weak => {
                target.set_bits(ObjectKey { vm: self.machine.id, index, generation }.to_weak());
                return Ok(true);
            }
            _ => None,
        };
        self.set_reference(object, wanted, target)
    }

    fn set_reference(
        &mut self,
        object: Option<ObjectRef>,
        wanted: ClassId,
        target: ValueMut<'_>,
    ) -> Result<bool> {
        let image = self.machine.linked_image();
        if let Some(object) = object
            && !object.class().is_a(image.class(wanted))
        {
            return self.wrong_class(&object.class(), wanted);
        }
        if let Type::Weak(_) = target.ty() {
            target.set_bits(object.map_or(0, |object| self.machine.weaken(object)));
        } else {
            target.set_object(&image, object);
        }
        Ok(true)
    }

    fn class(&mut self, wanted: ClassId, target: ValueMut<'_>) -> Result<bool> {
        let matching = self.matching;
        let image = self.machine.linked_image();
        if let Some(resolving) = self.resolving {
            let class =
                resolving.class(self.machine, &mut self.input)?.map(|id| image.class_link(id));
            require(
                class.is_none_or(|it| it.is_a(image.class(wanted))),
                "a class is not of its type",
            )?;
            target.set_class(&image, class);
            return Ok(true);
        }
        let class = match self.input.optional(matching.classes.len())? {
            None => None,
            Some(number) => match &matching.classes[number] {
                Some(found) if found.class.is_a(image.class(wanted)) => Some(found.class),
                Some(found) => return self.wrong_class(&found.class, wanted),
                None => {
                    let name = &matching.schema.classes[number].label.name;
                    return self.mismatch(format_args!("there is no class `{name:.100}` any more"));
                }
            },
        };
        target.set_class(&image, class);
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
        let image = self.machine.linked_image();
        let wanted = image.class(wanted).name();
        self.mismatch(format_args!("`{}` is not a `{wanted}`", class.name()))
    }

    pub(super) fn fields(&mut self, number: usize, whole: ValueMut<'_>) -> Result<bool> {
        let registry = &self.machine.linked_image().registry;
        let old = &self.matching.schema.structs[number];
        let outer = self.subject;
        let found = self.matching.structs[number].iter();
        let targets = found.flat_map(|it| it.fields.iter().zip(&it.is_stranded));
        for (field, (target, is_stranded)) in old.fields.iter().zip(targets) {
            self.subject = [&old.label.name, &field.label.name];
            match target {
                Some((offset, ty)) => {
                    _ = self.value(&field.shape, whole.part(registry, *offset, ty))?
                }
                None if *is_stranded => self.skip_stranded(&field.shape)?,
                None => self.skip(&field.shape)?,
            }
        }
        self.subject = outer;
        self.input.take(old.fields.is_empty().into()).map(|_| true)
    }

    pub(crate) fn skip_all(&mut self, members: &[Member]) -> Result<()> {
        for member in members {
            self.skip(&member.shape)?;
        }
        Ok(())
    }

    /// Passes over a value, and checks that it is well formed.
    pub(crate) fn skip(&mut self, shape: &Shape) -> Result<()> {
        let schema = &*self.matching.schema;
        match shape {
            Shape::Bool => self.input.flag().map(drop),
            Shape::Int => self.input.int().map(drop),
            Shape::Enum(number) | Shape::Variants(number, _) => {
                let old = self.input.int()?;
                let is_entry = self.matching.enums[*number]
                    .as_ref()
                    .is_none_or(|it| it.entries.contains_key(&old));
                require(is_entry || old == 0, "an enum has no such entry")?;
                shape.payload(old).map_or(Ok(()), |fields| self.skip(&Shape::Struct(fields)))
            }
            Shape::Optional(inner) if self.input.flag()? => with_stack(|| self.skip(inner)),
            Shape::Optional(_) => Ok(()),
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
    pub(crate) fn members(&mut self, class: usize, object: Option<ObjectRef>) -> Result<()> {
        let old = &self.matching.schema.classes[class];
        if let Some((object, found)) = object.zip(self.matching.classes[class].as_ref()) {
            assert!(object.class() == found.class && object.is_usable());
        }
        for index in 0..old.properties.len() {
            if !self.matching.policy.is_sparse || self.input.flag()? {
                self.member(class, index, object)?;
            }
        }
        for _ in &old.stored {
            self.input.skip_field()?;
        }
        Ok(())
    }

    #[inline(never)]
    pub(super) fn member(
        &mut self,
        class: usize,
        index: usize,
        object: Option<ObjectRef>,
    ) -> Result<()> {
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

    fn property(
        &mut self,
        object: ObjectRef,
        place: &PropertyPlace,
        shape: &'a Shape,
    ) -> Result<()> {
        self.machine.before_change(object);
        match (place.of(object), place.role) {
            (Property::Slots(_), Role::Component)
                if self.matching.policy.fields == Fields::Lasting =>
            {
                self.skip(shape)
            }
            (Property::Slots(list), Role::Dispatcher) => self.listeners(shape, list),
            (Property::Slots(value), _) => self.value(shape, value).map(drop),
            (Property::Rust(field), _)
                if self.matching.converts(shape, &place.ty)
                    && field.is_empty()
                    && self.input.skip_zero() =>
            {
                Ok(())
            }
            (Property::Rust(field), _) => self.with_scratch(&place.ty, |decoder, scratch| {
                decoder.rust_property(field, shape, scratch.get_mut())
            }),
        }
    }

    /// Reads the value into `scratch` first, so that the field is set wholly or not at all.
    fn rust_property(
        &mut self,
        field: RustProperty<'_>,
        shape: &'a Shape,
        scratch: ValueMut<'_>,
    ) -> Result<()> {
        // The old struct may lack some fields, which then keep what they have now.
        if matches!(scratch.ty(), Type::Struct(_))
            && field.load(self.machine, scratch).is_err()
            && !field.is_scalars()
        {
            self.reset(scratch)?;
        }
        if !self.value(shape, scratch)? {
            return Ok(());
        }
        match field.store(self.machine, scratch.get()) {
            Err(error) if !error.is_limit() => self.mismatch(error.message()).map(drop),
            outcome => outcome,
        }
    }
}
