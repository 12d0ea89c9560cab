//! The small functions between registers and buffers, and around helpers.
//!
//! They are compiled once and shared, which keeps each function's own code small.

use bpvm_model::types::SLOT_BYTES;
use bpvm_vm::exec::abi;
use bpvm_vm::exec::abi::{BufferedEntry, Helper, enter_slowly};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Signature, StackSlotData, StackSlotKind, TrapCode, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::FunctionBuilder;

use crate::shape::{DELEGATE_ARGUMENTS, Shape, signature};

/// A piece of glue. Each is compiled once in a generation.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Stub {
    /// A `BufferedEntry`: from a buffer to a direct entry.
    FromBuffer(Shape),
    /// Stands in for a direct entry that is missing, and calls the machine's callee.
    ToBuffer(Shape),
    /// From a delegate and the rest of its arguments to its function's direct entry.
    FromDelegate(Shape),
    /// Calls the helper whose address is its first argument, and changes no register, so that a call on a cold path
    /// costs the hot path around it nothing.
    Cold,
}

/// Where the code will run.
#[derive(Clone, Copy)]
pub struct Target {
    pub machine: usize,
    pub native: CallConv,
}

pub fn offset_of_slot(slot: usize) -> i32 {
    (slot * SLOT_BYTES) as i32
}

pub fn address_of(helper: Helper) -> usize {
    helper as usize
}

/// Begins a function, and gives its parameters.
fn begin(builder: &mut FunctionBuilder<'_>) -> Vec<Value> {
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    builder.block_params(entry).to_vec()
}

impl Target {
    /// That of a `BufferedEntry`.
    pub fn buffered_signature(self) -> Signature {
        signature(self.native, [I64; 3], [I64])
    }

    pub fn machine(self, builder: &mut FunctionBuilder<'_>) -> Value {
        builder.ins().iconst(I64, self.machine as i64)
    }

    pub fn call_helper(
        self,
        builder: &mut FunctionBuilder<'_>,
        helper: Value,
        [first, second]: [Value; 2],
    ) {
        let machine = self.machine(builder);

        let signature = builder.import_signature(signature(self.native, [I64; 3], []));
        builder.ins().call_indirect(signature, helper, &[machine, first, second]);
    }
}

impl Stub {
    pub fn signature(&self, target: Target) -> Signature {
        match self {
            Self::FromBuffer(_) => target.buffered_signature(),
            Self::ToBuffer(shape) => shape.signature(),
            Self::FromDelegate(shape) => {
                let arguments = DELEGATE_ARGUMENTS
                    .into_iter()
                    .flat_map(|(ty, count)| std::iter::repeat_n(ty, count));
                Shape { inputs: [I64].into_iter().chain(arguments).collect(), ..shape.clone() }
                    .signature()
            }
            Self::Cold => signature(CallConv::PreserveAll, [I64; 3], []),
        }
    }

    pub fn build(&self, builder: &mut FunctionBuilder<'_>, target: Target) {
        let parameters = begin(builder);
        match self {
            Self::FromBuffer(shape) => from_buffer(builder, target, shape, &parameters),
            Self::ToBuffer(shape) => to_buffer(builder, target, shape, &parameters),
            Self::FromDelegate(shape) => from_delegate(builder, shape, &parameters),
            Self::Cold => {
                target.call_helper(builder, parameters[0], [parameters[1], parameters[2]]);
                builder.ins().return_(&[]);
            }
        }
    }
}

/// Ends a `BufferedEntry` by leaving the call to the VM.
fn hand_over(
    builder: &mut FunctionBuilder<'_>,
    target: Target,
    entry: BufferedEntry,
    parameters: &[Value],
) {
    let address = builder.ins().iconst(I64, entry as usize as i64);
    let signature = builder.import_signature(target.buffered_signature());
    let call = builder.ins().call_indirect(signature, address, parameters);
    let fault = builder.inst_results(call)[0];
    builder.ins().return_(&[fault]);
}

/// Ends a `BufferedEntry` with the fault that is pending.
fn give_fault(builder: &mut FunctionBuilder<'_>, machine: Value) {
    let flags = MemFlagsData::trusted();
    let fault = builder.ins().load(I64, flags, machine, abi::MACHINE_PENDING);
    let none = builder.ins().iconst(I64, 0);
    builder.ins().store(flags, none, machine, abi::MACHINE_PENDING);
    builder.ins().return_(&[fault]);
}

fn from_buffer(
    builder: &mut FunctionBuilder<'_>,
    target: Target,
    shape: &Shape,
    parameters: &[Value],
) {
    let flags = MemFlagsData::trusted();
    let machine = parameters[0];
    let buffer = parameters[1];
    let function = parameters[2];
    let [is_low, calls, faulted, returned] = [(); 4].map(|()| builder.create_block());
    builder.set_cold_block(is_low);
    builder.set_cold_block(faulted);

    // A direct entry checks the fuel and the depth itself, but the stack only if it makes calls.
    let pointer = builder.ins().get_stack_pointer(I64);
    let limit = builder.ins().load(I64, flags, machine, abi::MACHINE_STACK_LIMIT);
    let has_room = builder.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, pointer, limit);
    builder.ins().brif(has_room, calls, &[], is_low, &[]);
    builder.switch_to_block(is_low);
    hand_over(builder, target, enter_slowly, parameters);

    builder.switch_to_block(calls);
    let fuel = builder.ins().load(I64, flags, machine, abi::MACHINE_FUEL);
    let depth = builder.ins().load(I64, flags, machine, abi::MACHINE_DEPTH);
    let mut arguments = vec![fuel, depth];
    for (slot, ty) in shape.inputs.iter().enumerate() {
        arguments.push(builder.ins().load(*ty, flags, buffer, offset_of_slot(slot)));
    }
    let entry = builder.ins().load(I64, flags, function, abi::FUNCTION_COMPILED_ENTRY);
    let signature = builder.import_signature(shape.signature());
    let call = builder.ins().call_indirect(signature, entry, &arguments);
    let results = builder.inst_results(call).to_vec();
    for ((slot, _), value) in shape.given_back().zip(&results[1..]) {
        builder.ins().store(flags, *value, buffer, offset_of_slot(slot));
    }
    let machine = target.machine(builder);
    builder.ins().store(flags, depth, machine, abi::MACHINE_DEPTH);
    let zero = builder.ins().iconst(I64, 0);
    let has_faulted = builder.ins().icmp(IntCC::SignedLessThan, results[0], zero);
    builder.ins().brif(has_faulted, faulted, &[], returned, &[]);
    builder.switch_to_block(faulted);
    give_fault(builder, machine);

    builder.switch_to_block(returned);
    builder.ins().store(flags, results[0], machine, abi::MACHINE_FUEL);
    builder.ins().return_(&[zero]);
}

fn to_buffer(
    builder: &mut FunctionBuilder<'_>,
    target: Target,
    shape: &Shape,
    parameters: &[Value],
) {
    let flags = MemFlagsData::trusted();
    let machine = target.machine(builder);
    let bytes = offset_of_slot(shape.inputs.len() + shape.outputs.len()) as u32;
    let slot =
        builder.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, 3));
    let buffer = builder.ins().stack_addr(I64, slot, 0);
    builder.ins().store(flags, parameters[0], machine, abi::MACHINE_FUEL);
    builder.ins().store(flags, parameters[1], machine, abi::MACHINE_DEPTH);
    for (slot, value) in parameters[2..].iter().enumerate() {
        builder.ins().store(flags, *value, buffer, offset_of_slot(slot));
    }
    let enter = builder.ins().iconst(I64, address_of(abi::enter) as i64);
    target.call_helper(builder, enter, [buffer, buffer]);
    let [pending, fuel] = [abi::MACHINE_PENDING, abi::MACHINE_FUEL]
        .map(|at| builder.ins().load(I64, flags, machine, at));
    let faulted = builder.ins().iconst(I64, -1);
    let mut results = vec![builder.ins().select(pending, faulted, fuel)];
    results.extend(
        shape
            .given_back()
            .map(|(slot, ty)| builder.ins().load(ty, flags, buffer, offset_of_slot(slot))),
    );
    builder.ins().return_(&results);
}

/// It has a call for each number of slots that the delegate may have bound.
fn from_delegate(builder: &mut FunctionBuilder<'_>, shape: &Shape, parameters: &[Value]) {
    let flags = MemFlagsData::trusted();
    let cell = parameters[2];
    let length = builder.ins().load(I64, flags, cell, abi::CELL_LENGTH);
    let function = builder.ins().load(I64, flags, cell, abi::DELEGATE_FUNCTION);
    let entry = builder.ins().load(I64, flags, function, abi::FUNCTION_DIRECT_ENTRY);
    let signature = builder.import_signature(shape.signature());
    for bound in 0..=shape.inputs.len() {
        let mut unused = parameters[3..].to_vec();
        let next_of_type = |ty: &_| {
            Some(
                unused
                    .remove(unused.iter().position(|it| builder.func.dfg.value_type(*it) == *ty)?),
            )
        };
        // No call with more arguments comes here.
        let Some(given) =
            shape.inputs[bound..].iter().map(next_of_type).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let [calls, other] = [(); 2].map(|()| builder.create_block());
        let wanted = builder.ins().iconst(I64, bound as i64);
        let is_it = builder.ins().icmp(IntCC::Equal, length, wanted);
        builder.ins().brif(is_it, calls, &[], other, &[]);
        builder.switch_to_block(calls);
        let mut arguments = parameters[..2].to_vec();
        for (slot, ty) in shape.inputs[..bound].iter().enumerate() {
            arguments.push(builder.ins().load(
                *ty,
                flags,
                cell,
                abi::DELEGATE_BOUND + offset_of_slot(slot),
            ));
        }
        let call = builder.ins().call_indirect(signature, entry, &[arguments, given].concat());
        let results = builder.inst_results(call).to_vec();
        builder.ins().return_(&results);
        builder.switch_to_block(other);
    }
    builder.ins().trap(TrapCode::unwrap_user(1));
}
