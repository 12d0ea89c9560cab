//! What is due when. Nothing here is looked at before its time, and nothing is searched for:
//! a cancelled entry stays until it is due, or until there are enough to be worth a sweep.

use std::cmp::Ordering;
use std::collections::VecDeque;

use bpvm::__private::{Decoder, Encoder};
use bpvm::{Latent, Obj, Result, Runtime, Stored};

use super::calendar::Calendar;
use super::clock::{Clock, MICROSECOND};
use super::library::Watch;
use super::timeline::Timeline;
use super::timer::Alarm;
use crate::gameplay::players::ai_controller::Move;
use crate::gameplay::world::World;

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
    pub microseconds: i64,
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

    #[inline(always)]
    pub fn key(&self) -> (i64, u64) {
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

    fn run(self, runtime: &mut Runtime) -> Result<()> {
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

/// Fewer entries than this are not worth a sweep.
const FIRST_SWEEP: isize = 64;

pub struct Schedule {
    game: Calendar,
    unscaled: Calendar,
    /// What was due as soon as it was started, oldest first. It needs no sorting, and its entries
    /// from this frame wait for the next.
    soon: VecDeque<Entry>,
    first_order_of_frame: u64,
    last_order: u64,
    /// How many entries the last sweep left.
    swept_length: usize,
    /// How many more make a sweep worthwhile.
    room: isize,
    /// How many entries of the run that is being woken have yet to be taken.
    left_of_run: usize,
}

/// So many entries at the front of `soon`, or else of what the game's calendar has gathered.
struct Run {
    is_soon: bool,
    length: usize,
}

impl Default for Schedule {
    fn default() -> Self {
        Self {
            game: Default::default(),
            unscaled: Default::default(),
            soon: Default::default(),
            first_order_of_frame: 0,
            last_order: 0,
            swept_length: 0,
            room: FIRST_SWEEP,
            left_of_run: 0,
        }
    }
}

impl Stored for Schedule {
    fn store(&self, encoder: &mut Encoder<'_>) {
        self.game.store(encoder);
        self.unscaled.store(encoder);
        self.soon.store(encoder);
        (self.first_order_of_frame, self.last_order, self.swept_length).store(encoder);
    }

    fn revive(decoder: &mut Decoder<'_>) -> Result<Self> {
        let (game, unscaled, soon) = Stored::revive(decoder)?;
        let (first_order_of_frame, last_order, swept_length) = Stored::revive(decoder)?;
        let mut schedule = Self {
            game,
            unscaled,
            soon,
            first_order_of_frame,
            last_order,
            swept_length,
            room: 0,
            left_of_run: 0,
        };
        schedule.room = schedule.room_for(schedule.length());
        Ok(schedule)
    }
}

impl Schedule {
    /// Schedules an action, and gives its order. A time that is not positive means the next frame.
    #[inline(always)]
    pub fn add(
        runtime: &mut Runtime,
        seconds: f64,
        is_unscaled: bool,
        action: Action,
    ) -> Result<u64> {
        let mut world = World::of(runtime)?;
        if world.schedule.room <= 0 {
            Self::retain(runtime, |_, _| true)?;
            world = World::of(runtime)?;
        }
        let World { schedule, clock, .. } = world;
        let (time, calendar) = if is_unscaled {
            (&clock.unscaled, &mut schedule.unscaled)
        } else {
            (&clock.game, &mut schedule.game)
        };
        let order = schedule.last_order.wrapping_add(1);
        schedule.last_order = order;
        schedule.room -= 1;
        let due = time.now + seconds;
        if time.has_reached(due) {
            schedule.soon.push_back(Entry::new(clock.game.now, order, action));
        } else {
            calendar.push(Entry::new(due, order, action));
        }
        Ok(order)
    }

    #[inline(always)]
    pub fn next_frame(runtime: &mut Runtime, action: Action) -> Result<u64> {
        Self::add(runtime, 0.0, false, action)
    }

    /// Puts a looping timer back. Unlike anything new, it may be due again in this frame.
    pub fn repeat(&mut self, entry: Entry) {
        self.room -= 1;
        self.game.push(entry);
    }

    fn length(&self) -> usize {
        self.game.length() + self.unscaled.length() + self.soon.len()
    }

    fn room_for(&self, length: usize) -> isize {
        // A snapshot may hold any length.
        let swept = self.swept_length.min(isize::MAX as usize / 4) as isize;
        2 * swept + FIRST_SWEEP - length as isize
    }

    pub fn begin_frame(&mut self) {
        self.first_order_of_frame = self.last_order.wrapping_add(1);
    }

    /// Runs what is due, the earliest first, unless the game ends meanwhile.
    pub fn run_due(runtime: &mut Runtime) -> Result<()> {
        let World { schedule, clock, .. } = World::of(runtime)?;
        schedule.game.gather(microseconds(clock.game.now + MICROSECOND));
        schedule.unscaled.gather(microseconds(clock.unscaled.now + MICROSECOND));
        while !World::is_over(runtime)? {
            let World { schedule, clock, .. } = World::of(runtime)?;
            if let Some(run) = schedule.next_run(clock) {
                Self::wake_run(runtime, run)?;
            } else if let Some(entry) = schedule.take_due(clock) {
                entry.run(runtime)?;
            } else {
                break;
            }
        }
        Ok(())
    }

    /// The entries that [`take_due`](Self::take_due) would give next, as far as they lie in a row
    /// and only wake something. What is added meanwhile comes after them all.
    fn next_run(&mut self, clock: &Clock) -> Option<Run> {
        if self.unscaled.first().is_some_and(|entry| clock.unscaled.has_reached(entry.due)) {
            return None;
        }
        let is_soon =
            self.soon.front().is_some_and(|entry| entry.order < self.first_order_of_frame);
        let timed = self.game.first().map(Entry::key);
        let (gathered, other) = self.game.parts();
        let (entries, end) =
            if is_soon { (&self.soon, timed) } else { (&*gathered, other.map(Entry::key)) };
        // These are sure to be due, whichever way their microsecond was rounded.
        let end = end
            .unwrap_or((i64::MAX, 0))
            .min((microseconds(clock.game.now).saturating_add(is_soon.into()), 0));
        let is_in_run = |entry: &Entry| {
            matches!(entry.action, Action::Wake(_))
                && entry.key() < end
                && (!is_soon || entry.order < self.first_order_of_frame)
        };
        let length = entries.iter().position(|entry| !is_in_run(entry)).unwrap_or(entries.len());
        (length > 0).then_some(Run { is_soon, length })
    }

    /// Stops early if `Main` has ended, or [`end_run`](Self::end_run) is called.
    #[inline(never)]
    fn wake_run(runtime: &mut Runtime, Run { is_soon, length }: Run) -> Result<()> {
        let mut endings = runtime.task_endings();
        World::of(runtime)?.schedule.left_of_run = length;
        runtime.complete_each(
            #[inline(always)]
            |runtime| {
                if runtime.task_endings() != endings {
                    endings = runtime.task_endings();
                    if World::is_over(runtime).ok()? {
                        return None;
                    }
                }
                let schedule = &mut World::of(runtime).ok()?.schedule;
                schedule.left_of_run = schedule.left_of_run.checked_sub(1)?;
                schedule.room += 1;
                let entries = if is_soon { &mut schedule.soon } else { schedule.game.parts().0 };
                match entries.pop_front()?.action {
                    Action::Wake(wait) => Some(wait),
                    _ => unreachable!("a run is ended before its entries change"),
                }
            },
        )
    }

    /// Has the next entry be chosen afresh, after a look at whether the game is over.
    pub fn end_run(&mut self) {
        self.left_of_run = 0;
    }

    /// The earliest of what is due.
    fn take_due(&mut self, clock: &Clock) -> Option<Entry> {
        let soon = self.soon.front().filter(|entry| entry.order < self.first_order_of_frame);
        let timed = self.game.first().filter(|entry| clock.game.has_reached(entry.due));
        let unscaled = self.unscaled.first().filter(|entry| clock.unscaled.has_reached(entry.due));
        let is_unscaled_first = unscaled.is_some_and(|unscaled| {
            soon.max(timed).is_none_or(|scaled| {
                unscaled.key() < (microseconds(clock.unscaled_time_of(scaled.due)), scaled.order)
            })
        });
        let entry = if is_unscaled_first {
            self.unscaled.pop()
        } else if soon > timed {
            self.soon.pop_front()
        } else {
            timed?;
            self.game.pop()
        };
        self.room += 1;
        entry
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
        schedule.end_run();
        schedule.swept_length = schedule.length();
        schedule.room = schedule.room_for(schedule.swept_length);
        World::of(runtime)?.schedule = schedule;
        Ok(())
    }

    /// Whether some frame to come will run anything here.
    pub fn has_work(runtime: &mut Runtime) -> Result<bool> {
        let World { schedule, clock, .. } = World::of(runtime)?;
        let time_passes = clock.rate() > 0.0;
        let mut schedule = std::mem::take(schedule);
        let needs_time = |entry: &Entry| matches!(entry.action, Action::Move(_) | Action::Play(_));
        let runs_soon =
            |entry: &Entry| (time_passes || !needs_time(entry)) && entry.is_live(runtime);
        // Past that, times no longer sort; and no run would get there.
        let comes_due = |entry: &Entry| entry.microseconds < i64::MAX && entry.is_live(runtime);
        let has_work = schedule.soon.iter().any(runs_soon)
            || time_passes && schedule.game.has_any(comes_due)
            || schedule.unscaled.has_any(comes_due);
        World::of(runtime)?.schedule = schedule;
        Ok(has_work)
    }
}
