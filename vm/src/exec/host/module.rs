//! Groups of natives, listed one by one or found by their Rust module.
//!
//! A module only lists things, and belongs to no VM. So one module can be added to many VMs.

use bpvm_model::error::{Result, guarded};
use bpvm_model::registry::Registry;

use super::built::{Built, DynamicEnum, DynamicFunction, DynamicStruct};
use super::register::{refused, register};
use super::spec::{Declared, Registration};
use super::types::Register;

/// Native types and functions that are registered together, in any order.
#[derive(Clone, Default)]
pub struct Module {
    items: Vec<fn() -> Registration>,
    paths: Vec<String>,
    built: Vec<Built>,
}

impl Module {
    /// An empty module.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a class, struct, enum, function or library. The structs and enums that it mentions
    /// come with it.
    #[must_use]
    pub fn register<T: Register>(mut self) -> Self {
        self.items.push(T::registration);
        self
    }

    /// Adds everything declared in a Rust crate or module and those inside it, such as
    /// `module_path!()` or `"my_game::weapons"`.
    #[must_use]
    pub fn register_all_in(mut self, module_path: &str) -> Self {
        self.paths.push(module_path.replace('-', "_"));
        self
    }

    /// Adds a function or a property that has been built at run time.
    #[must_use]
    pub fn function(mut self, function: DynamicFunction) -> Self {
        self.built.push(function.into());
        self
    }

    /// Adds a struct that has been built at run time.
    #[must_use]
    pub fn structure(mut self, structure: DynamicStruct) -> Self {
        self.built.push(Built::Struct(structure.0));
        self
    }

    /// Adds an enum that has been built at run time.
    #[must_use]
    pub fn enumeration(mut self, enumeration: DynamicEnum) -> Self {
        self.built.push(Built::Enum(enumeration.0));
        self
    }

    /// Adds all of another module.
    #[must_use]
    pub fn merge(mut self, other: Self) -> Self {
        self.items.extend(other.items);
        self.paths.extend(other.paths);
        self.built.extend(other.built);
        self
    }

    fn collect(&self) -> Result<Vec<Registration>> {
        let mut all: Vec<_> = self.items.iter().map(|registration| registration()).collect();
        for path in &self.paths {
            let is_inside = |declared: &&Declared| {
                let rest = declared.module_path.strip_prefix(path.as_str());
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
            };
            let declared = inventory::iter::<Declared>().filter(is_inside);
            let mut found: Vec<_> = declared.map(|declared| (declared.registration)()).collect();
            if found.is_empty() {
                return Err(refused(format_args!("nothing is declared in `{path}`")));
            }
            // The linker's order differs from build to build.
            found.sort_by_key(|registration| registration.rust_type.name);
            all.append(&mut found);
        }
        Ok(all)
    }

    /// A copy of the registry with this module in it.
    pub(crate) fn add_to(&self, registry: &Registry) -> Result<Registry> {
        // Default arguments and structs' `Default`s are the host's code.
        guarded(|| register(registry.clone(), self.collect()?, &self.built))
            .map_err(|error| refused(error.message()))
    }
}
