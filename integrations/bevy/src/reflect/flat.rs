//! The fast way for a type that holds only numbers, bools, vectors and entities, as most components do: it crosses as a row of scalars, and nothing is allocated.
//!
//! `Parts` follows a table that is made at run time, and suits any such type. Most also suit `Shallow`, which is several times as fast.

use std::any::TypeId;

use bevy_reflect::{PartialReflect, Reflect, TypeInfo};
use bpvm::{Result, Scalar, TypeKind, UType};

use super::convert::{misfit, part, part_mut};
use super::scalars::{Scalars, with_scalars};
use super::shallow::Shallow;
use super::{Form, Shape, Shapes};

#[inline(always)]
pub fn read<S: Scalars>(field: &dyn PartialReflect, row: &mut [Scalar]) -> Result<()> {
    field.try_downcast_ref::<S>().ok_or_else(misfit)?.store(row)
}

/// Says whether that was a change.
#[inline(always)]
pub fn write<S: Scalars>(field: &mut dyn PartialReflect, row: &[Scalar]) -> Result<bool> {
    let new = S::load(row)?;
    Ok(std::mem::replace(field.try_downcast_mut::<S>().ok_or_else(misfit)?, new) != new)
}

#[derive(Clone, Copy)]
struct Leaf {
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
        with_scalars!(id, |S| Self::of::<S>())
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

/// Evaluates `$body` with the quickest [`Layout`] of a [`Flat`]. The two are of different types, so a closure would not do.
macro_rules! with_layout {
    ($flat:expr, |$layout:ident| $body:expr) => {
        match $flat.shallow {
            Some($layout) => $body,
            None => {
                let $layout = &$flat.parts;
                $body
            }
        }
    };
}

pub(crate) use with_layout;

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

    /// Whether the parts are the type's own fields, with none left out, and few.
    fn are_shallow(&self, info: &TypeInfo) -> bool {
        let count = match info {
            TypeInfo::Struct(it) => it.field_len(),
            TypeInfo::TupleStruct(it) => it.field_len(),
            _ => 0,
        };
        count == self.all.len()
            && count <= Shallow::MOST_FIELDS
            && self.all.iter().all(|it| it.path.len() == 1)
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
    pub shallow: Option<Shallow>,
    /// What scripts call the type.
    pub type_name: String,
}

impl Flat {
    /// There is none for a type that has other things in it.
    pub fn of(shape: &Shape) -> Option<Self> {
        let mut parts = Parts::default();
        parts.add(shape, Vec::new())?;
        let shallow = parts.are_shallow(shape.info).then_some(Shallow);
        Some(Self { parts, shallow, type_name: Self::name_of(shape)? })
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
