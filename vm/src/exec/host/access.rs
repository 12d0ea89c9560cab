//! The trait for Rust types that scripts can use, and its type-erased faces.

use std::marker::PhantomData;

use bpvm_model::error::Result;
use bpvm_model::from_value::FromValue;
use bpvm_model::handle::Obj;
use bpvm_model::types::Slot;
use bpvm_model::value::Value;

use super::convert::{Footprint, Sink, Source, Wide};
use super::reader::Reader;
use super::spec::TypeSpec;
use super::writer::Writer;
use crate::exec::Machine;
use crate::image::{HostAccess, HostForm, Opaque, Shape};

/// A Rust type that scripts can hold, take and give.
///
/// It is implemented for `bool`, the integers, `f32`, `f64`, `String`, [`Name`](crate::Name),
/// `Vec`, the standard maps and sets, `IndexMap` and `IndexSet`, handles and their `Option`s,
/// [`Delegate`](crate::Delegate), and glam's vectors and quaternions. Derive `UStruct` or `UEnum`
/// for your own types; the trait's items are not part of the stable API.
///
/// # Safety
/// `form` must describe `Self`'s memory. It, the footprint, the shapes that fit and the slots that
/// are written and read must all agree with `spec`.
#[diagnostic::on_unimplemented(
    message = "scripts cannot use the type `{Self}`",
    label = "not a host type",
    note = "derive `UStruct` or `UEnum` for your own types, and refer to objects with `Obj<T>`"
)]
pub unsafe trait HostType: FromValue + Clone + Send + 'static {
    #[doc(hidden)]
    type Wide: Wide;
    #[doc(hidden)]
    const FOOTPRINT: Footprint;
    /// What is known of it as an argument of the host's, which may be more.
    #[doc(hidden)]
    const AS_ARGUMENT: Footprint = Self::FOOTPRINT;
    /// Whether its memory is that of an element of a script's array.
    #[doc(hidden)]
    const IS_LIKE_AN_ELEMENT: bool = false;
    /// Whether it is `Copy`, and reading it cannot fail.
    #[doc(hidden)]
    const IS_ALWAYS_READ: bool = false;

    #[doc(hidden)]
    fn spec() -> TypeSpec;
    /// Whether it can be written and read as a script type of this shape.
    #[doc(hidden)]
    fn fits(shape: &Shape) -> bool;
    #[doc(hidden)]
    fn to_script(&self, sink: &mut impl Sink) -> Result<()>;
    #[doc(hidden)]
    fn from_script(source: &mut impl Source) -> Result<Self>;
    #[doc(hidden)]
    fn to_value(&self) -> Result<Value>;

    #[doc(hidden)]
    fn form() -> HostForm {
        HostForm::Whole
    }

    /// Calls `visit` with each object that the value keeps alive.
    #[doc(hidden)]
    fn trace(&self, _visit: &mut dyn FnMut(Obj)) {}

    /// Whether it is sure to be zero in script form: `none`, or an empty string or array.
    #[doc(hidden)]
    fn is_nothing(&self) -> bool {
        false
    }

    /// The memory that it holds outside itself.
    #[doc(hidden)]
    fn owned_bytes(&self) -> usize {
        0
    }
}

/// A key and a value in script form, on their way into a host's map.
pub struct HostEntry<'a> {
    machine: &'a mut Machine,
    parts: [*const Slot; 2],
}

impl<'a> HostEntry<'a> {
    /// # Safety
    /// Each part must be as [`Reader::for_field`] needs it.
    pub(crate) unsafe fn new(
        machine: &'a mut Machine,
        key: *const Slot,
        value: *const Slot,
    ) -> Self {
        Self { machine, parts: [key, value] }
    }

    fn part(&mut self, index: usize) -> Reader<'_> {
        // SAFETY: promised to `new`.
        unsafe { Reader::for_field(self.machine, self.parts[index]) }
    }

    pub(super) fn key(&mut self) -> Reader<'_> {
        self.part(0)
    }

    pub(super) fn value(&mut self) -> Reader<'_> {
        self.part(1)
    }
}

pub(super) struct Erased<T>(pub PhantomData<fn() -> T>);

/// The erased face of a host type.
pub fn access_of<T: HostType>() -> &'static dyn HostAccess {
    &Erased::<T>(PhantomData)
}

/// Apart, so that a copy of nothing saves no registers.
#[inline(never)]
fn clone_over<T: Clone>(from: &T, at: &mut T) {
    at.clone_from(from);
}

impl<T: HostType> HostAccess for Erased<T> {
    fn form(&self) -> HostForm {
        T::form()
    }

    fn size(&self) -> usize {
        size_of::<T>()
    }

    fn is_copy(&self) -> bool {
        let Footprint { has_objects, is_struct, is_counted, .. } = T::FOOTPRINT;
        let is_handle = has_objects && !is_struct && !is_counted;
        is_handle || T::IS_ALWAYS_READ || matches!(T::form(), HostForm::Scalar(_))
    }

    fn value_check(&self) -> fn(&Value) -> Result<()> {
        |value| T::from_value(value).map(drop)
    }

    unsafe fn load(&self, at: *const u8, writer: Opaque<'_>) -> Result<()> {
        // SAFETY: `at` points to a `T` that nothing changes, and the other is a writer.
        unsafe { (*at.cast::<T>()).to_script(writer.get::<Writer<'_>>()) }
    }

    unsafe fn store(&self, at: *mut u8, reader: Opaque<'_>) -> Result<()> {
        // SAFETY: the one is a reader, and `at` points to a `T` that nothing borrows. Reading may run
        // the collector, which is done before the `T` is written.
        unsafe {
            let value = T::from_script(reader.get::<Reader<'_>>())?;
            *at.cast::<T>() = value;
        }
        Ok(())
    }

    unsafe fn value(&self, at: *const u8) -> Result<Value> {
        // SAFETY: the trait's promise.
        unsafe { &*at.cast::<T>() }.to_value()
    }

    unsafe fn is_empty(&self, at: *const u8) -> bool {
        // SAFETY: `at` points to a `T` that nothing changes.
        unsafe { &*at.cast::<T>() }.is_nothing()
    }

    unsafe fn copy(&self, from: *const u8, at: *mut u8) {
        // SAFETY: the trait's contract.
        let (from, at) = unsafe { (&*from.cast::<T>(), &mut *at.cast::<T>()) };
        if !(from.is_nothing() && at.is_nothing()) {
            clone_over(from, at);
        }
    }

    unsafe fn trace(&self, at: *const u8, visit: &mut dyn FnMut(Obj)) {
        // SAFETY: the trait's contract.
        unsafe { &*at.cast::<T>() }.trace(visit);
    }

    unsafe fn owned_bytes(&self, at: *const u8) -> usize {
        // SAFETY: the trait's contract.
        unsafe { &*at.cast::<T>() }.owned_bytes()
    }
}
