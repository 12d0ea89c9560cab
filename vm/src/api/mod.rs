//! The host's face of the VM. Nothing here lets safe code break memory safety.

mod bound;
mod broadcast;
mod calls;
mod console;
mod declared;
mod delegates;
mod dispatchers;
mod engine;
mod events;
mod import;
mod lending;
mod objects;
mod params;
mod paths;
mod process_event;
mod properties;
mod reflect;
mod runtime;
mod tasks;
mod typed;

pub use bound::{Batch, BoundFunction};
pub use dispatchers::Binding;
pub use engine::Engine;
pub(crate) use events::NativeMembers;
pub use events::{NativeDispatcher, NativeEvent};
pub use objects::{ClassSelector, CreateOptions};
pub use params::Params;
pub(crate) use params::Setting;
pub use paths::{PropertyPath, TypedProperty};
pub use reflect::{FProperty, TypeKind, UClass, UEnum, UEnumEntry, UFunction, UStruct, UType};
pub use runtime::Runtime;
pub use tasks::Task;
pub use typed::TypedFunction;
