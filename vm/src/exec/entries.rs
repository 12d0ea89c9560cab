//! The [`BufferedEntry`]s that are written in Rust, for functions that have no machine code.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bpvm_model::error::Error;
use bpvm_model::registry::{FunctionDefinition, FunctionFlags, Registry};
use bpvm_model::types::{FunctionId, Slot, SlotKind};

use super::Machine;
use super::host::FFrame;
use crate::image::{Function, Linked, MachineCode, NativeBody};

/// A call from the host that is under way. It keeps the objects in its buffer alive, at a cost that
/// does not grow with their number.
pub(crate) struct HostCall {
    pub outer: *const Self,
    function: Linked<Function>,
    buffer: *const Slot,
}

impl HostCall {
    #[inline(always)]
    pub fn new(machine: &Machine, function: &Function, buffer: *const Slot) -> Self {
        Self { outer: machine.host_call, function: Linked::to(function), buffer }
    }

    /// # Safety
    /// [`unlink`](Self::unlink) must follow, with no panic between. Whenever the collector can run
    /// meanwhile, the buffer's by-value inputs must be values of the function's, or zero.
    #[inline(always)]
    pub unsafe fn link(&self, machine: &mut Machine) {
        machine.host_call = self;
    }

    #[inline(always)]
    pub fn unlink(&self, machine: &mut Machine) {
        machine.host_call = self.outer;
    }

    /// The inputs that are passed by value. The others are the callee's to keep.
    ///
    /// # Safety
    /// The call must be linked.
    pub unsafe fn roots(&self) -> impl Iterator<Item = (Slot, SlotKind)> {
        let inputs = self.function.inputs.iter().enumerate();
        let traced = inputs.filter(|(slot, kind)| kind.is_traced() && self.function.is_lent(*slot));
        // SAFETY: while the call is linked, its buffer holds these slots.
        traced.map(|(slot, kind)| (unsafe { *self.buffer.add(slot) }, *kind))
    }
}

/// Links a function, with the quickest entry that needs no machine code.
pub(crate) fn link_function(
    registry: &Registry,
    id: FunctionId,
    definition: Arc<FunctionDefinition>,
) -> Function {
    let native = definition.native.as_ref().and_then(|it| it.get::<NativeBody>()).copied();
    let is_direct = native.is_some_and(|native| native.direct.is_some())
        && !definition.flags.contains(FunctionFlags::LATENT);
    let entry = if is_direct { enter_native } else { enter_slowly };
    let machine_code = MachineCode::new(address_of(entry), address_of(enter_rooting));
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
    // SAFETY: both functions ask the same.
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
    // SAFETY: both functions ask the same.
    unsafe { with_roots(enter_slowly, machine, buffer, function) }
}

/// Roots the inputs, and takes the function's own entry.
pub(crate) unsafe extern "C" fn enter_rooting(
    machine: &mut Machine,
    buffer: *mut Slot,
    function: &Function,
) -> Option<Error> {
    // SAFETY: both functions ask the same.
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
        if machine.fuel < 1 || !machine.is_within_known_stack() {
            return enter_slowly(machine, buffer, function);
        }
        machine.fuel -= 1;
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
        if !self.is_profiled() {
            self.direct.store(direct, Ordering::Release);
            self.entry.store(buffered, Ordering::Release);
            if is_leaf {
                self.rooting_entry.store(buffered, Ordering::Release);
            }
            self.is_outside_interpreter.store(true, Ordering::Release);
        }
    }

    /// Has every call take `entry`, as if that were machine code. So no call has to ask whether
    /// a profile is running.
    ///
    /// # Safety
    /// The entry must run the function that it is given. No generator may be at work.
    pub(crate) unsafe fn divert(&self, index: u32, entry: BufferedEntry) {
        self.profile_number.store(index + 1, Ordering::Relaxed);
        self.entry.store(address_of(entry), Ordering::Release);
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
