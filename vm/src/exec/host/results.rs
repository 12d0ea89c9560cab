//! What a native may return, and how that is held until it has been written for the script.
//!
//! A result may borrow from the native's object or its arguments, and writing it may run the
//! collector. So such a result is copied first: onto the stack, if it is short.

use bpvm_model::error::{Error, Result};
use bpvm_model::handle::Obj;

use super::arguments::Outcome;
use super::borrowed::{HeldElements, HeldText, StandsFor};
use super::types::HostType;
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
    [] &str => String, HeldText, |text| HeldText::of(text);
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
