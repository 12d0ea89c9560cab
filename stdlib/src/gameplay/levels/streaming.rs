//! `LevelStreamingVolume`: a sublevel that is there while a player is near.
//!
//! Volumes are looked at once, at the end of each frame. So a pawn that passes from one to another of the same level unloads nothing.

use bpvm::glam::DVec3;
use bpvm::{Class, Obj, Result, Runtime, UClass, ufunctions};

use super::level::{LevelScript, Levels};
use crate::gameplay::actors::actor::Actor;
use crate::gameplay::players::pawn::Controller;
use crate::gameplay::players::seats::Players;
use crate::gameplay::world::World;

/// A box that keeps a sublevel loaded while a player's pawn is inside.
#[derive(UClass)]
#[repr(C)]
#[non_exhaustive]
pub struct LevelStreamingVolume {
    /// Its parent class.
    #[uparent]
    pub base: Actor,
    /// The sublevel; `none` turns the volume off.
    #[uproperty]
    pub level: Option<Class<LevelScript>>,
    /// How far the box reaches from its middle along each of its axes, before its `Scale`.
    #[uproperty]
    pub extent: DVec3,
}

impl Default for LevelStreamingVolume {
    fn default() -> Self {
        Self { base: Actor::default(), level: None, extent: DVec3::ONE }
    }
}

#[ufunctions]
impl LevelStreamingVolume {
    /// Whether a place in the world is inside the box, or on its edge.
    #[ufunction(pure)]
    pub fn contains_point(&self, point: DVec3) -> bool {
        let inside = self.base.rotation.inverse() * (point - self.base.location);
        inside.abs().cmple((self.extent * self.base.scale).abs()).all()
    }

    /// Begins play. A native child that overrides this must call it.
    #[ufunction(override)]
    pub fn after_construct_implementation(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        runtime.singleton_mut::<Streaming>()?.volumes.push(Some(this));
        Actor::after_construct_implementation(runtime, this.upcast())
    }
}

/// It is apart from `World`, so that a game without volumes has nothing more in its snapshots.
#[derive(UClass, Default)]
#[uclass(hidden)]
pub struct Streaming {
    #[uproperty(hidden)]
    volumes: Vec<Option<Obj<LevelStreamingVolume>>>,
    /// The scripts of the sublevels that volumes have loaded. They unload no other.
    #[uproperty(hidden)]
    loaded: Vec<Option<Obj<LevelScript>>>,
}

/// What the volumes would do now.
#[derive(Default)]
struct Changes {
    load: Vec<Class<LevelScript>>,
    unload: Vec<Obj<LevelScript>>,
}

impl Streaming {
    pub fn has_work(runtime: &mut Runtime) -> Result<bool> {
        Self::changes(runtime).map(|changes| !changes.load.is_empty() || !changes.unload.is_empty())
    }

    /// Forgets the volumes and the sublevels that have ended, and ends with the last of them. Gives how many volumes are left.
    pub fn forget_ended(runtime: &mut Runtime) -> Result<usize> {
        let Some(streaming) = runtime.get_singleton::<Self>() else { return Ok(0) };
        let mut volumes = streaming.volumes.clone();
        let mut loaded = streaming.loaded.clone();
        volumes.retain(|it| it.is_some_and(|it| runtime.is_valid(it)));
        loaded.retain(|it| it.is_some_and(|it| runtime.is_valid(it)));
        let count = volumes.len();
        let is_empty = volumes.is_empty() && loaded.is_empty();
        *runtime.singleton_mut()? = Self { volumes, loaded };
        if is_empty {
            let this = runtime.singleton::<Self>()?;
            runtime.destroy(this)?;
        }
        Ok(count)
    }

    pub fn update(runtime: &mut Runtime) -> Result<()> {
        // The server says which sublevels are loaded.
        if runtime.get_singleton::<Self>().is_none() || World::seen_by(runtime)?.role.is_client() {
            return Ok(());
        }
        let volumes = Self::forget_ended(runtime)?;
        runtime.charge_steps(volumes * World::seen_by(runtime)?.players.indices().len())?;
        let Changes { load, unload } = Self::changes(runtime)?;
        for script in unload {
            crate::gameplay::objects::destroy_if_valid(runtime, script)?;
        }
        for level in load {
            let outcome = LevelScript::load_sublevel(runtime, level);
            let script = runtime.report(outcome)?;
            runtime.singleton_mut::<Self>()?.loaded.push(script);
        }
        Ok(())
    }

    fn changes(runtime: &mut Runtime) -> Result<Changes> {
        if runtime.get_singleton::<Self>().is_none() {
            return Ok(Changes::default());
        }
        let places = pawn_locations(runtime)?;
        let Some(Self { volumes, loaded }) = runtime.get_singleton() else {
            return Ok(Changes::default());
        };
        let mut wanted = Vec::new();
        for volume in volumes.iter().filter_map(|it| runtime.get_valid((*it)?)) {
            let is_entered = places.iter().any(|place| volume.contains_point(*place));
            wanted.extend(volume.level.filter(|level| is_entered && !wanted.contains(level)));
        }
        let is_unwanted = |script: &Obj<LevelScript>| {
            runtime.is_valid(*script)
                && runtime
                    .class_handle_of(*script)
                    .is_ok_and(|class| wanted.iter().all(|it| it.untyped() != class))
        };
        let unload = loaded.iter().copied().flatten().filter(is_unwanted).collect();
        let mut load = Vec::new();
        for level in wanted {
            load.extend(Levels::find_sublevel(runtime, level)?.is_none().then_some(level));
        }
        Ok(Changes { load, unload })
    }
}

fn pawn_locations(runtime: &mut Runtime) -> Result<Vec<DVec3>> {
    let mut locations = Vec::new();
    for player in World::of(runtime)?.players.indices() {
        if let Some(controller) = Players::controller(runtime, player)?
            && let Some(pawn) = Controller::get_pawn(runtime, controller.upcast())?
        {
            locations.push(runtime.get(pawn.upcast::<Actor>())?.location);
        }
    }
    Ok(locations)
}
