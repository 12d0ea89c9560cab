//! Reading the objects of a snapshot that other scripts have written.
//!
//! A snapshot has every property, where a reload has only those that differ from their default. So each is compared here
//! with the one in its class's old default object. Only one that differs is read, and can be reported.

use bpvm_model::error::Result;
use foldhash::HashMap;

use super::Decoder;
use super::decode::Reference;
use super::encode::tag;
use super::mismatch::{MismatchKind, Mismatches};
use super::schema::{Role, Shape};
use crate::heap::ObjectRef;

/// Equal for two values that are sure to be.
#[derive(PartialEq, Eq)]
enum Identity<'a> {
    Bytes(&'a [u8]),
    SharedCell(usize),
}

impl<'a> Decoder<'a> {
    /// Passes over a value.
    fn identity(&mut self, shape: &Shape) -> Result<Identity<'a>> {
        let start = self.input.position();
        let is_cell = matches!(
            shape,
            Shape::String
                | Shape::Name
                | Shape::Delegate
                | Shape::Array(_)
                | Shape::Set(_)
                | Shape::Map(_)
        );
        let cell_tag = if is_cell { { self.input }.narrow()? } else { tag::EMPTY };
        self.skip(shape)?;
        Ok(match cell_tag {
            tag::EMPTY | tag::UNSHARED => Identity::Bytes(self.input.since(start).rest()),
            tag::SHARED => Identity::SharedCell(start),
            again => Identity::SharedCell(again - tag::AGAIN),
        })
    }

    /// Reads the members of all usable objects, each with its old class. `start_as` gives an object the values of a default object.
    /// Gives the components that their owners no longer have.
    pub(crate) fn migrated_members(
        &mut self,
        all: &[(usize, Option<ObjectRef>)],
        start_as: fn(ObjectRef, ObjectRef),
    ) -> Result<Vec<ObjectRef>> {
        let classes = &self.matching.schema.classes;
        let mut starts = Vec::with_capacity(all.len());
        let mut defaults = HashMap::default();
        for &(class, object) in all {
            let start = self.input.position();
            starts.push(start);
            if let Some(template) = object.filter(|it| it.is_template() && it.outer().is_none()) {
                let values = classes[class]
                    .properties
                    .iter()
                    .map(|it| self.identity(&it.shape))
                    .collect::<Result<Vec<_>>>()?;
                defaults.insert(class, (template, values));
                self.input.seek(start);
            }
            self.members(class, None)?;
        }
        let end = self.input.position();
        let present = || {
            all.iter()
                .zip(&starts)
                .filter_map(|((class, object), start)| Some((*class, (*object)?, *start)))
        };

        // The reload that follows makes the default objects afresh, so nothing that they lose is a loss.
        let reported: Mismatches = std::mem::take(self.mismatches);
        for (class, template, start) in present().filter(|it| it.1.is_template()) {
            self.input.seek(start);
            self.whole_object(class, template)?;
        }
        *self.mismatches = reported;

        let mut dropped = Vec::new();
        for (class, object, start) in present().filter(|it| !it.1.is_template()) {
            self.input.seek(start);
            let template = defaults.get(&class);
            if let Some((template, _)) = template {
                start_as(*template, object);
            }
            let mut components = Vec::new();
            for (index, property) in classes[class].properties.iter().enumerate() {
                let before = self.input.position();
                let identity = self.identity(&property.shape)?;
                if property.role != Role::Value
                    || template.is_none_or(|(_, values)| values[index] != identity)
                {
                    self.input.seek(before);
                    if property.role == Role::Component
                        && let Reference::Entry(entry) = self.object_reference()?
                    {
                        components.extend(self.objects[entry]);
                    }
                    self.input.seek(before);
                    self.member(class, index, Some(object))?;
                }
            }
            self.stored_fields(class, object)?;
            for component in components
                .into_iter()
                .filter(|it| it.is_valid() && !object.components().any(|kept| kept == *it))
            {
                self.mismatches.add(
                    MismatchKind::Object,
                    component.class().name(),
                    super::COMPONENT_IS_GONE,
                );
                dropped.push(component);
            }
        }
        self.input.seek(end);
        Ok(dropped)
    }
}
