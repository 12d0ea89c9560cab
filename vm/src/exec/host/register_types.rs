//! Defining the structs, enums and optionals that natives mention.
//!
//! A value type holds its fields' types, so each is defined on demand, after those.

use std::sync::Arc;

use bpvm_model::error::{Error, Result};
use bpvm_model::name::Name;
use bpvm_model::registry::{EnumDefinition, Field, Global, Info, StructDefinition};
use bpvm_model::types::Type;

use super::built::Built;
use super::register::{Registrar, clash, info_of, refused};
use super::resolve::resolve_spec;
use super::{EnumSpec, FieldSpec, Members, RustType, StructSpec, TypeSpec};

impl Registrar {
    pub(super) fn field(&mut self, spec: FieldSpec) -> Result<Field> {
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

    fn fields(&mut self, specs: Vec<FieldSpec>) -> Result<Vec<Field>> {
        let fields: Vec<_> = specs.into_iter().map(|it| self.field(it)).collect::<Result<_>>()?;
        check_distinct(fields.iter().map(|field| &field.info)).map(|()| fields)
    }

    /// The type, with any struct or enum in it defined on the way.
    pub(super) fn resolve(&mut self, spec: &TypeSpec) -> Result<Type> {
        self.define_values(spec)?;
        resolve_spec(&self.registry, spec)
    }

    fn define_values(&mut self, spec: &TypeSpec) -> Result<()> {
        match spec {
            TypeSpec::Struct(rust_type, _) | TypeSpec::Enum(rust_type, _)
                if self.registry.rust_types.contains_key(&rust_type.id) =>
            {
                Ok(())
            }
            TypeSpec::Struct(rust_type, describe) => {
                let spec = describe();
                self.define_rust_type(*rust_type, spec.members, |it| it.define_struct(spec))
            }
            TypeSpec::Enum(rust_type, describe) => {
                let spec = describe();
                self.define_rust_type(*rust_type, spec.members, |it| it.define_enum(spec))
            }
            TypeSpec::Named(name) => self.define_named(name),
            TypeSpec::Optional(inner) => {
                let inner = self.resolve(inner)?;
                self.registry
                    .optional(&inner)
                    .map(drop)
                    .map_err(|reason| refused(format_args!("the optional is {reason}")))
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

    fn define_rust_type(
        &mut self,
        rust_type: RustType,
        members: fn() -> Members,
        define: impl FnOnce(&mut Self) -> Result<Global>,
    ) -> Result<()> {
        if self.unfinished.contains(&rust_type.id) {
            return Err(contains_itself(rust_type.name));
        }
        self.mentioned.push((rust_type.id, members));
        self.unfinished.push(rust_type.id);
        let global = define(self);
        self.unfinished.pop();
        let global = global?;
        self.registry.rust_types.insert(rust_type.id, global);
        self.publish(global)
    }

    /// Defines a type that was built at run time, if it is waiting for that.
    fn define_named(&mut self, name: &Name) -> Result<()> {
        let Some(waiting) = self.named.get_mut(name) else { return Ok(()) };
        let global = match waiting.take() {
            Some(Built::Struct(mut spec)) => {
                self.complete_defaults(&mut spec.fields)?;
                self.define_struct(spec)?
            }
            Some(Built::Enum(spec)) => self.define_enum(spec)?,
            _ => return Err(contains_itself(name)),
        };
        self.named.swap_remove(name);
        self.publish(global)
    }

    fn define_struct(&mut self, spec: StructSpec) -> Result<Global> {
        let fields = bpvm_model::with_stack(|| self.fields(spec.fields))?;
        let info = info_of(&spec.info);
        let is_marked = info.is_library() && info.metadata.iter().any(|(key, _)| key == "Vector");
        let is_vector = spec.is_vector || is_marked;
        let id = self.registry.add_struct(StructDefinition {
            is_vector,
            describe: spec.describe,
            ..StructDefinition::named(info)
        });
        let laid_out = self.registry.lay_out_struct(id, fields);
        laid_out.map_err(|reason| refused(format_args!("`{}` is {reason}", spec.info.name)))?;
        Ok(Global::Struct(id))
    }

    fn define_enum(&mut self, spec: EnumSpec) -> Result<Global> {
        let entries: Vec<_> =
            spec.entries.iter().map(|(info, value, _)| (info_of(info), *value)).collect();
        if entries.is_empty() {
            return Err(refused("an enum needs an entry"));
        }
        check_distinct(entries.iter().map(|(info, _)| info))?;
        let payloads = spec
            .entries
            .into_iter()
            .map(|(.., fields)| bpvm_model::with_stack(|| self.fields(fields)));
        let payloads = payloads.collect::<Result<Vec<_>>>()?;
        let entries = entries.into_iter().map(|entry| (entry.0.name.clone(), entry)).collect();
        let id = self.registry.add_enum(EnumDefinition {
            info: info_of(&spec.info),
            entries,
            variants: None,
        });
        if payloads.iter().any(|fields| !fields.is_empty()) {
            self.registry.begin_variants(id);
            let laid_out = self.registry.lay_out_variants(id, payloads);
            laid_out.map_err(|reason| refused(format_args!("`{}` is {reason}", spec.info.name)))?;
        }
        Ok(Global::Enum(id))
    }
}

fn contains_itself(name: &str) -> Error {
    refused(format_args!("`{name}` contains itself: make trees of objects"))
}

pub(super) fn check_distinct<'a>(infos: impl Iterator<Item = &'a Info>) -> Result<()> {
    let mut seen = foldhash::HashMap::<&Name, &Info>::default();
    for new in infos {
        seen.insert(&new.name, new).map_or(Ok(()), |old| Err(clash(old, new)))?;
    }
    Ok(())
}
