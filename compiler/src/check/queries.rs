//! The queries on arrays and sets, such as `Filter`, `Sum` and `MinBy`.
//!
//! There are no generics to declare them with, and a call for each item would cost more than most items do. So
//! each is written out here as the loop that a script would have.

use bpvm_model::bytecode::{Comparison, ContainerOperation, IntOperation};
use bpvm_model::types::Type;
use bpvm_model::{FaultKind, Value};

use super::Checker;
use super::arguments::Parameter;
use super::calls::{Called, Site};
use super::lowering::{
    after, assign, compare, element, evaluate, give, guarded, int, int_link, length, logical,
    operate, truth, when,
};
use super::operators::not;
use super::optionals::none;
use super::query_loops::{Callback, Needs, Walk, item_type};
use super::scope::Binding;
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir::{Clause, Expression, Format, Kind, Link, Piece, Statement};
use crate::source::Span;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Query {
    Filter,
    Map,
    Any,
    All,
    Count,
    Sum,
    MinBy,
    MaxBy,
    FindBy,
    RemoveAll,
    First,
    Join,
    IndexBy,
    SortByKey,
    Slice,
    Reversed,
}

/// Each with whether sets have it too.
const QUERIES: [(&str, Query, bool); 16] = [
    ("Filter", Query::Filter, true),
    ("Map", Query::Map, true),
    ("Any", Query::Any, true),
    ("All", Query::All, true),
    ("Count", Query::Count, true),
    ("Sum", Query::Sum, true),
    ("MinBy", Query::MinBy, true),
    ("MaxBy", Query::MaxBy, true),
    ("FindBy", Query::FindBy, true),
    ("RemoveAll", Query::RemoveAll, true),
    ("First", Query::First, true),
    ("Join", Query::Join, true),
    ("IndexBy", Query::IndexBy, false),
    ("SortByKey", Query::SortByKey, false),
    ("Slice", Query::Slice, false),
    ("Reversed", Query::Reversed, false),
];

impl Query {
    pub fn named(ty: &Type, name: &str) -> Option<Self> {
        Self::of(ty).find(|it| it.0 == name).map(|it| it.1)
    }

    /// Those that a type has, by name.
    pub fn of(ty: &Type) -> impl Iterator<Item = (&'static str, Self)> {
        let has = move |(_, _, sets_have_it): &(&str, Self, bool)| {
            matches!(ty, Type::Array(_)) || *sets_have_it && matches!(ty, Type::Set(_))
        };
        QUERIES.into_iter().filter(has).map(|(name, query, _)| (name, query))
    }
}

fn add_one(counter: &Expression) -> (Statement, Span) {
    (
        Statement::Update {
            target: counter.clone(),
            link: int_link(IntOperation::Add, int(1, counter.span)),
        },
        counter.span,
    )
}

/// A loop whose passes may give the result, and what follows if none does.
fn searching(walk: Walk, otherwise: (Statement, Span), ty: Type) -> Expression {
    let span = walk.span;
    Expression::new(
        Kind::Inlined(vec![(after(walk.finish(), Vec::new()), span), otherwise]),
        ty,
        span,
    )
}

impl<'a> Checker<'a> {
    /// `place` is where the container is written.
    pub(super) fn query(
        &mut self,
        query: Query,
        container: Expression,
        place: Span,
        site: &Site<'_, 'a>,
    ) -> Checked<Called> {
        let span = site.name.span;
        let item = item_type(&container.ty).ok_or(Reported)?.clone();
        if matches!(query, Query::RemoveAll | Query::SortByKey)
            && self.check_changeable(&container, place).is_err()
        {
            return self.give_up(site);
        }
        let callback = match query {
            Query::First | Query::Reversed | Query::Slice | Query::Join => {
                self.identity(&item, span)
            }
            Query::Sum if site.arguments.is_empty() => self.identity(&item, span),
            Query::Map | Query::Sum | Query::MinBy | Query::MaxBy | Query::SortByKey => {
                self.callback(site, &item, None)?
            }
            _ => self.callback(site, &item, Some(&Type::Bool))?,
        };
        Ok(Called::Expression(match query {
            Query::Filter => {
                let ty = container.ty.clone();
                let (mut walk, passes) = self.walk(container, callback, Needs::EveryItem, span)?;
                walk.pass.push(when(not(passes), vec![(Statement::Continue, span)]));
                self.gather(walk, ty)
            }
            Query::Map => self.map_items(container, callback, span)?,
            Query::Any | Query::All => {
                let is_any = query == Query::Any;
                let (mut walk, passes) = self.walk(container, callback, Needs::SomeItems, span)?;
                walk.pass.push(when(
                    if is_any { passes } else { not(passes) },
                    vec![give(truth(is_any, span))],
                ));
                searching(walk, give(truth(!is_any, span)), Type::Bool)
            }
            Query::Count => {
                let (mut walk, passes) = self.walk(container, callback, Needs::EveryItem, span)?;
                let count = self.hold(int(0, span), Binding::Var, &mut walk.clauses);
                walk.pass.push(when(passes, vec![add_one(&count)]));
                guarded(walk.finish(), count, None)
            }
            Query::Sum => self.sum(container, callback, span)?,
            Query::MinBy => self.best(container, callback, Comparison::Less, span)?,
            Query::MaxBy => self.best(container, callback, Comparison::Greater, span)?,
            Query::FindBy | Query::IndexBy => {
                self.search(container, callback, query == Query::IndexBy, span)?
            }
            Query::First => self.first(container, callback, site)?,
            Query::RemoveAll => self.remove_all(container, callback, span)?,
            Query::SortByKey => {
                return self.sort_by_key(container, callback, span).map(Called::Statement);
            }
            Query::Reversed => self.reversed(container, site)?,
            Query::Slice => self.slice(container, &item, site)?,
            Query::Join => self.join_items(container, callback, site)?,
        }))
    }

    pub(super) fn map_items(
        &mut self,
        container: Expression,
        callback: Callback,
        span: Span,
    ) -> Checked<Expression> {
        let ty = self.check_depth(Type::array(callback.value.ty.clone()), span)?;
        let (mut walk, value) = self.walk(container, callback, Needs::EveryItem, span)?;
        self.go_on_with(&mut walk, value);
        Ok(self.gather(walk, ty))
    }

    fn sum(
        &mut self,
        container: Expression,
        callback: Callback,
        span: Span,
    ) -> Checked<Expression> {
        let ty = callback.value.ty.clone();
        let Some(operation) = self.addition_of(&ty) else {
            let hint = if ty == Type::String {
                "to put strings together, write `Join(\"\")`"
            } else {
                "it takes numbers or vectors, as in `Sum(Slot => Slot.Count)`"
            };
            return self.fail(mistake!(span, "`Sum` cannot add `{}`", self.show(&ty)).hint(hint));
        };
        let (mut walk, value) = self.walk(container, callback, Needs::EveryItem, span)?;
        let total = self.hold(
            Expression::new(Kind::Zero, ty.clone(), span),
            Binding::Var,
            &mut walk.clauses,
        );
        walk.pass.push((
            Statement::Update {
                target: total.clone(),
                link: Link { operation, right: Some(value), ty, span },
            },
            span,
        ));
        Ok(guarded(walk.finish(), total, None))
    }

    fn has_no_order<T>(&mut self, key: &Expression) -> Checked<T> {
        self.fail(
            mistake!(key.span, "`{}` has no order", self.show(&key.ty))
                .hint("give an int, a float, a string or an enum without data"),
        )
    }

    /// The first item whose key no other's `beats`.
    fn best(
        &mut self,
        container: Expression,
        callback: Callback,
        beats: Comparison,
        span: Span,
    ) -> Checked<Expression> {
        if !matches!(callback.value.ty, Type::Int | Type::Float | Type::String | Type::Enum(_)) {
            return self.has_no_order(&callback.value);
        }
        let (mut walk, key) = self.walk(container, callback, Needs::EveryItem, span)?;
        let item = walk.item.clone();
        let is_found = self.hold(truth(false, span), Binding::Var, &mut walk.clauses);
        let [best, best_key] = [&item, &key].map(|like| {
            self.hold(
                Expression::new(Kind::Zero, like.ty.clone(), span),
                Binding::Var,
                &mut walk.clauses,
            )
        });
        self.go_on_with(&mut walk, key);
        let key = walk.item.clone();
        let is_better = logical(
            false,
            vec![compare(beats, key.clone(), best_key.clone()), not(is_found.clone())],
            span,
        );
        walk.pass.push(when(
            is_better,
            vec![assign(&best, item), assign(&best_key, key), assign(&is_found, truth(true, span))],
        ));
        let mut clauses = walk.finish();
        clauses.push(Clause::Test(is_found));
        self.none_unless(clauses, best)
    }

    fn search(
        &mut self,
        container: Expression,
        callback: Callback,
        gives_index: bool,
        span: Span,
    ) -> Checked<Expression> {
        let (mut walk, passes) = self.walk(
            container,
            callback,
            if gives_index { Needs::Positions } else { Needs::SomeItems },
            span,
        )?;
        let found = if gives_index {
            let (position, index) = self.hidden_local(Type::Int, Binding::Let, span);
            walk.position = Some(position);
            index
        } else {
            walk.item.clone()
        };
        let ty = self.optional(&found.ty, span)?;
        walk.pass.push(when(passes, vec![give(self.convert(found, &ty, span)?)]));
        Ok(searching(walk, give(none(&ty, span)), ty))
    }

    fn reversed(&mut self, container: Expression, site: &Site<'_, 'a>) -> Checked<Expression> {
        self.arguments(site.name, &[], site.arguments)?;
        let mut clauses = Vec::new();
        let copy = self.hold(container, Binding::Var, &mut clauses);
        clauses.push(Clause::Run(vec![evaluate(operate(
            ContainerOperation::Reverse,
            copy.clone(),
            [],
        ))]));
        Ok(guarded(clauses, copy, None))
    }

    fn first(
        &mut self,
        container: Expression,
        callback: Callback,
        site: &Site<'_, 'a>,
    ) -> Checked<Expression> {
        self.arguments(site.name, &[], site.arguments)?;
        let span = site.name.span;
        let sort = if let Type::Set(_) = container.ty { "set" } else { "array" };
        let (mut walk, item) = self.walk(container, callback, Needs::SomeItems, span)?;
        let ty = item.ty.clone();
        walk.pass.push(give(item));
        let message = Expression::constant(
            Value::String(format!("an empty {sort} has no first item")),
            Type::String,
            span,
        );
        Ok(searching(walk, (Statement::Fail(FaultKind::OutOfRange, message), span), ty))
    }

    /// The container is replaced at the end, so a fault on the way leaves it as it was.
    fn remove_all(
        &mut self,
        container: Expression,
        callback: Callback,
        span: Span,
    ) -> Checked<Expression> {
        let mut clauses = Vec::new();
        let place = self.pinned(container, &mut clauses);
        let count = self.hold(int(0, span), Binding::Var, &mut clauses);
        let (mut walk, passes) = self.walk(place.clone(), callback, Needs::EveryItem, span)?;
        walk.pass.push(when(passes, vec![add_one(&count), (Statement::Continue, span)]));
        let kept = self.gather(walk, place.ty.clone());
        let kept = self.hold(kept, Binding::Let, &mut clauses);
        clauses.push(Clause::Run(vec![when(
            compare(Comparison::Greater, count.clone(), int(0, span)),
            vec![assign(&place, kept)],
        )]));
        Ok(guarded(clauses, count, None))
    }

    /// Each key is worked out once, and then the keys are sorted without any script code.
    fn sort_by_key(
        &mut self,
        container: Expression,
        callback: Callback,
        span: Span,
    ) -> Checked<Statement> {
        if ContainerOperation::SortedOrder
            .signature(&Type::array(callback.value.ty.clone()))
            .is_none()
        {
            return self.has_no_order(&callback.value);
        }
        let item = item_type(&container.ty).ok_or(Reported)?.clone();
        let mut clauses = Vec::new();
        let place = self.pinned(container, &mut clauses);
        let before = self.hold(place.clone(), Binding::Let, &mut clauses);
        let order = operate(
            ContainerOperation::SortedOrder,
            self.map_items(before.clone(), callback, span)?,
            [],
        );
        let order = self.hold(order, Binding::Let, &mut clauses);
        let index = self.identity(&Type::Int, span);
        let sorted = self.map_items(
            order,
            Callback { value: element(before, index.value, item), ..index },
            span,
        )?;
        Ok(after(clauses, vec![assign(&place, sorted)]))
    }

    /// Evaluates a query's plain arguments, and gives them in their parameters' order.
    fn operands<const COUNT: usize>(
        &mut self,
        parameters: [(&str, Type); COUNT],
        site: &Site<'_, 'a>,
        clauses: &mut Vec<Clause>,
    ) -> Checked<[Expression; COUNT]> {
        let parameters = parameters.map(|(name, ty)| Parameter::new(name, ty));
        let arguments = self.arguments(site.name, &parameters, site.arguments)?;
        let mut values: Vec<_> = arguments
            .into_iter()
            .map(|argument| (argument.position, self.stable(argument.value, clauses)))
            .collect();
        values.sort_by_key(|(position, _)| *position);
        values
            .into_iter()
            .map(|(_, value)| value)
            .collect::<Vec<_>>()
            .try_into()
            .map_err(|_| Reported)
    }

    /// As a string's `Substring`: it gives as many items as there are.
    fn slice(
        &mut self,
        container: Expression,
        item: &Type,
        site: &Site<'_, 'a>,
    ) -> Checked<Expression> {
        let span = site.name.span;
        let mut clauses = Vec::new();
        let ty = container.ty.clone();
        let array = self.hold(container, Binding::Let, &mut clauses);
        let [start, count] =
            self.operands([("Start", Type::Int), ("Count", Type::Int)], site, &mut clauses)?;
        let available = self.hold(length(array.clone()), Binding::Let, &mut clauses);
        let result = self.hold(
            Expression::constant(Value::Array(Vec::new()), ty, span),
            Binding::Var,
            &mut clauses,
        );
        let text = |text: &str| Piece::Text(text.to_owned());
        let number = |value: &Expression| Piece::Value(value.clone(), Format::PLAIN);
        let refuse = |condition, pieces| {
            when(
                condition,
                vec![(
                    Statement::Fail(
                        FaultKind::OutOfRange,
                        Expression::new(Kind::Format(pieces), Type::String, span),
                    ),
                    span,
                )],
            )
        };
        let is_negative =
            |value: &Expression| compare(Comparison::Greater, int(0, span), value.clone());
        let is_outside = logical(
            false,
            vec![is_negative(&start), compare(Comparison::Less, available.clone(), start.clone())],
            span,
        );
        let taken = self.link(
            self.link(available.clone(), int_link(IntOperation::Subtract, start.clone())),
            int_link(IntOperation::Min, count.clone()),
        );
        let end = self.link(taken, int_link(IntOperation::Add, start.clone()));
        let (counter, index) = self.hidden_local(Type::Int, Binding::Let, span);
        let body = vec![evaluate(operate(
            ContainerOperation::Add,
            result.clone(),
            [element(array, index, item.clone())],
        ))];
        clauses.push(Clause::Run(vec![
            refuse(
                is_outside,
                vec![
                    text("position "),
                    number(&start),
                    text(" is outside an array of length "),
                    number(&available),
                ],
            ),
            refuse(
                is_negative(&count),
                vec![text("an array cannot have "), number(&count), text(" items")],
            ),
            (Statement::ForRange { counter, first: start, end, includes_end: false, body }, span),
        ]));
        Ok(guarded(clauses, result, None))
    }

    fn join_items(
        &mut self,
        container: Expression,
        mut callback: Callback,
        site: &Site<'_, 'a>,
    ) -> Checked<Expression> {
        let span = site.name.span;
        let [separator] =
            self.operands([("Separator", Type::String)], site, &mut callback.setup)?;
        callback.value = self.printed(callback.value)?;
        let (mut walk, printed) = self.walk(container, callback, Needs::EveryItem, span)?;
        let text = self.hold(
            Expression::constant(Value::String(String::new()), Type::String, span),
            Binding::Var,
            &mut walk.clauses,
        );
        let has_begun = self.hold(truth(false, span), Binding::Var, &mut walk.clauses);
        let append = |more| (Statement::Append { target: text.clone(), text: more }, span);
        walk.pass.extend([
            when(has_begun.clone(), vec![append(separator)]),
            append(printed),
            assign(&has_begun, truth(true, span)),
        ]);
        Ok(guarded(walk.finish(), text, None))
    }
}
