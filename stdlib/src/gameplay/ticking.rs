//! Which actors and components tick, and their `Tick` in each frame.

use bpvm::__private::{Decoder, Encoder};
use bpvm::{BoundFunction, Obj, Result, Runtime, Stored, TypedFunction};

use super::actor::{Actor, Stage};
use super::clock::Clock;
use super::component::ActorComponent;
use super::roster::Roster;
use super::weak_list::WeakList;
use super::world::World;

/// An actor or a component with a `Tick` body.
#[derive(Clone, Copy, Stored)]
struct Ticker {
    /// The actor's place in the spawn order; then 0 for itself, or when the component began play.
    order: (u64, u64),
    actor: Obj<Actor>,
    component: Option<Obj<ActorComponent>>,
}

/// A ticker's call, resolved.
enum BoundTick {
    Actor(BoundFunction<Actor, (f64,)>),
    Component(Obj<Actor>, BoundFunction<ActorComponent, (f64,)>),
    /// It was destroyed before its first frame.
    Dead,
}

/// `Tick` of an actor, and of a component.
pub struct TickEvents {
    actor: TypedFunction<(f64,)>,
    component: TypedFunction<(f64,)>,
}

#[derive(Default)]
pub struct Tickers {
    current: Vec<Ticker>,
    /// These first tick in the next frame.
    new: WeakList<Ticker>,
    /// The calls for as many of `current` as have been resolved, from the first on.
    bound: Vec<BoundTick>,
}

/// The calls are resolved again after a restore.
impl Stored for Tickers {
    fn store(&self, encoder: &mut Encoder<'_>) {
        self.current.store(encoder);
        self.new.store(encoder);
    }

    fn revive(decoder: &mut Decoder<'_>) -> Result<Self> {
        Ok(Self {
            current: Stored::revive(decoder)?,
            new: Stored::revive(decoder)?,
            bound: Vec::new(),
        })
    }
}

impl TickEvents {
    /// Lends the VM's, which are looked up on first use.
    #[inline]
    fn with<T>(runtime: &mut Runtime, body: impl FnOnce(&mut Runtime, &Self) -> T) -> Result<T> {
        let events = match World::of(runtime)?.tick_events.take() {
            Some(events) => events,
            None => Box::new(Self {
                actor: runtime.native_class::<Actor>()?.find_function("Tick")?.typed()?,
                component: runtime
                    .native_class::<ActorComponent>()?
                    .find_function("Tick")?
                    .typed()?,
            }),
        };
        let outcome = body(runtime, &events);
        World::of(runtime)?.tick_events = Some(events);
        Ok(outcome)
    }
}

impl Tickers {
    #[inline(always)]
    fn of(runtime: &mut Runtime) -> Result<&mut Self> {
        Ok(&mut World::of(runtime)?.roster.tickers)
    }

    /// Has an actor, or one of its components, tick from the next frame on, if it has a `Tick`.
    pub fn start(
        runtime: &mut Runtime,
        actor: Obj<Actor>,
        component: Option<Obj<ActorComponent>>,
    ) -> Result<()> {
        let mut ticker = Ticker { order: (runtime.get(actor)?.order, 0), actor, component };
        if !TickEvents::with(runtime, |runtime, events| ticker.has_body(runtime, events))? {
            return Ok(());
        }
        if component.is_some() {
            ticker.order.1 = World::of(runtime)?.roster.next_order();
        }
        Roster::append(runtime, |roster| &mut roster.tickers.new, ticker, Ticker::object)
    }

    /// After a reload, which may have given classes a `Tick` or taken it away.
    pub fn renew(runtime: &mut Runtime) -> Result<()> {
        World::of(runtime)?.tick_events = None;
        let Self { mut current, mut new, .. } = std::mem::take(Self::of(runtime)?);
        TickEvents::with(runtime, |runtime, events| {
            current.retain(|ticker| ticker.has_body(runtime, events));
            new.retain(|ticker| ticker.has_body(runtime, events));
        })?;
        let listed: foldhash::HashSet<_> =
            current.iter().chain(new.iter()).map(Ticker::object).collect();
        *Self::of(runtime)? = Self { current, new, bound: Vec::new() };
        for actor in Roster::actors_of(runtime, runtime.native_class::<Actor>()?.handle())? {
            if !listed.contains(&actor.untyped()) && runtime.get(actor)?.stage == Stage::Playing {
                Self::start(runtime, actor, None)?;
            }
            for component in Actor::components(runtime, actor)? {
                let is_playing =
                    runtime.get_valid(component).is_some_and(|it| it.stage == Stage::Playing);
                if is_playing && !listed.contains(&component.untyped()) {
                    Self::start(runtime, actor, Some(component))?;
                }
            }
        }
        Ok(())
    }

    pub fn begin_frame(&mut self) {
        self.new.sort_by_key(|ticker| ticker.order);
        let Some(first) = self.new.first() else { return };
        // Only a component that is added to an older actor goes anywhere but at the end.
        let unmoved = self.current.partition_point(|ticker| ticker.order <= first.order);
        self.current.append(&mut self.new);
        self.current[unmoved..].sort_by_key(|ticker| ticker.order);
        self.bound.truncate(unmoved);
    }

    pub fn tick(runtime: &mut Runtime) -> Result<()> {
        let World { roster, clock, .. } = World::of(runtime)?;
        if roster.tickers.current.is_empty() {
            return Ok(());
        }
        let clock = *clock;
        // The list itself stays where it belongs, in case a script looks.
        let mut bound = std::mem::take(&mut roster.tickers.bound);
        Self::bind_the_rest(runtime, &mut bound)?;
        let has_dead = call_all(runtime, &mut bound, &clock);
        if matches!(has_dead, Ok(true)) {
            let mut current = std::mem::take(&mut Self::of(runtime)?.current);
            let mut calls = bound.iter();
            current.retain(|_| calls.next().is_some_and(|call| call.pace(runtime) != Pace::Dead));
            bound.retain(|call| call.pace(runtime) != Pace::Dead);
            Self::of(runtime)?.current = current;
        }
        Self::of(runtime)?.bound = bound;
        has_dead.map(drop)
    }

    fn bind_the_rest(runtime: &mut Runtime, bound: &mut Vec<BoundTick>) -> Result<()> {
        let rest = Self::of(runtime)?.current[bound.len()..].to_vec();
        TickEvents::with(runtime, |runtime, events| {
            bound.extend(
                rest.iter().map(|ticker| ticker.bind(runtime, events).unwrap_or(BoundTick::Dead)),
            );
        })
    }

    /// Whether anything will tick in the next frame.
    pub fn has_work(runtime: &mut Runtime) -> Result<bool> {
        let world = runtime.singleton::<World>()?;
        let World { roster: Roster { tickers, .. }, clock, .. } = runtime.get(world)?;
        Ok(tickers.current.iter().chain(tickers.new.iter()).any(|ticker| {
            match ticker.pace(runtime) {
                Pace::Game => !clock.is_paused,
                other => other == Pace::Unscaled,
            }
        }))
    }
}

/// Says whether any ticker was found dead.
fn call_all(runtime: &mut Runtime, calls: &mut [BoundTick], clock: &Clock) -> Result<bool> {
    let mut has_dead = false;
    let mut activity = runtime.activity();
    for call in calls {
        let seconds = match call.pace(runtime) {
            Pace::Unscaled => clock.unscaled.delta,
            Pace::Game if !clock.is_frame_paused => clock.game.delta,
            pace => {
                has_dead |= pace == Pace::Dead;
                continue;
            }
        };
        let outcome = match call {
            BoundTick::Actor(tick) => tick.call(runtime, (seconds,)),
            BoundTick::Component(_, tick) => tick.call(runtime, (seconds,)),
            BoundTick::Dead => continue,
        };
        runtime.report(outcome)?;
        // Only through a native can a script quit, or let `Main` end.
        if runtime.activity() != activity {
            activity = runtime.activity();
            if World::is_over(runtime)? {
                break;
            }
        }
    }
    Ok(has_dead)
}

/// Which time something ticks by, if any.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    Game,
    Unscaled,
    Disabled,
    Dead,
}

impl Pace {
    #[inline(always)]
    fn of_actor(actor: Option<&Actor>) -> Self {
        actor.map_or(Self::Dead, |actor| Self::in_actor(actor, actor.tick_enabled))
    }

    #[inline(always)]
    fn of_component(actor: Option<&Actor>, component: Option<&ActorComponent>) -> Self {
        actor
            .zip(component)
            .map_or(Self::Dead, |(actor, component)| Self::in_actor(actor, component.tick_enabled))
    }

    #[inline(always)]
    fn in_actor(actor: &Actor, is_enabled: bool) -> Self {
        if !is_enabled {
            Self::Disabled
        } else if actor.tick_when_paused {
            Self::Unscaled
        } else {
            Self::Game
        }
    }
}

impl BoundTick {
    #[inline(always)]
    fn pace(&self, runtime: &Runtime) -> Pace {
        match self {
            Self::Actor(tick) => Pace::of_actor(tick.get_valid(runtime)),
            Self::Component(actor, tick) => {
                Pace::of_component(runtime.get_valid(*actor), tick.get_valid(runtime))
            }
            Self::Dead => Pace::Dead,
        }
    }
}

impl Ticker {
    fn object(&self) -> Obj {
        self.component.map_or(self.actor.untyped(), Obj::untyped)
    }

    fn has_body(&self, runtime: &Runtime, events: &TickEvents) -> bool {
        let tick = if self.component.is_some() { &events.component } else { &events.actor };
        runtime.has_body_for(self.object(), tick.function())
    }

    fn bind(&self, runtime: &mut Runtime, events: &TickEvents) -> Option<BoundTick> {
        // Asked first, since many actors end young, and an error takes long to put into words.
        if !runtime.is_valid(self.object()) {
            return None;
        }
        Some(match self.component {
            None => BoundTick::Actor(events.actor.bind(runtime, self.actor).ok()?),
            Some(component) => {
                BoundTick::Component(self.actor, events.component.bind(runtime, component).ok()?)
            }
        })
    }

    fn pace(&self, runtime: &Runtime) -> Pace {
        let actor = runtime.get_valid(self.actor);
        match self.component {
            None => Pace::of_actor(actor),
            Some(component) => Pace::of_component(actor, runtime.get_valid(component)),
        }
    }
}
