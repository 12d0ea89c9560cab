//! Leaving a function: by `Return`, or by a fault. A fault's stack is built as it unwinds, so
//! calls that succeed keep no record of themselves.

use bpvm_model::bytecode::Register;
use bpvm_vm::exec::abi;
use cranelift_codegen::ir::types::I64;

use super::Translator;
use super::frame::Exit;
use super::memory::Slots;
use crate::ir::{Block, Check, Effects, Region, Value};
use crate::shape::machine_type;

impl Translator<'_, '_> {
    /// The block for a fault at the current instruction, and its argument. The fault must be
    /// pending, and the fuel in the machine.
    fn unwinder(&mut self) -> (Block, [Value; 1]) {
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
            self.builder.graph.add_parameter(block, I64);
            self.frame_mut().unwinders.push((handler, block));
            block
        });
        (block, [self.int(position as i64)])
    }

    /// Ends the block with a fault at the current instruction.
    pub(super) fn fault(&mut self) {
        let (block, position) = self.unwinder();
        self.builder.jump(block, &position);
    }

    pub(super) fn fault_if(&mut self, condition: Value) {
        self.divert_if(Some(Check::Other), condition, Self::fault);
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

    /// Stores each register in its own slot of a buffer, or of the interpreter's registers.
    fn put_back(&mut self, registers: &[Register], base: Value) {
        for run in registers.chunk_by(|left, right| left.plus(1) == *right) {
            self.store_registers(
                run,
                Slots { region: Region::Slots, base, offset: 0 }.plus(run[0].index()),
            );
        }
    }

    /// Gives the interpreter what it needs to leave the function itself.
    fn hand_back(&mut self, registers: Value, results: Vec<Register>) {
        self.put_back(&[self.owned(), self.written_back(), results].concat(), registers);
        let position = self.int(self.frame().position as i64);
        self.builder.return_(&[position]);
    }

    fn give(&mut self, fuel: Value, outputs: Vec<Value>) {
        let written: Vec<_> =
            self.written_back().into_iter().map(|register| self.get(register)).collect();
        self.builder.return_(&[vec![fuel], outputs, written].concat());
    }

    fn outputs_in(&self, buffer: Value) -> Slots {
        Slots { region: Region::Slots, base: buffer, offset: 0 }
            .plus(self.frame().function.inputs.len())
    }

    fn leave_buffer(&mut self, buffer: Value, outer_depth: Value) {
        self.put_back(&self.written_back(), buffer);
        if !self.is_leaf {
            self.set_machine_field(abi::MACHINE_DEPTH, outer_depth);
        }
    }

    pub(super) fn return_(&mut self, value: Option<Register>) {
        let function = self.frame().function;
        let results: Vec<_> =
            (0..function.outputs.len()).filter_map(|slot| Some(value?.plus(slot))).collect();
        if let Exit::ToInterpreter(registers) = self.frame().exit {
            self.save_fuel();
            return self.hand_back(registers, results);
        }
        // A result's count goes with it, instead of being added and then released.
        let mut owned = self.owned();
        for register in results.iter().filter(|it| !owned.contains(it)) {
            let value = self.get(*register);
            self.retain(*register, value);
        }
        owned.retain(|register| !results.contains(register) && self.may_hold(*register));
        for register in owned {
            let cell = self.get(register);
            self.release(register, cell);
        }
        if let Exit::ToBuffer { buffer, outer_depth } = self.frame().exit {
            self.store_registers(&results, self.outputs_in(buffer));
            self.leave_buffer(buffer, outer_depth);
            self.save_fuel();
            let no_fault = self.int(0);
            return self.builder.return_(&[no_fault]);
        }
        let outputs: Vec<_> = results.iter().map(|register| self.get(*register)).collect();
        if let Exit::Inlined { returned, .. } = self.frame().exit {
            return self.builder.jump(returned, &outputs);
        }
        let fuel = self.builder.read(self.fuel);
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
            self.builder.switch_to(block);
            let function = self.address_of(self.frame().function);
            let position = self.builder.graph[block].parameters[0];
            self.call_helper("trace", abi::trace, Effects::NONE, [function, position]);
            let Some(handler) = handler else {
                self.builder.jump(leaving, &[]);
                continue;
            };
            self.call_helper("catch", abi::catch, Effects::NONE, [position, position]);
            let is_limit = self.machine_field(abi::MACHINE_PENDING);
            self.leave_if(is_limit, leaving);
            self.reload_fuel();
            // The instruction that faulted may have shared an array first.
            for register in self.frame().registers() {
                self.refresh_bounds(register);
            }
            self.jump(handler);
        }
        self.builder.switch_to(leaving);
        if let Exit::ToInterpreter(registers) = self.frame().exit {
            return self.hand_back(registers, Vec::new());
        }
        for register in self.owned() {
            let cell = self.get(register);
            self.release(register, cell);
        }
        if let Exit::Inlined { faulted, .. } = self.frame().exit {
            return self.builder.jump(faulted, &[]);
        }
        let outputs: Vec<_> = self
            .frame()
            .function
            .outputs
            .iter()
            .map(|kind| self.zero(machine_type(*kind)))
            .collect();
        if let Exit::ToBuffer { buffer, outer_depth } = self.frame().exit {
            let first = self.outputs_in(buffer);
            for (slot, zero) in outputs.into_iter().enumerate() {
                self.store(first.region, zero, buffer, first.plus(slot).offset);
            }
            self.leave_buffer(buffer, outer_depth);
            let fault = self.machine_field(abi::MACHINE_PENDING);
            let none = self.int(0);
            self.set_machine_field(abi::MACHINE_PENDING, none);
            return self.builder.return_(&[fault]);
        }
        let faulted = self.int(-1);
        self.give(faulted, outputs);
    }
}
