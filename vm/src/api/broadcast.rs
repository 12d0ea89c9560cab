//! Broadcasting a dispatcher from the host.

use bpvm_model::error::{ErrorKind, Result, error, guarded};
use bpvm_model::handle::Obj;
use bpvm_model::types::{ClassId, PropertyId, Slot, SlotKind};
use bpvm_model::value::Value;

use super::runtime::Runtime;
use crate::exec::{Arguments, FFrame, Handle, HostCall, Machine, Receiver};
use crate::heap::{CellRef, ObjectRef, retain};
use crate::image::{Function, Linked};

/// All that a broadcast needs to know of a dispatcher.
#[derive(Clone, Copy)]
pub(super) struct Dispatcher {
    id: PropertyId,
    owner: ClassId,
    /// Where an object has its listeners.
    offset: i32,
    /// A method that takes what is broadcast. The arguments lie in a buffer for it.
    pub signature: Linked<Function>,
}

/// The object and the method of a delegate that still listens, and has no arguments bound.
///
/// # Safety
/// The slot must be a delegate.
#[inline(always)]
unsafe fn plain_listener(delegate: Slot) -> Option<(ObjectRef, Linked<Function>)> {
    // SAFETY: a delegate is a counted slot, and its list has a count of it.
    let listener = unsafe { CellRef::from_slot(delegate) }?;
    let object = listener.receiver()?;
    (listener.is_listening() && listener.bound().len() == 1).then(|| (object, listener.function()))
}

impl Machine {
    pub(super) fn dispatcher(&mut self, id: PropertyId) -> Result<Dispatcher> {
        let signature = self.listener_function(id)?;
        Ok(Dispatcher {
            id,
            owner: self.image.registry[id].owner,
            offset: self.image.offset(id),
            signature,
        })
    }

    /// The handle's object, if it is usable and has the dispatcher.
    #[inline(always)]
    fn sender(&mut self, handle: Obj, dispatcher: Dispatcher) -> Result<ObjectRef> {
        match self.find_receiver(handle, dispatcher.owner) {
            Some(object) => Ok(object),
            None => self.unusual_sender(handle, dispatcher.id),
        }
    }

    #[cold]
    fn unusual_sender(&mut self, handle: Obj, dispatcher: PropertyId) -> Result<ObjectRef> {
        let object = self.resolve(handle.key)?;
        self.listeners(object, dispatcher).map(|_| object)
    }

    /// # Safety
    /// The dispatcher's parameters must be of these types.
    #[inline(always)]
    pub(super) unsafe fn broadcast_typed<A: Arguments>(
        &mut self,
        handle: Obj,
        dispatcher: Dispatcher,
        passed: A::Passed<'_>,
    ) -> Result<()> {
        let sender = self.sender(handle, dispatcher)?;
        // SAFETY: the sender has the dispatcher's slot.
        if A::FOOTPRINT.slots == 0 && unsafe { *sender.at::<Slot>(dispatcher.offset) } == 0 {
            return Ok(());
        }
        let signature = dispatcher.signature.get();
        self.open_scope()?;
        // SAFETY: the buffer is written as its own types, and owns its counts.
        let outcome = self.with_buffer(
            Receiver::Object(sender),
            A::FOOTPRINT.slots,
            #[inline(always)]
            |machine, buffer, parameters| unsafe {
                let pins = machine.pins.len();
                let mut outcome =
                    machine.write_arguments::<A>(signature, Some(sender), parameters, &passed);
                if outcome.is_ok() {
                    outcome = machine.call_listeners(sender, dispatcher, buffer);
                }
                machine.pins.truncate(pins);
                A::release(&mut FFrame::at_parameters(machine, signature, parameters));
                outcome
            },
        );
        self.close_scope(outcome)
    }

    fn broadcast_values(&mut self, handle: Obj, id: PropertyId, arguments: &[Value]) -> Result<()> {
        let dispatcher = self.dispatcher(id)?;
        let signature = dispatcher.signature.get();
        let (wanted, given) = (signature.parameter_slots.len(), arguments.len());
        if wanted != given {
            let name = &signature.definition.info.name;
            return Err(error!(
                ErrorKind::WrongCount,
                "the number of arguments of `{name}` is {wanted}, not {given}"
            ));
        }
        let sender = self.sender(handle, dispatcher)?;
        self.open_scope()?;
        // SAFETY: the buffer starts zeroed, is written as its own types, and owns its counts.
        let outcome = self.with_buffer(
            Receiver::Object(sender),
            signature.leaves.len(),
            |machine, buffer, parameters| unsafe {
                parameters.write_bytes(0, signature.leaves.len());
                let pins = machine.pins.len();
                machine.pin(sender);
                let frame = &mut FFrame::at_parameters(machine, signature, parameters);
                let mut values = arguments.iter().enumerate();
                let outcome = guarded(|| {
                    values.try_for_each(|(index, value)| frame.write_value(index, value))
                })
                .and_then(|()| machine.call_listeners(sender, dispatcher, buffer));
                machine.pins.truncate(pins);
                machine.release_leaves(parameters, &signature.leaves);
                outcome
            },
        );
        self.close_scope(outcome)
    }

    /// It leaves pins.
    ///
    /// # Safety
    /// The sender must be usable and have the dispatcher. The buffer must be for the dispatcher's
    /// signature, and filled since the collector last ran or else pinned.
    #[inline(always)]
    unsafe fn call_listeners(
        &mut self,
        sender: ObjectRef,
        dispatcher: Dispatcher,
        buffer: *mut Slot,
    ) -> Result<()> {
        // SAFETY: that slot is an array of delegates which take the arguments.
        unsafe {
            let Some(list) = CellRef::from_slot(*sender.at(dispatcher.offset)) else {
                return Ok(());
            };
            // One listener needs no walk, and so no hold on the list.
            if let [only] = list.delegates()
                && let Some((object, function)) = plain_listener(*only)
            {
                self.pins.push((sender.to_slot(), SlotKind::Object));
                *buffer = object.to_slot();
                return match self.enter_unrooted(&function, buffer) {
                    Ok(()) => Ok(()),
                    failed => self.report_unless_limit(failed),
                };
            }
            self.call_several_listeners(sender, list, dispatcher, buffer)
        }
    }

    /// # Safety
    /// As for `call_listeners`, and the list must be the sender's.
    #[inline(never)]
    unsafe fn call_several_listeners(
        &mut self,
        sender: ObjectRef,
        list: CellRef,
        dispatcher: Dispatcher,
        buffer: *mut Slot,
    ) -> Result<()> {
        // SAFETY: the list is held and pinned as it is now, so that listeners may bind and unbind
        // while it is walked.
        unsafe {
            let pins = self.pins.len();
            // Each listener's object takes the sender's place in the buffer.
            self.pins.extend([
                (sender.to_slot(), SlotKind::Object),
                (retain(list.to_slot()), SlotKind::TracedCell),
            ]);
            let call = HostCall::new(self, &dispatcher.signature, buffer);
            call.link(self);
            let heard = self.call_each_listener(list, dispatcher, buffer);
            call.unlink(self);
            self.pins.truncate(pins + 1);
            self.heap.release(list.to_slot());
            if heard? { Ok(()) } else { self.forget_deaf_of(sender, dispatcher.id) }
        }
    }

    /// Says whether all of them still listen.
    ///
    /// # Safety
    /// The list must be the dispatcher's, held and rooted; the buffer as for `call_listeners`.
    #[inline(always)]
    unsafe fn call_each_listener(
        &mut self,
        list: CellRef,
        dispatcher: Dispatcher,
        buffer: *mut Slot,
    ) -> Result<bool> {
        let mut all_listen = true;
        // SAFETY: the elements are delegates, whose functions take no more than is broadcast after
        // what they have bound, and give nothing. The list keeps their objects alive.
        unsafe {
            for delegate in list.delegates() {
                let Some(listener) = CellRef::from_slot(*delegate).filter(|it| it.is_listening())
                else {
                    all_listen = false;
                    continue;
                };
                let outcome = match (listener.receiver(), listener.bound().len()) {
                    (Some(object), 1) => {
                        *buffer = object.to_slot();
                        self.enter(&listener.function(), buffer)
                    }
                    _ => {
                        let slots = 1..dispatcher.signature.inputs.len();
                        self.call_delegate(*delegate, slots.map(|slot| *buffer.add(slot))).map(drop)
                    }
                };
                if outcome.is_err() {
                    self.report_unless_limit(outcome)?;
                }
            }
        }
        Ok(all_listen)
    }

    #[cold]
    fn forget_deaf_of(&mut self, sender: ObjectRef, dispatcher: PropertyId) -> Result<()> {
        let (listeners, _) = self.listeners(sender, dispatcher)?;
        // SAFETY: a dispatcher is an array of delegates.
        unsafe { self.forget_deaf(listeners) }
    }
}

impl Runtime {
    /// Calls each listener of an object's dispatcher. A listener's fault is reported, and the
    /// rest still hear.
    pub fn broadcast(
        &mut self,
        object: impl Handle,
        dispatcher: &str,
        arguments: &[Value],
    ) -> Result<()> {
        let handle = object.handle().untyped();
        let class = self.machine.peek(handle.key)?.class().id;
        let id = self.machine.find_dispatcher(class, dispatcher)?;
        self.machine.broadcast_values(handle, id, arguments)
    }
}
