//! Calls with Rust's types: typed handles, typed delegates, and the methods that the macros write
//! for events.
//!
//! Each has had its signature checked before it calls, which is what makes it sound to write the
//! arguments straight into a buffer. So they share this file with the one function that does that.
#![expect(unsafe_code, reason = "a checked signature stands in for tags on the slots")]

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use bpvm_model::error::{Result, guarded};
use bpvm_model::handle::Obj;
use bpvm_model::types::{ClassId, Slot};
use bpvm_model::value::{DelegateValue, Value};
use foldhash::HashMap;

use super::resolve::{Resolved, UFunction};
use crate::exec::Machine;
use crate::exec::dispatchers::Dispatcher;
use crate::exec::handles::{Receiver, Target};
use crate::exec::hint::rarely;
use crate::exec::host::{
    Arguments, FFrame, Outcome, RustType, check_signature, class_of_rust_type,
};
use crate::exec::runtime::Runtime;
use crate::heap::ObjectRef;
use crate::image::{Function, Linked, LinkedClass, NativeClass, Route};

/// A function whose signature has been checked, once, against Rust types.
pub struct TypedFunction<A, R = ()> {
    function: UFunction,
    signature: PhantomData<fn(A) -> R>,
}

impl UFunction {
    /// A handle that calls it with a tuple of arguments `A`, and gives `R`, or `()`.
    pub fn typed<A: Arguments, R: Outcome>(&self) -> Result<TypedFunction<A, R>> {
        let checked = check_signature::<A, R>(&self.image.registry, self.linked());
        checked.map_err(|error| error.about(format_args!("`{self}`")))?;
        Ok(TypedFunction { function: self.clone(), signature: PhantomData })
    }
}

impl<A: Arguments, R: Outcome> TypedFunction<A, R> {
    /// Calls it on an object or, if it is global, on `None`. Overrides apply.
    #[inline(always)]
    pub fn call(
        &self,
        runtime: &mut Runtime,
        target: impl Target,
        arguments: A::Passed<'_>,
    ) -> Result<R> {
        let target = target.receiver();
        let Some(resolved) = runtime.resolve_quickly(&self.function, target) else {
            return rarely((target, arguments), |(target, arguments)| {
                self.call_slowly(runtime, target, arguments)
            });
        };
        // SAFETY: the signature was checked when the handle was made, and overrides have the same.
        unsafe { runtime.machine.call_typed::<A, R>(resolved, arguments) }
    }

    #[cold]
    #[inline(never)]
    fn call_slowly(
        &self,
        runtime: &mut Runtime,
        target: Receiver<Obj>,
        arguments: A::Passed<'_>,
    ) -> Result<R> {
        let resolved = runtime.resolve_function(&self.function, target)?;
        // SAFETY: the signature was checked when the handle was made. An override has the same, and
        // so has what stands for the function after a reload.
        unsafe { runtime.machine.call_typed_slowly::<A, R>(resolved, arguments) }
    }

    /// The function that it calls.
    pub fn function(&self) -> &UFunction {
        &self.function
    }
}

impl<A, R> Clone for TypedFunction<A, R> {
    fn clone(&self) -> Self {
        Self { function: self.function.clone(), signature: PhantomData }
    }
}

impl<A, R> std::fmt::Debug for TypedFunction<A, R> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "TypedFunction({})", self.function)
    }
}

impl Route {
    /// What runs for an object of this class.
    ///
    /// # Safety
    /// The class must be an [`owner`](Self::owner), in an image that has the function.
    #[inline(always)]
    unsafe fn callee(&self, class: &LinkedClass) -> Linked<Function> {
        if self.position >= 0 {
            // SAFETY: a class's virtual table begins with its parent's.
            return unsafe { *class.virtual_table.get_unchecked(self.position as usize) };
        }
        std::hint::cold_path();
        self.interface_slot.map_or(self.function, |slot| class.dispatch(slot))
    }
}
impl Machine {
    /// Resolves a call of a function of this edition, if nothing about it is unusual.
    #[inline(always)]
    pub(super) fn follow_route(&self, route: &Route, target: Receiver<Obj>) -> Option<Resolved> {
        let Receiver::Object(target) = target else {
            return (route.owner == ClassId::NONE)
                .then_some(Resolved { callee: route.function, object: Receiver::Global });
        };
        let object = self.find_receiver(target, route.owner)?;
        // SAFETY: the class is the route's owner, and both are of this edition.
        let callee = unsafe { route.callee(&object.class()) };
        Some(Resolved { callee, object: Receiver::Object(object) })
    }

    /// Makes a call with Rust's types, in a scope of its own.
    ///
    /// # Safety
    /// The callee's parameters and result must be of these types.
    #[inline(always)]
    pub(super) unsafe fn call_typed<A: Arguments, R: Outcome>(
        &mut self,
        resolved: Resolved,
        passed: A::Passed<'_>,
    ) -> Result<R> {
        // SAFETY: the callee takes `A` and gives `R`, and each way opens a scope before the call.
        unsafe {
            // Going on after a rare call would make the usual way keep its arguments in memory.
            if !self.try_to_open_scope() {
                return rarely((resolved, passed), |(resolved, passed)| {
                    self.call_typed_slowly::<A, R>(resolved, passed)
                });
            }
            let outcome = self.call_in_scope::<A, R>(resolved, passed);
            self.close_scope(outcome)
        }
    }

    /// The same, for the calls that are not worth inlining.
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn call_typed_slowly<A: Arguments, R: Outcome>(
        &mut self,
        resolved: Resolved,
        passed: A::Passed<'_>,
    ) -> Result<R> {
        self.open_scope()?;
        // SAFETY: the callee takes `A` and gives `R`, and a scope has just been opened.
        let outcome = unsafe { self.call_in_scope::<A, R>(resolved, passed) };
        self.close_scope(outcome)
    }

    /// The same within a scope, and with no panic. Nearly all that it tests is constant for the
    /// types, and so is decided when the game is compiled.
    #[inline(always)]
    pub(super) unsafe fn call_in_scope<A: Arguments, R: Outcome>(
        &mut self,
        Resolved { callee, object }: Resolved,
        mut passed: A::Passed<'_>,
    ) -> Result<R> {
        let function = &*callee;
        let result = A::FOOTPRINT.slots;
        // SAFETY: the buffer is the function's, with a usable object, and is written and read as
        // its own types. It owns all its counts.
        self.with_buffer(
            object,
            result + R::GIVEN.slots,
            #[inline(always)]
            |machine, buffer, parameters| unsafe {
                let pins = machine.roots.pin_count();
                let mut called =
                    machine.write_arguments::<A>(function, object.object(), parameters, &passed);
                if called.is_ok() {
                    called = if object.is_object() || A::FOOTPRINT.has_objects {
                        machine.enter_unrooted(function, buffer)
                    } else {
                        machine.enter(function, buffer)
                    };
                }
                if A::FOOTPRINT.has_objects && (A::FOOTPRINT.is_counted || A::IS_ANY_WRITTEN_BACK) {
                    machine.roots.unpin_to(pins);
                }
                if let Err(error) = called {
                    A::release(&mut FFrame::at_parameters(machine, function, parameters));
                    return Err(error);
                }
                let taken = guarded(
                    #[inline(always)]
                    || {
                        let frame = &mut FFrame::at_parameters(machine, function, parameters);
                        A::read_back(&mut passed, frame)?;
                        R::take(&mut frame.reader(result, R::GIVEN))
                    },
                );
                let frame = &mut FFrame::at_parameters(machine, function, parameters);
                frame.release(result, R::GIVEN);
                A::release(frame);
                taken
            },
        )
    }

    /// Fills a buffer's parameters, which own their counts afterwards even if this fails. The
    /// collector can run only if they are counted. Then the object is spared; and if they may
    /// have objects too, it is pinned with those.
    ///
    /// # Safety
    /// The function's parameters must be of these types, and the buffer have room for them.
    #[inline(always)]
    pub(crate) unsafe fn write_arguments<A: Arguments>(
        &mut self,
        function: &Function,
        object: Option<ObjectRef>,
        parameters: *mut Slot,
        passed: &A::Passed<'_>,
    ) -> Result<()> {
        if let (Some(object), true) = (object, A::FOOTPRINT.is_counted && A::FOOTPRINT.has_objects)
        {
            self.pin(object);
        }
        // SAFETY: the counted slots are zero before they are written, and all have their own types.
        unsafe {
            if A::FOOTPRINT.is_counted {
                parameters.write_bytes(0, A::FOOTPRINT.slots);
            }
            let frame = &mut FFrame::at_parameters(self, function, parameters).sparing(object);
            guarded(
                #[inline(always)]
                || A::write(passed, frame),
            )
        }
    }
}
impl Runtime {
    #[inline(always)]
    pub(crate) fn call_typed_delegate<A: Arguments, R: Outcome>(
        &mut self,
        delegate: &DelegateValue,
        arguments: A::Passed<'_>,
    ) -> Result<R> {
        match self.resolve_plain_delegate::<A, R>(delegate) {
            // SAFETY: the function's parameters and result have been compared with these types.
            Some(resolved) => unsafe { self.machine.call_typed::<A, R>(resolved, arguments) },
            None => rarely(arguments, |it| self.call_unusual_delegate::<A, R>(delegate, it)),
        }
    }

    /// Resolves a delegate of this edition that has nothing bound but its object, if its function
    /// takes and gives just these types.
    #[inline(always)]
    fn resolve_plain_delegate<A: Arguments, R: Outcome>(
        &self,
        delegate: &DelegateValue,
    ) -> Option<Resolved> {
        let image = self.machine.image();
        let registry = &image.registry;
        if delegate.vm != registry.vm || delegate.edition != registry.edition {
            return None;
        }
        let function: &Function = image.functions.get(delegate.function.index())?;
        let plan = function.plan(registry);
        if !function.written.is_empty()
            || !A::fit(&plan.parameters)
            || !R::fits_result(plan.result.as_ref())
        {
            return None;
        }
        let object = match (&delegate.bound[..], function.definition.owner) {
            ([Value::Object(handle)], Some(owner)) => {
                Receiver::Object(self.machine.find_receiver(*handle, owner)?)
            }
            ([], None) => Receiver::Global,
            _ => return None,
        };
        // SAFETY: every function is made for a keeper.
        Some(Resolved { callee: unsafe { Linked::to(function) }, object })
    }

    #[inline(never)]
    fn call_unusual_delegate<A: Arguments, R: Outcome>(
        &mut self,
        delegate: &DelegateValue,
        arguments: A::Passed<'_>,
    ) -> Result<R> {
        R::from_result(self.call_delegate(delegate, &A::to_values(&arguments)?)?)
    }
}
// What `#[ufunctions]` writes its methods for events and dispatchers with. Each method has a static, by
// whose address a VM remembers what it has looked up and checked for it.
#[derive(Default)]
pub(crate) struct NativeMembers {
    events: ByAddress<Route>,
    dispatchers: ByAddress<Dispatcher>,
}

/// A map with a table in front of it, in which a lookup is one comparison.
struct ByAddress<T> {
    /// Each is at a place that follows from its address. The address zero is no static's.
    recent: Box<[(usize, MaybeUninit<T>); PLACES]>,
    all: HashMap<usize, T>,
}

const PLACES: usize = 64;

impl<T: Copy> Default for ByAddress<T> {
    fn default() -> Self {
        Self { recent: Box::new([(0, MaybeUninit::uninit()); _]), all: HashMap::default() }
    }
}

impl<T: Copy> ByAddress<T> {
    #[inline(always)]
    fn place_of(address: usize) -> usize {
        address / size_of::<&str>() % PLACES
    }

    #[inline(always)]
    fn get_recent<Key>(&self, key: &'static Key) -> Option<&T> {
        let address = std::ptr::from_ref(key).addr();
        let (held, value) = &self.recent[Self::place_of(address)];
        // SAFETY: a place whose address is not zero has been given a value.
        (*held == address).then(|| unsafe { value.assume_init_ref() })
    }

    /// Makes the key's value recent, after `look_up` has found it if there is none.
    fn find<Key>(
        machine: &mut Machine,
        map: fn(&mut NativeMembers) -> &mut Self,
        key: &'static Key,
        look_up: impl FnOnce(&mut Machine) -> Result<T>,
    ) -> Result<T> {
        let address = std::ptr::from_ref(key).addr();
        let value = match map(&mut machine.edition.native_members).all.get(&address) {
            Some(value) => *value,
            None => look_up(machine)?,
        };
        let map = map(&mut machine.edition.native_members);
        map.all.insert(address, value);
        map.recent[Self::place_of(address)] = (address, MaybeUninit::new(value));
        Ok(value)
    }
}

/// The name of an event or a dispatcher, as a static.
pub struct MemberName(pub &'static str);

/// An event of the native class `T`, with its signature.
pub struct NativeEvent<T, A, R>(PhantomData<fn(T, A, R)>);

/// A dispatcher of the native class `T`, with its parameters.
pub struct NativeDispatcher<T, A>(PhantomData<fn(T, A)>);

impl<T: NativeClass, A: Arguments, R: Outcome> NativeEvent<T, A, R> {
    /// Calls the object's override of it.
    ///
    /// # Safety
    /// The key must be a `static` that is used with no other class or signature.
    #[inline(always)]
    pub unsafe fn call(
        key: &'static MemberName,
        runtime: &mut Runtime,
        object: Obj,
        arguments: A::Passed<'_>,
    ) -> Result<R> {
        let machine = &mut runtime.machine;
        let route = machine.edition.native_members.events.get_recent(key);
        let Some(resolved) =
            route.and_then(|route| machine.follow_route(route, Receiver::Object(object)))
        else {
            return rarely((object, arguments), |(object, arguments)| {
                Self::call_slowly(key, machine, object, arguments)
            });
        };
        // Most classes leave most events alone.
        if A::FOOTPRINT.slots + R::GIVEN.slots == 0 && resolved.callee.is_empty {
            return R::from_result(None);
        }
        // SAFETY: a route is kept for this static only once its signature has been checked.
        unsafe { machine.call_typed::<A, R>(resolved, arguments) }
    }

    #[cold]
    #[inline(never)]
    fn call_slowly(
        key: &'static MemberName,
        machine: &mut Machine,
        object: Obj,
        arguments: A::Passed<'_>,
    ) -> Result<R> {
        let route = ByAddress::find(
            machine,
            |members| &mut members.events,
            key,
            |machine| {
                let image = machine.linked_image();
                let class = class_of_rust_type(&image.registry, RustType::of::<T>())?;
                let function = image.function(image.find_method(class, key.0)?);
                check_signature::<A, R>(&image.registry, function)?;
                Ok(Route::dispatching(&image, function.id))
            },
        )?;
        let resolved = machine.resolve_target(route.function, Some(object))?;
        // As above, so that the steps do not depend on what has been remembered.
        if A::FOOTPRINT.slots + R::GIVEN.slots == 0 && resolved.callee.is_empty {
            return R::from_result(None);
        }
        // SAFETY: the signature has been checked.
        unsafe { machine.call_typed_slowly::<A, R>(resolved, arguments) }
    }
}

impl<T: NativeClass, A: Arguments> NativeDispatcher<T, A> {
    /// Broadcasts it.
    ///
    /// # Safety
    /// The key must be a `static` that is used with no other class or signature.
    #[inline(always)]
    pub unsafe fn call(
        key: &'static MemberName,
        runtime: &mut Runtime,
        object: Obj,
        arguments: A::Passed<'_>,
    ) -> Result<()> {
        let machine = &mut runtime.machine;
        let dispatcher = match machine.edition.native_members.dispatchers.get_recent(key) {
            Some(dispatcher) => *dispatcher,
            None => Self::find(key, machine)?,
        };
        // SAFETY: a dispatcher is kept for this static only once its parameters have been checked.
        unsafe { machine.broadcast_typed::<A>(object, dispatcher, arguments) }
    }

    #[cold]
    fn find(key: &'static MemberName, machine: &mut Machine) -> Result<Dispatcher> {
        ByAddress::find(
            machine,
            |members| &mut members.dispatchers,
            key,
            |machine| {
                let registry = &machine.linked_image().registry;
                let class = class_of_rust_type(registry, RustType::of::<T>())?;
                let dispatcher = machine.dispatcher(machine.find_dispatcher(class, key.0)?)?;
                check_signature::<A, ()>(registry, &dispatcher.signature)?;
                Ok(dispatcher)
            },
        )
    }
}
