//! Live state: save games, snapshots, the state hash, and hot reload.
//!
//! All four are one walk. An `Encoder` writes values, and a `Catalog` describes their types by name
//! in a `Schema`. A `Matching` pairs a schema with the program that is loaded, and a `Decoder`
//! follows it. The decoder trusts nothing that it reads.

mod casualties;
mod catalog;
mod decode;
mod decode_cells;
mod decode_heads;
mod decode_steps;
mod decode_waits;
mod encode;
mod encode_steps;
mod encode_waits;
mod hash;
mod host_fields;
mod json;
mod matching;
mod mismatch;
mod numbering;
mod place;
mod population;
mod reload;
mod restore;
mod save;
mod schema;
mod snapshot;
mod steps;
mod stored;
mod survivors;
mod unreflected;
mod wait_pairs;
mod wire;

use std::sync::Arc;

use bpvm_model::error::{Error, ErrorKind, Result};
use bpvm_model::value::Value;
pub use decode::Decoder;
pub use encode::Encoder;
pub use mismatch::{Mismatch, MismatchKind};
pub(crate) use numbering::Spent;
pub use reload::Migration;
pub use save::{Loaded, MAX_SAVE_BYTES};
pub use snapshot::Snapshot;
pub use stored::Stored;

/// Delegates may be fixed as each other's arguments without end, and each level takes stack.
fn check_delegate_depth(depth: usize) -> Result<()> {
    const DEEPEST: usize = 50_000;
    if depth >= DEEPEST {
        let message = format!("delegates are nested more than {DEEPEST} deep");
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    Ok(())
}

/// Tells apart what `==` does not: the sign of a zero, a name's case, and a map's order.
fn spelled(value: Result<Value>) -> Option<String> {
    value.ok().map(|value| format!("{value:?}"))
}

/// What values are written for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// Only contents, and not all of those.
    Save,
    /// Also what steps and the collector's pace depend on: sharing, spare room, and gaps.
    Snapshot,
    /// As for a snapshot, but Rust structs are moved instead.
    Reload,
    /// What can be reached, in a form that does not depend on where anything is.
    Hash,
}

/// What snapshots of one image have in common, since a game may take one in every frame.
#[derive(Default)]
pub(crate) struct Cache {
    catalog: Option<catalog::Catalog>,
    hash_catalog: Option<catalog::Catalog>,
    matching: Option<Arc<matching::Matching>>,
    /// The length of the last snapshot's body.
    body_bytes: usize,
    constants: Option<Arc<snapshot::ConstantCells>>,
}
