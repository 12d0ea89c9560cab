//! The usual way of a function from one wait to the next. Its first wait, a wait that has a result
//! or has failed, and cancellation are all left to shared code.

use bpvm_model::bytecode::{Instruction, Label, Register};
use bpvm_vm::exec::abi;
use bpvm_vm::image::{CallSite, Link, SavedRegisters};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;

use super::Translator;
use super::natives::DirectNative;
use super::shared::external;
use crate::ir::{Check, Effects, Region, Value};
use crate::shape::machine_type;
use crate::stubs::offset_of_slot;

/// The `Suspend` that follows a call.
#[derive(Clone, Copy)]
struct Sleep<'image> {
    result: Register,
    task: Register,
    saved: &'image SavedRegisters,
    /// The instruction after it.
    next: Label,
}

impl<'image> Translator<'_, 'image> {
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
        let ready_slots = self.builder.declare(I64);
        self.builder.write(ready_slots, slots);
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
            self.builder.write(ready_slots, zero);
        }
    }

    pub(super) fn restore(&mut self, result: Register, saved: &SavedRegisters) {
        let Some(ready_slots) = self.frame().ready_slots else { return self.run_shared() };
        let slots = self.builder.read(ready_slots);
        self.forget_ready_slots();
        self.fast_path(true, |it, slow| {
            it.give_up_if_zero(Check::Other, slots, slow);
            let zero = it.int(0);
            for (register, slot, kind) in &saved.registers {
                let value =
                    it.load(Region::Slots, machine_type(*kind), slots, offset_of_slot(*slot));
                it.store(Region::Slots, zero, slots, offset_of_slot(*slot));
                it.assign(*register, value);
            }
            it.set(result, zero);
        });
    }

    /// Calls a native whose wait needs no slots. If this is the usual `await` of it, and the frame
    /// is on the heap already, the `Suspend` that follows is done here too.
    pub(super) fn call_latent_native(&mut self, native: DirectNative<'_>, site: &CallSite) {
        let sleep = self.sleep_after_call();
        self.fast_path(true, |it, slow| {
            let fuel = it.builder.read(it.fuel);
            let is_used_up = it.compare(IntCC::SignedLessThanOrEqual, fuel, 0);
            it.give_up_without_proof(is_used_up, slow);
            let mut opening = vec![it.machine(), it.address_of(native.function)];
            let mut open = external!(open_wait);
            if native.function.is_method() {
                opening.push(it.get(site.arguments[0]));
                open = external!(open_wait_on);
            }
            let wait = it.call_address(open, Effects::ALL, &opening, I64);
            it.give_up_if_zero(Check::Other, wait, slow);

            let fuel = it.add(fuel, -1);
            it.set_machine_field(abi::MACHINE_FUEL, fuel);
            it.set_machine_field(abi::MACHINE_DEPTH, it.frame().depth);
            let arguments = it.pass_to_native(native.function, site);
            it.with_roots(|it| it.enter_native(native, arguments));
            it.take_back_from_native(native.function, site);
            if let Some(sleep) = sleep {
                it.try_to_fall_asleep(wait, sleep);
            }
            it.with_roots(|it| {
                it.call_helper("close_wait", abi::close_wait, Effects::ALL, [wait, wait])
            });
            it.fault_if_native_has(native.function);
            it.reload_fuel();
        });
    }

    /// Looks past the current instruction for a `Suspend`.
    fn sleep_after_call(&self) -> Option<Sleep<'image>> {
        let code = self.frame().code;
        let position = self.frame().position + 1;
        let (&Instruction::Suspend { result, task, .. }, Link::Saved(saved)) =
            (code.bytecode.instructions.get(position)?, &code.links[position])
        else {
            return None;
        };
        Some(Sleep { result, task, saved, next: Label(position as u32 + 1) })
    }

    /// Goes on after the `Suspend` if that works, and otherwise in a new block.
    fn try_to_fall_asleep(&mut self, wait: Value, Sleep { result, task, saved, next }: Sleep<'_>) {
        let function = self.address_of(self.frame().function);
        let arguments =
            [self.machine(), wait, function, self.get(task), self.int(saved.wait.into())];
        let slots = self.call_address(external!(fall_asleep), Effects::ALL, &arguments, I64);
        let awake = self.next_block();
        self.leave_if_zero(slots, awake);
        // `Restore` has left these slots zero.
        for (register, slot, _) in &saved.registers {
            let value = self.get(*register);
            self.retain(*register, value);
            self.store(Region::Slots, value, slots, offset_of_slot(*slot));
        }
        let suspended = self.int(abi::SUSPENDED as i64);
        self.set(result, suspended);
        self.reload_fuel();
        self.jump(next);
        self.builder.switch_to(awake);
    }

    pub(super) fn finish(&mut self) {
        let nothing = self.int(0);
        self.set_machine_field(abi::MACHINE_SUSPENDED, nothing);
    }
}
