//! `process_event`: calls with a [`Params`].
//!
//! There are three ways, and the function's plan chooses one. With only numbers and objects, the
//! function runs in the `Params`' own slots. With text or flat arrays it still does, and those are
//! lent. Anything else is copied to a buffer.
#![expect(unsafe_code, reason = "a checked signature stands in for tags on the slots")]

use bpvm_model::error::{Error, ErrorKind, Result, error, guarded};
use bpvm_model::handle::Obj;
use bpvm_model::types::{SLOT_BYTES, Slot, Type};

use super::params::{Params, Setting};
use super::resolve::{Resolved, UFunction};
use crate::exec::Machine;
use crate::exec::frame::HostCall;
use crate::exec::handles::{Receiver, Target};
use crate::exec::hint::rarely;
use crate::exec::host::{
    Argument, FFrame, FlatSink, Footprint, HostType, Reader, Sink, Task, Writer, about_argument,
    refuse_latent,
};
use crate::exec::runtime::Runtime;
use crate::heap::{Lent, ObjectRef, copy_slots, lend_array};
use crate::image::{CELL_HEADER_BYTES, Function, LendingPlan, LentPart, Linked, Part, Position};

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
            && params.function.identity == self.machine.edition.identity()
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
            let wanted = &wanted.name;
            let found = &found.name;
            return Err(error!(
                ErrorKind::WrongType,
                "the parameters are for `{found}`, not for `{wanted}`"
            ));
        }
        if params.function.identity != self.machine.edition.identity() {
            *params =
                params.moved_to(&UFunction::new(self.machine.edition.shared_image(), found.id))?;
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
        let registry = &machine.linked_image().registry;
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
        let registry = &machine.linked_image().registry;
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

// With text, flat arrays, flat `ref` or `out` parameters, or a result that is not flat, the function
// still works in the slots of the `Params`. The slots of the text and the arrays, which are zero between
// calls, hold lent cells meanwhile.
impl Machine {
    /// Makes the call, in a scope of its own.
    ///
    /// # Safety
    /// The parameters must be the callee's and have a lending plan. A method's object must be one
    /// that it may be called on, found since the collector last ran.
    #[inline(never)]
    pub(super) unsafe fn call_lending(
        &mut self,
        callee: &Function,
        object: Option<ObjectRef>,
        params: &mut Params,
    ) -> Result<()> {
        self.open_scope()?;
        let buffer = params.begin_buffer(object.map_or(Receiver::Global, Receiver::Object));
        let arguments = buffer.wrapping_add(object.is_some().into());
        // SAFETY: the plan is there, stays in its `Arc` throughout, and names only slots of this
        // buffer. Those of the parts are zero until they are written, so the collector may look at
        // any time. None of the host's code runs between linking and unlinking, so nothing panics.
        unsafe {
            let plan = &*std::sync::Arc::as_ptr(params.lending.as_ref().unwrap_unchecked());
            let call = HostCall::new(self, callee, buffer);
            call.link(self);
            let mut outcome = self.lend_parts(callee, plan, params, arguments);
            if outcome.is_ok() {
                outcome = if plan.written.is_empty() {
                    self.enter(callee, buffer)
                } else {
                    self.enter_changing(callee, buffer, plan, params, arguments)
                };
            }
            call.unlink(self);
            for (leaf, part) in &plan.parts {
                let bits = arguments.add(*leaf).replace(0);
                match part {
                    LentPart::Text => self.heap.take_back(Lent::Text, bits),
                    LentPart::Array(_) => self.heap.take_back(Lent::Array, bits),
                    LentPart::Object => {}
                }
            }
            if !plan.has_flat_result {
                let outcome = outcome.and_then(|()| self.copy_result(callee, buffer, params));
                return self.close_scope(outcome);
            }
            self.close_scope(outcome)?;
            params.keep_result(callee, buffer);
        }
        Ok(())
    }

    /// # Safety
    /// The plan and the parameters must be the callee's, and `arguments` the first of their slots
    /// after the object's. The call must be linked.
    #[inline(always)]
    unsafe fn lend_parts(
        &mut self,
        callee: &Function,
        plan: &LendingPlan,
        params: &Params,
        arguments: *mut Slot,
    ) -> Result<()> {
        for ((leaf, planned), index) in plan.parts.iter().zip(0..) {
            // SAFETY: the plan has an entry for each of the buffer's parts, with the position of
            // its slot and its type. A part was checked against that type when it was set.
            let written = unsafe {
                let slot = arguments.add(*leaf);
                let ty = callee.leaves.get_unchecked(*leaf);
                match (params.buffer.parts.get_unchecked(index), *planned) {
                    (Part::Text(text), LentPart::Text) => {
                        Writer::at(self, slot, ty, false).lending(true).text(text)
                    }
                    (Part::Object(handle), LentPart::Object) => {
                        Writer::at(self, slot, ty, false).object(*handle)
                    }
                    (Part::Rows(length @ 1.., rows), LentPart::Array(width)) => self
                        .lend_rows(ty, *length, &rows.slots[..length * width])
                        .map(|array| *slot = array),
                    _ => Ok(()),
                }
            };
            if let Err(error) = written {
                return Err(params.about_slot(leaf + 1, error));
            }
        }
        Ok(())
    }

    /// # Safety
    /// The type must be an array of flat elements that are not packed, and the slots so many of them.
    #[inline(always)]
    unsafe fn lend_rows(&mut self, ty: &Type, length: usize, slots: &[Slot]) -> Result<Slot> {
        let layout = self.layout_of(ty);
        let cell = match lend_array(self, layout, length, slots.len() * SLOT_BYTES) {
            Some(cell) => cell,
            None => self.new_array_sparing(None, true, layout, length)?,
        };
        // SAFETY: the cell has just been made or lent, with room for these elements.
        unsafe {
            cell.at::<Slot>(CELL_HEADER_BYTES)
                .copy_from_nonoverlapping(slots.as_ptr(), slots.len());
            cell.set_length(length);
        }
        Ok(cell.to_slot())
    }

    /// Enters a function that has `ref` or `out` parameters. If it fails, they are as they were.
    ///
    /// # Safety
    /// As for `enter` and for `lend_parts`.
    #[inline(always)]
    unsafe fn enter_changing(
        &mut self,
        callee: &Function,
        buffer: *mut Slot,
        plan: &LendingPlan,
        params: &mut Params,
        arguments: *mut Slot,
    ) -> Result<()> {
        // SAFETY: the plan lists flat slots of this buffer, and counts them from the object's.
        unsafe {
            for ((slot, start), old) in plan.written.iter().zip(&mut params.overwritten) {
                *old = *arguments.add(slot - 1);
                *arguments.add(slot - 1) = start.unwrap_or(*old);
            }
            self.enter(callee, buffer).inspect_err(|_| {
                for ((slot, _), old) in plan.written.iter().zip(&params.overwritten) {
                    *arguments.add(slot - 1) = *old;
                }
            })
        }
    }

    /// Gives the parameters their own copy of a result that is not flat, and releases the result.
    ///
    /// # Safety
    /// The buffer must be the callee's, which has just returned.
    #[inline(never)]
    unsafe fn copy_result(
        &mut self,
        callee: &Function,
        buffer: *mut Slot,
        params: &mut Params,
    ) -> Result<()> {
        let leaves = &callee.leaves[callee.leaves.len() - callee.outputs.len()..];
        let registry = &self.linked_image().registry;
        // SAFETY: the result follows the inputs, is of these leaves, and owns its counts.
        unsafe {
            let result = buffer.add(callee.inputs.len());
            let copied = guarded(|| {
                let reader = &mut Reader::of(self, result, Footprint::CELL, true);
                params.result.packer(Position::default()).copy(registry, leaves, reader)
            });
            self.heap.clear(result, &callee.outputs);
            copied
        }
    }
}
impl Setting<'_> {
    /// Writes the argument as it is, if that is of just the parameter's type.
    #[inline(always)]
    pub(crate) fn typed<T: Argument>(self, passed: T::Passed<'_>) -> Result<()> {
        let Params { parameters, buffer, .. } = self.params;
        // A number that does not fit must leave the old argument whole, so it is tried first.
        if let Some(parameter) = parameters.get(self.index)
            && T::fits_parameter(&parameter.shape)
            && T::write(&passed, &mut buffer.trial()).is_ok()
        {
            if T::PASSED.is_flat {
                // SAFETY: the plan gives a parameter of this shape so many of the buffer's slots.
                let slots = unsafe {
                    let first = buffer.slots.as_mut_ptr().add(parameter.position.slot);
                    std::slice::from_raw_parts_mut(first, T::PASSED.slots)
                };
                T::write(&passed, &mut FlatSink { slots: slots.iter_mut(), vm: buffer.vm })?;
            } else {
                if T::PASSED.slots == 1 {
                    // SAFETY: the plan gives a part to each slot that is not flat, and none is taken away.
                    unsafe {
                        std::hint::assert_unchecked(parameter.position.part < buffer.parts.len())
                    };
                }
                T::write(&passed, &mut buffer.packer(parameter.position))?;
            }
            return Ok(());
        }
        rarely((self, passed), |(setting, passed)| setting.unusual::<T>(passed))
    }
}
impl Params {
    /// [`result`](Self::result), as a Rust type.
    #[inline(always)]
    pub fn return_value<T: HostType>(&self) -> Result<T> {
        if T::fits(&self.result_shape) {
            // SAFETY: the plan gives a result of this shape so many slots, and none is taken away.
            unsafe { std::hint::assert_unchecked(self.result.slots.len() >= T::FOOTPRINT.slots) };
            if let Ok(value) = T::from_script(&mut self.result.unpacker(Position::default())) {
                return Ok(value);
            }
        }
        self.convert_result()
    }
}
