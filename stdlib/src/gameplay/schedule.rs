//! What is due when. Nothing here is looked at before its time, and nothing is searched for:
//! a cancelled entry stays until it is due, or until there are enough to be worth a sweep.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

use bpvm::{Latent, Obj, Result, Runtime, Stored};

use super::ai_controller::Move;
use super::clock::{Clock, MICROSECOND};
use super::time::Watch;
use super::timeline::Timeline;
use super::timer::Alarm;
use super::world::World;

#[derive(Stored)]
pub enum Action {
    Wake(Latent),
    Ring(Obj<Alarm>),
    Watch(Box<Watch>),
    Move(Box<Move>),
    Play(Obj<Timeline>),
}

#[derive(Stored)]
pub struct Entry {
    pub due: f64,
    /// The due time in whole microseconds, so that times which differ only in their rounding tie.
    microseconds: i64,
    /// When it was started, among all entries.
    pub order: u64,
    pub action: Action,
}

fn microseconds(time: f64) -> i64 {
    (time / MICROSECOND + 0.5) as i64
}

impl Entry {
    pub fn new(due: f64, order: u64, action: Action) -> Self {
        Self { due, microseconds: microseconds(due), order, action }
    }

    fn key(&self) -> (i64, u64) {
        (self.microseconds, self.order)
    }

    /// Whether it has not been cancelled.
    fn is_live(&self, runtime: &Runtime) -> bool {
        match &self.action {
            Action::Wake(wait) => wait.is_pending(runtime),
            Action::Ring(alarm) => Alarm::is_set_for(runtime, *alarm, self.order),
            Action::Watch(watch) => watch.wait.is_pending(runtime),
            Action::Move(movement) => movement.wait.is_pending(runtime),
            Action::Play(timeline) => Timeline::is_playing_for(runtime, *timeline, self.order),
        }
    }

    /// The same, for an entry that is dropped if it is not. A timer that has lost its owner is stopped.
    fn stays(&self, runtime: &mut Runtime) -> bool {
        if let Action::Ring(alarm) = self.action {
            Alarm::stop_if_orphaned(runtime, alarm);
        }
        self.is_live(runtime)
    }

    pub fn run(self, runtime: &mut Runtime) -> Result<()> {
        match self.action {
            Action::Wake(wait) => wait.complete(runtime, ()).map(drop),
            _ if !self.stays(runtime) => Ok(()),
            Action::Ring(alarm) => Alarm::ring(runtime, alarm),
            Action::Watch(watch) => watch.check(runtime),
            // These come round again without calling any script.
            Action::Move(movement) => {
                runtime.charge_steps(1).and_then(|()| movement.advance(runtime))
            }
            Action::Play(timeline) => {
                runtime.charge_steps(1).and_then(|()| Timeline::advance(runtime, timeline))
            }
        }
    }
}

/// Reversed, so that a heap gives the earliest first.
impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        other.key().cmp(&self.key())
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Entry {}

#[derive(Default, Stored)]
pub struct Schedule {
    game: BinaryHeap<Entry>,
    unscaled: BinaryHeap<Entry>,
    /// What was due as soon as it was started, oldest first. It needs no heap, and its entries
    /// from this frame wait for the next.
    soon: VecDeque<Entry>,
    first_order_of_frame: u64,
    last_order: u64,
    /// How many entries the last sweep left.
    swept_length: usize,
}

impl Schedule {
    /// Schedules an action, and gives its order. A time that is not positive means the next frame.
    #[inline]
    pub fn add(
        runtime: &mut Runtime,
        seconds: f64,
        is_unscaled: bool,
        action: Action,
    ) -> Result<u64> {
        let schedule = &World::of(runtime)?.schedule;
        if schedule.length() >= schedule.swept_length.saturating_mul(2).saturating_add(64) {
            Self::retain(runtime, |_, _| true)?;
        }
        let World { schedule, clock, .. } = World::of(runtime)?;
        let (time, heap) = match is_unscaled {
            true => (clock.unscaled, &mut schedule.unscaled),
            false => (clock.game, &mut schedule.game),
        };
        schedule.last_order = schedule.last_order.wrapping_add(1);
        match time.now + seconds {
            due if time.has_reached(due) => {
                schedule.soon.push_back(Entry::new(clock.game.now, schedule.last_order, action))
            }
            due => heap.push(Entry::new(due, schedule.last_order, action)),
        }
        Ok(schedule.last_order)
    }

    pub fn next_frame(runtime: &mut Runtime, action: Action) -> Result<u64> {
        Self::add(runtime, 0.0, false, action)
    }

    /// Puts a looping timer back. Unlike anything new, it may be due again in this frame.
    pub fn repeat(&mut self, entry: Entry) {
        self.game.push(entry);
    }

    fn length(&self) -> usize {
        self.game.len() + self.unscaled.len() + self.soon.len()
    }

    pub fn begin_frame(&mut self) {
        self.first_order_of_frame = self.last_order.wrapping_add(1);
    }

    /// The earliest of what is due.
    #[inline]
    pub fn take_due(&mut self, clock: &Clock) -> Option<Entry> {
        let soon = self.soon.front().filter(|entry| entry.order < self.first_order_of_frame);
        let timed = self.game.peek().filter(|entry| clock.game.has_reached(entry.due));
        let unscaled = self.unscaled.peek().filter(|entry| clock.unscaled.has_reached(entry.due));
        let is_soon_first = soon > timed;
        let is_unscaled_first = unscaled.is_some_and(|unscaled| {
            soon.max(timed).is_none_or(|scaled| {
                unscaled.key() < (microseconds(clock.unscaled_time_of(scaled.due)), scaled.order)
            })
        });
        match () {
            () if is_unscaled_first => self.unscaled.pop(),
            () if is_soon_first => self.soon.pop_front(),
            () if timed.is_some() => self.game.pop(),
            () => None,
        }
    }

    /// Drops what has been cancelled, and what `is_kept` refuses. That may run no script.
    #[cold]
    pub fn retain(
        runtime: &mut Runtime,
        mut is_kept: impl FnMut(&mut Runtime, &Action) -> bool,
    ) -> Result<()> {
        let mut schedule = std::mem::take(&mut World::of(runtime)?.schedule);
        let mut is_kept = |entry: &Entry| entry.stays(runtime) && is_kept(runtime, &entry.action);
        schedule.game.retain(&mut is_kept);
        schedule.unscaled.retain(&mut is_kept);
        schedule.soon.retain(&mut is_kept);
        schedule.swept_length = schedule.length();
        World::of(runtime).map(|world| world.schedule = schedule)
    }

    /// Whether some frame to come will run anything here.
    pub fn has_work(runtime: &mut Runtime) -> Result<bool> {
        let world = runtime.singleton::<World>()?;
        let World { schedule: Self { game, unscaled, soon, .. }, clock, .. } =
            runtime.get(world)?;
        let time_passes = clock.rate() > 0.0;
        let needs_time = |entry: &Entry| matches!(entry.action, Action::Move(_) | Action::Play(_));
        // Past that, times no longer sort; and no run would get there.
        let comes_due = |entry: &Entry| entry.microseconds < i64::MAX && entry.is_live(runtime);
        Ok(time_passes && game.iter().any(comes_due)
            || unscaled.iter().any(comes_due)
            || soon
                .iter()
                .any(|entry| (time_passes || !needs_time(entry)) && entry.is_live(runtime)))
    }
}
