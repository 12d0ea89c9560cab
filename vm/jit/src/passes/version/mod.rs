//! Loop versioning: a second copy of an inner loop, without the checks that can be made before it.
//!
//! Each pass of the ordinary loop begins by testing whether the fast copy can run. That has no slow paths of its own: where one is needed, it goes on
//! in the ordinary loop, which so raises every fault in its usual place. A counted loop runs there in *stretches*, each as long as the
//! fuel and all the bounds allow, and pays once for each.

mod plan;

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64};
use foldhash::HashMap;
use plan::{Bound, Counter, Plan};

use super::memory::Memory;
use crate::ir::{Block, Copies, Edge, Exit, ExitKind, Graph, Operation, Value};

/// How many instructions may be copied in one function.
const BUDGET: usize = 1200;
/// Fewer passes than this would not repay the tests before a stretch.
const SHORTEST_STRETCH: i64 = 6;
/// With these, no sum of a counter, a stretch and a step overflows.
const LARGEST_STEP: i64 = 1 << 31;
const LARGEST_START: i64 = 1 << 61;
const LONGEST_STRETCH: i64 = 1 << 60;

pub fn run(graph: &mut Graph) {
    let flow = graph.flow();
    let memory = Memory::of(graph);
    let plans: Vec<_> =
        flow.loops().iter().filter_map(|it| Plan::of(graph, &flow, &memory, it)).collect();
    let mut copies = Copies::default();
    let mut budget = BUDGET;
    for plan in &plans {
        let Some(left) = budget.checked_sub(plan.size) else { continue };
        budget = left;
        let entry = graph.intercept(plan.blocks[0], |_| true);
        let at_entry = graph[plan.blocks[0]]
            .parameters
            .iter()
            .copied()
            .zip(graph[entry].parameters.clone())
            .collect();
        let ordinary = Edge { to: plan.blocks[0], arguments: graph[entry].parameters.clone() };
        Versioner {
            graph,
            plan,
            entry,
            before: entry,
            ordinary,
            at_entry,
            inside: HashMap::default(),
        }
        .build(&mut copies);
    }
    copies.repair(graph);
}

struct Versioner<'a> {
    graph: &'a mut Graph,
    plan: &'a Plan,
    /// The block that now has all the edges into the loop's header.
    entry: Block,
    /// The last block of the tests.
    before: Block,
    /// The way from those into the ordinary loop.
    ordinary: Edge,
    /// What the loop's values would be in the first pass, as far as the tests have worked them out.
    at_entry: HashMap<Value, Value>,
    /// The copies of those that change.
    inside: HashMap<Value, Value>,
}

impl Versioner<'_> {
    fn binary(&mut self, block: Block, opcode: Opcode, left: Value, right: Value) -> Value {
        self.graph.append(block, Operation::Binary(opcode), &[left, right], I64)
    }

    fn with_constant(&mut self, opcode: Opcode, left: Value, right: i64) -> Value {
        let right = self.graph.int(right);
        self.binary(self.before, opcode, left, right)
    }

    /// Adds a test, after which the fast copy runs only if the flag is as expected.
    fn require(&mut self, flag: Value, expected: bool) {
        let next = self.graph.add_block(false);
        let mut edges = [Edge::to(next), self.ordinary.clone()];
        edges.swap(0, usize::from(!expected));
        self.graph[self.before].exit = Exit::two_way(ExitKind::Branch, flag, edges);
        self.before = next;
    }

    fn require_that(&mut self, left: Value, condition: IntCC, right: Value) {
        let flag =
            self.graph.append(self.before, Operation::Compare(condition), &[left, right], I8);
        self.require(flag, true);
    }

    fn require_against(&mut self, left: Value, condition: IntCC, right: i64) {
        let right = self.graph.int(right);
        self.require_that(left, condition, right);
    }

    /// Works a value out before the loop, with the checks that it needs.
    fn first(&mut self, value: Value) -> Value {
        let value = self.plan.resolve(value);
        if let Some(known) = self.at_entry.get(&value) {
            return *known;
        }
        if !self.plan.defines(value) {
            return value;
        }
        // The proof is the last argument, and its checks may be what makes the others safe.
        let mut arguments: Vec<_> = self.graph[value]
            .arguments
            .clone()
            .into_iter()
            .rev()
            .map(|it| self.first(it))
            .collect();
        arguments.reverse();
        if matches!(self.graph[value].operation, Operation::Proof(_)) {
            self.require(arguments[0], false);
        }
        let copy = self.graph.append_copy(self.before, value, &arguments);
        self.at_entry.insert(value, copy);
        copy
    }

    /// What stands for a value in the fast copy.
    fn copy_of(&mut self, value: Value) -> Value {
        let value = self.plan.resolve(value);
        if self.plan.is_invariant(value) { self.first(value) } else { self.inside[&value] }
    }

    /// How far the counter can go on from its first value while a bound holds.
    fn room_under(&mut self, Bound { value, condition, limit, .. }: Bound) -> Value {
        let [value, limit] = [value, limit].map(|it| self.first(it));
        self.require_that(value, condition, limit);
        let room = self.binary(self.before, Opcode::Isub, limit, value);
        self.with_constant(
            Opcode::Iadd,
            room,
            if condition == IntCC::SignedLessThanOrEqual { 0 } else { -1 },
        )
    }

    /// The counter's value in the last pass of the stretch.
    fn last_of_stretch(&mut self, counter: &Counter) -> Value {
        // The loop's own end comes first, since that is where a short loop leaves.
        let mut room = self.room_under(counter.bounds[0]);
        self.require_against(room, IntCC::UnsignedGreaterThanOrEqual, SHORTEST_STRETCH);
        for bound in &counter.bounds[1..] {
            let other = self.room_under(*bound);
            room = self.binary(self.before, Opcode::Umin, room, other);
        }
        let [start, step] = [counter.parameter, counter.step].map(|it| self.first(it));
        self.require_against(start, IntCC::UnsignedLessThan, LARGEST_START);
        self.require_against(step, IntCC::SignedGreaterThan, 0);
        self.require_against(step, IntCC::SignedLessThan, LARGEST_STEP);
        let allowed = match counter.fuel {
            Some(fuel) => {
                let left = self.first(fuel.parameter);
                let passes = self.with_constant(
                    Opcode::Sshr,
                    left,
                    (fuel.most as u64).next_power_of_two().ilog2().into(),
                );
                self.require_against(passes, IntCC::SignedGreaterThan, 0);
                let further = self.with_constant(Opcode::Iadd, passes, -1);
                self.binary(self.before, Opcode::Imul, further, step)
            }
            None => self.graph.int(LONGEST_STRETCH),
        };
        room = self.binary(self.before, Opcode::Umin, room, allowed);
        self.binary(self.before, Opcode::Iadd, start, room)
    }

    fn build(mut self, copies: &mut Copies) {
        let plan = self.plan;
        let header = plan.blocks[0];
        let last = plan.counter.as_ref().map(|counter| (counter, self.last_of_stretch(counter)));
        let blocks: HashMap<_, _> =
            plan.blocks.iter().map(|it| (*it, self.graph.add_block(false))).collect();
        // It has all the header's parameters, and `fold` drops those that do not change.
        let latch = self.graph.add_block(false);
        for &original in &plan.blocks {
            self.copy_block(original, &blocks, latch);
            let contents = &self.graph[original];
            for value in contents
                .parameters
                .iter()
                .chain(&contents.instructions)
                .copied()
                .collect::<Vec<_>>()
            {
                copies.add(value, blocks[&original], self.copy_of(value));
            }
        }
        let parameters = self.graph[header].parameters.clone();
        let next: Vec<_> = parameters
            .iter()
            .map(|it| self.graph.add_parameter(latch, self.graph[*it].ty))
            .collect();
        let again = Edge { to: blocks[&header], arguments: next.clone() };
        self.graph[latch].exit = match last
            .zip(parameters.iter().position(|it| last.is_some_and(|last| last.0.parameter == *it)))
        {
            Some(((_, last), number)) => {
                let goes_on = self.graph.append(
                    latch,
                    Operation::Compare(IntCC::SignedLessThanOrEqual),
                    &[next[number], last],
                    I8,
                );
                let mut arguments = next.clone();
                // From the next counter, or the one before it would have to be kept.
                if let Some((fuel, left)) = self.fuel_at(latch, next[number])
                    && let Some(position) = parameters.iter().position(|it| *it == fuel)
                {
                    arguments[position] = left;
                }
                Exit::two_way(ExitKind::Stretch, goes_on, [again, Edge { to: header, arguments }])
            }
            None => Exit::jump(again),
        };
        self.graph[self.before].exit =
            Exit::jump(Edge { to: blocks[&header], arguments: self.ordinary.arguments.clone() });
    }

    fn copy_block(&mut self, original: Block, blocks: &HashMap<Block, Block>, latch: Block) {
        let block = blocks[&original];
        let contents = self.graph[original].clone();
        for &parameter in &contents.parameters {
            let copy = self.graph.add_parameter(block, self.graph[parameter].ty);
            self.inside.insert(parameter, copy);
        }
        if original == self.plan.blocks[0]
            && let Some(counter) = &self.plan.counter
        {
            let fuel = self.fuel_at(block, self.inside[&counter.parameter]);
            self.inside.extend(fuel);
        }
        for &value in contents.instructions.iter().filter(|it| !self.plan.is_invariant(**it)) {
            let arguments: Vec<_> = self.graph[value]
                .arguments
                .clone()
                .into_iter()
                .map(|it| self.copy_of(it))
                .collect();
            let copy = self.graph.append_copy(block, value, &arguments);
            self.inside.insert(value, copy);
        }
        let mut exit = contents.exit;
        if let Some(&edge) = self.plan.settled.get(&original) {
            if let Some(flag) = exit.flag().filter(|flag| self.plan.is_invariant(*flag)) {
                let flag = self.first(flag);
                self.require(flag, edge == 0);
            }
            exit.take_edge(edge);
        }
        for value in exit.values_mut() {
            *value = self.copy_of(*value);
        }
        for edge in &mut exit.edges {
            edge.to = if edge.to == self.entry {
                latch
            } else {
                blocks.get(&edge.to).copied().unwrap_or(edge.to)
            };
        }
        self.graph[block].exit = exit;
    }

    /// If each pass costs the same, the fuel follows from the counter, and is worked out only where the stretch is left.
    /// Gives the fuel's parameter, and what is left as the pass with this counter begins.
    fn fuel_at(&mut self, block: Block, counter: Value) -> Option<(Value, Value)> {
        let Counter { parameter, step, fuel, .. } = *self.plan.counter.as_ref()?;
        let fuel =
            fuel.filter(|fuel| fuel.is_always_the_most && self.graph.bits_of(step) == Some(1))?;
        let [start, left] = [parameter, fuel.parameter].map(|it| self.first(it));
        let passes = self.binary(block, Opcode::Isub, counter, start);
        let price = self.graph.int(fuel.most);
        let spent = self.binary(block, Opcode::Imul, passes, price);
        Some((fuel.parameter, self.binary(block, Opcode::Isub, left, spent)))
    }
}
