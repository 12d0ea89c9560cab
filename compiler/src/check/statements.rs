//! Statements. Each check also says whether the code after the statement can be reached.

use bpvm_model::bytecode::Comparison;
use bpvm_model::registry::{FunctionFlags, Global};
use bpvm_model::types::Type;

use super::Checker;
use super::calls::Called;
use super::scope::{Binding, Context};
use super::types::all;
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir::{self, Kind};
use crate::source::Span;
use crate::syntax::tree::{
    BlockId, Expression, ExpressionId, Identifier, IfArm, Operator, OperatorKind, Passing,
    Statement, TypeId,
};

/// What was checked, and whether control can go on after it.
pub(super) type Flowing<T> = (Checked<T>, bool);

impl<'a> Checker<'a> {
    pub(super) fn block(&mut self, id: BlockId) -> Flowing<ir::Block> {
        self.scoped(|checker| {
            let mut is_reachable = true;
            let mut has_warned = false;
            let statements = all(checker.tree[id].kind.iter().map(|(statement, span)| {
                if !is_reachable && !has_warned {
                    checker.diagnostics.warn(mistake!(*span, "this code can never run"));
                }
                let (checked, goes_on) = checker.statement(statement, *span);
                has_warned |= !is_reachable || checked.is_err();
                is_reachable &= goes_on;
                checked.map(|statement| (statement, *span))
            }));
            (statements, is_reachable)
        })
    }

    pub(super) fn statement(
        &mut self,
        statement: &'a Statement<'a>,
        span: Span,
    ) -> Flowing<ir::Statement> {
        self.note_scope(span, None);
        match statement {
            // It may have been a `return`.
            Statement::Error => (Err(Reported), false),
            _ if self.diagnostics.is_full() => (Err(Reported), false),
            &Statement::Local { is_mutable, name, ty, value } => {
                (self.local(is_mutable, name, ty, value), true)
            }
            &Statement::Assign { target, operator, value } => (
                self.watching_for_change(target, |it| {
                    it.chained_statement(target, |it| it.assignment(target, operator, value))
                }),
                true,
            ),
            &Statement::Expression(expression) => {
                let path = match self.tree[expression].kind {
                    Expression::Call(callee, _) => callee,
                    _ => expression,
                };
                (self.watching_for_change(path, |it| it.expression_statement(expression)), true)
            }
            Statement::Block(block) => {
                let (block, goes_on) = self.block(*block);
                (block.map(ir::Statement::Block), goes_on)
            }
            Statement::If(arms, otherwise) => self.if_statement(arms, *otherwise),
            Statement::While(arm) => self.scoped(|checker| checker.while_loop(arm)),
            &Statement::For { first, second, source, body } => {
                (self.for_loop(first, second, source, body), true)
            }
            Statement::Switch(subject, cases) => self.switch(*subject, cases),
            &Statement::Try { body, name, handler } => self.try_statement(body, name, handler),
            Statement::Select(arms) => self.select(arms, span),
            Statement::Defer(body) => {
                let outer = (
                    std::mem::take(&mut self.scope.loops),
                    std::mem::replace(&mut self.scope.is_deferred, true),
                );
                let (body, _) = self.block(*body);
                (self.scope.loops, self.scope.is_deferred) = outer;
                (body.map(|body| ir::Statement::Defer(body.into())), true)
            }
            Statement::Return(value) => (self.return_statement(*value, span), false),
            Statement::Break => (self.leave_pass(span, true).map(|()| ir::Statement::Break), false),
            Statement::Continue => {
                (self.leave_pass(span, false).map(|()| ir::Statement::Continue), false)
            }
        }
    }

    fn local(
        &mut self,
        is_mutable: bool,
        name: Identifier<'a>,
        ty: Option<TypeId>,
        value: Option<ExpressionId>,
    ) -> Checked<ir::Statement> {
        let written = ty.map(|ty| self.resolve_type(ty));
        let value = match (&written, value) {
            (_, None) if !is_mutable => self.fail(
                mistake!(name.span, "`{}` needs a value", name.text)
                    .hint("to set it later, use `var`"),
            ),
            (None, None) => self.needs_type(name),
            (None, Some(value)) => self.inferred(name, value),
            (Some(Ok(ty)), Some(value)) => self.typed(value, ty),
            (Some(Ok(ty)), None) => self
                .default_of(ty, name.span)
                .map(|it| ir::Expression::constant(it, ty.clone(), name.span)),
            (Some(Err(_)), value) => self.skim(value),
        };
        let ty = written
            .unwrap_or_else(|| value.as_ref().map(|value| value.ty.clone()).map_err(|it| *it));
        let local =
            self.declare_local(name, ty, if is_mutable { Binding::Var } else { Binding::Let });
        let value = value?;
        self.scope.note_initial_value(&self.registry, local, &value);
        Ok(ir::Statement::Declare(local, value))
    }

    fn assignment(
        &mut self,
        target: ExpressionId,
        operator: Option<Operator>,
        value: ExpressionId,
    ) -> Checked<ir::Statement> {
        // Being assigned to is not being read.
        let local = if let Expression::Name(name) = self.tree[target].kind {
            self.scope.local(name)
        } else {
            None
        };
        let was_read = local.map(|local| self.scope.variables[local.0].is_read);
        let place = self.place(target);
        if let Some((local, was_read)) = local.zip(was_read) {
            self.scope.variables[local.0].is_read = was_read;
        }
        let Ok(target) = place else { return self.skim([value]) };
        let Some(operator) = operator else {
            let has_waited = std::mem::take(&mut self.scope.waits);
            let value = self.typed(value, &target.ty);
            let waits = self.scope.waits;
            self.scope.waits |= has_waited;
            // What a wait keeps is stored in snapshots, so a statement with one stays as it is.
            return Ok(if waits {
                ir::Statement::Assign { target, value: value? }
            } else {
                self.assign_or_append(target, value?)
            });
        };
        if target.ty == Type::String && operator.kind == OperatorKind::Add {
            return Ok(ir::Statement::Append { text: self.typed(value, &Type::String)?, target });
        }
        let right = self.value(value, None)?;
        let span = right.span;
        let old = ir::Expression::new(Kind::Local(ir::LocalId(0)), target.ty.clone(), target.span);
        let combined = self.arithmetic(old, operator, right)?;
        match combined.kind {
            Kind::Chain(_, mut links) if combined.ty == target.ty => {
                Ok(ir::Statement::Update { target, link: links.pop().ok_or(Reported)? })
            }
            _ => self.mismatch(span, &combined.ty, &target.ty),
        }
    }

    /// An expression, or a call that can only be a statement.
    pub(super) fn value_or_statement(&mut self, id: ExpressionId) -> Checked<Called> {
        let node = &self.tree[id];
        let Expression::Call(callee, arguments) = &node.kind else {
            return self.expression(id, None).map(Called::Expression);
        };
        let before = self.scope.changes;
        let called =
            self.maybe_chained_call(id, |checker| checker.call(*callee, arguments, node.span))?;
        Ok(match called {
            Called::Expression(call) => Called::Expression(ir::Expression {
                changes: self.scope.changes.since(before),
                ..call
            }),
            statement => statement,
        })
    }

    pub(super) fn expression_statement(&mut self, id: ExpressionId) -> Checked<ir::Statement> {
        self.chained_statement(id, |checker| checker.evaluated_for_its_effect(id))
    }

    fn evaluated_for_its_effect(&mut self, id: ExpressionId) -> Checked<ir::Statement> {
        let node = &self.tree[id];
        let expression = match self.value_or_statement(id)? {
            Called::Statement(statement) => return Ok(statement),
            Called::Expression(expression) => expression,
        };
        let has_a_point = match &expression.kind {
            Kind::Convert(ir::Conversion::Narrow(_), call) => {
                !self.calls(call, FunctionFlags::PURE)
            }
            Kind::Call(function, _, arguments) => {
                !expression.has_value
                    || !self.registry[*function].flags.contains(FunctionFlags::PURE)
                    || arguments.iter().any(|argument| argument.passing != Passing::Value)
            }
            Kind::Container(operation, ..) => operation.mutates(),
            Kind::Invoke(..) | Kind::New(..) | Kind::Await(_) | Kind::Start(_) => true,
            _ => expression.changes.objects || expression.changes.locals,
        };
        if !has_a_point {
            let hint = match expression.kind {
                _ if self.files.text(node.span).starts_with("--") => {
                    "to count down, write `Count -= 1;`"
                }
                Kind::Delegate(..) => "to call it, add `()`",
                Kind::Guarded(_) if let Type::Array(_) | Type::Set(_) = expression.ty => {
                    "it makes a new container, and leaves the old one as it is"
                }
                Kind::Compare(Comparison::Equal, ..) => "to assign, write `=`",
                _ => "it changes nothing: use the value, or remove this",
            };
            self.diagnostics.warn(mistake!(node.span, "this result is thrown away").hint(hint));
        }
        Ok(ir::Statement::Evaluate(expression))
    }

    fn if_statement(
        &mut self,
        arms: &'a [IfArm],
        otherwise: Option<BlockId>,
    ) -> Flowing<ir::Statement> {
        let mut goes_on = false;
        let arms = all(arms.iter().map(|arm| {
            self.scoped(|checker| {
                let clauses = checker.conditions(&arm.conditions);
                let (body, body_goes_on) = checker.block(arm.body);
                goes_on |= body_goes_on;
                Ok(ir::Arm { clauses: clauses?, body: body? })
            })
        }));
        let (otherwise, otherwise_goes_on) =
            otherwise.map_or((Ok(Vec::new()), true), |block| self.block(block));
        (
            arms.and_then(|arms| Ok(ir::Statement::If(arms, otherwise?))),
            goes_on || otherwise_goes_on,
        )
    }

    fn try_statement(
        &mut self,
        body: BlockId,
        name: Option<Identifier<'a>>,
        handler: BlockId,
    ) -> Flowing<ir::Statement> {
        let (body, body_goes_on) = self.block(body);
        self.scoped(|checker| {
            let caught = name.and_then(|name| {
                let ty = checker.in_library("Fault", Global::structure).map(Type::Struct);
                let ty = ty.ok_or_else(|| {
                    checker
                        .diagnostics
                        .error(mistake!(name.span, "without the library, `catch` takes no name"))
                });
                checker.declare_unless_ignored(name, ty, Binding::Matched)
            });
            let (handler, handler_goes_on) = checker.block(handler);
            (
                body.and_then(|body| Ok(ir::Statement::Try { body, caught, handler: handler? })),
                body_goes_on || handler_goes_on,
            )
        })
    }

    pub(super) fn return_statement(
        &mut self,
        value: Option<ExpressionId>,
        span: Span,
    ) -> Checked<ir::Statement> {
        let Context::Function { ref result, .. } = self.scope.context else {
            return Err(Reported);
        };
        match (result.clone(), value) {
            _ if self.scope.is_deferred => {
                self.fail(mistake!(span, "`return` cannot leave a `defer` block"))
            }
            _ if self.scope.infers_result() => self.first_return(value),
            (Err(_), value) => self.skim(value),
            (Ok(None), None) => Ok(ir::Statement::Return(None)),
            (Ok(Some(ty)), Some(value)) => Ok(ir::Statement::Return(Some(self.typed(value, &ty)?))),
            (Ok(Some(ty)), None) => self.fail(mistake!(
                span,
                "{} must give its `{}`",
                self.scope.subject(),
                self.show(&ty)
            )),
            (Ok(None), Some(value)) if self.scope.lambda.is_some() => {
                self.fail(mistake!(self.tree[value].span, "this lambda gives no result"))
            }
            (Ok(None), Some(value)) => self.fail(
                mistake!(self.tree[value].span, "{} gives no result", self.scope.subject())
                    .hint("a function's result is declared with `-> type`"),
            ),
        }
    }
}
