//! The optimiser: one pass to a file, and the order in which they run.
//!
//! Inlining comes before all of them, as the graph is built. No pass changes what a script can observe, which includes its
//! steps, the place of a fault, and when a cell is copied or freed.

mod checks;
mod counts;
mod dead;
mod facts;
mod fold;
mod hoist;
mod memory;
mod ranges;
mod reuse;
mod selects;
mod switches;
mod thread;
mod unroll;
mod vectors;
mod version;

use foldhash::HashMap;

use crate::ir::{Graph, verify};

pub type Pass = (&'static str, fn(&mut Graph));

macro_rules! passes {
    ($($name:ident)*) => { &[$((stringify!($name), $name::run)),*] };
}

/// Counts are cancelled before loops are versioned, since a count that a loop takes keeps its checks for sharing inside.
pub const PASSES: &[Pass] = passes! {
    fold dead thread fold reuse checks fold ranges fold dead counts
    reuse hoist fold dead version fold reuse checks fold dead
    switches selects fold unroll vectors dead
};

/// Runs some of the passes.
pub fn optimise(graph: &mut Graph, passes: &[Pass]) {
    debug_assert_eq!(verify(graph), Ok(()), "as it was built:\n{graph}");
    // The time to compile is part of the time to run. A pass is not repeated on what looks just as it left it.
    let mut left_by = HashMap::default();
    for (name, run) in passes {
        if left_by.get(name) == Some(&graph.measure()) {
            continue;
        }
        run(graph);
        left_by.insert(name, graph.measure());
        debug_assert_eq!(verify(graph), Ok(()), "after `{name}`:\n{graph}");
    }
}
