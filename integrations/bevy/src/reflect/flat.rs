//! The fast way for a type that holds only numbers, bools, vectors and entities, as most components do: it crosses as a row of scalars, and nothing is allocated.

use std::any::TypeId;

use bevy_ecs::entity::Entity;
use bevy_math::{IVec2, IVec3, Vec2, Vec3, Vec3A};
use bevy_reflect::{PartialReflect, Reflect};
use bpvm::{Error, FaultKind, IntoValue, Result, Scalar, Value};

use super::convert::{misfit, part, part_mut};
use super::{Form, Shape};

/// A Rust type that scripts see as so many scalars.
trait Scalars: Reflect + Copy + PartialEq {
    const WIDTH: usize = 1;
    const CAN_MISFIT: bool = false;

    fn store(self, row: &mut [Scalar]) -> Result<()>;
    fn load(row: &[Scalar]) -> Result<Self>;
}

impl Scalars for bool {
    fn store(self, row: &mut [Scalar]) -> Result<()> {
        row[0] = self.into();
        Ok(())
    }

    fn load(row: &[Scalar]) -> Result<Self> {
        Ok(row[0].to_bool())
    }
}

impl Scalars for Entity {
    const CAN_MISFIT: bool = true;

    #[inline]
    fn store(self, row: &mut [Scalar]) -> Result<()> {
        row[0] = self.to_bits().cast_signed().into();
        Ok(())
    }

    #[inline]
    fn load(row: &[Scalar]) -> Result<Self> {
        Self::try_from_bits(row[0].to_int().cast_unsigned())
            .ok_or_else(|| Error::new(FaultKind::OutOfRange, "it is not a valid `Entity`"))
    }
}

/// The entity that a row of arguments begins with.
#[inline]
pub fn first_entity(row: &[Scalar]) -> Result<Entity> {
    Entity::load(row)
}

macro_rules! floats {
    ($($float:ty),*) => {$(
        impl Scalars for $float {
            fn store(self, row: &mut [Scalar]) -> Result<()> {
                row[0] = f64::from(self).into();
                Ok(())
            }

            fn load(row: &[Scalar]) -> Result<Self> {
                Ok(row[0].to_float() as Self)
            }
        }
    )*};
}

/// What does not fit goes through a `Value`, for bpvm's own error.
macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Scalars for $integer {
            const CAN_MISFIT: bool = true;

            fn store(self, row: &mut [Scalar]) -> Result<()> {
                row[0] = i64::try_from(self).or_else(|_| self.into_value()?.to())?.into();
                Ok(())
            }

            fn load(row: &[Scalar]) -> Result<Self> {
                Self::try_from(row[0].to_int()).or_else(|_| Value::Int(row[0].to_int()).to())
            }
        }
    )*};
}

macro_rules! vectors {
    ($($vector:ty: [$axis:ty; $width:literal]),*) => {$(
        impl Scalars for $vector {
            const WIDTH: usize = $width;
            const CAN_MISFIT: bool = <$axis>::CAN_MISFIT;

            fn store(self, row: &mut [Scalar]) -> Result<()> {
                for (axis, scalar) in self.to_array().into_iter().zip(row.chunks_mut(1)) {
                    axis.store(scalar)?;
                }
                Ok(())
            }

            fn load(row: &[Scalar]) -> Result<Self> {
                let mut axes = [<$axis>::default(); $width];
                for (axis, scalar) in axes.iter_mut().zip(row.chunks(1)) {
                    *axis = Scalars::load(scalar)?;
                }
                Ok(axes.into())
            }
        }
    )*};
}

floats!(f32, f64);
integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
vectors!(Vec2: [f32; 2], Vec3: [f32; 3], Vec3A: [f32; 3], IVec2: [i32; 2], IVec3: [i32; 3]);

type Check = fn(&[Scalar]) -> Result<()>;

#[derive(Clone, Copy)]
struct Leaf {
    width: usize,
    read: fn(&dyn PartialReflect, &mut [Scalar]) -> Result<()>,
    /// There is none if any scalars fit.
    check: Option<Check>,
    /// Says whether that was a change.
    write: fn(&mut dyn PartialReflect, &[Scalar]) -> Result<bool>,
}

impl Leaf {
    fn of<T: Scalars>() -> (TypeId, Self) {
        let leaf = Self {
            width: T::WIDTH,
            read: |it, row| it.try_downcast_ref::<T>().ok_or_else(misfit)?.store(row),
            check: T::CAN_MISFIT.then_some(|row| T::load(row).map(drop)),
            write: |it, row| {
                let new = T::load(row)?;
                Ok(std::mem::replace(it.try_downcast_mut::<T>().ok_or_else(misfit)?, new) != new)
            },
        };
        (TypeId::of::<T>(), leaf)
    }

    fn find(id: TypeId) -> Option<Self> {
        macro_rules! all {
            ($($ty:ty),*) => { [$(Self::of::<$ty>()),*] };
        }
        let all = all!(
            bool, Entity, f32, f64, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, Vec2, Vec3,
            Vec3A, IVec2, IVec3
        );
        all.into_iter().find(|(other, _)| *other == id).map(|(_, leaf)| leaf)
    }
}

struct Part {
    /// The positions of the fields that lead to it.
    path: Vec<usize>,
    /// Where its scalars begin in the row.
    offset: usize,
    leaf: Leaf,
}

/// How one type lies in a row.
pub struct Flat(Vec<Part>);

impl Flat {
    /// There is none for a type that has other things in it.
    pub fn of(shape: &Shape) -> Option<Self> {
        let mut flat = Self(Vec::new());
        flat.add(shape, Vec::new()).map(|()| flat)
    }

    fn add(&mut self, shape: &Shape, path: Vec<usize>) -> Option<()> {
        let to = |index| [&path[..], &[index]].concat();
        match &shape.form {
            Form::Leaf(_) => {
                let offset = self.0.last().map_or(0, |last| last.offset + last.leaf.width);
                self.0.push(Part { path, offset, leaf: Leaf::find(shape.info.type_id())? });
                Some(())
            }
            Form::Newtype(inner) => self.add(inner, to(0)),
            Form::Struct(fields) if !fields.is_empty() => {
                fields.iter().try_for_each(|field| self.add(&field.shape, to(field.index)))
            }
            _ => None,
        }
    }

    /// The first step is taken apart from the rest, since with `T` known it needs no virtual call.
    #[inline]
    pub fn read<T: Reflect>(&self, whole: &T, row: &mut [Scalar]) -> Result<()> {
        for Part { path, offset, leaf } in &self.0 {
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

    /// Says whether that was a change. If it fails, nothing has changed.
    #[inline]
    pub fn write<T: Reflect>(&self, whole: &mut T, row: &[Scalar]) -> Result<bool> {
        for Part { offset, leaf, .. } in &self.0 {
            if let Some(check) = leaf.check {
                check(&row[*offset..])?;
            }
        }
        let mut has_changed = false;
        for Part { path, offset, leaf } in &self.0 {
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
