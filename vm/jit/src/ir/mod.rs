//! The optimiser's form of a function: blocks of values in static single assignment.
//!
//! It says what Cranelift's form cannot: which branches are checks, which loads depend on which checks, what each access
//! may overlap, and where counts are taken and given up. A slow path is a cold block that stores the registers which shared code needs.

mod builder;
mod definitions;
mod flow;
mod operation;
mod print;
mod verify;

use std::ops::{Index, IndexMut};

use bpvm_vm::image::CellLayout;
pub use builder::{Builder, Variable};
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{Opcode, Type};
pub use definitions::Copies;
pub use flow::{Flow, Loop};
use foldhash::HashMap;
pub use operation::{Call, Callee, Check, Effects, Fact, Family, Operation, Region, Writes};
use smallvec::SmallVec;
pub use verify::verify;

/// A constant, a block's parameter, or an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Block {
    pub const ENTRY: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub type Arguments = SmallVec<[Value; 4]>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Node {
    pub operation: Operation,
    pub arguments: Arguments,
    /// Invalid for what gives no value.
    pub ty: Type,
}

#[derive(Clone, Default)]
pub struct BasicBlock {
    pub parameters: Vec<Value>,
    pub instructions: Vec<Value>,
    pub exit: Exit,
    pub is_cold: bool,
}

/// How a block ends.
#[derive(Clone, Default)]
pub struct Exit {
    pub kind: ExitKind,
    /// What decides the way, or what is returned.
    pub arguments: Arguments,
    pub edges: Vec<Edge>,
}

#[derive(Clone, Default, PartialEq)]
pub enum ExitKind {
    /// It is never reached.
    #[default]
    Trap,
    Return,
    Jump,
    /// Takes the first edge if its flag is set, and otherwise the second.
    Branch,
    /// A branch whose first edge leads to a slow path.
    Check(Check),
    /// A branch whose first edge goes on with a stretch of a counted loop. Its counter is far from overflowing.
    Stretch,
    /// Has an edge for each of these values, and a last one for all others.
    Switch(Vec<i64>),
}

#[derive(Clone)]
pub struct Edge {
    pub to: Block,
    pub arguments: Vec<Value>,
}

impl Edge {
    pub fn to(to: Block) -> Self {
        Self { to, arguments: Vec::new() }
    }
}

impl Exit {
    pub fn jump(edge: Edge) -> Self {
        Self { kind: ExitKind::Jump, arguments: Arguments::new(), edges: vec![edge] }
    }

    pub fn two_way(kind: ExitKind, flag: Value, edges: [Edge; 2]) -> Self {
        Self { kind, arguments: [flag].into_iter().collect(), edges: edges.into() }
    }

    /// What chooses between its two edges, if it has such a flag.
    pub fn flag(&self) -> Option<Value> {
        matches!(self.kind, ExitKind::Branch | ExitKind::Check(_) | ExitKind::Stretch)
            .then(|| self.arguments[0])
    }

    /// Makes it a jump along one of its edges.
    pub fn take_edge(&mut self, number: usize) {
        *self = Self::jump(self.edges.swap_remove(number));
    }

    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.arguments.iter().chain(self.edges.iter().flat_map(|edge| &edge.arguments)).copied()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.arguments.iter_mut().chain(self.edges.iter_mut().flat_map(|edge| &mut edge.arguments))
    }
}

/// A constant string or name.
pub struct Text {
    pub text: String,
    pub hash: u32,
}

/// One function.
#[derive(Default)]
pub struct Graph {
    nodes: Vec<Node>,
    blocks: Vec<BasicBlock>,
    /// Constants are in no block, and each is there once.
    constants: HashMap<(Operation, Type), Value>,
    pub calls: Vec<Call>,
    /// The bytes of each piece of the stack.
    pub stack_slots: Vec<usize>,
    /// The layouts of the tables that it searches.
    pub tables: Vec<CellLayout>,
    pub texts: HashMap<Value, Text>,
}

macro_rules! index {
    ($($id:ty => $list:ident: $item:ty;)*) => {$(
        impl Index<$id> for Graph {
            type Output = $item;

            fn index(&self, id: $id) -> &$item { &self.$list[id.index()] }
        }

        impl IndexMut<$id> for Graph {
            fn index_mut(&mut self, id: $id) -> &mut $item { &mut self.$list[id.index()] }
        }
    )*};
}

index! {
    Value => nodes: Node;
    Block => blocks: BasicBlock;
}

impl Graph {
    pub fn value_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// How many values, instructions and edges it has. Nearly every change shows in these.
    pub fn measure(&self) -> [usize; 3] {
        let total = |count: fn(&BasicBlock) -> usize| self.blocks.iter().map(count).sum();
        [
            self.nodes.len(),
            total(|block| block.instructions.len() + block.parameters.len()),
            total(|block| block.exit.edges.len()),
        ]
    }

    /// With those that are no longer reached, which are empty.
    pub fn blocks(&self) -> impl Iterator<Item = Block> + use<> {
        (0..self.blocks.len() as u32).map(Block)
    }

    pub fn add_block(&mut self, is_cold: bool) -> Block {
        self.blocks.push(BasicBlock { is_cold, ..BasicBlock::default() });
        Block(self.blocks.len() as u32 - 1)
    }

    /// A value that is in no block yet.
    pub fn add(&mut self, operation: Operation, arguments: &[Value], ty: Type) -> Value {
        self.nodes.push(Node { operation, arguments: Arguments::from_slice(arguments), ty });
        Value(self.nodes.len() as u32 - 1)
    }

    pub fn append(
        &mut self,
        block: Block,
        operation: Operation,
        arguments: &[Value],
        ty: Type,
    ) -> Value {
        let value = self.add(operation, arguments, ty);
        self[block].instructions.push(value);
        value
    }

    /// Appends a copy of an instruction, with other arguments.
    pub fn append_copy(&mut self, block: Block, original: Value, arguments: &[Value]) -> Value {
        self.append(block, self[original].operation, arguments, self[original].ty)
    }

    pub fn add_parameter(&mut self, block: Block, ty: Type) -> Value {
        let value = self.add(Operation::Parameter, &[], ty);
        self[block].parameters.push(value);
        value
    }

    fn interned(&mut self, operation: Operation, ty: Type) -> Value {
        if let Some(known) = self.constants.get(&(operation, ty)) {
            return *known;
        }
        let value = self.add(operation, &[], ty);
        self.constants.insert((operation, ty), value);
        value
    }

    pub fn constant(&mut self, ty: Type, bits: i64) -> Value {
        self.interned(Operation::Constant(bits), ty)
    }

    pub fn int(&mut self, value: i64) -> Value {
        self.constant(I64, value)
    }

    pub fn flag(&mut self, is_set: bool) -> Value {
        self.constant(I8, is_set.into())
    }

    pub fn address(&mut self, address: usize) -> Value {
        self.interned(Operation::Address(address), I64)
    }

    pub fn bits_of(&self, value: Value) -> Option<i64> {
        match self[value].operation {
            Operation::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    pub fn is_constant(&self, value: Value) -> bool {
        matches!(self[value].operation, Operation::Constant(_) | Operation::Address(_))
    }

    /// Whether a read is safe only where it stands.
    pub fn is_pinned(&self, value: Value) -> bool {
        self[value].arguments.last().is_some_and(|proof| self.bits_of(*proof) == Some(0))
    }

    /// Makes one value stand for another. Its uses follow at the next [`settle`](Self::settle).
    pub fn replace(&mut self, old: Value, new: Value) {
        self[old].operation = Operation::Alias;
        self[old].arguments = [new].into_iter().collect();
    }

    pub fn resolve(&self, mut value: Value) -> Value {
        while self[value].operation == Operation::Alias {
            value = self[value].arguments[0];
        }
        value
    }

    pub fn resolve_arguments(&mut self, value: Value) {
        if self[value].arguments.iter().any(|it| self[*it].operation == Operation::Alias) {
            self[value].arguments =
                self[value].arguments.iter().map(|it| self.resolve(*it)).collect();
        }
    }

    /// Removes the instructions that have been replaced, and points their uses at what has replaced them.
    pub fn settle(&mut self) {
        for block in self.blocks() {
            if self[block].instructions.is_empty() && self[block].exit.kind == ExitKind::Trap {
                continue;
            }
            let mut contents = std::mem::take(&mut self[block]);
            contents.instructions.retain(|it| self[*it].operation != Operation::Alias);
            for instruction in &contents.instructions {
                self.resolve_arguments(*instruction);
            }
            for value in contents.exit.values_mut() {
                *value = self.resolve(*value);
            }
            self[block] = contents;
        }
    }

    /// The block that defines each value.
    pub fn homes(&self) -> Vec<Option<Block>> {
        let mut homes = vec![None; self.nodes.len()];
        for block in self.blocks() {
            for value in self[block].parameters.iter().chain(&self[block].instructions) {
                homes[value.index()] = Some(block);
            }
        }
        homes
    }

    /// How often each value is used.
    pub fn use_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.nodes.len()];
        for block in &self.blocks {
            let operands = block.instructions.iter().flat_map(|it| &self[*it].arguments).copied();
            for value in operands.chain(block.exit.values()) {
                counts[value.index()] += 1;
            }
        }
        counts
    }

    /// Empties the blocks that cannot be reached, and analyses the rest.
    pub fn flow(&mut self) -> Flow {
        let flow = Flow::of(self);
        for block in self.blocks().filter(|block| !flow.reaches(*block)) {
            self[block] = BasicBlock::default();
        }
        flow
    }

    /// Puts a new block into an edge, and gives that.
    pub fn split_edge(&mut self, from: Block, number: usize) -> Block {
        let edge = self[from].exit.edges[number].clone();
        let block = self.add_block(self[from].is_cold || self[edge.to].is_cold);
        self[block].exit = Exit::jump(edge);
        self[from].exit.edges[number] = Edge::to(block);
        block
    }

    /// A new block with the parameters of another, which takes the edges into that from the blocks that `are_taken`.
    pub fn intercept(&mut self, target: Block, are_taken: impl Fn(Block) -> bool) -> Block {
        let block = self.add_block(self[target].is_cold);
        for parameter in self[target].parameters.clone() {
            self.add_parameter(block, self[parameter].ty);
        }
        for from in self.blocks().filter(|from| are_taken(*from)) {
            for edge in self[from].exit.edges.iter_mut().filter(|edge| edge.to == target) {
                edge.to = block;
            }
        }
        block
    }

    /// What an instruction may do besides giving its value, if it is a call.
    pub fn effects(&self, value: Value) -> Option<Effects> {
        match self[value].operation {
            Operation::Call(number) => Some(self.calls[number].effects),
            _ => None,
        }
    }

    /// Whether a value is better kept through a loop than worked out in each pass. A flag is not, nor a sum with a constant, which mostly becomes part of an address.
    pub fn is_worth_keeping(&self, value: Value) -> bool {
        let Node { operation, arguments, ty } = &self[value];
        match operation {
            Operation::Binary(Opcode::Iadd) => !self.is_constant(arguments[1]),
            Operation::Unary(_) | Operation::Binary(_) | Operation::Select => *ty != I8,
            _ => false,
        }
    }

    /// Whether an instruction is arithmetic that may be done where the script would not have done it.
    pub fn is_harmless(&self, value: Value) -> bool {
        let Node { operation, arguments, .. } = &self[value];
        operation.is_pure()
            && (!operation.divides()
                || self.bits_of(arguments[1]).is_some_and(|divisor| divisor != 0))
    }
}
