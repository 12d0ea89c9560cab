//! The small functions between registers and buffers, and around helpers.

use bpvm_vm::machine::abi::{self, Helper};
use bpvm_vm::types::SLOT_BYTES;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Signature, StackSlotData, StackSlotKind, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::FunctionBuilder;

use crate::shape::{Shape, signature};

/// A piece of glue. Each is compiled once in a generation.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Stub {
    /// A `BufferedEntry`: from a buffer to a direct entry.
    FromBuffer(Shape),
    /// Stands in for a direct entry that is missing, and calls the machine's callee.
    ToBuffer(Shape),
    /// Calls the helper at this address and changes no register, so that a call on a cold path
    /// costs the hot path around it nothing.
    Cold(usize),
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
pub fn begin(builder: &mut FunctionBuilder<'_>) -> Vec<Value> {
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    builder.block_params(entry).to_vec()
}

impl Target {
    pub fn machine(self, builder: &mut FunctionBuilder<'_>) -> Value {
        builder.ins().iconst(I64, self.machine as i64)
    }

    pub fn call_helper(
        self,
        builder: &mut FunctionBuilder<'_>,
        helper: usize,
        [first, second]: [Value; 2],
    ) {
        let (machine, address) = (self.machine(builder), builder.ins().iconst(I64, helper as i64));
        let signature = builder.import_signature(signature(self.native, [I64; 3], []));
        builder.ins().call_indirect(signature, address, &[machine, first, second]);
    }
}

impl Stub {
    pub fn signature(&self, target: Target) -> Signature {
        match self {
            Self::FromBuffer(_) => signature(target.native, [I64; 3], []),
            Self::ToBuffer(shape) => shape.signature(),
            Self::Cold(_) => signature(CallConv::PreserveAll, [I64; 2], []),
        }
    }

    pub fn build(&self, builder: &mut FunctionBuilder<'_>, target: Target) {
        let parameters = begin(builder);
        match self {
            Self::FromBuffer(shape) => from_buffer(builder, shape, &parameters),
            Self::ToBuffer(shape) => to_buffer(builder, target, shape, &parameters),
            Self::Cold(helper) => {
                target.call_helper(builder, *helper, [parameters[0], parameters[1]]);
                builder.ins().return_(&[]);
            }
        }
    }
}

fn from_buffer(builder: &mut FunctionBuilder<'_>, shape: &Shape, parameters: &[Value]) {
    let (flags, machine, buffer, entry) =
        (MemFlagsData::trusted(), parameters[0], parameters[1], parameters[2]);
    let mut arguments = [abi::MACHINE_FUEL, abi::MACHINE_DEPTH]
        .map(|at| builder.ins().load(I64, flags, machine, at))
        .to_vec();
    arguments.extend(
        shape
            .inputs
            .iter()
            .enumerate()
            .map(|(slot, ty)| builder.ins().load(*ty, flags, buffer, offset_of_slot(slot))),
    );
    let signature = builder.import_signature(shape.signature());
    let call = builder.ins().call_indirect(signature, entry, &arguments);
    let results = builder.inst_results(call).to_vec();
    for ((slot, _), value) in shape.given_back().zip(&results[1..]) {
        builder.ins().store(flags, *value, buffer, offset_of_slot(slot));
    }
    let (zero, kept) =
        (builder.ins().iconst(I64, 0), builder.ins().load(I64, flags, machine, abi::MACHINE_FUEL));
    let has_faulted = builder.ins().icmp(IntCC::SignedLessThan, results[0], zero);
    let fuel = builder.ins().select(has_faulted, kept, results[0]);
    builder.ins().store(flags, fuel, machine, abi::MACHINE_FUEL);
    builder.ins().return_(&[]);
}

fn to_buffer(
    builder: &mut FunctionBuilder<'_>,
    target: Target,
    shape: &Shape,
    parameters: &[Value],
) {
    let (flags, machine) = (MemFlagsData::trusted(), target.machine(builder));
    let bytes = offset_of_slot(shape.inputs.len() + shape.outputs.len()) as u32;
    let slot =
        builder.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, 3));
    let buffer = builder.ins().stack_addr(I64, slot, 0);
    builder.ins().store(flags, parameters[0], machine, abi::MACHINE_FUEL);
    builder.ins().store(flags, parameters[1], machine, abi::MACHINE_DEPTH);
    for (slot, value) in parameters[2..].iter().enumerate() {
        builder.ins().store(flags, *value, buffer, offset_of_slot(slot));
    }
    target.call_helper(builder, address_of(abi::enter), [buffer, buffer]);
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
