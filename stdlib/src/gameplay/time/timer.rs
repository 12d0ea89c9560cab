//! Timers, which call a function after some game time.
//!
//! The `Timer` that scripts hold is only a handle. The state is a hidden object, whose dispatcher
//! holds the function, so that snapshots and reloads treat it as any other binding.

use bpvm::__private::LentDelegate;
use bpvm::{Obj, Result, Runtime, Stored, UClass, UStruct, ufunctions};

use super::clock::MICROSECOND;
use super::library::check_seconds;
use super::schedule::{Action, Entry, Schedule};
use crate::gameplay::objects::out_of_range;
use crate::gameplay::world::{Main, World};

/// A timer's state. It is in the root set while it counts down.
#[derive(UClass, Default)]
#[uclass(hidden)]
#[ustate(stored)]
pub struct Alarm {
    /// Its function's object.
    owner: Option<Obj>,
    seconds: f64,
    is_looping: bool,
    /// Whether it was set on a global function while `Main` ran.
    is_mains: bool,
    countdown: Option<Countdown>,
    /// The mod that has set it, and pays for it.
    set_by: Option<String>,
}

#[derive(Clone, Copy, Stored)]
struct Countdown {
    /// That of its entry in the schedule. Any other entry for it has been cancelled.
    order: u64,
    started: f64,
    /// Which firing is next, from 1. Each is timed from the start, so that a loop does not drift.
    round: f64,
}

#[ufunctions]
impl Alarm {
    /// Its one listener is the timer's function.
    #[ufunction(dispatcher, hidden)]
    fn on_due();

    fn due(&self) -> Option<f64> {
        self.countdown.map(|it| it.started + it.round * self.seconds)
    }

    fn owner(runtime: &Runtime, this: Obj<Self>) -> Option<Obj> {
        runtime.get(this).ok()?.owner
    }

    fn countdown(runtime: &Runtime, this: Obj<Self>) -> Option<Countdown> {
        let has_owner = Self::owner(runtime, this).is_none_or(|owner| runtime.is_valid(owner));
        runtime.get(this).ok()?.countdown.filter(|_| has_owner)
    }

    /// Whether it still counts down to this entry.
    pub fn is_set_for(runtime: &Runtime, this: Obj<Self>, order: u64) -> bool {
        Self::countdown(runtime, this).is_some_and(|countdown| countdown.order == order)
    }

    pub fn stop_if_orphaned(runtime: &mut Runtime, this: Obj<Self>) {
        if Self::countdown(runtime, this).is_none() {
            Self::stop(runtime, this);
        }
    }

    pub fn stop(runtime: &mut Runtime, this: Obj<Self>) {
        runtime.remove_from_root(this);
        if let Ok(alarm) = runtime.get_mut(this) {
            alarm.countdown = None;
        }
    }

    /// `is_lasting` says whether an object outlives the level.
    pub fn outlives_level(
        runtime: &mut Runtime,
        this: Obj<Self>,
        is_lasting: impl FnOnce(&mut Runtime, Obj) -> bool,
    ) -> bool {
        match Self::owner(runtime, this) {
            Some(owner) => is_lasting(runtime, owner),
            None => {
                runtime.get(this).is_ok_and(|alarm| alarm.is_mains)
                    && World::is_over(runtime).is_ok_and(|is_over| !is_over)
            }
        }
    }

    fn start(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let seconds = runtime.get(this)?.seconds;
        let started = World::of(runtime)?.clock.game.now;
        let order = Schedule::add(runtime, seconds, false, Action::Ring(this))?;
        runtime.get_mut(this)?.countdown = Some(Countdown { order, started, round: 1.0 });
        runtime.add_to_root(this)
    }

    pub fn ring(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let Some(name) = runtime.get(this)?.set_by.clone() else {
            return Self::fire(runtime, this);
        };
        if !runtime.for_mod(&name, |runtime| Self::fire(runtime, this))? {
            Self::stop(runtime, this);
        }
        Ok(())
    }

    fn fire(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        let time = World::of(runtime)?.clock.game;
        let alarm = runtime.get_mut(this)?;
        if let Some(countdown) = alarm.countdown.as_mut().filter(|_| alarm.is_looping) {
            // Firings from before this frame are left over from one that a limit fault cut short.
            // Making them up could cut every later frame short too.
            let missed = (time.now - time.delta - countdown.started) / alarm.seconds;
            countdown.round = countdown.round.max(missed.floor()) + 1.0;
            let due = countdown.started + countdown.round * alarm.seconds;
            let entry = Entry::new(due, countdown.order, Action::Ring(this));
            World::of(runtime)?.schedule.repeat(entry);
            // Its function may be gone, and so cost nothing.
            runtime.charge_steps(1)?;
        } else {
            Self::stop(runtime, this);
        }
        this.broadcast_on_due(runtime)
    }
}

/// What `SetTimer` gives. Copies of it are the same timer, and the default is never active.
#[derive(UStruct, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timer {
    #[uproperty(hidden)]
    alarm: Option<Obj<Alarm>>,
}

#[ufunctions(value)]
impl Timer {
    pub(crate) fn set(
        runtime: &mut Runtime,
        function: &LentDelegate<()>,
        seconds: f64,
        is_looping: bool,
    ) -> Result<Self> {
        let set_by = runtime.calling_mod();
        if check_seconds(seconds)? < MICROSECOND && is_looping {
            return Err(out_of_range(format!("a timer cannot loop every {seconds:?} seconds")));
        }
        let owner = function.object(runtime);
        let is_mains = match World::of(runtime)?.main {
            Main::NotCalled => false,
            Main::Starting => true,
            Main::Started(task) => owner.is_none() && runtime.resumed_task() == Some(task),
        };
        let alarm = runtime.create_native()?;
        let seconds = seconds.max(0.0);
        *runtime.get_mut(&alarm)? =
            Alarm { owner, seconds, is_looping, is_mains, countdown: None, set_by };
        function.bind_to(runtime, &alarm, "OnDue")?;
        Alarm::start(runtime, *alarm).map(|()| Self { alarm: Some(*alarm) })
    }

    /// Stops it.
    #[ufunction]
    pub fn cancel(self, runtime: &mut Runtime) {
        if let Some(alarm) = self.alarm {
            Alarm::stop(runtime, alarm);
        }
    }

    /// Starts its countdown afresh, also after it has fired or been cancelled.
    #[ufunction]
    pub fn reset(self, runtime: &mut Runtime) -> Result<()> {
        self.alarm.map_or(Ok(()), |alarm| Alarm::start(runtime, alarm))
    }

    /// Whether it is going to fire.
    #[ufunction(pure)]
    pub fn is_active(self, runtime: &Runtime) -> bool {
        self.alarm.is_some_and(|alarm| Alarm::countdown(runtime, alarm).is_some())
    }

    /// The game time until it next fires; 0 if it is not active.
    #[ufunction(pure)]
    pub fn remaining(self, runtime: &mut Runtime) -> Result<f64> {
        let now = World::of(runtime)?.clock.game.now;
        let alarm = self.alarm.filter(|_| self.is_active(runtime));
        let due = alarm.and_then(|alarm| runtime.get(alarm).ok()?.due());
        Ok(due.map_or(0.0, |due| (due - now).max(0.0)))
    }
}
