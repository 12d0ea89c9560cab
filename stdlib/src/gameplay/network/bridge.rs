//! What `bpvm-net` does to the world, and asks of it.
//!
//! The framework's fields are private to it, so that crate goes through these functions.

use bpvm::{Class, Obj, Result, Runtime};

pub use super::library::ActorNetworkEvents;
pub use super::notify::notifier;
use crate::gameplay::actors::actor::Actor;
use crate::gameplay::actors::child_actor::ChildActorComponent;
use crate::gameplay::actors::component::{ActorComponent, components_in};
use crate::gameplay::actors::scene::SceneComponent;
pub use crate::gameplay::actors::settings::Settings;
use crate::gameplay::levels::level::{LevelScript, Levels};
use crate::gameplay::objects::{enclosing, valid};
use crate::gameplay::players::ai_controller::AIController;
use crate::gameplay::players::game_mode::GameMode;
pub use crate::gameplay::players::ownership::owning_player;
use crate::gameplay::players::pawn::{Controller, Pawn};
pub use crate::gameplay::players::seats::MOST_PLAYERS;
use crate::gameplay::players::seats::{PlayerController, Players};
pub use crate::gameplay::role::{Driver, Role, Side};
use crate::gameplay::world::World;

/// The world's part in the game.
#[inline]
pub fn role(runtime: &mut Runtime) -> Result<&mut Role> {
    Ok(&mut World::of(runtime)?.role)
}

/// The same, to be read.
#[inline]
pub fn role_seen_by(runtime: &Runtime) -> Result<&Role> {
    Ok(&World::seen_by(runtime)?.role)
}

/// Whether a frame has begun and not yet ended.
pub fn is_in_frame(runtime: &Runtime) -> Result<bool> {
    Ok(World::seen_by(runtime)?.frame.is_under_way())
}

/// The game's time, and how fast that runs.
pub fn clock(runtime: &Runtime) -> Result<(f64, f64)> {
    let clock = &World::seen_by(runtime)?.clock;
    Ok((clock.game.now, if clock.is_paused { 0.0 } else { clock.scale }))
}

/// An actor's place in the spawn order, which no other has had. It is at least 1.
#[inline]
pub fn order(actor: &Actor) -> u64 {
    actor.order
}

/// Whether it is of a sort that each end has its own of, or that only the server has.
pub fn is_never_replicated(runtime: &Runtime, actor: Obj) -> bool {
    runtime.try_cast::<GameMode>(actor).is_some()
        || runtime.try_cast::<AIController>(actor).is_some()
        || runtime.try_cast::<LevelScript>(actor).is_some()
}

/// The actor that an object is, or is a part of.
pub fn actor_of(runtime: &mut Runtime, object: Obj) -> Option<Obj<Actor>> {
    enclosing(runtime, object).ok()?
}

/// The components that an object's class declares, at any depth, in an order that both ends agree on.
pub fn declared_components(runtime: &mut Runtime, object: Obj) -> Result<Vec<Obj<ActorComponent>>> {
    if !runtime.has_components(object) {
        return Ok(Vec::new());
    }
    let mut all = components_in(runtime, object)?;
    all.retain(|it| it.untyped() != object);
    Ok(all)
}

/// The valid components that `AddComponent` has given to an actor.
pub fn added_components(runtime: &Runtime, actor: Obj<Actor>) -> Result<Vec<Obj<ActorComponent>>> {
    let added = World::seen_by(runtime)?.roster.added.get(&actor).map_or(&[][..], |list| list);
    Ok(added.iter().copied().filter(|it| runtime.is_valid(*it)).collect())
}

/// What a scene component is attached to.
pub fn attach_parent(
    runtime: &Runtime,
    component: Obj<SceneComponent>,
) -> Option<Obj<SceneComponent>> {
    runtime.get(component).ok()?.attach_parent
}

/// Follows the arrival of that.
pub fn note_attached(runtime: &mut Runtime, component: Obj<SceneComponent>) -> Result<()> {
    SceneComponent::join_parent(runtime, component)
}

/// Whether a component has a child that this end has spawned.
pub fn has_local_child(runtime: &Runtime, component: Obj) -> bool {
    let child = runtime
        .try_cast::<ChildActorComponent>(component)
        .and_then(|it| runtime.get(it).ok()?.get_child_actor());
    valid(runtime, child)
        .is_some_and(|child| role_seen_by(runtime).is_ok_and(|role| !role.is_copy(child)))
}

/// Exchanges a controller's pawn without any event, and without telling either pawn.
pub fn replace_pawn(
    runtime: &mut Runtime,
    controller: Obj<Controller>,
    pawn: Option<Obj<Pawn>>,
) -> Result<Option<Obj<Pawn>>> {
    Ok(std::mem::replace(&mut runtime.get_mut(controller)?.possessed_pawn, pawn))
}

/// Gives a client's own actor a name that no copy can have.
pub fn give_local_name(runtime: &mut Runtime, actor: Obj<Actor>) -> Result<()> {
    Actor::give_local_name(runtime, actor)
}

/// The highest place in the spawn order so far.
pub fn last_order(runtime: &Runtime) -> Result<u64> {
    Ok(World::seen_by(runtime)?.roster.last_order)
}

/// Whether an actor's class has an `IsRelevantTo` of its own.
pub fn overrides_relevance(runtime: &Runtime, actor: Obj<Actor>) -> Result<bool> {
    let original = runtime.native_class::<Actor>()?.find_function("IsRelevantTo")?;
    Ok(runtime.override_of(actor, &original)? != original)
}

/// Does what `AddComponent` does, up to `BeginPlay`.
pub fn construct_component(
    runtime: &mut Runtime,
    actor: Obj<Actor>,
    class: Class<ActorComponent>,
) -> Result<Obj<ActorComponent>> {
    ActorComponent::construct_in(runtime, actor, class)
}

/// Does the rest.
pub fn begin_component(runtime: &mut Runtime, actor: Obj<Actor>, component: Obj) -> Result<()> {
    ActorComponent::begin_with_inner(runtime, actor, component)
}

/// Whether there is a player with an index.
pub fn is_seated(runtime: &Runtime, player: usize) -> bool {
    World::seen_by(runtime).is_ok_and(|world| world.players.has(player))
}

/// Gives a client a player's index. No script runs.
pub fn reserve_remote_seat(runtime: &mut Runtime, name: &str) -> Result<usize> {
    let player = Players::reserve_seat(runtime, name)?;
    role(runtime)?.remote_players.insert(player);
    Ok(player)
}

/// Brings that player into the level. One whom the game mode refuses loses the seat.
pub fn log_in(runtime: &mut Runtime, player: usize) -> Result<()> {
    Players::join(runtime, player).map(drop)
}

/// Gives a client's player its one seat, and makes the copy of a controller its own, so that it takes input.
pub fn seat_local_player(
    runtime: &mut Runtime,
    controller: Option<Obj<PlayerController>>,
    player: usize,
) -> Result<()> {
    if let Some(controller) = controller {
        runtime.get_mut(controller)?.player = Some(player);
    }
    Players::seat_copy(runtime, player, controller)
}

/// Frees the seats that the network has taken, without any script.
pub fn clear_remote_seats(runtime: &mut Runtime) -> Result<()> {
    let World { players, role, .. } = World::of(runtime)?;
    players.retain(|player| !role.is_client() && !role.remote_players.contains(&player));
    Ok(())
}

/// The script of the open level.
pub fn level(runtime: &Runtime) -> Result<Option<Obj<LevelScript>>> {
    Ok(valid(runtime, World::seen_by(runtime)?.levels.open))
}

/// Those of its sublevels, oldest first.
pub fn sublevels(runtime: &Runtime) -> Result<Vec<Obj<LevelScript>>> {
    Ok(World::seen_by(runtime)?.levels.sublevels.iter().map(|(_, script)| *script).collect())
}

/// Whether the level is ending.
pub fn is_level_closing(runtime: &Runtime) -> Result<bool> {
    Ok(World::seen_by(runtime)?.levels.is_closing())
}

/// Opens a client's level, which has no game mode.
pub fn open_level(runtime: &mut Runtime, level: Class<LevelScript>) -> Result<()> {
    Levels::open(runtime, level)
}

/// Does what `LoadSublevel` does.
pub fn load_sublevel(runtime: &mut Runtime, level: Class<LevelScript>) -> Result<Obj<LevelScript>> {
    LevelScript::load_sublevel(runtime, level)
}
