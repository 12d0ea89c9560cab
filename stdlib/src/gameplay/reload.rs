//! Brings the world into line with scripts that have been reloaded.
//!
//! The VM moves objects and waits over by itself. This does what only the framework knows of, such
//! as having new components begin play.

use bpvm::{Obj, Result, Runtime};

use super::actors::actor::{Actor, Stage};
use super::actors::component::{ActorComponent, components_in};
use super::actors::roster::Roster;
use super::objects::enclosing;
use super::time::timer::Alarm;
use super::world::{Main, World};

/// `was_running` says whether the game had not quit before, and `added` are the new components.
pub fn after_reload(runtime: &mut Runtime, was_running: bool, added: &[Obj]) -> Result<()> {
    let World { main, instance_class, .. } = *World::of(runtime)?;
    // An edit that cancels `Main` does not mean to end the game.
    if was_running && matches!(main, Main::Started(task) if !task.is_running(runtime)) {
        World::of(runtime)?.main = Main::NotCalled;
    }
    World::of(runtime)?.instance_class =
        instance_class.filter(|class| runtime.class(*class).is_ok());
    super::levels::level::Levels::forget_removed_class(runtime)?;
    for alarm in runtime.objects_of(&runtime.native_class::<Alarm>()?)? {
        if !runtime.is_bound(alarm, "OnDue")? {
            Alarm::stop(runtime, runtime.cast(alarm)?);
        }
    }
    for it in added {
        ActorComponent::await_begin_play(runtime, *it)?;
    }
    Roster::renew(runtime)?;
    if let Some(driver) = World::of(runtime)?.role.driver {
        (driver.has_reloaded)(runtime)?;
    }
    for &component in added {
        let Some(actor) = enclosing::<Actor>(runtime, component)? else { continue };
        if runtime.get(actor)?.stage == Stage::Playing {
            for it in components_in(runtime, component)? {
                ActorComponent::begin(runtime, it, actor)?;
            }
        }
    }
    Ok(())
}

/// Refuses a restore while the world has connections.
pub fn before_restore(runtime: &mut Runtime) -> Result<()> {
    let driver = World::seen_by(runtime).ok().and_then(|world| world.role.driver);
    driver.map_or(Ok(()), |driver| (driver.will_restore)(runtime))
}
