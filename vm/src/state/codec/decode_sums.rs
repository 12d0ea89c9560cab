//! Reading optionals, and enums with data.
//!
//! Only what is in use is written. Reading has to leave all other slots zero, since comparing and
//! hashing look at them.

use bpvm_model::error::Result;
use bpvm_model::types::{Slot, Type};

use super::decode::Decoder;
use super::schema::Shape;
use super::wire::require;
use crate::heap::ValueMut;

impl<'a> Decoder<'a> {
    /// Reads what was an optional, and may be one no longer.
    pub(super) fn optional(&mut self, inner: &'a Shape, target: ValueMut<'_>) -> Result<bool> {
        let registry = &self.machine.linked_image().registry;
        if self.input.flag()? {
            return self.value(inner, target);
        }
        if !registry.can_be_none(target.ty()) {
            return self.mismatch(format_args!(
                "`none` cannot become `{}`",
                registry.type_name(target.ty())
            ));
        }
        target.clear(&mut self.machine.heap, registry);
        Ok(true)
    }

    /// Reads a value into an optional of `inner`.
    pub(super) fn present_value(
        &mut self,
        shape: &'a Shape,
        target: ValueMut<'_>,
        inner: &Type,
    ) -> Result<bool> {
        let registry = &self.machine.linked_image().registry;
        let value = target.part(registry, 1, inner);
        if target.get().bits() != 0 {
            return self.value(shape, value);
        }
        target.part(registry, 0, &Type::Bool).set_bits(1);
        let fits = self.element(shape, value)?;
        if !fits {
            target.clear(&mut self.machine.heap, registry);
        }
        Ok(fits)
    }

    /// Reads an entry of an enum that had data then, or has now.
    pub(super) fn entry_with_data(
        &mut self,
        number: usize,
        shape: &'a Shape,
        target: ValueMut<'_>,
    ) -> Result<bool> {
        let registry = &self.machine.linked_image().registry;
        let matching = self.matching;
        let found = matching.enums[number].as_ref().expect("the shape converts to the type");
        let old = self.input.int()?;
        let old_fields = shape.payload(old);
        let new = found.entries.get(&old).and_then(|(_, new)| *new);
        let payload = new.and_then(|new| registry.payload(found.id, new));
        if let Some(new) = new {
            target.clear(&mut self.machine.heap, registry);
            target.part(registry, 0, &Type::Enum(found.id)).set_bits(new as Slot);
        }
        if let Some(payload) = payload {
            let ty = Type::Struct(payload.id);
            let fields = target.part(registry, payload.offset, &ty);
            self.reset(fields)?;
            if let Some(old) = old_fields.filter(|old| matching.converts(&Shape::Struct(*old), &ty))
            {
                return self.fields(old, fields);
            }
        }
        if let Some(old) = old_fields {
            self.skip(&Shape::Struct(old))?;
        }
        match found.entries.get(&old) {
            Some((_, Some(_))) => Ok(true),
            Some((name, None)) => {
                self.mismatch(format_args!("there is no entry `{name:.100}` any more"))
            }
            // A wait may keep a register that has no value yet.
            None => require(old == 0, "an enum has no such entry").map(|()| true),
        }
    }
}
