//! Time and the gameplay framework.
//!
//! Any event may spawn, destroy or change the level, so nothing here holds a borrow across a
//! call, and each step looks again at what is still valid. Lists of actors are weak, and drop
//! the destroyed as they come to them: destroying an actor costs no search.

mod actor;
mod ai_controller;
mod attachments;
mod calendar;
mod child_actor;
mod clock;
mod component;
mod frame;
mod game_instance;
mod game_mode;
mod host;
mod input;
mod input_listeners;
mod level;
mod pawn;
mod players;
mod reload;
mod roster;
mod save_game;
mod scene;
mod schedule;
mod ticking;
mod time;
mod timeline;
mod timer;
mod weak_list;
mod world;

pub use host::start_as_main;
pub use reload::after_reload;
pub use save_game::{MemoryStore, SaveStore, check_quota};

/// What `bpvm::gameplay` re-exports.
pub mod public {
    pub use super::actor::{Actor, ActorEvents};
    pub use super::ai_controller::AIController;
    pub use super::child_actor::ChildActorComponent;
    pub use super::component::{ActorComponent, ActorComponentEvents};
    pub use super::game_instance::GameInstance;
    pub use super::game_mode::{GameMode, GameModeEvents, GameState, GameStateEvents, MatchState};
    pub use super::host::Gameplay;
    pub use super::input::InputEvent;
    pub use super::level::LevelScript;
    pub use super::pawn::{Controller, ControllerEvents, Pawn, PawnEvents};
    pub use super::players::{PlayerController, PlayerStart, PlayerState};
    pub use super::save_game::SaveGame;
    pub use super::scene::{AttachRule, SceneComponent};
    pub use super::timeline::{Easing, Timeline, TimelineEvents, TimelineKey};
    pub use super::timer::Timer;
}

/// Time, actors, and the rest of the framework.
pub fn module() -> bpvm::Module {
    use public::*;
    bpvm::Module::new()
        .register::<world::World>()
        .register::<time::Time>()
        .register::<timer::Alarm>()
        .register::<Timer>()
        .register::<Timeline>()
        .register::<Actor>()
        .register::<ActorComponent>()
        .register::<SceneComponent>()
        .register::<ChildActorComponent>()
        .register::<input::InputBinding>()
        .register::<Pawn>()
        .register::<Controller>()
        .register::<AIController>()
        .register::<PlayerController>()
        .register::<PlayerState>()
        .register::<PlayerStart>()
        .register::<GameMode>()
        .register::<GameState>()
        .register::<LevelScript>()
        .register::<GameInstance>()
        .register::<SaveGame>()
}

/// Makes the world, so that the first frame or spawn does not have to.
pub fn create_world(
    runtime: &mut bpvm::Runtime,
    store: Option<Box<dyn SaveStore>>,
) -> bpvm::Result<()> {
    world::World::of(runtime).map(|world| world.store = store)
}
