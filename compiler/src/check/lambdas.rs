//! Lambdas: their parameters, their bodies, and the locals that they copy.
//!
//! A body is checked in the scope around it, and notes which older locals it reads. It then either stands in
//! a query's loop as it is, or becomes a function that takes those locals first, with a delegate that fixes them.

use std::collections::BTreeSet;
use std::mem::{replace, take};
use std::rc::Rc;
use std::sync::Arc;

use bpvm_model::Value;
use bpvm_model::bytecode::Dispatch;
use bpvm_model::registry::{Field, FunctionDefinition, FunctionFlags, Global, PropertyFlags};
use bpvm_model::types::{ClassId, FunctionId, Signature, Type};

use super::Checker;
use super::calls::Called;
use super::lowering::{evaluate, give, in_order};
use super::scope::{Binding, Context, Scope};
use super::types::all;
use crate::diagnostic::{Checked, Mistake, Reported, mistake};
use crate::ir::{self, Kind, LocalId};
use crate::source::Span;
use crate::syntax::tree::{Expression, ExpressionId, Identifier, LambdaBody, LambdaParameter};

/// The innermost lambda around what is being checked.
pub(super) struct OpenLambda {
    /// The locals from this one on are its own.
    pub floor: usize,
    /// The older ones that it has read.
    pub copies: BTreeSet<usize>,
    /// Whether its next `return` says what it gives.
    pub infers_result: bool,
    pub is_in_query: bool,
}

/// A lambda as it is written.
#[derive(Clone, Copy)]
pub(super) struct Written<'a> {
    pub parameters: &'a [LambdaParameter<'a>],
    body: LambdaBody,
    pub span: Span,
}

/// What the place of a lambda asks of it.
#[derive(Clone, Default)]
pub(super) struct Demands {
    /// `None` if the body decides.
    pub result: Option<Option<Type>>,
    pub is_latent: bool,
    pub is_in_query: bool,
}

pub(super) struct CheckedLambda {
    pub parameters: Vec<LocalId>,
    /// Each local that it copies, and what that is outside.
    pub copies: Vec<(LocalId, ir::Expression)>,
    pub result: Option<Type>,
    pub statements: ir::Block,
    waits: bool,
    /// Whether it changes no object.
    pub is_pure: bool,
}

/// A constant lambda whose body is checked with the functions', since it may use any constant.
pub(super) struct Postponed<'a> {
    id: FunctionId,
    written: Written<'a>,
    demands: Demands,
    class: Option<ClassId>,
    home: Option<Global>,
}

impl Written<'_> {
    /// The body of its function, but for the locals, which the function around it has yet to finish.
    fn body(&self, inputs: Vec<LocalId>, lambda: CheckedLambda) -> ir::Body {
        let Span { start, end } = self.span;
        ir::Body {
            locals: Rc::default(),
            inputs,
            result: lambda.result,
            statements: lambda.statements,
            waits: lambda.waits,
            name: Span::new(start, start),
            end: Span::new(end, end),
        }
    }
}

impl<'a> Checker<'a> {
    /// The lambda that an expression is, perhaps in brackets.
    pub(super) fn written_lambda(&self, id: ExpressionId) -> Option<Written<'a>> {
        let node = &self.tree[self.ungrouped(id)];
        let Expression::Lambda(parameters, body) = &node.kind else { return None };
        Some(Written { parameters, body: *body, span: node.span })
    }

    /// A lambda as a delegate.
    pub(super) fn lambda(
        &mut self,
        written: Written<'a>,
        hint: Option<&Type>,
    ) -> Checked<ir::Expression> {
        let span = written.span;
        let expected = match hint {
            _ if self.is_declaring() => {
                return self.fail(mistake!(span, "a lambda belongs in a script"));
            }
            Some(Type::Delegate(signature)) => Some(&**signature),
            Some(other) => {
                return self.fail(mistake!(
                    span,
                    "expected `{}`, found a lambda",
                    self.show(other)
                ));
            }
            None => None,
        };
        let types = self.types_of_parameters(written, expected.map(|it| &it.parameters[..]))?;
        let demands =
            expected.map_or_else(Demands::default, |Signature { result, is_latent, .. }| Demands {
                result: Some(result.clone()),
                is_latent: *is_latent,
                is_in_query: false,
            });
        if !self.scope.is_constant() {
            return self.closure(written, &types, &demands);
        }
        let Scope { class, home, .. } = self.scope;
        let Some(result) = demands.result.clone() else {
            return self.within(Scope::for_constant_lambda(class, home), |checker| {
                let delegate = checker.closure(written, &types, &demands)?;
                checker.finish_locals().map(|_| delegate)
            });
        };
        let id = self.add_lambda(written, None, Vec::new(), &types, result, &demands);
        self.postponed_lambdas.push(Postponed { id, written, demands, class, home });
        self.constant_delegate(id, span)
    }

    pub(super) fn check_postponed_lambdas(&mut self) {
        for Postponed { id, written, demands, class, home } in take(&mut self.postponed_lambdas) {
            let types: Vec<_> =
                self.registry[id].parameters.iter().map(|it| it.ty.clone()).collect();
            _ = self.within(Scope::for_constant_lambda(class, home), |checker| {
                let lambda = checker.lambda_body(written, &types, &demands)?;
                checker.keep_body(id, written.body(lambda.parameters.clone(), lambda));
                checker.finish_locals()
            });
        }
    }

    /// Each is written, or else is the one that is `given` at its position.
    pub(super) fn types_of_parameters(
        &mut self,
        written: Written<'a>,
        given: Option<&[Type]>,
    ) -> Checked<Vec<Type>> {
        if let Some(given) = given
            && let Some(surplus) = written.parameters.get(given.len())
        {
            let count = match given.len() {
                0 => "no arguments".to_owned(),
                1 => "only 1 argument".to_owned(),
                count => format!("only {count} arguments"),
            };
            return self.fail(mistake!(surplus.name.span, "this lambda is given {count}"));
        }
        all(written.parameters.iter().enumerate().map(|(position, parameter)| {
            match (parameter.ty, given) {
                (Some(ty), _) => self.resolve_type(ty),
                (None, Some(given)) => Ok(given[position].clone()),
                (None, None) => {
                    let Identifier { text, span } = parameter.name;
                    self.fail(
                        mistake!(span, "the type of `{text}` is not known")
                            .hint(format!("write it in brackets: `({text}: …) =>`")),
                    )
                }
            }
        }))
    }

    fn closure(
        &mut self,
        written: Written<'a>,
        types: &[Type],
        demands: &Demands,
    ) -> Checked<ir::Expression> {
        let span = written.span;
        let mut lambda = self.lambda_body(written, types, demands)?;
        self.scope.was_last_lambda_pure = lambda.is_pure;
        if lambda.waits && lambda.result.is_some() && !demands.is_latent {
            return self.fail(result_and_wait(span));
        }
        let mut copies = take(&mut lambda.copies);
        let inputs = copies
            .iter()
            .map(|(local, _)| *local)
            .chain(lambda.parameters.iter().copied())
            .collect();
        let owner = self.scope.class.filter(|_| {
            self.scope.has_self && copies.first().is_some_and(|it| it.0 == Scope::SELF)
        });
        let object = owner.map(|_| copies.remove(0).1);
        let named = copies
            .iter()
            .map(|(local, value)| (self.scope.variables[local.0].name, value.ty.clone()))
            .collect();
        let id = self.add_lambda(written, owner, named, types, lambda.result.clone(), demands);
        self.keep_body(id, written.body(inputs, lambda));
        let whole = match object {
            Some(object) => self.delegate(id, Dispatch::Direct, Some(object), span)?,
            None => self.constant_delegate(id, span)?,
        };
        if copies.is_empty() {
            return Ok(whole);
        }
        let ty = self.registry[id].delegate_type(copies.len()).ok_or(Reported)?;
        Ok(ir::Expression::new(
            Kind::With(whole.into(), in_order(copies.into_iter().map(|(_, value)| value))),
            ty,
            span,
        ))
    }

    fn add_lambda(
        &mut self,
        written: Written<'a>,
        owner: Option<ClassId>,
        copies: Vec<(Identifier<'a>, Type)>,
        types: &[Type],
        result: Option<Type>,
        demands: &Demands,
    ) -> FunctionId {
        let copy_count = copies.len();
        let own = written.parameters.iter().map(|it| it.name).zip(types.iter().cloned());
        let parameters = copies
            .into_iter()
            .chain(own)
            .map(|(name, ty)| Field {
                info: self.info(name),
                ty,
                flags: PropertyFlags::empty(),
                default: None,
            })
            .collect();
        let info = self.info(Identifier { text: "lambda", span: written.span });
        let flags = if demands.is_latent { FunctionFlags::LATENT } else { FunctionFlags::empty() };
        let id = self.registry.add_function(FunctionDefinition {
            info,
            owner,
            flags,
            parameters,
            result,
            ..Default::default()
        });
        self.place_lambda(id, written.span, copy_count);
        id
    }

    fn keep_body(&mut self, id: FunctionId, body: ir::Body) {
        let flags = &mut self.registry[id].flags;
        flags.set(FunctionFlags::EVENT, body.waits && !flags.contains(FunctionFlags::LATENT));
        self.scope.closures.push((id, body));
    }

    /// A delegate to a function that takes no object.
    pub(super) fn constant_delegate(
        &mut self,
        id: FunctionId,
        span: Span,
    ) -> Checked<ir::Expression> {
        let ty = self.registry[id].delegate_type(0).ok_or(Reported)?;
        Ok(ir::Expression::new(
            Kind::Constant(Arc::new(Value::Delegate(self.registry.delegate_value(id, Vec::new())))),
            ty,
            span,
        ))
    }

    pub(super) fn lambda_body(
        &mut self,
        written: Written<'a>,
        types: &[Type],
        demands: &Demands,
    ) -> Checked<CheckedLambda> {
        let Context::Function { name, is_pure, .. } = self.scope.context else {
            return Err(Reported);
        };
        let Demands { is_latent, is_in_query, .. } = *demands;
        let result = demands.result.clone().flatten();
        let may_wait = !is_in_query && (is_latent || result.is_none());
        let context = Context::Function {
            name,
            is_pure: is_pure && is_in_query,
            may_wait,
            result: Ok(result),
        };
        let open = OpenLambda {
            floor: self.scope.variables.len(),
            copies: BTreeSet::new(),
            infers_result: demands.result.is_none(),
            is_in_query,
        };
        let scope = &mut self.scope;
        let changes = scope.changes;
        let outer_context = replace(&mut scope.context, context);
        let outer_lambda = scope.lambda.replace(open);
        let outer_loops = take(&mut scope.loops);
        let outer_flags =
            [&mut scope.is_deferred, &mut scope.is_starting_arm, &mut scope.waits].map(take);

        let checked = self.scoped(|checker| {
            let parameters = written.parameters.iter().zip(types).map(|(parameter, ty)| {
                let named = checker.declare_unless_ignored(
                    parameter.name,
                    Ok(ty.clone()),
                    Binding::LambdaParameter,
                );
                named.unwrap_or_else(|| {
                    checker.hidden_local(ty.clone(), Binding::Let, parameter.name.span).0
                })
            });
            let parameters: Vec<_> = parameters.collect();
            checker.statements_of_lambda(written).map(|statements| (parameters, statements))
        });

        let scope = &mut self.scope;
        let waits = scope.waits;
        let is_pure = scope.changes.objects == changes.objects;
        [scope.is_deferred, scope.is_starting_arm, scope.waits] = outer_flags;
        scope.loops = outer_loops;
        // It changes no local but its own, and making a delegate runs none of it.
        scope.changes.locals = changes.locals;
        if !is_in_query {
            scope.changes = changes;
        }
        let open = replace(&mut scope.lambda, outer_lambda).ok_or(Reported)?;
        let Context::Function { result, .. } = replace(&mut scope.context, outer_context) else {
            return Err(Reported);
        };
        let copies = all(open
            .copies
            .into_iter()
            .map(LocalId)
            .map(|local| Ok((local, self.read_local(local, written.span)?))));
        let (parameters, statements) = checked?;
        Ok(CheckedLambda {
            parameters,
            copies: copies?,
            result: result?,
            statements,
            waits,
            is_pure,
        })
    }

    fn statements_of_lambda(&mut self, written: Written<'a>) -> Checked<ir::Block> {
        let id = match written.body {
            LambdaBody::Expression(id) => id,
            LambdaBody::Block(block) => {
                let (statements, can_end) = self.block(block);
                return self.check_result_is_given(can_end, written.span).and(statements);
            }
        };
        let span = self.tree[id].span;
        if !self.scope.infers_result() {
            let has_result =
                matches!(self.scope.context, Context::Function { result: Ok(Some(_)), .. });
            let statement = if has_result {
                self.return_statement(Some(id), span)
            } else {
                self.expression_statement(id)
            };
            return Ok(vec![(statement?, span)]);
        }
        if self.has_no_type_alone(id) {
            return self.result_not_known(span);
        }
        Ok(vec![match self.value_or_statement(id)? {
            Called::Statement(statement) => (statement, span),
            Called::Expression(call) if !call.has_value => evaluate(call),
            Called::Expression(value) => {
                self.scope.infer_result(Ok(Some(value.ty.clone())));
                give(value)
            }
        }])
    }

    /// The first `return` of a lambda whose result is not known beforehand.
    pub(super) fn first_return(&mut self, value: Option<ExpressionId>) -> Checked<ir::Statement> {
        let value = value
            .map(|id| {
                if self.has_no_type_alone(id) {
                    self.result_not_known(self.tree[id].span)
                } else {
                    self.value(id, None)
                }
            })
            .transpose();
        self.scope.infer_result(
            value.as_ref().map(|value| value.as_ref().map(|it| it.ty.clone())).map_err(|it| *it),
        );
        value.map(ir::Statement::Return)
    }

    fn result_not_known<T>(&mut self, span: Span) -> Checked<T> {
        self.fail(
            mistake!(span, "the type of this lambda's result is not known")
                .hint("return a `let` that has the type"),
        )
    }
}

pub(super) fn result_and_wait(span: Span) -> Mistake {
    mistake!(span, "this lambda gives a result, so it cannot wait")
        .hint("it can where its type is a `latent function(…) -> …`")
}
