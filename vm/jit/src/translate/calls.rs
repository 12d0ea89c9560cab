//! Calls: inlined, direct, or through a virtual table.
//!
//! Arguments, fuel and depth go in registers. A small callee is inlined, and so is a virtual one
//! with few overrides, behind a test of the class.

use bpvm_model::bytecode::{Instruction, Operand, Register};
use bpvm_model::types::{SLOT_BYTES, Type};
use bpvm_vm::exec::abi;
use bpvm_vm::image::{CallSite, Function, VirtualSlot};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};

use super::Translator;
use super::frame::{Exit, Frame};
use super::guards::Guard;
use super::natives::DirectNative;
use crate::ir::{Call, Callee, Check, Effects, Fact, Operation, Region, Value};
use crate::shape::{Shape, is_wide, machine_type};
use crate::stubs::Stub;

/// How many instructions may be inlined into one function, in all.
pub const INLINE_BUDGET: usize = 400;
const LARGEST_INLINED: usize = 48;
const MOST_TESTED_BODIES: usize = 4;

impl<'image> Translator<'_, 'image> {
    pub(super) fn call(&mut self, function: &'image Function, site: &CallSite) {
        let slot = site.slot.filter(|_| self.linker.overrides.contains_key(&function.id));
        if site.slot.is_some() && slot.is_none() {
            self.linker.reliance.not_overridden.insert(function.id);
        }
        let is_script = function.code().is_some() || slot.is_some();
        let direct_native = DirectNative::of(function);
        let is_empty = function.native.is_none() && function.outputs.is_empty();
        let is_profiled = self.frame().function.machine_code.is_profiled();
        let caller = self.frame().function;
        if is_profiled || caller.is_made_known_to(function) {
            return self.run_shared();
        }
        let proof = if function.accepts_destroyed {
            self.fast_path(false, |it, slow| {
                let object = it.get(site.arguments[0]);
                it.give_up_if_zero(Check::Object, object, slow);
            })
        } else if function.is_method() {
            self.check_object(site.arguments[0])
        } else {
            self.always()
        };
        match (slot, direct_native) {
            _ if is_wide(function) && (slot.is_some() || direct_native.is_none()) => {
                let callee = match slot {
                    Some(slot) => self.dispatch(site, slot, proof),
                    None => self.address_of(function),
                };
                self.call_wide(function, callee, site)
            }
            (None, _) if caller.needs_gate_of(function) => {
                let callee = self.address_of(function);
                self.call_entry_of(function, Some(callee), site)
            }
            (None, _) if self.is_worth_inlining(function) => {
                let arguments = self.arguments(site);
                self.inline(function, &arguments, proof, site)
            }
            (None, _) if let Some(guard) = Guard::of(function, site) => {
                self.call_guarded(&guard, function, site)
            }
            (Some(slot), _) => self.call_virtual(function, slot, proof, site),
            _ if is_script => self.call_entry_of(function, None, site),
            (_, Some(native)) if function.is_latent() => self.call_latent_native(native, site),
            (_, Some(native)) => self.call_native(native, site),
            _ if is_empty => self.count_steps(1),
            _ => self.call_entry_of(function, None, site),
        }
    }

    /// Where a function has only a few bodies, the small ones are inlined behind a test each.
    fn call_virtual(
        &mut self,
        function: &'image Function,
        slot: VirtualSlot,
        proof: Value,
        site: &CallSite,
    ) {
        let image = self.linker.image;
        let mut bodies = vec![function.id];
        let mut next = 0;
        while let Some(body) = bodies.get(next).filter(|_| bodies.len() <= MOST_TESTED_BODIES + 1) {
            bodies.extend(self.linker.overrides.get(body).into_iter().flatten());
            next += 1;
        }
        let is_complete = next == bodies.len();
        let callee = self.dispatch(site, slot, proof);
        let done = self.next_block();
        for body in bodies.into_iter().filter(|_| is_complete).map(|id| image.function(id)) {
            if self.is_worth_inlining(body) {
                let address = self.address_of(body);
                let other = self.next_block();
                let is_other = self.builder.icmp(IntCC::NotEqual, callee, address);
                self.leave_if(is_other, other);
                // Its `self` follows from the test, so that no pass can load a child's property before that.
                let mut arguments = self.arguments(site);
                let is_child =
                    self.builder.push(Operation::Proof(Check::Object), &[is_other, proof], I8);
                arguments[0] = self.builder.push(
                    Operation::Known(Fact::Usable),
                    &[arguments[0], is_child],
                    I64,
                );
                self.inline(body, &arguments, proof, site);
                self.builder.jump(done, &[]);
                self.builder.switch_to(other);
            }
        }
        self.call_entry_of(function, Some(callee), site);
        self.builder.jump(done, &[]);
        self.builder.switch_to(done);
    }

    pub(super) fn is_worth_inlining(&self, function: &Function) -> bool {
        // The innermost level is kept for a guard clause.
        function.code().is_some_and(|code| {
            code.links.len() <= LARGEST_INLINED.min(self.inline_budget)
                && code.kinds.len() <= 2 * LARGEST_INLINED
                && code.bytecode.handlers.is_empty()
// Beside nested loops a call costs nothing, and their copies would only take time to compile.
&& code.bytecode.instructions.iter().filter(|it| matches!(it, Instruction::Loop { .. } | Instruction::Next { .. })).count() <= 1
                && function.written.is_empty() && !is_wide(function)
                && !self.frame().function.needs_gate_of(function)
                && self.frames.len() < abi::DEEPEST_INLINING
        })
    }

    pub(super) fn arguments(&mut self, site: &CallSite) -> Vec<Value> {
        site.arguments.iter().map(|register| self.get(*register)).collect()
    }

    /// The arguments end with the site's. The function may take fewer, if a delegate calls it.
    pub(super) fn inline(
        &mut self,
        function: &'image Function,
        arguments: &[Value],
        self_proof: Value,
        site: &CallSite,
    ) {
        self.linker.inlined.push(function.id);
        self.inline_budget =
            self.inline_budget.saturating_sub(function.code().map_or(0, |code| code.links.len()));
        let depth = self.add(self.frame().depth, -1);
        self.count_steps(1);
        let returned = self.next_block();
        let faulted = self.cold_block();
        let outputs: Vec<_> = function
            .outputs
            .iter()
            .map(|kind| self.builder.graph.add_parameter(returned, machine_type(*kind)))
            .collect();
        let mut frame = Frame::new(
            &mut self.builder,
            &self.linker.image.registry,
            function,
            depth,
            Exit::Inlined { returned, faulted },
        );
        frame.self_proof = self_proof;
        for (slot, register) in (arguments.len() - site.arguments.len()..).zip(&site.arguments) {
            frame.guesses.extend(
                self.frame().guesses.get(register).map(|guess| (Register(slot as u16), *guess)),
            );
        }
        self.body(frame, &arguments[..function.inputs.len()], 0);
        self.builder.switch_to(faulted);
        self.fault();
        self.builder.switch_to(returned);
        self.assign_all(site.result, &outputs);
    }

    /// Tests the callee's guard clause here, so that a call that would return at once is not made.
    fn call_guarded(&mut self, guard: &Guard, function: &Function, site: &CallSite) {
        let [returns, calls, done] = [(); 3].map(|()| self.next_block());
        self.branch(
            &guard.condition,
            if guard.returns_if { [returns, calls] } else { [calls, returns] },
        );
        self.builder.switch_to(calls);
        self.call_entry_of(function, None, site);
        self.builder.jump(done, &[]);

        self.builder.switch_to(returns);
        self.count_steps(1);
        let result = guard.result.map(|result| match result {
            Operand::Register(argument) => self.get(argument),
            Operand::Constant(bits) => self.constant(self.type_of(site.result), bits),
        });
        self.assign_all(site.result, result.as_slice());
        self.builder.jump(done, &[]);
        self.builder.switch_to(done);
    }

    /// A function without machine code is called through a buffer. `callee` is the override if the call is virtual, or the function if it enters a mod.
    fn call_entry_of(&mut self, function: &Function, callee: Option<Value>, site: &CallSite) {
        let mut arguments = vec![self.builder.read(self.fuel), self.frame().depth];
        arguments.append(&mut self.arguments(site));
        for input in &function.written {
            _ = self.take(site.arguments[*input]);
        }
        let shape = Shape::of(function);
        let target = match (callee, self.linker.entries.get(&function.id).copied()) {
            (None, Some(entry)) => {
                self.linker.reliance.called.insert(function.id);
                Callee::Symbol(entry)
            }
            (None, None)
                if function.code().is_none()
                    && let Some(stub) = self.stub(Stub::ToBuffer(shape.clone())) =>
            {
                let callee = self.address_of(function);
                self.set_machine_field(abi::MACHINE_CALLEE, callee);
                Callee::Symbol(stub)
            }
            _ => {
                // Within a mod, a call that is known to stay there passes the gate by.
                let is_within_mod = callee.is_none() && function.mod_number.is_some();
                let field = if is_within_mod {
                    abi::FUNCTION_COMPILED_ENTRY
                } else {
                    abi::FUNCTION_DIRECT_ENTRY
                };
                let callee = callee.unwrap_or_else(|| self.address_of(function));
                arguments.insert(0, self.entry_or_stub(callee, field, &shape));
                Callee::Indirect(shape.signature())
            }
        };
        let effects = if function.written.is_empty() { Effects::SCRIPT } else { Effects::ALL };
        let call = Call { name: function.name.clone(), callee: target, effects };
        let results = self.with_roots(|it| it.builder.call(call, &arguments, shape.results()));
        let (outputs, written) = results[1..].split_at(function.outputs.len());
        for (input, value) in function.written.iter().zip(written) {
            self.set(site.arguments[*input], *value);
        }
        self.after_call(results[0], site, outputs);
    }

    /// Takes what a direct entry has given back.
    pub(super) fn after_call(&mut self, fuel: Value, site: &CallSite, outputs: &[Value]) {
        let has_faulted = self.compare(IntCC::SignedLessThan, fuel, 0);
        self.fault_if(has_faulted);
        self.builder.write(self.fuel, fuel);
        self.assign_all(site.result, outputs);
    }

    /// A function's direct entry if it has one by then, and otherwise a way to the VM.
    fn entry_or_stub(&mut self, callee: Value, field: i32, shape: &Shape) -> Value {
        let done = self.meeting(I64);
        let entry = self.load(Region::Machine, I64, callee, field);
        let is_missing = self.compare(IntCC::Equal, entry, 0);
        self.divert_if(Some(Check::Other), is_missing, |it| {
            it.set_machine_field(abi::MACHINE_CALLEE, callee);
            let stub = it
                .stub(Stub::ToBuffer(shape.clone()))
                .map_or(entry, |stub| it.builder.push(Operation::FunctionAddress(stub), &[], I64));
            it.builder.jump(done, &[stub]);
        });
        self.meet(done, entry)
    }

    /// The function in a slot of the class of a call's object.
    fn dispatch(&mut self, site: &CallSite, slot: VirtualSlot, proof: Value) -> Value {
        let object = self.get(site.arguments[0]);
        let class = self.load_after(proof, Region::Fixed, I64, object, abi::OBJECT_CLASS);
        let mut table = self.load_after(proof, Region::Fixed, I64, class, abi::CLASS_VIRTUAL_TABLE);
        if let Some(interface) = slot.interface {
            let block = self.interface_block(class, interface);
            let offset = std::mem::offset_of!(bpvm_vm::image::InterfaceBlock, start) as i32;
            let block = self.load(Region::Fixed, I32, block, offset);
            let block = self.builder.uextend(I64, block);
            table = self.indexed(table, block, SLOT_BYTES);
        }
        self.load_after(proof, Region::Fixed, I64, table, slot.index as i32 * SLOT_BYTES as i32)
    }

    /// Whether a register's class, and so most of its children, can be created by `instantiate`.
    pub(super) fn is_often_plain(&self, object: Register) -> bool {
        let ty = &self.frame().code.bytecode.registers[object.index()];
        matches!(ty, Type::Object(class) if self.linker.image.class(*class).is_plain())
    }

    pub(super) fn instantiate(
        &mut self,
        helper: (&str, *const ()),
        result: Register,
        class: Register,
    ) {
        self.fast_path(true, |it, slow| {
            let arguments = [it.machine(), it.get(class)];
            let object = it.call_address(helper, Effects::COUNTS, &arguments, I64);
            it.give_up_if_zero(Check::Other, object, slow);
            it.set(result, object);
        });
        let object = self.get(result);
        let object = self.builder.push(Operation::Known(Fact::Usable), &[object], I64);
        self.set(result, object);
    }
}
