//! Calls from the host into scripts: `process_event`, typed handles, events and delegates.
//!
//! Each finds the override for its object, fills a parameter buffer, enters the function and takes what
//! comes back. They are separate paths because each knows something else beforehand. A typed handle knows
//! its types when the game is compiled, and a `Params` when it is made, so neither walks a type in a call.

mod bound;
mod delegates;
mod into_value;
mod params;
mod process_event;
mod resolve;
mod typed;

pub use bound::{Batch, BoundFunction, BoundObject, BoundProperty};
pub use into_value::IntoValue;
pub use params::Params;
pub(crate) use resolve::Resolved;
pub use resolve::UFunction;
pub(crate) use typed::NativeMembers;
pub use typed::{MemberName, NativeDispatcher, NativeEvent, TypedFunction};
