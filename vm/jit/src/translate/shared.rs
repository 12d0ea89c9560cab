//! Calling on the VM's own code, and showing it the frames that it needs to see.
//!
//! Registers are SSA variables, and so have no addresses. A frame is built only around such a call,
//! with just the registers that it needs.

use bpvm_model::bytecode::{Effect, Register};
use bpvm_vm::exec::abi;
use bpvm_vm::exec::abi::Helper;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, InstBuilder, StackSlotData, StackSlotKind, Value};

use super::Translator;
use super::memory::Region;
use crate::shape::machine_type;
use crate::stubs::{Stub, address_of, offset_of_slot};

fn offset_in_frame(register: Register) -> i32 {
    abi::FRAME_REGISTERS + offset_of_slot(register.index())
}

impl Translator<'_, '_, '_> {
    /// On a cold path the call saves every register itself.
    pub(super) fn call_helper(&mut self, helper: Helper, arguments: [Value; 2]) {
        if !self.is_cold() {
            return self.linker.target.call_helper(self.builder, address_of(helper), arguments);
        }
        if let Some(stub) = self.stub(Stub::Cold(address_of(helper))) {
            self.builder.ins().call(stub, &arguments);
        }
    }

    pub(super) fn save_fuel(&mut self) {
        let fuel = self.builder.use_var(self.fuel);
        self.set_machine_field(abi::MACHINE_FUEL, fuel);
    }

    pub(super) fn reload_fuel(&mut self) {
        let fuel = self.machine_field(abi::MACHINE_FUEL);
        self.builder.def_var(self.fuel, fuel);
    }

    /// Tests before it subtracts, which spares the hot path a copy of the fuel.
    pub(super) fn count_step(&mut self) {
        let add = |it: &mut Self, steps| {
            let fuel = it.builder.use_var(it.fuel);
            let fuel = it.add(fuel, steps);
            it.builder.def_var(it.fuel, fuel);
        };
        let fuel = self.builder.use_var(self.fuel);
        let is_used_up = self.compare(IntCC::SignedLessThanOrEqual, fuel, 0);
        self.when(is_used_up, true, |it| {
            add(it, -1);
            it.save_fuel();
            let unused = it.int(0);
            it.call_helper(abi::poll, [unused, unused]);
            it.fault_if_pending();
            it.reload_fuel();
            add(it, 1);
        });
        add(self, -1);
    }

    /// The address of the frame at one depth of inlining, with its function and position set.
    fn open_frame(&mut self, level: usize) -> Value {
        let function = self.frames[level].function;
        let code = self.frames[level].code;
        let position = self.frames[level].position;
        while self.frame_slots.len() <= level {
            self.frame_slots.push(self.builder.create_sized_stack_slot(StackSlotData::new(
                StackSlotKind::ExplicitSlot,
                0,
                3,
            )));
        }
        let size = &mut self.builder.func.sized_stack_slots[self.frame_slots[level]].size;
        *size = (*size).max((abi::FRAME_REGISTERS + offset_of_slot(code.kinds.len())) as u32);
        let frame = self.builder.ins().stack_addr(I64, self.frame_slots[level], 0);
        let function = self.address_of(function);
        let position = self.int(code.position_address(position) as i64);
        self.store(Region::Frame, function, frame, abi::FRAME_FUNCTION);
        self.store(Region::Frame, position, frame, abi::FRAME_POSITION);
        frame
    }

    fn spill(&mut self, level: usize, frame: Value, register: Register) {
        let value = self.builder.use_var(self.frames[level].variable(register));
        self.store(Region::Frame, value, frame, offset_in_frame(register));
    }

    /// Runs `call` with the roots of every frame where the collector finds them. Nothing moves,
    /// so nothing has to be loaded again; and a frame with no roots costs nothing.
    pub(super) fn with_roots<T>(&mut self, call: impl FnOnce(&mut Self) -> T) -> T {
        let mut outermost = None;
        let mut top = None;
        for level in 0..self.frames.len() {
            let roots: Vec<_> =
                self.frames[level].flow.roots(self.frames[level].position).collect();
            if roots.is_empty() {
                continue;
            }
            let frame = self.open_frame(level);
            for (register, _) in roots {
                self.spill(level, frame, register);
            }
            let caller =
                top.replace(frame).unwrap_or_else(|| self.machine_field(abi::MACHINE_TOP_FRAME));
            self.store(Region::Frame, caller, frame, abi::FRAME_CALLER);
            outermost.get_or_insert(frame);
        }
        if let Some(top) = top {
            self.set_machine_field(abi::MACHINE_TOP_FRAME, top);
        }
        let outcome = call(self);
        if let Some(outermost) = outermost {
            let caller = self.load(Region::Frame, I64, outermost, abi::FRAME_CALLER);
            self.set_machine_field(abi::MACHINE_TOP_FRAME, caller);
        }
        outcome
    }

    /// Has the VM run the current instruction, and gives the frame that holds what it wrote. What
    /// may have changed even in a fault is back in its variables.
    fn execute(&mut self) -> Value {
        let level = self.frames.len() - 1;
        let effects = self.effects();
        let frame = self.open_frame(level);
        let mut changed = Vec::new();
        for effect in effects {
            match effect {
                Effect::Read(register) => self.spill(level, frame, register),
                Effect::Update(register) | Effect::Write(register)
                    if effect == Effect::Update(register) || self.kind(register).is_counted() =>
                {
                    self.spill(level, frame, register);
                    changed.push(register);
                }
                _ => {}
            }
        }
        self.save_fuel();
        if !self.is_leaf {
            self.set_machine_field(abi::MACHINE_DEPTH, self.frame().depth);
        }
        let call = |it: &mut Self| it.call_helper(abi::execute, [frame, frame]);
        if self.frame().code.may_collect(self.frame().position) {
            self.with_roots(call)
        } else {
            call(self)
        }
        for register in changed {
            self.unspill(frame, register);
        }
        frame
    }

    fn unspill(&mut self, frame: Value, register: Register) {
        let value = self.load(
            Region::Frame,
            machine_type(self.kind(register)),
            frame,
            offset_in_frame(register),
        );
        self.set(register, value);
    }

    /// Runs the current instruction in the code that both tiers share.
    pub(super) fn run_shared(&mut self) {
        let frame = self.execute();
        self.fault_if_pending();
        self.reload_fuel();
        for effect in self.effects() {
            if let Effect::Write(register) = effect
                && !self.kind(register).is_counted()
            {
                self.unspill(frame, register);
            }
        }
    }

    /// Ends the block, for an instruction that is sure to fault in shared code.
    pub(super) fn fail_in_shared(&mut self) {
        self.execute();
        self.fault();
    }

    /// Builds a fast path, which leaves for the block that it asks for wherever it cannot go on.
    /// It must have changed nothing by then. That block runs the instruction in shared code,
    /// which is sure to fault unless `can_recover`.
    pub(super) fn fast_path(&mut self, can_recover: bool, fast: impl FnOnce(&mut Self, &mut Slow)) {
        let mut slow = Slow { block: None, fuel: None, can_recover };
        let usable_before = self.usable.clone();
        fast(self, &mut slow);
        if let Some(fuel) = slow.fuel {
            self.builder.def_var(self.fuel, fuel);
        }
        let Slow { block: Some(slow), can_recover, .. } = slow else { return };
        let done = self.next_block();
        self.builder.ins().jump(done, &[]);
        self.go_on_in(slow);
        if can_recover {
            self.run_shared();
            self.builder.ins().jump(done, &[]);
            self.usable = usable_before;
        } else {
            self.fail_in_shared();
        }
        self.go_on_in(done);
    }

    /// Counts steps for a fast path, which it leaves if the quantum does not have them.
    pub(super) fn charge(&mut self, steps: Value, slow: &mut Slow) {
        let fuel = slow.fuel.unwrap_or_else(|| self.builder.use_var(self.fuel));
        let fuel = self.builder.ins().isub(fuel, steps);
        let is_overdrawn = self.compare(IntCC::SignedLessThan, fuel, 0);
        self.give_up_if(is_overdrawn, slow);
        slow.fuel = Some(fuel);
        slow.can_recover = true;
    }

    /// Leaves a fast path if the value is not zero.
    pub(super) fn give_up_if(&mut self, condition: Value, slow: &mut Slow) {
        let block = *slow.block.get_or_insert_with(|| self.cold_block());
        self.leave_if(condition, block);
    }
}

/// A fast path's way out.
pub struct Slow {
    /// Made when it is first needed.
    block: Option<Block>,
    /// What the fuel becomes if the fast path gets to its end.
    fuel: Option<Value>,
    can_recover: bool,
}
