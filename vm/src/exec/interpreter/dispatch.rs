//! Threaded dispatch: each handler ends by calling the next op's.
//!
//! An optimiser turns those calls into jumps, but stable Rust does not promise it. So a chain of
//! handlers has an allowance, and returns when that is used up: in any build, the stack that it
//! takes is bounded.
#![expect(unsafe_code, reason = "slots are untagged, and the verifier is what says what they hold")]

use std::hint::cold_path;

use crate::exec::Machine;
use crate::exec::frame::Frame;
use crate::image::{Op, Operands};

/// Few enough that their frames fit into the stack's reserve even if no call becomes a jump.
const ALLOWANCE: u32 = if cfg!(optimised) { 256 } else { 4 };

pub(super) type Handler = unsafe fn(&mut Machine, Frame, *const Op, u32) -> Paused;

/// Where the interpreter is.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub frame: Frame,
    pub op: *const Op,
}

/// Why a chain of handlers has returned.
#[derive(Clone, Copy)]
pub(super) enum Pause {
    /// Its allowance is used up.
    Rest,
    /// The entry frame has returned.
    Finished,
    /// The op needs shared code.
    Shared,
    /// The op is a call that needs more than a new frame.
    Call,
    /// The op is a jump back that has overdrawn the fuel.
    OutOfFuel,
    /// The op has left a fault pending.
    Fault,
}

/// The frame's header has the op. Two words, so that a handler's call can become a jump.
pub(super) struct Paused(pub Frame, pub Pause);

/// What follows a step.
pub(super) enum Then {
    Next,
    Jump,
    Goto(Cursor),
    Pause(Pause),
}

/// One kind of op.
pub(super) trait Step {
    /// A step that cannot finish, because of a fault or a shared array, changes nothing and gives
    /// `None`. Its instruction is then run in shared code.
    ///
    /// # Safety
    /// The op must have been lowered for this step from a verified instruction of the frame's
    /// function. Then its registers exist and have the types that it takes them for, its offsets
    /// are those of its object's class or its array's elements, and its jump stays in the function.
    unsafe fn run(machine: &mut Machine, at: Cursor) -> Option<Then>;
}

impl Cursor {
    #[inline(always)]
    pub fn plus(self, ops: i32) -> Self {
        Self { op: self.op.wrapping_offset(ops as isize), ..self }
    }

    /// # Safety
    /// The cursor must be at an op.
    #[inline(always)]
    pub unsafe fn operands<'code>(self) -> &'code Operands {
        // SAFETY: the cursor is at an op, and code outlives every call.
        unsafe { &(*self.op).operands }
    }

    #[inline(always)]
    fn pause(self, reason: Pause) -> Paused {
        self.frame.set_op(self.op);
        Paused(self.frame, reason)
    }

    /// Runs ops until one needs more than its registers.
    ///
    /// # Safety
    /// The cursor must be at an op of its frame's function.
    #[inline(always)]
    pub unsafe fn dispatch(self, machine: &mut Machine) -> Paused {
        // SAFETY: the cursor is at an op of its frame's function.
        unsafe { self.go_on(machine, ALLOWANCE + 1) }
    }

    #[inline(always)]
    unsafe fn go_on(self, machine: &mut Machine, allowance: u32) -> Paused {
        let allowance = allowance.wrapping_sub(1);
        if allowance == 0 {
            cold_path();
            return self.pause(Pause::Rest);
        }
        // SAFETY: the cursor is at an op, since no function can run off its end. `lower` has given
        // that the address of the handler for its operands, or of `trap`. No other thread writes it.
        unsafe {
            std::mem::transmute::<usize, Handler>(*(*self.op).handler.as_ptr())(
                machine, self.frame, self.op, allowance,
            )
        }
    }

    #[inline(always)]
    unsafe fn follow(self, then: Option<Then>, machine: &mut Machine, allowance: u32) -> Paused {
        // SAFETY: `then` is what the step of the cursor's op gave, so it leads to an op.
        unsafe {
            match then {
                Some(Then::Next) => self.plus(1).go_on(machine, allowance),
                Some(Then::Jump) => self.plus(self.operands().offset).go_on(machine, allowance),
                Some(Then::Goto(next)) => next.go_on(machine, allowance),
                Some(Then::Pause(reason)) => self.pause(reason),
                None => {
                    cold_path();
                    self.pause(Pause::Shared)
                }
            }
        }
    }
}

/// The handler of one step.
pub(super) unsafe fn single<S: Step>(
    machine: &mut Machine,
    frame: Frame,
    op: *const Op,
    allowance: u32,
) -> Paused {
    let at = Cursor { frame, op };
    // SAFETY: the op was lowered for this step.
    unsafe { at.follow(S::run(machine, at), machine, allowance) }
}

/// The handler of an op and the one after it, with no dispatch between them. The second keeps a
/// handler of its own, for whatever jumps to it.
pub(super) unsafe fn pair<First: Step, Second: Step>(
    machine: &mut Machine,
    frame: Frame,
    op: *const Op,
    allowance: u32,
) -> Paused {
    let first = Cursor { frame, op };
    let second = Cursor { frame, op }.plus(1);
    // SAFETY: the ops were lowered for these steps, of which the first never jumps.
    unsafe {
        if First::run(machine, first).is_none() {
            cold_path();
            return first.pause(Pause::Shared);
        }
        second.follow(Second::run(machine, second), machine, allowance)
    }
}

/// The handler of any op at which a debugger wants a look. Afterwards the op runs, alone.
pub(super) unsafe fn trap(
    machine: &mut Machine,
    frame: Frame,
    op: *const Op,
    allowance: u32,
) -> Paused {
    match machine.spring_trap(Cursor { frame, op }) {
        // SAFETY: the handler is the one for this op's operands.
        Some(handler) => unsafe { handler(machine, frame, op, allowance) },
        None => Cursor { frame, op }.pause(Pause::Fault),
    }
}
