//! Actors and their components: how they begin, tick, attach to each other and end.
//!
//! The roster lists them weakly, and in the order in which they were spawned.

pub mod actor;
pub mod attachments;
pub mod child_actor;
pub mod component;
pub mod roster;
pub mod scene;
pub mod settings;
pub mod ticking;
pub mod weak_list;
