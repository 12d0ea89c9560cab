//! The host's side of dispatchers: binding listeners, and broadcasting.
//!
//! A broadcast writes its arguments once, into a buffer that each listener's call then uses in
//! turn. It holds a count of the list meanwhile, so listeners may bind and unbind as they like.
#![expect(unsafe_code, reason = "a checked signature stands in for tags on the slots")]

use std::sync::Arc;

use bpvm_model::error::{ErrorKind, Result, error, guarded};
use bpvm_model::handle::Obj;
use bpvm_model::registry::{
    FunctionDefinition, Member, Native, PropertyDefinition, PropertyFlags, Registry,
};
use bpvm_model::types::{ClassId, FunctionId, PropertyId, Slot, Type};
use bpvm_model::value::Value;

use super::Machine;
use super::abi::link_function;
use super::frame::HostCall;
use super::handles::Receiver;
use super::host::{Arguments, FFrame, Listener, ListenerClosure, RustType, class_of_rust_type};
use super::runtime::Runtime;
use crate::heap::{
    ArrayPlace, CellRef, DelegateRef, ObjectRef, Traced, bind_listener, new_delegate,
    remove_dead_listeners, retain, unbind_listener,
};
use crate::image::{Function, Linked, NativeBody};

/// All that a broadcast needs to know of a dispatcher.
#[derive(Clone, Copy)]
pub(crate) struct Dispatcher {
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
    let listener = unsafe { DelegateRef::from_slot(delegate) }?;
    let object = listener.receiver()?;
    (listener.is_listening() && listener.bound().len() == 1).then(|| (object, listener.function()))
}

impl Machine {
    pub(crate) fn dispatcher(&mut self, id: PropertyId) -> Result<Dispatcher> {
        let signature = self.listener_function(id)?;
        Ok(Dispatcher {
            id,
            owner: self.image().registry[id].owner,
            offset: self.image().offset(id),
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
    pub(crate) unsafe fn broadcast_typed<A: Arguments>(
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
        let signature = &*dispatcher.signature;
        self.open_scope()?;
        // SAFETY: the buffer is written as its own types, and owns its counts.
        let outcome = self.with_buffer(
            Receiver::Object(sender),
            A::FOOTPRINT.slots,
            #[inline(always)]
            |machine, buffer, parameters| unsafe {
                let pins = machine.roots.pin_count();
                let mut outcome =
                    machine.write_arguments::<A>(signature, Some(sender), parameters, &passed);
                if outcome.is_ok() {
                    outcome = machine.call_listeners(sender, dispatcher, buffer);
                }
                machine.roots.unpin_to(pins);
                A::release(&mut FFrame::at_parameters(machine, signature, parameters));
                outcome
            },
        );
        self.close_scope(outcome)
    }

    pub(crate) fn broadcast_values(
        &mut self,
        handle: Obj,
        id: PropertyId,
        arguments: &[Value],
    ) -> Result<()> {
        let dispatcher = self.dispatcher(id)?;
        let signature = &*dispatcher.signature;
        let wanted = signature.parameter_slots.len();
        let given = arguments.len();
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
                let pins = machine.roots.pin_count();
                machine.pin(sender);
                let frame = &mut FFrame::at_parameters(machine, signature, parameters);
                let mut values = arguments.iter().enumerate();
                let outcome = guarded(|| {
                    values.try_for_each(|(index, value)| frame.write_value(index, value))
                })
                .and_then(|()| machine.call_listeners(sender, dispatcher, buffer));
                machine.roots.unpin_to(pins);
                machine.heap.release_leaves(parameters, &signature.leaves);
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
                self.roots.pin(Traced::object(sender));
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
            let pins = self.roots.pin_count();
            // Each listener's object takes the sender's place in the buffer.
            retain(list.to_slot());
            self.roots.pin(Traced::object(sender));
            self.roots.pin(Traced::cell(list));
            let call = HostCall::new(self, &dispatcher.signature, buffer);
            call.link(self);
            let heard = self.call_each_listener(list, dispatcher, buffer);
            call.unlink(self);
            self.roots.unpin_to(pins + 1);
            self.heap.release(list.to_slot());
            if heard? { Ok(()) } else { self.remove_dead_listeners_of(sender, dispatcher.id) }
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
                let Some(listener) =
                    DelegateRef::from_slot(*delegate).filter(|it| it.is_listening())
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
    fn remove_dead_listeners_of(
        &mut self,
        sender: ObjectRef,
        dispatcher: PropertyId,
    ) -> Result<()> {
        let listeners = self.listeners(sender, dispatcher)?;
        // SAFETY: a dispatcher is an array of delegates.
        unsafe { remove_dead_listeners(self, listeners) }
    }
}

impl Machine {
    pub(crate) fn find_dispatcher(&self, class: ClassId, name: &str) -> Result<PropertyId> {
        let is_dispatcher = |id: &PropertyId| {
            self.image().registry[*id].field.flags.contains(PropertyFlags::DISPATCHER)
        };
        let select = |member: Member| member.property().filter(is_dispatcher);
        self.image().find_member(class, "dispatcher", name, select).map_err(|error| {
            match self.image().find_property(class, name) {
                Ok(_) => error!(ErrorKind::WrongType, "`{name}` is not a dispatcher"),
                Err(_) => error,
            }
        })
    }

    /// The slot of a dispatcher that a rooted object has.
    pub(super) fn listeners(&mut self, object: ObjectRef, id: PropertyId) -> Result<ArrayPlace> {
        let image = self.linked_image();
        let PropertyDefinition { field, owner, .. } = &image.registry[id];
        if !field.flags.contains(PropertyFlags::DISPATCHER)
            || !matches!(field.ty, Type::Array(_))
            || !object.class().is_a(image.class(*owner))
        {
            return Err(error!(
                ErrorKind::WrongClass,
                "{} has no `{}`",
                self.population.objects.name(object),
                field.info.name
            ));
        }
        let layout = self.layout_of(&field.ty);
        self.before_change(object);
        // SAFETY: the object is rooted and usable, and a dispatcher is stored in a script slot.
        unsafe {
            self.usable(object.to_slot(), &field.info.name)?;
            Ok(ArrayPlace::new(object.at(image.offset(id)), layout))
        }
    }

    /// The same, if a delegate can be one of them.
    fn listeners_like(
        &mut self,
        object: ObjectRef,
        id: PropertyId,
        delegate: DelegateRef,
    ) -> Result<ArrayPlace> {
        let listeners = self.listeners(object, id)?;
        let registry = &self.image().registry;
        let wanted = listener_type(registry, id);
        if delegate.is_of_type(registry, wanted) {
            return Ok(listeners);
        }
        let wanted = registry.type_name(wanted);
        let found = registry.signature_text(delegate.function().id);
        Err(error!(ErrorKind::WrongType, "expected `{wanted}`, found `{found}`"))
    }

    /// Binds a rooted delegate to a dispatcher of a rooted object, unless an equal one is bound.
    pub(crate) fn bind_delegate(
        &mut self,
        object: ObjectRef,
        id: PropertyId,
        delegate: DelegateRef,
    ) -> Result<()> {
        let listeners = self.listeners_like(object, id, delegate)?;
        // SAFETY: the delegate is rooted, and of the listeners' type.
        unsafe { bind_listener(self, listeners, delegate.to_slot()) }
    }

    pub(crate) fn unbind_delegate(
        &mut self,
        object: ObjectRef,
        id: PropertyId,
        delegate: DelegateRef,
    ) -> Result<()> {
        let listeners = self.listeners_like(object, id, delegate)?;
        // SAFETY: the delegate is rooted, and of the listeners' type.
        unsafe { unbind_listener(self, listeners, delegate.to_slot()) }
    }

    /// Binds a closure of the host's, and gives the object that holds it. Within a scope.
    pub(crate) fn bind_closure(
        &mut self,
        object: ObjectRef,
        id: PropertyId,
        closure: Arc<ListenerClosure>,
    ) -> Result<Obj> {
        let image = self.linked_image();
        let class = image.class(class_of_rust_type(&image.registry, RustType::of::<Listener>())?);
        let holder = self.copy_template(class, None, None, false)?;
        let handle = self.handle_of(holder);
        self.host_struct_mut::<Listener>(holder)?.closure = Some(closure);
        let function = self.listener_function(id)?;
        let listeners = self.listeners(object, id)?;
        // SAFETY: the function takes the pinned holder, and then what the dispatcher broadcasts.
        unsafe {
            let delegate = new_delegate(self, function, std::iter::once(holder.to_slot()))?;
            let outcome = bind_listener(self, listeners, delegate);
            self.heap.release(delegate);
            outcome.map(|()| handle)
        }
    }

    /// Whether a broadcast of the object's dispatcher of this name would reach any listener.
    pub(crate) fn is_bound(&self, object: ObjectRef, dispatcher: &str) -> Result<bool> {
        let offset = self.image().offset(self.find_dispatcher(object.class().id, dispatcher)?);
        // SAFETY: a dispatcher's slot is an array of delegates, or zero once its object is dead.
        Ok(unsafe {
            CellRef::from_slot(*object.at(offset)).is_some_and(|list| list.search_for_listener().1)
        })
    }

    /// A native method of `Listener` that takes what the dispatcher broadcasts.
    pub(crate) fn listener_function(&mut self, dispatcher: PropertyId) -> Result<Linked<Function>> {
        let listener_class =
            class_of_rust_type(&self.image().registry, RustType::of::<Listener>())?;
        Ok(self.edition.listener_function(dispatcher, |registry| {
            let definition = FunctionDefinition {
                info: registry[dispatcher].field.info.clone(),
                owner: Some(listener_class),
                parameters: registry[dispatcher].parameters.clone(),
                native: Some(Native::new(NativeBody::of_thunk(call_closure))),
                ..FunctionDefinition::default()
            };
            link_function(registry, FunctionId::UNLISTED, Arc::new(definition))
        }))
    }
}

/// The type of the delegates that a dispatcher holds.
pub(crate) fn listener_type(registry: &Registry, dispatcher: PropertyId) -> &Type {
    let Type::Array(listener) = &registry[dispatcher].field.ty else {
        panic!("a dispatcher is an array")
    };
    listener
}

/// The exec thunk behind a closure that the host has bound.
fn call_closure(frame: &mut FFrame<'_>) -> Result<()> {
    let arguments = frame.argument_values()?;
    // SAFETY: this is a method of `Listener`, so its first input is one, and is rooted.
    let holder = unsafe { ObjectRef::from_slot(frame.object()) };
    let (machine, ..) = frame.parts();
    let closure =
        holder.and_then(|holder| machine.host_struct::<Listener>(holder)?.closure.clone());
    closure.map_or(Ok(()), |closure| closure(Runtime::of(machine), &arguments))
}
