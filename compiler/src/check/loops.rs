//! Checks `while`, `for`, `break` and `continue`.
//!
//! Each loop notes whether a `break` leaves it, since the code after `while true` can be reached
//! only then.

use bpvm_model::bytecode::{Comparison, ContainerOperation, IntOperation};
use bpvm_model::registry::Global;
use bpvm_model::types::{EnumId, Type};
use bpvm_model::{FaultKind, Value};

use super::Checker;
use super::convert::MAY_BE_NONE;
use super::lowering::{
    after, assign, compare, element, int, int_link, length, logical, operate, when,
};
use super::scope::Binding;
use super::statements::Flowing;
use super::types::all;
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir::{self, Clause, Kind, LocalId};
use crate::source::Span;
use crate::syntax::tree::{BlockId, ExpressionId, ForSource, Identifier, IfArm, LoopVariable};

impl<'a> Checker<'a> {
    /// Gives the body, and whether a `break` leaves it. `first_read` is the count of reads before
    /// all that each pass repeats.
    fn loop_body(&mut self, body: BlockId, first_read: usize) -> Flowing<ir::Block> {
        self.scope.loops.push(false);
        self.scope.loop_starts.push(first_read);
        let (body, _) = self.block(body);
        self.scope.loop_starts.pop();
        (body, self.scope.loops.pop().unwrap_or_default())
    }

    pub(super) fn leave_pass(&mut self, span: Span, is_break: bool) -> Checked<()> {
        let word = if is_break { "break" } else { "continue" };
        match self.scope.loops.last_mut() {
            Some(is_left) => {
                *is_left |= is_break;
                Ok(())
            }
            None if self.scope.is_deferred => {
                self.fail(mistake!(span, "`{word}` cannot leave a `defer` block"))
            }
            None => self.fail(mistake!(span, "`{word}` is not inside a loop")),
        }
    }

    pub(super) fn while_loop(&mut self, arm: &IfArm) -> Flowing<ir::Statement> {
        let first_read = self.scope.read_count;
        let clauses = self.conditions(&arm.conditions);
        let is_endless = matches!(clauses.as_deref(), Ok([Clause::Test(condition)]) if condition.as_constant() == Some(&Value::Bool(true)));
        let (body, is_left) = self.loop_body(arm.body, first_read);
        (
            clauses.and_then(|clauses| Ok(ir::Statement::While(ir::Arm { clauses, body: body? }))),
            is_left || !is_endless,
        )
    }

    pub(super) fn for_loop(
        &mut self,
        first: LoopVariable<'a>,
        second: Option<LoopVariable<'a>>,
        source: ForSource,
        body: BlockId,
    ) -> Checked<ir::Statement> {
        let item = second.unwrap_or(first);
        if first.is_ref && second.is_some() {
            self.report(mistake!(
                first.name.span,
                "only the item can be `ref`, and not its position"
            ));
        }
        let position = second.map(|_| first.name);
        self.scoped(|checker| match source {
            ForSource::Container(container) if item.is_ref => {
                checker.for_ref(position, item.name, container, body)
            }
            ForSource::Container(container) => {
                checker.for_each(position, item.name, container, body)
            }
            ForSource::Range { first: start, end, includes_end, step } => {
                let bounds = all([start, end]
                    .into_iter()
                    .chain(step)
                    .map(|bound| checker.typed(bound, &Type::Int)));
                let counter =
                    checker.declare_local(first.name, Ok(Type::Int), Binding::LoopVariable);
                if item.is_ref {
                    checker.report(
                        mistake!(item.name.span, "the numbers of a range cannot be changed")
                            .hint("remove `ref`"),
                    );
                }
                if let Some(LoopVariable { name, .. }) = second {
                    let reported =
                        checker.fail(mistake!(name.span, "a range gives one value for each pass"));
                    checker.declare_local(name, reported, Binding::LoopVariable);
                }
                let (body, _) = checker.loop_body(body, checker.scope.read_count);
                let head = checker.tree[end].span.to(checker.tree[step.unwrap_or(end)].span);
                let mut bounds = bounds?.into_iter();
                let (first, end) = bounds.next().zip(bounds.next()).ok_or(Reported)?;
                Ok(match bounds.next().filter(|step| step.as_constant() != Some(&Value::Int(1))) {
                    Some(step) => {
                        let hidden = checker.scope.variables.len();
                        let statement =
                            checker.stepped_range(counter, [first, end, step], includes_end, body?);
                        // A reload pairs kept values by name. With another end or step, the old ones would mislead.
                        for variable in &mut checker.scope.variables[hidden..] {
                            variable.name.text = checker.files.text(head);
                        }
                        statement
                    }
                    None => {
                        ir::Statement::ForRange { counter, first, end, includes_end, body: body? }
                    }
                })
            }
        })
    }

    /// A range with `by`, as a `while`. It stops where the next number would wrap.
    fn stepped_range(
        &mut self,
        counter: LocalId,
        [first, end, step]: [ir::Expression; 3],
        includes_end: bool,
        body: ir::Block,
    ) -> ir::Statement {
        let span = step.span;
        let mut clauses = Vec::new();
        let next = self.hold(first, Binding::Var, &mut clauses);
        let end = self.stable(end, &mut clauses);
        let step = self.stable(step, &mut clauses);
        let [known_end, known_step] =
            [&end, &step].map(|it| it.as_constant().and_then(|value| value.to::<i64>().ok()));
        let can_wrap = !known_step.is_some_and(|step| {
            step == -1 && !includes_end
                || known_end.is_some_and(|end| end.checked_add(step).is_some())
        });
        let last = can_wrap.then(|| self.hold(next.clone(), Binding::Var, &mut clauses));
        let goes_on = |before_end: Comparison, until_end: Comparison| {
            let is_inside = compare(
                if includes_end { until_end } else { before_end },
                next.clone(),
                end.clone(),
            );
            let has_not_wrapped = last.clone().map(|last| compare(until_end, last, next.clone()));
            logical(true, [is_inside].into_iter().chain(has_not_wrapped).collect(), span)
        };
        let upwards = goes_on(Comparison::Less, Comparison::LessOrEqual);
        let downwards = goes_on(Comparison::Greater, Comparison::GreaterOrEqual);
        let is_step = |comparison| compare(comparison, step.clone(), int(0, span));
        let test = match known_step {
            Some(1..) => upwards,
            Some(_) => downwards,
            None => logical(
                false,
                vec![
                    logical(true, vec![is_step(Comparison::Greater), upwards], span),
                    logical(true, vec![is_step(Comparison::Less), downwards], span),
                ],
                span,
            ),
        };
        if known_step.is_none_or(|step| step == 0) {
            let message = ir::Expression::constant(
                Value::String("the step of a range cannot be 0".to_owned()),
                Type::String,
                span,
            );
            clauses.push(Clause::Run(vec![when(
                is_step(Comparison::Equal),
                vec![(ir::Statement::Fail(FaultKind::OutOfRange, message), span)],
            )]));
        }
        let mut pass = vec![(ir::Statement::Declare(counter, next.clone()), span)];
        pass.extend(last.map(|last| assign(&last, next.clone())));
        pass.push((
            ir::Statement::Update { target: next, link: int_link(IntOperation::Add, step) },
            span,
        ));
        pass.extend(body);
        after(
            clauses,
            vec![(
                ir::Statement::While(ir::Arm { clauses: vec![Clause::Test(test)], body: pass }),
                span,
            )],
        )
    }

    fn for_each(
        &mut self,
        position: Option<Identifier<'a>>,
        item: Identifier<'a>,
        source: ExpressionId,
        body: BlockId,
    ) -> Checked<ir::Statement> {
        let walked_enum = self.walked_enum(source);
        let container = match walked_enum {
            Some(id) => {
                self.note(self.tree[source].span, Global::Enum(id));
                self.all_entries(id, self.tree[source].span)
            }
            None => self.value(source, None),
        };
        let types = container
            .as_ref()
            .map_err(|it| *it)
            .and_then(|it| self.pass_types(it, position.is_some()));
        let position = position.map(|name| {
            self.declare_local(name, types.clone().map(|it| it.0), Binding::LoopVariable)
        });
        let item = self.declare_local(item, types.clone().map(|it| it.1), Binding::LoopVariable);
        let had_waited = std::mem::take(&mut self.scope.waits);
        let (body, _) = self.loop_body(body, self.scope.read_count);
        let waits = self.scope.waits;
        self.scope.waits |= had_waited;
        let container = types.and(container)?;
        match walked_enum.filter(|_| waits) {
            Some(id) => self.for_each_name(id, position, item, body?, container.span),
            None => Ok(ir::Statement::ForEach { position, item, container, body: body? }),
        }
    }

    /// A loop over an enum that may wait. It keeps the entries' names, and passes over one that a reload has removed.
    fn for_each_name(
        &mut self,
        id: EnumId,
        position: Option<LocalId>,
        entry: LocalId,
        body: ir::Block,
        span: Span,
    ) -> Checked<ir::Statement> {
        let names =
            Value::Array(self.registry[id].entries.keys().cloned().map(Value::Name).collect());
        let container = ir::Expression::constant(names, Type::array(Type::Name), span);
        let (item, name) = self.hidden_local(Type::Name, Binding::Let, span);
        let mut clauses = Vec::new();
        let found = self.entry_by_key(name, id, span)?;
        let found = self.unwrap(found, &mut clauses);
        clauses.push(Clause::Declare(entry, found));
        Ok(ir::Statement::ForEach {
            position,
            item,
            container,
            body: vec![(after(clauses, body), span)],
        })
    }

    /// The enum that a loop names. A variable that is named after its enum does not hide it.
    fn walked_enum(&self, source: ExpressionId) -> Option<EnumId> {
        let name = self.path(source)?;
        let id = self.global(name, Some)?.enumeration()?;
        match self.type_of_variable(name) {
            Some(ty) => (*ty.ok()? == Type::Enum(id)).then_some(id),
            None => self.own_member(name, |_| true).is_none().then_some(id),
        }
    }

    /// A loop over the indices or the keys, in which `item` stands for the element.
    fn for_ref(
        &mut self,
        position: Option<Identifier<'a>>,
        item: Identifier<'a>,
        source: ExpressionId,
        body: BlockId,
    ) -> Checked<ir::Statement> {
        let span = self.tree[source].span;
        let mut clauses = Vec::new();
        let head = self.place(source).and_then(|place| match place.ty {
            Type::Set(_) => self.fail(
                mistake!(span, "the items of a set cannot be changed in place")
                    .hint("remove the old item, and add the new one"),
            ),
            _ => {
                Ok((self.pass_types(&place, position.is_some())?, self.pinned(place, &mut clauses)))
            }
        });
        let types = head.as_ref().map(|(types, _)| types.clone()).map_err(|it| *it);
        let position = position.map(|name| {
            self.declare_local(name, types.clone().map(|it| it.0), Binding::LoopVariable)
        });
        let item = self.declare_local(item, types.map(|it| it.1), Binding::Var);
        self.scope.variables[item.0].is_read = true;
        let head = head.map(|((key_type, item_type), place)| {
            let key =
                position.unwrap_or_else(|| self.hidden_local(Type::Int, Binding::Let, span).0);
            self.scope.variables[key.0].alias =
                Some((self.scope.variables[item.0].name.text, self.files.text(span)));
            self.scope.variables[item.0].stands_for = Some(element(
                place.clone(),
                ir::Expression::new(Kind::Local(key), key_type, span),
                item_type,
            ));
            (key, place)
        });
        let (body, _) = self.loop_body(body, self.scope.read_count);
        let (key, place) = head?;
        let statement = match place.ty {
            Type::Map(_) => ir::Statement::ForEach {
                position: None,
                item: key,
                container: operate(ContainerOperation::Keys, place, []),
                body: body?,
            },
            _ => ir::Statement::ForRange {
                counter: key,
                first: int(0, span),
                end: length(place),
                includes_end: false,
                body: body?,
            },
        };
        Ok(after(clauses, vec![(statement, span)]))
    }

    /// The types of the position and the item in each pass.
    fn pass_types(
        &mut self,
        container: &ir::Expression,
        has_two_names: bool,
    ) -> Checked<(Type, Type)> {
        let span = container.span;
        match &container.ty {
            Type::Array(element) | Type::Set(element) => Ok((Type::Int, Type::clone(element))),
            Type::Map(entry) if has_two_names => Ok((entry.0.clone(), entry.1.clone())),
            Type::Map(_) => self.fail(
                mistake!(span, "a map gives a key and a value")
                    .hint("write `for Key, Value in …`, or add `.Keys()`"),
            ),
            Type::String => {
                self.fail(mistake!(span, "`for` cannot walk a `string`").hint("add `.Chars()`"))
            }
            Type::Int => self.fail(
                mistake!(span, "`for` cannot walk an `int`")
                    .hint("to count up to it, write `0..` before it"),
            ),
            other if self.registry.inside_optional(other).is_some() => self
                .fail(mistake!(span, "`for` cannot walk `{}`", self.show(other)).hint(MAY_BE_NONE)),
            other => self.fail(mistake!(span, "`for` cannot walk `{}`", self.show(other))),
        }
    }
}
