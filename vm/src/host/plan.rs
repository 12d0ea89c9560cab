//! What the host needs in order to call a function whose types it learns only at run time. It is
//! worked out once for each function, when it is first asked for.

use super::Shape;
use super::dynamic::write_value;
use super::packed::{Packed, Position};
use crate::image::Function;
use crate::name::Name;
use crate::registry::{PropertyFlags, Registry};
use crate::types::{ClassId, Type};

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
    /// Otherwise the slot of each part, if the same holds but for some parts that are text.
    pub texts_in_place: Option<Box<[usize]>>,
}

/// The position of a reference in a buffer, and its class.
pub(crate) type ObjectSlot = (usize, ClassId);

#[derive(Clone)]
pub(crate) struct PlannedParameter {
    pub name: Name,
    pub shape: Shape,
    pub position: Position,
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
        let parts = parts_in_place(function, result_slot - 1);
        let as_object = |slot: &usize| match function.leaves[slot - 1] {
            Type::Object(class) => Some((*slot, class)),
            _ => None,
        };
        let objects_in_place = parts.as_ref().and_then(|all| all.iter().map(as_object).collect());
        Self {
            parameters: parameters.into(),
            result: definition.result.as_ref().map(|ty| Shape::of(registry, ty)),
            buffer,
            default_result,
            texts_in_place: parts.filter(|_| Option::is_none(&objects_in_place)),
            objects_in_place,
        }
    }
}

/// The slots of a buffer's parts, if a call can work in that buffer itself. It can if they are all
/// objects or text, and it changes nothing but a flat result.
fn parts_in_place(function: &Function, arguments: usize) -> Option<Box<[usize]>> {
    let (arguments, result) = function.leaves.split_at(arguments);
    if function.is_latent() || !function.written.is_empty() || !result.iter().all(Type::is_scalar) {
        return None;
    }
    let parts = (1..).zip(arguments).filter(|(_, leaf)| !leaf.is_scalar());
    let is_simple = |leaf: &Type| matches!(leaf, Type::Object(_) | Type::String | Type::Name);
    parts.map(|(slot, leaf)| is_simple(leaf).then_some(slot)).collect()
}
