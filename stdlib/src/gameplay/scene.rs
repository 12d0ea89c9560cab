//! `SceneComponent`: a place within an actor, or within another such place.

use bpvm::glam::{DQuat, DVec3};
use bpvm::{Obj, Result, Runtime, Transform, UClass, UEnum, ufunctions};

use super::component::ActorComponent;
use super::weak_list::WeakList;
use super::world::{refused, require_valid, valid};
use crate::rotation::Rotations;

/// What becomes of a scene component's transform when its parent changes.
#[derive(UEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AttachRule {
    /// It keeps its relative transform, and so moves in the world.
    #[default]
    KeepRelative,
    /// It stays where it is in the world.
    KeepWorld,
    /// It takes its parent's location and rotation, and keeps its relative scale.
    Snap,
}

/// A component with a place, relative to the one that it is attached to, or else to its actor.
#[derive(UClass)]
#[repr(C)]
#[ustate(stored)]
pub struct SceneComponent {
    /// Its parent class.
    #[uparent]
    pub base: ActorComponent,
    /// Where it is, within its parent.
    #[uproperty]
    pub relative_location: DVec3,
    /// How it is turned, within its parent.
    #[uproperty]
    pub relative_rotation: DQuat,
    /// How it is stretched, within its parent.
    #[uproperty]
    pub relative_scale: DVec3,
    #[uproperty(hidden)]
    attach_parent: Option<Obj<SceneComponent>>,
    attached: WeakList<Obj<SceneComponent>>,
}

impl Default for SceneComponent {
    fn default() -> Self {
        Self {
            base: ActorComponent::default(),
            relative_location: DVec3::ZERO,
            relative_rotation: DQuat::IDENTITY,
            relative_scale: DVec3::ONE,
            attach_parent: None,
            attached: WeakList::default(),
        }
    }
}

/// What, placed within `parent`, comes out as `world`. An axis that `parent` flattens gives 0.
fn relative_to(world: Transform, parent: Transform) -> Transform {
    let unscaled = |vector: DVec3| {
        DVec3::select(parent.scale.cmpeq(DVec3::ZERO), DVec3::ZERO, vector / parent.scale)
    };
    let unturned = Rotations::inverse(parent.rotation);
    Transform {
        location: unscaled(Rotations::rotate(unturned, world.location - parent.location)),
        rotation: Rotations::then(world.rotation, unturned),
        scale: unscaled(world.scale),
    }
}

#[ufunctions]
impl SceneComponent {
    /// Its relative location, rotation and scale together.
    #[ufunction(getter)]
    pub fn relative_transform(&self) -> Transform {
        let (location, rotation, scale) =
            (self.relative_location, self.relative_rotation, self.relative_scale);
        Transform { location, rotation, scale }
    }

    /// Sets its relative location, rotation and scale together.
    #[ufunction(setter)]
    pub fn set_relative_transform(&mut self, transform: Transform) {
        let Transform { location, rotation, scale } = transform;
        (self.relative_location, self.relative_rotation, self.relative_scale) =
            (location, rotation, scale);
    }

    /// Its place in the world, through all that it is attached to.
    #[ufunction(getter)]
    pub fn world_transform(runtime: &mut Runtime, this: Obj<Self>) -> Result<Transform> {
        let around = Self::space_around(runtime, this)?;
        Ok(Rotations::then_transform(runtime.get(this)?.relative_transform(), around))
    }

    /// Changes its relative transform so that it is here in the world.
    #[ufunction(setter)]
    pub fn set_world_transform(
        runtime: &mut Runtime,
        this: Obj<Self>,
        transform: Transform,
    ) -> Result<()> {
        let relative = relative_to(transform, Self::space_around(runtime, this)?);
        runtime.get_mut(this).map(|component| component.set_relative_transform(relative))
    }

    /// Where it is in the world.
    #[ufunction(getter)]
    fn world_location(runtime: &mut Runtime, this: Obj<Self>) -> Result<DVec3> {
        Ok(Self::world_transform(runtime, this)?.location)
    }

    #[ufunction(setter)]
    fn set_world_location(runtime: &mut Runtime, this: Obj<Self>, location: DVec3) -> Result<()> {
        let world = Transform { location, ..Transform::default() };
        let relative = relative_to(world, Self::space_around(runtime, this)?);
        runtime.get_mut(this).map(|component| component.relative_location = relative.location)
    }

    /// How it is turned in the world.
    #[ufunction(getter)]
    fn world_rotation(runtime: &mut Runtime, this: Obj<Self>) -> Result<DQuat> {
        Ok(Self::world_transform(runtime, this)?.rotation)
    }

    #[ufunction(setter)]
    fn set_world_rotation(runtime: &mut Runtime, this: Obj<Self>, rotation: DQuat) -> Result<()> {
        let world = Transform { rotation, ..Transform::default() };
        let relative = relative_to(world, Self::space_around(runtime, this)?);
        runtime.get_mut(this).map(|component| component.relative_rotation = relative.rotation)
    }

    /// What it is attached to, or `none`.
    #[ufunction(pure)]
    fn get_attach_parent(runtime: &mut Runtime, this: Obj<Self>) -> Result<Option<Obj<Self>>> {
        Ok(valid(runtime, runtime.get(this)?.attach_parent))
    }

    /// Makes it move with another scene component, of any actor. A cycle is a fault.
    #[ufunction]
    pub fn attach_to(
        runtime: &mut Runtime,
        this: Obj<Self>,
        parent: Obj<Self>,
        #[uparam(default = AttachRule::KeepRelative)] rule: AttachRule,
    ) -> Result<()> {
        require_valid(runtime, parent, "attach to")?;
        if parent == this || Self::ancestors(runtime, parent)?.contains(&this) {
            let (this, parent) = (runtime.name_of(this)?, runtime.name_of(parent)?);
            return Err(refused(format!("attaching {this} to {parent} would make a cycle")));
        }
        Self::change_parent(runtime, this, Some(parent), rule)
    }

    /// Makes it relative to its actor again.
    #[ufunction]
    pub fn detach(
        runtime: &mut Runtime,
        this: Obj<Self>,
        #[uparam(default = AttachRule::KeepWorld)] rule: AttachRule,
    ) -> Result<()> {
        Self::change_parent(runtime, this, None, rule)
    }

    /// Ends play, and leaves what is attached to it where it is in the world. A native child that
    /// overrides this must call it.
    #[ufunction(override)]
    pub fn before_destroy_implementation(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        ActorComponent::before_destroy_implementation(runtime, this.upcast())?;
        for child in std::mem::take(&mut *runtime.get_mut(this)?.attached) {
            if runtime.is_valid(child) && runtime.get(child)?.attach_parent == Some(this) {
                Self::detach(runtime, child, AttachRule::KeepWorld)?;
            }
        }
        Ok(())
    }
}

impl SceneComponent {
    /// Its parent, that one's parent, and so on.
    fn ancestors(runtime: &mut Runtime, this: Obj<Self>) -> Result<Vec<Obj<Self>>> {
        // A parent that was destroyed in this frame still has its place.
        let parent = |it: &Obj<Self>| {
            runtime.get(*it).ok()?.attach_parent.filter(|it| runtime.get(*it).is_ok())
        };
        // Attaching refuses a cycle, but a damaged file could bring one.
        let ancestors: Vec<_> =
            std::iter::successors(parent(&this), parent).take(runtime.object_count()).collect();
        runtime.charge_steps(ancestors.len()).map(|()| ancestors)
    }

    /// The world transform that its own is relative to.
    fn space_around(runtime: &mut Runtime, this: Obj<Self>) -> Result<Transform> {
        let ancestors = Self::ancestors(runtime, this)?;
        let actor = ActorComponent::get_owner(runtime, ancestors.last().unwrap_or(&this).upcast())?;
        let start =
            actor.and_then(|actor| runtime.get(actor).ok()).map(|actor| actor.get_transform());
        ancestors.iter().rev().try_fold(start.unwrap_or_default(), |around, ancestor| {
            Ok(Rotations::then_transform(runtime.get(*ancestor)?.relative_transform(), around))
        })
    }

    fn change_parent(
        runtime: &mut Runtime,
        this: Obj<Self>,
        parent: Option<Obj<Self>>,
        rule: AttachRule,
    ) -> Result<()> {
        let world = Self::world_transform(runtime, this)?;
        runtime.get_mut(this)?.attach_parent = parent;
        if let Some(parent) = parent {
            let mut attached = std::mem::take(&mut runtime.get_mut(parent)?.attached);
            // One that has left and come back is listed twice.
            let mut seen = foldhash::HashSet::default();
            attached.add(this, |it| {
                runtime.is_valid(*it)
                    && runtime.get(*it).is_ok_and(|it| it.attach_parent == Some(parent))
                    && seen.insert(*it)
            });
            runtime.get_mut(parent)?.attached = attached;
        }
        match rule {
            AttachRule::KeepRelative => Ok(()),
            AttachRule::KeepWorld => Self::set_world_transform(runtime, this, world),
            AttachRule::Snap => runtime.get_mut(this).map(|component| {
                (component.relative_location, component.relative_rotation) =
                    (DVec3::ZERO, DQuat::IDENTITY);
            }),
        }
    }
}
