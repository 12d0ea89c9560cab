//! A function together with one object, for calls that are made again in each frame.

use std::marker::PhantomData;
use std::sync::Arc;

use super::calls::Resolved;
use super::{Runtime, TypedFunction, UFunction};
use crate::error::Result;
use crate::handle::{Handle, Obj};
use crate::heap::{OBJECT_HEADER_BYTES, ObjectRef};
use crate::host::{Arguments, NativeClass, Outcome};
use crate::image::{Function, Image, Linked};
use crate::types::FunctionId;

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
    /// Whether the object's struct begins with a `T`.
    has_struct: bool,
}

// SAFETY: the object is reached only with its VM borrowed, after the lease has been compared.
unsafe impl Send for Found {}
// SAFETY: as above.
unsafe impl Sync for Found {}

impl Found {
    fn new<T: NativeClass>(
        runtime: &mut Runtime,
        function: &UFunction,
        handle: Obj<T>,
    ) -> Result<Self> {
        let Resolved { callee, object } =
            runtime.resolve_function(function, Some(handle.untyped()))?;
        let object = object.expect("a target resolves to an object");
        // Resolving has told any collection that is under way, so the object outlives it.
        Ok(Self {
            lease: runtime.machine.lease.clone(),
            object,
            callee,
            has_struct: object.host::<T>().is_some(),
        })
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

    /// Borrows the object's Rust struct if the object is valid, as [`Runtime::get_valid`] does.
    #[inline(always)]
    pub fn get_valid<'a>(&self, runtime: &'a Runtime) -> Option<&'a T> {
        let Found { lease, object, has_struct, .. } = &self.found;
        if !Arc::ptr_eq(lease, &runtime.machine.lease) || !has_struct {
            std::hint::cold_path();
            return runtime.get_valid(self.handle);
        }
        // SAFETY: under the same lease the object is where it was, and of the same class. A valid
        // object has its struct, which nothing can change while the runtime is borrowed.
        object.is_valid().then(|| unsafe { &*object.at(OBJECT_HEADER_BYTES as i32) })
    }

    /// Calls it, as [`TypedFunction::call`] does.
    #[inline(always)]
    pub fn call(&mut self, runtime: &mut Runtime, arguments: A::Passed<'_>) -> Result<R> {
        if !Arc::ptr_eq(&self.found.lease, &runtime.machine.lease) || !self.found.object.is_valid()
        {
            self.find_again(runtime)?;
        }
        let resolved = Resolved { callee: self.found.callee, object: Some(self.found.object) };
        // SAFETY: the signature was checked when the typed handle was made, and the callee is what
        // that has resolved to under this lease.
        unsafe { runtime.machine.call_typed::<A, R>(resolved, arguments) }
    }

    #[cold]
    fn find_again(&mut self, runtime: &mut Runtime) -> Result<()> {
        let function = UFunction::new(self.image.clone(), self.function);
        self.found = Found::new(runtime, &function, self.handle)?;
        Ok(())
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
