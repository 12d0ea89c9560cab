//! Who owns the machine, and the `Runtime` through which the host borrows it.
//!
//! `Runtime` is defined here because natives are given one. Nearly all of its methods are in `api`. The
//! borrows that those hand out, of objects' structs, are made here: each lasts only as long
//! as a borrow of the machine, so no script can run while one is alive.
#![expect(
    unsafe_code,
    reason = "the machine is behind a raw pointer, and so are the host's structs"
)]

use std::any::{TypeId, type_name};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use bpvm_model::error::{Error, ErrorKind, Result, error};

use super::Machine;
use crate::heap::ObjectRef;
use crate::image::{Image, Keeper, NativeClass, OBJECT_HEADER_BYTES};

/// Everything that can be done with a VM while scripts may be running. `Vm` derefs to it, and a
/// native that calls back into scripts takes it as its first parameter.
// Unsized, so that safe code cannot swap the machine away under live frames; and not `Send`,
// because of the machine's pointers, so that a call stays on its thread's stack.
#[repr(C)]
pub struct Runtime {
    pub(crate) machine: Machine,
    _unsized: [()],
}

impl Runtime {
    #[inline(always)]
    fn pointer(machine: *mut Machine) -> *mut Self {
        std::ptr::slice_from_raw_parts_mut(machine.cast::<()>(), 0) as *mut Self
    }

    #[inline(always)]
    pub(crate) fn of(machine: &mut Machine) -> &mut Self {
        // SAFETY: a runtime is a machine and nothing more.
        unsafe { &mut *Self::pointer(machine) }
    }

    #[inline(always)]
    pub(crate) fn owns(&self, image: &Image) -> bool {
        Arc::ptr_eq(&image.identity, &self.machine.image().identity)
    }

    /// Checks that a reflection handle is this VM's, and no older than its last reload.
    pub(crate) fn check_owns(&self, image: &Image, name: &str) -> Result<()> {
        self.check_family(image, name)?;
        if self.owns(image) {
            return Ok(());
        }
        Err(error!(ErrorKind::StaleHandle, "`{name}` is from before a reload: look it up again"))
    }

    /// Checks that a reflection handle is this VM's.
    pub(crate) fn check_family(&self, image: &Image, name: &str) -> Result<()> {
        if Arc::ptr_eq(&image.family, &self.machine.image().family) {
            return Ok(());
        }
        Err(error!(ErrorKind::ForeignHandle, "`{name}` belongs to another VM"))
    }
}

/// A machine at a fixed address.
// It is not a `Box`, which would claim to be the only pointer: machine code has one too.
pub(crate) struct OwnedMachine(NonNull<Machine>);

impl OwnedMachine {
    pub fn new() -> Self {
        // SAFETY: the machine drops its keeper last. The only links outside it are in the host's handles and
        // the JIT's thread, which hold the image that theirs point into.
        let keeper = unsafe { Keeper::new() };
        Self(NonNull::from(Box::leak(Box::new(Machine::new(keeper)))))
    }
}

// SAFETY: no counted cell or object pointer ever leaves the machine, host structs and handlers
// are `Send`, and contexts are listed only while the machine is borrowed.
unsafe impl Send for OwnedMachine {}

impl Deref for OwnedMachine {
    type Target = Runtime;

    #[inline(always)]
    fn deref(&self) -> &Runtime {
        // SAFETY: this owns the machine, and is borrowed for as long as the result.
        unsafe { &*Runtime::pointer(self.0.as_ptr()) }
    }
}

impl DerefMut for OwnedMachine {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Runtime {
        // SAFETY: this owns the machine, and is borrowed exclusively for as long as the result.
        unsafe { &mut *Runtime::pointer(self.0.as_ptr()) }
    }
}

impl Drop for OwnedMachine {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and is not used again.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl Machine {
    /// Does work that changes the program, and then frees the code and the classes that are left over from it.
    pub(crate) fn change_program<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        assert!(!self.is_in_call(), "a call is under way");
        // A debugger would look at a program that is half in place.
        let observer = self.debugging.observer.take();
        let outcome = work(self);
        self.debugging.observer = observer;
        let image = self.image();
        debug_assert!(
            self.population.objects.iter().all(|it| it.class() == image.class_link(it.class().id))
        );
        // SAFETY: no frame is open, and the work's own links have ended with it. A load that fails, a reload and a
        // console's line each free the objects, cells and waits of what they take out of the edition.
        unsafe { self.keeper.free_unused() };
        outcome
    }

    /// The same for a console's line that a debugger runs aside, in the middle of a call.
    pub(super) fn change_program_aside<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        assert!(self.debugging.is_beside_machine_code.is_some(), "it is work aside");
        let lasting = self.linked_image();
        let outcome = work(self);
        assert!(self.linked_image() == lasting);
        // SAFETY: the open frames and their callers link only into the edition, which is as it was. Nothing else has left it since the
        // last `change_program` ended, and none of those is under way, since an observer sees nothing of one. The line leaves nothing behind.
        unsafe { self.keeper.free_unused() };
        outcome
    }

    /// An object's Rust struct, if it is still there and is, or begins with, a `T`.
    #[inline(always)]
    pub(crate) fn host_struct<T: NativeClass>(&self, object: ObjectRef) -> Option<&T> {
        // SAFETY: nothing can change or free the object while the machine is borrowed.
        object.host::<T>().map(|host| unsafe { host.as_ref() })
    }

    /// The same, to be changed.
    #[inline(always)]
    pub(crate) fn host_struct_mut<T: NativeClass>(&mut self, object: ObjectRef) -> Result<&mut T> {
        let mut host = object.host::<T>().ok_or_else(|| self.no_struct::<T>(object))?;
        self.before_change(object);
        // SAFETY: nothing else can reach the object while the machine is borrowed.
        Ok(unsafe { host.as_mut() })
    }

    #[inline(always)]
    pub(crate) fn find_singleton<T: NativeClass>(&self) -> Option<ObjectRef> {
        // The library's world is the first, and is asked for several times in each of its natives.
        if let Some((ty, object)) = self.population.singletons().first()
            && *ty == TypeId::of::<T>()
        {
            return Some(*object);
        }
        self.find_later_singleton(TypeId::of::<T>())
    }

    #[cold]
    fn find_later_singleton(&self, wanted: TypeId) -> Option<ObjectRef> {
        self.population.singletons().iter().find(|(ty, _)| *ty == wanted).map(|(_, object)| *object)
    }

    /// The struct of the one object of a Rust class, if that has been created.
    #[inline]
    pub(crate) fn singleton_struct<T: NativeClass>(&self) -> Option<&T> {
        // SAFETY: a listed object is a `T` that has not been destroyed, and nothing can change it
        // while the machine is borrowed.
        Some(unsafe { &*self.find_singleton::<T>()?.at(OBJECT_HEADER_BYTES as i32) })
    }

    /// The same, to be changed. If there is none, `create` makes one first.
    #[inline(always)]
    pub(crate) fn singleton_struct_mut<T: NativeClass>(
        &mut self,
        create: impl FnOnce(&mut Self) -> Result<ObjectRef>,
    ) -> Result<&mut T> {
        let object = match self.find_singleton::<T>() {
            Some(object) => object,
            None => {
                let object = create(self)?;
                object.host::<T>().ok_or_else(|| self.no_struct::<T>(object))?;
                object
            }
        };
        self.before_change(object);
        // SAFETY: the object is a `T` that still has its struct, and nothing else can reach it while the
        // machine is borrowed.
        Ok(unsafe { &mut *object.at(OBJECT_HEADER_BYTES as i32) })
    }

    #[cold]
    pub(crate) fn no_struct<T>(&self, object: ObjectRef) -> Error {
        if !object.is_usable() {
            return self.destroyed(object, type_name::<T>());
        }
        error!(
            ErrorKind::WrongClass,
            "{} is not a `{}`",
            self.population.objects.name(object),
            type_name::<T>()
        )
    }
}
