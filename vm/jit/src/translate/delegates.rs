//! Calling a delegate, and finding out whether a dispatcher's listener still hears.
//!
//! A delegate with nothing bound is called through its function's direct entry. Any other goes to
//! shared code.

use bpvm_model::bytecode::{Effect, Register};
use bpvm_vm::exec::abi;
use bpvm_vm::image::CallSite;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I8, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::Translator;
use super::memory::Region;
use crate::shape::{Shape, machine_type};

/// Every supported processor passes at least so many of each sort in registers, beside the fuel,
/// the depth and the object. There a function can ignore the trailing arguments that it lacks.
const MOST_INTS: usize = 3;
const MOST_FLOATS: usize = 8;

impl Translator<'_, '_, '_> {
    /// Calls the direct entry of a function that has nothing bound but its object, if any.
    pub(super) fn invoke(&mut self, delegate: Register, site: &CallSite, result: Option<Register>) {
        let types = site.arguments.iter().map(|register| machine_type(self.kind(*register)));
        let floats = types.filter(|ty| *ty == F64).count();
        let width = self.effects().iter().filter(|it| matches!(it, Effect::Write(_))).count();
        if floats > MOST_FLOATS || site.arguments.len() - floats > MOST_INTS || width > 1 {
            return self.run_shared();
        }
        self.fast_path(true, |it, slow| {
            let cell = it.get(delegate);
            let is_none = it.compare(IntCC::Equal, cell, 0);
            it.give_up_if(is_none, slow);
            let has_object = it.load(Region::Runtime, I8, cell, abi::DELEGATE_HAS_OBJECT);
            let objects = it.builder.ins().uextend(I64, has_object);
            let bound = it.load(Region::Length, I64, cell, abi::CELL_LENGTH);
            let has_more = it.builder.ins().icmp(IntCC::NotEqual, objects, bound);
            it.give_up_if(has_more, slow);
            let function = it.load(Region::Runtime, I64, cell, abi::DELEGATE_FUNCTION);
            let entry = it.load(Region::Runtime, I64, function, abi::FUNCTION_DIRECT_ENTRY);
            let is_missing = it.compare(IntCC::Equal, entry, 0);
            it.give_up_if(is_missing, slow);

            let global = it.builder.create_block();
            let done = it.builder.create_block();
            it.leave_if_zero(has_object, global);
            let object = it.load(Region::Runtime, I64, cell, abi::DELEGATE_BOUND);
            let state = it.load(Region::Runtime, I8, object, abi::OBJECT_STATE);
            let is_dead = it.compare(IntCC::Equal, state, abi::STATE_DEAD.into());
            it.give_up_if(is_dead, slow);
            it.call_entry(entry, Some(object), site, result);
            it.builder.ins().jump(done, &[]);
            it.go_on_in(global);
            it.call_entry(entry, None, site, result);
            it.builder.ins().jump(done, &[]);
            it.go_on_in(done);
        });
    }

    fn call_entry(
        &mut self,
        entry: Value,
        object: Option<Value>,
        site: &CallSite,
        result: Option<Register>,
    ) {
        let inputs: Vec<_> = object.into_iter().chain(self.arguments(site)).collect();
        let shape = Shape {
            inputs: inputs.iter().map(|input| self.builder.func.dfg.value_type(*input)).collect(),
            outputs: result.iter().map(|result| machine_type(self.kind(*result))).collect(),
            written: Vec::new(),
        };
        let signature = self.builder.import_signature(shape.signature());
        let arguments =
            [vec![self.builder.use_var(self.fuel), self.frame().depth], inputs].concat();
        let call =
            self.with_roots(|it| it.builder.ins().call_indirect(signature, entry, &arguments));
        let results = self.builder.inst_results(call).to_vec();
        self.after_call(results[0], site, &results[1..]);
    }

    /// Gives a register the delegate, or `none` if that is unbound or its object destroyed.
    pub(super) fn listener(&mut self, delegate: Value, result: Register) {
        let not_listening = self.cold_block();
        let done = self.builder.create_block();
        let listener = self.builder.append_block_param(done, I64);
        self.leave_if_zero(delegate, not_listening);
        let is_unbound = self.load(Region::Runtime, I8, delegate, abi::DELEGATE_IS_UNBOUND);
        self.leave_if(is_unbound, not_listening);
        let has_object = self.load(Region::Runtime, I8, delegate, abi::DELEGATE_HAS_OBJECT);
        self.when(has_object, false, |it| {
            let object = it.load(Region::Runtime, I64, delegate, abi::DELEGATE_BOUND);
            let is_destroyed = it.load(Region::Runtime, I8, object, abi::OBJECT_STATE);
            it.leave_if(is_destroyed, not_listening);
        });
        self.add_to_count(delegate, 1);
        self.jump_with(done, &[delegate]);
        self.go_on_in(not_listening);
        let none = self.int(0);
        self.jump_with(done, &[none]);
        self.go_on_in(done);
        self.assign(result, listener);
    }
}
