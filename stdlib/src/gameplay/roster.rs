//! Which actors there are, and which of them and of their components tick.

use bpvm::{Class, FunctionFlags, Obj, Result, Runtime, Stored, TypedFunction};
use foldhash::HashMap;

use super::actor::{Actor, Stage};
use super::child_actor::ChildActorComponent;
use super::component::ActorComponent;
use super::weak_list::WeakList;
use super::world::{World, destroy_if_valid};

/// An actor or a component with a `Tick` body.
#[derive(Clone, Copy, Stored)]
struct Ticker {
    /// The actor's place in the spawn order; then 0 for itself, or when the component began play.
    order: (u64, u64),
    actor: Obj<Actor>,
    component: Option<Obj<ActorComponent>>,
}

/// `Tick` of an actor, and of a component.
#[derive(Clone)]
pub struct TickEvents([TypedFunction<(f64,)>; 2]);

#[derive(Default, Stored)]
pub struct Roster {
    /// Each exact class's actors, with their places in the spawn order.
    by_class: HashMap<Class, WeakList<(u64, Obj<Actor>)>>,
    pub last_order: u64,
    tickers: Vec<Ticker>,
    /// These first tick in the next frame.
    new_tickers: WeakList<Ticker>,
    /// The VM's count of limit faults, when the leftovers were last looked for.
    limit_faults: u64,
    /// What `AddComponent` has made. These are in the root set.
    pub added: HashMap<Obj<Actor>, WeakList<Obj<ActorComponent>>>,
    pub followers: WeakList<Obj<ChildActorComponent>>,
}

impl Roster {
    #[inline(always)]
    fn of(runtime: &mut Runtime) -> Result<&mut Self> {
        Ok(&mut World::of(runtime)?.roster)
    }

    fn next_order(&mut self) -> u64 {
        self.last_order = self.last_order.wrapping_add(1);
        self.last_order
    }

    /// Adds to one of the roster's weak lists.
    pub fn append<T>(
        runtime: &mut Runtime,
        list: impl Fn(&mut Self) -> &mut WeakList<T>,
        item: T,
        object_of: impl Fn(&T) -> Obj,
    ) -> Result<()> {
        let mut items = std::mem::take(list(Self::of(runtime)?));
        items.add(item, |item| runtime.is_valid(object_of(item)));
        Self::of(runtime).map(|roster| *list(roster) = items)
    }

    /// Makes the world keep an actor, and gives its place in the spawn order.
    pub fn enrol(runtime: &mut Runtime, actor: Obj<Actor>) -> Result<u64> {
        let (class, order) = (runtime.class_of(actor)?.handle(), Self::of(runtime)?.next_order());
        runtime.add_to_root(actor)?;
        Self::append(
            runtime,
            |it| it.by_class.entry(class).or_default(),
            (order, actor),
            |it| it.1.untyped(),
        )?;
        Ok(order)
    }

    /// The valid actors of a class or an interface, in spawn order.
    pub fn actors_of(runtime: &mut Runtime, class: Class) -> Result<Vec<Obj<Actor>>> {
        let wanted = runtime.class(class)?;
        let mut by_class = std::mem::take(&mut Self::of(runtime)?.by_class);
        let (mut found, classes) = (Vec::new(), by_class.len());
        for (class, actors) in &mut by_class {
            if runtime.class(*class).is_ok_and(|class| class.is_a(&wanted)) {
                actors.retain(|(_, actor)| runtime.is_valid(*actor));
                found.extend_from_slice(actors);
            }
        }
        Self::of(runtime)?.by_class = by_class;
        runtime.charge_steps(classes)?;
        found.sort_by_key(|(order, _)| *order);
        Ok(found.into_iter().map(|(_, actor)| actor).collect())
    }

    /// A limit fault in an `EndPlay` ends the actor, but stops it from taking along what should
    /// end with it. This ends those.
    pub fn destroy_leftovers(runtime: &mut Runtime) -> Result<()> {
        let count = runtime.limit_fault_count();
        if std::mem::replace(&mut Self::of(runtime)?.limit_faults, count) == count {
            return Ok(());
        }
        let mut added: Vec<_> = Self::of(runtime)?.added.clone().into_iter().collect();
        added.retain(|(actor, _)| !runtime.is_valid(*actor));
        // By name, since handles differ between VMs.
        added.sort_by_cached_key(|(_, components)| {
            components.iter().find_map(|it| runtime.name_of(*it).ok())
        });
        for (actor, components) in added {
            components.iter().try_for_each(|component| destroy_if_valid(runtime, *component))?;
            Self::of(runtime)?.added.remove(&actor);
        }
        for actor in Self::actors_of(runtime, runtime.native_class::<Actor>()?.handle())? {
            let Ok(&Actor { sublevel, ends_with, .. }) = runtime.get(actor) else { continue };
            if sublevel
                .map(Obj::untyped)
                .into_iter()
                .chain(ends_with)
                .any(|it| !runtime.is_valid(it))
            {
                runtime.destroy(actor)?;
            }
        }
        Ok(())
    }

    fn events(runtime: &mut Runtime) -> Result<TickEvents> {
        if let Some(events) = &World::of(runtime)?.tick_events {
            return Ok(events.clone());
        }
        let events = TickEvents([
            runtime.native_class::<Actor>()?.find_function("Tick")?.typed()?,
            runtime.native_class::<ActorComponent>()?.find_function("Tick")?.typed()?,
        ]);
        Ok(World::of(runtime)?.tick_events.insert(events).clone())
    }

    /// Has an actor, or one of its components, tick from the next frame on, if it has a `Tick`.
    pub fn start_ticking(
        runtime: &mut Runtime,
        actor: Obj<Actor>,
        component: Option<Obj<ActorComponent>>,
    ) -> Result<()> {
        let events = Self::events(runtime)?;
        let ticker = Ticker { order: (runtime.get(actor)?.order, 0), actor, component };
        if !ticker.has_body(runtime, &events) {
            return Ok(());
        }
        let place = if component.is_some() { Self::of(runtime)?.next_order() } else { 0 };
        let ticker = Ticker { order: (ticker.order.0, place), ..ticker };
        Self::append(runtime, |roster| &mut roster.new_tickers, ticker, Ticker::object)
    }

    /// After a reload, which may have removed classes, and given others a `Tick` or taken it away.
    pub fn renew(runtime: &mut Runtime) -> Result<()> {
        World::of(runtime)?.tick_events = None;
        let (events, mut roster) = (Self::events(runtime)?, std::mem::take(Self::of(runtime)?));
        roster.by_class.retain(|class, _| runtime.class(*class).is_ok());
        roster.tickers.retain(|ticker| ticker.has_body(runtime, &events));
        roster.new_tickers.retain(|ticker| ticker.has_body(runtime, &events));
        let listed: foldhash::HashSet<_> =
            roster.tickers.iter().chain(roster.new_tickers.iter()).map(Ticker::object).collect();
        *Self::of(runtime)? = roster;
        for actor in Self::actors_of(runtime, runtime.native_class::<Actor>()?.handle())? {
            if !listed.contains(&actor.untyped()) && runtime.get(actor)?.stage == Stage::Playing {
                Self::start_ticking(runtime, actor, None)?;
            }
            for component in Actor::components(runtime, actor)? {
                let is_playing =
                    runtime.get_valid(component).is_some_and(|it| it.stage == Stage::Playing);
                if is_playing && !listed.contains(&component.untyped()) {
                    Self::start_ticking(runtime, actor, Some(component))?;
                }
            }
        }
        Ok(())
    }

    pub fn begin_frame(&mut self) {
        self.new_tickers.sort_by_key(|ticker| ticker.order);
        let ends = self.tickers.last().zip(self.new_tickers.first());
        // Only a component that is added to an older actor goes anywhere but at the end.
        let needs_merging = ends.is_some_and(|(old, new)| old.order > new.order);
        self.tickers.append(&mut self.new_tickers);
        if needs_merging {
            self.tickers.sort_by_key(|ticker| ticker.order);
        }
    }

    pub fn tick(runtime: &mut Runtime) -> Result<()> {
        let World { roster, clock, .. } = World::of(runtime)?;
        if roster.tickers.is_empty() {
            return Ok(());
        }
        let (clock, TickEvents(events)) = (*clock, Self::events(runtime)?);
        // By index, so that the list is where it belongs if a script looks, or a limit is met.
        let (mut index, mut has_dead) = (0, false);
        while let Some(ticker) =
            World::unless_over(runtime, |it| it.roster.tickers.get(index).copied())?
        {
            index += 1;
            let seconds = match ticker.pace(runtime) {
                Pace::Unscaled => clock.unscaled.delta,
                Pace::Game if !clock.is_frame_paused => clock.game.delta,
                pace => {
                    has_dead |= pace == Pace::Dead;
                    continue;
                }
            };
            let outcome = events[ticker.event()].call(runtime, ticker.object(), (seconds,));
            runtime.report(outcome)?;
        }
        if has_dead {
            let mut tickers = std::mem::take(&mut Self::of(runtime)?.tickers);
            tickers.retain(|ticker| ticker.pace(runtime) != Pace::Dead);
            Self::of(runtime)?.tickers = tickers;
        }
        Ok(())
    }

    /// Whether anything will tick in the next frame.
    pub fn has_work(runtime: &mut Runtime) -> Result<bool> {
        let world = runtime.singleton::<World>()?;
        let World { roster, clock, .. } = runtime.get(world)?;
        Ok(roster.tickers.iter().chain(roster.new_tickers.iter()).any(|ticker| {
            match ticker.pace(runtime) {
                Pace::Game => !clock.is_paused,
                other => other == Pace::Unscaled,
            }
        }))
    }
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

    fn has_body(&self, runtime: &Runtime, TickEvents(events): &TickEvents) -> bool {
        let tick = runtime.override_of(self.object(), events[self.event()].function());
        tick.is_ok_and(|tick| !tick.flags().contains(FunctionFlags::EMPTY_BODY))
    }

    fn event(&self) -> usize {
        self.component.is_some().into()
    }

    #[inline(always)]
    fn pace(&self, runtime: &Runtime) -> Pace {
        let Some(actor) = runtime.get_valid(self.actor) else { return Pace::Dead };
        let is_enabled = match self.component {
            None => actor.tick_enabled,
            Some(component) => match runtime.get_valid(component) {
                Some(component) => component.tick_enabled,
                None => return Pace::Dead,
            },
        };
        match () {
            () if !is_enabled => Pace::Disabled,
            () if actor.tick_when_paused => Pace::Unscaled,
            () => Pace::Game,
        }
    }
}
