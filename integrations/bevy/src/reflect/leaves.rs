//! The reflected types that scripts have already, and that are converted whole.

use std::any::TypeId;
use std::time::Duration;

use bevy_ecs::entity::Entity;
use bevy_math::{IVec2, IVec3, Quat, Vec2, Vec3, Vec3A};
use bevy_reflect::{PartialReflect, Reflect};
use bevy_transform::components::Transform;
use bpvm::{DynamicType, HostType, IntoValue, Result, Value};

use super::convert::misfit;
use crate::foreign::{
    BevyIVec2, BevyIVec3, BevyQuat, BevyTransform, BevyVec2, BevyVec3, BevyVec3A, EntityHandle,
};

#[derive(Clone, Copy)]
pub struct Leaf {
    pub ty: fn() -> DynamicType,
    pub read: fn(&dyn PartialReflect) -> Result<Value>,
    /// Also checks that the value fits.
    pub differs: fn(&dyn PartialReflect, &Value) -> Result<bool>,
    pub write: fn(&mut dyn PartialReflect, &Value) -> Result<()>,
    pub build: fn(&Value) -> Result<Box<dyn PartialReflect>>,
}

/// A Rust type, with the host type as which it crosses.
trait Crossing: Reflect + Clone + PartialEq {
    type Host: HostType;

    fn to_host(&self) -> Self::Host;
    fn from_host(host: Self::Host) -> Self;

    fn leaf() -> Leaf {
        fn take<T: Crossing>(value: &Value) -> Result<T> {
            value.to::<T::Host>().map(T::from_host)
        }
        Leaf {
            ty: DynamicType::of::<Self::Host>,
            read: |it| it.try_downcast_ref::<Self>().ok_or_else(misfit)?.to_host().into_value(),
            differs: |it, value| {
                Ok(*it.try_downcast_ref::<Self>().ok_or_else(misfit)? != take(value)?)
            },
            write: |it, value| {
                *it.try_downcast_mut::<Self>().ok_or_else(misfit)? = take(value)?;
                Ok(())
            },
            build: |value| Ok(Box::new(take::<Self>(value)?)),
        }
    }
}

macro_rules! leaves {
    ($($plain:ty),*; $($foreign:ty: $wrapper:ident),*) => {
        $(impl Crossing for $plain {
            type Host = Self;

            fn to_host(&self) -> Self {
                self.clone()
            }

            fn from_host(host: Self) -> Self {
                host
            }
        })*
        $(impl Crossing for $foreign {
            type Host = $wrapper;

            fn to_host(&self) -> $wrapper {
                $wrapper(*self)
            }

            fn from_host(host: $wrapper) -> Self {
                host.0
            }
        })*

        pub fn leaf_of(id: TypeId) -> Option<Leaf> {
            let all = [$((TypeId::of::<$plain>(), <$plain>::leaf()),)* $((TypeId::of::<$foreign>(), <$foreign>::leaf()),)*];
            all.into_iter().find(|(other, _)| *other == id).map(|(_, leaf)| leaf)
        }
    };
}

leaves!(
    bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64, char, String, Duration;
    Entity: EntityHandle, Vec2: BevyVec2, Vec3: BevyVec3, Vec3A: BevyVec3A, Quat: BevyQuat, IVec2: BevyIVec2, IVec3: BevyIVec3, Transform: BevyTransform
);
