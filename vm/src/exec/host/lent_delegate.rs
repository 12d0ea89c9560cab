//! Delegates that pass through the host without their fixed arguments being copied for good.
//!
//! A [`Delegate`] is the host's own copy of all that a delegate holds. The library only hands
//! delegates on, and borrows them instead. And where a host gives back the large delegate that it
//! has just been given, the VM uses its own again, so that scripts still share what is in it.

use std::marker::PhantomData;

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::handle::{Obj, VmId};
use bpvm_model::types::{Slot, SlotKind, Type};

use super::access::HostType;
use super::arguments::{Arguments, Outcome};
use super::borrowed::Borrowed;
use super::convert::Footprint;
use super::latent::Latent;
use super::native::NativeCall;
use super::references::Delegate;
use super::spec::TypeSpec;
use super::thunk::about_argument;
use crate::api::Runtime;
use crate::exec::Machine;
use crate::exec::handles::Handle;
use crate::heap::{CellRef, retain};

/// A native's delegate argument, left where it is. Natives get only a reference to one, which lasts
/// for their call.
pub struct LentDelegate<A, R = ()> {
    vm: VmId,
    cell: CellRef,
    signature: PhantomData<fn(A) -> R>,
}

// SAFETY: a delegate is one slot.
#[diagnostic::do_not_recommend]
unsafe impl<A: Arguments + 'static, R: Outcome + 'static> Borrowed for LentDelegate<A, R> {
    type Holder<'call> = Self;
    type Wide = Slot;
    const BORROWED: Footprint = Footprint::CELL;

    fn borrowed_spec() -> TypeSpec {
        <Delegate<A, R> as HostType>::spec()
    }

    unsafe fn hold(call: &mut NativeCall<'_>, delegate: Slot, name: &str) -> Result<Self> {
        // SAFETY: the slot is a delegate, which the caller keeps and roots.
        let cell = unsafe { CellRef::from_slot(delegate) }.ok_or_else(|| {
            about_argument(error!(FaultKind::NoneAccess, "the host's type cannot be none"), name)
        })?;
        Ok(Self { vm: call.machine().id, cell, signature: PhantomData })
    }
}

impl<A, R> LentDelegate<A, R> {
    /// The object that it calls its function on, unless that is global.
    pub fn object(&self, runtime: &Runtime) -> Option<Obj> {
        let object = self.cell.receiver().filter(|_| self.vm == runtime.machine.id)?;
        Some(Obj::from_key(runtime.machine.key_of(object)))
    }

    /// As [`Runtime::bind_delegate`].
    pub fn bind_to(
        &self,
        runtime: &mut Runtime,
        object: impl Handle,
        dispatcher: &str,
    ) -> Result<()> {
        if self.vm != runtime.machine.id {
            return Err(error!(ErrorKind::ForeignHandle, "the delegate belongs to another VM"));
        }
        runtime.with_object(object, |machine, object| {
            let dispatcher = machine.find_dispatcher(object.class().id, dispatcher)?;
            let (listeners, ty) = machine.listeners(object, dispatcher)?;
            machine.check_delegate(self.cell, ty)?;
            // SAFETY: the delegate is of the listeners' type, and the native's caller roots it.
            unsafe { machine.bind(listeners, self.cell.to_slot()) }
        })
    }
}

impl<T: Outcome> Latent<T> {
    /// Calls the `function() -> bool` that the wait keeps as its native's first argument.
    #[doc(hidden)]
    pub fn ask_predicate(self, runtime: &mut Runtime) -> Result<bool> {
        let index =
            runtime.machine.pending_native(self.key().id).filter(|_| self.is_pending(runtime));
        let predicate = Type::delegate(Vec::new(), Some(Type::Bool));
        let wait = index.map(|index| &runtime.machine.waits[index]).filter(|wait| {
            let first = wait.function.and_then(|it| it.get().definition.inputs().next());
            first.is_some_and(|(ty, _)| ty == predicate)
        });
        let slots = wait.ok_or_else(|| error!(ErrorKind::NotFound, "no predicate waits"))?.slots;
        // SAFETY: a native with a delegate parameter has its buffer for slots. The call may end the
        // wait, so the delegate is given a count and a pin of its own.
        runtime.machine.scope(|machine| unsafe {
            let (delegate, pins) = (retain(*slots), machine.pins.len());
            machine.pins.push((delegate, SlotKind::TracedCell));
            let answer = machine.call_delegate(delegate, std::iter::empty());
            machine.pins.truncate(pins);
            machine.heap.release(delegate);
            Ok(answer? != 0)
        })
    }
}

impl Machine {
    pub(super) fn check_delegate(&self, delegate: CellRef, wanted: &Type) -> Result<()> {
        let (registry, function) = (&self.image.registry, delegate.function());
        let fixed = function.parameter_slots.partition_point(|start| *start < delegate.length());
        let found = function.definition.delegate_type(fixed);
        if found.is_some_and(|found| registry.is_assignable(&found, wanted)) {
            return Ok(());
        }
        let (wanted, found) = (registry.type_name(wanted), registry.signature_text(function.id));
        Err(error!(ErrorKind::WrongType, "expected `{wanted}`, found `{found}`"))
    }

    /// Keeps a delegate that the host is about to get a copy of, in place of the last, until the
    /// outermost call ends. Gives the number by which it knows that copy again.
    pub(crate) fn remember_delegate(&mut self, delegate: Option<CellRef>) -> u64 {
        self.delegates_copied += 1;
        // SAFETY: the new one is live, and the old one's count was this entry's.
        unsafe {
            let entry = delegate.map(|cell| (self.delegates_copied, retain(cell.to_slot())));
            if let Some((_, old)) = std::mem::replace(&mut self.recent_delegate, entry) {
                self.heap.release(old);
            }
        }
        self.has_loose_ends |= delegate.is_some();
        self.delegates_copied
    }
}
