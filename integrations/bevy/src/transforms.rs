//! Keeping each actor where its entity is.
//!
//! An actor's transform is in the world, and an entity's is relative to its parent. Each side is compared with what both last agreed on, so only what has moved is written.
//! That also keeps an actor's doubles from being rounded in each frame.

use bevy_ecs::prelude::*;
use bevy_transform::components::{GlobalTransform, Transform};
use bpvm::Runtime;

use crate::foreign::{narrow, widen};
use crate::links::ScriptActor;

#[derive(Debug)]
pub struct Agreed {
    actor: bpvm::Transform,
    /// In the world.
    entity: Transform,
}

impl Agreed {
    pub fn new(actor: bpvm::Transform) -> Self {
        Self { actor, entity: narrow(&actor) }
    }
}

pub fn ancestors(world: &World, entity: Entity) -> impl Iterator<Item = Entity> {
    let parent = |entity: &Entity| world.get::<ChildOf>(*entity).map(ChildOf::parent);
    std::iter::successors(parent(&entity), parent)
}

/// Bevy's `GlobalTransform` is a frame old by now, so this goes up the hierarchy itself.
pub fn world_transform(world: &World, entity: Entity) -> Transform {
    let own = |entity| world.get::<Transform>(entity).copied().unwrap_or_default();
    ancestors(world, entity).fold(own(entity), |below, parent| own(parent) * below)
}

/// Puts an entity at a place in the world.
pub fn place(world: &mut World, entity: Entity, target: Transform) {
    let parent = ancestors(world, entity)
        .next()
        .map(|parent| GlobalTransform::from(world_transform(world, parent)));
    let local =
        parent.map_or(target, |parent| GlobalTransform::from(target).reparented_to(&parent));
    // Under a parent with a scale of zero, there is no such place.
    if let Some(mut transform) =
        world.get_mut::<Transform>(entity).filter(|_| parent.is_none() || local.is_finite())
    {
        transform.set_if_neq(local);
    }
}

fn follow(runtime: &mut Runtime, link: &mut ScriptActor, entity: Transform) {
    if let Ok(actor) = runtime.get_mut(link.actor()) {
        link.agreed = Agreed { actor: widen(&entity), entity };
        actor.set_transform(link.agreed.actor);
    }
}

/// Moves one actor, if its entity has moved.
pub fn pull_one(world: &mut World, runtime: &mut Runtime, entity: Entity) {
    let now = world_transform(world, entity);
    if let Some(mut link) =
        world.get_mut::<ScriptActor>(entity).filter(|link| link.agreed.entity != now)
    {
        follow(runtime, link.bypass_change_detection(), now);
    }
}

pub struct Syncer {
    roots: QueryState<(Entity, &'static mut ScriptActor, &'static mut Transform), Without<ChildOf>>,
    children: QueryState<(Entity, &'static ScriptActor), With<ChildOf>>,
}

impl Syncer {
    pub fn new(world: &mut World) -> Self {
        Self { roots: world.query_filtered(), children: world.query_filtered() }
    }

    /// Moves the actors whose entities have moved.
    pub fn pull(&mut self, world: &mut World, runtime: &mut Runtime) {
        for (_, mut link, transform) in self.roots.iter_mut(world) {
            if link.agreed.entity != *transform {
                follow(runtime, link.bypass_change_detection(), *transform);
            }
        }
        for entity in self.children.iter(world).map(|(entity, _)| entity).collect::<Vec<_>>() {
            pull_one(world, runtime, entity);
        }
    }

    /// Moves the entities whose actors have moved, and despawns those whose actors have been destroyed.
    pub fn push(&mut self, world: &mut World, runtime: &Runtime) {
        let mut ended = Vec::new();
        let mut moved_to = |entity, link: &ScriptActor| {
            let Some(actor) = runtime.get_valid(link.actor()) else {
                ended.push(entity);
                return None;
            };
            Some(actor.get_transform()).filter(|now| *now != link.agreed.actor)
        };
        for (entity, mut link, mut transform) in self.roots.iter_mut(world) {
            if let Some(now) = moved_to(entity, &link) {
                link.bypass_change_detection().agreed = Agreed::new(now);
                transform.set_if_neq(link.agreed.entity);
            }
        }
        let mut moved: Vec<_> = self
            .children
            .iter(world)
            .filter_map(|(entity, link)| Some((entity, moved_to(entity, link)?)))
            .collect();
        // A child's place depends on where its parent has gone.
        moved.sort_by_cached_key(|(entity, _)| ancestors(world, *entity).count());
        for (entity, now) in moved {
            place(world, entity, narrow(&now));
            let agreed = Agreed { actor: now, entity: world_transform(world, entity) };
            if let Some(mut link) = world.get_mut::<ScriptActor>(entity) {
                link.bypass_change_detection().agreed = agreed;
            }
        }
        for entity in ended {
            _ = world.try_despawn(entity);
        }
    }
}
