//! The few classes and properties of the gameplay framework that replication treats in a way of their own.

use bpvm::replication::{Wire, WireClass, WireProperty};
use bpvm::stable::{Obj, Runtime};
use bpvm_stdlib::gameplay::public::{Actor, GameState, PlayerController, PlayerState};

/// A replicated property of one of the library's components.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Special {
    RelativeTransform,
    AttachParent,
    ChildActor,
}

pub fn special(wire: &Wire, property: &WireProperty) -> Option<Special> {
    let info = &wire.registry()[property.id].field.info;
    match info.name.as_str() {
        "RelativeLocation" | "RelativeRotation" | "RelativeScale" => {
            Some(Special::RelativeTransform)
        }
        "AttachParent" => Some(Special::AttachParent),
        "ChildActor" => Some(Special::ChildActor),
        _ => None,
    }
    .filter(|_| info.is_library())
}

/// Whether the game has given a class any replicated property or remote event.
pub fn has_own_members(wire: &Wire, class: &WireClass) -> bool {
    !class.events.is_empty()
        || class
            .properties
            .iter()
            .any(|property| !wire.registry()[property.id].field.info.is_library())
}

/// Whether a client's level needs it before it begins play.
pub fn is_essential(runtime: &Runtime, actor: Obj<Actor>) -> bool {
    runtime.try_cast::<GameState>(actor).is_some()
        || runtime.try_cast::<PlayerState>(actor).is_some()
        || runtime.try_cast::<PlayerController>(actor).is_some()
}
