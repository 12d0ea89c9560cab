//! Resolves the types of properties, and the signatures of functions and dispatchers.
//!
//! This is done for the whole program before any body is checked, so a body can use any member.

use bpvm_model::Name;
use bpvm_model::registry::{Field, FunctionFlags, Global, Member, PropertyFlags};
use bpvm_model::types::{FunctionId, PropertyId, Type};
use foldhash::HashMap;

use super::declare::duplicate;
use super::scope::{Context, Scope};
use super::types::all;
use super::{Checker, Declared, Progress};
use crate::diagnostic::{Checked, mistake};
use crate::source::Span;
use crate::syntax::tree::{DeclarationKind, Function, Parameter, Passing};

impl<'a> Checker<'a> {
    /// All properties, and then all functions.
    fn signatures(&self) -> Vec<(Member, Declared<'a>)> {
        let members = self.classes.iter().flat_map(|(class, _)| &self.members[class]).copied();
        let functions =
            self.functions.iter().map(|(id, declaration)| (Member::Function(*id), *declaration));
        members.filter(|(member, _)| member.property().is_some()).chain(functions).collect()
    }

    pub(super) fn list_signatures(&mut self) {
        self.unresolved = self
            .signatures()
            .into_iter()
            .map(|(member, declaration)| (member, Progress::Waiting(declaration)))
            .collect();
    }

    pub(super) fn resolve_signatures(&mut self) {
        for (member, declaration) in self.signatures() {
            _ = self.resolve(member, declaration.name.span);
        }
    }

    /// Works out a member's type, unless that has been done. A constant may need it before its turn.
    pub(super) fn resolve(&mut self, member: Member, used_at: Span) -> Checked<()> {
        let declaration = match self.unresolved.get(&member) {
            None => return Ok(()),
            Some(Progress::Started) => {
                return self.fail(mistake!(
                    used_at,
                    "`{}` depends on itself",
                    self.registry.member_info(member).name
                ));
            }
            Some(Progress::Waiting(declaration)) => *declaration,
        };
        self.lengthen_chain(used_at)?;
        self.unresolved.insert(member, Progress::Started);
        let outcome = match (member, &declaration.kind) {
            (Member::Property(id), _) => {
                let scope = self.signature_scope(Some(Global::Class(self.registry[id].owner)));
                self.within(scope, |checker| checker.resolve_property(id, declaration))
            }
            (Member::Function(id), DeclarationKind::Function(function)) => {
                let scope = self.signature_scope(
                    self.registry[id].owner.map(Global::Class).or(self.registry[id].home),
                );
                let outcome = self
                    .within(scope, |checker| checker.resolve_function(id, declaration, function));
                outcome.and_then(|()| {
                    if self.is_declaring() {
                        self.resolve_native_function(id, declaration)
                    } else {
                        Ok(())
                    }
                })
            }
            _ => Ok(()),
        };
        self.unresolved.remove(&member);
        self.chain_length -= 1;
        outcome.inspect_err(|_| _ = self.findings.broken_members.insert(member))
    }

    /// A native's defaults were not written among its class's members, which must not hide their types.
    pub(super) fn signature_scope(&self, home: Option<Global>) -> Scope<'a> {
        Scope::inside(home.filter(|_| !self.is_declaring()), Context::Constant)
    }

    fn resolve_property(&mut self, id: PropertyId, declaration: Declared<'a>) -> Checked<()> {
        let (ty, default) = match &declaration.kind {
            &DeclarationKind::Variable(ty, value) => self.variable(declaration.name, ty, value)?,
            DeclarationKind::Component(name, _) => {
                (Type::Object(self.class_of_component(*name)?), None)
            }
            DeclarationKind::Dispatcher(parameters) => {
                let fields = self.parameters(parameters, Some("a dispatcher"), true)?;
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

    fn resolve_function(
        &mut self,
        id: FunctionId,
        declaration: Declared<'a>,
        function: &Function<'a>,
    ) -> Checked<()> {
        let is_latent = self.registry[id].flags.contains(FunctionFlags::LATENT);
        // A native event may give values back, and is then overridden as a function.
        let is_event = function.is_event && !self.is_declaring();
        let sort = is_event.then_some("an event").or(is_latent.then_some("a latent function"));
        let parameters = self.parameters(&function.parameters, sort, true);
        let result = function.result.map(|result| self.type_within(result, true)).transpose();
        let parameters = parameters?;
        let result = result?;
        let receiver = self.self_parameter(id, declaration);
        if let Some(home) = self.registry[id]
            .home
            .filter(|home| !matches!(self.unfinished.get(home), Some(Progress::Started)))
        {
            self.finish(home, Some(declaration.name.span))?;
        }
        self.registry[id].parameters = receiver.into_iter().chain(parameters).collect();
        self.registry[id].result = result;
        Ok(())
    }

    /// `by_value_only` names the sort of owner that takes no `ref` or `out`, if this is one. A
    /// signature does not hold its types, so it may name a struct that needs it for a default.
    pub(super) fn parameters(
        &mut self,
        parameters: &[Parameter<'a>],
        by_value_only: Option<&str>,
        is_signature: bool,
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
            let ty = self.type_within(ty, is_signature)?;
            let default = default.map(|default| self.constant(default, &ty)).transpose()?;
            Ok(Field { info, ty, flags, default })
        }))
    }
}
