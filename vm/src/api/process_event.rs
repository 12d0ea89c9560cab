//! Calls with a [`Params`].

use bpvm_model::error::{Error, ErrorKind, Result, error};
use bpvm_model::handle::Obj;
use bpvm_model::types::Slot;

use super::calls::{Resolved, refuse_latent};
use super::params::Params;
use super::reflect::UFunction;
use super::runtime::Runtime;
use super::tasks::Task;
use crate::exec::{FFrame, Footprint, Machine, Receiver, Target, about_argument, rarely};
use crate::heap::{ObjectRef, copy_slots};
use crate::image::{Function, Linked, Part, Position};

impl Runtime {
    /// Calls a function or an event with a parameter buffer, on an object or, if it is global, on
    /// `None`. What runs is the override for the object's class, native or script.
    #[inline(always)]
    pub fn process_event(
        &mut self,
        target: impl Target,
        function: &UFunction,
        params: &mut Params,
    ) -> Result<()> {
        let target = target.receiver();
        if params.function.route.function == function.route.function
            && params.function.identity == self.machine.identity
            && let Some(resolved) = self.machine.follow_route(&function.route, target)
        {
            if params.put_objects_in_place(&self.machine) && self.machine.try_to_open_scope() {
                // SAFETY: the buffer is for this function in this edition, and has just been made ready.
                return unsafe { self.machine.call_in_place(resolved, params) };
            }
            std::hint::cold_path();
            return self.machine.call_with_params(resolved, params);
        }
        rarely(target, |target| self.process_unusual_event(target, function, params))
    }

    #[cold]
    #[inline(never)]
    fn process_unusual_event(
        &mut self,
        target: Receiver<Obj>,
        function: &UFunction,
        params: &mut Params,
    ) -> Result<()> {
        self.adopt_params(function, params)?;
        refuse_latent(function.linked())?;
        let resolved = self.resolve_function(&params.function, target)?;
        self.machine.call_with_params(resolved, params)
    }

    /// Calls an event or a latent function as `start` does, up to its first wait.
    pub fn start(
        &mut self,
        target: impl Target,
        function: &UFunction,
        params: &mut Params,
    ) -> Result<Task> {
        self.adopt_params(function, params)?;
        let resolved = self.resolve_function(&params.function, target.receiver())?;
        let fill = |params: &mut &mut Params, frame: &mut FFrame<'_>| params.fill(frame);
        self.machine.call(resolved, params, fill, |_, frame| {
            let machine = frame.parts().0;
            Ok(Task::of(machine.id, machine.started_task(&resolved.callee)))
        })
    }

    /// Checks that the parameters are for the function, and lays them out for this edition of it.
    fn adopt_params(&self, function: &UFunction, params: &mut Params) -> Result<()> {
        let wanted = self.function_for(function, None)?;
        let found = self.function_for(&params.function, None)?;
        if wanted.id != found.id {
            let (wanted, found) = (&wanted.name, &found.name);
            return Err(error!(
                ErrorKind::WrongType,
                "the parameters are for `{found}`, not for `{wanted}`"
            ));
        }
        if params.function.identity != self.machine.identity {
            *params = params.moved_to(&UFunction::new(self.machine.image.clone(), found.id))?;
        }
        Ok(())
    }
}

impl Machine {
    /// Gives the function the parameters' own slots for its buffer, and closes the scope.
    ///
    /// # Safety
    /// The parameters must be the callee's, with their objects put in place since the collector
    /// last ran.
    #[inline(always)]
    unsafe fn call_in_place(
        &mut self,
        Resolved { callee, object }: Resolved,
        params: &mut Params,
    ) -> Result<()> {
        let buffer = params.begin_buffer(object);
        // SAFETY: the slots are one for an object, the arguments, and as many as the result has,
        // which is flat, but at least one. None of them is counted, and the function changes only the result.
        unsafe {
            let outcome = self.enter_unrooted(&callee, buffer);
            self.close_scope(outcome)?;
            params.keep_result(&callee, buffer);
        }
        Ok(())
    }

    /// The parameters must be laid out for this edition of the callee.
    #[inline(always)]
    fn call_with_params(&mut self, resolved: Resolved, params: &mut Params) -> Result<()> {
        match params.lending {
            // SAFETY: the plan is that of the parameters' function, whose overrides have the same.
            Some(_) => unsafe {
                self.call_lending(&resolved.callee, resolved.object.object(), params)
            },
            None => self.call_with_copied_params(resolved.callee, resolved.object.object(), params),
        }
    }

    #[inline(never)]
    fn call_with_copied_params(
        &mut self,
        callee: Linked<Function>,
        object: Option<ObjectRef>,
        params: &mut Params,
    ) -> Result<()> {
        let resolved =
            Resolved { callee, object: object.map_or(Receiver::Global, Receiver::Object) };
        refuse_latent(params.function.linked())?;
        self.call(resolved, params, |it, frame| it.fill(frame), |it, frame| it.read_back(frame))
    }
}

impl Params {
    /// Gives its own slots as a function's buffer, which begins with the object if there is one.
    #[inline(always)]
    pub(super) fn begin_buffer(&mut self, object: Receiver<ObjectRef>) -> *mut Slot {
        let slots = self.buffer.slots.as_mut_ptr();
        let Receiver::Object(object) = object else { return slots.wrapping_add(1) };
        // SAFETY: a plan's buffer always has a slot for an object.
        unsafe { *slots = object.to_slot() };
        slots
    }

    /// # Safety
    /// The buffer must be its own, and the callee have left a flat result in it.
    #[inline(always)]
    pub(super) unsafe fn keep_result(&mut self, callee: &Function, buffer: *const Slot) {
        let result = self.result.slots.as_mut_ptr();
        let width = self.result.slots.len();
        // SAFETY: both have as many slots for the result as it fills, but at least one.
        unsafe {
            let given = buffer.add(callee.inputs.len());
            *result = *given;
            if width > 1 {
                copy_slots(given, result, width);
            }
        }
    }

    /// Names the argument that has this slot of the buffer.
    #[cold]
    pub(super) fn about_slot(&self, slot: usize, error: Error) -> Error {
        let begun = self.parameters.partition_point(|it| it.position.slot <= slot);
        about_argument(error, &self.parameters[begun.saturating_sub(1)].name)
    }

    /// Says whether the buffer is now ready to be given to the function as it is.
    #[inline(always)]
    fn put_objects_in_place(&mut self, machine: &Machine) -> bool {
        let Some(objects) = &self.objects_in_place else { return false };
        for ((slot, class), index) in objects.iter().zip(0..) {
            // SAFETY: the plan lists the slot of each of the buffer's parts, which are all objects.
            let (handle, slot) = unsafe {
                let Part::Object(handle) = self.buffer.parts.get_unchecked(index) else {
                    std::hint::unreachable_unchecked()
                };
                (handle, self.buffer.slots.get_unchecked_mut(*slot))
            };
            *slot = match handle.map(|handle| machine.find_quickly(handle.key)) {
                Some(Some(object)) if object.class().is_surely_a(*class) => object.to_slot(),
                Some(_) => return false,
                None => 0,
            };
        }
        true
    }

    /// The frame's function must have these parameters.
    #[inline(always)]
    fn fill(&self, frame: &mut FFrame<'_>) -> Result<()> {
        if self.missing > 0 {
            return Err(self.missing_argument());
        }
        let (machine, function, _) = frame.parts();
        let registry = &machine.image().registry;
        let leaves = &function.leaves[..function.leaves.len() - function.outputs.len()];
        if function.written.is_empty() {
            let mut source = self.buffer.unpacker(Position { slot: 1, part: 0 });
            // SAFETY: the arguments are copied by their own leaves.
            let copied = source.copy(registry, leaves, &mut unsafe { frame.writer(0, true) });
            // It has stopped just after the slot that failed.
            return copied.map_err(|error| self.about_slot(source.next.slot - 1, error));
        }
        for (index, (parameter, field)) in self.parameters.iter().zip(self.fields()).enumerate() {
            let packed =
                if parameter.is_out { &function.plan(registry).buffer } else { &self.buffer };
            // SAFETY: the argument is copied by its own leaves.
            let writer = &mut unsafe { frame.writer(parameter.position.slot - 1, true) };
            let copied = packed.unpacker(parameter.position).copy(
                registry,
                registry.leaves(&field.ty),
                writer,
            );
            copied.map_err(|error| frame.about(index, error))?;
        }
        Ok(())
    }

    #[cold]
    fn missing_argument(&self) -> Error {
        let missing = self.parameters.iter().find(|parameter| parameter.is_missing);
        let name = missing.map_or("", |parameter| &parameter.name);
        error!(
            ErrorKind::WrongCount,
            "`{}` needs a value for `{name}`",
            self.function.linked().name
        )
    }

    /// The frame's function must have these parameters, and have returned.
    #[inline(always)]
    fn read_back(&mut self, frame: &mut FFrame<'_>) -> Result<()> {
        let (machine, function, _) = frame.parts();
        let registry = &machine.image().registry;
        if !function.written.is_empty() {
            for (index, field) in function.definition.parameters.iter().enumerate() {
                if field.is_written_back() {
                    let position = self.parameters[index].position;
                    // SAFETY: the argument is copied by its own leaves.
                    let reader = &mut unsafe { frame.reader(position.slot - 1, Footprint::CELL) };
                    let copied = self.buffer.packer(position).copy(
                        registry,
                        registry.leaves(&field.ty),
                        reader,
                    );
                    copied.map_err(|error| frame.about(index, error))?;
                }
            }
        }
        let first = function.leaves.len() - function.outputs.len();
        // SAFETY: the result is copied by its own leaves.
        let reader = &mut unsafe { frame.reader(first, Footprint::CELL) };
        self.result.packer(Position::default()).copy(registry, &function.leaves[first..], reader)
    }
}
