//! The dispatch loop, with its calls, returns and unwinding.

use super::Op;
use crate::bytecode::Register;
use crate::error::{Error, Result};
use crate::heap::{CELL_HEADER_BYTES, CellRef, ObjectRef, length_of, retain};
use crate::image::{CallSite, Code, Function, Linked};
use crate::machine::{Callee, Frame, FrameHeader, Machine};
use crate::types::Slot;

/// Where the interpreter is.
#[derive(Clone, Copy)]
struct Cursor {
    frame: Frame,
    op: *const Op,
}

/// Why the dispatch loop has paused.
enum Pause {
    /// The entry frame has returned.
    Finished,
    /// The op needs shared code.
    Shared,
    /// A jump back, by this many ops, has overdrawn the fuel.
    OutOfFuel(i32),
    Fault(Error),
}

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
        let caller = self.top_frame;
        // SAFETY: the caller's promise, and the slots are as many as the frame needs.
        let outcome = self.with_slots(code.frame_slots, |machine, memory| unsafe {
            let destination = buffer.add(function.inputs.len());
            let entry = machine.push_frame(
                memory,
                code,
                FrameHeader { caller, function, op: code.ops.as_ptr(), destination },
            );
            entry.registers().0.copy_from_nonoverlapping(buffer, function.inputs.len());
            machine.run(entry)
        });
        self.top_frame = caller;
        outcome
    }

    #[inline(always)]
    unsafe fn push_frame(&mut self, memory: *mut Slot, code: &Code, header: FrameHeader) -> Frame {
        self.depth -= 1;
        // SAFETY: the caller gives room for the frame of the function whose code this is.
        unsafe {
            let frame = Frame::open(memory, header);
            code.zeroed.iter().for_each(|register| frame.set(*register, 0));
            frame
        }
    }

    /// Lets the collector find the frame, and callees use the stack above it.
    #[inline(always)]
    fn publish(&mut self, Cursor { frame, op }: Cursor) {
        frame.set_op(op);
        self.top_frame = Some(frame);
        self.stack.top = frame.plus(frame.function().code().map_or(0, |code| code.frame_slots));
    }

    unsafe fn run(&mut self, entry: Frame) -> Result<()> {
        let mut cursor = Cursor { frame: entry, op: entry.header().op };
        // SAFETY: the cursor is always at an op of its frame's function.
        unsafe {
            loop {
                let outcome = match self.dispatch(&mut cursor, entry) {
                    Pause::Finished => return Ok(()),
                    Pause::Fault(error) => Err(error),
                    Pause::Shared => {
                        self.publish(cursor);
                        self.execute(cursor.frame).map(|()| cursor.op = cursor.op.add(1))
                    }
                    Pause::OutOfFuel(jump) => match self.refuel(self.interpreter_slice()) {
                        Err(error) => Err(error),
                        Ok(()) => {
                            cursor.op = cursor.op.offset(jump as isize);
                            match self.try_machine_code(&mut cursor) {
                                None => continue,
                                Some(error) => Err(self.abandon(&mut cursor, entry, error)?),
                            }
                        }
                    },
                };
                if let Err(error) = outcome {
                    self.unwind(&mut cursor, entry, error)?;
                }
            }
        }
    }

    /// Lets machine code go on from the start of a hot loop, up to a `Return` or a fault that
    /// leaves the function.
    unsafe fn try_machine_code(&mut self, cursor: &mut Cursor) -> Option<Error> {
        let (frame, depth) = (cursor.frame, self.depth);
        let code = frame.function().code()?;
        let entry = self.sample_loop(frame.function(), code.position_of(cursor.op))?;
        self.publish(*cursor);
        // Machine code roots the registers itself while it has them.
        self.top_frame = frame.caller();
        // SAFETY: the entry is for this function at this position.
        let position = unsafe { entry(self, frame.registers().0) };
        self.depth = depth;
        self.pending.take().or_else(|| {
            cursor.op = &code.ops[position];
            None
        })
    }

    /// Moves the cursor to the handler for a fault at the cursor, or gives the fault back.
    #[cold]
    unsafe fn unwind(&mut self, cursor: &mut Cursor, entry: Frame, mut error: Error) -> Result<()> {
        loop {
            let function = cursor.frame.function();
            let code = function.code().expect("a frame belongs to a script function");
            let position = code.position_of(cursor.op);
            error = Self::trace(error, function, position);
            if let Some(handler) = code.bytecode.handler_at(position).filter(|_| !error.is_limit())
            {
                self.held.push(error);
                cursor.op = &code.ops[handler.index()];
                return Ok(());
            }
            // SAFETY: the cursor is at an op of its frame's function.
            error = unsafe { self.abandon(cursor, entry, error)? };
        }
    }

    /// Leaves the frame because of a fault, which is `Ok` if the calling frame is the loop's own.
    unsafe fn abandon(&mut self, cursor: &mut Cursor, entry: Frame, error: Error) -> Result<Error> {
        // SAFETY: the frame is live, and is not used again.
        unsafe {
            hand_back(cursor.frame, entry);
            self.release_registers(cursor.frame);
        }
        match self.pop_frame(cursor.frame, entry) {
            Some(caller) => *cursor = caller,
            None => return Err(error),
        }
        Ok(error)
    }

    unsafe fn release_registers(&mut self, frame: Frame) {
        for register in frame.function().code().map_or(&[][..], |code| &code.owned) {
            // SAFETY: these registers own their counts, and the caller is done with the frame.
            unsafe { self.heap.release(frame.get(*register)) };
        }
    }

    /// The calling frame at its call, unless that is outside this run of the loop.
    #[inline(always)]
    fn pop_frame(&mut self, frame: Frame, entry: Frame) -> Option<Cursor> {
        self.depth += 1;
        let caller = frame.caller().filter(|_| frame != entry)?;
        Some(Cursor { frame: caller, op: caller.header().op })
    }

    /// Gives where to go on: in the callee, or after the call if that has been made elsewhere.
    #[inline(always)]
    unsafe fn call_at(
        &mut self,
        at: Cursor,
        frame_slots: u32,
        site: &CallSite,
        callee: Callee<'_>,
    ) -> Result<Cursor> {
        let (function, registers, memory) =
            (callee.function, at.frame.registers(), at.frame.plus(frame_slots as usize));
        if self.fuel < 1 {
            self.sample_call(at.frame.function(), function);
        }
        // SAFETY: the site is the op's, it resolved to the callee, and the new frame fits.
        unsafe {
            if let Some(code) = function.code()
                && !(function.machine_code.is_compiled() && self.has_room_for_machine_code())
                && self.stack.fits(memory, code.frame_slots)
            {
                self.count_call()?;
                at.frame.set_op(at.op);
                let (op, destination) = (code.ops.as_ptr(), registers.at(site.result));
                let header = FrameHeader {
                    caller: Some(at.frame),
                    function: Linked::to(function),
                    op,
                    destination,
                };
                let frame = self.push_frame(memory, code, header);
                callee.pass(site, registers, frame.registers().0);
                return Ok(Cursor { frame, op });
            }
            self.publish(at);
            self.call_from(site, registers, callee)?;
            Ok(Cursor { op: at.op.add(1), ..at })
        }
    }

    /// Runs ops until one needs more than its registers. The cursor is left at that op.
    #[inline(always)]
    unsafe fn dispatch(&mut self, cursor: &mut Cursor, entry: Frame) -> Pause {
        let Cursor { mut frame, mut op } = *cursor;
        // SAFETY: every op was lowered from a verified instruction: its registers exist and have
        // the types that it takes them for, its offsets are those of its object's class or its
        // array's elements, and its jump stays in the function, which cannot run off its end.
        let pause = unsafe {
            'run: loop {
                macro_rules! int {
                    ($register:expr) => {
                        frame.get($register) as i64
                    };
                }
                macro_rules! float {
                    ($register:expr) => {
                        f64::from_bits(frame.get($register))
                    };
                }
                macro_rules! or_shared {
                    ($option:expr) => {
                        match $option {
                            Some(value) => value,
                            None => break 'run Pause::Shared,
                        }
                    };
                }
                macro_rules! jump_if {
                    ($condition:expr, $jump:expr) => {
                        if $condition {
                            op = op.offset($jump as isize);
                            continue 'run;
                        }
                    };
                }
                macro_rules! jump_back {
                    ($jump:expr) => {{
                        self.fuel -= 1;
                        jump_if!(self.fuel >= 0, $jump);
                        break 'run Pause::OutOfFuel($jump);
                    }};
                }
                macro_rules! call {
                    ($frame_slots:expr, $site:expr, $callee:expr) => {{
                        match $callee.and_then(|it| {
                            self.call_at(Cursor { frame, op }, $frame_slots, &$site, it)
                        }) {
                            Ok(next) => Cursor { frame, op } = next,
                            Err(error) => break 'run Pause::Fault(error),
                        }
                        continue 'run;
                    }};
                }
                macro_rules! leave {
                    () => {
                        match self.pop_frame(frame, entry) {
                            Some(caller) => Cursor { frame, op } = caller,
                            None => break 'run Pause::Finished,
                        }
                    };
                }
                macro_rules! object {
                    ($register:expr) => {
                        or_shared!(
                            ObjectRef::from_slot(frame.get($register)).filter(|it| it.is_usable())
                        )
                    };
                }
                macro_rules! element {
                    ($array:expr, $index:expr, $stride:expr, $offset:expr, $changes:expr) => {{
                        let (cell, index) =
                            (or_shared!(CellRef::from_slot(frame.get($array))), frame.get($index));
                        if index >= cell.length() as Slot || $changes && cell.count() != 1 {
                            break 'run Pause::Shared;
                        }
                        cell.at::<u8>(index as usize * $stride as usize + $offset as usize)
                    }};
                }

                match *op {
                    Op::Shared => break Pause::Shared,
                    Op::Set { result, bits } => frame.set(result, bits),
                    Op::SetCounted { result, bits } => {
                        self.heap.replace(frame.at(result), retain(bits))
                    }
                    Op::Copy { result, source } => frame.set(result, frame.get(source)),
                    Op::CopyCounted { result, source } => {
                        self.heap.replace(frame.at(result), retain(frame.get(source)))
                    }
                    Op::Move { result, source } => {
                        self.heap.replace(frame.at(result), frame.at(source).replace(0))
                    }

                    Op::Add { result, left, right } => {
                        frame.set(result, frame.get(left).wrapping_add(frame.get(right)))
                    }
                    Op::Subtract { result, left, right } => {
                        frame.set(result, frame.get(left).wrapping_sub(frame.get(right)))
                    }
                    Op::Multiply { result, left, right } => {
                        frame.set(result, frame.get(left).wrapping_mul(frame.get(right)))
                    }
                    Op::Int { operation, result, left, right } => {
                        frame.set(
                            result,
                            or_shared!(operation.apply(int!(left), int!(right))) as Slot,
                        );
                    }
                    Op::AddConstant { result, left, right } => {
                        frame.set(result, int!(left).wrapping_add(right) as Slot)
                    }
                    Op::MultiplyConstant { result, left, right } => {
                        frame.set(result, int!(left).wrapping_mul(right) as Slot)
                    }
                    Op::IntConstant { operation, result, left, right } => {
                        frame.set(result, or_shared!(operation.apply(int!(left), right)) as Slot);
                    }
                    Op::AddFloat { result, left, right } => {
                        frame.set(result, (float!(left) + float!(right)).to_bits())
                    }
                    Op::SubtractFloat { result, left, right } => {
                        frame.set(result, (float!(left) - float!(right)).to_bits())
                    }
                    Op::MultiplyFloat { result, left, right } => {
                        frame.set(result, (float!(left) * float!(right)).to_bits())
                    }
                    Op::DivideFloat { result, left, right } => {
                        frame.set(result, (float!(left) / float!(right)).to_bits())
                    }
                    Op::Float { operation, result, left, right } => {
                        frame.set(result, operation.apply(float!(left), float!(right)).to_bits());
                    }
                    Op::AddFloatConstant { result, left, right } => {
                        frame.set(result, (float!(left) + right).to_bits())
                    }
                    Op::MultiplyFloatConstant { result, left, right } => {
                        frame.set(result, (float!(left) * right).to_bits())
                    }
                    Op::FloatConstant { operation, result, left, right } => {
                        frame.set(result, operation.apply(float!(left), right).to_bits());
                    }
                    Op::ToFloat { result, source } => {
                        frame.set(result, (int!(source) as f64).to_bits())
                    }
                    Op::Unary { operation, result, source } => {
                        frame.set(result, operation.apply(frame.get(source)))
                    }
                    Op::Test { expected, result, condition } => {
                        frame.set(result, (self.test(frame, &condition) == expected).into());
                    }

                    Op::Jump { jump } => jump_if!(true, jump),
                    Op::IfSet { expected, source, jump } => {
                        jump_if!((int!(source) != 0) == expected, jump)
                    }
                    Op::IfSame { expected, left, right, jump } => {
                        jump_if!((int!(left) == int!(right)) == expected, jump)
                    }
                    Op::IfLess { expected, left, right, jump } => {
                        jump_if!((int!(left) < int!(right)) == expected, jump)
                    }
                    Op::IfSameConstant { expected, left, right, jump } => {
                        jump_if!((int!(left) == right) == expected, jump)
                    }
                    Op::IfLessConstant { expected, left, right, jump } => {
                        jump_if!((int!(left) < right) == expected, jump)
                    }
                    Op::IfLessFloat { expected, left, right, jump } => {
                        jump_if!((float!(left) < float!(right)) == expected, jump)
                    }
                    Op::IfLessFloatConstant { expected, left, right, jump } => {
                        jump_if!((float!(left) < right) == expected, jump)
                    }
                    Op::IfGreaterFloatConstant { expected, left, right, jump } => {
                        jump_if!((float!(left) > right) == expected, jump)
                    }
                    Op::If { expected, condition, jump } => {
                        jump_if!(self.test(frame, &condition) == expected, jump)
                    }
                    Op::Loop { jump } => jump_back!(jump),
                    Op::Next { counter, last, jump } => {
                        if int!(counter) < int!(last) {
                            frame.set(counter, (int!(counter) + 1) as Slot);
                            jump_back!(jump);
                        }
                    }

                    Op::Call { frame_slots, site } => {
                        call!(frame_slots, site, self.resolve_call(&site, frame.registers()))
                    }
                    Op::Invoke { delegate, frame_slots, site } => {
                        call!(frame_slots, site, self.resolve_delegate(frame.get(delegate)))
                    }
                    Op::Return => leave!(),
                    Op::ReturnPlain { value } => {
                        *frame.header().destination = frame.get(value);
                        leave!();
                    }
                    Op::ReturnAny { value } => {
                        self.return_any(frame, entry, value);
                        leave!();
                    }

                    Op::GetField { result, object, offset } => {
                        frame.set(result, *object!(object).at(offset))
                    }
                    Op::GetCountedField { result, object, offset } => {
                        self.heap.replace(frame.at(result), retain(*object!(object).at(offset)));
                    }
                    Op::GetHostField { scalar, result, object, offset } => {
                        frame.set(result, or_shared!(scalar.load(object!(object).at(offset)).ok()));
                    }
                    Op::SetField { object, value, offset } => {
                        *object!(object).at(offset) = frame.get(value)
                    }
                    Op::SetObjectField { object, value, offset } => {
                        let object = object!(object);
                        self.before_change(object);
                        *object.at(offset) = frame.get(value);
                    }
                    Op::SetHostField { scalar, object, value, offset } => {
                        or_shared!(scalar.check(frame.get(value)).ok());
                        scalar.store(object!(object).at(offset), frame.get(value));
                    }
                    Op::GetElement { result, array, index, stride, offset } => {
                        frame.set(result, *element!(array, index, stride, offset, false).cast());
                    }
                    Op::GetPacked { result, array, index } => {
                        frame.set(
                            result,
                            (*element!(array, index, 1, CELL_HEADER_BYTES, false)).into(),
                        );
                    }
                    Op::SetElement { array, index, value, stride, offset } => {
                        *element!(array, index, stride, offset, true).cast() = frame.get(value);
                    }
                    Op::SetPacked { array, index, value } => {
                        *element!(array, index, 1, CELL_HEADER_BYTES, true) =
                            frame.get(value) as u8;
                    }
                    Op::Length { result, source } => {
                        frame.set(result, length_of(frame.get(source)) as Slot)
                    }
                }
                op = op.add(1);
            }
        };
        *cursor = Cursor { frame, op };
        pause
    }

    #[inline(never)]
    unsafe fn return_any(&mut self, frame: Frame, entry: Frame, value: Register) {
        // SAFETY: `value` is the result, and the destination is slots of its type that own their
        // counts. The `ref` values go back first, since the result may be assigned over one.
        unsafe {
            hand_back(frame, entry);
            self.heap.assign(
                frame.header().destination,
                frame.at(value),
                &frame.function().outputs,
            );
            self.release_registers(frame);
        }
    }
}

/// Moves a frame's `ref` parameters back to its caller's registers, or to the entry's buffer.
unsafe fn hand_back(frame: Frame, entry: Frame) {
    let (function, inputs) = (frame.function(), frame.registers().0);
    // SAFETY: the entry's destination follows its inputs in the buffer. Any other frame was
    // called by the op that its caller is at, and delegates have no `ref` parameters.
    unsafe {
        if frame == entry {
            let buffer = frame.header().destination.sub(function.inputs.len());
            function.written.iter().for_each(|slot| *buffer.add(*slot) = *inputs.add(*slot));
        } else if let Some(caller) = frame.caller()
            && let Op::Call { site, .. } = *caller.header().op
        {
            site.take_back(function, caller.registers(), inputs);
        }
    }
}
