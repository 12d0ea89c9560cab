//! Calls from the host: `process_event`, typed handles and delegates. All go the same way.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::{Params, Runtime, Task, UFunction};
use crate::error::{ErrorKind, Result, error};
use crate::handle::{Handle, Obj, Target};
use crate::heap::ObjectRef;
use crate::host::{Arguments, FFrame, NativeClass, Outcome, RustType, ScalarBuffer, TypeSpec};
use crate::image::{Function, Image};
use crate::machine::Machine;
use crate::registry::Registry;
use crate::types::{FunctionId, Slot, Type};
use crate::value::{DelegateValue, Value};

/// Which way a value goes between a Rust type and a script type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    ToScript,
    /// Also for a value that goes both ways.
    FromScript,
}

impl Registry {
    /// Checks that a Rust type can stand for a script type. Rust cannot name a script's class, so
    /// a handle may be typed as a parent of it; what goes to the script is checked at each call.
    pub(crate) fn check_spec(
        &self,
        spec: &TypeSpec,
        script: &Type,
        direction: Direction,
    ) -> Result<()> {
        let rust = self.resolve_spec(spec)?;
        if self.stands_for(&rust, script, direction) {
            return Ok(());
        }
        let (script, rust) = (self.type_name(script), self.type_name(&rust));
        Err(error!(ErrorKind::WrongType, "it is `{script}`, but the Rust type stands for `{rust}`"))
    }

    fn stands_for(&self, rust: &Type, script: &Type, direction: Direction) -> bool {
        let fits = |rust, script| self.stands_for(rust, script, direction);
        match (rust, script) {
            (Type::Array(rust), Type::Array(script)) | (Type::Set(rust), Type::Set(script)) => {
                fits(rust, script)
            }
            (Type::Map(rust), Type::Map(script)) => {
                fits(&rust.0, &script.0) && fits(&rust.1, &script.1)
            }
            _ => {
                self.is_assignable(script, rust)
                    || direction == Direction::ToScript && self.is_assignable(rust, script)
            }
        }
    }
}

impl Machine {
    /// Calls a function of this VM on behalf of the host: on the target's override of it, if
    /// `dispatches`. `fill` writes the arguments, and `read` takes what comes back.
    #[inline(always)]
    pub(super) fn call<State, T>(
        &mut self,
        (function, dispatches): (&Function, bool),
        target: Option<Obj>,
        mut state: State,
        fill: impl FnOnce(&mut State, &mut FFrame<'_>) -> Result<()>,
        read: impl FnOnce(&mut State, &mut FFrame<'_>) -> Result<T>,
    ) -> Result<T> {
        self.scope(|machine| {
            // SAFETY: the buffer is the function's, and starts zeroed. Its object is checked and
            // pinned; `fill` writes checked values, whose objects are pinned too. An override has
            // the same buffer. The buffer owns all its counts, which are released at the end.
            machine.with_slots(function.buffer_slots(), |machine, buffer| unsafe {
                if !function.is_scalar {
                    buffer.write_bytes(0, function.buffer_slots());
                }
                let pins = machine.pins.len();
                let called = crate::error::guarded(|| {
                    let callee = machine.aim(function, target, buffer)?;
                    fill(&mut state, &mut FFrame::new(machine, function, buffer))?;
                    machine.enter(if dispatches { callee } else { function }, buffer)
                });
                machine.pins.truncate(pins);
                let outcome = called.and_then(|()| {
                    crate::error::guarded(|| {
                        read(&mut state, &mut FFrame::new(machine, function, buffer))
                    })
                });
                if !function.is_scalar {
                    machine.heap.clear(buffer, &function.inputs);
                    machine.heap.clear(buffer.add(function.inputs.len()), &function.outputs);
                }
                outcome
            })
        })
    }

    /// As `call`, with a buffer that the caller has filled.
    ///
    /// # Safety
    /// The function must take and give only scalars, none `ref`. `slots` must have room for an
    /// object, even if it takes none, then hold its arguments, and then have room for a result.
    #[inline(always)]
    unsafe fn call_with_scalars(
        &mut self,
        function: &Function,
        target: Option<Obj>,
        slots: *mut Slot,
    ) -> Result<()> {
        // SAFETY: the caller's promise. `aim` checks that just a method has a target, and pins it.
        // `enter` guards all the host's code that it reaches.
        self.unguarded_scope(
            #[inline(always)]
            |machine| unsafe {
                if target.is_none() && !function.is_method() {
                    return machine.enter(function, slots.add(1));
                }
                let (pins, callee) = (machine.pins.len(), machine.aim(function, target, slots)?);
                let outcome = machine.enter(callee, slots);
                machine.pins.truncate(pins);
                outcome
            },
        )
    }

    /// Checks the call's object, puts it into the buffer, and finds its override.
    #[inline(always)]
    unsafe fn aim<'a>(
        &mut self,
        function: &'a Function,
        target: Option<Obj>,
        buffer: *mut Slot,
    ) -> Result<&'a Function> {
        let target = match (function.definition.owner, target) {
            (None, None) => return Ok(function),
            (Some(_), None) => {
                return Err(error!(ErrorKind::WrongClass, "`{}` needs an object", function.name));
            }
            (_, Some(target)) => target,
        };
        let object = self.resolve(target.key)?;
        let callee = self.override_for(function, object)?;
        if !object.is_usable() && !function.accepts_destroyed {
            return Err(self.destroyed(object, &function.definition.info.name));
        }
        self.pin(object);
        // SAFETY: the object is pinned, and the caller gives a buffer with a slot for it.
        unsafe { *buffer = object.to_slot() };
        Ok(callee)
    }

    /// Checks that the object has the function, and finds its override.
    #[inline(always)]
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

    #[inline(always)]
    fn call_typed<A: Arguments, R: Outcome>(
        &mut self,
        function: &Function,
        target: Option<Obj>,
        arguments: A::Passed<'_>,
    ) -> Result<R> {
        let mut slots: ScalarBuffer = [MaybeUninit::uninit(); _];
        let Some(count) = A::scalars(&arguments, &mut slots)
            .filter(|count| R::IS_SCALAR && function.scalar_arguments == *count)
        else {
            return self.call_converting::<A, R>(function, target, arguments);
        };
        slots[1 + count].write(0);
        // SAFETY: the function's buffer is these scalars, as has just been checked.
        unsafe {
            self.call_with_scalars(function, target, slots.as_mut_ptr().cast())?;
            R::of_scalar(slots[1 + count].assume_init())
        }
    }

    fn call_converting<A: Arguments, R: Outcome>(
        &mut self,
        function: &Function,
        target: Option<Obj>,
        arguments: A::Passed<'_>,
    ) -> Result<R> {
        self.call(
            (function, true),
            target,
            arguments,
            |passed, frame| A::write(passed, frame),
            |passed, frame| {
                A::read_back(passed, frame)?;
                R::take(frame)
            },
        )
    }
}

impl Image {
    /// The nearest of the functions that `function` overrides, or itself, that objects of the
    /// target's class have. So a handle found on one class also works on its siblings.
    #[cold]
    fn shared_original(
        &self,
        function: FunctionId,
        class: crate::types::ClassId,
    ) -> Option<FunctionId> {
        let definition = &self.registry[function];
        if definition.owner.is_some_and(|owner| self.registry.is_a(class, owner)) {
            return Some(function);
        }
        definition.overrides.iter().find_map(|original| self.shared_original(*original, class))
    }
}

#[inline(always)]
fn refuse_latent(function: &Function) -> Result<()> {
    if function.is_latent() {
        let name = &function.name;
        return Err(error!(ErrorKind::WrongType, "`{name}` is latent: call it with `start`"));
    }
    Ok(())
}

impl Runtime {
    /// The function to call on the target for a handle of this VM.
    #[inline(always)]
    fn function_for<'a>(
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

    /// Calls a function or an event with a parameter buffer, on an object or, if it is global, on
    /// `None`. What runs is the override for the object's class, native or script.
    #[inline(always)]
    pub fn process_event(
        &mut self,
        target: impl Target,
        function: &UFunction,
        params: &mut Params,
    ) -> Result<()> {
        let target = target.target();
        let function = self.function_for_params(function, target, params)?;
        refuse_latent(function)?;
        let Some(slots) = params.scalars(function) else {
            return self.process_converting(function, target, params);
        };
        let last = slots.len() - 1;
        let result = slots[last];
        // SAFETY: these are a slot for the object, the function's scalars, and one for the result.
        let outcome =
            unsafe { self.machine.call_with_scalars(function, target, slots.as_mut_ptr()) };
        outcome.inspect_err(|_| slots[last] = result)
    }

    fn process_converting(
        &mut self,
        function: &Function,
        target: Option<Obj>,
        params: &mut Params,
    ) -> Result<()> {
        self.machine.call(
            (function, true),
            target,
            params,
            |it, frame| it.fill(frame),
            |it, frame| it.read_back(frame),
        )
    }

    /// Calls an event or a latent function as `start` does, up to its first wait.
    pub fn start(
        &mut self,
        target: impl Target,
        function: &UFunction,
        params: &mut Params,
    ) -> Result<Task> {
        let target = target.target();
        let function = self.function_for_params(function, target, params)?;
        let callee = match (target, function.virtual_slot()) {
            (Some(object), Some(_)) => self.override_on(object, function)?,
            _ => function,
        };
        let fill = |params: &mut &mut Params, frame: &mut FFrame<'_>| params.fill(frame);
        self.machine.call((function, true), target, params, fill, |_, frame| {
            Ok(Task::of(frame.parts().0.started_task(callee)))
        })
    }

    /// What runs when the function is called on this object.
    pub fn override_of(&self, object: impl Handle, function: &UFunction) -> Result<UFunction> {
        let object = object.handle().untyped();
        let id = self.override_on(object, self.function_for(function, Some(object))?)?.id;
        Ok(UFunction::new(self.machine.image.clone(), id))
    }

    fn override_on<'a>(&self, object: Obj, function: &'a Function) -> Result<&'a Function> {
        self.machine.override_for(function, self.machine.peek(object.key)?)
    }

    #[inline(always)]
    fn function_for_params<'a>(
        &self,
        function: &'a UFunction,
        target: Option<Obj>,
        params: &Params,
    ) -> Result<&'a Function> {
        if !std::ptr::eq(params.function.linked(), function.linked()) {
            self.check_params(function, params)?;
        }
        self.function_for(function, target)
    }

    #[cold]
    fn check_params(&self, function: &UFunction, params: &Params) -> Result<()> {
        let (wanted, found) =
            (self.function_for(function, None)?, self.function_for(&params.function, None)?);
        if wanted.id != found.id {
            let (wanted, found) = (&wanted.name, &found.name);
            return Err(error!(
                ErrorKind::WrongType,
                "the parameters are for `{found}`, not for `{wanted}`"
            ));
        }
        Ok(())
    }

    /// Calls a delegate. As in script, arguments that its function has no use for are ignored.
    pub fn call_delegate(
        &mut self,
        delegate: &DelegateValue,
        arguments: &[Value],
    ) -> Result<Option<Value>> {
        let image = self.machine.image();
        let function = image.function(image.registry.function_of_delegate(delegate)?);
        let (object, fixed) = delegate.bound.split_at(function.is_method().into());
        let target = object.first().map(Value::to).transpose()?;
        let is_older = delegate.edition != image.registry.edition;
        if is_older && function.definition.delegate_type(fixed.len()).is_none() {
            return Err(error!(
                ErrorKind::StaleHandle,
                "a reload has changed the parameters of `{}`", function.name
            ));
        }
        let (needed, given) = (function.parameter_slots.len() - fixed.len(), arguments.len());
        if given < needed {
            return Err(error!(
                ErrorKind::WrongCount,
                "the delegate takes {needed} arguments, not {given}"
            ));
        }
        let fill = |(): &mut (), frame: &mut FFrame<'_>| {
            let mut values = fixed.iter().chain(&arguments[..needed]).enumerate();
            values.try_for_each(|(index, value)| frame.write(index, |writer| writer.value(value)))
        };
        self.machine.call((function, is_older), target, (), fill, |(), frame| {
            function.definition.result.as_ref().map(|_| frame.result_reader()?.value()).transpose()
        })
    }
}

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

fn check_signature<A: Arguments, R: Outcome>(
    registry: &Registry,
    function: &Function,
) -> Result<()> {
    refuse_latent(function)?;
    let (definition, specs) = (&function.definition, A::specs());
    if specs.len() != definition.parameters.len() {
        let (wanted, given) = (definition.parameters.len(), specs.len());
        return Err(error!(
            ErrorKind::WrongCount,
            "it has {wanted} parameters, but the Rust signature has {given}"
        ));
    }
    for (parameter, (spec, is_written_back)) in definition.parameters.iter().zip(specs) {
        let checked = match (parameter.is_written_back(), is_written_back) {
            (true, false) => Err(error!(
                ErrorKind::WrongType,
                "it is written back, so its Rust type is `Ref<T>`"
            )),
            (false, true) => Err(error!(
                ErrorKind::WrongType,
                "it is not `ref` or `out`, but its Rust type is `Ref<T>`"
            )),
            (true, true) => registry.check_spec(&spec, &parameter.ty, Direction::FromScript),
            (false, false) => registry.check_spec(&spec, &parameter.ty, Direction::ToScript),
        };
        checked
            .map_err(|error| error.about(format_args!("parameter `{}`", parameter.info.name)))?;
    }
    match (&definition.result, R::spec()) {
        (Some(ty), Some(spec)) => registry
            .check_spec(&spec, ty, Direction::FromScript)
            .map_err(|it| it.about("the result")),
        (None, None) => Ok(()),
        (Some(_), None) => {
            Err(error!(ErrorKind::WrongType, "it gives a result, but the Rust signature has `()`"))
        }
        (None, Some(_)) => {
            Err(error!(ErrorKind::WrongType, "it gives no result, but the Rust signature has one"))
        }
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
        let target = target.target();
        let function = runtime.function_for(&self.function, target)?;
        runtime.machine.call_typed::<A, R>(function, target, arguments)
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

/// The body of the methods that `#[ufunctions]` writes for events.
pub fn call_native_event<T: NativeClass, A: Arguments, R: Outcome>(
    runtime: &mut Runtime,
    object: Obj,
    name: &str,
    arguments: A::Passed<'_>,
) -> Result<R> {
    let image = runtime.machine.image();
    let function =
        image.find_method(image.registry.class_of_rust_type(RustType::of::<T>())?, name)?;
    runtime.machine.call_typed::<A, R>(image.function(function), Some(object), arguments)
}
