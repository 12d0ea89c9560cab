//! The fast way for a type that holds only numbers, bools, vectors and entities, as most components do: it crosses as a row of scalars, and nothing is allocated.
//!
//! A type whose fields are all `f32`s, or all vectors, has code of its own that is generic over the type. There the Rust compiler sees through
//! reflection's virtual calls, and is left with plain loads and stores.

use std::any::TypeId;
use std::marker::PhantomData;

use bevy_ecs::entity::Entity;
use bevy_math::{IVec2, IVec3, Vec2, Vec3, Vec3A};
use bevy_reflect::{PartialReflect, Reflect, ReflectRef, TypeInfo};
use bpvm::{Result, Scalar, TypeKind, UType};

use super::convert::{misfit, part, part_mut};
use super::scalars::Scalars;
use super::{Form, Shape, Shapes};

#[inline(always)]
fn read<S: Scalars>(field: &dyn PartialReflect, row: &mut [Scalar]) -> Result<()> {
    field.try_downcast_ref::<S>().ok_or_else(misfit)?.store(row)
}

/// Says whether that was a change.
#[inline(always)]
fn write<S: Scalars>(field: &mut dyn PartialReflect, row: &[Scalar]) -> Result<bool> {
    let new = S::load(row)?;
    Ok(std::mem::replace(field.try_downcast_mut::<S>().ok_or_else(misfit)?, new) != new)
}

#[derive(Clone, Copy)]
struct Leaf {
    id: TypeId,
    name: &'static str,
    width: usize,
    can_misfit: bool,
    read: fn(&dyn PartialReflect, &mut [Scalar]) -> Result<()>,
    check: fn(&[Scalar]) -> Result<()>,
    write: fn(&mut dyn PartialReflect, &[Scalar]) -> Result<bool>,
    round: fn(&mut [Scalar]) -> Result<()>,
}

impl Leaf {
    fn of<S: Scalars>() -> Self {
        Self {
            id: TypeId::of::<S>(),
            name: S::NAME,
            width: S::WIDTH,
            can_misfit: S::CAN_MISFIT,
            read: read::<S>,
            check: |row| S::load(row).map(drop),
            write: write::<S>,
            round: |row| S::load(row)?.store(row),
        }
    }

    fn find(id: TypeId) -> Option<Self> {
        macro_rules! all {
            ($($ty:ty),*) => { [$(Self::of::<$ty>()),*] };
        }
        let all = all!(
            bool, Entity, f32, f64, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, Vec2, Vec3,
            Vec3A, IVec2, IVec3
        );
        all.into_iter().find(|leaf| leaf.id == id)
    }
}

/// A way between a type and its row.
pub trait Layout: Copy {
    /// How many scalars the row has.
    fn width<T: Reflect>(self, whole: &T) -> usize;

    fn read<T: Reflect>(self, whole: &T, row: &mut [Scalar]) -> Result<()>;

    /// Says whether that was a change. If it fails, nothing has changed.
    fn write<T: Reflect>(self, whole: &mut T, row: &[Scalar]) -> Result<bool>;
}

/// The layout of a struct whose fields are all `S`s, which any scalars fit.
#[derive(Clone, Copy, Default)]
pub struct Uniform<S>(PhantomData<S>);

/// What all the fields of such a struct are.
#[derive(Clone, Copy)]
pub enum Fields {
    Floats(Uniform<f32>),
    Vec2s(Uniform<Vec2>),
    Vec3s(Uniform<Vec3>),
}

/// Evaluates `$body` with the quickest [`Layout`] of a [`Flat`]. Each is of another type, so a closure would not do.
macro_rules! with_layout {
    ($flat:expr, |$layout:ident| $body:expr) => {
        match $flat.uniform {
            Some($crate::reflect::Fields::Floats($layout)) => $body,
            Some($crate::reflect::Fields::Vec2s($layout)) => $body,
            Some($crate::reflect::Fields::Vec3s($layout)) => $body,
            None => {
                let $layout = &$flat.parts;
                $body
            }
        }
    };
}

pub(crate) use with_layout;

#[inline(always)]
fn field_count(whole: &dyn PartialReflect) -> usize {
    match whole.reflect_ref() {
        ReflectRef::Struct(it) => it.field_len(),
        ReflectRef::TupleStruct(it) => it.field_len(),
        _ => 0,
    }
}

impl<S: Scalars> Layout for Uniform<S> {
    #[inline(always)]
    fn width<T: Reflect>(self, whole: &T) -> usize {
        field_count(whole) * S::WIDTH
    }

    #[inline(always)]
    fn read<T: Reflect>(self, whole: &T, row: &mut [Scalar]) -> Result<()> {
        let row = &mut row[..self.width(whole)];
        for index in 0..field_count(whole) {
            read::<S>(part(whole, index)?, &mut row[index * S::WIDTH..])?;
        }
        Ok(())
    }

    #[inline(always)]
    fn write<T: Reflect>(self, whole: &mut T, row: &[Scalar]) -> Result<bool> {
        let row = &row[..self.width(whole)];
        let mut has_changed = false;
        for index in 0..field_count(whole) {
            has_changed |= write::<S>(part_mut(whole, index)?, &row[index * S::WIDTH..])?;
        }
        Ok(has_changed)
    }
}

struct Part {
    /// The positions of the fields that lead to it.
    path: Vec<usize>,
    /// Where its scalars begin in the row.
    offset: usize,
    leaf: Leaf,
}

/// The layout of any flat type.
#[derive(Default)]
pub struct Parts {
    all: Vec<Part>,
    width: usize,
}

impl Parts {
    fn add(&mut self, shape: &Shape, path: Vec<usize>) -> Option<()> {
        let to = |index| [&path[..], &[index]].concat();
        match &shape.form {
            Form::Leaf(_) => {
                let leaf = Leaf::find(shape.info.type_id())?;
                self.all.push(Part { path, offset: self.width, leaf });
                self.width += leaf.width;
                Some(())
            }
            Form::Newtype(inner) => self.add(inner, to(0)),
            Form::Struct(fields) if !fields.is_empty() => {
                fields.iter().try_for_each(|field| self.add(&field.shape, to(field.index)))
            }
            _ => None,
        }
    }

    /// Whether the parts are the type's own fields, with none left out, and each an `S`.
    fn are_all<S: Scalars>(&self, info: &TypeInfo) -> bool {
        let count = match info {
            TypeInfo::Struct(it) => it.field_len(),
            TypeInfo::TupleStruct(it) => it.field_len(),
            _ => 0,
        };
        let is_one = |it: &Part| it.path.len() == 1 && it.leaf.id == TypeId::of::<S>();
        count == self.all.len() && self.all.iter().all(is_one)
    }
}

/// The first step of a path is taken apart from the rest, since with `T` known it needs no virtual call.
impl Layout for &Parts {
    #[inline]
    fn width<T: Reflect>(self, _: &T) -> usize {
        self.width
    }

    fn read<T: Reflect>(self, whole: &T, row: &mut [Scalar]) -> Result<()> {
        for Part { path, offset, leaf } in &self.all {
            let it = match path.split_first() {
                Some((first, rest)) => {
                    rest.iter().try_fold(part(whole, *first)?, |it, index| part(it, *index))?
                }
                None => whole,
            };
            (leaf.read)(it, &mut row[*offset..])?;
        }
        Ok(())
    }

    fn write<T: Reflect>(self, whole: &mut T, row: &[Scalar]) -> Result<bool> {
        for Part { offset, leaf, .. } in &self.all {
            if leaf.can_misfit {
                (leaf.check)(&row[*offset..])?;
            }
        }
        let mut has_changed = false;
        for Part { path, offset, leaf } in &self.all {
            let it = match path.split_first() {
                Some((first, rest)) => rest
                    .iter()
                    .try_fold(part_mut(whole, *first)?, |it, index| part_mut(it, *index))?,
                None => whole,
            };
            has_changed |= (leaf.write)(it, &row[*offset..])?;
        }
        Ok(has_changed)
    }
}

/// How one type lies in a row.
pub struct Flat {
    pub parts: Parts,
    pub uniform: Option<Fields>,
    /// What scripts call the type.
    pub type_name: String,
}

impl Flat {
    /// There is none for a type that has other things in it.
    pub fn of(shape: &Shape) -> Option<Self> {
        let mut parts = Parts::default();
        parts.add(shape, Vec::new())?;
        let uniform = if parts.are_all::<f32>(shape.info) {
            Some(Fields::Floats(Uniform::default()))
        } else if parts.are_all::<Vec2>(shape.info) {
            Some(Fields::Vec2s(Uniform::default()))
        } else {
            parts.are_all::<Vec3>(shape.info).then(|| Fields::Vec3s(Uniform::default()))
        };
        Some(Self { parts, uniform, type_name: Self::name_of(shape)? })
    }

    fn name_of(shape: &Shape) -> Option<String> {
        match &shape.form {
            Form::Leaf(_) => Some(Leaf::find(shape.info.type_id())?.name.to_owned()),
            Form::Newtype(inner) => Self::name_of(inner),
            _ => Some(Shapes::name_of(shape.info)),
        }
    }

    /// Whether scripts see the type as this one. A script's own struct may have the same name.
    pub fn is_of(&self, ty: &UType) -> bool {
        match ty.kind() {
            TypeKind::Struct(it) => it.is_native() && it.name() == self.type_name,
            _ => ty.to_string() == self.type_name,
        }
    }

    #[inline(always)]
    pub fn read<T: Reflect>(&self, whole: &T, row: &mut [Scalar]) -> Result<()> {
        with_layout!(self, |layout| layout.read(whole, row))
    }

    /// As [`Layout::write`].
    #[inline(always)]
    pub fn write<T: Reflect>(&self, whole: &mut T, row: &[Scalar]) -> Result<bool> {
        with_layout!(self, |layout| layout.write(whole, row))
    }

    /// Makes a row what it would be after being written and read back.
    pub fn round(&self, row: &mut [Scalar]) -> Result<()> {
        self.parts.all.iter().try_for_each(|it| (it.leaf.round)(&mut row[it.offset..]))
    }
}
