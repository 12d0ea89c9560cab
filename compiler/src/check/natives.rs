//! Declaration files. What they declare becomes what registering the real natives would have made.

use bpvm_model::Name;
use bpvm_model::registry::{
    ClassFlags, Field, FunctionDefinition, FunctionFlags, Global, Member, PropertyFlags, Storage,
};
use bpvm_model::types::{ClassId, FunctionId, PropertyId, Type};
use foldhash::HashSet;

use super::declare::duplicate;
use super::{Checker, Declared};
use crate::diagnostic::{Checked, mistake};
use crate::source::{Purpose, Span};
use crate::syntax::tree::{DeclarationKind, Function, Identifier, Modifier};

#[derive(Default)]
pub(super) struct Natives<'a> {
    /// Where each top-level declaration begins, with its Rust crate.
    modules: Vec<(u32, Name)>,
    pub globals: Vec<(Global, Declared<'a>)>,
}

impl<'a> Checker<'a> {
    pub(super) fn is_declaring(&self) -> bool {
        self.files.purpose() == Purpose::Declarations
    }

    pub(super) fn native_module(&self, span: Span) -> Option<Name> {
        let modules = &self.natives.modules;
        let before = &modules[..modules.partition_point(|(start, _)| *start <= span.start)];
        before.last().map(|(_, module)| module.clone())
    }

    /// The top-level declarations, without those whose natives the VM has already.
    pub(super) fn wanted_items(&mut self) -> Vec<Declared<'a>> {
        let mut items: Vec<_> = self.tree.items.iter().collect();
        if !self.is_declaring() {
            return items;
        }
        let registry = &self.registry;
        let classes = registry.class_ids().map(Global::Class);
        let all =
            registry.globals().chain(classes).chain(registry.function_ids().map(Global::Function));
        let games =
            all.map(|global| registry.info(global)).filter(|it| it.is_native && !it.is_library());
        let linked: HashSet<_> = games.map(|info| info.module.clone()).collect();
        let mut file_start = None;
        let mut module = Name::default();
        items.retain(|item| {
            let file = self.files.at(item.name.span);
            if file_start.replace(file.start) != Some(file.start) {
                module = "game".into();
            }
            if let Some(name) = self.attribute_word(item, "Module") {
                module = name.text.into();
                if module == "bpvm" {
                    self.report(mistake!(name.span, "the module `bpvm` is the library's own"));
                }
            }
            self.natives.modules.push((item.start, module.clone()));
            !linked.contains(&module) && !self.has_native_named_as(item)
        });
        items
    }

    /// For a file that was written by hand, or before its crate was renamed.
    fn has_native_named_as(&self, item: Declared<'a>) -> bool {
        let name = self.attribute_word(item, "Name").unwrap_or(item.name);
        let mut others = self.registry.globals_named(name.text).map(|it| self.registry.info(it));
        !has_attribute(item, "Method")
            && !has_attribute(item, "Hidden")
            && others.any(|other| other.is_native && !other.is_library())
    }

    pub(super) fn native_function_flags(
        &mut self,
        owner: Option<ClassId>,
        declaration: Declared<'a>,
        function: &Function<'_>,
    ) -> FunctionFlags {
        use Modifier::{Abstract, Latent, Override, Pure};
        let Identifier { text: name, span } = declaration.name;
        let is_method = has_attribute(declaration, "Method");
        let has_default = has_attribute(declaration, "NativeEvent");
        let is_virtual =
            function.is_event || declaration.has(Abstract) || declaration.has(Override);
        let problem = match owner {
            _ if function.body.is_some() => Some("has its body in Rust: end it with `;`"),
            None if function.is_event => Some("belongs inside a blueprint"),
            Some(_) if is_method => Some("is in a blueprint, and needs no `@Method`"),
            _ if is_virtual && declaration.has(Latent) => {
                Some("can be overridden, and so cannot be `latent`")
            }
            _ if function.is_event && declaration.has(Abstract) => {
                Some("is `abstract`, and so a `function`")
            }
            _ => None,
        };
        if let Some(it) = problem {
            self.report(mistake!(span, "the native `{name}` {it}"));
        }

        let mut flags = FunctionFlags::empty();
        flags.set(FunctionFlags::PURE, declaration.has(Pure));
        flags.set(FunctionFlags::LATENT, declaration.has(Latent));
        flags.set(FunctionFlags::EVENT, function.is_event);
        flags.set(FunctionFlags::OVERRIDABLE, is_virtual);
        flags.set(FunctionFlags::ABSTRACT, declaration.has(Abstract));
        flags.set(
            FunctionFlags::EMPTY_BODY,
            function.is_event && !has_default && !declaration.has(Override),
        );
        flags.set(FunctionFlags::EXTENSION, is_method);
        flags.set(FunctionFlags::GETTER, has_attribute(declaration, "Getter"));
        flags.set(FunctionFlags::SETTER, has_attribute(declaration, "Setter"));
        flags
    }

    /// Applies the attributes that depend on a function's parameters.
    pub(super) fn resolve_native_function(
        &mut self,
        id: FunctionId,
        declaration: Declared<'a>,
    ) -> Checked<()> {
        for attribute in &declaration.attributes {
            let (flag, sort, fits): (_, _, fn(&Type) -> bool) = match attribute.name.text {
                "Printed" => (PropertyFlags::PRINTED, "`string`", |ty| *ty == Type::String),
                "TypesResult" => {
                    (PropertyFlags::TYPES_RESULT, "class", |ty| matches!(ty, Type::Class(_)))
                }
                _ => continue,
            };
            let Some(Identifier { text, span }) = self.word_of(attribute) else { continue };
            let mut parameters = self.registry[id].parameters.iter_mut();
            match parameters
                .find(|it| it.info.name == text && fits(&it.ty) && !it.is_written_back())
            {
                Some(parameter) => parameter.flags |= flag,
                None => return self.fail(mistake!(span, "there is no {sort} parameter `{text}`")),
            }
        }
        let function = &self.registry[id];
        let is_method = function.flags.contains(FunctionFlags::EXTENSION)
            && !function.flags.contains(FunctionFlags::LATENT);
        let reads = function.delegate_type(1).is_some()
            && function.parameters.len() == 1
            && function.result.is_some();
        if function.flags.contains(FunctionFlags::GETTER) && !(is_method && reads)
            || function.flags.contains(FunctionFlags::SETTER) && !is_method
        {
            let mistake = mistake!(declaration.name.span, "this cannot stand for a property");
            return self.fail(mistake.hint(
                "it is a `@Method`, and a getter takes only its value and gives the property's",
            ));
        }
        if self.registry[id].flags.contains(FunctionFlags::EXTENSION) {
            let receiver = self.registry[id].parameters.first();
            if receiver.is_none_or(|it| matches!(it.ty, Type::Object(_))) {
                return self.fail(mistake!(
                    declaration.name.span,
                    "a `@Method` needs a first parameter that is a value"
                ));
            }
            self.registry.publish_extension(id);
        }
        Ok(())
    }

    /// Puts a getter, and maybe a setter, behind a property that asks for them.
    pub(super) fn resolve_native_property(&mut self, id: PropertyId, declaration: Declared<'a>) {
        let has_setter = has_attribute(declaration, "Setter");
        if !has_attribute(declaration, "Getter") {
            if has_setter {
                self.report(mistake!(declaration.name.span, "a `@Setter` needs a `@Getter`"));
            }
            return;
        }
        let field = self.registry[id].field.clone();
        let owner = Some(self.registry[id].owner);
        let accessor = FunctionDefinition { info: field.info.clone(), owner, ..Default::default() };
        let getter = self.registry.add_function(FunctionDefinition {
            flags: FunctionFlags::PURE,
            result: Some(field.ty.clone()),
            ..accessor.clone()
        });
        let parameters = vec![Field { flags: PropertyFlags::empty(), default: None, ..field }];
        let setter = has_setter
            .then(|| self.registry.add_function(FunctionDefinition { parameters, ..accessor }));
        self.registry[id].storage = Storage::Accessor { getter, setter };
    }

    /// A native may hide the library's members without a word, but not the game's own.
    pub(super) fn check_native_member(
        &mut self,
        class: ClassId,
        member: Member,
        declaration: Declared<'a>,
    ) -> Checked<()> {
        let name = declaration.name;
        let Some(id) = member.function().filter(|_| declaration.has(Modifier::Override)) else {
            let inherited = self.registry.members_named(class, name.text).find(|it| *it != member);
            return match inherited.map(|it| self.registry.member_info(it)) {
                Some(other) if !other.is_library() => {
                    self.fail(duplicate(name, &other.name, "in a parent or an interface"))
                }
                _ => Ok(()),
            };
        };
        self.check_sound(member)?;
        let originals = self.registry.overridable_named(class, name.text);
        let matches = |it: &FunctionId| self.registry[id].has_signature_of(&self.registry[*it]);
        let Some(first) = originals.first().filter(|_| originals.iter().all(matches)) else {
            return self.fail(mistake!(
                name.span,
                "no parent or interface has a `{}` like this one to override",
                name.text
            ));
        };
        let inherited = FunctionFlags::EVENT | FunctionFlags::PURE | FunctionFlags::HIDDEN;
        let flags = self.registry[*first].flags & inherited;
        let definition = &mut self.registry[id];
        definition.flags = (definition.flags - FunctionFlags::EVENT) | flags;
        definition.overrides = originals;
        Ok(())
    }

    /// Comes last, since up to here the declarations name each other as they are written.
    pub(super) fn give_natives_their_names(&mut self) {
        for (global, declaration) in std::mem::take(&mut self.natives.globals) {
            self.registry.withdraw(global);
            if let Some(name) = self.attribute_word(declaration, "Name") {
                self.registry.info_mut(global).name = name.text.into();
            }
            if !has_attribute(declaration, "Hidden") {
                self.registry.publish(global);
            }
        }
    }
}

pub(super) fn has_attribute(declaration: Declared<'_>, name: &str) -> bool {
    declaration.attributes.iter().any(|attribute| attribute.name.text == name)
}

pub(super) fn native_class_flags(declaration: Declared<'_>) -> ClassFlags {
    let mut flags = ClassFlags::empty();
    flags.set(ClassFlags::SPAWNED, has_attribute(declaration, "Spawned"));
    flags.set(ClassFlags::HIDDEN, has_attribute(declaration, "Hidden"));
    flags
}

/// For an attribute of declaration files: what it goes on, whether this is that, and whether it takes a string.
pub(super) fn native_attribute(
    name: &str,
    kind: &DeclarationKind<'_>,
    is_global: bool,
) -> Option<(&'static str, bool, bool)> {
    use DeclarationKind::{Class, Dispatcher, Function, Variable};
    Some(match name {
        "Module" | "Name" => ("a top-level declaration", is_global, true),
        "Hidden" => ("a blueprint or a `var`", matches!(kind, Class { .. } | Variable(..)), false),
        "Spawned" => ("a blueprint", matches!(kind, Class { .. }), false),
        "NativeEvent" => ("an event", matches!(kind, Function(it) if it.is_event), false),
        "Method" => ("a function", matches!(kind, Function(_)), false),
        "Printed" | "TypesResult" => ("a function", matches!(kind, Function(_)), true),
        "Getter" | "Setter" => (
            "a `var` or a `@Method`",
            matches!(kind, Variable(..)) || is_global && matches!(kind, Function(_)),
            false,
        ),
        "Stored" => ("a `var`", matches!(kind, Variable(..)), true),
        "AnnouncesDestruction" => ("a dispatcher", matches!(kind, Dispatcher(_)), false),
        _ => return None,
    })
}
