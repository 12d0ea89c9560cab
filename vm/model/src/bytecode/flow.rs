//! Which registers matter at each instruction: the collector's roots, the same in both tiers.
//!
//! These are two ordinary dataflow problems: liveness for references, and "may be non-zero" for
//! counted registers. The result is what other runtimes call a stack map.

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::{Bytecode, Effect, Instruction, Register};
use crate::registry::{FunctionDefinition, Registry};
use crate::types::SlotKind;

/// Above this many bits in a table, every register is taken to matter everywhere.
const LARGEST_TABLE: usize = 1 << 26;

/// What is known of a function's object and counted registers before each instruction.
pub struct Flow {
    /// The registers that the frame answers for: not the parameters that its caller lends.
    tracked: Vec<(Register, SlotKind)>,
    /// Each register's place in `tracked`.
    bits: Vec<Option<u16>>,
    /// Object registers that are still needed, and counted ones that may be non-zero.
    rows: Option<Vec<FixedBitSet>>,
}

/// One instruction's effects on the tracked registers.
#[derive(Default)]
struct Node {
    successors: SmallVec<[usize; 2]>,
    handler: Option<usize>,
    used: SmallVec<[usize; 2]>,
    written: SmallVec<[usize; 1]>,
    updated: SmallVec<[usize; 1]>,
    emptied: Option<usize>,
}

impl Flow {
    /// The code must have been verified against the function.
    pub fn analyse(registry: &Registry, function: &FunctionDefinition, code: &Bytecode) -> Self {
        let mut is_lent = Vec::new();
        for (ty, is_written_back) in function.inputs() {
            is_lent.resize(is_lent.len() + registry.width(&ty), !is_written_back);
        }
        let mut flow = Self { tracked: Vec::new(), bits: Vec::new(), rows: None };
        for (index, kind) in
            code.registers.iter().flat_map(|ty| registry.slot_kinds(ty)).enumerate()
        {
            let is_tracked =
                (kind.is_counted() || kind.is_traced()) && is_lent.get(index) != Some(&true);
            flow.bits.push(is_tracked.then_some(flow.tracked.len() as u16));
            if is_tracked {
                flow.tracked.push((Register(index as u16), kind));
            }
        }
        let length = code.instructions.len();
        if !flow.tracked.is_empty() && flow.tracked.len() * length <= LARGEST_TABLE {
            let nodes: Vec<_> =
                (0..length).map(|at| flow.node(code, at, registry, function)).collect();
            let parameters = flow.mask(|register, _| register.index() < is_lent.len());
            let objects = flow.mask(|_, kind| kind == SlotKind::Object);
            let mut rows = flow.needed(&nodes, code, registry, &parameters);
            for (row, mut held) in rows.iter_mut().zip(held(&nodes, &parameters)) {
                held.difference_with(&objects);
                row.intersect_with(&objects);
                row.union_with(&held);
            }
            flow.rows = Some(rows);
        }
        flow
    }

    /// The registers that hold a needed object or may hold a count, before this instruction.
    pub fn occupied(&self, position: usize) -> impl Iterator<Item = (Register, SlotKind)> {
        let row = self.rows.as_ref().map(|rows| &rows[position]);
        let tracked = self.tracked.iter().enumerate();
        tracked.filter(move |(bit, _)| row.is_none_or(|row| row[*bit])).map(|(_, entry)| *entry)
    }

    /// The registers that the collector follows while this instruction runs.
    pub fn roots(&self, position: usize) -> impl Iterator<Item = (Register, SlotKind)> {
        self.occupied(position).filter(|(_, kind)| kind.is_traced())
    }

    /// Whether a counted register may hold a count of its own before this instruction.
    pub fn may_hold(&self, position: usize, register: Register) -> bool {
        let rows = self.rows.as_ref();
        self.bit(register).is_some_and(|bit| rows.is_none_or(|rows| rows[position][bit]))
    }

    fn bit(&self, register: Register) -> Option<usize> {
        self.bits[register.index()].map(usize::from)
    }

    fn mask(&self, includes: impl Fn(Register, SlotKind) -> bool) -> FixedBitSet {
        let mut mask = FixedBitSet::with_capacity(self.tracked.len());
        for (bit, (register, kind)) in self.tracked.iter().enumerate() {
            mask.set(bit, includes(*register, *kind));
        }
        mask
    }

    fn node(
        &self,
        code: &Bytecode,
        position: usize,
        registry: &Registry,
        function: &FunctionDefinition,
    ) -> Node {
        let handler = code.handler_at(position).map(|label| label.index());
        let mut node = Node { handler, ..Node::default() };
        let mut goes_on = true;
        let verified = code.effects(registry, function, position, &mut |effect| match effect {
            Effect::Read(register) => node.used.extend(self.bit(register)),
            Effect::Write(register) => node.written.extend(self.bit(register)),
            Effect::Update(register) => {
                node.used.extend(self.bit(register));
                node.updated.extend(self.bit(register));
            }
            Effect::Jump(target) => node.successors.push(target.index()),
            Effect::Stop => goes_on = false,
        });
        debug_assert_eq!(verified, Ok(()));
        node.successors.extend(goes_on.then_some(position + 1));
        if let Instruction::Clear { result: register } = code.instructions[position] {
            node.emptied = self.bit(register);
        }
        node
    }

    /// Liveness, in which `ref` parameters and the named locals in scope count as used.
    fn needed(
        &self,
        nodes: &[Node],
        code: &Bytecode,
        registry: &Registry,
        parameters: &FixedBitSet,
    ) -> Vec<FixedBitSet> {
        let mut rows = vec![parameters.clone(); nodes.len()];
        for local in &code.locals {
            let registers = (0..registry.width(&local.ty)).map(|slot| local.register.plus(slot));
            for bit in registers.filter_map(|register| self.bit(register)) {
                for position in local.scope.clone() {
                    rows[position as usize].insert(bit);
                }
            }
        }
        let mut row = parameters.clone();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (position, node) in nodes.iter().enumerate().rev() {
                row.clear();
                for successor in &node.successors {
                    row.union_with(&rows[*successor]);
                }
                for bit in &node.written {
                    row.remove(*bit);
                }
                if let Some(handler) = &node.handler {
                    row.union_with(&rows[*handler]);
                }
                row.extend(node.used.iter().copied());
                changed |= merge(&mut rows[position], &row);
            }
        }
        rows
    }
}

/// Which registers may be non-zero.
fn held(nodes: &[Node], parameters: &FixedBitSet) -> Vec<FixedBitSet> {
    let mut rows = vec![FixedBitSet::with_capacity(parameters.len()); nodes.len()];
    rows[0].union_with(parameters);
    let mut row = parameters.clone();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (position, node) in nodes.iter().enumerate() {
            // What is changed in place may get its first cell, and then meet the collector.
            rows[position].extend(node.updated.iter().copied());
            row.clone_from(&rows[position]);
            changed |= node.handler.is_some_and(|handler| merge(&mut rows[handler], &row));
            row.extend(node.written.iter().copied());
            if let Some(bit) = &node.emptied {
                row.remove(*bit);
            }
            for successor in &node.successors {
                changed |= merge(&mut rows[*successor], &row);
            }
        }
    }
    rows
}

fn merge(into: &mut FixedBitSet, from: &FixedBitSet) -> bool {
    let is_new = !from.is_subset(into);
    into.union_with(from);
    is_new
}
