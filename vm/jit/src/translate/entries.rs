//! The ways into a function's code.
//!
//! Other machine code enters with arguments in registers, the VM with a buffer, and the interpreter
//! in the middle of a loop, which is on-stack replacement.

use bpvm_model::bytecode::Instruction;
use bpvm_vm::exec::abi;
use bpvm_vm::exec::abi::{BufferedEntry, enter_slowly, enter_slowly_rooting};
use bpvm_vm::image::{Function, Reach};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;

use super::Translator;
use super::frame::{Exit, Frame};
use crate::generation::Linker;
use crate::ir::{Block, Call, Callee, Check, Effects, Fact, Operation, Region, Value};
use crate::shape::{Shape, machine_type};
use crate::stubs::{Stub, offset_of_slot};

/// Where a translation begins.
#[derive(Clone, Copy)]
pub enum Entry {
    /// With the arguments in registers.
    Direct,
    /// A `BufferedEntry`, with a copy of the body of its own.
    Buffered,
    /// From the interpreter, at the start of the loop at this position.
    Loop(usize),
}

/// Whether the function is so short that a stub in front of it would be much of what a call from
/// the host costs. Only such a function is worth compiling twice.
pub fn deserves_buffered_entry(linker: &Linker<'_>, function: &Function) -> bool {
    const MOST_INSTRUCTIONS: usize = 32;
    let calls_script = |instruction: &Instruction| match instruction {
        Instruction::Call { function, .. } => linker.image.function(*function).code().is_some(),
        other => matches!(other, Instruction::Invoke { .. }),
    };
    let instructions = instructions_of(function);
    instructions.len() <= MOST_INSTRUCTIONS && !instructions.iter().any(calls_script)
}

/// Whether the function can neither collect nor call scripts. Its inputs then need no roots, and
/// nobody looks at the depth while it runs.
pub fn is_leaf(linker: &Linker<'_>, function: &Function) -> bool {
    let Some(code) = function.code() else { return false };
    code.bytecode.instructions.iter().enumerate().all(|(position, instruction)| match instruction {
        Instruction::Call { function, .. } => {
            let callee = linker.image.function(*function);
            let stays_out = callee.native.is_some_and(|native| native.reach < Reach::Heap);
            stays_out
                && !callee.definition.is_remote()
                && !callee.is_latent()
                && !linker.overrides.contains_key(function)
        }
        _ => !code.may_collect(position),
    })
}

fn instructions_of(function: &Function) -> &[Instruction] {
    function.code().map_or(&[], |code| &code.bytecode.instructions)
}

impl<'image> Translator<'_, 'image> {
    /// A call that is out of fuel, depth or stack is handed to the VM before anything is done. The
    /// VM then refuels and calls again, faults, or goes on in the interpreter.
    pub(super) fn enter_function(&mut self, function: &'image Function, parameters: &[Value]) {
        let handed_over = self.cold_block();
        let depth = self.count_call(parameters[0], parameters[1], handed_over);
        let calls =
            |it: &Instruction| matches!(it, Instruction::Call { .. } | Instruction::Invoke { .. });
        // Under the profiler the VM makes each call and checks the stack, and would count one that
        // is handed over twice.
        if instructions_of(function).iter().any(calls) && !function.machine_code.is_profiled() {
            self.check_stack(handed_over);
        }
        self.outermost(function, depth, Exit::Return, &parameters[2..], 0);

        self.builder.switch_to(handed_over);
        let address = self.address_of(function);
        self.set_machine_field(abi::MACHINE_CALLEE, address);
        let shape = Shape::of(function);
        let Some(stub) = self.stub(Stub::ToBuffer(shape.clone())) else { return };
        let results = self.builder.call(
            Call { name: "enter".into(), callee: Callee::Symbol(stub), effects: Effects::ALL },
            parameters,
            shape.results(),
        );
        self.builder.return_(&results);
    }

    pub(super) fn enter_from_buffer(&mut self, function: &'image Function, parameters: &[Value]) {
        let machine = parameters[0];
        let buffer = parameters[1];
        self.is_leaf = is_leaf(self.linker, function);
        let calls = |instruction: &Instruction| matches!(instruction, Instruction::Call { .. });
        let calls_out = !self.is_leaf || instructions_of(function).iter().any(calls);
        let handed_over = self.cold_block();
        self.machine = Some(machine);
        let fuel = self.machine_field(abi::MACHINE_FUEL);
        let outer_depth = self.machine_field(abi::MACHINE_DEPTH);
        let depth = self.count_call(fuel, outer_depth, handed_over);
        if calls_out {
            self.check_stack(handed_over);
            // Kept through calls, it would take a register that has to be saved.
            self.machine = None;
        }
        let mut inputs = Vec::new();
        for (slot, kind) in function.inputs.iter().enumerate() {
            let ty = machine_type(*kind);
            let offset = offset_of_slot(slot);
            // Nothing changes a lent input during the call, so it is loaded only where it is used.
            let region = if function.is_lent(slot) { Region::Inputs } else { Region::Slots };
            inputs.push(self.load(region, ty, buffer, offset));
        }
        self.outermost(function, depth, Exit::ToBuffer { buffer, outer_depth }, &inputs, 0);

        self.builder.switch_to(handed_over);
        let slowly: BufferedEntry = if self.is_leaf { enter_slowly_rooting } else { enter_slowly };
        let fault =
            self.call_address(("enter", slowly as *const ()), Effects::ALL, parameters, I64);
        self.builder.return_(&[fault]);
    }

    pub(super) fn enter_loop(
        &mut self,
        function: &'image Function,
        registers: Value,
        position: usize,
    ) {
        let kinds = function.code().map_or(&[][..], |code| &code.kinds).iter().enumerate();
        let values: Vec<_> = kinds
            .map(|(slot, kind)| {
                self.load(Region::Frame, machine_type(*kind), registers, offset_of_slot(slot))
            })
            .collect();
        self.reload_fuel();
        let depth = self.machine_field(abi::MACHINE_DEPTH);
        self.outermost(function, depth, Exit::ToInterpreter(registers), &values, position);
    }

    /// Translates the function that is being compiled, whose caller has checked its object and keeps its by-value inputs alive.
    fn outermost(
        &mut self,
        function: &'image Function,
        depth: Value,
        exit: Exit,
        values: &[Value],
        first: usize,
    ) {
        let mut frame =
            Frame::new(&mut self.builder, &self.linker.image.registry, function, depth, exit);
        match exit {
            Exit::ToInterpreter(base) | Exit::ToBuffer { buffer: base, .. } => {
                self.find_homes(&mut frame, Some((base, values.len())))
            }
            _ => self.find_homes(&mut frame, None),
        }
        let mut values = values.to_vec();
        for (slot, kind) in function.inputs.iter().enumerate() {
            let fact = if slot == 0 && function.is_method() {
                Fact::Usable
            } else if kind.is_counted() && function.is_lent(slot) {
                Fact::Lent
            } else {
                continue;
            };
            values[slot] = self.builder.push(Operation::Known(fact), &[values[slot]], I64);
        }
        self.body(frame, &values, first);
    }

    /// Takes the call's step, and gives the depth that is left inside it.
    fn count_call(&mut self, fuel: Value, outer_depth: Value, handed_over: Block) -> Value {
        let is_used_up = self.compare(IntCC::SignedLessThanOrEqual, fuel, 0);
        self.check(Check::Other, is_used_up, handed_over);
        let is_too_deep =
            self.compare(IntCC::SignedLessThanOrEqual, outer_depth, abi::DEEPEST_INLINING as i64);
        self.check(Check::Other, is_too_deep, handed_over);
        let fuel = self.add(fuel, -1);
        self.builder.write(self.fuel, fuel);
        self.add(outer_depth, -1)
    }

    fn check_stack(&mut self, handed_over: Block) {
        let pointer = self.builder.push(Operation::StackPointer, &[], I64);
        let limit = self.machine_field(abi::MACHINE_STACK_LIMIT);
        let is_low = self.builder.icmp(IntCC::UnsignedLessThan, pointer, limit);
        self.check(Check::Other, is_low, handed_over);
    }
}
