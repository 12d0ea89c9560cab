//! `Timeline`, a keyed curve that plays over game time.
//!
//! While it plays it is an entry in the schedule, so it needs no actor to tick it.

use bpvm::{Obj, Result, Runtime, UClass, UEnum, UStruct, ufunctions};

use super::clock::MICROSECOND;
use super::schedule::{Action, Schedule};
use crate::gameplay::objects::{out_of_range, raise};
use crate::gameplay::world::World;
use crate::math::Math;

/// How a curve goes from one key to the next.
#[derive(UEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Easing {
    /// At a steady pace.
    #[default]
    Linear,
    /// Slowly at both ends.
    Smooth,
    /// Not at all, and then at once.
    Step,
}

/// One point of a timeline's curve.
#[derive(UStruct, Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TimelineKey {
    /// Seconds from the start.
    pub time: f64,
    /// The curve's value then.
    pub value: f64,
    /// How it goes on to the next key.
    pub easing: Easing,
}

impl TimelineKey {
    /// The curve has this value at this time.
    pub fn new(time: f64, value: f64, easing: Easing) -> Self {
        Self { time, value, easing }
    }
}

/// Plays a keyed curve, and broadcasts its value once a frame. It stays alive while it plays.
#[derive(UClass)]
#[ustate(stored)]
pub struct Timeline {
    /// The curve, in any order. It is as long as its latest key.
    #[uproperty]
    pub keys: Vec<TimelineKey>,
    /// Whether it starts over at the end, instead of finishing.
    #[uproperty]
    pub looping: bool,
    /// Its seconds for each second of game time.
    #[uproperty]
    pub play_rate: f64,
    /// Where it is, in seconds.
    #[uproperty]
    pub position: f64,
    is_reversed: bool,
    /// While it plays, the order of its entry in the schedule.
    order: Option<u64>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            keys: Default::default(),
            looping: false,
            play_rate: 1.0,
            position: 0.0,
            is_reversed: false,
            order: Default::default(),
        }
    }
}

#[ufunctions]
impl Timeline {
    /// Broadcast in each frame that it plays, the last included.
    #[ufunction(dispatcher)]
    fn on_update(value: f64);

    /// Broadcast when it has come to the end or, in reverse, to the start.
    #[ufunction(dispatcher)]
    fn on_finished();

    /// Adds a point to the curve.
    #[ufunction]
    fn add_key(
        runtime: &mut Runtime,
        this: Obj<Self>,
        time: f64,
        value: f64,
        #[uparam(default = Easing::Linear)] easing: Easing,
    ) -> Result<()> {
        runtime.count_allocation(size_of::<TimelineKey>())?;
        runtime.get_mut(this).map(|it| it.keys.push(TimelineKey::new(time, value, easing)))
    }

    /// Plays forward from where it is.
    #[ufunction]
    fn play(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        Self::play_in(runtime, this, false)
    }

    /// Plays forward from the start.
    #[ufunction]
    fn play_from_start(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        runtime.get_mut(this)?.position = 0.0;
        Self::play(runtime, this)
    }

    /// Plays backward from where it is.
    #[ufunction]
    fn reverse(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        Self::play_in(runtime, this, true)
    }

    /// Stops where it is, without `OnFinished`.
    #[ufunction]
    pub(crate) fn stop(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        runtime.remove_from_root(this);
        runtime.get_mut(this)?.order = None;
        Ok(())
    }

    /// Whether it is playing, either way.
    #[ufunction(pure)]
    fn is_playing(runtime: &mut Runtime, this: Obj<Self>) -> Result<bool> {
        Ok(runtime.is_valid(this) && runtime.get(this)?.order.is_some())
    }

    /// The curve's value where it is; 0 if there are no keys.
    #[ufunction(pure)]
    fn get_value(runtime: &mut Runtime, this: Obj<Self>) -> Result<f64> {
        runtime.charge_steps(runtime.get(this)?.keys.len())?;
        Ok(runtime.get(this)?.value())
    }
}

impl Timeline {
    fn length(&self) -> f64 {
        self.keys.iter().fold(0.0, |length, key| key.time.max(length))
    }

    fn value(&self) -> f64 {
        let has_passed = |key: &&TimelineKey| key.time <= self.position + MICROSECOND;
        let by_time = |left: &&TimelineKey, right: &&TimelineKey| left.time.total_cmp(&right.time);
        let before = self.keys.iter().filter(has_passed).max_by(by_time);
        let after =
            self.keys.iter().filter(|key| !key.time.is_nan() && !has_passed(key)).min_by(by_time);
        let (Some(from), Some(to)) = (before, after) else {
            return before.or(after).map_or(0.0, |key| key.value);
        };
        let alpha = ((self.position - from.time) / (to.time - from.time)).max(0.0);
        let alpha = match from.easing {
            Easing::Linear => alpha,
            Easing::Smooth => alpha * alpha * (3.0 - 2.0 * alpha),
            Easing::Step => 0.0,
        };
        Math::lerp(from.value, to.value, alpha)
    }

    fn play_in(runtime: &mut Runtime, this: Obj<Self>, is_reversed: bool) -> Result<()> {
        let timeline = runtime.get_mut(this)?;
        timeline.check_numbers()?;
        timeline.is_reversed = is_reversed;
        match timeline.order {
            Some(_) => Ok(()),
            None => runtime.add_to_root(this).and_then(|()| Self::schedule(runtime, this)),
        }
    }

    fn check_numbers(&self) -> Result<()> {
        let Self { play_rate, position, .. } = *self;
        if play_rate >= 0.0 && play_rate.is_finite() && position.is_finite() {
            return Ok(());
        }
        Err(out_of_range(format!(
            "a timeline cannot play from {position:?} at a rate of {play_rate:?}"
        )))
    }

    fn schedule(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let order = Schedule::next_frame(runtime, Action::Play(this))?;
        runtime.get_mut(this)?.order = Some(order);
        Ok(())
    }

    /// Asked once the level's actors and waits are gone, so a listener has outlived them.
    pub(crate) fn outlives_level(
        runtime: &mut Runtime,
        this: Obj<Self>,
        is_lasting: impl FnOnce(&mut Runtime, Obj) -> bool,
    ) -> bool {
        ["OnUpdate", "OnFinished"]
            .iter()
            .any(|it| runtime.is_bound(this, it).is_ok_and(|is_bound| is_bound))
            || is_lasting(runtime, this.untyped())
    }

    pub(crate) fn is_playing_for(runtime: &Runtime, this: Obj<Self>, order: u64) -> bool {
        runtime.is_valid(this) && runtime.get(this).is_ok_and(|it| it.order == Some(order))
    }

    /// Moves on, and says whether it has finished.
    fn step(&mut self, seconds: f64) -> bool {
        let length = self.length();
        let direction = if self.is_reversed { -1.0 } else { 1.0 };
        let position = self.position + direction * self.play_rate * seconds;
        let end = if self.is_reversed { 0.0 } else { length };
        let is_finished = !self.looping && (end - position) * direction <= MICROSECOND;
        self.position = if is_finished {
            end
        } else if self.looping && length > 0.0 {
            // A whole lap starts over, whichever way the frames' sum was rounded. Steps that are
            // too short to get past that margin are left alone, or they would stay in it.
            let wrapped = position.rem_euclid(length);
            let is_at_seam = length - wrapped <= MICROSECOND;
            if is_at_seam && self.play_rate * seconds > 2.0 * MICROSECOND { 0.0 } else { wrapped }
        } else {
            position.clamp(0.0, length)
        };
        is_finished
    }

    pub(crate) fn advance(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        // It may be stopped below, and then nothing else keeps it for its listeners.
        let _root = runtime.root(this)?;
        let seconds = World::of(runtime)?.clock.game.delta;
        if let Err(error) = runtime.get(this)?.check_numbers() {
            Self::stop(runtime, this)?;
            return runtime.report::<()>(Err(error)).map(drop);
        }
        if seconds == 0.0 {
            return Self::schedule(runtime, this);
        }
        let is_finished = runtime.get_mut(this)?.step(seconds);
        if is_finished {
            Self::stop(runtime, this)?
        } else {
            Self::schedule(runtime, this)?
        }
        let value = Self::get_value(runtime, this)?;
        raise(runtime, this, |this, runtime| this.broadcast_on_update(runtime, value))?;
        if is_finished {
            raise(runtime, this, TimelineEvents::broadcast_on_finished)?;
        }
        Ok(())
    }
}
