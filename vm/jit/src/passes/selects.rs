//! If-conversion: a branch that only chooses between ints becomes a conditional move.
//!
//! Such branches, as in a heap's or a search's choice of a side, are the ones that a processor guesses worst.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;

use crate::ir::{Block, Edge, Exit, ExitKind, Flow, Graph, Operation, Value};

/// How many instructions an arm may have, and how many values the two may differ in.
const LONGEST_ARM: usize = 2;
const MOST_CHOICES: usize = 2;

pub fn run(graph: &mut Graph) {
    let flow = graph.flow();
    for &block in &flow.order {
        let exit = &graph[block].exit;
        let (ExitKind::Branch, Some(flag), false) = (&exit.kind, exit.flag(), graph[block].is_cold)
        else {
            continue;
        };
        if !is_hard_to_guess(graph, flag) {
            continue;
        }
        let [(first, if_set), (second, if_clear)] =
            [0, 1].map(|side| arm(graph, &flow, &exit.edges[side]));
        let choices: Vec<_> = if_set
            .arguments
            .iter()
            .zip(&if_clear.arguments)
            .filter(|(left, right)| left != right)
            .collect();
        if if_set.to != if_clear.to
            || choices.len() > MOST_CHOICES
            || choices.iter().any(|it| graph[*it.0].ty != I64)
        {
            continue;
        }
        for arm in [first, second].into_iter().flatten() {
            let instructions = std::mem::take(&mut graph[arm].instructions);
            graph[block].instructions.extend(instructions);
        }
        let choose = |(left, right): (&Value, &Value)| {
            if left == right {
                *left
            } else {
                graph.append(block, Operation::Select, &[flag, *left, *right], I64)
            }
        };
        let arguments = if_set.arguments.iter().zip(&if_clear.arguments).map(choose).collect();
        graph[block].exit = Exit::jump(Edge { to: if_set.to, arguments });
    }
}

/// A test for equality, or against a constant, mostly goes one way. A branch then costs less than waiting for it.
fn is_hard_to_guess(graph: &Graph, flag: Value) -> bool {
    matches!(graph[flag].operation, Operation::Compare(condition) if !matches!(condition, IntCC::Equal | IntCC::NotEqual))
        && !graph.is_constant(graph[flag].arguments[1])
}

/// Where an edge leads, after the block that it passes if that is only a little arithmetic.
fn arm(graph: &Graph, flow: &Flow, edge: &Edge) -> (Option<Block>, Edge) {
    let block = &graph[edge.to];
    let is_cheap = |it: &Value| {
        matches!(
            graph[*it].operation,
            Operation::Binary(
                Opcode::Iadd | Opcode::Isub | Opcode::Band | Opcode::Bor | Opcode::Bxor
            ) | Operation::Unary(Opcode::Ineg)
        )
    };
    let is_arm = block.exit.kind == ExitKind::Jump
        && block.parameters.is_empty()
        && !block.is_cold
        && flow.predecessors(edge.to).len() == 1
        && block.instructions.len() <= LONGEST_ARM
        && block.instructions.iter().all(is_cheap);
    if is_arm { (Some(edge.to), block.exit.edges[0].clone()) } else { (None, edge.clone()) }
}
