//! Bools, numbers and text. Scripts compute in 64 bits; a narrower integer is checked when stored.

use super::{HostForm, HostType, Reader, TypeSpec, Writer};
use crate::error::{Error, Result, error};
use crate::fault::FaultKind;
use crate::name::Name;
use crate::types::{Slot, Type};
use crate::value::Value;

/// The script type of a Rust number or bool.
#[derive(Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants say it all")]
pub enum ScalarType {
    Bool,
    Int,
    Float,
}

impl ScalarType {
    pub(crate) fn of(ty: &Type) -> Option<Self> {
        match ty {
            Type::Bool => Some(Self::Bool),
            Type::Int => Some(Self::Int),
            Type::Float => Some(Self::Float),
            _ => None,
        }
    }
}

/// A type that machine code passes to a native, or gets from one, in a register.
pub trait Direct: Sized {
    /// `f64` for floats, and `i64` for the rest.
    type Wide: Default;
    /// Fails if the value does not fit.
    fn from_wide(wide: Self::Wide) -> Result<Self>;
    /// Fails for an unsigned integer above `MaxInt`.
    fn to_wide(self) -> Result<Self::Wide>;
}

impl Direct for () {
    type Wide = i64;

    fn from_wide(_: i64) -> Result<()> {
        Ok(())
    }

    fn to_wide(self) -> Result<i64> {
        Ok(0)
    }
}

impl Direct for bool {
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

macro_rules! direct_integers {
    ($($ty:ident)*) => {$(
        impl Direct for $ty {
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

direct_integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

macro_rules! direct_floats {
    ($($ty:ident)*) => {$(
        impl Direct for $ty {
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

direct_floats!(f32 f64);

/// The two types that scalars have in script.
trait Wide: Sized {
    fn from_slot(slot: Slot) -> Self;
    fn to_slot(self) -> Slot;
}

impl Wide for i64 {
    #[inline(always)]
    fn from_slot(slot: Slot) -> Self {
        slot as Self
    }

    #[inline(always)]
    fn to_slot(self) -> Slot {
        self as Slot
    }
}

impl Wide for f64 {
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
                    $(Self::$variant => unsafe { *at.cast::<$ty>() }.to_wide().map(Wide::to_slot),)*
                }
            }

            /// Checks that the script's value fits.
            #[inline(always)]
            pub(crate) fn check(self, bits: Slot) -> Result<()> {
                match self {
                    $(Self::$variant => $ty::from_wide(Wide::from_slot(bits)).map(drop),)*
                }
            }

            /// Stores the value if it fits.
            ///
            /// # Safety
            /// `at` must point to a value of this type that nothing borrows.
            #[inline(always)]
            pub(crate) unsafe fn store(self, at: *mut u8, bits: Slot) {
                match self {
                    $(Self::$variant => if let Ok(value) = $ty::from_wide(Wide::from_slot(bits)) {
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

macro_rules! host_types {
    ($($spec:ident, $to_value:expr, $from_value:ident { $($ty:ident => $form:expr,)* })*) => {$($(
        // SAFETY: each form names its own type, or one of the same size and meaning.
        unsafe impl HostType for $ty {
            fn spec() -> TypeSpec {
                TypeSpec::$spec
            }

            fn form() -> HostForm {
                #[allow(unused_imports, reason = "the widest integers name no scalar")]
                use {HostForm::*, HostScalar::*};
                $form
            }

            #[inline(always)]
            fn to_script(&self, writer: Writer<'_>) -> Result<()> {
                writer.bits(self.to_wide()?.to_slot())
            }

            #[inline(always)]
            fn from_script(reader: Reader<'_>) -> Result<Self> {
                Self::from_wide(Wide::from_slot(reader.bits()))
            }

            const SCALAR: Option<ScalarType> = Some(ScalarType::$spec);

            #[inline(always)]
            fn to_scalar(&self) -> Option<Slot> {
                self.to_wide().ok().map(Wide::to_slot)
            }

            #[inline(always)]
            fn from_scalar(bits: Slot) -> Result<Self> {
                Self::from_wide(Wide::from_slot(bits))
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
    Bool, |wide| Value::Bool(wide != 0), bool_of { bool => Scalar(Bool), }
    Float, Value::Float, float_of { f32 => Scalar(F32), f64 => Scalar(F64), }
    Int, Value::Int, int_of {
        i8 => Scalar(I8), i16 => Scalar(I16), i32 => Scalar(I32), i64 => Scalar(I64),
        u8 => Scalar(U8), u16 => Scalar(U16), u32 => Scalar(U32), u64 => Scalar(U64),
        isize => by_pointer_width(I32, I64), usize => by_pointer_width(U32, U64),
        i128 => Opaque, u128 => Opaque,
    }
}

macro_rules! text_types {
    ($($ty:ident, $form:ident, $name:literal;)*) => {$(
        // SAFETY: only `String` claims to be one.
        unsafe impl HostType for $ty {
            fn spec() -> TypeSpec {
                TypeSpec::$ty
            }

            fn form() -> HostForm {
                HostForm::$form
            }

            fn to_script(&self, writer: Writer<'_>) -> Result<()> {
                writer.text(self)
            }

            fn from_script(reader: Reader<'_>) -> Result<Self> {
                reader.text().map(Self::from)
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
    String, Text, "string";
    Name, Opaque, "name";
}
