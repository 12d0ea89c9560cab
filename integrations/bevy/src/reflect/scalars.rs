//! The Rust types that scripts see as a few scalars: numbers, bools, vectors and entities.

use bevy_ecs::entity::Entity;
use bevy_math::{IVec2, IVec3, Vec2, Vec3, Vec3A};
use bevy_reflect::Reflect;
use bpvm::{Error, FaultKind, HostType, IntoValue, Result, Scalar};

/// A Rust type that scripts see as so many scalars.
pub trait Scalars: Reflect + Copy + PartialEq {
    /// What scripts call it.
    const NAME: &str;
    const WIDTH: usize = 1;
    const CAN_MISFIT: bool = false;

    fn store(self, row: &mut [Scalar]) -> Result<()>;
    fn load(row: &[Scalar]) -> Result<Self>;
}

/// Evaluates `$body` with `$S` as the one of these types that has a `TypeId`. It gives `None` if none has.
macro_rules! with_scalars {
    ($id:expr, |$S:ident| $body:expr) => {
        with_scalars!(
            $id, $S, $body, f32, f64, bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize,
            bevy_ecs::entity::Entity, bevy_math::Vec2, bevy_math::Vec3, bevy_math::Vec3A,
            bevy_math::IVec2, bevy_math::IVec3
        )
    };
    ($id:expr, $S:ident, $body:expr, $($ty:ty),*) => {{
        let id = $id;
        $(if id == std::any::TypeId::of::<$ty>() {
            type $S = $ty;
            Some($body)
        } else)* {
            None
        }
    }};
}

pub(super) use with_scalars;

impl Scalars for bool {
    const NAME: &str = "bool";

    #[inline]
    fn store(self, row: &mut [Scalar]) -> Result<()> {
        row[0] = self.into();
        Ok(())
    }

    #[inline]
    fn load(row: &[Scalar]) -> Result<Self> {
        Ok(row[0].to_bool())
    }
}

impl Scalars for Entity {
    const NAME: &str = "Entity";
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
            const NAME: &str = "float";

            #[inline]
            fn store(self, row: &mut [Scalar]) -> Result<()> {
                row[0] = f64::from(self).into();
                Ok(())
            }

            #[inline]
            fn load(row: &[Scalar]) -> Result<Self> {
                Ok(row[0].to_float() as Self)
            }
        }
    )*};
}

/// What does not fit goes through a `Value`, for bpvm's own error.
#[cold]
fn refuse<T: HostType>(number: impl IntoValue) -> Result<T> {
    number.into_value()?.to()
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Scalars for $integer {
            const NAME: &str = "int";
            const CAN_MISFIT: bool = true;

            #[inline]
            fn store(self, row: &mut [Scalar]) -> Result<()> {
                row[0] = i64::try_from(self).or_else(|_| refuse(self))?.into();
                Ok(())
            }

            #[inline]
            fn load(row: &[Scalar]) -> Result<Self> {
                Self::try_from(row[0].to_int()).or_else(|_| refuse(row[0].to_int()))
            }
        }
    )*};
}

macro_rules! vectors {
    ($($vector:ty as $name:literal: [$axis:ty; $width:literal]),*) => {$(
        impl Scalars for $vector {
            const NAME: &str = $name;
            const WIDTH: usize = $width;
            const CAN_MISFIT: bool = <$axis>::CAN_MISFIT;

            #[inline]
            fn store(self, row: &mut [Scalar]) -> Result<()> {
                for (axis, scalar) in self.to_array().into_iter().zip(&mut row[..$width]) {
                    axis.store(std::slice::from_mut(scalar))?;
                }
                Ok(())
            }

            #[inline]
            fn load(row: &[Scalar]) -> Result<Self> {
                let mut axes = [<$axis>::default(); $width];
                for (axis, scalar) in axes.iter_mut().zip(&row[..$width]) {
                    *axis = Scalars::load(std::slice::from_ref(scalar))?;
                }
                Ok(axes.into())
            }
        }
    )*};
}

floats!(f32, f64);
integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
vectors!(
    Vec2 as "Vector2": [f32; 2], Vec3 as "Vector": [f32; 3], Vec3A as "Vector": [f32; 3],
    IVec2 as "IntVector2": [i32; 2], IVec3 as "IntVector": [i32; 3]
);
