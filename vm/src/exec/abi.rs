//! What machine code knows of the VM: the functions that it may call, and from `offsets` where things lie.
//!
//! Machine code keeps the fuel and the depth in registers. Before it calls a helper it stores
//! them in the machine, and afterwards it reloads the fuel and looks for a pending fault.
#![expect(unsafe_code, reason = "machine code passes raw addresses")]

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bpvm_model::bytecode::{FloatOperation, Instruction, PlaceRoot};
use bpvm_model::error::{Error, Result, guarded};
use bpvm_model::registry::{FunctionDefinition, FunctionFlags, Registry};
use bpvm_model::types::{FunctionId, Slot};

use super::Machine;
use super::budget::MACHINE_CODE_QUANTUM;
use super::frame::{Frame, HostCall, Registers};
use super::host::FFrame;
pub use super::offsets::*;
use super::waits::WaitId;
pub use crate::heap::KeyHasher;
use crate::heap::{CellRef, ObjectRef, TableRef, ValueRef, same_text, text_of};
use crate::image::{
    CallSite, CellLayout, Function, Linked, LinkedClass, MachineCode, NativeBody, Path,
};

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

/// Raises the fault for an instruction whose object is `none` or gone.
///
/// # Safety
/// `instruction` must be the address of a call of a method, or of an instruction on a property, and `object` its object.
pub unsafe extern "C" fn refuse_object(machine: &mut Machine, instruction: usize, object: usize) {
    // SAFETY: the instruction is in the image, which outlives its machine code, and the slot is an object that a register holds.
    let (instruction, object) = unsafe {
        (
            &*std::ptr::with_exposed_provenance::<Instruction>(instruction),
            ObjectRef::from_slot(object as Slot),
        )
    };
    let registry = &machine.image().registry;
    let member = match instruction {
        Instruction::Call { function, .. } => &*registry[*function].info.name,
        Instruction::Load { place, .. }
        | Instruction::Store { place, .. }
        | Instruction::Length { place, .. }
        | Instruction::Container { place, .. }
            if let PlaceRoot::Property(_, property) = place.root =>
        {
            &*registry[property].field.info.name
        }
        other => other.name(),
    };
    machine.call.pending = Some(machine.unusable(object, member));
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

/// Adds a count.
///
/// # Safety
/// `cell` must be zero, or a live cell.
pub unsafe extern "C" fn retain(_: &mut Machine, cell: usize, _: usize) {
    // SAFETY: the slot is zero or a live cell.
    unsafe { crate::heap::retain(cell as Slot) };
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

/// The result of a `SkipNew`, or zero where it has done nothing.
pub extern "C" fn skip_object(machine: &mut Machine, class: Option<Linked<LinkedClass>>) -> Slot {
    class.and_then(|class| machine.skip_object(&class)).map_or(0, ObjectRef::to_slot)
}

/// Makes the wait for a global latent native that is about to be called, and gives its id. Where
/// that could collect or fault, it does nothing and gives zero.
///
/// # Safety
/// The function must be such a native, without wait slots.
pub unsafe extern "C" fn open_wait(machine: &mut Machine, function: Linked<Function>) -> Slot {
    machine.open_native_wait(function, None).unwrap_or_default().0
}

/// The same for a method.
///
/// # Safety
/// As for [`open_wait`], and `object` must be the call's rooted object.
pub unsafe extern "C" fn open_wait_on(
    machine: &mut Machine,
    function: Linked<Function>,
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

/// 1 if two strings are equal, and otherwise 0.
///
/// # Safety
/// Both must be strings.
pub unsafe extern "C" fn same_string(left: Slot, right: Slot) -> Slot {
    // SAFETY: both are text, of one kind.
    unsafe { same_text(left, right) }.into()
}

/// The same for names.
///
/// # Safety
/// Both must be names.
pub unsafe extern "C" fn same_name(machine: &Machine, left: Slot, right: Slot) -> Slot {
    // SAFETY: both are names.
    unsafe { machine.heap.same_name_by_hash(left, right) }.into()
}

/// -1, 0 or 1, as the left string sorts before, with or after the right.
///
/// # Safety
/// Both must be strings.
pub unsafe extern "C" fn order_strings(left: Slot, right: Slot) -> i64 {
    // SAFETY: both are text, which nothing changes meanwhile.
    unsafe { text_of(left).cmp(text_of(right)) as i64 }
}

/// The hash of a string or a name.
///
/// # Safety
/// The slot must be one.
pub unsafe extern "C" fn hash_text(machine: &Machine, text: Slot) -> Slot {
    // SAFETY: the slot is text.
    unsafe { machine.heap.text_hash(text) }
}

/// The address of a key's value, or zero. It counts no steps.
///
/// # Safety
/// `table` must be a map or a set, and `key` the slots of a key for it.
pub unsafe extern "C" fn find_value(machine: &Machine, table: Slot, key: *const Slot) -> usize {
    // SAFETY: the key is of the table's key type.
    let value =
        unsafe { TableRef::from_slot(table).and_then(|it| machine.heap.find_value(it, key)) };
    value.map_or(0, <*mut Slot>::expose_provenance)
}

/// The index of a value in an array, or -1. It counts no steps.
///
/// # Safety
/// The array's elements must each be one whole slot that is not counted, and the value be of their type.
pub unsafe extern "C" fn search(machine: &Machine, array: Slot, value: *const Slot) -> i64 {
    // SAFETY: the slot is an array, and the value of its elements' type.
    let found =
        unsafe { CellRef::from_slot(array).and_then(|it| machine.heap.search(it, value)?.0) };
    found.map_or(-1, |index| index as i64)
}

/// Adds a key, and gives the address of its value. Gives zero if the table is zero, shared or full.
///
/// # Safety
/// As for [`find_value`], and the table must not have the key.
pub unsafe extern "C" fn add_key(machine: &mut Machine, table: Slot, key: *const Slot) -> usize {
    // SAFETY: the key is of the table's key type.
    let value =
        unsafe { TableRef::from_slot(table).and_then(|it| machine.heap.add_missing_key(it, key)) };
    value.map_or(0, <*mut Slot>::expose_provenance)
}

/// An array with room for so many more elements, which takes this one's place. Gives zero where it has done nothing.
///
/// # Safety
/// `array` must have this layout, and own its count.
pub unsafe extern "C" fn make_room(
    machine: &mut Machine,
    array: Slot,
    layout: Linked<CellLayout>,
    more: usize,
) -> Slot {
    // SAFETY: the array has this layout, which the VM keeps.
    unsafe { machine.make_room_quickly(array, layout, more) }.map_or(0, CellRef::to_slot)
}

/// A string with text appended, which takes this one's place. Gives zero where it has done nothing. It counts steps.
///
/// # Safety
/// Both must be strings with counts of their own.
pub unsafe extern "C" fn append_text(machine: &mut Machine, string: Slot, text: Slot) -> Slot {
    // SAFETY: both are strings with counts of their own.
    unsafe { machine.append_quickly(string, text) }.unwrap_or(0)
}

/// The result of a `Format`, or zero where it has done nothing. It counts steps.
///
/// # Safety
/// The registers must hold the instruction's operands, and the layout be its result's.
pub unsafe extern "C" fn format(
    machine: &mut Machine,
    instruction: &Instruction,
    registers: *mut Slot,
    layout: Linked<CellLayout>,
) -> Slot {
    let Instruction::Format { parts, .. } = instruction else { return 0 };
    // SAFETY: the verifier has checked each operand's type.
    let operand = |register, ty| unsafe { ValueRef::new(Registers(registers).at(register), ty) };
    machine.format_quickly(parts, operand, layout).unwrap_or(0)
}

/// The result of a `Delegate` or a `With`, or zero where it has done nothing.
///
/// # Safety
/// The site must be that instruction's, and the registers hold its arguments. `old` must be the delegate of a `With`, and otherwise zero.
pub unsafe extern "C" fn make_delegate(
    machine: &mut Machine,
    site: &CallSite,
    registers: *mut Slot,
    old: Slot,
) -> Slot {
    let old = site.function.is_none().then_some(old);
    // SAFETY: only the site of a `With` names no function.
    unsafe { machine.make_delegate_quickly(site, Registers(registers), old) }.unwrap_or(0)
}

/// 1 if an array has only objects of a class, and `none`.
///
/// # Safety
/// The slot must be an array of objects.
pub unsafe extern "C" fn are_all_of(array: Slot, class: &LinkedClass) -> Slot {
    // SAFETY: the slot is an array of objects.
    unsafe { super::execute::stranger_among(array, class) }.is_none().into()
}

/// The index of some text in a host's list, or -1. Gives -2 where it has done nothing. It counts steps.
///
/// # Safety
/// The path must end at the address, and the text be of its elements' type.
pub unsafe extern "C" fn find_host_text(
    machine: &mut Machine,
    path: &Path,
    address: *const u8,
    text: Slot,
) -> i64 {
    // SAFETY: the address holds the path's list.
    unsafe { machine.find_host_text_quickly(path, address, text) }
        .map_or(-2, |found| found.map_or(-1, |index| index as i64))
}

/// Copies the slots of a wide value.
///
/// # Safety
/// Both must be so many slots.
pub unsafe extern "C" fn copy_slots(to: *mut Slot, from: *const Slot, width: usize) {
    // SAFETY: both are so many slots.
    unsafe { to.copy_from(from, width) }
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
        && !definition.flags.contains(FunctionFlags::LATENT)
        && !definition.is_remote();
    let is_gated =
        crate::image::mod_number(registry, &definition).is_some() || definition.is_remote();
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
    /// A function that is called only through buffers has zero for `direct`, and one that delegates call through shared code for `for_delegates`.
    ///
    /// # Safety
    /// The addresses must be this function's entries of those kinds, and
    /// stay valid until the generator is stopped. If the buffered one `is_leaf`, the collector must not
    /// run in it before the inputs have been rooted.
    pub unsafe fn install(&self, entries: [usize; 3], is_leaf: bool) {
        self.record_entries(entries, is_leaf);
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

/// Runs a function, on its mod's steps if it has one. A remote event is routed first.
unsafe extern "C" fn enter_gated(
    machine: &mut Machine,
    buffer: *mut Slot,
    function: &Function,
) -> Option<Error> {
    // SAFETY: an entry is given what `enter_slowly` needs. The result's slots have to be zero also if it is not called.
    unsafe {
        buffer.add(function.inputs.len()).write_bytes(0, function.outputs.len());
        if function.is_remote {
            let inputs = function.input_types.iter().scan(buffer, |next, ty| {
                let value = ValueRef::new(*next, ty);
                *next = next.add(machine.image().registry.width(ty));
                Some(value)
            });
            let inputs: Vec<_> = inputs.collect();
            match machine.route(function, &inputs) {
                Ok(true) => {}
                outcome => return outcome.err(),
            }
        }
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
