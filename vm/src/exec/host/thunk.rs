//! A call's parameter buffer, as an exec thunk sees it and as the host fills it.
//!
//! A thunk only takes the arguments out of the buffer, and calls its native's direct entry. So
//! there is one piece of conversion code for both tiers.
#![expect(unsafe_code, reason = "a checked signature stands in for tags on the slots")]

use std::mem::MaybeUninit;

use bpvm_model::error::{Error, Result, guarded};
use bpvm_model::types::{Slot, Type};
use bpvm_model::value::Value;

use super::arguments::Outcome;
use super::arguments::about_result;
use super::closures::FlatClosure;
use super::convert::{Footprint, Wide};
use super::latent::WaitKey;
use super::native::call_flat;
use super::reader::Reader;
use super::scalar::Scalar;
use super::types::HostType;
use super::writer::Writer;
use crate::exec::Machine;
use crate::exec::frame::HostCall;
use crate::exec::handles::Receiver;
use crate::exec::inbound::Resolved;
use crate::exec::runtime::Runtime;
use crate::heap::{ObjectRef, copy_slots, zero_slots};
use crate::image::{Function, NativeBody, Reach};

/// Calls a Rust function with the frame's arguments, and writes what it gives. The frame must be for
/// that function.
type Thunk = unsafe fn(&mut FFrame<'_>) -> Result<()>;

/// Tells a latent native that one of its waits has been cancelled.
type OnCancel = fn(&mut Runtime, WaitKey) -> Result<()>;

impl NativeBody {
    /// For a native that the macros have written a thunk and a direct entry for.
    pub fn new(thunk: Thunk, direct: usize, reach: Reach, on_cancel: Option<OnCancel>) -> Self {
        let on_cancel = on_cancel.map(|function| (function as *const ()).expose_provenance());
        Self {
            thunk: (thunk as *const ()).expose_provenance(),
            direct: Some(direct),
            reach,
            on_cancel,
            state: None,
            takes_row: false,
        }
    }

    /// For one of the VM's own natives, which have no direct entry.
    pub(crate) fn of_thunk(thunk: fn(&mut FFrame<'_>) -> Result<()>) -> Self {
        Self {
            thunk: (thunk as *const ()).expose_provenance(),
            direct: None,
            reach: Reach::Runtime,
            on_cancel: None,
            state: None,
            takes_row: false,
        }
    }

    #[inline(always)]
    pub(crate) fn thunk(&self) -> Thunk {
        // SAFETY: the two functions above are all that make a body, and both store such an address.
        unsafe { std::mem::transmute::<usize, Thunk>(self.thunk) }
    }

    pub(crate) fn on_cancel(&self) -> Option<OnCancel> {
        // SAFETY: only `new` stores an address there, and it is that of such a function.
        self.on_cancel.map(|address| unsafe { std::mem::transmute::<usize, OnCancel>(address) })
    }
}

/// One call: its function, its object and its parameter buffer. Exec thunks are given one.
///
/// An `offset` counts slots from the first parameter. The result follows the last.
pub struct FFrame<'call> {
    machine: &'call mut Machine,
    function: &'call Function,
    /// A method's object lies just before them.
    parameters: *mut Slot,
    /// That object, while the host fills the buffer and nothing roots it.
    receiver: Option<ObjectRef>,
}

/// Names the parameter in an error from converting its argument.
#[cold]
pub fn about_argument(error: Error, name: &str) -> Error {
    error.about(format_args!("argument `{name}`"))
}

#[cold]
fn about_parameter(error: Error, function: &Function, index: usize) -> Error {
    about_argument(error, &function.definition.parameters[index].info.name)
}

impl<'call> FFrame<'call> {
    /// # Safety
    /// `buffer` must be the function's, and outlive `'call`. Its counted slots, and any that are
    /// read, must hold valid values or zeroes. Its result and whatever is written must own their
    /// counts; its other inputs must stay alive.
    #[inline(always)]
    pub(crate) unsafe fn new(
        machine: &'call mut Machine,
        function: &'call Function,
        buffer: *mut Slot,
    ) -> Self {
        Self {
            machine,
            function,
            parameters: buffer.wrapping_add(function.is_method().into()),
            receiver: None,
        }
    }

    /// # Safety
    /// As for [`new`](Self::new), with the address of the buffer's first parameter.
    #[inline(always)]
    pub(crate) unsafe fn at_parameters(
        machine: &'call mut Machine,
        function: &'call Function,
        parameters: *mut Slot,
    ) -> Self {
        Self { machine, function, parameters, receiver: None }
    }

    /// The machine, the function, and the first parameter's slot.
    #[inline(always)]
    pub(crate) fn parts(&mut self) -> (&mut Machine, &'call Function, *mut Slot) {
        (self.machine, self.function, self.parameters)
    }

    /// A method's object.
    #[inline(always)]
    pub fn object(&self) -> Slot {
        debug_assert!(self.function.is_method());
        // SAFETY: only a method's thunk asks, and its buffer begins with the object.
        unsafe { *self.parameters.sub(1) }
    }

    /// An argument as a direct entry takes it: by its address if `is_indirect`.
    ///
    /// # Safety
    /// A parameter must begin at the offset.
    #[inline(always)]
    pub unsafe fn wide<W: Wide>(&self, offset: usize, is_indirect: bool) -> W {
        let slots = self.parameters.wrapping_add(offset);
        W::from_slot(if is_indirect {
            slots.expose_provenance() as Slot
        } else {
            // SAFETY: the buffer holds all of the function's inputs.
            unsafe { *slots }
        })
    }

    /// The machine, made ready for the function's direct entry.
    #[inline(always)]
    pub fn machine(&mut self) -> &mut Machine {
        self.machine.call.native_leaves = self.function.leaves.as_ptr();
        self.machine
    }

    /// Makes the machine ready for the direct entry of a closure.
    ///
    /// # Safety
    /// From here on, offsets count from the object, which a closure takes as its first parameter. Only [`wide`](Self::wide) and
    /// [`finish`](Self::finish) may still be given one.
    #[inline(always)]
    pub(super) unsafe fn prepare_for_closure(&mut self) {
        let Function { leaves, outputs, native, .. } = self.function;
        self.parameters = self.parameters.wrapping_sub(self.function.is_method().into());
        self.machine.call.native_leaves =
            leaves.as_ptr().wrapping_add(leaves.len() - outputs.len());
        self.machine.call.native_state = native.and_then(|it| it.state).unwrap_or_default();
    }

    /// Takes what a direct entry has given.
    ///
    /// # Safety
    /// `R` must be what it gives, and the result's slots begin at the offset and hold no counts.
    #[inline(always)]
    pub unsafe fn finish<R: Outcome>(&mut self, offset: usize, given: R::Returned) -> Result<()> {
        if self.machine.call.pending.is_some() {
            return self.machine.call.pending.take().map_or(Ok(()), Err);
        }
        let result = self.parameters.wrapping_add(offset);
        // SAFETY: the result's counts move into the buffer.
        unsafe {
            match R::GIVEN {
                Footprint { slots: 0, .. } => {}
                Footprint { is_struct: false, .. } => *result = given.to_slot(),
                Footprint { slots, .. } => copy_slots(self.machine.native_result(), result, slots),
            }
        }
        Ok(())
    }

    /// Inlined, so that the frame need not be in memory.
    #[inline(always)]
    pub(crate) fn about(&self, index: usize, error: Error) -> Error {
        about_parameter(error, self.function, index)
    }

    /// # Safety
    /// Only a value of the type that begins at the offset may be written. Unless it `pins`, the
    /// caller roots its objects before the collector can next run.
    #[inline(always)]
    pub(crate) unsafe fn writer(&mut self, offset: usize, pins: bool) -> Writer<'_> {
        let leaves = self.function.leaves.as_ptr().wrapping_add(offset);
        // SAFETY: the leaves are those of the slots, which own their counts.
        unsafe { Writer::at(self.machine, self.parameters.wrapping_add(offset), leaves, pins) }
    }

    /// A writer for one of the host's arguments, which together have this footprint.
    ///
    /// # Safety
    /// As for [`writer`](Self::writer).
    #[inline(always)]
    pub(crate) unsafe fn argument_writer(&mut self, offset: usize, all: Footprint) -> Writer<'_> {
        let receiver = self.receiver;
        // SAFETY: a parameter begins at the offset, and only a value of its type is written. The
        // writer pins whenever a later argument could collect.
        unsafe { self.writer(offset, all.is_counted) }.sparing(receiver)
    }

    /// Has [`argument_writer`](Self::argument_writer) spare the object.
    #[inline(always)]
    pub(crate) fn sparing(self, receiver: Option<ObjectRef>) -> Self {
        Self { receiver, ..self }
    }

    /// # Safety
    /// Only a value of the type that begins at the offset may be read, which has this footprint.
    #[inline(always)]
    pub(crate) unsafe fn reader(&mut self, offset: usize, footprint: Footprint) -> Reader<'_> {
        // SAFETY: the buffer keeps its values while the frame is borrowed.
        unsafe { Reader::of(self.machine, self.parameters.wrapping_add(offset), footprint, true) }
    }

    /// Gives up a value's counts.
    ///
    /// # Safety
    /// A value with this footprint, or zeroes, must begin at the offset and own its counts. It is
    /// not used again.
    #[inline(always)]
    pub(crate) unsafe fn release(&mut self, offset: usize, footprint: Footprint) {
        let slots = self.parameters.wrapping_add(offset);
        // SAFETY: a value that is counted and no struct is one cell. The leaves tell a struct's.
        unsafe {
            match footprint {
                Footprint { is_counted: false, .. } => {}
                Footprint { is_struct: false, .. } => self.machine.heap.release(*slots),
                Footprint { slots: width, .. } => {
                    self.machine
                        .heap
                        .release_leaves(slots, &self.function.leaves[offset..][..width]);
                }
            }
        }
    }

    /// The same for a by-value argument of the host's, which may have been lent.
    ///
    /// # Safety
    /// As for [`release`](Self::release).
    #[inline(always)]
    pub(crate) unsafe fn release_argument(&mut self, offset: usize, footprint: Footprint) {
        // SAFETY: what may be lent is one counted slot.
        unsafe {
            match footprint.lent() {
                Some(lent) => self.machine.heap.take_back(lent, *self.parameters.add(offset)),
                None => self.release(offset, footprint),
            }
        }
    }

    /// Starts an `out` argument at its type's default, and says whether the parameter is one.
    ///
    /// # Safety
    /// The parameter at this index must begin at the offset, and have the footprint.
    #[inline(always)]
    pub(crate) unsafe fn reset_if_out(
        &mut self,
        (index, offset): (usize, usize),
        footprint: Footprint,
    ) -> Result<bool> {
        if self.function.outs & 1 << index == 0 {
            return Ok(false);
        }
        let registry = &self.machine.linked_image().registry;
        let plan = self.function.plan(registry);
        if footprint.is_flat {
            // SAFETY: the parameter is flat, and fills so many slots here and in the plan's buffer,
            // which has one more slot before them all.
            unsafe {
                let default = plan.buffer.slots.as_ptr().add(1 + offset);
                self.parameters.add(offset).copy_from_nonoverlapping(default, footprint.slots);
            }
            return Ok(true);
        }
        let parameter = &plan.parameters[index];
        let leaves = registry.leaves(self.type_of(index));
        let receiver = self.receiver;
        // SAFETY: the default is copied by the parameter's own leaves.
        let writer = &mut unsafe { self.writer(offset, true) }.sparing(receiver);
        plan.buffer.unpacker(parameter.position).copy(registry, leaves, writer).map(|()| true)
    }

    #[inline(always)]
    fn type_of(&self, index: usize) -> &'call Type {
        &self.function.definition.parameters[index].ty
    }

    /// Where a parameter begins or, after the last, the result.
    #[inline(always)]
    pub(crate) fn offset_of(&self, index: usize) -> usize {
        let function = self.function;
        let slot = function.parameter_slots.get(index).copied().unwrap_or(function.inputs.len());
        slot - usize::from(function.is_method())
    }

    /// A copy of an argument.
    ///
    /// # Safety
    /// The parameter's type must have been checked against `T`.
    pub(crate) unsafe fn argument<T: HostType>(&mut self, index: usize) -> Result<T> {
        // SAFETY: the slots at a parameter's offset are of its type.
        let read = T::from_script(&mut unsafe { self.reader(self.offset_of(index), T::FOOTPRINT) });
        read.map_err(|error| self.about(index, error))
    }

    pub(crate) fn argument_values(&mut self) -> Result<Vec<Value>> {
        (0..self.function.parameter_slots.len()).map(|index| self.argument_value(index)).collect()
    }

    /// A copy of one of them.
    #[inline(always)]
    pub(super) fn argument_value(&mut self, index: usize) -> Result<Value> {
        let ty = self.type_of(index);
        // SAFETY: the argument is read as its parameter's type.
        let value = unsafe { self.reader(self.offset_of(index), Footprint::CELL) }.value(ty);
        value.map_err(|error| self.about(index, error))
    }

    /// Fills in a parameter of a call from the host.
    pub(crate) fn write_value(&mut self, index: usize, value: &Value) -> Result<()> {
        let ty = self.type_of(index);
        // SAFETY: the value is checked against its parameter's type as it is written.
        let written = unsafe { self.writer(self.offset_of(index), true) }.value(ty, value);
        written.map_err(|error| self.about(index, error))
    }

    /// A method's object.
    pub(super) fn object_value(&mut self) -> Option<Value> {
        // SAFETY: a method's object is there, and its caller has rooted it.
        let object =
            self.function.is_method().then(|| unsafe { ObjectRef::from_slot(self.object()) })??;
        Some(Value::Object(self.machine.handle_of(object)))
    }

    /// Writes the result of a native, if it gives one. Its slots must still be zero.
    #[inline]
    pub(crate) fn write_result(&mut self, value: &Value) -> Result<()> {
        let Some(ty) = &self.function.definition.result else { return Ok(()) };
        let offset = self.offset_of(self.function.parameter_slots.len());
        // SAFETY: the result begins at this offset, and is of this type.
        unsafe { self.writer(offset, true) }.value(ty, value).map_err(about_result)
    }

    /// The exec thunk of a flat native, whose row is the buffer itself.
    ///
    /// # Safety
    /// The frame must be for a native whose closure is an `F`.
    pub(super) unsafe fn call_with_row<F: FlatClosure>(frame: &mut FFrame<'_>) -> Result<()> {
        let Function { leaves, inputs, outputs, .. } = frame.function;
        // SAFETY: such a native has no object, so the buffer is the slots of its arguments and then those of its result.
        // All are scalars, for which any bits will do until the bools have been put right.
        unsafe {
            frame.prepare_for_closure();
            let result = frame.parameters.add(inputs.len());
            zero_slots(result, outputs.len());
            call_flat::<F>(frame.machine, frame.parameters.cast(), inputs.len(), outputs.len());
            if let Some(error) = frame.machine.call.pending.take() {
                zero_slots(result, outputs.len());
                return Err(error);
            }
            let result = std::slice::from_raw_parts_mut(result, outputs.len());
            Scalar::put_bools_right(result, &leaves[inputs.len()..]);
        }
        Ok(())
    }

    /// A copy of the result, if the function gives one.
    pub(crate) fn result_value(&mut self) -> Result<Option<Value>> {
        let offset = self.offset_of(self.function.parameter_slots.len());
        let Some(ty) = &self.function.definition.result else { return Ok(None) };
        // SAFETY: the result is read as its own type.
        unsafe { self.reader(offset, Footprint::CELL) }.value(ty).map(Some)
    }
}

/// A buffer with no more slots than this lies on the thread's stack.
const SMALL_BUFFER: usize = 32;

impl Machine {
    /// Lends a buffer that has this many slots after the object, if there is one. `body` is given
    /// the buffer and its first parameter, and must not panic.
    #[inline(always)]
    pub(crate) fn with_buffer<T>(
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
    pub(crate) fn call<State, T>(
        &mut self,
        Resolved { callee, object }: Resolved,
        mut state: State,
        fill: impl FnOnce(&mut State, &mut FFrame<'_>) -> Result<()>,
        read: impl FnOnce(&mut State, &mut FFrame<'_>) -> Result<T>,
    ) -> Result<T> {
        let function = &*callee;
        self.open_scope()?;
        // SAFETY: the buffer is the function's, starts zeroed, and has a usable object. `fill`
        // writes checked values and pins their objects. The buffer owns all its counts.
        let outcome = self.with_buffer(
            object,
            function.leaves.len(),
            #[inline(always)]
            |machine, buffer, parameters| unsafe {
                zero_slots(parameters, function.leaves.len());
                let pins = machine.roots.pin_count();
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
                machine.roots.unpin_to(pins);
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
}
