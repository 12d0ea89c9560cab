//! Script memory. Strings, containers and delegates are counted cells, which cannot form cycles;
//! objects are traced by the collector.
//!
//! `CellRef` and `ObjectRef` are the safe faces of the two. Making one from a slot is the unsafe
//! step: the slot must be of that kind, and must keep its target alive while the result is used.

mod annex;
mod array;
mod array_front;
mod blocks;
mod cell;
mod collector;
mod compare;
mod delegate;
mod lent;
mod lifetime;
mod listeners;
mod object;
mod table;
mod text;
mod text_index;
mod watch;

pub(crate) use array::{ArrayPlace, checked_index};
pub(crate) use cell::{CellHeader, CellRef, Heap, copy_slots, length_of, retain, zero_slots};
pub use collector::CollectorStress;
pub(crate) use collector::{Collector, Pace};
pub(crate) use compare::compare_short_text;
pub(crate) use delegate::{BOUND_SLOTS_OFFSET, DelegateHead};
pub(crate) use lent::Lent;
pub(crate) use lifetime::{ClassState, copy_defaults};
pub(crate) use object::{ObjectHeader, ObjectRef, ObjectState, Objects};
pub(crate) use text::{text_of, text_steps};
pub(crate) use text_index::TextIndex;
