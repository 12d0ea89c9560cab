//! The [`BufferedEntry`]s that are written in Rust, for functions that have no machine code.

use super::Machine;
use crate::error::Error;
use crate::host::FFrame;
use crate::image::{Function, Linked};
use crate::registry::{FunctionDefinition, FunctionFlags};
use crate::tiers::BufferedEntry;
use crate::types::{Slot, SlotKind};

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

/// The quickest entry that needs no machine code.
pub(crate) fn plain_entry(definition: &FunctionDefinition) -> BufferedEntry {
    let is_direct = definition.native.is_some_and(|native| native.direct.is_some());
    if is_direct && !definition.flags.contains(FunctionFlags::LATENT) {
        enter_native
    } else {
        enter_slowly
    }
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
        let thunk = function.definition.native.as_ref().unwrap_unchecked().thunk;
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
