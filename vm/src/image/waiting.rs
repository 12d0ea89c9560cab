//! What a function keeps on the heap while it waits.
//!
//! One layout serves all the waits of a function, so a frame that waits again keeps its slots.

use std::ops::Range;

use bpvm_model::bytecode::{Bytecode, Instruction, KeptValue, Register, WaitPoint};
use bpvm_model::registry::FunctionFlags;
use bpvm_model::types::{SlotKind, Type};

use super::code::Link;
use super::function::Function;

/// The slots of a wait. For a script function they are its buffer, and then a slot for each
/// register that any of its waits saves; those that the current wait does not save are zero.
#[derive(Default)]
pub(crate) struct WaitLayout {
    pub kinds: Box<[SlotKind]>,
    /// Whether any of them owns a count. Freeing a wait need not look at its slots otherwise.
    pub has_counts: bool,
    /// The type of each slot.
    pub types: Box<[Type]>,
    pub result: Option<(Range<usize>, Type)>,
    /// The registers that have slots after the buffer, in order.
    pub saved: Box<[Register]>,
    /// Where each wait's `Suspend` is.
    pub positions: Box<[usize]>,
}

/// What a `Suspend` or a `Restore` moves.
pub struct SavedRegisters {
    /// The wait's number, from 1.
    pub wait: u32,
    /// Each with its slot.
    pub registers: Box<[(Register, usize, SlotKind)]>,
}

impl WaitLayout {
    pub(crate) fn of_kinds(kinds: Box<[SlotKind]>) -> Self {
        Self { has_counts: kinds.iter().any(|kind| kind.is_counted()), kinds, ..Self::default() }
    }

    fn of_buffer(function: &Function) -> Self {
        let slots = function.inputs.len()..function.buffer_slots();
        Self {
            types: function
                .definition
                .owner
                .map(Type::Object)
                .into_iter()
                .chain(function.leaves.iter().cloned())
                .collect(),
            result: function.definition.result.clone().map(|ty| (slots, ty)),
            ..Self::of_kinds([&*function.inputs, &function.outputs].concat().into())
        }
    }

    /// A native's arguments are kept only if that keeps something alive.
    pub(super) fn of_native(function: &Function) -> Self {
        let arguments = &function.inputs[usize::from(function.is_method())..];
        if function.outputs.is_empty() && !arguments.iter().any(|kind| kind.is_traced()) {
            return Self::default();
        }
        Self::of_buffer(function)
    }

    pub(crate) fn of_script(function: &Function, code: &Bytecode, kinds: &[SlotKind]) -> Self {
        let mut saved = Vec::new();
        let mut positions = Vec::new();
        for (position, instruction) in code.instructions.iter().enumerate() {
            if let Instruction::Suspend { saved: more, .. }
            | Instruction::Restore { saved: more, .. } = instruction
            {
                saved.extend_from_slice(more);
            }
            positions
                .extend(matches!(instruction, Instruction::Suspend { .. }).then_some(position));
        }
        saved.sort_unstable_by_key(|register| register.0);
        saved.dedup();
        let buffer = Self::of_buffer(function);
        let saved_kinds = saved.iter().map(|register| kinds[register.index()]);
        let kinds = buffer.kinds.iter().copied().chain(saved_kinds).collect();
        Self {
            types: buffer
                .types
                .iter()
                .chain(saved.iter().map(|it| &code.registers[it.index()]))
                .cloned()
                .collect(),
            saved: saved.into(),
            positions: positions.into(),
            result: buffer.result,
            ..Self::of_kinds(kinds)
        }
    }

    /// The slot of a register that some wait saves.
    pub fn slot_of(&self, register: Register) -> Option<usize> {
        let index = self.saved.binary_search_by_key(&register.0, |saved| saved.0).ok()?;
        Some(self.kinds.len() - self.saved.len() + index)
    }

    pub(crate) fn link(&self, position: usize, saved: &[Register]) -> SavedRegisters {
        let with_slot = |register: &Register| {
            self.slot_of(*register).map(|slot| (*register, slot, self.kinds[slot]))
        };
        SavedRegisters {
            wait: self.positions.partition_point(|other| *other <= position) as u32,
            registers: saved.iter().filter_map(with_slot).collect(),
        }
    }
}

impl Function {
    /// Whether it is called with `await` or `start`.
    #[inline]
    pub fn is_latent(&self) -> bool {
        self.definition.flags.contains(FunctionFlags::LATENT)
    }

    /// Whether a wait for this latent native keeps its arguments or a result.
    pub fn has_wait_slots(&self) -> bool {
        !self.wait_layout().kinds.is_empty()
    }

    /// Whether a call of it says, as it returns, if it has ended.
    pub(crate) fn can_wait(&self) -> bool {
        self.is_latent() || self.code().is_some_and(|code| code.bytecode.is_resumable())
    }

    pub(crate) fn position_of_wait(&self, wait: u32) -> usize {
        wait.checked_sub(1).map_or(0, |index| self.wait_layout().positions[index as usize])
    }

    pub(crate) fn wait_points(&self) -> &[WaitPoint] {
        self.code().map_or(&[], |code| &code.bytecode.wait_points)
    }

    pub(crate) fn values_at_wait(&self, wait: u32) -> &[KeptValue] {
        self.wait_points().get((wait as usize).wrapping_sub(1)).map_or(&[], |point| &point.values)
    }

    /// Where the wait keeps a register, if it does.
    #[inline]
    pub(crate) fn slot_at_wait(&self, wait: u32, register: Register) -> Option<usize> {
        let Link::Saved(saved) = &self.code()?.links[self.position_of_wait(wait)] else {
            return None;
        };
        let index = saved.registers.binary_search_by_key(&register.0, |it| it.0.0).ok()?;
        Some(saved.registers[index].1)
    }

    /// Whether cancelling it at this wait runs any of its code.
    pub(crate) fn has_defer_at_wait(&self, wait: u32) -> bool {
        let position = self.position_of_wait(wait);
        self.code().is_some_and(|code| code.bytecode.handler_at(position).is_some())
    }
}

impl Function {
    /// See [`Bytecode::statement_hashes`](crate::bytecode::Bytecode::statement_hashes).
    pub(crate) fn statement_hashes(&self) -> std::sync::Arc<[u64]> {
        self.code().map(|code| code.bytecode.statement_hashes.clone()).unwrap_or_default()
    }
}
