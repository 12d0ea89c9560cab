//! What every call from the host does: find the override for its object, fill a buffer, enter the
//! function, and take what comes back.

use std::mem::MaybeUninit;

use super::{Runtime, UFunction};
use crate::error::{ErrorKind, Result, error, guarded};
use crate::handle::{Handle, Obj};
use crate::heap::ObjectRef;
use crate::host::{Arguments, FFrame, Outcome};
use crate::image::{Function, Image, Linked, Route};
use crate::machine::Machine;
use crate::types::{ClassId, FunctionId, Slot};

/// A buffer with no more slots than this lies on the thread's stack.
const SMALL_BUFFER: usize = 24;

/// A call that may be made, as long as the collector does not run first.
#[derive(Clone, Copy)]
pub(super) struct Resolved {
    pub callee: Linked<Function>,
    /// For a method, an object that it may be called on.
    pub object: Option<ObjectRef>,
}

/// A closure can be given an attribute only where it is an argument.
#[inline(always)]
fn inlined<F>(closure: F) -> F {
    closure
}

impl Machine {
    /// Resolves a call of a function of this edition, if nothing about it is unusual.
    #[inline(always)]
    pub(super) fn follow_route(&self, route: &Route, target: Option<Obj>) -> Option<Resolved> {
        let Some(target) = target else {
            return (route.owner == ClassId::NONE)
                .then_some(Resolved { callee: route.function, object: None });
        };
        let object = self.find_quickly(target.key)?;
        if !object.class().is_surely_a(route.owner) || !object.is_usable() {
            return None;
        }
        Some(Resolved { callee: route.callee(&object.class()), object: Some(object) })
    }

    /// Resolves any call of a function of this edition to the override for its object.
    #[cold]
    pub(super) fn resolve_target(
        &mut self,
        function: &Function,
        target: Option<Obj>,
    ) -> Result<Resolved> {
        let target = match (function.definition.owner, target) {
            (None, None) => return Ok(Resolved { callee: Linked::to(function), object: None }),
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
        Ok(Resolved { callee, object: Some(object) })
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

    /// Opens a scope with a buffer that has this many slots after the object, if there is one.
    /// `body` is given the buffer and its first parameter, and must not panic.
    #[inline(always)]
    pub(super) fn with_buffer<T>(
        &mut self,
        object: Option<ObjectRef>,
        slots: usize,
        body: impl FnOnce(&mut Self, *mut Slot, *mut Slot) -> Result<T>,
    ) -> Result<T> {
        let mut small = [MaybeUninit::<Slot>::uninit(); SMALL_BUFFER];
        self.open_scope()?;
        let run = inlined(
            #[inline(always)]
            |machine: &mut Self, room: *mut Slot| {
                let parameters = room.wrapping_add(1);
                let Some(object) = object else { return body(machine, parameters, parameters) };
                // SAFETY: the room has a slot before the parameters.
                unsafe { room.write(object.to_slot()) };
                body(machine, room, parameters)
            },
        );
        let outcome = match slots < SMALL_BUFFER {
            true => run(self, small.as_mut_ptr().cast()),
            false => self.with_slots(1 + slots, run),
        };
        self.close_scope(outcome)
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
        // SAFETY: the buffer is the function's, starts zeroed, and has a usable object. `fill`
        // writes checked values and pins their objects. The buffer owns all its counts.
        self.with_buffer(object, function.leaves.len(), |machine, buffer, parameters| unsafe {
            for slot in 0..function.leaves.len() {
                // Volatile, as in `copy_slots`.
                parameters.add(slot).write_volatile(0);
            }
            let pins = machine.pins.len();
            let called = machine.with_inputs_rooted(function, buffer, |machine| {
                guarded(|| {
                    fill(&mut state, &mut FFrame::at_parameters(machine, function, parameters))
                })?;
                machine.enter(function, buffer)
            });
            machine.pins.truncate(pins);
            let outcome = called.and_then(|()| {
                guarded(|| {
                    read(&mut state, &mut FFrame::at_parameters(machine, function, parameters))
                })
            });
            for slot in &function.counted {
                machine.heap.release(*buffer.add(*slot));
            }
            outcome
        })
    }

    /// Makes a call with Rust's types. Nearly all that it tests is constant for those types, and so
    /// is decided when the game is compiled.
    ///
    /// # Safety
    /// The callee's parameters and result must be of these types.
    #[inline(always)]
    pub(super) unsafe fn call_typed<A: Arguments, R: Outcome>(
        &mut self,
        Resolved { callee, object }: Resolved,
        mut passed: A::Passed<'_>,
    ) -> Result<R> {
        let function = callee.get();
        let result = A::FOOTPRINT.slots;
        // SAFETY: the buffer is the function's, with a usable object, and is written and read as
        // its own types. It owns all its counts. Only writing a cell can collect; the buffer is
        // then zeroed first, and the objects that are written are pinned.
        self.with_buffer(
            object,
            result + R::GIVEN.slots,
            #[inline(always)]
            |machine, buffer, parameters| unsafe {
                if A::FOOTPRINT.is_counted {
                    parameters.write_bytes(0, A::FOOTPRINT.slots);
                }
                let pins = machine.pins.len();
                let run = inlined(
                    #[inline(always)]
                    |machine: &mut Self| {
                        let frame = &mut FFrame::at_parameters(machine, function, parameters);
                        guarded(
                            #[inline(always)]
                            || A::write(&passed, frame),
                        )?;
                        machine.enter(function, buffer)
                    },
                );
                let called = match object.is_some() || A::FOOTPRINT.has_objects {
                    true => machine.with_inputs_rooted(function, buffer, run),
                    false => run(machine),
                };
                if A::FOOTPRINT.has_objects && (A::FOOTPRINT.is_counted || A::IS_ANY_WRITTEN_BACK) {
                    machine.pins.truncate(pins);
                }
                let frame = &mut FFrame::at_parameters(machine, function, parameters);
                let outcome = called.and_then(
                    #[inline(always)]
                    |()| {
                        let taken = guarded(
                            #[inline(always)]
                            || {
                                A::read_back(&mut passed, frame)?;
                                R::take(&mut frame.reader(result, R::GIVEN))
                            },
                        );
                        frame.release(result, R::GIVEN);
                        taken
                    },
                );
                A::release(frame);
                outcome
            },
        )
    }
}

impl Image {
    /// The nearest of the functions that `function` overrides, or itself, that objects of the
    /// target's class have. So a handle found on one class also works on its siblings.
    #[cold]
    fn shared_original(&self, function: FunctionId, class: ClassId) -> Option<FunctionId> {
        let definition = &self.registry[function];
        if definition.owner.is_some_and(|owner| self.registry.is_a(class, owner)) {
            return Some(function);
        }
        definition.overrides.iter().find_map(|original| self.shared_original(*original, class))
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
    /// Resolves a call of a handle's function.
    #[inline(always)]
    pub(super) fn resolve_function(
        &mut self,
        function: &UFunction,
        target: Option<Obj>,
    ) -> Result<Resolved> {
        if function.identity == self.machine.identity
            && let Some(resolved) = self.machine.follow_route(&function.route, target)
        {
            return Ok(resolved);
        }
        let resolved = self.resolve_unusual(function, target)?;
        Ok(resolved.for_target(target))
    }

    #[cold]
    fn resolve_unusual(&mut self, function: &UFunction, target: Option<Obj>) -> Result<Resolved> {
        let function = self.function_for(function, target)?;
        self.machine.resolve_target(function, target)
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
    #[inline]
    pub fn has_body_for(&self, object: impl Handle, function: &UFunction) -> bool {
        let found = self.find_override(object.handle().untyped(), function);
        found.is_ok_and(|found| !found.definition.flags.contains(crate::FunctionFlags::EMPTY_BODY))
    }

    fn find_override<'a>(&self, object: Obj, function: &'a UFunction) -> Result<&'a Function> {
        if function.identity == self.machine.identity
            && let Some(resolved) = self.machine.follow_route(&function.route, Some(object))
        {
            return Ok(resolved.callee.get());
        }
        let function = self.function_for(function, Some(object))?;
        self.machine.override_for(function, self.machine.peek(object.key)?)
    }
}

impl Resolved {
    /// The same, for a call that was resolved for this target. It shows the optimiser that there is
    /// an object just if there is a target, which it usually knows.
    #[inline(always)]
    pub fn for_target(self, target: Option<Obj>) -> Self {
        Self {
            object: target.map(|_| self.object.expect("a target resolves to an object")),
            ..self
        }
    }
}
