//! The framework's state in one VM.
//!
//! It is one hidden object, so that a snapshot holds it and one lookup reaches all of it. Each folder
//! owns some of its fields, which is why this file and the folders name each other.

use bpvm::{Class, Error, ErrorKind, Obj, Result, Runtime, Stored, Task, UClass};

use super::actors::attachments::KnownSpaces;
use super::actors::roster::Roster;
use super::actors::ticking::TickEvents;
use super::frame::Frame;
use super::levels::game_instance::GameInstance;
use super::levels::level::Levels;
use super::players::game_mode::GameMode;
use super::players::seats::Players;
use super::role::Role;
use super::saves::save_game::SaveStore;
use super::time::clock::Clock;
use super::time::schedule::Schedule;

#[derive(UClass, Default)]
#[uclass(hidden)]
#[ustate(stored)]
pub struct World {
    pub clock: Clock,
    pub schedule: Schedule,
    pub frame: Frame,
    pub roster: Roster,
    pub levels: Levels,
    pub players: Players,
    pub mode: Option<Obj<GameMode>>,
    pub instance: Option<Obj<GameInstance>>,
    pub instance_class: Option<Class>,
    pub main: Main,
    pub has_quit: bool,
    #[ustate(kept)]
    pub tick_events: Option<TickEvents>,
    #[ustate(kept)]
    pub store: Option<Box<dyn SaveStore>>,
    #[ustate(kept)]
    pub known_spaces: KnownSpaces,
    #[ustate(kept)]
    pub role: Role,
    #[ustate(kept)]
    pub notifier: Option<std::sync::Arc<bpvm::replication::Notifier>>,
}

/// How far the program's `Main` is.
#[derive(Clone, Copy, Default, PartialEq, Eq, Stored)]
pub enum Main {
    #[default]
    NotCalled,
    /// It has yet to reach its first wait.
    Starting,
    Started(Task),
}

impl World {
    #[inline(always)]
    pub fn of(runtime: &mut Runtime) -> Result<&mut Self> {
        #[cold]
        fn explain(error: Error) -> Error {
            match error.kind() {
                ErrorKind::NotFound => no_framework(),
                _ => error,
            }
        }
        runtime.singleton_mut().map_err(explain)
    }

    /// For what only reads.
    #[inline(always)]
    pub fn seen_by(runtime: &Runtime) -> Result<&Self> {
        runtime.get_singleton().ok_or_else(no_framework)
    }

    /// Whether `Quit` has been called or `Main` has ended. Frames then start nothing more.
    #[inline(always)]
    pub fn is_over(runtime: &mut Runtime) -> Result<bool> {
        let Self { main, has_quit, .. } = *Self::of(runtime)?;
        Ok(has_quit || main.has_ended(runtime))
    }
}

impl Main {
    #[inline(always)]
    pub fn has_ended(self, runtime: &Runtime) -> bool {
        matches!(self, Self::Started(task) if !task.is_running(runtime))
    }
}

#[cold]
fn no_framework() -> Error {
    Error::new(
        ErrorKind::NotFound,
        "this VM has no gameplay framework: build it with `with_stdlib`",
    )
}
