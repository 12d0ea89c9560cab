//! Working out a function's [`Plan`]. It decides once how much a `process_event` of the function has to
//! do: nothing but check its objects, lend text and arrays, or copy every argument.

use std::sync::Arc;

use bpvm_model::registry::{PropertyFlags, Registry};
use bpvm_model::types::Type;

use super::dynamic::write_value;
use crate::image::{
    Function, LendingPlan, LentPart, ObjectSlot, Packed, Plan, PlannedParameter, Position, Shape,
};

impl Plan {
    pub(crate) fn new(registry: &Registry, function: &Function) -> Self {
        const FITS: &str = "a default has been checked against its type";
        let definition = &function.definition;
        let mut buffer = Packed::new(Some(registry.vm));
        let mut packer = buffer.packer(Position { slot: 1, part: 0 });
        let mut parameters = Vec::new();
        for parameter in &definition.parameters {
            let is_out = parameter.flags.contains(PropertyFlags::OUT);
            parameters.push(PlannedParameter {
                name: parameter.info.name.clone(),
                shape: Shape::of(registry, &parameter.ty),
                position: packer.next,
                is_out,
                is_missing: parameter.default.is_none() && !is_out,
            });
            let default = registry.initial_value(parameter);
            write_value(registry, &parameter.ty, &default, &mut packer).expect(FITS);
        }
        let result_slot = packer.next.slot;
        buffer.slots.resize(result_slot + function.outputs.len().max(1), 0);

        let mut default_result = Packed::new(Some(registry.vm));
        if let Some(ty) = &definition.result {
            let packer = &mut default_result.packer(Position::default());
            write_value(registry, ty, &registry.default_value(ty), packer).expect(FITS);
        }
        default_result.slots.resize(function.outputs.len().max(1), 0);
        let lending = LendingPlan::new(registry, function, &parameters, &buffer);
        let objects_in_place = lending.as_ref().and_then(|plan| plan.only_objects(function));
        Self {
            parameters: parameters.into(),
            result: definition.result.as_ref().map(|ty| Shape::of(registry, ty)),
            buffer,
            default_result,
            lending: lending.map(Arc::new),
            objects_in_place,
        }
    }
}

impl LendingPlan {
    /// `None` if the function cannot work in a parameter buffer's own slots.
    fn new(
        registry: &Registry,
        function: &Function,
        parameters: &[PlannedParameter],
        defaults: &Packed,
    ) -> Option<Self> {
        if function.is_latent() {
            return None;
        }
        let mut parts = Vec::new();
        let mut written = Vec::new();
        for (parameter, field) in parameters.iter().zip(&function.definition.parameters) {
            for (slot, leaf) in (parameter.position.slot..).zip(registry.leaves(&field.ty)) {
                match (field.is_written_back(), leaf.is_scalar()) {
                    (false, true) => {}
                    (false, false) => parts.push((slot - 1, LentPart::of(registry, leaf)?)),
                    (true, true) => {
                        written.push((slot, parameter.is_out.then(|| defaults.slots[slot])))
                    }
                    (true, false) => return None,
                }
            }
        }
        let result = &function.leaves[function.leaves.len() - function.outputs.len()..];
        let has_flat_result = result.iter().all(Type::is_scalar);
        Some(Self { parts: parts.into(), written: written.into(), has_flat_result })
    }

    /// The slot and the class of each part, if a call has to see to nothing but objects.
    fn only_objects(&self, function: &Function) -> Option<Box<[ObjectSlot]>> {
        if !self.written.is_empty() || !self.has_flat_result {
            return None;
        }
        let as_object = |(leaf, _): &(usize, LentPart)| match function.leaves[*leaf] {
            Type::Object(class) => Some((leaf + 1, class)),
            _ => None,
        };
        self.parts.iter().map(as_object).collect()
    }
}

impl LentPart {
    fn of(registry: &Registry, leaf: &Type) -> Option<Self> {
        match leaf {
            Type::Object(_) => Some(Self::Object),
            Type::String | Type::Name => Some(Self::Text),
            Type::Array(element) if **element != Type::Bool => {
                let leaves = registry.leaves(element);
                leaves.iter().all(Type::is_scalar).then_some(Self::Array(leaves.len()))
            }
            _ => None,
        }
    }
}

impl Function {
    /// The registry must be that of an image which has the function.
    #[inline(always)]
    pub(crate) fn plan(&self, registry: &Registry) -> &Plan {
        self.plan.get_or_init(|| Plan::new(registry, self))
    }
}
