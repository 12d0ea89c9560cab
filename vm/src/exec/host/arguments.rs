//! Which Rust types may stand in a signature, on the way into scripts and on the way out.
//!
//! A signature is a tuple of types, so the Rust compiler works out where each argument goes, and a
//! call walks no script type.
#![expect(unsafe_code, reason = "a checked signature stands in for tags on the slots")]

use std::marker::PhantomData;

use bpvm_model::error::{Error, ErrorKind, Result, error};
use bpvm_model::types::Slot;
use bpvm_model::value::Value;

use super::convert::{Footprint, Sink, Source, Wide};
use super::spec::TypeSpec;
use super::thunk::FFrame;
use super::types::HostType;
use crate::exec::inbound::IntoValue;
use crate::image::{PlannedParameter, Shape};

/// In a typed handle's signature, a `ref` or `out` parameter, for which `&mut T` is passed.
pub struct Ref<T>(PhantomData<T>);

/// One parameter of a typed call from Rust: a [`HostType`], `&str`, `&[T]` or [`Ref<T>`].
/// The trait's items are not part of the stable API.
///
/// # Safety
/// As for [`HostType`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a script",
    note = "use a host type, `&str`, `&[T]`, or `Ref<T>` for a `ref` or `out` parameter"
)]
pub unsafe trait Argument {
    /// What the caller gives for it.
    type Passed<'a>;

    #[doc(hidden)]
    const PASSED: Footprint;
    #[doc(hidden)]
    const IS_WRITTEN_BACK: bool = false;
    #[doc(hidden)]
    fn type_spec() -> TypeSpec;
    #[doc(hidden)]
    fn fits_parameter(shape: &Shape) -> bool;
    #[doc(hidden)]
    fn write(passed: &Self::Passed<'_>, sink: &mut impl Sink) -> Result<()>;
    #[doc(hidden)]
    fn value(passed: &Self::Passed<'_>) -> Result<Value>;

    #[doc(hidden)]
    fn read_back(_passed: &mut Self::Passed<'_>, _source: &mut impl Source) -> Result<()> {
        Ok(())
    }
}

/// Each entry names the host type that the argument is to scripts.
macro_rules! arguments {
    ($([$($generics:tt)*] $ty:ty as $host:ty, $passed_type:ty, |$passed:ident, $sink:ident| {
        write: $write:expr, value: $value:expr, $($more:item)*
    })*) => {$(
        // SAFETY: it is written just as that host type is.
        unsafe impl<$($generics)*> Argument for $ty {
            type Passed<'a> = $passed_type;

            const PASSED: Footprint = <$host as HostType>::AS_ARGUMENT;

            fn type_spec() -> TypeSpec {
                <$host as HostType>::spec()
            }

            #[inline(always)]
            fn fits_parameter(shape: &Shape) -> bool {
                <$host as HostType>::fits(shape)
            }

            #[inline(always)]
            fn write($passed: &Self::Passed<'_>, $sink: &mut impl Sink) -> Result<()> {
                $write
            }

            fn value($passed: &Self::Passed<'_>) -> Result<Value> {
                $value
            }

            $($more)*
        }
    )*};
}

arguments! {
    [T: HostType] T as T, T, |passed, sink| {
        write: passed.to_script(sink),
        value: passed.to_value(),
    }
    [] &str as String, &'a str, |passed, sink| {
        write: sink.text(passed),
        value: passed.into_value(),
    }
    [T: HostType] &[T] as Vec<T>, &'a [T], |passed, sink| {
        write: sink.slice(passed),
        value: passed.into_value(),
    }
    [T: HostType] Ref<T> as T, &'a mut T, |passed, sink| {
        write: passed.to_script(sink),
        value: passed.to_value(),

        const IS_WRITTEN_BACK: bool = true;

        #[inline(always)]
        fn read_back(passed: &mut &mut T, source: &mut impl Source) -> Result<()> {
            **passed = T::from_script(source)?;
Ok(())
        }
    }
}

/// The VM trusts what `Arguments` writes into a buffer.
mod sealed {
    pub trait Tuple {}
}

/// A tuple of up to twelve [`Argument`]s. The trait's items are not part of the stable API.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of parameters",
    note = "write a tuple of up to twelve types, as in `(f64,)` or `()`"
)]
pub trait Arguments: sealed::Tuple {
    /// The tuple that the caller gives.
    type Passed<'a>;

    #[doc(hidden)]
    const FOOTPRINT: Footprint;
    #[doc(hidden)]
    const IS_ANY_WRITTEN_BACK: bool;

    /// Each parameter's type, and whether it is written back.
    #[doc(hidden)]
    fn specs() -> Vec<(TypeSpec, bool)>;
    /// Whether these are of the parameters' types, one for one, and none is written back.
    #[doc(hidden)]
    fn fit(parameters: &[PlannedParameter]) -> bool;
    /// The frame's function must have these parameters. Unless a cell is written too, which may
    /// collect, objects are not pinned.
    #[doc(hidden)]
    unsafe fn write(passed: &Self::Passed<'_>, frame: &mut FFrame<'_>) -> Result<()>;
    /// The frame's function must have these parameters.
    #[doc(hidden)]
    unsafe fn read_back(passed: &mut Self::Passed<'_>, frame: &mut FFrame<'_>) -> Result<()>;
    /// Gives up the counts in a frame that has these parameters, which own them.
    #[doc(hidden)]
    unsafe fn release(frame: &mut FFrame<'_>);
    #[doc(hidden)]
    fn to_values(passed: &Self::Passed<'_>) -> Result<Vec<Value>>;
}

macro_rules! tuples {
    ($(($($name:ident $index:tt),*))*) => {$(
        impl<$($name),*> sealed::Tuple for ($($name,)*) {}

        #[allow(unused, reason = "the empty tuple uses nothing, and no tuple its last offset")]
        impl<$($name: Argument),*> Arguments for ($($name,)*) {
            type Passed<'a> = ($($name::Passed<'a>,)*);

            const FOOTPRINT: Footprint = Footprint::of_row(&[$($name::PASSED),*]);
            const IS_ANY_WRITTEN_BACK: bool = false $(|| $name::IS_WRITTEN_BACK)*;

            fn specs() -> Vec<(TypeSpec, bool)> {
                vec![$(($name::type_spec(), $name::IS_WRITTEN_BACK)),*]
            }

            #[inline(always)]
            fn fit(parameters: &[PlannedParameter]) -> bool {
                !Self::IS_ANY_WRITTEN_BACK
                    && parameters.len() == <[u8]>::len(&[$($index),*])
                    $(&& $name::fits_parameter(&parameters[$index].shape))*
            }

            #[inline(always)]
            unsafe fn write(passed: &Self::Passed<'_>, frame: &mut FFrame<'_>) -> Result<()> {
                let mut offset = 0;
                $(
                    // SAFETY: the parameter of this type begins where those before it end.
                    if !($name::IS_WRITTEN_BACK && unsafe { frame.reset_if_out(($index, offset), $name::PASSED) }?) {
                        let lends = $name::PASSED.lent().is_some() && !$name::IS_WRITTEN_BACK;
                        // SAFETY: the parameter of this type begins where those before it end, and
                        // `release` takes back what is lent.
                        let writer = &mut unsafe { frame.argument_writer(offset, Self::FOOTPRINT).lending(lends) };
                        $name::write(&passed.$index, writer).map_err(|error| frame.about($index, error))?;
                    }
                    offset += $name::PASSED.slots;
                )*
                Ok(())
            }

            #[inline(always)]
            unsafe fn read_back(passed: &mut Self::Passed<'_>, frame: &mut FFrame<'_>) -> Result<()> {
                let mut offset = 0;
                $(
                    if $name::IS_WRITTEN_BACK {
                        // SAFETY: the parameter of this type begins where those before it end.
                        let reader = &mut unsafe { frame.reader(offset, $name::PASSED) };
                        $name::read_back(&mut passed.$index, reader).map_err(|error| frame.about($index, error))?;
                    }
                    offset += $name::PASSED.slots;
                )*
                Ok(())
            }

            #[inline(always)]
            unsafe fn release(frame: &mut FFrame<'_>) {
                let mut offset = 0;
                $(
                    // SAFETY: the parameter of this type begins where those before it end.
                    unsafe {
                        match $name::IS_WRITTEN_BACK {
                            true => frame.release(offset, $name::PASSED),
                            false => frame.release_argument(offset, $name::PASSED),
                        }
                    }
                    offset += $name::PASSED.slots;
                )*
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
///
/// # Safety
/// As for [`HostType`].
#[diagnostic::on_unimplemented(
    message = "a script function cannot give `{Self}`",
    note = "use a host type, or `()` for no result"
)]
pub unsafe trait Outcome: Sized {
    #[doc(hidden)]
    type Returned: Wide;
    #[doc(hidden)]
    const GIVEN: Footprint;
    #[doc(hidden)]
    fn spec() -> Option<TypeSpec>;
    #[doc(hidden)]
    fn fits_result(shape: Option<&Shape>) -> bool;
    #[doc(hidden)]
    fn give(&self, sink: &mut impl Sink) -> Result<()>;
    #[doc(hidden)]
    fn take(source: &mut impl Source) -> Result<Self>;
    #[doc(hidden)]
    fn from_result(value: Option<Value>) -> Result<Self>;
}

// SAFETY: it fills no slot.
unsafe impl Outcome for () {
    type Returned = Slot;
    const GIVEN: Footprint = Footprint::NOTHING;

    fn spec() -> Option<TypeSpec> {
        None
    }

    #[inline(always)]
    fn fits_result(shape: Option<&Shape>) -> bool {
        shape.is_none()
    }

    #[inline(always)]
    fn give(&self, _: &mut impl Sink) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn take(_: &mut impl Source) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn from_result(_: Option<Value>) -> Result<()> {
        Ok(())
    }
}

// SAFETY: all is taken from the host type.
unsafe impl<T: HostType> Outcome for T {
    type Returned = T::Wide;
    const GIVEN: Footprint = T::FOOTPRINT;

    fn spec() -> Option<TypeSpec> {
        Some(<T as HostType>::spec())
    }

    #[inline(always)]
    fn fits_result(shape: Option<&Shape>) -> bool {
        shape.is_some_and(T::fits)
    }

    #[inline(always)]
    fn give(&self, sink: &mut impl Sink) -> Result<()> {
        self.to_script(sink).map_err(about_result)
    }

    #[inline(always)]
    fn take(source: &mut impl Source) -> Result<Self> {
        T::from_script(source).map_err(about_result)
    }

    fn from_result(value: Option<Value>) -> Result<Self> {
        value.ok_or_else(|| error!(ErrorKind::WrongType, "the function gives no result"))?.to()
    }
}

#[cold]
pub(super) fn about_result(error: Error) -> Error {
    error.about("the result")
}
