//! Delegates that pass through the host without their fixed arguments being copied for good.
//!
//! A [`Delegate`] is the host's own copy of all that a delegate holds. The library only hands
//! delegates on, and borrows them instead. And where a host gives back the large delegate that it
//! has just been given, the VM uses its own again, so that scripts still share what is in it.

use std::marker::PhantomData;

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::handle::{Obj, VmId};

use crate::exec::handles::Handle;
use crate::exec::runtime::Runtime;
use crate::heap::DelegateRef;

/// A native's delegate argument, left where it is. Natives get only a reference to one, which lasts
/// for their call.
pub struct LentDelegate<A, R = ()> {
    vm: VmId,
    cell: DelegateRef,
    signature: PhantomData<fn(A) -> R>,
}

impl<A, R> LentDelegate<A, R> {
    pub(super) fn new(vm: VmId, cell: DelegateRef) -> Self {
        Self { vm, cell, signature: PhantomData }
    }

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
        runtime.machine.with_object(object, |machine, object| {
            let dispatcher = machine.find_dispatcher(object.class().id, dispatcher)?;
            machine.bind_delegate(object, dispatcher, self.cell)
        })
    }
}
