//! What a reload does to Rust properties, which stay where they are.
//!
//! A field that was at its old default takes the new one, as a script's property does. One that
//! names a class or a function which is gone is reset.

use bpvm_model::registry::Registry;
use bpvm_model::types::{PropertyId, Type};

use super::codec::{MismatchKind, Mismatches, spelled};
use super::structs::StructField;
use crate::exec::Machine;
use crate::heap::ObjectRef;

/// What a reload has to do to the Rust properties of the objects that share two templates.
pub(super) struct FieldPlan {
    /// The fields whose default has changed, each with its old one.
    changed: Vec<(StructField, Option<String>)>,
    /// Those that can name a class or a function, which may be gone.
    naming: Vec<(StructField, PropertyId)>,
}

fn value_of(field: &StructField, object: ObjectRef) -> Option<String> {
    spelled(field.value(object))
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
        let image = machine.linked_image();
        let class = after.class();
        let registry = &image.registry;
        assert!(before.class().memory.rust_types == class.memory.rust_types);
        let defaults = StructField::all(&class).map(|field| (field, value_of(&field, before)));
        let properties = registry.lineage(class.id).flat_map(|class| registry[class].properties());
        let naming = properties.filter_map(|id| {
            let field = StructField::of(&image, &class, id)?;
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
            field.copy(template, object);
        }
        for (field, id) in &self.naming {
            let property = &machine.linked_image().registry[*id].field;
            let outcome = field.value(object).and_then(|value| {
                machine.with_scratch(&property.ty, |machine, scratch| {
                    machine.write_value(scratch, &value)
                })
            });
            if let Some(error) = outcome.err().filter(|error| !error.is_limit()) {
                field.copy(template, object);
                mismatches.add(
                    MismatchKind::Value,
                    format_args!("{}.{}", object.class().name(), property.info.name),
                    error.message(),
                );
            }
        }
    }
}
