//! Script memory. Strings, containers and delegates are counted cells, which cannot form cycles;
//! objects are traced by the collector.
//!
//! `CellRef` and `ObjectRef` are the safe faces of the two. Making one from a slot is the unsafe
//! step: the slot must be of that kind, and must keep its target alive while the result is used.
#![expect(unsafe_code, reason = "this is the VM's memory")]

mod annex;
mod array;
mod array_front;
mod blocks;
mod cell;
mod collector;
mod compare;
mod delegate;
mod layout;
mod lent;
mod lifetime;
mod listeners;
mod object;
mod table;
mod text;
mod text_index;
mod watch;

pub(crate) use array::{ArrayPlace, checked_index};
pub(crate) use cell::{
    CELL_HEADER_BYTES, CellHeader, CellRef, Heap, copy_slots, length_of, retain, zero_slots,
};
pub use collector::CollectorStress;
pub(crate) use collector::{Collector, Pace};
pub(crate) use compare::compare_short_text;
pub(crate) use delegate::{DELEGATE_BOUND, DelegateHead};
pub(crate) use layout::{CellKind, CellLayout, Layouts, steps_per_element};
pub(crate) use lent::Lent;
pub(crate) use lifetime::{ClassState, OBJECT_BYTES_PER_STEP, copy_defaults};
pub(crate) use object::{OBJECT_HEADER_BYTES, ObjectHeader, ObjectRef, ObjectState, Objects};
pub(crate) use text::{text_of, text_steps};
pub(crate) use text_index::TextIndex;
