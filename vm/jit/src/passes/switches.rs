//! Turning a row of comparisons of one value with constants into one jump.
//!
//! Ints and enums get a jump table or a binary search, as Cranelift sees fit. Text is switched on by its hash, and then compared once.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use foldhash::HashSet;

use crate::ir::{Block, Edge, Exit, ExitKind, Graph, Operation, Value};

const FEWEST_CASES: usize = 5;
/// A string's hash is seldom known already, and most comparisons end at its length.
const FEWEST_STRINGS: usize = 10;

/// A block that branches on whether a value is a constant.
struct Case {
    flag: Value,
    subject: Value,
    /// The constant, or its hash.
    key: i64,
    if_equal: Edge,
    otherwise: Edge,
}

pub fn run(graph: &mut Graph) {
    let flow = graph.flow();
    let uses = graph.use_counts();
    let mut is_taken = vec![false; graph.block_count()];
    for &block in &flow.order {
        let Some(first) = case_at(graph, block).filter(|_| !is_taken[block.index()]) else {
            continue;
        };
        let mut keys = HashSet::from_iter([first.key]);
        let mut cases = vec![first];
        while let Some(last) = cases.last()
            && let next = last.otherwise.to
            && let Some(case) = case_at(graph, next)
            && flow.predecessors(next).len() == 1
            && graph[next].parameters.is_empty()
            && graph[next].instructions == [case.flag]
            && uses[case.flag.index()] == 1
            && case.subject == last.subject
            && keys.insert(case.key)
        {
            is_taken[next.index()] = true;
            cases.push(case);
        }
        let is_string = graph[cases[0].flag].operation == Operation::SameText { are_names: false };
        if cases.len() >= if is_string { FEWEST_STRINGS } else { FEWEST_CASES } {
            switch(graph, block, cases);
        }
    }
}

fn case_at(graph: &Graph, block: Block) -> Option<Case> {
    let exit = Some(&graph[block].exit).filter(|exit| exit.kind == ExitKind::Branch)?;
    let flag = exit.flag()?;
    let [subject, constant, ..] = graph[flag].arguments[..] else { return None };
    let (key, equal) = match graph[flag].operation {
        Operation::Compare(IntCC::Equal) => (graph.bits_of(constant)?, 0),
        Operation::Compare(IntCC::NotEqual) => (graph.bits_of(constant)?, 1),
        Operation::SameText { .. } => (graph.texts.get(&constant)?.hash.into(), 0),
        _ => return None,
    };
    (graph[subject].ty == I64).then(|| Case {
        flag,
        subject,
        key,
        if_equal: exit.edges[equal].clone(),
        otherwise: exit.edges[1 - equal].clone(),
    })
}

fn switch(graph: &mut Graph, block: Block, cases: Vec<Case>) {
    let otherwise = cases[cases.len() - 1].otherwise.clone();
    let is_text = graph[cases[0].flag].operation.reads();
    let pinned = graph.flag(false);
    let mut subject = cases[0].subject;
    if is_text {
        subject = graph.append(block, Operation::HashText, &[subject, pinned], I64);
    }
    let keys = cases.iter().map(|case| case.key).collect();
    let mut edges = Vec::new();
    for Case { flag, if_equal, .. } in cases {
        edges.push(if is_text {
            let confirming = graph.add_block(graph[block].is_cold);
            let is_same = graph.append_copy(confirming, flag, &graph[flag].arguments.clone());
            graph[confirming].exit =
                Exit::two_way(ExitKind::Branch, is_same, [if_equal, otherwise.clone()]);
            Edge::to(confirming)
        } else {
            if_equal
        });
    }
    edges.push(otherwise);
    graph[block].exit =
        Exit { kind: ExitKind::Switch(keys), arguments: [subject].into_iter().collect(), edges };
}
