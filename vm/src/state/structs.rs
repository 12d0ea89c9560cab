//! Moving and copying the host's Rust structs, for a restore or a reload.
//!
//! The codec handles properties and stored fields. But a struct may hold anything else too, and that cannot be
//! written as bytes. So a reload moves each struct as it is, and a restore swaps the fields that are kept.
//!
//! In a rollback most objects are there before and after. Each keeps its address, and takes nothing from the
//! allocator. A restore can still fail at its last object and must then change nothing, so a survivor's bytes
//! are set aside before it is written over: an undo log.
#![expect(unsafe_code, reason = "the host's values are reached by their offsets")]

use std::any::TypeId;
use std::mem::MaybeUninit;

use bpvm_model::error::{Result, guarded};
use bpvm_model::name::Name;
use bpvm_model::types::PropertyId;
use bpvm_model::value::Value;

use crate::exec::{Machine, Population, copy_defaults};
use crate::heap::{ObjectRef, ObjectState, Objects};
use crate::image::{
    Copied, HostField, Image, Linked, LinkedClass, OBJECT_HEADER_BYTES, Treatment, Unreflected,
};

/// As strictly aligned as any object.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Chunk([MaybeUninit<u8>; OBJECT_HEADER_BYTES]);

const _: () = assert!(align_of::<Chunk>() == OBJECT_HEADER_BYTES);

#[inline(always)]
fn chunks_of(object: ObjectRef) -> usize {
    object.class().memory.allocation.size().div_ceil(size_of::<Chunk>())
}

/// The log. A Rust value may be moved by copying its bytes, so a survivor's copy in it is the old
/// object from then on, and the old table lists that.
#[derive(Default)]
pub(super) struct Survivors {
    /// It has room for every old object, and so never moves.
    copies: Vec<Chunk>,
}

impl Survivors {
    pub fn for_table(old: &Objects) -> Self {
        Self { copies: Vec::with_capacity(old.iter().map(chunks_of).sum()) }
    }

    /// Makes a usable object of the old table anew, as an object of the machine's. The snapshot
    /// must then be read into it, or the restore be undone.
    #[inline(always)]
    fn renew(&mut self, machine: &mut Machine, old: &mut Objects, object: ObjectRef) -> Result<()> {
        let bytes = object.class().memory.allocation.size();
        let first = self.copies.len();
        let end = first + chunks_of(object);
        assert!(end <= self.copies.capacity(), "each old object is renewed at most once");
        // SAFETY: the log has room for the block, aligned, and its chunks need not be initialised.
        // The copy owns what the object held, or gives it back if that cannot be made anew.
        unsafe {
            let block = object.block();
            let copy = self.copies.as_mut_ptr().add(first).cast::<u8>();
            copy.copy_from_nonoverlapping(block, bytes);
            if let Err(error) = machine.renew_object(object) {
                block.copy_from_nonoverlapping(copy, bytes);
                return Err(error);
            }
            self.copies.set_len(end);
            old.replace(object.in_block(copy));
        }
        Ok(())
    }

    /// Gives each survivor its old contents and its place in the old table back. The log then
    /// holds the new contents, and the new table lists those.
    pub fn undo(&mut self, old: &mut Objects, new: &mut Objects) {
        for index in 0..old.capacity() {
            let Some(copy) =
                old.at(index).filter(|it| self.addresses().contains(&it.block().addr()))
            else {
                continue;
            };
            let object = new.at(index).expect("a survivor is in both tables");
            let bytes = object.class().memory.allocation.size();
            // SAFETY: both are a whole block of this class, and nothing borrows either.
            unsafe {
                std::ptr::swap_nonoverlapping::<MaybeUninit<u8>>(
                    object.block().cast(),
                    copy.block().cast(),
                    bytes,
                );
            }
            old.replace(object);
            new.replace(copy);
        }
    }

    /// The addresses of the copies, whose memory is the log's and not the heap's.
    fn addresses(&self) -> std::ops::Range<usize> {
        let range = self.copies.as_ptr_range();
        range.start.addr()..range.end.addr()
    }
}

impl Survivors {
    /// Makes an object for a snapshot to be read into. It is the old table's with this index and
    /// generation, if that can be used again.
    #[inline(always)]
    pub fn recreate(
        &mut self,
        machine: &mut Machine,
        old: &mut Objects,
        (index, generation): (usize, u32),
        class: Linked<LinkedClass>,
        (number, state): (u64, ObjectState),
    ) -> Result<ObjectRef> {
        let is_usable = state != ObjectState::Dead;
        let object = match old.find(index as u32, generation) {
            Some(object) if is_usable && object.is_usable() && object.class() == class => {
                self.renew(machine, old, object)?;
                object
            }
            _ => machine.allocate_at(index, &class, is_usable)?,
        };
        // SAFETY: it has a struct unless it is dead, and then its slots are all zero.
        unsafe { object.set_identity(number, state) };
        Ok(object)
    }
}

/// Frees a population that nothing refers to. No script runs, and no native is told.
pub(super) fn discard(machine: &mut Machine, mut population: Population, survivors: &Survivors) {
    machine.swap_population(&mut population);
    machine.free_all_waits();
    // SAFETY: only the population's own objects refer to them, and its table is dropped next.
    unsafe { machine.free_listed_objects(survivors.addresses()) };
    machine.swap_population(&mut population);
}

/// Gives an object that has been restored the fields of its former self that a snapshot does not hold.
pub(super) fn swap_kept_fields(before: ObjectRef, after: ObjectRef) {
    if before == after
        || before.class() != after.class()
        || !before.is_usable()
        || !after.is_usable()
    {
        return;
    }
    for field in &*after.class().memory.unreflected {
        if matches!(field.treatment, Treatment::Kept | Treatment::Undeclared) {
            let [before, after] =
                [before, after].map(|it| it.at::<MaybeUninit<u8>>(field.offset as i32));
            // SAFETY: both are this field, in two structs of one type that nothing borrows.
            unsafe { std::ptr::swap_nonoverlapping(before, after, field.size) };
        }
    }
}

/// Calls `visit` with each unreflected field of a usable object, and a clone of it if it is declared `cloned`.
pub(super) fn clone_fields(
    object: ObjectRef,
    mut visit: impl FnMut(&Unreflected, Option<Copied>) -> Result<()>,
) -> Result<()> {
    assert!(object.is_usable());
    for field in &*object.class().memory.unreflected {
        let Treatment::Cloned(take, _) = field.treatment else {
            visit(field, None)?;
            continue;
        };
        // SAFETY: the treatment is for this field, and no call is under way to borrow it.
        visit(field, Some(unsafe { take(object.at(field.offset as i32)) }))?;
    }
    Ok(())
}

/// Puts such a clone back, if the object has a field of this name that can take it.
pub(super) fn put_clone(object: ObjectRef, name: &Name, copy: &Copied) {
    let class = object.class();
    let field =
        class.memory.unreflected.iter().find(|field| field.name == *name && object.is_usable());
    if let Some(Unreflected { offset, treatment: Treatment::Cloned(_, put), .. }) = field {
        // SAFETY: the treatment is for this field, and checks the copy's type.
        unsafe { put(object.at(*offset as i32), &**copy) };
    }
}

/// A property of a Rust struct. It is at the same place in each class with that struct, in any edition.
#[derive(Clone, Copy)]
pub(super) struct StructField {
    field: HostField,
    rust_type: TypeId,
}

impl StructField {
    pub fn all(class: &LinkedClass) -> impl Iterator<Item = Self> {
        class
            .memory
            .host_fields
            .iter()
            .map(|field| Self { field: *field, rust_type: class.memory.native.rust_type })
    }

    /// The field of a property that the class has, if it lies in the struct.
    pub fn of(image: &Image, class: &LinkedClass, property: PropertyId) -> Option<Self> {
        assert!(class.is_a(image.class(image.registry[property].owner)));
        Some(Self { field: image.host_field(property)?, rust_type: class.memory.native.rust_type })
    }

    pub fn offset(self) -> i32 {
        self.field.offset as i32
    }

    /// Its address in an object. No call may be under way, so nothing borrows it.
    fn address(self, object: ObjectRef) -> *mut u8 {
        assert!(object.is_usable() && object.class().memory.native.rust_type == self.rust_type);
        object.at(self.field.offset as i32)
    }

    pub fn copy(self, from: ObjectRef, to: ObjectRef) {
        assert!(from != to);
        // SAFETY: both are this field, in two structs that nothing borrows.
        unsafe { self.field.access.copy(self.address(from), self.address(to)) }
    }

    pub fn value(self, object: ObjectRef) -> Result<Value> {
        // SAFETY: the address holds this field, which nothing borrows.
        unsafe { self.field.access.value(self.address(object)) }
    }
}

/// The objects of a reload, each of which is to get the Rust struct of its former self.
#[derive(Default)]
pub(super) struct Transplants {
    pairs: Vec<(ObjectRef, ObjectRef)>,
}

impl Transplants {
    /// Lets `build` make objects without structs. If it succeeds, each takes over its struct. Otherwise
    /// they are dead, and the old ones are as they were. `build` must leave their Rust fields alone.
    pub fn run(
        machine: &mut Machine,
        build: impl FnOnce(&mut Machine, &mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut transplants = Self::default();
        let outcome = guarded(|| build(machine, &mut transplants));
        for (old, new) in transplants.pairs {
            if outcome.is_err() {
                machine.forget_struct(new);
                continue;
            }
            let [from, to] = [old, new].map(|object| object.at::<u8>(OBJECT_HEADER_BYTES as i32));
            // SAFETY: both classes have the same Rust struct, which from now on only the new object has.
            unsafe { to.copy_from_nonoverlapping(from, new.class().memory.native.size) };
            machine.forget_struct(old);
        }
        outcome
    }

    /// Makes the successor of a usable object. Its slots start as a template's, but with no components.
    pub fn add(
        &mut self,
        machine: &mut Machine,
        old: ObjectRef,
        template: ObjectRef,
    ) -> Result<ObjectRef> {
        let class = template.class();
        assert!(old.is_usable() && old.class().memory.rust_types == class.memory.rust_types);
        let new = machine.allocate_at(old.index() as usize, &class, false)?;
        self.pairs.push((old, new));
        // SAFETY: `run` gives it a struct or makes it dead again. It is of the template's class, and its
        // slots are zero so far.
        unsafe {
            new.set_identity(old.number(), old.state());
            copy_defaults(template, new);
        }
        for offset in &class.memory.components {
            new.clear_component_at(*offset);
        }
        Ok(new)
    }
}

/// Gives an object that has just been made the properties of a default object of its class, but no components.
pub(super) fn start_as(template: ObjectRef, object: ObjectRef) {
    let class = object.class();
    assert!(
        template.class() == class
            && template.is_usable()
            && object.is_usable()
            && template != object
    );
    // SAFETY: both are of one class. Counts that the object held would only be leaked.
    unsafe { copy_defaults(template, object) };
    for offset in &class.memory.components {
        object.clear_component_at(*offset);
    }
    for field in StructField::all(&class) {
        field.copy(template, object);
    }
}

/// Makes the successor of an object that has no members, or loses them.
pub(super) fn dead_successor(
    machine: &mut Machine,
    old: ObjectRef,
    class: &LinkedClass,
) -> Result<ObjectRef> {
    let new = machine.allocate_at(old.index() as usize, class, false)?;
    // SAFETY: it stays dead, with zero in its slots.
    unsafe { new.set_identity(old.number(), ObjectState::Dead) };
    Ok(new)
}
