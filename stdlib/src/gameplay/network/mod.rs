//! The framework's side of multiplayer: what scripts ask about the network, `Notify`, and what `bpvm-net` needs of the world.
//!
//! All of it works with no network, which is a server that has no clients.

pub mod bridge;
pub mod library;
pub mod notify;
