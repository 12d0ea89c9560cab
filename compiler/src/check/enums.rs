//! Enums: defining one, naming and making its entries, and finding one by its number or its name.
//!
//! An enum with data is a struct to the emitter. Its first field is the entry, as a plain enum.

use bpvm_model::Value;
use bpvm_model::bytecode::{Comparison, IntOperation};
use bpvm_model::registry::Global;
use bpvm_model::types::{EnumId, Type};
use foldhash::HashMap;

use super::Checker;
use super::calls::Site;
use super::declare::duplicate;
use super::lowering::{compare, element, field, in_order, int, int_link};
use super::optionals::none;
use super::types::all;
use crate::analysis::index::Symbol;
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir::{self, Clause, Kind};
use crate::source::Span;
use crate::syntax::tree::{Declaration, DeclarationKind, ExpressionId, Identifier};

pub(super) fn has_fields(entry: &Declaration<'_>) -> bool {
    matches!(&entry.kind, DeclarationKind::Entry(_, fields) if !fields.is_empty())
}

impl<'a> Checker<'a> {
    pub(super) fn define_enum(
        &mut self,
        id: EnumId,
        name: Identifier<'_>,
        entries: &'a [Declaration<'a>],
    ) -> Checked<()> {
        if entries.is_empty() {
            return self.fail(mistake!(
                name.span,
                "the enum `{}` needs at least one entry",
                name.text
            ));
        }
        let mut next = Some(0i64);
        let mut numbers = HashMap::default();
        for entry in entries {
            let (info, _) = self.describe(entry);
            let given = if let DeclarationKind::Entry(Some(value), _) = entry.kind {
                self.constant(value, &Type::Int).ok()
            } else {
                None
            };
            let Some(number) = given.and_then(|value| value.to::<i64>().ok()).or(next) else {
                return self.fail(mistake!(
                    entry.name.span,
                    "no `int` is left for `{}`",
                    entry.name.text
                ));
            };
            next = number.checked_add(1);
            if let Some((other, _)) = self.registry[id].entry(entry.name.text) {
                self.report(duplicate(entry.name, &other.name, "earlier in this enum"));
                continue;
            }
            if let Some(other) = numbers.insert(number, entry.name.text) {
                self.report(mistake!(
                    entry.name.span,
                    "`{}` and `{other}` are both {number}",
                    entry.name.text
                ));
            }
            self.registry[id].entries.insert(info.name.clone(), (info, number));
        }
        if self.registry[id].variants.is_some() {
            self.define_fields_of_entries(id, name, entries)?;
        }
        Ok(())
    }

    fn define_fields_of_entries(
        &mut self,
        id: EnumId,
        name: Identifier<'_>,
        entries: &'a [Declaration<'a>],
    ) -> Checked<()> {
        let fields = all(entries.iter().map(|entry| match &entry.kind {
            DeclarationKind::Entry(None, fields) => {
                self.parameters(fields, Some("an entry"), false)
            }
            _ => self.fail(
                mistake!(entry.name.span, "the entries of an enum with data have no numbers")
                    .hint("remove the `=` and the number"),
            ),
        }))?;
        // An entry that is listed twice has been reported.
        if fields.len() != self.registry[id].entries.len() {
            return Err(Reported);
        }
        let laid_out = self.registry.lay_out_variants(id, fields);
        laid_out.or_else(|reason| {
            self.fail(mistake!(name.span, "the enum `{}` is {reason}", name.text))
        })
    }

    /// The enum that stands before a `.`. A variable that is named after its enum does not hide it,
    /// since a value of an enum has no entries of its own.
    pub(super) fn enum_before(&self, base: ExpressionId, entry: &str) -> Option<EnumId> {
        let name = self.path(base)?;
        let id = self.global(name, Global::enumeration)?;
        let Some(hiding_type) = self.type_of_variable(name) else { return Some(id) };
        let is_entry = self.registry[id].entry(entry).is_some();
        let is_its_own = |ty: &Type| {
            self.registry.enum_of(self.registry.inside_optional(ty).unwrap_or(ty)) == Some(id)
        };
        (is_entry && hiding_type.ok().is_none_or(is_its_own)).then_some(id)
    }

    /// The number of the entry of exactly this spelling.
    pub(super) fn entry_spelled(&self, id: EnumId, name: &str) -> Option<i64> {
        self.registry[id]
            .entry(name)
            .filter(|(info, _)| info.name.as_str() == name)
            .map(|(_, number)| *number)
    }

    pub(super) fn entry_number(&mut self, id: EnumId, name: Identifier<'_>) -> Checked<i64> {
        self.finish(Global::Enum(id), Some(name.span))?;
        if let Some(number) = self.entry_spelled(id, name.text) {
            self.note(name.span, Symbol::Entry(id, name.text.into()));
            return Ok(number);
        }
        self.unknown(name, |checker| {
            let definition = &checker.registry[id];
            mistake!(name.span, "`{}` has no entry named `{}`", definition.info.name, name.text)
                .suggest(name.text, definition.entries.keys().map(|entry| entry.as_str()))
        })
    }

    /// An entry as a plain enum, also if it is of an enum with data.
    pub(super) fn tag(&self, id: EnumId, number: i64, span: Span) -> ir::Expression {
        ir::Expression::constant(
            Value::Enum(self.registry[id].name_of(number).cloned().unwrap_or_default()),
            Type::Enum(id),
            span,
        )
    }

    /// Which entry a value is.
    pub(super) fn tag_of(&self, value: ir::Expression, id: EnumId) -> ir::Expression {
        if value.ty == Type::Enum(id) { value } else { field(value, 0, Type::Enum(id)) }
    }

    /// `Enum.Entry`, with no call after it.
    pub(super) fn entry(
        &mut self,
        id: EnumId,
        name: Identifier<'_>,
        span: Span,
    ) -> Checked<ir::Expression> {
        let number = self.entry_number(id, name)?;
        if self.registry.payload(id, number).is_some() {
            let whole = self.files.text(span);
            return self.fail(mistake!(span, "`{whole}` has fields").hint(format!(
                "make one with `{whole}(…)`, or test for it with `if let {whole} = …`"
            )));
        }
        Ok(ir::Expression { ty: self.registry.enum_type(id), ..self.tag(id, number, span) })
    }

    /// `Enum.Entry(…)`.
    pub(super) fn construct_entry(
        &mut self,
        id: EnumId,
        site: &Site<'_, 'a>,
        span: Span,
    ) -> Checked<ir::Expression> {
        self.note_call(site, || Symbol::Entry(id, site.name.text.into()));
        let Ok(number) = self.entry_number(id, site.name) else { return self.give_up(site) };
        let ty = self.registry.enum_type(id);
        let (Some(payload), &Type::Struct(whole)) = (self.registry.payload(id, number), &ty) else {
            self.report(
                mistake!(site.name.span, "`{}` has no fields", site.name.text)
                    .hint("leave out the `(…)`"),
            );
            return self.give_up(site);
        };
        let fields = self.construct(payload.id, site, span)?;
        if fields.as_constant().is_some() {
            let Value::Struct(fields) = self.owned_constant(fields)? else { return Err(Reported) };
            return Ok(ir::Expression::constant(
                Value::Variant(site.name.text.into(), fields),
                ty,
                span,
            ));
        }
        let mut parts: Vec<_> = self.registry[whole]
            .fields
            .iter()
            .map(|part| ir::Expression::new(Kind::Zero, part.ty.clone(), span))
            .collect();
        self.spend(|| parts.len(), span)?;
        parts[0] = self.tag(id, number, span);
        parts[payload.field] = fields;
        Ok(ir::Expression::new(Kind::Struct(in_order(parts)), ty, span))
    }

    /// A comparison with an entry that has no fields, which needs only the tag.
    pub(super) fn equals_entry(
        &self,
        value: &ir::Expression,
        constant: &ir::Expression,
    ) -> Option<ir::Expression> {
        let id = self.registry.enum_of(&value.ty).filter(|_| !value.ty.is_scalar())?;
        let Value::Enum(entry) = constant.as_constant()? else { return None };
        let tag = self.tag(id, self.registry[id].number(entry), constant.span);
        Some(compare(Comparison::Equal, self.tag_of(value.clone(), id), tag))
    }

    /// All entries of an enum without data, in the order of the text.
    pub(super) fn all_entries(&mut self, id: EnumId, span: Span) -> Checked<ir::Expression> {
        self.finish(Global::Enum(id), Some(span))?;
        let definition = &self.registry[id];
        if definition.variants.is_some() {
            return self.fail(mistake!(
                span,
                "`{}` has entries with data, so they cannot be listed",
                definition.info.name
            ));
        }
        let entries: Vec<_> = definition.entries.keys().cloned().map(Value::Enum).collect();
        self.spend(|| entries.len(), span)?;
        Ok(ir::Expression::constant(Value::Array(entries), Type::array(Type::Enum(id)), span))
    }

    /// An int, a string or a name `as` an enum.
    pub(super) fn entry_by_key(
        &mut self,
        key: ir::Expression,
        id: EnumId,
        span: Span,
    ) -> Checked<ir::Expression> {
        let all = self.all_entries(id, span)?;
        let ty = Type::Enum(id);
        let entries = self.registry[id].entries.values().map(|(info, number)| {
            let key = match key.ty {
                Type::Int => Value::Int(*number),
                Type::Name => Value::Name(info.name.clone()),
                _ => Value::String(info.name.to_string()),
            };
            (key, Value::Enum(info.name.clone()))
        });
        let entries: Vec<_> = entries.collect();
        if let Some(key) = key.as_constant() {
            let optional = self.optional(&ty, span)?;
            let found = entries.into_iter().find(|(other, _)| other == key);
            return Ok(found.map_or(none(&optional, span), |(_, entry)| {
                ir::Expression::constant(entry, optional.clone(), span)
            }));
        }
        let numbers: Vec<_> =
            self.registry[id].entries.values().map(|(_, number)| *number).collect();
        if key.ty != Type::Int
            || numbers.windows(2).any(|pair| pair[0].checked_add(1) != Some(pair[1]))
        {
            return self.find(
                ir::Expression::constant(Value::Map(entries), Type::map(key.ty.clone(), ty), span),
                key,
            );
        }
        // Most enums count up, and then need no hashing.
        let mut clauses = Vec::new();
        let key = self.stable(key, &mut clauses);
        clauses.push(Clause::Test(compare(
            Comparison::GreaterOrEqual,
            key.clone(),
            int(numbers[0], span),
        )));
        clauses.push(Clause::Test(compare(
            Comparison::LessOrEqual,
            key.clone(),
            int(numbers[numbers.len() - 1], span),
        )));
        let position = self.link(key, int_link(IntOperation::Subtract, int(numbers[0], span)));
        self.none_unless(clauses, element(all, position, ty))
    }
}
