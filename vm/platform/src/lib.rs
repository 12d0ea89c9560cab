//! All of the VM that differs between systems: stacks, panics, clocks and threads.
//!
//! A port to another system should have to change this crate and nothing else. It knows nothing of
//! scripts. It is a crate of its own because the compiler needs [`with_stack`] too, and the only other
//! part of the VM that the compiler sees has no `unsafe` code.
#![warn(missing_docs)]

mod clock;
mod panics;
mod stack;
mod threads;

pub use clock::Instant;
pub use panics::{Panic, catch_panic};
pub use stack::{
    MOST_OWN_STACKS, OWN_STACK_BYTES, end_of_stack, is_stack_used_up, on_own_stack, stack_pointer,
    with_stack, with_stack_size,
};
pub use threads::spawn_worker;
