//! Code that waits, and what it waits for.
//!
//! A function that awaits is a state machine. At a wait it moves its live registers to a frame on
//! the heap and returns; to go on, it is called again and jumps back to that wait. Until it first
//! has to wait, it is an ordinary call and allocates nothing.
//!
//! Waits form trees. The root is a task, each frame's child is what it awaits, and a `select` has
//! a child for each arm. The leaves are latent natives, dispatchers and other tasks. The VM knows
//! nothing of time: a delay is a latent native like any other.

mod entries;
mod frames;
mod leaves;
mod rebuild;
mod select;
mod settle;
mod sleep;
mod slots;
mod table;

pub(crate) use slots::{WaitSize, WaitSlots};
pub(crate) use table::{Ending, Kind, State, Wait, WaitId, Waits};
