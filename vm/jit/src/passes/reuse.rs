//! Value numbering: an instruction that has been done before, on every path, is not done again.
//!
//! A read counts as the same only while its place has the same *version*, which each store or call that may write there ends.
//! A read that only a slow path stands in the way of is done again on that path instead, so a key is found once for several changes.

use cranelift_codegen::ir::Type;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::memory::{Memory, Places};
use crate::ir::{Arguments, Block, ExitKind, Flow, Graph, Operation, Region, Value};

/// How many blocks back, and through how many merges, a read is looked for.
const FARTHEST_BLOCKS: usize = 24;
const MOST_MERGES: usize = 4;

type Versions = [u32; Places::BITS as usize];

#[derive(PartialEq, Eq, Hash)]
struct Key {
    operation: Operation,
    /// Without any proof.
    operands: Arguments,
    ty: Type,
    version: u32,
}

struct Numbering<'a> {
    flow: &'a Flow,
    memory: Memory,
    homes: Vec<Option<Block>>,
    known: HashMap<Key, SmallVec<[(Block, Value); 1]>>,
    /// Each block's versions as it begins, and as it ends.
    at_start: Vec<Versions>,
    at_end: Vec<Versions>,
    last_version: u32,
}

pub fn run(graph: &mut Graph) {
    let flow = graph.flow();
    let memory = Memory::of(graph);
    let merged = merged_places(graph, &flow, &memory);
    let blank = vec![[0; _]; graph.block_count()];
    let mut numbering = Numbering {
        flow: &flow,
        memory,
        homes: graph.homes(),
        known: HashMap::default(),
        at_start: blank.clone(),
        at_end: blank,
        last_version: 0,
    };
    for &block in &flow.order {
        numbering.at_end[block.index()] = numbering.at_end[flow.dominator(block).index()];
        numbering.end_versions(block, merged[block.index()]);
        numbering.at_start[block.index()] = numbering.at_end[block.index()];
        for position in 0..graph[block].instructions.len() {
            numbering.visit(graph, block, graph[block].instructions[position]);
        }
    }
    graph.settle();
}

/// For each block, the places of which several versions meet there.
fn merged_places(graph: &Graph, flow: &Flow, memory: &Memory) -> Vec<Places> {
    let frontiers = flow.frontiers();
    let mut merged = vec![0; graph.block_count()];
    let mut open: Vec<_> =
        flow.order.iter().map(|block| (*block, memory.written_in(graph, &[*block]))).collect();
    while let Some((block, written)) = open.pop() {
        for &merge in &frontiers[block.index()] {
            let added = written & !merged[merge.index()];
            merged[merge.index()] |= added;
            open.extend((added != 0).then_some((merge, added)));
        }
    }
    merged
}

fn version(versions: &Versions, place: Places) -> u32 {
    versions.get(place.trailing_zeros() as usize).copied().unwrap_or(0)
}

impl Numbering<'_> {
    fn end_versions(&mut self, block: Block, mut places: Places) {
        self.last_version += 1;
        while places != 0 {
            self.at_end[block.index()][places.trailing_zeros() as usize] = self.last_version;
            places &= places - 1;
        }
    }

    fn visit(&mut self, graph: &mut Graph, block: Block, value: Value) {
        graph.resolve_arguments(value);
        self.end_versions(block, self.memory.written_by(graph, value));
        let operation = graph[value].operation;
        let Some(place) = self.memory.place(operation) else { return };
        let version = version(&self.at_end[block.index()], place);
        let arguments = graph[value].arguments.clone();
        if let Operation::Store(region, offset) = operation
            && place != 0
        {
            let key = Key {
                operation: Operation::Load(region, offset),
                operands: arguments[1..].into(),
                ty: graph[arguments[0]].ty,
                version,
            };
            return self.known.entry(key).or_default().push((block, arguments[0]));
        }
        if !operation.is_pure() && !operation.reads() && !matches!(operation, Operation::Proof(_)) {
            return;
        }
        let operands = &arguments[..arguments.len() - usize::from(operation.reads())];
        match self.find(graph, value, operands, block, MOST_MERGES) {
            Some(earlier) => graph.replace(value, earlier),
            None => self
                .known
                .entry(Key { operation, operands: operands.into(), ty: graph[value].ty, version })
                .or_default()
                .push((block, value)),
        }
    }

    /// What an instruction would give with these operands, at the end of what has been visited of a block.
    fn find(
        &mut self,
        graph: &mut Graph,
        value: Value,
        operands: &[Value],
        block: Block,
        merges: usize,
    ) -> Option<Value> {
        let operation = graph[value].operation;
        let place = self.memory.place(operation)?;
        let key = Key {
            operation,
            operands: operands.into(),
            ty: graph[value].ty,
            version: version(&self.at_end[block.index()], place),
        };
        if let Some(found) = self
            .known
            .get(&key)
            .and_then(|all| all.iter().rfind(|it| self.flow.dominates(it.0, block)))
        {
            return Some(found.1);
        }
        if merges == 0
            || graph[block].is_cold
            || !matches!(operation, Operation::Find(..) | Operation::Load(Region::Fields, _))
        {
            return None;
        }

        let mut dominators =
            std::iter::successors(Some(block), |it| Some(self.flow.dominator(*it)))
                .take(FARTHEST_BLOCKS);
        let merge = dominators.find(|it| self.flow.predecessors(*it).len() > 1)?;
        let sources = self.flow.predecessors(merge);
        let is_slow = |from: Block| graph[from].is_cold && graph[from].exit.kind == ExitKind::Jump;
        let mut fast = sources.iter().filter(|edge| !is_slow(edge.0));
        let fast = *fast.next().filter(|_| fast.next().is_none())?;
        // A search is safe anywhere, and a load only after its proof.
        let proof = *graph[value].arguments.last()?;
        let is_safe = matches!(operation, Operation::Find(..))
            || !graph.is_pinned(value) && self.is_before(proof, merge);
        if !is_safe
            || self.flow.has_edge_back_to(merge)
            || version(&self.at_start[merge.index()], place) != key.version
        {
            return None;
        }

        let passed = self.passed(graph, operands, merge, fast)?;
        let earlier = self.find(graph, value, &passed, fast.0, merges - 1)?;
        let pinned = graph.flag(false);
        for &(from, number) in sources {
            let mut arguments = self.passed(graph, operands, merge, (from, number))?;
            arguments.push(pinned);
            let again = if (from, number) == fast {
                earlier
            } else {
                graph.append_copy(from, value, &arguments)
            };
            graph[from].exit.edges[number].arguments.push(again);
        }
        let parameter = graph.add_parameter(merge, key.ty);
        self.homes.resize(graph.value_count(), None);
        self.homes[parameter.index()] = Some(merge);
        self.known.entry(key).or_default().push((merge, parameter));
        Some(parameter)
    }

    fn is_before(&self, value: Value, merge: Block) -> bool {
        self.homes
            .get(value.index())
            .copied()
            .flatten()
            .is_none_or(|home| home != merge && self.flow.dominates(home, merge))
    }

    /// What some values are at the start of an edge into a merge, unless they come after that.
    fn passed(
        &self,
        graph: &Graph,
        values: &[Value],
        merge: Block,
        (from, edge): (Block, usize),
    ) -> Option<Arguments> {
        let passed = |value: &Value| match graph[merge].parameters.iter().position(|it| it == value)
        {
            Some(number) => Some(graph.resolve(graph[from].exit.edges[edge].arguments[number])),
            None => self.is_before(*value, merge).then_some(*value),
        };
        values.iter().map(passed).collect()
    }
}
