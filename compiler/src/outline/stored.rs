//! `@Stored("u8")`: the narrow integer that a host keeps a property in, and that a `default` must
//! fit.
//!
//! Scripts see every integer as `int`. Without this, a tool that has only the declarations would
//! accept a default that the game refuses.

use bpvm_model::registry::{Info, PropertyDefinition, Storage};
use bpvm_model::types::Type;
use bpvm_model::{Result, Value};

/// Its key in a declared property's metadata. With the space, no `@Meta` can have it.
pub(crate) const STORED_AS: &str = "Stored as";

type Check = fn(&Value) -> Result<()>;

macro_rules! integers {
    ($($name:ident),*) => { [$((stringify!($name), |value| value.to::<$name>().map(drop))),*] };
}

const INTEGERS: [(&str, Check); 7] = integers!(i8, u8, i16, u16, i32, u32, u64);

pub(crate) fn is_integer_type(name: &str) -> bool {
    INTEGERS.iter().any(|(integer, _)| *integer == name)
}

fn declared(info: &Info) -> Option<(&'static str, Check)> {
    let (_, name) = info.metadata.iter().find(|(key, _)| key == STORED_AS)?;
    INTEGERS.into_iter().find(|(integer, _)| **integer == **name)
}

/// Fails as the host's own field would.
pub(crate) fn check_stored(info: &Info, value: &Value) -> Result<()> {
    declared(info).map_or(Ok(()), |(_, check)| check(value))
}

/// A host's field does not tell its Rust type, but it does tell what fits.
pub(super) fn stored_type(property: &PropertyDefinition) -> Option<&'static str> {
    let (Storage::Host(field), Type::Int) = (property.storage, &property.field.ty) else {
        return declared(&property.field.info).map(|(name, _)| name);
    };
    let probes = [-1, 1 << 7, 1 << 8, 1 << 15, 1 << 16, 1 << 31, 1 << 32].map(Value::Int);
    let agrees =
        |check: Check| probes.iter().all(|it| check(it).is_ok() == field.accepts(it).is_ok());
    INTEGERS.into_iter().find(|(_, check)| agrees(*check)).map(|(name, _)| name)
}
