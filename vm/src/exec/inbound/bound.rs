//! A function together with one object, for calls that are made again in each frame.
//!
//! It keeps a pointer to the object. That is good only under a lease, which the VM replaces before
//! any object may be freed or moved, so one comparison tells whether the pointer still holds.
#![expect(unsafe_code, reason = "a checked signature stands in for tags on the slots")]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bpvm_model::error::Result;
use bpvm_model::handle::{Obj, ObjectTable};
use bpvm_model::types::FunctionId;

use super::resolve::{Resolved, UFunction};
use super::typed::TypedFunction;
use crate::exec::handles::{Handle, Receiver, Target};
use crate::exec::host::{Arguments, Outcome};
use crate::exec::runtime::Runtime;
use crate::heap::ObjectRef;
use crate::image::{Function, Image, Linked, NativeClass, OBJECT_HEADER_BYTES};

/// A [`TypedFunction`] with an object of class `T`. It remembers where the object is and which
/// override it has, so that a call checks next to nothing. It does not keep the object alive, and
/// it lasts through reloads and restores as the two handles do.
pub struct BoundFunction<T, A, R = ()> {
    found: Found,
    handle: Obj<T>,
    function: FunctionId,
    image: Arc<Image>,
    signature: PhantomData<fn(A) -> R>,
}

/// What a handle and a function have resolved to. It holds while the VM has the same lease.
#[derive(Clone)]
struct Found {
    lease: Arc<()>,
    object: ObjectRef,
    callee: Linked<Function>,
}

// SAFETY: the object is reached only with its VM borrowed, after the lease has been compared.
unsafe impl Send for Found {}
// SAFETY: through a shared reference, nothing in it can be reached without its VM.
unsafe impl Sync for Found {}

impl Found {
    fn new<T: NativeClass>(
        runtime: &mut Runtime,
        function: &UFunction,
        handle: Obj<T>,
    ) -> Result<Self> {
        let Resolved { callee, object } = runtime.resolve_function(function, handle.receiver())?;
        let object = object.object().expect("a target resolves to an object");
        if !T::IS_INTERFACE && !object.class().has_struct::<T>() {
            return Err(runtime.machine.no_struct::<T>(object));
        }
        // Resolving has told any collection that is under way, so the object outlives it.
        Ok(Self { lease: runtime.machine.population.lease().clone(), object, callee })
    }

    #[inline(always)]
    fn resolved(&self) -> Resolved {
        Resolved { callee: self.callee, object: Receiver::Object(self.object) }
    }
}

impl<A: Arguments, R: Outcome> TypedFunction<A, R> {
    /// Joins it to an object that has it. Keep the result for calls that are made again and again.
    pub fn bind<H: Handle<Class: NativeClass>>(
        &self,
        runtime: &mut Runtime,
        object: H,
    ) -> Result<BoundFunction<H::Class, A, R>> {
        let function = self.function();
        Ok(BoundFunction {
            found: Found::new(runtime, function, object.handle())?,
            handle: object.handle(),
            function: function.id,
            image: function.image.clone(),
            signature: PhantomData,
        })
    }
}

impl<T: NativeClass, A: Arguments, R: Outcome> BoundFunction<T, A, R> {
    /// The object that it calls the function on.
    pub fn object(&self) -> Obj<T> {
        self.handle
    }

    /// Calls it, as [`TypedFunction::call`] does.
    #[inline(always)]
    pub fn call(&mut self, runtime: &mut Runtime, arguments: A::Passed<'_>) -> Result<R> {
        if !self.is_as_found(runtime) {
            self.find_again(runtime)?;
        }
        // SAFETY: the signature was checked when the typed handle was made, and the callee is what
        // that has resolved to under this lease.
        unsafe { runtime.machine.call_typed::<A, R>(self.found.resolved(), arguments) }
    }

    /// Whether the object is still where it was found, and valid.
    #[inline(always)]
    fn is_as_found(&self, runtime: &Runtime) -> bool {
        Arc::ptr_eq(&self.found.lease, runtime.machine.population.lease())
            && self.found.object.is_valid()
    }

    #[cold]
    fn find_again(&mut self, runtime: &mut Runtime) -> Result<()> {
        let function = UFunction::new(self.image.clone(), self.function);
        self.found = Found::new(runtime, &function, self.handle)?;
        Ok(())
    }

    /// Says whether the object is valid.
    #[cold]
    fn find_again_if_valid(&mut self, runtime: &mut Runtime) -> Result<bool> {
        runtime.check_family(&self.image, &self.image.function(self.function).name)?;
        if !runtime.has_valid_object(self.handle.key) {
            return Ok(false);
        }
        self.find_again(runtime).map(|()| true)
    }
}

/// Many calls that are one call from the host. See [`Runtime::batch`]. It derefs to the runtime.
pub struct Batch<'a>(&'a mut Runtime);

impl Runtime {
    /// As [`as_one_call`](Self::as_one_call), for a loop over [`BoundFunction`]s: all in `body`
    /// shares one budget of steps, and its calls leave out the work of beginning and ending one.
    /// They have to be made on the stack that `body` is given.
    #[inline(always)]
    pub fn batch<T>(&mut self, body: impl FnOnce(&mut Batch<'_>) -> Result<T>) -> Result<T> {
        self.machine.scope(
            #[inline(always)]
            |machine| body(&mut Batch(Self::of(machine))),
        )
    }
}

impl Batch<'_> {
    /// Calls a function if its object is valid, and `arguments` gives any after a look at the
    /// object's Rust struct. Otherwise it gives `None`. `T` cannot be an interface.
    #[inline(always)]
    pub fn call<'passed, T: NativeClass, A: Arguments, R: Outcome>(
        &mut self,
        function: &mut BoundFunction<T, A, R>,
        arguments: impl FnOnce(&T) -> Option<A::Passed<'passed>>,
    ) -> Result<Option<R>> {
        const { assert!(!T::IS_INTERFACE, "an interface has no struct to look at") };
        if !function.is_as_found(self.0) && !function.find_again_if_valid(self.0)? {
            return Ok(None);
        }
        let resolved = function.found.resolved();
        // SAFETY: under this lease the object is where it was found, and its struct begins with a
        // `T`. It is valid, and nothing can change it while the runtime is borrowed.
        let host = unsafe { &*function.found.object.at::<T>(OBJECT_HEADER_BYTES as i32) };
        let Some(passed) = arguments(host) else { return Ok(None) };
        let machine = &mut self.0.machine;
        if let Some(limit) = machine.budget.limit_fault() {
            std::hint::cold_path();
            return Err(limit.clone());
        }
        // SAFETY: the signature was checked when the typed handle was made, the callee is what that has
        // resolved to under this lease, and the batch is a scope.
        match unsafe { machine.call_in_scope::<A, R>(resolved, passed) } {
            Ok(result) => Ok(Some(result)),
            Err(error) => {
                machine.remember_limit(&error);
                Err(error)
            }
        }
    }
}

impl Deref for Batch<'_> {
    type Target = Runtime;

    #[inline(always)]
    fn deref(&self) -> &Runtime {
        self.0
    }
}

impl DerefMut for Batch<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Runtime {
        self.0
    }
}

impl<T, A, R> Clone for BoundFunction<T, A, R> {
    fn clone(&self) -> Self {
        Self { found: self.found.clone(), image: self.image.clone(), ..*self }
    }
}

impl<T, A, R> std::fmt::Debug for BoundFunction<T, A, R> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = &self.image.function(self.function).name;
        write!(formatter, "BoundFunction({name} of {:?})", self.handle)
    }
}
