//! Binding the host's listeners to dispatchers.

use std::sync::Arc;

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::handle::Obj;
use bpvm_model::registry::{FunctionDefinition, Member, Native, PropertyDefinition, PropertyFlags};
use bpvm_model::types::{ClassId, FunctionId, PropertyId, Slot, Type};
use bpvm_model::value::{DelegateValue, Value};

use super::runtime::Runtime;
use crate::exec::{
    Delegate, FFrame, Handle, Listener, Machine, RustType, Target, Writer, class_of_rust_type,
    link_function,
};
use crate::heap::{ArrayPlace, CellRef, ObjectRef};
use crate::image::{Function, Linked, NativeBody};

/// A closure that is bound to a dispatcher. Dropping this leaves it bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding(Obj);

impl Machine {
    pub(crate) fn find_dispatcher(&self, class: ClassId, name: &str) -> Result<PropertyId> {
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

    /// A native method of `Listener` that takes what the dispatcher broadcasts.
    pub(crate) fn listener_function(&mut self, dispatcher: PropertyId) -> Result<Linked<Function>> {
        fn call_closure(frame: &mut FFrame<'_>) -> Result<()> {
            let arguments = frame.argument_values()?;
            // SAFETY: this is a method of `Listener`, so its first input is one, and is rooted.
            let holder = unsafe { ObjectRef::from_slot(frame.object()) };
            let (machine, ..) = frame.parts();
            let holder = holder.map(|holder| Obj::<Listener>::from_key(machine.key_of(holder)));
            let runtime = Runtime::of(machine);
            let closure = holder.and_then(|holder| runtime.get(holder).ok()?.closure.clone());
            closure.map_or(Ok(()), |closure| closure(runtime, &arguments))
        }
        let registry = &self.image.registry;
        let listener_class = class_of_rust_type(registry, RustType::of::<Listener>())?;
        let function = self.listener_functions.entry(dispatcher).or_insert_with(|| {
            let definition = FunctionDefinition {
                info: registry[dispatcher].field.info.clone(),
                owner: Some(listener_class),
                parameters: registry[dispatcher].parameters.clone(),
                native: Some(Native::new(NativeBody::of_thunk(call_closure))),
                ..FunctionDefinition::default()
            };
            Arc::new(link_function(registry, FunctionId::UNLISTED, Arc::new(definition)))
        });
        Ok(Linked::to(function))
    }
}

impl Runtime {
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
            let class =
                image.class(class_of_rust_type(&image.registry, RustType::of::<Listener>())?);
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
            let listeners = CellRef::from_slot(*object.at(offset));
            Ok(listeners.is_some_and(|list| list.search_for_listener().1))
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
                Writer::new(machine, slot, ty).value(ty, &Value::Delegate(delegate))?;
                change(machine, listeners, *slot)
            })
        })
    }

    /// A delegate to a function of an object or, with `None`, to a global function.
    pub fn delegate(&self, target: impl Target, function: &str) -> Result<DelegateValue> {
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
