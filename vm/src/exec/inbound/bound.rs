//! An object, or a function or a property together with one, for a host that uses it again in each frame.
//!
//! Each keeps a pointer to the object. That is good only under a lease, which the VM replaces before
//! any object may be freed or moved, so one comparison tells whether the pointer still holds.
#![expect(unsafe_code, reason = "a checked signature stands in for tags on the slots")]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bpvm_model::error::{Error, ErrorKind, Result, error};
use bpvm_model::handle::{Obj, ObjectTable};
use bpvm_model::registry::{MAX_STRUCT_SLOTS, Storage};
use bpvm_model::types::{FunctionId, PropertyId, Slot, Type};

use super::resolve::{Resolved, UFunction};
use super::typed::TypedFunction;
use crate::exec::handles::{Handle, Receiver, Target};
use crate::exec::host::{Arguments, Outcome, Scalar, is_made_of_scalars};
use crate::exec::runtime::Runtime;
use crate::heap::{ObjectRef, copy_slots};
use crate::image::{Function, Image, Linked, NativeClass, OBJECT_HEADER_BYTES};

/// Where an object was found. It is still there while the VM has the same lease.
#[derive(Clone)]
struct Leased {
    lease: Arc<()>,
    object: ObjectRef,
}

// SAFETY: the object is reached only with its VM borrowed, after the lease has been compared.
unsafe impl Send for Leased {}
// SAFETY: through a shared reference, nothing in it can be reached without its VM.
unsafe impl Sync for Leased {}

impl Leased {
    /// The object must come from resolving a handle. That has told any collection that is under way, so the object outlives it.
    fn new(runtime: &Runtime, object: ObjectRef) -> Self {
        Self { lease: runtime.machine.population.lease().clone(), object }
    }

    #[inline(always)]
    fn holds(&self, runtime: &Runtime) -> bool {
        Arc::ptr_eq(&self.lease, runtime.machine.population.lease())
    }
}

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

/// What a handle and a function have resolved to. It holds under the object's lease.
#[derive(Clone)]
struct Found {
    place: Leased,
    callee: Linked<Function>,
}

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
        Ok(Self { place: Leased::new(runtime, object), callee })
    }

    #[inline(always)]
    fn resolved(&self) -> Resolved {
        Resolved { callee: self.callee, object: Receiver::Object(self.place.object) }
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
        self.found.place.holds(runtime) && self.found.place.object.is_valid()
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
        let host = unsafe { &*function.found.place.object.at::<T>(OBJECT_HEADER_BYTES as i32) };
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

/// A handle that remembers where its object is, so that looking at the Rust struct checks next to nothing. It does not keep the
/// object alive, and it lasts through reloads and restores as the handle does.
pub struct BoundObject<T> {
    place: Leased,
    handle: Obj<T>,
}

impl<T: NativeClass> BoundObject<T> {
    /// The object has to have a `T`, so that cannot be an interface.
    pub fn new(runtime: &mut Runtime, object: impl Handle<Class = T>) -> Result<Self> {
        let handle = object.handle();
        let object = runtime.machine.resolve(handle.key)?;
        if object.host::<T>().is_none() {
            return Err(runtime.machine.no_struct::<T>(object));
        }
        Ok(Self { place: Leased::new(runtime, object), handle })
    }

    /// The handle.
    pub fn object(&self) -> Obj<T> {
        self.handle
    }

    /// As [`Runtime::get_valid`].
    #[inline(always)]
    pub fn get_valid<'a>(&mut self, runtime: &'a mut Runtime) -> Option<&'a T> {
        if !self.place.holds(runtime) {
            self.find_again(runtime)?;
        }
        let object = self.place.object;
        // SAFETY: under this lease the object is where it was found, and its struct begins with a
        // `T`. It is valid, and nothing can change it while the runtime is borrowed.
        object.is_valid().then(|| unsafe { object.inside::<T>(OBJECT_HEADER_BYTES).as_ref() })
    }

    #[cold]
    fn find_again(&mut self, runtime: &mut Runtime) -> Option<()> {
        // Asked first, since an error takes long to put into words.
        runtime.has_valid_object(self.handle.key).then_some(())?;
        *self = Self::new(runtime, self.handle).ok()?;
        Some(())
    }
}

impl<T> Clone for BoundObject<T> {
    fn clone(&self) -> Self {
        Self { place: self.place.clone(), handle: self.handle }
    }
}

impl<T> std::fmt::Debug for BoundObject<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "BoundObject({:?})", self.handle)
    }
}

/// One object's property as a row of [`Scalar`]s, with each struct's fields in their order. [`FProperty::bind_flat`](crate::FProperty::bind_flat) makes one.
///
/// It does not keep the object alive, and it lasts through restores. A reload may change the row, so afterwards it is stale.
#[derive(Clone)]
pub struct BoundProperty {
    place: Leased,
    offset: i32,
    width: u16,
    has_bools: bool,
    origin: Origin,
}

const _: () = assert!(MAX_STRUCT_SLOTS <= u16::MAX as usize);

/// What a [`BoundProperty`] finds its object with.
#[derive(Clone)]
struct Origin {
    handle: Obj,
    property: PropertyId,
    image: Arc<Image>,
}

impl Origin {
    fn name(&self) -> &str {
        &self.image.registry[self.property].field.info.name
    }

    /// The object, if it is usable, and has the property where the image says.
    #[cold]
    fn find(&self, runtime: &mut Runtime) -> Result<Leased> {
        let name = self.name();
        runtime.check_owns(&self.image, name)?;
        let object = runtime.machine.resolve(self.handle.key)?;
        let class = object.class();
        if !class.is_a(self.image.class(self.image.registry[self.property].owner)) {
            return Err(error!(ErrorKind::WrongClass, "a `{}` has no `{name}`", class.name()));
        }
        if !object.is_usable() {
            return Err(runtime.machine.destroyed(object, name));
        }
        Ok(Leased::new(runtime, object))
    }
}

impl BoundProperty {
    pub(crate) fn new(
        runtime: &mut Runtime,
        image: &Arc<Image>,
        property: PropertyId,
        handle: Obj,
    ) -> Result<Self> {
        let origin = Origin { handle, property, image: image.clone() };
        let definition = &image.registry[property];
        let ty = &definition.field.ty;
        if !matches!(definition.storage, Storage::Script)
            || !is_made_of_scalars(&image.registry, ty)
        {
            return Err(error!(
                ErrorKind::WrongType,
                "`{}` is not a script's property that is made of ints, floats and bools alone",
                origin.name()
            ));
        }
        let leaves = image.registry.leaves(ty);
        Ok(Self {
            place: origin.find(runtime)?,
            offset: image.offset(property),
            width: leaves.len() as u16,
            has_bools: leaves.contains(&Type::Bool),
            origin,
        })
    }

    /// The object.
    pub fn object(&self) -> Obj {
        self.origin.handle
    }

    #[inline(always)]
    fn usable_object(&mut self, runtime: &mut Runtime) -> Result<ObjectRef> {
        if !self.place.holds(runtime) || !self.place.object.is_usable() {
            self.place = self.origin.find(runtime)?;
        }
        Ok(self.place.object)
    }

    /// Its value.
    #[inline(always)]
    pub fn get<'a>(&mut self, runtime: &'a mut Runtime) -> Result<&'a [Scalar]> {
        let object = self.usable_object(runtime)?;
        // SAFETY: under this lease the object is where it was found, and it is usable, and so has the property's
        // slots, which for a script's property lie after the header. Nothing can change them while the runtime is borrowed.
        Ok(unsafe {
            std::slice::from_raw_parts(
                object.inside(self.offset as usize).as_ptr(),
                self.width.into(),
            )
        })
    }

    /// Sets it. The row has to be as long as what [`get`](Self::get) gives.
    #[inline(always)]
    pub fn set(&mut self, runtime: &mut Runtime, row: &[Scalar]) -> Result<()> {
        let object = self.usable_object(runtime)?;
        if row.len() != usize::from(self.width) {
            return Err(self.wrong_width(row.len()));
        }
        runtime.machine.before_change(object);
        let slots = object.at::<Slot>(self.offset);
        // SAFETY: as for `get`, and the property is as wide as the row. Any bits will do until the bools have been put right.
        unsafe {
            copy_slots(row.as_ptr().cast(), slots, row.len());
            if self.has_bools {
                self.put_bools_right(std::slice::from_raw_parts_mut(slots, row.len()));
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn put_bools_right(&self, slots: &mut [Slot]) {
        let registry = &self.origin.image.registry;
        Scalar::put_bools_right(slots, registry.leaves(&registry[self.origin.property].field.ty));
    }

    #[cold]
    fn wrong_width(&self, given: usize) -> Error {
        error!(
            ErrorKind::WrongType,
            "`{}` has {} scalars, and not {given}",
            self.origin.name(),
            self.width
        )
    }
}

impl std::fmt::Debug for BoundProperty {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "BoundProperty({} of {:?})", self.origin.name(), self.object())
    }
}
