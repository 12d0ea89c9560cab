//! What every call from the host does: find the override for its object, fill a buffer, enter the
//! function, and take what comes back.

use std::mem::MaybeUninit;

use bpvm_model::error::{ErrorKind, Result, error, guarded};
use bpvm_model::handle::Obj;
use bpvm_model::types::{ClassId, Slot};

use super::reflect::UFunction;
use super::runtime::Runtime;
use crate::exec::{Arguments, FFrame, Handle, HostCall, Machine, Outcome, Receiver, rarely};
use crate::heap::{ObjectRef, zero_slots};
use crate::image::{Function, Linked, Route};

/// A buffer with no more slots than this lies on the thread's stack.
const SMALL_BUFFER: usize = 32;

/// A call that may be made, as long as the collector does not run first.
#[derive(Clone, Copy)]
pub(super) struct Resolved {
    pub callee: Linked<Function>,
    /// For a method, an object that it may be called on.
    pub object: Receiver<ObjectRef>,
}

impl Machine {
    /// The handle's object, if it is sure at a glance to be usable and of this class.
    #[inline(always)]
    pub(super) fn find_receiver(&self, handle: Obj, class: ClassId) -> Option<ObjectRef> {
        let object = self.find_quickly(handle.key)?;
        if !object.class().is_surely_a(class) || !object.is_usable() {
            return None;
        }
        Some(object)
    }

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

    /// Resolves any call of a function of this edition to the override for its object.
    #[cold]
    pub(super) fn resolve_target(
        &mut self,
        function: &Function,
        target: Option<Obj>,
    ) -> Result<Resolved> {
        let target = match (function.definition.owner, target) {
            (None, None) => {
                return Ok(Resolved { callee: Linked::to(function), object: Receiver::Global });
            }
            (Some(_), None) => {
                return Err(error!(ErrorKind::WrongClass, "`{}` needs an object", function.name));
            }
            (_, Some(target)) => target,
        };
        let object = self.resolve(target.key)?;
        let callee = Linked::to(self.override_for(function, object)?);
        if !object.is_usable() && !function.accepts_destroyed {
            return Err(self.destroyed(object, &function.definition.info.name));
        }
        Ok(Resolved { callee, object: Receiver::Object(object) })
    }

    /// Checks that the object has the function, and finds its override.
    fn override_for<'a>(&self, function: &'a Function, object: ObjectRef) -> Result<&'a Function> {
        let Some(owner) = function.definition.owner.map(|owner| self.image.class(owner)) else {
            return Err(error!(
                ErrorKind::WrongClass,
                "`{}` is a global function: call it on `None`", function.name
            ));
        };
        if !object.class().is_a(owner) {
            let (name, owner) = (self.objects.name(object), owner.name());
            return Err(error!(
                ErrorKind::WrongClass,
                "cannot call `{}` on {name}, which is not a `{owner}`", function.name
            ));
        }
        Ok(function.virtual_slot().map_or(function, |slot| object.class().dispatch(slot).get()))
    }

    /// Lends a buffer that has this many slots after the object, if there is one. `body` is given
    /// the buffer and its first parameter, and must not panic.
    #[inline(always)]
    pub(super) fn with_buffer<T>(
        &mut self,
        object: Receiver<ObjectRef>,
        slots: usize,
        body: impl FnOnce(&mut Self, *mut Slot, *mut Slot) -> Result<T>,
    ) -> Result<T> {
        let mut small = [MaybeUninit::<Slot>::uninit(); SMALL_BUFFER];
        if slots < SMALL_BUFFER {
            self.in_room(small.as_mut_ptr().cast(), object, body)
        } else {
            self.in_large_room(slots, object, body)
        }
    }

    #[inline(never)]
    fn in_large_room<T>(
        &mut self,
        slots: usize,
        object: Receiver<ObjectRef>,
        body: impl FnOnce(&mut Self, *mut Slot, *mut Slot) -> Result<T>,
    ) -> Result<T> {
        self.with_slots(1 + slots, |machine, room| machine.in_room(room, object, body))
    }

    #[inline(always)]
    fn in_room<T>(
        &mut self,
        room: *mut Slot,
        object: Receiver<ObjectRef>,
        body: impl FnOnce(&mut Self, *mut Slot, *mut Slot) -> Result<T>,
    ) -> Result<T> {
        let parameters = room.wrapping_add(1);
        if let Receiver::Object(object) = object {
            // SAFETY: the room has a slot before the parameters.
            unsafe { room.write(object.to_slot()) };
        }
        body(self, if object.is_object() { room } else { parameters }, parameters)
    }

    /// Makes a call whose types are known only at run time. `fill` writes the arguments over
    /// zeroes, and `read` takes what comes back.
    #[inline(always)]
    pub(super) fn call<State, T>(
        &mut self,
        Resolved { callee, object }: Resolved,
        mut state: State,
        fill: impl FnOnce(&mut State, &mut FFrame<'_>) -> Result<()>,
        read: impl FnOnce(&mut State, &mut FFrame<'_>) -> Result<T>,
    ) -> Result<T> {
        let function = callee.get();
        self.open_scope()?;
        // SAFETY: the buffer is the function's, starts zeroed, and has a usable object. `fill`
        // writes checked values and pins their objects. The buffer owns all its counts.
        let outcome = self.with_buffer(
            object,
            function.leaves.len(),
            #[inline(always)]
            |machine, buffer, parameters| unsafe {
                zero_slots(parameters, function.leaves.len());
                let pins = machine.pins.len();
                let call = HostCall::new(machine, function, buffer);
                call.link(machine);
                let mut called = guarded(
                    #[inline(always)]
                    || fill(&mut state, &mut FFrame::at_parameters(machine, function, parameters)),
                );
                if called.is_ok() {
                    called = machine.enter(function, buffer);
                }
                call.unlink(machine);
                machine.pins.truncate(pins);
                let outcome = match called {
                    Ok(()) => guarded(
                        #[inline(always)]
                        || {
                            read(
                                &mut state,
                                &mut FFrame::at_parameters(machine, function, parameters),
                            )
                        },
                    ),
                    Err(error) => Err(error),
                };
                for slot in &function.counted {
                    machine.heap.release(*buffer.add(*slot));
                }
                outcome
            },
        );
        self.close_scope(outcome)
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
        // SAFETY: all three ask the same.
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
        // SAFETY: both functions ask the same.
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
        let function = callee.get();
        let result = A::FOOTPRINT.slots;
        // SAFETY: the buffer is the function's, with a usable object, and is written and read as
        // its own types. It owns all its counts.
        self.with_buffer(
            object,
            result + R::GIVEN.slots,
            #[inline(always)]
            |machine, buffer, parameters| unsafe {
                let pins = machine.pins.len();
                let mut called =
                    machine.write_arguments::<A>(function, object.object(), parameters, &passed);
                if called.is_ok() {
                    called = match object.is_object() || A::FOOTPRINT.has_objects {
                        true => machine.enter_unrooted(function, buffer),
                        false => machine.enter(function, buffer),
                    };
                }
                if A::FOOTPRINT.has_objects && (A::FOOTPRINT.is_counted || A::IS_ANY_WRITTEN_BACK) {
                    machine.pins.truncate(pins);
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
    pub(super) unsafe fn write_arguments<A: Arguments>(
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

#[inline(always)]
pub(super) fn refuse_latent(function: &Function) -> Result<()> {
    if function.is_latent() {
        let name = &function.name;
        return Err(error!(ErrorKind::WrongType, "`{name}` is latent: call it with `start`"));
    }
    Ok(())
}

impl Runtime {
    /// Resolves a call of a handle's function, if nothing about it is unusual.
    #[inline(always)]
    pub(super) fn resolve_quickly(
        &self,
        function: &UFunction,
        target: Receiver<Obj>,
    ) -> Option<Resolved> {
        if function.identity != self.machine.identity {
            return None;
        }
        self.machine.follow_route(&function.route, target)
    }

    /// Resolves any call of a handle's function.
    pub(super) fn resolve_function(
        &mut self,
        function: &UFunction,
        target: Receiver<Obj>,
    ) -> Result<Resolved> {
        if let Some(resolved) = self.resolve_quickly(function, target) {
            return Ok(resolved);
        }
        let function = self.function_for(function, target.object())?;
        self.machine.resolve_target(function, target.object())
    }

    /// The function to call on the target for a handle of this VM.
    pub(super) fn function_for<'a>(
        &self,
        function: &'a UFunction,
        target: Option<Obj>,
    ) -> Result<&'a Function> {
        let (image, mut linked) = (self.machine.image(), function.linked());
        if !self.owns(&function.image) {
            self.check_family(&function.image, &linked.name)?;
            linked = self.machine.heir_of(&function.image, linked)?;
        }
        if linked.is_override
            && let (Some(target), Some(owner)) = (target, linked.definition.owner)
            && let class = self.machine.peek(target.key)?.class()
            && !class.is_a(image.class(owner))
            && let Some(original) = image.shared_original(linked.id, class.id)
        {
            return Ok(image.function(original));
        }
        Ok(linked)
    }

    /// What runs when the function is called on this object.
    pub fn override_of(&self, object: impl Handle, function: &UFunction) -> Result<UFunction> {
        let id = self.find_override(object.handle().untyped(), function)?.id;
        Ok(UFunction::new(self.machine.image.clone(), id))
    }

    /// Whether calling the function on this object would do anything.
    #[doc(hidden)]
    #[inline(always)]
    pub fn has_body_for(&self, object: impl Handle, function: &UFunction) -> bool {
        let object = object.handle().untyped();
        match self.resolve_quickly(function, Receiver::Object(object)) {
            Some(resolved) => !resolved.callee.is_empty,
            None => self.find_override(object, function).is_ok_and(|found| !found.is_empty),
        }
    }

    fn find_override<'a>(&self, object: Obj, function: &'a UFunction) -> Result<&'a Function> {
        let function = self.function_for(function, Some(object))?;
        self.machine.override_for(function, self.machine.peek(object.key)?)
    }
}
