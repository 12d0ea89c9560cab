//! Binding the host's listeners to dispatchers.
//!
//! A Rust closure is bound as a delegate to a hidden object that holds it. So a dispatcher has only
//! one kind of listener, and the collector frees the closure.

use std::sync::Arc;

use bpvm_model::error::{ErrorKind, Result, error};
use bpvm_model::handle::Obj;
use bpvm_model::types::PropertyId;
use bpvm_model::value::{DelegateValue, Value};

use crate::exec::{Delegate, Handle, Machine, Runtime, Target, listener_type};
use crate::heap::{DelegateRef, ObjectRef};

/// A closure that is bound to a dispatcher. Dropping this leaves it bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding(Obj);

impl Runtime {
    /// Binds a closure to an object's dispatcher. It is dropped once it is unbound, or the
    /// dispatcher is cleared or gone.
    pub fn bind(
        &mut self,
        object: impl Handle,
        dispatcher: &str,
        listener: impl Fn(&mut Self, &[Value]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Binding> {
        self.machine.with_object(object, |machine, object| {
            let id = machine.find_dispatcher(object.class().id, dispatcher)?;
            machine.bind_closure(object, id, Arc::new(listener)).map(Binding)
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
        self.change_binding(object, dispatcher, delegate, Machine::bind_delegate)
    }

    /// Binds a delegate, which the VM then holds in its own form and within its heap limit.
    pub fn bind_delegate<A, R>(
        &mut self,
        object: impl Handle,
        dispatcher: &str,
        delegate: Delegate<A, R>,
    ) -> Result<()> {
        self.change_binding(object, dispatcher, delegate.value, Machine::bind_delegate)
    }

    /// Whether a broadcast would reach any listener, as `IsBound` says in script.
    pub fn is_bound(&self, object: impl Handle, dispatcher: &str) -> Result<bool> {
        self.machine.is_bound(self.machine.peek(object.handle().key)?, dispatcher)
    }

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

    /// Unbinds a function of `listener`, as `Unbind` does in script.
    pub fn unbind_function(
        &mut self,
        object: impl Handle,
        dispatcher: &str,
        listener: impl Handle,
        function: &str,
    ) -> Result<()> {
        let delegate = self.delegate(listener, function)?;
        self.change_binding(object, dispatcher, delegate, Machine::unbind_delegate)
    }

    fn change_binding(
        &mut self,
        object: impl Handle,
        dispatcher: &str,
        delegate: DelegateValue,
        change: fn(&mut Machine, ObjectRef, PropertyId, DelegateRef) -> Result<()>,
    ) -> Result<()> {
        self.machine.with_object(object, |machine, object| {
            let image = machine.linked_image();
            let id = machine.find_dispatcher(object.class().id, dispatcher)?;
            machine.with_scratch(listener_type(&image.registry, id), |machine, scratch| {
                machine.write_value(scratch, &Value::Delegate(delegate))?;
                let delegate = scratch.get().delegate().expect("a delegate has just been written");
                change(machine, object, id, delegate)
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
        if function.linked().is_latent() || function.linked().definition.delegate_type(0).is_none()
        {
            return Err(error!(
                ErrorKind::WrongType,
                "`{function}` cannot be a delegate: it is latent, or a parameter is written back"
            ));
        }
        Ok(self.machine.image().delegate(function.linked(), bound))
    }
}
