//! A foreign type that scripts carry without looking into it.
//!
//! It is a struct with one hidden field, which holds the value's bits. So it compares, is a key and is stored as any
//! other struct is, and only printing asks the host.

use bpvm_model::error::Result;
use bpvm_model::from_value::{FromValue, check_fields};
use bpvm_model::registry::PropertyFlags;
use bpvm_model::value::Value;

use super::{FieldSpec, InfoSpec, Members, RustType, StructSpec, TypeSpec};

const FIELD: &str = "Bits";

/// The wrapper of an opaque type.
pub trait OpaqueWrapper: 'static {
    /// Its name and its metadata.
    fn info() -> InfoSpec;

    /// How the value with these bits prints, if there is one.
    fn describe(bits: u64) -> Option<String>;
}

/// The bits of a value of the type that `W` wraps.
pub struct OpaqueBits<W>(pub u64, pub std::marker::PhantomData<fn() -> W>);

impl<W> OpaqueBits<W> {
    /// Those of a value.
    #[inline(always)]
    pub fn new(bits: u64) -> Self {
        Self(bits, std::marker::PhantomData)
    }
}

impl<W> Clone for OpaqueBits<W> {
    fn clone(&self) -> Self {
        Self::new(self.0)
    }
}

impl<W: OpaqueWrapper> FromValue for OpaqueBits<W> {
    fn from_value(value: &Value) -> Result<Self> {
        check_fields(value, &W::info().name, &[FIELD])?;
        Ok(Self::new(value.field(FIELD).map_or(Ok(0), Value::to::<i64>)? as u64))
    }
}

fn describe<W: OpaqueWrapper>(value: &Value) -> String {
    value
        .to::<OpaqueBits<W>>()
        .ok()
        .and_then(|bits| W::describe(bits.0))
        .unwrap_or_else(|| "invalid".to_owned())
}

impl<W: OpaqueWrapper> OpaqueBits<W> {
    pub(super) fn struct_spec() -> TypeSpec {
        TypeSpec::Struct(RustType::of::<W>(), || StructSpec {
            info: W::info(),
            fields: vec![FieldSpec {
                info: W::info().for_part(FIELD),
                spec: TypeSpec::Int,
                flags: PropertyFlags::HIDDEN,
                default: Some(Ok(Value::Int(0))),
            }],
            is_vector: false,
            describe: Some(describe::<W>),
            members: Members::of::<W>,
        })
    }

    pub(super) fn as_struct(&self) -> Value {
        Value::Struct(vec![(FIELD.into(), Value::Int(self.0 as i64))])
    }
}
