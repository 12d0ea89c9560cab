//! Typed register bytecode: what the compiler writes, and what both tiers are made from.
//!
//! A register is one slot of the frame and has one type for the whole function; a struct lies in
//! consecutive registers. The first registers are the object and the parameters.
//!
//! A register of a counted type always holds zero or a count of its own, so leaving a function,
//! by any way, just releases them all. The exceptions are by-value parameters, which the caller
//! lends and nothing may write, and `ref` parameters, which the caller takes back.

mod arithmetic;
mod containers;
mod disassemble;
mod effects;
mod flow;
mod geometry;
mod instruction;
mod operands;
mod verify;
mod wait_pairs;

use std::ops::Range;
use std::sync::Arc;

pub use arithmetic::{Comparison, FloatOperation, IntOperation, UnaryOperation};
pub use containers::{ContainerOperation, ContainerSignature};
pub use disassemble::disassemble;
pub use effects::Effect;
pub use flow::Flow;
pub use geometry::GeometryOperation;
pub use instruction::Instruction;
pub use operands::{
    Alignment, Condition, Dispatch, Label, Operand, Padding, Part, Place, PlaceRoot, Register, Step,
};
pub use verify::verify;
pub use wait_pairs::{Version, pair_waits};

use crate::name::Name;
use crate::registry::Registry;
use crate::types::{FunctionId, Type};

/// The most registers that a function may have.
pub const MAX_REGISTERS: usize = u16::MAX as usize;

/// One function's body.
#[derive(Clone, Debug, Default)]
pub struct Bytecode {
    /// Each register's type; never a struct.
    pub registers: Vec<Type>,
    /// The code.
    pub instructions: Vec<Instruction>,
    /// Where faults go, in order and without overlap.
    pub handlers: Vec<Handler>,
    /// The source file's name.
    pub file: Arc<str>,
    /// Each instruction's line and column.
    pub positions: Vec<(u32, u32)>,
    /// The named locals. The objects in one are kept alive for all of its scope.
    pub locals: Vec<Local>,
    /// Where the source's statements begin, in order. Only a debugger needs them, and it must not trust them.
    pub stops: Vec<Stop>,
    /// The variables of the `for ref` loops. The same holds for these.
    pub aliases: Vec<Alias>,
    /// One for each `Suspend`, in order.
    pub wait_points: Vec<WaitPoint>,
    /// In a function that waits, a hash of each statement, in the order of the text.
    pub statement_hashes: Arc<[u64]>,
}

/// The start of a statement, of an `else if`, or of a loop's next pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop {
    /// Its first instruction.
    pub position: u32,
    /// From 1.
    pub line: u32,
    /// From 1.
    pub column: u32,
}

/// The variable of a `for ref`, which has no registers, but stands for an element.
#[derive(Clone, Debug)]
pub struct Alias {
    /// Its name.
    pub name: Name,
    /// The text of what the loop walks.
    pub container: Arc<str>,
    /// The index or the key. Its name is empty if the loop has given it none.
    pub key: Local,
}

/// A wait, as a snapshot or a reload has to know it.
#[derive(Clone, Debug)]
pub struct WaitPoint {
    /// What it is known by.
    pub landmarks: WaitLandmarks,
    /// All that it saves.
    pub values: Vec<KeptValue>,
}

/// What a wait is known by in a snapshot, and in an edited function.
#[derive(Clone, Debug)]
pub struct WaitLandmarks {
    /// The names of what it waits for.
    pub awaited: Name,
    /// Hashes of its text: with what comes before it, with what comes after it, and alone.
    pub likeness: [u64; 3],
    /// Where it is among the function's statements; for a `select`, where each arm is.
    pub statements: Vec<usize>,
}

impl WaitLandmarks {
    /// The statement that it is in, or that its first arm is.
    pub fn statement(&self) -> usize {
        self.statements.first().copied().unwrap_or(0)
    }
}

/// A local or a temporary that a wait saves, or saves a part of.
#[derive(Clone, Debug)]
pub struct KeptValue {
    /// Empty for a temporary.
    pub name: Name,
    /// Its type.
    pub ty: Type,
    /// Its first register.
    pub register: Register,
    /// Whether the code after the wait needs it.
    pub is_read: bool,
}

/// Sends faults in a range of instructions to a later place in the function, with the fault held
/// until a `Report` or a `Rethrow`. Limit faults pass it by.
#[derive(Clone, Debug)]
pub struct Handler {
    /// The instructions that it covers.
    pub range: Range<u32>,
    /// Where to go on.
    pub target: Label,
}

/// A named local variable.
#[derive(Clone, Debug)]
pub struct Local {
    /// Its name.
    pub name: Name,
    /// Its type.
    pub ty: Type,
    /// Its first register.
    pub register: Register,
    /// The instructions during which it is in scope.
    pub scope: Range<u32>,
}

impl Bytecode {
    /// One of the locals, or past those the index of one of the aliases, if that is in scope at a position.
    pub fn local_at(&self, index: usize, position: usize) -> Option<&Local> {
        let is_int = |key: &&Local| {
            key.ty == Type::Int && self.registers.get(key.register.index()) == Some(&Type::Int)
        };
        let local = self
            .locals
            .get(index)
            .or_else(|| Some(&self.aliases.get(index - self.locals.len())?.key).filter(is_int));
        local.filter(|it| it.scope.contains(&(position as u32)))
    }

    /// The ranges of the handlers and the scopes, for the compiler to move.
    pub fn ranges_mut(&mut self) -> impl Iterator<Item = &mut Range<u32>> {
        let locals =
            self.locals.iter_mut().chain(self.aliases.iter_mut().map(|alias| &mut alias.key));
        self.handlers
            .iter_mut()
            .map(|handler| &mut handler.range)
            .chain(locals.map(|local| &mut local.scope))
    }

    /// Whether it is the state machine of a function that waits.
    pub fn is_resumable(&self) -> bool {
        matches!(self.instructions.first(), Some(Instruction::Resume { .. }))
    }

    /// Where a fault at this instruction goes, if it stays in the function.
    pub fn handler_at(&self, position: usize) -> Option<Label> {
        let after = self.handlers.partition_point(|it| it.range.end as usize <= position);
        let handler = self.handlers.get(after)?;
        (handler.range.start as usize <= position).then_some(handler.target)
    }
}

/// The compiler's output: a registry with the program's definitions added, and their bodies.
pub struct Program {
    /// The VM's registry, extended.
    pub registry: Registry,
    /// A body for each added function that is neither abstract nor empty.
    pub bodies: Vec<(FunctionId, Bytecode)>,
}
