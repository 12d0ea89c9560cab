//! Help for the optimiser, on the paths where each instruction shows.
//!
//! An inlined call has a usual way and several rare ones. Left alone, the optimiser makes the usual
//! way pay for what the rare ones need.

use std::hint::{black_box, cold_path};

use bpvm_model::error::Result;

/// Takes a rare way out of an inlined call. It gets copies that are made only then, and gives one
/// back. Otherwise the usual way would have to keep the same values in memory, and not in registers.
#[inline(always)]
#[expect(clippy::needless_question_mark, reason = "a `Result` that is moved whole stays in memory")]
pub(crate) fn rarely<Inputs, T>(
    inputs: Inputs,
    way: impl FnOnce(Inputs) -> Result<T>,
) -> Result<T> {
    cold_path();
    Ok(black_box(way(black_box(inputs)))?)
}
