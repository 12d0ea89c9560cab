//! Calling on the VM's own code, and showing it the frames that it needs to see.
//!
//! Registers are variables, and so have no addresses. A frame is built only around such a call, with just the registers that it needs.

use bpvm_model::bytecode::{Effect, Instruction, Part, Register};
use bpvm_vm::exec::abi;
use bpvm_vm::exec::abi::Helper;
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;

use super::Translator;
use super::memory::{Room, Slots};
use crate::arena::Symbol;
use crate::ir::{Block, Call, Callee, Check, Effects, Region, Value, Writes};
use crate::shape::signature;
use crate::stubs::{Stub, address_of, offset_of_slot};

/// One of the VM's `extern "C"` functions, with its name.
macro_rules! external {
    ($name:ident) => {
        (stringify!($name), bpvm_vm::exec::abi::$name as *const ())
    };
}
pub(super) use external;

/// The registers of a frame at this address.
pub fn registers_of(frame: Value) -> Slots {
    Slots { region: Region::Frame, base: frame, offset: abi::FRAME_REGISTERS }
}

/// What shared code may do as it runs an instruction, apart from what it does to registers.
fn effects_of(instruction: &Instruction) -> Effects {
    use Instruction::*;
    let is_plain = |part: &Part| match part {
        Part::Value(_, ty) => ty.is_scalar() || super::text::is_brief(part),
        other => !matches!(other, Part::Padded(..)),
    };
    match instruction {
        Int { .. }
        | Geometry { .. }
        | Equal { .. }
        | Order { .. }
        | Fail { .. }
        | IsOfClass { .. }
        | SkipNew { .. }
        | Weaken { .. }
        | Strengthen { .. } => Effects::NONE,
        Load { .. }
        | Length { .. }
        | Collect { .. }
        | Delegate { .. }
        | With { .. }
        | New { .. } => Effects::COLLECTS,
        Container { operation, .. } if !operation.mutates() => Effects::COLLECTS,
        Format { parts, .. } if parts.iter().all(is_plain) => Effects::COLLECTS,
        Call { .. } | Invoke { .. } | Construct { .. } | Format { .. } => Effects::SCRIPT,
        _ => Effects::ALL,
    }
}

impl Translator<'_, '_> {
    pub(super) fn call_helper(
        &mut self,
        name: &str,
        helper: Helper,
        effects: Effects,
        arguments: [Value; 2],
    ) {
        self.builder.call(
            Call { name: name.into(), callee: Callee::Helper(address_of(helper)), effects },
            &arguments,
            [],
        );
    }

    /// Calls an `extern "C"` function.
    pub(super) fn call_address(
        &mut self,
        (name, function): (&str, *const ()),
        effects: Effects,
        arguments: &[Value],
        result: Type,
    ) -> Value {
        let address = self.builder.graph.address(function.expose_provenance());
        self.call_external(name, address, effects, arguments, Some(result))[0]
    }

    /// The same for one whose address is a value, and that may give nothing.
    pub(super) fn call_external(
        &mut self,
        name: &str,
        address: Value,
        effects: Effects,
        arguments: &[Value],
        result: Option<Type>,
    ) -> Vec<Value> {
        let signature = signature(
            self.linker.target.native,
            arguments.iter().map(|it| self.builder.graph[*it].ty),
            result,
        );
        self.builder.call(
            Call { name: name.into(), callee: Callee::Indirect(signature), effects },
            &[&[address], arguments].concat(),
            result,
        )
    }

    /// `None` after a failure, which also fails the whole function.
    pub(super) fn stub(&mut self, stub: Stub) -> Option<Symbol> {
        self.linker.stub(stub).map_err(|reason| self.failure = Some(reason)).ok()
    }

    pub(super) fn save_fuel(&mut self) {
        let fuel = self.builder.read(self.fuel);
        self.set_machine_field(abi::MACHINE_FUEL, fuel);
    }

    pub(super) fn reload_fuel(&mut self) {
        let fuel = self.machine_field(abi::MACHINE_FUEL);
        self.builder.write(self.fuel, fuel);
    }

    fn add_fuel(&mut self, steps: i64) {
        let fuel = self.builder.read(self.fuel);
        let fuel = self.add(fuel, steps);
        self.builder.write(self.fuel, fuel);
    }

    /// Tests before it subtracts the last step, which spares the hot path a copy of the fuel.
    pub(super) fn count_steps(&mut self, steps: i64) {
        self.add_fuel(1 - steps);
        let fuel = self.builder.read(self.fuel);
        let is_used_up = self.compare(IntCC::SignedLessThanOrEqual, fuel, 0);
        self.when(Some(Check::Steps), is_used_up, |it| {
            it.add_fuel(-1);
            it.save_fuel();
            let unused = it.int(0);
            it.call_helper("poll", abi::poll, Effects::NONE, [unused, unused]);
            it.fault_if_pending();
            it.reload_fuel();
            it.add_fuel(1);
        });
        self.add_fuel(-1);
    }

    /// The address of the frame at one depth of inlining, which has so many registers.
    pub(super) fn frame_address(&mut self, level: usize, registers: usize) -> Value {
        self.room(Room::Frame(level), abi::FRAME_REGISTERS + offset_of_slot(registers))
    }

    /// The same, with its function and position set.
    fn open_frame(&mut self, level: usize) -> Value {
        let code = self.frames[level].code;
        let frame = self.frame_address(level, code.kinds.len());
        let function = self.address_of(self.frames[level].function);
        let position =
            self.builder.graph.address(code.position_address(self.frames[level].position));
        self.store(Region::Frame, function, frame, abi::FRAME_FUNCTION);
        self.store(Region::Frame, position, frame, abi::FRAME_POSITION);
        frame
    }

    /// Puts registers where shared code finds them.
    pub(super) fn spill(&mut self, frame: Value, registers: &[Register]) {
        for run in registers.chunk_by(|left, right| left.plus(1) == *right) {
            self.store_registers(run, registers_of(frame).plus(run[0].index()));
        }
    }

    fn unspill(&mut self, frame: Value, registers: &[Register]) {
        for run in registers.chunk_by(|left, right| left.plus(1) == *right) {
            self.load_registers(run, registers_of(frame).plus(run[0].index()));
        }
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
                let value = self.builder.read(self.frames[level].variable(register));
                self.store(
                    Region::Frame,
                    value,
                    frame,
                    registers_of(frame).plus(register.index()).offset,
                );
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

    /// Has the VM run the current instruction. Gives its frame, and the registers that it has written there unless it has faulted.
    /// What may have changed even in a fault is back in its variables.
    fn execute(&mut self) -> (Value, Vec<Register>) {
        let frame = self.open_frame(self.frames.len() - 1);
        let code = self.frame().code;
        let position = self.frame().position;
        let instruction = &code.bytecode.instructions[position];
        let mut effects = effects_of(instruction);
        let [mut read, mut changed, mut written] = [const { Vec::new() }; 3];
        for effect in self.effects() {
            match effect {
                Effect::Read(register) => read.push(register),
                Effect::Write(register) if !self.kind(register).is_counted() => {
                    written.push(register)
                }
                Effect::Update(register) | Effect::Write(register) => changed.push(register),
                _ => {}
            }
        }
        if !changed.is_empty() && effects.writes == Writes::Nothing {
            effects.writes = Writes::Counts;
        }
        effects.takes |= changed.iter().any(|register| self.may_hold(*register));
        self.spill(frame, &read);
        self.spill(frame, &changed);
        self.save_fuel();
        if !self.is_leaf {
            self.set_machine_field(abi::MACHINE_DEPTH, self.frame().depth);
        }
        let name = format!("shared {}", instruction.name());
        let call = |it: &mut Self| it.call_helper(&name, abi::execute, effects, [frame, frame]);
        if code.may_collect(position) {
            self.with_roots(call)
        } else {
            call(self)
        }
        self.unspill(frame, &changed);
        (frame, written)
    }

    /// Runs the current instruction in the code that both tiers share.
    pub(super) fn run_shared(&mut self) {
        let (frame, written) = self.execute();
        self.fault_if_pending();
        self.reload_fuel();
        self.unspill(frame, &written);
    }

    /// Ends the block, for an instruction that is sure to fault in shared code.
    pub(super) fn fail_in_shared(&mut self) {
        self.execute();
        self.fault();
    }

    /// Builds a fast path, which leaves for the block that it asks for wherever it cannot go on. It must have changed nothing by then.
    /// That block runs the instruction in shared code, which is sure to fault unless `can_recover`. Gives the proof of all its checks.
    pub(super) fn fast_path(
        &mut self,
        can_recover: bool,
        fast: impl FnOnce(&mut Self, &mut Slow),
    ) -> Value {
        let mut slow = Slow { block: None, fuel: None, can_recover, proof: self.always() };
        fast(self, &mut slow);
        if let Some(fuel) = slow.fuel {
            self.builder.write(self.fuel, fuel);
        }
        let Some(block) = slow.block else { return slow.proof };
        let done = self.next_block();
        self.builder.jump(done, &[]);
        self.builder.switch_to(block);
        if slow.can_recover {
            self.run_shared();
            self.builder.jump(done, &[]);
        } else {
            self.fail_in_shared();
        }
        self.builder.switch_to(done);
        if slow.can_recover { self.pinned() } else { slow.proof }
    }

    /// Counts steps for a fast path, which it leaves if the quantum does not have them.
    pub(super) fn charge(&mut self, steps: Value, slow: &mut Slow) {
        let fuel = slow.fuel.unwrap_or_else(|| self.builder.read(self.fuel));
        let fuel = self.builder.isub(fuel, steps);
        let is_overdrawn = self.compare(IntCC::SignedLessThan, fuel, 0);
        self.give_up_without_proof(is_overdrawn, slow);
        slow.fuel = Some(fuel);
        slow.can_recover = true;
    }

    /// Leaves a fast path if the flag is set.
    pub(super) fn give_up_if(&mut self, check: Check, has_failed: Value, slow: &mut Slow) {
        let block = *slow.block.get_or_insert_with(|| self.cold_block());
        slow.proof = self.prove(check, has_failed, slow.proof, block);
    }

    pub(super) fn give_up_if_zero(&mut self, check: Check, value: Value, slow: &mut Slow) {
        let is_zero = self.compare(IntCC::Equal, value, 0);
        self.give_up_if(check, is_zero, slow);
    }

    /// The same for a check that no load depends on, or that only some ways through the fast path make.
    pub(super) fn give_up_without_proof(&mut self, has_failed: Value, slow: &mut Slow) {
        let block = *slow.block.get_or_insert_with(|| self.cold_block());
        self.check(Check::Other, has_failed, block);
    }
}

/// A fast path's way out.
pub struct Slow {
    /// Made when it is first needed.
    block: Option<Block>,
    /// What the fuel becomes if the fast path gets to its end.
    fuel: Option<Value>,
    pub can_recover: bool,
    /// That the checks so far have passed.
    pub proof: Value,
}
