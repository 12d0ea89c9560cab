//! Which Rust types may stand in a signature, on the way into scripts and on the way out.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::{FFrame, HostType, NativeClass, Reader, TypeSpec, Writer};
use crate::error::{Error, ErrorKind, Result, error};
use crate::fault::FaultKind;
use crate::handle::{Obj, Root};
use crate::types::Slot;
use crate::value::{IntoValue, Value};

/// In a typed handle's signature, a `ref` or `out` parameter, for which `&mut T` is passed.
pub struct Ref<T>(PhantomData<T>);

/// One parameter of a typed call from Rust: a [`HostType`], `&str`, `&[T]` or [`Ref<T>`].
/// The trait's items are not part of the stable API.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a script",
    note = "use a host type, `&str`, `&[T]`, or `Ref<T>` for a `ref` or `out` parameter"
)]
pub trait Argument {
    /// What the caller gives for it.
    type Passed<'a>;

    #[doc(hidden)]
    const IS_WRITTEN_BACK: bool = false;
    #[doc(hidden)]
    fn type_spec() -> TypeSpec;
    #[doc(hidden)]
    fn write(passed: &Self::Passed<'_>, writer: Writer<'_>) -> Result<()>;
    #[doc(hidden)]
    fn value(passed: &Self::Passed<'_>) -> Result<Value>;

    #[doc(hidden)]
    fn read_back(_passed: &mut Self::Passed<'_>, _reader: Reader<'_>) -> Result<()> {
        Ok(())
    }

    #[doc(hidden)]
    #[inline(always)]
    fn scalar(_passed: &Self::Passed<'_>) -> Option<Slot> {
        None
    }
}

impl<T: HostType> Argument for T {
    type Passed<'a> = T;

    #[inline(always)]
    fn scalar(passed: &T) -> Option<Slot> {
        T::SCALAR.and_then(|_| passed.to_scalar())
    }

    fn type_spec() -> TypeSpec {
        T::spec()
    }

    #[inline(always)]
    fn write(passed: &T, writer: Writer<'_>) -> Result<()> {
        passed.to_script(writer)
    }

    fn value(passed: &T) -> Result<Value> {
        passed.to_value()
    }
}

impl Argument for &str {
    type Passed<'a> = &'a str;

    fn type_spec() -> TypeSpec {
        TypeSpec::String
    }

    fn write(passed: &&str, writer: Writer<'_>) -> Result<()> {
        writer.text(passed)
    }

    fn value(passed: &&str) -> Result<Value> {
        passed.into_value()
    }
}

impl<T: HostType> Argument for &[T] {
    type Passed<'a> = &'a [T];

    fn type_spec() -> TypeSpec {
        <Vec<T> as HostType>::spec()
    }

    fn write(passed: &&[T], writer: Writer<'_>) -> Result<()> {
        writer.elements(passed.iter(), T::to_script)
    }

    fn value(passed: &&[T]) -> Result<Value> {
        passed.into_value()
    }
}

impl<T: HostType> Argument for Ref<T> {
    type Passed<'a> = &'a mut T;

    const IS_WRITTEN_BACK: bool = true;

    fn type_spec() -> TypeSpec {
        T::spec()
    }

    fn write(passed: &&mut T, writer: Writer<'_>) -> Result<()> {
        passed.to_script(writer)
    }

    fn value(passed: &&mut T) -> Result<Value> {
        passed.to_value()
    }

    fn read_back(passed: &mut &mut T, reader: Reader<'_>) -> Result<()> {
        T::from_script(reader).map(|value| **passed = value)
    }
}

/// The VM trusts what `Arguments::scalars` says that it has written.
mod sealed {
    pub trait Tuple {}
}

/// Room for an object, twelve scalars and a result.
pub type ScalarBuffer = [MaybeUninit<Slot>; 14];

/// A tuple of up to twelve [`Argument`]s. The trait's items are not part of the stable API.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of parameters",
    note = "write a tuple of up to twelve types, as in `(f64,)` or `()`"
)]
pub trait Arguments: sealed::Tuple {
    /// The tuple that the caller gives.
    type Passed<'a>;

    /// Each parameter's type, and whether it is written back.
    #[doc(hidden)]
    fn specs() -> Vec<(TypeSpec, bool)>;
    #[doc(hidden)]
    fn write(passed: &Self::Passed<'_>, frame: &mut FFrame<'_>) -> Result<()>;
    #[doc(hidden)]
    fn read_back(passed: &mut Self::Passed<'_>, frame: &mut FFrame<'_>) -> Result<()>;
    #[doc(hidden)]
    fn to_values(passed: &Self::Passed<'_>) -> Result<Vec<Value>>;
    /// Writes them after the object's slot and says how many they are, if all are scalars that fit.
    #[doc(hidden)]
    fn scalars(passed: &Self::Passed<'_>, buffer: &mut ScalarBuffer) -> Option<usize>;
}

macro_rules! tuples {
    ($(($($name:ident $index:tt),*))*) => {$(
        impl<$($name),*> sealed::Tuple for ($($name,)*) {}

        #[allow(unused_variables, reason = "the empty tuple uses none")]
        impl<$($name: Argument),*> Arguments for ($($name,)*) {
            type Passed<'a> = ($($name::Passed<'a>,)*);

            fn specs() -> Vec<(TypeSpec, bool)> {
                vec![$(($name::type_spec(), $name::IS_WRITTEN_BACK)),*]
            }

            #[inline(always)]
            fn write(passed: &Self::Passed<'_>, frame: &mut FFrame<'_>) -> Result<()> {
                $(frame.pass($index, $name::IS_WRITTEN_BACK, |writer| $name::write(&passed.$index, writer))?;)*
                Ok(())
            }

            #[inline(always)]
            fn read_back(passed: &mut Self::Passed<'_>, frame: &mut FFrame<'_>) -> Result<()> {
                $(if $name::IS_WRITTEN_BACK {
                    frame.read($index, |reader| $name::read_back(&mut passed.$index, reader))?;
                })*
                Ok(())
            }

            #[inline(always)]
            fn scalars(passed: &Self::Passed<'_>, buffer: &mut ScalarBuffer) -> Option<usize> {
                $(buffer[1 + $index].write($name::scalar(&passed.$index)?);)*
                Some(<[u8]>::len(&[$($index),*]))
            }

            fn to_values(passed: &Self::Passed<'_>) -> Result<Vec<Value>> {
                Ok(vec![$($name::value(&passed.$index)?),*])
            }
        }
    )*};
}

tuples! {
    ()
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11)
}

/// What a function gives: a [`HostType`], or `()`. The trait's items are not part of the stable API.
#[diagnostic::on_unimplemented(
    message = "a script function cannot give `{Self}`",
    note = "use a host type, or `()` for no result"
)]
pub trait Outcome: Sized {
    #[doc(hidden)]
    fn spec() -> Option<TypeSpec>;
    #[doc(hidden)]
    fn give(self, frame: &mut FFrame<'_>) -> Result<()>;
    #[doc(hidden)]
    fn take(frame: &mut FFrame<'_>) -> Result<Self>;
    #[doc(hidden)]
    fn from_result(value: Option<Value>) -> Result<Self>;
    /// Whether it is nothing or a scalar, and so can be had from [`of_scalar`](Self::of_scalar).
    #[doc(hidden)]
    const IS_SCALAR: bool;
    #[doc(hidden)]
    fn of_scalar(bits: Slot) -> Result<Self>;
}

impl Outcome for () {
    const IS_SCALAR: bool = true;

    #[inline(always)]
    fn of_scalar(_: Slot) -> Result<()> {
        Ok(())
    }

    fn spec() -> Option<TypeSpec> {
        None
    }

    #[inline(always)]
    fn give(self, _: &mut FFrame<'_>) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn take(_: &mut FFrame<'_>) -> Result<()> {
        Ok(())
    }

    fn from_result(_: Option<Value>) -> Result<()> {
        Ok(())
    }
}

impl<T: HostType> Outcome for T {
    const IS_SCALAR: bool = T::SCALAR.is_some();

    #[inline(always)]
    fn of_scalar(bits: Slot) -> Result<Self> {
        T::from_scalar(bits).map_err(about_result)
    }

    fn spec() -> Option<TypeSpec> {
        Some(<T as HostType>::spec())
    }

    #[inline(always)]
    fn give(self, frame: &mut FFrame<'_>) -> Result<()> {
        self.to_script(frame.result_writer()?).map_err(about_result)
    }

    #[inline(always)]
    fn take(frame: &mut FFrame<'_>) -> Result<Self> {
        T::from_script(frame.result_reader()?).map_err(about_result)
    }

    fn from_result(value: Option<Value>) -> Result<Self> {
        value.ok_or_else(|| error!(ErrorKind::WrongType, "the function gives no result"))?.to()
    }
}

#[cold]
pub(super) fn about_result(error: Error) -> Error {
    error.about("the result")
}

/// What a native may return.
#[diagnostic::on_unimplemented(
    message = "a native function cannot return `{Self}` to a script",
    label = "not a host type",
    note = "return a host type, `&str`, `&[T]`, `()`, or a `Result` of one of these"
)]
pub trait NativeResult {
    /// What the script gets.
    type Output: Outcome;

    /// Ends any borrow of the object, and turns an error into a fault.
    fn into_output(self) -> Result<Self::Output>;
}

macro_rules! native_results {
    ($([$($generics:tt)*] $ty:ty => $output:ty, $convert:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> NativeResult for $ty {
            type Output = $output;

            #[inline(always)]
            fn into_output(self) -> Result<$output> {
                Ok($convert(self))
            }
        }
    )*};
}

native_results! {
    [] () => (), std::convert::identity;
    [T: HostType] T => T, std::convert::identity;
    [] &str => String, str::to_owned;
    [T: HostType] &[T] => Vec<T>, <[T]>::to_vec;
    [T: NativeClass] Root<T> => Obj<T>, |root: Self| *root;
}

#[diagnostic::do_not_recommend]
impl<T: NativeResult, E: Into<Box<dyn std::error::Error>>> NativeResult for Result<T, E> {
    type Output = T::Output;

    #[inline(always)]
    fn into_output(self) -> Result<T::Output> {
        self.map_err(|error| native_error(error.into()))?.into_output()
    }
}

#[cold]
fn native_error(error: Box<dyn std::error::Error>) -> Error {
    error
        .downcast()
        .map_or_else(|other| Error::new(FaultKind::Native, other.to_string()), |own| *own)
}

/// What a native may take by shared reference.
#[diagnostic::on_unimplemented(
    message = "scripts cannot pass a `&{Self}`",
    label = "not a host type",
    note = "mark the host's own data `#[context]`, and refer to objects with `Obj<T>`"
)]
pub trait Borrowed {
    /// What the thunk holds while the native runs.
    type Holder<'frame>: std::borrow::Borrow<Self>;

    /// The parameter's type.
    fn borrowed_spec() -> TypeSpec;
    /// Reads the argument.
    fn hold<'frame>(frame: &mut FFrame<'frame>, index: usize) -> Result<Self::Holder<'frame>>;
}

#[diagnostic::do_not_recommend]
impl<T: HostType> Borrowed for T {
    type Holder<'frame> = T;

    fn borrowed_spec() -> TypeSpec {
        <T as HostType>::spec()
    }

    fn hold(frame: &mut FFrame<'_>, index: usize) -> Result<T> {
        frame.argument(index)
    }
}

#[diagnostic::do_not_recommend]
impl<T: HostType> Borrowed for [T] {
    type Holder<'frame> = Vec<T>;

    fn borrowed_spec() -> TypeSpec {
        <Vec<T> as HostType>::spec()
    }

    fn hold(frame: &mut FFrame<'_>, index: usize) -> Result<Vec<T>> {
        frame.argument(index)
    }
}

#[diagnostic::do_not_recommend]
impl Borrowed for str {
    type Holder<'frame> = &'frame str;

    fn borrowed_spec() -> TypeSpec {
        TypeSpec::String
    }

    #[inline]
    fn hold<'frame>(frame: &mut FFrame<'frame>, index: usize) -> Result<&'frame str> {
        frame.text(index)
    }
}
