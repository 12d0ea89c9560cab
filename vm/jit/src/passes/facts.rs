//! What the branches on the way to a block have shown.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use foldhash::HashMap;

use crate::ir::{Block, Flow, Graph, Operation, Value};

/// A value may be compared thousands of times, in a long `switch`. Only so many of those count.
const MOST_RELATIONS: usize = 64;

pub struct Facts<'a> {
    flow: &'a Flow,
    /// For each flag, the blocks from which on it is known.
    flags: HashMap<Value, Vec<(Block, bool)>>,
    /// For each value, the blocks from which on it is known to compare so with another.
    relations: HashMap<Value, Vec<(Block, IntCC, Value)>>,
}

impl<'a> Facts<'a> {
    pub fn of(graph: &Graph, flow: &'a Flow) -> Self {
        let mut facts = Self { flow, flags: HashMap::default(), relations: HashMap::default() };
        for &block in &flow.order {
            let &[(from, edge)] = flow.predecessors(block) else { continue };
            let Some(flag) = graph[from].exit.flag() else { continue };
            facts.flags.entry(flag).or_default().push((block, edge == 0));
            let Operation::Compare(condition) = graph[flag].operation else { continue };
            let condition = if edge == 0 { condition } else { condition.complement() };
            let [left, right] = [0, 1].map(|side| graph[flag].arguments[side]);
            for (value, condition, other) in
                [(left, condition, right), (right, condition.swap_args(), left)]
            {
                let known = facts.relations.entry(value).or_default();
                if known.len() < MOST_RELATIONS
                    && !graph.is_constant(value)
                    && !graph[block].is_cold
                {
                    known.push((block, condition, other));
                }
            }
        }
        facts
    }

    pub fn flag(&self, flag: Value, block: Block) -> Option<bool> {
        self.flags.get(&flag)?.iter().find(|it| self.flow.dominates(it.0, block)).map(|it| it.1)
    }

    /// How a value compares with others in a block.
    pub fn relations(&self, value: Value, block: Block) -> impl Iterator<Item = (IntCC, Value)> {
        let all = self.relations.get(&value).into_iter().flatten();
        all.filter(move |it| self.flow.dominates(it.0, block)).map(|it| (it.1, it.2))
    }
}
