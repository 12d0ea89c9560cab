//! The running VM of bpvm. It knows no syntax, no Cranelift and no `Actor`.
//!
//! Its modules are layers, and each imports only those before it: `image`, `heap`, `exec`, `state` and
//! `api`. Below them all are the crates `bpvm-platform` and `bpvm-model`. `docs/architecture.md` is the guide.
//!
//! Games depend on `bpvm`, which re-exports the stable part of this crate. The rest is public for the
//! JIT and the macros, and may change in any release.
#![warn(missing_docs)]

// The macros name everything through `bpvm`.
extern crate self as bpvm;

mod api;
pub mod exec;
mod heap;
pub mod image;
mod state;

pub use stable::*;

pub use crate::api::Engine;
pub use crate::heap::CollectorStress;
pub use crate::state::{Losses, Migration, replication};

/// What a debugger works with, beside the hidden methods of `Runtime`.
pub mod debugging {
    pub use crate::api::{CallId, CallInfo, Progress};
    pub use crate::exec::{Observer, Said, Sight, Tap};
}

/// What `bpvm` re-exports, and promises to keep.
pub mod stable {
    pub use bpvm_macros::{
        Stored, UClass, UContext, UEnum, UForeign, UStruct, ufunction, ufunctions,
    };
    pub use bpvm_model::error::{Error, ErrorKind, Result};
    pub use bpvm_model::fault::{Fault, FaultKind, Location, StackEntry};
    pub use bpvm_model::handle::{Class, Extends, Obj, Object, WeakObj};
    pub use bpvm_model::name::Name;
    pub use bpvm_model::registry::{
        ClassFlags, FunctionFlags, Permissions, PropertyFlags, Visibility,
    };
    pub use bpvm_model::value::{DelegateValue, Value};
    pub use bpvm_platform::with_stack_size;
    pub use glam;

    pub use crate::api::{
        Binding, ClassSelector, CreateOptions, FProperty, PropertyPath, TypeKind, TypedProperty,
        UClass, UEnum, UEnumEntry, UStruct, UType,
    };
    pub use crate::exec::{
        Argument, Arguments, Batch, BoundFunction, BoundObject, BoundProperty, Color, Contexts,
        Delegate, DynamicEnum, DynamicFunction, DynamicLatent, DynamicStruct, DynamicType,
        FunctionProfile, FunctionStatistics, Handle, HostType, IntVector, IntVector2,
        InterruptHandle, IntoValue, Latent, Limits, Module, NativeClosure, Outcome, Output, Params,
        Profile, Random, Ref, Register, Root, Runtime, Scalar, Statistics, Target, Task, Tier,
        Transform, TypedFunction, UContext, UFunction,
    };
    pub use crate::image::NativeClass;
    pub use crate::state::{Loaded, MAX_SAVE_BYTES, Mismatch, MismatchKind, Snapshot, Stored};
}

/// What the macros' output refers to.
#[doc(hidden)]
pub mod __private {
    pub use bpvm_model::from_value::{FromValue, check_fields, find_variant, variant_field};
    pub use inventory;

    pub use crate::exec::{
        Attempt, Block, Borrowed, ClassSpec, Crosses, CrossesBorrowed, CrossesReturned, Declared,
        EnumSpec, FFrame, FieldSpec, Footprint, Foreign, FunctionSpec, IndexedText, InfoSpec, Item,
        LatentResult, LentDelegate, Machine, MemberName, Members, NativeDispatcher, NativeEvent,
        NativeResult, OpaqueBits, OpaqueWrapper, Registration, Role, RustType, Sealed, Sink,
        Source, StructSpec, TypeSpec, WideIf, WithBorrows, access_of, apply, borrows_float,
        call_directly, hidden_access_of, hidden_from_script, hidden_from_value, hidden_to_script,
        hidden_to_value, move_to_smaller_block, returns_float, same_wide, takes_float,
    };
    pub use crate::image::{HostForm, NativeBody, NativeInstance, Reach, Shape, Treatment};
    pub use crate::state::{Decoder, Encoder};
}
