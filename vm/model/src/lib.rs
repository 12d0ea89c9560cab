//! What a program is, apart from any running VM: types, names, values, errors, the registry of
//! definitions, and bytecode with its verifier.
//!
//! This is all of the VM that the compiler sees. It holds no addresses and no `unsafe` code, so a
//! mistake in the compiler can produce a program that is refused, but never one that corrupts memory.
//!
//! Games depend on `bpvm`, which re-exports the stable part of this crate.
#![forbid(unsafe_code)]

pub mod bytecode;
pub mod data;
pub mod error;
pub mod fault;
pub mod from_value;
pub mod handle;
pub mod name;
pub mod registry;
pub mod types;
pub mod value;

pub use bpvm_platform::{is_stack_used_up, with_stack};
pub use error::Result;
pub use fault::{FaultKind, Location};
pub use name::{Name, closest_name, fold_case};
pub use value::Value;
