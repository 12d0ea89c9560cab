//! Leaving a function: by `Return`, or by a fault. A fault's stack is built as it unwinds, so
//! calls that succeed keep no record of themselves.

use bpvm_model::bytecode::Register;
use bpvm_vm::exec::abi;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, BlockArg, InstBuilder, Value};

use super::Translator;
use super::frame::Exit;
use super::memory::Region;
use crate::shape::machine_type;
use crate::stubs::{give_fault, offset_of_slot};

impl Translator<'_, '_, '_> {
    /// The block for a fault at the current instruction, and its argument. The fault must be
    /// pending, and the fuel in the machine.
    fn unwinder(&mut self) -> (Block, [BlockArg; 1]) {
        let position = self.frame().position;
        let handler = self.frame().code.bytecode.handler_at(position);
        let known = self
            .frame()
            .unwinders
            .iter()
            .find(|(other, _)| *other == handler)
            .map(|(_, block)| *block);
        let block = known.unwrap_or_else(|| {
            let block = self.cold_block();
            self.builder.append_block_param(block, I64);
            self.frame_mut().unwinders.push((handler, block));
            block
        });
        (block, [self.int(position as i64).into()])
    }

    /// Ends the block with a fault at the current instruction.
    pub(super) fn fault(&mut self) {
        let (block, position) = self.unwinder();
        self.builder.ins().jump(block, &position);
    }

    pub(super) fn fault_if(&mut self, condition: Value) {
        let block = self.cold_block();
        let next = self.next_block();
        self.builder.ins().brif(condition, block, &[], next, &[]);
        self.go_on_in(block);
        self.fault();
        self.go_on_in(next);
    }

    pub(super) fn fault_if_pending(&mut self) {
        let pending = self.machine_field(abi::MACHINE_PENDING);
        self.fault_if(pending);
    }

    /// The counted registers that the function releases when it is left.
    fn owned(&self) -> Vec<Register> {
        let frame = self.frame();
        frame
            .registers()
            .skip(frame.function.inputs.len())
            .filter(|register| self.kind(*register).is_counted())
            .collect()
    }

    fn written_back(&self) -> Vec<Register> {
        self.frame().function.written.iter().map(|slot| Register(*slot as u16)).collect()
    }

    /// Gives the interpreter what it needs to leave the function itself.
    fn hand_back(&mut self, registers: Value, results: Vec<Register>) {
        for register in [self.owned(), self.written_back(), results].concat() {
            let value = self.get(register);
            self.store(Region::Frame, value, registers, offset_of_slot(register.index()));
        }
        let position = self.int(self.frame().position as i64);
        self.builder.ins().return_(&[position]);
    }

    fn give(&mut self, fuel: Value, outputs: Vec<Value>) {
        let written: Vec<_> =
            self.written_back().into_iter().map(|register| self.get(register)).collect();
        self.builder.ins().return_(&[vec![fuel], outputs, written].concat());
    }

    fn fill_buffer(&mut self, buffer: Value, outer_depth: Value, outputs: Vec<Value>) {
        for register in self.written_back() {
            let value = self.get(register);
            self.store(Region::Frame, value, buffer, offset_of_slot(register.index()));
        }
        for (slot, value) in (self.frame().function.inputs.len()..).zip(outputs) {
            self.store(Region::Frame, value, buffer, offset_of_slot(slot));
        }
        if !self.is_leaf {
            self.set_machine_field(abi::MACHINE_DEPTH, outer_depth);
        }
    }

    pub(super) fn return_(&mut self, value: Option<Register>) {
        let function = self.frame().function;
        let flow = self.frame().flow;
        let position = self.frame().position;
        let results: Vec<_> =
            (0..function.outputs.len()).filter_map(|slot| Some(value?.plus(slot))).collect();
        if let Exit::ToInterpreter(registers) = self.frame().exit {
            self.save_fuel();
            return self.hand_back(registers, results);
        }
        // A result's count goes with it, instead of being added and then released.
        let mut owned = self.owned();
        let outputs: Vec<_> = results.iter().map(|register| self.get(*register)).collect();
        for (register, value) in
            results.iter().zip(&outputs).filter(|(register, _)| !owned.contains(register))
        {
            self.retain(self.kind(*register), *value);
        }
        owned.retain(|register| !results.contains(register) && flow.may_hold(position, *register));
        for register in owned {
            let cell = self.get(register);
            self.release(cell);
        }
        if let Exit::Inlined { returned, .. } = self.frame().exit {
            return self.jump_with(returned, &outputs);
        }
        if let Exit::ToBuffer { buffer, outer_depth } = self.frame().exit {
            self.fill_buffer(buffer, outer_depth, outputs);
            self.save_fuel();
            let no_fault = self.int(0);
            self.builder.ins().return_(&[no_fault]);
            return;
        }
        let fuel = self.builder.use_var(self.fuel);
        self.give(fuel, outputs);
    }

    /// Builds the blocks that the function's faults go to.
    pub(super) fn unwind(&mut self) {
        let unwinders = std::mem::take(&mut self.frame_mut().unwinders);
        if unwinders.is_empty() {
            return;
        }
        let leaving = self.cold_block();
        for (handler, block) in unwinders {
            self.builder.switch_to_block(block);
            let function = self.address_of(self.frame().function);
            let position = self.builder.block_params(block)[0];
            self.call_helper(abi::trace, [function, position]);
            let Some(handler) = handler else {
                self.builder.ins().jump(leaving, &[]);
                continue;
            };
            self.call_helper(abi::catch, [position, position]);
            let is_limit = self.machine_field(abi::MACHINE_PENDING);
            self.leave_if(is_limit, leaving);
            self.reload_fuel();
            // The instruction that faulted may have shared an array first.
            for register in self.frame().registers() {
                self.refresh_bounds(register);
            }
            self.jump(handler);
        }
        self.builder.switch_to_block(leaving);
        if let Exit::ToInterpreter(registers) = self.frame().exit {
            return self.hand_back(registers, Vec::new());
        }
        for register in self.owned() {
            let cell = self.get(register);
            self.call_helper(abi::release, [cell, cell]);
        }
        if let Exit::Inlined { faulted, .. } = self.frame().exit {
            return self.jump_with(faulted, &[]);
        }
        let outputs = self
            .frame()
            .function
            .outputs
            .iter()
            .map(|kind| self.zero(machine_type(*kind)))
            .collect();
        if let Exit::ToBuffer { buffer, outer_depth } = self.frame().exit {
            self.fill_buffer(buffer, outer_depth, outputs);
            let machine = self.machine();
            return give_fault(self.builder, machine);
        }
        let faulted = self.int(-1);
        self.give(faulted, outputs);
    }
}
