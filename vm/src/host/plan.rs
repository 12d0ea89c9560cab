//! What the host needs in order to call a function whose types it learns only at run time. It is
//! worked out once for each function, when it is first asked for.

use std::sync::Arc;

use super::Shape;
use super::dynamic::write_value;
use super::packed::{Packed, Position};
use crate::image::Function;
use crate::name::Name;
use crate::registry::{PropertyFlags, Registry};
use crate::types::{ClassId, Slot, Type};

pub(crate) struct Plan {
    pub parameters: Box<[PlannedParameter]>,
    pub result: Option<Shape>,
    /// A slot for an object, even if the function takes none; the default arguments; and room for
    /// the result, of at least one slot.
    pub buffer: Packed,
    /// The default of the result's type.
    pub default_result: Packed,
    /// If a copy of `buffer` can itself be given to the function, the slot and the class of each of
    /// its parts. All of them are then references to objects.
    pub objects_in_place: Option<Box<[ObjectSlot]>>,
    /// Otherwise how to make that copy ready, if it still can be given to the function.
    pub lending: Option<Arc<LendingPlan>>,
}

/// What a call has to do to a parameter buffer that has text, flat arrays, flat `ref` or `out`
/// arguments, or a result that is not flat.
pub(crate) struct LendingPlan {
    /// For each of the buffer's parts, its position among the function's leaves, and what it is.
    pub parts: Box<[(usize, LentPart)]>,
    /// Each slot of the buffer that the function may change, with what it starts as for an `out`.
    pub written: Box<[(usize, Option<Slot>)]>,
    pub has_flat_result: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum LentPart {
    Object,
    Text,
    /// An array of elements that fill so many flat slots, and are not packed.
    Array(usize),
}

/// The position of a reference in a buffer, and its class.
pub(crate) type ObjectSlot = (usize, ClassId);

#[derive(Clone)]
pub struct PlannedParameter {
    pub name: Name,
    pub shape: Shape,
    pub(crate) position: Position,
    pub is_out: bool,
    /// Whether a call needs a value that has not been given.
    pub is_missing: bool,
}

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
