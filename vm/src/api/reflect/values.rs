//! `UStruct`, `UEnum` and `UType`: the reflection handles of value types.
//!
//! Each holds its image, because a type's ids mean something only beside their registry.

use std::fmt;
use std::sync::Arc;

use bpvm_model::error::Result;
use bpvm_model::registry::Info;
use bpvm_model::types::{EnumId, SLOT_BYTES, StructId, Type};
use bpvm_model::value::Value;

use super::class::UClass;
use super::property::FProperty;
use crate::image::Image;

/// A struct, native or script.
#[derive(Clone)]
pub struct UStruct {
    pub(super) image: Arc<Image>,
    pub(super) id: StructId,
}

impl UStruct {
    pub(super) fn info(&self) -> &Info {
        &self.image.registry[self.id].info
    }

    /// Its fields, in order.
    pub fn properties(&self) -> impl ExactSizeIterator<Item = FProperty> {
        FProperty::in_order(&self.image, &self.image.registry[self.id].fields)
    }

    /// The field with this name, whatever its case.
    pub fn find_property(&self, name: &str) -> Result<FProperty> {
        let registry = &self.image.registry;
        let fields = &registry[self.id].fields;
        let index = registry.find_field(self.id, name)?;
        Ok(FProperty::at_slot(&self.image, &fields[index], registry.field_offset(fields, index)))
    }

    /// The bytes that it takes in script.
    pub fn size(&self) -> usize {
        self.image.registry.width(&Type::Struct(self.id)) * SLOT_BYTES
    }

    /// The struct with every field at its default.
    pub fn default_value(&self) -> Value {
        self.ty().default_value()
    }

    /// It as a type.
    pub fn ty(&self) -> UType {
        UType { image: self.image.clone(), ty: Type::Struct(self.id) }
    }
}

/// An enum, native or script.
#[derive(Clone)]
pub struct UEnum {
    pub(super) image: Arc<Image>,
    pub(super) id: EnumId,
}

/// One entry of an enum.
#[derive(Clone)]
pub struct UEnumEntry(Info, i64);

impl UEnumEntry {
    pub(super) fn info(&self) -> &Info {
        &self.0
    }

    /// Its number.
    pub fn value(&self) -> i64 {
        self.1
    }
}

impl UEnum {
    pub(super) fn info(&self) -> &Info {
        &self.image.registry[self.id].info
    }

    /// Its entries, in order.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = UEnumEntry> {
        self.image.registry[self.id]
            .entries
            .values()
            .map(|(info, value)| UEnumEntry(info.clone(), *value))
    }

    /// The number of the entry with this name, whatever its case.
    pub fn value_of(&self, entry: &str) -> Result<i64> {
        self.image.registry.entry_bits(self.id, entry).map(|bits| bits as i64)
    }

    /// The name of the entry with this number.
    pub fn name_of(&self, value: i64) -> Option<&str> {
        self.image.registry[self.id].name_of(value).map(|name| name.as_str())
    }

    /// It as a type.
    pub fn ty(&self) -> UType {
        UType { image: self.image.clone(), ty: self.image.registry.enum_type(self.id) }
    }

    /// The fields of an entry that has data, as a struct.
    pub fn fields_of(&self, entry: &str) -> Result<Option<UStruct>> {
        let payload = self.image.registry.payload(self.id, self.value_of(entry)?);
        Ok(payload.map(|payload| UStruct { image: self.image.clone(), id: payload.id }))
    }
}

/// A type of the language. Prints as scripts spell it.
#[derive(Clone)]
pub struct UType {
    pub(crate) image: Arc<Image>,
    pub(crate) ty: Type,
}

/// What a [`UType`] is made of.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum TypeKind {
    /// `bool`.
    Bool,
    /// `int`.
    Int,
    /// `float`.
    Float,
    /// `string`.
    String,
    /// `name`.
    Name,
    /// An enum.
    Enum(UEnum),
    /// A struct.
    Struct(UStruct),
    /// `Array<T>`.
    Array(UType),
    /// `Map<K, V>`.
    Map(UType, UType),
    /// `Set<T>`.
    Set(UType),
    /// A reference to an object of a class or an interface.
    Object(UClass),
    /// `Weak<T>`.
    Weak(UClass),
    /// `Class<T>`.
    Class(UClass),
    /// `function(parameters) -> result`.
    Delegate(Vec<UType>, Option<UType>),
    /// A `latent function`, with its parameters and its result.
    LatentDelegate(Vec<UType>, Option<UType>),
    /// `T?`, with its `T`.
    Optional(UType),
}

impl UType {
    /// What it is made of.
    pub fn kind(&self) -> TypeKind {
        let image = || self.image.clone();
        let part = |ty: &Type| Self { image: image(), ty: ty.clone() };
        let class = |id: &_| UClass { image: image(), id: *id };
        match &self.ty {
            Type::Bool => TypeKind::Bool,
            Type::Int => TypeKind::Int,
            Type::Float => TypeKind::Float,
            Type::String => TypeKind::String,
            Type::Name => TypeKind::Name,
            ty if let Some(inner) = self.image.registry.inside_optional(ty) => {
                TypeKind::Optional(part(inner))
            }
            ty @ Type::Struct(_) if let Some(id) = self.image.registry.enum_of(ty) => {
                TypeKind::Enum(UEnum { image: image(), id })
            }
            Type::Enum(id) => TypeKind::Enum(UEnum { image: image(), id: *id }),
            Type::Struct(id) => TypeKind::Struct(UStruct { image: image(), id: *id }),
            Type::Array(element) => TypeKind::Array(part(element)),
            Type::Map(entry) => TypeKind::Map(part(&entry.0), part(&entry.1)),
            Type::Set(element) => TypeKind::Set(part(element)),
            Type::Object(id) => TypeKind::Object(class(id)),
            Type::Weak(id) => TypeKind::Weak(class(id)),
            Type::Class(id) => TypeKind::Class(class(id)),
            Type::Delegate(signature) => {
                let kind =
                    if signature.is_latent { TypeKind::LatentDelegate } else { TypeKind::Delegate };
                kind(
                    signature.parameters.iter().map(part).collect(),
                    signature.result.as_ref().map(part),
                )
            }
        }
    }

    /// What a variable of this type holds when it is given nothing.
    pub fn default_value(&self) -> Value {
        self.image.registry.default_value(&self.ty)
    }
}

impl PartialEq for UType {
    fn eq(&self, other: &Self) -> bool {
        self.ty == other.ty && Arc::ptr_eq(&self.image.identity, &other.image.identity)
    }
}

impl fmt::Display for UType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.image.registry.type_name(&self.ty))
    }
}

impl fmt::Debug for UType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "UType({self})")
    }
}
