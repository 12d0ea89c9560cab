//! `Actor`: something in the world, from its spawning to its end.
//!
//! It is an ordinary native class. It joins and leaves the world in the events that the VM raises
//! around any object's construction and destruction.

use bpvm::__private::LentDelegate;
use bpvm::glam::{DQuat, DVec3};
use bpvm::{
    Class, ClassSelector, Extends, Name, NativeClass, Obj, Result, Runtime, Stored, Transform,
    UClass, ufunctions,
};

use super::component::{ActorComponent, components_in};
use super::roster::Roster;
use super::settings::Settings;
use super::ticking::Tickers;
use crate::gameplay::levels::level::{LevelScript, Levels};
use crate::gameplay::objects::{destroy_if_valid, destroyed, raise};
use crate::gameplay::players::input::{self, InputBinding, InputEvent};
use crate::gameplay::players::ownership::owning_player;
use crate::gameplay::role::Side;
use crate::gameplay::world::World;
use crate::rotation::Rotations;
use crate::vector::Vectors;

/// How far an actor or a component is in its life. The default is what it is for most of that, so
/// that a native child may reset its whole struct.
#[derive(Clone, Copy, Default, PartialEq, Eq, Stored)]
pub(crate) enum Stage {
    Constructing,
    /// An actor's components are beginning play.
    Beginning,
    #[default]
    Playing,
    Ended,
}

/// Something in the world. The world keeps it alive until it is destroyed.
#[derive(UClass)]
#[uclass(spawned)]
// In this order, so that what each tick reads shares a cache line with the object's header.
#[repr(C)]
#[ustate(stored)]
pub struct Actor {
    /// Whether its own `Tick` runs. Its components have theirs.
    #[uproperty]
    pub tick_enabled: bool,
    /// Whether it and its components tick by unscaled time, and so also in a pause.
    #[uproperty]
    pub tick_when_paused: bool,
    /// Where it is.
    #[uproperty(meta(Watched = "true"))]
    pub location: DVec3,
    /// How it is turned.
    #[uproperty(meta(Watched = "true"))]
    pub rotation: DQuat,
    /// How it is stretched along its own axes.
    #[uproperty(meta(Watched = "true"))]
    pub scale: DVec3,
    /// The actor that it belongs to, such as who fired it. It is spawned into its owner's level.
    #[uproperty(replicated)]
    pub owner: Option<Obj<Actor>>,
    /// Labels for the game to use.
    #[uproperty]
    pub tags: Vec<Name>,
    #[uproperty(hidden)]
    pub(crate) input_bindings: Vec<Obj<InputBinding>>,
    pub(crate) order: u64,
    pub(crate) stage: Stage,
    pub(crate) sublevel: Option<Obj<LevelScript>>,
    /// What destroys it as a part of its own end, if anything.
    pub(crate) ends_with: Option<Obj>,
    /// Once it is destroyed, the components that had been added to it.
    added_at_end: Box<[Obj<ActorComponent>]>,
}

impl Default for Actor {
    fn default() -> Self {
        let Transform { location, rotation, scale } = Transform::default();
        Self {
            location,
            rotation,
            scale,
            owner: None,
            tags: Vec::new(),
            tick_enabled: true,
            tick_when_paused: false,
            input_bindings: Vec::new(),
            order: 0,
            stage: Stage::default(),
            sublevel: None,
            ends_with: None,
            added_at_end: Box::default(),
        }
    }
}

#[ufunctions]
impl Actor {
    /// Runs once it is constructed and its components have begun play.
    #[ufunction(implementable_event)]
    fn begin_play();

    /// Runs in each frame after the one that it was spawned in.
    #[ufunction(implementable_event)]
    fn tick(delta_seconds: f64);

    /// Runs when it is destroyed, if it has begun play, and before its components' `EndPlay`.
    #[ufunction(implementable_event)]
    fn end_play();

    /// Broadcast after `EndPlay`, while it is still valid.
    #[ufunction(dispatcher, announces_destruction)]
    fn on_destroyed();

    /// The valid actors of a class or an interface, in spawn order.
    #[ufunction(pure)]
    fn get_actors_of_class(
        runtime: &mut Runtime,
        #[uparam(types_result)] class: Class,
    ) -> Result<Vec<Obj<Actor>>> {
        Roster::actors_of(runtime, class)
    }

    /// The valid actor of a class or an interface that is nearest to a point, or `none`.
    #[ufunction(pure)]
    fn get_nearest_actor(
        runtime: &mut Runtime,
        #[uparam(types_result)] class: Class,
        to: DVec3,
    ) -> Result<Option<Obj<Actor>>> {
        let actors = Roster::actors_of(runtime, class)?;
        runtime.charge_steps(actors.len())?;
        // Without its sign, a NaN sorts last on every processor.
        let distance = |actor: &Obj<Self>| {
            runtime.get(*actor).map_or(f64::NAN, |actor| actor.location.distance_squared(to).abs())
        };
        Ok(actors.into_iter().min_by(|left, right| distance(left).total_cmp(&distance(right))))
    }

    /// How far another actor is.
    #[ufunction(pure)]
    fn distance_to(runtime: &Runtime, this: Obj<Self>, other: Obj<Self>) -> Result<f64> {
        Ok(runtime.get(this)?.location.distance(runtime.get(other)?.location))
    }

    /// The way to another actor, with a length of 1; zero if they are in one place.
    #[ufunction(pure)]
    fn direction_to(runtime: &Runtime, this: Obj<Self>, other: Obj<Self>) -> Result<DVec3> {
        Ok(Vectors::normalized(runtime.get(other)?.location - runtime.get(this)?.location))
    }

    /// Turns it upright, with its forward towards a point, unless it is at that point.
    #[ufunction]
    fn look_at(&mut self, point: DVec3) {
        if point != self.location {
            self.rotation = Rotations::look_rotation(point - self.location, DVec3::Y);
        }
    }

    /// Its location, rotation and scale together.
    #[ufunction(pure)]
    pub fn get_transform(&self) -> Transform {
        Transform { location: self.location, rotation: self.rotation, scale: self.scale }
    }

    /// Sets its location, rotation and scale together.
    #[ufunction]
    pub fn set_transform(&mut self, transform: Transform) {
        Transform { location: self.location, rotation: self.rotation, scale: self.scale } =
            transform;
    }

    /// Gives it another component, which begins play at once if the actor has.
    #[ufunction]
    pub fn add_component(
        runtime: &mut Runtime,
        this: Obj<Self>,
        #[uparam(types_result)] class: Class<ActorComponent>,
    ) -> Result<Obj<ActorComponent>> {
        if runtime.get(this)?.stage == Stage::Ended {
            return Err(destroyed(runtime, this, "add a component to"));
        }
        runtime.as_one_call(|runtime| ActorComponent::add_to(runtime, this, class))
    }

    /// Its first valid component of a class or an interface, or `none`.
    #[ufunction(pure)]
    pub fn get_component(
        runtime: &mut Runtime,
        this: Obj<Self>,
        #[uparam(types_result)] class: Class,
    ) -> Result<Option<Obj<ActorComponent>>> {
        Ok(Self::get_components(runtime, this, class)?.first().copied())
    }

    /// Its valid components of a class or an interface, in the order in which they begin play.
    #[ufunction(pure)]
    pub fn get_components(
        runtime: &mut Runtime,
        this: Obj<Self>,
        #[uparam(types_result)] class: Class,
    ) -> Result<Vec<Obj<ActorComponent>>> {
        let wanted = runtime.class(class)?;
        let mut components = Self::components(runtime, this)?;
        // A destroyed actor's members stay usable for the rest of the frame, and so do these.
        let is_gone = !runtime.is_valid(this);
        components.retain(|it| {
            (is_gone || runtime.is_valid(*it))
                && runtime.class_of(*it).is_ok_and(|it| it.is_a(&wanted))
        });
        Ok(components)
    }

    /// Calls a function when a player's action reaches this actor. If the binding consumes the
    /// input, the actors after this one do not hear of it.
    #[ufunction]
    fn bind_action(
        runtime: &mut Runtime,
        this: Obj<Self>,
        action: Name,
        function: &LentDelegate<()>,
        #[uparam(default = InputEvent::Pressed)] on: InputEvent,
        #[uparam(default = true)] consume: bool,
    ) -> Result<()> {
        InputBinding::add(runtime, this, (action, Some(on), consume), function)
    }

    /// Calls a function in each frame with the value of a player's axis. If the binding consumes
    /// the input, the actors after this one get 0.
    #[ufunction]
    fn bind_axis(
        runtime: &mut Runtime,
        this: Obj<Self>,
        axis: Name,
        function: &LentDelegate<(f64,)>,
        #[uparam(default = true)] consume: bool,
    ) -> Result<()> {
        InputBinding::add(runtime, this, (axis, None, consume), function)
    }

    /// Removes its bindings to an action or an axis.
    #[ufunction]
    fn unbind_input(runtime: &mut Runtime, this: Obj<Self>, name: Name) -> Result<()> {
        InputBinding::remove(runtime, this, &name)
    }

    /// Puts it first in line for a player's input.
    #[ufunction]
    fn enable_input(
        runtime: &mut Runtime,
        this: Obj<Self>,
        #[uparam(default = 0)] player: usize,
    ) -> Result<()> {
        input::set_listening(runtime, this, player, true)
    }

    /// Undoes `EnableInput`.
    #[ufunction]
    fn disable_input(
        runtime: &mut Runtime,
        this: Obj<Self>,
        #[uparam(default = 0)] player: usize,
    ) -> Result<()> {
        input::set_listening(runtime, this, player, false)
    }

    /// Puts the actor into the world. A native child that overrides this must call it.
    #[ufunction(override)]
    #[inline(always)]
    pub fn before_construct_implementation(
        runtime: &mut Runtime,
        this: Obj<Self>,
        creator: Option<Obj>,
    ) -> Result<()> {
        let has_components = runtime.has_components(this);
        let order = Roster::enrol(runtime, this)?;
        let world = World::seen_by(runtime)?;
        let loading = world.levels.loading;
        if world.role.side != Side::Alone {
            Self::enter_network(runtime, this)?;
        }
        let has_spawner = creator.is_some() || runtime.resumed_task().is_some();
        let actor = runtime.get_mut(this)?;
        actor.order = order;
        actor.sublevel = loading;
        actor.stage = Stage::Constructing;
        if has_spawner || actor.owner.is_some() {
            let sublevel = Levels::sublevel_for(runtime, this, creator)?;
            runtime.get_mut(this)?.sublevel = sublevel;
        }
        if has_components {
            ActorComponent::await_begin_play(runtime, this.untyped())?;
        }
        Ok(())
    }

    /// Begins play. A native child that overrides this must call it.
    #[ufunction(override)]
    #[inline(always)]
    pub fn after_construct_implementation(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let has_components = Self::may_have_components(runtime, this)?;
        let mut actor = runtime.get_mut(this)?;
        if actor.stage == Stage::Constructing {
            actor.stage = Stage::Beginning;
            if has_components {
                for component in Self::components(runtime, this)? {
                    ActorComponent::begin(runtime, component, this)?;
                }
                actor = runtime.get_mut(this)?;
            }
        }
        if actor.stage == Stage::Beginning {
            actor.stage = Stage::Playing;
            let order = actor.order;
            Tickers::start_actor(runtime, this, order)?;
            raise(
                runtime,
                this,
                #[inline(always)]
                |actor, runtime| actor.begin_play(runtime),
            )?;
        }
        Ok(())
    }

    /// Ends play. A native child that overrides this must call it.
    #[ufunction(override)]
    #[inline(always)]
    pub fn before_destroy_implementation(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        if std::mem::replace(&mut runtime.get_mut(this)?.stage, Stage::Ended) == Stage::Playing {
            let outcome = this.end_play(runtime);
            runtime.report(outcome)?;
        }
        if World::seen_by(runtime)?.role.side == Side::Server {
            Self::note_last_owner(runtime, this)?;
        }
        // Once it has ended, nothing can add a component to it.
        if !Self::may_have_components(runtime, this)? {
            return this.broadcast_on_destroyed(runtime);
        }
        Self::end_with_components(runtime, this)
    }
}

impl Actor {
    /// Spawns an actor, which `prepare` may change before its `Construct`.
    pub(crate) fn spawn<T: NativeClass + Extends<Self>>(
        runtime: &mut Runtime,
        class: impl ClassSelector,
        prepare: impl FnOnce(&mut Runtime, Obj<T>) -> Result<()>,
    ) -> Result<Obj<T>> {
        runtime.create_unrooted(class, None, prepare)
    }

    #[cold]
    fn note_last_owner(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let owner = owning_player(runtime, this);
        World::of(runtime)?.role.last_owners.push((this.untyped(), owner));
        Ok(())
    }

    /// Comes as an actor is spawned in a world that has a network.
    #[cold]
    fn enter_network(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let role = &mut World::of(runtime)?.role;
        if !role.is_client() {
            role.candidates.push(this.untyped());
            return Ok(());
        }
        if role.is_copy(this) || runtime.try_cast::<LevelScript>(this).is_some() {
            return Ok(());
        }
        let class = runtime.class_of(this)?;
        let replicates = Settings::class_replicates(runtime, class.handle());
        let World { role, roster, .. } = World::seen_by(runtime)?;
        if replicates || role.copied_classes.contains(&class.handle()) {
            let order = roster.last_order;
            runtime.get_mut(this)?.order = order;
            Self::give_local_name(runtime, this)?;
        }
        if replicates {
            let name = runtime.name_of(this)?;
            runtime.warn(&format!("`{}` replicates, but {name} has been spawned on a client, and stays there: spawn it under `if IsServer()`", class.name()));
        }
        Ok(())
    }

    /// One that no copy can have.
    pub(crate) fn give_local_name(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let name = format!("{}_Local{}", runtime.class_of(this)?.name(), runtime.get(this)?.order);
        runtime.rename(this, &name)
    }

    /// As `components`, but quickly for an actor that has none.
    pub(crate) fn components_if_any(
        runtime: &mut Runtime,
        this: Obj<Self>,
    ) -> Result<Vec<Obj<ActorComponent>>> {
        if Self::may_have_components(runtime, this)? {
            Self::components(runtime, this)
        } else {
            Ok(Vec::new())
        }
    }

    #[inline(never)]
    fn end_with_components(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let components = Self::components(runtime, this)?;
        for component in components {
            ActorComponent::end(runtime, component)?;
        }
        this.broadcast_on_destroyed(runtime)?;
        let Some(mut added) = World::of(runtime)?.roster.added.get(&this).cloned() else {
            return Ok(());
        };
        added.retain(|component| runtime.is_valid(*component));
        for component in added.iter() {
            destroy_if_valid(runtime, *component)?;
        }
        World::of(runtime)?.roster.added.remove(&this);
        runtime.get_mut(this)?.added_at_end = added.as_slice().into();
        Ok(())
    }

    /// For an actor that has not been destroyed. Most have none, and need no list of them made.
    #[inline(always)]
    fn may_have_components(runtime: &Runtime, this: Obj<Self>) -> Result<bool> {
        let added = &World::seen_by(runtime)?.roster.added;
        Ok(runtime.has_components(this) || !added.is_empty() && added.contains_key(&this))
    }

    /// Its declared components and then its added ones, each after those inside it.
    pub(crate) fn components(
        runtime: &mut Runtime,
        this: Obj<Self>,
    ) -> Result<Vec<Obj<ActorComponent>>> {
        let mut all = components_in(runtime, this.untyped())?;
        let mut added = World::of(runtime)?.roster.added.get(&this).cloned().unwrap_or_default();
        let listed = added.len();
        added.retain(|component| runtime.is_valid(*component));
        if added.len() < listed {
            World::of(runtime)?.roster.added.insert(this, added.clone());
        }
        added.extend_from_slice(&runtime.get(this)?.added_at_end);
        for component in added.iter() {
            all.append(&mut components_in(runtime, component.untyped())?);
        }
        Ok(all)
    }
}
