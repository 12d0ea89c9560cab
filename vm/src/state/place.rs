//! Where an object keeps each of its properties.

use bpvm_model::registry::{PropertyFlags, Storage};
use bpvm_model::types::{ClassId, PropertyId, Type};

use super::Purpose;
use super::schema::Role;
use crate::image::{HostAccess, HostScalar, Image, flatten};

#[derive(Clone)]
pub(super) struct Place {
    pub id: PropertyId,
    /// Bytes from the object's header.
    pub offset: i32,
    pub ty: Type,
    pub role: Role,
    pub home: Home,
}

#[derive(Clone)]
pub(super) enum Home {
    Slots,
    /// A Rust field of only numbers and bools: one for each slot, at these offsets in it.
    Scalars(Box<[(i32, HostScalar)]>),
    /// Any other Rust field. It is converted to a script value and back, unless it is empty.
    Host(&'static dyn HostAccess),
}

impl Place {
    /// The properties of a class that are written for a purpose, its oldest ancestor's first.
    pub fn all(image: &Image, class: ClassId, purpose: Purpose) -> Vec<Self> {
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
                _ if purpose == Purpose::Save && !registry.is_saved(field) => return None,
                Storage::Script => Home::Slots,
                Storage::Host(_) if purpose != Purpose::Reload => {
                    home(image.host_field(id)?.access, purpose)
                }
                _ => return None,
            };
            Some(Self { id, offset: image.offset(id), ty: field.ty.clone(), role, home })
        };
        let properties = lineage.iter().rev().flat_map(|class| registry[*class].properties());
        properties.filter_map(place).collect()
    }
}

fn home(access: &'static dyn HostAccess, purpose: Purpose) -> Home {
    let mut scalars = Vec::new();
    if !flatten(access, 0, &mut scalars) {
        return Home::Host(access);
    }
    // A snapshot must also hold the values that scripts could not read.
    for (_, scalar) in scalars.iter_mut().filter(|_| purpose != Purpose::Save) {
        *scalar = if *scalar == HostScalar::U64 { HostScalar::I64 } else { *scalar };
    }
    Home::Scalars(scalars.into())
}
