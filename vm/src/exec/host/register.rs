//! Turning the macros' descriptions into definitions: collect first, then link.
//!
//! Classes may mention each other in any order, so all of them get their ids before any gets its
//! members.

use std::any::TypeId;

use bpvm_model::error::{Error, ErrorKind, Result, error};
use bpvm_model::name::Name;
use bpvm_model::registry::{
    ClassDefinition, ClassFlags, ConstantDefinition, Field, FunctionDefinition, FunctionFlags,
    Global, Info, Member, Native, PropertyDefinition, PropertyFlags, Registry, RustField, Storage,
    Visibility,
};
use bpvm_model::types::{ClassId, FunctionId, Type};
use indexmap::IndexMap;

use super::built::Built;
use super::resolve::class_of_rust_type;
use super::spec::{ClassSpec, FunctionSpec, InfoSpec, Item, Members, Registration, Role, RustType};
use crate::image::{HostField, NativeStruct, Unreflected};

/// The module of everything that comes with bpvm. A game's own names hide its names, so that a
/// growing library breaks no game.
const LIBRARY: &str = "bpvm";

pub(super) fn refused(reason: impl std::fmt::Display) -> Error {
    error!(ErrorKind::Registration, "{reason}")
}

pub(super) fn info_of(spec: &InfoSpec) -> Info {
    let rust_crate = spec.module_path.split("::").next().unwrap_or_default();
    let is_library = matches!(rust_crate, "bpvm_vm" | "bpvm_stdlib");
    Info {
        name: spec.name.clone(),
        is_private: false,
        mod_name: None,
        module: if is_library { LIBRARY } else { rust_crate }.into(),
        origin: spec.module_path.clone(),
        metadata: spec.metadata.clone(),
        is_native: true,
        load: 0,
    }
}

pub(super) fn clash(old: &Info, new: &Info) -> Error {
    refused(format_args!(
        "`{}` in `{}` clashes with `{}` in `{}`",
        new.name, new.origin, old.name, old.origin
    ))
}

fn may_hide(old: &Info, new: &Info) -> bool {
    old.is_native && old.module == LIBRARY && new.module != LIBRARY
}

/// The registry with these items in it.
pub(super) fn register(
    registry: Registry,
    items: Vec<Registration>,
    built: &[Built],
) -> Result<Registry> {
    let mut registrar = Registrar {
        registry,
        unfinished: Vec::new(),
        mentioned: Vec::new(),
        named: IndexMap::new(),
    };
    let first_class = registrar.registry.classes.len();
    registrar.register(items)?;
    registrar.add_built(built, first_class)?;
    registrar.bring_methods();
    Ok(registrar.registry)
}

pub(super) struct Registrar {
    pub registry: Registry,
    /// The structs and enums whose fields are being resolved.
    pub unfinished: Vec<TypeId>,
    /// The structs and enums that have been defined, each with its members.
    pub mentioned: Vec<(TypeId, fn() -> Members)>,
    /// The types that were built at run time and have yet to be defined. One is `None` while it is being defined.
    pub named: IndexMap<Name, Option<Built>>,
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
        Ok(())
    }

    /// Gives their methods to the structs and enums that only came with something else. Nobody has
    /// asked for those, so they yield to all else, and one is left out if it needs a missing class.
    fn bring_methods(&mut self) {
        while let Some((rust_type, members)) = self.mentioned.pop() {
            if self.registry.registered.contains(&rust_type) {
                continue;
            }
            for method in setters_last(members().functions).filter(|it| it.role == Role::Extension)
            {
                let id = FunctionId::at(self.registry.functions.len());
                if self.add_function(method, None).is_ok() {
                    self.registry.unasked_methods.insert(id);
                }
            }
        }
    }
    pub(super) fn publish(&mut self, global: Global) -> Result<()> {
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
        for function in setters_last(members.functions) {
            let name = function.info.name.clone();
            self.add_function(function, class)
                .map_err(|error| error.about(format_args!("`{name}`")))?;
        }
        if let Some(class) = class {
            self.check_network_members(class).map_err(refused)?;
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

    fn check_network_members(&mut self, class: ClassId) -> Result<(), String> {
        for function in Vec::from_iter(self.registry[class].functions()) {
            self.registry.inherit_remote_flags(function);
            self.registry.check_remote(function)?;
        }
        for property in Vec::from_iter(self.registry[class].properties()) {
            self.registry.check_replicated(property)?;
            self.registry.add_last_notified(property);
        }
        Ok(())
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
    pub(super) fn add_function(
        &mut self,
        spec: FunctionSpec,
        class: Option<ClassId>,
    ) -> Result<()> {
        // A second borrow could be of what the first may change.
        for (position, context) in spec.contexts.iter().enumerate() {
            if spec.contexts[..position].iter().any(|other| other.id == context.id) {
                return Err(refused(format_args!(
                    "it asks twice for the context `{}`",
                    context.name
                )));
            }
        }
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
            closure: spec.closure,
            ..FunctionDefinition::default()
        };
        match (spec.role, class) {
            (Role::Global, _) if !definition.remote_flags().is_empty() => {
                Err(refused("it crosses the network, and so has to take its object"))
            }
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
        let is_setter =
            |definition: &FunctionDefinition| definition.flags.contains(FunctionFlags::SETTER);
        let is_rival = |id: &FunctionId| {
            self.registry[*id].info.name == definition.info.name
                && is_setter(&self.registry[*id]) == is_setter(&definition)
        };
        let rivals: Vec<_> =
            self.registry.extensions(&receiver).iter().copied().filter(is_rival).collect();
        for old in rivals {
            if self.registry.unasked_methods.contains(&old) {
                self.registry.remove_extension(&receiver, old);
            } else if !may_hide(&self.registry[old].info, &definition.info) {
                return Err(clash(&self.registry[old].info, &definition.info));
            }
        }
        self.check_accessor(&receiver, &definition)?;
        let id = self.registry.add_function(definition);
        self.registry.add_extension(receiver, id);
        Ok(())
    }

    /// Checks a getter or a setter of a value's property.
    fn check_accessor(&self, receiver: &Type, definition: &FunctionDefinition) -> Result<()> {
        let FunctionDefinition { info, flags, result, .. } = definition;
        if flags.contains(FunctionFlags::GETTER) {
            if result.is_none()
                || definition.delegate_type(0)
                    != Some(Type::delegate(vec![receiver.clone()], result.clone()))
            {
                return Err(refused(
                    "a getter takes only `self`, does not change it, and gives the value",
                ));
            }
            if let Type::Struct(id) = receiver
                && let Some(field) = self.registry[*id].field_index(&info.name)
            {
                return Err(clash(&self.registry[*id].fields[field].info, info));
            }
        }
        if flags.contains(FunctionFlags::SETTER) {
            let methods = self.registry.extensions(receiver).iter().map(|id| &self.registry[*id]);
            let getter = { methods }
                .rfind(|it| it.info.name == info.name && it.flags.contains(FunctionFlags::GETTER));
            let fits = match &definition.parameters[..] {
                [_, value] => {
                    !value.is_written_back()
                        && getter.is_some_and(|it| it.result.as_ref() == Some(&value.ty))
                }
                _ => false,
            };
            if !fits || result.is_some() {
                return Err(refused("a setter takes what its getter gives, and gives nothing"));
            }
        }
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
}

pub(super) fn setters_last(functions: Vec<FunctionSpec>) -> impl Iterator<Item = FunctionSpec> {
    let is_setter =
        |it: &FunctionSpec| it.role == Role::Setter || it.flags.contains(FunctionFlags::SETTER);
    let (setters, others): (Vec<_>, Vec<_>) = functions.into_iter().partition(is_setter);
    others.into_iter().chain(setters)
}
