//! Live state: save games, snapshots, the state hash, and hot reload.
//!
//! All four are one typed walk over values, which is in `codec`. Each of the other files is a user of that:
//! it has a `Policy` that says what is written and how exactly, and it decides which objects to walk and what
//! to do with what it reads. A new user, such as replication, is a new file here.

mod casualties;
mod codec;
mod hash;
mod host_fields;
mod json;
mod migrate;
mod notify;
mod reload;
mod replicate;
mod restore;
mod save;
mod snapshot;
mod structs;

pub use codec::{Decoder, Encoder, Mismatch, MismatchKind, Stored};
pub(crate) use json::{json_to_save, save_to_json};
pub use migrate::Losses;
pub use reload::Migration;
pub(crate) use reload::reload;
pub use save::{Loaded, MAX_SAVE_BYTES};
pub(crate) use save::{check_size, load_game, save_game};
pub use snapshot::Snapshot;
pub(crate) use snapshot::Snapshots;

/// What the library and `bpvm-net` build multiplayer from.
pub mod replication {
    pub use crate::exec::{RemoteCall, Router};
    pub use crate::state::codec::{Input, Output, damaged, require};
    pub use crate::state::notify::Notifier;
    pub use crate::state::replicate::{
        Find, Identify, MOST_VALUE_BYTES, NetworkId, Wire, WireClass, WireEvent, WireProperty,
    };
}
