//! The layout of a flat struct that has a few fields, and no structs among them.
//!
//! This code is generic over the struct, and names each field by a constant. So in an optimised build the Rust compiler sees through
//! reflection's virtual calls and the tests of each field's type, and is left with plain loads and stores.

use std::any::TypeId;

use bevy_reflect::{PartialReflect, Reflect, ReflectRef};
use bpvm::{Result, Scalar};

use super::convert::{misfit, part, part_mut};
use super::flat::{Layout, read, write};
use super::scalars::{Scalars, with_scalars};

#[derive(Clone, Copy)]
pub struct Shallow;

impl Shallow {
    pub const MOST_FIELDS: usize = 8;
}

/// A loop over the positions up to `MOST_FIELDS`, which the compiler would not unroll of itself.
macro_rules! each_position {
    (|$position:ident| $body:expr) => {
        each_position!($position, $body, 0, 1, 2, 3, 4, 5, 6, 7)
    };
    ($position:ident, $body:expr, $($constant:literal),*) => {$({
        let $position = $constant;
        $body;
    })*};
}

#[inline(always)]
fn field_count(whole: &dyn PartialReflect) -> usize {
    match whole.reflect_ref() {
        ReflectRef::Struct(it) => it.field_len(),
        ReflectRef::TupleStruct(it) => it.field_len(),
        _ => 0,
    }
}

#[inline(always)]
fn type_of(field: &dyn PartialReflect) -> Option<TypeId> {
    Some(field.try_as_reflect()?.as_any().type_id())
}

// These four give the field's width. A build that is not optimised sees through nothing, so inlining them would only slow it.
#[cfg_attr(not(debug_assertions), inline(always))]
fn width_of(field: &dyn PartialReflect) -> Option<usize> {
    with_scalars!(type_of(field)?, |S| S::WIDTH)
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn read_field(field: &dyn PartialReflect, row: &mut [Scalar]) -> Result<usize> {
    let id = type_of(field).ok_or_else(misfit)?;
    with_scalars!(id, |S| read::<S>(field, row).map(|()| S::WIDTH)?).ok_or_else(misfit)
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn check_field(field: &dyn PartialReflect, row: &[Scalar]) -> Result<usize> {
    let id = type_of(field).ok_or_else(misfit)?;
    with_scalars!(id, |S| S::load(row).map(|_| S::WIDTH)?).ok_or_else(misfit)
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn write_field(
    field: &mut dyn PartialReflect,
    row: &[Scalar],
    has_changed: &mut bool,
) -> Result<usize> {
    let id = type_of(field).ok_or_else(misfit)?;
    let width = with_scalars!(id, |S| {
        *has_changed |= write::<S>(field, row)?;
        S::WIDTH
    });
    width.ok_or_else(misfit)
}

impl Layout for Shallow {
    #[inline(always)]
    fn width<T: Reflect>(self, whole: &T) -> usize {
        let mut width = 0;
        each_position!(|position| if position < field_count(whole) {
            width += part(whole, position).ok().and_then(width_of).unwrap_or(0);
        });
        width
    }

    #[inline(always)]
    fn read<T: Reflect>(self, whole: &T, mut row: &mut [Scalar]) -> Result<()> {
        each_position!(|position| if position < field_count(whole) {
            let width = read_field(part(whole, position)?, row)?;
            row.split_off_mut(..width).ok_or_else(misfit)?;
        });
        Ok(())
    }

    #[inline(always)]
    fn write<T: Reflect>(self, whole: &mut T, mut row: &[Scalar]) -> Result<bool> {
        let mut unchecked = row;
        each_position!(|position| if position < field_count(whole) {
            let width = check_field(part(whole, position)?, unchecked)?;
            unchecked.split_off(..width).ok_or_else(misfit)?;
        });
        let mut has_changed = false;
        each_position!(|position| if position < field_count(whole) {
            let width = write_field(part_mut(whole, position)?, row, &mut has_changed)?;
            row.split_off(..width).ok_or_else(misfit)?;
        });
        Ok(has_changed)
    }
}
