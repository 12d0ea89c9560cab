//! Bevy's own types, as scripts see them.
//!
//! Bevy has another version of glam than bpvm, so its vectors cross as arrays. With these wrappers, a game's natives can name Bevy's types themselves.

use bevy_ecs::entity::Entity;
use bevy_math::{IVec2, IVec3, Quat, Vec2, Vec3, Vec3A};
use bevy_transform::components::Transform;
use bpvm::{UForeign, glam};

/// An entity of Bevy's world.
#[derive(UForeign, Clone)]
#[uforeign(name = "Entity", opaque, to = |entity| entity.to_bits(), from = Entity::try_from_bits)]
pub struct EntityHandle(pub Entity);

macro_rules! vectors {
    ($($wrapper:ident: $bevy:ident as $ours:ty),*) => {$(
        #[derive(UForeign, Clone)]
        #[uforeign(as = $ours, to = |it| <$ours>::from_array(it.to_array()), from = |it: $ours| $bevy::from_array(it.to_array()))]
        pub struct $wrapper(pub $bevy);
    )*};
}

vectors!(BevyVec2: Vec2 as glam::Vec2, BevyVec3: Vec3 as glam::Vec3, BevyVec3A: Vec3A as glam::Vec3, BevyQuat: Quat as glam::Quat, BevyIVec2: IVec2 as glam::IVec2, BevyIVec3: IVec3 as glam::IVec3);

#[derive(UForeign, Clone)]
#[uforeign(as = bpvm::Transform, to = |it| widen(&it), from = |it: bpvm::Transform| narrow(&it))]
pub struct BevyTransform(pub Transform);

pub fn widen(transform: &Transform) -> bpvm::Transform {
    bpvm::Transform {
        location: transform.translation.to_array().map(f64::from).into(),
        rotation: glam::DQuat::from_array(transform.rotation.to_array().map(f64::from)),
        scale: transform.scale.to_array().map(f64::from).into(),
    }
}

pub fn narrow(transform: &bpvm::Transform) -> Transform {
    Transform {
        translation: transform.location.as_vec3().to_array().into(),
        rotation: Quat::from_array(transform.rotation.as_quat().to_array()),
        scale: transform.scale.as_vec3().to_array().into(),
    }
}
