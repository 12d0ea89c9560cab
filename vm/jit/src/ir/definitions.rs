//! Giving something that is defined in several blocks a single definition at each use.
//!
//! Parameters go where definitions meet, as Cytron and others describe, but only once a use asks for them.

use std::collections::BTreeMap;

use cranelift_codegen::ir::Type;
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::{Block, Flow, Graph, Value};

/// One variable's definitions.
pub(super) struct Definitions<'a> {
    flow: &'a Flow,
    ty: Type,
    at_end: &'a HashMap<Block, Value>,
    merges: HashSet<Block>,
    at_start: HashMap<Block, Value>,
}

impl<'a> Definitions<'a> {
    pub fn new(
        flow: &'a Flow,
        frontiers: &[SmallVec<[Block; 2]>],
        ty: Type,
        at_end: &'a HashMap<Block, Value>,
    ) -> Self {
        let mut merges = HashSet::default();
        let mut open: Vec<_> = at_end.keys().copied().collect();
        while let Some(block) = open.pop() {
            open.extend(frontiers[block.index()].iter().filter(|merge| merges.insert(**merge)));
        }
        Self { flow, ty, at_end, merges, at_start: HashMap::default() }
    }

    /// Its value as a block begins. It is zero where nothing has defined it.
    pub fn at_start_of(&mut self, graph: &mut Graph, block: Block) -> Value {
        let mut unfilled = Vec::new();
        let value = self.look_up(graph, block, &mut unfilled);
        while let Some(merge) = unfilled.pop() {
            for &(from, number) in self.flow.predecessors(merge) {
                let passed = self
                    .at_end
                    .get(&from)
                    .copied()
                    .unwrap_or_else(|| self.look_up(graph, from, &mut unfilled));
                graph[from].exit.edges[number].arguments.push(passed);
            }
        }
        value
    }

    fn look_up(&mut self, graph: &mut Graph, first: Block, unfilled: &mut Vec<Block>) -> Value {
        let mut block = first;
        let value = loop {
            if let Some(known) = self.at_start.get(&block) {
                break *known;
            }
            if self.merges.contains(&block) {
                unfilled.push(block);
                break graph.add_parameter(block, self.ty);
            }
            if block == Block::ENTRY {
                break graph.constant(self.ty, 0);
            }
            match self.at_end.get(&self.flow.dominator(block)) {
                Some(defined) => break *defined,
                None => block = self.flow.dominator(block),
            }
        };
        self.at_start.extend([(first, value), (block, value)]);
        value
    }
}

/// The values of blocks that a pass has copied. What follows those blocks may be reached from either.
#[derive(Default)]
pub struct Copies(BTreeMap<Value, HashMap<Block, Value>>);

impl Copies {
    /// Notes what stands for a value in the copy of its block.
    pub fn add(&mut self, original: Value, block: Block, copy: Value) {
        self.0.entry(original).or_default().insert(block, copy);
    }

    /// Gives each use of an original the right one of its definitions.
    pub fn repair(self, graph: &mut Graph) {
        if self.0.is_empty() {
            return;
        }
        let flow = graph.flow();
        let frontiers = flow.frontiers();
        let homes = graph.homes();
        let mut users = BTreeMap::<Value, Vec<Block>>::new();
        for &block in &flow.order {
            let operands =
                graph[block].instructions.iter().flat_map(|it| &graph[*it].arguments).copied();
            for value in operands.chain(graph[block].exit.values()) {
                if homes[value.index()] != Some(block) && self.0.contains_key(&value) {
                    users.entry(value).or_default().push(block);
                }
            }
        }
        // All uses are found first, since the new parameters are passed originals that must stay.
        let lengths: Vec<_> = graph.blocks().map(|block| graph[block].parameters.len()).collect();
        let mut replacements = HashMap::default();
        for (original, mut at_end) in self.0 {
            let Some(blocks) = users.get(&original) else { continue };
            at_end.extend(homes[original.index()].map(|home| (home, original)));
            let mut definitions = Definitions::new(&flow, &frontiers, graph[original].ty, &at_end);
            for &block in blocks {
                replacements.insert((block, original), definitions.at_start_of(graph, block));
            }
        }
        for &block in &flow.order {
            let replace = |value: &mut Value| {
                *value = replacements.get(&(block, *value)).copied().unwrap_or(*value)
            };
            for instruction in graph[block].instructions.clone() {
                for value in &mut graph[instruction].arguments {
                    replace(value);
                }
            }
            let exit = &mut graph[block].exit;
            let passed = exit
                .edges
                .iter_mut()
                .flat_map(|edge| &mut edge.arguments[..lengths[edge.to.index()]]);
            for value in exit.arguments.iter_mut().chain(passed) {
                replace(value);
            }
        }
    }
}
