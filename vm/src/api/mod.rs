//! The host's face of the VM. Nothing here lets safe code break memory safety.
#![expect(unsafe_code, reason = "this is where checked handles become untagged slots")]

mod calls;
mod console;
mod declared;
mod dispatchers;
mod engine;
mod import;
mod objects;
mod params;
mod paths;
mod properties;
mod reflect;
mod runtime;
mod tasks;

pub(crate) use calls::Direction;
pub use calls::{TypedFunction, call_native_event};
pub use dispatchers::{Binding, broadcast_native};
pub use engine::Engine;
pub use objects::{ClassSelector, CreateOptions};
pub use params::Params;
pub use paths::{PropertyPath, TypedProperty};
pub use reflect::{FProperty, TypeKind, UClass, UEnum, UEnumEntry, UFunction, UStruct, UType};
pub use runtime::Runtime;
pub use tasks::Task;
