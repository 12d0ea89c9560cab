//! Starting waits, and the two ends of each: where the function returns, and where it comes back.
//!
//! A function that waits is an ordinary function that returns early and is called again, so neither
//! tier needs coroutines.

use bpvm_model::Name;
use bpvm_model::bytecode::{Comparison, Condition, Instruction, Label, Operand, Register};
use bpvm_model::types::Type;

use super::Emitter;
use super::resumption::WaitSite;
use crate::ir::{Awaited, Expression, Kind, SelectArm};
use crate::source::Span;

fn compared(comparison: Comparison, register: Register, number: i64) -> Condition {
    Condition::Int(comparison, register, Operand::Constant(number))
}

impl Emitter<'_> {
    /// Gives every register of a value zero, so that it has a value on each way through a wait.
    pub(super) fn zero(&mut self, first: Register, ty: &Type) {
        for slot in 0..self.registry.width(ty) {
            self.emit(Instruction::Clear { result: first.plus(slot) });
        }
    }

    /// A call that finishes at once leaves its value in `result`.
    fn begin_wait(&mut self, awaited: &Awaited, result: Option<Register>, span: Span) {
        self.with_temporaries(|emitter| {
            let instruction = match awaited {
                Awaited::Call(call) => return emitter.latent_call(call, result, span),
                Awaited::Task(task) => Instruction::Join { task: emitter.value(task, false) },
                &Awaited::Dispatcher(ref object, dispatcher) => {
                    Instruction::Listen { object: emitter.value(object, false), dispatcher }
                }
            };
            emitter.at(span);
            emitter.emit(instruction);
        });
    }

    fn latent_call(&mut self, call: &Expression, result: Option<Register>, span: Span) {
        let &Kind::Call(function, dispatch, ref arguments) = &call.kind else {
            return self.invoke_latent(call, result, None);
        };
        let arguments = self.plain_arguments(arguments);
        let [calling, done] = [self.label(), self.label()];
        self.at(span);
        if self.registry[function].owner.is_some() {
            // On `none` the call is made too, for its fault.
            let object = arguments[0];
            for (condition, expected) in
                [(Condition::Valid(object), true), (Condition::Set(object), false)]
            {
                self.emit(Instruction::Branch { condition, expected, target: calling });
            }
            self.emit(Instruction::Orphan { object, function });
            self.emit(Instruction::Jump { target: done });
        }
        self.bind(calling);
        self.emit(Instruction::Call { function, dispatch, arguments: arguments.into(), result });
        self.bind(done);
    }

    /// Waits for what has just been started, and gives the register with the arm that finished.
    /// `results` get their values after the wait, and so are not kept through it.
    fn wait(&mut self, arms: Vec<Span>, awaited: Name, results: &[(Register, &Type)]) -> Register {
        let result = self.temporary(&Type::Int);
        let [over, resumed] = [self.label(), self.label()];
        let Some(task) = self.task.filter(|_| self.is_reachable) else { return result };
        let registers = |(first, ty): (Register, &Type)| {
            (0..self.registry.width(ty)).map(move |slot| first.plus(slot))
        };
        let suspend = self.here() as usize;
        let named = self.named_locals().flat_map(registers).collect();
        let results = results.iter().copied().flat_map(registers).collect();
        self.budget.spend(self.allocated.len() / 8);
        let held = if self.budget.is_spent() { Vec::new() } else { self.held_values() };

        self.emit(Instruction::Suspend { result, task, saved: Box::default() });
        let condition = compared(Comparison::Less, result, 0);
        self.emit(Instruction::Branch { condition, expected: false, target: over });
        // The caller is told that it waits, and does not look at this value.
        self.with_temporaries(|emitter| {
            let value = emitter.body.result.as_ref().map(|ty| {
                let value = emitter.temporary(ty);
                emitter.zero(value, ty);
                value
            });
            emitter.emit(Instruction::Return { value });
        });

        self.bind(resumed);
        self.is_reachable = true;
        let restore = self.here() as usize;
        self.waits.push(WaitSite {
            suspend,
            restore,
            resumed,
            named,
            results,
            span: arms[0],
            arms,
            awaited,
            held,
        });
        self.emit(Instruction::Restore { result, task, saved: Box::default() });
        self.weigh_resumption();
        self.bind(over);
        result
    }

    pub(super) fn await_expression(
        &mut self,
        awaited: &Awaited,
        whole: &Expression,
        result: Option<Register>,
    ) {
        // Not straight into the result, which a `defer` may read if the wait is cancelled.
        let ty = &whole.ty;
        let value = result.map(|_| self.temporary(&whole.ty));
        if let Some(value) = value {
            self.zero(value, ty);
        }
        self.begin_wait(awaited, value, whole.span);
        self.wait(
            vec![whole.span],
            self.awaited_name(awaited).into(),
            value.map(|value| (value, ty)).as_slice(),
        );
        if let Some((result, value)) = result.zip(value) {
            self.emit(Instruction::Take { result: value, ty: ty.clone() });
            self.copy(result, value, ty);
        }
    }

    fn invoke_latent(
        &mut self,
        call: &Expression,
        result: Option<Register>,
        task: Option<Register>,
    ) {
        let Kind::Invoke(delegate, arguments) = &call.kind else { return };
        let (delegate, arguments) = self.delegate_and_arguments(delegate, arguments, call.span);
        self.emit(Instruction::Invoke { delegate, arguments, result });
        self.emit(Instruction::Invoked { delegate, task });
    }

    pub(super) fn start(&mut self, call: &Expression, result: Register) {
        let &Kind::Call(function, dispatch, ref arguments) = &call.kind else {
            let unused = call.has_value.then(|| self.temporary(&call.ty));
            return self.invoke_latent(call, unused, Some(result));
        };
        let arguments = self.plain_arguments(arguments);
        let unused = call.has_value.then(|| self.temporary(&call.ty));
        let object = self.registry[function].owner.map(|_| arguments[0]);
        self.at(call.span);
        self.emit(Instruction::Call {
            function,
            dispatch,
            arguments: arguments.into(),
            result: unused,
        });
        self.emit(Instruction::Started { result, function, dispatch, object });
    }

    pub(super) fn select_statement<'s>(&mut self, arms: &'s [SelectArm], span: Span) {
        let value_for = |arm: &'s SelectArm| {
            let ty = arm.result.as_ref()?;
            let value = self.allocate(ty);
            self.zero(value, ty);
            self.adopt(None, value, ty);
            Some((value, ty))
        };
        let values: Vec<_> = arms.iter().map(value_for).collect();
        self.start_arms(arms, &values, span);
        let names: Vec<_> = arms.iter().map(|arm| self.awaited_name(&arm.awaited)).collect();
        let awaited = format!("select {}", names.join(", ")).into();
        let spans =
            if arms.is_empty() { vec![span] } else { arms.iter().map(|arm| arm.span).collect() };
        let results: Vec<_> = values.iter().flatten().copied().collect();
        let winner = self.wait(spans, awaited, &results);

        let labels: Vec<Label> = arms.iter().map(|_| self.label()).collect();
        let end = self.label();
        for (number, target) in (0..).zip(&labels).skip(1) {
            let condition = compared(Comparison::Equal, winner, number);
            self.emit(Instruction::Branch { condition, expected: true, target: *target });
        }
        for ((arm, value), label) in arms.iter().zip(values).zip(labels) {
            self.bind(label);
            self.scoped(|emitter| {
                if let Some((value, ty)) = value {
                    emitter.emit(Instruction::Take { result: value, ty: ty.clone() });
                    if let Some(local) = arm.binding {
                        emitter.pass_variable(local, |it, local| it.copy(local, value, ty));
                    }
                    emitter.clear(value, ty);
                }
                emitter.statements(&arm.body);
            });
            self.emit(Instruction::Jump { target: end });
        }
        self.bind(end);
    }

    /// Starts the arms in order, until one has finished. A fault cancels those started so far.
    fn start_arms(&mut self, arms: &[SelectArm], values: &[Option<(Register, &Type)>], span: Span) {
        let [on_fault, started] = [self.label(), self.label()];
        let result = self.temporary(&Type::Bool);
        self.emit(Instruction::OpenSelect {});
        let outer = self.handler.replace(on_fault);
        for ((arm, SelectArm { awaited, span, .. }), value) in (0..).zip(arms).zip(values) {
            self.begin_wait(awaited, value.map(|(value, _)| value), *span);
            self.emit(Instruction::AddArm { result, arm });
            let condition = Condition::Set(result);
            self.emit(Instruction::Branch { condition, expected: true, target: started });
        }
        self.handler = outer;
        self.at(span);
        self.emit(Instruction::Jump { target: started });
        self.bind(on_fault);
        self.emit(Instruction::AbandonSelect {});
        self.emit(Instruction::Rethrow {});
        self.bind(started);
        self.emit(Instruction::CloseSelect {});
    }
}
