//! From a registered Rust type to its script type.

use super::{RustType, TypeSpec};
use crate::error::{ErrorKind, Result, error};
use crate::registry::{Global, Registry};
use crate::types::{ClassId, Type};

impl Registry {
    fn global_of_rust_type(&self, rust_type: RustType) -> Result<Global> {
        let global = self.rust_types.get(&rust_type.id).copied();
        global.ok_or_else(|| {
            let is_librarys = rust_type.name.starts_with("bpvm_stdlib::");
            let hint = if is_librarys { ": build the VM with `with_stdlib`" } else { "" };
            error!(ErrorKind::NotFound, "`{}` is not registered{hint}", rust_type.name)
        })
    }

    pub(crate) fn class_of_rust_type(&self, rust_type: RustType) -> Result<ClassId> {
        match self.global_of_rust_type(rust_type)? {
            Global::Class(class) => Ok(class),
            _ => Err(error!(ErrorKind::WrongType, "`{}` is not a class", rust_type.name)),
        }
    }

    /// The script type of a Rust type.
    pub(crate) fn resolve_spec(&self, spec: &TypeSpec) -> Result<Type> {
        let key = |spec| match self.resolve_spec(spec)? {
            key if self.is_key(&key) => Ok(key),
            other => {
                Err(error!(ErrorKind::WrongType, "`{}` cannot be a key", self.type_name(&other)))
            }
        };
        Ok(match spec {
            TypeSpec::Bool => Type::Bool,
            TypeSpec::Int => Type::Int,
            TypeSpec::Float => Type::Float,
            TypeSpec::String => Type::String,
            TypeSpec::Name => Type::Name,
            TypeSpec::Enum(rust_type, _) | TypeSpec::Struct(rust_type, _) => {
                match self.global_of_rust_type(*rust_type)? {
                    Global::Enum(id) => Type::Enum(id),
                    Global::Struct(id) => Type::Struct(id),
                    _ => {
                        return Err(error!(
                            ErrorKind::WrongType,
                            "`{}` is not a value", rust_type.name
                        ));
                    }
                }
            }
            TypeSpec::Array(element) => Type::array(self.resolve_spec(element)?),
            TypeSpec::Map(entry) => Type::map(key(&entry.0)?, self.resolve_spec(&entry.1)?),
            TypeSpec::Set(element) => Type::set(key(element)?),
            TypeSpec::Object(class) => Type::Object(self.class_of_rust_type(*class)?),
            TypeSpec::Weak(class) => Type::Weak(self.class_of_rust_type(*class)?),
            TypeSpec::Class(class) => Type::Class(self.class_of_rust_type(*class)?),
            TypeSpec::Delegate(parameters, result) => Type::delegate(
                parameters.iter().map(|it| self.resolve_spec(it)).collect::<Result<_>>()?,
                result.as_deref().map(|it| self.resolve_spec(it)).transpose()?,
            ),
        })
    }
}
