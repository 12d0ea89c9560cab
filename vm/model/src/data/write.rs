//! Writing a value of a known type in any serde format.
//!
//! A `Value` alone would not do: it does not say whether it is an optional, which a binary format has to mark.

use serde::ser::{Error, Serialize, SerializeMap, Serializer};

use crate::name::Name;
use crate::registry::Registry;
use crate::types::{StructId, Type};
use crate::value::Value;

/// A value with its type.
#[derive(Clone, Copy)]
pub struct Typed<'a> {
    pub registry: &'a Registry,
    pub ty: &'a Type,
    pub value: &'a Value,
}

/// Whether a map with such keys is written as a map. Any other is a list of pairs.
pub(super) fn is_text_key(ty: &Type) -> bool {
    matches!(ty, Type::String | Type::Name | Type::Enum(_) | Type::Int | Type::Bool)
}

impl Serialize for Typed<'_> {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        let Self { registry, ty, value } = *self;
        crate::with_stack(|| match value {
            _ if !registry.is_data(ty) => {
                Err(Error::custom(format_args!("a `{}` is not plain data", registry.type_name(ty))))
            }
            Value::None if registry.can_be_none(ty) => output.serialize_none(),
            _ if registry.can_be_none(ty) => output.serialize_some(&Present(Self {
                ty: registry.inside_optional(ty).unwrap_or(ty),
                ..*self
            })),
            _ => Present(*self).serialize(output),
        })
    }
}

/// A value that is not `none`.
struct Present<'a>(Typed<'a>);

impl Serialize for Present<'_> {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        let Typed { registry, ty, value } = self.0;
        let part = |ty, value| Typed { registry, ty, value };
        let refuse = |error: crate::error::Error| Error::custom(error.message());
        match (ty, value) {
            (Type::Bool, Value::Bool(truth)) => output.serialize_bool(*truth),
            (Type::Int, Value::Int(number)) => output.serialize_i64(*number),
            (Type::Float, Value::Int(number)) => output.serialize_f64(*number as f64),
            (Type::Float, Value::Float(number)) => output.serialize_f64(*number),
            (Type::String | Type::Name, Value::String(text)) => output.serialize_str(text),
            (Type::Name, Value::Name(name)) | (Type::Enum(_), Value::Enum(name)) => {
                output.serialize_str(name)
            }
            (Type::Class(_), Value::Class(class)) => output.serialize_str(
                &registry[registry.class_of_handle(*class).map_err(refuse)?].info.name,
            ),
            (Type::Array(element) | Type::Set(element), Value::Array(all) | Value::Set(all)) => {
                output.collect_seq(all.iter().map(|it| part(element, it)))
            }
            (Type::Map(entry), Value::Map(all)) if is_text_key(&entry.0) => output.collect_map(
                all.iter().map(|(key, it)| (Key(part(&entry.0, key)), part(&entry.1, it))),
            ),
            (Type::Map(entry), Value::Map(all)) => output
                .collect_seq(all.iter().map(|(key, it)| (part(&entry.0, key), part(&entry.1, it)))),
            (Type::Struct(_), Value::Enum(name) | Value::Variant(name, _))
                if let Some(id) = registry.enum_of(ty) =>
            {
                let (number, given) = registry.entry_of(id, value).map_err(refuse)?;
                let id = registry.payload(id, number).map(|it| it.id);
                if id.is_none() && output.is_human_readable() {
                    return output.serialize_str(name);
                }
                output.collect_map([(name.as_str(), Fields { registry, id, given })])
            }
            (Type::Struct(id), Value::Struct(given)) => {
                Fields { registry, id: Some(*id), given }.serialize(output)
            }
            _ => Err(refuse(value.mismatch(&registry.type_name(ty)))),
        }
    }
}

struct Key<'a>(Typed<'a>);

impl Serialize for Key<'_> {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self.0.value {
            Value::Int(number) if output.is_human_readable() => output.collect_str(number),
            Value::Bool(truth) if output.is_human_readable() => output.collect_str(truth),
            _ => self.0.serialize(output),
        }
    }
}

/// The fields of a struct or of an enum's entry, which may have none.
struct Fields<'a> {
    registry: &'a Registry,
    id: Option<StructId>,
    given: &'a [(Name, Value)],
}

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        let Self { registry, id, given } = *self;
        let fields = id
            .iter()
            .flat_map(|id| &registry[*id].fields)
            .filter(|field| registry.is_data(&field.ty));
        let found: Vec<_> = fields
            .filter_map(|field| Some((field, &given.iter().find(|it| it.0 == field.info.name)?.1)))
            .collect();
        let mut map = output.serialize_map(Some(found.len()))?;
        for (field, value) in found {
            map.serialize_entry(
                field.info.name.as_str(),
                &Typed { registry, ty: &field.ty, value },
            )?;
        }
        map.end()
    }
}
