//! Calls: inlined, direct, or through a virtual table.
//!
//! Arguments, fuel and depth go in registers. A small callee is inlined, and so is a virtual one
//! with few overrides, behind a test of the class.

use bpvm_model::bytecode::{Operand, Register};
use bpvm_model::types::{SLOT_BYTES, Type};
use bpvm_vm::exec::abi;
use bpvm_vm::image::{CallSite, Function, VirtualSlot};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{Inst, InstBuilder, Value};

use super::Translator;
use super::frame::Exit;
use super::guards::Guard;
use super::memory::Region;
use super::natives::DirectNative;
use crate::shape::{Shape, WIDEST_BUFFER, machine_type, signature};
use crate::stubs::Stub;

/// How many instructions may be inlined into one function, in all.
pub const INLINE_BUDGET: usize = 400;
const LARGEST_INLINED: usize = 48;
const MOST_TESTED_BODIES: usize = 4;

impl<'image> Translator<'_, 'image, '_> {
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
        if function.buffer_slots() > WIDEST_BUFFER
            || is_profiled
            || caller.is_made_known_to(function)
        {
            return self.run_shared();
        }
        if function.accepts_destroyed {
            self.fast_path(false, |it, slow| {
                let object = it.get(site.arguments[0]);
                let is_none = it.compare(IntCC::Equal, object, 0);
                it.give_up_if(is_none, slow);
            });
        } else if function.is_method() {
            self.fast_path(false, |it, slow| _ = it.usable_object(site.arguments[0], slow));
        }
        match (slot, direct_native) {
            (None, _) if caller.enters_mod_of(function) => {
                let callee = self.address_of(function);
                self.call_entry_of(function, Some(callee), site)
            }
            (None, _) if self.is_worth_inlining(function) => self.inline(function, site),
            (None, _) if let Some(guard) = Guard::of(function, site) => {
                self.call_guarded(&guard, function, site)
            }
            (Some(slot), _) => self.call_virtual(function, slot, site),
            _ if is_script => self.call_entry_of(function, None, site),
            (_, Some(native)) if function.is_latent() => self.call_latent_native(native, site),
            (_, Some(native)) => self.call_native(native, site),
            _ if is_empty => self.count_step(),
            _ => self.call_entry_of(function, None, site),
        }
    }

    /// Where a function has only a few bodies, the small ones are inlined behind a test each.
    fn call_virtual(&mut self, function: &'image Function, slot: VirtualSlot, site: &CallSite) {
        let image = self.linker.image;
        let mut bodies = vec![function.id];
        let mut next = 0;
        while let Some(body) = bodies.get(next).filter(|_| bodies.len() <= MOST_TESTED_BODIES + 1) {
            bodies.extend(self.linker.overrides.get(body).into_iter().flatten());
            next += 1;
        }
        let is_complete = next == bodies.len();
        let object = self.get(site.arguments[0]);
        let callee = self.dispatch(object, slot);
        let done = self.builder.create_block();
        for body in bodies.into_iter().filter(|_| is_complete).map(|id| image.function(id)) {
            if self.is_worth_inlining(body) {
                let address = self.address_of(body);
                let other = self.builder.create_block();
                let is_other = self.builder.ins().icmp(IntCC::NotEqual, callee, address);
                self.leave_if(is_other, other);
                self.inline(body, site);
                self.builder.ins().jump(done, &[]);
                self.go_on_in(other);
            }
        }
        self.call_entry_of(function, Some(callee), site);
        self.builder.ins().jump(done, &[]);
        self.go_on_in(done);
    }

    fn is_worth_inlining(&self, function: &Function) -> bool {
        // The innermost level is kept for a guard clause.
        function.code().is_some_and(|code| {
            code.links.len() <= LARGEST_INLINED.min(self.inline_budget)
                && code.kinds.len() <= 2 * LARGEST_INLINED
                && code.bytecode.handlers.is_empty()
                && function.written.is_empty()
                && !self.frame().function.enters_mod_of(function)
                && self.frames.len() < abi::DEEPEST_INLINING
        })
    }

    pub(super) fn arguments(&mut self, site: &CallSite) -> Vec<Value> {
        site.arguments.iter().map(|register| self.get(*register)).collect()
    }

    pub(super) fn assign_results(&mut self, first: Register, outputs: &[Value]) {
        for (slot, value) in outputs.iter().enumerate() {
            self.assign(first.plus(slot), *value);
        }
    }

    fn inline(&mut self, function: &'image Function, site: &CallSite) {
        self.linker.inlined.push(function.id);
        self.inline_budget -= function.code().map_or(0, |code| code.links.len());
        let arguments = self.arguments(site);
        let depth = self.add(self.frame().depth, -1);
        self.count_step();
        let returned = self.builder.create_block();
        let faulted = self.cold_block();
        let outputs: Vec<_> = function
            .outputs
            .iter()
            .map(|kind| self.builder.append_block_param(returned, machine_type(*kind)))
            .collect();
        self.body(function, depth, Exit::Inlined { returned, faulted }, &arguments, 0);
        self.go_on_in(faulted);
        self.fault();
        self.go_on_in(returned);
        self.assign_results(site.result, &outputs);
    }

    /// Tests the callee's guard clause here, so that a call that would return at once is not made.
    fn call_guarded(&mut self, guard: &Guard, function: &Function, site: &CallSite) {
        let [returns, calls, done] = [(); 3].map(|()| self.builder.create_block());
        self.branch(
            &guard.condition,
            if guard.returns_if { [returns, calls] } else { [calls, returns] },
        );
        self.go_on_in(calls);
        self.call_entry_of(function, None, site);
        self.builder.ins().jump(done, &[]);

        self.go_on_in(returns);
        self.count_step();
        let result = guard.result.map(|result| match result {
            Operand::Register(argument) => self.get(argument),
            Operand::Constant(bits) => self.constant(function.outputs[0], bits),
        });
        self.assign_results(site.result, result.as_slice());
        self.builder.ins().jump(done, &[]);
        self.go_on_in(done);
    }

    /// A function without machine code is called through a buffer. `callee` is the override if the call is virtual, or the function if it enters a mod.
    fn call_entry_of(&mut self, function: &Function, callee: Option<Value>, site: &CallSite) {
        let mut arguments = vec![self.builder.use_var(self.fuel), self.frame().depth];
        arguments.append(&mut self.arguments(site));
        for input in &function.written {
            _ = self.take(site.arguments[*input]);
        }
        let call =
            self.with_roots(|it| match (callee, it.linker.entries.get(&function.id).copied()) {
                (None, Some(entry)) => {
                    it.linker.reliance.called.insert(function.id);
                    let entry = it.import(entry);
                    it.builder.ins().call(entry, &arguments)
                }
                (None, None)
                    if function.code().is_none()
                        && let Some(stub) = it.stub(Stub::ToBuffer(Shape::of(function))) =>
                {
                    let callee = it.address_of(function);
                    it.set_machine_field(abi::MACHINE_CALLEE, callee);
                    it.builder.ins().call(stub, &arguments)
                }
                _ => {
                    // Within a mod, a call that is known to stay there passes the gate by.
                    let is_within_mod = callee.is_none() && function.mod_number.is_some();
                    let field = if is_within_mod {
                        abi::FUNCTION_COMPILED_ENTRY
                    } else {
                        abi::FUNCTION_DIRECT_ENTRY
                    };
                    let callee = callee.unwrap_or_else(|| it.address_of(function));
                    it.call_through(callee, field, Shape::of(function), &arguments)
                }
            });
        let results = self.builder.inst_results(call).to_vec();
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
        self.builder.def_var(self.fuel, fuel);
        self.assign_results(site.result, outputs);
    }

    /// Calls a function's direct entry if it has one by then, and otherwise the VM.
    fn call_through(
        &mut self,
        callee: Value,
        field: i32,
        shape: Shape,
        arguments: &[Value],
    ) -> Inst {
        let signature = self.builder.import_signature(shape.signature());
        let address = self.builder.declare_var(I64);
        let entry = self.load(Region::Runtime, I64, callee, field);
        self.builder.def_var(address, entry);
        let is_missing = self.compare(IntCC::Equal, entry, 0);
        self.when(is_missing, true, |it| {
            it.set_machine_field(abi::MACHINE_CALLEE, callee);
            let stub = it
                .stub(Stub::ToBuffer(shape))
                .map_or(entry, |stub| it.builder.ins().func_addr(I64, stub));
            it.builder.def_var(address, stub);
        });
        let address = self.builder.use_var(address);
        self.builder.ins().call_indirect(signature, address, arguments)
    }

    /// The function in a slot of an object's class.
    fn dispatch(&mut self, object: Value, slot: VirtualSlot) -> Value {
        let class = self.load(Region::Runtime, I64, object, abi::OBJECT_CLASS);
        let mut table = self.load(Region::Runtime, I64, class, abi::CLASS_VIRTUAL_TABLE);
        if let Some(interface) = slot.interface {
            let block = self.interface_block(class, interface);
            let offset = std::mem::offset_of!(bpvm_vm::image::InterfaceBlock, start) as i32;
            let block = self.load(Region::Runtime, I32, block, offset);
            let block = self.builder.ins().uextend(I64, block);
            table = self.indexed(table, block, SLOT_BYTES);
        }
        self.load(Region::Runtime, I64, table, slot.index as i32 * SLOT_BYTES as i32)
    }

    /// Whether a register's class, and so most of its children, can be created by `instantiate`.
    pub(super) fn is_often_plain(&self, object: Register) -> bool {
        let ty = &self.frame().code.bytecode.registers[object.index()];
        matches!(ty, Type::Object(class) if self.linker.image.class(*class).is_plain())
    }

    pub(super) fn instantiate(&mut self, result: Register, class: Register) {
        self.fast_path(true, |it, slow| {
            let arguments = [it.machine(), it.get(class)];
            let object = it.call_address(abi::instantiate as *const (), &arguments, I64);
            let has_failed = it.compare(IntCC::Equal, object, 0);
            it.give_up_if(has_failed, slow);
            it.set(result, object);
        });
        let object = self.get(result);
        self.usable.insert(object);
    }

    /// Calls an `extern "C"` function.
    pub(super) fn call_address(
        &mut self,
        function: *const (),
        arguments: &[Value],
        result: cranelift_codegen::ir::Type,
    ) -> Value {
        let call = self.call_external(function, arguments, Some(result));
        self.builder.inst_results(call)[0]
    }

    /// The same for one that may give nothing.
    pub(super) fn call_external(
        &mut self,
        function: *const (),
        arguments: &[Value],
        result: Option<cranelift_codegen::ir::Type>,
    ) -> Inst {
        let types = arguments.iter().map(|argument| self.builder.func.dfg.value_type(*argument));
        let signature = signature(self.linker.target.native, types, result);
        let signature = self.builder.import_signature(signature);
        let address = self.int(function.expose_provenance() as i64);
        self.builder.ins().call_indirect(signature, address, arguments)
    }
}
