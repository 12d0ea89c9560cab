//! The standard library, written with the same macros that a game uses.
//!
//! Containers, and the functions that become instructions, are the compiler's.
#![warn(missing_docs)]

// The macros name everything through `bpvm`, which depends on this crate.
extern crate bpvm_vm as bpvm;

pub mod gameplay;

mod math;
mod random;
mod rotation;
mod space;
mod system;
mod text;
mod vector;

pub use random::RandomStream;

/// System functions, math, random numbers, text, vectors and rotations.
pub fn core() -> bpvm::Module {
    bpvm::Module::new()
        .register::<system::System>()
        .register::<math::Math>()
        .register::<random::RandomNumbers>()
        .register::<RandomStream>()
        .register::<text::Text>()
        .register::<vector::Vectors>()
        .register::<rotation::Rotations>()
        .register::<bpvm::IntVector2>()
        .register::<bpvm::IntVector>()
        .register::<system::Fault>()
}
