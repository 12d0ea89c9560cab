//! What scripts can do with any entity, and the actor that knows its own.

use bevy_ecs::prelude::*;
use bevy_ecs::world::EntityWorldMut;
use bevy_transform::components::Transform;
use bpvm::{Actor, Error, FaultKind, Module, Obj, Result, Runtime, UClass, ufunctions};

use crate::bound::Bindings;
use crate::foreign::EntityHandle;
use crate::links::{Links, ScriptActor, end_actors_without_entities, link};
use crate::transforms::{ancestors, place, world_transform};

/// Bevy's memory is outside the limit on the heap, so what adds to it costs many steps.
pub const STEPS_TO_GROW_WORLD: usize = 500;
/// Bevy despawns a hierarchy by recursion.
const DEEPEST_HIERARCHY: usize = 64;

pub fn natives() -> Module {
    Module::new().register::<EntityActor>().register::<EntityHandle>().register::<Library>()
}

pub fn existing(world: &mut World, entity: Entity) -> Result<EntityWorldMut<'_>> {
    world.get_entity_mut(entity).map_err(|_| {
        Error::new(FaultKind::Destroyed, format!("the entity {entity} has been despawned"))
    })
}

/// An actor with an entity. One that a script spawns brings a new entity with it.
#[derive(UClass, Default)]
#[repr(C)]
pub struct EntityActor {
    #[uparent]
    base: Actor,
    #[uproperty(hidden)]
    own_entity: Option<Entity>,
}

#[ufunctions]
impl EntityActor {
    /// Its entity.
    #[ufunction(getter)]
    pub fn entity(&self) -> Result<Entity> {
        self.own_entity
            .ok_or_else(|| Error::new(FaultKind::Native, "a class's defaults have no entity"))
    }

    /// Comes before `Construct`.
    #[ufunction(override)]
    pub fn before_construct_implementation(
        runtime: &mut Runtime,
        this: Obj<Self>,
        creator: Option<Obj>,
    ) -> Result<()> {
        Actor::before_construct_implementation(runtime, this.upcast(), creator)?;
        let entity = Library::give_entity(runtime, this.upcast())?;
        runtime.get_mut(this)?.own_entity = Some(entity);
        Ok(())
    }

    /// Ends play. Its bound properties cannot be read afterwards, so its entity gets their last values now.
    #[ufunction(override)]
    pub fn before_destroy_implementation(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        Actor::before_destroy_implementation(runtime, this.upcast())?;
        let entity = runtime.get(this)?.own_entity;
        match entity {
            // `with_scripts_beside` lends no world.
            Some(entity) if runtime.shared_context::<World>().is_ok() => {
                Bindings::exchange(runtime, entity)
            }
            _ => Ok(()),
        }
    }
}

struct Library;

#[ufunctions(library)]
impl Library {
    /// A new entity at a place, with no actor.
    #[ufunction]
    fn spawn_entity(
        runtime: &mut Runtime,
        #[uparam(default = bpvm::glam::DVec3::ZERO)] location: bpvm::glam::DVec3,
    ) -> Result<Entity> {
        runtime.charge_steps(STEPS_TO_GROW_WORLD)?;
        Ok(runtime
            .context::<World>()?
            .spawn(Transform::from_translation(location.as_vec3().to_array().into()))
            .id())
    }

    /// An actor's entity, or `none`.
    #[ufunction(pure)]
    fn entity_of(#[context] world: &World, actor: Obj<Actor>) -> Option<Entity> {
        world.get_resource::<Links>()?.entities.get(&actor).copied()
    }

    /// An actor's entity. If it has none, as a pawn that a game mode has spawned, it gets one.
    #[ufunction]
    fn give_entity(runtime: &mut Runtime, actor: Obj<Actor>) -> Result<Entity> {
        Self::entity_of(runtime.shared_context()?, actor)
            .map_or_else(|| link(runtime, actor, None), Ok)
    }
}

#[ufunctions(value)]
impl EntityHandle {
    /// Whether it has not been despawned.
    #[ufunction(pure)]
    fn is_alive(&self, #[context] world: &World) -> bool {
        world.get_entity(self.0).is_ok()
    }

    /// Despawns it and its children, and destroys their actors. It does nothing if the entity is gone.
    #[ufunction(method)]
    fn despawn(runtime: &mut Runtime, entity: Entity) -> Result<()> {
        // So that its `EndPlay` still finds the components.
        if let Some(actor) =
            Self(entity).actor(runtime.shared_context()?).filter(|actor| runtime.is_valid(*actor))
        {
            runtime.destroy(actor)?;
        }
        _ = runtime.context::<World>()?.try_despawn(entity);
        end_actors_without_entities(runtime)
    }

    /// Its actor, or `none`.
    #[ufunction(getter)]
    fn actor(&self, #[context] world: &World) -> Option<Obj<Actor>> {
        world.get::<ScriptActor>(self.0).map(ScriptActor::actor)
    }

    /// The entity that it moves with and ends with. As that is changed, it stays where it is in the world.
    #[ufunction(getter)]
    fn parent(&self, #[context] world: &World) -> Option<Entity> {
        world.get::<ChildOf>(self.0).map(ChildOf::parent)
    }

    #[ufunction(setter)]
    fn set_parent(&self, runtime: &mut Runtime, parent: Option<Entity>) -> Result<()> {
        let entity = self.0;
        if parent == self.parent(runtime.shared_context()?) {
            return Ok(());
        }
        if let Some(parent) = parent {
            check_adoption(runtime, parent, entity)?;
        }
        let world = runtime.context::<World>()?;
        let before = world_transform(world, entity);
        match parent {
            Some(parent) => existing(world, entity)?.insert(ChildOf(parent)),
            None => existing(world, entity)?.remove::<ChildOf>(),
        };
        place(world, entity, before);
        Ok(())
    }

    /// The entities whose parent it is.
    #[ufunction(getter)]
    fn children(&self, #[context] world: &World) -> Vec<Entity> {
        world.get::<Children>(self.0).map_or_else(Vec::new, |children| children.to_vec())
    }
}

/// Refuses what would make a cycle, or too deep a hierarchy.
fn check_adoption(runtime: &mut Runtime, parent: Entity, child: Entity) -> Result<()> {
    let refusal =
        |reason| Err(Error::new(FaultKind::Native, format!("the entity {child} {reason}")));
    let world = runtime.context::<World>()?;
    existing(world, parent)?;
    let above: Vec<_> = std::iter::once(parent).chain(ancestors(world, parent)).collect();
    if above.contains(&child) {
        return refusal("cannot be its own ancestor".to_owned());
    }
    let mut generation = vec![child];
    for _ in above.len()..DEEPEST_HIERARCHY {
        let world = runtime.shared_context::<World>()?;
        generation =
            generation.into_iter().flat_map(|it| EntityHandle(it).children(world)).collect();
        runtime.charge_steps(generation.len())?;
        if generation.is_empty() {
            return runtime.charge_steps(above.len());
        }
    }
    refusal(format!("would make a hierarchy of more than {DEEPEST_HIERARCHY} levels"))
}
