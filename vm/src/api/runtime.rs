//! `Runtime`: the VM as natives and the host use it.

use std::ptr::NonNull;
use std::sync::Arc;

use bpvm_model::bytecode::disassemble;
use bpvm_model::error::{ErrorKind, Result, error};

use crate::exec::{InterruptHandle, Limits, Machine, Random, Statistics};
use crate::image::Image;

/// Everything that can be done with a VM while scripts may be running. `Vm` derefs to it, and a
/// native that calls back into scripts takes it as its first parameter.
// Unsized, so that safe code cannot swap the machine away under live frames; and not `Send`,
// because of the machine's pointers, so that a call stays on its thread's stack.
#[repr(C)]
pub struct Runtime {
    pub(crate) machine: Machine,
    _unsized: [()],
}

impl Runtime {
    #[inline(always)]
    pub(super) fn pointer(machine: *mut Machine) -> *mut Self {
        std::ptr::slice_from_raw_parts_mut(machine.cast::<()>(), 0) as *mut Self
    }

    #[inline(always)]
    pub(crate) fn of(machine: &mut Machine) -> &mut Self {
        // SAFETY: a runtime is a machine and nothing more.
        unsafe { &mut *Self::pointer(machine) }
    }

    #[inline(always)]
    pub(super) fn owns(&self, image: &Image) -> bool {
        Arc::ptr_eq(&image.identity, &self.machine.image.identity)
    }

    /// Checks that a reflection handle is this VM's, and no older than its last reload.
    pub(super) fn check_owns(&self, image: &Image, name: &str) -> Result<()> {
        self.check_family(image, name)?;
        if self.owns(image) {
            return Ok(());
        }
        Err(error!(ErrorKind::StaleHandle, "`{name}` is from before a reload: look it up again"))
    }

    /// Checks that a reflection handle is this VM's.
    pub(super) fn check_family(&self, image: &Image, name: &str) -> Result<()> {
        if Arc::ptr_eq(&image.family, &self.machine.image.family) {
            return Ok(());
        }
        Err(error!(ErrorKind::ForeignHandle, "`{name}` belongs to another VM"))
    }

    /// Lends `context` to the natives that run inside `body`, which take it as a `#[context]`
    /// parameter. Contexts nest, and a native gets the innermost of its type.
    pub fn with_context<C: 'static, T>(
        &mut self,
        context: &mut C,
        body: impl FnOnce(&mut Self) -> T,
    ) -> T {
        struct Lent<'a>(&'a mut Runtime);

        impl Drop for Lent<'_> {
            fn drop(&mut self) {
                self.0.machine.contexts.pop();
            }
        }

        self.machine.contexts.push(NonNull::from(context));
        let lent = Lent(self);
        body(lent.0)
    }

    /// The innermost context of this type, for a native that takes the runtime.
    pub fn context<C: 'static>(&mut self) -> Result<&mut C> {
        // SAFETY: `with_context` holds the exclusive borrow for as long as the entry is listed,
        // and the runtime, the only way to the entry, is borrowed for as long as the result.
        self.machine.contexts.find::<C>().map(|mut context| unsafe { context.as_mut() })
    }

    /// Runs `body` as one call from the host: all in it shares one budget of steps, and what it
    /// destroys keeps its members to the end. In a native, the call under way goes on.
    #[inline]
    pub fn as_one_call<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.machine.scope(|machine| body(Self::of(machine)))
    }

    /// While this is set, destroyed objects keep their members through the ends of calls, as they
    /// do between the phases of a frame.
    #[doc(hidden)]
    pub fn hold_destroyed(&mut self, holds: bool) {
        self.machine.holds_destroyed = holds;
    }

    /// Ends a call that was made on a script's behalf: an error goes to the fault handler, and
    /// gives `None`. Only a limit fault stays an error.
    #[inline]
    pub fn report<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) => self.machine.report_unless_limit(Err(error)).map(|()| None),
        }
    }

    /// Counts a native's work against the step limit: one for each element, or 8 bytes of text.
    pub fn charge_steps(&mut self, steps: usize) -> Result<()> {
        self.machine.limited(|machine| machine.charge(steps))
    }

    /// Checks that a result of this size would fit in the script heap, before a native builds it.
    pub fn check_allocation(&mut self, bytes: usize) -> Result<()> {
        self.machine.limited(|machine| machine.reserve(bytes))
    }

    /// Counts bytes that a native is about to add to a reflected property towards the script heap.
    /// Otherwise they count only from the next collection on.
    pub fn count_allocation(&mut self, bytes: usize) -> Result<()> {
        self.check_allocation(bytes).map(|()| self.machine.add_host_bytes(bytes))
    }

    /// Sends a line to where `Print` goes.
    pub fn print(&mut self, line: &str) {
        (self.machine.on_print)(line);
    }

    /// Sends a line to where `Warn` goes.
    pub fn warn(&mut self, line: &str) {
        (self.machine.on_warn)(line);
    }

    /// The generator behind `RandomInt`, `RandomFloat` and `Shuffle`. Assign to it to seed it.
    pub fn random(&mut self) -> &mut Random {
        &mut self.machine.random
    }

    /// Frees every object that nothing reaches, now. Inside a call, that costs a step for each
    /// object and reference that there is.
    pub fn collect_garbage(&mut self) {
        let work = self.machine.collect_everything();
        if self.machine.nesting > 0 {
            // A limit fault is remembered, and ends the call.
            _ = self.charge_steps(work);
        }
    }

    /// Does a small, bounded part of a collection, if one is due. Allocation does this by itself;
    /// call it in idle time to get ahead.
    pub fn collect_garbage_slice(&mut self) {
        self.machine.collect_slice();
    }

    /// How many objects there are, garbage and class default objects included.
    pub fn object_count(&self) -> usize {
        self.machine.objects.count
    }

    /// The limits that scripts run under.
    pub fn limits(&self) -> Limits {
        self.machine.limits
    }

    /// How many calls a limit fault has ended. Such a fault stops natives halfway too, so those
    /// that keep things in step can tell from this when they have to look again.
    #[doc(hidden)]
    pub fn limit_fault_count(&self) -> u64 {
        self.machine.limit_fault_count
    }

    /// Changes whenever a native has run that could reach the runtime. While it stays the same,
    /// scripts have changed nothing but properties and the structs of natives' own objects.
    #[doc(hidden)]
    #[inline(always)]
    pub fn activity(&self) -> u64 {
        self.machine.activity
    }

    /// A handle with which another thread can stop a running script.
    pub fn interrupt_handle(&self) -> InterruptHandle {
        self.machine.interrupt.clone()
    }

    /// What has been compiled, the steps of the last call, and the heap's size.
    pub fn statistics(&self) -> Statistics {
        self.machine.statistics()
    }

    /// The bytecode of every script function, as text for people. Its format may change.
    pub fn disassemble(&self) -> String {
        let image = &self.machine.image;
        let listings = image.script_functions().filter_map(|function| {
            Some(disassemble(&image.registry, function.id, &function.code()?.bytecode))
        });
        listings.collect::<Vec<_>>().join("\n")
    }
}
