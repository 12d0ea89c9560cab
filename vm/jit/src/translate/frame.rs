//! One function's registers as variables, and what is kept beside them.
//!
//! An inlined function gets a frame of its own here, so its instructions are translated just as
//! they would be alone.

use std::collections::HashMap;

use bpvm_model::bytecode::{Effect, Flow, Instruction, Label, PlaceRoot, Register};
use bpvm_model::registry::Registry;
use bpvm_model::types::SlotKind;
use bpvm_vm::exec::abi;
use bpvm_vm::image::{Code, Function, Link};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, InstBuilder, Value};
use cranelift_frontend::{FunctionBuilder, Variable};

use super::Translator;
use super::memory::Region;
use crate::shape::machine_type;

/// Where a function's code goes when the function is left.
#[derive(Clone, Copy)]
pub enum Exit {
    Return,
    /// Back to the interpreter's registers at this address.
    ToInterpreter(Value),
    /// Out of a `BufferedEntry`, which puts the depth back as it found it.
    ToBuffer {
        buffer: Value,
        outer_depth: Value,
    },
    /// On in the function that it is inlined into. `returned` takes the outputs.
    Inlined {
        returned: Block,
        faulted: Block,
    },
}

/// Kept beside an array that a loop indexes, so that each access is one comparison. Cranelift
/// would not hoist these loads itself.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub length: Variable,
    /// The length while the array is known to be unshared, and otherwise zero.
    pub writable: Option<Variable>,
}

pub struct Frame<'image> {
    pub function: &'image Function,
    pub code: &'image Code,
    pub flow: &'image Flow,
    pub exit: Exit,
    /// The calls that may still be nested inside this one.
    pub depth: Value,
    /// The instruction that is being translated.
    pub position: usize,
    /// For each instruction that is jumped to.
    pub blocks: Vec<Option<Block>>,
    /// Whether each instruction begins a loop or a handler.
    pub is_reached_from_later: Vec<bool>,
    /// The parameters that never change.
    pub lent: HashMap<Register, Value>,
    /// Where faults go, by their handler. Each block takes the fault's position.
    pub unwinders: Vec<(Option<Label>, Block)>,
    pub bounds: HashMap<Register, Bounds>,
    /// In a function that waits: from `Resume` to the `Restore` that it leads to, the slots of the
    /// frame on the heap if they need only be moved. Zero everywhere else.
    pub ready_slots: Option<Variable>,
    variables: Vec<Variable>,
}

impl<'image> Frame<'image> {
    pub fn new(
        builder: &mut FunctionBuilder<'_>,
        registry: &Registry,
        function: &'image Function,
        depth: Value,
        exit: Exit,
    ) -> Self {
        let code = function.code().expect("only script functions are translated");
        let instructions = &code.bytecode.instructions;
        let mut blocks = vec![None; instructions.len()];
        let mut mark = |target: Label| {
            _ = blocks[target.index()].get_or_insert_with(|| builder.create_block())
        };
        let mut is_reached_from_later = vec![false; instructions.len()];
        for handler in &code.bytecode.handlers {
            mark(handler.target);
            is_reached_from_later[handler.target.index()] = true;
        }
        // Walked backwards, so that a loop's start is known before its body is seen.
        let mut loop_start = usize::MAX;
        let mut indexed = Vec::new();
        for (position, instruction) in instructions.iter().enumerate().rev() {
            // A call before it may do its work, and jump past it.
            if matches!(instruction, Instruction::Suspend { .. }) {
                mark(Label(position as u32 + 1));
            }
            function.each_effect(registry, position, |effect| {
                if let Effect::Jump(target) = effect {
                    mark(target);
                    if target.index() <= position {
                        loop_start = loop_start.min(target.index());
                        is_reached_from_later[target.index()] = true;
                    }
                }
            });
            if let (Instruction::Load { .. } | Instruction::Store { .. }, Link::Path(path)) =
                (instruction, &code.links[position])
                && let PlaceRoot::Register(array) = path.root
                && position >= loop_start
                && path.is_plain()
                && !path.hops.is_empty()
            {
                indexed.push((array, matches!(instruction, Instruction::Store { .. })));
            }
        }
        let mut bounds = HashMap::new();
        for (array, is_written) in indexed {
            let entry = bounds
                .entry(array)
                .or_insert_with(|| Bounds { length: builder.declare_var(I64), writable: None });
            // The collector may take a count of an array of objects at any allocation.
            if is_written && !code.kinds[array.index()].is_traced() {
                entry.writable.get_or_insert_with(|| builder.declare_var(I64));
            }
        }
        let variables =
            code.kinds.iter().map(|kind| builder.declare_var(machine_type(*kind))).collect();
        Self {
            function,
            code,
            flow: function.flow(registry),
            exit,
            depth,
            position: 0,
            blocks,
            is_reached_from_later,
            lent: HashMap::new(),
            unwinders: Vec::new(),
            bounds,
            ready_slots: None,
            variables,
        }
    }

    pub fn block(&self, target: Label) -> Block {
        self.blocks[target.index()].expect("every jump's target has a block")
    }

    pub fn variable(&self, register: Register) -> Variable {
        self.variables[register.index()]
    }

    pub fn registers(&self) -> impl Iterator<Item = Register> + use<> {
        (0..self.variables.len()).map(|index| Register(index as u16))
    }
}

impl<'image> Translator<'_, 'image, '_> {
    pub(super) fn frame(&self) -> &Frame<'image> {
        &self.frames[self.frames.len() - 1]
    }

    pub(super) fn frame_mut(&mut self) -> &mut Frame<'image> {
        self.frames.last_mut().expect("a function is being translated")
    }

    pub(super) fn kind(&self, register: Register) -> SlotKind {
        self.frame().code.kinds[register.index()]
    }

    pub(super) fn get(&mut self, register: Register) -> Value {
        let lent = self.frame().lent.get(&register).copied();
        let value = lent.unwrap_or_else(|| self.builder.use_var(self.frame().variable(register)));
        self.builder.func.dfg.resolve_aliases(value)
    }

    /// Gives a register a value, without releasing what it held.
    pub(super) fn set(&mut self, register: Register, value: Value) {
        self.builder.def_var(self.frame().variable(register), value);
        self.refresh_bounds(register);
    }

    /// Moves the value out of a register, and leaves a counted one zero.
    pub(super) fn take(&mut self, register: Register) -> Value {
        let value = self.get(register);
        if self.kind(register).is_counted() {
            let zero = self.int(0);
            self.set(register, zero);
        }
        value
    }

    /// Gives a register a value that brings its own count, and releases what it may have held.
    pub(super) fn assign(&mut self, register: Register, value: Value) {
        let frame = self.frame();
        let kind = self.kind(register);
        let old = (kind.is_counted() && frame.flow.may_hold(frame.position, register))
            .then(|| self.get(register));
        if let Some(old) = old {
            self.release(old);
        }
        self.set(register, value);
    }

    pub(super) fn refresh_bounds(&mut self, array: Register) {
        let Some(Bounds { length: length_variable, writable }) =
            self.frame().bounds.get(&array).copied()
        else {
            return;
        };
        let cell = self.get(array);
        let cell = self.cell_or_empty(cell);
        let length = self.load(Region::Length, I64, cell, abi::CELL_LENGTH);
        self.builder.def_var(length_variable, length);
        if let Some(writable) = writable {
            let count = self.load(Region::Count, I64, cell, abi::CELL_COUNT);
            let is_unshared = self.compare(IntCC::Equal, count, 1);
            let zero = self.int(0);
            let limit = self.builder.ins().select(is_unshared, length, zero);
            self.builder.def_var(writable, limit);
        }
    }

    pub(super) fn effects(&self) -> Vec<Effect> {
        let frame = self.frame();
        let mut effects = Vec::new();
        frame.function.each_effect(&self.linker.image.registry, frame.position, |effect| {
            effects.push(effect)
        });
        effects
    }

    /// An array can become shared only through an instruction that reads it whole.
    pub(super) fn refresh_shared_arrays(&mut self, instruction: &Instruction) {
        if self.frame().bounds.is_empty()
            || matches!(instruction, Instruction::Load { .. } | Instruction::Length { .. })
        {
            return;
        }
        for effect in self.effects() {
            if let Effect::Read(array) = effect
                && self.frame().bounds.get(&array).is_some_and(|bounds| bounds.writable.is_some())
            {
                self.refresh_bounds(array);
            }
        }
    }
}
