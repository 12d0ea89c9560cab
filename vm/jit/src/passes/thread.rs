//! Jump threading: an edge that brings a constant to a test of that very value gets a copy of the test, which then folds.
//!
//! Inlined functions that return `true` or an entry of an enum, and queries that stop early, all end like that.

use foldhash::HashMap;

use crate::ir::{Block, Copies, Edge, ExitKind, Graph, Operation, Value};

pub fn run(graph: &mut Graph) {
    let flow = graph.flow();
    let mut copies = Copies::default();
    let mut is_copied = vec![false; graph.block_count()];
    for &block in flow.order[1..].iter().filter(|block| !flow.has_edge_back_to(**block)) {
        let Some(tested) = tested_parameter(graph, block) else { continue };
        // The edges of a copy are not in the flow, and so it is simplest to copy no block twice over.
        for &(from, number) in
            flow.predecessors(block).iter().filter(|edge| !is_copied[edge.0.index()])
        {
            let passed = graph[from].exit.edges[number].arguments.clone();
            if graph.is_constant(passed[tested]) && !graph[from].is_cold {
                let copy = copy_block(graph, block, &passed, &mut copies);
                graph[from].exit.edges[number] = Edge::to(copy);
            }
        }
        is_copied[block.index()] = true;
    }
    copies.repair(graph);
}

/// If all that a block does is to branch on how one of its parameters compares with a constant, that parameter's number.
fn tested_parameter(graph: &Graph, block: Block) -> Option<usize> {
    let contents = &graph[block];
    let [test] = contents.instructions[..] else { return None };
    let is_plain = contents.exit.kind == ExitKind::Branch
        && contents.exit.flag() == Some(test)
        && matches!(graph[test].operation, Operation::Compare(_))
        && graph.is_constant(graph[test].arguments[1]);
    contents.parameters.iter().position(|it| is_plain && *it == graph[test].arguments[0])
}

fn copy_block(graph: &mut Graph, block: Block, passed: &[Value], copies: &mut Copies) -> Block {
    let original = graph[block].clone();
    let copy = graph.add_block(original.is_cold);
    // The values come in by a jump, since they may have several definitions themselves by now.
    let mut values: HashMap<_, _> = original
        .parameters
        .iter()
        .map(|it| (*it, graph.add_parameter(copy, graph[*it].ty)))
        .collect();
    for &instruction in &original.instructions {
        let arguments: Vec<_> =
            graph[instruction].arguments.iter().map(|it| *values.get(it).unwrap_or(it)).collect();
        values.insert(instruction, graph.append_copy(copy, instruction, &arguments));
    }
    graph[copy].exit = original.exit;
    for value in graph[copy].exit.values_mut() {
        *value = *values.get(value).unwrap_or(value);
    }
    for (original, value) in values {
        copies.add(original, copy, value);
    }
    let entry = graph.add_block(false);
    graph[entry].exit = crate::ir::Exit::jump(Edge { to: copy, arguments: passed.into() });
    entry
}
