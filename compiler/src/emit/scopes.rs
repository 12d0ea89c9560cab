//! Leaving scopes: clearing locals, and running `defer` blocks.
//!
//! A deferred block is emitted once, where its scope ends. Every way out sets a selector and
//! jumps there, and goes on its way afterwards; so nested `defer`s do not multiply the code.

use std::rc::Rc;
use std::sync::Arc;

use bpvm_model::Value;
use bpvm_model::bytecode::{
    Alias, Comparison, Condition, Instruction, Label, Local, Operand, Register,
};
use bpvm_model::types::Type;

use super::Emitter;
use crate::ir::{Block, LocalId};

/// A way of leaving a scope. Its number is what a selector holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    End,
    Fault,
    Return,
    Break,
    Continue,
    /// A `return` from the block of a lambda that stands in the place of its call.
    Inlined,
}

pub(super) enum Cleanup {
    /// A local, or with no id a value that a statement holds; `start` is where its scope begins.
    Local {
        id: Option<LocalId>,
        register: Register,
        ty: Type,
        start: u32,
    },
    Defer(Deferred),
}

pub(super) struct Deferred {
    block: Rc<Block>,
    selector: Register,
    entry: Label,
    on_fault: Label,
    outer_handler: Option<Label>,
    /// The ways out that lead to it.
    exits: Vec<Exit>,
}

/// The block of a lambda that is being emitted in the place of its call.
#[derive(Clone, Copy)]
pub(super) struct Inlined {
    /// How many cleanups lie outside it.
    pub outside: usize,
    pub result: Option<Register>,
    pub end: Label,
}

pub(super) struct Loop {
    /// How many cleanups lie outside the loop's body.
    pub outside: usize,
    pub on_break: Label,
    pub on_continue: Label,
}

impl Emitter<'_> {
    /// Puts a register that has just got its value into the current scope.
    pub(super) fn adopt(&mut self, id: Option<LocalId>, register: Register, ty: &Type) {
        if let Some(id) = id {
            self.locals[id.0] = register;
        }
        self.cleanups.push(Cleanup::Local { id, register, ty: ty.clone(), start: self.here() });
    }

    /// The locals that are in scope.
    pub(super) fn named_locals(&self) -> impl Iterator<Item = (Register, &Type)> {
        self.cleanups.iter().filter_map(|cleanup| match cleanup {
            Cleanup::Local { id: Some(id), register, ty, .. }
                if is_declared_name(&self.body.locals[id.0].name) =>
            {
                Some((*register, ty))
            }
            _ => None,
        })
    }

    pub(super) fn scoped(&mut self, emit: impl FnOnce(&mut Self)) {
        let outside = self.cleanups.len();
        bpvm_model::with_stack(|| emit(self));
        self.close_scope(outside);
    }

    pub(super) fn close_scope(&mut self, outside: usize) {
        while self.cleanups.len() > outside {
            match self.cleanups.pop() {
                Some(Cleanup::Local { id, register, ty, start }) => {
                    if let Some(key) = id.map(|id| &self.body.locals[id.0])
                        && let Some((name, container)) = key.alias.clone()
                    {
                        let key_name = if is_declared_name(&key.name) {
                            key.name.clone()
                        } else {
                            Default::default()
                        };
                        self.code.aliases.push(Alias {
                            name,
                            container,
                            key: Local {
                                name: key_name,
                                ty: ty.clone(),
                                register,
                                scope: start..self.here(),
                            },
                        });
                    }
                    if let Some(name) = id
                        .map(|id| self.body.locals[id.0].name.clone())
                        .filter(|name| is_declared_name(name))
                    {
                        if id.is_some_and(|id| self.fresh_objects.remove(&id.0)) {
                            self.may_not_escape.push(self.code.locals.len());
                        }
                        self.code.locals.push(Local {
                            name,
                            ty: ty.clone(),
                            register,
                            scope: start..self.here(),
                        });
                    }
                    self.release(register, ty);
                }
                Some(Cleanup::Defer(deferred)) => self.run_deferred(deferred),
                None => {}
            }
        }
    }

    pub(super) fn defer(&mut self, block: Rc<Block>) {
        let selector = self.allocate(&Type::Int);
        let entry = self.label();
        let on_fault = self.label();
        let outer_handler = self.handler.replace(on_fault);
        self.cleanups.push(Cleanup::Defer(Deferred {
            block,
            selector,
            entry,
            on_fault,
            outer_handler,
            exits: Vec::new(),
        }));
        self.deferred_count += 1;
    }

    /// Clears the locals from the innermost down to `outside`, on a way that leaves them.
    pub(super) fn clear_down_to(&mut self, outside: usize) {
        self.budget.spend(self.cleanups.len().saturating_sub(outside) / 64);
        for index in (outside..self.cleanups.len()).rev() {
            if let Cleanup::Local { register, ty, .. } = &self.cleanups[index] {
                self.clear(*register, &ty.clone());
            }
        }
    }

    /// Goes out by `return`, `break` or `continue`, through the innermost `defer` on the way.
    pub(super) fn leave(&mut self, exit: Exit) {
        let way_out = match exit {
            Exit::Break => self.loops.last().map(|it| (it.outside, it.on_break)),
            Exit::Continue => self.loops.last().map(|it| (it.outside, it.on_continue)),
            Exit::Inlined => self.inlined.last().map(|it| (it.outside, it.end)),
            _ => None,
        };
        let outside = way_out.map_or(0, |(outside, _)| outside);
        let target = way_out.map(|(_, target)| target);
        let is_deferred = |cleanup: &Cleanup| matches!(cleanup, Cleanup::Defer(_));
        let deferred = (self.deferred_count > 0)
            .then(|| self.cleanups[outside..].iter().rposition(is_deferred))
            .flatten();
        match (deferred, target) {
            (Some(index), _) => {
                self.clear_down_to(outside + index);
                self.enter_deferred(outside + index, exit);
            }
            (None, Some(target)) => {
                self.clear_down_to(outside);
                self.emit(Instruction::Jump { target });
            }
            (None, None) => self.return_with(self.result),
        }
    }

    fn enter_deferred(&mut self, index: usize, exit: Exit) {
        let Cleanup::Defer(deferred) = &mut self.cleanups[index] else { return };
        if self.is_reachable && !deferred.exits.contains(&exit) {
            deferred.exits.push(exit);
        }
        let selector = deferred.selector;
        let entry = deferred.entry;
        self.select(selector, exit, entry);
    }

    fn select(&mut self, selector: Register, exit: Exit, entry: Label) {
        self.emit(Instruction::Constant {
            result: selector,
            value: Arc::new(Value::Int(exit as i64)),
        });
        self.emit(Instruction::Jump { target: entry });
    }

    /// Emits what `then` does, for when the selector holds `exit`.
    fn when_selected(&mut self, selector: Register, exit: Exit, then: impl FnOnce(&mut Self)) {
        let target = self.label();
        let condition = Condition::Int(Comparison::Equal, selector, Operand::Constant(exit as i64));
        self.emit(Instruction::Branch { condition, expected: false, target });
        then(self);
        self.bind(target);
    }

    fn run_deferred(
        &mut self,
        Deferred { block, selector, entry, on_fault, outer_handler, exits }: Deferred,
    ) {
        let can_end = self.is_reachable;
        let on_second_fault = self.label();
        let after = self.label();
        self.deferred_count -= 1;
        self.handler = outer_handler;
        self.select(selector, Exit::End, entry);
        self.bind(on_fault);
        self.select(selector, Exit::Fault, entry);

        self.bind(entry);
        self.handler = Some(on_second_fault);
        self.block(&block);
        self.handler = outer_handler;
        if can_end {
            self.when_selected(selector, Exit::End, |emitter| {
                emitter.emit(Instruction::Jump { target: after })
            });
        }
        for exit in exits {
            self.when_selected(selector, exit, |emitter| emitter.leave(exit));
        }
        self.emit(Instruction::Rethrow {});

        // If the block faults while another fault is on its way out, the first one goes on.
        self.bind(on_second_fault);
        self.when_selected(selector, Exit::Fault, |emitter| emitter.emit(Instruction::Report {}));
        self.emit(Instruction::Rethrow {});
        self.bind(after);
        self.release(selector, Type::Int);
    }
}

/// The locals that lowering adds have no name, or one that no script could declare.
fn is_declared_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(unicode_ident::is_xid_continue)
}
