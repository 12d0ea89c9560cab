//! What a native may return, and how that is held until it has been written for the script.
//!
//! A result may borrow from the native's object or its arguments, and writing it may run the
//! collector. So such a result is copied first: onto the stack, if it is short.

use std::mem::MaybeUninit;

use bpvm_model::error::{Error, Result};
use bpvm_model::handle::Obj;
use smallvec::SmallVec;

use super::access::HostType;
use super::arguments::{Outcome, about_result};
use super::convert::Sink;
use crate::exec::handles::Root;
use crate::image::NativeClass;

/// What a native may return.
#[diagnostic::on_unimplemented(
    message = "a native function cannot return `{Self}` to a script",
    label = "not a host type",
    note = "return a host type, `&str`, `&[T]`, `()`, or a `Result` of one of these"
)]
pub trait NativeResult {
    /// What the script gets.
    type Output: Outcome;
    /// The same value, in the form that is cheapest to hold.
    type Held: StandsFor<Self::Output>;

    /// Ends any borrow of the object, and turns an error into a fault.
    fn hold(self) -> Result<Self::Held>;
}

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
    fn of(items: &[T]) -> Self {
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

macro_rules! native_results {
    ($([$($generics:tt)*] $ty:ty => $output:ty, $held:ty, |$result:ident| $hold:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> NativeResult for $ty {
            type Output = $output;
            type Held = $held;

            #[inline(always)]
            fn hold(self) -> Result<$held> {
                let $result = self;
                Ok($hold)
            }
        }
    )*};
}

native_results! {
    [] () => (), (), |nothing| nothing;
    [T: HostType] T => T, T, |value| value;
    [] &str => String, HeldText, |text| HeldText(SmallVec::from_slice(text.as_bytes()));
    [T: HostType] &[T] => Vec<T>, HeldElements<T>, |items| HeldElements::of(items);
    [T: NativeClass] Root<T> => Obj<T>, Obj<T>, |root| *root;
}

#[diagnostic::do_not_recommend]
impl<T: NativeResult, E: Into<Box<dyn std::error::Error>>> NativeResult for Result<T, E> {
    type Output = T::Output;
    type Held = T::Held;

    #[inline(always)]
    fn hold(self) -> Result<T::Held> {
        self.map_err(|error| native_error(error.into()))?.hold()
    }
}

#[cold]
fn native_error(error: Box<dyn std::error::Error>) -> Error {
    Error::from_native(&*error)
}
