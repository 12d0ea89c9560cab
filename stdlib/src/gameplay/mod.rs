//! Time and the gameplay framework.
//!
//! Any event may spawn, destroy or change the level, so nothing here holds a borrow across a
//! call, and each step looks again at what is still valid. Lists of actors are weak, and drop
//! the destroyed as they come to them: destroying an actor costs no search.
//!
//! The folders build on each other in the order `time`, `actors`, `players`, `levels`, `saves`, `network`, and
//! keep their state in `world` and `role`. On top are `frame`, `reload`, and `host`, the API for Rust. The few
//! imports against that order are listed, with their reasons, in `stdlib/tests/layers.rs`.

mod actors;
mod frame;
mod host;
mod levels;
mod network;
mod objects;
mod players;
mod reload;
mod role;
mod saves;
mod time;
mod world;

pub use host::start_as_main;
pub use network::bridge;
pub use players::seats::RecordedInput;
pub use reload::{after_reload, before_restore};
pub use saves::save_game::{MemoryStore, SaveStore, check_quota};

/// What `bpvm::gameplay` re-exports.
pub mod public {
    pub use super::actors::actor::{Actor, ActorEvents};
    pub use super::actors::child_actor::ChildActorComponent;
    pub use super::actors::component::{ActorComponent, ActorComponentEvents};
    pub use super::actors::scene::{AttachRule, SceneComponent};
    pub use super::host::Gameplay;
    pub use super::levels::game_instance::GameInstance;
    pub use super::levels::level::LevelScript;
    pub use super::levels::streaming::LevelStreamingVolume;
    pub use super::levels::subsystem::Subsystem;
    pub use super::levels::world_settings::WorldSettings;
    pub use super::network::library::ActorNetworkEvents;
    pub use super::players::ai_controller::AIController;
    pub use super::players::game_mode::{
        GameMode, GameModeEvents, GameState, GameStateEvents, MatchState,
    };
    pub use super::players::input::InputEvent;
    pub use super::players::pawn::{Controller, ControllerEvents, Pawn, PawnEvents};
    pub use super::players::seats::{PlayerController, PlayerStart, PlayerState};
    pub use super::saves::save_game::SaveGame;
    pub use super::time::timeline::{Easing, Timeline, TimelineEvents, TimelineKey};
    pub use super::time::timer::Timer;
}

/// Time, actors, and the rest of the framework.
pub fn module() -> bpvm::Module {
    use public::*;
    bpvm::Module::new()
        .register::<world::World>()
        .register::<time::library::Time>()
        .register::<time::timer::Alarm>()
        .register::<Timer>()
        .register::<Timeline>()
        .register::<Actor>()
        .register::<ActorComponent>()
        .register::<SceneComponent>()
        .register::<ChildActorComponent>()
        .register::<players::input::InputBinding>()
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
        .register::<Subsystem>()
        .register::<levels::subsystem::Subsystems>()
        .register::<WorldSettings>()
        .register::<LevelStreamingVolume>()
        .register::<levels::streaming::Streaming>()
        .register::<saves::properties::Properties>()
        .register::<actors::settings::AssignedSettings>()
        .register::<network::library::Network>()
}

/// Makes the world, so that the first frame or spawn does not have to.
pub fn create_world(
    runtime: &mut bpvm::Runtime,
    store: Option<Box<dyn SaveStore>>,
) -> bpvm::Result<()> {
    world::World::of(runtime)?.store = store;
    Ok(())
}
