//! Converting a [`Value`], whose type is known only at run time.
//!
//! It goes through the same sinks and sources as a Rust type does, so both ways make the same
//! checks.

use bpvm_model::error::Result;
use bpvm_model::from_value::FromValue;
use bpvm_model::name::Name;
use bpvm_model::registry::Registry;
use bpvm_model::registry::StructForm;
use bpvm_model::types::Slot;
use bpvm_model::types::{StructId, Type};
use bpvm_model::value::Value;
use bpvm_platform::with_stack;
use smallvec::{SmallVec, smallvec};

use super::convert::{Half, Sink, Source};
use super::task::Task;
use super::types::HostType;

/// Writes a value, if it fits the type.
pub(crate) fn write_value<S: Sink>(
    registry: &Registry,
    ty: &Type,
    value: &Value,
    sink: &mut S,
) -> Result<()> {
    if let Some(bits) = registry.scalar_bits(value, ty) {
        return bits.map(|bits| sink.bits(bits));
    }
    match (ty, value) {
        (Type::String | Type::Name, Value::String(text)) => sink.text(text),
        (Type::Name, Value::Name(name)) => sink.text(name),
        (Type::Object(_), Value::None) => sink.object(None),
        (Type::Object(_), Value::Object(object)) => sink.object(Some(*object)),
        (Type::Weak(_), Value::None) => sink.weak(None),
        (Type::Weak(_), Value::Object(object)) => sink.weak(Some(*object)),
        (Type::Class(_), Value::None) => sink.class(None),
        (Type::Class(_), Value::Class(class)) => sink.class(Some(*class)),
        (Type::Delegate(_), Value::None) => sink.delegate(None),
        _ => with_stack(|| write_compound(registry, ty, value, sink)),
    }
}

fn write_compound<S: Sink>(
    registry: &Registry,
    ty: &Type,
    value: &Value,
    sink: &mut S,
) -> Result<()> {
    match (ty, value) {
        (Type::Delegate(_), Value::Delegate(delegate)) => sink.delegate(Some(delegate)),
        (Type::Array(element), Value::Array(values))
        | (Type::Set(element), Value::Set(values) | Value::Array(values)) => {
            sink.elements(values.iter(), |value, sink| write_value(registry, element, value, sink))
        }
        (Type::Map(types), Value::Map(entries)) => {
            sink.entries(entries.iter(), |entry, half, sink| match half {
                Half::Key => write_value(registry, &types.0, &entry.0, sink),
                Half::Value => write_value(registry, &types.1, &entry.1, sink),
            })
        }
        (Type::Struct(id), _) if registry.is_task(*id) => Task::from_value(value)?.to_script(sink),
        _ if let Some(inner) = registry.inside_optional(ty) => {
            sink.bits((*value != Value::None).into());
            match value {
                Value::None => write_zeroes(registry.leaves(inner), sink),
                _ => write_value(registry, inner, value, sink),
            }
        }
        _ if let Some(id) = registry.enum_of(ty) => {
            let (number, given) = registry.entry_of(id, value)?;
            sink.bits(number as Slot);
            let leaves = registry.leaves(ty);
            let Some(payload) = registry.payload(id, number) else {
                return write_zeroes(&leaves[1..], sink);
            };
            write_zeroes(&leaves[1..payload.offset], sink)?;
            write_struct(registry, payload.id, given, sink)?;
            write_zeroes(&leaves[payload.offset + registry[payload.id].leaves.len()..], sink)
        }
        (Type::Struct(id), Value::Struct(given)) => write_struct(registry, *id, given, sink),
        _ => Err(value.mismatch(&registry.type_name(ty))),
    }
}

/// The fields may come in any order, and those that are left out keep their defaults.
fn write_struct(
    registry: &Registry,
    id: StructId,
    given: &[(Name, Value)],
    sink: &mut impl Sink,
) -> Result<()> {
    let fields = &registry[id].fields;
    let mut values: SmallVec<[_; 8]> = smallvec![None; fields.len()];
    for (position, (name, value)) in given.iter().enumerate() {
        let is_in_order = fields.get(position).is_some_and(|field| field.info.name == *name);
        let index = if is_in_order { position } else { registry.find_field(id, name)? };
        values[index] = Some(value);
    }
    for (field, value) in fields.iter().zip(values) {
        let written = match value.or(field.default.as_deref()) {
            Some(value) => write_value(registry, &field.ty, value, sink),
            None => write_value(registry, &field.ty, &registry.default_value(&field.ty), sink),
        };
        written.map_err(|error| error.about(format_args!("field `{}`", field.info.name)))?;
    }
    if fields.is_empty() {
        sink.bits(0);
    }
    Ok(())
}

/// An owned copy of a value of this type.
pub(crate) fn read_value<S: Source>(
    registry: &Registry,
    ty: &Type,
    source: &mut S,
) -> Result<Value> {
    // A bool that is one byte in its array becomes a whole `Value` too.
    let part = |ty, source: &mut S| {
        source.count_copy(Value::BYTES)?;
        read_value(registry, ty, source)
    };
    let elements = |element, source: &mut S| {
        let add = |all: &mut Vec<_>, source: &mut S| part(element, source).map(|it| all.push(it));
        with_stack(|| source.rows(|_| Vec::new(), add))
    };
    Ok(match ty {
        Type::String => Value::String(source.text()?.to_owned()),
        Type::Name => Value::Name(source.name()?),
        Type::Struct(id) if registry.is_task(*id) => Task::from_script(source)?.to_value()?,
        Type::Struct(id) if registry[*id].form != StructForm::Plain => {
            with_stack(|| read_sum(registry, *id, source))?
        }
        Type::Struct(id) if registry[*id].fields.is_empty() => {
            source.bits();
            Value::Struct(Vec::new())
        }
        Type::Struct(id) => {
            let fields = registry[*id].fields.iter();
            let fields =
                fields.map(|field| Ok((field.info.name.clone(), part(&field.ty, source)?)));
            Value::Struct(with_stack(|| fields.collect::<Result<_>>())?)
        }
        Type::Array(element) => Value::Array(elements(element, source)?),
        Type::Set(element) => Value::Set(elements(element, source)?),
        Type::Map(types) => {
            let add = |all: &mut Vec<_>, source: &mut S| {
                all.push((part(&types.0, source)?, part(&types.1, source)?));
                Ok(())
            };
            Value::Map(with_stack(|| source.rows(|_| Vec::new(), add))?)
        }
        Type::Object(_) => source.object().map_or(Value::None, Value::Object),
        Type::Weak(_) => source.strengthened().map_or(Value::None, Value::Object),
        Type::Class(_) => source.class().map_or(Value::None, Value::Class),
        Type::Delegate(_) => source.delegate()?.map_or(Value::None, Value::Delegate),
        scalar => registry.scalar_value(source.bits(), scalar).unwrap_or(Value::None),
    })
}

/// Fills the slots that an optional or an enum does not use.
fn write_zeroes(leaves: &[Type], sink: &mut impl Sink) -> Result<()> {
    for leaf in leaves {
        match leaf {
            Type::String | Type::Name => sink.text("")?,
            Type::Object(_) => sink.object(None)?,
            Type::Weak(_) => sink.weak(None)?,
            Type::Class(_) => sink.class(None)?,
            Type::Delegate(_) => sink.delegate(None)?,
            Type::Array(_) | Type::Set(_) => {
                sink.elements(std::iter::empty::<()>(), |(), _| Ok(()))?
            }
            Type::Map(_) => sink.entries(std::iter::empty::<()>(), |(), _, _| Ok(()))?,
            _ => sink.bits(0),
        }
    }
    Ok(())
}

/// Reads an optional, or an enum with data. A source gives its slots in order, so the unused ones are read too.
fn read_sum(registry: &Registry, id: StructId, source: &mut impl Source) -> Result<Value> {
    let number = source.bits() as i64;
    let mut parts = registry[id].fields[1..]
        .iter()
        .map(|part| read_value(registry, &part.ty, source))
        .collect::<Result<Vec<_>>>()?;
    let StructForm::Variants(enumeration) = registry[id].form else {
        return Ok(parts.pop().filter(|_| number != 0).unwrap_or(Value::None));
    };
    let name = registry[enumeration].name_of(number).cloned().unwrap_or_default();
    Ok(match registry.payload(enumeration, number).map(|it| parts.swap_remove(it.field - 1)) {
        Some(Value::Struct(fields)) => Value::Variant(name, fields),
        _ => Value::Enum(name),
    })
}
