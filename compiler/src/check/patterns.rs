//! The conditions of `if` and `while`, and `switch`. Both take an enum's entries apart.
//!
//! A pattern is a test of the tag, and then a declaration for each field that it names. No code runs between
//! the two, so the value is read where it lies, and only those fields are copied.

use bpvm_model::Value;
use bpvm_model::bytecode::Comparison;
use bpvm_model::registry::{Global, Member};
use bpvm_model::types::{ConstantId, EnumId, Type};
use foldhash::HashSet;

use super::Checker;
use super::lowering::{after, compare, field, holding_local};
use super::optionals::{is_valid, peel};
use super::scope::{Binding, Context};
use super::statements::Flowing;
use super::types::all;
use crate::diagnostic::{Checked, Missing, Reported, mistake};
use crate::ir::{self, Clause, Kind, LocalId};
use crate::syntax::tree::{
    Argument, Case, Condition, Expression, ExpressionId, Identifier, Passing,
};

#[derive(PartialEq, Eq, Hash)]
enum CaseKey {
    Int(i64),
    Text(String),
    Name(bpvm_model::Name),
}

/// The locals that a pattern declares, with their values.
type Bindings = Vec<(LocalId, ir::Expression)>;

impl<'a> Checker<'a> {
    /// The conditions of an `if` or a `while`. Each sees the locals of those before it.
    pub(super) fn conditions(&mut self, conditions: &[Condition]) -> Checked<Vec<Clause>> {
        let mut clauses = Vec::new();
        all(conditions.iter().map(|&Condition { pattern, value }| {
            match pattern.map(|it| (it, &self.tree[it])) {
                None => self.typed(value, &Type::Bool).map(|test| clauses.push(Clause::Test(test))),
                Some((_, node)) if let Expression::Name(text) = node.kind => {
                    self.let_name(Identifier { text, span: node.span }, value, &mut clauses)
                }
                Some((pattern, _)) => self.let_entry(pattern, value, &mut clauses),
            }
        }))?;
        Ok(clauses)
    }

    fn let_name(
        &mut self,
        name: Identifier<'a>,
        value: ExpressionId,
        clauses: &mut Vec<Clause>,
    ) -> Checked<()> {
        let value = self.value(value, None).and_then(|value| {
            let mistake = mistake!(
                value.span,
                "`let` in a condition takes a reference or an optional, not `{}`",
                self.show(&value.ty)
            );
            match self.registry.enum_of(&value.ty) {
                _ if let Type::Weak(_) = value.ty => self.fail(mistake.hint("add `.Get()`")),
                _ if self.registry.can_be_none(&value.ty) => Ok(value),
                Some(id) if self.entry_spelled(id, name.text).is_some() => {
                    self.fail(mistake.hint(format!(
                        "to test for the entry, write `let {}.{} =`",
                        self.registry[id].info.name, name.text
                    )))
                }
                _ => self.fail(mistake),
            }
        });
        let is_reference = value.as_ref().is_ok_and(|value| value.ty.is_nullable());
        let value = value.map(|value| {
            if is_reference { peel(value, clauses) } else { self.unwrap(value, clauses) }
        });
        let local = self.declare_local(
            name,
            value.as_ref().map(|value| value.ty.clone()).map_err(|it| *it),
            Binding::Unwrapped,
        );
        let value = value?;
        let declared = ir::Expression::new(Kind::Local(local), value.ty.clone(), value.span);
        // What a wait keeps goes by name, so there the local needs registers of its own.
        let is_held =
            holding_local(&value).is_some_and(|it| self.scope.variables[it.0].name.text.is_empty());
        clauses.push(
            if is_held && matches!(self.scope.context, Context::Function { may_wait: false, .. }) {
                Clause::Run(vec![(ir::Statement::Alias(local, value), name.span)])
            } else {
                Clause::Declare(local, value)
            },
        );
        clauses.extend(is_reference.then(|| is_valid(declared)));
        Ok(())
    }

    fn let_entry(
        &mut self,
        pattern: ExpressionId,
        value: ExpressionId,
        clauses: &mut Vec<Clause>,
    ) -> Checked<()> {
        let subject = self.value(value, None).and_then(|value| {
            let value = if self.registry.inside_optional(&value.ty).is_some() {
                self.unwrap(value, clauses)
            } else {
                value
            };
            match self.registry.enum_of(&value.ty) {
                Some(id) => Ok((self.repeatable(value, clauses), id)),
                None => self.fail(
                    mistake!(
                        self.tree[pattern].span,
                        "this pattern is for an enum, and the value is `{}`",
                        self.show(&value.ty)
                    )
                    .hint("to take a value that may be `none`, write `let Name =`"),
                ),
            }
        });
        let Ok((subject, id)) = subject else { return self.declare_unknown_fields(pattern) };
        let (tag, bindings) = self.entry_pattern(pattern, &subject, id)?;
        clauses.push(Clause::Test(compare(Comparison::Equal, self.tag_of(subject, id), tag)));
        clauses.extend(bindings.into_iter().map(|(local, value)| Clause::Declare(local, value)));
        Ok(())
    }

    /// A pattern's entry, and what stands in the brackets after it.
    fn parts_of_pattern(&self, pattern: ExpressionId) -> (ExpressionId, &'a [Argument<'a>]) {
        match &self.tree[pattern].kind {
            Expression::Call(entry, fields) => (*entry, fields),
            _ => (pattern, &[]),
        }
    }

    /// After a mistake in a pattern, so that the uses of its names are not reported too.
    fn declare_unknown_fields<T>(&mut self, pattern: ExpressionId) -> Checked<T> {
        for field in self.parts_of_pattern(pattern).1 {
            if let Some(name) =
                self.bare_name(field.value).filter(|name| self.scope.local(name.text).is_none())
            {
                self.declare_unless_ignored(name, Err(Reported), Binding::Matched);
            }
        }
        Err(Reported)
    }

    /// Declares the fields that a pattern names, and gives its entry's tag.
    fn entry_pattern(
        &mut self,
        pattern: ExpressionId,
        subject: &ir::Expression,
        id: EnumId,
    ) -> Checked<(ir::Expression, Bindings)> {
        let span = self.tree[pattern].span;
        let (entry, names) = self.parts_of_pattern(pattern);
        let Ok(number) = self.entry_in_pattern(entry, id) else {
            return self.declare_unknown_fields(pattern);
        };
        let tag = self.tag(id, number, span);
        let payload = self.registry.payload(id, number);
        let fields = payload.map_or(Vec::new(), |payload| self.registry[payload.id].fields.clone());
        if entry != pattern && (names.len() != fields.len() || fields.is_empty()) {
            let entry = self.files.text(self.tree[entry].span);
            let names: Vec<_> = fields.iter().map(|field| field.info.name.as_str()).collect();
            self.report(match names[..] {
                [] => mistake!(span, "`{entry}` has no fields").hint("leave out the `(…)`"),
                _ => mistake!(span, "a pattern names all fields of `{entry}`, or none").hint(
                    format!(
                        "write `{entry}({})`, with `_` for any that you do not need",
                        names.join(", ")
                    ),
                ),
            });
            return self.declare_unknown_fields(pattern);
        }
        let bindings =
            all(names.iter().zip(fields).enumerate().map(|(index, (written, definition))| {
                let name = self
                    .bare_name(written.value)
                    .filter(|_| written.name.is_none() && written.passing == Passing::Value);
                let Some((name, payload)) = name.zip(payload) else {
                    return self.fail(
                        mistake!(
                            self.tree[written.value].span,
                            "a pattern gives each field a plain name, in their order"
                        )
                        .hint("to test a field, name it, and compare it afterwards"),
                    );
                };
                let local =
                    self.declare_unless_ignored(name, Ok(definition.ty.clone()), Binding::Matched);
                let value = field(
                    field(subject.clone(), payload.field, Type::Struct(payload.id)),
                    index,
                    definition.ty,
                );
                Ok(local.map(|local| (local, value)))
            }))?;
        Ok((tag, bindings.into_iter().flatten().collect()))
    }

    fn entry_in_pattern(&mut self, entry: ExpressionId, id: EnumId) -> Checked<i64> {
        let node = &self.tree[entry];
        let ty = self.registry.enum_type(id);
        self.note_scope(node.span, Some(&ty));
        match (&node.kind, self.bare_name(entry)) {
            (_, Some(name)) if !self.names_constant_of(name, &ty) => {
                return self.entry_number(id, name);
            }
            (&Expression::Member(base, name), _)
                if self.enum_before(base, name.text) == Some(id) =>
            {
                self.note_base(base, name);
                self.note(self.tree[base].span, Global::Enum(id));
                return self.entry_number(id, name);
            }
            _ => {}
        }
        match &*self.constant(entry, &ty)? {
            Value::Enum(entry) => Ok(self.registry[id].number(entry)),
            _ => self.fail(
                mistake!(node.span, "a pattern cannot compare an entry's fields")
                    .hint("compare the whole with `==`"),
            ),
        }
    }

    fn names_constant_of(&self, name: Identifier<'_>, ty: &Type) -> bool {
        let constant = match self.own_member(name, |_| true) {
            Some(Member::Constant(id)) => Some(id),
            Some(_) => None,
            None => self
                .global(name, Some)
                .and_then(|it| if let Global::Constant(id) = it { Some(id) } else { None }),
        };
        let is_fit = |id: ConstantId| {
            self.registry[id].ty == *ty
                || self.findings.broken_globals.contains(&Global::Constant(id))
        };
        self.scope.local(name.text).is_none() && constant.is_some_and(is_fit)
    }

    pub(super) fn switch(
        &mut self,
        subject: ExpressionId,
        cases: &'a [Case],
    ) -> Flowing<ir::Statement> {
        let mut clauses = Vec::new();
        let subject = self.value(subject, None).and_then(|subject| {
            let mistake = mistake!(
                subject.span,
                "`switch` takes an int, an enum, a name or a string, not `{}`",
                self.show(&subject.ty)
            );
            match subject.ty {
                Type::Int | Type::Enum(_) | Type::Name | Type::String => Ok(subject),
                _ if self.registry.enum_of(&subject.ty).is_some() => {
                    Ok(self.repeatable(subject, &mut clauses))
                }
                _ if self.registry.inside_optional(&subject.ty).is_some() => {
                    self.fail(mistake.hint(super::convert::MAY_BE_NONE))
                }
                _ => self.fail(mistake),
            }
        });
        let mut seen = HashSet::default();
        let mut otherwise: Option<Checked<ir::Block>> = None;
        let mut goes_on = false;
        let checked = all(cases.iter().filter_map(|case| {
            self.scoped(|checker| {
                let head = checker.case_head(case, subject.as_ref().ok(), &mut seen);
                let (body, body_goes_on) = checker.block(case.body);
                goes_on |= body_goes_on;
                match case.values[..] {
                    [] if otherwise.is_some() => Some(
                        checker
                            .fail(mistake!(case.keyword, "this `switch` has a `default` already")),
                    ),
                    [] => otherwise.replace(body).map(|_| Err(Reported)),
                    _ => Some(head.and_then(|(values, bindings)| {
                        let declarations = bindings.into_iter().map(|(local, value)| {
                            (ir::Statement::Declare(local, value), case.keyword)
                        });
                        Ok((values, declarations.chain(body?).collect()))
                    })),
                }
            })
        }));
        let (Ok(subject), Ok(mut cases)) = (subject, checked) else {
            return (Err(Reported), goes_on);
        };
        let span = subject.span;
        let enumeration = self.registry.enum_of(&subject.ty);
        let otherwise = match (otherwise, enumeration) {
            (Some(body), _) => body,
            (None, Some(id)) => self
                .check_covered(id, &seen, &subject)
                .map(|()| cases.pop().map(|(_, body)| body).unwrap_or_default()),
            (None, None) => {
                goes_on = true;
                Ok(Vec::new())
            }
        };
        let subject = match enumeration {
            Some(id) => self.tag_of(subject, id),
            None => subject,
        };
        let switch = otherwise.map(|otherwise| ir::Statement::Switch { subject, cases, otherwise });
        (
            if clauses.is_empty() {
                switch
            } else {
                switch.map(|switch| after(clauses, vec![(switch, span)]))
            },
            goes_on,
        )
    }

    fn check_covered(
        &mut self,
        id: EnumId,
        seen: &HashSet<CaseKey>,
        subject: &ir::Expression,
    ) -> Checked<()> {
        let definition = &self.registry[id];
        let missing = definition
            .entries
            .keys()
            .filter(|entry| !seen.contains(&CaseKey::Name((*entry).clone())));
        let missing: Vec<_> =
            missing.map(|entry| format!("{}.{entry}", definition.info.name)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        self.fail(
            mistake!(subject.span, "this `switch` does not cover `{}`", missing.join("`, `"))
                .hint("add a `case` for each, or a `default`")
                .lacking(Missing::Cases(missing).into()),
        )
    }

    fn case_head(
        &mut self,
        case: &Case,
        subject: Option<&ir::Expression>,
        seen: &mut HashSet<CaseKey>,
    ) -> Checked<(Vec<ir::Expression>, Bindings)> {
        let mut bindings = Vec::new();
        let values = all(case.values.iter().map(|&written| {
            let Some(subject) = subject else { return self.declare_unknown_fields(written) };
            let value = match self.registry.enum_of(&subject.ty) {
                Some(id) => {
                    let (tag, named) = self.entry_pattern(written, subject, id)?;
                    if !named.is_empty() && case.values.len() > 1 {
                        return self.fail(
                            mistake!(
                                tag.span,
                                "a `case` with several entries cannot name their fields"
                            )
                            .hint("give this entry a `case` of its own"),
                        );
                    }
                    bindings = named;
                    tag
                }
                None => self.typed(written, &subject.ty)?,
            };
            let key = match value.as_constant() {
                Some(Value::Int(number)) => CaseKey::Int(*number),
                Some(Value::String(text)) => CaseKey::Text(text.clone()),
                Some(Value::Name(name) | Value::Enum(name)) => CaseKey::Name(name.clone()),
                _ => return self.not_constant(value.span),
            };
            if !seen.insert(key) {
                return self.fail(mistake!(value.span, "an earlier `case` has this value already"));
            }
            Ok(value)
        }))?;
        Ok((values, bindings))
    }
}
