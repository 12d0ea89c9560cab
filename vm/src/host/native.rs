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

use std::any::{TypeId, type_name};
use std::borrow::Borrow;
use std::ptr::NonNull;

use smallvec::SmallVec;

use super::{
    Footprint, HostType, NativeClass, Outcome, Reader, Source, TypeSpec, WaitKey, Wide, Writer,
    about_argument,
};
use crate::api::Runtime;
use crate::error::{Error, ErrorKind, Result, error, guarded};
use crate::handle::Obj;
use crate::heap::{CellRef, OBJECT_HEADER_BYTES, ObjectRef, text_of};
use crate::machine::Machine;
use crate::types::{Slot, Type};

/// How much of the VM a native can touch. The less, the less its caller has to put in order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// It counts no steps and allocates nothing, so it needs neither the fuel nor the roots.
    Nothing,
    /// Converting its arguments or its result may count steps, allocate, and collect.
    Heap,
    /// It takes the runtime, and so may do anything.
    Runtime,
}

impl Reach {
    /// For a native that has to copy these values, and may take the runtime.
    pub const fn of(takes_runtime: bool, copied: &[Footprint]) -> Self {
        match (takes_runtime, Footprint::of_row(copied).is_counted) {
            (true, _) => Self::Runtime,
            (false, true) => Self::Heap,
            (false, false) => Self::Nothing,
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
pub unsafe fn call_directly<R: Outcome>(
    machine: &mut Machine,
    reach: Reach,
    parameter_slots: usize,
    native: impl FnOnce(&mut NativeCall<'_>) -> Result<R>,
) -> R::Returned {
    // Read first, since the native may call others.
    let leaves = machine.native_leaves;
    let pins = machine.pins.len();
    if reach == Reach::Runtime {
        machine.note_activity();
    }
    let outcome = guarded(|| {
        let result = native(&mut NativeCall { machine, reach, leaves })?;
        if reach == Reach::Runtime {
            machine.insist_on_limits(Ok(()))?;
        }
        // SAFETY: the result's leaves follow the parameters', and it is an `R`.
        unsafe { give(machine, &result, leaves.wrapping_add(parameter_slots)) }
    });
    if reach != Reach::Nothing {
        machine.pins.truncate(pins);
    }
    outcome.unwrap_or_else(|error| {
        machine.fail_native(error);
        R::Returned::FAULTED
    })
}

/// # Safety
/// Unless `R` is flat, `leaves` must be the types of its slots.
#[inline(always)]
unsafe fn give<R: Outcome>(
    machine: &mut Machine,
    result: &R,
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
        let written = guarded(|| result.give(&mut Writer::at(machine, slots, leaves, is_counted)));
        if let Err(error) = written {
            if is_counted {
                machine.release_leaves(slots, std::slice::from_raw_parts(leaves, width));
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
    fn fail_native(&mut self, error: Error) {
        self.pending = self.insist_on_limits(Err(error)).err();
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

    /// A copy of a `ref` or `out` argument.
    ///
    /// # Safety
    /// `slots` must be the address of such an argument of this type.
    #[inline(always)]
    pub unsafe fn reference<T: HostType>(&mut self, slots: Slot, name: &str) -> Result<T> {
        // The caller has let go of the value, so nothing else may be keeping its objects.
        let pins = self.reach != Reach::Nothing;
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
        let (slots, leaves) = (address(slots).cast_mut(), self.leaves.wrapping_add(offset));
        let pins = self.reach != Reach::Nothing;
        // SAFETY: such an argument owns its counts. If anything can still collect, this pins.
        let mut writer = unsafe { Writer::at(self.machine, slots, leaves, pins) };
        value.to_script(&mut writer).map_err(|error| about_argument(error, name))
    }

    /// A latent native's wait. The entry asks before anything can call another.
    #[inline(always)]
    pub fn wait(&self) -> WaitKey {
        WaitKey { vm: self.machine.id, id: self.machine.waits.token }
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
    #[inline(always)]
    pub fn context<C: 'static>(&mut self) -> Result<&'a mut C> {
        assert!(std::mem::take(&mut self.has_context), "a native has one context");
        // SAFETY: `with_context` holds the exclusive borrow for as long as the entry is listed,
        // and the machine, the only way to the entry, is borrowed for `'a`.
        self.machine.contexts.find::<C>().map(|mut context| unsafe { context.as_mut() })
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
    /// As for [`shared`](Self::shared).
    #[inline(always)]
    pub unsafe fn exclusive<T: NativeClass>(self, object: Slot) -> Result<&'a mut T> {
        // SAFETY: the object is rooted, and the machine, the only way to it, is borrowed for `'a`.
        unsafe {
            let mut host = host_of::<T>(receiver(object))?;
            self.machine.before_change(receiver(object));
            Ok(host.as_mut())
        }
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

/// What the host has lent to natives, innermost last.
pub(crate) struct Contexts {
    /// Kept apart, since it is nearly always the one that is wanted.
    innermost: (TypeId, NonNull<()>),
    outer: Vec<(TypeId, NonNull<()>)>,
}

impl Default for Contexts {
    fn default() -> Self {
        /// No native can name it.
        struct Nothing;
        Self { innermost: (TypeId::of::<Nothing>(), NonNull::dangling()), outer: Vec::new() }
    }
}

impl Contexts {
    pub fn push<C: 'static>(&mut self, context: NonNull<C>) {
        let lent = (TypeId::of::<C>(), context.cast());
        self.outer.push(std::mem::replace(&mut self.innermost, lent));
    }

    pub fn pop(&mut self) {
        self.innermost = self.outer.pop().expect("each pop follows a push");
    }

    #[inline(always)]
    pub fn find<C: 'static>(&self) -> Result<NonNull<C>> {
        if self.innermost.0 == TypeId::of::<C>() {
            return Ok(self.innermost.1.cast());
        }
        self.find_outer()
    }

    #[cold]
    #[inline(never)]
    fn find_outer<C: 'static>(&self) -> Result<NonNull<C>> {
        let found = self.outer.iter().rfind(|(ty, _)| *ty == TypeId::of::<C>());
        found.map(|(_, context)| context.cast()).ok_or_else(|| {
            let name = type_name::<C>();
            error!(
                ErrorKind::NotFound,
                "there is no context of type `{name}`: make the call inside `with_context`, or reload with `reload_with_context`"
            )
        })
    }
}

/// What a native may take by shared reference.
///
/// # Safety
/// The items must all describe the same script type.
#[diagnostic::on_unimplemented(
    message = "scripts cannot pass a `&{Self}`",
    label = "not a host type",
    note = "mark the host's own data `#[context]`, and refer to objects with `Obj<T>`"
)]
pub unsafe trait Borrowed {
    /// What the entry holds while the native runs.
    type Holder<'call>: Borrow<Self>;
    /// How the argument travels.
    type Wide: Wide;
    /// The parameter's slots. It is not counted if holding it copies no cell.
    const BORROWED: Footprint;

    /// The parameter's type.
    fn borrowed_spec() -> TypeSpec;

    /// Reads the argument.
    ///
    /// # Safety
    /// As for [`NativeCall::argument`].
    unsafe fn hold<'call>(
        call: &mut NativeCall<'call>,
        wide: Self::Wide,
        name: &str,
    ) -> Result<Self::Holder<'call>>;
}

// SAFETY: all is taken from the host type.
#[diagnostic::do_not_recommend]
unsafe impl<T: HostType> Borrowed for T {
    type Holder<'call> = T;
    type Wide = T::Wide;
    const BORROWED: Footprint = T::FOOTPRINT;

    fn borrowed_spec() -> TypeSpec {
        <T as HostType>::spec()
    }

    #[inline(always)]
    unsafe fn hold(call: &mut NativeCall<'_>, wide: T::Wide, name: &str) -> Result<T> {
        // SAFETY: both functions ask the same of `wide`.
        unsafe { call.argument(wide, name) }
    }
}

// SAFETY: a string is one slot.
#[diagnostic::do_not_recommend]
unsafe impl Borrowed for str {
    type Holder<'call> = &'call str;
    type Wide = Slot;
    const BORROWED: Footprint = Footprint::HANDLE;

    fn borrowed_spec() -> TypeSpec {
        TypeSpec::String
    }

    #[inline(always)]
    unsafe fn hold<'call>(_: &mut NativeCall<'call>, text: Slot, _: &str) -> Result<&'call str> {
        // SAFETY: the caller holds a count of the string, so any change to it goes to a copy.
        Ok(unsafe { text_of(text) })
    }
}

/// A slice argument: the script's own elements where Rust's look the same, or else copies.
pub enum HeldSlice<'call, T> {
    /// The array's cell.
    InPlace(&'call [T]),
    /// A few need no allocation.
    Copied(SmallVec<[T; 8]>),
}

impl<T> Borrow<[T]> for HeldSlice<'_, T> {
    #[inline(always)]
    fn borrow(&self) -> &[T] {
        match self {
            Self::InPlace(elements) => elements,
            Self::Copied(elements) => elements,
        }
    }
}

// SAFETY: an array is one counted slot.
#[diagnostic::do_not_recommend]
unsafe impl<T: HostType> Borrowed for [T] {
    type Holder<'call> = HeldSlice<'call, T>;
    type Wide = Slot;
    const BORROWED: Footprint = Footprint::CELL;

    fn borrowed_spec() -> TypeSpec {
        <Vec<T> as HostType>::spec()
    }

    #[inline(always)]
    unsafe fn hold<'call>(
        call: &mut NativeCall<'call>,
        array: Slot,
        name: &str,
    ) -> Result<HeldSlice<'call, T>> {
        if T::IS_LIKE_AN_ELEMENT {
            // SAFETY: the elements are laid out as `T`s. The caller holds a count of the array, so
            // any change to it goes to a copy.
            let elements = unsafe {
                let cell = CellRef::from_slot(array);
                cell.map_or(&[][..], |it| {
                    std::slice::from_raw_parts(it.element(0).cast(), it.length())
                })
            };
            // The native is taken to look at each, as it is when they are copied.
            call.machine.charge(elements.len())?;
            return Ok(HeldSlice::InPlace(elements));
        }
        // SAFETY: the slot is an array of `T`s, which the caller keeps as it is.
        let mut reader = unsafe { Reader::of(call.machine, &array, Footprint::CELL, false) };
        let add = |all: &mut SmallVec<_>, reader: &mut Reader<'_>| {
            T::from_script(reader).map(|it| all.push(it))
        };
        let copies = reader.rows(SmallVec::with_capacity, add);
        copies.map(HeldSlice::Copied).map_err(|error| about_argument(error, name))
    }
}
