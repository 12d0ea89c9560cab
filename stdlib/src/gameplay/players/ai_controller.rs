//! `AIController`, and the moves that it makes a frame at a time.
//!
//! A move is an entry in the schedule and not a `Tick`, so a controller that stands still costs
//! nothing.

use bpvm::glam::DVec3;
use bpvm::{Latent, Obj, Result, Runtime, Stored, UClass, ufunctions};

use super::pawn::{Controller, Pawn};
use crate::gameplay::actors::actor::Actor;
use crate::gameplay::objects::out_of_range;
use crate::gameplay::time::clock::MICROSECOND;
use crate::gameplay::time::schedule::{Action, Schedule};
use crate::gameplay::world::World;

/// A controller that scripts steer.
#[derive(UClass, Default)]
#[repr(C)]
#[ustate(stored)]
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
        if !goal.is_finite() {
            return Err(out_of_range(format!("cannot move to {goal}")));
        }
        Move::begin(runtime, this, Goal::Point(goal), speed, wait)
    }

    /// As `MoveTo`, but follows an actor until it is within a distance, or is destroyed.
    #[ufunction]
    fn move_to_actor(
        runtime: &mut Runtime,
        this: Obj<Self>,
        goal: Obj<Actor>,
        speed: f64,
        #[uparam(default = 0.0)] within: f64,
        wait: Latent<bool>,
    ) -> Result<()> {
        Move::begin(runtime, this, Goal::Actor(goal, within.max(0.0)), speed, wait)
    }

    /// Ends the move that is under way.
    #[ufunction]
    fn stop_movement(&mut self) {
        self.moving = None;
    }
}

#[derive(Stored)]
enum Goal {
    Point(DVec3),
    /// With how near is near enough.
    Actor(Obj<Actor>, f64),
}

#[derive(Stored)]
pub(crate) struct Move {
    controller: Obj<AIController>,
    pawn: Option<Obj<Pawn>>,
    goal: Goal,
    speed: f64,
    pub wait: Latent<bool>,
}

impl Move {
    fn begin(
        runtime: &mut Runtime,
        controller: Obj<AIController>,
        goal: Goal,
        speed: f64,
        wait: Latent<bool>,
    ) -> Result<()> {
        if speed <= 0.0 || speed.is_nan() {
            return Err(out_of_range(format!("cannot move at a speed of {speed:?}")));
        }
        runtime.get_mut(controller)?.moving = Some(wait);
        let pawn = Controller::get_pawn(runtime, controller.upcast())?;
        let movement = Self { controller, pawn, goal, speed, wait };
        Schedule::next_frame(runtime, Action::Move(Box::new(movement))).map(drop)
    }

    pub fn advance(self: Box<Self>, runtime: &mut Runtime) -> Result<()> {
        match self.step(runtime)? {
            Some(has_arrived) => self.wait.complete(runtime, has_arrived).map(drop),
            None => Schedule::next_frame(runtime, Action::Move(self)).map(drop),
        }
    }

    /// Gives the result, once there is one.
    fn step(&self, runtime: &mut Runtime) -> Result<Option<bool>> {
        let is_wanted = runtime.get(self.controller)?.moving == Some(self.wait)
            && Controller::get_pawn(runtime, self.controller.upcast())? == self.pawn;
        let Some(pawn) = self.pawn.filter(|_| is_wanted) else { return Ok(Some(false)) };
        let (goal, within) = match self.goal {
            Goal::Point(point) => (point, 0.0),
            Goal::Actor(actor, within) if runtime.is_valid(actor) => {
                (runtime.get(actor)?.location, within)
            }
            Goal::Actor(..) => return Ok(Some(false)),
        };
        let seconds = World::of(runtime)?.clock.game.delta;
        let location = &mut runtime.get_mut(pawn)?.base.location;
        let way = goal - *location;
        let distance = location.distance(goal);
        Ok(match distance - within {
            _ if seconds == 0.0 => None,
            // It would never get any closer.
            _ if !distance.is_finite() => Some(false),
            left if left <= 0.0 => Some(true),
            left if left <= self.speed * (seconds + MICROSECOND) => {
                *location = goal - way * (within / distance);
                Some(true)
            }
            _ => {
                *location += way * (self.speed * seconds / distance);
                None
            }
        })
    }
}
