//! The usual way of a function from one wait to the next. Its first wait, a wait that has a result
//! or has failed, and cancellation are all left to shared code.

use bpvm_vm::bytecode::{Instruction, Register};
use bpvm_vm::image::SavedRegisters;
use bpvm_vm::machine::abi;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;

use super::Translator;
use super::memory::Region;
use crate::shape::machine_type;
use crate::stubs::offset_of_slot;

impl Translator<'_, '_, '_> {
    pub(super) fn resume(&mut self, task: Register, wait: Register) {
        let fields =
            [abi::MACHINE_RESUMING_FRAME, abi::MACHINE_RESUMING_WAIT, abi::MACHINE_RESUMING_SLOTS];
        let [frame, number, slots] = fields.map(|field| self.machine_field(field));
        let zero = self.int(0);
        for field in fields {
            self.set_machine_field(field, zero);
        }
        self.set(task, frame);
        self.set(wait, number);
        let ready_slots = self.builder.declare_var(I64);
        self.builder.def_var(ready_slots, slots);
        self.frame_mut().ready_slots = Some(ready_slots);
    }

    /// Any instruction but a jump might collect, or change the frame on the heap.
    pub(super) fn forget_ready_slots_before(&mut self, instruction: &Instruction) {
        use Instruction::{Branch, Jump, Restore};
        if !matches!(instruction, Branch { .. } | Jump { .. } | Restore { .. }) {
            self.forget_ready_slots();
        }
    }

    fn forget_ready_slots(&mut self) {
        if let Some(ready_slots) = self.frame().ready_slots {
            let zero = self.int(0);
            self.builder.def_var(ready_slots, zero);
        }
    }

    pub(super) fn restore(&mut self, result: Register, saved: &SavedRegisters) {
        let Some(ready_slots) = self.frame().ready_slots else { return self.run_shared() };
        let slots = self.builder.use_var(ready_slots);
        self.forget_ready_slots();
        self.fast_path(true, |it, slow| {
            let is_unready = it.compare(IntCC::Equal, slots, 0);
            it.give_up_if(is_unready, slow);
            let zero = it.int(0);
            for (register, slot, kind) in &saved.registers {
                let value =
                    it.load(Region::Elements, machine_type(*kind), slots, offset_of_slot(*slot));
                it.store(Region::Elements, zero, slots, offset_of_slot(*slot));
                it.assign(*register, value);
            }
            it.set(result, zero);
        });
    }

    pub(super) fn suspend(&mut self, result: Register, task: Register, saved: &SavedRegisters) {
        self.fast_path(true, |it, slow| {
            let function = it.address_of(it.frame().function);
            let arguments = [it.machine(), function, it.get(task), it.int(saved.wait.into())];
            let slots = it.call_address(abi::suspend as *const (), &arguments, I64);
            let has_failed = it.compare(IntCC::Equal, slots, 0);
            it.give_up_if(has_failed, slow);
            // `Restore` has left these slots zero.
            for (register, slot, kind) in &saved.registers {
                let value = it.get(*register);
                it.retain(*kind, value);
                it.store(Region::Elements, value, slots, offset_of_slot(*slot));
            }
            let suspended = it.int(abi::SUSPENDED as i64);
            it.set(result, suspended);
        });
    }

    pub(super) fn finish(&mut self) {
        let nothing = self.int(0);
        self.set_machine_field(abi::MACHINE_SUSPENDED, nothing);
    }
}
