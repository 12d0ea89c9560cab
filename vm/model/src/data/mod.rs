//! Values in any serde format, guided by their types.
//!
//! It needs only a registry, so a config file can be checked against a program that is not linked yet. Structs are maps in every
//! format, and their keys are text: a file then outlasts a change in the order of the fields.

mod read;
mod write;

pub use read::{PropertiesSeed, ValueSeed};
pub use write::Typed;

use crate::error::{Error, Result};
use crate::name::{Name, same_name};
use crate::registry::{Field, Member, PropertyFlags, Registry, Storage};
use crate::types::{ClassId, PropertyId, Type};
use crate::value::Value;

/// The position of the name that a key stands for. `max_health` and `max-health` stand for `MaxHealth`.
pub fn find_key<'a>(key: &str, names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    let joined = |name: &str| name.replace(['_', '-'], "");
    names.clone().position(|name| same_name(name, key)).or_else(|| {
        let key = joined(key);
        names.clone().position(|name| same_name(&joined(name), &key))
    })
}

impl Registry {
    /// Whether values of a type mean something outside a running VM.
    pub fn is_data(&self, ty: &Type) -> bool {
        match ty {
            Type::Object(_) | Type::Weak(_) | Type::Delegate(_) => false,
            Type::Array(element) | Type::Set(element) => self.is_data(element),
            Type::Map(entry) => self.is_data(&entry.0) && self.is_data(&entry.1),
            Type::Struct(id) if self.is_task(*id) => false,
            _ => self.inside_optional(ty).is_none_or(|inner| self.is_data(inner)),
        }
    }

    /// The components of a class, and its stored properties that are data; inherited ones first.
    pub fn data_properties(&self, class: ClassId) -> Vec<PropertyId> {
        let lineage: Vec<_> = self.lineage(class).collect();
        let is_data = |id: &PropertyId| {
            let Field { info, ty, flags, .. } = &self[*id].field;
            let is_visible =
                self.members_named(class, &info.name).find_map(Member::property) == Some(*id);
            is_visible
                && !matches!(self[*id].storage, Storage::Accessor { .. })
                && !flags.intersects(PropertyFlags::HIDDEN | PropertyFlags::DISPATCHER)
                && (flags.contains(PropertyFlags::COMPONENT) || self.is_data(ty))
        };
        lineage.into_iter().rev().flat_map(|it| self[it].properties()).filter(is_data).collect()
    }

    /// The one of those that a key stands for.
    pub fn data_property(&self, class: ClassId, key: &str) -> Result<PropertyId> {
        let all = self.data_properties(class);
        let names = all.iter().map(|id| self[*id].field.info.name.as_str());
        let class_name = &self[class].info.name;
        find_key(key, names.clone()).map(|position| all[position]).ok_or_else(|| {
            let is_there = self.members_named(class, key).any(|it| it.property().is_some());
            let what = if is_there { "no property that is plain data" } else { "no property" };
            Error::not_found(format_args!("`{class_name}` has {what}"), key, names)
        })
    }
}

impl Value {
    /// Takes another's place, except that a struct keeps the fields which the other leaves out.
    #[doc(hidden)]
    pub fn overlay(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Struct(fields), Self::Struct(given)) => overlay_fields(fields, given),
            _ => self.clone_from(other),
        }
    }
}

fn overlay_fields(fields: &mut Vec<(Name, Value)>, given: &[(Name, Value)]) {
    for (name, value) in given {
        match fields.iter_mut().find(|field| field.0 == *name) {
            Some(field) => crate::with_stack(|| field.1.overlay(value)),
            None => fields.push((name.clone(), value.clone())),
        }
    }
}
