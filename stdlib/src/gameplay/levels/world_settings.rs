//! `WorldSettings`: what several levels may have in common.
//!
//! It is spawned only if the level names a class or a script asks, so a game that has no use for it has no such actor.

use bpvm::{Class, Obj, Result, Runtime, UClass, ufunctions};

use crate::gameplay::actors::actor::Actor;
use crate::gameplay::actors::roster::Roster;
use crate::gameplay::objects::{class_or_base, if_of_class};
use crate::gameplay::players::game_mode::GameMode;
use crate::gameplay::time::library::Time;

/// A level's settings. It is there before the level's other actors, and ends after them.
#[derive(UClass)]
#[repr(C)]
#[non_exhaustive]
pub struct WorldSettings {
    /// Its parent class.
    #[uparent]
    pub base: Actor,
    /// The rules of a level whose own `GameModeClass` is `none`.
    #[uproperty(config)]
    pub default_game_mode_class: Option<Class<GameMode>>,
    /// Unless it is 1, the time scale is set to this as the level opens, and to 1 as it ends.
    #[uproperty(config)]
    pub level_time_scale: f64,
}

impl Default for WorldSettings {
    fn default() -> Self {
        Self { base: Actor::default(), default_game_mode_class: None, level_time_scale: 1.0 }
    }
}

#[ufunctions]
impl WorldSettings {
    /// The level's settings, which are plain ones if it names no class. With a class, they are typed as that, or else `none`.
    #[ufunction]
    fn get_world_settings(
        runtime: &mut Runtime,
        #[uparam(types_result, default = None)] class: Option<Class<Self>>,
    ) -> Result<Option<Obj<Self>>> {
        let base = runtime.native_class::<Self>()?.handle();
        let settings = match Roster::actors_of(runtime, base)?.first() {
            Some(found) => runtime.cast(*found)?,
            None => Self::spawn(runtime, None)?,
        };
        if_of_class(runtime, Some(settings), class)
    }

    /// Ends play, and the level's time scale. A native child that overrides this must call it.
    #[ufunction(override)]
    pub fn before_destroy_implementation(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        if runtime.get(this)?.level_time_scale != 1.0 {
            Time::set_time_scale(runtime, 1.0)?;
        }
        Actor::before_destroy_implementation(runtime, this.upcast())
    }
}

impl WorldSettings {
    pub(super) fn spawn(runtime: &mut Runtime, class: Option<Class<Self>>) -> Result<Obj<Self>> {
        let settings =
            Actor::spawn::<Self>(runtime, class_or_base(runtime, class)?, |_, _| Ok(()))?;
        let spawned = runtime.get_mut(settings)?;
        // Whoever has asked first, they are the whole level's.
        spawned.base.sublevel = None;
        let scale = spawned.level_time_scale;
        if scale != 1.0 {
            Time::set_time_scale(runtime, scale)?;
        }
        Ok(settings)
    }

    pub(super) fn are_spawned(runtime: &mut Runtime) -> Result<bool> {
        Ok(!Roster::actors_of(runtime, runtime.native_class::<Self>()?.handle())?.is_empty())
    }

    /// Whether the defaults of plain settings say anything, as after a config file.
    pub(super) fn are_changed(runtime: &Runtime) -> Result<bool> {
        let defaults = runtime.default_object(&runtime.native_class::<Self>()?)?;
        let defaults = runtime.get(runtime.cast::<Self>(defaults)?)?;
        Ok(defaults.default_game_mode_class.is_some() || defaults.level_time_scale != 1.0)
    }
}
