//! Creating, destroying and freeing objects.

use super::cell::refused_by_system;
use super::{
    OBJECT_HEADER_BYTES, ObjectHeader, ObjectRef, ObjectState, Objects, copy_slots, retain,
};
use crate::error::{ErrorKind, Result, error, guarded};
use crate::image::{Linked, LinkedClass};
use crate::machine::Machine;
use crate::types::{SLOT_BYTES, Slot};

/// What a VM keeps for each class besides its layout.
#[derive(Default)]
pub(crate) struct ClassState {
    /// `None` only while the class is being loaded.
    pub default_object: Option<ObjectRef>,
    pub next_number: u64,
}

/// Creating an object costs a step for each so many bytes, so most cost none.
pub(crate) const OBJECT_BYTES_PER_STEP: usize = 512;

const HOST: i32 = OBJECT_HEADER_BYTES as i32;

/// The object's layout must extend the template's, and its slots hold no counts yet.
#[inline(always)]
pub(crate) unsafe fn copy_defaults(template: ObjectRef, object: ObjectRef) {
    let memory = &template.class().get().memory;
    let (start, bytes) = (memory.slots_start as i32, memory.slots_end - memory.slots_start);
    // SAFETY: the caller's promise; the copies get their own counts, and dispatchers start empty.
    unsafe {
        copy_slots(template.at(start), object.at(start), bytes / SLOT_BYTES);
        memory.dispatchers.iter().for_each(|offset| *object.at::<Slot>(*offset) = 0);
        memory.counted.iter().for_each(|offset| _ = retain(*object.at(*offset)));
    }
}

impl Machine {
    /// The class default object.
    pub(crate) fn defaults(&self, class: &LinkedClass) -> ObjectRef {
        self.classes[class.id.index()].default_object.expect("a loaded class has a default object")
    }

    /// As `instantiate`, for a class with no Rust struct and no components, if the collector
    /// need not run first.
    #[inline]
    pub(crate) fn instantiate_quickly(&mut self, class: &LinkedClass) -> Option<ObjectRef> {
        let memory = &class.memory;
        let cost = memory.allocation.size() + Objects::ENTRY_BYTES;
        if !memory.is_plain || !self.can_allocate_at_once(cost) {
            return None;
        }
        let template = self.classes.get(class.id.index())?.default_object?;
        let index = self.objects.next_index()?;
        let object = ObjectRef(self.heap.blocks.take(memory.allocation)?.cast());
        // SAFETY: such an object is its header and its slots, as its template is.
        unsafe {
            self.open_object(object, index, class, None, false);
            copy_defaults(template, object);
        }
        Some(object)
    }

    /// An object with its class's defaults and components, and not yet constructed. The caller
    /// roots it before the collector can next run.
    #[inline]
    pub(crate) fn instantiate(
        &mut self,
        class: &LinkedClass,
        outer: Option<ObjectRef>,
    ) -> Result<ObjectRef> {
        if !class.definition.is_concrete() {
            return Err(error!(
                ErrorKind::WrongClass,
                "`{}` is abstract and cannot be created",
                class.name()
            ));
        }
        self.collect_as_paced();
        self.copy_template(class, Some(self.defaults(class)), outer, false)
    }

    /// An object of `class` that starts as a copy of `template`, which is rooted and is of that
    /// class or a parent of it.
    pub(crate) fn copy_template(
        &mut self,
        class: &LinkedClass,
        template: Option<ObjectRef>,
        outer: Option<ObjectRef>,
        is_template: bool,
    ) -> Result<ObjectRef> {
        let host_bytes = template.map_or(0, ObjectRef::host_bytes);
        if host_bytes > 0 {
            self.reserve(host_bytes)?;
            self.charge(super::text_steps(host_bytes))?;
        }
        let object = self.allocate_object::<true>(class, outer, is_template)?;
        self.add_host_bytes(host_bytes);
        let Some(template) = template else { return Ok(object) };
        assert!(
            class.is_a(&template.class()) && template.is_usable(),
            "not a template of the class"
        );
        let memory = &template.class().get().memory;
        // SAFETY: the object's layout extends the template's, and its slots are zero so far.
        unsafe {
            copy_defaults(template, object);
            // A native child's own `Default` decides what its parent's fields start as.
            if class.definition.native.is_none() || template.class().id == class.id {
                for field in &memory.host_fields {
                    field
                        .access
                        .copy(template.at(field.offset as i32), object.at(field.offset as i32));
                }
            }
        }
        if !memory.components.is_empty() {
            self.copy_components(object, template, is_template)?;
        }
        Ok(object)
    }

    /// Gives an object copies of its template's components. If that fails, it has none for the rest.
    fn copy_components(
        &mut self,
        object: ObjectRef,
        template: ObjectRef,
        is_template: bool,
    ) -> Result<()> {
        self.pin(object);
        let offsets = &template.class().get().memory.components;
        // SAFETY: both have these slots, which hold objects. The template keeps its own alive.
        unsafe {
            offsets.iter().for_each(|offset| *object.at::<Slot>(*offset) = 0);
            for offset in offsets {
                let Some(part) = ObjectRef::from_slot(*template.at(*offset)) else { continue };
                self.charge(1)?;
                let copy = crate::with_stack(|| {
                    self.copy_template(&part.class(), Some(part), Some(object), is_template)
                })?;
                *object.at(*offset) = copy.to_slot();
            }
        }
        Ok(())
    }

    /// An object at a vacant index that is not on the free list. Without a struct, it is dead.
    pub(crate) fn allocate_at(
        &mut self,
        index: usize,
        class: &LinkedClass,
        has_struct: bool,
    ) -> Result<ObjectRef> {
        self.objects.choose_next(index);
        match has_struct {
            true => self.allocate_object::<true>(class, None, true),
            false => self
                .allocate_object::<false>(class, None, true)
                .inspect(|it| it.set_state(ObjectState::Dead)),
        }
    }

    /// Makes an object dead whose Rust struct has moved away, or has never been there.
    pub(crate) fn forget_struct(&mut self, object: ObjectRef) {
        object.set_state(ObjectState::Dead);
        let memory = &object.class().get().memory;
        // SAFETY: these are the object's counted and traced slots.
        unsafe {
            memory.counted.iter().for_each(|offset| self.heap.replace(object.at(*offset), 0));
            memory.traced.iter().for_each(|(offset, _)| *object.at::<Slot>(*offset) = 0);
        }
    }

    /// An object with zero in its slots and, if it has one, `Default` in its host struct.
    fn allocate_object<const HAS_STRUCT: bool>(
        &mut self,
        class: &LinkedClass,
        outer: Option<ObjectRef>,
        is_template: bool,
    ) -> Result<ObjectRef> {
        let memory = &class.memory;
        let cost = memory.allocation.size() + Objects::ENTRY_BYTES;
        self.reserve(cost)?;
        self.charge(memory.slots_end / OBJECT_BYTES_PER_STEP)?;
        let index = self.objects.next_index().ok_or_else(|| refused_by_system(cost))?;
        let start =
            self.heap.blocks.take(memory.allocation).ok_or_else(|| refused_by_system(cost))?;
        // SAFETY: the header and the struct lie within the block, aligned.
        unsafe {
            let object = ObjectRef(start.add(memory.prefix).cast());
            if HAS_STRUCT
                && let Err(error) = guarded(|| Ok((memory.native.initialise)(object.at(HOST))))
            {
                self.heap.blocks.give_back(start, memory.allocation);
                return Err(error.about(format_args!("creating `{}`", class.name())));
            }
            start.write_bytes(0, memory.prefix);
            object
                .at::<u8>(memory.slots_start as i32)
                .write_bytes(0, memory.slots_end - memory.slots_start);
            self.open_object(object, index, class, outer, is_template);
            Ok(object)
        }
    }

    /// Writes the header of a new object of this class, and lists it at the next index.
    #[inline(always)]
    unsafe fn open_object(
        &mut self,
        object: ObjectRef,
        index: u32,
        class: &LinkedClass,
        outer: Option<ObjectRef>,
        is_template: bool,
    ) {
        let counter = &mut self.classes[class.id.index()].next_number;
        let number = if is_template { ObjectRef::TEMPLATE } else { *counter };
        *counter += u64::from(!is_template);
        let (state, mark) = (ObjectState::Alive, self.collector.black());
        let class = Linked::to(class);
        // SAFETY: the caller's promise.
        unsafe {
            object.0.write(ObjectHeader {
                class,
                index,
                state,
                mark,
                is_renamed: false,
                is_ending: false,
                number,
                outer,
            })
        };
        self.objects.insert(object);
        self.heap.add(class.memory.allocation.size() + Objects::ENTRY_BYTES);
    }

    /// From now on it is not valid.
    pub(crate) fn mark_destroyed(&mut self, object: ObjectRef) {
        object.set_state(ObjectState::Destroyed);
        self.set_rooted(object, false);
        self.destroyed.push(object);
        self.has_loose_ends = true;
        self.singletons.retain(|(_, singleton)| *singleton != object);
    }

    /// Takes their members from the objects destroyed during the call that is now ending.
    #[cold]
    pub(crate) fn bury_destroyed(&mut self) {
        let mut destroyed = std::mem::take(&mut self.destroyed);
        for object in destroyed.drain(..) {
            self.before_change(object);
            self.drop_members(object);
        }
        // A short list is kept for the next call, which then allocates nothing.
        destroyed.shrink_to(256);
        self.destroyed = destroyed;
    }

    fn drop_members(&mut self, object: ObjectRef) {
        if !object.is_usable() {
            return;
        }
        self.forget_struct(object);
        let memory = &object.class().get().memory;
        // SAFETY: the object owns these counts and its struct, and being dead it is past this
        // point for good. Nothing borrows the struct, since a borrower has the object rooted and
        // is within a call.
        unsafe {
            if let Some(drop) = memory.native.drop
                && let Err(error) = guarded(|| Ok(drop(object.at(HOST))))
            {
                let name = self.objects.name(object);
                self.report(error.about(format_args!("dropping {name}")));
            }
        }
    }

    /// # Safety
    /// Nothing may use the object afterwards.
    #[inline]
    pub(crate) unsafe fn free_object(&mut self, object: ObjectRef) {
        let memory = &object.class().get().memory;
        if !memory.counted.is_empty() || memory.native.drop.is_some() {
            self.drop_members(object);
        }
        self.objects.remove(object);
        self.heap.bytes -= memory.allocation.size() + Objects::ENTRY_BYTES;
        // SAFETY: this is how it was allocated.
        unsafe {
            self.heap.blocks.give_back(object.0.byte_sub(memory.prefix).cast(), memory.allocation)
        };
    }
}
