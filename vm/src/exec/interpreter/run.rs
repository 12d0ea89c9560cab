//! What lies around dispatch: calls, returns, unwinding, and the way into machine code.
//!
//! A handler has to stay small enough to end in a jump. So whatever takes more returns to the loop
//! here, with the reason.
#![expect(unsafe_code, reason = "slots are untagged, and the verifier is what says what they hold")]

use std::hint::cold_path;
use std::ptr;

use bpvm_model::bytecode::{Instruction, Register};
use bpvm_model::error::{Error, Result};
use bpvm_model::types::Slot;

use super::dispatch::{Cursor, Handler, Pause, Paused, Then};
use super::lower::lone_handler;
use crate::exec::call::Callee;
use crate::exec::frame::{Frame, FrameHeader};
use crate::exec::{Machine, Sight};
use crate::heap::copy_slots;
use crate::image::{CallSite, Code, Function, Link, Linked};

impl Machine {
    /// Runs a call that has been counted.
    ///
    /// # Safety
    /// As for `enter`; `code` must be the function's.
    pub(crate) unsafe fn interpret(
        &mut self,
        function: Linked<Function>,
        code: &Code,
        buffer: *mut Slot,
    ) -> Result<()> {
        let caller = self.call.top_frame;
        let op = code.ops.as_ptr();
        // SAFETY: the buffer holds the function's inputs and then its result, and the slots are as
        // many as the frame needs.
        let outcome = self.with_slots(code.frame_slots, |machine, memory| unsafe {
            let destination = buffer.add(function.inputs.len());
            let header = FrameHeader { caller, function, op, destination, resume: ptr::null() };
            let frame = Frame::open(memory, header);
            copy_slots(buffer, frame.registers().0, function.inputs.len());
            machine.begin(frame, code);
            machine.run(Cursor { frame, op })
        });
        self.call.top_frame = caller;
        outcome
    }

    /// Comes after the inputs have been passed.
    #[inline(always)]
    unsafe fn begin(&mut self, frame: Frame, code: &Code) {
        self.budget.descend();
        for register in &code.zeroed {
            // SAFETY: the caller gives the frame of the function whose code this is.
            unsafe { frame.at(*register).write_volatile(0) };
        }
    }

    /// Lets the collector find the frame, and callees use the stack above it.
    #[inline(always)]
    fn publish(&mut self, Cursor { frame, op }: Cursor) {
        frame.set_op(op);
        self.call.top_frame = Some(frame);
        self.call.stack.top =
            frame.plus(frame.function().code().map_or(0, |code| code.frame_slots));
    }

    unsafe fn run(&mut self, mut at: Cursor) -> Result<()> {
        // SAFETY: the cursor is always at an op of its frame's function.
        unsafe {
            loop {
                let Paused(frame, reason) = at.dispatch(self);
                at = Cursor { frame, op: frame.header().op };
                let next = match reason {
                    Pause::Rest => continue,
                    Pause::Finished => return Ok(()),
                    Pause::Shared => {
                        self.publish(at);
                        self.execute(frame).map(|()| at.plus(1))
                    }
                    Pause::Call => self.call_slowly(at),
                    Pause::Fault => self.call.pending.take().map_or(Ok(at.plus(1)), Err),
                    Pause::OutOfFuel => match self
                        .budget
                        .refuel_interpreter()
                        .and_then(|()| self.give_attention(at))
                    {
                        Err(error) => Err(error),
                        Ok(()) => {
                            at = at.plus(at.operands().offset);
                            match self.try_machine_code(&mut at) {
                                None => continue,
                                Some(error) => Err(self.abandon(&mut at, error)?),
                            }
                        }
                    },
                };
                match next {
                    Ok(next) => at = next,
                    Err(error) => self.unwind(&mut at, error)?,
                }
            }
        }
    }

    /// Gives the op's own handler, or leaves a fault pending.
    #[cold]
    #[inline(never)]
    pub(super) fn spring_trap(&mut self, at: Cursor) -> Option<Handler> {
        self.publish(at);
        self.call.pending = self.observe(Sight::Trap).err();
        let function = at.frame.function();
        let code = function.code().filter(|_| self.call.pending.is_none())?;
        Some(lone_handler(&function, code, code.position_of(at.op)))
    }

    /// Comes as a quantum ends.
    #[cold]
    fn give_attention(&mut self, at: Cursor) -> Result<()> {
        if !self.debugging.wants_attention() {
            return Ok(());
        }
        self.publish(at);
        self.observe(Sight::Attention)
    }

    /// Lets machine code go on from the start of a hot loop, up to a `Return` or a fault that
    /// leaves the function.
    unsafe fn try_machine_code(&mut self, cursor: &mut Cursor) -> Option<Error> {
        let frame = cursor.frame;
        let depth = self.budget.depth();
        let function = frame.function();
        let code = function.code()?;
        let entry = self.sample_loop(&function, code.position_of(cursor.op))?;
        self.publish(*cursor);
        // Machine code roots the registers itself while it has them.
        self.call.top_frame = frame.caller();
        // SAFETY: the entry is for this function at this position.
        let position = unsafe { entry(self, frame.registers().0) };
        self.budget.set_depth(depth);
        self.call.pending.take().or_else(|| {
            cursor.op = code.ops.as_ptr().wrapping_add(position);
            None
        })
    }

    /// Moves the cursor to the handler for a fault at the cursor, or gives the fault back.
    #[cold]
    unsafe fn unwind(&mut self, cursor: &mut Cursor, mut error: Error) -> Result<()> {
        if self.debugging.observer.is_some() {
            self.publish(*cursor);
            error = self.observe_fault(error);
        }
        loop {
            let function = cursor.frame.function();
            let code = function.code().expect("a frame belongs to a script function");
            let position = code.position_of(cursor.op);
            error = Self::trace(error, &function, position);
            if let Some(handler) = code.bytecode.handler_at(position).filter(|_| !error.is_limit())
            {
                self.call.held_faults.push(error);
                cursor.op = code.ops.as_ptr().wrapping_add(handler.index());
                return Ok(());
            }
            if self.debugging.observer.is_some() {
                self.publish(*cursor);
                _ = self.observe(Sight::Unwinding);
            }
            // SAFETY: the cursor is at an op of its frame's function.
            error = unsafe { self.abandon(cursor, error)? };
        }
    }

    /// Leaves the frame because of a fault, which is `Ok` if the calling frame is the loop's own.
    unsafe fn abandon(&mut self, cursor: &mut Cursor, error: Error) -> Result<Error> {
        // SAFETY: the frame is live, and is not used again.
        unsafe {
            hand_back(cursor.frame);
            self.release_registers(cursor.frame);
            let Then::Goto(after_call) = self.leave_frame(cursor.frame) else { return Err(error) };
            *cursor = after_call.plus(-1);
        }
        Ok(error)
    }

    #[inline]
    unsafe fn release_registers(&mut self, frame: Frame) {
        for register in frame.function().code().map_or(&[][..], |code| &code.owned) {
            // SAFETY: these registers own their counts, and the caller is done with the frame.
            unsafe { self.heap.release(frame.get(*register)) };
        }
    }

    /// Goes back to the calling frame, unless that is outside this run of the interpreter.
    #[inline(always)]
    pub(super) unsafe fn leave_frame(&mut self, frame: Frame) -> Then {
        self.budget.ascend();
        let FrameHeader { caller, resume, .. } = frame.header();
        if resume.is_null() {
            return Then::Pause(Pause::Finished);
        }
        // SAFETY: only `open_callee` gives a frame somewhere to resume, and with it a caller.
        Then::Goto(Cursor { frame: unsafe { caller.unwrap_unchecked() }, op: resume })
    }

    #[inline(never)]
    pub(super) unsafe fn return_any(&mut self, frame: Frame, value: Register) {
        let destination = frame.header().destination;
        let outputs = &frame.function().outputs;
        // SAFETY: `value` is the result, and the destination is slots of its type that own their
        // counts. The `ref` values go back first, since the result may be assigned over one.
        unsafe {
            hand_back(frame);
            self.heap.assign(destination, frame.at(value), outputs);
            self.release_registers(frame);
        }
    }

    /// The op must be a call, counted by now, whose callee's frame fits.
    #[inline(always)]
    unsafe fn open_callee(
        &mut self,
        at: Cursor,
        (function, code): (&Function, &Code),
        pass: impl FnOnce(*mut Slot),
    ) -> Cursor {
        at.frame.set_op(at.op);
        let caller = Some(at.frame);
        // SAFETY: every function is made for a keeper.
        let function = unsafe { Linked::to(function) };
        let op = code.ops.as_ptr();
        // SAFETY: the op is a call, whose `value` is a register of this frame. The callee's frame
        // fits after this one.
        unsafe {
            let destination = at.frame.at(at.operands().value);
            let resume = at.plus(1).op;
            let header = FrameHeader { caller, function, op, destination, resume };
            let frame = Frame::open(callee_memory(at), header);
            pass(frame.registers().0);
            self.begin(frame, code);
            Cursor { frame, op }
        }
    }

    /// Calls bytecode, if nothing is near a limit.
    #[inline(always)]
    unsafe fn call_quickly(
        &mut self,
        at: Cursor,
        function: &Function,
        pass: impl FnOnce(*mut Slot),
    ) -> Then {
        // SAFETY: the caller gives a call of this function, and all else has been checked.
        unsafe {
            if let Some(code) = function.code()
                && self.budget.can_spend(1)
                && self.budget.depth() >= 1
                && !function.machine_code.is_compiled()
                && self.call.stack.fits(callee_memory(at), code.frame_slots)
            {
                self.budget.spend(1);
                return Then::Goto(self.open_callee(at, (function, code), pass));
            }
        }
        cold_path();
        Then::Pause(Pause::Call)
    }

    /// Passes all three of the op's registers, which is quicker than asking how many are wanted.
    #[inline(always)]
    pub(super) unsafe fn call_with_operands(&mut self, at: Cursor, function: &Function) -> Then {
        // SAFETY: the caller gives a call of this function. Every frame has room for three, and
        // the registers after the inputs that are read as pointers are zeroed afterwards.
        unsafe {
            let op = at.operands();
            let frame = at.frame;
            self.call_quickly(at, function, |inputs| {
                *inputs = frame.get(op.first);
                *inputs.add(1) = frame.get(op.second);
                *inputs.add(2) = frame.get(op.third);
            })
        }
    }

    #[inline(always)]
    pub(super) unsafe fn call_with_site(
        &mut self,
        at: Cursor,
        site: &CallSite,
        callee: Callee<'_>,
    ) -> Then {
        // SAFETY: the site is the op's, and it resolved to the callee.
        unsafe {
            self.call_quickly(
                at,
                callee.function,
                #[inline(always)]
                |inputs| callee.pass(site, at.frame.registers(), inputs),
            )
        }
    }

    /// Calls a native from its op's handler. `None` leaves a call whose object is not usable to shared code.
    #[inline(always)]
    pub(super) unsafe fn call_out(&mut self, at: Cursor, site: &CallSite) -> Option<Then> {
        // A quantum that ends at a call is a sample.
        if !self.budget.can_spend(1) {
            return Some(Then::Pause(Pause::Call));
        }
        // SAFETY: the site is the op's.
        let has_returned = unsafe { self.call_native_at(at, site)? };
        Some(if has_returned { Then::Next } else { Then::Pause(Pause::Fault) })
    }

    /// Says whether the native has returned. If not, its fault is pending.
    #[inline(never)]
    unsafe fn call_native_at(&mut self, at: Cursor, site: &CallSite) -> Option<bool> {
        let registers = at.frame.registers();
        // SAFETY: the site is the op's, and it resolves to the callee. The op has the size of its frame.
        let outcome = unsafe {
            let callee = site.callee(registers)?;
            at.frame.set_op(at.op);
            self.call.top_frame = Some(at.frame);
            self.call.stack.top = callee_memory(at);
            self.call_from(site, registers, Callee { bound: &[], ..callee })
        };
        Some(outcome.map_err(|error| self.call.pending = Some(error)).is_ok())
    }

    /// Gives where to go on: in the callee, or after the call if that has been made elsewhere.
    #[inline]
    unsafe fn call_slowly(&mut self, at: Cursor) -> Result<Cursor> {
        let caller = at.frame.function();
        let registers = at.frame.registers();
        let code = caller.code().expect("a frame belongs to a script function");
        let position = code.position_of(at.op);
        let Link::Call(site) = &code.links[position] else { unreachable!("a call has a site") };
        // Before the callee is resolved, since a debugger may change what that is.
        if !self.budget.can_spend(1) {
            self.give_attention(at)?;
        }
        // SAFETY: the site is the op's, and it resolves to the callee.
        unsafe {
            let callee = match code.bytecode.instructions[position] {
                Instruction::Invoke { delegate, .. } => {
                    self.resolve_delegate(at.frame.get(delegate))?
                }
                _ => self.resolve_call(site, registers)?,
            };
            let function = callee.function;
            if !self.budget.can_spend(1) {
                self.sample_call(&caller, function);
            }
            let machine_code = &function.machine_code;
            let is_compiled = machine_code.is_compiled()
                && (!machine_code.is_gated
                    || machine_code.has_entry()
                    || machine_code.is_profiled());
            if let Some(code) = function.code()
                && self.shares.is_inside(function)
                && !(is_compiled && self.has_room_for_machine_code())
                && self.call.stack.fits(callee_memory(at), code.frame_slots)
            {
                if is_compiled {
                    self.count_untimed_call(function);
                }
                self.budget.count_call()?;
                let pass = |inputs| callee.pass(site, registers, inputs);
                return Ok(self.open_callee(at, (function, code), pass));
            }
            self.publish(at);
            self.call_from(site, registers, callee)?;
            if is_compiled {
                self.after_machine_code();
            }
        }
        Ok(at.plus(1))
    }
}

/// Where the frame of a call's callee begins.
#[inline(always)]
unsafe fn callee_memory(at: Cursor) -> *mut Slot {
    // SAFETY: the caller gives a call, whose `offset` is the size of its frame.
    at.frame.plus(0).wrapping_byte_offset(unsafe { at.operands() }.offset as isize)
}

/// Moves a frame's `ref` parameters back to its caller's registers, or to the entry's buffer.
#[inline]
unsafe fn hand_back(frame: Frame) {
    let function = frame.function();
    let inputs = frame.registers().0;
    let FrameHeader { caller, destination, resume, .. } = frame.header();
    // SAFETY: the entry's destination follows its inputs in the buffer. Any other frame with
    // `ref` parameters was called by a `CallAny`, whose constant is its site.
    unsafe {
        match caller.filter(|_| !resume.is_null()) {
            _ if function.written.is_empty() => {}
            None => {
                let buffer = destination.sub(function.inputs.len());
                for slot in &function.written {
                    *buffer.add(*slot) = *inputs.add(*slot);
                }
            }
            Some(caller) => {
                let site = Linked::<CallSite>::from_slot((*resume.sub(1)).operands.constant);
                site.unwrap_unchecked().take_back(&function, caller.registers(), inputs);
            }
        }
    }
}
