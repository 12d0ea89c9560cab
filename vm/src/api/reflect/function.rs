//! What a `UFunction` tells of its function.
//!
//! The struct itself is in `exec`, since calls read its route.

use bpvm_model::registry::{FunctionFlags, Info, Visibility};
use bpvm_model::types::SLOT_BYTES;

use super::class::UClass;
use super::property::FProperty;
use super::values::UType;
use crate::exec::UFunction;

impl UFunction {
    pub(super) fn qualified_name(&self) -> &str {
        &self.linked().name
    }

    pub(super) fn info(&self) -> &Info {
        &self.linked().definition.info
    }

    /// The class that declares it; `None` for a global function.
    pub fn owner(&self) -> Option<UClass> {
        self.linked().definition.owner.map(|id| UClass { image: self.image.clone(), id })
    }

    /// Whether it is pure, an event, overridable, and so on.
    pub fn flags(&self) -> FunctionFlags {
        self.linked().definition.flags
    }

    /// Who may call it from script. The host may call anything.
    pub fn visibility(&self) -> Visibility {
        self.linked().definition.visibility
    }

    /// Its parameters, with their offsets in the parameter buffer.
    pub fn parameters(&self) -> impl ExactSizeIterator<Item = FProperty> {
        let function = self.linked();
        let parameters = function.definition.parameters.iter().zip(&function.parameter_slots);
        parameters.map(|(field, slot)| FProperty::at_slot(&self.image, field, *slot))
    }

    /// The type of its result, if it has one.
    pub fn return_type(&self) -> Option<UType> {
        self.linked().definition.result.clone().map(|ty| UType { image: self.image.clone(), ty })
    }

    /// The bytes in its parameter buffer: the object if it has one, the parameters, the result.
    pub fn parms_size(&self) -> usize {
        self.linked().buffer_slots() * SLOT_BYTES
    }

    /// Where in the parameter buffer the result lies, if there is one.
    pub fn return_value_offset(&self) -> Option<usize> {
        let function = self.linked();
        function.definition.result.as_ref().map(|_| function.inputs.len() * SLOT_BYTES)
    }
}
