//! The codec: values, objects and waits as bytes, and back.
//!
//! An [`Encoder`] writes values, and a [`Catalog`] describes their types by name in a [`Schema`]. A
//! [`Matching`] pairs a schema with the program that is loaded, and a [`Decoder`] follows it. So there is one
//! set of rules for old values. The decoder trusts nothing that it reads.
//!
//! The codec does not know what it is used for. Each user says what it wants in a [`Policy`].

mod catalog;
mod decode;
mod decode_cells;
mod decode_heads;
mod decode_lost;
mod decode_members;
mod decode_sums;
mod decode_waits;
mod encode;
mod encode_waits;
mod matching;
mod memory;
mod mismatch;
mod numbering;
mod place;
mod policy;
mod schema;
mod steps;
mod stored;

mod wire;

use bpvm_model::error::{Error, ErrorKind, Result};
use bpvm_model::value::Value;
pub(crate) use catalog::Catalog;
pub use decode::Decoder;
pub(crate) use decode::Reference;
pub use encode::Encoder;
pub(crate) use encode::reference_number;
pub(crate) use matching::{ClassMatch, Matching};
pub(crate) use memory::{ConstantCells, Property};
pub(crate) use mismatch::Mismatches;
pub use mismatch::{Mismatch, MismatchKind};
pub(crate) use numbering::{Both, Numbering, spent_generations, vacant_population};
pub(crate) use place::PropertyPlace;
pub(crate) use policy::{Fidelity, Fields, Naming, Policy, Resolving};
pub(crate) use schema::{ClassShape, EnumShape, Label, Member, Role, Schema, Shape, StructShape};
pub use stored::Stored;
pub(crate) use wire::Format;
pub use wire::{Input, Output, damaged, require};

/// Delegates may be fixed as each other's arguments without end, and each level takes stack.
fn check_delegate_depth(depth: usize) -> Result<()> {
    const DEEPEST: usize = 50_000;
    if depth >= DEEPEST || bpvm_platform::is_stack_used_up() {
        let message = format!("delegates are nested more than {depth} deep");
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    Ok(())
}

/// Tells apart what `==` does not: the sign of a zero, a name's case, and a map's order.
pub(crate) fn spelled(value: Result<Value>) -> Option<String> {
    value.ok().map(|value| format!("{value:?}"))
}

pub(crate) use decode_lost::LostWait;

// What a reload and a migration both report.
pub(crate) const CLASS_IS_GONE: &str =
    "the class is gone, abstract, or on another Rust class, so its objects were destroyed";
pub(crate) const COMPONENT_IS_GONE: &str =
    "its owner has no such component any more, so it was destroyed";
pub(crate) const WAIT_IS_LOST: &str = "its wait does not match the new code, so it was cancelled";
