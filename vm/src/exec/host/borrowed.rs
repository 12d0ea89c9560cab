//! What a native borrows: the arguments that it takes by reference, and the results that it gives
//! so.
//!
//! Cells are copied on write, and the caller holds a count of each argument. So text and elements
//! can be lent where they lie, even to a native that calls back into scripts.
#![expect(unsafe_code, reason = "a checked signature stands in for tags on the slots")]

use std::borrow::Borrow;
use std::mem::{MaybeUninit, needs_drop};

use bpvm_model::error::{Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::types::{SLOT_BYTES, Slot};
use smallvec::SmallVec;

use super::arguments::{Arguments, Outcome, about_result};
use super::convert::{Footprint, Sink, Wide};
use super::delegate::Delegate;
use super::lent_delegate::LentDelegate;
use super::native::NativeCall;
use super::reader::Reader;
use super::spec::TypeSpec;
use super::thunk::about_argument;
use super::types::HostType;
use crate::exec::Machine;
use crate::heap::{CellRef, DelegateRef, TextIndex, length_of, text_of};
use crate::image::{CELL_HEADER_BYTES, steps_per_element};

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
    /// As for `NativeCall::argument`.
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
        // SAFETY: `wide` is an argument of type `T`, as the direct entry was given it.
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
        // SAFETY: the slot is an array, which the caller keeps as it is.
        let length = unsafe { length_of(array) };
        if length > FEW || !T::FOOTPRINT.is_flat || needs_drop::<T>() {
            // SAFETY: its elements are `T`s.
            return unsafe { copy_all(call.machine(), array, name) }
                .map(|all| HeldSlice(Held::Many(all)));
        }
        call.machine().charge(length * steps_per_element(T::FOOTPRINT.slots * SLOT_BYTES))?;
        let mut few = [const { MaybeUninit::uninit() }; FEW];
        let first = std::ptr::with_exposed_provenance(array as usize + CELL_HEADER_BYTES);
        // SAFETY: so many flat elements follow the cell's header. Only bools are packed, and those
        // are lent in place.
        let mut reader = unsafe { Reader::of(call.machine(), first, T::FOOTPRINT, false) };
        for element in &mut few[..length] {
            element.write(T::from_script(&mut reader).map_err(|it| about_argument(it, name))?);
        }
        Ok(HeldSlice(Held::Few(few, length)))
    }
}

/// # Safety
/// The slot must be an array of `T`s, which stays as it is.
#[inline(never)]
unsafe fn copy_all<T: HostType>(machine: &mut Machine, array: Slot, name: &str) -> Result<Vec<T>> {
    // SAFETY: the one slot is read as its own type.
    let mut reader = unsafe { Reader::of(machine, &array, Footprint::CELL, false) };
    Vec::from_script(&mut reader).map_err(|error| about_argument(error, name))
}

/// A string argument whose characters can be counted, and found by position, in constant time.
/// Natives get only a reference to one, which lasts for their call.
pub struct IndexedText {
    text: *const str,
    /// Null for short text.
    index: *const TextIndex,
}

impl IndexedText {
    /// The text.
    #[inline(always)]
    pub fn as_str(&self) -> &str {
        // SAFETY: the native's caller holds a count of the string, so any change goes to a copy.
        unsafe { &*self.text }
    }

    #[inline(always)]
    fn index(&self) -> Option<&TextIndex> {
        // SAFETY: the index stays as it is for as long as the string does.
        unsafe { self.index.as_ref() }
    }

    /// How many characters it has; `None` if it is so short that they should be counted instead.
    #[inline(always)]
    pub fn known_length(&self) -> Option<usize> {
        self.index().map(TextIndex::characters)
    }

    /// The offset of the character at a position, or of the end for the position after the last.
    pub fn offset_of(&self, position: usize) -> Option<usize> {
        let (known, offset) = self.index().map_or((0, 0), |index| index.landmark_before(position));
        let rest = &self.as_str()[offset..];
        if rest.as_bytes().get(..position - known).is_some_and(<[u8]>::is_ascii) {
            return Some(offset + position - known);
        }
        let mut boundaries = rest.char_indices().map(|(at, _)| at).chain([rest.len()]);
        boundaries.nth(position - known).map(|at| offset + at)
    }
}

// SAFETY: a string is one slot.
#[diagnostic::do_not_recommend]
unsafe impl Borrowed for IndexedText {
    type Holder<'call> = Self;
    type Wide = Slot;
    const BORROWED: Footprint = Footprint::HANDLE;

    fn borrowed_spec() -> TypeSpec {
        TypeSpec::String
    }

    #[inline(always)]
    unsafe fn hold(call: &mut NativeCall<'_>, string: Slot, _: &str) -> Result<Self> {
        // SAFETY: the slot is a string, of which the caller holds a count.
        let (text, index) = unsafe { (text_of(string), call.machine().heap.text_index(string)) };
        Ok(Self { text, index: index.map_or(std::ptr::null(), std::ptr::from_ref) })
    }
}

// SAFETY: a delegate is one slot.
#[diagnostic::do_not_recommend]
unsafe impl<A: Arguments + 'static, R: Outcome + 'static> Borrowed for LentDelegate<A, R> {
    type Holder<'call> = Self;
    type Wide = Slot;
    const BORROWED: Footprint = Footprint::CELL;

    fn borrowed_spec() -> TypeSpec {
        <Delegate<A, R> as HostType>::spec()
    }

    unsafe fn hold(call: &mut NativeCall<'_>, delegate: Slot, name: &str) -> Result<Self> {
        // SAFETY: the slot is a delegate, which the caller keeps and roots.
        let cell = unsafe { DelegateRef::from_slot(delegate) }.ok_or_else(|| {
            about_argument(error!(FaultKind::NoneAccess, "the host's type cannot be none"), name)
        })?;
        Ok(Self::new(call.machine().id, cell))
    }
}

// A native's result may borrow from its object or its arguments too. Writing it may run the collector,
// so such a result is copied first: onto the stack, if it is short.

/// A value that is written as an `R` is.
///
/// # Safety
/// `write` must fill the slots of `R`'s script type.
pub unsafe trait StandsFor<R> {
    /// Writes it as a native's result.
    fn write(&self, sink: &mut impl Sink) -> Result<()>;
}

// SAFETY: it is that very type.
unsafe impl<R: Outcome> StandsFor<R> for R {
    #[inline(always)]
    fn write(&self, sink: &mut impl Sink) -> Result<()> {
        self.give(sink)
    }
}

/// A copy of the `&str` that a native has returned.
pub struct HeldText(SmallVec<[u8; 64]>);

// SAFETY: a `String` is written as one text too.
unsafe impl StandsFor<String> for HeldText {
    #[inline(always)]
    fn write(&self, sink: &mut impl Sink) -> Result<()> {
        // SAFETY: the bytes are a copy of a whole `str`.
        sink.text(unsafe { str::from_utf8_unchecked(&self.0) }).map_err(about_result)
    }
}

/// A copy of the slice that a native has returned.
pub struct HeldElements<T>(SmallVec<[T; 8]>);

impl<T: HostType> HeldElements<T> {
    #[inline(always)]
    pub(super) fn of(items: &[T]) -> Self {
        let mut held = SmallVec::with_capacity(items.len());
        // SAFETY: there is room for them all, and they are counted only once they are written.
        unsafe {
            let room = std::slice::from_raw_parts_mut(
                held.as_mut_ptr() as *mut MaybeUninit<T>,
                items.len(),
            );
            room.write_clone_of_slice(items);
            held.set_len(items.len());
        }
        Self(held)
    }
}

// SAFETY: a `Vec` is written as its slice too.
unsafe impl<T: HostType> StandsFor<Vec<T>> for HeldElements<T> {
    #[inline(always)]
    fn write(&self, sink: &mut impl Sink) -> Result<()> {
        sink.slice(&self.0).map_err(about_result)
    }
}

impl HeldText {
    #[inline(always)]
    pub(super) fn of(text: &str) -> Self {
        Self(SmallVec::from_slice(text.as_bytes()))
    }
}
