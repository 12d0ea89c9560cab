//! Verified bytecode with its constants, callees and paths resolved.

use std::sync::OnceLock;

use super::{Function, Image, Linked, Path, PathEnd, SavedRegisters, VirtualSlot, WaitLayout};
use crate::bytecode::{
    Bytecode, ContainerOperation, Dispatch, Flow, Instruction, Place, PlaceRoot, Register,
};
use crate::error::Result;
use crate::heap::CellLayout;
use crate::interpreter::{INLINE_ARGUMENTS, Op, lower};
use crate::machine::{FRAME_HEADER_SLOTS, Machine};
use crate::types::{FunctionId, Slot, SlotKind, Type};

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
    pub(super) flow: OnceLock<Flow>,
}

/// What the linker resolved for one instruction.
#[expect(private_interfaces, reason = "the JIT has no use for layouts")]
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
            (OpenSelect {} | AddArm { .. } | AbandonSelect {}, _) => true,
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

impl Machine {
    /// `bytecode` must be verified against `function`, which is in the machine's image.
    pub(crate) fn link_code(&mut self, function: &Function, bytecode: Bytecode) -> Result<Code> {
        let image = self.image.clone();
        let registry = &image.registry;
        let kinds: Box<[_]> =
            bytecode.registers.iter().flat_map(|ty| registry.slot_kinds(ty)).collect();
        // A reload may call any latent function from a frame on the heap.
        if bytecode.is_resumable() || function.is_latent() {
            function.give_wait_layout(WaitLayout::of_script(function, &bytecode, &kinds));
        }
        let links = bytecode.instructions.iter().enumerate().map(|(position, it)| match it {
            Instruction::Suspend { saved, .. } | Instruction::Restore { saved, .. } => {
                Ok(Link::Saved(function.wait_layout().link(position, saved).into()))
            }
            _ => self.link(&image, &bytecode, it),
        });
        let links = links.collect::<Result<_>>()?;
        let locals = || (function.inputs.len()..kinds.len()).map(|index| Register(index as u16));
        // A wait may save a register that has no value yet, and must save the same in each tier.
        let starts_as_zero = |register: &Register| {
            !bytecode.registers[register.index()].is_scalar()
                || bytecode.is_resumable() && function.wait_layout().slot_of(*register).is_some()
        };
        let mut code = Code {
            owned: locals().filter(|register| kinds[register.index()].is_counted()).collect(),
            zeroed: locals().filter(starts_as_zero).collect(),
            frame_slots: FRAME_HEADER_SLOTS
                + kinds.len().max(function.buffer_slots()).max(INLINE_ARGUMENTS),
            ops: Box::default(),
            flow: OnceLock::new(),
            bytecode,
            kinds,
            links,
        };
        code.ops = lower(function, &code);
        Ok(code)
    }

    fn link(&mut self, image: &Image, code: &Bytecode, instruction: &Instruction) -> Result<Link> {
        let registry = &image.registry;
        let type_of = |register: Register| &code.registers[register.index()];
        let site =
            |function: Option<(FunctionId, Dispatch)>, arguments, result: Option<Register>| {
                let function = function.map(|(id, dispatch)| (image.function(id), dispatch));
                let overridable = function.filter(|(_, dispatch)| *dispatch == Dispatch::Virtual);
                Link::Call(Box::new(CallSite {
                    arguments,
                    result: result.unwrap_or(Register(0)),
                    slot: overridable.and_then(|(function, _)| function.virtual_slot()),
                    function: function.map(|(function, _)| Linked::to(function)),
                }))
            };
        let spread = |arguments: &[Register], types: &mut dyn Iterator<Item = Type>| {
            let slots = |(first, ty): (&Register, Type)| {
                let first = *first;
                (0..registry.width(&ty)).map(move |slot| first.plus(slot))
            };
            arguments.iter().zip(types).flat_map(slots).collect()
        };
        let spread_for_delegate =
            |delegate: Register, arguments: &[Register]| match type_of(delegate) {
                Type::Delegate(signature) => {
                    spread(arguments, &mut signature.parameters.iter().cloned())
                }
                _ => Box::default(),
            };
        Ok(match instruction {
            Instruction::Constant { result, value } => {
                Link::Constant(self.constant(value, type_of(*result))?)
            }
            Instruction::Call { function, dispatch, arguments, result } => {
                let slots = spread(arguments, &mut registry[*function].inputs().map(|(ty, _)| ty));
                site(Some((*function, *dispatch)), slots, *result)
            }
            Instruction::Delegate { result, function, dispatch, object }
            | Instruction::Started { result, function, dispatch, object } => {
                site(Some((*function, *dispatch)), object.as_slice().into(), Some(*result))
            }
            Instruction::Invoke { delegate, arguments, result } => {
                site(None, spread_for_delegate(*delegate, arguments), *result)
            }
            Instruction::With { result, delegate, arguments } => {
                site(None, spread_for_delegate(*delegate, arguments), Some(*result))
            }
            Instruction::Load { place, .. }
            | Instruction::Store { place, .. }
            | Instruction::Length { place, .. }
            | Instruction::Container { place, .. } => {
                let Place {
                    root: PlaceRoot::Register(root) | PlaceRoot::Property(root, _), ..
                } = place;
                Link::Path(Box::new(Path::link(image, &mut self.layouts, place, type_of(*root))))
            }
            Instruction::Collect { result, .. } | Instruction::Format { result, .. } => {
                Link::Layout(self.layouts.of(registry, type_of(*result)))
            }
            Instruction::Equal { ty, .. } => Link::Kinds(registry.slot_kinds(ty).collect()),
            _ => Link::None,
        })
    }
}
