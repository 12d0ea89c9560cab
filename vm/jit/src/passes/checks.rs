//! Removing the checks and the branches whose outcome an earlier one has settled.
//!
//! So an object is checked once where that dominates, and not at all after the script's own `if Foe != none`.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};

use super::facts::Facts;
use crate::ir::{Block, Graph, Operation, Value};

pub fn run(graph: &mut Graph) {
    let flow = graph.flow();
    let facts = Facts::of(graph, &flow);
    for &block in &flow.order {
        if let Some(is_set) =
            graph[block].exit.flag().and_then(|flag| outcome(graph, &facts, flag, block))
        {
            graph[block].exit.take_edge(usize::from(!is_set));
        }
    }
}

fn outcome(graph: &Graph, facts: &Facts<'_>, flag: Value, block: Block) -> Option<bool> {
    facts.flag(flag, block).or_else(|| {
        let Operation::Compare(asked) = graph[flag].operation else { return None };
        let [left, right] = graph[flag].arguments[..] else { return None };
        let mut known = facts.relations(left, block).filter(|it| it.1 == right);
        known.find_map(|(known, _)| {
            [true, false]
                .into_iter()
                .find(|holds| implies(known, if *holds { asked } else { asked.complement() }))
        })
    })
}

fn implies(known: IntCC, asked: IntCC) -> bool {
    use IntCC::*;
    known == asked
        || matches!(
            (known, asked),
            (SignedLessThan, SignedLessThanOrEqual | NotEqual)
                | (SignedGreaterThan, SignedGreaterThanOrEqual | NotEqual)
                | (UnsignedLessThan | UnsignedGreaterThan, NotEqual)
        )
}
