//! What a save game can hold.
//!
//! The rule is in the model because the compiler warns about what will not be saved.

use super::{ClassFlags, Field, PropertyFlags, Registry};
use crate::types::{ClassId, Type};

impl Registry {
    /// Whether a save game holds objects of this class, other than the one that it is made of.
    pub fn is_plain(&self, class: ClassId) -> bool {
        !self.is_spawned(class) && !self[class].flags.contains(ClassFlags::HIDDEN)
    }

    /// Whether a save game holds a property or a struct's field.
    pub fn is_saved(&self, field: &Field) -> bool {
        !field.flags.contains(PropertyFlags::TRANSIENT) && self.can_be_saved(&field.ty)
    }

    /// Whether a save game holds values of this type. Of a struct it may hold only some fields.
    pub fn can_be_saved(&self, ty: &Type) -> bool {
        match ty {
            Type::Delegate(_) => false,
            Type::Object(class) | Type::Weak(class) => self.is_plain(*class),
            Type::Array(element) | Type::Set(element) => self.can_be_saved(element),
            Type::Map(entry) => self.can_be_saved(&entry.0) && self.can_be_saved(&entry.1),
            _ => self.inside_optional(ty).is_none_or(|inner| self.can_be_saved(inner)),
        }
    }
}
