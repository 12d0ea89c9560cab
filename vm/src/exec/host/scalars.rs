//! Bools, numbers and text. Scripts compute in 64 bits; a narrower integer is checked when stored.

use bpvm_model::error::Result;
use bpvm_model::name::Name;
use bpvm_model::types::Slot;
use bpvm_model::value::Value;

use super::access::HostType;
use super::convert::{Footprint, Sink, Source};
use super::spec::TypeSpec;
use crate::image::{HostForm, HostScalar, InSlot, Scalar, Shape};

const fn by_pointer_width(narrow: HostScalar, wide: HostScalar) -> HostForm {
    match usize::BITS {
        32 => HostForm::Scalar(narrow),
        64 => HostForm::Scalar(wide),
        _ => HostForm::Whole,
    }
}

/// `(true)` marks the types that lie in an array just as they do in Rust.
macro_rules! host_types {
    ($($spec:ident, $wide:ty, $to_value:expr, { $($ty:ident $(($is_like_an_element:literal))? => $form:expr,)* })*) => {$($(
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

        }
    )*)*};
}

host_types! {
    Bool, Slot, |wide| Value::Bool(wide != 0), { bool (true) => Scalar(Bool), }
    Float, f64, Value::Float, { f32 => Scalar(F32), f64 (true) => Scalar(F64), }
    Int, Slot, Value::Int, {
        i8 => Scalar(I8), i16 => Scalar(I16), i32 => Scalar(I32), i64 (true) => Scalar(I64),
        u8 => Scalar(U8), u16 => Scalar(U16), u32 => Scalar(U32), u64 => Scalar(U64),
        isize => by_pointer_width(I32, I64), usize => by_pointer_width(U32, U64),
        i128 => Whole, u128 => Whole,
    }
}

macro_rules! text_types {
    ($($ty:ident, $form:ident, $shapes:pat, |$source:ident| $read:expr;)*) => {$(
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

        }
    )*};
}

text_types! {
    String, Text, Shape::String | Shape::Name, |source| source.text().map(str::to_owned);
    Name, Whole, Shape::Name, |source| source.name();
}
