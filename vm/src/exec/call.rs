//! The one calling convention: a buffer of slots goes to a thunk, bytecode or machine code.
//!
//! The buffer is the object, the parameters and the result, as Unreal's `FFrame` has them. A caller
//! therefore need not know whether its callee is native, interpreted or compiled.
#![expect(unsafe_code, reason = "slots are untagged, and the verifier is what says what they hold")]

use bpvm_model::bytecode::Instruction;
use bpvm_model::error::{Error, Result, error, guarded};
use bpvm_model::fault::FaultKind;
use bpvm_model::types::Slot;

use super::Machine;
use super::frame::Registers;
use super::host::{FFrame, Writer};
use crate::heap::{DelegateRef, ObjectRef, Traced, ValueRef, copy_slots, new_delegate};
use crate::image::{CallSite, Function, Linked, VirtualSlot};

/// What a call has resolved to.
#[derive(Clone, Copy)]
pub(crate) struct Callee<'a> {
    pub function: &'a Function,
    /// The leading inputs that a delegate supplies.
    pub bound: &'a [Slot],
}

impl Callee<'_> {
    /// What a delegate calls, unless its object is gone.
    ///
    /// # Safety
    /// The delegate must stay alive for as long as the result is used.
    #[inline]
    pub unsafe fn of(delegate: DelegateRef) -> Option<Self> {
        // SAFETY: a delegate's bound slots never change, and its function outlives it.
        let (function, bound) =
            unsafe { (delegate.function().as_ref(), &*std::ptr::from_ref(delegate.bound())) };
        (delegate.receiver().is_none_or(ObjectRef::is_usable) || function.accepts_destroyed)
            .then_some(Callee { function, bound })
    }

    /// Fills the callee's inputs, moving `ref` values out of the caller's registers.
    ///
    /// # Safety
    /// `site` must be what resolved to this, `registers` its frame's, and `inputs` have room.
    #[inline(always)]
    pub unsafe fn pass(self, site: &CallSite, registers: Registers, inputs: *mut Slot) {
        let function = self.function;
        // SAFETY: `inputs` has room for the callee's inputs, and the verifier has matched a
        // register of this frame to each.
        unsafe {
            copy_slots(self.bound.as_ptr(), inputs, self.bound.len());
            for (slot, register) in (self.bound.len()..function.inputs.len()).zip(&site.arguments) {
                *inputs.add(slot) = *registers.at(*register);
            }
            for slot in function.written.iter().filter(|slot| function.inputs[**slot].is_counted())
            {
                *registers.at(site.arguments[*slot]) = 0;
            }
        }
    }
}

impl CallSite {
    /// What is called, unless the call's object is `none` or gone.
    ///
    /// # Safety
    /// The site must name a function, and `registers` be those of its frame.
    #[inline(always)]
    pub(crate) unsafe fn callee<'a>(&self, registers: Registers) -> Option<Callee<'a>> {
        // SAFETY: the site names a function of the image. A method's first argument is a register
        // with an object of its class.
        unsafe {
            let mut function = self.function.unwrap_unchecked().as_ref();
            if function.is_method() {
                let object = ObjectRef::from_slot(*registers.at(*self.arguments.first()?))?;
                if !object.is_usable() && !function.accepts_destroyed {
                    return None;
                }
                function =
                    self.slot.map_or(function, |slot| object.class().dispatch(slot).as_ref());
            }
            Some(Callee { function, bound: &[] })
        }
    }

    /// Moves `ref` values back.
    ///
    /// # Safety
    /// As for [`Callee::pass`], which must have filled `inputs`.
    #[inline(always)]
    pub(crate) unsafe fn take_back(
        &self,
        function: &Function,
        registers: Registers,
        inputs: *const Slot,
    ) {
        for slot in &function.written {
            // SAFETY: each written slot has an argument register of its type, from which `pass` has
            // moved the value.
            unsafe { *registers.at(self.arguments[*slot]) = *inputs.add(*slot) };
        }
    }
}

impl Machine {
    /// Checks a call's object and finds the override for it.
    ///
    /// # Safety
    /// `site` must name a function, and `registers` be those of its frame.
    #[inline(always)]
    pub(crate) unsafe fn resolve_call<'a>(
        &self,
        site: &CallSite,
        registers: Registers,
    ) -> Result<Callee<'a>> {
        // SAFETY: the site names a function, and the registers are its frame's. Only a method's
        // call can fail, on its first argument.
        unsafe {
            site.callee(registers).ok_or_else(|| {
                let name = &site.function.unwrap_unchecked().definition.info.name;
                self.unusable(ObjectRef::from_slot(*registers.at(site.arguments[0])), name)
            })
        }
    }

    /// # Safety
    /// The slot must be a delegate that stays alive during `'a`.
    #[inline(always)]
    pub(crate) unsafe fn resolve_delegate<'a>(&self, delegate: Slot) -> Result<Callee<'a>> {
        // SAFETY: the slot is zero or a delegate, which stays alive.
        let Some(cell) = (unsafe { DelegateRef::from_slot(delegate) }) else {
            return Err(error!(FaultKind::NoneAccess, "cannot call a delegate that is none"));
        };
        // SAFETY: the delegate stays alive during `'a`.
        unsafe { Callee::of(cell) }
            .ok_or_else(|| self.unusable(cell.receiver(), &cell.function().definition.info.name))
    }

    /// The result of a `Delegate`, or with `old` that of a `With`. `None` where shared code would collect or fault.
    ///
    /// # Safety
    /// `site` must be that instruction's, `registers` hold its operands, and `old` be its delegate.
    #[inline(never)]
    pub(super) unsafe fn make_delegate_quickly(
        &mut self,
        site: &CallSite,
        registers: Registers,
        old: Option<Slot>,
    ) -> Option<Slot> {
        // SAFETY: the verifier has checked the operands, and nothing is collected, since the heap has room for the most that can be bound.
        unsafe {
            let old = old.map(|old| DelegateRef::from_slot(old).ok_or(())).transpose().ok()?;
            let function = match old {
                Some(old) => old.function(),
                None => Linked::to(site.callee(registers)?.function),
            };
            if !self.heap.has_room_for(function.delegate_layout.bytes(function.inputs.len())) {
                return None;
            }
            let added = site.arguments.iter().map(|register| *registers.at(*register));
            let bound = old.as_ref().map_or(&[][..], |old| old.bound());
            new_delegate(self, function, bound.iter().copied().chain(added)).ok()
        }
    }

    /// Makes a call from a frame through a buffer.
    ///
    /// # Safety
    /// As for [`Callee::pass`]; the frame must be linked.
    #[inline]
    pub(crate) unsafe fn call_from(
        &mut self,
        site: &CallSite,
        registers: Registers,
        callee: Callee<'_>,
    ) -> Result<()> {
        let function = callee.function;
        // SAFETY: the buffer has the callee's size, and the linked frame roots the arguments. The
        // result's counts move from the buffer to the frame.
        self.with_slots(function.buffer_slots(), |machine, buffer| unsafe {
            callee.pass(site, registers, buffer);
            let outcome = machine.enter(function, buffer);
            site.take_back(function, registers, buffer);
            outcome?;
            for (slot, kind) in function.outputs.iter().enumerate() {
                let old = registers
                    .at(site.result)
                    .add(slot)
                    .replace(*buffer.add(function.inputs.len() + slot));
                if kind.is_counted() {
                    machine.heap.release(old);
                }
            }
            Ok(())
        })
    }

    /// Calls a delegate on the runtime's own behalf, and gives the first slot of a plain result.
    ///
    /// # Safety
    /// The delegate must be rooted, and `arguments` give rooted values of its parameters.
    pub(crate) unsafe fn call_delegate(
        &mut self,
        delegate: Slot,
        arguments: impl Iterator<Item = Slot>,
    ) -> Result<Slot> {
        // SAFETY: the slot is a delegate, and it is rooted throughout.
        let Callee { function, bound } = unsafe { self.resolve_delegate(delegate)? };
        // SAFETY: the buffer has the function's size, and is filled with rooted values of its
        // inputs. The result is released here, as nobody takes it.
        self.with_slots(function.buffer_slots(), |machine, buffer| unsafe {
            let inputs = bound.iter().copied().chain(arguments).take(function.inputs.len());
            for (slot, value) in inputs.enumerate() {
                *buffer.add(slot) = value;
            }
            machine.enter(function, buffer)?;
            let result = buffer.add(function.inputs.len());
            let first = if function.outputs.is_empty() { 0 } else { *result };
            machine.heap.clear(result, &function.outputs);
            Ok(first)
        })
    }

    /// Calls the object's override of a method, here whether or not that is remote, and drops any result. The objects must be rooted.
    pub(crate) fn call_here(
        &mut self,
        function: Linked<Function>,
        object: ObjectRef,
        arguments: &[ValueRef<'_>],
    ) -> Result<()> {
        let owner = function.definition.owner.expect("it is a method");
        assert!(
            object.is_usable()
                && object.class().is_a(self.image().class(owner))
                && function.written.is_empty()
                && !function.is_latent()
        );
        assert!(function.input_types[1..].iter().eq(arguments.iter().map(|value| value.ty())));
        let function =
            function.virtual_slot().map_or(function, |slot| object.class().dispatch(slot));
        // SAFETY: the buffer has the function's size, and is filled with values of its inputs, as has just been checked.
        // The result is released here, as nobody takes it.
        self.with_slots(function.buffer_slots(), |machine, buffer| unsafe {
            *buffer = object.to_slot();
            for (value, first) in arguments.iter().zip(&function.parameter_slots) {
                copy_slots(
                    value.slots(),
                    buffer.add(*first),
                    machine.image().registry.width(value.ty()),
                );
            }
            machine.remote.is_unrouted = function.is_remote;
            let outcome = machine.enter_unrooted(&function, buffer);
            machine.remote.is_unrouted = false;
            outcome
                .map(|()| machine.heap.clear(buffer.add(function.inputs.len()), &function.outputs))
        })
    }

    /// Ends a call that the runtime has made on a script's behalf.
    pub(crate) fn report_unless_limit(&mut self, outcome: Result<()>) -> Result<()> {
        /// Putting a fault into words takes about as long as so many steps may.
        const STEPS_PER_FAULT: usize = 32;
        match outcome {
            Err(error) if !error.is_limit() => {
                self.handlers.report(error);
                self.charge(STEPS_PER_FAULT)
            }
            outcome => outcome,
        }
    }

    /// Calls exactly this function, in whichever tier has it, and counts the call. Afterwards the
    /// result's slots own their counts, or are zero if the call failed.
    ///
    /// # Safety
    /// `buffer` must hold the function's inputs, with a usable object, and have room for its
    /// result. By-value inputs must be rooted, and `ref` inputs must own their counts.
    #[inline(always)]
    pub(crate) unsafe fn enter(&mut self, function: &Function, buffer: *mut Slot) -> Result<()> {
        // SAFETY: the entry is this function's. The buffer holds its rooted inputs, with a usable
        // object, and has room for its result.
        unsafe { function.machine_code.entry()(self, buffer, function) }.map_or(Ok(()), Err)
    }

    /// As [`enter`](Self::enter), for a caller that has not rooted the by-value inputs.
    #[inline(always)]
    pub(crate) unsafe fn enter_unrooted(
        &mut self,
        function: &Function,
        buffer: *mut Slot,
    ) -> Result<()> {
        // SAFETY: the entry is this function's, and roots the inputs itself. The buffer holds
        // those, and has room for the result.
        unsafe { function.machine_code.rooting_entry()(self, buffer, function) }.map_or(Ok(()), Err)
    }

    /// Does all that [`enter`](Self::enter) does, with its promises, and near any limit too. It
    /// passes the profiler's entry by.
    pub(crate) unsafe fn enter_slowly(
        &mut self,
        function: &Function,
        buffer: *mut Slot,
    ) -> Result<()> {
        if !self.is_within_known_stack() {
            // SAFETY: moving to another stack leaves the buffer and its roots as they are.
            return self
                .find_room(&mut |machine| unsafe { machine.enter_slowly(function, buffer) });
        }
        // Volatile, as in `copy_slots`.
        for slot in function.inputs.len()..function.buffer_slots() {
            // SAFETY: the buffer has room for the result, whose slots hold no counts yet.
            unsafe { buffer.add(slot).write_volatile(0) };
        }
        let Some(code) = function.code() else {
            self.charge(1)?;
            // SAFETY: the function has no bytecode. The buffer holds its rooted inputs, and its
            // result's slots are zero.
            return unsafe { self.call_native(function, buffer) };
        };
        self.budget.count_call()?;
        if let Some(entry) = function.machine_code.compiled_entry()
            && self.has_room_for_machine_code()
            && !function.machine_code.is_held()
        {
            // Machine code counts the call itself, and is now known to be allowed it.
            self.budget.refund(1);
            // SAFETY: the entry is this function's machine code, and the buffer holds its rooted
            // inputs.
            return unsafe { entry(self, buffer, function) }.map_or(Ok(()), Err);
        }
        self.warm(function, 1, true);
        let depth = self.budget.depth();
        // SAFETY: the code is this function's, and the buffer holds its rooted inputs and a zeroed
        // result.
        let outcome = unsafe { self.interpret(Linked::to(function), code, buffer) };
        self.budget.set_depth(depth);
        outcome
    }

    unsafe fn call_native(&mut self, function: &Function, buffer: *mut Slot) -> Result<()> {
        self.note_activity();
        let pins = self.roots.pin_count();
        // SAFETY: the buffer is this function's, and its result's slots are zero.
        let outcome = unsafe {
            let result = buffer.add(function.inputs.len());
            let outcome = guarded(|| match (&function.native, &function.definition.result) {
                (Some(native), _) if function.is_latent() => {
                    self.call_latent_native(function, buffer, |machine| {
                        let frame = &mut FFrame::new(machine, function, buffer);
                        let outcome = guarded(|| native.thunk()(frame));
                        machine.insist_on_limits(outcome)
                    })
                }
                (Some(native), _) => native.thunk()(&mut FFrame::new(self, function, buffer)),
                (None, Some(ty)) => {
                    // The caller has let go of these. A thunk pins their objects as it reads them.
                    for slot in &function.written {
                        self.roots.pin(Traced::new(*buffer.add(*slot), function.inputs[*slot]));
                    }
                    Writer::new(self, result, ty).default(ty)
                }
                (None, None) => Ok(()),
            });
            let outcome = self.insist_on_limits(outcome);
            if outcome.is_err() {
                self.heap.clear(result, &function.outputs);
            }
            outcome
        };
        self.roots.unpin_to(pins);
        outcome.map_err(|error| error.leaving(function.stack_entry(0)))
    }

    /// Adds a script frame to a fault's stack, unless the frame is only raising it again.
    #[cold]
    pub(crate) fn trace(error: Error, function: &Function, position: usize) -> Error {
        match function.code().map(|code| &code.bytecode.instructions[position]) {
            Some(Instruction::Rethrow {}) => error,
            _ => error.leaving(function.stack_entry(position)),
        }
    }
}

/// `Object`'s events, in the order in which it declares them, which is that of their slots.
#[derive(Clone, Copy)]
pub(super) enum LifecycleEvent {
    Construct,
    BeforeConstruct,
    AfterConstruct,
    BeforeDestroy,
    PostLoad,
    PostReload,
}

impl Machine {
    /// Calls one of `Object`'s events. Both objects must be rooted. A fault is reported, unless it is a limit fault.
    #[inline(always)]
    pub(super) fn raise(
        &mut self,
        event: LifecycleEvent,
        object: ObjectRef,
        other: Option<ObjectRef>,
    ) -> Result<()> {
        let function =
            object.class().dispatch(VirtualSlot { interface: None, index: event as u32 });
        if function.is_empty || !object.is_usable() {
            return Ok(());
        }
        let mut buffer = [object.to_slot(), other.map_or(0, ObjectRef::to_slot)];
        // SAFETY: each event takes its object and at most one other, and gives nothing.
        let outcome = unsafe { self.enter(&function, buffer.as_mut_ptr()) };
        if outcome.is_ok() { outcome } else { self.report_unless_limit(outcome) }
    }
}
