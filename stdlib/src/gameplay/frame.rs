//! Runs one frame, phase by phase.
//!
//! A host may call the phases one at a time, with work of its own between them. So the world
//! remembers which is next, and refuses any other.

use bpvm::{Error, ErrorKind, Result, Runtime, Stored};

use super::actors::child_actor::ChildActorComponent;
use super::actors::roster::Roster;
use super::actors::ticking::Tickers;
use super::levels::level::Levels;
use super::levels::streaming::Streaming;
use super::network::notify;
use super::players::game_mode::GameMode;
use super::players::input;
use super::role::Side;
use super::time::schedule::Schedule;
use super::world::World;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Stored)]
pub enum Phase {
    #[default]
    Begin,
    Input,
    Actors,
    Timers,
    End,
}

impl Phase {
    /// The host's method for it, and the phase that follows.
    fn describe(self) -> (&'static str, Self) {
        match self {
            Self::Begin => ("begin_frame", Self::Input),
            Self::Input => ("deliver_input", Self::Actors),
            Self::Actors => ("tick_actors", Self::Timers),
            Self::Timers => ("run_timers", Self::End),
            Self::End => ("end_frame", Self::Begin),
        }
    }
}

#[derive(Default, Stored)]
pub struct Frame {
    next: Phase,
    is_in_phase: bool,
}

impl Frame {
    pub fn is_under_way(&self) -> bool {
        self.is_in_phase || self.next != Phase::Begin
    }

    fn enter(&mut self, phase: Phase) -> Result<()> {
        let (called, _) = phase.describe();
        let (expected, _) = self.next.describe();
        let problem = if self.is_in_phase {
            "a frame cannot be run from inside a frame".to_owned()
        } else if phase != self.next {
            format!("`{called}` is out of turn: `{expected}` is next")
        } else {
            self.is_in_phase = true;
            return Ok(());
        };
        Err(Error::new(ErrorKind::WrongOrder, problem))
    }
}

/// Runs a phase in its turn. An error ends the frame, so that the host can begin the next. Only the first takes any time.
fn run_phase(
    runtime: &mut Runtime,
    phase: Phase,
    delta_seconds: f64,
    work: impl FnOnce(&mut Runtime) -> Result<()>,
) -> Result<()> {
    World::of(runtime)?.frame.enter(phase)?;
    let outcome = runtime.as_one_call(|runtime| {
        let mut outcome = if World::is_over(runtime)? { Ok(()) } else { work(runtime) };
        // The network goes on in a game that is over, to take its leave.
        if let (Ok(()), Some(driver)) = (&outcome, World::seen_by(runtime)?.role.driver) {
            outcome = match phase {
                Phase::Begin => (driver.receive)(runtime, delta_seconds),
                Phase::End => (driver.send)(runtime),
                _ => Ok(()),
            };
        }
        runtime.hold_destroyed(outcome.is_ok() && phase != Phase::End);
        outcome
    });
    let next = if outcome.is_ok() { phase.describe().1 } else { Phase::Begin };
    let world = World::of(runtime)?;
    world.frame = Frame { next, is_in_phase: false };
    // A server has to send the last values of what is destroyed between frames too.
    let holds = next != Phase::Begin || world.role.side == Side::Server;
    runtime.hold_destroyed(holds);
    outcome
}

pub fn begin(runtime: &mut Runtime, delta_seconds: f64) -> Result<()> {
    // Asked first, so that a bad time changes nothing.
    World::of(runtime)?.clock.after(delta_seconds)?;
    run_phase(runtime, Phase::Begin, delta_seconds, |runtime| {
        // What happened between frames belongs to the end of the last.
        runtime.resume_postponed()?;
        Roster::destroy_leftovers(runtime)?;
        Levels::change_if_asked(runtime)?;
        let world = World::of(runtime)?;
        world.clock = world.clock.after(delta_seconds)?;
        world.schedule.begin_frame();
        world.roster.tickers.begin_frame();
        Ok(())
    })
}

pub fn deliver_input(runtime: &mut Runtime) -> Result<()> {
    run_phase(runtime, Phase::Input, 0.0, input::deliver)
}

pub fn tick_actors(runtime: &mut Runtime) -> Result<()> {
    run_phase(runtime, Phase::Actors, 0.0, |runtime| {
        Tickers::tick(runtime)?;
        GameMode::advance_match(runtime)
    })
}

pub fn run_timers(runtime: &mut Runtime) -> Result<()> {
    run_phase(runtime, Phase::Timers, 0.0, Schedule::run_due)
}

pub fn end(runtime: &mut Runtime) -> Result<()> {
    run_phase(runtime, Phase::End, 0.0, |runtime| {
        notify::notify_changes(runtime)?;
        Levels::change_if_asked(runtime)?;
        ChildActorComponent::move_followers(runtime)?;
        Streaming::update(runtime)?;
        runtime.collect_garbage_slice();
        Ok(())
    })
}

/// Whether frames can run no script until the host does something.
pub fn is_idle(runtime: &mut Runtime) -> Result<bool> {
    let has_work = Schedule::has_work(runtime)?
        || Tickers::has_work(runtime)?
        || input::has_work(runtime)?
        || GameMode::has_work(runtime)?
        || Streaming::has_work(runtime)?
        || World::of(runtime)?.levels.is_change_asked()
        || runtime.has_postponed()
        || World::of(runtime)?.role.driver.is_some()
        || notify::has_work(runtime)?;
    Ok(!has_work || World::is_over(runtime)?)
}
