//! Opens and closes levels and sublevels.
//!
//! `OpenLevel` only notes the wish. The level changes at the end of the frame, when none of the
//! code that it ends is running.

use bpvm::{Class, Obj, Result, Runtime, Stored, UClass, ufunctions};

use super::game_instance::GameInstance;
use super::subsystem::Subsystem;
use super::world_settings::WorldSettings;
use crate::gameplay::actors::actor::Actor;
use crate::gameplay::actors::roster::Roster;
use crate::gameplay::actors::settings::AssignedSettings;
use crate::gameplay::objects::{class_or_base, enclosing, refused, valid};
use crate::gameplay::players::game_mode::{GameMode, GameState};
use crate::gameplay::players::seats::Players;
use crate::gameplay::time::schedule::{Action, Schedule};
use crate::gameplay::time::timeline::Timeline;
use crate::gameplay::time::timer::Alarm;
use crate::gameplay::world::{Main, World};

/// A level: an actor whose `BeginPlay` spawns the others.
#[derive(UClass, Default)]
#[repr(C)]
#[non_exhaustive]
pub struct LevelScript {
    /// Its parent class.
    #[uparent]
    pub base: Actor,
    /// The rules that it is played by, when it is opened; `none` for a plain `GameMode`.
    #[uproperty]
    pub game_mode_class: Option<Class<GameMode>>,
    /// The settings that it is opened with; `none` for plain ones.
    #[uproperty]
    pub world_settings_class: Option<Class<WorldSettings>>,
}

#[ufunctions]
impl LevelScript {
    /// Replaces the level at the end of the frame, and cancels all waits and timers but the game
    /// instance's and `Main`'s. The players join the new level.
    #[ufunction]
    pub(crate) fn open_level(runtime: &mut Runtime, level: Class<Self>) -> Result<()> {
        // Said now, where the mistake is, and before the old level is lost.
        let class = runtime.class(level)?;
        if class.flags().contains(bpvm::ClassFlags::ABSTRACT) {
            return Err(refused(format!("`{}` is abstract and cannot be opened", class.name())));
        }
        if World::seen_by(runtime)?.role.is_client() {
            runtime
                .warn("`OpenLevel` does nothing on a client: the server says which level is open");
            return Ok(());
        }
        World::of(runtime)?.levels.asked = Some(level);
        Ok(())
    }

    /// The level that is open, or `none`.
    #[ufunction(pure)]
    fn get_level_script(runtime: &mut Runtime) -> Result<Option<Obj<Self>>> {
        let level = World::of(runtime)?.levels.open;
        Ok(valid(runtime, level))
    }

    /// Adds a level's actors to the world at once, unless it is loaded, and gives its script.
    #[ufunction]
    pub(crate) fn load_sublevel(
        runtime: &mut Runtime,
        #[uparam(types_result)] level: Class<Self>,
    ) -> Result<Obj<Self>> {
        if let Some(loaded) = Levels::find_sublevel(runtime, level)? {
            return Ok(loaded);
        }
        let outer = World::of(runtime)?.levels.loading;
        let outcome = Actor::spawn(runtime, level, |runtime, script| {
            let levels = &mut World::of(runtime)?.levels;
            levels.loading = Some(script);
            levels.sublevels.push((level, script));
            Ok(())
        });
        World::of(runtime)?.levels.loading = outer;
        outcome
    }

    /// Destroys a sublevel and its actors at once, if it is loaded.
    #[ufunction]
    fn unload_sublevel(runtime: &mut Runtime, level: Class<Self>) -> Result<()> {
        Levels::find_sublevel(runtime, level)?.map_or(Ok(()), |script| runtime.destroy(script))
    }

    /// Ends play, and a sublevel's actors with it. A native child that overrides this must call it.
    #[ufunction(override)]
    pub fn before_destroy_implementation(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let levels = &mut World::of(runtime)?.levels;
        let is_sublevel = levels.sublevels.iter().any(|(_, script)| *script == this);
        levels.sublevels.retain(|(_, script)| *script != this);
        if !is_sublevel || levels.is_closing {
            return Actor::before_destroy_implementation(runtime, this.upcast());
        }
        let is_inside = |runtime: &mut Runtime, object: Option<Obj>| {
            let actor = object.and_then(|object| enclosing::<Actor>(runtime, object).ok()?);
            actor.is_some_and(|actor| runtime.get(actor).is_ok_and(|it| it.sublevel == Some(this)))
        };
        cancel_tasks(runtime, is_inside)?;
        Actor::before_destroy_implementation(runtime, this.upcast())?;
        destroy_actors(runtime, is_inside)
    }
}

/// Goes before a level's actors are destroyed, so that none of them faults on another's end.
fn cancel_tasks(
    runtime: &mut Runtime,
    is_chosen: impl Fn(&mut Runtime, Option<Obj>) -> bool,
) -> Result<()> {
    // A `defer` block may start more.
    loop {
        let main = World::of(runtime)?.main;
        let mut tasks = runtime.tasks();
        runtime.charge_steps(tasks.len())?;
        tasks.retain(|task| {
            main != Main::Started(*task) && is_chosen(runtime, task.object(runtime))
        });
        if tasks.is_empty() {
            return Ok(());
        }
        runtime.cancel_tasks(&tasks)?;
    }
}

fn destroy_actors(
    runtime: &mut Runtime,
    is_chosen: impl Fn(&mut Runtime, Option<Obj>) -> bool,
) -> Result<()> {
    // An `EndPlay` may spawn more. One whose own end has led here stays valid until that is over.
    let class = runtime.native_class::<Actor>()?.handle();
    let mut last_order = 0;
    loop {
        let mut actors = Roster::actors_of(runtime, class)?;
        runtime.charge_steps(actors.len())?;
        actors.retain(|actor| {
            runtime.get(*actor).is_ok_and(|it| last_order == 0 || it.order > last_order)
                && is_chosen(runtime, Some(actor.untyped()))
        });
        if actors.is_empty() {
            return Ok(());
        }
        last_order = World::of(runtime)?.roster.last_order;
        for actor in actors {
            runtime.destroy(actor)?;
        }
    }
}

fn turn_to_end(runtime: &Runtime, actor: Obj) -> u8 {
    let is_rules = runtime.try_cast::<GameMode>(actor).is_some()
        || runtime.try_cast::<GameState>(actor).is_some();
    if runtime.try_cast::<WorldSettings>(actor).is_some() {
        return 3;
    }
    if is_rules { 2 } else { runtime.try_cast::<LevelScript>(actor).is_some().into() }
}

#[derive(Default, Stored)]
pub struct Levels {
    pub open: Option<Obj<LevelScript>>,
    /// Oldest first.
    pub sublevels: Vec<(Class<LevelScript>, Obj<LevelScript>)>,
    /// The sublevel whose script is being spawned.
    pub loading: Option<Obj<LevelScript>>,
    asked: Option<Class<LevelScript>>,
    is_closing: bool,
    is_changing: bool,
}

impl Levels {
    pub fn is_change_asked(&self) -> bool {
        self.asked.is_some()
    }

    pub fn forget_removed_class(runtime: &mut Runtime) -> Result<()> {
        let asked = World::of(runtime)?.levels.asked.filter(|level| runtime.class(*level).is_ok());
        World::of(runtime)?.levels.asked = asked;
        Ok(())
    }

    pub fn is_closing(&self) -> bool {
        self.is_closing
    }

    /// The sublevels' scripts, latest first, and then the level's.
    pub fn scripts(&self) -> impl Iterator<Item = Obj<LevelScript>> {
        self.sublevels.iter().rev().map(|(_, script)| *script).chain(self.open)
    }

    pub(super) fn find_sublevel(
        runtime: &mut Runtime,
        class: Class<LevelScript>,
    ) -> Result<Option<Obj<LevelScript>>> {
        let loaded =
            World::of(runtime)?.levels.sublevels.iter().rfind(|(other, _)| *other == class);
        let script = loaded.map(|(_, script)| *script);
        Ok(valid(runtime, script))
    }

    /// The sublevel that a new actor belongs to: its owner's, or else that of the actor whose
    /// script spawns it, or else the one that is being loaded.
    pub fn sublevel_for(
        runtime: &mut Runtime,
        actor: Obj<Actor>,
        creator: Option<Obj>,
    ) -> Result<Option<Obj<LevelScript>>> {
        let loading = World::seen_by(runtime)?.levels.loading;
        if loading.map(Obj::upcast) == Some(actor) {
            return Ok(loading);
        }
        let owner = runtime.get(actor)?.owner;
        if let Some(owner) = owner.and_then(|owner| runtime.get(owner).ok()) {
            return Ok(owner.sublevel);
        }
        let creator = creator
            .or_else(|| runtime.resumed_task().filter(|_| loading.is_none())?.object(runtime));
        let Some(creator) = creator else { return Ok(loading) };
        let spawner =
            enclosing::<Actor>(runtime, creator)?.and_then(|spawner| runtime.get(spawner).ok());
        Ok(spawner.map_or(loading, |spawner| spawner.sublevel))
    }

    pub fn change_if_asked(runtime: &mut Runtime) -> Result<()> {
        let levels = &mut World::of(runtime)?.levels;
        match levels.asked.take_if(|_| !levels.is_changing) {
            Some(level) => Self::change(runtime, Some(level)),
            None => Ok(()),
        }
    }

    /// Ends the level, and opens the next if there is one.
    pub fn change(runtime: &mut Runtime, next: Option<Class<LevelScript>>) -> Result<()> {
        let levels = &mut World::of(runtime)?.levels;
        if std::mem::replace(&mut levels.is_changing, true) {
            return Err(refused("the level is being changed already"));
        }
        levels.is_closing = true;
        let outcome = runtime.as_one_call(|runtime| {
            if let Err(limit) = Self::close(runtime) {
                // The actor that met it is gone, so the next try gets further.
                let asked = &mut World::of(runtime)?.levels.asked;
                *asked = asked.or(next);
                return Err(limit);
            }
            if let Some(driver) = World::seen_by(runtime)?.role.driver {
                (driver.level_has_closed)(runtime)?;
            }
            World::of(runtime)?.levels.is_closing = false;
            next.map_or(Ok(()), |level| Self::open(runtime, level))
        });
        let levels = &mut World::of(runtime)?.levels;
        levels.is_changing = false;
        levels.is_closing = false;
        outcome
    }

    fn close(runtime: &mut Runtime) -> Result<()> {
        let ends_with_level = |runtime: &mut Runtime, object: Option<Obj>| {
            let instance = World::of(runtime).ok().and_then(|world| world.instance);
            !object.is_some_and(|object| outlasts_levels(runtime, instance, object))
        };
        cancel_tasks(runtime, ends_with_level)?;
        // The level, its rules and its settings go last, so that the others' `EndPlay` can still use them.
        let last = 2 + u8::from(WorldSettings::are_spawned(runtime)?);
        for last_turn in 0..=last {
            destroy_actors(runtime, |runtime, actor| {
                actor.is_some_and(|it| last_turn == last || turn_to_end(runtime, it) <= last_turn)
            })?;
        }
        super::streaming::Streaming::forget_ended(runtime)?;
        AssignedSettings::forget_ended(runtime)?;
        cancel_tasks(runtime, ends_with_level)?;
        let instance = World::of(runtime)?.instance;
        let is_lasting = |runtime: &mut Runtime, object| outlasts_levels(runtime, instance, object);
        Schedule::retain(runtime, |runtime, action| match *action {
            Action::Ring(alarm) if !Alarm::outlives_level(runtime, alarm, is_lasting) => {
                Alarm::stop(runtime, alarm);
                false
            }
            Action::Play(timeline) if !Timeline::outlives_level(runtime, timeline, is_lasting) => {
                Timeline::stop(runtime, timeline).is_err()
            }
            _ => true,
        })
    }

    pub fn open(runtime: &mut Runtime, level: Class<LevelScript>) -> Result<()> {
        let defaults = runtime.cast::<LevelScript>(runtime.default_object(level)?)?;
        let LevelScript { mut game_mode_class, world_settings_class, .. } =
            *runtime.get(defaults)?;
        if world_settings_class.is_some() || WorldSettings::are_changed(runtime)? {
            let settings = WorldSettings::spawn(runtime, world_settings_class);
            let settings = runtime.report(settings)?.and_then(|it| runtime.get_valid(it));
            game_mode_class =
                game_mode_class.or(settings.and_then(|it| it.default_game_mode_class));
        }
        let is_client = World::seen_by(runtime)?.role.is_client();
        if !is_client {
            let mode = class_or_base(runtime, game_mode_class)?;
            let spawned = Actor::spawn::<GameMode>(runtime, mode, |_, _| Ok(()));
            runtime.report(spawned)?;
        }
        Actor::spawn(runtime, level, |runtime, script| {
            World::of(runtime)?.levels.open = Some(script);
            Ok(())
        })?;
        if is_client { Ok(()) } else { Players::rejoin(runtime) }
    }
}

fn outlasts_levels(
    runtime: &mut Runtime,
    instance: Option<Obj<GameInstance>>,
    object: Obj,
) -> bool {
    GameInstance::holds(runtime, instance, object) || Subsystem::holds(runtime, object)
}
