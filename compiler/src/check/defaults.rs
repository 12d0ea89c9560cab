//! Checks `default`, and the arguments of a component, which are defaults too.
//!
//! Each becomes a path of properties and a constant. The VM applies those to the class's default
//! object, so no code runs for them.

use bpvm_model::registry::{PropertyFlags, Storage};
use bpvm_model::types::{ClassId, PropertyId, Type};
use foldhash::HashSet;

use super::{Checker, Declared};
use crate::diagnostic::{Checked, mistake};
use crate::outline::check_stored;
use crate::syntax::tree::{DeclarationKind, ExpressionId, Identifier};

impl<'a> Checker<'a> {
    /// Adds what a `default`, or a component's arguments, set. `set` has the paths so far.
    pub(super) fn check_defaults(
        &mut self,
        class: ClassId,
        member: Declared<'a>,
        set: &mut HashSet<Vec<PropertyId>>,
    ) {
        match &member.kind {
            DeclarationKind::Default(rest, value) => {
                let path: Vec<_> = [member.name].into_iter().chain(rest.iter().copied()).collect();
                _ = self.add_default(class, &path, *value, set);
            }
            DeclarationKind::Component(_, arguments) => {
                for argument in arguments {
                    _ = self.property_name(argument).and_then(|name| {
                        self.add_default(class, &[member.name, name], argument.value, set)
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
        value: ExpressionId,
        set: &mut HashSet<Vec<PropertyId>>,
    ) -> Checked<()> {
        let mut holder = class;
        let mut path = Vec::new();
        let last = names[names.len() - 1];
        for name in &names[..names.len() - 1] {
            let property = self.property_named(holder, *name)?;
            let field = &self.registry[property].field;
            let (Type::Object(component), true) =
                (&field.ty, field.flags.contains(PropertyFlags::COMPONENT))
            else {
                return self.fail(
                    mistake!(name.span, "`{}` is not a component", name.text)
                        .hint("give the whole property its default"),
                );
            };
            holder = *component;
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
        if !set.insert(path.clone()) {
            return self.fail(mistake!(last.span, "`{}` is given a default twice", last.text));
        }
        let span = self.tree[value].span;
        let scope = self.signature_scope(Some(class));
        let value = self.within(scope, |checker| checker.constant(value, &property.field.ty))?;
        let fits = match property.storage {
            Storage::Accessor { .. } => {
                return self.fail(mistake!(
                    last.span,
                    "`{}` is computed, and has no default",
                    last.text
                ));
            }
            Storage::Host(field) => field.accepts(&value),
            Storage::Script => check_stored(&property.field.info, &value),
        };
        fits.or_else(|error| self.fail(mistake!(span, "{}", error.message())))?;
        self.registry[class].defaults.push((path, value));
        Ok(())
    }
}
