//! `AIController`, and the moves that it makes a frame at a time.

use bpvm::glam::DVec3;
use bpvm::{Latent, Obj, Result, Runtime, UClass, ufunctions};

use super::actor::Actor;
use super::clock::MICROSECOND;
use super::pawn::{Controller, Pawn};
use super::schedule::{Action, Schedule};
use super::world::{World, out_of_range};

/// A controller that scripts steer.
#[derive(UClass, Default)]
#[repr(C)]
pub struct AIController {
    /// Its parent class.
    #[uparent]
    pub base: Controller,
    /// The latest `MoveTo`. Any other gives up at its next step.
    moving: Option<Latent<bool>>,
}

#[ufunctions]
impl AIController {
    /// Moves its pawn in a straight line, and gives true on arrival. It gives false if it has no
    /// pawn or loses it, or after `StopMovement` or another `MoveTo`.
    #[ufunction]
    fn move_to(
        runtime: &mut Runtime,
        this: Obj<Self>,
        goal: DVec3,
        speed: f64,
        wait: Latent<bool>,
    ) -> Result<()> {
        if !(goal.is_finite() && speed > 0.0) {
            return Err(out_of_range(format!("cannot move to {goal} at a speed of {speed:?}")));
        }
        runtime.get_mut(this)?.moving = Some(wait);
        let pawn = Controller::get_pawn(runtime, this.upcast())?;
        let movement = Move { controller: this, pawn, goal, speed, wait };
        Schedule::next_frame(runtime, Action::Move(Box::new(movement))).map(drop)
    }

    /// Ends the move that is under way.
    #[ufunction]
    fn stop_movement(&mut self) {
        self.moving = None;
    }
}

pub(super) struct Move {
    controller: Obj<AIController>,
    pawn: Option<Obj<Pawn>>,
    goal: DVec3,
    speed: f64,
    pub wait: Latent<bool>,
}

impl Move {
    pub fn advance(self: Box<Self>, runtime: &mut Runtime) -> Result<()> {
        let is_wanted = runtime.get(self.controller)?.moving == Some(self.wait)
            && Controller::get_pawn(runtime, self.controller.upcast())? == self.pawn;
        let Some(pawn) = self.pawn.filter(|_| is_wanted) else {
            return self.wait.complete(runtime, false).map(drop);
        };
        let seconds = World::of(runtime)?.clock.game.delta;
        let location = &mut runtime.get_mut(pawn.upcast::<Actor>())?.location;
        let (way, step) = (self.goal - *location, self.speed * seconds);
        // Also for a pawn that is nowhere, at NaN, and would never get any closer.
        let is_far = way.length() > self.speed * (seconds + MICROSECOND) && way.is_finite();
        if seconds > 0.0 && !is_far {
            *location = self.goal;
            return self.wait.complete(runtime, true).map(drop);
        }
        if seconds > 0.0 {
            *location += way * (step / way.length());
        }
        Schedule::next_frame(runtime, Action::Move(self)).map(drop)
    }
}
