//! Finding the components that have changed, a whole table at a time.
//!
//! Bevy's `Changed` goes by when a system has last run. The scripts' system has to tell its own writes from those that natives make
//! while it runs, so each of its passes keeps a tick of its own.

use bevy_ecs::change_detection::Tick;
use bevy_ecs::entity_disabling::DefaultQueryFilters;
use bevy_ecs::query::{QueryData, QueryFilter, QueryState};
use bevy_ecs::world::World;

/// A query that no disabling component hides an entity from, be it Bevy's or the game's. A pass sees each change only once,
/// and so would miss one that is made while the entity is disabled.
pub fn query_with_disabled<D: QueryData, F: QueryFilter>(world: &mut World) -> QueryState<D, F> {
    let swap = |world: &mut World, filters| {
        std::mem::replace(&mut *world.get_resource_or_init::<DefaultQueryFilters>(), filters)
    };
    let filters = swap(world, DefaultQueryFilters::empty());
    let query = world.query_filtered();
    swap(world, filters);
    query
}

/// The time from one pass to the next.
#[derive(Clone, Copy, Default)]
pub struct Span {
    last: Tick,
    /// What the pass marks its own writes with.
    pub now: Tick,
}

impl Span {
    /// Begins the next pass. Whatever else changes a component from here on is newer than that.
    pub fn advance(&mut self, world: &mut World) -> Self {
        *self = Self { last: self.now, now: world.increment_change_tick() };
        *self
    }

    /// Whether a component with this tick has changed since the last pass.
    #[inline(always)]
    pub fn holds(self, tick: Tick) -> bool {
        // Ticks wrap around. This is `is_newer_than` for a last pass that is not ancient, in half the instructions.
        self.now.get().wrapping_sub(tick.get()) < self.now.get().wrapping_sub(self.last.get())
    }

    /// Often none in a table has. This has no early exit, and so becomes vector code.
    pub fn has_changes(self, ticks: &[Tick]) -> bool {
        ticks.iter().fold(0, |any, tick| any | u32::from(self.holds(*tick))) != 0
    }
}
