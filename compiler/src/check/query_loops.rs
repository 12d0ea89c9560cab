//! The loop that a query becomes, and the function that it calls in each pass.
//!
//! A `Filter` or a `Map` is a loop that ends by adding an item to its result. The next query takes that loop
//! over, and goes on where the item would have been added, if no script could tell.

use bpvm_model::Value;
use bpvm_model::bytecode::ContainerOperation;
use bpvm_model::registry::FunctionFlags;
use bpvm_model::types::Type;

use super::Checker;
use super::calls::Site;
use super::hazards::always_reads_through;
use super::lambdas::{Demands, Written};
use super::lowering::{evaluate, guarded, in_order, operate};
use super::scope::{Binding, Scope};
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir::{self, Clause, Kind, LocalId, Stage, Statement};
use crate::source::Span;
use crate::syntax::tree::{Argument, ExpressionId, Passing};

/// What a query works out for each item.
pub(super) struct Callback {
    /// What is evaluated once, after the container.
    pub setup: Vec<Clause>,
    pub parameter: LocalId,
    pub value: ir::Expression,
    pub is_pure: bool,
}

/// Whether a query needs more of its loop than the items.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Needs {
    EveryItem,
    SomeItems,
    Positions,
}

/// A loop that is being built.
pub(super) struct Walk {
    /// What comes before it.
    pub clauses: Vec<Clause>,
    container: ir::Expression,
    element: LocalId,
    pub position: Option<LocalId>,
    pub pass: ir::Block,
    /// What the pass has arrived at so far.
    pub item: ir::Expression,
    /// `None` once a pass may change an object.
    pub stage: Option<Stage>,
    pub span: Span,
}

impl Walk {
    /// The clauses, with the loop as the last of them.
    pub fn finish(mut self) -> Vec<Clause> {
        let Self { position, element: item, container, pass: body, .. } = self;
        self.clauses.push(Clause::Run(vec![(
            Statement::ForEach { position, item, container, body },
            self.span,
        )]));
        self.clauses
    }

    /// Takes apart what [`Checker::gather`] has made.
    fn of_stage(mut staged: ir::Guarded, ty: &Type, span: Span) -> Option<Self> {
        let stage = staged.stage?;
        let Clause::Run(mut block) = staged.clauses.pop()? else { return None };
        let (Statement::ForEach { item: element, container, mut body, .. }, _) = block.pop()?
        else {
            return None;
        };
        staged.clauses.pop();
        body.pop();
        let item = ir::Expression::new(Kind::Local(stage.item), ty.clone(), span);
        Some(Self {
            clauses: staged.clauses,
            container,
            element,
            position: None,
            pass: body,
            item,
            stage: Some(stage),
            span,
        })
    }
}

pub(super) fn item_type(container: &Type) -> Option<&Type> {
    if let Type::Array(item) | Type::Set(item) = container { Some(item) } else { None }
}

impl<'a> Checker<'a> {
    /// The one argument of a query. `result` is what that has to give, if the query has a say.
    pub(super) fn callback(
        &mut self,
        site: &Site<'_, 'a>,
        item: &Type,
        result: Option<&Type>,
    ) -> Checked<Callback> {
        let [Argument { name: None, passing: Passing::Value, value }] = *site.arguments else {
            let name = site.name.text;
            let hint = if name == "Count" && site.arguments.is_empty() {
                "to count all items, write `Len()`".to_owned()
            } else {
                format!("as in `{name}(Item => …)`")
            };
            self.report(mistake!(site.name.span, "`{name}` takes one function").hint(hint));
            return self.give_up(site);
        };
        let before = self.scope.changes;
        let mut callback = match self.written_lambda(value) {
            Some(written) => self.inlined_lambda(written, item, result)?,
            None => self.called_function(value, item, site.name.span)?,
        };
        let span = self.tree[value].span;
        if !callback.value.has_value {
            return self.fail(mistake!(
                span,
                "`{}` needs a function that gives a value",
                site.name.text
            ));
        }
        if let Some(result) = result {
            callback.value = self.convert(callback.value, result, span)?;
        }
        callback.value.changes = self.scope.changes.since(before);
        Ok(callback)
    }

    /// The item itself, for a query that takes no function.
    pub(super) fn identity(&mut self, item: &Type, span: Span) -> Callback {
        let (parameter, value) = self.hidden_local(item.clone(), Binding::Let, span);
        Callback { setup: Vec::new(), parameter, value, is_pure: true }
    }

    fn inlined_lambda(
        &mut self,
        written: Written<'a>,
        item: &Type,
        result: Option<&Type>,
    ) -> Checked<Callback> {
        let types = self.types_of_parameters(written, Some(std::slice::from_ref(item)))?;
        let demands = Demands {
            result: result.map(|ty| Some(ty.clone())),
            is_latent: false,
            is_in_query: true,
        };
        let mut lambda = self.lambda_body(written, &types, &demands)?;
        let value = match lambda.statements.pop() {
            Some((Statement::Return(Some(value)), _)) if lambda.statements.is_empty() => value,
            last => {
                lambda.statements.extend(last);
                ir::Expression::call(Kind::Inlined(lambda.statements), lambda.result, written.span)
            }
        };
        // Nothing can change a local while the query runs, so only what stands for a place needs its copy.
        let copies = lambda
            .copies
            .into_iter()
            .filter(|(_, outside)| !matches!(outside.kind, Kind::Local(_)));
        let setup = copies.map(|(local, place)| Clause::Declare(local, place)).collect();
        let given = self.identity(item, written.span);
        let (parameter, value) = match lambda.parameters.first().zip(types.first()) {
            None => (given.parameter, value),
            Some((own, ty)) if ty == item => (*own, value),
            Some((own, ty)) => {
                let converted = self.convert(given.value, ty, written.parameters[0].name.span)?;
                (given.parameter, guarded(vec![Clause::Declare(*own, converted)], value, None))
            }
        };
        Ok(Callback { setup, parameter, value, is_pure: lambda.is_pure })
    }

    fn called_function(&mut self, id: ExpressionId, item: &Type, span: Span) -> Checked<Callback> {
        let function = self.value(id, None)?;
        let result = if let Type::Delegate(signature) = &function.ty {
            signature.result.clone()
        } else {
            None
        };
        let (Type::Delegate(signature), true) = (
            function.ty.clone(),
            self.registry
                .is_assignable(&function.ty, &Type::delegate(vec![item.clone()], result.clone())),
        ) else {
            let mistake = mistake!(
                self.tree[id].span,
                "expected a function that takes `{}`, found `{}`",
                self.show(item),
                self.show(&function.ty)
            );
            return self.fail(mistake.hint("a lambda is written `Item => …`"));
        };
        let Callback { mut setup, parameter, value: item, .. } = self.identity(item, span);
        let item = Some(item).filter(|_| !signature.parameters.is_empty());
        let (kind, is_pure) = match function.kind {
            // A function that is named here needs no delegate, and is known to be pure or not.
            Kind::Delegate(callee, dispatch, object)
                if object.as_ref().is_none_or(|it| {
                    self.scope.has_self && matches!(it.kind, Kind::Local(Scope::SELF))
                }) =>
            {
                let is_pure = self.registry[callee].flags.contains(FunctionFlags::PURE);
                if !is_pure {
                    self.impure(span, |checker| {
                        format!("call `{}`, which is not", checker.registry[callee].info.name)
                    })?;
                }
                (
                    Kind::Call(
                        callee,
                        dispatch,
                        in_order(object.map(|it| *it).into_iter().chain(item)),
                    ),
                    is_pure,
                )
            }
            _ => {
                self.impure(span, |_| "call a delegate".to_owned())?;
                (
                    Kind::Invoke(
                        self.hold(function, Binding::Let, &mut setup).into(),
                        in_order(item),
                    ),
                    false,
                )
            }
        };
        Ok(Callback { setup, parameter, value: ir::Expression::call(kind, result, span), is_pure })
    }

    /// Begins a loop over a container, or goes on with the one that makes it. Gives the callback's value in a pass.
    pub(super) fn walk(
        &mut self,
        container: ir::Expression,
        callback: Callback,
        needs: Needs,
        span: Span,
    ) -> Checked<(Walk, ir::Expression)> {
        let Callback { setup, parameter, value, is_pure } = callback;
        let ty = item_type(&container.ty).ok_or(Reported)?.clone();
        let earlier =
            if let Kind::Guarded(guarded) = &container.kind { guarded.stage } else { None };
        let can_fault = self
            .can_fault(&value, earlier.is_some_and(|it| it.is_item_usable).then_some(parameter));
        let merges = is_pure
            && setup.is_empty()
            && needs != Needs::Positions
            && earlier.is_some_and(|earlier| {
                !earlier.can_fault || !can_fault && needs == Needs::EveryItem
            });
        let mut walk = match container.kind {
            Kind::Guarded(staged) if merges => {
                Walk::of_stage(*staged, &ty, span).ok_or(Reported)?
            }
            _ => {
                let mut clauses = Vec::new();
                let container =
                    if setup.is_empty() { container } else { self.stable(container, &mut clauses) };
                clauses.extend(setup);
                let (element, item) = self.hidden_local(ty, Binding::Let, span);
                let stage = is_pure.then_some(Stage {
                    item: element,
                    can_fault: false,
                    is_item_usable: false,
                });
                Walk {
                    clauses,
                    container,
                    element,
                    position: None,
                    pass: Vec::new(),
                    item,
                    stage,
                    span,
                }
            }
        };
        if let Some(stage) = &mut walk.stage {
            stage.can_fault |= self.can_fault(&value, stage.is_item_usable.then_some(parameter));
            stage.is_item_usable |= always_reads_through(&value, parameter);
        }
        walk.pass.push((Statement::Alias(parameter, walk.item.clone()), span));
        Ok((walk, value))
    }

    /// Ends each pass by adding its item to a new container, and gives that.
    pub(super) fn gather(&mut self, mut walk: Walk, ty: Type) -> ir::Expression {
        let empty =
            if let Type::Set(_) = ty { Value::Set(Vec::new()) } else { Value::Array(Vec::new()) };
        let result = self.hold(
            ir::Expression::constant(empty, ty, walk.span),
            Binding::Var,
            &mut walk.clauses,
        );
        walk.pass.push(evaluate(operate(
            ContainerOperation::Add,
            result.clone(),
            [walk.item.clone()],
        )));
        let stage = walk.stage;
        let mut gathered = guarded(walk.finish(), result, None);
        if let Kind::Guarded(guarded) = &mut gathered.kind {
            guarded.stage = stage;
        }
        gathered
    }

    /// Makes a value the item for the rest of each pass.
    pub(super) fn go_on_with(&mut self, walk: &mut Walk, value: ir::Expression) {
        let (local, item) = self.hidden_local(value.ty.clone(), Binding::Let, walk.span);
        walk.pass.push((Statement::Declare(local, value), walk.span));
        walk.item = item;
        if let Some(stage) = &mut walk.stage {
            *stage = Stage { item: local, is_item_usable: false, ..*stage };
        }
    }
}
