//! Propagating constants, and tidying the blocks.
//!
//! Cranelift folds arithmetic too, but never a branch. So this goes only as far as branches and the later passes need.

use bpvm_model::bytecode::IntOperation;
use bpvm_vm::exec::abi;
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::I64;

use crate::ir::{Block, ExitKind, Fact, Flow, Graph, Operation, Region, Value};

pub fn run(graph: &mut Graph) {
    loop {
        let flow = graph.flow();
        let mut has_changed = false;
        for &block in &flow.order {
            has_changed |= drop_settled_parameters(graph, &flow, block);
            for position in 0..graph[block].instructions.len() {
                let value = graph[block].instructions[position];
                graph.resolve_arguments(value);
                if let Some(simpler) = simplify(graph, value) {
                    graph.replace(value, simpler);
                }
            }
        }
        graph.settle();
        for &block in &flow.order {
            has_changed |= simplify_exit(graph, block);
        }
        if !has_changed {
            return join_blocks(graph, &flow);
        }
    }
}

/// Removes the parameters that are only ever given one value. Says whether there were any.
fn drop_settled_parameters(graph: &mut Graph, flow: &Flow, block: Block) -> bool {
    let count = graph[block].parameters.len();
    for number in (0..count).rev() {
        let parameter = graph[block].parameters[number];
        let passed = |&(from, edge): &(Block, usize)| {
            graph.resolve(graph[from].exit.edges[edge].arguments[number])
        };
        let mut others = flow.predecessors(block).iter().map(passed).filter(|it| *it != parameter);
        let Some(only) = others.next().filter(|first| others.all(|it| it == *first)) else {
            continue;
        };
        drop(others);
        graph.replace(parameter, only);
        graph[block].parameters.remove(number);
        for &(from, edge) in flow.predecessors(block) {
            graph[from].exit.edges[edge].arguments.remove(number);
        }
    }
    graph[block].parameters.len() < count
}

/// Gives a value that can stand for an instruction, or may rewrite that in place.
fn simplify(graph: &mut Graph, value: Value) -> Option<Value> {
    let first = *graph[value].arguments.first()?;
    let is_usable = graph[first].operation == Operation::Known(Fact::Usable);
    match graph[value].operation {
        Operation::Binary(opcode) if graph[value].ty == I64 => binary(graph, value, opcode),
        // As in the length of a vector that has been turned round.
        Operation::Binary(Opcode::Fmul)
            if graph[first].operation == Operation::Unary(Opcode::Fneg)
                && graph[value].arguments[1] == first =>
        {
            graph[value].arguments = [graph[first].arguments[0]; 2].into_iter().collect();
            None
        }
        Operation::Compare(condition) => compare(graph, value, condition),
        Operation::Unary(Opcode::Uextend) => graph
            .bits_of(first)
            .filter(|bits| *bits >= 0)
            .map(|bits| graph.constant(graph[value].ty, bits)),
        Operation::Select if graph.is_constant(first) => {
            Some(graph[value].arguments[1 + usize::from(graph.bits_of(first) == Some(0))])
        }
        Operation::Known(_) if graph.is_constant(first) => Some(first),
        Operation::Proof(_) if graph.bits_of(first) == Some(0) => Some(graph[value].arguments[1]),
        // It is only compared with the state of an object that is gone.
        Operation::Load(Region::Fixed, abi::OBJECT_STATE) if is_usable => {
            Some(graph.constant(graph[value].ty, 0))
        }
        Operation::Load(Region::Fixed, abi::CELL_LENGTH) => {
            let length = graph.texts.get(&first)?.text.len();
            Some(graph.int(length as i64))
        }
        Operation::SameText { .. } if first == graph[value].arguments[1] => Some(graph.flag(true)),
        Operation::Retain(_) | Operation::Release(_) if graph.bits_of(first) == Some(0) => {
            Some(first)
        }
        _ => None,
    }
}

fn binary(graph: &mut Graph, value: Value, opcode: Opcode) -> Option<Value> {
    let operation = match opcode {
        Opcode::Iadd => IntOperation::Add,
        Opcode::Isub => IntOperation::Subtract,
        Opcode::Imul => IntOperation::Multiply,
        Opcode::Sdiv => IntOperation::Divide,
        Opcode::Srem => IntOperation::Remainder,
        Opcode::Band => IntOperation::And,
        Opcode::Bor => IntOperation::Or,
        Opcode::Bxor => IntOperation::Xor,
        Opcode::Ishl => IntOperation::ShiftLeft,
        Opcode::Sshr => IntOperation::ShiftRight,
        Opcode::Smin => IntOperation::Min,
        Opcode::Smax => IntOperation::Max,
        _ => return None,
    };
    if matches!(opcode, Opcode::Iadd | Opcode::Imul) && graph.is_constant(graph[value].arguments[0])
    {
        graph[value].arguments.swap(0, 1);
    }
    let left = graph[value].arguments[0];
    let right = graph.bits_of(graph[value].arguments[1])?;
    let (base, amount) = match (opcode, graph.bits_of(left)) {
        (_, Some(left)) => return operation.apply(left, right).map(|result| graph.int(result)),
        (Opcode::Imul, _) => return (right == 1).then_some(left),
        (Opcode::Iadd, _) => (left, right),
        (Opcode::Isub, _) => (left, right.wrapping_neg()),
        _ => return None,
    };
    // A run of constants that are added becomes one, so that a counter and the fuel are plain to see.
    let (base, earlier) = split_sum(graph, base);
    let amount = amount.wrapping_add(earlier);
    graph[value].operation = Operation::Binary(Opcode::Iadd);
    graph[value].arguments = [base, graph.int(amount)].into_iter().collect();
    (amount == 0).then_some(base)
}

/// A value as another and a constant that is added to that.
pub(super) fn split_sum(graph: &Graph, value: Value) -> (Value, i64) {
    match graph[value].operation {
        Operation::Binary(Opcode::Iadd)
            if let Some(amount) = graph.bits_of(graph[value].arguments[1]) =>
        {
            (graph[value].arguments[0], amount)
        }
        _ => (value, 0),
    }
}

fn holds(condition: IntCC, left: i64, right: i64) -> bool {
    use IntCC::*;
    match condition {
        Equal => left == right,
        SignedLessThan => left < right,
        SignedGreaterThan => left > right,
        UnsignedLessThan => (left as u64) < right as u64,
        UnsignedGreaterThan => left as u64 > right as u64,
        _ => !holds(condition.complement(), left, right),
    }
}

fn compare(graph: &mut Graph, value: Value, condition: IntCC) -> Option<Value> {
    let [left, right] = graph[value].arguments[..] else { return None };
    let is_equality = matches!(condition, IntCC::Equal | IntCC::NotEqual);
    let outcome = match (graph[left].operation, graph[right].operation) {
        _ if left == right => holds(condition, 0, 0),
        (Operation::Constant(left), Operation::Constant(right)) => holds(condition, left, right),
        (Operation::Address(_), Operation::Address(_))
        | (Operation::Address(_) | Operation::Known(Fact::Usable), Operation::Constant(0))
            if is_equality =>
        {
            condition == IntCC::NotEqual
        }
        (Operation::Constant(_), _) => {
            graph[value].operation = Operation::Compare(condition.swap_args());
            graph[value].arguments.swap(0, 1);
            return compare(graph, value, condition.swap_args());
        }
        (Operation::Unary(Opcode::Uextend), Operation::Constant(0)) if is_equality => {
            let narrow = graph[left].arguments[0];
            graph[value].arguments =
                [narrow, graph.constant(graph[narrow].ty, 0)].into_iter().collect();
            return compare(graph, value, condition);
        }
        (flag, Operation::Constant(0)) if flag.is_flag() && condition == IntCC::NotEqual => {
            return Some(left);
        }
        _ => return None,
    };
    Some(graph.flag(outcome))
}

/// Says whether an edge has gone.
fn simplify_exit(graph: &mut Graph, block: Block) -> bool {
    let Some(flag) = graph[block].exit.flag() else { return false };
    if let Some(bits) = graph.bits_of(flag) {
        graph[block].exit.take_edge(usize::from(bits == 0));
        return true;
    }
    // A branch on a flag's opposite. Turning it round renumbers the edges, and so counts as a change.
    if let (ExitKind::Branch, Operation::Compare(IntCC::Equal), &[inner, zero]) =
        (&graph[block].exit.kind, graph[flag].operation, &graph[flag].arguments[..])
        && graph[inner].operation.is_flag()
        && graph.bits_of(zero) == Some(0)
    {
        graph[block].exit.arguments[0] = inner;
        graph[block].exit.edges.swap(0, 1);
        return true;
    }
    false
}

/// Joins each block to the one before it, if that is the only way there and leads nowhere else.
fn join_blocks(graph: &mut Graph, flow: &Flow) {
    for &block in &flow.order[1..] {
        let mut earlier = flow
            .predecessors(block)
            .iter()
            .filter(|edge| flow.position(edge.0) < flow.position(block));
        // What follows a block that is reached from further on may well be hot.
        if !flow.has_edge_back_to(block) && earlier.all(|edge| graph[edge.0].is_cold) {
            graph[block].is_cold = true;
        }
    }
    for &block in &flow.order {
        while let [edge] = &graph[block].exit.edges[..]
            && flow.predecessors(edge.to).len() == 1
        {
            let next = edge.to;
            let next = std::mem::take(&mut graph[next]);
            graph[block].instructions.extend(next.instructions);
            graph[block].exit = next.exit;
        }
    }
}
