//! The host's face of the VM. Nothing here lets safe code break memory safety.

mod calls;
mod console;
mod declared;
mod dispatchers;
mod engine;
mod import;
mod objects;
mod paths;
mod properties;
mod reflect;
mod runtime;
mod saves;
mod tasks;

pub use dispatchers::Binding;
pub use engine::Engine;
pub use objects::{ClassSelector, CreateOptions};
pub use paths::{PropertyPath, TypedProperty};
pub use reflect::{FProperty, TypeKind, UClass, UEnum, UEnumEntry, UStruct, UType};
