//! Resolves the types of properties, and the signatures of functions and dispatchers.
//!
//! This is done for the whole program before any body is checked, so a body can use any member.

use bpvm_model::Name;
use bpvm_model::registry::{Field, FunctionFlags, Member, PropertyFlags};
use bpvm_model::types::{ClassId, FunctionId, PropertyId, Type};
use foldhash::HashMap;

use super::declare::duplicate;
use super::scope::{Context, Scope};
use super::types::all;
use super::{Checker, Declared};
use crate::diagnostic::{Checked, mistake};
use crate::syntax::tree::{DeclarationKind, Function, Parameter, Passing};

impl<'a> Checker<'a> {
    pub(super) fn resolve_signatures(&mut self) {
        let classes = self.classes.iter().map(|(class, _)| &self.members[class]);
        let properties = classes
            .flatten()
            .filter_map(|(member, declaration)| Some((member.property()?, *declaration)));
        for (id, declaration) in properties.collect::<Vec<_>>() {
            let scope = self.signature_scope(Some(self.registry[id].owner));
            if self.within(scope, |checker| checker.resolve_property(id, declaration)).is_err() {
                self.broken_members.insert(Member::Property(id));
            }
        }
        for (id, declaration) in self.functions.clone() {
            let DeclarationKind::Function(function) = &declaration.kind else { continue };
            let scope = self.signature_scope(self.registry[id].owner);
            let mut outcome = self.within(scope, |checker| checker.resolve_function(id, function));
            if self.is_declaring() {
                outcome = outcome.and_then(|()| self.resolve_native_function(id, declaration));
            }
            if outcome.is_err() {
                self.broken_members.insert(Member::Function(id));
            }
        }
    }

    /// A native's defaults were not written among its class's members, which must not hide their types.
    pub(super) fn signature_scope(&self, owner: Option<ClassId>) -> Scope<'a> {
        Scope::new(owner.filter(|_| !self.is_declaring()), Context::Constant)
    }

    fn resolve_property(&mut self, id: PropertyId, declaration: Declared<'a>) -> Checked<()> {
        let (ty, default) = match &declaration.kind {
            &DeclarationKind::Variable(ty, value) => self.variable(declaration.name, ty, value)?,
            DeclarationKind::Component(name, _) => {
                let class = self.named_class(*name)?;
                self.check_creatable(class, name.span)?;
                if self.registry.is_spawned(class) {
                    return self.fail(
                        mistake!(
                            name.span,
                            "`{}` is spawned, and cannot be a component",
                            name.text
                        )
                        .hint("use a `ChildActorComponent`"),
                    );
                }
                (Type::Object(class), None)
            }
            DeclarationKind::Dispatcher(parameters) => {
                let fields = self.parameters(parameters, Some("a dispatcher"))?;
                let listener =
                    Type::delegate(fields.iter().map(|field| field.ty.clone()).collect(), None);
                self.registry[id].parameters = fields;
                (Type::array(listener), None)
            }
            _ => return Ok(()),
        };
        self.registry[id].field.ty = ty;
        self.registry[id].field.default = default;
        if self.is_declaring() {
            self.resolve_native_property(id, declaration);
        }
        Ok(())
    }

    fn resolve_function(&mut self, id: FunctionId, function: &Function<'a>) -> Checked<()> {
        let is_latent = self.registry[id].flags.contains(FunctionFlags::LATENT);
        // A native event may give values back, and is then overridden as a function.
        let is_event = function.is_event && !self.is_declaring();
        let sort = is_event.then_some("an event").or(is_latent.then_some("a latent function"));
        let parameters = self.parameters(&function.parameters, sort);
        let result = function.result.map(|result| self.resolve_type(result)).transpose();
        let parameters = parameters?;
        let result = result?;
        self.registry[id].parameters = parameters;
        self.registry[id].result = result;
        Ok(())
    }

    /// `by_value_only` names the sort of owner that takes no `ref` or `out`, if this is one.
    fn parameters(
        &mut self,
        parameters: &[Parameter<'a>],
        by_value_only: Option<&str>,
    ) -> Checked<Vec<Field>> {
        let mut seen = HashMap::<Name, &str>::default();
        all(parameters.iter().map(|&Parameter { passing, name, ty, default }| {
            let info = self.info(name);
            if let Some(other) = seen.insert(info.name.clone(), name.text) {
                return self.fail(duplicate(name, other, "as an earlier parameter"));
            }
            let flags = match passing {
                Passing::Value => PropertyFlags::empty(),
                Passing::Ref => PropertyFlags::REF,
                Passing::Out => PropertyFlags::OUT,
            };
            if let Some(owner) = by_value_only.filter(|_| passing != Passing::Value) {
                return self
                    .fail(mistake!(name.span, "{owner} takes no `ref` or `out` parameters"));
            }
            if let Some(default) = default.filter(|_| passing != Passing::Value) {
                return self.fail(mistake!(
                    self.tree[default].span,
                    "a `ref` or `out` parameter has no default"
                ));
            }
            let ty = self.resolve_type(ty)?;
            let default = default.map(|default| self.constant(default, &ty)).transpose()?;
            Ok(Field { info, ty, flags, default })
        }))
    }
}
