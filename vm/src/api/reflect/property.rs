//! `FProperty`, the reflection handle of anything with a name and a type.
//!
//! As in Unreal, one handle serves for properties, fields and parameters, so that an inspector can
//! show them all in one way.

use std::sync::Arc;

use bpvm_model::registry::{Field, Info, PropertyDefinition, PropertyFlags, Storage, Visibility};
use bpvm_model::types::{PropertyId, SLOT_BYTES};
use bpvm_model::value::Value;

use super::class::UClass;
use super::values::UType;
use crate::image::Image;

/// A class's property, a struct's field, or a parameter.
#[derive(Clone)]
pub struct FProperty {
    pub(crate) image: Arc<Image>,
    field: Field,
    offset: Option<isize>,
    /// For a class's property.
    pub(crate) id: Option<PropertyId>,
}

impl FProperty {
    pub(super) fn of_class(image: &Arc<Image>, id: PropertyId) -> Self {
        let PropertyDefinition { field, storage, .. } = &image.registry[id];
        let mut field = field.clone();
        if let Storage::Accessor { setter: None, .. } = storage {
            field.flags |= PropertyFlags::READ_ONLY;
        }
        let offset =
            (!matches!(storage, Storage::Accessor { .. })).then(|| image.offset(id) as isize);
        Self { image: image.clone(), field, offset, id: Some(id) }
    }

    pub(super) fn at_slot(image: &Arc<Image>, field: &Field, slot: usize) -> Self {
        Self {
            image: image.clone(),
            field: field.clone(),
            offset: Some((slot * SLOT_BYTES) as isize),
            id: None,
        }
    }

    pub(super) fn in_order(
        image: &Arc<Image>,
        fields: &[Field],
    ) -> impl ExactSizeIterator<Item = Self> {
        let at = |(index, field)| {
            Self::at_slot(image, field, image.registry.field_offset(fields, index))
        };
        fields.iter().enumerate().map(at)
    }

    pub(super) fn info(&self) -> &Info {
        &self.field.info
    }

    fn definition(&self) -> Option<&PropertyDefinition> {
        self.id.map(|id| &self.image.registry[id])
    }

    /// Its type. A dispatcher's is an array of its listeners.
    pub fn ty(&self) -> UType {
        UType { image: self.image.clone(), ty: self.field.ty.clone() }
    }

    /// Whether it is read-only, a component, `ref`, and so on.
    pub fn flags(&self) -> PropertyFlags {
        self.field.flags
    }

    /// Who may use it from script. The host may use anything.
    pub fn visibility(&self) -> Visibility {
        self.definition().map(|definition| definition.visibility).unwrap_or_default()
    }

    /// The class that declares it, if it is a class's property.
    pub fn owner(&self) -> Option<UClass> {
        self.definition()
            .map(|definition| UClass { image: self.image.clone(), id: definition.owner })
    }

    /// Bytes from its object's header, or from the start of its struct or parameter buffer.
    /// `None` if a getter and a setter stand behind it.
    pub fn offset(&self) -> Option<isize> {
        self.offset
    }

    /// The bytes that it takes where it is stored.
    pub fn size(&self) -> usize {
        match self.definition().map(|definition| definition.storage) {
            _ if let Some(field) = self.id.and_then(|id| self.image.host_field(id)) => {
                field.access.size()
            }
            Some(Storage::Accessor { .. }) => 0,
            _ => self.image.registry.width(&self.field.ty) * SLOT_BYTES,
        }
    }

    /// A parameter's default argument, or a struct field's default. A class's properties have
    /// theirs in its default object.
    pub fn default_value(&self) -> Option<&Value> {
        self.field.default.as_deref().filter(|_| self.id.is_none())
    }

    /// What a dispatcher broadcasts; nothing for any other property.
    pub fn dispatcher_parameters(&self) -> impl ExactSizeIterator<Item = Self> {
        Self::in_order(
            &self.image,
            self.definition().map_or(&[], |definition| &definition.parameters),
        )
    }
}
