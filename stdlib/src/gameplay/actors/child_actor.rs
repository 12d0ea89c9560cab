//! `ChildActorComponent`, which gives an actor another actor as a part.
//!
//! An actor cannot be a component, since it has to be spawned. So this spawns one as it begins
//! play, and destroys it as it ends.

use bpvm::{Class, Obj, Result, Runtime, UClass, ufunctions};

use super::actor::Actor;
use super::roster::Roster;
use super::scene::SceneComponent;
use super::settings::Settings;
use crate::gameplay::objects::valid;
use crate::gameplay::world::World;

/// Spawns an actor at its place as it begins play, and destroys that actor as it ends.
#[derive(UClass)]
#[repr(C)]
pub struct ChildActorComponent {
    /// Its parent class.
    #[uparent]
    pub base: SceneComponent,
    /// What to spawn; with `none`, nothing is.
    #[uproperty]
    pub child_class: Option<Class<Actor>>,
    /// Whether the child is moved to this component's place at the end of each frame. It is read
    /// when the child is spawned.
    #[uproperty]
    pub child_follows: bool,
    #[uproperty(hidden, replicated)]
    child_actor: Option<Obj<Actor>>,
}

impl Default for ChildActorComponent {
    fn default() -> Self {
        Self {
            base: SceneComponent::default(),
            child_class: None,
            child_follows: true,
            child_actor: None,
        }
    }
}

#[ufunctions]
impl ChildActorComponent {
    /// The actor that it has spawned, or `none`.
    #[ufunction(pure)]
    pub fn get_child_actor(&self) -> Option<Obj<Actor>> {
        self.child_actor
    }

    /// Ends play, and destroys the child. A native child class that overrides this must call it.
    #[ufunction(override)]
    pub fn before_destroy_implementation(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        SceneComponent::before_destroy_implementation(runtime, this.upcast())?;
        runtime.get(this)?.child_actor.map_or(Ok(()), |child| runtime.destroy(child))
    }
}

impl ChildActorComponent {
    pub(crate) fn spawn_child(
        runtime: &mut Runtime,
        this: Obj<Self>,
        owner: Obj<Actor>,
    ) -> Result<()> {
        let Self { child_class: Some(class), child_follows, .. } = *runtime.get(this)? else {
            return Ok(());
        };
        // The server spawns it, and it arrives as a copy.
        if World::seen_by(runtime)?.role.is_client()
            && Settings::class_replicates(runtime, class.untyped())
        {
            return Ok(());
        }
        let place = SceneComponent::world_transform(runtime, this.upcast())?;
        if child_follows {
            Roster::append(runtime, |roster| &mut roster.followers, this, |it| it.untyped())?;
        }
        let prepare = |runtime: &mut Runtime, child| {
            runtime.get_mut(this)?.child_actor = Some(child);
            let child: &mut Actor = runtime.get_mut(child)?;
            child.set_transform(place);
            child.owner = Some(owner);
            child.ends_with = Some(this.untyped());
            Ok(())
        };
        Actor::spawn(runtime, class, prepare).map(drop)
    }

    /// An owner is listed before its child's own children, so one pass moves them all.
    pub(crate) fn move_followers(runtime: &mut Runtime) -> Result<()> {
        let child_of = |runtime: &Runtime, this| {
            valid(
                runtime,
                runtime.get(valid(runtime, Some(this))?).ok().and_then(Self::get_child_actor),
            )
        };
        let mut followers = std::mem::take(&mut World::of(runtime)?.roster.followers);
        followers.retain(|this| child_of(runtime, *this).is_some());
        let outcome = followers.iter().try_for_each(|this| {
            let place = SceneComponent::world_transform(runtime, this.upcast())?;
            child_of(runtime, *this)
                .map_or(Ok(()), |child| runtime.get_mut(child).map(|it| it.set_transform(place)))
        });
        World::of(runtime)?.roster.followers = followers;
        outcome
    }
}
