//! Checks `await`, `start` and `select`.
//!
//! A latent call is checked as any other call is. The scope only remembers which call stands right
//! after the keyword, since that is the one that may be latent.

use bpvm_model::registry::FunctionFlags;
use bpvm_model::types::Type;

use super::Checker;
use super::lambdas::result_and_wait;
use super::methods::Receiver;
use super::scope::{Binding, Context};
use super::statements::Flowing;
use super::types::all;
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir::{self, Awaited, Kind};
use crate::source::Span;
use crate::syntax::tree::{Expression, ExpressionId, Identifier, SelectArm};

impl<'a> Checker<'a> {
    fn check_may_wait(&mut self, span: Span) -> Checked<()> {
        let mistake = match self.scope.context {
            Context::Function { may_wait: false, .. } if let Some(lambda) = &self.scope.lambda => {
                if lambda.is_in_query {
                    mistake!(span, "the lambda of a query cannot wait").hint("write a `for` loop")
                } else {
                    result_and_wait(span)
                }
            }
            Context::Function { name, may_wait: false, .. } => {
                mistake!(span, "`{name}` is a function, so it cannot wait")
                    .hint("make it an `event` or a `latent function`, or run the call with `start`")
            }
            _ if self.scope.is_deferred => mistake!(span, "a `defer` block cannot wait"),
            _ if self.scope.is_starting_arm => {
                mistake!(span, "a `case` cannot wait before it has started")
                    .hint("await this before the `select`")
            }
            _ => {
                self.scope.waits = true;
                return self.impure(span, |_| "wait".to_owned());
            }
        };
        self.fail(mistake)
    }

    pub(super) fn ungrouped(&self, id: ExpressionId) -> ExpressionId {
        if let Expression::Group(inner) = self.tree[id].kind { self.ungrouped(inner) } else { id }
    }

    /// Checks an expression whose outermost call may be latent.
    fn maybe_latent(&mut self, id: ExpressionId) -> Checked<ir::Expression> {
        let callee = match self.tree[id].kind {
            Expression::Call(callee, _) => Some(match self.tree[callee].kind {
                Expression::Member(_, name) => name.span,
                _ => self.tree[callee].span,
            }),
            _ => None,
        };
        let outer = std::mem::replace(&mut self.scope.awaited_callee, callee);
        let expression = self.expression(id, None);
        self.scope.awaited_callee = outer;
        expression
    }

    /// A latent function is called only right after `await` or `start`.
    pub(super) fn check_awaited(&mut self, name: Identifier<'_>) -> Checked<()> {
        // The name may have its module before it.
        if self.scope.awaited_callee.is_some_and(|callee| callee.end == name.span.end) {
            return Ok(());
        }
        self.fail(
            mistake!(name.span, "`{}` is latent: it takes time", name.text)
                .hint("write `await` to wait for it, or `start` to run it beside this code"),
        )
    }

    pub(super) fn calls(&self, expression: &ir::Expression, flags: FunctionFlags) -> bool {
        matches!(expression.kind, Kind::Call(id, ..) if self.registry[id].flags.intersects(flags))
    }

    fn is_latent_call(&self, expression: &ir::Expression) -> bool {
        matches!(&expression.kind, Kind::Invoke(delegate, _) if matches!(&delegate.ty, Type::Delegate(signature) if signature.is_latent))
            || self.calls(expression, FunctionFlags::LATENT)
    }

    fn awaited(&mut self, id: ExpressionId) -> Checked<(Awaited, Option<Type>)> {
        let id = self.ungrouped(id);
        let value = match self.tree[id].kind {
            Expression::Name(_) | Expression::Member(..) => match self.receiver(id)? {
                Receiver::Value(value) => value,
                Receiver::Dispatcher(dispatcher, property) => {
                    let Kind::Property(object, _) = dispatcher.kind else { return Err(Reported) };
                    let first = self.registry[property].parameters.first();
                    return Ok((
                        Awaited::Dispatcher(*object, property),
                        first.map(|it| it.ty.clone()),
                    ));
                }
            },
            _ => self.maybe_latent(id)?,
        };
        if self.is_latent_call(&value) {
            let result = value.has_value.then(|| value.ty.clone());
            return Ok((Awaited::Call(value), result));
        }
        if value.has_value && value.ty == self.registry.task_type() {
            return Ok((Awaited::Task(value), None));
        }
        let hint = match value.kind {
            _ if self.calls(&value, FunctionFlags::EVENT) => {
                "to wait for an event's end, write `await start …`"
            }
            Kind::Invoke(..) => "to wait for a delegate, make its type a `latent function(…)`",
            Kind::Guarded(_) if self.is_optional_chain(id) => "test it with `if let` first",
            Kind::Call(..) => "this function is not `latent`: call it without `await`",
            _ if matches!(value.ty, Type::Int | Type::Float) => {
                "for a time, write `await Delay(…)`"
            }
            _ => "as in `await Delay(1.0)`, `await Job` or `await Foe.OnDestroyed`",
        };
        let message = "`await` takes a latent call, a task or a dispatcher";
        self.fail(mistake!(self.tree[id].span, "{message}").hint(hint))
    }

    pub(super) fn await_expression(
        &mut self,
        operand: ExpressionId,
        span: Span,
    ) -> Checked<ir::Expression> {
        if self.scope.is_constant() {
            return self.not_constant(span);
        }
        let allowed = self.check_may_wait(span);
        let awaited = self.awaited(operand);
        let (awaited, result) = allowed.and(awaited)?;
        Ok(ir::Expression::call(Kind::Await(awaited.into()), result, span))
    }

    pub(super) fn start(&mut self, operand: ExpressionId, span: Span) -> Checked<ir::Expression> {
        self.impure(span, |_| "start a task".to_owned())?;
        let call = self.maybe_latent(self.ungrouped(operand))?;
        let is_event = self.calls(&call, FunctionFlags::EVENT)
            && matches!(call.kind, Kind::Call(id, ..) if self.registry[id].is_plain_event());
        if !is_event && !self.is_latent_call(&call) {
            return self.fail(
                mistake!(
                    self.tree[operand].span,
                    "`start` takes a call of an event or a latent function"
                )
                .hint("anything else runs to its end at once, and needs no `start`"),
            );
        }
        Ok(ir::Expression::new(Kind::Start(call.into()), self.registry.task_type(), span))
    }

    pub(super) fn select(
        &mut self,
        arms: &'a [SelectArm<'a>],
        span: Span,
    ) -> Flowing<ir::Statement> {
        let keyword = Span::new(span.start, span.start + "select".len() as u32);
        if arms.is_empty() {
            let mistake = mistake!(keyword, "this `select` has nothing to wait for");
            return (self.fail(mistake.hint("add `case await … { }`")), true);
        }
        let allowed = self.check_may_wait(keyword);
        let mut goes_on = false;
        let arms = all(arms.iter().map(|arm| {
            self.scoped(|checker| {
                let head = checker.arm_head(arm);
                let binding = arm.binding.map(|name| {
                    let ty = match &head {
                        Ok((_, Some(ty))) => Ok(ty.clone()),
                        Ok((_, None)) => checker.fail(
                            mistake!(name.span, "this wait gives no value for `{}`", name.text)
                                .hint(format!("remove `let {} =`", name.text)),
                        ),
                        Err(_) => Err(Reported),
                    };
                    checker.declare_local(name, ty, Binding::Let)
                });
                let (body, body_goes_on) = checker.block(arm.body);
                goes_on |= body_goes_on;
                let (awaited, result) = head?;
                let span = checker.tree[arm.wait].span;
                Ok(ir::SelectArm { awaited, result, binding, span, body: body? })
            })
        }));
        (allowed.and(arms).map(ir::Statement::Select), goes_on)
    }

    fn arm_head(&mut self, arm: &SelectArm<'a>) -> Checked<(Awaited, Option<Type>)> {
        let node = &self.tree[arm.wait];
        let Expression::Await(operand) = node.kind else {
            return self.fail(
                mistake!(node.span, "a `case` of a `select` is one `await`")
                    .hint("as in `case await Delay(5.0) { … }`"),
            );
        };
        let outer = std::mem::replace(&mut self.scope.is_starting_arm, true);
        let awaited = self.awaited(operand);
        self.scope.is_starting_arm = outer;
        awaited
    }
}
