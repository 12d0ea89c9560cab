//! The core of bpvm: reflection, objects and the collector, `process_event`, bytecode with its
//! verifier, and the interpreter. It knows no syntax, no Cranelift and no `Actor`.
//!
//! Games depend on `bpvm`, which re-exports the stable part of this crate. The rest is public
//! for the compiler, the JIT and the macros, and may change in any release.
#![warn(missing_docs)]

// The macros name everything through `bpvm`.
extern crate self as bpvm;

mod api;
pub mod bytecode;
mod error;
mod fault;
mod handle;
mod heap;
mod hint;
pub mod host;
pub mod image;
mod interpreter;
mod limits;
pub mod machine;
mod name;
mod profile;
mod random;
pub mod registry;
mod stack;
mod state;
pub mod tiers;
pub mod types;
mod value;
mod waits;

pub use api::Engine;
pub use heap::CollectorStress;
pub use name::{closest_name, fold_case};
pub use stable::*;
pub use stack::with_stack;
pub use state::Migration;

/// What `bpvm` re-exports, and promises to keep.
pub mod stable {
    pub use bpvm_macros::{Stored, UClass, UEnum, UStruct, ufunction, ufunctions};
    pub use glam;

    pub use crate::api::{
        Batch, Binding, BoundFunction, ClassSelector, CreateOptions, FProperty, Params,
        PropertyPath, Runtime, Task, TypeKind, TypedFunction, TypedProperty, UClass, UEnum,
        UEnumEntry, UFunction, UStruct, UType,
    };
    pub use crate::error::{Error, ErrorKind, Result};
    pub use crate::fault::{Fault, FaultKind, Location, StackEntry};
    pub use crate::handle::{Class, Handle, Obj, Root, Target, WeakObj};
    pub use crate::host::{
        Argument, Arguments, Color, Delegate, Extends, HostType, Latent, Module, NativeClass,
        Object, Outcome, Ref, Register, Transform,
    };
    pub use crate::limits::{InterruptHandle, Limits};
    pub use crate::name::Name;
    pub use crate::profile::{FunctionProfile, Profile};
    pub use crate::random::Random;
    pub use crate::registry::{ClassFlags, FunctionFlags, PropertyFlags, Visibility};
    pub use crate::stack::with_stack_size;
    pub use crate::state::{Loaded, MAX_SAVE_BYTES, Mismatch, MismatchKind, Snapshot, Stored};
    pub use crate::tiers::{FunctionStatistics, Statistics, Tier};
    pub use crate::value::{DelegateValue, IntoValue, Value};
}

/// What the macros' output refers to.
#[doc(hidden)]
pub mod __private {
    pub use inventory;

    pub use crate::api::{NativeDispatcher, NativeEvent};
    pub use crate::handle::Sealed;
    pub use crate::host::*;
    pub use crate::machine::Machine;
    pub use crate::state::{Decoder, Encoder, Treatment};
}
