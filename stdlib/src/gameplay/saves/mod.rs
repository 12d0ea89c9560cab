//! Save games as scripts see them, and the stores that keep their slots.
//!
//! The format is the VM's. This only decides where the bytes go, and how many.

pub mod properties;
pub mod save_game;
