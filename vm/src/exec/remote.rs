//! What the machine does for multiplayer: routing calls of remote events, and keeping a client's copies from being destroyed.
//!
//! A remote event is entered through a gate, as a mod's function is, so every way to call it is routed alike and no other call
//! pays anything. The machine knows no network. It asks a [`Router`], and with none the event just runs.

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::handle::Obj;
use bpvm_model::registry::{FunctionFlags, Registry};
use bpvm_model::types::Type;
use bpvm_platform::with_stack;
use foldhash::HashSet;

use super::{Machine, Runtime};
use crate::heap::{ObjectRef, ValueRef};
use crate::image::Function;

/// Sends a call on if it has to be, and says whether the event runs here too. It runs no script.
pub type Router = fn(&mut Runtime, &RemoteCall<'_>) -> Result<bool>;

/// A call of a remote event.
pub struct RemoteCall<'a> {
    /// What it is called on.
    pub object: Obj,
    /// The override for that object.
    pub function: &'a Function,
    pub(crate) arguments: &'a [ValueRef<'a>],
}

#[derive(Default)]
pub(crate) struct Remote {
    pub router: Option<Router>,
    /// Whether the remote event that is about to be entered runs here in any case.
    pub(super) is_unrouted: bool,
    /// The objects that `Destroy` leaves alone.
    pub protected: HashSet<Obj>,
}

impl Machine {
    /// Says whether a remote event runs here.
    pub(super) fn route(&mut self, function: &Function, inputs: &[ValueRef<'_>]) -> Result<bool> {
        let object = inputs[0].object().expect("a method has an object");
        let is_resumed = self.population.waits.resuming.frame != Default::default();
        // Only a delegate to `super` leads to any but the object's own override.
        let is_overridden =
            function.virtual_slot().is_some_and(|slot| !object.class().dispatch(slot).is(function));
        if std::mem::take(&mut self.remote.is_unrouted) || is_resumed || is_overridden {
            return Ok(true);
        }
        let call = RemoteCall {
            object: Obj::from_key(self.key_of(object)),
            function,
            arguments: &inputs[1..],
        };
        let runs_here = self.scope(|machine| {
            if function.definition.flags.contains(FunctionFlags::SERVER) {
                machine.check_finite(&call)?;
            }
            machine.remote.router.map_or(Ok(true), |router| router(Runtime::of(machine), &call))
        })?;
        if !runs_here {
            self.charge(1)?;
            self.population.waits.suspended = Default::default();
        }
        Ok(runs_here)
    }

    /// A server refuses such a float from a client. It is refused without a network too, so that the mistake shows early.
    fn check_finite(&mut self, call: &RemoteCall<'_>) -> Result<()> {
        let registry = &self.linked_image().registry;
        for (value, parameter) in call.arguments.iter().zip(&call.function.definition.parameters) {
            if !self.is_finite(registry, *value)? {
                let name = &parameter.info.name;
                return Err(error!(
                    FaultKind::OutOfRange,
                    "`{name}` of the server's `{}` has a float that is not finite",
                    call.function.name
                ));
            }
        }
        Ok(())
    }

    fn is_finite<'a>(&mut self, registry: &'a Registry, value: ValueRef<'a>) -> Result<bool> {
        let parts: Vec<_> = match value.ty() {
            Type::Float => return Ok(f64::from_bits(value.bits()).is_finite()),
            Type::Struct(_) => value.fields(registry).map(|(_, field)| field).collect(),
            Type::Array(_) => value.elements().collect(),
            Type::Map(_) | Type::Set(_) => value
                .positions()
                .flatten()
                .flat_map(|(key, value)| value.into_iter().chain([key]))
                .collect(),
            _ => return Ok(true),
        };
        self.charge(parts.len())?;
        for part in parts {
            if !with_stack(|| self.is_finite(registry, part))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline(always)]
    pub(super) fn is_protected(&self, object: ObjectRef) -> bool {
        !self.remote.protected.is_empty()
            && self.remote.protected.contains(&Obj::from_key(self.key_of(object)))
    }

    /// Does work on steps of its own, and says how many it has used. A limit fault ends only that work, and is in the inner result.
    pub(crate) fn on_own_steps<T>(
        &mut self,
        steps: u64,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Result<T>, u64)> {
        self.scope(|machine| {
            let open_selects = machine.population.waits.open_selects.len();
            let held_faults = machine.call.held_faults.len();
            let depth = machine.budget.depth();
            let outer_steps = machine.budget.exchange(steps);
            let outcome = machine.scope(work);
            let left = machine.budget.exchange(outer_steps);
            match &outcome {
                Err(error) if error.kind() == ErrorKind::Fault(FaultKind::Interrupted) => {
                    return Err(error.clone());
                }
                Err(error) if error.is_limit() => {
                    machine.drop_open_selects(open_selects, error);
                    machine.call.held_faults.truncate(held_faults);
                    machine.budget.take_limit_fault();
                    machine.budget.set_depth(depth);
                    machine.budget.set_limit_fault_count(machine.budget.limit_fault_count() + 1);
                }
                _ => {}
            }
            // The budget has only the VM's own limit to name.
            let outcome = outcome.map_err(|error| match error.kind() {
                ErrorKind::Fault(kind @ FaultKind::BudgetExceeded)
                    if steps < machine.budget.limits().steps =>
                {
                    error
                        .into_fault()
                        .recast(
                            kind,
                            format!("the call used up the {steps} steps that were left to it"),
                        )
                        .into()
                }
                _ => error,
            });
            Ok((outcome, steps - left))
        })
    }
}
