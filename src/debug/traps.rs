//! Telling the VM where to trap and what to interpret.
//!
//! Breakpoints and steps each say what they want in a [`Plan`]. Only the difference from the last plan is carried out.

use std::collections::{HashMap, HashSet};

use bpvm_model::types::FunctionId;

use super::program::Program;
use crate::Runtime;

#[derive(Default)]
pub struct Plan {
    traps: HashMap<FunctionId, Vec<usize>>,
    /// Whether everything is interpreted, and not just what has traps and what calls that.
    pub holds_all: bool,
}

impl Plan {
    pub fn trap(&mut self, function: FunctionId, positions: impl IntoIterator<Item = usize>) {
        for position in positions {
            self.traps.entry(function).or_default().push(position);
        }
    }

    /// Has it interpreted, although it may have no traps.
    pub fn hold(&mut self, function: FunctionId) {
        self.traps.entry(function).or_default();
    }

    pub fn trap_stops(&mut self, program: &Program, function: FunctionId) {
        self.trap(function, program.stops(function).iter().map(|stop| stop.position as usize));
    }

    pub fn trap_all_stops(&mut self, program: &Program) {
        for function in program.functions() {
            self.trap_stops(program, function);
        }
    }
}

/// What the VM has been told.
#[derive(Default)]
pub struct Traps {
    set: HashMap<FunctionId, Vec<usize>>,
    held: HashSet<FunctionId>,
}

impl Traps {
    pub fn carry_out(&mut self, runtime: &mut Runtime, program: &Program, mut plan: Plan) {
        for function in self.set.keys().filter(|it| !plan.traps.contains_key(it)) {
            runtime.set_traps(*function, &[]);
        }
        for (function, positions) in &mut plan.traps {
            positions.sort_unstable();
            if self.set.get(function) != Some(positions) {
                runtime.set_traps(*function, positions);
            }
        }
        let held = if plan.holds_all {
            program.functions().collect()
        } else {
            program.with_callers(plan.traps.keys().copied())
        };
        for function in held.symmetric_difference(&self.held) {
            runtime.set_held(*function, held.contains(function));
        }
        *self = Self { set: plan.traps, held };
    }

    /// Takes all away. The program may have changed since: a reload drops the old functions, and a load keeps them.
    pub fn clear(&mut self, runtime: &mut Runtime) {
        for function in runtime.image().script_functions().filter(|it| self.held.contains(&it.id)) {
            runtime.set_traps(function.id, &[]);
            runtime.set_held(function.id, false);
        }
        *self = Self::default();
    }
}
