//! Natives that are only declared: scripts are checked against them without their host.
//!
//! Tools such as the language server do not link the game. They load its `.bpi` file instead, whose
//! functions fault if they are called.

use bpvm_model::bytecode::Program;
use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::registry::{FunctionFlags, Native, PropertyDefinition, Registry, Storage};
use bpvm_model::types::{FunctionId, Type};

use super::engine::Engine;
use crate::exec::FFrame;
use crate::image::NativeBody;

impl Engine {
    /// Adds natives that were compiled from declarations against [`registry`](Self::registry): all
    /// of them, or none. Their properties lie in script slots, and their functions fault.
    pub fn add_declarations(&mut self, Program { mut registry, bodies }: Program) -> Result<()> {
        let old = self.registry();
        if self.machine.edition.has_scripts() {
            return Err(error!(ErrorKind::WrongOrder, "declarations are loaded before any script"));
        }
        let is_declared = registry.vm == old.vm
            && registry.extends(old)
            && bodies.is_empty()
            && registry.classes[old.classes.len()..].iter().all(|it| it.native.is_none())
            && registry.properties[old.properties.len()..].iter().all(|it| is_sound(&registry, it));
        if !is_declared {
            return Err(error!(
                ErrorKind::Load,
                "the declarations were not compiled for this VM as it is now"
            ));
        }
        for id in registry.function_ids().skip(old.functions.len()) {
            let has_body =
                !registry[id].flags.intersects(FunctionFlags::ABSTRACT | FunctionFlags::EMPTY_BODY);
            registry[id].native = has_body.then(|| Native::new(NativeBody::of_thunk(missing_host)));
        }
        self.machine.add_natives(|_| Ok(registry.clone()))
    }
}

/// The VM trusts offsets into host structs, and the signatures of getters and setters.
fn is_sound(registry: &Registry, property: &PropertyDefinition) -> bool {
    let is = |id: FunctionId, parameters, result| {
        registry[id].owner == Some(property.owner)
            && registry[id].delegate_type(0) == Some(Type::delegate(parameters, result))
    };
    let ty = || property.field.ty.clone();
    match property.storage {
        Storage::Script => true,
        Storage::Host(_) => false,
        Storage::Accessor { getter, setter } => {
            is(getter, Vec::new(), Some(ty())) && setter.is_none_or(|it| is(it, vec![ty()], None))
        }
    }
}

fn missing_host(frame: &mut FFrame<'_>) -> Result<()> {
    let (_, function, _) = frame.parts();
    Err(error!(
        FaultKind::Native,
        "`{}` is the game's, and {} only declares it: run this with the game's natives linked in",
        function.name,
        function.definition.info.origin
    ))
}
