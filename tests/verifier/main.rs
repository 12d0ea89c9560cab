//! The verifier against bytecode that the compiler would never write.
//!
//! `MUTANT_SEEDS=FIRST..END` chooses the mutated programs; without it, a quick round is run.

mod mutants;
mod mutation;
mod refusals;
