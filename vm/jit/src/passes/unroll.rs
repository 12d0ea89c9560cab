//! Unrolling the stretches whose body is one small block.
//!
//! Several passes are then made with one test. The loop as it was does the last few, so nothing that follows it has to change.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64};
use foldhash::HashMap;

use crate::ir::{Block, Edge, Exit, ExitKind, Graph, Operation, Value};

const LARGEST_BODY: usize = 14;
const PASSES: i64 = 4;

pub fn run(graph: &mut Graph) {
    for block in graph.blocks() {
        if let Some((counter, step, last)) = small_stretch(graph, block) {
            unroll(graph, block, counter, [step, last]);
        }
    }
}

/// The number of the counter among the block's parameters, its step, and its last value.
fn small_stretch(graph: &Graph, block: Block) -> Option<(usize, Value, Value)> {
    let body = &graph[block];
    let is_simple = |it: &Value| {
        graph[*it].operation.is_pure()
            || matches!(
                graph[*it].operation,
                Operation::Load(..) | Operation::Store(..) | Operation::Proof(_)
            )
    };
    if body.exit.kind != ExitKind::Stretch
        || body.exit.edges[0].to != block
        || body.instructions.len() > LARGEST_BODY
        || !body.instructions.iter().all(is_simple)
    {
        return None;
    }
    let [next, last] = graph[body.exit.flag()?].arguments[..] else { return None };
    let (Operation::Binary(Opcode::Iadd), &[counter, step]) =
        (graph[next].operation, &graph[next].arguments[..])
    else {
        return None;
    };
    let number = body.parameters.iter().position(|it| *it == counter)?;
    (body.exit.edges[0].arguments[number] == next
        && ![step, last]
            .iter()
            .any(|it| body.instructions.contains(it) || body.parameters.contains(it)))
    .then_some((number, step, last))
}

fn unroll(graph: &mut Graph, block: Block, counter: usize, [step, last]: [Value; 2]) {
    let body = graph[block].clone();
    let header = graph.intercept(block, |from| from != block);
    let unrolled = graph.add_block(false);
    let mut state = graph[header].parameters.clone();

    let passes = graph.int(PASSES);
    let stride = graph.append(header, Operation::Binary(Opcode::Imul), &[step, passes], I64);
    let latest = graph.append(header, Operation::Binary(Opcode::Isub), &[last, stride], I64);
    let has_room = graph.append(
        header,
        Operation::Compare(IntCC::SignedLessThanOrEqual),
        &[state[counter], latest],
        I8,
    );
    graph[header].exit = Exit::two_way(
        ExitKind::Branch,
        has_room,
        [Edge::to(unrolled), Edge { to: block, arguments: state.clone() }],
    );

    for _ in 0..PASSES {
        let mut copies: HashMap<_, _> = body.parameters.iter().copied().zip(state).collect();
        for &value in &body.instructions {
            let arguments: Vec<_> =
                graph[value].arguments.iter().map(|it| *copies.get(it).unwrap_or(it)).collect();
            copies.insert(value, graph.append_copy(unrolled, value, &arguments));
        }
        state =
            body.exit.edges[0].arguments.iter().map(|it| *copies.get(it).unwrap_or(it)).collect();
    }
    graph[unrolled].exit = Exit::jump(Edge { to: header, arguments: state });
}
