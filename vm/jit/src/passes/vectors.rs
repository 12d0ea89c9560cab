//! Doing two neighbouring axes of a vector at once, in `F64X2`.
//!
//! It starts from two stores side by side, and follows their values for as long as both are made alike, as Larsen and Amarasinghe's
//! superword parallelism does. Each lane has the same operations in the same order as before, so the results have the same bits.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::types::{F64, F64X2};

use crate::ir::{Block, Graph, Operation, Region, Value};

const LANE_BYTES: i32 = 8;
/// How far apart the two stores, or two loads, may be.
const FARTHEST: usize = 24;
const DEEPEST: usize = 8;

/// How a pair of values is made.
enum Pack {
    Load([Value; 2]),
    Binary(Opcode, Box<[Pack; 2]>),
    /// From the two floats, which are worked out as before.
    Scalars([Value; 2]),
}

impl Pack {
    fn saved_instructions(&self) -> isize {
        match self {
            Self::Load(_) => 1,
            Self::Binary(_, operands) => {
                1 + operands.iter().map(Self::saved_instructions).sum::<isize>()
            }
            Self::Scalars(_) => -1,
        }
    }
}

pub fn run(graph: &mut Graph) {
    let uses = graph.use_counts();
    for block in graph.blocks() {
        pair_divisions(graph, block);
        let mut position = 0;
        while position < graph[block].instructions.len() && !graph[block].is_cold {
            let packer = Packer { graph, uses: &uses, block, first_store: position };
            let packed = packer.stores().map(|stores| {
                (stores, packer.pack(stores.map(|it| graph[it].arguments[0]), DEEPEST))
            });
            match packed.filter(|(_, pack)| pack.saved_instructions() > 0) {
                Some(([first, second], pack)) => {
                    let vector = build(graph, block, &pack, second);
                    graph[second].operation = graph[first].operation;
                    graph[second].arguments[0] = vector;
                    graph[block].instructions.retain(|it| *it != first);
                }
                None => position += 1,
            }
        }
    }
}

/// A division is so slow that two by one divisor, as in `Normalized`, are worth pairing whatever becomes of them.
fn pair_divisions(graph: &mut Graph, block: Block) {
    let old = std::mem::take(&mut graph[block].instructions);
    let divides = |graph: &Graph, it: Value| graph[it].operation == Operation::Binary(Opcode::Fdiv);
    for (position, &first) in old.iter().enumerate() {
        if let Some(&second) = old.get(position + 1)
            && divides(graph, first)
            && divides(graph, second)
            && graph[first].arguments[1] == graph[second].arguments[1]
            && graph[second].arguments[0] != first
        {
            let operands = [0, 1].map(|side| {
                graph.append(
                    block,
                    Operation::Pair,
                    &[graph[first].arguments[side], graph[second].arguments[side]],
                    F64X2,
                )
            });
            let both = graph.append(block, Operation::Binary(Opcode::Fdiv), &operands, F64X2);
            for (lane, value) in [(0, first), (1, second)] {
                graph[value].operation = Operation::Lane(lane);
                graph[value].arguments = [both].into_iter().collect();
            }
        }
        graph[block].instructions.push(first);
    }
}

struct Packer<'a> {
    graph: &'a Graph,
    uses: &'a [u32],
    block: Block,
    /// The position of the store that would be put off until its neighbour's.
    first_store: usize,
}

impl Packer<'_> {
    fn stores(&self) -> Option<[Value; 2]> {
        let graph = self.graph;
        let (&first, later) = graph[self.block].instructions[self.first_store..].split_first()?;
        let Operation::Store(region @ (Region::Fields | Region::Elements(_)), offset) =
            graph[first].operation
        else {
            return None;
        };
        let is_between = |it: &&Value| match graph[**it].operation {
            Operation::Load(read, at) => read != region || at != offset && graph[**it].ty != F64X2,
            other => other.is_pure() || matches!(other, Operation::Proof(_)),
        };
        let second = *later.iter().take(FARTHEST).find(|it| !is_between(it))?;
        let are_floats = [first, second]
            .iter()
            .all(|it| graph[*it].arguments.first().is_some_and(|value| graph[*value].ty == F64));
        (graph[second].operation == Operation::Store(region, offset + LANE_BYTES)
            && are_floats
            && graph[first].arguments[1] == graph[second].arguments[1])
            .then_some([first, second])
    }

    fn pack(&self, pair: [Value; 2], depth: usize) -> Pack {
        let [left, right] = pair.map(|it| &self.graph[it]);
        if depth == 0
            || pair[0] == pair[1]
            || pair.iter().any(|it| self.uses.get(it.index()) != Some(&1))
        {
            return Pack::Scalars(pair);
        }
        match left.operation {
            Operation::Binary(
                opcode @ (Opcode::Fadd | Opcode::Fsub | Opcode::Fmul | Opcode::Fdiv),
            ) if right.operation == left.operation => Pack::Binary(
                opcode,
                [0, 1]
                    .map(|side| self.pack([left.arguments[side], right.arguments[side]], depth - 1))
                    .into(),
            ),
            Operation::Load(region, offset)
                if right.operation == Operation::Load(region, offset + LANE_BYTES)
                    && left.arguments[0] == right.arguments[0]
                    && self.can_load_late(pair) =>
            {
                Pack::Load(pair)
            }
            _ => Pack::Scalars(pair),
        }
    }

    /// Whether the first of two loads gives the same where the second is.
    fn can_load_late(&self, [first, second]: [Value; 2]) -> bool {
        let instructions = &self.graph[self.block].instructions;
        let Some(start) = instructions.iter().position(|it| *it == first) else { return false };
        let mut later = instructions.iter().enumerate().skip(start).take(FARTHEST);
        // The first store is put off until after both. It must come after the second load then, or not be to that place.
        let is_harmless = |position: usize, value: Value| match (
            self.graph[value].operation,
            self.graph[second].operation,
        ) {
            (Operation::Store(_, written), Operation::Load(_, read))
                if position == self.first_store =>
            {
                written != read
            }
            (other, _) => !other.has_effect(),
        };
        later
            .find(|(position, it)| **it == second || !is_harmless(*position, **it))
            .is_some_and(|(_, it)| *it == second)
    }
}

fn build(graph: &mut Graph, block: Block, pack: &Pack, store: Value) -> Value {
    let (vector, before) = match pack {
        Pack::Load([first, second]) => {
            (graph.add(graph[*first].operation, &graph[*second].arguments.clone(), F64X2), *second)
        }
        Pack::Binary(opcode, operands) => {
            let operands = operands.each_ref().map(|it| build(graph, block, it, store));
            (graph.add(Operation::Binary(*opcode), &operands, F64X2), store)
        }
        Pack::Scalars(pair) => (graph.add(Operation::Pair, pair, F64X2), store),
    };
    let instructions = &mut graph[block].instructions;
    let position =
        instructions.iter().position(|it| *it == before).expect("both are in this block");
    instructions.insert(position, vector);
    vector
}
