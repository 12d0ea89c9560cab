//! The token through which the host ends a latent native's wait.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use bpvm_model::error::{Error, ErrorKind, Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::handle::{Obj, VmId};

use super::access::HostType;
use super::arguments::Outcome;
use super::resolve::{Direction, check_spec};
use super::thunk::FFrame;
use crate::api::Runtime;
use crate::exec::Machine;
use crate::exec::waits::{WaitId, WaitIndex};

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
                let wait = &machine.waits[index];
                if let (Some(function), slots) = (wait.function, wait.slots) {
                    if !T::fits_result(function.plan(&machine.image.registry).result.as_ref()) {
                        return Err(error!(
                            ErrorKind::WrongType,
                            "`{}` gives another result", function.name
                        ));
                    }
                    // SAFETY: a native that has a result has its buffer for slots, and that result is
                    // a `T`. Writing runs no script, so the wait stays.
                    unsafe {
                        let frame = &mut FFrame::new(machine, &function, slots);
                        let offset = frame.offset_of(function.parameter_slots.len());
                        result.give(&mut frame.writer(offset, true))?;
                    }
                }
                machine.complete_native(index, Ok(()))
            },
        )
    }

    /// Raises a fault at the `await`. Otherwise the same as [`complete`](Self::complete), unless
    /// the call that is under way has met a limit: then that ends the awaiting task too.
    pub fn fail(self, runtime: &mut Runtime, error: Error) -> Result<bool> {
        if let Some(limit) = runtime.machine.limit_fault.clone() {
            let index =
                runtime.machine.pending_native(self.key.id).filter(|_| self.is_pending(runtime));
            let cancel =
                |machine: &mut Machine| index.into_iter().for_each(|it| machine.cancel_task_of(it));
            return runtime.machine.settle_after(Some(limit), cancel).map(|()| false);
        }
        // An earlier call's limit is not this one's.
        let error = match error.is_limit() {
            true => Error::new(FaultKind::Native, error.message()),
            false => error,
        };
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
                let pins = machine.pins.len();
                let outcome = end(machine, index);
                machine.pins.truncate(pins);
                outcome.map(|()| true)
            },
        )
    }

    /// Whether it has been neither completed nor cancelled.
    #[inline]
    pub fn is_pending(self, runtime: &Runtime) -> bool {
        self.key.vm == runtime.machine.id && runtime.machine.pending_native(self.key.id).is_some()
    }

    /// A fresh copy of an argument that can hold objects, by position, while the wait is pending.
    /// Unlike a copy that the native keeps, the wait's own counts towards the heap limit.
    #[doc(hidden)]
    pub fn argument<A: HostType>(self, runtime: &mut Runtime, position: usize) -> Result<A> {
        let index =
            runtime.machine.pending_native(self.key.id).filter(|_| self.is_pending(runtime));
        let wait = index.map(|index| &runtime.machine.waits[index]);
        let (Some(function), Some(slots)) =
            (wait.and_then(|it| it.function), wait.map(|it| it.slots))
        else {
            return Err(error!(ErrorKind::NotFound, "the wait is over"));
        };
        let (registry, parameter) =
            (&runtime.machine.image.registry, function.definition.parameters.get(position));
        let kept = parameter.filter(|parameter| registry.is_traced(&parameter.ty));
        let kept = kept.ok_or_else(|| {
            error!(ErrorKind::NotFound, "the wait has not kept an argument {position}")
        })?;
        check_spec(registry, &A::spec(), &kept.ty, Direction::FromScript)?;
        // SAFETY: a native with such a parameter has its buffer for slots, the type has been
        // checked, and reading runs no script.
        runtime
            .machine
            .scope(|machine| unsafe { FFrame::new(machine, &function, slots).argument(position) })
    }

    /// The object that the native was called on, up to and during its `on_cancel`.
    pub fn object(self, runtime: &Runtime) -> Option<Obj> {
        let machine = &runtime.machine;
        let index = machine.waits.find(self.key.id).filter(|_| self.key.vm == machine.id)?;
        machine.waits[index].object.map(|object| Obj::from_key(machine.key_of(object)))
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
        self.machine.waits.endings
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
