//! A Bevy plugin for [`bpvm`]: typed gameplay scripts, which are reloaded with their objects and their waits.
//!
//! Add a [`ScriptPlugin`], and give entities a [`Script`]. Systems call scripts through [`Scripts`], and natives borrow the `World` as a `#[context]`.
#![warn(missing_docs)]

mod assets;
mod bound;
mod calls;
mod changes;
mod entity;
mod expose;
mod foreign;
mod frame;
mod input;
mod links;
mod plugin;
mod reflect;
mod stretch;
mod transforms;

pub use assets::ScriptSource;
pub use bpvm;
pub use calls::{Scripts, WorldScripts};
pub use entity::EntityActor;
pub use frame::{ScriptError, ScriptsLoaded};
pub use input::{Control, InputMap};
pub use links::{Script, ScriptActor};
pub use plugin::{ScriptPlugin, ScriptSystems};

/// The Rust examples in the manual run as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/bevy.md")]
struct Manual;
