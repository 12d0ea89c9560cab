//! What an instruction of the optimiser's form does, and what it may touch.
//!
//! Arithmetic has Cranelift's opcodes, since most of it goes there unchanged.

use std::sync::Arc;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{Opcode, Signature};

use crate::arena::Symbol;

/// The last argument of each operation that [`reads`](Self::reads) is its *proof*: the checks that make it safe. That is a
/// `Proof`, or 1 if it needs none, or 0 if it is safe only where it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Constant(i64),
    /// Of something that lasts for as long as the code. It is never zero.
    Address(usize),
    Parameter,
    /// Has been replaced by its argument.
    Alias,
    Unary(Opcode),
    /// A division wraps, and its divisor has been checked not to be zero.
    Binary(Opcode),
    Compare(IntCC),
    CompareFloats(FloatCC),
    Select,
    /// Two floats as one vector.
    Pair,
    /// One of them.
    Lane(u8),
    /// Its first argument, of which something is known. A second is the proof of that.
    Known(Fact),
    StackAddress(usize),
    StackPointer,
    FunctionAddress(Symbol),
    /// That its first argument, a check's flag, is clear, and that its second, an earlier proof, holds.
    Proof(Check),
    /// From an offset of its argument.
    Load(Region, i32),
    /// Its first argument, to an offset of its second.
    Store(Region, i32),
    /// The address of a key's value in a table of this layout, or zero. The key's slots follow the table, and its text is short.
    Find(Family, usize),
    /// Whether two strings or two names are equal. Any constant is the second.
    SameText {
        are_names: bool,
    },
    /// -1, 0 or 1 for two strings.
    OrderText,
    /// The hash of some text, or anything if that is too long to equal a short one.
    HashText,
    /// Adds a count to a cell, unless that is zero.
    Retain(Family),
    /// Gives one up, and frees the cell after the last.
    Release(Family),
    /// One of the graph's calls.
    Call(usize),
    /// One of the results of its argument, which is a call.
    Output(usize),
}

impl Operation {
    /// Whether its value depends only on its arguments' bits.
    pub fn is_pure(self) -> bool {
        use Operation::*;
        matches!(
            self,
            Unary(_)
                | Binary(_)
                | Compare(_)
                | CompareFloats(_)
                | Select
                | Pair
                | Lane(_)
                | Known(_)
                | StackAddress(_)
                | FunctionAddress(_)
        )
    }

    pub fn reads(self) -> bool {
        matches!(
            self,
            Self::Load(..)
                | Self::Find(..)
                | Self::SameText { .. }
                | Self::OrderText
                | Self::HashText
        )
    }

    /// Whether it has to be done even if nothing uses it.
    pub fn has_effect(self) -> bool {
        matches!(self, Self::Store(..) | Self::Retain(_) | Self::Release(_) | Self::Call(_))
    }

    /// Whether it gives only 0 or 1.
    pub fn is_flag(self) -> bool {
        matches!(self, Self::Compare(_) | Self::CompareFloats(_) | Self::SameText { .. })
    }

    pub fn divides(self) -> bool {
        matches!(self, Self::Binary(Opcode::Sdiv | Opcode::Srem | Opcode::Udiv | Opcode::Urem))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fact {
    /// The object is neither `none` nor gone, and stays so for the rest of the call.
    Usable,
    /// The caller holds a count of the cell for the whole call.
    Lent,
}

/// What a check is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Check {
    /// That the fuel, which it compares with zero, has another step.
    Steps,
    /// That an object or a delegate is there and not gone.
    Object,
    /// That an index is inside its array.
    Bounds,
    /// That a container is there, and unshared if it is to be changed.
    Cell,
    Other,
}

/// Cells that are laid out alike. Those of two families are never the same cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Family(pub u32);

impl Family {
    /// Strings and names, which hold no other cells.
    pub const TEXT: Self = Self(0);
    pub const DELEGATE: Self = Self(1);
}

/// Sorts of memory that never overlap. Within one, neither do two accesses with different offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Region {
    /// The machine's fields, and the entries that another thread installs.
    Machine,
    /// Registers that are shown to shared code or to the collector.
    Frame,
    /// Registers that live in memory, buffers, and the slots of waits.
    Slots,
    /// The inputs in a call's buffer that nothing changes.
    Inputs,
    /// What stays as it is during a call: classes, delegates, the length of text, and whether an object is gone.
    Fixed,
    /// Whether an object has been destroyed, or a listener unbound.
    State,
    /// Whether the collector needs the write barrier.
    Barrier,
    Count(Family),
    /// A container's length and capacity.
    Length(Family),
    /// Which keys a table has, and where.
    Keys(Family),
    Elements(Family),
    Fields,
}

impl Region {
    /// Whether each access has to stay, and in its place.
    pub fn is_volatile(self) -> bool {
        matches!(self, Self::Machine | Self::Frame | Self::Slots)
    }
}

/// What a call may change, besides the volatile regions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    Nothing,
    /// Cells' counts, and the need for the barrier.
    Counts,
    /// Those, and the size or the keys of one container.
    Container(Family),
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effects {
    pub writes: Writes,
    /// Whether it may give up counts that objects and cells hold, as a collection does.
    pub drops: bool,
    /// Whether it may take over, or look at, the count of a value that it is given.
    pub takes: bool,
}

impl Effects {
    pub const NONE: Self = Self { writes: Writes::Nothing, drops: false, takes: false };
    pub const COUNTS: Self = Self { writes: Writes::Counts, ..Self::NONE };
    /// Those of what allocates, and so may collect.
    pub const COLLECTS: Self = Self { drops: true, ..Self::COUNTS };
    /// Those of a script that is lent its arguments.
    pub const SCRIPT: Self = Self { writes: Writes::Everything, ..Self::COLLECTS };
    pub const ALL: Self = Self { takes: true, ..Self::SCRIPT };
}

#[derive(Clone)]
pub struct Call {
    /// For the printed form.
    pub name: Arc<str>,
    pub callee: Callee,
    pub effects: Effects,
}

#[derive(Clone)]
pub enum Callee {
    Symbol(Symbol),
    /// The call's first argument is the address.
    Indirect(Signature),
    /// The address of a [`Helper`](bpvm_vm::exec::abi::Helper), which is given the machine too.
    Helper(usize),
}
