//! Creating and freeing objects.
//!
//! An object starts as a copy of its class's default object, as in Unreal, so creating one runs no
//! initialisers. Destroying is apart from freeing: a destroyed object loses its members when the host's
//! outermost call ends, but its header stays until the collector finds that nothing refers to it.
#![expect(unsafe_code, reason = "this is the VM's memory")]

use std::alloc::Layout;
use std::ops::Range;
use std::ptr::NonNull;

use bpvm_model::error::{Error, ErrorKind, Result, error, guarded};
use bpvm_model::types::{SLOT_BYTES, Slot};
use bpvm_platform::with_stack;

use super::Machine;
use crate::heap::{
    ObjectHeader, ObjectRef, ObjectState, Objects, copy_slots, refused_by_system, retain,
    text_steps, zero_slots,
};
use crate::image::{Linked, LinkedClass, OBJECT_BYTES_PER_STEP, OBJECT_HEADER_BYTES};

const HOST: i32 = OBJECT_HEADER_BYTES as i32;

/// The object's layout must extend the template's, and its slots hold no counts yet.
#[inline(always)]
pub(crate) unsafe fn copy_defaults(template: ObjectRef, object: ObjectRef) {
    let memory = &template.class().memory;
    let start = memory.slots_start as i32;
    let bytes = memory.slots_end - memory.slots_start;
    // SAFETY: the object has the template's slots at the same offsets, and they hold no counts. The
    // copies get their own counts, and dispatchers start empty.
    unsafe {
        copy_slots(template.at(start), object.at(start), bytes / SLOT_BYTES);
        if bytes > 0 {
            for offset in &memory.dispatchers {
                *object.at::<Slot>(*offset) = 0;
            }
            for offset in &memory.counted {
                _ = retain(*object.at(*offset));
            }
        }
    }
}

/// Gives the slots of an object that has been copied from a template of its own class their counts.
#[inline(always)]
unsafe fn count_defaults(object: ObjectRef) {
    let memory = &object.class().memory;
    // SAFETY: these are the object's slots, which hold no counts yet.
    unsafe {
        for offset in &memory.dispatchers {
            *object.at::<Slot>(*offset) = 0;
        }
        for offset in &memory.counted {
            _ = retain(*object.at(*offset));
        }
    }
}

/// Puts `Default` into an object's Rust struct.
///
/// # Safety
/// The memory must be for this class, and hold no struct.
#[inline(always)]
unsafe fn initialise_struct(object: ObjectRef, class: &LinkedClass) -> Result<()> {
    let outcome = guarded(|| {
        // SAFETY: the struct lies within the object's block, aligned.
        unsafe { (class.memory.native.initialise)(object.at(HOST)) };
        Ok(())
    });
    outcome.map_err(|error| error.about(format_args!("creating `{}`", class.name())))
}

impl Machine {
    /// The class default object.
    #[inline]
    pub(crate) fn defaults(&self, class: &LinkedClass) -> ObjectRef {
        self.population.default_object(class.id).expect("a loaded class has a default object")
    }

    /// Takes the number of an object that is not made, and gives its class's default object.
    #[inline(always)]
    pub(crate) fn skip_object(&mut self, class: &LinkedClass) -> Option<ObjectRef> {
        let defaults = self.population.default_object(class.id)?;
        self.population.take_number(class.id);
        Some(defaults)
    }

    /// As `instantiate`, for a class with no Rust struct and no components, if the collector need not run first.
    /// The usual case, with a spare block and a free entry, calls nothing.
    #[inline(always)]
    pub(crate) fn instantiate_quickly(&mut self, class: &LinkedClass) -> Option<ObjectRef> {
        let memory = &class.memory;
        let bytes = memory.slots_end;
        if !memory.is_plain || !self.can_allocate_at_once(bytes + Objects::ENTRY_BYTES) {
            return None;
        }
        let Some(vacancy) = self.population.vacancy(class.id) else {
            return self.instantiate_plain(class);
        };
        let Some(block) = self.heap.blocks.take_spare(bytes) else {
            return self.instantiate_plain(class);
        };
        self.heap.add(bytes + Objects::ENTRY_BYTES);
        // SAFETY: such an object is its header and its slots, as its template is, and the block has that size. The copies get their own
        // counts, and dispatchers start empty.
        unsafe {
            let object = ObjectRef::at_address(block);
            let (template, index, number) = vacancy.fill(object);
            object.at::<ObjectHeader>(0).write(ObjectHeader::new(
                Linked::to(class),
                index,
                self.collector.black(),
                number,
                None,
            ));
            copy_slots(
                template.at(HOST),
                object.at(HOST),
                (bytes - OBJECT_HEADER_BYTES) / SLOT_BYTES,
            );
            if !memory.counted.is_empty() {
                count_defaults(object);
            }
            Some(object)
        }
    }

    /// The rest of that, which may have to ask the system for memory.
    #[inline(never)]
    fn instantiate_plain(&mut self, class: &LinkedClass) -> Option<ObjectRef> {
        let memory = &class.memory;
        let template = self.population.default_object(class.id)?;
        let index = self.population.objects.next_index()?;
        let block = self.heap.blocks.take(memory.allocation)?;
        // SAFETY: such an object is its header and its slots, as its template is.
        unsafe {
            let object = ObjectRef::at_address(block);
            self.open_object(object, index, class, None, false);
            copy_defaults(template, object);
            Some(object)
        }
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
            self.charge(text_steps(host_bytes))?;
        }
        let object = self.allocate_object(class, outer, is_template)?;
        if host_bytes > 0 {
            self.add_host_bytes(host_bytes);
        }
        let Some(template) = template else { return Ok(object) };
        assert!(
            (template.class().is(class) || class.is_a(&template.class())) && template.is_usable(),
            "not a template of the class"
        );
        let memory = &template.class().memory;
        // SAFETY: the object's layout extends the template's, and its slots are zero so far.
        unsafe {
            copy_defaults(template, object);
            // A native child's own `Default` decides what its parent's fields start as.
            if class.definition.native.is_none() || template.class().id == class.id {
                for run in &memory.plain_host_bytes {
                    let from = template.at::<u8>(run.start as i32);
                    object.at::<u8>(run.start as i32).copy_from_nonoverlapping(from, run.len());
                }
                for field in &memory.cloned_host_fields {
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
        let offsets = &template.class().memory.components;
        // SAFETY: both have these slots, which hold objects. The template keeps its own alive.
        unsafe {
            for offset in offsets {
                *object.at::<Slot>(*offset) = 0;
            }
            for offset in offsets {
                let Some(part) = ObjectRef::from_slot(*template.at(*offset)) else { continue };
                self.charge(1)?;
                let copy = with_stack(|| {
                    self.copy_template(&part.class(), Some(part), Some(object), is_template)
                })?;
                *object.at(*offset) = copy.to_slot();
            }
        }
        Ok(())
    }

    /// An object at a vacant index that is not on the free list. Without a struct, it is dead.
    #[inline(always)]
    pub(crate) fn allocate_at(
        &mut self,
        index: usize,
        class: &LinkedClass,
        has_struct: bool,
    ) -> Result<ObjectRef> {
        let object = self.allocate_memory(class, has_struct)?;
        // SAFETY: the memory is new, and for this class.
        unsafe { self.write_header(object, index as u32, class, None, ObjectRef::TEMPLATE) };
        self.population.objects.insert_at(index, object);
        if !has_struct {
            // SAFETY: its slots are all zero.
            unsafe { object.set_state(ObjectState::Dead) };
        }
        Ok(object)
    }

    /// As [`allocate_at`](Self::allocate_at) with a struct, in the memory of an object of another
    /// table, and with that one's class and index. The slots that are not counted keep their bits.
    ///
    /// # Safety
    /// What the object held must have been moved out, and its references must be written over
    /// before anything follows them. After an error its memory holds nothing.
    #[inline(always)]
    pub(crate) unsafe fn renew_object(&mut self, object: ObjectRef) -> Result<()> {
        let class = &*object.class();
        let index = object.index();
        self.reserve(class.memory.cost + Objects::ENTRY_BYTES)?;
        // SAFETY: the memory is for this class, and holds nothing.
        unsafe {
            for offset in &class.memory.counted {
                *object.at::<Slot>(*offset) = 0;
            }
            initialise_struct(object, class)?;
            self.write_header(object, index, class, None, ObjectRef::TEMPLATE);
        }
        self.population.objects.insert_at(index as usize, object);
        Ok(())
    }

    /// Makes an object dead whose Rust struct has moved away, or has never been there.
    #[inline]
    pub(crate) fn forget_struct(&mut self, object: ObjectRef) {
        let memory = &object.class().memory;
        // SAFETY: these are the object's counted and traced slots, and a dead object has zero in all of them.
        unsafe {
            object.set_state(ObjectState::Dead);
            for offset in &memory.counted {
                self.heap.replace(object.at(*offset), 0);
            }
            for offset in &memory.references {
                *object.at::<Slot>(*offset) = 0;
            }
        }
    }

    /// An object with zero in its slots, and `Default` in its host struct.
    #[inline(always)]
    fn allocate_object(
        &mut self,
        class: &LinkedClass,
        outer: Option<ObjectRef>,
        is_template: bool,
    ) -> Result<ObjectRef> {
        self.population
            .objects
            .next_index()
            .ok_or_else(|| refused_by_system(Objects::ENTRY_BYTES))?;
        let object = self.allocate_memory(class, true)?;
        // Asked again, since a collection may have freed another entry.
        let index =
            self.population.objects.next_index().expect("no entry has been taken meanwhile");
        // SAFETY: the memory is new, and for this class.
        unsafe { self.open_object(object, index, class, outer, is_template) };
        Ok(object)
    }

    /// All of an object but its header.
    #[inline(always)]
    fn allocate_memory(&mut self, class: &LinkedClass, has_struct: bool) -> Result<ObjectRef> {
        let memory = &class.memory;
        let cost = memory.cost + Objects::ENTRY_BYTES;
        self.reserve(cost)?;
        self.charge(memory.cost / OBJECT_BYTES_PER_STEP)?;
        let start =
            self.heap.blocks.take(memory.allocation).ok_or_else(|| refused_by_system(cost))?;
        // SAFETY: the header, the struct and the slots lie within the block, aligned.
        unsafe {
            let object = ObjectRef::at_address(start.add(memory.prefix));
            if has_struct && let Err(error) = initialise_struct(object, class) {
                self.heap.blocks.give_back(start, memory.allocation);
                return Err(error);
            }
            zero_slots(start.as_ptr().cast(), memory.prefix / SLOT_BYTES);
            zero_slots(
                object.at(memory.slots_start as i32),
                (memory.slots_end - memory.slots_start) / SLOT_BYTES,
            );
            Ok(object)
        }
    }

    /// Numbers a new object of this class, and lists it at the next index.
    #[inline(always)]
    unsafe fn open_object(
        &mut self,
        object: ObjectRef,
        index: u32,
        class: &LinkedClass,
        outer: Option<ObjectRef>,
        is_template: bool,
    ) {
        let number =
            if is_template { ObjectRef::TEMPLATE } else { self.population.take_number(class.id) };
        // SAFETY: the caller gives new memory for this class.
        unsafe { self.write_header(object, index, class, outer, number) };
        self.population.objects.insert(object);
    }

    /// Also counts the object's memory.
    #[inline(always)]
    unsafe fn write_header(
        &mut self,
        object: ObjectRef,
        index: u32,
        class: &LinkedClass,
        outer: Option<ObjectRef>,
        number: u64,
    ) {
        // SAFETY: every class is made for a keeper.
        let header = ObjectHeader::new(
            unsafe { Linked::to(class) },
            index,
            self.collector.black(),
            number,
            outer,
        );
        // SAFETY: the caller gives new memory for this class.
        unsafe { object.at::<ObjectHeader>(0).write(header) };
        self.heap.add(class.memory.cost + Objects::ENTRY_BYTES);
    }

    /// From now on it is not valid.
    #[inline]
    pub(crate) fn mark_destroyed(&mut self, object: ObjectRef) {
        if object.is_usable() {
            // SAFETY: it is usable, and so has its struct.
            unsafe { object.set_state(ObjectState::Destroyed) };
        }
        self.set_rooted(object, false);
        self.population.note_destroyed(object);
        self.call.has_loose_ends = true;
    }

    /// Takes their members from the objects destroyed during the call that is now ending.
    #[cold]
    pub(crate) fn release_destroyed(&mut self) {
        // Dropping a struct cannot reach the VM, so the list stays as it is meanwhile.
        for position in 0..self.population.destroyed().len() {
            let object = self.population.destroyed()[position];
            self.before_change(object);
            self.drop_members(object);
        }
        self.population.forget_destroyed();
    }

    #[inline(always)]
    fn drop_members(&mut self, object: ObjectRef) {
        if !object.is_usable() {
            return;
        }
        self.forget_struct(object);
        // SAFETY: being dead, the object is past this point for good.
        unsafe { self.drop_struct(object) };
    }

    /// # Safety
    /// The object must still have its struct, which is not used again.
    #[inline(always)]
    unsafe fn drop_struct(&mut self, object: ObjectRef) {
        let Some(drop) = object.class().memory.native.drop else { return };
        if let Err(error) = guarded(|| {
            // SAFETY: nothing borrows the struct, since a borrower has the object rooted and is within
            // a call.
            unsafe { drop(object.at(HOST)) };
            Ok(())
        }) {
            self.report_failed_drop(object, error);
        }
    }

    #[cold]
    fn report_failed_drop(&mut self, object: ObjectRef, error: Error) {
        let name = self.population.objects.name(object);
        self.handlers.report(error.about(format_args!("dropping {name}")));
    }

    /// Frees the objects at these entries of the table that the collection under way has found to be garbage.
    pub(super) fn free_garbage(&mut self, entries: Range<usize>) {
        let survivor = self.collector.black();
        let mut next = entries.start;
        while next < entries.end {
            let garbage =
                self.population.objects.at(next).filter(|it| self.collector.is_condemned(*it));
            match garbage {
                Some(object) if object.class().memory.holds_nothing() && !object.is_renamed() => {
                    next = self.free_plain_garbage(next..entries.end, survivor);
                    continue;
                }
                // SAFETY: marking did not reach the object, and handles no longer resolve to it. It is used only
                // until its block is given back.
                Some(object) => unsafe {
                    self.drop_contents(object);
                    self.population.objects.remove(object);
                    self.give_back_object(object);
                },
                None => {}
            }
            next += 1;
        }
    }

    /// Does that for the objects that hold nothing, up to the first that does. Gives where it has stopped.
    #[inline(never)]
    fn free_plain_garbage(&mut self, entries: Range<usize>, survivor: u8) -> usize {
        let Self { heap, population, .. } = self;
        let mut bytes = 0;
        let end = population.objects.sweep(entries, survivor, |object| {
            let memory = &object.class().memory;
            let is_plain = memory.holds_nothing();
            if is_plain {
                bytes += memory.slots_end + Objects::ENTRY_BYTES;
                // SAFETY: marking did not reach the object, and this is how it was allocated.
                unsafe {
                    let layout = Layout::from_size_align_unchecked(memory.slots_end, SLOT_BYTES);
                    heap.blocks.give_back(NonNull::new_unchecked(object.at(0)), layout);
                }
            }
            is_plain
        });
        heap.subtract(bytes);
        end
    }

    /// Gives an object a copy of the component that a template of its class has at this offset, unless it
    /// has one there. Gives the new component, which has not been constructed.
    pub(crate) fn add_missing_component(
        &mut self,
        object: ObjectRef,
        template: ObjectRef,
        offset: i32,
    ) -> Result<Option<ObjectRef>> {
        assert!(object.class() == template.class() && object.is_usable());
        let (None, Some(part)) = (object.component_at(offset), template.component_at(offset))
        else {
            return Ok(None);
        };
        let component = self.copy_template(&part.class(), Some(part), Some(object), false)?;
        // SAFETY: the template has a component of this class there, and so the object can too.
        unsafe { *object.at(offset) = component.to_slot() };
        Ok(Some(component))
    }

    /// Frees every object, and leaves the table as it is. The memory of those that lie at the
    /// `borrowed` addresses is not given back.
    ///
    /// # Safety
    /// Nothing may use the objects, or look into the table, afterwards.
    pub(crate) unsafe fn free_listed_objects(&mut self, borrowed: Range<usize>) {
        for index in 0..self.population.objects.capacity() {
            if let Some(object) = self.population.objects.at(index) {
                // SAFETY: freeing an object looks at no other.
                unsafe {
                    self.drop_contents(object);
                    if borrowed.contains(&object.block().addr()) {
                        self.heap.subtract(object.class().memory.cost + Objects::ENTRY_BYTES);
                    } else {
                        self.give_back_object(object);
                    }
                }
            }
        }
    }

    /// As `drop_members`, for an object that nothing will look at again.
    #[inline(always)]
    unsafe fn drop_contents(&mut self, object: ObjectRef) {
        if object.is_usable() {
            // SAFETY: these are the object's counted slots, and it still has its struct.
            unsafe {
                for offset in &object.class().memory.counted {
                    self.heap.release(*object.at(*offset));
                }
                self.drop_struct(object);
            }
        }
    }

    #[inline(always)]
    unsafe fn give_back_object(&mut self, object: ObjectRef) {
        let memory = &object.class().memory;
        self.heap.subtract(memory.cost + Objects::ENTRY_BYTES);
        // SAFETY: this is how it was allocated.
        unsafe {
            self.heap.blocks.give_back(NonNull::new_unchecked(object.block()), memory.allocation)
        };
    }
}
