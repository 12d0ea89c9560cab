//! `ActorComponent`: a part of an actor that begins, ticks and ends with it.
//!
//! The VM creates and destroys components with their owners. This adds only the stages of play.

use bpvm::{Class, CreateOptions, Obj, Result, Runtime, UClass, ufunctions};

use super::actor::{Actor, Stage};
use super::child_actor::ChildActorComponent;
use super::roster::Roster;
use super::ticking::Tickers;
use crate::gameplay::objects::{enclosing, raise};
use crate::gameplay::world::World;

/// A part of an actor, which begins play before it, ticks after it, and ends with it.
#[derive(UClass)]
#[ustate(stored)]
pub struct ActorComponent {
    /// Whether its `Tick` runs.
    #[uproperty]
    pub tick_enabled: bool,
    pub(crate) stage: Stage,
}

impl Default for ActorComponent {
    fn default() -> Self {
        Self { tick_enabled: true, stage: Stage::default() }
    }
}

/// The actor components among an object and all that is declared inside it, innermost first.
pub(crate) fn components_in(
    runtime: &mut Runtime,
    object: Obj,
) -> Result<Vec<Obj<ActorComponent>>> {
    let mut found = Vec::new();
    let mut unopened = Vec::new();
    let mut next = Some(object);
    while let Some(object) = next {
        runtime.charge_steps(1)?;
        found.extend(runtime.try_cast::<ActorComponent>(object));
        unopened.append(&mut runtime.components_of(object)?);
        next = unopened.pop();
    }
    found.reverse();
    Ok(found)
}

#[ufunctions]
impl ActorComponent {
    /// Runs once its actor is constructed, before the actor's own `BeginPlay`.
    #[ufunction(implementable_event)]
    fn begin_play();

    /// Runs in each frame after the one in which it began play, after its actor's `Tick`.
    #[ufunction(implementable_event)]
    fn tick(delta_seconds: f64);

    /// Runs when it or its actor is destroyed, if it has begun play.
    #[ufunction(implementable_event)]
    fn end_play();

    /// The actor that it is a part of, or `none`.
    #[ufunction(pure)]
    pub fn get_owner(runtime: &mut Runtime, this: Obj<Self>) -> Result<Option<Obj<Actor>>> {
        enclosing(runtime, this.untyped())
    }

    /// Ends play. A native child that overrides this must call it.
    #[ufunction(override)]
    pub fn before_destroy_implementation(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        // One that is in no actor has never begun.
        let Some(actor) = Self::get_owner(runtime, this)? else { return Ok(()) };
        Self::end(runtime, this)?;
        Roster::note_component_ended(runtime, actor)
    }
}

impl ActorComponent {
    /// Marks the components in a new object as not yet begun.
    pub(crate) fn await_begin_play(runtime: &mut Runtime, object: Obj) -> Result<()> {
        let components = components_in(runtime, object)?.into_iter();
        for it in components {
            runtime.get_mut(it)?.stage = Stage::Constructing;
        }
        Ok(())
    }

    pub(crate) fn add_to(
        runtime: &mut Runtime,
        actor: Obj<Actor>,
        class: Class<Self>,
    ) -> Result<Obj<Self>> {
        let added = Self::construct_in(runtime, actor, class)?;
        if runtime.get(actor)?.stage != Stage::Constructing {
            Self::begin_with_inner(runtime, actor, added.untyped())?;
        }
        Ok(added)
    }

    pub(crate) fn construct_in(
        runtime: &mut Runtime,
        actor: Obj<Actor>,
        class: Class<Self>,
    ) -> Result<Obj<Self>> {
        let options = CreateOptions::new().outer(actor);
        let added = *runtime.create_prepared(class, &options, |runtime, added: Obj<Self>| {
            runtime.add_to_root(added)?;
            Roster::append(
                runtime,
                |it| it.added.entry(actor).or_default(),
                added,
                |it| it.untyped(),
            )?;
            World::of(runtime)?.role.note_candidate(actor.untyped());
            Self::await_begin_play(runtime, added.untyped())
        })?;
        Ok(added)
    }

    pub(crate) fn begin_with_inner(
        runtime: &mut Runtime,
        actor: Obj<Actor>,
        outer: Obj,
    ) -> Result<()> {
        for component in components_in(runtime, outer)? {
            Self::begin(runtime, component, actor)?;
        }
        Ok(())
    }

    pub(crate) fn begin(runtime: &mut Runtime, this: Obj<Self>, actor: Obj<Actor>) -> Result<()> {
        let may_begin = |runtime: &Runtime| {
            runtime.get(actor).is_ok_and(|actor| actor.stage != Stage::Ended)
                && runtime.get(this).is_ok_and(|component| component.stage == Stage::Constructing)
        };
        if let Some(holder) = runtime.try_cast(this).filter(|_| may_begin(runtime)) {
            raise(runtime, holder, |holder, runtime| {
                ChildActorComponent::spawn_child(runtime, holder, actor)
            })?;
        }
        if may_begin(runtime) {
            runtime.get_mut(this)?.stage = Stage::Playing;
            if let Some(scene) = runtime.try_cast(this) {
                super::scene::SceneComponent::join_parent(runtime, scene)?;
            }
            Tickers::start_component(runtime, actor, this)?;
            raise(runtime, this, ActorComponentEvents::begin_play)?;
        }
        Ok(())
    }

    pub(crate) fn end(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        if runtime.is_valid(this)
            && std::mem::replace(&mut runtime.get_mut(this)?.stage, Stage::Ended) == Stage::Playing
        {
            raise(runtime, this, ActorComponentEvents::end_play)?;
        }
        Ok(())
    }
}
