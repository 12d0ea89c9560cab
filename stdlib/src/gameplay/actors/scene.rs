//! `SceneComponent`: a place within an actor, or within another such place.
//!
//! Only the relative transform is stored, and the world's is worked out when it is asked for. So
//! moving an actor costs nothing for what is attached to it.

use bpvm::glam::{DQuat, DVec3};
use bpvm::{Obj, Result, Runtime, Transform, UClass, UEnum, ufunctions};

use super::attachments::{is_above, space_around};
use super::component::ActorComponent;
use super::weak_list::WeakList;
use crate::gameplay::objects::{refused, require_valid, valid};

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
    #[uproperty(replicated)]
    pub relative_location: DVec3,
    /// How it is turned, within its parent.
    #[uproperty(replicated)]
    pub relative_rotation: DQuat,
    /// How it is stretched, within its parent.
    #[uproperty(replicated)]
    pub relative_scale: DVec3,
    #[uproperty(hidden, replicated)]
    pub(crate) attach_parent: Option<Obj<SceneComponent>>,
    pub(crate) attached: WeakList<Obj<SceneComponent>>,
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

#[ufunctions]
impl SceneComponent {
    /// Its relative location, rotation and scale together.
    #[ufunction(getter)]
    pub fn relative_transform(&self) -> Transform {
        let location = self.relative_location;
        let rotation = self.relative_rotation;
        let scale = self.relative_scale;
        Transform { location, rotation, scale }
    }

    /// Sets its relative location, rotation and scale together.
    #[ufunction(setter)]
    pub fn set_relative_transform(&mut self, transform: Transform) {
        let Transform { location, rotation, scale } = transform;
        self.relative_location = location;
        self.relative_rotation = rotation;
        self.relative_scale = scale;
    }

    /// Its place in the world, through all that it is attached to.
    #[ufunction(getter)]
    pub fn world_transform(runtime: &mut Runtime, this: Obj<Self>) -> Result<Transform> {
        let around = space_around(runtime, this)?;
        Ok(around.place(runtime.get(this)?.relative_transform()).transform)
    }

    /// Changes its relative transform so that it is here in the world.
    #[ufunction(setter)]
    pub fn set_world_transform(
        runtime: &mut Runtime,
        this: Obj<Self>,
        transform: Transform,
    ) -> Result<()> {
        let relative = space_around(runtime, this)?.relative(transform);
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
        let relative = space_around(runtime, this)?.relative(world);
        runtime.get_mut(this)?.relative_location = relative.location;
        Ok(())
    }

    /// How it is turned in the world.
    #[ufunction(getter)]
    fn world_rotation(runtime: &mut Runtime, this: Obj<Self>) -> Result<DQuat> {
        Ok(Self::world_transform(runtime, this)?.rotation)
    }

    #[ufunction(setter)]
    fn set_world_rotation(runtime: &mut Runtime, this: Obj<Self>, rotation: DQuat) -> Result<()> {
        let world = Transform { rotation, ..Transform::default() };
        let relative = space_around(runtime, this)?.relative(world);
        runtime.get_mut(this)?.relative_rotation = relative.rotation;
        Ok(())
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
        if parent == this || is_above(runtime, this, parent)? {
            let this = runtime.name_of(this)?;
            let parent = runtime.name_of(parent)?;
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
        let parent = runtime.get(this)?.attach_parent;
        Self::change_list(runtime, parent, |list, is_attached| list.note_departure(is_attached))
    }
}

impl SceneComponent {
    /// Lends a parent's list of what is attached to it, with the test for what is to stay in that.
    fn change_list(
        runtime: &mut Runtime,
        parent: Option<Obj<Self>>,
        change: impl FnOnce(&mut WeakList<Obj<Self>>, &mut dyn FnMut(&Obj<Self>) -> bool),
    ) -> Result<()> {
        let Some(parent) = valid(runtime, parent) else { return Ok(()) };
        let mut attached = std::mem::take(&mut runtime.get_mut(parent)?.attached);
        // One that has left and come back is listed twice.
        let mut seen = foldhash::HashSet::default();
        change(&mut attached, &mut |child| {
            runtime.get_valid(*child).is_some_and(|child| child.attach_parent == Some(parent))
                && seen.insert(*child)
        });
        runtime.get_mut(parent)?.attached = attached;
        Ok(())
    }

    /// Puts it on its parent's list. A save game holds its parent, but not that list.
    pub(crate) fn join_parent(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let parent = runtime.get(this)?.attach_parent;
        Self::change_list(runtime, parent, |list, is_attached| list.add(this, is_attached))
    }

    fn change_parent(
        runtime: &mut Runtime,
        this: Obj<Self>,
        parent: Option<Obj<Self>>,
        rule: AttachRule,
    ) -> Result<()> {
        let keeps_world = rule == AttachRule::KeepWorld;
        let world = keeps_world.then(|| Self::world_transform(runtime, this)).transpose()?;
        let old_parent = std::mem::replace(&mut runtime.get_mut(this)?.attach_parent, parent);
        Self::change_list(runtime, old_parent, |list, is_attached| {
            list.note_departure(is_attached)
        })?;
        Self::join_parent(runtime, this)?;
        if rule == AttachRule::Snap {
            let component = runtime.get_mut(this)?;
            component.relative_location = DVec3::ZERO;
            component.relative_rotation = DQuat::IDENTITY;
        }
        world.map_or(Ok(()), |world| Self::set_world_transform(runtime, this, world))
    }
}
