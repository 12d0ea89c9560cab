//! Constants, enums and structs. Each is finished when it is first needed, so they may stand in
//! any order, and one that needs itself is a mistake.

use std::sync::Arc;

use bpvm_model::registry::{Field, Global, PropertyFlags};
use bpvm_model::types::{StructId, Type};
use bpvm_model::{Name, Value};
use foldhash::HashMap;

use super::declare::duplicate;
use super::scope::{Context, Scope};
use super::types::all;
use super::{Checker, Declared, Progress};
use crate::budget::weight;
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir;
use crate::source::Span;
use crate::syntax::tree::{DeclarationKind, ExpressionId, Identifier, TypeId};

/// How many constants, enums and structs may wait for one that is declared after them.
const LONGEST_CHAIN: usize = 2000;

impl<'a> Checker<'a> {
    /// Finishes a global, unless that has been done. `used_at` is where it is needed.
    pub(super) fn finish(&mut self, global: Global, used_at: Option<Span>) -> Checked<()> {
        match self.unfinished.get(&global).copied() {
            None if self.findings.broken_globals.contains(&global) => Err(Reported),
            None => Ok(()),
            Some(Progress::Started) => {
                let span = used_at.unwrap_or_default();
                let name = &self.registry.info(global).name;
                self.fail(match global {
                    Global::Struct(_) => mistake!(span, "the struct `{name}` contains itself")
                        .hint("make trees of objects: use a blueprint"),
                    Global::Enum(id) if self.registry[id].variants.is_some() => {
                        mistake!(span, "the enum `{name}` contains itself")
                            .hint("make trees of objects: use a blueprint")
                    }
                    _ => mistake!(span, "`{name}` depends on itself"),
                })
            }
            Some(Progress::Waiting(declaration)) => {
                self.lengthen_chain(used_at.unwrap_or_default())?;
                self.unfinished.insert(global, Progress::Started);
                let home = match global {
                    Global::Constant(id) => self.registry[id].owner.map(Global::Class),
                    _ => Some(global),
                };
                let outcome = self.within(Scope::inside(home, Context::Constant), |checker| {
                    checker.define(global, declaration)
                });
                self.unfinished.remove(&global);
                self.chain_length -= 1;
                outcome.inspect_err(|_| _ = self.findings.broken_globals.insert(global))
            }
        }
    }

    /// Counts one more declaration that waits for another.
    pub(super) fn lengthen_chain(&mut self, span: Span) -> Checked<()> {
        let length = self.chain_length;
        if length == LONGEST_CHAIN || bpvm_model::is_stack_used_up() {
            let mistake = mistake!(
                span,
                "this ends a chain of more than {length} declarations that each need a later one"
            );
            return self.fail(mistake.hint("declare them in the other order"));
        }
        self.chain_length += 1;
        Ok(())
    }

    fn define(&mut self, global: Global, declaration: Declared<'a>) -> Checked<()> {
        match (global, &declaration.kind) {
            (Global::Constant(id), &DeclarationKind::Constant(ty, value)) => {
                let (ty, value) = self.variable(declaration.name, ty, Some(value))?;
                self.registry[id].value = value.ok_or(Reported)?;
                self.registry[id].ty = ty;
                Ok(())
            }
            (Global::Enum(id), DeclarationKind::Enum(entries, _)) => {
                self.define_enum(id, declaration.name, entries)
            }
            (Global::Struct(id), DeclarationKind::Struct(fields)) => {
                self.define_struct(id, declaration.name, fields)
            }
            _ => Ok(()),
        }
    }

    /// The type and the constant value of something that has at least one of them. A mistake in
    /// the value still leaves the type, if that is written.
    pub(super) fn variable(
        &mut self,
        name: Identifier<'_>,
        ty: Option<TypeId>,
        value: Option<ExpressionId>,
    ) -> Checked<(Type, Option<Arc<Value>>)> {
        let (ty, value) = match (ty, value) {
            (None, None) => return self.needs_type(name),
            (None, Some(value)) => {
                let value = self.inferred(name, value)?;
                (value.ty.clone(), Some(self.require_constant(value)?))
            }
            (Some(ty), value) => {
                let ty = self.resolve_type(ty)?;
                let value = value.and_then(|value| self.constant(value, &ty).ok());
                (ty, value)
            }
        };
        // What is not written out here is copied into each default that holds it.
        match &value {
            Some(value) if Arc::strong_count(value) == 1 => {}
            Some(shared) => self.spend(|| weight(shared), name.span)?,
            None => _ = self.default_of(&ty, name.span)?,
        }
        Ok((ty, value))
    }

    pub(super) fn needs_type<T>(&mut self, name: Identifier<'_>) -> Checked<T> {
        self.fail(
            mistake!(name.span, "the type of `{}` is not known", name.text)
                .hint(format!("write it after the name: `{}: …`", name.text)),
        )
    }

    pub(super) fn constant(&mut self, value: ExpressionId, ty: &Type) -> Checked<Arc<Value>> {
        let value = self.typed(value, ty)?;
        self.require_constant(value)
    }

    pub(super) fn require_constant(&mut self, expression: ir::Expression) -> Checked<Arc<Value>> {
        match expression.kind {
            ir::Kind::Constant(value) => Ok(value),
            _ => self.not_constant(expression.span),
        }
    }

    pub(super) fn not_constant<T>(&mut self, span: Span) -> Checked<T> {
        let hint =
            "a constant is made of literals, `const`s, enum entries, classes and global functions";
        self.fail(mistake!(span, "this must be a constant").hint(hint))
    }

    /// A constant's value, to go into another. A copy counts against the budget.
    pub(super) fn own(&mut self, value: Arc<Value>, span: Span) -> Checked<Value> {
        Arc::try_unwrap(value)
            .or_else(|shared| self.spend(|| weight(&shared), span).map(|()| Value::clone(&shared)))
    }

    pub(super) fn default_of(&mut self, ty: &Type, span: Span) -> Checked<Value> {
        self.spend(|| 0, span)?;
        let value = self.registry.default_value(ty);
        self.spend(|| weight(&value), span).map(|()| value)
    }

    pub(super) fn spend(&mut self, amount: impl FnOnce() -> usize, span: Span) -> Checked<()> {
        if self.copy_budget.is_spent() {
            return Err(Reported);
        }
        self.copy_budget.spend(amount());
        if self.copy_budget.is_spent() {
            return self.fail(mistake!(span, "the program's constants are too large"));
        }
        Ok(())
    }

    fn define_struct(
        &mut self,
        id: StructId,
        name: Identifier<'_>,
        fields: &'a [crate::syntax::tree::Declaration<'a>],
    ) -> Checked<()> {
        let mut seen = HashMap::<Name, &str>::default();
        let variables = fields.iter().filter_map(|field| {
            if let DeclarationKind::Variable(ty, value) = field.kind {
                Some((field, ty, value))
            } else {
                None
            }
        });
        let fields = all(variables.map(|(field, ty, value)| {
            self.allow_modifiers(field, &[]);
            let (info, flags) = self.describe(field);
            if flags.contains(PropertyFlags::READ_ONLY) {
                self.report(mistake!(field.name.span, "a struct's field cannot be `@ReadOnly`"));
            }
            if let Some(other) = seen.insert(info.name.clone(), field.name.text) {
                self.report(duplicate(field.name, other, "earlier in this struct"));
            }
            self.variable(field.name, ty, value).map(|(ty, default)| Field {
                info,
                ty,
                flags,
                default,
            })
        }))?;
        let laid_out = self.registry.lay_out_struct(id, fields);
        laid_out.or_else(|reason| {
            self.fail(mistake!(name.span, "the struct `{}` is {reason}", name.text))
        })
    }
}
