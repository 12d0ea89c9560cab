//! Emits statements.
//!
//! Loops over containers and broadcasts are written out as ordinary loops. So the VM needs no
//! instruction for them, and the JIT can inline what they call.

use bpvm_model::FaultKind;
use bpvm_model::bytecode::{
    Comparison, Condition, ContainerOperation, Instruction, IntOperation, Label, Operand, Part,
    Place, PlaceRoot, Register, Step,
};
use bpvm_model::types::Type;

use super::Emitter;
use super::calls::changes_of;
use super::places::Purpose;
use super::scopes::{Exit, Loop};
use crate::ir::{
    Argument, Arm, Block, Changes, Clause, Expression, Kind, Link, LocalId, Statement,
};
use crate::source::Span;

pub(super) fn whole(register: Register) -> Place {
    Place { root: PlaceRoot::Register(register), steps: Box::default() }
}

impl Emitter<'_> {
    pub(super) fn block(&mut self, block: &Block) {
        self.scoped(|emitter| emitter.statements(block));
    }

    pub(super) fn statements(&mut self, block: &[(Statement, Span)]) {
        for (statement, span) in block {
            if self.budget.is_spent() {
                return;
            }
            self.at(*span);
            self.pay();
            self.with_stop(*span, |emitter| {
                emitter.with_temporaries(|emitter| emitter.statement(statement, *span))
            });
        }
    }

    fn statement(&mut self, statement: &Statement, span: Span) {
        match statement {
            Statement::Declare(local, value) => {
                self.declare(Some(*local), value);
                if self.is_silent_new(value) {
                    self.fresh_objects.insert(local.0);
                }
            }
            Statement::Assign { target, value } => self.assign(target, value),
            Statement::Update { target, link } => self.update(target, link),
            Statement::Append { target, text } => self.append(target, text),
            Statement::Evaluate(expression) => {
                let result = expression.has_value.then(|| self.temporary(&expression.ty));
                self.evaluate(expression, result);
            }
            Statement::AssertEqual(left, right) => self.assert_equal(left, right, span),
            Statement::Broadcast { target, arguments } => self.broadcast(target, arguments, span),
            Statement::Block(block) => self.block(block),
            Statement::If(arms, otherwise) => self.if_statement(arms, otherwise),
            Statement::While(arm) => self.scoped(|emitter| emitter.while_loop(arm, span)),
            Statement::ForRange { counter, first, end, includes_end, body } => {
                self.scoped(|emitter| {
                    let counter = emitter.declare(Some(*counter), first);
                    let end = emitter.declare(None, end);
                    emitter.count(counter, end, *includes_end, |emitter, exit| {
                        emitter.loop_body(body, exit, span, |_| {})
                    });
                })
            }
            Statement::ForEach { position, item, container, body } => {
                self.scoped(|emitter| emitter.for_in(*position, *item, container, body, span));
            }
            Statement::Switch { subject, cases, otherwise } => {
                self.scoped(|emitter| emitter.switch(subject, cases, otherwise))
            }
            Statement::Select(arms) => self.scoped(|emitter| emitter.select_statement(arms, span)),
            Statement::Defer(block) => self.defer(block.clone()),
            Statement::Alias(local, value) => match self.register_of(value) {
                Some(register) => self.locals[local.0] = register,
                None => _ = self.declare(Some(*local), value),
            },
            Statement::Try { body, caught, handler } => self.try_statement(body, *caught, handler),
            Statement::Fail(kind, message) => {
                let message = self.value(message, false);
                self.at(span);
                self.emit(Instruction::Fail { kind: *kind, message });
            }
            Statement::Return(value) => self.return_statement(value.as_ref(), span),
            Statement::Break => self.leave(Exit::Break),
            Statement::Continue => self.leave(Exit::Continue),
        }
    }

    /// Evaluates into a register that lasts until the scope ends.
    pub(super) fn declare(&mut self, local: Option<LocalId>, value: &Expression) -> Register {
        let register = self.allocate(&value.ty);
        self.into(value, register);
        self.adopt(local, register, &value.ty);
        register
    }

    /// An int that starts at zero and lasts until the scope ends.
    fn counter(&mut self, local: Option<LocalId>) -> Register {
        let result = self.allocate(&Type::Int);
        self.emit(Instruction::Clear { result });
        self.adopt(local, result, &Type::Int);
        result
    }

    fn assign(&mut self, target: &Expression, value: &Expression) {
        // These write their result last, and only if nothing has faulted.
        let writes_last = !matches!(
            value.kind,
            Kind::Struct(_)
                | Kind::Conditional(..)
                | Kind::Logical(..)
                | Kind::New(..)
                | Kind::Not(_)
                | Kind::Convert(..)
                | Kind::Guarded(_)
                | Kind::Inlined(_)
        );
        if let Some(register) = self.register_of(target).filter(|_| writes_last) {
            return self.into(value, register);
        }
        let place = self.prepare(target, value.changes, Purpose::Change);
        let value = self.value(value, false);
        self.store(&place, value);
    }

    fn update(&mut self, target: &Expression, link: &Link) {
        let changes = Changes::of(&link.right);
        if let Some(register) = self.register_of(target).filter(|_| !changes.locals) {
            return self.apply(link, register, &target.ty, register);
        }
        let place = self.prepare(target, changes, Purpose::Change);
        let value = self.temporary(&target.ty);
        self.load(&place, value);
        self.apply(link, value, &target.ty, value);
        if changes.locals || changes.objects {
            self.store(&place, value);
        } else {
            self.store_after_load(&place, value);
        }
    }

    fn append(&mut self, target: &Expression, text: &Expression) {
        let place = self.prepare(target, text.changes, Purpose::Change);
        let may_be_changed = if matches!(target.root().kind, Kind::Local(_)) {
            text.changes.locals
        } else {
            text.changes.objects
        };
        let text = if may_be_changed {
            // The old value is read first. Putting it back and letting go of it keeps the string
            // unshared, so that this is still no copy.
            let old = self.temporary(&Type::String);
            let added = self.temporary(&Type::String);
            self.load(&place, old);
            self.into(text, added);
            self.store(&place, old);
            self.clear(old, &Type::String);
            added
        } else {
            self.value(text, false)
        };
        self.operate(ContainerOperation::AppendText, &place, vec![text], None);
    }

    fn assert_equal(&mut self, left: &Expression, right: &Expression, span: Span) {
        let first = self.value(left, right.changes.locals);
        let second = self.value(right, false);
        let ty = &left.ty;
        let passed = self.label();
        let message = self.temporary(&Type::String);
        self.at(span);
        let (condition, expected) = self.relate(Comparison::Equal, first, second, ty);
        self.emit(Instruction::Branch { condition, expected, target: passed });
        let quote = if matches!(ty, Type::String | Type::Name) { "\"" } else { "" };
        let parts = [
            Part::Text(quote.into()),
            Part::Value(first, ty.clone()),
            Part::Text(format!("{quote} is not equal to {quote}").into()),
            Part::Value(second, ty.clone()),
            Part::Text(quote.into()),
        ];
        self.emit(Instruction::Format { result: message, parts: parts.into() });
        self.emit(Instruction::Fail { kind: FaultKind::AssertFailed, message });
        self.bind(passed);
    }

    /// A loop over the listeners as they are now, in which each one's fault is reported.
    fn broadcast(&mut self, target: &Expression, arguments: &[Argument], span: Span) {
        let place = self.prepare(target, changes_of(arguments), Purpose::Change);
        let arguments = self.plain_arguments(arguments);
        let Type::Array(listener_type) = &target.ty else { return };
        let listeners = self.temporary(&target.ty);
        let delegate = self.temporary(listener_type);
        let index = self.temporary(&Type::Int);
        let count = self.temporary(&Type::Int);
        self.load(&place, listeners);
        self.at(span);
        self.emit(Instruction::Clear { result: index });
        self.emit(Instruction::Length { result: count, place: whole(listeners) });
        let has_dead_listener = self.temporary(&Type::Bool);
        let done = self.label();
        self.emit(Instruction::Clear { result: has_dead_listener });
        self.count(index, count, false, |emitter, _| {
            let [hears, next] = [emitter.label(), emitter.label()];
            emitter.ask(ContainerOperation::Listener, listeners, index, delegate);
            let condition = Condition::Set(delegate);
            emitter.emit(Instruction::Branch { condition, expected: true, target: hears });
            emitter.emit(Instruction::Test {
                result: has_dead_listener,
                condition,
                expected: false,
            });
            emitter.emit(Instruction::Jump { target: next });
            emitter.bind(hears);
            emitter.emit_reporting(Instruction::Invoke {
                delegate,
                arguments: arguments.into(),
                result: None,
            });
            emitter.bind(next);
        });
        // Otherwise each later broadcast would pay for them.
        self.emit(Instruction::Branch {
            condition: Condition::Set(has_dead_listener),
            expected: false,
            target: done,
        });
        self.clear(listeners, &target.ty);
        self.operate(ContainerOperation::RemoveDeadListeners, &place, Vec::new(), None);
        self.bind(done);
    }

    fn ask(
        &mut self,
        operation: ContainerOperation,
        container: Register,
        argument: Register,
        result: Register,
    ) {
        self.emit(Instruction::Container {
            operation,
            place: whole(container),
            arguments: [argument].into(),
            result: Some(result),
        });
    }

    fn if_statement(&mut self, arms: &[Arm], otherwise: &Block) {
        let end = self.label();
        for (index, arm) in arms.iter().enumerate() {
            let next = self.label();
            let outside = self.cleanups.len();
            self.scoped(|emitter| {
                match arm.clauses.first().filter(|_| index > 0) {
                    Some(Clause::Test(first) | Clause::Declare(_, first)) => {
                        emitter.with_stop(first.span, |it| it.clauses(&arm.clauses, next))
                    }
                    _ => emitter.clauses(&arm.clauses, next),
                }
                emitter.block(&arm.body);
                if index + 1 < arms.len() || !otherwise.is_empty() {
                    emitter.clear_down_to(outside);
                    emitter.emit(Instruction::Jump { target: end });
                }
                emitter.bind(next);
            });
        }
        self.block(otherwise);
        self.bind(end);
    }

    fn while_loop(&mut self, Arm { clauses, body }: &Arm, span: Span) {
        let top = self.label_here();
        self.stop_at_test(span);
        let end = self.label();
        self.clauses(clauses, end);
        self.loop_body(body, end, span, |_| {});
        self.emit(Instruction::Loop { target: top });
        self.bind(end);
    }

    /// One pass: `declare` gives the pass its variables. Ends where `continue` goes on.
    fn loop_body(
        &mut self,
        body: &Block,
        on_break: Label,
        span: Span,
        declare: impl FnOnce(&mut Self),
    ) {
        let on_continue = self.label();
        self.loops.push(Loop { outside: self.cleanups.len(), on_break, on_continue });
        self.at(span);
        self.scoped(|emitter| {
            declare(emitter);
            emitter.statements(body);
        });
        self.loops.pop();
        self.bind(on_continue);
        self.stop_between_passes(span);
        self.at(span);
        self.pay();
    }

    /// Runs `pass` with the counter from its value up to `end`, which this may change.
    fn count(
        &mut self,
        counter: Register,
        end: Register,
        includes_end: bool,
        pass: impl FnOnce(&mut Self, Label),
    ) {
        let exit = self.label();
        let comparison = if includes_end { Comparison::LessOrEqual } else { Comparison::Less };
        let condition = Condition::Int(comparison, counter, Operand::Register(end));
        self.emit(Instruction::Branch { condition, expected: false, target: exit });
        if !includes_end {
            self.add(end, -1);
        }
        let top = self.label_here();
        pass(self, exit);
        self.emit(Instruction::Next { counter, last: end, target: top });
        self.bind(exit);
    }

    fn add(&mut self, register: Register, amount: i64) {
        self.emit(Instruction::Int {
            operation: IntOperation::Add,
            result: register,
            left: register,
            right: Operand::Constant(amount),
        });
    }

    /// Gives a local its register, which `fill` gives its value.
    pub(super) fn pass_variable(&mut self, local: LocalId, fill: impl FnOnce(&mut Self, Register)) {
        let ty = &self.body.locals[local.0].ty;
        let register = self.allocate(ty);
        self.weigh(ty);
        fill(self, register);
        self.adopt(Some(local), register, ty);
    }

    fn for_in(
        &mut self,
        position: Option<LocalId>,
        item: LocalId,
        container: &Expression,
        body: &Block,
        span: Span,
    ) {
        // The loop's own count is what keeps the container as it was.
        let walked = match container.kind {
            Kind::Local(local) if self.body.locals[local.0].is_fixed => self.locals[local.0],
            _ => self.declare(None, container),
        };
        self.at(span);
        if let Type::Array(_) = container.ty {
            let index = self.counter(position);
            let length = self.counter(None);
            self.emit(Instruction::Length { result: length, place: whole(walked) });
            let place =
                Place { root: PlaceRoot::Register(walked), steps: [Step::Index(index)].into() };
            return self.count(index, length, false, |emitter, exit| {
                emitter.loop_body(body, exit, span, |emitter| {
                    emitter.pass_variable(item, |emitter, result| {
                        emitter.emit(Instruction::Load { result, place })
                    });
                });
            });
        }
        let (key, index) =
            if let Type::Map(_) = container.ty { (position, None) } else { (Some(item), position) };
        let cursor = self.counter(None);
        let index = index.map(|index| self.counter(Some(index)));
        let top = self.label_here();
        let exit = self.label();
        self.ask(ContainerOperation::NextEntry, walked, cursor, cursor);
        let condition = Condition::Int(Comparison::Less, cursor, Operand::Constant(0));
        self.emit(Instruction::Branch { condition, expected: true, target: exit });
        self.loop_body(body, exit, span, |emitter| {
            let value = Some(item).filter(|item| Some(*item) != key);
            for (local, operation) in
                [(key, ContainerOperation::KeyAt), (value, ContainerOperation::ValueAt)]
            {
                if let Some(local) = local {
                    emitter.pass_variable(local, |it, result| {
                        it.ask(operation, walked, cursor, result)
                    });
                }
            }
        });
        for register in [cursor].into_iter().chain(index) {
            self.add(register, 1);
        }
        self.emit(Instruction::Loop { target: top });
        self.bind(exit);
    }

    fn switch(
        &mut self,
        subject: &Expression,
        cases: &[(Vec<Expression>, Block)],
        otherwise: &Block,
    ) {
        let register = self.register_of(subject).unwrap_or_else(|| self.declare(None, subject));
        let labels: Vec<_> = cases.iter().map(|_| self.label()).collect();
        let end = self.label();
        for ((values, _), target) in cases.iter().zip(&labels) {
            for value in values {
                let (condition, expected) = self.with_temporaries(|emitter| {
                    emitter.compare_with(Comparison::Equal, register, value)
                });
                self.emit(Instruction::Branch { condition, expected, target: *target });
            }
        }
        self.block(otherwise);
        for ((_, body), label) in cases.iter().zip(labels) {
            self.emit(Instruction::Jump { target: end });
            self.bind(label);
            self.block(body);
        }
        self.bind(end);
    }

    fn return_statement(&mut self, value: Option<&Expression>, span: Span) {
        if let Some(inlined) = self.inlined.last().copied() {
            if let Some(value) = value {
                self.evaluate(value, inlined.result);
            }
            return self.leave(Exit::Inlined);
        }
        match value {
            Some(value) if self.deferred_count == 0 => {
                let value = Some(self.value(value, false));
                self.at(span);
                self.return_with(value);
            }
            _ => {
                if let Some(value) = value {
                    let result = self.result.unwrap_or_else(|| self.allocate(&value.ty));
                    self.result = Some(result);
                    self.into(value, result);
                }
                self.leave(Exit::Return);
            }
        }
    }
}
