//! Verified bytecode with its constants, callees and paths resolved.
//!
//! Each instruction has one link and one op, at its own position. So a fault's place and a jump's
//! target need no map between the forms.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;

use bpvm_model::bytecode::{Bytecode, ContainerOperation, Flow, Instruction, Register};
use bpvm_model::types::{Slot, SlotKind};

use super::cell_layout::CellLayout;
use super::class::VirtualSlot;
use super::divisor::Divisor;
use super::erased::Linked;
use super::function::Function;
use super::path::{Path, PathEnd};
use super::waiting::SavedRegisters;

/// A script function's body, ready to run in either tier.
pub struct Code {
    /// The verified bytecode.
    pub bytecode: Bytecode,
    /// Each register's kind.
    pub kinds: Box<[SlotKind]>,
    /// What was resolved for each instruction.
    pub links: Box<[Link]>,
    /// The interpreter's form of each instruction.
    pub(crate) ops: Box<[Op]>,
    /// The counted registers that are not parameters: released when the function is left.
    pub(crate) owned: Box<[Register]>,
    /// The registers that are not parameters and are read as pointers or saved: zero at the start.
    pub(crate) zeroed: Box<[Register]>,
    pub(crate) frame_slots: usize,
    pub(crate) flow: OnceLock<Flow>,
}

/// What the linker resolved for one instruction.
pub enum Link {
    /// Nothing was needed.
    None,
    /// A constant's bits. A counted one is kept alive by the VM.
    Constant(Slot),
    /// For a call or a delegate.
    Call(Box<CallSite>),
    /// For a place.
    Path(Box<Path>),
    /// For a new container.
    Layout(Linked<CellLayout>),
    /// For a comparison, the operands' slots.
    Kinds(Box<[SlotKind]>),
    /// For the two ends of a wait.
    Saved(Box<SavedRegisters>),
    /// For a copy of a number that others follow, from and to the next registers: how many they are in all.
    Run(usize),
    /// For a division by a positive constant.
    Divisor(Box<Divisor>),
}

/// A call's callee and registers.
pub struct CallSite {
    /// The register for each slot of the arguments.
    pub arguments: Box<[Register]>,
    /// The result's first register, if there is a result.
    pub result: Register,
    /// Where to find the override, if the call is virtual.
    pub slot: Option<VirtualSlot>,
    /// `None` where a delegate has it.
    pub(crate) function: Option<Linked<Function>>,
}

impl Code {
    /// Whether the collector can run during this instruction, so that the frame's roots must be
    /// where it finds them.
    pub fn may_collect(&self, position: usize) -> bool {
        use Instruction::*;
        match (&self.bytecode.instructions[position], &self.links[position]) {
            (Load { .. }, Link::Path(path)) => matches!(path.end, PathEnd::Host(_)),
            (Store { .. }, Link::Path(path)) => {
                !path.hops.is_empty() || matches!(path.end, PathEnd::Host(_))
            }
            (Container { operation, .. }, Link::Path(path)) => {
                use ContainerOperation::{IsValidIndex, KeyAt, Last, Listener, NextEntry, ValueAt};
                let only_reads = matches!(
                    operation,
                    IsValidIndex | KeyAt | Last | Listener | NextEntry | ValueAt
                );
                !only_reads || matches!(path.end, PathEnd::Host(_))
            }
            (Call { .. } | Invoke { .. } | Collect { .. } | Format { .. }, _) => true,
            (New { .. } | Construct { .. } | Delegate { .. } | With { .. }, _) => true,
            (Suspend { .. } | Join { .. } | Listen { .. } | Orphan { .. }, _) => true,
            (Catch { .. } | OpenSelect {} | AddArm { .. } | AbandonSelect {}, _) => true,
            _ => false,
        }
    }

    /// What a frame's header holds while this instruction runs.
    pub fn position_address(&self, position: usize) -> usize {
        std::ptr::from_ref(&self.ops[position]).expose_provenance()
    }

    pub(crate) fn position_of(&self, op: *const Op) -> usize {
        (op.addr() - self.ops.as_ptr().addr()) / size_of::<Op>()
    }
}

/// The interpreter's form of an instruction. Its step says what the operands mean.
#[repr(C)]
pub(crate) struct Op {
    /// The address of the function that runs it. A debugger may change that, and only the VM's thread uses it.
    pub handler: AtomicUsize,
    pub operands: Operands,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Operands {
    /// The result, or what a store stores.
    pub value: Register,
    pub first: Register,
    pub second: Register,
    pub third: Register,
    /// A jump in ops, or a distance in bytes.
    pub offset: i32,
    /// A stride, a width, an index or a flag.
    pub number: u32,
    /// A constant's bits, or the address of something linked.
    pub constant: Slot,
}

const _: () = assert!(size_of::<Op>() <= 32);
