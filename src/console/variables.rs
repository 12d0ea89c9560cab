//! A console's variables, which outlast the program that they were declared in.
//!
//! A reload gives every type another id, and a line may make optionals of its own. So a type is found again by the names in it.

use std::sync::Arc;

use bpvm_model::registry::{Field, Registry};
use bpvm_model::types::{Signature, Type};

use crate::{Error, ErrorKind, Result, Root, Runtime, Value};

pub struct Variable {
    pub name: String,
    pub value: Value,
    ty: Type,
    /// What the ids in `ty` mean.
    registry: Arc<Registry>,
    _roots: Vec<Root>,
}

impl Variable {
    pub fn new(
        runtime: &mut Runtime,
        registry: &Arc<Registry>,
        declared: &Field,
        value: Value,
    ) -> Self {
        let mut roots = Vec::new();
        value.each_object(&mut |object| roots.extend(runtime.root(object)));
        Self {
            name: declared.info.name.to_string(),
            value,
            ty: declared.ty.clone(),
            registry: registry.clone(),
            _roots: roots,
        }
    }

    pub fn type_in(&self, registry: &mut Registry) -> Result<Type> {
        import(&self.registry, &self.ty, registry).ok_or_else(|| {
            let message = format!(
                "`{}` is a `{}`, which the scripts no longer have",
                self.name,
                self.registry.type_name(&self.ty)
            );
            Error::new(ErrorKind::NotFound, message)
        })
    }
}

fn import(from: &Registry, ty: &Type, into: &mut Registry) -> Option<Type> {
    let class = |into: &Registry, id| {
        let definition: &bpvm_model::registry::ClassDefinition = &from[id];
        into.class_once_named(&definition.info.name, definition.info.is_native)
    };
    Some(match ty {
        _ if let Some(inner) = from.inside_optional(ty) => {
            let inner = import(from, inner, into)?;
            into.optional(&inner).ok()?
        }
        _ if let Some(id) = from.enum_of(ty) => {
            into.enum_type(into.enum_once_named(&from[id].info.name, from[id].info.is_native)?)
        }
        Type::Struct(id) => {
            Type::Struct(into.struct_once_named(&from[*id].info.name, from[*id].info.is_native)?)
        }
        Type::Array(element) => Type::array(import(from, element, into)?),
        Type::Set(element) => Type::Set(import(from, element, into)?.into()),
        Type::Map(entry) => Type::map(import(from, &entry.0, into)?, import(from, &entry.1, into)?),
        Type::Object(id) => Type::Object(class(into, *id)?),
        Type::Weak(id) => Type::Weak(class(into, *id)?),
        Type::Class(id) => Type::Class(class(into, *id)?),
        Type::Delegate(signature) => {
            let parameters = signature
                .parameters
                .iter()
                .map(|it| import(from, it, into))
                .collect::<Option<_>>()?;
            let result = match &signature.result {
                Some(result) => Some(import(from, result, into)?),
                None => None,
            };
            Type::Delegate(Signature { parameters, result, is_latent: signature.is_latent }.into())
        }
        plain => plain.clone(),
    })
}
