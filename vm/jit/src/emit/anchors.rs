//! Keeping arithmetic out of the loops that only use its result.
//!
//! Cranelift moves a pure instruction to its first use, and then out of loops again. But it forgets that it is in a loop once it has
//! seen a way out, such as a slow path's fault, and so a division before a loop would be done in each pass. A store where the value is
//! defined is a first use that holds it there.

use foldhash::HashSet;

use crate::ir::{Graph, Loop, Value};

/// The values that need such a store.
pub fn anchored_values(graph: &Graph, loops: &[Loop]) -> HashSet<Value> {
    let mut anchored = HashSet::default();
    for each in loops {
        let instructions = || {
            each.blocks
                .iter()
                .filter(|block| !graph[**block].is_cold)
                .flat_map(|block| &graph[*block].instructions)
        };
        let inside: HashSet<_> = instructions().collect();
        let used = instructions().flat_map(|it| &graph[*it].arguments);
        anchored.extend(used.filter(|it| graph.is_worth_keeping(**it) && !inside.contains(it)));
    }
    anchored
}
