//! From a registered Rust type to its script type, and checking one against the other.
//!
//! Typed handles are checked here once, when they are made. Their calls rely on that, and check no
//! type again.

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::registry::{Global, Registry};
use bpvm_model::types::{ClassId, Type};

use super::arguments::{Arguments, Outcome};
use super::spec::{RustType, TypeSpec};
use crate::image::Function;

/// Which way a value goes between a Rust type and a script type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    ToScript,
    /// Also for a value that goes both ways.
    FromScript,
}

fn global_of_rust_type(registry: &Registry, rust_type: RustType) -> Result<Global> {
    let global = registry.rust_types.get(&rust_type.id).copied();
    global.ok_or_else(|| {
        let is_librarys = rust_type.name.starts_with("bpvm_stdlib::");
        let hint = if is_librarys { ": build the VM with `with_stdlib`" } else { "" };
        error!(ErrorKind::NotFound, "`{}` is not registered{hint}", rust_type.name)
    })
}

pub(crate) fn class_of_rust_type(registry: &Registry, rust_type: RustType) -> Result<ClassId> {
    match global_of_rust_type(registry, rust_type)? {
        Global::Class(class) => Ok(class),
        _ => Err(error!(ErrorKind::WrongType, "`{}` is not a class", rust_type.name)),
    }
}

/// The script type of a Rust type.
pub(crate) fn resolve_spec(registry: &Registry, spec: &TypeSpec) -> Result<Type> {
    let key = |spec| match resolve_spec(registry, spec)? {
        key if registry.is_key(&key) => Ok(key),
        other => {
            Err(error!(ErrorKind::WrongType, "`{}` cannot be a key", registry.type_name(&other)))
        }
    };
    Ok(match spec {
        TypeSpec::Bool => Type::Bool,
        TypeSpec::Int => Type::Int,
        TypeSpec::Float => Type::Float,
        TypeSpec::String => Type::String,
        TypeSpec::Name => Type::Name,
        TypeSpec::Enum(rust_type, _) | TypeSpec::Struct(rust_type, _) => {
            match global_of_rust_type(registry, *rust_type)? {
                Global::Enum(id) => registry.enum_type(id),
                Global::Struct(id) => Type::Struct(id),
                _ => {
                    return Err(error!(
                        ErrorKind::WrongType,
                        "`{}` is not a value", rust_type.name
                    ));
                }
            }
        }
        TypeSpec::Named(name) => {
            let natives =
                registry.globals_named(name).filter(|global| registry.info(*global).is_native);
            let found = natives.filter_map(|global| match global {
                Global::Class(id) => Some(Type::Object(id)),
                Global::Struct(id) => Some(Type::Struct(id)),
                Global::Enum(id) => Some(registry.enum_type(id)),
                _ => None,
            });
            { found }.next().ok_or_else(|| {
                error!(ErrorKind::NotFound, "there is no native type named `{name}`")
            })?
        }
        TypeSpec::Optional(inner) => {
            let inner = resolve_spec(registry, inner)?;
            let name = || registry.type_name(&inner);
            match registry.existing_optional(&inner) {
                Some(optional) => optional,
                None if inner.is_nullable() => {
                    return Err(error!(ErrorKind::WrongType, "`{}` can be `none` already", name()));
                }
                None if registry.can_be_none(&inner) => {
                    return Err(error!(
                        ErrorKind::WrongType,
                        "optionals do not nest: `{}` is one already",
                        name()
                    ));
                }
                None => {
                    return Err(error!(
                        ErrorKind::WrongType,
                        "the Rust type stands for `{}?`, which it is not",
                        name()
                    ));
                }
            }
        }
        TypeSpec::Array(element) => Type::array(resolve_spec(registry, element)?),
        TypeSpec::Map(entry) => Type::map(key(&entry.0)?, resolve_spec(registry, &entry.1)?),
        TypeSpec::Set(element) => Type::set(key(element)?),
        TypeSpec::Object(class) => Type::Object(class_of_rust_type(registry, *class)?),
        TypeSpec::Weak(class) => Type::Weak(class_of_rust_type(registry, *class)?),
        TypeSpec::Class(class) => Type::Class(class_of_rust_type(registry, *class)?),
        TypeSpec::Delegate(parameters, result) => Type::delegate(
            parameters.iter().map(|it| resolve_spec(registry, it)).collect::<Result<_>>()?,
            result.as_deref().map(|it| resolve_spec(registry, it)).transpose()?,
        ),
    })
}

/// Checks that a Rust type can stand for a script type. Rust cannot name a script's class, so
/// a handle may be typed as a parent of it; what goes to the script is checked at each call.
pub(crate) fn check_spec(
    registry: &Registry,
    spec: &TypeSpec,
    script: &Type,
    direction: Direction,
) -> Result<()> {
    let rust = resolve_spec(registry, spec)?;
    if stands_for(registry, &rust, script, direction) {
        return Ok(());
    }
    let script = registry.type_name(script);
    let rust = registry.type_name(&rust);
    Err(error!(ErrorKind::WrongType, "it is `{script}`, but the Rust type stands for `{rust}`"))
}

fn stands_for(registry: &Registry, rust: &Type, script: &Type, direction: Direction) -> bool {
    let fits = |rust, script| stands_for(registry, rust, script, direction);
    match (rust, script) {
        (Type::Array(rust), Type::Array(script)) | (Type::Set(rust), Type::Set(script)) => {
            fits(rust, script)
        }
        (Type::Map(rust), Type::Map(script)) => {
            fits(&rust.0, &script.0) && fits(&rust.1, &script.1)
        }
        _ => {
            registry.is_assignable(script, rust)
                || direction == Direction::ToScript && registry.is_assignable(rust, script)
        }
    }
}

pub(crate) fn check_signature<A: Arguments, R: Outcome>(
    registry: &Registry,
    function: &Function,
) -> Result<()> {
    refuse_latent(function)?;
    let definition = &function.definition;
    let specs = A::specs();
    if specs.len() != definition.parameters.len() {
        let wanted = definition.parameters.len();
        let given = specs.len();
        return Err(error!(
            ErrorKind::WrongCount,
            "it has {wanted} parameters, but the Rust signature has {given}"
        ));
    }
    for (parameter, (spec, is_written_back)) in definition.parameters.iter().zip(specs) {
        let checked = match (parameter.is_written_back(), is_written_back) {
            (true, false) => Err(error!(
                ErrorKind::WrongType,
                "it is written back, so its Rust type is `Ref<T>`"
            )),
            (false, true) => Err(error!(
                ErrorKind::WrongType,
                "it is not `ref` or `out`, but its Rust type is `Ref<T>`"
            )),
            (true, true) => check_spec(registry, &spec, &parameter.ty, Direction::FromScript),
            (false, false) => check_spec(registry, &spec, &parameter.ty, Direction::ToScript),
        };
        checked
            .map_err(|error| error.about(format_args!("parameter `{}`", parameter.info.name)))?;
    }
    match (&definition.result, R::spec()) {
        (Some(ty), Some(spec)) => check_spec(registry, &spec, ty, Direction::FromScript)
            .map_err(|it| it.about("the result")),
        (None, None) => Ok(()),
        (Some(_), None) => {
            Err(error!(ErrorKind::WrongType, "it gives a result, but the Rust signature has `()`"))
        }
        (None, Some(_)) => {
            Err(error!(ErrorKind::WrongType, "it gives no result, but the Rust signature has one"))
        }
    }
}

#[inline(always)]
pub(crate) fn refuse_latent(function: &Function) -> Result<()> {
    if function.is_latent() {
        let name = &function.name;
        return Err(error!(ErrorKind::WrongType, "`{name}` is latent: call it with `start`"));
    }
    Ok(())
}
