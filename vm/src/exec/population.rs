//! All of a VM's objects and waits, as one part.
//!
//! A restore or a reload builds a second population beside the first, and swaps the two only if all went
//! well. So whatever has to change together with the objects belongs in here.

use std::any::TypeId;
use std::sync::Arc;

use bpvm_model::types::ClassId;

use super::Machine;
use super::waits::Waits;
use crate::heap::{ObjectRef, Objects};

pub(crate) struct Population {
    pub objects: Objects,
    pub waits: Waits,
    classes: Vec<ClassState>,
    /// Each is a root until it is destroyed, and then leaves the list.
    singletons: Vec<(TypeId, ObjectRef)>,
    /// The objects that have been destroyed during the outermost call, and still have their members.
    destroyed: Vec<ObjectRef>,
    /// Whether those keep their members through the ends of calls.
    holds_destroyed: bool,
    /// An object and a function that the host has found stay as they are until this is replaced.
    lease: Arc<()>,
}

/// What a VM keeps for each class besides its layout.
#[derive(Default)]
pub(crate) struct ClassState {
    /// `None` only while the class is being loaded.
    default_object: Option<ObjectRef>,
    next_number: u64,
}

impl Population {
    pub fn new(objects: Objects, waits: Waits, class_count: usize) -> Self {
        let mut population = Self {
            objects,
            waits,
            classes: Vec::new(),
            singletons: Vec::new(),
            destroyed: Vec::new(),
            holds_destroyed: false,
            lease: Arc::default(),
        };
        population.set_class_count(class_count);
        population
    }

    /// Makes room for classes that are being loaded, or forgets those of a load that has failed.
    pub fn set_class_count(&mut self, count: usize) {
        self.classes.resize_with(count, ClassState::default);
    }

    #[inline(always)]
    pub fn default_object(&self, class: ClassId) -> Option<ObjectRef> {
        self.classes.get(class.index())?.default_object
    }

    /// Makes an object the default object of its class.
    pub fn set_default_object(&mut self, object: ObjectRef) {
        self.classes[object.class().id.index()].default_object = Some(object);
    }

    pub fn default_objects(&self) -> impl Iterator<Item = ObjectRef> {
        self.classes.iter().filter_map(|class| class.default_object)
    }

    /// The number in the name of the class's next object, such as the 3 of `Door_3`.
    pub fn next_number(&self, class: ClassId) -> u64 {
        self.classes[class.index()].next_number
    }

    pub fn set_next_number(&mut self, class: ClassId, number: u64) {
        self.classes[class.index()].next_number = number;
    }

    /// All that a new object of a class needs, if the table has a free entry.
    #[inline(always)]
    pub fn vacancy(&mut self, class: ClassId) -> Option<Vacancy<'_>> {
        let ClassState { default_object, next_number, .. } = self.classes.get_mut(class.index())?;
        Some(Vacancy {
            template: (*default_object)?,
            next_number,
            entry: self.objects.free_entry()?,
        })
    }

    #[inline(always)]
    pub fn take_number(&mut self, class: ClassId) -> u64 {
        let next = &mut self.classes[class.index()].next_number;
        *next += 1;
        *next - 1
    }

    /// Each with the type of its Rust struct.
    #[inline(always)]
    pub fn singletons(&self) -> &[(TypeId, ObjectRef)] {
        &self.singletons
    }

    /// Lists a valid object of a Rust class as the one of its type. Says whether it could be.
    pub fn add_singleton(&mut self, object: ObjectRef) -> bool {
        let class = object.class();
        let rust_type = class.memory.native.rust_type;
        let can_be_added = class.definition.native.is_some()
            && object.is_valid()
            && self.singletons.iter().all(|it| it.0 != rust_type);
        if can_be_added {
            self.singletons.push((rust_type, object));
        }
        can_be_added
    }

    #[inline(always)]
    pub fn destroyed(&self) -> &[ObjectRef] {
        &self.destroyed
    }

    #[inline(always)]
    pub fn note_destroyed(&mut self, object: ObjectRef) {
        self.destroyed.push(object);
        if object.class().definition.native.is_some() {
            self.singletons.retain(|(_, singleton)| *singleton != object);
        }
    }

    pub fn forget_destroyed(&mut self) {
        self.destroyed.clear();
        self.destroyed.shrink_to(256);
    }

    #[inline(always)]
    pub fn holds_destroyed(&self) -> bool {
        self.holds_destroyed
    }

    pub fn set_holds_destroyed(&mut self, holds: bool) {
        self.holds_destroyed = holds;
    }

    #[inline(always)]
    pub fn lease(&self) -> &Arc<()> {
        &self.lease
    }

    /// Comes before any object may be freed, moved, or given another class.
    pub fn end_lease(&mut self) {
        self.lease = Arc::default();
    }
}

impl Machine {
    /// The collector must be suspended until the roots refer to the population that is in place.
    pub(crate) fn swap_population(&mut self, other: &mut Population) {
        std::mem::swap(&mut self.population, other);
        self.call.has_loose_ends = true;
    }
}

/// The place of an object that is about to be made.
pub(crate) struct Vacancy<'a> {
    template: ObjectRef,
    next_number: &'a mut u64,
    entry: crate::heap::FreeEntry<'a>,
}

impl Vacancy<'_> {
    /// Lists the object. Gives its template, its index and its number.
    #[inline(always)]
    pub fn fill(self, object: ObjectRef) -> (ObjectRef, u32, u64) {
        let index = self.entry.fill(object);
        *self.next_number += 1;
        (self.template, index, *self.next_number - 1)
    }
}
