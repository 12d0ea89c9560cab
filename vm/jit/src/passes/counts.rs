//! Cancelling retains against releases.
//!
//! A retain is put off for as long as nothing could tell: while no other count of that cell can be given up, and nobody looks at the
//! count. If its release comes first, both go. On the paths where it does not, such as the way to a fault, the retain is done late.

use cranelift_codegen::ir::types::INVALID;
use foldhash::HashSet;

use crate::ir::{Block, ExitKind, Fact, Family, Flow, Graph, Operation, Region, Value};

/// The retains that have been put off. A cell may be there twice.
type Owed = Vec<(Value, Family)>;

/// Each is done again on every slow path, so there must not be many.
const MOST_OWED: usize = 8;

pub fn run(graph: &mut Graph) {
    let flow = graph.flow();
    let retained = flow
        .order
        .iter()
        .flat_map(|block| &graph[*block].instructions)
        .filter(|it| matches!(graph[**it].operation, Operation::Retain(_)));
    let mut chosen: HashSet<_> = retained.map(|it| graph[*it].arguments[0]).collect();
    if chosen.is_empty() {
        return;
    }
    // Putting a retain off is only worth it where the usual path then meets its release.
    let mut cancelled = HashSet::default();
    for (block, mut owed) in flow.order.iter().zip(solve(graph, &flow, &chosen)) {
        for change in walk(graph, *block, &chosen, &mut owed) {
            if let Change::Cancel(cell) = change
                && !graph[*block].is_cold
            {
                cancelled.insert(cell);
            }
        }
    }
    chosen = cancelled;

    let at_start = solve(graph, &flow, &chosen);
    for (&block, mut owed) in flow.order.iter().zip(at_start.iter().cloned()) {
        let changes = walk(graph, block, &chosen, &mut owed);
        graph[block].instructions.clear();
        for change in changes {
            match change {
                Change::Keep(instruction) => graph[block].instructions.push(instruction),
                Change::Pay(debt) => pay(graph, block, &[debt]),
                Change::Cancel(_) => {}
            }
        }
        for number in 0..graph[block].exit.edges.len() {
            let due = without(&owed, &at_start[flow.position(graph[block].exit.edges[number].to)]);
            if !due.is_empty() {
                let place = if graph[block].exit.kind == ExitKind::Jump {
                    block
                } else {
                    graph.split_edge(block, number)
                };
                pay(graph, place, &due);
            }
        }
    }
}

fn pay(graph: &mut Graph, block: Block, debts: &[(Value, Family)]) {
    for &(cell, family) in debts {
        graph.append(block, Operation::Retain(family), &[cell], INVALID);
    }
}

fn without(all: &Owed, taken: &Owed) -> Owed {
    let mut rest = all.clone();
    for debt in taken {
        if let Some(position) = rest.iter().position(|it| it == debt) {
            rest.remove(position);
        }
    }
    rest
}

/// What is owed on every path to each block, in the flow's order.
fn solve(graph: &Graph, flow: &Flow, chosen: &HashSet<Value>) -> Vec<Owed> {
    let mut at_start: Vec<Option<Owed>> = vec![None; flow.order.len()];
    at_start[0] = Some(Owed::new());
    let mut goes_back = true;
    while std::mem::take(&mut goes_back) {
        for (position, &block) in flow.order.iter().enumerate() {
            let mut owed = at_start[position].clone().unwrap_or_default();
            walk(graph, block, chosen, &mut owed);
            for edge in &graph[block].exit.edges {
                // Under another name, a cell's count could be given up unseen.
                let passed: Owed =
                    owed.iter().copied().filter(|debt| !edge.arguments.contains(&debt.0)).collect();
                let known = at_start[flow.position(edge.to)].get_or_insert_with(|| passed.clone());
                let lost = without(known, &passed);
                *known = without(known, &lost);
                goes_back |= !lost.is_empty() && flow.position(edge.to) <= position;
            }
        }
    }
    at_start.into_iter().map(Option::unwrap_or_default).collect()
}

enum Change {
    Keep(Value),
    Pay((Value, Family)),
    /// A release of this cell has met its retain.
    Cancel(Value),
}

/// What becomes of a block's instructions. It leaves what is owed at its end.
fn walk(graph: &Graph, block: Block, chosen: &HashSet<Value>, owed: &mut Owed) -> Vec<Change> {
    let mut changes = Vec::with_capacity(graph[block].instructions.len());
    for &instruction in &graph[block].instructions {
        let first = graph[instruction].arguments.first().copied();
        match (graph[instruction].operation, first) {
            (Operation::Retain(family), Some(cell))
                if chosen.contains(&cell) && owed.len() < MOST_OWED && !graph[block].is_cold =>
            {
                owed.push((cell, family))
            }
            (Operation::Release(_), Some(cell))
                if let Some(position) = owed.iter().position(|debt| debt.0 == cell) =>
            {
                owed.remove(position);
                changes.push(Change::Cancel(cell));
            }
            _ => {
                changes.extend(
                    owed.extract_if(.., |debt| could_tell(graph, instruction, *debt))
                        .map(Change::Pay),
                );
                changes.push(Change::Keep(instruction));
            }
        }
    }
    if graph[block].exit.edges.is_empty() {
        changes.extend(owed.drain(..).map(Change::Pay));
    }
    changes
}

/// Whether something holds a count of a cell for the whole call.
fn is_anchored(graph: &Graph, cell: Value) -> bool {
    matches!(graph[cell].operation, Operation::Address(_) | Operation::Known(Fact::Lent))
}

/// Whether an instruction could go otherwise if a cell had a count too few.
fn could_tell(graph: &Graph, instruction: Value, (cell, family): (Value, Family)) -> bool {
    let arguments = &graph[instruction].arguments;
    let is_safe = is_anchored(graph, cell);
    match graph[instruction].operation {
        Operation::Load(Region::Count(asked), _) => asked == family,
        // Any other cell could be this one or, unless it is text, hold it.
        Operation::Release(released) => {
            !is_safe
                && !is_anchored(graph, arguments[0])
                && (released != Family::TEXT || family == Family::TEXT)
        }
        Operation::Store(region, _) => is_safe && region != Region::Frame && arguments[0] == cell,
        Operation::Select => {
            is_safe && arguments[1..].contains(&cell) && !graph.is_constant(arguments[2])
        }
        _ => graph
            .effects(instruction)
            .is_some_and(|effects| effects.takes || effects.drops && !is_safe),
    }
}
