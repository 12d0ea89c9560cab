//! What an exec thunk is given, and the short cut that machine code takes around it.

use std::any::{TypeId, type_name};
use std::ptr::NonNull;

use super::arguments::about_result;
use super::{Direct, HostType, NativeClass, Reader, WaitKey, Writer};
use crate::api::Runtime;
use crate::error::{Error, ErrorKind, Result, error, guarded};
use crate::handle::Obj;
use crate::heap::ObjectRef;
use crate::image::Function;
use crate::machine::Machine;
use crate::registry::PropertyFlags;
use crate::types::{Slot, Type};
use crate::value::Value;

/// A native function's entries.
#[derive(Clone, Copy)]
pub struct NativeBody {
    /// Reads the arguments from the frame, calls the Rust function, and writes what it gives.
    pub thunk: fn(&mut FFrame<'_>) -> Result<()>,
    /// The address of an `extern "C" fn(machine, object, scalars…) -> scalar`, for a native with
    /// only scalar parameters that cannot reach the VM. It leaves any fault pending.
    pub direct: Option<usize>,
    /// Tells a latent native that one of its waits has been cancelled.
    pub on_cancel: Option<fn(&mut Runtime, WaitKey) -> Result<()>>,
}

impl NativeBody {
    pub(crate) fn of_thunk(thunk: fn(&mut FFrame<'_>) -> Result<()>) -> Self {
        Self { thunk, direct: None, on_cancel: None }
    }
}

/// One call: its function, its object and its parameter buffer. Exec thunks are given one.
pub struct FFrame<'call> {
    machine: &'call mut Machine,
    function: &'call Function,
    buffer: *mut Slot,
}

/// Names the parameter in an error from converting its argument.
#[cold]
pub fn about_argument(error: Error, name: &str) -> Error {
    error.about(format_args!("argument `{name}`"))
}

impl<'call> FFrame<'call> {
    /// # Safety
    /// `buffer` must be the function's, hold valid values or zeroes, and outlive `'call`. Its
    /// result and `ref` inputs must own their counts; its other inputs must stay alive.
    #[inline(always)]
    pub(crate) unsafe fn new(
        machine: &'call mut Machine,
        function: &'call Function,
        buffer: *mut Slot,
    ) -> Self {
        Self { machine, function, buffer }
    }

    pub(crate) fn parts(&mut self) -> (&mut Machine, &'call Function, *mut Slot) {
        (self.machine, self.function, self.buffer)
    }

    /// A latent native's wait. The thunk asks before anything can call another.
    #[inline]
    pub fn wait(&self) -> WaitKey {
        WaitKey { vm: self.machine.id, id: self.machine.waits.token }
    }

    /// The VM, for a native that calls back into it.
    #[inline]
    pub fn runtime(&mut self) -> &mut Runtime {
        Runtime::of(self.machine)
    }

    #[inline(always)]
    fn receiver(&self) -> Option<ObjectRef> {
        // SAFETY: a method's first input is its object.
        self.function.is_method().then(|| unsafe { ObjectRef::from_slot(*self.buffer) })?
    }

    /// The object that the function was called on.
    #[inline]
    pub fn object<T>(&self) -> Result<Obj<T>> {
        let object = self.receiver().ok_or_else(no_object)?;
        Ok(Obj::from_key(self.machine.key_of(object)))
    }

    /// The object's struct and the host's context, with the VM out of reach meanwhile.
    #[inline(always)]
    pub fn borrows(&mut self) -> Borrows<'_> {
        Borrows { object: self.receiver(), machine: self.machine, has_context: true }
    }

    #[inline(always)]
    fn parameter(&self, index: usize) -> (*mut Slot, &'call Type) {
        let slots = self.buffer.wrapping_add(self.function.parameter_slots[index]);
        (slots, &self.function.definition.parameters[index].ty)
    }

    #[cold]
    fn about(&self, index: usize, error: Error) -> Error {
        about_argument(error, &self.function.definition.parameters[index].info.name)
    }

    #[inline(always)]
    pub(crate) fn read<T>(
        &mut self,
        index: usize,
        read: impl FnOnce(Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        let (slots, ty) = self.parameter(index);
        // SAFETY: promised to `new`.
        read(unsafe { Reader::new(self.machine, slots, ty) })
            .map_err(|error| self.about(index, error))
    }

    /// A copy of an argument.
    #[inline(always)]
    pub fn argument<T: HostType>(&mut self, index: usize) -> Result<T> {
        self.read(index, T::from_script)
    }

    pub(crate) fn argument_values(&mut self) -> Result<Vec<Value>> {
        (0..self.function.parameter_slots.len())
            .map(|index| self.read(index, |reader| reader.value()))
            .collect()
    }

    /// A by-value string argument, which the caller keeps as it is until the call is over.
    #[inline]
    pub(super) fn text(&mut self, index: usize) -> Result<&'call str> {
        assert!(!self.function.definition.parameters[index].is_written_back());
        let text = self.read(index, |reader| reader.borrow_text().map(NonNull::from))?;
        // SAFETY: the caller holds a count, so any change to the string goes to a copy.
        Ok(unsafe { text.as_ref() })
    }

    /// Fills in a parameter that owns its counts: any of a call from the host, or a `ref`.
    #[inline(always)]
    pub(crate) fn write(
        &mut self,
        index: usize,
        write: impl FnOnce(Writer<'_>) -> Result<()>,
    ) -> Result<()> {
        let (slots, ty) = self.parameter(index);
        // SAFETY: promised to `new`, and by the caller.
        write(unsafe { Writer::new(self.machine, slots, ty) })
            .map_err(|error| self.about(index, error))
    }

    /// Fills in a parameter of a call from the host. An `out` starts at its default instead.
    #[inline(always)]
    pub(crate) fn pass(
        &mut self,
        index: usize,
        may_be_out: bool,
        write: impl FnOnce(Writer<'_>) -> Result<()>,
    ) -> Result<()> {
        if may_be_out
            && self.function.definition.parameters[index].flags.contains(PropertyFlags::OUT)
        {
            return self.write(index, |writer| writer.default());
        }
        self.write(index, write)
    }

    /// Gives a `ref` or `out` parameter its new value.
    #[inline]
    pub fn write_back<T: HostType>(&mut self, index: usize, value: &T) -> Result<()> {
        assert!(self.function.definition.parameters[index].is_written_back());
        self.write(index, |writer| value.to_script(writer))
    }

    #[inline(always)]
    fn result(&self) -> Result<(*mut Slot, &'call Type)> {
        let ty = self.function.definition.result.as_ref();
        let ty = ty.ok_or_else(|| {
            error!(ErrorKind::WrongType, "`{}` gives no result", self.function.name)
        })?;
        Ok((self.buffer.wrapping_add(self.function.inputs.len()), ty))
    }

    #[inline(always)]
    pub(super) fn result_writer(&mut self) -> Result<Writer<'_>> {
        let (slots, ty) = self.result()?;
        // SAFETY: promised to `new`.
        Ok(unsafe { Writer::new(self.machine, slots, ty) })
    }

    #[inline(always)]
    pub(crate) fn result_reader(&mut self) -> Result<Reader<'_>> {
        let (slots, ty) = self.result()?;
        // SAFETY: promised to `new`.
        Ok(unsafe { Reader::new(self.machine, slots, ty) })
    }

    /// The whole buffer of a function with only scalars, but for its object.
    #[inline(always)]
    pub(crate) fn scalars(&mut self) -> &mut [Slot] {
        assert!(self.function.is_scalar);
        let first = usize::from(self.function.is_method());
        // SAFETY: promised to `new`; no scalar's bits are ever taken for an address.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.buffer.add(first),
                self.function.buffer_slots() - first,
            )
        }
    }
}

#[cold]
fn no_object() -> Error {
    error!(ErrorKind::WrongClass, "the call has no object of the native's class")
}

/// Lends a native its object's struct and the host's context, each at most once.
pub struct Borrows<'a> {
    machine: &'a mut Machine,
    object: Option<ObjectRef>,
    has_context: bool,
}

impl<'a> Borrows<'a> {
    /// The innermost context of this type.
    #[inline]
    pub fn context<C: 'static>(&mut self) -> Result<&'a mut C> {
        assert!(std::mem::take(&mut self.has_context), "a native has one context");
        // SAFETY: `with_context` holds the exclusive borrow for as long as the entry is listed,
        // and the machine, the only way to the entry, is borrowed for `'a`.
        self.machine.context::<C>().map(|mut context| unsafe { context.as_mut() })
    }

    /// The object's struct.
    #[inline(always)]
    pub fn shared<T: NativeClass>(self) -> Result<&'a T> {
        let host = self.object.and_then(ObjectRef::host::<T>).ok_or_else(no_object)?;
        // SAFETY: the object is rooted, and the machine, the only way to it, is borrowed for `'a`.
        Ok(unsafe { host.as_ref() })
    }

    /// The object's struct, to be changed.
    #[inline(always)]
    pub fn exclusive<T: NativeClass>(self) -> Result<&'a mut T> {
        let (object, mut host) =
            self.object.and_then(|it| Some((it, it.host::<T>()?))).ok_or_else(no_object)?;
        self.machine.before_change(object);
        // SAFETY: as for `shared`.
        Ok(unsafe { host.as_mut() })
    }
}

impl Machine {
    #[inline]
    pub(crate) fn context<C: 'static>(&self) -> Result<NonNull<C>> {
        let found = self.contexts.iter().rfind(|(ty, _)| *ty == TypeId::of::<C>());
        found.map(|(_, context)| context.cast()).ok_or_else(|| {
            let name = type_name::<C>();
            error!(
                ErrorKind::NotFound,
                "there is no context of type `{name}`: make the call inside `with_context`, or reload with `reload_with_context`"
            )
        })
    }
}

/// The body of a native's direct entry.
///
/// # Safety
/// `object` must be zero or a rooted object.
#[inline(always)]
pub unsafe fn call_directly<T: Direct>(
    machine: &mut Machine,
    object: Slot,
    native: impl FnOnce(Borrows<'_>) -> Result<T>,
) -> T::Wide {
    // SAFETY: the caller's promise.
    let object = unsafe { ObjectRef::from_slot(object) };
    let outcome = guarded(|| {
        native(Borrows { machine, object, has_context: true })?.to_wide().map_err(about_result)
    });
    outcome.unwrap_or_else(|error| {
        machine.pending = Some(error);
        T::Wide::default()
    })
}
