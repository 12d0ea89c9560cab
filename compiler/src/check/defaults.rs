//! Checks `default`, and the arguments of a component, which are defaults too.
//!
//! Each becomes a path of properties and a constant. The VM applies those to the class's default
//! object, so no code runs for them.

use bpvm_model::Value;
use bpvm_model::registry::{Global, Storage};
use bpvm_model::types::{ClassId, PropertyId, Type};
use foldhash::HashSet;

use super::operators::OwnedKey;
use super::{Checker, Declared};
use crate::diagnostic::{Checked, mistake};
use crate::outline::check_stored;
use crate::syntax::tree::{DeclarationKind, ExpressionId, Identifier};

/// The paths that a class has given defaults so far, each with its key if it is of one entry of a map.
pub(super) type Given = HashSet<(Vec<PropertyId>, Option<OwnedKey>)>;

const WHOLE_DEFAULT: &str =
    "give the whole property its default, and repeat what it should keep of the parent's";

impl<'a> Checker<'a> {
    /// Adds what a `default`, or a component's arguments, set.
    pub(super) fn check_defaults(&mut self, class: ClassId, member: Declared<'a>, set: &mut Given) {
        match &member.kind {
            DeclarationKind::Default { rest, key, value } => {
                let path: Vec<_> = [member.name].into_iter().chain(rest.iter().copied()).collect();
                _ = self.add_default(class, &path, *key, *value, set);
            }
            DeclarationKind::Component(_, arguments) => {
                for argument in arguments {
                    _ = self.property_name(argument).and_then(|name| {
                        self.add_default(class, &[member.name, name], None, argument.value, set)
                    });
                }
            }
            _ => {}
        }
    }

    fn add_default(
        &mut self,
        class: ClassId,
        names: &[Identifier<'_>],
        key: Option<ExpressionId>,
        value: ExpressionId,
        set: &mut Given,
    ) -> Checked<()> {
        let mut holder = class;
        let mut path = Vec::new();
        let last = names[names.len() - 1];
        for name in &names[..names.len() - 1] {
            let property = self.property_named(holder, *name)?;
            let Some(component) = self.registry.component_class(holder, property) else {
                return self.fail(
                    mistake!(name.span, "`{}` is not a component", name.text).hint(WHOLE_DEFAULT),
                );
            };
            holder = component;
            path.push(property);
        }
        let id = self.property_named(holder, last)?;
        self.check_writable(id, last.span)?;
        path.push(id);
        let property = self.registry[id].clone();
        if property.owner == class && path.len() == 1 {
            return self.fail(
                mistake!(last.span, "`{}` is this blueprint's own", last.text)
                    .hint("give it its value where it is declared"),
            );
        }
        let span = self.tree[value].span;
        let scope = self.signature_scope(Some(Global::Class(class)));
        let (key, value) = self.within(scope, |checker| match (key, &property.field.ty) {
            (None, ty) => Ok((None, checker.constant(value, ty)?)),
            (Some(key), Type::Map(entry)) => {
                Ok((Some(checker.constant(key, &entry.0)?), checker.constant(value, &entry.1)?))
            }
            (Some(_), _) => checker
                .fail(mistake!(last.span, "`{}` is not a map", last.text).hint(WHOLE_DEFAULT)),
        })?;
        if !set.insert((path.clone(), key.clone().map(OwnedKey))) {
            let what = if key.is_some() { "this entry of " } else { "" };
            return self.fail(mistake!(
                last.span,
                "{what}`{}` is given a default twice",
                last.text
            ));
        }
        let entry = match &key {
            Some(key) => Some(Value::Map(vec![(
                self.own(key.clone(), span)?,
                self.own(value.clone(), span)?,
            )])),
            None => None,
        };
        let whole = entry.as_ref().unwrap_or(&value);
        let fits = match property.storage {
            Storage::Accessor { .. } if self.registry.is_setting(id) => Ok(()),
            Storage::Accessor { .. } => {
                return self.fail(mistake!(
                    last.span,
                    "`{}` is computed, and has no default",
                    last.text
                ));
            }
            Storage::Host(field) => field.accepts(whole),
            Storage::Script => check_stored(&property.field.info, whole),
        };
        fits.or_else(|error| self.fail(mistake!(span, "{}", error.message())))?;
        match key {
            Some(key) => self.registry[class].default_entries.push((path, [key, value])),
            None => self.registry[class].defaults.push((path, value)),
        }
        Ok(())
    }
}
