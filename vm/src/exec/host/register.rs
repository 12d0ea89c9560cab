//! Turning the macros' descriptions into definitions: collect first, then link.
//!
//! Classes may mention each other in any order, so all of them get their ids before any gets its
//! members.

use std::any::TypeId;
use std::sync::Arc;

use bpvm_model::error::{Error, ErrorKind, Result, error};
use bpvm_model::name::Name;
use bpvm_model::registry::{
    ClassDefinition, ClassFlags, ConstantDefinition, EnumDefinition, Field, FunctionDefinition,
    FunctionFlags, Global, Info, Member, Native, PropertyDefinition, PropertyFlags, Registry,
    RustField, Storage, StructDefinition, Visibility,
};
use bpvm_model::types::{ClassId, FunctionId, Type};

use super::resolve::{class_of_rust_type, resolve_spec};
use super::spec::{
    ClassSpec, FieldSpec, FunctionSpec, InfoSpec, Item, Members, Registration, Role, RustType,
    TypeSpec,
};
use crate::image::{HostField, NativeStruct, Unreflected};

/// The module of everything that comes with bpvm. A game's own names hide its names, so that a
/// growing library breaks no game.
const LIBRARY: &str = "bpvm";

pub(super) fn refused(reason: impl std::fmt::Display) -> Error {
    error!(ErrorKind::Registration, "{reason}")
}

fn info_of(spec: &InfoSpec) -> Info {
    let rust_crate = spec.module_path.split("::").next().unwrap_or_default();
    let is_library = matches!(rust_crate, "bpvm_vm" | "bpvm_stdlib");
    Info {
        name: spec.name.into(),
        is_private: false,
        module: if is_library { LIBRARY } else { rust_crate }.into(),
        origin: spec.module_path.into(),
        metadata: spec
            .metadata
            .iter()
            .map(|(key, value)| ((*key).into(), (*value).into()))
            .collect(),
        is_native: true,
        load: 0,
    }
}

fn clash(old: &Info, new: &Info) -> Error {
    refused(format_args!(
        "`{}` in `{}` clashes with `{}` in `{}`",
        new.name, new.origin, old.name, old.origin
    ))
}

fn may_hide(old: &Info, new: &Info) -> bool {
    old.is_native && old.module == LIBRARY && new.module != LIBRARY
}

/// The registry with these items in it.
pub(super) fn register(registry: Registry, items: Vec<Registration>) -> Result<Registry> {
    let mut registrar = Registrar { registry, unfinished: Vec::new(), mentioned: Vec::new() };
    registrar.register(items).map(|()| registrar.registry)
}

struct Registrar {
    registry: Registry,
    /// The structs whose fields are being resolved.
    unfinished: Vec<TypeId>,
    /// The structs and enums that have been defined, each with its members.
    mentioned: Vec<(TypeId, fn() -> Members)>,
}

impl Registrar {
    fn register(&mut self, mut all: Vec<Registration>) -> Result<()> {
        all.retain(|registration| self.registry.registered.insert(registration.rust_type.id));
        let mut ids = Vec::new();
        for Registration { rust_type, item, .. } in &all {
            ids.push(if let Item::Class(class) = item {
                Some(self.declare(*rust_type, class)?)
            } else {
                None
            });
        }
        for (registration, id) in all.iter().zip(&ids) {
            if let (Item::Class(class), Some(id)) = (&registration.item, id) {
                self.link_parents(*id, class).map_err(|error| {
                    error.about(format_args!("`{}`", registration.rust_type.name))
                })?;
            }
        }
        // A class's members come after its parent's and its interfaces', which they may override.
        let mut all: Vec<_> = all.into_iter().zip(ids).collect();
        all.sort_by_key(|(_, id)| {
            id.map(|id| {
                (
                    id != ClassId::OBJECT,
                    !self.registry[id].is_interface(),
                    self.registry.lineage(id).count(),
                )
            })
        });
        for (registration, class) in all {
            let name = registration.rust_type.name;
            self.define(registration, class)
                .map_err(|error| error.about(format_args!("`{name}`")))?;
        }
        self.bring_methods();
        Ok(())
    }

    /// Gives their methods to the structs and enums that only came with something else. Nobody has
    /// asked for those, so they yield to all else, and one is left out if it needs a missing class.
    fn bring_methods(&mut self) {
        while let Some((rust_type, members)) = self.mentioned.pop() {
            if self.registry.registered.contains(&rust_type) {
                continue;
            }
            for method in members().functions.into_iter().filter(|it| it.role == Role::Extension) {
                let id = FunctionId::at(self.registry.functions.len());
                if self.add_function(method, None).is_ok() {
                    self.registry.unasked_methods.insert(id);
                }
            }
        }
    }

    fn publish(&mut self, global: Global) -> Result<()> {
        let new = self.registry.info(global);
        let others = self.registry.globals_named(&new.name).map(|other| self.registry.info(other));
        if let Some(old) = { others }.find(|old| !may_hide(old, new)) {
            return Err(clash(old, new));
        }
        self.registry.publish_native(global);
        Ok(())
    }

    fn publish_type(&mut self, rust_type: RustType, global: Global) -> Result<()> {
        self.registry.rust_types.insert(rust_type.id, global);
        self.publish(global)
    }

    fn declare(&mut self, rust_type: RustType, spec: &ClassSpec) -> Result<ClassId> {
        let info = info_of(&spec.info);
        let flags = spec.flags;
        let unreflected = spec.unreflected.iter().filter(|(_, _, size, _)| *size > 0);
        let unreflected = unreflected
            .map(|&(field, offset, size, treatment)| {
                let name = format!("{}.{field}", info.name).into();
                Unreflected { name, offset, size, treatment }
            })
            .collect();
        let fields = spec
            .properties
            .iter()
            .map(|&(_, offset, access)| HostField { offset, access })
            .collect();
        let native =
            Some(Native::new(NativeStruct { instance: spec.instance, fields, unreflected }));
        let id = self.registry.add_class(ClassDefinition {
            info,
            flags,
            native,
            ..ClassDefinition::default()
        });
        if flags.contains(ClassFlags::HIDDEN) {
            self.registry.rust_types.insert(rust_type.id, Global::Class(id));
        } else {
            self.publish_type(rust_type, Global::Class(id))?;
        }
        Ok(id)
    }

    fn link_parents(&mut self, id: ClassId, spec: &ClassSpec) -> Result<()> {
        let find = |rust_type: &RustType, role: &str, is_interface: bool| {
            let class = class_of_rust_type(&self.registry, *rust_type)
                .map_err(|error| error.about(format_args!("its {role}")))?;
            if self.registry[class].is_interface() != is_interface {
                return Err(refused(format_args!("`{}` cannot be its {role}", rust_type.name)));
            }
            Ok(class)
        };
        let parent =
            spec.parent.as_ref().map(|parent| find(parent, "parent", false)).transpose()?;
        let interfaces =
            spec.interfaces.iter().map(|it| find(it, "interface", true)).collect::<Result<_>>()?;
        self.registry[id].parent = parent;
        self.registry[id].interfaces = interfaces;
        Ok(())
    }

    fn define(
        &mut self,
        Registration { item, members, .. }: Registration,
        class: Option<ClassId>,
    ) -> Result<()> {
        match (item, class) {
            (Item::Class(spec), Some(owner)) => {
                for (index, (field, _, access)) in spec.properties.into_iter().enumerate() {
                    let field = self.field(field)?;
                    self.add_property(
                        owner,
                        field,
                        Storage::Host(RustField { index, check: access.value_check() }),
                        Vec::new(),
                    )?;
                }
            }
            (Item::Value(spec), _) => _ = self.resolve(&spec)?,
            _ => {}
        }
        for constant in members.constants {
            let Field { info, ty, default, .. } = self.field(constant)?;
            let value = default.ok_or_else(|| refused("a constant has no value"))?;
            let visibility = Visibility::Public;
            let id = self.registry.add_constant(ConstantDefinition {
                info,
                owner: class,
                visibility,
                ty,
                value,
            });
            match class {
                Some(class) => self.add_member(class, Member::Constant(id))?,
                None => self.publish(Global::Constant(id))?,
            }
        }
        let (setters, others): (Vec<_>, _) =
            members.functions.into_iter().partition(|it| it.role == Role::Setter);
        for function in others.into_iter().chain(setters) {
            let name = function.info.name;
            self.add_function(function, class)
                .map_err(|error| error.about(format_args!("`{name}`")))?;
        }
        let concrete = class.filter(|class| self.registry[*class].is_concrete());
        match concrete.and_then(|class| self.registry.missing_bodies(class).next()) {
            Some(missing) => Err(refused(format_args!(
                "it does not override `{}`",
                self.registry.qualified_name(missing)
            ))),
            None => Ok(()),
        }
    }

    fn add_member(&mut self, class: ClassId, member: Member) -> Result<()> {
        let new = self.registry.member_info(member);
        let overrides =
            member.function().map_or(&[][..], |function| &self.registry[function].overrides);
        let is_own = self.registry[class].member(&new.name).is_some();
        let inherited = self.registry.members_named(class, &new.name).next();
        if let Some(old) = inherited
            .filter(|_| is_own || overrides.is_empty())
            .map(|it| self.registry.member_info(it))
            && !may_hide(old, new)
        {
            return Err(clash(old, new));
        }
        let name = new.name.clone();
        self.registry[class].members.insert(name, member);
        Ok(())
    }

    fn add_property(
        &mut self,
        owner: ClassId,
        field: Field,
        storage: Storage,
        parameters: Vec<Field>,
    ) -> Result<()> {
        let visibility = Visibility::Public;
        let id = self.registry.add_property(PropertyDefinition {
            field,
            owner,
            visibility,
            storage,
            parameters,
        });
        self.add_member(owner, Member::Property(id))
    }

    fn add_function(&mut self, spec: FunctionSpec, class: Option<ClassId>) -> Result<()> {
        let mut definition = FunctionDefinition {
            info: info_of(&spec.info),
            flags: spec.flags,
            parameters: spec
                .parameters
                .into_iter()
                .map(|it| self.field(it))
                .collect::<Result<_>>()?,
            result: spec.result.map(|result| self.resolve(&result)).transpose()?,
            native: spec.body.map(Native::new),
            ..FunctionDefinition::default()
        };
        match (spec.role, class) {
            (Role::Global, _) => {
                let id = self.registry.add_function(definition);
                self.publish(Global::Function(id))
            }
            (Role::Extension, _) => {
                definition.flags |= FunctionFlags::EXTENSION;
                self.add_extension(definition)
            }
            (role, Some(owner)) => {
                self.add_method(role, owner, FunctionDefinition { owner: class, ..definition })
            }
            (_, None) => Err(refused("it takes an object, but is not in a class")),
        }
    }

    fn add_extension(&mut self, definition: FunctionDefinition) -> Result<()> {
        let receiver = definition.parameters.first().map(|parameter| parameter.ty.clone());
        let receiver = receiver.filter(|ty| !matches!(ty, Type::Object(_)));
        let receiver = receiver
            .ok_or_else(|| refused("a `method` needs a first parameter that is a value"))?;
        let is_superseded = |id: &FunctionId| {
            self.registry.unasked_methods.contains(id)
                && self.registry[*id].info.name == definition.info.name
        };
        if let Some(old) = self.registry.extensions(&receiver).iter().copied().find(is_superseded) {
            self.registry.remove_extension(&receiver, old);
        }
        let mut others =
            self.registry.extensions(&receiver).iter().map(|id| &self.registry[*id].info);
        if let Some(old) =
            others.find(|old| old.name == definition.info.name && !may_hide(old, &definition.info))
        {
            return Err(clash(old, &definition.info));
        }
        let id = self.registry.add_function(definition);
        self.registry.add_extension(receiver, id);
        Ok(())
    }

    fn add_method(
        &mut self,
        role: Role,
        owner: ClassId,
        mut definition: FunctionDefinition,
    ) -> Result<()> {
        let field = |definition: &FunctionDefinition, ty, flags| Field {
            info: definition.info.clone(),
            ty,
            flags,
            default: None,
        };
        match role {
            Role::Dispatcher(flags) => {
                let listener = definition
                    .delegate_type(0)
                    .ok_or_else(|| refused("a dispatcher has no `&mut` parameters"))?;
                let field =
                    field(&definition, Type::array(listener), PropertyFlags::DISPATCHER | flags);
                self.add_property(owner, field, Storage::Script, definition.parameters)
            }
            Role::Getter => {
                let ty = definition.result.clone().filter(|_| definition.parameters.is_empty());
                let ty = ty.ok_or_else(|| refused("a getter takes nothing and gives the value"))?;
                let field = field(&definition, ty, PropertyFlags::empty());
                let getter = self.registry.add_function(definition);
                self.add_property(
                    owner,
                    field,
                    Storage::Accessor { getter, setter: None },
                    Vec::new(),
                )
            }
            Role::Setter => {
                let property = self.registry[owner]
                    .member(&definition.info.name)
                    .and_then(|(_, it)| it.property());
                let takes = property.map(|property| {
                    Type::delegate(vec![self.registry[property].field.ty.clone()], None)
                });
                let property = property.filter(|_| definition.delegate_type(0) == takes);
                let id = self.registry.add_function(definition);
                match property.map(|property| &mut self.registry[property].storage) {
                    Some(Storage::Accessor { setter, .. }) => *setter = Some(id),
                    _ => {
                        return Err(refused(
                            "a setter takes what its getter gives, and gives nothing",
                        ));
                    }
                }
                Ok(())
            }
            _ => {
                if role == Role::Override {
                    definition.overrides = self.originals(owner, &definition)?;
                    let inherited = FunctionFlags::EVENT
                        | FunctionFlags::OVERRIDABLE
                        | FunctionFlags::PURE
                        | FunctionFlags::HIDDEN;
                    definition.flags |= self.registry[definition.overrides[0]].flags & inherited;
                }
                let id = self.registry.add_function(definition);
                self.add_member(owner, Member::Function(id))
            }
        }
    }

    fn originals(
        &self,
        owner: ClassId,
        definition: &FunctionDefinition,
    ) -> Result<Vec<FunctionId>> {
        let originals = self.registry.overridable_named(owner, &definition.info.name);
        if originals.is_empty() {
            return Err(refused("no parent or interface has an event of this name to override"));
        }
        match originals.iter().find(|id| !definition.has_signature_of(&self.registry[**id])) {
            Some(other) => Err(refused(format_args!(
                "it does not match `{}`",
                self.registry.signature_text(*other)
            ))),
            None => Ok(originals),
        }
    }

    fn field(&mut self, spec: FieldSpec) -> Result<Field> {
        let about = |error: Error| error.about(format_args!("`{}`", spec.info.name));
        let ty = self.resolve(&spec.spec).map_err(about)?;
        let default = spec.default.transpose().map_err(about)?;
        default
            .iter()
            .try_for_each(|value| self.registry.check_value(value, &ty))
            .map_err(about)?;
        Ok(Field {
            info: info_of(&spec.info),
            ty,
            flags: spec.flags,
            default: default.map(Arc::new),
        })
    }

    /// The type, with any struct or enum in it defined on the way.
    fn resolve(&mut self, spec: &TypeSpec) -> Result<Type> {
        self.define_values(spec)?;
        resolve_spec(&self.registry, spec)
    }

    fn define_values(&mut self, spec: &TypeSpec) -> Result<()> {
        match spec {
            TypeSpec::Struct(rust_type, _) if self.unfinished.contains(&rust_type.id) => {
                Err(refused(format_args!(
                    "`{}` contains itself: make trees of objects",
                    rust_type.name
                )))
            }
            TypeSpec::Struct(rust_type, _) | TypeSpec::Enum(rust_type, _)
                if self.registry.rust_types.contains_key(&rust_type.id) =>
            {
                Ok(())
            }
            TypeSpec::Struct(rust_type, describe) => {
                let spec = describe();
                self.mentioned.push((rust_type.id, spec.members));
                self.unfinished.push(rust_type.id);
                let fields: Vec<_> =
                    spec.fields.into_iter().map(|it| self.field(it)).collect::<Result<_>>()?;
                self.unfinished.pop();
                check_distinct(fields.iter().map(|field| &field.info))?;
                let info = info_of(&spec.info);
                let is_marked =
                    info.is_library() && info.metadata.iter().any(|(key, _)| key == "Vector");
                let is_vector = spec.is_vector || is_marked;
                let id = self.registry.add_struct(StructDefinition {
                    info,
                    is_vector,
                    ..StructDefinition::default()
                });
                let laid_out = self.registry.lay_out_struct(id, fields);
                laid_out
                    .map_err(|reason| refused(format_args!("`{}` is {reason}", rust_type.name)))?;
                self.publish_type(*rust_type, Global::Struct(id))
            }
            TypeSpec::Enum(rust_type, describe) => {
                let spec = describe();
                self.mentioned.push((rust_type.id, spec.members));
                let entries: Vec<_> =
                    spec.entries.iter().map(|(info, value)| (info_of(info), *value)).collect();
                check_distinct(entries.iter().map(|(info, _)| info))?;
                let entries =
                    entries.into_iter().map(|entry| (entry.0.name.clone(), entry)).collect();
                let id = self.registry.add_enum(EnumDefinition {
                    info: info_of(&spec.info),
                    entries,
                    variants: None,
                });
                self.publish_type(*rust_type, Global::Enum(id))
            }
            TypeSpec::Array(element) | TypeSpec::Set(element) => self.define_values(element),
            TypeSpec::Map(entry) => {
                [&entry.0, &entry.1].into_iter().try_for_each(|it| self.define_values(it))
            }
            TypeSpec::Delegate(parameters, result) => {
                parameters.iter().chain(result.as_deref()).try_for_each(|it| self.define_values(it))
            }
            _ => Ok(()),
        }
    }
}

fn check_distinct<'a>(infos: impl Iterator<Item = &'a Info>) -> Result<()> {
    let mut seen = foldhash::HashMap::<&Name, &Info>::default();
    for new in infos {
        seen.insert(&new.name, new).map_or(Ok(()), |old| Err(clash(old, new)))?;
    }
    Ok(())
}
