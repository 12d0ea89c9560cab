//! One function's registers as variables, and what is kept beside them.
//!
//! An inlined function gets a frame of its own here, so its instructions are translated just as
//! they would be alone.

use bpvm_model::bytecode::{Effect, Flow, Instruction, Label, PlaceRoot, Register};
use bpvm_model::registry::Registry;
use bpvm_model::types::{SlotKind, Type};
use bpvm_vm::exec::abi;
use bpvm_vm::image::{Code, Function, Hop, Link};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use foldhash::HashMap;

use super::Translator;
use super::delegates::Guess;
use super::memory::Slots;
use crate::ir::{Block, Builder, Region, Value, Variable};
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

/// Kept beside an array that a loop indexes, so that each access is one comparison, also in a loop that makes calls.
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
    /// The proof that `self` is usable.
    pub self_proof: Value,
    /// Where in memory each register of a wide value lives. The others are variables.
    pub homes: HashMap<Register, Slots>,
    pub variable_count: usize,
    /// What each register with a delegate probably calls.
    pub guesses: HashMap<Register, Guess<'image>>,
    /// The dispatcher whose list, or one of whose listeners, a register was last given.
    pub dispatchers: HashMap<Register, bpvm_model::types::PropertyId>,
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
        builder: &mut Builder,
        registry: &Registry,
        function: &'image Function,
        depth: Value,
        exit: Exit,
    ) -> Self {
        let code = function.code().expect("only script functions are translated");
        let instructions = &code.bytecode.instructions;
        let mut blocks = vec![None; instructions.len()];
        let mut mark = |target: Label| {
            _ = blocks[target.index()].get_or_insert_with(|| builder.graph.add_block(false))
        };

        for handler in &code.bytecode.handlers {
            mark(handler.target);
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
                    }
                }
            });
            if let (Instruction::Load { .. } | Instruction::Store { .. }, Link::Path(path)) =
                (instruction, &code.links[position])
                && let PlaceRoot::Register(array) = path.root
                && position >= loop_start
                && matches!(path.hops.first(), Some((Hop::Element { .. }, _)))
            {
                indexed.push((array, matches!(instruction, Instruction::Store { .. })));
            }
        }
        let mut bounds = HashMap::default();
        for (array, is_written) in indexed {
            let entry = bounds
                .entry(array)
                .or_insert_with(|| Bounds { length: builder.declare(I64), writable: None });
            // The collector may take a count of an array of objects at any allocation.
            if is_written && !code.kinds[array.index()].is_traced() {
                entry.writable.get_or_insert_with(|| builder.declare(I64));
            }
        }
        let variables =
            code.kinds.iter().map(|kind| builder.declare(machine_type(*kind))).collect();
        Self {
            function,
            code,
            flow: function.flow(registry),
            exit,
            depth,
            position: 0,
            blocks,
            self_proof: builder.graph.flag(true),
            homes: HashMap::default(),
            variable_count: code.kinds.len(),
            guesses: HashMap::default(),
            dispatchers: HashMap::default(),
            unwinders: Vec::new(),
            bounds,
            ready_slots: None,
            variables,
        }
    }

    pub fn block(&self, target: Label) -> Block {
        self.blocks[target.index()].expect("every jump's target has a block")
    }

    pub fn home(&self, register: Register) -> Option<Slots> {
        self.homes.get(&register).copied()
    }

    pub fn variable(&self, register: Register) -> Variable {
        self.variables[register.index()]
    }

    pub fn registers(&self) -> impl Iterator<Item = Register> + use<> {
        (0..self.variables.len()).map(|index| Register(index as u16))
    }
}

impl<'image> Translator<'_, 'image> {
    pub(super) fn frame(&self) -> &Frame<'image> {
        &self.frames[self.frames.len() - 1]
    }

    pub(super) fn frame_mut(&mut self) -> &mut Frame<'image> {
        self.frames.last_mut().expect("a function is being translated")
    }

    pub(super) fn kind(&self, register: Register) -> SlotKind {
        self.frame().code.kinds[register.index()]
    }

    pub(super) fn type_of(&self, register: Register) -> &'image Type {
        &self.frame().code.bytecode.registers[register.index()]
    }

    pub(super) fn get(&mut self, register: Register) -> Value {
        match self.frame().home(register) {
            Some(Slots { region, base, offset }) => {
                self.load(region, machine_type(self.kind(register)), base, offset)
            }
            None => self.builder.read(self.frame().variable(register)),
        }
    }

    /// The values of so many registers.
    pub(super) fn get_all(&mut self, first: Register, width: usize) -> Vec<Value> {
        (0..width).map(|slot| self.get(first.plus(slot))).collect()
    }

    /// Gives a register a value, without releasing what it held.
    pub(super) fn set(&mut self, register: Register, value: Value) {
        match self.frame().home(register) {
            Some(Slots { region, base, offset }) => self.store(region, value, base, offset),
            None => self.builder.write(self.frame().variable(register), value),
        }
        self.refresh_bounds(register);
    }

    /// Gives a register a bool from a flag.
    pub(super) fn set_flag(&mut self, register: Register, flag: Value) {
        let value = self.builder.uextend(I64, flag);
        self.set(register, value);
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
        if self.may_hold(register) {
            let old = self.get(register);
            self.release(register, old);
        }
        self.set(register, value);
    }

    /// Whether a register may have a count of its own before the current instruction.
    pub(super) fn may_hold(&self, register: Register) -> bool {
        self.kind(register).is_counted()
            && self.frame().flow.may_hold(self.frame().position, register)
    }

    pub(super) fn assign_all(&mut self, first: Register, values: &[Value]) {
        for (slot, value) in values.iter().enumerate() {
            self.assign(first.plus(slot), *value);
        }
    }

    /// The same for values that are only lent.
    pub(super) fn copy_to(&mut self, first: Register, values: &[Value]) {
        for (slot, value) in values.iter().enumerate() {
            self.retain(first.plus(slot), *value);
        }
        self.assign_all(first, values);
    }

    pub(super) fn refresh_bounds(&mut self, array: Register) {
        let Some(Bounds { length: length_variable, writable }) =
            self.frame().bounds.get(&array).copied()
        else {
            return;
        };
        let cell = self.get(array);
        let family = self.family(array);
        let length = self.length_of(family, cell);
        self.builder.write(length_variable, length);
        if let Some(writable) = writable {
            let count = self.header(Region::Count(family), cell, abi::CELL_COUNT);
            let is_unshared = self.compare(IntCC::Equal, count, 1);
            let zero = self.int(0);
            let limit = self.builder.select(is_unshared, length, zero);
            self.builder.write(writable, limit);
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
