//! Bools, numbers and text. Scripts compute in 64 bits; a narrower integer is checked when stored.

use super::{Footprint, HostForm, HostType, Shape, Sink, Source, TypeSpec};
use crate::error::{Error, Result, error};
use crate::fault::FaultKind;
use crate::name::Name;
use crate::types::Slot;
use crate::value::Value;

/// A Rust number or bool.
trait Scalar: Sized {
    /// `f64` for floats, and `i64` for the rest.
    type Wide;
    /// Fails if the value does not fit.
    fn from_wide(wide: Self::Wide) -> Result<Self>;
    /// Fails for an unsigned integer above `MaxInt`.
    fn to_wide(self) -> Result<Self::Wide>;
}

impl Scalar for bool {
    type Wide = i64;

    #[inline(always)]
    fn from_wide(wide: i64) -> Result<Self> {
        Ok(wide != 0)
    }

    #[inline(always)]
    fn to_wide(self) -> Result<i64> {
        Ok(self.into())
    }
}

#[cold]
#[inline(never)]
fn does_not_fit(value: impl std::fmt::Display, ty: &str) -> Error {
    error!(FaultKind::OutOfRange, "{value} does not fit in `{ty}`")
}

macro_rules! integers {
    ($($ty:ident)*) => {$(
        impl Scalar for $ty {
            type Wide = i64;

            #[inline(always)]
            fn from_wide(wide: i64) -> Result<Self> {
                Self::try_from(wide).map_err(|_| does_not_fit(wide, stringify!($ty)))
            }

            #[inline(always)]
            fn to_wide(self) -> Result<i64> {
                i64::try_from(self).map_err(|_| does_not_fit(self, "int"))
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

macro_rules! floats {
    ($($ty:ident)*) => {$(
        impl Scalar for $ty {
            type Wide = f64;

            #[inline(always)]
            fn from_wide(wide: f64) -> Result<Self> {
                Ok(wide as Self)
            }

            #[inline(always)]
            fn to_wide(self) -> Result<f64> {
                Ok(self.into())
            }
        }
    )*};
}

floats!(f32 f64);

/// The two types that scalars have in script.
trait InSlot: Sized {
    fn from_slot(slot: Slot) -> Self;
    fn to_slot(self) -> Slot;
}

impl InSlot for i64 {
    #[inline(always)]
    fn from_slot(slot: Slot) -> Self {
        slot as Self
    }

    #[inline(always)]
    fn to_slot(self) -> Slot {
        self as Slot
    }
}

impl InSlot for f64 {
    #[inline(always)]
    fn from_slot(slot: Slot) -> Self {
        Self::from_bits(slot)
    }

    #[inline(always)]
    fn to_slot(self) -> Slot {
        self.to_bits()
    }
}

macro_rules! host_scalars {
    ($($variant:ident: $ty:ident,)*) => {
        /// A Rust scalar that is read and written in place.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum HostScalar {
            $(#[doc = concat!("`", stringify!($ty), "`.")] $variant,)*
        }

        impl HostScalar {
            /// # Safety
            /// `at` must point to a value of this type.
            #[inline(always)]
            pub(crate) unsafe fn load(self, at: *const u8) -> Result<Slot> {
                match self {
                    // SAFETY: the caller's promise.
                    $(Self::$variant => unsafe { *at.cast::<$ty>() }.to_wide().map(InSlot::to_slot),)*
                }
            }

            /// Checks that the script's value fits.
            #[inline(always)]
            pub(crate) fn check(self, bits: Slot) -> Result<()> {
                match self {
                    $(Self::$variant => $ty::from_wide(InSlot::from_slot(bits)).map(drop),)*
                }
            }

            /// Stores the value if it fits.
            ///
            /// # Safety
            /// `at` must point to a value of this type that nothing borrows.
            #[inline(always)]
            pub(crate) unsafe fn store(self, at: *mut u8, bits: Slot) {
                match self {
                    $(Self::$variant => if let Ok(value) = $ty::from_wide(InSlot::from_slot(bits)) {
                        // SAFETY: the caller's promise.
                        unsafe { *at.cast::<$ty>() = value }
                    })*
                }
            }
        }
    };
}

host_scalars! {
    Bool: bool, I8: i8, I16: i16, I32: i32, I64: i64, U8: u8, U16: u16, U32: u32, U64: u64,
    F32: f32, F64: f64,
}

const fn by_pointer_width(narrow: HostScalar, wide: HostScalar) -> HostForm {
    match usize::BITS {
        32 => HostForm::Scalar(narrow),
        64 => HostForm::Scalar(wide),
        _ => HostForm::Opaque,
    }
}

fn int_of(value: &Value) -> Result<i64> {
    if let Value::Int(value) = value { Ok(*value) } else { Err(value.mismatch("int")) }
}

fn float_of(value: &Value) -> Result<f64> {
    match value {
        Value::Float(value) => Ok(*value),
        Value::Int(value) => Ok(*value as f64),
        other => Err(other.mismatch("float")),
    }
}

fn bool_of(value: &Value) -> Result<i64> {
    if let Value::Bool(value) = value { Ok((*value).into()) } else { Err(value.mismatch("bool")) }
}

/// `(true)` marks the types that lie in an array just as they do in Rust.
macro_rules! host_types {
    ($($spec:ident, $wide:ty, $to_value:expr, $from_value:ident { $($ty:ident $(($is_like_an_element:literal))? => $form:expr,)* })*) => {$($(
        // SAFETY: each form names its own type, or one of the same size and meaning.
        unsafe impl HostType for $ty {
            type Wide = $wide;
            const FOOTPRINT: Footprint = Footprint::SCALAR;
            const IS_LIKE_AN_ELEMENT: bool = false $(|| $is_like_an_element)?;

            #[inline(always)]
            fn fits(shape: &Shape) -> bool {
                matches!(shape, Shape::$spec)
            }

            fn spec() -> TypeSpec {
                TypeSpec::$spec
            }

            fn form() -> HostForm {
                #[allow(unused_imports, reason = "the widest integers name no scalar")]
                use {HostForm::*, HostScalar::*};
                $form
            }

            #[inline(always)]
            fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
                self.to_wide().map(|wide| sink.bits(wide.to_slot()))
            }

            #[inline(always)]
            fn from_script(source: &mut impl Source) -> Result<Self> {
                Self::from_wide(InSlot::from_slot(source.bits()))
            }

            #[inline]
            fn to_value(&self) -> Result<Value> {
                self.to_wide().map($to_value)
            }

            #[inline]
            fn from_value(value: &Value) -> Result<Self> {
                Self::from_wide($from_value(value)?)
            }
        }
    )*)*};
}

host_types! {
    Bool, Slot, |wide| Value::Bool(wide != 0), bool_of { bool (true) => Scalar(Bool), }
    Float, f64, Value::Float, float_of { f32 => Scalar(F32), f64 (true) => Scalar(F64), }
    Int, Slot, Value::Int, int_of {
        i8 => Scalar(I8), i16 => Scalar(I16), i32 => Scalar(I32), i64 (true) => Scalar(I64),
        u8 => Scalar(U8), u16 => Scalar(U16), u32 => Scalar(U32), u64 => Scalar(U64),
        isize => by_pointer_width(I32, I64), usize => by_pointer_width(U32, U64),
        i128 => Opaque, u128 => Opaque,
    }
}

macro_rules! text_types {
    ($($ty:ident, $form:ident, $name:literal, $shapes:pat, |$source:ident| $read:expr;)*) => {$(
        // SAFETY: only `String` claims to be one.
        unsafe impl HostType for $ty {
            type Wide = Slot;
            const FOOTPRINT: Footprint = Footprint::TEXT;

            #[inline(always)]
            fn fits(shape: &Shape) -> bool {
                matches!(shape, $shapes)
            }

            fn spec() -> TypeSpec {
                TypeSpec::$ty
            }

            fn form() -> HostForm {
                HostForm::$form
            }

            #[inline(always)]
            fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
                sink.text(self)
            }

            #[inline(always)]
            fn from_script($source: &mut impl Source) -> Result<Self> {
                $read
            }

            fn is_nothing(&self) -> bool {
                self.is_empty()
            }

            fn owned_bytes(&self) -> usize {
                self.len()
            }

            fn to_value(&self) -> Result<Value> {
                Ok(Value::$ty(self.clone()))
            }

            fn from_value(value: &Value) -> Result<Self> {
                match value {
                    Value::String(text) => Ok(text.as_str().into()),
                    Value::Name(name) => Ok(name.as_str().into()),
                    other => Err(other.mismatch($name)),
                }
            }
        }
    )*};
}

text_types! {
    String, Text, "string", Shape::String | Shape::Name, |source| source.text().map(str::to_owned);
    Name, Opaque, "name", Shape::Name, |source| source.name();
}
