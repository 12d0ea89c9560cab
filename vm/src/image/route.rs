//! The short way from a function that the host holds to the override for an object.
//!
//! A call from the host takes so few instructions that each lookup would show, so the handle keeps
//! the answers.

use bpvm_model::types::{ClassId, FunctionId};

use super::Image;
use super::class::VirtualSlot;
use super::erased::Linked;
use super::function::Function;

/// All that a call from the host usually needs to know of its function, worked out beforehand.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub function: Linked<Function>,
    /// Objects of this class have the function, or another override of the same original.
    /// [`ClassId::NONE`] for a global function.
    pub owner: ClassId,
    /// Its position in the virtual table of each such class, or else negative.
    pub position: isize,
    /// For an interface's function, whose position differs from class to class.
    pub interface_slot: Option<VirtualSlot>,
}

impl Route {
    /// To the override for each object's class.
    pub fn dispatching(image: &Image, id: FunctionId) -> Self {
        let function = image.function(id);
        let slot = function.virtual_slot();
        // Siblings of the function's class have the same slot, from the class that declared it first.
        let mut original = function;
        while let Some(earlier) = (original.definition.overrides.iter())
            .map(|id| image.function(*id))
            .find(|earlier| slot.is_some() && earlier.virtual_slot() == slot)
        {
            original = earlier;
        }
        Self {
            function: image.function_link(id),
            owner: original.definition.owner.unwrap_or(ClassId::NONE),
            position: slot.filter(|it| it.interface.is_none()).map_or(-1, |it| it.index as isize),
            interface_slot: slot.filter(|slot| slot.interface.is_some()),
        }
    }
}
