//! What machine code knows of the VM: where things lie, and the functions that it may call.
//!
//! Machine code keeps the fuel and the depth in registers. Before it calls a helper it stores
//! them in the machine, and afterwards it reloads the fuel and looks for a pending fault.
#![expect(unsafe_code, reason = "machine code passes raw addresses")]

use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bpvm_model::bytecode::FloatOperation;
use bpvm_model::error::{Error, Result, guarded};
use bpvm_model::registry::{FunctionDefinition, FunctionFlags, Registry};
use bpvm_model::types::{FunctionId, SLOT_BYTES, Slot};

use super::Machine;
use super::budget::{Budget, MACHINE_CODE_QUANTUM};
use super::frame::{FRAME_HEADER_SLOTS, Frame, FrameHeader, HostCall};
use super::host::FFrame;
use super::stack_guard::StackGuard;
use super::waits::WaitId;
use crate::heap::{
    BOUND_SLOTS_OFFSET, BYTES_OF_TEXT_PER_STEP, CellHeader, CellRef, Collector, DelegateHead,
    ObjectHeader, ObjectRef, ObjectState, TableRef, compare_any_text, compare_short_text,
};
use crate::image::{CELL_HEADER_BYTES, Function, Linked, LinkedClass, MachineCode, NativeBody};

macro_rules! offsets {
    ($($(#[$doc:meta])* $name:ident = $value:expr;)*) => {$(
        $(#[$doc])*
        pub const $name: i32 = $value as i32;
    )*};
}

offsets! {
    /// In the machine: steps left in this quantum.
    MACHINE_FUEL = offset_of!(Machine, budget) + Budget::FUEL_OFFSET;
    /// In the machine: calls that may still be nested.
    MACHINE_DEPTH = offset_of!(Machine, budget) + Budget::DEPTH_OFFSET;
    /// In the machine: the lowest stack pointer at which a compiled function may start.
    MACHINE_STACK_LIMIT = offset_of!(Machine, stack_guard) + StackGuard::LIMIT_OFFSET;
    /// In the machine: non-zero while a fault unwinds.
    MACHINE_PENDING = offset_of!(Machine, call.pending);
    /// In the machine: the function that [`enter`] calls.
    MACHINE_CALLEE = offset_of!(Machine, call.callee);
    /// In the machine: the innermost frame with roots.
    MACHINE_TOP_FRAME = offset_of!(Machine, call.top_frame);
    /// In the machine: a byte that is set while the write barrier is needed.
    MACHINE_HAS_BARRIER = offset_of!(Machine, collector) + Collector::BARRIER_OFFSET;
    /// In the machine: the types of the slots of the native that is about to be called.
    MACHINE_NATIVE_LEAVES = offset_of!(Machine, call.native_leaves);
    /// In the machine: the state of the closure that is about to be called.
    MACHINE_NATIVE_STATE = offset_of!(Machine, call.native_state);
    /// In the machine: the slots of a struct that a native has just given.
    MACHINE_NATIVE_RESULT = offset_of!(Machine, native_result);
    /// In the machine: the id of the frame that the function being entered goes on from, or zero.
    /// Whoever reads this and the next two makes them zero.
    MACHINE_RESUMING_FRAME = offset_of!(Machine, population.waits.resuming.frame);
    /// In the machine: the number of the wait that this frame is at.
    MACHINE_RESUMING_WAIT = offset_of!(Machine, population.waits.resuming.wait);
    /// In the machine: this frame's slots if `Restore` need only move them, and otherwise zero.
    MACHINE_RESUMING_SLOTS = offset_of!(Machine, population.waits.resuming.slots);
    /// In the machine: what the latent call that has just returned is waiting in, or zero.
    MACHINE_SUSPENDED = offset_of!(Machine, population.waits.suspended);
    /// In a frame: the next frame with roots.
    FRAME_CALLER = offset_of!(FrameHeader, caller);
    /// In a frame: its function.
    FRAME_FUNCTION = offset_of!(FrameHeader, function);
    /// In a frame: its position, from `Code::position_address`.
    FRAME_POSITION = offset_of!(FrameHeader, op);
    /// In a frame: its first register.
    FRAME_REGISTERS = FRAME_HEADER_SLOTS * SLOT_BYTES;
    /// In a cell: its count.
    CELL_COUNT = offset_of!(CellHeader, count);
    /// In a cell: its length.
    CELL_LENGTH = offset_of!(CellHeader, length);
    /// In a cell: its capacity.
    CELL_CAPACITY = offset_of!(CellHeader, capacity);
    /// In an array's cell: the first element.
    CELL_ELEMENTS = CELL_HEADER_BYTES;
    /// In a delegate's cell: its function.
    DELEGATE_FUNCTION = CELL_HEADER_BYTES + offset_of!(DelegateHead, function);
    /// In a delegate's cell: a byte that is set once it has been unbound.
    DELEGATE_IS_UNBOUND = CELL_HEADER_BYTES + offset_of!(DelegateHead, is_unbound);
    /// In a delegate's cell: a byte that is 1 if its first bound slot is its object, or else 0.
    DELEGATE_HAS_OBJECT = CELL_HEADER_BYTES + offset_of!(DelegateHead, has_object);
    /// In a delegate's cell: its first bound slot. The cell's length says how many there are.
    DELEGATE_BOUND = BOUND_SLOTS_OFFSET;
    /// In an object: its class.
    OBJECT_CLASS = offset_of!(ObjectHeader, class);
    /// In an object: a byte, zero until it is destroyed and [`STATE_DEAD`] once it is unusable.
    OBJECT_STATE = offset_of!(ObjectHeader, state);
    /// The state of an object whose members are gone.
    STATE_DEAD = ObjectState::Dead;
    /// In a class: a flat slice of 32-bit class ids, from `Object` down.
    CLASS_ANCESTORS = offset_of!(LinkedClass, ancestors);
    /// In a class: a flat slice of 32-bit positions in the virtual table, by interface number.
    CLASS_INTERFACE_BLOCKS = offset_of!(LinkedClass, interface_blocks);
    /// In a class: a flat slice of functions.
    CLASS_VIRTUAL_TABLE = offset_of!(LinkedClass, virtual_table);
    /// In a function: its compiled entry with arguments in registers, or zero.
    FUNCTION_DIRECT_ENTRY = offset_of!(Function, machine_code.direct);
    /// In a function: the same, also while it is profiled.
    FUNCTION_COMPILED_ENTRY = offset_of!(Function, machine_code.compiled_direct);
}

/// What a native's direct entry gives after a fault, unless it gives a float: then it is a NaN.
pub const NATIVE_FAULTED: i64 = i32::MIN as i64;

/// What `Suspend` gives when the function has to return and wait.
pub const SUSPENDED: Slot = -1i64 as Slot;

/// Machine code runs only with this much of the call depth to spare, so that the calls that it
/// has inlined need no check of their own. Closer to the limit, the interpreter goes on.
pub const DEEPEST_INLINING: usize = 4;

/// Work on text costs a step for each so many bytes.
pub const TEXT_BYTES_PER_STEP: usize = BYTES_OF_TEXT_PER_STEP;

/// Reads as a cell with no counts and no elements, for loads that need no test for zero.
pub static EMPTY_CELL: [usize; 3] = [0; 3];

const _: () = assert!(CELL_COUNT < 24 && CELL_LENGTH < 24 && CELL_CAPACITY < 24);

/// A helper: it takes the machine and two words, and leaves any fault pending.
pub type Helper = unsafe extern "C" fn(&mut Machine, usize, usize);

impl Machine {
    #[inline(always)]
    fn leave_pending(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.call.pending = Some(error);
        }
    }
}

/// Runs a frame's current instruction in shared code.
///
/// # Safety
/// `frame` must be the address of a frame as `Machine::execute` needs it.
pub unsafe extern "C" fn execute(machine: &mut Machine, frame: usize, _: usize) {
    // SAFETY: the address is that of a frame that machine code has built, with the current
    // instruction's operands in it.
    let outcome = unsafe {
        let frame: Frame =
            std::mem::transmute(std::ptr::with_exposed_provenance_mut::<Slot>(frame));
        machine.execute(frame)
    };
    machine.leave_pending(outcome);
}

/// Calls the machine's callee in whichever tier can run it now.
///
/// # Safety
/// The callee must be set, and `buffer` be the address of a buffer as `Machine::enter` needs it.
pub unsafe extern "C" fn enter(machine: &mut Machine, buffer: usize, _: usize) {
    // A quantum that ends at a compiled function's door is followed by a long one.
    let mut outcome = if machine.budget.is_between_quanta() {
        machine.budget.refuel(MACHINE_CODE_QUANTUM)
    } else {
        Ok(())
    };
    if let (Ok(()), Some(callee)) = (&outcome, machine.call.callee.take()) {
        let buffer = std::ptr::with_exposed_provenance_mut(buffer);
        // SAFETY: the buffer is the callee's. Compiled code that is near a limit has just handed
        // this call over, so only the profiler's entry and a mod's gate are taken without a look at the limits.
        outcome = unsafe {
            if callee.machine_code.is_profiled() || callee.machine_code.is_gated {
                machine.enter(&callee, buffer)
            } else {
                machine.enter_slowly(&callee, buffer)
            }
        };
    }
    machine.leave_pending(outcome);
}

/// Follows a step that has overdrawn the fuel.
pub extern "C" fn poll(machine: &mut Machine, _: usize, _: usize) {
    let outcome = machine.budget.refuel(MACHINE_CODE_QUANTUM);
    machine.leave_pending(outcome);
}

/// Adds a frame to the pending fault's stack.
///
/// # Safety
/// `function` must be the address of a function of this VM.
pub unsafe extern "C" fn trace(machine: &mut Machine, function: usize, position: usize) {
    // SAFETY: the address is that of a function in the image, which outlives its machine code.
    let function = unsafe { &*std::ptr::with_exposed_provenance::<Function>(function) };
    machine.call.pending =
        machine.call.pending.take().map(|error| Machine::trace(error, function, position));
}

/// Holds the pending fault for a handler, unless it is a limit fault.
pub extern "C" fn catch(machine: &mut Machine, _: usize, _: usize) {
    machine.call.held_faults.extend(machine.call.pending.take_if(|error| !error.is_limit()));
}

/// Frees a cell.
///
/// # Safety
/// `cell` must be a cell whose count has just reached zero.
pub unsafe extern "C" fn free(machine: &mut Machine, cell: usize, _: usize) {
    // SAFETY: it is a cell, and so not zero, and it has no counts left.
    unsafe { machine.heap.free_inline(CellRef::from_slot(cell as Slot).unwrap_unchecked()) }
}

/// Gives up a count.
///
/// # Safety
/// `cell` must be zero, or a cell of which the caller has a count.
pub unsafe extern "C" fn release(machine: &mut Machine, cell: usize, _: usize) {
    // SAFETY: the slot is zero or a cell, and machine code gives up a count that it holds.
    unsafe { machine.heap.release(cell as Slot) }
}

/// The write barrier.
///
/// # Safety
/// `object` must be a live object.
pub unsafe extern "C" fn barrier(machine: &mut Machine, object: usize, _: usize) {
    // SAFETY: the slot is an object that machine code holds in a register, and so is live.
    if let Some(object) = unsafe { ObjectRef::from_slot(object as Slot) } {
        machine.before_change(object);
    }
}

/// Creates an object if that can neither collect nor fault, and otherwise gives zero.
///
/// # Safety
/// `class` must be a class value.
pub unsafe extern "C" fn instantiate(machine: &mut Machine, class: Slot) -> Slot {
    // SAFETY: the slot is a class value: zero, or the address of a class in the image.
    let class = unsafe { Linked::<LinkedClass>::from_slot(class) };
    class.and_then(|class| machine.instantiate_quickly(&class)).map_or(0, ObjectRef::to_slot)
}

/// Makes the wait for a global latent native that is about to be called, and gives its id. Where
/// that could collect or fault, it does nothing and gives zero.
///
/// # Safety
/// The function must be such a native, without wait slots.
pub unsafe extern "C" fn open_wait(machine: &mut Machine, function: &Function) -> Slot {
    machine.open_native_wait(function, None).unwrap_or_default().0
}

/// The same for a method.
///
/// # Safety
/// As for [`open_wait`], and `object` must be the call's rooted object.
pub unsafe extern "C" fn open_wait_on(
    machine: &mut Machine,
    function: &Function,
    object: Slot,
) -> Slot {
    // SAFETY: the slot is an object that is rooted.
    let object = unsafe { ObjectRef::from_slot(object) };
    machine.open_native_wait(function, object).unwrap_or_default().0
}

/// Follows the call of the native whose wait has this id, and may run scripts.
pub extern "C" fn close_wait(machine: &mut Machine, id: usize, _: usize) {
    if let Some(index) = machine.population.waits.find(WaitId(id as Slot)) {
        let called = machine.call.pending.take().map_or(Ok(()), Err);
        let outcome = guarded(|| machine.after_latent_native(index, called));
        machine.call.pending = machine.insist_on_limits(outcome).err();
    }
}

/// Stands for [`close_wait`] and for the `Suspend` after it, in a frame that was resumed. Gives the
/// address of the slots for its registers, or zero if it has done nothing.
pub extern "C" fn fall_asleep(
    machine: &mut Machine,
    native: Slot,
    function: &Function,
    task: Slot,
    wait: usize,
) -> usize {
    let slots = machine.fall_asleep(WaitId(native), function, WaitId(task), wait as u32);
    slots.map_or(0, <*mut Slot>::expose_provenance)
}

/// Compares two strings or two names. The lowest bit says whether they are equal, and the rest
/// how many steps that has cost.
///
/// # Safety
/// Both must be of one of those types.
pub unsafe extern "C" fn compare_text(_: &Machine, left: Slot, right: Slot) -> usize {
    /// Apart, so that the usual case saves no registers.
    #[inline(never)]
    unsafe extern "C" fn compare_any(left: Slot, right: Slot) -> usize {
        // SAFETY: both are text, of one kind.
        let (is_equal, steps) = unsafe { compare_any_text(left, right) };
        steps << 1 | usize::from(is_equal)
    }
    // SAFETY: both are text, of one kind.
    unsafe {
        match compare_short_text(left, right) {
            Some((is_equal, steps)) => steps << 1 | usize::from(is_equal),
            None => compare_any(left, right),
        }
    }
}

/// The address of a key's value, or zero. It counts no steps.
///
/// # Safety
/// `table` must be a map or a set that is not zero, and `key` a key for it that is one slot.
pub unsafe extern "C" fn find_value(machine: &mut Machine, table: Slot, key: Slot) -> usize {
    // SAFETY: the table is a map or a set that is not zero, and the key is one slot of its key
    // type.
    let value =
        unsafe { machine.heap.find_value(TableRef::from_slot(table).unwrap_unchecked(), key) };
    value.map_or(0, <*mut Slot>::expose_provenance)
}

/// `%` on floats, for which processors have no instruction.
pub extern "C" fn float_remainder(left: f64, right: f64) -> f64 {
    FloatOperation::Remainder.apply(left, right)
}

// The entries that are written in Rust, for functions that have no machine code.

/// Links a function, with the quickest entry that needs no machine code.
pub(crate) fn link_function(
    registry: &Registry,
    id: FunctionId,
    definition: Arc<FunctionDefinition>,
) -> Function {
    let native = definition.native.as_ref().and_then(|it| it.get::<NativeBody>()).copied();
    let is_direct = native.is_some_and(|native| native.direct.is_some())
        && !definition.flags.contains(FunctionFlags::LATENT);
    let is_gated = crate::image::mod_number(registry, &definition).is_some();
    let entry = if is_direct {
        enter_native
    } else if is_gated {
        enter_gated
    } else {
        enter_slowly
    };
    let machine_code = MachineCode::new(address_of(entry), address_of(enter_rooting), is_gated);
    Function::new(registry, id, definition, native, machine_code)
}

/// Runs any function, near any limit too.
///
/// # Safety
/// As for `Machine::enter`.
pub unsafe extern "C" fn enter_slowly(
    machine: &mut Machine,
    buffer: *mut Slot,
    function: &Function,
) -> Option<Error> {
    // SAFETY: the buffer holds the function's rooted inputs, and has room for its result.
    unsafe { machine.enter_slowly(function, buffer) }.err()
}

/// The same, for a leaf that was entered with its inputs not rooted.
///
/// # Safety
/// As for `Machine::enter_unrooted`.
pub unsafe extern "C" fn enter_slowly_rooting(
    machine: &mut Machine,
    buffer: *mut Slot,
    function: &Function,
) -> Option<Error> {
    // SAFETY: the buffer holds the function's inputs and has room for its result, and
    // `enter_slowly` runs any function.
    unsafe { with_roots(enter_slowly, machine, buffer, function) }
}

/// Roots the inputs, and takes the function's own entry.
pub(crate) unsafe extern "C" fn enter_rooting(
    machine: &mut Machine,
    buffer: *mut Slot,
    function: &Function,
) -> Option<Error> {
    // SAFETY: the buffer holds the function's inputs and has room for its result, and the entry is
    // the function's own.
    unsafe { with_roots(function.machine_code.entry(), machine, buffer, function) }
}

/// # Safety
/// As for `Machine::enter_unrooted`, and the entry must run the function.
#[inline(always)]
unsafe fn with_roots(
    entry: BufferedEntry,
    machine: &mut Machine,
    buffer: *mut Slot,
    function: &Function,
) -> Option<Error> {
    let call = HostCall::new(machine, function, buffer);
    // SAFETY: the buffer holds the inputs, and no entry unwinds.
    let fault = unsafe {
        call.link(machine);
        entry(machine, buffer, function)
    };
    call.unlink(machine);
    fault
}

/// For a native with a direct entry, which guards against panics and sees to its own pins.
unsafe extern "C" fn enter_native(
    machine: &mut Machine,
    buffer: *mut Slot,
    function: &Function,
) -> Option<Error> {
    // SAFETY: only a native has this entry, and the buffer is for it.
    unsafe {
        if !machine.budget.can_spend(1) || !machine.is_within_known_stack() {
            return enter_slowly(machine, buffer, function);
        }
        machine.budget.spend(1);
        let thunk = function.native.as_ref().unwrap_unchecked().thunk();
        let error = thunk(&mut FFrame::new(machine, function, buffer)).err()?;
        Some(leave_native(error, buffer, function))
    }
}

#[cold]
unsafe fn leave_native(error: Error, buffer: *mut Slot, function: &Function) -> Error {
    // SAFETY: the buffer has these slots, and a thunk that fails has written none of them.
    unsafe { buffer.add(function.inputs.len()).write_bytes(0, function.outputs.len()) };
    error.leaving(function.stack_entry(0))
}

/// Calls the function that it is given with a buffer, as `Machine::enter` does, and gives any fault.
/// It leaves the machine's depth as it found it.
pub type BufferedEntry = unsafe extern "C" fn(&mut Machine, *mut Slot, &Function) -> Option<Error>;

/// Takes over an interpreter's registers, and gives them back at a `Return`, whose position it
/// gives, or when a fault leaves the function.
pub type LoopEntry = unsafe extern "C" fn(&mut Machine, *mut Slot) -> usize;

fn address_of(entry: BufferedEntry) -> usize {
    (entry as *const ()).expose_provenance()
}

impl MachineCode {
    /// # Safety
    /// The addresses must be this function's direct entry and a [`BufferedEntry`] for it, and
    /// stay valid until the generator is stopped. If the latter `is_leaf`, the collector must not
    /// run in it before the inputs have been rooted.
    pub unsafe fn install(&self, direct: usize, buffered: usize, is_leaf: bool) {
        self.compiled_direct.store(direct, Ordering::Release);
        self.compiled_entry.store(buffered, Ordering::Release);
        if !self.is_profiled() && !self.is_gated {
            self.direct.store(direct, Ordering::Release);
            self.entry.store(buffered, Ordering::Release);
            if is_leaf {
                self.rooting_entry.store(buffered, Ordering::Release);
            }
            self.is_outside_interpreter.store(true, Ordering::Release);
        }
    }

    /// Has every call take the profiler's entry, as if that were machine code. So no call has to ask
    /// whether a profile is running. It comes before the code generator is started.
    pub(crate) fn divert_to_profiler(&self, index: u32) {
        self.profile_number.store(index + 1, Ordering::Relaxed);
        self.entry.store(address_of(profiled_entry), Ordering::Release);
        self.is_outside_interpreter.store(true, Ordering::Release);
    }

    /// # Safety
    /// The address must be a [`LoopEntry`] of this function at this position, and stay valid
    /// until the generator is stopped.
    pub unsafe fn install_loop(&self, position: usize, address: usize) {
        self.set_loop_address(position, address);
    }

    #[inline(always)]
    pub(crate) fn entry(&self) -> BufferedEntry {
        // SAFETY: only such entries are stored there, and each is replaced before its code is freed.
        unsafe { std::mem::transmute::<usize, BufferedEntry>(self.entry.load(Ordering::Acquire)) }
    }

    #[inline(always)]
    pub(crate) fn rooting_entry(&self) -> BufferedEntry {
        // SAFETY: only such entries are stored there, and each is replaced before its code is freed.
        unsafe {
            std::mem::transmute::<usize, BufferedEntry>(self.rooting_entry.load(Ordering::Acquire))
        }
    }

    #[inline(always)]
    pub(crate) fn compiled_entry(&self) -> Option<BufferedEntry> {
        let address = self.compiled_entry.load(Ordering::Acquire);
        // SAFETY: it is zero, which is `None`, or an entry whose code has not been freed.
        unsafe { std::mem::transmute::<usize, Option<BufferedEntry>>(address) }
    }

    /// The entry into the loop at this position, once that has been compiled.
    pub(crate) fn loop_entry(&self, position: usize) -> Option<LoopEntry> {
        let address = self.loop_address(position)??;
        // SAFETY: only `install_loop` stores an address there, and the list is emptied before the code is freed.
        Some(unsafe { std::mem::transmute::<usize, LoopEntry>(address) })
    }
}

/// Runs a function, on its mod's steps if it has one.
unsafe extern "C" fn enter_gated(
    machine: &mut Machine,
    buffer: *mut Slot,
    function: &Function,
) -> Option<Error> {
    // SAFETY: an entry is given what `enter_slowly` needs. The result's slots have to be zero also if it is not called.
    unsafe {
        buffer.add(function.inputs.len()).write_bytes(0, function.outputs.len());
        machine.through_gate(function, |machine| machine.enter_slowly(function, buffer)).err()
    }
}

/// Runs a function, and tells the profiler.
unsafe extern "C" fn profiled_entry(
    machine: &mut Machine,
    buffer: *mut Slot,
    function: &Function,
) -> Option<Error> {
    machine
        .profiled(function, |machine| {
            // SAFETY: an entry is given what `enter_slowly` needs.
            let fault = unsafe { enter_gated(machine, buffer, function) };
            fault.map_or(Ok(()), Err)
        })
        .err()
}
