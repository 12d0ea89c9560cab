//! Objects: their header, and the table through which the host's handles find them.

use std::ptr::NonNull;
use std::{fmt, ptr};

use bpvm_model::error::{Error, ErrorKind, Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::handle::{Obj, ObjectKey, VmId};
use bpvm_model::name::Name;
use bpvm_model::types::{Slot, SlotKind};
use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::cell::header_fields;
use crate::exec::{Machine, WaitIndex};
use crate::image::{Linked, LinkedClass, NativeClass, OBJECT_HEADER_BYTES};
use crate::state::Spent;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum ObjectState {
    Alive,
    /// Destroyed, with its members usable until the host's outermost call returns.
    Destroyed,
    /// Destroyed, with its members gone.
    Dead,
}

/// All that the VM knows of an object lies here, outside the host's struct.
#[repr(C)]
pub(crate) struct ObjectHeader {
    pub class: Linked<LinkedClass>,
    pub index: u32,
    pub state: ObjectState,
    pub mark: u8,
    pub is_renamed: bool,
    /// Whether destroying it has begun.
    pub is_ending: bool,
    /// Its place among the objects of its class; `TEMPLATE` for default objects.
    pub number: u64,
    pub outer: Option<ObjectRef>,
}

const _: () = assert!(size_of::<ObjectHeader>() <= OBJECT_HEADER_BYTES);

/// An object that has not been swept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ObjectRef(pub(super) NonNull<ObjectHeader>);

impl ObjectRef {
    pub const TEMPLATE: u64 = u64::MAX;

    /// # Safety
    /// The slot must be of the object kind, and the object rooted whenever the collector runs.
    #[inline(always)]
    pub unsafe fn from_slot(slot: Slot) -> Option<Self> {
        NonNull::new(ptr::with_exposed_provenance_mut(slot as usize)).map(Self)
    }

    #[inline(always)]
    pub fn to_slot(self) -> Slot {
        self.0.as_ptr().expose_provenance() as Slot
    }

    header_fields! {
        class: Linked<LinkedClass>;
        index: u32;
        state / set_state: ObjectState;
        mark / set_mark: u8;
        is_renamed / set_is_renamed: bool;
        is_ending: bool;
        number: u64;
        outer / set_outer: Option<ObjectRef>;
    }

    #[inline(always)]
    pub fn is_valid(self) -> bool {
        self.state() == ObjectState::Alive
    }

    pub fn begin_ending(self) {
        // SAFETY: the object is live, and no reference to its header is ever held.
        unsafe { (*self.0.as_ptr()).is_ending = true }
    }

    /// For an object that is being put back as it was.
    pub fn set_identity(self, number: u64, state: ObjectState) {
        // SAFETY: the header is there for as long as the object.
        let header = unsafe { &mut *self.0.as_ptr() };
        (header.number, header.state, header.is_ending) =
            (number, state, state != ObjectState::Alive);
    }

    /// The component at this offset, if the class has one there.
    pub fn component_at(self, offset: i32) -> Option<Self> {
        self.class()
            .memory
            .components
            .contains(&offset)
            // SAFETY: a component's slot holds an object, or zero.
            .then(|| unsafe { Self::from_slot(*self.at(offset)) })?
    }

    /// The component must be of the class that is declared there.
    pub fn set_component_at(self, offset: i32, component: Option<Self>) {
        assert!(self.class().memory.components.contains(&offset));
        // SAFETY: it is a component's slot.
        unsafe { *self.at(offset) = component.map_or(0, Self::to_slot) };
    }

    /// Whether its members can be used.
    #[inline(always)]
    pub fn is_usable(self) -> bool {
        self.state() != ObjectState::Dead
    }

    /// Whether it is a class default object, or a component of one.
    #[inline(always)]
    pub fn is_template(self) -> bool {
        self.number() == Self::TEMPLATE
    }

    /// The address `bytes` from the header.
    #[inline(always)]
    pub fn at<T>(self, bytes: i32) -> *mut T {
        self.0.as_ptr().wrapping_byte_offset(bytes as isize).cast()
    }

    /// The start of its memory, which has room for some things before the header.
    #[inline(always)]
    pub fn block(self) -> *mut u8 {
        self.at::<u8>(0).wrapping_sub(self.class().memory.prefix)
    }

    /// # Safety
    /// `block` must be a copy of this object's, aligned as that is.
    #[inline(always)]
    pub unsafe fn in_block(self, block: *mut u8) -> Self {
        // SAFETY: the copy has its header at the same offset.
        Self(unsafe { NonNull::new_unchecked(block.add(self.class().memory.prefix).cast()) })
    }

    /// The host's struct, if it is still there and is, or begins with, a `T`.
    #[inline(always)]
    pub fn host<T: NativeClass>(self) -> Option<NonNull<T>> {
        let is_there = self.is_usable() && self.class().has_struct::<T>();
        // SAFETY: the struct lies within the object.
        is_there.then(|| unsafe { self.0.byte_add(OBJECT_HEADER_BYTES).cast() })
    }

    /// The memory that its Rust properties hold. Nothing may be borrowing its struct.
    #[inline]
    pub(super) fn host_bytes(self) -> usize {
        if !self.is_usable() {
            return 0;
        }
        let fields = self.class().get().memory.owning_host_fields.iter();
        // SAFETY: the layout says what is where, and the struct is still there.
        fields.map(|field| unsafe { field.access.owned_bytes(self.at(field.offset as i32)) }).sum()
    }

    /// Its components, while its members can be used.
    #[inline]
    pub fn components(self) -> impl Iterator<Item = Self> {
        // SAFETY: these slots hold objects, which this one keeps alive.
        let component = move |offset: &i32| unsafe { Self::from_slot(*self.at(*offset)) };
        self.class().get().memory.components.iter().filter_map(component)
    }
}

#[derive(Clone, Copy)]
struct Entry {
    object: Option<ObjectRef>,
    /// Never zero, and never reused for this entry.
    generation: u32,
    /// The oldest of the waits that end with the object.
    first_wait: Option<WaitIndex>,
}

/// Every object of a VM.
#[derive(Default)]
pub(crate) struct Objects {
    entries: Vec<Entry>,
    free: Vec<u32>,
    names: HashMap<u32, Name>,
    /// The root set, by index. Unlike a list, it takes no time to change and can be marked in slices.
    pub(super) rooted: FixedBitSet,
    pub count: usize,
    pub spent: Spent,
}

impl Objects {
    /// What an object costs besides its own memory.
    pub const ENTRY_BYTES: usize = size_of::<Entry>();

    /// The index that the next object will get.
    #[inline]
    pub(super) fn next_index(&self) -> Option<u32> {
        self.free.last().copied().or_else(|| u32::try_from(self.entries.len()).ok())
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, object: ObjectRef) {
        self.count += 1;
        match self.free.pop() {
            Some(index) => self.entries[index as usize].object = Some(object),
            None => {
                let generation = self.spent.first(self.entries.len());
                self.entries.push(Entry { object: Some(object), generation, first_wait: None })
            }
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, object: ObjectRef) {
        self.count -= 1;
        if object.is_renamed() {
            self.names.remove(&object.index());
        }
        self.vacate(object.index());
    }

    /// Makes an entry free, under its next generation.
    #[inline]
    pub fn vacate(&mut self, index: u32) {
        let entry = &mut self.entries[index as usize];
        entry.object = None;
        if let Some(generation) = self.spent.after(index as usize, entry.generation) {
            entry.generation = generation;
            self.free.push(index);
        }
    }

    pub fn capacity(&self) -> usize {
        self.entries.len()
    }

    /// In the order of their indices.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = ObjectRef> {
        self.entries.iter().filter_map(|entry| entry.object)
    }

    #[inline]
    pub fn at(&self, index: usize) -> Option<ObjectRef> {
        self.entries[index].object
    }

    #[inline(always)]
    pub fn find(&self, index: u32, generation: u32) -> Option<ObjectRef> {
        // Written so, and not with `get`, it takes two instructions less in every call.
        if index as usize >= self.entries.len() {
            return None;
        }
        let entry = &self.entries[index as usize];
        let object = entry.object?;
        (entry.generation == generation).then_some(object)
    }

    #[inline]
    pub fn generation(&self, object: ObjectRef) -> u32 {
        self.entries[object.index() as usize].generation
    }

    #[inline]
    pub fn first_wait(&mut self, object: ObjectRef) -> &mut Option<WaitIndex> {
        &mut self.entries[object.index() as usize].first_wait
    }

    pub fn oldest_wait(&self, object: ObjectRef) -> Option<WaitIndex> {
        self.entries[object.index() as usize].first_wait
    }

    pub fn rename(&mut self, object: ObjectRef, name: Name) {
        object.set_is_renamed(true);
        self.names.insert(object.index(), name);
    }

    /// `Door_0`, `Default__Door`, or the name that the host gave it.
    pub fn name(&self, object: ObjectRef) -> impl fmt::Display + use<> {
        let given = self.given_name(object).cloned();
        fmt::from_fn(move |formatter| match (&given, object.class().name()) {
            (Some(name), _) => formatter.write_str(name),
            (None, class) if object.is_template() => write!(formatter, "Default__{class}"),
            (None, class) => write!(formatter, "{class}_{}", object.number()),
        })
    }
}

// For building a table that was written down.
impl Objects {
    /// None of its entries is in use, or free.
    pub fn vacant(generations: impl Iterator<Item = u32>, spent: Spent) -> Self {
        let entry = |generation| Entry { object: None, generation, first_wait: None };
        Self { entries: generations.map(entry).collect(), spent, ..Self::default() }
    }

    /// Each entry's generation, and whether it is in use.
    pub fn generations(&self) -> impl ExactSizeIterator<Item = (u32, bool)> {
        self.entries.iter().map(|entry| (entry.generation, entry.object.is_some()))
    }

    pub fn free(&self) -> impl Iterator<Item = u32> {
        self.free.iter().copied()
    }

    /// The entries must be vacant.
    pub fn set_free(&mut self, free: &[u32]) {
        free.clone_into(&mut self.free);
    }

    /// Lists an object at an entry that is vacant but not free.
    #[inline(always)]
    pub(super) fn insert_at(&mut self, index: usize, object: ObjectRef) {
        assert!(self.entries[index].object.replace(object).is_none());
        self.count += 1;
    }

    /// Lists an object in place of the one that has its index.
    #[inline(always)]
    pub fn replace(&mut self, object: ObjectRef) {
        self.entries[object.index() as usize].object = Some(object);
    }

    /// Moves an object with no name and no waits to an entry that is vacant but not free.
    pub fn relocate(&mut self, object: ObjectRef, index: u32) {
        assert!(self.entries[index as usize].object.replace(object).is_none());
        self.vacate(object.index());
        // SAFETY: the header is there for as long as the object.
        unsafe { (*object.0.as_ptr()).index = index };
    }

    /// The root set.
    pub fn rooted(&self) -> impl Iterator<Item = ObjectRef> {
        self.rooted.ones().filter_map(|index| self.entries.get(index)?.object)
    }

    #[inline]
    pub fn is_rooted(&self, object: ObjectRef) -> bool {
        self.rooted.contains(object.index() as usize)
    }

    #[inline]
    pub fn given_name(&self, object: ObjectRef) -> Option<&Name> {
        object.is_renamed().then(|| self.names.get(&object.index()))?
    }
}

impl Machine {
    #[inline]
    pub(crate) fn key_of(&self, object: ObjectRef) -> ObjectKey {
        ObjectKey {
            vm: self.id,
            index: object.index(),
            generation: self.objects.generation(object),
        }
    }

    /// A handle for the host. Inside a call, the object then lives until that call returns.
    #[inline]
    pub(crate) fn handle_of<T>(&mut self, object: ObjectRef) -> Obj<T> {
        self.pin(object);
        Obj::from_key(self.key_of(object))
    }

    #[inline]
    pub(crate) fn pin(&mut self, object: ObjectRef) {
        if self.nesting > 0 {
            self.pins.push((object.to_slot(), SlotKind::Object));
        }
    }

    /// The handle's object, for a look that is over before the collector next runs.
    #[inline(always)]
    pub(crate) fn find(&self, key: ObjectKey) -> Option<ObjectRef> {
        let object = self.objects.find(key.index, key.generation)?;
        if self.collector.idle_vm == key.vm.number() {
            return Some(object);
        }
        std::hint::cold_path();
        (key.vm == self.id && !self.collector.is_condemned(object)).then_some(object)
    }

    /// The handle's object, if [`resolve`](Self::resolve) would have nothing more to do.
    #[inline(always)]
    pub(crate) fn find_quickly(&self, key: ObjectKey) -> Option<ObjectRef> {
        if self.collector.idle_vm != key.vm.number() {
            return None;
        }
        self.objects.find(key.index, key.generation)
    }

    /// As [`find`](Self::find), with the reason if there is none.
    #[inline(always)]
    pub(crate) fn peek(&self, key: ObjectKey) -> Result<ObjectRef> {
        self.find(key).ok_or_else(|| self.lost_handle(key.vm))
    }

    #[cold]
    fn lost_handle(&self, vm: VmId) -> Error {
        if vm == self.id {
            error!(ErrorKind::StaleHandle, "the handle is stale: its object has been collected")
        } else {
            error!(ErrorKind::ForeignHandle, "the object handle belongs to another VM")
        }
    }

    /// The handle's object. A collection under way may have missed it, so it is told.
    #[inline]
    pub(crate) fn resolve(&mut self, key: ObjectKey) -> Result<ObjectRef> {
        let object = self.peek(key)?;
        self.collector.keep(object);
        Ok(object)
    }

    /// Adds an object to the root set, or takes it out.
    #[inline]
    pub(crate) fn set_rooted(&mut self, object: ObjectRef, is_rooted: bool) {
        // Marking keeps whatever was a root when it began.
        self.collector.keep(object);
        let (rooted, index) = (&mut self.objects.rooted, object.index() as usize);
        if is_rooted && index >= rooted.len() {
            rooted.grow((index + 1).next_power_of_two());
        }
        if index < rooted.len() {
            rooted.set(index, is_rooted);
        }
    }

    /// The bits of a weak reference.
    pub(crate) fn weaken(&self, object: ObjectRef) -> Slot {
        self.key_of(object).to_weak()
    }

    pub(crate) fn weak_key(&self, weak: Slot) -> ObjectKey {
        ObjectKey { vm: self.id, index: weak as u32, generation: (weak >> 32) as u32 }
    }

    /// The object behind a weak reference, unless it has been destroyed or collected.
    pub(crate) fn strengthen(&mut self, weak: Slot) -> Option<ObjectRef> {
        let key = self.weak_key(weak);
        let object = self.objects.find(key.index, key.generation)?;
        (object.is_valid() && !self.collector.is_condemned(object)).then(|| {
            self.collector.keep(object);
            object
        })
    }

    /// The object in a slot, or the fault for using its `member`.
    ///
    /// # Safety
    /// As for [`ObjectRef::from_slot`].
    #[inline]
    pub(crate) unsafe fn usable(&self, slot: Slot, member: &str) -> Result<ObjectRef> {
        // SAFETY: the caller's promise.
        match unsafe { ObjectRef::from_slot(slot) } {
            Some(object) if object.is_usable() => Ok(object),
            other => Err(self.unusable(other, member)),
        }
    }

    #[cold]
    pub(crate) fn unusable(&self, object: Option<ObjectRef>, member: &str) -> Error {
        match object {
            Some(object) => self.destroyed(object, member),
            None => error!(FaultKind::NoneAccess, "cannot use `{member}` of none"),
        }
    }

    #[cold]
    pub(crate) fn destroyed(&self, object: ObjectRef, member: &str) -> Error {
        let name = self.objects.name(object);
        error!(FaultKind::Destroyed, "cannot use `{member}` of {name}, which has been destroyed")
    }
}
