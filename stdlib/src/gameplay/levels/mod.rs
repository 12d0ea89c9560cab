//! Opening, streaming and closing levels, and the game instance, which outlasts them.
//!
//! A level ends things of every other folder, so it comes last.

pub mod game_instance;
pub mod level;
pub mod streaming;
pub mod subsystem;
pub mod world_settings;
