//! Giving every declaration its id and its name, before any is looked into.
//!
//! That is what lets declarations use each other in any order, and across files.

use std::sync::Arc;

use bpvm_model::Value;
use bpvm_model::registry::{
    ClassDefinition, ClassFlags, ConstantDefinition, EnumDefinition, Field, FunctionDefinition,
    FunctionFlags, Global, Info, Member, PropertyDefinition, PropertyFlags, Storage,
    StructDefinition, Visibility,
};
use bpvm_model::types::{ClassId, ConstantId, FunctionId, Type};

use super::enums::has_fields;
use super::natives::{has_attribute, native_class_flags};
use super::{Checker, Declared, Progress};
use crate::diagnostic::{Mistake, mistake};
use crate::syntax::tree::{DeclarationKind as Kind, Function, Identifier, Modifier};

/// Stands until the real type is known.
const UNRESOLVED: Type = Type::Int;

fn visibility(declaration: Declared<'_>) -> Visibility {
    if declaration.has(Modifier::Private) {
        Visibility::Private
    } else if declaration.has(Modifier::Protected) {
        Visibility::Protected
    } else {
        Visibility::Public
    }
}

/// The mistake of declaring a name that is taken. `place` completes "it is declared…".
pub(super) fn duplicate(name: Identifier<'_>, other: &str, place: &str) -> Mistake {
    if other == name.text {
        return mistake!(name.span, "`{other}` is declared twice")
            .hint(format!("it is also declared {place}"));
    }
    mistake!(name.span, "`{}` differs from `{other}` only in case", name.text)
        .hint("reflection finds names whatever their case, so rename one")
}

impl<'a> Checker<'a> {
    pub(super) fn declare_globals(&mut self) {
        for item in self.wanted_items() {
            if let Kind::Module | Kind::Use = item.kind {
                continue;
            }
            let info = self.describe_global(item);
            // No native is private, since natives are in no module.
            let private = if self.is_declaring() { &[][..] } else { &[Modifier::Private] };
            let global = match &item.kind {
                Kind::Class { is_interface, .. } => {
                    self.allow_modifiers(
                        item,
                        &[private, if *is_interface { &[] } else { &[Modifier::Abstract] }]
                            .concat(),
                    );
                    let mut flags =
                        if *is_interface { ClassFlags::INTERFACE } else { ClassFlags::empty() };
                    flags.set(ClassFlags::ABSTRACT, item.has(Modifier::Abstract));
                    flags |= native_class_flags(item);
                    let id = self.registry.add_class(ClassDefinition::new(info, flags));
                    self.classes.push((id, item));
                    Global::Class(id)
                }
                Kind::Struct(_) => {
                    self.allow_modifiers(item, private);
                    let id = self.registry.add_struct(StructDefinition::named(info));
                    self.declare_functions_of(Global::Struct(id), item);
                    self.wait(Global::Struct(id), item)
                }
                Kind::Enum(entries, _) => {
                    self.allow_modifiers(item, private);
                    let id = self
                        .registry
                        .add_enum(EnumDefinition { info, ..EnumDefinition::default() });
                    if entries.iter().any(has_fields) {
                        self.registry.begin_variants(id);
                    }
                    self.declare_functions_of(Global::Enum(id), item);
                    self.wait(Global::Enum(id), item)
                }
                Kind::Constant(..) => {
                    self.allow_modifiers(item, private);
                    Global::Constant(self.declare_constant(info, None, item))
                }
                Kind::Function(function) => {
                    self.allow_modifiers(
                        item,
                        &[private, &[Modifier::Pure, Modifier::Latent]].concat(),
                    );
                    Global::Function(self.declare_function(info, None, item, function))
                }
                Kind::Test(_) if self.is_declaring() => {
                    self.report(mistake!(item.name.span, "a test belongs in a script"));
                    continue;
                }
                Kind::Test(_) => {
                    self.allow_modifiers(item, &[]);
                    continue;
                }
                Kind::Variable(..) => {
                    let hint = "make it a `const`, or a property of a blueprint";
                    self.report(
                        mistake!(item.name.span, "there are no global variables").hint(hint),
                    );
                    continue;
                }
                _ => {
                    self.report(mistake!(
                        item.name.span,
                        "`{}` belongs inside a blueprint",
                        item.name.text
                    ));
                    continue;
                }
            };
            if self.is_declaring() {
                if has_attribute(item, "Method") {
                    continue;
                }
                self.natives.globals.push((global, item));
            }
            self.publish(global, item.name);
        }
    }

    fn describe_global(&mut self, item: Declared<'a>) -> Info {
        let (mut info, _) = self.describe(item);
        info.name = self.name_in_module(item.name);
        info.is_private = item.has(Modifier::Private);
        // A former name without a module may be one in this module, or one in the root.
        if let Some(module) = self.module_at(item.name.span) {
            let bare = info.former_names().filter(|former| !former.contains('.'));
            let qualified: Vec<_> = bare
                .map(|former| ("RenamedFrom".into(), format!("{module}.{former}").into()))
                .collect();
            let first = info.metadata.iter().position(|(key, _)| key == "RenamedFrom").unwrap_or(0);
            info.metadata.splice(first..first, qualified);
            // A mod takes over nothing that the game or another mod has had.
            if info.mod_name.is_some() {
                info.metadata.retain(|(key, former)| {
                    key != "RenamedFrom" || former.split_once('.').is_some_and(|it| it.0 == module)
                });
            }
        }
        info
    }

    fn publish(&mut self, global: Global, name: Identifier<'_>) {
        let info = self.registry.info(global);
        // A module of this load reports the clash itself.
        if !info.is_native && self.is_module_of_earlier_load(&info.name) {
            return self.report(
                mistake!(name.span, "`{}` cannot share its name with a module", name.text)
                    .hint("rename one"),
            );
        }
        let others = self.registry.globals_named(&info.name).map(|other| self.registry.info(other));
        let may_hide = |it: &Info| if self.is_declaring() { it.is_library() } else { it.is_native };
        let taken = { others }.find(|other| !may_hide(other));
        match taken {
            Some(other) => {
                self.report(duplicate(name, other.split_name().1, &format!("in {}", other.origin)))
            }
            None => self.registry.publish(global),
        }
    }

    fn wait(&mut self, global: Global, declaration: Declared<'a>) -> Global {
        self.unfinished.insert(global, Progress::Waiting(declaration));
        self.values.push(global);
        global
    }

    fn declare_constant(
        &mut self,
        info: Info,
        owner: Option<ClassId>,
        declaration: Declared<'a>,
    ) -> ConstantId {
        let visibility = if owner.is_some() { visibility(declaration) } else { Visibility::Public };
        let value = Arc::new(Value::Int(0));
        let id = self.registry.add_constant(ConstantDefinition {
            info,
            owner,
            visibility,
            ty: UNRESOLVED,
            value,
        });
        self.wait(Global::Constant(id), declaration);
        id
    }

    pub(super) fn declare_function(
        &mut self,
        info: Info,
        owner: Option<ClassId>,
        declaration: Declared<'a>,
        function: &Function<'_>,
    ) -> FunctionId {
        let flags = if self.is_declaring() {
            self.native_function_flags(owner, declaration, function)
        } else {
            self.function_flags(owner, declaration, function)
        };
        let flags = if owner.is_some() && function.is_event {
            flags | super::network::remote_flags(declaration)
        } else {
            flags
        };
        // A global's visibility is in its `Info`.
        let is_global = self.tree.items.as_ptr_range().contains(&std::ptr::from_ref(declaration));
        let visibility = if is_global { Visibility::Public } else { visibility(declaration) };
        let definition =
            FunctionDefinition { info, owner, flags, visibility, ..Default::default() };
        let id = self.registry.add_function(definition);
        self.functions.push((id, declaration));
        id
    }

    fn function_flags(
        &mut self,
        owner: Option<ClassId>,
        declaration: Declared<'a>,
        function: &Function<'_>,
    ) -> FunctionFlags {
        let Identifier { text: name, span } = declaration.name;
        let is_in_interface = owner.is_some_and(|owner| self.registry[owner].is_interface());
        let is_abstract =
            declaration.has(Modifier::Abstract) || is_in_interface && !function.is_event;
        let problem = match function.body {
            _ if function.is_event && declaration.has(Modifier::Pure) => {
                Some(mistake!(span, "an event cannot be `pure`").hint("make it a `pure function`"))
            }
            _ if function.is_event && declaration.has(Modifier::Latent) => Some(
                mistake!(span, "an event cannot be `latent`")
                    .hint("it may wait as it is; for its callers to wait too, make it a `latent function`"),
            ),
            _ if function.is_event && function.result.is_some() => {
                Some(mistake!(span, "an event gives no result").hint("make it a `function`"))
            }
            Some(_) if is_in_interface || is_abstract => Some(
                mistake!(span, "`{name}` cannot have a body here")
                    .hint("end it with `;`, and give the body in an `override`"),
            ),
            None if !is_abstract && !function.is_event => {
                Some(mistake!(span, "the function `{name}` has no body").hint("add `{ }`"))
            }
            _ if is_abstract && owner.is_some_and(|owner| self.registry[owner].is_concrete()) => {
                Some(mistake!(span, "only an `abstract blueprint` can hold the abstract `{name}`"))
            }
            _ if is_abstract && declaration.has(Modifier::Private) => {
                Some(mistake!(span, "nothing could override the private, abstract `{name}`"))
            }
            _ => None,
        };
        let is_sound = problem.is_none();
        if let Some(problem) = problem {
            self.report(problem);
        }

        let mut flags = FunctionFlags::empty();
        flags.set(FunctionFlags::PURE, declaration.has(Modifier::Pure));
        flags.set(FunctionFlags::LATENT, declaration.has(Modifier::Latent) && !function.is_event);
        flags.set(FunctionFlags::EVENT, function.is_event);
        flags.set(FunctionFlags::OVERRIDABLE, owner.is_some());
        flags.set(FunctionFlags::ABSTRACT, is_abstract && is_sound);
        flags.set(FunctionFlags::EMPTY_BODY, function.body.is_none() && !is_abstract);
        flags
    }

    pub(super) fn declare_members(&mut self) {
        for (class, declaration) in self.classes.clone() {
            let Kind::Class { members, .. } = &declaration.kind else { continue };
            let declared = members
                .iter()
                .filter_map(|member| Some((self.declare_member(class, member)?, member)))
                .collect();
            self.members.insert(class, declared);
        }
    }

    fn declare_member(&mut self, owner: ClassId, declaration: Declared<'a>) -> Option<Member> {
        use Modifier::{Abstract, Latent, Override, Private, Protected, Pure, Static};
        let name = declaration.name;
        let is_interface = self.registry[owner].is_interface();
        if let Kind::Function(function) = &declaration.kind
            && declaration.has(Static)
            && !is_interface
            && !self.is_declaring()
        {
            self.allow_modifiers(declaration, &[Private, Protected, Static, Pure, Latent]);
            if let Some(other) =
                self.findings.type_functions.get(&(Global::Class(owner), name.text.into()))
            {
                let place = format!("earlier in `{}`", self.registry[owner].info.name);
                self.report(duplicate(name, &self.registry[*other].info.name, &place));
                return None;
            }
            self.declare_function_of(Global::Class(owner), declaration, function);
            return None;
        }
        let (info, mut flags) = self.describe(declaration);
        self.allow_modifiers(
            declaration,
            match declaration.kind {
                Kind::Function(_) if is_interface && self.is_declaring() => {
                    &[Abstract, Pure, Latent]
                }
                Kind::Function(_) if is_interface => &[Pure, Latent],
                Kind::Function(_) => &[Private, Protected, Abstract, Override, Pure, Latent],
                _ if is_interface => &[],
                Kind::Default { .. } => &[],
                Kind::Component(..) if declaration.has(Override) && !self.is_declaring() => {
                    &[Override]
                }
                _ => &[Private, Protected],
            },
        );
        let member = match &declaration.kind {
            Kind::Function(function) => {
                Member::Function(self.declare_function(info, Some(owner), declaration, function))
            }
            Kind::Constant(..) => {
                Member::Constant(self.declare_constant(info, Some(owner), declaration))
            }
            _ if is_interface => {
                self.report(mistake!(
                    name.span,
                    "an interface holds only functions, events and constants"
                ));
                return None;
            }
            Kind::Default { .. } => return None,
            Kind::Component(..) if declaration.has(Override) => return None,
            kind => {
                flags.set(PropertyFlags::COMPONENT, matches!(kind, Kind::Component(..)));
                flags.set(PropertyFlags::DISPATCHER, matches!(kind, Kind::Dispatcher(_)));
                Member::Property(self.registry.add_property(PropertyDefinition {
                    field: Field { info, ty: UNRESOLVED, flags, default: None },
                    owner,
                    visibility: visibility(declaration),
                    storage: Storage::Script,
                    parameters: Vec::new(),
                }))
            }
        };
        if let Some((other, _)) = self.registry[owner].member(name.text) {
            self.report(duplicate(
                name,
                other,
                &format!("earlier in `{}`", self.registry[owner].info.name),
            ));
            return None;
        }
        self.registry[owner].members.insert(name.text.into(), member);
        Some(member)
    }
}
