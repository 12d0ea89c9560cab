//! The functions of structs and enums, and `static` functions.
//!
//! To the VM each is a global function without a name in the namespace. One that has a `self` takes it as its
//! first parameter, just as a native method of a value does.

use bpvm_model::Name;
use bpvm_model::bytecode::Dispatch;
use bpvm_model::registry::{Field, FunctionFlags, Global, Member, PropertyFlags};
use bpvm_model::types::{ClassId, FunctionId, Type};
use foldhash::HashMap;

use super::declare::duplicate;
use super::lowering::in_order;
use super::{Checker, Declared};
use crate::diagnostic::{Checked, Reported, mistake};
use crate::ir::{self, Kind};
use crate::source::Span;
use crate::syntax::tree::{DeclarationKind, ExpressionId, Function, Identifier, Modifier};

impl<'a> Checker<'a> {
    /// The type of the values of a struct, an enum or a class.
    pub(super) fn type_of(&self, global: Global) -> Option<Type> {
        match global {
            Global::Class(id) => Some(Type::Object(id)),
            Global::Struct(id) => Some(Type::Struct(id)),
            Global::Enum(id) => Some(self.registry.enum_type(id)),
            Global::Function(_) | Global::Constant(_) => None,
        }
    }

    /// Declares the functions of a struct or an enum.
    pub(super) fn declare_functions_of(&mut self, home: Global, item: Declared<'a>) {
        use Modifier::{Latent, Private, Pure, Ref, Static};
        let is_data = |part: &Declared<'_>| {
            matches!(part.kind, DeclarationKind::Variable(..) | DeclarationKind::Entry(..))
        };
        let mut taken = HashMap::<Name, &str>::default();
        for part in item.parts().filter(is_data) {
            taken.insert(part.name.text.into(), part.name.text);
        }
        for part in item.parts() {
            let Identifier { text, span } = part.name;
            match &part.kind {
                DeclarationKind::Function(_) if self.is_declaring() => self.report(mistake!(
                    span,
                    "a native function of a value stands by itself, with `@Method`"
                )),
                DeclarationKind::Function(function) => {
                    self.allow_modifiers(part, &[Private, Static, Pure, Latent, Ref]);
                    match taken.insert(text.into(), text) {
                        Some(other) => self.report(duplicate(
                            part.name,
                            other,
                            &format!("in `{}`", item.name.text),
                        )),
                        None => self.declare_function_of(home, part, function),
                    }
                }
                DeclarationKind::Entry(..) => {}
                _ if let Global::Enum(_) = home => {
                    self.report(mistake!(span, "after its entries, an enum holds only functions"))
                }
                DeclarationKind::Variable(..) => {}
                _ => self.report(mistake!(span, "a struct holds only `var` fields and functions")),
            }
        }
    }

    pub(super) fn declare_function_of(
        &mut self,
        home: Global,
        declaration: Declared<'a>,
        function: &Function<'_>,
    ) {
        let Identifier { text, span } = declaration.name;
        let is_static = declaration.has(Modifier::Static);
        if declaration.has(Modifier::Ref) && home.class().is_none() {
            if is_static {
                self.report(
                    mistake!(span, "the static `{text}` has no `self` to change")
                        .hint("remove `ref`"),
                );
            }
            if function.is_event || declaration.has(Modifier::Latent) {
                self.report(
                    mistake!(span, "`{text}` changes `self`, so it cannot wait")
                        .hint("wait in the blueprint that holds the value"),
                );
            }
        }
        let (info, _) = self.describe(declaration);
        let id = self.declare_function(info, None, declaration, function);
        self.registry[id].home = Some(home);
        self.findings.type_functions.insert((home, text.into()), id);
        match self.type_of(home).filter(|_| !is_static) {
            Some(ty) => {
                self.registry[id].flags |= FunctionFlags::EXTENSION;
                self.registry.add_extension(ty, id);
            }
            None => self.registry.add_static(home, id),
        }
    }

    /// A `static` function may hide a parent's, but nothing that its objects have.
    pub(super) fn check_static(&mut self, class: ClassId, declaration: Declared<'a>) {
        let name = declaration.name;
        let found = self
            .registry
            .supertypes(class)
            .find_map(|owner| Some((owner, self.registry[owner].member(name.text)?)));
        if let Some((owner, (other, member))) = found
            && !self.registry.member_info(member).is_native
        {
            self.report(duplicate(
                name,
                other,
                &format!("in `{}`", self.registry[owner].info.name),
            ));
        }
    }

    /// The first parameter of a function that has a value for its `self`.
    pub(super) fn self_parameter(
        &self,
        id: FunctionId,
        declaration: Declared<'a>,
    ) -> Option<Field> {
        let definition = &self.registry[id];
        let ty = self.type_of(
            definition.home.filter(|_| definition.flags.contains(FunctionFlags::EXTENSION))?,
        )?;
        let flags = if declaration.has(Modifier::Ref) {
            PropertyFlags::REF
        } else {
            PropertyFlags::empty()
        };
        Some(Field {
            info: self.info(Identifier { text: "self", ..declaration.name }),
            ty,
            flags,
            default: None,
        })
    }

    /// The `static` function of exactly this spelling that a type declares or inherits.
    pub(super) fn static_named(&self, home: Global, name: &str) -> Option<FunctionId> {
        let is_it = |id: &FunctionId| self.registry[*id].info.name.as_str() == name;
        let declared = |home| self.registry.statics(home).iter().copied().find(is_it);
        match home {
            Global::Class(class) => {
                self.registry.lineage(class).find_map(|class| declared(Global::Class(class)))
            }
            _ => declared(home),
        }
    }

    /// The function that `Type.Name` is. A variable that is named after its type does not hide that.
    pub(super) fn static_before(
        &self,
        base: ExpressionId,
        name: &str,
    ) -> Option<(Global, FunctionId)> {
        let path = self.path(base)?;
        let (home, ty) = self.global(path, |global| Some((global, self.type_of(global)?)))?;
        let function = self.static_named(home, name)?;
        self.type_of_variable(path)
            .is_none_or(|other| other.is_ok_and(|other| *other == ty))
            .then_some((home, function))
    }

    /// The function that a bare name means inside a type, unless it is a member of an object.
    pub(super) fn own_function(&self, name: &str) -> Option<FunctionId> {
        match (self.scope.home, self.scope.class) {
            (Some(home), _) => self
                .findings
                .type_functions
                .get(&(home, name.into()))
                .copied()
                .filter(|id| self.registry[*id].info.name.as_str() == name),
            (None, Some(class)) => self.static_named(Global::Class(class), name),
            (None, None) => None,
        }
    }

    /// Whether a `static` function of this name comes before the members. It hides only a native's.
    pub(super) fn is_nearer_than_members(&self, name: Identifier<'_>) -> bool {
        self.own_member(name, |_| true)
            .is_none_or(|member| self.registry.member_info(member).is_native)
    }

    /// The field of `self` that a bare name means inside a struct.
    pub(super) fn own_field(&self, name: &str) -> Option<&Field> {
        let id = self.scope.home?.structure().filter(|_| !self.scope.is_constant())?;
        self.registry[id].fields.iter().find(|field| field.info.name.as_str() == name)
    }

    /// One of these functions as a delegate. It has its own copy of `receiver`.
    pub(super) fn function_as_value(
        &mut self,
        id: FunctionId,
        span: Span,
        receiver: impl FnOnce(&mut Self) -> Checked<ir::Expression>,
    ) -> Checked<ir::Expression> {
        self.check_usable(Member::Function(id), span)?;
        let definition = &self.registry[id];
        if !definition.flags.contains(FunctionFlags::EXTENSION) {
            return self.delegate(id, Dispatch::Direct, None, span);
        }
        if definition.parameters.iter().any(Field::is_written_back) {
            return self.fail(
                mistake!(span, "`{}` has to be called", definition.info.name).hint("add `()`"),
            );
        }
        let ty = definition.delegate_type(1).ok_or(Reported)?;
        let receiver = receiver(self)?;
        Ok(ir::Expression::new(
            Kind::With(self.constant_delegate(id, span)?.into(), in_order([receiver])),
            ty,
            span,
        ))
    }

    /// Reports a `static` function that is named after a value, if `name` is one.
    pub(super) fn refuse_static(&mut self, ty: &Type, name: Identifier<'_>) -> Checked<()> {
        let home = match (ty, self.registry.enum_of(ty)) {
            (_, Some(id)) => Global::Enum(id),
            (Type::Struct(id), _) => Global::Struct(*id),
            (Type::Object(id) | Type::Class(id), _) => Global::Class(*id),
            _ => return Ok(()),
        };
        if self.static_named(home, name.text).is_none() {
            return Ok(());
        }
        self.fail(mistake!(name.span, "`{}` is static", name.text).hint(format!(
            "write `{}.{}`",
            self.registry.info(home).name,
            name.text
        )))
    }
}
