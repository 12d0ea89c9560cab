//! Writing values and objects' properties.

use std::sync::Arc;

use bpvm_model::error::{Result, guarded};
use bpvm_model::handle::ObjectKey;
use bpvm_model::types::{ClassId, Slot, SlotKind, StructId, Type};
use bpvm_platform::with_stack;
use foldhash::HashMap;
use indexmap::IndexSet;
use xxhash_rust::xxh3::xxh3_64;

use super::catalog::Catalog;
use super::hash::Reach;
use super::numbering::Key;
use super::place::{Home, Place};
use super::save::check_size;
use super::schema::{FunctionRole, Role};
use super::snapshot::ConstantCells;
use super::wire::{MOST_NUMBER_BYTES, Output, hashed_float};
use super::{Purpose, check_delegate_depth, spelled};
use crate::exec::{Machine, Reader, WaitId, Writer};
use crate::heap::{ArrayPlace, CellRef, ObjectRef, text_of};
use crate::image::{HostAccess, HostScalar, Linked, LinkedClass, Opaque};

/// What comes before a string, a container or a delegate, except in a save game.
pub(super) mod tag {
    pub const EMPTY: usize = 0;
    pub const UNSHARED: usize = 1;
    /// Which of the code's constants it is, if any, comes next.
    pub const SHARED: usize = 2;
    /// Plus the position at which it was written before. Nothing follows.
    pub const AGAIN: usize = 3;
}

/// Writes a VM's state.
pub struct Encoder<'a> {
    pub(super) machine: &'a mut Machine,
    pub(super) catalog: &'a mut Catalog,
    pub(super) output: Output,
    /// For a hash, the objects that have been referred to.
    pub(super) reach: Reach,
    /// For a save game, the indices of the objects that have been referred to.
    pub(super) reached: IndexSet<u32, foldhash::fast::RandomState>,
    pub(super) stale_objects: IndexSet<Key>,
    pub(super) stale_waits: IndexSet<Key>,
    pub(super) constants: Arc<ConstantCells>,
    /// The type of each shared cell, and where it was written or else its hash.
    pub(super) shared: HashMap<Slot, (Type, u64)>,
    /// The text that was last found there, since a class's objects often share their defaults.
    pub(super) last_text: (Slot, u64),
    purpose: Purpose,
    delegate_depth: usize,
}

impl<'a> Encoder<'a> {
    pub(super) fn new(machine: &'a mut Machine, catalog: &'a mut Catalog) -> Self {
        let (output, reached, stale_objects, stale_waits, constants, shared) = Default::default();
        Self {
            machine,
            purpose: catalog.purpose,
            catalog,
            last_text: (0, 0),
            output,
            reach: Reach::default(),
            reached,
            stale_objects,
            stale_waits,
            constants,
            shared,
            delegate_depth: 0,
        }
    }

    #[inline]
    pub(super) fn purpose(&self) -> Purpose {
        self.purpose
    }

    /// The hash of what `write` writes, which is then taken back.
    #[inline(always)]
    pub(super) fn hashed<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> (u64, T) {
        let start = self.output.0.len();
        let outcome = write(self);
        let hash = xxh3_64(&self.output.0[start..]);
        self.output.0.truncate(start);
        (hash, outcome)
    }

    /// Writes a list of so many items, whose order must not change a hash.
    pub fn unordered<T>(
        &mut self,
        length: usize,
        items: impl Iterator<Item = T>,
        write: impl Fn(&mut Self, T),
    ) {
        self.output.count(length);
        if self.purpose() != Purpose::Hash {
            return items.for_each(
                #[inline(always)]
                |item| write(self, item),
            );
        }
        let sum =
            items.fold(0, |sum: u64, item| sum.wrapping_add(self.hashed(|it| write(it, item)).0));
        self.output.bits(sum);
    }

    #[inline]
    pub(super) fn float(&mut self, bits: u64) {
        self.output.bits(if self.purpose() == Purpose::Hash { hashed_float(bits) } else { bits });
    }

    pub(super) fn class(&mut self, class: Option<ClassId>) {
        let image = self.machine.image();
        let number = class.map(|class| match self.purpose() {
            Purpose::Hash => class.index(),
            _ => self.catalog.class(image, class).number,
        });
        self.output.optional(number);
    }

    /// A reference is 0 for none, odd for an entry that is in use, and even for a stale key.
    #[inline(always)]
    pub(super) fn reference(&mut self, index: Option<usize>) {
        self.output.count(index.map_or(0, |index| 2 * index + 1));
    }

    #[inline]
    pub(super) fn object(&mut self, object: Option<ObjectRef>) {
        if let (Some(object), Purpose::Save) = (object, self.purpose()) {
            let number = self.reach_for_save(object);
            return self.reference(number);
        }
        let mut cursor = self.output.open(2 * MOST_NUMBER_BYTES);
        // SAFETY: there is room for two numbers.
        unsafe {
            match self.purpose() {
                Purpose::Hash => self.object_at::<true>(&mut cursor, object),
                _ => self.object_at::<false>(&mut cursor, object),
            }
            self.output.close(cursor);
        }
    }

    #[inline(always)]
    pub(super) fn weak(&mut self, key: ObjectKey) {
        if self.purpose() == Purpose::Snapshot && self.machine.find(key).is_some() {
            return self.reference(Some(key.index as usize));
        }
        self.any_weak(key);
    }

    fn any_weak(&mut self, key: ObjectKey) {
        let found = self.machine.find(key);
        match self.purpose() {
            Purpose::Save => {
                self.object(found.filter(|it| it.is_valid() && self.reached.contains(&it.index())))
            }
            Purpose::Hash => {
                let found = found.filter(|object| object.is_valid() && self.reach.counts(*object));
                self.class(found.map(|object| object.class().id));
                self.output.number(found.map_or(0, ObjectRef::number));
            }
            _ if found.is_some() => self.object(found),
            _ => {
                let generation = if key.vm == self.machine.id { key.generation } else { 0 };
                let (number, _) = self.stale_objects.insert_full((key.index, generation));
                self.output.count(2 * number + 2);
            }
        }
    }

    /// # Safety
    /// `slots` must hold a value of this type, or zeroes, that nothing changes or frees meanwhile.
    pub(super) unsafe fn value(&mut self, slots: *const Slot, ty: &Type) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let bits = *slots;
            match ty {
                Type::Bool => self.output.flag(bits != 0),
                Type::Int | Type::Enum(_) => self.output.int(bits as i64),
                Type::Float => self.float(bits),
                Type::Struct(_) if self.catalog.is_task(ty) => self.wait(WaitId(bits)),
                Type::Struct(id) => with_stack(|| self.fields(slots, *id))?,
                Type::Object(_) => self.object(ObjectRef::from_slot(bits)),
                Type::Weak(_) if bits == 0 => self.object(None),
                Type::Weak(_) => self.weak(self.machine.weak_key(bits)),
                Type::Class(_) => {
                    self.class(Linked::<LinkedClass>::from_slot(bits).map(|it| it.id))
                }
                _ => self.cell(bits, ty)?,
            }
        }
        Ok(())
    }

    unsafe fn fields(&mut self, mut slots: *const Slot, id: StructId) -> Result<()> {
        let (registry, start) = (&self.machine.image().registry, self.output.0.len());
        for field in &registry[id].fields {
            if self.catalog.writes(registry, field) {
                // SAFETY: a struct is its fields' slots in a row.
                unsafe { self.value(slots, &field.ty)? };
            }
            slots = slots.wrapping_add(registry.width(&field.ty));
        }
        if self.output.0.len() == start {
            self.output.flag(false);
        }
        Ok(())
    }

    /// # Safety
    /// As for [`value`](Self::value), with a counted type. Any delegate type does for a delegate.
    pub(super) unsafe fn cell(&mut self, slot: Slot, ty: &Type) -> Result<()> {
        let is_delegate = matches!(ty, Type::Delegate(_));
        // SAFETY: the caller's promise.
        let cell = unsafe { CellRef::from_slot(slot) }.filter(|cell| {
            is_delegate
                || cell.length() > 0
                || matches!(self.purpose(), Purpose::Snapshot | Purpose::Reload)
        });
        // Where there are no tags, this is a length of zero.
        let Some(cell) = cell else { return Ok(self.output.count(tag::EMPTY)) };
        // SAFETY: the caller's promise.
        let contents = |it: &mut Self| with_stack(|| unsafe { it.contents(cell, ty) });
        if self.purpose() == Purpose::Save {
            self.machine.charge(
                1 + cell.length() / if matches!(ty, Type::String | Type::Name) { 8 } else { 1 },
            )?;
            return contents(self).and_then(|()| check_size(self.output.0.len()));
        }
        // Without this, a few shared arrays could take longer to write than there is time.
        let is_shared = cell.count() > 1;
        let before = is_shared.then(|| self.shared.get(&slot)).flatten();
        let before = before.filter(|(other, _)| is_delegate || other == ty).map(|it| it.1);
        let mark = match (self.purpose(), before) {
            (Purpose::Hash, Some(hash)) => return Ok(self.output.bits(hash)),
            (_, Some(position)) => return Ok(self.output.number(tag::AGAIN as u64 + position)),
            (Purpose::Hash, None) => {
                let (hash, outcome) = self.hashed(contents);
                outcome.map(|()| self.output.bits(hash))?;
                hash
            }
            (_, None) => {
                let position = self.output.0.len();
                self.output.count(if is_shared { tag::SHARED } else { tag::UNSHARED });
                if is_shared {
                    self.output.optional(self.constants.get_index_of(&slot));
                }
                contents(self).map(|()| position as u64)?
            }
        };
        if is_shared {
            self.shared.entry(slot).or_insert_with(|| (ty.clone(), mark));
        }
        Ok(())
    }

    unsafe fn contents(&mut self, cell: CellRef, ty: &Type) -> Result<()> {
        let is_exact = matches!(self.purpose(), Purpose::Snapshot | Purpose::Reload);
        let (slot, is_table) = (cell.to_slot(), matches!(ty, Type::Map(_) | Type::Set(_)));
        // A loop that waits holds a position in its table, so the gaps stay.
        let length = if is_exact && is_table { cell.positions() } else { cell.length() };
        if is_exact && !matches!(ty, Type::Delegate(_)) {
            self.output.count(cell.capacity() - length);
        }
        // SAFETY: the cell is of this type, and so are its parts of theirs.
        unsafe {
            let (key, value) = match ty {
                Type::Array(element) => {
                    self.output.count(length);
                    let array = ArrayPlace::new((&raw const slot).cast_mut(), cell.layout());
                    return (0..length)
                        .try_for_each(|index| self.value(array.lend(index), element));
                }
                Type::Map(entry) => (&entry.0, Some(&entry.1)),
                Type::Set(element) => (&**element, None),
                Type::Delegate(_) => {
                    check_delegate_depth(self.delegate_depth)?;
                    self.delegate_depth += 1;
                    return self.delegate(cell).inspect(|()| self.delegate_depth -= 1);
                }
                _ => return Ok(self.output.text(text_of(slot))),
            };
            self.output.count(length);
            for position in 0..cell.positions() {
                if is_exact {
                    self.output.flag(cell.has_entry_at(position));
                }
                if cell.has_entry_at(position) {
                    self.value(cell.key_at(position), key)?;
                    value.map_or(Ok(()), |value| self.value(cell.value_at(position), value))?;
                }
            }
        }
        Ok(())
    }

    fn delegate(&mut self, cell: CellRef) -> Result<()> {
        let (function, registry) = (cell.function().get(), &self.machine.image().registry);
        let entry = self.function(function);
        let starts = entry
            .inputs
            .iter()
            .scan(0, |next, ty| Some((std::mem::replace(next, *next + registry.width(ty)), ty)));
        let mut bound = starts.take_while(|(start, _)| *start < cell.length());
        // Through `super`, it would not be the object's own.
        let slot = cell.receiver().zip(function.virtual_slot());
        self.output.flag(
            slot.is_none_or(|(object, slot)| object.class().dispatch(slot) == cell.function()),
        );
        self.output.flag(cell.is_unbound());
        self.output.count(bound.clone().count());
        // SAFETY: a delegate holds its function's leading inputs.
        bound.try_for_each(|(start, ty)| unsafe { self.value(cell.bound()[start..].as_ptr(), ty) })
    }

    /// Writes a usable object's properties for a save game or a reload. Those that are as in the
    /// `template` are left out.
    pub(super) fn members(&mut self, object: ObjectRef, template: Option<ObjectRef>) -> Result<()> {
        for place in &self.catalog.class(self.machine.image(), object.class().id).places {
            let is_written = match (place.role, template) {
                (Role::Value, Some(template)) => !self.is_same(object, template, place)?,
                (role, _) => role == Role::Value || self.purpose() == Purpose::Reload,
            };
            self.output.flag(is_written);
            if is_written {
                self.named_property(object, place)?;
            }
        }
        Ok(())
    }

    /// Writes all of a usable object's properties and stored fields, for a snapshot or a hash.
    #[inline(always)]
    pub(super) fn whole_object<const IS_HASH: bool>(&mut self, object: ObjectRef) -> Result<()> {
        let entry = self.catalog.class(self.machine.image(), object.class().id).get();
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

    #[inline(never)]
    fn named_property(&mut self, object: ObjectRef, place: &Place) -> Result<()> {
        self.property(object, place).map_err(|error| {
            let name = &self.machine.image.registry[place.id].field.info.name;
            error.about(format_args!("`{name}` of {}", self.machine.objects.name(object)))
        })
    }

    fn is_same(&mut self, object: ObjectRef, template: ObjectRef, place: &Place) -> Result<bool> {
        let kinds: smallvec::SmallVec<[SlotKind; 8]> =
            self.machine.image.registry.slot_kinds(&place.ty).collect();
        assert!(object.class() == template.class() && matches!(place.home, Home::Slots));
        let [ours, theirs] = [object, template].map(|it| it.at::<Slot>(place.offset).cast_const());
        // SAFETY: both have the property, in slots.
        unsafe {
            if (0..kinds.len()).all(|slot| *ours.add(slot) == *theirs.add(slot)) {
                return Ok(true);
            }
            if !self.machine.equal(ours, theirs, &kinds)? {
                return Ok(false);
            }
            let [ours, theirs] =
                [ours, theirs].map(|it| spelled(Reader::new(self.machine, it).value(&place.ty)));
            Ok(ours.is_some() && ours == theirs)
        }
    }

    fn property(&mut self, object: ObjectRef, place: &Place) -> Result<()> {
        let at = object.at::<u8>(place.offset);
        // SAFETY: the place is one of the object's class. Whoever borrows a struct cannot get here.
        unsafe {
            match &place.home {
                Home::Slots
                    if place.role == Role::Dispatcher && self.purpose() == Purpose::Hash =>
                {
                    self.hash_listeners(*at.cast())
                }
                Home::Slots => self.value(at.cast(), &place.ty),
                Home::Scalars(scalars) => {
                    let load = |it: &(i32, HostScalar)| it.1.load(at.offset(it.0 as isize));
                    let slots: smallvec::SmallVec<[Slot; 12]> =
                        scalars.iter().map(load).collect::<Result<_>>()?;
                    self.value(slots.as_ptr(), &place.ty)
                }
                Home::Host(access) if access.is_empty(at) => Ok(self.output.count(tag::EMPTY)),
                Home::Host(access) => self.host_field(*access, at, &place.ty),
            }
        }
    }

    unsafe fn host_field(
        &mut self,
        access: &dyn HostAccess,
        at: *const u8,
        ty: &Type,
    ) -> Result<()> {
        let mut copy: smallvec::SmallVec<[Slot; 8]> =
            smallvec::smallvec![0; self.machine.image.registry.width(ty)];
        let slots = copy.as_mut_ptr();
        // SAFETY: the field is of this type. The copy is made for its type, and cleared afterwards.
        unsafe {
            let outcome =
                guarded(|| access.load(at, Opaque::new(&mut Writer::new(self.machine, slots, ty))))
                    .and_then(|()| self.value(slots, ty));
            self.machine.clear_value(slots, ty);
            outcome
        }
    }

    /// Leaves out the host's closures, and the listeners that have yet to be tidied away.
    unsafe fn hash_listeners(&mut self, array: Slot) -> Result<()> {
        // SAFETY: a dispatcher is an array of delegates.
        let listeners = unsafe { CellRef::from_slot(array) }.into_iter().flat_map(|array| {
            // SAFETY: as above.
            (0..array.length())
                .filter_map(move |index| unsafe { CellRef::from_slot(*array.element(index)) })
        });
        for listener in listeners.filter(|listener| listener.is_listening()) {
            if self.catalog.function(self.machine, &listener.function()).role
                != FunctionRole::Closure
            {
                self.delegate(listener)?;
            }
        }
        Ok(self.output.flag(false))
    }
}
