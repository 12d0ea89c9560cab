//! `Gameplay`, the host's side of the framework.
//!
//! It is a trait on `Runtime`, because the VM knows nothing of time or actors, and so cannot have
//! these methods itself.

use bpvm::{Class, ClassSelector, CreateOptions, Error, ErrorKind, Obj, Result, Runtime, Task};

use super::actors::actor::Actor;
use super::actors::roster::Roster;
use super::frame;
use super::levels::game_instance::GameInstance;
use super::levels::level::{LevelScript, Levels};
use super::objects::valid;
use super::players::game_mode::{GameMode, GameState};
use super::players::input::InputEvent;
use super::players::seats::{PlayerController, Players};
use super::time::library::Time;
use super::world::{Main, World};

mod sealed {
    pub trait Sealed {}
    impl Sealed for bpvm::Runtime {}
}

/// Declares the trait and its one implementation together.
macro_rules! gameplay {
    ($($(#[$doc:meta])* fn $name:ident $parameters:tt -> $result:ty $body:block)*) => {
        /// Frames, actors, levels and players, on a [`Runtime`] and so on a `Vm`.
        ///
        /// A fault in an event that the framework raises goes to the VM's fault handler, and the
        /// work goes on. Only a limit fault, or a mistake in the call, is an error here.
        pub trait Gameplay: sealed::Sealed {
            $($(#[$doc])* fn $name $parameters -> $result;)*
        }

        impl Gameplay for Runtime {
            $(fn $name $parameters -> $result $body)*
        }
    };
}

gameplay! {
    /// Runs one whole frame, as one call with one budget of steps. A time that is negative or not
    /// finite is an error, and changes nothing. After a limit fault the rest of the frame is
    /// skipped, and the next can begin.
    fn tick(&mut self, delta_seconds: impl Into<f64>) -> Result<()> {
        self.as_one_call(|runtime| {
            frame::begin(runtime, delta_seconds.into())?;
            frame::deliver_input(runtime)?;
            frame::tick_actors(runtime)?;
            frame::run_timers(runtime)?;
            frame::end(runtime)
        })
    }

    /// The first of a frame's five phases: the frame count and the time advance. The phases go in
    /// order, and do what [`tick`](Self::tick) does, but each has its own budget of steps.
    fn begin_frame(&mut self, delta_seconds: impl Into<f64>) -> Result<()> {
        frame::begin(self, delta_seconds.into())
    }

    /// The second phase: input is delivered.
    fn deliver_input(&mut self) -> Result<()> {
        frame::deliver_input(self)
    }

    /// The third phase: actors and components tick, and the game mode is asked about the match.
    fn tick_actors(&mut self) -> Result<()> {
        frame::tick_actors(self)
    }

    /// The fourth phase: the waits and timers that are due run.
    fn run_timers(&mut self) -> Result<()> {
        frame::run_timers(self)
    }

    /// The last phase: the level changes if it has to, and the collector does a slice of work.
    fn end_frame(&mut self) -> Result<()> {
        frame::end(self)
    }

    /// Calls the global `Main`, up to its first wait. It outlasts levels, and its end quits the game.
    fn start_main(&mut self) -> Result<Task> {
        start_as_main(self, "Main")
    }

    /// What [`start_main`](Self::start_main) gave, also in a world that has been restored. `None`
    /// before that, and once a reload has cancelled it.
    fn main_task(&self) -> Result<Option<Task>> {
        Ok(if let Main::Started(task) = World::seen_by(self)?.main { Some(task) } else { None })
    }

    /// Whether a script has called `Quit`, or `Main` has ended. From then on frames do nothing.
    fn has_quit(&self) -> Result<bool> {
        World::seen_by(self).map(|world| world.has_quit || world.main.has_ended(self))
    }

    /// Whether frames would run no script, however many, unless the host does something first.
    fn is_idle(&mut self) -> Result<bool> {
        frame::is_idle(self)
    }

    /// The frames so far.
    fn frame_count(&self) -> Result<u64> {
        Ok(World::seen_by(self)?.clock.frame)
    }

    /// The seconds of game time so far.
    fn game_time(&self) -> Result<f64> {
        Ok(World::seen_by(self)?.clock.game.now)
    }

    /// Whether the game is paused.
    fn is_paused(&self) -> Result<bool> {
        Ok(World::seen_by(self)?.clock.is_paused)
    }

    /// Does what `SetPaused` does.
    fn set_paused(&mut self, is_paused: bool) -> Result<()> {
        Time::set_paused(self, is_paused)
    }

    /// Does what `SetTimeScale` does.
    fn set_time_scale(&mut self, scale: impl Into<f64>) -> Result<()> {
        Time::set_time_scale(self, scale.into())
    }

    /// Spawns an actor, as `spawn` does. The world keeps it alive until [`Runtime::destroy`].
    fn spawn(&mut self, class: impl ClassSelector) -> Result<Obj<Actor>> {
        Actor::spawn(self, class, |_, _| Ok(()))
    }

    /// Spawns an actor with a name, or with properties that its `Construct` will see.
    fn spawn_with(&mut self, class: impl ClassSelector, options: &CreateOptions) -> Result<Obj<Actor>> {
        self.create_unrooted(class, Some(options), |_, _| Ok(()))
    }

    /// The valid actors of a class or an interface, in spawn order.
    fn actors_of(&mut self, class: impl ClassSelector) -> Result<Vec<Obj<Actor>>> {
        Roster::actors_of(self, class.select(self)?)
    }

    /// Replaces the level: at once between frames, and otherwise at the frame's end.
    fn open_level(&mut self, level: impl ClassSelector) -> Result<()> {
        LevelScript::open_level(self, self.cast_class(level)?)?;
        match World::of(self)?.frame.is_under_way() {
            true => Ok(()),
            false => Levels::change_if_asked(self),
        }
    }

    /// Ends the level as a change does, and opens none. Dropping a VM runs no `EndPlay`; this does.
    fn close_level(&mut self) -> Result<()> {
        Levels::change(self, None)
    }

    /// The world's game mode.
    fn game_mode(&mut self) -> Result<Option<Obj<GameMode>>> {
        GameMode::get_game_mode(self, None)
    }

    /// The game mode's state.
    fn game_state(&mut self) -> Result<Option<Obj<GameState>>> {
        GameState::get_game_state(self, None)
    }

    /// The game instance, which is created when it is first asked for.
    fn game_instance(&mut self) -> Result<Obj<GameInstance>> {
        GameInstance::get_or_create(self, None)
    }

    /// Chooses the game instance's class, before there is one. That is needed only if several
    /// classes inherit from `GameInstance`, and not from each other.
    fn set_game_instance_class(&mut self, class: impl ClassSelector) -> Result<()> {
        let class: Class<GameInstance> = self.cast_class(class)?;
        let instance = World::of(self)?.instance;
        if valid(self, instance).is_some() {
            return Err(Error::new(ErrorKind::WrongOrder, "the game instance has been created already"));
        }
        World::of(self)?.instance_class = Some(class.untyped());
        Ok(())
    }

    /// Has a player join, and gives the player's index; `None` if the game mode refuses. The
    /// player stays through level changes.
    fn add_player(&mut self, name: &str) -> Result<Option<usize>> {
        Players::add(self, name)
    }

    /// Takes a player out of the game, with the controller, the state and the pawn.
    fn remove_player(&mut self, player: usize) -> Result<()> {
        Players::remove(self, player)
    }

    /// A player's controller in the current level.
    fn player_controller(&mut self, player: usize) -> Result<Option<Obj<PlayerController>>> {
        Players::controller(self, player)
    }

    /// Says that a player's action has begun. It is delivered with the next input.
    fn press_action(&mut self, player: usize, action: &str) -> Result<()> {
        Players::input(self, player)?.act(action.into(), InputEvent::Pressed)
    }

    /// Says that a player's action has ended.
    fn release_action(&mut self, player: usize, action: &str) -> Result<()> {
        Players::input(self, player)?.act(action.into(), InputEvent::Released)
    }

    /// Sets a player's axis. The value is delivered in each frame until the next is set.
    fn set_axis(&mut self, player: usize, axis: &str, value: impl Into<f64>) -> Result<()> {
        Players::input(self, player)?.set_axis(axis.into(), value.into())
    }
}

/// [`Gameplay::start_main`], for a global function of any name.
pub fn start_as_main(runtime: &mut Runtime, name: &str) -> Result<Task> {
    if World::seen_by(runtime)?.role.is_client() {
        return Err(Error::new(ErrorKind::WrongOrder, "only the server runs `Main`"));
    }
    let main = runtime.find_function(name)?;
    World::of(runtime)?.main = Main::Starting;
    let outcome = runtime.start(None, &main, &mut main.params());
    let world = World::of(runtime)?;
    world.main = Main::Started(outcome.clone().unwrap_or_default());
    world.schedule.end_run();
    outcome
}
