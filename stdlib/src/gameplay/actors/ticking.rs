//! Which actors and components tick, and their `Tick` in each frame.
//!
//! Only those with a `Tick` body are listed, and each one's call is resolved once. So an actor that
//! does not tick costs a frame nothing.

use bpvm::__private::{Decoder, Encoder};
use bpvm::{Batch, BoundFunction, Obj, Result, Runtime, Stored, TypedFunction};

use super::actor::{Actor, Stage};
use super::component::ActorComponent;
use super::roster::Roster;
use super::weak_list::WeakList;
use crate::gameplay::time::clock::Clock;
use crate::gameplay::world::World;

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
#[derive(Clone)]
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
    /// The VM's, which are looked up on first use.
    #[inline(always)]
    fn with<T>(runtime: &mut Runtime, body: impl FnOnce(&Runtime, &Self) -> T) -> Result<T> {
        loop {
            if let Some(events) = &World::seen_by(runtime)?.tick_events {
                return Ok(body(runtime, events));
            }
            Self::look_up(runtime)?;
        }
    }

    #[cold]
    fn look_up(runtime: &mut Runtime) -> Result<()> {
        let events = Self {
            actor: runtime.native_class::<Actor>()?.find_function("Tick")?.typed()?,
            component: runtime.native_class::<ActorComponent>()?.find_function("Tick")?.typed()?,
        };
        World::of(runtime)?.tick_events = Some(events);
        Ok(())
    }
}

impl Tickers {
    #[inline(always)]
    fn of(runtime: &mut Runtime) -> Result<&mut Self> {
        Ok(&mut World::of(runtime)?.roster.tickers)
    }

    /// Has an actor with this place in the spawn order tick from the next frame on, if it has a `Tick`.
    #[inline(always)]
    pub fn start_actor(runtime: &mut Runtime, actor: Obj<Actor>, order: u64) -> Result<()> {
        let ticker = Ticker { order: (order, 0), actor, component: None };
        if TickEvents::with(
            runtime,
            #[inline(always)]
            |runtime, events| ticker.has_body(runtime, events),
        )? {
            Roster::append(runtime, |roster| &mut roster.tickers.new, ticker, Ticker::object)?;
        }
        Ok(())
    }

    /// The same for one of its components.
    pub fn start_component(
        runtime: &mut Runtime,
        actor: Obj<Actor>,
        component: Obj<ActorComponent>,
    ) -> Result<()> {
        let mut ticker =
            Ticker { order: (runtime.get(actor)?.order, 0), actor, component: Some(component) };
        if TickEvents::with(runtime, |runtime, events| ticker.has_body(runtime, events))? {
            ticker.order.1 = World::of(runtime)?.roster.next_order();
            Roster::append(runtime, |roster| &mut roster.tickers.new, ticker, Ticker::object)?;
        }
        Ok(())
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
            let &Actor { stage, order, .. } = runtime.get(actor)?;
            if !listed.contains(&actor.untyped()) && stage == Stage::Playing {
                Self::start_actor(runtime, actor, order)?;
            }
            for component in Actor::components(runtime, actor)? {
                let is_playing =
                    runtime.get_valid(component).is_some_and(|it| it.stage == Stage::Playing);
                if is_playing && !listed.contains(&component.untyped()) {
                    Self::start_component(runtime, actor, component)?;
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
        let has_dead = runtime.batch(|batch| call_all(batch, &mut bound, &clock));
        if matches!(has_dead, Ok(true)) {
            let mut current = std::mem::take(&mut Self::of(runtime)?.current);
            let mut tickers = current.iter();
            bound.retain(|_| {
                tickers.next().is_some_and(|ticker| ticker.pace(runtime) != Pace::Dead)
            });
            current.retain(|ticker| ticker.pace(runtime) != Pace::Dead);
            Self::of(runtime)?.current = current;
        }
        Self::of(runtime)?.bound = bound;
        has_dead.map(drop)
    }

    fn bind_the_rest(runtime: &mut Runtime, bound: &mut Vec<BoundTick>) -> Result<()> {
        let rest = Self::of(runtime)?.current[bound.len()..].to_vec();
        if !rest.is_empty() {
            let events = TickEvents::with(runtime, |_, events| events.clone())?;
            bound.extend(
                rest.iter().map(|ticker| ticker.bind(runtime, &events).unwrap_or(BoundTick::Dead)),
            );
        }
        Ok(())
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
#[inline(always)]
fn call_all(batch: &mut Batch<'_>, calls: &mut [BoundTick], clock: &Clock) -> Result<bool> {
    let game = (!clock.is_frame_paused).then_some((clock.game.delta,));
    let unscaled = Some((clock.unscaled.delta,));
    let mut has_dead = false;
    let mut activity = batch.activity();
    for call in calls {
        let mut is_valid = false;
        let outcome = match call {
            BoundTick::Actor(tick) => batch.call(tick, |actor| {
                is_valid = true;
                if !actor.tick_enabled {
                    return None;
                }
                if actor.tick_when_paused { unscaled } else { game }
            }),
            BoundTick::Component(actor, tick) => match ticks_when_paused(batch, *actor) {
                Some(when_paused) => batch.call(tick, |component| {
                    is_valid = true;
                    if when_paused { unscaled } else { game }.filter(|_| component.tick_enabled)
                }),
                None => Ok(None),
            },
            BoundTick::Dead => Ok(None),
        };
        match outcome {
            Ok(Some(())) if batch.activity() == activity => continue,
            Ok(None) => has_dead |= !is_valid,
            outcome => _ = batch.report(outcome)?,
        }
        // Only through a native can a script quit, or let `Main` end.
        if batch.activity() != activity {
            activity = batch.activity();
            if World::is_over(batch)? {
                break;
            }
        }
    }
    Ok(has_dead)
}

/// `None` if the actor is not valid. Inlined, its loads would be hoisted into each actor's turn.
#[inline(never)]
fn ticks_when_paused(runtime: &Runtime, actor: Obj<Actor>) -> Option<bool> {
    runtime.get_valid(actor).map(|actor| actor.tick_when_paused)
}

/// Which time something ticks by, if any.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    Game,
    Unscaled,
    Disabled,
    Dead,
}

impl Ticker {
    fn object(&self) -> Obj {
        self.component.map_or(self.actor.untyped(), Obj::untyped)
    }

    #[inline(always)]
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
        let Some(actor) = runtime.get_valid(self.actor) else { return Pace::Dead };
        let is_enabled = match self.component.map(|component| runtime.get_valid(component)) {
            None => actor.tick_enabled,
            Some(Some(component)) => component.tick_enabled,
            Some(None) => return Pace::Dead,
        };
        if !is_enabled {
            Pace::Disabled
        } else if actor.tick_when_paused {
            Pace::Unscaled
        } else {
            Pace::Game
        }
    }
}
