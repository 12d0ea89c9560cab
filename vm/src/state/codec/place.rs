//! Where an object keeps each of its properties.
//!
//! A property may lie in script slots or in the Rust struct. It is written in the same way from
//! both, so it can move between them without breaking a save.

use bpvm_model::registry::{PropertyFlags, Storage};
use bpvm_model::types::{ClassId, PropertyId, Type};

use super::policy::{Fields, Policy};
use super::schema::Role;
use crate::image::{HostAccess, HostScalar, Image, Linked, LinkedClass, flatten};

#[derive(Clone)]
pub(crate) struct PropertyPlace {
    pub id: PropertyId,
    /// The class whose objects it is for.
    pub class: Linked<LinkedClass>,
    /// Bytes from the object's header.
    pub offset: i32,
    pub ty: Type,
    pub role: Role,
    pub home: Home,
}

#[derive(Clone)]
pub(crate) enum Home {
    Slots,
    /// A Rust field of only numbers and bools: one for each slot, at these offsets in it.
    Scalars(Box<[(i32, HostScalar)]>),
    /// Any other Rust field. It is converted to a script value and back, unless it is empty.
    Host(&'static dyn HostAccess),
}

impl PropertyPlace {
    /// The properties of a class that are written under a policy, its oldest ancestor's first.
    pub fn all(image: &Image, class: ClassId, policy: Policy) -> Vec<Self> {
        let registry = &image.registry;
        let lineage: Vec<_> = registry.lineage(class).collect();
        let place = |id: PropertyId| {
            let field = &registry[id].field;
            let role = match field.flags {
                flags if flags.contains(PropertyFlags::COMPONENT) => Role::Component,
                flags if flags.contains(PropertyFlags::DISPATCHER) => Role::Dispatcher,
                _ => Role::Value,
            };
            let home = match registry[id].storage {
                _ if !policy.writes(registry, field) => return None,
                Storage::Script => Home::Slots,
                Storage::Host(_) if policy.fields != Fields::Script => {
                    home(image.host_field(id)?.access, policy)
                }
                _ => return None,
            };
            Some(Self {
                id,
                class: image.class_link(class),
                offset: image.offset(id),
                ty: field.ty.clone(),
                role,
                home,
            })
        };
        let properties = lineage.iter().rev().flat_map(|class| registry[*class].properties());
        properties.filter_map(place).collect()
    }
}

fn home(access: &'static dyn HostAccess, policy: Policy) -> Home {
    let mut scalars = Vec::new();
    if !flatten(access, 0, &mut scalars) {
        return Home::Host(access);
    }
    // A snapshot must also hold the values that scripts could not read.
    for (_, scalar) in scalars.iter_mut().filter(|_| policy.fields != Fields::Lasting) {
        *scalar = if *scalar == HostScalar::U64 { HostScalar::I64 } else { *scalar };
    }
    Home::Scalars(scalars.into())
}
