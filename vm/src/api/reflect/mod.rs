//! Reflection handles. Each owns its metadata and borrows nothing, so it can be kept, cloned and
//! sent to other threads. It describes the VM as it was when the handle was made.

mod class;
mod function;
mod property;
mod values;

use std::sync::Arc;

use bpvm_model::error::Result;
use bpvm_model::registry::Global;
pub use class::UClass;
pub use property::FProperty;
pub use values::{TypeKind, UEnum, UEnumEntry, UStruct, UType};

use crate::exec::{Runtime, RustType, UFunction, class_of_rust_type};
use crate::image::{Image, NativeClass, find_global, try_find_global};

/// The accessors that every handle has, over its `info()`.
macro_rules! described {
    ($($handle:ident),*) => {$(
        impl $handle {
            /// The name that scripts use.
            pub fn name(&self) -> &str {
                &self.info().name
            }

            /// The Rust crate, or the script file's name without its folder and ending. What
            /// comes with bpvm is in `bpvm`.
            pub fn module(&self) -> &str {
                &self.info().module
            }

            /// The mod that declares it.
            pub fn mod_name(&self) -> Option<&str> {
                self.info().mod_name.as_deref()
            }

            /// Whether it was defined in Rust.
            pub fn is_native(&self) -> bool {
                self.info().is_native
            }

            /// Its `///` comment.
            pub fn tooltip(&self) -> Option<&str> {
                self.metadata("Tooltip")
            }

            /// One entry of its metadata, such as `Category`, whatever the key's case.
            pub fn metadata(&self, key: &str) -> Option<&str> {
                self.info().metadata.iter().find(|(name, _)| name == key).map(|(_, value)| &**value)
            }

            /// All of its metadata, in order.
            pub fn all_metadata(&self) -> impl Iterator<Item = (&str, &str)> {
                self.info().metadata.iter().map(|(key, value)| (key.as_str(), &**value))
            }
        }

        impl std::fmt::Debug for $handle {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(formatter, "{}({})", stringify!($handle), self.name())
            }
        }
    )*};
}

described!(UClass, UFunction, FProperty, UStruct, UEnum, UEnumEntry);

macro_rules! same_if_ids_are {
    ($($handle:ident: $name:ident),*) => {$(
        impl PartialEq for $handle {
            fn eq(&self, other: &Self) -> bool {
                if Arc::ptr_eq(&self.image.identity, &other.image.identity) {
                    return self.id == other.id;
                }
                // Across a reload, a thing is known by its name.
                Arc::ptr_eq(&self.image.family, &other.image.family)
                    && self.is_native() == other.is_native()
                    && self.$name() == other.$name()
            }
        }

        impl Eq for $handle {}
    )*};
}

same_if_ids_are!(UClass: handle, UFunction: qualified_name, UStruct: name, UEnum: name);

macro_rules! constructors {
    ($($handle:ident: $id:ident),*) => {$(
        impl $handle {
            fn new(image: Arc<Image>, id: bpvm_model::types::$id) -> Self {
                Self { image, id }
            }
        }
    )*};
}

constructors!(UClass: ClassId, UStruct: StructId, UEnum: EnumId);

macro_rules! globals {
    ($($find:ident, $list:ident, $what:literal: $select:ident => $handle:ident;)*) => {
        impl Runtime {$(
            #[doc = concat!("The ", $what, " with this `Name` or `Module.Name`, whatever its case.")]
            pub fn $find(&self, name: &str) -> Result<$handle> {
                let image = &self.machine.image();
                find_global(image, $what, name, Global::$select).map(|id| $handle::new(self.machine.edition.shared_image(), id))
            }

            #[doc = concat!("Every ", $what, ", in the order in which they were defined.")]
            pub fn $list(&self) -> impl Iterator<Item = $handle> + use<> {
                let image = self.machine.edition.shared_image();
                let mut ids: Vec<_> = image.registry.globals().filter_map(Global::$select).collect();
                ids.sort_unstable();
                ids.into_iter().map(move |id| $handle::new(image.clone(), id))
            }
        )*}
    };
}

globals! {
    find_class, classes, "class": class => UClass;
    find_struct, structs, "struct": structure => UStruct;
    find_enum, enums, "enum": enumeration => UEnum;
    find_function, functions, "global function": function => UFunction;
}

impl Runtime {
    /// As [`find_class`](Self::find_class), without the time that an error's hint takes.
    pub fn try_find_class(&self, name: &str) -> Option<UClass> {
        let image = &self.machine.image();
        try_find_global(image, name, Global::class)
            .map(|id| UClass { image: self.machine.edition.shared_image(), id })
    }

    /// The class of a registered Rust struct.
    pub fn native_class<T: NativeClass>(&self) -> Result<UClass> {
        let image = self.machine.edition.shared_image();
        class_of_rust_type(&image.registry, RustType::of::<T>()).map(|id| UClass { image, id })
    }
}
