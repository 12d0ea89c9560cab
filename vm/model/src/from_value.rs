//! Converting a [`Value`] to a Rust type, which is what [`Value::to`] does.
//!
//! Every host type of the VM can do this. It is a trait of its own because it needs no VM, and so the
//! compiler can ask whether a constant fits a `u8` and get the same answer as the host would.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use glam::{DQuat, DVec2, DVec3, IVec2, IVec3, Quat, Vec2, Vec3, Vec3A};
use indexmap::{IndexMap, IndexSet};

use crate::error::{Error, ErrorKind, Result, error};
use crate::fault::FaultKind;
use crate::handle::{Class, Obj, VmId, WeakObj};
use crate::name::Name;
use crate::value::{TaskValue, Value};

/// A Rust type that a [`Value`] can be converted to. It comes with `HostType`.
#[diagnostic::on_unimplemented(
    message = "scripts cannot use the type `{Self}`",
    label = "not a host type",
    note = "for a type of your own, derive `UStruct` or `UEnum`, and refer to objects with `Obj<T>`",
    note = "for a type from another crate, declare a wrapper once with `#[derive(UForeign)]`"
)]
#[doc(hidden)]
pub trait FromValue: Sized {
    /// Fails if the value is of another type, or does not fit.
    #[doc(hidden)]
    fn from_value(value: &Value) -> Result<Self>;
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Result<Self> {
        match value {
            Value::None => Ok(None),
            _ => T::from_value(value).map(Some),
        }
    }
}

/// The error for finding `none` where the Rust type is not an `Option`.
#[cold]
pub fn unexpected_none() -> Error {
    error!(FaultKind::NoneAccess, "the host's type cannot be none")
}

/// The error for a number that is outside the range of a type.
#[cold]
#[inline(never)]
pub fn does_not_fit(value: impl std::fmt::Display, ty: &str) -> Error {
    error!(FaultKind::OutOfRange, "{value} does not fit in `{ty}`")
}

macro_rules! integers {
    ($($ty:ident)*) => {$(
        impl FromValue for $ty {
            #[inline]
            fn from_value(value: &Value) -> Result<Self> {
                let &Value::Int(int) = value else { return Err(value.mismatch("int")) };
                Self::try_from(int).map_err(|_| does_not_fit(int, stringify!($ty)))
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

impl FromValue for bool {
    #[inline]
    fn from_value(value: &Value) -> Result<Self> {
        if let Value::Bool(flag) = value { Ok(*flag) } else { Err(value.mismatch("bool")) }
    }
}

impl FromValue for f64 {
    #[inline]
    fn from_value(value: &Value) -> Result<Self> {
        match value {
            Value::Float(float) => Ok(*float),
            Value::Int(int) => Ok(*int as Self),
            other => Err(other.mismatch("float")),
        }
    }
}

impl FromValue for f32 {
    #[inline]
    fn from_value(value: &Value) -> Result<Self> {
        f64::from_value(value).map(|float| float as Self)
    }
}

fn text_of<'a>(value: &'a Value, wanted: &str) -> Result<&'a str> {
    match value {
        Value::String(text) => Ok(text),
        Value::Name(name) => Ok(name),
        other => Err(other.mismatch(wanted)),
    }
}

impl FromValue for String {
    fn from_value(value: &Value) -> Result<Self> {
        text_of(value, "string").map(Self::from)
    }
}

impl FromValue for Name {
    fn from_value(value: &Value) -> Result<Self> {
        text_of(value, "name").map(Self::from)
    }
}

/// A script's seconds, to the nearest nanosecond.
#[inline]
pub fn duration_of(seconds: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(seconds).map_err(|_| does_not_fit(seconds, "Duration"))
}

impl FromValue for Duration {
    fn from_value(value: &Value) -> Result<Self> {
        duration_of(value.to()?)
    }
}

/// The character that is all of a string.
#[inline]
pub fn only_character(text: &str) -> Result<char> {
    text.parse().map_err(|_| error!(FaultKind::OutOfRange, "the string has to be one character"))
}

impl FromValue for char {
    fn from_value(value: &Value) -> Result<Self> {
        only_character(text_of(value, "string")?)
    }
}

/// A script's array, which has to be of just this length.
pub fn fixed_array<T, const N: usize>(items: Vec<T>) -> Result<[T; N]> {
    items.try_into().map_err(|items: Vec<T>| {
        error!(FaultKind::OutOfRange, "the array has to have {N} elements, not {}", items.len())
    })
}

impl<T: FromValue, const N: usize> FromValue for [T; N] {
    fn from_value(value: &Value) -> Result<Self> {
        fixed_array(value.to()?)
    }
}

macro_rules! handles {
    ($($handle:ident: $variant:ident, $name:literal;)*) => {$(
        impl<T> FromValue for $handle<T> {
            fn from_value(value: &Value) -> Result<Self> {
                match value {
                    Value::$variant(handle) => Ok(Self::from_key(handle.key)),
                    Value::None => Err(unexpected_none()),
                    other => Err(other.mismatch($name)),
                }
            }
        }
    )*};
}

handles! {
    Obj: Object, "Object";
    WeakObj: Object, "Weak";
    Class: Class, "Class";
}

fn elements_of<T: FromValue, All: FromIterator<T>>(value: &Value, wanted: &str) -> Result<All> {
    match value {
        Value::Array(values) | Value::Set(values) => values.iter().map(T::from_value).collect(),
        other => Err(other.mismatch(wanted)),
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: &Value) -> Result<Self> {
        elements_of(value, "Array")
    }
}

macro_rules! maps_and_sets {
    ($($map:ident, $set:ident $(, $hasher:ident)?: [$($bound:tt)*];)*) => {$(
        impl<K: FromValue + $($bound)*, V: FromValue $(, $hasher: BuildHasher + Default)?> FromValue for $map<K, V $(, $hasher)?> {
            fn from_value(value: &Value) -> Result<Self> {
                let Value::Map(entries) = value else { return Err(value.mismatch("Map")) };
                entries.iter().map(|(key, value)| Ok((key.to()?, value.to()?))).collect()
            }
        }

        impl<K: FromValue + $($bound)* $(, $hasher: BuildHasher + Default)?> FromValue for $set<K $(, $hasher)?> {
            fn from_value(value: &Value) -> Result<Self> {
                elements_of(value, "Set")
            }
        }
    )*};
}

maps_and_sets! {
    BTreeMap, BTreeSet: [Ord];
    HashMap, HashSet, S: [Eq + Hash];
    IndexMap, IndexSet, S: [Eq + Hash];
}

/// The names of the fields of a vector or a quaternion.
pub const AXES: [&str; 4] = ["X", "Y", "Z", "W"];

macro_rules! glam_types {
    ($($name:literal: $($ty:ident)*;)*) => {$($(
        impl FromValue for $ty {
            fn from_value(value: &Value) -> Result<Self> {
                let mut components = Self::default().to_array();
                check_fields(value, $name, &AXES[..components.len()])?;
                for (axis, component) in AXES.iter().zip(&mut components) {
                    *component = value.field(axis).map_or(Ok(*component), Value::to)?;
                }
                Ok(Self::from_array(components))
            }
        }
    )*)*};
}

glam_types! {
    "Vector": DVec3 Vec3 Vec3A;
    "Vector2": DVec2 Vec2;
    "Quat": DQuat Quat;
    "IntVector": IVec3;
    "IntVector2": IVec2;
}

impl FromValue for TaskValue {
    fn from_value(value: &Value) -> Result<Self> {
        check_fields(value, "Task", &["Id", "Vm"])?;
        let id = value.field("Id").map_or(Ok(0), i64::from_value)?;
        let vm = value.field("Vm").map(u32::from_value).transpose()?;
        Ok(Self { id: id as u64, vm: vm.and_then(VmId::from_number) })
    }
}

/// Checks that a value is a struct with no fields but these.
pub fn check_fields(value: &Value, struct_name: &str, names: &[&str]) -> Result<()> {
    let Value::Struct(fields) = value else { return Err(value.mismatch(struct_name)) };
    check_field_names(fields, struct_name, names)
}

fn check_field_names(fields: &[(Name, Value)], struct_name: &str, names: &[&str]) -> Result<()> {
    match fields.iter().find(|(field, _)| !names.iter().any(|name| field == name)) {
        Some((field, _)) => Err(Error::not_found(
            format_args!("`{struct_name}` has no field"),
            field,
            names.iter().copied(),
        )),
        None => Ok(()),
    }
}

/// The position among `names` of the entry that a value is.
fn find_enum_entry(value: &Value, enum_name: &str, names: &[&str]) -> Result<usize> {
    let Value::Enum(entry) = value else { return Err(value.mismatch(enum_name)) };
    names.iter().position(|name| entry == name).ok_or_else(|| {
        Error::not_found(format_args!("`{enum_name}` has no entry"), entry, names.iter().copied())
    })
}

/// The same for an enum with data. Each entry comes with the names of its fields.
pub fn find_variant(value: &Value, enum_name: &str, entries: &[(&str, &[&str])]) -> Result<usize> {
    let (entry, fields) = match value {
        Value::Variant(entry, fields) => (entry, &fields[..]),
        Value::Enum(entry) => (entry, &[][..]),
        other => return Err(other.mismatch(enum_name)),
    };
    let names: Vec<_> = entries.iter().map(|(name, _)| *name).collect();
    let position = find_enum_entry(&Value::Enum(entry.clone()), enum_name, &names)?;
    check_field_names(fields, entry, entries[position].1).map(|()| position)
}

/// A field of an entry. Rust's variants have no defaults, so it has to be there.
pub fn variant_field<'a>(value: &'a Value, name: &str) -> Result<&'a Value> {
    value.field(name).ok_or_else(|| error!(ErrorKind::NotFound, "the field `{name}` is missing"))
}
