//! Writing values and objects' properties.
//!
//! Values carry no tags here either: the schema says what comes next. How references and shared
//! cells are written is up to the policy.

use std::sync::Arc;

use bpvm_model::error::{Result, guarded};
use bpvm_model::handle::ObjectKey;
use bpvm_model::types::{ClassId, Slot, Type};
use bpvm_platform::with_stack;
use foldhash::HashMap;
use indexmap::IndexSet;
use xxhash_rust::xxh3::xxh3_64;

use super::catalog::Catalog;
use super::memory::{ConstantCells, Property};
use super::numbering::{Both, Key, Numbering};
use super::place::PropertyPlace;
use super::policy::{Fidelity, Fields, Naming};
use super::schema::{FunctionRole, Role};
use super::wire::{Output, hashed_float};
use super::{check_delegate_depth, spelled};
use crate::exec::{Machine, Population, WaitId};
use crate::heap::Unpacked;
use crate::heap::{CellRef, DelegateRef, ObjectRef, OwnedValue, ValueMut, ValueRef, text_steps};

/// What comes before a string, a container or a delegate, with `Fidelity::Exact`.
pub(crate) mod tag {
    pub const EMPTY: usize = 0;
    pub const UNSHARED: usize = 1;
    /// Which of the code's constants it is, if any, comes next.
    pub const SHARED: usize = 2;
    /// Plus the position at which it was written before. Nothing follows.
    pub const AGAIN: usize = 3;
}

/// Writes a VM's state.
pub struct Encoder<'a> {
    pub(crate) machine: &'a mut Machine,
    pub(crate) catalog: &'a Catalog,
    pub(crate) output: Output,
    naming: Option<&'a dyn Naming>,
    pub(crate) stale_objects: IndexSet<Key>,
    pub(crate) stale_waits: IndexSet<Key>,
    pub(crate) constants: Arc<ConstantCells>,
    /// The type of each shared cell, and where it was written or else its hash.
    pub(crate) shared: HashMap<Slot, (Type, u64)>,
    /// The text that was last found there, since a class's objects often share their defaults.
    pub(crate) last_text: (Slot, u64),
    pub(crate) fidelity: Fidelity,
    delegate_depth: usize,
}

impl<'a> Encoder<'a> {
    pub(crate) fn new(
        machine: &'a mut Machine,
        catalog: &'a Catalog,
        naming: Option<&'a dyn Naming>,
    ) -> Self {
        Self {
            machine,
            fidelity: catalog.policy.fidelity,
            catalog,
            output: Output::default(),
            naming,
            stale_objects: IndexSet::default(),
            stale_waits: IndexSet::default(),
            constants: Arc::default(),
            shared: HashMap::default(),
            last_text: (0, 0),
            delegate_depth: 0,
        }
    }

    /// What has been written, and the tables that it refers to.
    pub(crate) fn finish(self) -> (Vec<u8>, Both<Numbering>) {
        let Population { objects, waits, .. } = &self.machine.population;
        let objects = Numbering::new(objects.generations(), objects.free(), self.stale_objects);
        let waits = Numbering::new(waits.generations(), waits.free(), self.stale_waits);
        (self.output.0, [objects, waits])
    }

    /// The hash of what `write` writes, which is then taken back.
    #[inline(always)]
    pub(crate) fn hashed<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> (u64, T) {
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
        if !self.is_hashing() {
            // A `for` loop over a calendar's chained lists takes 20 more instructions for each item.
            items.for_each(
                #[inline(always)]
                |item| write(self, item),
            );
            return;
        }
        let sum =
            items.fold(0, |sum: u64, item| sum.wrapping_add(self.hashed(|it| write(it, item)).0));
        self.output.bits(sum);
    }

    #[inline]
    pub(crate) fn float(&mut self, bits: u64) {
        self.output.bits(if self.is_hashing() { hashed_float(bits) } else { bits });
    }

    pub(crate) fn class(&mut self, class: Option<ClassId>) {
        match self.naming {
            Some(naming) => naming.class(self, class),
            None => self.class_by_number(class),
        }
    }

    pub(crate) fn class_by_number(&mut self, class: Option<ClassId>) {
        let number = class.map(|class| self.catalog.class(self.machine.image(), class).number);
        self.output.optional(number);
    }

    /// A reference is 0 for none, odd for an entry that is in use, and even for a stale key.
    #[inline(always)]
    pub(crate) fn reference(&mut self, index: Option<usize>) {
        self.output.count(reference_number(index));
    }

    #[inline(always)]
    pub(crate) fn object(&mut self, object: Option<ObjectRef>) {
        match self.naming {
            Some(naming) => naming.object(self, object),
            None => self.reference(object.map(|object| object.index() as usize)),
        }
    }

    #[inline(always)]
    pub(crate) fn weak(&mut self, key: ObjectKey) {
        match (self.naming, self.machine.find(key)) {
            (Some(naming), found) => naming.weak(self, found),
            (None, Some(_)) => self.reference(Some(key.index as usize)),
            (None, None) => self.stale_object(key),
        }
    }

    #[cold]
    fn stale_object(&mut self, key: ObjectKey) {
        let generation = if key.vm == self.machine.id { key.generation } else { 0 };
        let (number, _) = self.stale_objects.insert_full((key.index, generation));
        self.output.count(2 * number + 2);
    }

    #[inline(always)]
    pub(crate) fn wait(&mut self, id: WaitId) {
        match self.naming {
            Some(naming) => naming.wait(self, id),
            None => self.wait_by_index(id),
        }
    }

    #[inline(always)]
    pub(crate) fn wait_by_index(&mut self, id: WaitId) {
        match self.machine.population.waits.find(id) {
            Some(index) => self.reference(Some(index.position())),
            None => self.stale_wait(id),
        }
    }

    #[inline(never)]
    fn stale_wait(&mut self, id: WaitId) {
        if id == WaitId::default() {
            return self.reference(None);
        }
        let (number, _) = self.stale_waits.insert_full(id.parts());
        self.output.count(2 * number + 2);
    }

    pub(crate) fn value(&mut self, value: ValueRef<'_>) -> Result<()> {
        let bits = value.bits();
        match value.ty() {
            Type::Bool => self.output.flag(bits != 0),
            Type::Int | Type::Enum(_) => self.output.int(bits as i64),
            Type::Float if let Some(naming) = self.naming => naming.float(self, bits),
            Type::Float => self.float(bits),
            ty @ Type::Struct(_) if self.catalog.is_task(ty) => self.wait(WaitId(bits)),
            Type::Struct(_) => with_stack(|| self.fields(value))?,
            Type::Object(_) => self.object(value.object()),
            Type::Weak(_) if bits == 0 => self.object(None),
            Type::Weak(_) => self.weak(self.machine.weak_key(bits)),
            Type::Class(_) => self.class(value.class().map(|class| class.id)),
            _ => self.counted(value)?,
        }
        Ok(())
    }

    fn fields(&mut self, value: ValueRef<'_>) -> Result<()> {
        let registry = &self.machine.linked_image().registry;
        match value.unpack(registry) {
            Unpacked::Optional(inner) => {
                self.output.flag(inner.is_some());
                return inner.map_or(Ok(()), |inner| self.value(inner));
            }
            Unpacked::Entry(_, number, fields) => {
                self.output.int(number);
                return fields.map_or(Ok(()), |fields| self.value(fields));
            }
            Unpacked::Other => {}
        }
        let start = self.output.0.len();
        for (field, value) in value.fields(registry) {
            if self.catalog.policy.writes(registry, field) {
                self.value(value)?;
            }
        }
        // Every value takes at least one byte, which is what bounds a reader's loops.
        if self.output.0.len() == start {
            self.output.flag(false);
        }
        Ok(())
    }

    /// Writes text, a container or a delegate.
    fn counted(&mut self, value: ValueRef<'_>) -> Result<()> {
        let ty = value.ty();
        let is_delegate = matches!(ty, Type::Delegate(_));
        let cell = value
            .cell()
            .filter(|cell| is_delegate || cell.length() > 0 || self.fidelity == Fidelity::Exact);
        // Where there are no tags, this is a length of zero.
        let Some(cell) = cell else {
            self.output.count(tag::EMPTY);
            return Ok(());
        };
        let contents = |encoder: &mut Self| with_stack(|| encoder.contents(value, cell));
        if self.fidelity == Fidelity::Contents {
            let is_text = matches!(ty, Type::String | Type::Name);
            self.machine
                .charge(1 + if is_text { text_steps(cell.length()) } else { cell.length() })?;
            contents(self)?;
            return (self.catalog.policy.check_size)(self.output.0.len());
        }
        // A shared cell is written once. Otherwise a few shared arrays could take longer than there is time.
        let is_shared = cell.count() > 1;
        let before = is_shared.then(|| self.shared.get(&value.bits())).flatten();
        if let Some(&(_, mark)) = before.filter(|(other, _)| is_delegate || other == ty) {
            if self.is_hashing() {
                self.output.bits(mark);
            } else {
                self.output.number(tag::AGAIN as u64 + mark);
            }
            return Ok(());
        }
        let mark = if self.is_hashing() {
            let (hash, outcome) = self.hashed(contents);
            outcome?;
            self.output.bits(hash);
            hash
        } else {
            let position = self.output.0.len();
            self.output.count(if is_shared { tag::SHARED } else { tag::UNSHARED });
            if is_shared {
                self.output.optional(self.constants.index_of(value.bits()));
            }
            contents(self)?;
            position as u64
        };
        if is_shared {
            self.shared.entry(value.bits()).or_insert_with(|| (ty.clone(), mark));
        }
        Ok(())
    }

    fn contents(&mut self, value: ValueRef<'_>, cell: CellRef) -> Result<()> {
        let is_exact = self.fidelity == Fidelity::Exact;
        let is_table = matches!(value.ty(), Type::Map(_) | Type::Set(_));
        // A loop that waits holds a position in its table, so the gaps stay.
        let length = if is_exact && is_table { cell.as_table().positions() } else { cell.length() };
        if is_exact && !matches!(value.ty(), Type::Delegate(_)) {
            self.output.count(cell.capacity() - length);
        }
        match value.ty() {
            Type::Array(_) => {
                self.output.count(length);
                for element in value.elements() {
                    self.value(element)?;
                }
            }
            Type::Map(_) | Type::Set(_) => {
                self.output.count(length);
                for entry in value.positions() {
                    if is_exact {
                        self.output.flag(entry.is_some());
                    }
                    let Some((key, value)) = entry else { continue };
                    self.value(key)?;
                    if let Some(value) = value {
                        self.value(value)?;
                    }
                }
            }
            Type::Delegate(_) => {
                check_delegate_depth(self.delegate_depth)?;
                self.delegate_depth += 1;
                self.delegate(cell.as_delegate())?;
                self.delegate_depth -= 1;
            }
            _ => self.output.text(value.text()),
        }
        Ok(())
    }

    fn delegate(&mut self, delegate: DelegateRef) -> Result<()> {
        let function = delegate.function();
        let registry = &self.machine.linked_image().registry;
        let entry = self.catalog.function(self.machine, function);
        if self.is_hashing() {
            self.output.bits(entry.name_hash);
        } else {
            self.output.count(entry.number);
        }
        // Through `super`, it would not be the object's own.
        let slot = delegate.receiver().zip(function.virtual_slot());
        self.output
            .flag(slot.is_none_or(|(object, slot)| object.class().dispatch(slot) == function));
        self.output.flag(delegate.is_unbound());
        self.output.count(delegate.bound_values().count());
        // The catalog's types differ from the function's own in that an awaiter's first is a task.
        for (value, ty) in delegate.bound_values().zip(&entry.inputs) {
            self.value(value.part(registry, 0, ty))?;
        }
        Ok(())
    }

    /// Writes a usable object's properties under a sparse policy. Those that are as in the
    /// `template` are left out.
    pub(crate) fn members(&mut self, object: ObjectRef, template: Option<ObjectRef>) -> Result<()> {
        for place in &self.catalog.class(self.machine.image(), object.class().id).places {
            let is_written = match (place.role, template) {
                (Role::Value, Some(template)) => !self.is_same(object, template, place)?,
                (role, _) => role == Role::Value || self.catalog.policy.fields != Fields::Lasting,
            };
            self.output.flag(is_written);
            if is_written {
                self.named_property(object, place)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    pub(super) fn named_property(
        &mut self,
        object: ObjectRef,
        place: &PropertyPlace,
    ) -> Result<()> {
        self.property(object, place).map_err(|error| {
            let name = &self.machine.image().registry[place.id].field.info.name;
            error
                .about(format_args!("`{name}` of {}", self.machine.population.objects.name(object)))
        })
    }

    fn is_same(
        &mut self,
        object: ObjectRef,
        template: ObjectRef,
        place: &PropertyPlace,
    ) -> Result<bool> {
        let registry = &self.machine.linked_image().registry;
        let (Property::Slots(ours), Property::Slots(theirs)) =
            (place.of(object), place.of(template))
        else {
            return Ok(false);
        };
        let [ours, theirs] = [ours.get(), theirs.get()];
        if ours.is_identical(registry, theirs) {
            return Ok(true);
        }
        if !ours.equals(self.machine, registry, theirs)? {
            return Ok(false);
        }
        let [ours, theirs] = [ours, theirs].map(|value| spelled(self.machine.read_value(value)));
        Ok(ours.is_some() && ours == theirs)
    }

    fn property(&mut self, object: ObjectRef, place: &PropertyPlace) -> Result<()> {
        match place.of(object) {
            Property::Slots(list) if place.role == Role::Dispatcher && self.is_hashing() => {
                self.hash_listeners(list.get())
            }
            Property::Slots(value) => self.value(value.get()),
            Property::Rust(field) if field.is_empty() => {
                self.output.count(tag::EMPTY);
                Ok(())
            }
            Property::Rust(field) => self.with_scratch(&place.ty, |encoder, copy| {
                field.load(encoder.machine, copy)?;
                encoder.value(copy.get())
            }),
        }
    }

    /// Lends a zeroed value, and releases what is left in it.
    pub(super) fn with_scratch(
        &mut self,
        ty: &Type,
        body: impl FnOnce(&mut Self, ValueMut<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut scratch = OwnedValue::zeroed(&self.machine.image().registry, ty);
        let outcome = guarded(|| body(self, scratch.get_mut()));
        scratch.release(&mut self.machine.heap);
        outcome
    }

    /// Leaves out the host's closures, and the listeners that have yet to be tidied away.
    fn hash_listeners(&mut self, list: ValueRef<'_>) -> Result<()> {
        for listener in
            list.elements().filter_map(ValueRef::delegate).filter(|it| it.is_listening())
        {
            if self.catalog.function(self.machine, listener.function()).role
                != FunctionRole::Closure
            {
                self.delegate(listener)?;
            }
        }
        self.output.flag(false);
        Ok(())
    }
}

/// What [`Encoder::reference`] writes.
#[inline(always)]
pub(crate) fn reference_number(index: Option<usize>) -> usize {
    index.map_or(0, |index| 2 * index + 1)
}
