//! The host's side of dispatchers: binding to them, and broadcasting.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::Runtime;
use crate::error::{ErrorKind, Result, error, guarded};
use crate::handle::{Handle, Obj};
use crate::heap::{ArrayPlace, CellRef, ObjectRef, retain};
use crate::host::{
    Arguments, Delegate, FFrame, Listener, NativeBody, NativeClass, RustType, Writer,
    about_argument,
};
use crate::image::{Function, Linked};
use crate::machine::Machine;
use crate::registry::{FunctionDefinition, Member, PropertyDefinition, PropertyFlags};
use crate::types::{ClassId, FunctionId, PropertyId, Slot, SlotKind, Type};
use crate::value::{DelegateValue, Value};

/// A closure that is bound to a dispatcher. Dropping this leaves it bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding(Obj);

impl Machine {
    fn find_dispatcher(&self, class: ClassId, name: &str) -> Result<PropertyId> {
        let is_dispatcher = |id: &PropertyId| {
            self.image.registry[*id].field.flags.contains(PropertyFlags::DISPATCHER)
        };
        let select = |member: Member| member.property().filter(is_dispatcher);
        self.image.find_member(class, "dispatcher", name, select).map_err(|error| {
            match self.image.find_property(class, name) {
                Ok(_) => error!(ErrorKind::WrongType, "`{name}` is not a dispatcher"),
                Err(_) => error,
            }
        })
    }

    /// The slot of a dispatcher that a rooted object has, and its listeners' type.
    pub(crate) fn listeners(
        &mut self,
        object: ObjectRef,
        id: PropertyId,
    ) -> Result<(ArrayPlace, &'static Type)> {
        let image = self.image();
        let PropertyDefinition { field, owner, .. } = &image.registry[id];
        let (Type::Array(listener), true) = (&field.ty, object.class().is_a(image.class(*owner)))
        else {
            return Err(error!(
                ErrorKind::WrongClass,
                "{} has no `{}`",
                self.objects.name(object),
                field.info.name
            ));
        };
        let layout = self.layouts.of(&image.registry, &field.ty);
        self.before_change(object);
        // SAFETY: the object is rooted and usable, and a dispatcher is stored in a script slot.
        unsafe {
            self.usable(object.to_slot(), &field.info.name)?;
            Ok((ArrayPlace::new(object.at(image.offset(id)), layout), listener))
        }
    }

    fn broadcast(&mut self, object: ObjectRef, id: PropertyId, arguments: &[Value]) -> Result<()> {
        let image = self.image();
        let (registry, parameters) = (&image.registry, &image.registry[id].parameters);
        if arguments.len() != parameters.len() {
            let (name, wanted, given) =
                (&registry[id].field.info.name, parameters.len(), arguments.len());
            return Err(error!(
                ErrorKind::WrongCount,
                "the number of arguments of `{name}` is {wanted}, not {given}"
            ));
        }
        self.listeners(object, id)?;
        let kinds: Vec<_> = parameters.iter().flat_map(|it| registry.slot_kinds(&it.ty)).collect();
        let mut slots: SmallVec<[Slot; 8]> = smallvec![0; kinds.len()];
        // SAFETY: the arguments are written as the listeners' parameters. The list is held and
        // pinned as it is now, so that listeners may bind and unbind while it is walked.
        unsafe {
            let mut list = retain(*object.at(image.offset(id)));
            self.pins.push((list, SlotKind::TracedCell));
            let pin = self.pins.len() - 1;
            let outcome = guarded(|| {
                for (index, (parameter, value)) in parameters.iter().zip(arguments).enumerate() {
                    let place = slots.as_mut_ptr().add(registry.field_offset(parameters, index));
                    let written = Writer::new(self, place, &parameter.ty).value(value);
                    written.map_err(|error| about_argument(error, &parameter.info.name))?;
                }
                let listeners = ArrayPlace::new(
                    &raw mut list,
                    self.layouts.of(registry, &registry[id].field.ty),
                );
                let mut has_deaf = false;
                for delegate in (0..listeners.length()).map(|index| *listeners.lend(index)) {
                    if CellRef::from_slot(delegate).is_some_and(CellRef::is_listening) {
                        let outcome = self.call_delegate(delegate, slots.iter().copied());
                        self.report_unless_limit(outcome.map(drop))?;
                    } else {
                        has_deaf = true;
                    }
                }
                if has_deaf {
                    let (current, _) = self.listeners(object, id)?;
                    self.forget_deaf(current)?;
                }
                Ok(())
            });
            self.pins.truncate(pin);
            self.heap.release(list);
            self.heap.clear(slots.as_mut_ptr(), &kinds);
            outcome
        }
    }

    /// A native method of `Listener` that takes what the dispatcher broadcasts.
    pub(crate) fn listener_function(&mut self, dispatcher: PropertyId) -> Result<Linked<Function>> {
        fn call_closure(frame: &mut FFrame<'_>) -> Result<()> {
            let (arguments, closure) =
                (frame.argument_values()?, frame.borrows().shared::<Listener>()?.closure.clone());
            closure.map_or(Ok(()), |closure| closure(frame.runtime(), &arguments))
        }
        let registry = &self.image.registry;
        let listener_class = registry.class_of_rust_type(RustType::of::<Listener>())?;
        let function = self.listener_functions.entry(dispatcher).or_insert_with(|| {
            let definition = FunctionDefinition {
                info: registry[dispatcher].field.info.clone(),
                owner: Some(listener_class),
                parameters: registry[dispatcher].parameters.clone(),
                native: Some(NativeBody::of_thunk(call_closure)),
                ..FunctionDefinition::default()
            };
            Arc::new(Function::new(registry, FunctionId::UNLISTED, Arc::new(definition)))
        });
        Ok(Linked::to(function))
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
        self.with_object_briefly(object, |machine, object| {
            machine.broadcast(
                object,
                machine.find_dispatcher(object.class().id, dispatcher)?,
                arguments,
            )
        })
    }

    /// Binds a closure to an object's dispatcher. It is dropped once it is unbound, or the
    /// dispatcher is cleared or gone.
    pub fn bind(
        &mut self,
        object: impl Handle,
        dispatcher: &str,
        listener: impl Fn(&mut Self, &[Value]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Binding> {
        self.with_object(object, |machine, object| {
            let (image, id) =
                (machine.image(), machine.find_dispatcher(object.class().id, dispatcher)?);
            let class = image.class(image.registry.class_of_rust_type(RustType::of::<Listener>())?);
            let holder = machine.copy_template(class, None, None, false)?;
            let handle: Obj<Listener> = machine.handle_of(holder);
            Self::of(machine).get_mut(handle)?.closure = Some(Arc::new(listener));
            let (function, (listeners, _)) =
                (machine.listener_function(id)?, machine.listeners(object, id)?);
            // SAFETY: the function takes the pinned holder, and then what the dispatcher broadcasts.
            unsafe {
                let delegate = machine.new_delegate(function, std::iter::once(holder.to_slot()))?;
                let outcome = machine.bind(listeners, delegate);
                machine.heap.release(delegate);
                outcome.map(|()| Binding(handle.untyped()))
            }
        })
    }

    /// Unbinds a closure. Does nothing if it is no longer bound.
    pub fn unbind(&mut self, binding: Binding) {
        // The only errors are about handles to what is not there to unbind.
        _ = self.destroy(binding.0);
    }

    /// Binds a function of `listener`, native or script, as `Bind` does in script.
    pub fn bind_function(
        &mut self,
        object: impl Handle,
        dispatcher: &str,
        listener: impl Handle,
        function: &str,
    ) -> Result<()> {
        let delegate = self.delegate(listener, function)?;
        self.change_binding(object, dispatcher, delegate, Machine::bind)
    }

    /// Binds a delegate, which the VM then holds in its own form and within its heap limit.
    pub fn bind_delegate<A, R>(
        &mut self,
        object: impl Handle,
        dispatcher: &str,
        delegate: Delegate<A, R>,
    ) -> Result<()> {
        self.change_binding(object, dispatcher, delegate.value, Machine::bind)
    }

    /// Whether a broadcast would reach any listener, as `IsBound` says in script.
    pub fn is_bound(&self, object: impl Handle, dispatcher: &str) -> Result<bool> {
        let object = self.machine.peek(object.handle().key)?;
        let offset =
            self.machine.image.offset(self.machine.find_dispatcher(object.class().id, dispatcher)?);
        // SAFETY: a dispatcher's slot is an array of delegates, or zero once its object is dead.
        unsafe {
            let is_listening = |slot| CellRef::from_slot(slot).is_some_and(CellRef::is_listening);
            let listeners = CellRef::from_slot(*object.at(offset));
            Ok(listeners
                .is_some_and(|all| (0..all.length()).any(|it| is_listening(*all.element(it)))))
        }
    }

    /// Unbinds a function of `listener`, as `Unbind` does in script.
    pub fn unbind_function(
        &mut self,
        object: impl Handle,
        dispatcher: &str,
        listener: impl Handle,
        function: &str,
    ) -> Result<()> {
        let delegate = self.delegate(listener, function)?;
        self.change_binding(object, dispatcher, delegate, Machine::unbind)
    }

    fn change_binding(
        &mut self,
        object: impl Handle,
        dispatcher: &str,
        delegate: DelegateValue,
        change: unsafe fn(&mut Machine, ArrayPlace, Slot) -> Result<()>,
    ) -> Result<()> {
        self.with_object(object, |machine, object| {
            let (listeners, ty) = machine
                .listeners(object, machine.find_dispatcher(object.class().id, dispatcher)?)?;
            // SAFETY: the delegate is written as the listeners' type, with its object pinned.
            machine.with_value(ty, |machine, slot, _| unsafe {
                Writer::new(machine, slot, ty).value(&Value::Delegate(delegate))?;
                change(machine, listeners, *slot)
            })
        })
    }

    /// A delegate to a function of an object or, with `None`, to a global function.
    pub fn delegate(&self, target: impl crate::Target, function: &str) -> Result<DelegateValue> {
        let (function, bound) = match target.target() {
            Some(object) => {
                (self.class_of(object)?.find_function(function)?, vec![Value::Object(object)])
            }
            None => (self.find_function(function)?, Vec::new()),
        };
        if function.linked().definition.delegate_type(0).is_none() {
            return Err(error!(
                ErrorKind::WrongType,
                "`{function}` cannot be a delegate: it is latent, or a parameter is written back"
            ));
        }
        Ok(self.machine.image.delegate(function.linked(), bound))
    }
}

/// The body of the methods that `#[ufunctions]` writes for dispatchers.
pub fn broadcast_native<T: NativeClass, A: Arguments>(
    runtime: &mut Runtime,
    object: Obj,
    name: &str,
    arguments: A::Passed<'_>,
) -> Result<()> {
    runtime.with_object_briefly(object, |machine, object| {
        let class = machine.image.registry.class_of_rust_type(RustType::of::<T>())?;
        machine.broadcast(object, machine.find_dispatcher(class, name)?, &A::to_values(&arguments)?)
    })
}
