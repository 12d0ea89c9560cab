//! What a reload does to Rust properties, which stay where they are.

use bpvm_model::registry::Registry;
use bpvm_model::types::{PropertyId, Type};

use super::mismatch::{MismatchKind, Mismatches};
use super::spelled;
use crate::exec::{Machine, Writer};
use crate::heap::ObjectRef;
use crate::image::{HostField, Opaque};

/// Both objects must be usable, and have the field.
pub(super) fn copy_field(field: &HostField, from: ObjectRef, to: ObjectRef) {
    // SAFETY: the caller has seen to that, and no call is under way to borrow either.
    unsafe { field.access.copy(from.at(field.offset as i32), to.at(field.offset as i32)) }
}

fn value_of(field: &HostField, object: ObjectRef) -> Option<String> {
    // SAFETY: as for `copy_field`.
    spelled(unsafe { field.access.value(object.at(field.offset as i32)) })
}

/// What a reload has to do to the Rust properties of the objects that share two templates.
pub(super) struct FieldPlan {
    /// The fields whose default has changed, each with its old one.
    changed: Vec<(HostField, Option<String>)>,
    /// Those that can name a class or a function, which may be gone.
    naming: Vec<(HostField, PropertyId)>,
}

fn can_name_code(registry: &Registry, ty: &Type) -> bool {
    registry.leaves(ty).iter().any(|leaf| match leaf {
        Type::Array(element) | Type::Set(element) => can_name_code(registry, element),
        Type::Map(entry) => can_name_code(registry, &entry.0) || can_name_code(registry, &entry.1),
        other => matches!(other, Type::Class(_) | Type::Delegate(_)),
    })
}

impl FieldPlan {
    pub(super) fn new(machine: &Machine, before: ObjectRef, after: ObjectRef) -> Self {
        let (image, class) = (machine.image(), after.class());
        let registry = &image.registry;
        assert!(before.class().memory.rust_types == class.memory.rust_types);
        let defaults =
            class.memory.host_fields.iter().map(|field| (*field, value_of(field, before)));
        let properties = registry.lineage(class.id).flat_map(|class| registry[class].properties());
        let naming = properties.filter_map(|id| {
            let field = image.host_field(id)?;
            can_name_code(registry, &registry[id].field.ty).then_some((field, id))
        });
        Self {
            changed: defaults.filter(|(field, old)| *old != value_of(field, after)).collect(),
            naming: naming.collect(),
        }
    }

    pub(super) fn apply(
        &self,
        machine: &mut Machine,
        object: ObjectRef,
        template: ObjectRef,
        mismatches: &mut Mismatches,
    ) {
        for (field, _) in self.changed.iter().filter(|(field, old)| *old == value_of(field, object))
        {
            copy_field(field, template, object);
        }
        for (field, id) in &self.naming {
            let property = &machine.image().registry[*id].field;
            // SAFETY: the object has the field, which is of this type.
            let outcome = machine.with_value(&property.ty, |machine, slots, _| unsafe {
                field.access.load(
                    object.at(field.offset as i32),
                    Opaque::new(&mut Writer::new(machine, slots, &property.ty)),
                )
            });
            if let Some(error) = outcome.err().filter(|error| !error.is_limit()) {
                copy_field(field, template, object);
                mismatches.add(
                    MismatchKind::Value,
                    format_args!("{}.{}", object.class().name(), property.info.name),
                    error.message(),
                );
            }
        }
    }
}
