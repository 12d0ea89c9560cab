//! Stepping forward: in, over and out.
//!
//! A step follows one call. When that waits, the step follows its wait, and so ends where the same call goes on, however many others run the same lines meanwhile.

use bpvm_model::bytecode::Instruction;
use bpvm_model::types::FunctionId;
use bpvm_vm::debugging::{CallId, CallInfo};

use super::program::Program;
use super::traps::Plan;
use crate::Runtime;

#[derive(Clone, Copy, PartialEq)]
pub enum Stride {
    In,
    Over,
    Out,
    /// A step out that has got as far as the caller, and ends at this position in it.
    BackAt(usize),
}

/// Where the game is to stop next, apart from breakpoints.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Goal {
    #[default]
    Nowhere,
    /// At the next statement that runs.
    Anywhere {
        reason: &'static str,
    },
    Step {
        call: CallId,
        function: FunctionId,
        stride: Stride,
    },
}

pub const STEP: &str = "step";
pub const PAUSE: &str = "pause";
pub const ENTRY: &str = "entry";

impl Goal {
    /// A step from a call, or from between two frames.
    pub fn step(from: Option<CallInfo>, stride: Stride) -> Self {
        from.filter(|call| call.is_interpreted).map_or(Self::Anywhere { reason: STEP }, |call| {
            Self::Step { call: call.id, function: call.function, stride }
        })
    }

    pub fn plan(self, program: &Program, plan: &mut Plan) {
        match self {
            Self::Nowhere => {}
            Self::Anywhere { .. } => plan.trap_all_stops(program),
            Self::Step { call, function, stride } => {
                match (stride, call) {
                    (Stride::In, CallId::Running(_)) => plan.trap_all_stops(program),
                    (Stride::BackAt(position), _) => plan.trap(function, [position]),
                    _ => {}
                }
                plan.trap_stops(program, function);
                plan.trap(
                    function,
                    program.positions(function, |it| {
                        matches!(it, Instruction::Return { .. } | Instruction::Finish {})
                    }),
                );
            }
        }
    }

    /// Follows the innermost call, which is at a trap. Gives the reason to stop, if the goal has been reached.
    pub fn at_trap(
        &mut self,
        runtime: &Runtime,
        program: &Program,
        here: &CallInfo,
    ) -> Option<&'static str> {
        let is_stop = program.stop_at(here.function, here.position).is_some();
        let (call, function, stride) = match *self {
            Self::Nowhere => return None,
            Self::Anywhere { reason } => return is_stop.then_some(reason),
            Self::Step { call, function, stride } => (call, function, stride),
        };
        if !is_same(call, here) {
            return (is_stop && stride == Stride::In && matches!(call, CallId::Running(_)))
                .then_some(STEP);
        }
        if is_stop && stride != Stride::Out || stride == Stride::BackAt(here.position) {
            return Some(STEP);
        }
        match program.instruction(function, here.position) {
            Some(Instruction::Return { .. }) if let Some(call) = runtime.coming_wait() => {
                *self = Self::Step { call, function, stride }
            }
            Some(Instruction::Return { .. } | Instruction::Finish {}) => self.leave(runtime, here),
            _ => {}
        }
        None
    }

    /// If the innermost call is the step's, and is ending, goes on to whatever awaits it or has called it.
    pub fn leave(&mut self, runtime: &Runtime, here: &CallInfo) {
        let Self::Step { call, stride, .. } = *self else { return };
        if !is_same(call, here) {
            return;
        }
        let awaiter = here.last_wait.and_then(|wait| runtime.awaiter_of(wait));
        let caller = runtime.running_calls().nth(1);
        let stride = match (stride, awaiter, caller) {
            (Stride::Out, None, Some(caller)) => Stride::BackAt(caller.position + 1),
            (Stride::In, ..) => Stride::In,
            _ => Stride::Over,
        };
        *self = Self::step(awaiter.or(caller), stride);
    }

    /// A call can be cancelled while it waits, and so never be seen again.
    pub fn between_frames(&mut self, runtime: &Runtime) {
        if matches!(*self, Self::Step { call, .. } if runtime.waiting_call(call).is_none()) {
            *self = Self::Anywhere { reason: STEP };
        }
    }
}

fn is_same(call: CallId, here: &CallInfo) -> bool {
    here.id == call || here.last_wait == Some(call)
}
