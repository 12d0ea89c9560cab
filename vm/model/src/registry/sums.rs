//! Optionals, and enums with data.
//!
//! Both are structs to everything that only moves slots: the verifier, the heap and both tiers. An optional
//! is a `bool` and then its value. An enum with data is its entry's number, and then a struct for each
//! entry that has fields. The slots that are not in use are always zero, so comparing, hashing and tracing
//! need not know which those are.

use super::{Field, Info, PropertyFlags, Registry, StructDefinition};
use crate::error::{ErrorKind, Result, error};
use crate::name::{Name, Spelling};
use crate::types::{EnumId, StructId, Type};
use crate::value::Value;

/// What a struct in the registry is to scripts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StructForm {
    #[default]
    Plain,
    Optional,
    Variants(EnumId),
}

/// How an enum with data lies in slots. Its entries are numbered from 0.
#[derive(Clone)]
pub struct Variants {
    /// The struct that its values are.
    pub whole: StructId,
    /// For each entry, its fields if it has any.
    pub payloads: Vec<Option<Payload>>,
}

/// The fields of one entry.
#[derive(Clone, Copy)]
pub struct Payload {
    /// The struct that they make.
    pub id: StructId,
    /// Which field of the whole that is, and how many slots come before it.
    pub field: usize,
    pub offset: usize,
}

fn part(name: &str, ty: Type) -> Field {
    let info = Info { name: name.into(), ..Info::default() };
    Field { info, ty, flags: PropertyFlags::empty(), default: None }
}

impl Registry {
    /// What a type is, if it is made of a struct.
    pub fn form(&self, ty: &Type) -> Option<StructForm> {
        if let Type::Struct(id) = ty { Some(self[*id].form) } else { None }
    }

    /// `T?`, which is `T` itself if that can be `none` already. The error completes "the type is…".
    pub fn optional(&mut self, ty: &Type) -> Result<Type, String> {
        if self.can_be_none(ty) {
            return Ok(ty.clone());
        }
        if let Some(id) = self.optionals.get(ty) {
            return Ok(Type::Struct(*id));
        }
        let info = Info { name: format!("{}?", self.type_name(ty)).into(), ..Info::default() };
        let id = self.add_struct(StructDefinition {
            form: StructForm::Optional,
            ..StructDefinition::named(info)
        });
        self.lay_out_optional(id, ty)?;
        self.optionals.insert(ty.clone(), id);
        Ok(Type::Struct(id))
    }

    /// `T?`, if anything has that type.
    pub fn existing_optional(&self, ty: &Type) -> Option<Type> {
        self.optionals.get(ty).copied().map(Type::Struct)
    }

    pub(super) fn lay_out_optional(&mut self, id: StructId, ty: &Type) -> Result<(), String> {
        self.lay_out_struct(id, vec![part("HasValue", Type::Bool), part("Value", ty.clone())])
    }

    /// The `T` of a `T?`.
    pub fn inside_optional(&self, ty: &Type) -> Option<&Type> {
        match ty {
            Type::Struct(id) if self[*id].form == StructForm::Optional => {
                self[*id].fields.get(1).map(|it| &it.ty)
            }
            _ => None,
        }
    }

    /// Whether `none` is a value of this type.
    pub fn can_be_none(&self, ty: &Type) -> bool {
        ty.is_nullable() || self.form(ty) == Some(StructForm::Optional)
    }

    /// The type of an enum's values.
    pub fn enum_type(&self, id: EnumId) -> Type {
        self[id].variants.as_ref().map_or(Type::Enum(id), |it| Type::Struct(it.whole))
    }

    /// The enum that a type is, with data or without.
    pub fn enum_of(&self, ty: &Type) -> Option<EnumId> {
        match (ty, self.form(ty)) {
            (&Type::Enum(id), _) | (_, Some(StructForm::Variants(id))) => Some(id),
            _ => None,
        }
    }

    /// The fields of the entry with this number, if it has any.
    pub fn payload(&self, id: EnumId, number: i64) -> Option<Payload> {
        *self[id].variants.as_ref()?.payloads.get(usize::try_from(number).ok()?)?
    }

    /// Makes an enum one with data. Its type can be named from now on, and is laid out later.
    pub fn begin_variants(&mut self, id: EnumId) {
        let named = StructDefinition::named(self[id].info.clone());
        let whole = self.add_struct(StructDefinition { form: StructForm::Variants(id), ..named });
        self[id].variants = Some(Variants { whole, payloads: Vec::new() });
    }

    /// Gives each entry its fields. The error completes "the enum is…".
    pub fn lay_out_variants(&mut self, id: EnumId, entries: Vec<Vec<Field>>) -> Result<(), String> {
        let Type::Struct(whole) = self.enum_type(id) else { return Ok(()) };
        let mut parts = vec![part("Entry", Type::Enum(id))];
        let mut payloads = Vec::new();
        let mut offset = 1;
        for (position, fields) in entries.into_iter().enumerate() {
            if fields.is_empty() {
                payloads.push(None);
                continue;
            }
            let entry = self[id].entries[position].0.clone();
            let name = format!("{}.{}", self[id].info.name, entry.name).into();
            let info = Info { name, metadata: Vec::new(), ..entry.clone() };
            let payload = self.add_struct(StructDefinition::named(info));
            self.lay_out_struct(payload, fields)?;
            payloads.push(Some(Payload { id: payload, field: parts.len(), offset }));
            parts.push(part(&entry.name, Type::Struct(payload)));
            offset += self[payload].leaves.len();
        }
        self[id].variants = Some(Variants { whole, payloads });
        self.lay_out_struct(whole, parts)
    }

    /// The entry with this number, with its fields' defaults.
    pub fn default_entry(&self, id: EnumId, number: i64) -> Value {
        let name = self[id].name_of(number).cloned().unwrap_or_default();
        match self.payload(id, number).map(|it| self.default_value(&Type::Struct(it.id))) {
            Some(Value::Struct(fields)) => Value::Variant(name, fields),
            _ => Value::Enum(name),
        }
    }

    /// The number of the entry that a value is, and those of its fields that are given.
    pub fn entry_of<'v>(&self, id: EnumId, value: &'v Value) -> Result<(i64, &'v [(Name, Value)])> {
        let (entry, fields) = match value {
            Value::Enum(entry) => (entry, &[][..]),
            Value::Variant(entry, fields) => (entry, &fields[..]),
            other => return Err(other.mismatch(&self[id].info.name)),
        };
        let number = self.entry_bits(id, entry)? as i64;
        if !fields.is_empty() && self.payload(id, number).is_none() {
            return Err(error!(
                ErrorKind::WrongType,
                "`{}.{entry}` has no fields", self[id].info.name
            ));
        }
        Ok((number, fields))
    }

    /// The fields of the entry that was once called `Enum.Entry`.
    pub(super) fn payload_once_named(&self, name: &str, is_native: bool) -> Option<StructId> {
        let (enumeration, entry) = name.rsplit_once('.')?;
        let id = self.enum_once_named(enumeration, is_native)?;
        let entries = &self[id].entries;
        let all = entries.values().map(|(info, number)| (*number, info));
        let same = entries.get(&Spelling(entry)).map(|it| it.1);
        Some(self.payload(id, same.or_else(|| Info::find_renamed(all, entry, is_native))?)?.id)
    }
}
