//! Players with their input, the pawns and controllers that stand for them, and the game mode that lets them in.
//!
//! A player's seat outlasts the levels. The actors are made again in each one.

pub mod ai_controller;
pub mod game_mode;
pub mod input;
pub mod input_listeners;
pub mod ownership;
pub mod pawn;
pub mod seats;
