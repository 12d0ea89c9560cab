//! Gameplay scripting for Rust games, on the model of Unreal's reflection and Blueprint VM.
//!
//! A game reflects its types with [`UClass`](derive@UClass), [`ufunctions`] and their kin, builds
//! a [`Vm`], loads `.bp` scripts into it, and calls them through the [`Runtime`] that it derefs to.
//!
//! ```
//! use bpvm::{Vm, ufunction};
//!
//! #[ufunction(pure)]
//! fn armour(level: i32) -> f32 {
//!     level as f32 * 2.5
//! }
//!
//! let mut vm = Vm::builder().with_stdlib().register::<armour>().build()?;
//! vm.load_source("rules.bp", "function Damage(Hit: float) -> float { return Hit - Armour(4); }")?;
//!
//! let damage = vm.find_function("Damage")?.typed::<(f64,), f64>()?;
//! assert_eq!(damage.call(&mut vm, None, (25.0,))?, 15.0);
//! # Ok::<(), bpvm::Error>(())
//! ```
#![warn(missing_docs)]

#[doc(hidden)]
#[path = "tooling.rs"]
pub mod __tooling;
mod builder;
#[cfg(feature = "config")]
mod config;
mod console;
mod contents;
#[cfg(feature = "debug")]
mod debug;
mod declarations;
mod files;
mod lending;
mod load_error;
mod loads;
mod modding;
mod mods;
mod profiling;
mod reload;
mod state;
mod store;
mod vm;
#[cfg(feature = "watch")]
mod watch;
mod writing;

/// Time and the gameplay framework, for hosts: the [`Gameplay`] trait, and the classes that a
/// game's own may inherit from.
pub mod gameplay {
    pub use bpvm_stdlib::gameplay::public::*;
}

/// Multiplayer, for hosts: the [`Multiplayer`](net::Multiplayer) trait, and the transports.
#[cfg(feature = "net")]
pub mod net {
    pub use bpvm_net::*;
}

pub use bpvm_compiler::{Diagnostic, Severity, Source};
pub use bpvm_stdlib::RandomStream;
pub use bpvm_stdlib::gameplay::{MemoryStore, SaveStore};
pub use bpvm_vm::stable::*;
#[doc(hidden)]
pub use bpvm_vm::{__private, CollectorStress};
pub use builder::VmBuilder;
pub use console::{Answer, Console};
#[cfg(feature = "debug")]
pub use debug::Debugger;
pub use files::read_scripts;
#[doc(no_inline)]
pub use gameplay::{Actor, Gameplay};
pub use lending::Lending;
pub use load_error::LoadError;
pub use mods::{LeftOut, LoadedMods, Mod, ModState};
pub use reload::Reloaded;
pub use store::FolderStore;
pub use vm::Vm;
#[cfg(feature = "watch")]
pub use watch::Watcher;

/// The Rust examples in the manual run as tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;

    #[doc = include_str!("../docs/embedding.md")]
    struct Embedding;

    #[doc = include_str!("../docs/tutorial.md")]
    struct Tutorial;

    #[doc = include_str!("../docs/gameplay.md")]
    struct Gameplay;

    #[doc = include_str!("../docs/state.md")]
    struct State;

    #[doc = include_str!("../docs/mods.md")]
    struct Mods;

    #[cfg(feature = "debug")]
    #[doc = include_str!("../docs/debugging.md")]
    struct Debugging;

    #[cfg(feature = "udp")]
    #[doc = include_str!("../docs/multiplayer.md")]
    struct Multiplayer;

    #[cfg(all(feature = "config", feature = "serde"))]
    #[doc = include_str!("../docs/data.md")]
    struct Data;
}
