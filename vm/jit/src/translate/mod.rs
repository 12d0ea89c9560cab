//! From bytecode to Cranelift's IR. Each register is an SSA variable; so are the fuel and the depth.

mod arithmetic;
mod calls;
mod conditions;
mod containers;
mod delegates;
mod entries;
mod exits;
mod frame;
mod geometry;
mod guards;
mod memory;
mod natives;
mod places;
mod shared;
mod waits;

use std::collections::{HashMap, HashSet};

use bpvm_model::bytecode::{Instruction, Label, Register};
use bpvm_model::types::{Slot, SlotKind, Type};
use bpvm_vm::image::{Function, Link};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{Block, BlockArg, FuncRef, InstBuilder, StackSlot, TrapCode, Value};
use cranelift_frontend::{FunctionBuilder, Variable};
pub use entries::{Entry, deserves_buffered_entry, is_leaf};
use frame::{Exit, Frame};

use crate::arena::Symbol;
use crate::generation::{Compiled, Linker, TOO_LARGE};
use crate::shape::machine_type;
use crate::stubs::{Stub, begin};

const MOST_OPERATIONS: usize = 30_000;
const LARGEST_AREA: usize = 300_000;

struct Translator<'a, 'image, 'builder> {
    linker: &'a mut Linker<'image>,
    builder: &'a mut FunctionBuilder<'builder>,
    /// The function being compiled, and then those that are being inlined into it.
    frames: Vec<Frame<'image>>,
    /// Room for a frame's header and registers, for each depth of inlining.
    frame_slots: Vec<StackSlot>,
    /// Room for the arguments that natives take by address.
    native_arguments: Option<StackSlot>,
    /// The machine's address, where that is in a register anyway.
    machine: Option<Value>,
    /// Whether this is the buffered entry of a function that [`is_leaf`].
    is_leaf: bool,
    fuel: Variable,
    /// Objects that are known to be usable here. They stay so for the rest of the call.
    usable: HashSet<Value>,
    /// How many more instructions may be inlined.
    inline_budget: usize,
    imported: HashMap<Symbol, FuncRef>,
    /// Why the function cannot be compiled after all.
    failure: Option<String>,
}

/// Builds one of a function's entries.
pub fn translate<'image>(
    linker: &mut Linker<'image>,
    builder: &mut FunctionBuilder<'_>,
    function: &'image Function,
    entry: Entry,
) -> Compiled<()> {
    let parameters = begin(builder);
    let fuel = builder.declare_var(I64);
    let mut translator = Translator {
        linker,
        builder,
        frames: Vec::new(),
        frame_slots: Vec::new(),
        native_arguments: None,
        machine: None,
        is_leaf: false,
        fuel,
        usable: HashSet::new(),
        inline_budget: calls::INLINE_BUDGET,
        imported: HashMap::new(),
        failure: None,
    };
    match entry {
        Entry::Direct => translator.enter_function(function, &parameters),
        Entry::Buffered => translator.enter_from_buffer(function, &parameters),
        Entry::Loop(position) => translator.enter_loop(function, parameters[1], position),
    }
    translator.failure.map_or(Ok(()), Err)
}

impl<'image> Translator<'_, 'image, '_> {
    /// Translates a function's instructions from the current block on, which it ends. Its first
    /// registers start as `values`, and the rest as zero.
    fn body(
        &mut self,
        function: &'image Function,
        depth: Value,
        exit: Exit,
        values: &[Value],
        first: usize,
    ) {
        let frame = Frame::new(self.builder, &self.linker.image.registry, function, depth, exit);
        let code = frame.code;
        self.frames.push(frame);
        for (index, kind) in code.kinds.iter().enumerate() {
            let value =
                values.get(index).copied().unwrap_or_else(|| self.zero(machine_type(*kind)));
            self.set(Register(index as u16), value);
            if function.is_lent(index) {
                self.frame_mut().lent.insert(Register(index as u16), value);
            }
        }
        let mut is_open = first == 0;
        if !is_open {
            self.jump(Label(first as u32));
        }
        let usable_outside = self.usable.clone();
        for (position, instruction) in code.bytecode.instructions.iter().enumerate() {
            if let Some(block) = self.frame().blocks[position] {
                if is_open {
                    self.builder.ins().jump(block, &[]);
                }
                if self.frame().is_reached_from_later[position] {
                    self.builder.switch_to_block(block)
                } else {
                    self.go_on_in(block)
                }
                self.usable.clone_from(&usable_outside);
            } else if !is_open {
                continue;
            }
            if self.is_too_large() {
                self.failure = Some(TOO_LARGE.to_owned());
                self.builder.ins().trap(TrapCode::unwrap_user(1));
                is_open = false;
                continue;
            }
            self.frame_mut().position = position;
            self.forget_ready_slots_before(instruction);
            is_open = self.instruction(instruction, &code.links[position]);
            if is_open {
                self.refresh_shared_arrays(instruction);
            }
        }
        self.unwind();
        self.frames.pop();
        self.usable = usable_outside;
    }

    /// Cranelift's time grows with the blocks times the values that live through them. A function
    /// that turns out too large is closed off with traps, and never compiled.
    fn is_too_large(&self) -> bool {
        let dfg = &self.builder.func.dfg;
        let registers = self.frames[0].code.kinds.len();
        dfg.num_insts() > MOST_OPERATIONS || dfg.num_blocks() * registers > LARGEST_AREA
    }

    /// Says whether the next instruction follows.
    fn instruction(&mut self, instruction: &'image Instruction, link: &'image Link) -> bool {
        use Instruction as I;
        match (instruction, link) {
            (&I::Constant { result, .. }, &Link::Constant(bits)) => {
                let value = self.constant(self.kind(result), bits);
                if self.kind(result).is_counted() && bits != 0 {
                    self.add_to_count(value, 1);
                }
                self.assign(result, value);
            }
            (&I::Clear { result }, _) => {
                let zero = self.zero(machine_type(self.kind(result)));
                self.assign(result, zero);
            }
            (&I::Copy { result, source }, _) => {
                let value = self.get(source);
                self.retain(self.kind(source), value);
                self.assign(result, value);
            }
            (&I::Geometry { operation, width, result, left, right }, _) => {
                self.geometry(operation, width as usize, result, [left, right])
            }
            (&I::New { result, class }, _) if self.is_often_plain(result) => {
                self.instantiate(result, class)
            }
            (&I::Invoke { delegate, result, .. }, Link::Call(site)) => {
                self.invoke(delegate, site, result)
            }
            (&I::Int { operation, result, left, right }, _) => {
                self.int_operation(operation, result, left, right)
            }
            (&I::Float { operation, result, left, right }, _) => {
                self.float_operation(operation, result, left, right)
            }
            (&I::Unary { operation, result, source }, _) => {
                self.unary_operation(operation, result, source)
            }
            (&I::Test { result, ref condition, expected }, _) => {
                self.test(result, condition, expected)
            }
            (&I::Cast { result, source, class }, _) => self.cast(result, source, class),
            (&I::Branch { ref condition, expected, target }, _) => {
                let target = self.frame().block(target);
                let next = self.builder.create_block();
                self.branch(condition, if expected { [target, next] } else { [next, target] });
                self.go_on_in(next);
            }
            (&I::Next { counter, last, target }, _) => {
                let done = self.builder.create_block();
                let counted = self.get(counter);
                let last = self.get(last);
                let is_last =
                    self.builder.ins().icmp(IntCC::SignedGreaterThanOrEqual, counted, last);
                self.leave_if(is_last, done);
                let next = self.add(counted, 1);
                self.set(counter, next);
                self.count_step();
                self.jump(target);
                self.go_on_in(done);
            }
            (&I::Call { function, .. }, Link::Call(site)) => {
                self.call(self.linker.image.function(function), site)
            }
            (&I::Load { result, .. }, Link::Path(path)) if path.is_keyed() => {
                self.load_place(path, result)
            }
            (&I::Store { value, .. }, Link::Path(path)) if path.is_keyed() => {
                self.store_place(path, value)
            }
            (&I::Length { result, .. }, Link::Path(path)) if path.is_keyed() => {
                self.length(path, result)
            }
            (I::Container { operation, arguments, result, .. }, Link::Path(path)) => {
                self.container(*operation, path, arguments, *result)
            }
            (&I::Resume { task, wait }, _) => self.resume(task, wait),
            (&I::Restore { result, .. }, Link::Saved(saved)) => self.restore(result, saved),
            (I::Finish {}, _) => self.finish(),
            (&I::Equal { result, left, right, ty: Type::String | Type::Name }, _) => {
                self.equal_text(result, [left, right])
            }
            (
                I::Jump { .. } | I::Loop { .. } | I::Return { .. } | I::Fail { .. } | I::Rethrow {},
                _,
            ) => {
                self.last_of_block(instruction);
                return false;
            }
            (I::Pay { steps: 1 }, _) => self.count_step(),
            _ => self.run_shared(),
        }
        true
    }

    fn last_of_block(&mut self, instruction: &Instruction) {
        match *instruction {
            Instruction::Jump { target } => self.jump(target),
            Instruction::Loop { target } => {
                self.count_step();
                self.jump(target);
            }
            Instruction::Return { value } => self.return_(value),
            _ => self.fail_in_shared(),
        }
    }

    // Small helpers for building.

    fn int(&mut self, value: i64) -> Value {
        self.builder.ins().iconst(I64, value)
    }

    fn constant(&mut self, kind: SlotKind, bits: Slot) -> Value {
        if kind == SlotKind::Float {
            self.builder.ins().f64const(f64::from_bits(bits))
        } else {
            self.int(bits as i64)
        }
    }

    fn zero(&mut self, ty: cranelift_codegen::ir::Type) -> Value {
        if ty == F64 { self.builder.ins().f64const(0.0) } else { self.int(0) }
    }

    fn address_of<T>(&mut self, target: &T) -> Value {
        self.int(std::ptr::from_ref(target).expose_provenance() as i64)
    }

    fn add(&mut self, value: Value, amount: i64) -> Value {
        let amount = self.int(amount);
        self.builder.ins().iadd(value, amount)
    }

    fn compare(&mut self, condition: IntCC, value: Value, constant: i64) -> Value {
        let ty = self.builder.func.dfg.value_type(value);
        let constant = self.builder.ins().iconst(ty, constant);
        self.builder.ins().icmp(condition, value, constant)
    }

    /// Switches to a block that nothing more will jump to. A register that has not changed is then
    /// the same value there, and what is known of that value still holds.
    fn go_on_in(&mut self, block: Block) {
        self.builder.seal_block(block);
        self.builder.switch_to_block(block);
    }

    fn cold_block(&mut self) -> Block {
        let block = self.builder.create_block();
        self.builder.set_cold_block(block);
        block
    }

    fn jump(&mut self, target: Label) {
        let block = self.frame().block(target);
        self.builder.ins().jump(block, &[]);
    }

    fn jump_with(&mut self, block: Block, values: &[Value]) {
        self.builder
            .ins()
            .jump(block, &values.iter().copied().map(BlockArg::Value).collect::<Vec<_>>());
    }

    /// Goes to `block` if the value is not zero, and otherwise on in a new block.
    fn leave_if(&mut self, condition: Value, block: Block) {
        let next = self.next_block();
        self.builder.ins().brif(condition, block, &[], next, &[]);
        self.go_on_in(next);
    }

    fn leave_if_zero(&mut self, value: Value, block: Block) {
        let is_zero = self.compare(IntCC::Equal, value, 0);
        self.leave_if(is_zero, block);
    }

    fn is_cold(&self) -> bool {
        self.builder.current_block().is_some_and(|block| self.builder.func.layout.is_cold(block))
    }

    /// A block that is as cold as the current one.
    fn next_block(&mut self) -> Block {
        if self.is_cold() { self.cold_block() } else { self.builder.create_block() }
    }

    /// Does `then` if the value is not zero.
    fn when(&mut self, condition: Value, is_rare: bool, then: impl FnOnce(&mut Self)) {
        let taken = if is_rare { self.cold_block() } else { self.next_block() };
        let after = self.next_block();
        self.builder.ins().brif(condition, taken, &[], after, &[]);
        self.go_on_in(taken);
        then(self);
        self.builder.ins().jump(after, &[]);
        self.go_on_in(after);
    }

    fn import(&mut self, id: Symbol) -> FuncRef {
        *self.imported.entry(id).or_insert_with(|| self.linker.arena.import(id, self.builder.func))
    }

    /// `None` after a failure, which also fails the whole function.
    fn stub(&mut self, stub: Stub) -> Option<FuncRef> {
        let id = self.linker.stub(stub).map_err(|reason| self.failure = Some(reason)).ok()?;
        Some(self.import(id))
    }
}
