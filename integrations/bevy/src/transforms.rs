//! Keeping each actor where its entity is.
//!
//! An actor's transform is in the world, and an entity's is relative to its parent. Each side is compared with what both last agreed on, so only what has moved is written.
//! That also keeps an actor's doubles from being rounded in each frame.

use bevy_ecs::change_detection::ContiguousMut;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;
use bevy_transform::components::{GlobalTransform, Transform};
use bpvm::{Actor, Runtime};

use crate::changes::{Span, query_with_disabled};
use crate::foreign::{narrow, widen};
use crate::links::{Links, ScriptActor};
use crate::stretch::Stretch;

/// A transform without its padding. Two are equal if their bits are, so that an actor at NaN is not moved again in each frame.
#[derive(Clone, Copy, Debug)]
struct Packed([f32; 10]);

impl Packed {
    #[inline(always)]
    fn of_entity(transform: &Transform) -> Self {
        let mut numbers = [0.0; 10];
        transform.translation.write_to_slice(&mut numbers[..3]);
        transform.rotation.write_to_slice(&mut numbers[3..7]);
        transform.scale.write_to_slice(&mut numbers[7..]);
        Self(numbers)
    }

    #[inline(always)]
    fn of_actor(actor: &Actor) -> Self {
        let mut numbers = [0.0; 10];
        actor.location.write_to_slice(&mut numbers[..3]);
        actor.rotation.write_to_slice(&mut numbers[3..7]);
        actor.scale.write_to_slice(&mut numbers[7..]);
        Self(numbers.map(|number| number as f32))
    }
}

impl PartialEq for Packed {
    /// This has no early exit, and so becomes vector code.
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let pairs = self.0.iter().zip(&other.0);
        pairs.fold(0, |differences, (left, right)| differences | (left.to_bits() ^ right.to_bits()))
            == 0
    }
}

/// Where an actor and its entity were in the world, when they were last in step. It is small, since each frame goes through all of them.
#[derive(Debug)]
pub struct Agreed {
    actor: Packed,
    /// A child may have ended up a little way off, by rounding in its parent's space.
    placed: Option<Box<Packed>>,
}

impl Agreed {
    pub fn new(transform: &Transform) -> Self {
        Self { actor: Packed::of_entity(transform), placed: None }
    }

    #[inline(always)]
    fn holds_for_actor(&self, actor: &Actor) -> bool {
        self.actor == Packed::of_actor(actor)
    }

    #[inline(always)]
    fn holds_for_entity(&self, transform: &Transform) -> bool {
        *self.placed.as_deref().unwrap_or(&self.actor) == Packed::of_entity(transform)
    }

    /// Moves an entity without a parent to its actor, and says whether that was a change.
    #[inline(never)]
    fn move_entity(&mut self, actor: &Actor, transform: &mut Transform) -> bool {
        let moved = narrow(&actor.get_transform());
        *self = Self::new(&moved);
        std::mem::replace(transform, moved) != moved
    }

    /// Notes where a child has been put, when it should have been at `wanted`.
    fn place(&mut self, wanted: &Transform, placed: &Transform) {
        self.actor = Packed::of_entity(wanted);
        **self.placed.get_or_insert_with(|| Box::new(self.actor)) = Packed::of_entity(placed);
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
        link.agreed = Agreed::new(&entity);
        actor.set_transform(widen(&entity));
    }
}

/// Moves one actor, if its entity has moved.
pub fn pull_one(world: &mut World, runtime: &mut Runtime, entity: Entity) {
    let now = world_transform(world, entity);
    if let Some(mut link) =
        world.get_mut::<ScriptActor>(entity).filter(|link| !link.agreed.holds_for_entity(&now))
    {
        follow(runtime, link.bypass_change_detection(), now);
    }
}

/// An entity that leaves its parent moves in the world, though its `Transform` does not change.
pub fn note_orphan(event: On<Remove, ChildOf>, mut world: DeferredWorld<'_>) {
    if world.get::<ScriptActor>(event.entity).is_some()
        && let Some(mut links) = world.get_resource_mut::<Links>()
    {
        links.orphans.push(event.entity);
    }
}

/// Entities without a parent are taken a table at a time, and the others one by one.
pub struct Syncer {
    span: Span,
    /// Those whose actors have been found destroyed in this frame.
    ended: Vec<Entity>,
    roots: QueryState<(Entity, &'static mut ScriptActor, &'static mut Transform), Without<ChildOf>>,
    children: QueryState<(Entity, &'static ScriptActor), With<ChildOf>>,
}

impl Syncer {
    pub fn new(world: &mut World) -> Self {
        Self {
            span: Span::default(),
            ended: Vec::new(),
            roots: query_with_disabled(world),
            children: query_with_disabled(world),
        }
    }

    /// Moves the actors whose entities have moved.
    pub fn pull(&mut self, world: &mut World, runtime: &mut Runtime) {
        let span = self.span.advance(world);
        for (_, mut links, transforms) in
            self.roots.contiguous_iter_mut(world).into_iter().flatten()
        {
            let ticks = transforms.changed_ticks_slice();
            if !span.has_changes(ticks) {
                continue;
            }
            for ((link, transform), tick) in
                links.bypass_change_detection().iter_mut().zip(&*transforms).zip(ticks)
            {
                if span.holds(*tick) && !link.agreed.holds_for_entity(transform) {
                    follow(runtime, link, *transform);
                }
            }
        }
        let orphans = std::mem::take(&mut world.get_resource_or_init::<Links>().orphans);
        let singles: Vec<_> =
            self.children.iter(world).map(|(entity, _)| entity).chain(orphans).collect();
        for entity in singles {
            pull_one(world, runtime, entity);
        }
    }

    /// The turns in which to go through the entities without a parent.
    pub fn stretches(&mut self, world: &mut World) -> impl Iterator<Item = Stretch> + use<> {
        let rows = self.roots.iter(world).len();
        Stretch::all(rows, self.roots.matched_tables().count())
    }

    /// Moves some of the entities without a parent, where their actors have moved.
    pub fn push_roots(&mut self, world: &mut World, runtime: &mut Runtime, mut stretch: Stretch) {
        let now = world.change_tick();
        for (entities, mut links, transforms) in
            self.roots.contiguous_iter_mut(world).into_iter().flatten()
        {
            let (transforms, mut ticks) = ContiguousMut::bypass_change_detection_split(transforms);
            let ticks = ticks.changed_mut();
            let rows = stretch.next_rows(entities.len());
            for (row, link) in rows.clone().zip(&mut links.bypass_change_detection()[rows]) {
                match link.actor.get_valid(runtime) {
                    Some(actor) if link.agreed.holds_for_actor(actor) => {}
                    Some(actor) => {
                        if link.agreed.move_entity(actor, &mut transforms[row]) {
                            ticks[row] = now;
                        }
                    }
                    None => self.ended.push(entities[row]),
                }
            }
        }
    }

    /// Does the same for the others, and despawns the entities whose actors have been destroyed.
    pub fn push_the_rest(&mut self, world: &mut World, runtime: &mut Runtime) {
        let mut ended = std::mem::take(&mut self.ended);
        let mut moved = Vec::new();
        for (entity, link) in self.children.iter(world) {
            match runtime.get_valid(link.actor()) {
                Some(actor) if link.agreed.holds_for_actor(actor) => {}
                Some(actor) => moved.push((entity, narrow(&actor.get_transform()))),
                None => ended.push(entity),
            }
        }
        // A child's place depends on where its parent has gone.
        moved.sort_by_cached_key(|(entity, _)| ancestors(world, *entity).count());
        for (entity, wanted) in moved {
            place(world, entity, wanted);
            let placed = world_transform(world, entity);
            if let Some(mut link) = world.get_mut::<ScriptActor>(entity) {
                link.bypass_change_detection().agreed.place(&wanted, &placed);
            }
        }
        for entity in ended {
            _ = world.try_despawn(entity);
        }
    }
}
