//! Emits the clauses of conditions, and the expressions that hold statements.
//!
//! `if let`, `?.` and `??` are all a row of declarations and tests with one way out. So an optional that is
//! only tested never has to be put into registers.

use bpvm_model::bytecode::{Instruction, Label, Register};

use super::Emitter;
use super::scopes::Inlined;
use crate::ir::{Block, Clause, Guarded, Statement};

impl Emitter<'_> {
    /// Goes on if all tests pass, and otherwise jumps.
    pub(super) fn clauses(&mut self, clauses: &[Clause], otherwise: Label) {
        for clause in clauses {
            match clause {
                Clause::Declare(local, value) => _ = self.declare(Some(*local), value),
                Clause::Run(block) => self.statements(block),
                Clause::Test(condition) => self.branch(condition, false, otherwise),
            }
        }
    }

    pub(super) fn guarded(&mut self, guarded: &Guarded, result: Option<Register>) {
        let [otherwise, end] = [self.label(), self.label()];
        let outside = self.cleanups.len();
        self.scoped(|emitter| {
            emitter.clauses(&guarded.clauses, otherwise);
            emitter.evaluate(&guarded.value, result);
            if guarded.otherwise.is_some() {
                emitter.clear_down_to(outside);
                emitter.emit(Instruction::Jump { target: end });
            }
            emitter.bind(otherwise);
        });
        if let Some(value) = &guarded.otherwise {
            self.evaluate(value, result);
        }
        self.bind(end);
    }

    pub(super) fn inlined_block(&mut self, block: &Block, result: Option<Register>) {
        let end = self.label();
        self.inlined.push(Inlined { outside: self.cleanups.len(), result, end });
        match block.split_last() {
            // The last `return` needs no jump.
            Some(((Statement::Return(Some(value)), span), before)) => self.scoped(|emitter| {
                emitter.statements(before);
                emitter.at(*span);
                emitter.evaluate(value, result);
            }),
            _ => self.block(block),
        }
        self.inlined.pop();
        self.bind(end);
    }
}
