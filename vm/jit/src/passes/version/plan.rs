//! What a loop's fast copy could do without, and whether that is worth a copy.
//!
//! Only the hot blocks count, since the copy has no others. Much that changes in the ordinary loop does so only on its slow paths.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use foldhash::{HashMap, HashSet};

use crate::ir::{Block, Check, ExitKind, Flow, Graph, Loop, Operation, Value};
use crate::passes::fold::split_sum;
use crate::passes::memory::{Memory, Places};

const LARGEST_LOOP: usize = 400;
/// A check or a read that leaves the loop has to stand for so many instructions that stay, or more.
const INSTRUCTIONS_PER_SAVING: usize = 16;

pub struct Plan {
    /// The hot blocks in order, and so the header first.
    pub blocks: Vec<Block>,
    pub size: usize,
    pub counter: Option<Counter>,
    /// The blocks whose exits are decided before the loop, each with the edge that it takes.
    pub settled: HashMap<Block, usize>,
    /// The parameters that the hot blocks pass only one value.
    same: HashMap<Value, Value>,
    /// The loop's values, each with whether it is the same in every pass.
    values: HashMap<Value, bool>,
}

/// A parameter of the header that each pass adds the same to.
pub struct Counter {
    pub parameter: Value,
    pub step: Value,
    /// The first is the loop's own end.
    pub bounds: Vec<Bound>,
    pub fuel: Option<Fuel>,
}

/// What has to hold for a pass to go on: that the counter, plus something that does not change, is below a limit.
#[derive(Clone, Copy)]
pub struct Bound {
    pub value: Value,
    pub condition: IntCC,
    pub limit: Value,
    block: Block,
    edge: usize,
}

#[derive(Clone, Copy)]
pub struct Fuel {
    pub parameter: Value,
    /// The steps that one pass may take.
    pub most: i64,
    pub is_always_the_most: bool,
}

/// A loop's hot blocks while they are analysed.
struct Hot<'a> {
    graph: &'a Graph,
    flow: &'a Flow,
    blocks: HashSet<Block>,
    header: Block,
}

impl Hot<'_> {
    /// What the hot edges into a block pass one of its parameters.
    fn passed(&self, block: Block, number: usize) -> impl Iterator<Item = Value> {
        let edges =
            self.flow.predecessors(block).iter().filter(|edge| self.blocks.contains(&edge.0));
        edges.map(move |&(from, edge)| self.graph[from].exit.edges[edge].arguments[number])
    }

    fn is_in_each_pass(&self, block: Block) -> bool {
        self.flow
            .predecessors(self.header)
            .iter()
            .all(|edge| !self.blocks.contains(&edge.0) || self.flow.dominates(block, edge.0))
    }

    /// An object that only some passes use may well be `none`, and the fast copy would then never run.
    fn may_test_early(&self, check: Check, block: Block) -> bool {
        check != Check::Object || self.is_in_each_pass(block)
    }
}

impl Plan {
    pub fn of(graph: &Graph, flow: &Flow, memory: &Memory, whole: &Loop) -> Option<Self> {
        let header = whole.header;
        let mut hot = Hot { graph, flow, blocks: HashSet::default(), header };
        let mut blocks = Vec::new();
        for &block in whole.blocks.iter().filter(|it| !graph[**it].is_cold) {
            if block == header
                || flow.predecessors(block).iter().any(|edge| hot.blocks.contains(&edge.0))
            {
                hot.blocks.insert(block);
                blocks.push(block);
            }
        }
        let size = blocks.iter().map(|it| graph[*it].instructions.len() + 1).sum();
        let written = memory.written_in(graph, &blocks);
        let goes_round = flow.predecessors(header).iter().any(|edge| hot.blocks.contains(&edge.0));
        if !goes_round
            || size > LARGEST_LOOP
            || written == Places::MAX
            || blocks[1..].iter().any(|it| flow.has_edge_back_to(*it))
        {
            return None;
        }

        let mut plan = Self {
            blocks,
            size,
            counter: None,
            settled: HashMap::default(),
            same: HashMap::default(),
            values: HashMap::default(),
        };
        plan.find_invariants(&hot, memory, written);
        let reads = plan
            .values
            .iter()
            .filter(|(value, is_invariant)| **is_invariant && graph[**value].operation.reads())
            .count();
        let invariant_savings = reads + plan.settled.len();
        let mut counted = HashMap::default();
        let counter = (0..graph[header].parameters.len())
            .find_map(|number| plan.counter_at(&hot, number, &mut counted));
        // The loop's own end is only traded for that of the stretch.
        let counted_savings = counted.len().saturating_sub(1);
        let is_worth = |savings: usize| savings * INSTRUCTIONS_PER_SAVING >= size;
        if counted_savings > 0 && is_worth(counted_savings) {
            plan.counter = counter;
            plan.settled.extend(counted);
        }
        (plan.counter.is_some() || invariant_savings >= 2 && is_worth(invariant_savings))
            .then_some(plan)
    }

    pub fn resolve(&self, value: Value) -> Value {
        self.same.get(&value).copied().unwrap_or(value)
    }

    pub fn defines(&self, value: Value) -> bool {
        self.values.contains_key(&value)
    }

    pub fn is_invariant(&self, value: Value) -> bool {
        self.values.get(&self.resolve(value)).is_none_or(|is_invariant| *is_invariant)
    }

    /// The one value that the hot edges pass a parameter, if there is only one.
    fn only_passed(&self, hot: &Hot<'_>, block: Block, number: usize) -> Option<Value> {
        let mut passed = hot.passed(block, number).map(|it| self.resolve(it));
        passed.next().filter(|first| passed.all(|it| it == *first))
    }

    fn find_invariants(&mut self, hot: &Hot<'_>, memory: &Memory, written: Places) {
        let graph = hot.graph;
        for block in self.blocks.clone().into_iter().skip(1) {
            for (number, &parameter) in graph[block].parameters.iter().enumerate() {
                self.values.insert(parameter, false);
                self.same
                    .extend(self.only_passed(hot, block, number).map(|only| (parameter, only)));
            }
        }
        for (number, &parameter) in graph[hot.header].parameters.iter().enumerate() {
            self.values
                .insert(parameter, self.only_passed(hot, hot.header, number) == Some(parameter));
        }
        for block in self.blocks.clone() {
            for &value in &graph[block].instructions {
                let can_move = match graph[value].operation {
                    Operation::Proof(check) => hot.may_test_early(check, block),
                    _ => memory.can_move(graph, value, written),
                };
                self.values.insert(
                    value,
                    can_move && graph[value].arguments.iter().all(|it| self.is_invariant(*it)),
                );
            }
            if let ExitKind::Check(check) = graph[block].exit.kind
                && self.is_invariant(graph[block].exit.arguments[0])
                && hot.may_test_early(check, block)
            {
                self.settled.insert(block, 1);
            }
        }
    }

    /// Gives `settled` the exits that a stretch decides, if this parameter counts the loop.
    fn counter_at(
        &self,
        hot: &Hot<'_>,
        number: usize,
        settled: &mut HashMap<Block, usize>,
    ) -> Option<Counter> {
        let graph = hot.graph;
        let parameter = graph[hot.header].parameters[number];
        let next = &graph[self.only_passed(hot, hot.header, number)?];
        let (Operation::Binary(Opcode::Iadd), &[base, step]) =
            (next.operation, &next.arguments[..])
        else {
            return None;
        };
        if self.resolve(base) != parameter
            || !self.is_invariant(step)
            || graph.bits_of(step).is_some_and(|step| step <= 0)
        {
            return None;
        }
        let mut bounds: Vec<_> =
            self.blocks.iter().filter_map(|block| self.bound_at(hot, *block, parameter)).collect();
        let end =
            bounds.iter().position(|bound| graph[bound.block].exit.kind == ExitKind::Branch)?;
        bounds.swap(0, end);
        settled.extend(bounds.iter().map(|bound| (bound.block, bound.edge)));
        let fuel = (0..graph[hot.header].parameters.len())
            .find_map(|number| self.fuel_at(hot, number, settled));
        Some(Counter { parameter, step, bounds, fuel })
    }

    fn follows(&self, graph: &Graph, value: Value, counter: Value) -> bool {
        let value = self.resolve(value);
        value == counter
            || self.defines(value)
                && match (graph[value].operation, &graph[value].arguments[..]) {
                    (Operation::Binary(Opcode::Iadd), &[left, right]) => {
                        [[left, right], [right, left]].iter().any(|[moving, fixed]| {
                            self.is_invariant(*fixed) && self.follows(graph, *moving, counter)
                        })
                    }
                    _ => false,
                }
    }

    fn bound_at(&self, hot: &Hot<'_>, block: Block, counter: Value) -> Option<Bound> {
        let graph = hot.graph;
        let exit = &graph[block].exit;
        let flag = &graph[self.resolve(exit.flag()?)];
        let (Operation::Compare(asked), &[left, right]) = (flag.operation, &flag.arguments[..])
        else {
            return None;
        };
        let (edge, holds) = match [0, 1].map(|edge| hot.blocks.contains(&exit.edges[edge].to)) {
            [true, false] => (0, asked),
            [false, true] => (1, asked.complement()),
            _ => return None,
        };
        let mut ways = [(left, holds, right), (right, holds.swap_args(), left)].into_iter();
        let (value, condition, limit) = ways.find(|&(value, condition, limit)| {
            let is_upper = matches!(
                condition,
                IntCC::SignedLessThan | IntCC::SignedLessThanOrEqual | IntCC::UnsignedLessThan
            );
            is_upper && self.is_invariant(limit) && self.follows(graph, value, counter)
        })?;
        hot.is_in_each_pass(block).then_some(Bound { value, condition, limit, block, edge })
    }

    /// Gives `settled` the checks for steps, if this parameter is the fuel and each path takes a known amount of it.
    fn fuel_at(
        &self,
        hot: &Hot<'_>,
        number: usize,
        settled: &mut HashMap<Block, usize>,
    ) -> Option<Fuel> {
        let graph = hot.graph;
        let parameter = graph[hot.header].parameters[number];
        // The fewest and the most steps that have been taken from it.
        let mut spent = HashMap::from_iter([(parameter, [0, 0])]);
        let merged = |spent: &HashMap<Value, [i64; 2]>, block, number| {
            hot.passed(block, number).try_fold([i64::MAX, 0], |all, it| {
                spent.get(&it).map(|one| [all[0].min(one[0]), all[1].max(one[1])])
            })
        };
        let mut checks = Vec::new();
        let mut needed = 0;
        for &block in &self.blocks {
            for (number, parameter) in
                graph[block].parameters.iter().enumerate().filter(|_| block != hot.header)
            {
                spent.extend(merged(&spent, block, number).map(|steps| (*parameter, steps)));
            }
            for &value in &graph[block].instructions {
                if let (base, amount @ -0xFFFF..0) = split_sum(graph, value)
                    && let Some(before) = spent.get(&base)
                {
                    spent.insert(value, before.map(|steps| steps - amount));
                }
            }
            if let (ExitKind::Check(Check::Steps), Some(flag)) =
                (&graph[block].exit.kind, graph[block].exit.flag())
                && let Some(before) = graph[flag].arguments.first().and_then(|fuel| spent.get(fuel))
            {
                checks.push((block, 1));
                needed = needed.max(before[1] + 1);
            }
        }
        let [fewest, most] = merged(&spent, hot.header, number).filter(|_| needed > 0)?;
        settled.extend(checks);
        Some(Fuel {
            parameter,
            most: most.max(needed),
            is_always_the_most: fewest == most.max(needed),
        })
    }
}
