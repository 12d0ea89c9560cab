//! A native's direct entry: what the macros write around a Rust function.
//!
//! The entry is an `extern "C" fn(machine, object, arguments…) -> result`, without the object if
//! the function is global. Machine code calls it as it is, and the exec thunk from a buffer.
//!
//! | Value | Travels as |
//! |---|---|
//! | a `float` | `f64` |
//! | a struct, or any `ref` or `out` argument | the address of its slots |
//! | a struct that is the result | slots in the machine; the entry gives zero |
//! | anything else | its slot |
//!
//! A fault is left pending, and the entry gives [`Wide::FAULTED`].
#![expect(unsafe_code, reason = "a checked signature stands in for tags on the slots")]

use std::ptr::NonNull;

use bpvm_model::error::{Error, ErrorKind, Result, error, guarded};
use bpvm_model::handle::Obj;
use bpvm_model::types::{Slot, Type};

use super::arguments::Outcome;
use super::borrowed::StandsFor;
use super::convert::{Footprint, Wide};
use super::latent::WaitKey;
use super::reader::Reader;
use super::thunk::about_argument;
use super::types::HostType;
use super::writer::Writer;
use crate::exec::Machine;
use crate::exec::runtime::Runtime;
use crate::heap::ObjectRef;
use crate::image::{NativeClass, OBJECT_HEADER_BYTES, Reach};

impl Reach {
    /// For a native that reads and writes these values, and may take the runtime.
    pub const fn of(takes_runtime: bool, read: &[Footprint], written: &[Footprint]) -> Self {
        if takes_runtime {
            Self::Runtime
        } else if Footprint::of_row(written).is_counted {
            Self::Heap
        } else if Footprint::of_row(read).is_counted {
            Self::Steps
        } else {
            Self::Nothing
        }
    }
}

/// One call of a direct entry.
pub struct NativeCall<'a> {
    machine: &'a mut Machine,
    reach: Reach,
    /// The types of the slots of the parameters and the result. The caller sets them only if the
    /// native has to write something other than bools, numbers and enums.
    leaves: *const Type,
}

/// The body of a direct entry whose parameters fill so many slots.
///
/// # Safety
/// The caller must have put in order what `reach` needs, and set the machine's `native_leaves` if
/// any of the result or of the `ref` parameters is not flat. `R` must be the result's type.
#[inline(always)]
pub unsafe fn call_directly<R: Outcome, Held: StandsFor<R>>(
    machine: &mut Machine,
    reach: Reach,
    parameter_slots: usize,
    native: impl FnOnce(&mut NativeCall<'_>) -> Result<Held>,
) -> R::Returned {
    // Read first, since the native may call others.
    let leaves = machine.call.native_leaves;
    let pins = machine.roots.pin_count();
    if reach == Reach::Runtime {
        machine.note_activity();
    }
    let outcome = guarded(
        #[inline(always)]
        || {
            let result = native(&mut NativeCall { machine, reach, leaves })?;
            if reach == Reach::Runtime {
                machine.insist_on_limits(Ok(()))?;
            }
            // SAFETY: the result's leaves follow the parameters', and it is an `R`.
            unsafe { give::<R>(machine, &result, leaves.wrapping_add(parameter_slots)) }
        },
    );
    if reach >= Reach::Heap {
        machine.roots.unpin_to(pins);
    }
    outcome.unwrap_or_else(|error| machine.fail_native(error))
}

/// # Safety
/// Unless `R` is flat, `leaves` must be the types of its slots.
#[inline(always)]
unsafe fn give<R: Outcome>(
    machine: &mut Machine,
    result: &impl StandsFor<R>,
    leaves: *const Type,
) -> Result<R::Returned> {
    let Footprint { slots: width, is_struct, is_counted, .. } = R::GIVEN;
    let mut single = 0;
    let slots = if is_struct { machine.native_result() } else { &raw mut single };
    // SAFETY: the machine has room for any struct. Only writing a cell can collect, and then the
    // objects are pinned. After a failure the cells that were written are released.
    unsafe {
        if is_counted {
            slots.write_bytes(0, width);
        }
        let written = guarded(
            #[inline(always)]
            || result.write(&mut Writer::at(machine, slots, leaves, is_counted)),
        );
        if let Err(error) = written {
            if is_counted {
                machine.heap.release_leaves(slots, std::slice::from_raw_parts(leaves, width));
            }
            return Err(error);
        }
    }
    Ok(Wide::from_slot(single))
}

impl Machine {
    /// A native may not swallow a limit fault, whatever error it gives instead.
    #[cold]
    #[inline(never)]
    fn fail_native<W: Wide>(&mut self, error: Error) -> W {
        self.call.pending = self.insist_on_limits(Err(error)).err();
        W::FAULTED
    }

    /// Whether a native can borrow the object's struct to change it, with no barrier first.
    ///
    /// An entry asks this and the next two before anything else. If the answer is no, it has the
    /// machine made ready and starts over. Its usual path then calls nothing, and so saves no registers.
    ///
    /// # Safety
    /// `object` must be the one that the entry was given.
    #[inline(always)]
    pub unsafe fn is_ready_to_change(&self, object: Slot) -> bool {
        // SAFETY: a method's object is rooted by its caller, who has seen that it is not `none`.
        !self.needs_barrier(unsafe { receiver(object) })
    }

    /// Whether the context of this type is the one that is found without a search.
    #[inline(always)]
    pub fn is_ready_to_lend<C: 'static>(&mut self) -> bool {
        self.contexts.is_recent::<C>()
    }

    /// # Safety
    /// As for [`is_ready_to_change`](Self::is_ready_to_change).
    pub unsafe fn prepare_to_change(&mut self, object: Slot) {
        // SAFETY: a method's object is rooted by its caller, who has seen that it is not `none`.
        self.before_change(unsafe { receiver(object) });
    }

    /// Gives what the entry has to give if there is no such context.
    pub fn prepare_to_lend<C: 'static, W: Wide>(&mut self) -> Option<W> {
        self.contexts.make_recent::<C>().err().map(|error| self.fail_native(error))
    }
}

impl NativeCall<'_> {
    /// A copy of a by-value argument. The caller keeps its objects alive.
    ///
    /// # Safety
    /// `wide` must be an argument of this type, as the entry was given it.
    #[inline(always)]
    pub unsafe fn argument<T: HostType>(&mut self, wide: T::Wide, name: &str) -> Result<T> {
        let slot = wide.to_slot();
        let slots = if T::FOOTPRINT.is_struct { address(slot) } else { &raw const slot };
        // SAFETY: those are the argument's slots, which its caller keeps as they are.
        let mut reader = unsafe { Reader::of(self.machine, slots, T::FOOTPRINT, false) };
        T::from_script(&mut reader).map_err(|error| about_argument(error, name))
    }

    /// The same for a type that `IS_ALWAYS_READ`. Outside a `Result`, its parts stay in registers.
    ///
    /// # Safety
    /// As for [`argument`](Self::argument).
    #[inline(always)]
    pub unsafe fn plain_argument<T: HostType>(&mut self, wide: T::Wide) -> T {
        let slot = wide.to_slot();
        let slots = if T::FOOTPRINT.is_struct { address(slot) } else { &raw const slot };
        // SAFETY: those are the argument's slots, which its caller keeps as they are.
        let mut reader = unsafe { Reader::of(self.machine, slots, T::FOOTPRINT, false) };
        match &*std::mem::ManuallyDrop::new(T::from_script(&mut reader)) {
            Ok(value) => value.clone(),
            Err(_) => unreachable!("the type has said that it is always read"),
        }
    }

    /// A copy of a `ref` or `out` argument.
    ///
    /// # Safety
    /// `slots` must be the address of such an argument of this type.
    #[inline(always)]
    pub unsafe fn reference<T: HostType>(&mut self, slots: Slot, name: &str) -> Result<T> {
        // The caller has let go of the value, so nothing else may be keeping its objects.
        let pins = self.reach >= Reach::Heap;
        // SAFETY: those are the argument's slots, which only this call changes.
        let mut reader = unsafe { Reader::of(self.machine, address(slots), T::FOOTPRINT, pins) };
        T::from_script(&mut reader).map_err(|error| about_argument(error, name))
    }

    /// Gives a `ref` or `out` argument its new value.
    ///
    /// # Safety
    /// As for [`reference`](Self::reference). `offset` is how many slots the parameters before it fill.
    #[inline(always)]
    pub unsafe fn write_back<T: HostType>(
        &mut self,
        (slots, offset): (Slot, usize),
        value: &T,
        name: &str,
    ) -> Result<()> {
        let slots = address(slots).cast_mut();
        let leaves = self.leaves.wrapping_add(offset);
        let pins = self.reach >= Reach::Heap;
        // SAFETY: such an argument owns its counts. If anything can still collect, this pins.
        let mut writer = unsafe { Writer::at(self.machine, slots, leaves, pins) };
        value.to_script(&mut writer).map_err(|error| about_argument(error, name))
    }

    #[inline(always)]
    pub(super) fn machine(&mut self) -> &mut Machine {
        self.machine
    }

    /// A latent native's wait. The entry asks before anything can call another.
    #[inline(always)]
    pub fn wait(&self) -> WaitKey {
        WaitKey { vm: self.machine.id, id: self.machine.population.waits.token }
    }

    /// The VM, for a native that calls back into it.
    #[inline(always)]
    pub fn runtime(&mut self) -> &mut Runtime {
        Runtime::of(self.machine)
    }

    /// The object that the function was called on.
    ///
    /// # Safety
    /// `object` must be the one that the entry was given.
    #[inline(always)]
    pub unsafe fn handle<T>(&self, object: Slot) -> Obj<T> {
        // SAFETY: a method's object is rooted by its caller, who has seen that it is not `none`.
        Obj::from_key(self.machine.key_of(unsafe { receiver(object) }))
    }

    /// The object's struct and the host's context, with the VM out of reach meanwhile.
    #[inline(always)]
    pub fn borrows(&mut self) -> Borrows<'_> {
        Borrows { machine: self.machine, has_context: true }
    }
}

#[inline(always)]
fn address(slot: Slot) -> *const Slot {
    std::ptr::with_exposed_provenance(slot as usize)
}

/// # Safety
/// The slot must be an object that is rooted, and not `none`.
#[inline(always)]
unsafe fn receiver(object: Slot) -> ObjectRef {
    // SAFETY: such a slot is a pointer that is not null.
    unsafe { ObjectRef::from_slot(object).unwrap_unchecked() }
}

/// Lends a native its object's struct and the host's context, each at most once.
pub struct Borrows<'a> {
    machine: &'a mut Machine,
    has_context: bool,
}

impl<'a> Borrows<'a> {
    /// The innermost context of this type.
    ///
    /// # Safety
    /// The machine must have been ready to lend it when the entry began.
    #[inline(always)]
    pub unsafe fn context<C: 'static>(&mut self) -> &'a mut C {
        assert!(std::mem::take(&mut self.has_context), "a native has one context");
        // SAFETY: reading the arguments has not changed which is recent. `with_context` holds the
        // exclusive borrow while it is listed, and the machine is borrowed for `'a`.
        unsafe { self.machine.contexts.recent().cast().as_mut() }
    }

    /// The object's struct.
    ///
    /// # Safety
    /// `object` must be the one that the entry was given, and the function one of `T`'s.
    #[inline(always)]
    pub unsafe fn shared<T: NativeClass>(self, object: Slot) -> Result<&'a T> {
        // SAFETY: the object is rooted, and the machine, the only way to it, is borrowed for `'a`.
        unsafe { Ok(host_of::<T>(receiver(object))?.as_ref()) }
    }

    /// The object's struct, to be changed.
    ///
    /// # Safety
    /// As for [`shared`](Self::shared), and the machine must have been ready to change it when the
    /// entry began. Reading the arguments begins no collection.
    #[inline(always)]
    pub unsafe fn exclusive<T: NativeClass>(self, object: Slot) -> Result<&'a mut T> {
        // SAFETY: the object is rooted, and the machine, the only way to it, is borrowed for `'a`.
        unsafe { Ok(host_of::<T>(receiver(object))?.as_mut()) }
    }
}

/// # Safety
/// The object must be usable, and be or implement a `T`.
#[inline(always)]
unsafe fn host_of<T: NativeClass>(object: ObjectRef) -> Result<NonNull<T>> {
    if T::IS_INTERFACE {
        return Err(error!(ErrorKind::WrongClass, "the call has no object of the native's class"));
    }
    // SAFETY: the struct of a class's every child begins with the class's, right after the header.
    Ok(unsafe { NonNull::new_unchecked(object.at(OBJECT_HEADER_BYTES as i32)) })
}
