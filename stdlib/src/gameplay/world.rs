//! The framework's state in one VM, and small things that all of its parts need.

use bpvm::{
    Class, Error, ErrorKind, FaultKind, Handle, NativeClass, Obj, Result, Runtime, Stored, Task,
    UClass,
};

use super::attachments::KnownSpaces;
use super::clock::Clock;
use super::frame::Frame;
use super::game_instance::GameInstance;
use super::game_mode::GameMode;
use super::level::Levels;
use super::players::Players;
use super::roster::Roster;
use super::save_game::SaveStore;
use super::schedule::Schedule;
use super::ticking::TickEvents;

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

pub fn out_of_range(message: impl Into<String>) -> Error {
    Error::new(FaultKind::OutOfRange, message)
}

pub fn refused(message: impl Into<String>) -> Error {
    Error::new(FaultKind::Native, message)
}

/// For what would outlive an object that is gone. `action` completes "cannot…".
pub fn require_valid(runtime: &Runtime, object: impl Handle, action: &str) -> Result<()> {
    if runtime.is_valid(object) { Ok(()) } else { Err(destroyed(runtime, object, action)) }
}

pub fn destroyed(runtime: &Runtime, object: impl Handle, action: &str) -> Error {
    let message = |name| format!("cannot {action} {name}, which has been destroyed");
    runtime
        .name_of(object)
        .map_or_else(|error| error, |name| Error::new(FaultKind::Destroyed, message(name)))
}

/// For an object in a weak list, which an earlier event may have ended.
pub fn destroy_if_valid(runtime: &mut Runtime, object: impl Handle) -> Result<()> {
    if runtime.is_valid(object) { runtime.destroy(object) } else { Ok(()) }
}

pub fn valid<T>(runtime: &Runtime, object: Option<Obj<T>>) -> Option<Obj<T>> {
    object.filter(|object| runtime.is_valid(*object))
}

/// Raises an event, unless its object has been destroyed, and reports any fault in it.
#[inline(always)]
pub fn raise<T, R>(
    runtime: &mut Runtime,
    object: Obj<T>,
    event: impl FnOnce(Obj<T>, &mut Runtime) -> Result<R>,
) -> Result<Option<R>> {
    if !runtime.is_valid(object) {
        return Ok(None);
    }
    let outcome = event(object, runtime);
    runtime.report(outcome)
}

/// The class that a property names, or else the framework's own.
pub fn class_or_base<T: NativeClass>(runtime: &Runtime, class: Option<Class<T>>) -> Result<Class> {
    class.map_or_else(|| Ok(runtime.native_class::<T>()?.handle()), |class| Ok(class.untyped()))
}

/// The object, if it is valid and of the class that a script has asked for, if any.
pub fn if_of_class<T>(
    runtime: &Runtime,
    object: Option<Obj<T>>,
    class: Option<Class<T>>,
) -> Result<Option<Obj<T>>> {
    match (valid(runtime, object), class) {
        (Some(found), Some(class)) if !runtime.class_of(found)?.is_a(&runtime.class(class)?) => {
            Ok(None)
        }
        (found, _) => Ok(found),
    }
}

/// The object itself or the nearest that it is a part of, if one is a `T`.
pub fn enclosing<T: NativeClass>(runtime: &mut Runtime, object: Obj) -> Result<Option<Obj<T>>> {
    let mut next = Some(object);
    while let Some(object) = next {
        if let Some(found) = runtime.try_cast(object) {
            return Ok(Some(found));
        }
        next = runtime.outer_of(object)?;
    }
    Ok(None)
}
