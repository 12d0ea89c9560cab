//! Calling a native's direct entry, as the VM's `exec/host/native.rs` describes it.
//!
//! The arguments go in the processor's registers, and only so much of the VM is put in order as the
//! native can reach.

use bpvm_model::types::Type;
use bpvm_vm::exec::abi;
use bpvm_vm::image::{CallSite, Function, Reach};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I64};

use super::Translator;
use super::memory::{Room, Slots};
use crate::ir::{Check, Effects, Region, Value};
use crate::shape::machine_type;
use crate::stubs::offset_of_slot;

/// A native that machine code can call by itself.
#[derive(Clone, Copy)]
pub struct DirectNative<'image> {
    pub function: &'image Function,
    entry: *const (),
    reach: Reach,
    takes_row: bool,
}

impl<'image> DirectNative<'image> {
    pub fn of(function: &'image Function) -> Option<Self> {
        let body = function.native?;
        if function.is_latent() && function.has_wait_slots() {
            return None;
        }
        Some(Self {
            function,
            entry: std::ptr::without_provenance(body.direct?),
            reach: body.reach,
            takes_row: body.takes_row,
        })
    }

    /// One that is given no objects and not the runtime can change nothing that scripts read.
    fn effects(self) -> Effects {
        let Function { inputs, written, .. } = self.function;
        if !written.is_empty() || self.function.is_latent() {
            Effects::ALL
        } else if self.reach == Reach::Runtime || inputs.iter().any(|kind| kind.is_traced()) {
            Effects::SCRIPT
        } else if self.reach == Reach::Heap {
            Effects::COLLECTS
        } else if inputs.iter().any(|kind| kind.is_counted()) {
            Effects::COUNTS
        } else {
            Effects::NONE
        }
    }

    fn gives_struct(self) -> bool {
        matches!(self.function.definition.result, Some(Type::Struct(_)))
    }
}

impl Translator<'_, '_> {
    pub(super) fn call_native(&mut self, native: DirectNative<'_>, site: &CallSite) {
        self.count_steps(1);
        let arguments = if native.takes_row {
            self.pass_row(native.function, site)
        } else {
            self.pass_to_native(native.function, site)
        };
        if native.reach >= Reach::Steps {
            self.save_fuel();
        }
        if native.reach == Reach::Runtime {
            self.set_machine_field(abi::MACHINE_DEPTH, self.frame().depth);
        }
        let given = if native.reach >= Reach::Heap {
            self.with_roots(|it| it.enter_native(native, arguments))
        } else {
            self.enter_native(native, arguments)
        };
        self.take_back_from_native(native.function, site);

        let may_have_faulted = match self.builder.graph[given].ty {
            F64 => self.builder.fcmp(FloatCC::Unordered, given, given),
            _ => self.compare(IntCC::Equal, given, abi::NATIVE_FAULTED),
        };
        self.when(Some(Check::Other), may_have_faulted, |it| {
            if native.reach == Reach::Nothing {
                it.save_fuel();
            }
            it.fault_if_native_has(native.function);
        });
        if native.reach != Reach::Nothing {
            self.reload_fuel();
        }
        let mut outputs = Vec::new();
        for (slot, kind) in native.function.outputs.iter().enumerate() {
            outputs.push(if native.takes_row {
                self.take_from_row(native.function, slot)
            } else if native.gives_struct() {
                let machine = self.machine();
                let offset = abi::MACHINE_NATIVE_RESULT + offset_of_slot(slot);
                self.load(Region::Machine, machine_type(*kind), machine, offset)
            } else {
                given
            });
        }
        self.assign_all(site.result, &outputs);
    }

    /// The arguments of the direct entry, after the machine.
    pub(super) fn pass_to_native(&mut self, function: &Function, site: &CallSite) -> Vec<Value> {
        let mut arguments = Vec::new();
        let mut first = 0;
        for (ty, is_written_back) in function.definition.inputs() {
            let width = self.linker.image.registry.width(&ty);
            let registers = &site.arguments[first..first + width];
            if is_written_back || matches!(ty, Type::Struct(_)) {
                let address = self.room_for_argument(first, width);
                self.store_registers(registers, address);
                arguments.push(self.add(address.base, address.offset.into()));
            } else {
                arguments.push(self.get(registers[0]));
            }
            first += width;
        }
        // Only now, since the same register may also have been passed by value.
        for input in &function.written {
            self.take(site.arguments[*input]);
        }
        arguments
    }

    /// The same for a flat native: the arguments, and zeroes where it writes its result.
    fn pass_row(&mut self, function: &Function, site: &CallSite) -> Vec<Value> {
        let Function { inputs, outputs, .. } = function;
        let row = self.room_for_argument(0, function.buffer_slots().max(1));
        self.store_registers(&site.arguments, row);
        let zero = self.int(0);
        for slot in inputs.len()..function.buffer_slots() {
            self.store(row.region, zero, row.base, row.plus(slot).offset);
        }
        vec![row.base, self.int(inputs.len() as i64), self.int(outputs.len() as i64)]
    }

    /// One slot of a flat native's result. It may have written any number for a `bool`.
    fn take_from_row(&mut self, function: &Function, output: usize) -> Value {
        let slot = function.inputs.len() + output;
        let Slots { region, base, offset } = self.room_for_argument(slot, 1);
        let value = self.load(region, machine_type(function.outputs[output]), base, offset);
        if function.leaves[slot] != Type::Bool {
            return value;
        }
        let is_true = self.compare(IntCC::NotEqual, value, 0);
        self.builder.uextend(I64, is_true)
    }

    fn room_for_argument(&mut self, first: usize, width: usize) -> Slots {
        let base = self.room(Room::Arguments, offset_of_slot(first + width));
        Slots { region: Region::Frame, base, offset: offset_of_slot(first) }
    }

    pub(super) fn enter_native(
        &mut self,
        native: DirectNative<'_>,
        mut arguments: Vec<Value>,
    ) -> Value {
        if let Some(leaves) = native.function.leaves_for_direct_entry() {
            let leaves = self.address_of(&leaves[0]);
            self.set_machine_field(abi::MACHINE_NATIVE_LEAVES, leaves);
        }
        if let Some(state) = native.function.native.and_then(|it| it.state) {
            let state = self.int(state as i64);
            self.set_machine_field(abi::MACHINE_NATIVE_STATE, state);
        }
        arguments.insert(0, self.machine());
        let result = match native.function.outputs[..] {
            [kind] if !native.gives_struct() && !native.takes_row => machine_type(kind),
            _ => I64,
        };
        self.call_address(
            (&native.function.name, native.entry),
            native.effects(),
            &arguments,
            result,
        )
    }

    /// `ref` and `out` arguments come back even after a fault.
    pub(super) fn take_back_from_native(&mut self, function: &Function, site: &CallSite) {
        for input in &function.written {
            let room = self.room_for_argument(*input, 1);
            self.load_registers(&[site.arguments[*input]], room);
        }
    }

    /// The fuel must be in the machine.
    pub(super) fn fault_if_native_has(&mut self, function: &Function) {
        let pending = self.machine_field(abi::MACHINE_PENDING);
        self.divert_if(Some(Check::Other), pending, |it| {
            let trace = [it.address_of(function), it.int(0)];
            it.call_helper("trace", abi::trace, Effects::NONE, trace);
            it.fault();
        });
    }
}
