//! The host's face of the VM: the methods of `Runtime`, the `Engine` that owns one, and the
//! reflection handles.
//!
//! This layer turns handles and names into what `exec` works on. It has no `unsafe` code, so
//! nothing that a host passes to it can do worse than give an error.

mod calls;
mod console;
#[cfg(feature = "serde")]
mod data;
mod debugging;
mod declared;
mod dispatchers;
mod engine;
mod evaluate;
mod import;
mod network;
mod objects;
mod paths;
mod properties;
mod reflect;
mod runtime;
mod saves;
mod tasks;

pub use debugging::{CallId, CallInfo, Progress};
pub use dispatchers::Binding;
pub use engine::Engine;
pub use objects::{ClassSelector, CreateOptions};
pub use paths::{PropertyPath, TypedProperty};
pub use reflect::{FProperty, TypeKind, UClass, UEnum, UEnumEntry, UStruct, UType};
