//! An actor's settings for the network, such as `Replicates`.
//!
//! Scripts see properties, but no actor holds them, so a game without a network pays nothing for them in memory or in snapshots.
//! A value is the class's, unless one table of exceptions has another for the actor.

use bpvm::{Class, Obj, Result, Runtime, UClass, ufunctions};
use foldhash::HashMap;

use super::actor::Actor;
use crate::gameplay::objects::out_of_range;
use crate::gameplay::world::World;

/// Snapshots hold these by position.
#[derive(Clone, Copy)]
enum Setting {
    Replicates,
    ReplicatesMovement,
    OnlyRelevantToOwner,
    CullDistance,
    UpdateRate,
    Priority,
}

/// Each one's name, and its value where nothing gives it another.
const SETTINGS: [(&str, f64); 6] = [
    ("Replicates", 0.0),
    ("ReplicatesMovement", 0.0),
    ("OnlyRelevantToOwner", 0.0),
    ("NetCullDistance", f64::INFINITY),
    ("NetUpdateRate", 30.0),
    ("NetPriority", 1.0),
];

/// All of one actor's.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "they are the properties of the same names")]
pub struct Settings {
    pub replicates: bool,
    pub replicates_movement: bool,
    pub only_relevant_to_owner: bool,
    pub cull_distance: f64,
    pub update_rate: f64,
    pub priority: f64,
}

/// The settings that have been assigned. It is apart from `World`, so that a game without any has nothing more in its snapshots.
#[derive(UClass, Default)]
#[uclass(hidden)]
#[ustate(stored)]
pub struct AssignedSettings {
    values: HashMap<(Obj<Actor>, u8), f64>,
    /// How many there were when those of ended actors were last removed.
    count_when_pruned: usize,
}

impl AssignedSettings {
    fn prune(&mut self, runtime: &Runtime) {
        self.values.retain(|(actor, _), _| runtime.is_valid(*actor));
        self.count_when_pruned = self.values.len();
    }

    /// Comes as a level has ended. Only classes' default objects can have any left.
    pub fn forget_ended(runtime: &mut Runtime) -> Result<()> {
        if runtime
            .get_singleton::<Self>()
            .is_some_and(|all| all.values.keys().all(|(actor, _)| !runtime.is_valid(*actor)))
        {
            let table = runtime.singleton::<Self>()?;
            runtime.destroy(table)?;
        }
        Ok(())
    }
}

impl Setting {
    fn assigned(self, runtime: &Runtime, actor: Obj<Actor>) -> Option<f64> {
        runtime.get_singleton::<AssignedSettings>()?.values.get(&(actor, self as u8)).copied()
    }

    fn of_class(self, runtime: &Runtime, class: Class) -> f64 {
        let (name, usual) = SETTINGS[self as usize];
        let defaults = runtime.default_object(class).ok().and_then(|it| runtime.try_cast(it));
        defaults
            .and_then(|it| self.assigned(runtime, it))
            .or_else(|| runtime.class_setting(class, name))
            .unwrap_or(usual)
    }

    fn get(self, runtime: &Runtime, actor: Obj<Actor>) -> Result<f64> {
        let class = runtime.class_handle_of(actor)?;
        Ok(self.assigned(runtime, actor).unwrap_or_else(|| self.of_class(runtime, class)))
    }

    fn set(self, runtime: &mut Runtime, actor: Obj<Actor>, value: f64) -> Result<()> {
        if value.is_nan() || value < 0.0 {
            return Err(out_of_range(format!(
                "`{}` cannot be {value:?}",
                SETTINGS[self as usize].0
            )));
        }
        let mut all = std::mem::take(runtime.singleton_mut::<AssignedSettings>()?);
        if all.values.len() > 2 * all.count_when_pruned + 16 {
            all.prune(runtime);
        }
        all.values.insert((actor, self as u8), value);
        *runtime.singleton_mut()? = all;
        World::of(runtime)?.role.note_candidate(actor.untyped());
        Ok(())
    }
}

impl Settings {
    /// Whether an actor replicates.
    pub fn replicates(runtime: &Runtime, actor: Obj<Actor>) -> Result<bool> {
        Ok(Setting::Replicates.get(runtime, actor)? != 0.0)
    }

    /// Whether a class's actors do, unless they are told otherwise.
    pub fn class_replicates(runtime: &Runtime, class: Class) -> bool {
        Setting::Replicates.of_class(runtime, class) != 0.0
    }

    /// An actor's, as they are now.
    pub fn of(runtime: &Runtime, actor: Obj<Actor>) -> Result<Self> {
        Ok(Self {
            replicates: Self::replicates(runtime, actor)?,
            replicates_movement: Setting::ReplicatesMovement.get(runtime, actor)? != 0.0,
            only_relevant_to_owner: Setting::OnlyRelevantToOwner.get(runtime, actor)? != 0.0,
            cull_distance: Setting::CullDistance.get(runtime, actor)?,
            update_rate: Setting::UpdateRate.get(runtime, actor)?,
            priority: Setting::Priority.get(runtime, actor)?,
        })
    }
}

#[ufunctions]
impl Actor {
    /// Whether clients get a copy of it.
    #[ufunction(getter, meta(Setting = "true"))]
    pub fn replicates(runtime: &Runtime, this: Obj<Self>) -> Result<bool> {
        Ok(Setting::Replicates.get(runtime, this)? != 0.0)
    }

    /// Changes that for this actor.
    #[ufunction(setter)]
    pub fn set_replicates(runtime: &mut Runtime, this: Obj<Self>, value: bool) -> Result<()> {
        Setting::Replicates.set(runtime, this, u8::from(value).into())
    }

    /// Whether its copies follow its location, rotation and scale.
    #[ufunction(getter, meta(Setting = "true"))]
    pub fn replicates_movement(runtime: &Runtime, this: Obj<Self>) -> Result<bool> {
        Ok(Setting::ReplicatesMovement.get(runtime, this)? != 0.0)
    }

    /// Changes that for this actor.
    #[ufunction(setter)]
    pub fn set_replicates_movement(
        runtime: &mut Runtime,
        this: Obj<Self>,
        value: bool,
    ) -> Result<()> {
        Setting::ReplicatesMovement.set(runtime, this, u8::from(value).into())
    }

    /// Whether only the player who owns it has a copy.
    #[ufunction(getter, meta(Setting = "true"))]
    pub fn only_relevant_to_owner(runtime: &Runtime, this: Obj<Self>) -> Result<bool> {
        Ok(Setting::OnlyRelevantToOwner.get(runtime, this)? != 0.0)
    }

    /// Changes that for this actor.
    #[ufunction(setter)]
    pub fn set_only_relevant_to_owner(
        runtime: &mut Runtime,
        this: Obj<Self>,
        value: bool,
    ) -> Result<()> {
        Setting::OnlyRelevantToOwner.set(runtime, this, u8::from(value).into())
    }

    /// How far from a player's pawn it may be for that player to have a copy. It is infinite by default.
    #[ufunction(getter, meta(Setting = "true"))]
    pub fn net_cull_distance(runtime: &Runtime, this: Obj<Self>) -> Result<f64> {
        Setting::CullDistance.get(runtime, this)
    }

    /// Changes that for this actor.
    #[ufunction(setter)]
    pub fn set_net_cull_distance(runtime: &mut Runtime, this: Obj<Self>, value: f64) -> Result<()> {
        Setting::CullDistance.set(runtime, this, value)
    }

    /// The most times in a second that its changes are sent. It is 30 by default.
    #[ufunction(getter, meta(Setting = "true"))]
    pub fn net_update_rate(runtime: &Runtime, this: Obj<Self>) -> Result<f64> {
        Setting::UpdateRate.get(runtime, this)
    }

    /// Changes that for this actor.
    #[ufunction(setter)]
    pub fn set_net_update_rate(runtime: &mut Runtime, this: Obj<Self>, value: f64) -> Result<()> {
        Setting::UpdateRate.set(runtime, this, value)
    }

    /// Its share of a client's bandwidth, when that is short. It is 1 by default.
    #[ufunction(getter, meta(Setting = "true"))]
    pub fn net_priority(runtime: &Runtime, this: Obj<Self>) -> Result<f64> {
        Setting::Priority.get(runtime, this)
    }

    /// Changes that for this actor.
    #[ufunction(setter)]
    pub fn set_net_priority(runtime: &mut Runtime, this: Obj<Self>, value: f64) -> Result<()> {
        Setting::Priority.set(runtime, this, value)
    }
}
