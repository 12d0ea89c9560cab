//! The ranges of ints, to remove bounds checks and the guards of division.
//!
//! Each int gets an interval, which the branches on the way narrow. A bound that is itself a value, such as an array's length, is proved on
//! demand by following sums and comparisons, and through a loop's counter by induction. That is Bodík, Gupta and Sarkar's ABCD, in small.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::{I32, I64};

use super::facts::Facts;
use super::fold::split_sum;
use crate::ir::{Block, Flow, Graph, Node, Operation, Region, Value};

/// Both ends are included. It is wider than an int, so that no step of the analysis overflows.
#[derive(Clone, Copy, PartialEq)]
struct Interval {
    least: i128,
    most: i128,
}

const ANY: Interval = Interval { least: i64::MIN as i128, most: i64::MAX as i128 };
/// No memory has room for more.
const LENGTHS: Interval = Interval { least: 0, most: 1 << 56 };
/// After so many rounds, an end that still moves is given up.
const EXACT_ROUNDS: usize = 3;
/// The values that one proof may look at.
const MOST_VISITS: usize = 48;

impl Interval {
    /// Any int if an end is none, since arithmetic wraps.
    fn new(least: i128, most: i128) -> Self {
        if least < ANY.least || most > ANY.most { ANY } else { Self { least, most } }
    }

    fn join(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), most: self.most.max(other.most) }
    }

    fn fits_32_bits(self) -> bool {
        self.least >= 0 && self.most <= u32::MAX.into()
    }
}

struct Ranges<'a> {
    flow: &'a Flow,
    facts: Facts<'a>,
    homes: Vec<Option<Block>>,
    /// `None` for a value that has not been reached yet.
    intervals: Vec<Option<Interval>>,
}

pub fn run(graph: &mut Graph) {
    let flow = graph.flow();
    let mut ranges = Ranges {
        flow: &flow,
        facts: Facts::of(graph, &flow),
        homes: graph.homes(),
        intervals: vec![None; graph.value_count()],
    };
    let mut round = 0;
    while ranges.grow(graph, round >= EXACT_ROUNDS) {
        round += 1;
    }
    let decide =
        |block: &Block| Some((*block, ranges.outcome(graph, graph[*block].exit.flag()?, *block)?));
    let decided: Vec<_> = flow.order.iter().filter_map(decide).collect();
    for &block in &flow.order {
        ranges.narrow_divisions(graph, block);
    }
    for (block, is_set) in decided {
        graph[block].exit.take_edge(usize::from(!is_set));
    }
}

impl Ranges<'_> {
    fn of(&self, graph: &Graph, value: Value) -> Option<Interval> {
        match graph[value].operation {
            _ if graph[value].ty != I64 => Some(ANY),
            Operation::Constant(bits) => Some(Interval::new(bits.into(), bits.into())),
            Operation::Address(_) => Some(ANY),
            _ => self.intervals[value.index()],
        }
    }

    /// A value's interval in a block. It is empty in one that has not been shown to be reached.
    fn within(&self, graph: &Graph, value: Value, block: Block) -> Option<Interval> {
        let mut interval = self.of(graph, value)?;
        for (condition, other) in
            self.facts.relations(value, block).filter(|_| graph[value].ty == I64)
        {
            let other = self.of(graph, other)?;
            let (least, most) = match condition {
                IntCC::Equal => (other.least, other.most),
                IntCC::NotEqual if other.least == other.most && other.least == interval.least => {
                    (other.least + 1, ANY.most)
                }
                IntCC::SignedLessThan => (ANY.least, other.most - 1),
                IntCC::SignedLessThanOrEqual => (ANY.least, other.most),
                IntCC::SignedGreaterThan => (other.least + 1, ANY.most),
                IntCC::SignedGreaterThanOrEqual => (other.least, ANY.most),
                IntCC::UnsignedLessThan if other.least >= 0 => (0, other.most - 1),
                IntCC::UnsignedLessThanOrEqual if other.least >= 0 => (0, other.most),
                _ => continue,
            };
            interval = Interval { least: interval.least.max(least), most: interval.most.min(most) };
        }
        (interval.least <= interval.most).then_some(interval)
    }

    /// One round over the whole function. Says whether any interval has grown.
    fn grow(&mut self, graph: &Graph, widens: bool) -> bool {
        let mut has_grown = false;
        for &block in &self.flow.order {
            let sources = self.flow.predecessors(block);
            let widens = widens && self.flow.has_edge_back_to(block);
            for (number, &parameter) in graph[block].parameters.iter().enumerate() {
                let passed = sources.iter().filter_map(|&(from, edge)| {
                    self.within(graph, graph[from].exit.edges[edge].arguments[number], from)
                });
                let found =
                    if block == Block::ENTRY { Some(ANY) } else { passed.reduce(Interval::join) };
                has_grown |= self.include(parameter, found, widens);
            }
            for &value in graph[block].instructions.iter().filter(|it| graph[**it].ty == I64) {
                has_grown |= self.include(value, self.result(graph, &graph[value], block), false);
            }
        }
        has_grown
    }

    fn include(&mut self, value: Value, found: Option<Interval>, widens: bool) -> bool {
        let Some(mut new) = found else { return false };
        let known = &mut self.intervals[value.index()];
        if let Some(old) = *known {
            new = new.join(old);
            if widens && new.least < old.least {
                new.least = if new.least >= 0 { 0 } else { ANY.least };
            }
            if widens && new.most > old.most {
                new.most = ANY.most;
            }
        }
        known.replace(new) != Some(new)
    }

    fn result(
        &self,
        graph: &Graph,
        Node { operation, arguments, .. }: &Node,
        block: Block,
    ) -> Option<Interval> {
        let operand = |number: usize| self.within(graph, arguments[number], block);
        Some(match *operation {
            Operation::Binary(opcode) => binary(opcode, operand(0)?, operand(1)?),
            Operation::Select => operand(1)?.join(operand(2)?),
            Operation::Unary(Opcode::Uextend) => {
                Interval::new(0, (1 << graph[arguments[0]].ty.bits()) - 1)
            }
            Operation::Load(Region::Length(_), _) => LENGTHS,
            _ => ANY,
        })
    }

    fn outcome(&self, graph: &Graph, flag: Value, block: Block) -> Option<bool> {
        let Operation::Compare(asked) = graph[flag].operation else { return None };
        let [left, right] = graph[flag].arguments[..] else { return None };
        let holds = |condition| self.holds(graph, condition, [left, right], block);
        [true, false].into_iter().find(|is_set| {
            graph[left].ty == I64 && holds(if *is_set { asked } else { asked.complement() })
        })
    }

    fn holds(
        &self,
        graph: &Graph,
        condition: IntCC,
        [left, right]: [Value; 2],
        block: Block,
    ) -> bool {
        let at_most = |slack| {
            Proof { ranges: self, graph, bound: right, assumed: Vec::new(), visits: 0 }
                .at_most(left, slack, block)
        };
        let interval = |value| self.within(graph, value, block).unwrap_or(ANY);
        match condition {
            IntCC::SignedLessThan => at_most(-1),
            IntCC::SignedLessThanOrEqual => at_most(0),
            IntCC::UnsignedLessThan => interval(left).least >= 0 && at_most(-1),
            IntCC::UnsignedLessThanOrEqual => interval(left).least >= 0 && at_most(0),
            IntCC::NotEqual => {
                interval(left).most < interval(right).least
                    || interval(right).most < interval(left).least
            }
            IntCC::Equal => false,
            _ => self.holds(graph, condition.swap_args(), [right, left], block),
        }
    }

    /// Without signs there is no `MinInt / -1`, and in 32 bits many processors divide three times as fast.
    fn narrow_divisions(&self, graph: &mut Graph, block: Block) {
        for value in std::mem::take(&mut graph[block].instructions) {
            let unsigned = match graph[value].operation {
                Operation::Binary(Opcode::Sdiv) => Some(Opcode::Udiv),
                Operation::Binary(Opcode::Srem) => Some(Opcode::Urem),
                _ => None,
            };
            if let Some(opcode) = unsigned {
                let operands = [0, 1].map(|side| graph[value].arguments[side]);
                let intervals = operands.map(|it| self.within(graph, it, block).unwrap_or(ANY));
                if intervals.iter().all(|it| it.fits_32_bits()) && !graph.is_constant(operands[1]) {
                    let narrow = operands.map(|it| {
                        graph.append(block, Operation::Unary(Opcode::Ireduce), &[it], I32)
                    });
                    let result = graph.append(block, Operation::Binary(opcode), &narrow, I32);
                    graph[value].operation = Operation::Unary(Opcode::Uextend);
                    graph[value].arguments = [result].into_iter().collect();
                } else if intervals.iter().all(|it| it.least >= 0) {
                    graph[value].operation = Operation::Binary(opcode);
                }
            }
            graph[block].instructions.push(value);
        }
    }
}

fn binary(opcode: Opcode, left: Interval, right: Interval) -> Interval {
    match opcode {
        Opcode::Iadd => Interval::new(left.least + right.least, left.most + right.most),
        Opcode::Isub => Interval::new(left.least - right.most, left.most - right.least),
        Opcode::Imul => {
            let products = [
                left.least * right.least,
                left.least * right.most,
                left.most * right.least,
                left.most * right.most,
            ];
            Interval::new(
                products.into_iter().fold(i128::MAX, i128::min),
                products.into_iter().fold(i128::MIN, i128::max),
            )
        }
        Opcode::Sdiv if right.least > 0 => {
            Interval::new(left.least.min(0) / right.least, left.most.max(0) / right.least)
        }
        Opcode::Srem if right.least >= 0 && right.most > 0 => {
            Interval::new(if left.least >= 0 { 0 } else { 1 - right.most }, right.most - 1)
        }
        Opcode::Band if right.least >= 0 => Interval::new(0, right.most),
        Opcode::Sshr => Interval::new(left.least.min(0), left.most.max(0)),
        Opcode::Smin => Interval::new(left.least.min(right.least), left.most.min(right.most)),
        Opcode::Smax => Interval::new(left.least.max(right.least), left.most.max(right.most)),
        _ => ANY,
    }
}

/// A search for why values are no larger than one bound.
struct Proof<'a> {
    ranges: &'a Ranges<'a>,
    graph: &'a Graph,
    bound: Value,
    /// The parameters whose proofs are under way, each with its slack.
    assumed: Vec<(Value, i128)>,
    visits: usize,
}

impl Proof<'_> {
    /// Whether `value <= bound + slack` in a block.
    fn at_most(&mut self, value: Value, slack: i128, block: Block) -> bool {
        let Self { ranges, graph, bound, .. } = *self;
        let interval = |value| ranges.within(graph, value, block).unwrap_or(ANY);
        self.visits += 1;
        if value == bound && slack >= 0 || interval(value).most <= interval(bound).least + slack {
            return true;
        }
        if self.visits > MOST_VISITS || value == bound {
            return false;
        }
        for (condition, other) in ranges.facts.relations(value, block) {
            let gap = match condition {
                IntCC::SignedLessThan => 1,
                IntCC::SignedLessThanOrEqual => 0,
                IntCC::UnsignedLessThan if interval(other).least >= 0 => 1,
                _ => continue,
            };
            if self.at_most(other, slack + gap, block) {
                return true;
            }
        }
        let arguments = &graph[value].arguments;
        match graph[value].operation {
            // A sum that wraps round at the top is only smaller for it.
            Operation::Binary(Opcode::Iadd) => {
                let (base, amount) = split_sum(graph, value);
                base != value
                    && interval(base).least + i128::from(amount) >= ANY.least
                    && self.at_most(base, slack - i128::from(amount), block)
            }
            Operation::Binary(Opcode::Srem) => {
                interval(arguments[1]).least >= 0 && self.at_most(arguments[1], slack + 1, block)
            }
            Operation::Binary(Opcode::Smin) => {
                arguments.iter().any(|it| self.at_most(*it, slack, block))
            }
            Operation::Parameter => self.for_each_edge(value, slack),
            _ => false,
        }
    }

    fn for_each_edge(&mut self, parameter: Value, slack: i128) -> bool {
        let Self { ranges, graph, bound, .. } = *self;
        if let Some(assumed) = self.assumed.iter().find(|it| it.0 == parameter) {
            return slack >= assumed.1;
        }
        let Some(block) = ranges.homes[parameter.index()].filter(|block| *block != Block::ENTRY)
        else {
            return false;
        };
        // The bound has to be the same value on each edge.
        if ranges.homes[bound.index()]
            .is_some_and(|home| home == block || !ranges.flow.dominates(home, block))
        {
            return false;
        }
        let Some(number) = graph[block].parameters.iter().position(|it| *it == parameter) else {
            return false;
        };
        self.assumed.push((parameter, slack));
        let holds = ranges.flow.predecessors(block).iter().all(|&(from, edge)| {
            self.at_most(graph[from].exit.edges[edge].arguments[number], slack, from)
        });
        self.assumed.pop();
        holds
    }
}
