//! The time as scripts see it, and waiting for it.
//!
//! `Delay` and its kin are ordinary latent natives, which put their tokens into the schedule.

use bpvm::__private::LentDelegate;
use bpvm::{Latent, Result, Runtime, Stored, ufunctions};

use super::schedule::{Action, Schedule};
use super::timer::Timer;
use crate::gameplay::objects::out_of_range;
use crate::gameplay::world::World;

pub fn check_seconds(seconds: f64) -> Result<f64> {
    if seconds.is_nan() { Err(out_of_range("a time cannot be NaN")) } else { Ok(seconds) }
}

/// One `WaitUntil`. Its wait keeps the predicate.
#[derive(Stored)]
pub struct Watch {
    deadline: f64,
    pub wait: Latent<bool>,
}

impl Watch {
    pub fn check(self: Box<Self>, runtime: &mut Runtime) -> Result<()> {
        let has_timed_out = World::of(runtime)?.clock.game.has_reached(self.deadline);
        match self.wait.ask_predicate(runtime) {
            Ok(false) if !has_timed_out => {
                Schedule::next_frame(runtime, Action::Watch(self)).map(drop)
            }
            Ok(is_true) => self.wait.complete(runtime, is_true).map(drop),
            Err(error) => self.wait.fail(runtime, error).map(drop),
        }
    }
}

pub struct Time;

#[ufunctions(library)]
impl Time {
    /// The seconds of game time so far. It stands still while the game is paused.
    #[ufunction(pure)]
    fn game_time(runtime: &mut Runtime) -> Result<f64> {
        Ok(World::of(runtime)?.clock.game.now)
    }

    /// The seconds so far, whatever the pause and the time scale.
    #[ufunction(pure)]
    fn unscaled_time(runtime: &mut Runtime) -> Result<f64> {
        Ok(World::of(runtime)?.clock.unscaled.now)
    }

    /// The game time that this frame takes.
    #[ufunction(pure)]
    fn delta_seconds(runtime: &mut Runtime) -> Result<f64> {
        Ok(World::of(runtime)?.clock.game.delta)
    }

    /// The frames so far, this one included.
    #[ufunction(pure)]
    fn frame_count(runtime: &mut Runtime) -> Result<u64> {
        Ok(World::of(runtime)?.clock.frame)
    }

    /// Waits for this long, and at least until the next frame.
    #[ufunction]
    fn delay(
        runtime: &mut Runtime,
        seconds: f64,
        #[uparam(default = false)] unscaled: bool,
        wait: Latent,
    ) -> Result<()> {
        Schedule::add(runtime, check_seconds(seconds)?, unscaled, Action::Wake(wait)).map(drop)
    }

    /// Waits until the next frame, paused or not.
    #[ufunction]
    fn next_frame(runtime: &mut Runtime, wait: Latent) -> Result<()> {
        Schedule::next_frame(runtime, Action::Wake(wait)).map(drop)
    }

    /// Asks the predicate once a frame, from the next on. Gives false if the time runs out first.
    #[ufunction]
    fn wait_until(
        runtime: &mut Runtime,
        _predicate: &LentDelegate<(), bool>,
        #[uparam(default = f64::INFINITY)] timeout: f64,
        wait: Latent<bool>,
    ) -> Result<()> {
        let deadline = World::of(runtime)?.clock.game.now + check_seconds(timeout)?;
        let watch = Box::new(Watch { deadline, wait });
        Schedule::next_frame(runtime, Action::Watch(watch)).map(drop)
    }

    /// Calls a function after this much game time, once or again and again. The timer ends with
    /// the function's object.
    #[ufunction(meta(Caller = "checked"))]
    fn set_timer(
        runtime: &mut Runtime,
        function: &LentDelegate<()>,
        seconds: f64,
        #[uparam(default = false)] looping: bool,
    ) -> Result<Timer> {
        Timer::set(runtime, function, seconds, looping)
    }

    /// Stops game time and ticks from the next frame on, or lets them go on.
    #[ufunction]
    pub fn set_paused(runtime: &mut Runtime, paused: bool) -> Result<()> {
        World::of(runtime)?.clock.is_paused = paused;
        Ok(())
    }

    /// What `SetPaused` was last given.
    #[ufunction(pure)]
    fn is_paused(runtime: &mut Runtime) -> Result<bool> {
        Ok(World::of(runtime)?.clock.is_paused)
    }

    /// Sets how fast game time runs from the next frame on: 0.5 is slow motion.
    #[ufunction]
    pub fn set_time_scale(runtime: &mut Runtime, scale: f64) -> Result<()> {
        if !(scale >= 0.0 && scale.is_finite()) {
            return Err(out_of_range(format!("time cannot be scaled by {scale:?}")));
        }
        World::of(runtime)?.clock.scale = scale;
        Ok(())
    }

    /// What `SetTimeScale` was last given.
    #[ufunction(pure)]
    fn get_time_scale(runtime: &mut Runtime) -> Result<f64> {
        Ok(World::of(runtime)?.clock.scale)
    }

    /// Ends the game. The code that is running goes on to its end or its next wait.
    #[ufunction]
    fn quit(runtime: &mut Runtime) -> Result<()> {
        let world = World::of(runtime)?;
        world.has_quit = true;
        world.schedule.end_run();
        Ok(())
    }
}
