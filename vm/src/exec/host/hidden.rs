//! Converting hidden fields. Scripts cannot take one for a number, so a `u64` there is a handle,
//! and keeps all of its bits where any other would be out of an `int`'s range.

use std::any::{Any, TypeId};

use bpvm_model::error::Result;
use bpvm_model::value::Value;

use super::convert::{Sink, Source};
use super::in_place::access_of;
use super::types::HostType;
use crate::image::HostAccess;

#[inline(always)]
fn is_handle<T: 'static>() -> bool {
    TypeId::of::<T>() == TypeId::of::<u64>()
}

#[inline(always)]
fn bits_of<T: 'static>(field: &T) -> Option<u64> {
    (field as &dyn Any).downcast_ref().copied()
}

/// `None` unless `T` is `u64`.
#[inline(always)]
fn from_bits<T: 'static>(bits: u64) -> Option<T> {
    (&mut Some(bits) as &mut dyn Any).downcast_mut::<Option<T>>()?.take()
}

/// As [`access_of`].
pub fn hidden_access_of<T: HostType>() -> &'static dyn HostAccess {
    if is_handle::<T>() { access_of::<i64>() } else { access_of::<T>() }
}

/// As [`HostType::to_script`].
#[inline(always)]
pub fn hidden_to_script<T: HostType>(field: &T, sink: &mut impl Sink) -> Result<()> {
    match bits_of(field) {
        Some(bits) => (bits as i64).to_script(sink),
        None => field.to_script(sink),
    }
}

/// As [`HostType::from_script`].
#[inline(always)]
pub fn hidden_from_script<T: HostType>(source: &mut impl Source) -> Result<T> {
    let handle = is_handle::<T>().then(|| source.bits()).and_then(from_bits);
    handle.map_or_else(|| T::from_script(source), Ok)
}

/// As [`HostType::to_value`].
pub fn hidden_to_value<T: HostType>(field: &T) -> Result<Value> {
    bits_of(field).map_or_else(|| field.to_value(), |bits| Ok(Value::Int(bits as i64)))
}

/// As `HostType::from_value`.
pub fn hidden_from_value<T: HostType>(value: &Value) -> Result<T> {
    let handle = if let Value::Int(int) = value { from_bits(*int as u64) } else { None };
    handle.map_or_else(|| T::from_value(value), Ok)
}
