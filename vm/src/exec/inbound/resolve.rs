//! Finding what a call from the host runs: the handle's object, and the override for its class.
//!
//! The usual case is a few comparisons along a `Route`. Anything else, such as a handle from before
//! a reload, takes a slower way that can also say what is wrong.

use std::fmt;
use std::sync::Arc;

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::handle::Obj;
use bpvm_model::types::{ClassId, FunctionId};

use crate::exec::Machine;
use crate::exec::handles::Receiver;
use crate::exec::runtime::Runtime;
use crate::heap::ObjectRef;
use crate::image::{Function, Image, Linked, Route};

/// A call that may be made, as long as the collector does not run first.
#[derive(Clone, Copy)]
pub(crate) struct Resolved {
    pub callee: Linked<Function>,
    /// For a method, an object that it may be called on.
    pub object: Receiver<ObjectRef>,
}

impl Machine {
    /// The handle's object, if it is sure at a glance to be usable and of this class.
    #[inline(always)]
    pub(crate) fn find_receiver(&self, handle: Obj, class: ClassId) -> Option<ObjectRef> {
        let object = self.find_quickly(handle.key)?;
        if !object.class().is_surely_a(class) || !object.is_usable() {
            return None;
        }
        Some(object)
    }

    /// Resolves any call of a function of this edition to the override for its object.
    #[cold]
    pub(crate) fn resolve_target(
        &mut self,
        function: Linked<Function>,
        target: Option<Obj>,
    ) -> Result<Resolved> {
        let target = match (function.definition.owner, target) {
            (None, None) => {
                return Ok(Resolved { callee: function, object: Receiver::Global });
            }
            (Some(_), None) => {
                return Err(error!(ErrorKind::WrongClass, "`{}` needs an object", function.name));
            }
            (_, Some(target)) => target,
        };
        let object = self.resolve(target.key)?;
        let callee = self.override_for(function, object)?;
        if !object.is_usable() && !function.accepts_destroyed {
            return Err(self.destroyed(object, &function.definition.info.name));
        }
        Ok(Resolved { callee, object: Receiver::Object(object) })
    }

    /// Checks that the object has the function, and finds its override.
    fn override_for(
        &self,
        function: Linked<Function>,
        object: ObjectRef,
    ) -> Result<Linked<Function>> {
        let Some(owner) = function.definition.owner.map(|owner| self.image().class(owner)) else {
            return Err(error!(
                ErrorKind::WrongClass,
                "`{}` is a global function: call it on `None`", function.name
            ));
        };
        if !object.class().is_a(owner) {
            let name = self.population.objects.name(object);
            let owner = owner.name();
            return Err(error!(
                ErrorKind::WrongClass,
                "cannot call `{}` on {name}, which is not a `{owner}`", function.name
            ));
        }
        Ok(function.virtual_slot().map_or(function, |slot| object.class().dispatch(slot)))
    }
}

impl Runtime {
    /// Resolves a call of a handle's function, if nothing about it is unusual.
    #[inline(always)]
    pub(crate) fn resolve_quickly(
        &self,
        function: &UFunction,
        target: Receiver<Obj>,
    ) -> Option<Resolved> {
        if function.identity != self.machine.edition.identity() {
            return None;
        }
        self.machine.follow_route(&function.route, target)
    }

    /// Resolves any call of a handle's function.
    pub(crate) fn resolve_function(
        &mut self,
        function: &UFunction,
        target: Receiver<Obj>,
    ) -> Result<Resolved> {
        if let Some(resolved) = self.resolve_quickly(function, target) {
            return Ok(resolved);
        }
        let function = self.function_for(function, target.object())?;
        self.machine.resolve_target(function, target.object())
    }

    /// The function to call on the target for a handle of this VM.
    pub(crate) fn function_for(
        &self,
        function: &UFunction,
        target: Option<Obj>,
    ) -> Result<Linked<Function>> {
        let image = self.machine.image();
        let mut linked = function.route.function;
        if !self.owns(&function.image) {
            self.check_family(&function.image, &linked.name)?;
            linked = self.machine.edition.successor_of(&function.image, &linked)?;
        }
        if linked.is_override
            && let (Some(target), Some(owner)) = (target, linked.definition.owner)
            && let class = self.machine.peek(target.key)?.class()
            && !class.is_a(image.class(owner))
            && let Some(original) = image.shared_original(linked.id, class.id)
        {
            return Ok(image.function_link(original));
        }
        Ok(linked)
    }

    pub(crate) fn find_override(
        &self,
        object: Obj,
        function: &UFunction,
    ) -> Result<Linked<Function>> {
        let function = self.function_for(function, Some(object))?;
        self.machine.override_for(function, self.machine.peek(object.key)?)
    }
}

/// A function or an event, native or script. Prints as its signature.
#[derive(Clone)]
pub struct UFunction {
    pub(crate) image: Arc<Image>,
    pub(crate) id: FunctionId,
    /// The image keeps what this refers to alive.
    pub(crate) route: Route,
    /// The address of the image's identity.
    pub(crate) identity: usize,
}

impl UFunction {
    pub(crate) fn new(image: Arc<Image>, id: FunctionId) -> Self {
        let route = Route::dispatching(&image, id);
        Self { route, identity: image.identity_address(), image, id }
    }

    #[inline(always)]
    pub(crate) fn linked(&self) -> &Function {
        &self.route.function
    }
}
impl fmt::Display for UFunction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.image.registry.signature_text(self.id))
    }
}
