//! A native's direct entry: what the macros write around a Rust function.
//!
//! The entry is an `extern "C" fn(machine, object, arguments…) -> result`, without the object if
//! the function is global. Machine code calls it as it is, and the exec thunk from a buffer.
//!
//! | Value | Travels as |
//! |---|---|
//! | a `float` | `f64` |
//! | a struct, or any `ref` or `out` argument | the address of its slots |
//! | a struct that is the result | slots in the machine; the entry gives zero |
//! | anything else | its slot |
//!
//! A flat native's entry is [`call_flat`], which takes all its slots in one row.
//!
//! A fault is left pending, and the entry gives [`Wide::FAULTED`].
#![expect(unsafe_code, reason = "a checked signature stands in for tags on the slots")]

use std::marker::PhantomData;
use std::ptr::NonNull;

use bpvm_model::error::{Error, ErrorKind, Result, error, guarded};
use bpvm_model::handle::Obj;
use bpvm_model::registry::Native;
use bpvm_model::types::{Slot, Type};

use super::arguments::Outcome;
use super::borrowed::StandsFor;
use super::closures::{FlatClosure, NativeClosure, TypedClosure};
use super::contexts::{ContextPointer, UContext};
use super::convert::{Footprint, Wide};
use super::foreign::Holding;
use super::latent::WaitKey;
use super::reader::Reader;
use super::thunk::about_argument;
use super::types::HostType;
use super::writer::Writer;
use super::{Borrowed, Crosses, CrossesReturned, FFrame, NativeResult, Own, Scalar, TypeSpec};
use crate::exec::Machine;
use crate::exec::runtime::Runtime;
use crate::heap::ObjectRef;
use crate::image::{NativeBody, NativeClass, OBJECT_HEADER_BYTES, Reach};

impl Reach {
    /// For a native that reads and writes these values, and may take the runtime.
    pub const fn of(takes_runtime: bool, read: &[Footprint], written: &[Footprint]) -> Self {
        if takes_runtime {
            Self::Runtime
        } else if Footprint::of_row(written).is_counted {
            Self::Heap
        } else if Footprint::of_row(read).is_counted {
            Self::Steps
        } else {
            Self::Nothing
        }
    }
}

/// One call of a direct entry.
pub struct NativeCall<'a> {
    machine: &'a mut Machine,
    reach: Reach,
    /// The types of the slots of the parameters and the result. The caller sets them only if the
    /// native has to write something other than bools, numbers and enums.
    leaves: *const Type,
}

/// The body of a direct entry whose parameters fill so many slots.
///
/// # Safety
/// The caller must have put in order what `reach` needs, and set the machine's `native_leaves` if
/// any of the result or of the `ref` parameters is not flat. `R` must be the result's type.
#[inline(always)]
pub unsafe fn call_directly<R: Outcome, Held: StandsFor<R>>(
    machine: &mut Machine,
    reach: Reach,
    parameter_slots: usize,
    native: impl FnOnce(&mut NativeCall<'_>) -> Result<Held>,
) -> R::Returned {
    // Read first, since the native may call others.
    let leaves = machine.call.native_leaves;
    let pins = machine.roots.pin_count();
    if reach == Reach::Runtime {
        machine.note_activity();
    }
    let outcome = guarded(
        #[inline(always)]
        || {
            let result = native(&mut NativeCall { machine, reach, leaves })?;
            if reach == Reach::Runtime {
                machine.insist_on_limits(Ok(()))?;
            }
            // SAFETY: the result's leaves follow the parameters', and it is an `R`.
            unsafe { give::<R>(machine, &result, leaves.wrapping_add(parameter_slots)) }
        },
    );
    if reach >= Reach::Heap {
        machine.roots.unpin_to(pins);
    }
    outcome.unwrap_or_else(|error| machine.fail_native(error))
}

/// The direct entry of a flat native.
///
/// # Safety
/// The row must have so many slots, which nothing else uses during the call. The caller must have left the address of
/// the native's `F` in the machine, and put all in order that a native with the runtime needs.
pub(super) unsafe extern "C" fn call_flat<F: FlatClosure>(
    machine: &mut Machine,
    row: *mut Scalar,
    argument_slots: usize,
    result_slots: usize,
) -> Slot {
    // SAFETY: the native's definition keeps its closure alive, the two parts of the row do not overlap, and the entry itself gives nothing.
    unsafe {
        let closure = &*std::ptr::with_exposed_provenance::<F>(machine.call.native_state);
        let arguments = std::slice::from_raw_parts(row, argument_slots);
        let result = std::slice::from_raw_parts_mut(row.add(argument_slots), result_slots);
        call_directly::<(), _>(
            machine,
            Reach::Runtime,
            0,
            #[inline(always)]
            |call| closure(call.runtime(), arguments, result),
        )
    }
}

/// # Safety
/// Unless `R` is flat, `leaves` must be the types of its slots.
#[inline(always)]
unsafe fn give<R: Outcome>(
    machine: &mut Machine,
    result: &impl StandsFor<R>,
    leaves: *const Type,
) -> Result<R::Returned> {
    let Footprint { slots: width, is_struct, is_counted, .. } = R::GIVEN;
    let mut single = 0;
    let slots = if is_struct { machine.native_result() } else { &raw mut single };
    // SAFETY: the machine has room for any struct. Only writing a cell can collect, and then the
    // objects are pinned. After a failure the cells that were written are released.
    unsafe {
        if is_counted {
            slots.write_bytes(0, width);
        }
        let written = guarded(
            #[inline(always)]
            || result.write(&mut Writer::at(machine, slots, leaves, is_counted)),
        );
        if let Err(error) = written {
            if is_counted {
                machine.heap.release_leaves(slots, std::slice::from_raw_parts(leaves, width));
            }
            return Err(error);
        }
    }
    Ok(Wide::from_slot(single))
}

impl Machine {
    /// A native may not swallow a limit fault, whatever error it gives instead.
    #[cold]
    #[inline(never)]
    fn fail_native<W: Wide>(&mut self, error: Error) -> W {
        self.call.pending = self.insist_on_limits(Err(error)).err();
        W::FAULTED
    }

    /// Whether a native can borrow the object's struct to change it, with no barrier first.
    ///
    /// An entry asks this, and for its contexts, before anything else. If the answer is no, it has the
    /// machine made ready and starts over. Its usual path then calls nothing, and so saves no registers.
    ///
    /// # Safety
    /// `object` must be the one that the entry was given.
    #[inline(always)]
    pub unsafe fn is_ready_to_change(&self, object: Slot) -> bool {
        // SAFETY: a method's object is rooted by its caller, who has seen that it is not `none`.
        !self.needs_barrier(unsafe { receiver(object) })
    }

    /// A context, if it is found without a search.
    #[inline(always)]
    pub fn known_context<Key: ?Sized + 'static, const IS_EXCLUSIVE: bool>(
        &self,
    ) -> Option<ContextPointer> {
        self.contexts.known::<Key, IS_EXCLUSIVE>()
    }

    /// # Safety
    /// As for [`is_ready_to_change`](Self::is_ready_to_change).
    pub unsafe fn prepare_to_change(&mut self, object: Slot) {
        // SAFETY: a method's object is rooted by its caller, who has seen that it is not `none`.
        self.before_change(unsafe { receiver(object) });
    }

    /// Searches for a context. `Err` is what the entry has to give if there is none.
    #[inline]
    pub fn find_context<Key: ?Sized + 'static, const IS_EXCLUSIVE: bool, W: Wide>(
        &mut self,
    ) -> Result<ContextPointer, W> {
        self.contexts.find::<Key, IS_EXCLUSIVE>().map_err(|error| self.fail_native(error))
    }
}

impl NativeCall<'_> {
    /// A copy of a by-value argument. The caller keeps its objects alive.
    ///
    /// # Safety
    /// `wide` must be an argument of this type, as the entry was given it.
    #[inline(always)]
    pub unsafe fn argument<T: HostType>(&mut self, wide: T::Wide, name: &str) -> Result<T> {
        let slot = wide.to_slot();
        let slots = if T::FOOTPRINT.is_struct { address(slot) } else { &raw const slot };
        // SAFETY: those are the argument's slots, which its caller keeps as they are.
        let mut reader = unsafe { Reader::of(self.machine, slots, T::FOOTPRINT, false) };
        T::from_script(&mut reader).map_err(|error| about_argument(error, name))
    }

    /// The same for a type that `IS_ALWAYS_READ`. Outside a `Result`, its parts stay in registers.
    ///
    /// # Safety
    /// As for [`argument`](Self::argument).
    #[inline(always)]
    pub unsafe fn plain_argument<T: HostType>(&mut self, wide: T::Wide) -> T {
        let slot = wide.to_slot();
        let slots = if T::FOOTPRINT.is_struct { address(slot) } else { &raw const slot };
        // SAFETY: those are the argument's slots, which its caller keeps as they are.
        let mut reader = unsafe { Reader::of(self.machine, slots, T::FOOTPRINT, false) };
        match &*std::mem::ManuallyDrop::new(T::from_script(&mut reader)) {
            Ok(value) => value.clone(),
            Err(_) => unreachable!("the type has said that it is always read"),
        }
    }

    /// A copy of a `ref` or `out` argument.
    ///
    /// # Safety
    /// `slots` must be the address of such an argument of this type.
    #[inline(always)]
    pub unsafe fn reference<T: HostType>(&mut self, slots: Slot, name: &str) -> Result<T> {
        // The caller has let go of the value, so nothing else may be keeping its objects.
        let pins = self.reach >= Reach::Heap;
        // SAFETY: those are the argument's slots, which only this call changes.
        let mut reader = unsafe { Reader::of(self.machine, address(slots), T::FOOTPRINT, pins) };
        T::from_script(&mut reader).map_err(|error| about_argument(error, name))
    }

    /// Gives a `ref` or `out` argument its new value.
    ///
    /// # Safety
    /// As for [`reference`](Self::reference). `offset` is how many slots the parameters before it fill.
    #[inline(always)]
    pub unsafe fn write_back<T: HostType>(
        &mut self,
        (slots, offset): (Slot, usize),
        value: &T,
        name: &str,
    ) -> Result<()> {
        let slots = address(slots).cast_mut();
        let leaves = self.leaves.wrapping_add(offset);
        let pins = self.reach >= Reach::Heap;
        // SAFETY: such an argument owns its counts. If anything can still collect, this pins.
        let mut writer = unsafe { Writer::at(self.machine, slots, leaves, pins) };
        value.to_script(&mut writer).map_err(|error| about_argument(error, name))
    }

    #[inline(always)]
    pub(super) fn machine(&mut self) -> &mut Machine {
        self.machine
    }

    /// A latent native's wait. The entry asks before anything can call another.
    #[inline(always)]
    pub fn wait(&self) -> WaitKey {
        WaitKey { vm: self.machine.id, id: self.machine.population.waits.token }
    }

    /// The VM, for a native that calls back into it.
    #[inline(always)]
    pub fn runtime(&mut self) -> &mut Runtime {
        Runtime::of(self.machine)
    }

    /// The object that the function was called on.
    ///
    /// # Safety
    /// `object` must be the one that the entry was given.
    #[inline(always)]
    pub unsafe fn handle<T>(&self, object: Slot) -> Obj<T> {
        // SAFETY: a method's object is rooted by its caller, who has seen that it is not `none`.
        Obj::from_key(self.machine.key_of(unsafe { receiver(object) }))
    }

    /// The object's struct and the host's context, with the VM out of reach meanwhile.
    #[inline(always)]
    pub fn borrows(&mut self) -> Borrows<'_> {
        Borrows(PhantomData)
    }
}

#[inline(always)]
fn address(slot: Slot) -> *const Slot {
    std::ptr::with_exposed_provenance(slot as usize)
}

/// # Safety
/// The slot must be an object that is rooted, and not `none`.
#[inline(always)]
unsafe fn receiver(object: Slot) -> ObjectRef {
    // SAFETY: such a slot is a pointer that is not null.
    unsafe { ObjectRef::from_slot(object).unwrap_unchecked() }
}

/// Lends a native its object's struct and the host's contexts, for as long as the machine is out of reach.
pub struct Borrows<'a>(PhantomData<&'a mut Machine>);

impl<'a> Borrows<'a> {
    /// A context, to be changed.
    ///
    /// # Safety
    /// The machine must have given the pointer for an exclusive `C` when the entry began, and it must be borrowed only once.
    #[inline(always)]
    pub unsafe fn exclusive_context<C: ?Sized + 'static>(
        &self,
        context: ContextPointer,
    ) -> &'a mut C {
        // SAFETY: the host has lent it for longer than this call.
        unsafe { context.get().as_mut() }
    }

    /// A context, to be read.
    ///
    /// # Safety
    /// As for [`exclusive_context`](Self::exclusive_context), but that it may be lent only to be read.
    #[inline(always)]
    pub unsafe fn shared_context<C: ?Sized + 'static>(&self, context: ContextPointer) -> &'a C {
        // SAFETY: the host has lent it for longer than this call.
        unsafe { context.get().as_ref() }
    }

    /// A context that holds borrows. Their lifetime is the call's, so only a native that works for any lifetime can take it.
    ///
    /// # Safety
    /// As for [`exclusive_context`](Self::exclusive_context), with the key of such a struct.
    #[inline(always)]
    pub unsafe fn context_with_borrows<C: UContext>(
        &self,
        context: ContextPointer,
    ) -> &'a mut C::At<'a> {
        // SAFETY: the host has lent it for longer than this call.
        unsafe { context.get().as_mut() }
    }

    /// The object's struct.
    ///
    /// # Safety
    /// `object` must be the one that the entry was given, and the function one of `T`'s.
    #[inline(always)]
    pub unsafe fn shared<T: NativeClass>(self, object: Slot) -> Result<&'a T> {
        // SAFETY: the object is rooted, and the machine, the only way to it, is borrowed for `'a`.
        unsafe { Ok(host_of::<T>(receiver(object))?.as_ref()) }
    }

    /// The object's struct, to be changed.
    ///
    /// # Safety
    /// As for [`shared`](Self::shared), and the machine must have been ready to change it when the
    /// entry began. Reading the arguments begins no collection.
    #[inline(always)]
    pub unsafe fn exclusive<T: NativeClass>(self, object: Slot) -> Result<&'a mut T> {
        // SAFETY: the object is rooted, and the machine, the only way to it, is borrowed for `'a`.
        unsafe { Ok(host_of::<T>(receiver(object))?.as_mut()) }
    }
}

/// # Safety
/// The object must be usable, and be or implement a `T`.
#[inline(always)]
unsafe fn host_of<T: NativeClass>(object: ObjectRef) -> Result<NonNull<T>> {
    if T::IS_INTERFACE {
        return Err(error!(ErrorKind::WrongClass, "the call has no object of the native's class"));
    }
    // SAFETY: the struct of a class's every child begins with the class's, right after the header.
    Ok(unsafe { NonNull::new_unchecked(object.at(OBJECT_HEADER_BYTES as i32)) })
}

/// What the entries of a closure work with. They are made by generics and not by the macros, and the caller leaves this
/// state's address in the machine.
struct State<F> {
    closure: F,
    /// The parameters', for errors.
    names: [String; 8],
}

/// A parameter of such a closure.
///
/// # Safety
/// The items must all describe the same script type.
pub unsafe trait ClosureParameter<M> {
    /// The type, with any borrow lasting for the call.
    type Taken<'call>;
    /// How it travels.
    type Wide: Wide;
    /// Its slots.
    const TAKEN: Footprint;

    /// Its script type.
    fn type_spec() -> TypeSpec;

    /// Reads the argument.
    ///
    /// # Safety
    /// As for `NativeCall::argument`.
    unsafe fn take<'call>(
        call: &mut NativeCall<'call>,
        wide: Self::Wide,
        name: &str,
    ) -> Result<Self::Taken<'call>>;
}

// SAFETY: all of it is the host type's.
unsafe impl<T: Crosses<M>, M> ClosureParameter<Holding<M>> for T {
    type Taken<'call> = T;
    type Wide = <T::Host as HostType>::Wide;
    const TAKEN: Footprint = T::Host::FOOTPRINT;

    fn type_spec() -> TypeSpec {
        <T::Host as HostType>::spec()
    }

    #[inline(always)]
    unsafe fn take(call: &mut NativeCall<'_>, wide: Self::Wide, name: &str) -> Result<T> {
        // SAFETY: the entry was given an argument of this type.
        unsafe { call.argument(wide, name) }.map(T::from_host)
    }
}

// SAFETY: all of it is `str`'s.
unsafe impl ClosureParameter<Own> for &str {
    type Taken<'call> = &'call str;
    type Wide = Slot;
    const TAKEN: Footprint = str::BORROWED;

    fn type_spec() -> TypeSpec {
        str::borrowed_spec()
    }

    #[inline(always)]
    unsafe fn take<'call>(
        call: &mut NativeCall<'call>,
        wide: Slot,
        name: &str,
    ) -> Result<&'call str> {
        // SAFETY: the entry was given a string.
        unsafe { str::hold(call, wide, name) }
    }
}

type Output<R, M> = <<R as CrossesReturned<M>>::Host as NativeResult>::Output;

/// The first `Fn` bound lets the Rust compiler infer the types. The second keeps the closure from holding on to a borrow.
macro_rules! closure {
    ($takes_runtime:literal, [$($runtime:ty, $get:ident)?] $($index:tt $wide:ident $ty:ident $way:ident)*) => {
        #[allow(unused, clippy::too_many_arguments, reason = "some closures take nothing, and some much")]
        impl<F, R: CrossesReturned<M>, M, $($ty: ClosureParameter<$way>, $way),*>
            NativeClosure<([(); $takes_runtime as usize], R, M, $($ty, $way),*)> for F
        where
            F: Fn($($runtime,)? $($ty),*) -> R + Send + Sync + 'static,
            F: for<'call> Fn($($runtime,)? $($ty::Taken<'call>),*) -> R,
        {
            fn into_native(self, names: &[&str]) -> TypedClosure {
                const fn reach<R: CrossesReturned<M>, M>(taken: &[Footprint]) -> Reach {
                    Reach::of($takes_runtime, taken, &[Output::<R, M>::GIVEN])
                }

                unsafe extern "C" fn direct<F, R: CrossesReturned<M>, M, $($ty: ClosureParameter<$way>, $way),*>(
                    machine: &mut Machine,
                    $($wide: $ty::Wide),*
                ) -> <Output<R, M> as Outcome>::Returned
                where
                    F: for<'call> Fn($($runtime,)? $($ty::Taken<'call>),*) -> R,
                {
                    // SAFETY: the caller has left this closure's state in the machine, which its definition keeps
                    // alive. The arguments are of the types in that definition.
                    unsafe {
                        let state = &*std::ptr::with_exposed_provenance::<State<F>>(machine.call.native_state);
                        let reach = const { reach::<R, M>(&[$($ty::TAKEN),*]) };
                        call_directly::<Output<R, M>, _>(machine, reach, 0, #[inline(always)] |call| {
                            $(let $wide = $ty::take(call, $wide, &state.names[$index])?;)*
                            (state.closure)($(call.$get(),)? $($wide),*).return_as_host().hold()
                        })
                    }
                }

                unsafe fn thunk<F, R: CrossesReturned<M>, M, $($ty: ClosureParameter<$way>, $way),*>(
                    frame: &mut FFrame<'_>,
                ) -> Result<()>
                where
                    F: for<'call> Fn($($runtime,)? $($ty::Taken<'call>),*) -> R,
                {
                    let mut offset = 0;
                    // SAFETY: the frame's inputs are the closure's parameters, and its result follows them.
                    unsafe {
                        frame.prepare_for_closure();
                        $(
                            let $wide = frame.wide(offset, $ty::TAKEN.is_struct);
                            offset += $ty::TAKEN.slots;
                        )*
                        let given = direct::<F, R, M, $($ty, $way),*>(frame.parts().0, $($wide),*);
                        frame.finish::<Output<R, M>>(offset, given)
                    }
                }

                let names = std::array::from_fn(|index| names.get(index).copied().unwrap_or_default().to_owned());
                let closure = Native::new(State { closure: self, names });
                let state = closure.get::<State<F>>().map(|state| std::ptr::from_ref(state).expose_provenance());
                let direct = (direct::<F, R, M, $($ty, $way),*> as *const ()).expose_provenance();
                let body = NativeBody::new(thunk::<F, R, M, $($ty, $way),*>, direct, reach::<R, M>(&[$($ty::TAKEN),*]), None);
                let parameters = vec![$($ty::type_spec()),*];
                TypedClosure { parameters, result: <Output<R, M> as Outcome>::spec(), body: NativeBody { state, ..body }, closure }
            }
        }
    };
}

/// Implements it for each number of parameters, with the runtime and without.
macro_rules! closures {
    ([$($done:tt)*]) => {
        closure!(false, [] $($done)*);
        closure!(true, [&mut Runtime, runtime] $($done)*);
    };
    ([$($done:tt)*] $index:tt $wide:ident $ty:ident $way:ident $($rest:tt)*) => {
        closures!([$($done)*]);
        closures!([$($done)* $index $wide $ty $way] $($rest)*);
    };
}

closures!([] 0 first A0 M0 1 second A1 M1 2 third A2 M2 3 fourth A3 M3 4 fifth A4 M4 5 sixth A5 M5 6 seventh A6 M6 7 eighth A7 M7);
