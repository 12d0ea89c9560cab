//! The token through which the host ends a latent native's wait.
//!
//! A token is only the id of a wait. So it is `Copy`, a snapshot can store it, and completing one
//! whose wait was cancelled does nothing.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use bpvm_model::error::{Error, ErrorKind, Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::handle::{Obj, VmId};
use bpvm_model::value::Value;

use super::arguments::Outcome;
use super::types::HostType;
use super::{Direction, check_spec};
use crate::exec::Machine;
use crate::exec::runtime::Runtime;
use crate::exec::waits::WaitId;
use crate::heap::WaitIndex;

/// A [`Latent`] without its type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WaitKey {
    pub(crate) vm: VmId,
    pub(crate) id: WaitId,
}

/// One call of a latent native, which scripts `await` for a `T`.
///
/// A native becomes latent by taking one of these. It keeps the token, and completes it then or
/// in any later call. The objects among the call's arguments live until the wait is over.
pub struct Latent<T = ()> {
    key: WaitKey,
    result: PhantomData<fn(T)>,
}

/// A [`Latent`] of a native whose signature is data. See [`DynamicFunction::latent`](crate::DynamicFunction::latent).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DynamicLatent(Latent);

impl DynamicLatent {
    pub(super) fn from_key(key: WaitKey) -> Self {
        Self(Latent::from_key(key))
    }

    /// As [`Latent::complete`]. A result that does not fit is an error, and the wait goes on. If the native gives none, any will do.
    pub fn complete(self, runtime: &mut Runtime, result: &Value) -> Result<bool> {
        self.0.end(runtime, |machine, index| {
            machine.give_native_value(index, result)?;
            machine.complete_native(index, Ok(()))
        })
    }

    /// See [`Latent::fail`].
    pub fn fail(self, runtime: &mut Runtime, error: Error) -> Result<bool> {
        self.0.fail(runtime, error)
    }

    /// Whether it has been neither completed nor cancelled.
    pub fn is_pending(self, runtime: &Runtime) -> bool {
        self.0.is_pending(runtime)
    }
}

impl<T: Outcome> Latent<T> {
    #[doc(hidden)]
    pub fn from_key(key: WaitKey) -> Self {
        Self { key, result: PhantomData }
    }

    pub(crate) fn key(self) -> WaitKey {
        self.key
    }

    /// Gives the result, and runs the awaiting code up to its next wait. A fault there is
    /// reported. Says whether anything still waited: after a cancellation this does nothing.
    #[inline]
    pub fn complete(self, runtime: &mut Runtime, result: T) -> Result<bool> {
        self.end(
            runtime,
            #[inline(always)]
            |machine, index| {
                if T::GIVEN.slots == 0 {
                    return machine.wake(self.key.id).map(drop);
                }
                machine.give_native_result(index, &result)?;
                machine.complete_native(index, Ok(()))
            },
        )
    }

    /// Raises a fault at the `await`. Otherwise the same as [`complete`](Self::complete), unless
    /// the call that is under way has met a limit: then that ends the awaiting task too.
    pub fn fail(self, runtime: &mut Runtime, error: Error) -> Result<bool> {
        if let Some(limit) = runtime.machine.budget.limit_fault().cloned() {
            let index = self.find_pending(runtime);
            let cancel = |machine: &mut Machine| {
                if let Some(it) = index {
                    machine.cancel_task_of(it);
                }
            };
            return runtime.machine.settle_after(Some(limit), cancel).map(|()| false);
        }
        // An earlier call's limit is not this one's.
        let error =
            if error.is_limit() { Error::new(FaultKind::Native, error.message()) } else { error };
        self.end(runtime, |machine, index| machine.complete_native(index, Err(error)))
    }

    #[inline(always)]
    fn end(
        self,
        runtime: &mut Runtime,
        end: impl FnOnce(&mut Machine, WaitIndex) -> Result<()>,
    ) -> Result<bool> {
        if self.key.vm != runtime.machine.id {
            return Err(error!(ErrorKind::ForeignHandle, "the wait belongs to another VM"));
        }
        let Some(index) = runtime.machine.pending_native(self.key.id) else { return Ok(false) };
        runtime.machine.scope(
            #[inline(always)]
            |machine| {
                let pins = machine.roots.pin_count();
                let outcome = end(machine, index);
                machine.roots.unpin_to(pins);
                outcome.map(|()| true)
            },
        )
    }

    /// Whether it has been neither completed nor cancelled.
    #[inline]
    pub fn is_pending(self, runtime: &Runtime) -> bool {
        self.key.vm == runtime.machine.id && runtime.machine.pending_native(self.key.id).is_some()
    }

    /// A number for it that the host can store beside a snapshot, in any file of its own. `None` once the wait is over.
    pub fn to_bits(self, runtime: &Runtime) -> Option<u64> {
        // A restore into another VM gives new generations. A wait's entry and its place in the order of waits stay.
        let index = self.find_pending(runtime)?;
        Some(
            u64::from(runtime.machine.population.waits[index].order) << 32
                | index.position() as u64,
        )
    }

    /// The wait that [`to_bits`](Self::to_bits) gave this number for, in that VM or in one that has restored a snapshot with it.
    /// `None` if it is over, or gives another type.
    pub fn from_bits(runtime: &Runtime, bits: u64) -> Option<Self> {
        let machine = &runtime.machine;
        let waits = &machine.population.waits;
        let index = WaitIndex::at(bits as u32 as usize)
            .filter(|index| index.position() < waits.capacity())?;
        let token = Self::from_key(WaitKey { vm: machine.id, id: waits.id(index) });
        (token.to_bits(runtime) == Some(bits) && token.has_right_result(machine)).then_some(token)
    }

    /// Whether its wait, if that is pending, gives a `T`.
    #[inline(always)]
    pub(crate) fn has_right_result(self, machine: &Machine) -> bool {
        let function = machine
            .pending_native(self.key.id)
            .and_then(|index| machine.population.waits[index].function());
        function.is_none_or(|function| match (T::spec(), &function.definition.result) {
            (Some(spec), Some(ty)) => {
                check_spec(&machine.image().registry, &spec, ty, Direction::ToScript).is_ok()
            }
            (spec, ty) => spec.is_none() && ty.is_none(),
        })
    }

    /// A fresh copy of an argument that can hold objects, by position, while the wait is pending.
    /// Unlike a copy that the native keeps, the wait's own counts towards the heap limit.
    #[doc(hidden)]
    pub fn argument<A: HostType>(self, runtime: &mut Runtime, position: usize) -> Result<A> {
        let index = self
            .find_pending(runtime)
            .ok_or_else(|| error!(ErrorKind::NotFound, "the wait is over"))?;
        runtime.machine.kept_argument(index, position)
    }

    /// Calls the `function() -> bool` that the wait keeps as its native's first argument.
    #[doc(hidden)]
    pub fn ask_predicate(self, runtime: &mut Runtime) -> Result<bool> {
        let index = self.find_pending(runtime);
        runtime.machine.ask_kept_predicate(index)
    }

    fn find_pending(self, runtime: &Runtime) -> Option<WaitIndex> {
        runtime.machine.pending_native(self.key.id).filter(|_| self.key.vm == runtime.machine.id)
    }

    /// The object that the native was called on, up to and during its `on_cancel`.
    pub fn object(self, runtime: &Runtime) -> Option<Obj> {
        let machine = &runtime.machine;
        let index =
            machine.population.waits.find(self.key.id).filter(|_| self.key.vm == machine.id)?;
        machine.population.waits[index].object.map(|object| Obj::from_key(machine.key_of(object)))
    }
}

impl Runtime {
    /// Completes each wait that `next` gives, all in one scope, until it gives none.
    #[doc(hidden)]
    #[inline(always)]
    pub fn complete_each(
        &mut self,
        mut next: impl FnMut(&mut Self) -> Option<Latent>,
    ) -> Result<()> {
        self.machine.scope(
            #[inline(always)]
            |machine| {
                while let Some(Latent { key, .. }) = next(Self::of(machine)) {
                    if key.vm != machine.id {
                        return Err(error!(
                            ErrorKind::ForeignHandle,
                            "the wait belongs to another VM"
                        ));
                    }
                    machine.wake(key.id)?;
                }
                Ok(())
            },
        )
    }

    /// Changes whenever a task may have ended.
    #[doc(hidden)]
    #[inline(always)]
    pub fn task_endings(&self) -> u64 {
        self.machine.population.waits.endings
    }
}

impl<T> Clone for Latent<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Latent<T> {}

impl<T> PartialEq for Latent<T> {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl<T> Eq for Latent<T> {}

impl<T> Hash for Latent<T> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.key.hash(hasher);
    }
}

impl<T> fmt::Debug for Latent<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Latent(#{}.{})", self.key.id.0 as u32, self.key.id.0 >> 32)
    }
}

/// Names a token's result type for the macros, whatever alias it is written with.
pub trait LatentResult {
    /// What the script gets.
    type Output: Outcome;
}

impl<T: Outcome> LatentResult for Latent<T> {
    type Output = T;
}
