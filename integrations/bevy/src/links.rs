//! Which entity has which actor, and making each end with the other.
//!
//! Bevy's hooks cannot run scripts, so an actor whose entity has gone is only noted, and is destroyed when scripts next run.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};

use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;
use bevy_transform::components::Transform;
use bpvm::{Actor, BoundObject, CreateOptions, Obj, Result, Runtime};

use crate::bound::Bindings;
use crate::entity::existing;
use crate::foreign::{narrow, widen};
use crate::transforms::{Agreed, world_transform};

/// Gives an entity an actor of one of the scripts' classes. Despawning the entity, or removing or replacing this, destroys the actor. Destroying the actor despawns the entity.
#[derive(Component, Clone, Debug, PartialEq, Eq)]
#[component(immutable, on_insert = note_new, on_discard = unlink)]
#[require(Transform)]
pub struct Script {
    class: Cow<'static, str>,
}

impl Script {
    /// The class has to be an `Actor`. An `EntityActor` also has the property `Entity`.
    pub fn new(class: impl Into<Cow<'static, str>>) -> Self {
        Self { class: class.into() }
    }

    /// The class's name.
    pub fn class(&self) -> &str {
        &self.class
    }
}

/// The plugin puts this on an entity with a [`Script`] as it spawns the actor.
#[derive(Component, Debug)]
#[component(on_remove = note_ended)]
pub struct ScriptActor {
    pub(crate) actor: BoundObject<Actor>,
    pub(crate) agreed: Agreed,
}

impl ScriptActor {
    /// The actor.
    pub fn actor(&self) -> Obj<Actor> {
        self.actor.object()
    }
}

#[derive(Resource, Default)]
pub struct Links {
    pub entities: HashMap<Obj<Actor>, Entity>,
    /// Those with actors that have left their parents, and so moved in the world.
    pub orphans: Vec<Entity>,
    /// Those that have got a `Script`, and may have no actor yet.
    new: Vec<Entity>,
    /// Those whose actors could not be spawned. The next scripts may have their classes.
    failed: Vec<Entity>,
    /// Those whose entities have gone.
    ended: VecDeque<Obj<Actor>>,
}

impl Links {
    pub fn retry_failed(&mut self) {
        self.new.append(&mut self.failed);
    }

    fn of(runtime: &mut Runtime) -> Result<&mut Self> {
        Ok(runtime.context::<World>()?.get_resource_or_init::<Self>().into_inner())
    }
}

fn note_new(mut world: DeferredWorld<'_>, hook: HookContext) {
    if let Some(mut links) = world.get_resource_mut::<Links>() {
        links.new.push(hook.entity);
    }
}

fn unlink(mut world: DeferredWorld<'_>, hook: HookContext) {
    world.commands().entity(hook.entity).try_remove::<ScriptActor>();
}

fn note_ended(mut world: DeferredWorld<'_>, hook: HookContext) {
    let actor = world.get::<ScriptActor>(hook.entity).map(ScriptActor::actor);
    if let (Some(actor), Some(mut links)) = (actor, world.get_resource_mut::<Links>()) {
        links.ended.push_back(actor);
    }
}

/// Joins an actor that is being constructed to an entity, or any actor to a new one.
pub fn link(runtime: &mut Runtime, actor: Obj<Actor>, entity: Option<Entity>) -> Result<Entity> {
    let transform = narrow(&runtime.get(actor)?.get_transform());
    let component =
        ScriptActor { actor: BoundObject::new(runtime, actor)?, agreed: Agreed::new(&transform) };
    let entity = match entity {
        Some(entity) => existing(runtime.context()?, entity)?.insert(component).id(),
        None => {
            let script = Script::new(runtime.class_of(actor)?.name().to_owned());
            runtime.context::<World>()?.spawn((script, transform, component)).id()
        }
    };
    Links::of(runtime)?.entities.insert(actor, entity);
    Bindings::bind(runtime, entity, actor)?;
    Ok(entity)
}

pub fn spawn_new_actors(runtime: &mut Runtime) -> Result<()> {
    let mut new = std::mem::take(&mut Links::of(runtime)?.new).into_iter();
    while let Some(entity) = new.next() {
        let world = runtime.shared_context::<World>()?;
        let Some(script) = world
            .get::<Script>(entity)
            .filter(|_| world.get::<ScriptActor>(entity).is_none())
            .cloned()
        else {
            continue;
        };
        let transform = widen(&world_transform(world, entity));
        let spawned = runtime.create_prepared::<Actor>(
            script.class(),
            &CreateOptions::new(),
            |runtime, actor| {
                runtime.get_mut(actor)?.set_transform(transform);
                link(runtime, actor, Some(entity)).map(drop)
            },
        );
        if let Err(error) = spawned {
            // An entity is not despawned for a mistake in its script.
            let world = runtime.context::<World>()?;
            if let Ok(mut entity) = world.get_entity_mut(entity) {
                entity.remove::<ScriptActor>();
            }
            crate::frame::report(
                world,
                format!("the entity {entity} gets no `{}`: {error}", script.class()),
            );
            let links = Links::of(runtime)?;
            links.failed.push(entity);
            if error.fault().is_some_and(|fault| fault.kind().is_limit()) {
                // The steps are used up, and so the others wait for the next time.
                links.new.splice(..0, new);
                return Err(error);
            }
        }
    }
    Ok(())
}

pub fn end_actors_without_entities(runtime: &mut Runtime) -> Result<()> {
    // An `EndPlay` may despawn more.
    while let Some(actor) = Links::of(runtime)?.ended.pop_front() {
        let outcome = if runtime.is_valid(actor) { runtime.destroy(actor) } else { Ok(()) };
        let outcome = runtime.report(outcome);
        if outcome.is_err() && runtime.is_valid(actor) {
            Links::of(runtime)?.ended.push_back(actor);
        } else if let Some(entity) = Links::of(runtime)?.entities.remove(&actor) {
            // An entity that has only lost its `Script` keeps what `EndPlay` has assigned.
            Bindings::exchange(runtime, entity)?;
        }
        // After a limit fault, the others wait for the next time.
        outcome?;
    }
    Ok(())
}
