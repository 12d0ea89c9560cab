//! Which instructions can change what a read gives.
//!
//! Each place that the function reads is a bit: a region with an offset. Types keep most of them apart, and two properties never overlap.

use foldhash::HashMap;

use crate::ir::{Block, Graph, Operation, Region, Value, Writes};

/// A set of places. With more than it has bits, some share one.
pub type Places = u64;

pub struct Memory {
    bits: HashMap<(Region, i32), Places>,
    /// The places that are counts, and the collector's flag.
    counts: Places,
}

fn place_of(operation: Operation) -> Option<(Region, i32)> {
    match operation {
        Operation::Find(family, _) | Operation::Load(Region::Keys(family), _) => {
            Some((Region::Keys(family), 0))
        }
        Operation::Load(Region::Fixed | Region::Inputs, _) => None,
        Operation::Load(region, offset) | Operation::Store(region, offset)
            if !region.is_volatile() =>
        {
            Some((region, offset))
        }
        _ => None,
    }
}

impl Memory {
    pub fn of(graph: &Graph) -> Self {
        let mut memory = Self { bits: HashMap::default(), counts: 0 };
        let operations = graph
            .blocks()
            .flat_map(|block| &graph[block].instructions)
            .map(|it| graph[*it].operation);
        for place in operations.filter(|it| it.reads()).filter_map(place_of) {
            let next = 1 << (memory.bits.len() % Places::BITS as usize);
            memory.bits.entry(place).or_insert(next);
        }
        memory.counts = memory.all(|region| matches!(region, Region::Count(_) | Region::Barrier));
        memory
    }

    fn all(&self, is_wanted: impl Fn(Region) -> bool) -> Places {
        self.bits.iter().filter(|it| is_wanted(it.0.0)).fold(0, |all, it| all | it.1)
    }

    /// The place that an operation reads or stores to: none if it never changes. `None` if it is volatile.
    pub fn place(&self, operation: Operation) -> Option<Places> {
        match operation {
            Operation::Load(region, _) | Operation::Store(region, _) if region.is_volatile() => {
                None
            }
            _ => Some(
                place_of(operation).and_then(|place| self.bits.get(&place)).copied().unwrap_or(0),
            ),
        }
    }

    /// A release writes nothing that matters: a cell that is taken for shared when it is no longer only goes the slow way.
    pub fn written_by(&self, graph: &Graph, value: Value) -> Places {
        match graph[value].operation {
            store @ Operation::Store(..) => self.place(store).unwrap_or(0),
            Operation::Retain(family) => self.all(|region| region == Region::Count(family)),
            _ => match graph.effects(value).map(|effects| effects.writes) {
                None | Some(Writes::Nothing) => 0,
                Some(Writes::Counts) => self.counts,
                Some(Writes::Container(family)) => {
                    self.counts
                        | self.all(|region| {
                            region == Region::Length(family) || region == Region::Keys(family)
                        })
                }
                Some(Writes::Everything) => Places::MAX,
            },
        }
    }

    pub fn written_in(&self, graph: &Graph, blocks: &[Block]) -> Places {
        blocks
            .iter()
            .flat_map(|block| &graph[*block].instructions)
            .fold(0, |all, it| all | self.written_by(graph, *it))
    }

    /// Whether an instruction gives the same wherever its arguments and its proof are, if only these places are written.
    pub fn can_move(&self, graph: &Graph, value: Value, written: Places) -> bool {
        let operation = graph[value].operation;
        graph.is_harmless(value)
            || operation.reads()
                && !graph.is_pinned(value)
                && self.place(operation).is_some_and(|place| place & written == 0)
    }
}
