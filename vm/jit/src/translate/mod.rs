//! From bytecode to the optimiser's form. Each register is a variable; so is the fuel.
//!
//! Each instruction is translated alone, with all its checks and counts, and the passes remove what is not needed. Only inlining is done here.

mod arithmetic;
mod arrays;
mod blocks;
mod calls;
mod conditions;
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
mod tables;
mod text;
mod waits;
mod wide;

use bpvm_model::bytecode::{ContainerOperation, Instruction, Label, Register};
use bpvm_model::types::{SlotKind, Type};
use bpvm_vm::image::{CellKind, Function, Link, Path};
use cranelift_codegen::ir::Signature;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
pub use entries::{Entry, deserves_buffered_entry, is_leaf};
use frame::Frame;
use shared::external;

use crate::generation::{Compiled, Linker, TOO_LARGE};
use crate::ir::{Builder, Graph, Value, Variable};
use crate::shape::machine_type;

const MOST_OPERATIONS: usize = 30_000;
const LARGEST_AREA: usize = 300_000;

struct Translator<'a, 'image> {
    linker: &'a mut Linker<'image>,
    builder: Builder,
    /// The function being compiled, and then those that are being inlined into it.
    frames: Vec<Frame<'image>>,
    /// The machine's address, where that is in a register anyway.
    machine: Option<Value>,
    /// Whether this is the buffered entry of a function that [`is_leaf`].
    is_leaf: bool,
    fuel: Variable,
    /// The sort and the slots of each family of containers that has been met.
    families: Vec<(CellKind, Vec<SlotKind>)>,
    /// How many more instructions may be inlined.
    inline_budget: usize,
    /// Why the function cannot be compiled after all.
    failure: Option<String>,
}

/// Builds one of a function's entries, which has this signature.
pub fn translate<'image>(
    linker: &mut Linker<'image>,
    signature: &Signature,
    function: &'image Function,
    entry: Entry,
) -> Compiled<Graph> {
    let (mut builder, parameters) = Builder::new(signature.params.iter().map(|it| it.value_type));
    let fuel = builder.declare(I64);
    let mut translator = Translator {
        linker,
        builder,
        frames: Vec::new(),
        machine: None,
        is_leaf: false,
        fuel,
        families: Vec::new(),
        inline_budget: calls::INLINE_BUDGET,
        failure: None,
    };
    match entry {
        Entry::Direct => translator.enter_function(function, &parameters),
        Entry::Buffered => translator.enter_from_buffer(function, &parameters),
        Entry::Loop(position) => translator.enter_loop(function, parameters[1], position),
    }
    translator.failure.map_or_else(|| Ok(translator.builder.finish()), Err)
}

impl<'image> Translator<'_, 'image> {
    /// Translates a frame's instructions from the current block on, which it ends. Its first registers start as `values`, and the rest as zero.
    fn body(&mut self, frame: Frame<'image>, values: &[Value], first: usize) {
        let code = frame.code;
        self.frames.push(frame);
        for register in self.frame().registers() {
            if self.frame().home(register).is_none() {
                let value = values
                    .get(register.index())
                    .copied()
                    .unwrap_or_else(|| self.zero(machine_type(self.kind(register))));
                self.set(register, value);
            }
        }
        let mut is_open = first == 0;
        if !is_open {
            self.jump(Label(first as u32));
        }
        let mut next = 0;
        for (position, instruction) in code.bytecode.instructions.iter().enumerate() {
            if let Some(block) = self.frame().blocks[position] {
                if is_open {
                    self.builder.jump(block, &[]);
                }
                self.builder.switch_to(block);
                if position == first {
                    // The way in from the interpreter would otherwise make one loop of this and those around it.
                    let header = self.next_block();
                    self.go_on_in(header);
                    self.frame_mut().blocks[position] = Some(header);
                }
            } else if !is_open || position < next {
                continue;
            }
            if self.is_too_large() {
                self.failure = Some(TOO_LARGE.to_owned());
            }
            if self.failure.is_some() {
                break;
            }
            self.frame_mut().position = position;
            self.forget_ready_slots_before(instruction);
            next = position + self.copy_run(instruction, &code.links[position]);
            is_open = next > position || self.instruction(instruction, &code.links[position]);
            if is_open {
                self.refresh_shared_arrays(instruction);
                self.follow_delegate(instruction, &code.links[position]);
            }
        }
        self.unwind();
        self.frames.pop();
    }

    /// Cranelift's time grows with the blocks times the values that live through them.
    fn is_too_large(&self) -> bool {
        let graph = &self.builder.graph;
        graph.value_count() > MOST_OPERATIONS
            || graph.block_count() * self.frames[0].variable_count > LARGEST_AREA
    }

    /// Says whether the next instruction follows.
    fn instruction(&mut self, instruction: &'image Instruction, link: &'image Link) -> bool {
        use Instruction as I;
        match (instruction, link) {
            (&I::Constant { result, ref value }, &Link::Constant(bits)) => {
                let constant = self.constant(self.type_of(result), bits);
                self.note_text(constant, value, result);
                self.copy_to(result, &[constant]);
            }
            (&I::Clear { result }, _) => {
                let zero = self.zero(machine_type(self.kind(result)));
                self.assign(result, zero);
            }
            (&I::Copy { result, source }, _) => {
                let value = self.get(source);
                self.copy_to(result, &[value]);
            }
            (&I::Geometry { operation, width, result, left, right }, _) => {
                self.geometry(operation, width as usize, result, [left, right])
            }
            (&I::New { result, class }, _) if self.is_often_plain(result) => {
                self.instantiate(external!(instantiate), result, class)
            }
            (&I::SkipNew { result, class }, _) => {
                self.instantiate(external!(skip_object), result, class)
            }
            (I::Delegate { .. }, Link::Call(site)) => self.make_delegate(site, None),
            (&I::With { delegate, .. }, Link::Call(site)) => {
                self.make_delegate(site, Some(delegate))
            }
            (&I::Narrow { result, source, class }, _) if self.kind(source) != SlotKind::Cell => {
                self.narrow_class(result, source, class)
            }
            (&I::Invoke { delegate, .. }, Link::Call(site)) => self.invoke(delegate, site),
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
                let next = self.next_block();
                self.branch(condition, if expected { [target, next] } else { [next, target] });
                self.builder.switch_to(next);
            }
            (&I::Next { counter, last, target }, _) => {
                let done = self.next_block();
                let counted = self.get(counter);
                let last = self.get(last);
                let is_last = self.builder.icmp(IntCC::SignedGreaterThanOrEqual, counted, last);
                self.leave_if(is_last, done);
                let next = self.add(counted, 1);
                self.set(counter, next);
                self.count_steps(1);
                self.jump(target);
                self.builder.switch_to(done);
            }
            (&I::Call { function, .. }, Link::Call(site)) => {
                self.call(self.linker.image.function(function), site)
            }
            (&I::Load { result, .. }, Link::Path(path)) if wide::is_narrow(path) => {
                self.load_place(path, result)
            }
            (&I::Store { value, .. }, Link::Path(path)) if wide::is_narrow(path) => {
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
            (&I::Order { result, left, right }, _) => self.order_text(result, [left, right]),
            (I::Format { result, parts }, Link::Layout(layout))
                if parts.iter().all(text::is_brief) =>
            {
                self.format(instruction, *result, layout)
            }
            (I::Collect { result, items }, Link::Layout(layout))
                if layout.kind == CellKind::Array
                    && (1..crate::shape::WIDE).contains(&(items.len() * layout.slots.len())) =>
            {
                self.collect(*result, items, layout)
            }
            (&I::Pay { steps }, _) => self.count_steps(steps.into()),
            _ => self.run_shared(),
        }
        true
    }

    fn container(
        &mut self,
        operation: ContainerOperation,
        path: &'image Path,
        arguments: &[Register],
        result: Option<Register>,
    ) {
        match (path.layout().map(|layout| layout.kind), result) {
            (_, Some(result))
                if path.ends_at_host_text()
                    && matches!(
                        operation,
                        ContainerOperation::Contains | ContainerOperation::Find
                    ) =>
            {
                self.search_host_text(operation, path, arguments[0], result)
            }
            _ if !path.is_keyed()
                || path.layout().is_some_and(|layout| layout.slots.len() >= crate::shape::WIDE) =>
            {
                self.run_shared()
            }
            (None, _) => self.append_text(path, arguments[0]),
            (Some(CellKind::Array), _) => self.on_array(operation, path, arguments, result),
            (_, Some(result)) => self.on_table(operation, path, arguments, result),
            _ => self.run_shared(),
        }
    }

    fn last_of_block(&mut self, instruction: &Instruction) {
        match *instruction {
            Instruction::Jump { target } => self.jump(target),
            Instruction::Loop { target } => {
                self.count_steps(1);
                self.jump(target);
            }
            Instruction::Return { value } => self.return_(value),
            _ => self.fail_in_shared(),
        }
    }
}
