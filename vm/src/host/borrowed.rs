//! The arguments that a native takes by shared reference.

use std::borrow::Borrow;
use std::mem::{MaybeUninit, needs_drop};

use super::{Footprint, HostType, NativeCall, Reader, Source, TypeSpec, Wide, about_argument};
use crate::error::Result;
use crate::heap::{CellRef, length_of, text_of, text_steps};
use crate::types::Slot;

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

    /// The steps that holding it costs, if that is known beforehand.
    ///
    /// # Safety
    /// As for [`NativeCall::argument`].
    #[inline(always)]
    unsafe fn steps(_wide: Self::Wide) -> Option<usize> {
        None
    }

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
pub struct HeldSlice<'call, T>(Held<'call, T>);

enum Held<'call, T> {
    InPlace(&'call [T]),
    /// So many have been written. They need no allocation, and no dropping.
    Few([MaybeUninit<T>; FEW], usize),
    Many(Vec<T>),
}

const FEW: usize = 16;

impl<T> Borrow<[T]> for HeldSlice<'_, T> {
    #[inline(always)]
    fn borrow(&self) -> &[T] {
        match &self.0 {
            Held::InPlace(elements) => elements,
            // SAFETY: so many have been written, from the first on.
            Held::Few(elements, count) => unsafe {
                std::slice::from_raw_parts(elements.as_ptr().cast(), *count)
            },
            Held::Many(elements) => elements,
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
            call.machine().charge(elements.len())?;
            return Ok(HeldSlice(Held::InPlace(elements)));
        }
        // SAFETY: the slot is an array of `T`s, which the caller keeps as it is.
        let mut reader = unsafe { Reader::of(call.machine(), &array, Footprint::CELL, false) };
        // SAFETY: as above.
        let length = unsafe { length_of(array) };
        let read = if length <= FEW && T::FOOTPRINT.is_flat && !needs_drop::<T>() {
            let mut few = [const { MaybeUninit::uninit() }; FEW];
            let add = |count: &mut usize, reader: &mut Reader<'_>| {
                few[*count % FEW].write(T::from_script(reader)?);
                *count += 1;
                Ok(())
            };
            reader.rows(|_| 0, add).map(|count| HeldSlice(Held::Few(few, count)))
        } else {
            Vec::from_script(&mut reader).map(|all| HeldSlice(Held::Many(all)))
        };
        read.map_err(|error| about_argument(error, name))
    }
}

/// A string argument that the native reads all of. That is paid for before the native runs, so it
/// needs no runtime, and is much cheaper to call.
#[repr(transparent)]
pub struct ScannedText(pub str);

// SAFETY: a string is one slot.
#[diagnostic::do_not_recommend]
unsafe impl Borrowed for ScannedText {
    type Holder<'call> = &'call Self;
    type Wide = Slot;
    const BORROWED: Footprint = Footprint::TEXT;

    fn borrowed_spec() -> TypeSpec {
        TypeSpec::String
    }

    #[inline(always)]
    unsafe fn steps(text: Slot) -> Option<usize> {
        // SAFETY: the slot is a string.
        Some(text_steps(unsafe { length_of(text) }))
    }

    #[inline(always)]
    unsafe fn hold<'call>(
        call: &mut NativeCall<'call>,
        text: Slot,
        _: &str,
    ) -> Result<&'call Self> {
        // SAFETY: the caller holds a count of the string, so any change to it goes to a copy.
        let text = unsafe { text_of(text) };
        // The entry has seen that the slice has so many.
        call.machine().fuel -= text_steps(text.len()) as i64;
        // SAFETY: this type is nothing but a `str`.
        Ok(unsafe { &*(std::ptr::from_ref(text) as *const Self) })
    }
}
