//! `UClass`, the reflection handle of a class or an interface.
//!
//! It lists members as a script sees them: with the inherited ones, and without the hidden ones.

use std::sync::Arc;

use bpvm_model::error::Result;
use bpvm_model::handle::Class;
use bpvm_model::registry::{ClassFlags, Info, Member};
use bpvm_model::types::ClassId;

use super::property::FProperty;
use crate::exec::UFunction;
use crate::image::Image;

/// A class or an interface, native or script.
#[derive(Clone)]
pub struct UClass {
    pub(crate) image: Arc<Image>,
    pub(crate) id: ClassId,
}

impl UClass {
    pub(super) fn info(&self) -> &Info {
        &self.image.registry[self.id].info
    }

    fn other(&self, id: ClassId) -> Self {
        Self { image: self.image.clone(), id }
    }

    /// The class as a value that scripts can hold.
    pub fn handle(&self) -> Class {
        self.image.registry.class_handle(self.id)
    }

    /// Whether it is abstract, or an interface.
    pub fn flags(&self) -> ClassFlags {
        self.image.registry[self.id].flags
    }

    /// Its parent; `None` for `Object`.
    pub fn parent(&self) -> Option<Self> {
        self.image.registry[self.id].parent.map(|id| self.other(id))
    }

    /// The classes whose parent it is, or that declare that they implement it.
    pub fn children(&self) -> impl Iterator<Item = Self> {
        let registry = &self.image.registry;
        let is_child = |id: &ClassId| {
            registry[*id].parent == Some(self.id) || registry[*id].interfaces.contains(&self.id)
        };
        registry.class_ids().filter(is_child).map(|id| self.other(id))
    }

    /// The interfaces that it implements, its parents' included.
    pub fn interfaces(&self) -> impl Iterator<Item = Self> {
        let registry = &self.image.registry;
        let all = registry
            .supertypes(self.id)
            .filter(|id| *id != self.id && registry[*id].is_interface());
        all.collect::<indexmap::IndexSet<_>>().into_iter().map(|id| self.other(id))
    }

    /// Whether it is, inherits from or implements `other`. Takes constant time.
    pub fn is_a(&self, other: &Self) -> bool {
        if Arc::ptr_eq(&self.image.identity, &other.image.identity) {
            return self.image.class(self.id).is_a(other.image.class(other.id));
        }
        let other = self.image.registry.class_of_handle(other.handle());
        other.is_ok_and(|other| self.image.class(self.id).is_a(self.image.class(other)))
    }

    /// The bytes that one object takes, without what it refers to.
    pub fn instance_size(&self) -> usize {
        self.image.class(self.id).memory.allocation.size()
    }

    /// The members that a name can reach, the oldest ancestor's first.
    fn members(&self) -> impl Iterator<Item = Member> {
        let registry = &self.image.registry;
        let lineage: Vec<_> = registry.lineage(self.id).collect();
        let classes = lineage.into_iter().rev().chain(registry.supertypes(self.id));
        let names: indexmap::IndexSet<_> =
            classes.flat_map(|class| registry[class].members.keys()).collect();
        let members =
            names.into_iter().filter_map(|name| registry.members_named(self.id, name).next());
        members.filter(|member| !registry.is_hidden(*member))
    }

    /// Its properties, components and dispatchers, inherited ones first.
    pub fn properties(&self) -> impl Iterator<Item = FProperty> {
        self.members().filter_map(Member::property).map(|id| FProperty::of_class(&self.image, id))
    }

    /// Its functions and events, inherited ones first, each as this class overrides it.
    pub fn functions(&self) -> impl Iterator<Item = UFunction> {
        self.members().filter_map(Member::function).map(|id| UFunction::new(self.image.clone(), id))
    }

    /// The property with this name, whatever its case.
    pub fn find_property(&self, name: &str) -> Result<FProperty> {
        self.image.find_property(self.id, name).map(|id| FProperty::of_class(&self.image, id))
    }

    /// The function or event with this name, whatever its case.
    pub fn find_function(&self, name: &str) -> Result<UFunction> {
        self.image.find_method(self.id, name).map(|id| UFunction::new(self.image.clone(), id))
    }
}
