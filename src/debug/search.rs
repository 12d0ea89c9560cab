//! Looking, in a replay, for the last point of some kind before the present.
//!
//! A replay only goes forward. So each point that would do replaces the one before it, and the last one left is the answer.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use bpvm_model::bytecode::Instruction;
use bpvm_model::types::FunctionId;
use bpvm_vm::debugging::{CallId, CallInfo};

use super::evaluate::{Copied, locals};
use super::halt::Cause;
use super::history::Point;
use super::program::Program;
use super::stepping::STEP;
use super::transcript::Printed;
use super::traps::Plan;
use crate::Runtime;

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// A statement that is not in a deeper call than this.
    Statement { depth: i64 },
    /// A statement of one call that waits. It is known by its place in the table of waits, since a replay gives it another id.
    OwnStatement { function: FunctionId, place: u32 },
    /// Whatever would stop the game if it ran forward.
    Breakpoint,
}

impl Wanted {
    /// What one step back from a call, or from between frames, leads to.
    pub fn before(runtime: &Runtime, call: Option<CallInfo>) -> Self {
        match call {
            Some(CallInfo { function, last_wait: Some(wait), .. })
                if let Some(place) = wait.place() =>
            {
                Self::OwnStatement { function, place }
            }
            _ => Self::Statement { depth: runtime.progress().depth },
        }
    }
}

/// The point that a search sets out from, with what a replay has to arrive at there.
#[derive(Clone)]
pub struct Present {
    pub point: Point,
    pub cause: Cause,
    pub printed: Printed,
    /// How many of the innermost calls `locals` is a hash of.
    pub calls: usize,
    pub locals: u64,
}

/// A hash of the locals of the innermost calls. The state's own hash has none of them, since it is taken after they have unwound.
pub fn hash_locals(runtime: &mut Runtime, program: &Program, calls: usize) -> u64 {
    let mut hasher = DefaultHasher::new();
    for call in runtime.running_calls().take(calls).collect::<Vec<_>>() {
        for (index, local) in locals(program, &call) {
            let copy =
                runtime.read_local(call.id, index).map(|value| Copied::new(&local.ty, value));
            copy.ok().map(|copy| copy.typed(program).text(runtime, usize::MAX)).hash(&mut hasher);
        }
    }
    hasher.finish()
}

pub struct Search {
    pub wanted: Wanted,
    pub present: Present,
    pub found: Option<(Point, Cause)>,
    /// Whether the replay has come to the present, and found it as it was.
    pub has_matched: bool,
    /// The last statement of each call of the wanted function that has not waited yet.
    of_fresh_calls: HashMap<CallId, Point>,
}

impl Search {
    pub fn new(wanted: Wanted, present: Present) -> Self {
        Self { wanted, present, found: None, has_matched: false, of_fresh_calls: HashMap::new() }
    }

    pub fn plan(&self, program: &Program, plan: &mut Plan) {
        match self.wanted {
            Wanted::Statement { .. } => plan.trap_all_stops(program),
            Wanted::OwnStatement { function, .. } => {
                plan.trap_stops(program, function);
                plan.trap(
                    function,
                    program.positions(function, |it| matches!(it, Instruction::Return { .. })),
                );
            }
            Wanted::Breakpoint => {}
        }
    }

    /// Considers a trap for a step back.
    pub fn at_trap(&mut self, runtime: &Runtime, program: &Program, here: &CallInfo, point: Point) {
        let is_stop = program.stop_at(here.function, here.position).is_some();
        let found = match self.wanted {
            Wanted::Statement { depth }
                if is_stop
                    && (runtime.progress().depth <= depth
                        || runtime.running_calls().nth(1).is_none()) =>
            {
                Some(point)
            }
            Wanted::OwnStatement { function, place } if function == here.function => {
                match here.last_wait {
                    Some(wait) => Some(point).filter(|_| is_stop && wait.place() == Some(place)),
                    None => {
                        if is_stop {
                            self.of_fresh_calls.insert(here.id, point);
                        }
                        let is_return = matches!(
                            program.instruction(function, here.position),
                            Some(Instruction::Return { .. })
                        );
                        let becomes_wanted = is_return
                            && runtime.coming_wait().and_then(CallId::place) == Some(place);
                        self.of_fresh_calls.get(&here.id).copied().filter(|_| becomes_wanted)
                    }
                }
            }
            _ => None,
        };
        if let Some(point) = found {
            self.found = Some((point, Cause::new(STEP)));
        }
    }
}
