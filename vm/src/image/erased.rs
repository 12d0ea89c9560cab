//! What an image points to with a lifetime or a type erased: its own parts, which form cycles, and the host's Rust types.
//! For those it knows how to make a class's struct, and how to read and write its fields where they lie.
//!
//! The image has to hold these, since linked code points at them. But converting a value needs a running
//! VM, which this layer does not know. So the functions that convert take an [`Opaque`] borrow, which
//! only the layer that implements them can look into.
#![expect(
    unsafe_code,
    reason = "the borrow checker sees neither how long an image lives nor the host's types"
)]

use std::any::{Any, TypeId};
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError};

use bpvm_model::error::Result;
use bpvm_model::from_value::does_not_fit;
use bpvm_model::handle::Obj;
use bpvm_model::name::Name;
use bpvm_model::types::Slot;
use bpvm_model::value::Value;

use super::object_layout::OBJECT_HEADER_BYTES;

/// Owns all that a VM has links to. Dropping a [`Kept`] frees nothing, so safe code cannot make a link dangle.
#[derive(Clone)]
pub(crate) struct Keeper(Arc<Mutex<Vec<Arc<dyn Any + Send + Sync>>>>);

impl Keeper {
    /// # Safety
    /// Once the last clone is dropped, a link may be used only by something that holds a [`Kept`] of its target.
    pub unsafe fn new() -> Self {
        Self(Arc::default())
    }

    pub fn keep<T: Any + Send + Sync>(&self, value: T) -> Kept<T> {
        let kept = Arc::new(value);
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(kept.clone());
        Kept(kept)
    }

    /// Frees all of which there is no [`Kept`] any more.
    ///
    /// # Safety
    /// No link to any of that may be used again.
    pub unsafe fn free_unused(&self) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // An image is kept after its parts, so they are unused by the time that this comes to them.
        all.reverse();
        all.retain(|part| Arc::strong_count(part) > 1);
        all.reverse();
    }
}

/// A value that a [`Keeper`] owns. It never moves or changes, and is where links come from.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Kept<T>(Arc<T>);

impl<T> Kept<T> {
    #[inline(always)]
    pub fn link(&self) -> Linked<T> {
        Linked(NonNull::from(&*self.0))
    }

    /// For a handle, which may outlive the VM.
    #[inline(always)]
    pub fn share(&self) -> Arc<T> {
        self.0.clone()
    }
}

impl<T> Clone for Kept<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Kept<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> std::borrow::Borrow<T> for Kept<T> {
    fn borrow(&self) -> &T {
        self
    }
}

/// A reference to something that a VM keeps: an image, a class, a function, a layout, or a part of one.
///
/// A function points to its callees and a class to its functions, so counted pointers would never be freed. A link is a
/// plain pointer instead, which also fits into a slot.
#[repr(transparent)]
pub struct Linked<T>(NonNull<T>);

// SAFETY: it is a shared reference in all but lifetime.
unsafe impl<T: Sync> Send for Linked<T> {}
// SAFETY: it gives only shared access to its target.
unsafe impl<T: Sync> Sync for Linked<T> {}

impl<T> Linked<T> {
    /// For hot paths, which have a reference and no [`Kept`] at hand.
    ///
    /// # Safety
    /// `target` must be owned by a [`Keeper`], or be a part of something that is.
    #[inline(always)]
    pub(crate) unsafe fn to(target: &T) -> Self {
        Self(NonNull::from(target))
    }

    /// A link to a part of the target.
    #[inline(always)]
    pub(crate) fn part<U>(self, select: impl FnOnce(&T) -> &U) -> Linked<U> {
        Linked(NonNull::from(select(&self)))
    }

    /// Whether it is a link to this very thing.
    #[inline(always)]
    pub(crate) fn is(self, target: &T) -> bool {
        std::ptr::eq(self.0.as_ptr(), target)
    }

    /// A borrow that outlasts this copy of the link.
    ///
    /// # Safety
    /// The VM must keep the target during `'a`. It does for the whole of any call from the host.
    #[inline(always)]
    pub(crate) unsafe fn as_ref<'a>(self) -> &'a T {
        // SAFETY: the target is alive during `'a`, and nothing changes a part of an image.
        unsafe { self.0.as_ref() }
    }

    pub(crate) fn to_slot(self) -> Slot {
        self.0.as_ptr().expose_provenance() as Slot
    }

    /// # Safety
    /// The slot must be zero or come from [`to_slot`](Self::to_slot) of the same `T`.
    #[inline(always)]
    pub(crate) unsafe fn from_slot(slot: Slot) -> Option<Self> {
        NonNull::new(std::ptr::with_exposed_provenance_mut(slot as usize)).map(Self)
    }
}

impl<T> Clone for Linked<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Linked<T> {}

impl<T> PartialEq for Linked<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Deref for Linked<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: a keeper owns the target, and whoever has that free it promises that no link is used again.
        unsafe { self.0.as_ref() }
    }
}

/// A mutable borrow of something whose type belongs to a higher layer.
pub struct Opaque<'a> {
    address: NonNull<()>,
    /// The checked mode compares this with the type that is asked for.
    #[cfg(debug_assertions)]
    type_name: &'static str,
    borrow: PhantomData<&'a mut ()>,
}

impl<'a> Opaque<'a> {
    #[inline(always)]
    pub(crate) fn new<T>(target: &'a mut T) -> Self {
        Self {
            address: NonNull::from(target).cast(),
            #[cfg(debug_assertions)]
            type_name: std::any::type_name::<T>(),
            borrow: PhantomData,
        }
    }

    /// # Safety
    /// It must have been made from a `T`.
    #[inline(always)]
    pub(crate) unsafe fn get<T>(self) -> &'a mut T {
        #[cfg(debug_assertions)]
        assert_eq!(self.type_name, std::any::type_name::<T>());
        // SAFETY: the address is that of a `T`, which is borrowed exclusively for `'a`.
        unsafe { self.address.cast().as_mut() }
    }
}

/// A Rust struct that is a class of objects. Derive it with `UClass`.
///
/// # Safety
/// The struct must begin with its parent's, `DEPTH` be one more than its parent's, and
/// `IS_INTERFACE` be as it is registered.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a class",
    label = "derive `UClass` for it"
)]
pub unsafe trait NativeClass: Default + Send + 'static {
    #[doc(hidden)]
    const DEPTH: usize;
    /// The objects that implement an interface do not have its struct.
    #[doc(hidden)]
    const IS_INTERFACE: bool = false;
}

/// How to make and end a class's struct.
#[derive(Clone, Copy)]
pub struct NativeInstance {
    pub(crate) rust_type: TypeId,
    pub(crate) size: usize,
    pub(crate) align: usize,
    pub(crate) initialise: unsafe fn(*mut u8),
    pub(crate) drop: Option<unsafe fn(*mut u8)>,
}

impl NativeInstance {
    /// For a class whose struct is a `T`.
    pub const fn of<T: NativeClass>() -> Self {
        const {
            assert!(
                align_of::<T>() <= OBJECT_HEADER_BYTES,
                "a class may be aligned to at most 32 bytes"
            )
        };
        // SAFETY: the heap calls these with room for a `T`, once each, in this order.
        let [initialise, drop]: [unsafe fn(*mut u8); 2] = unsafe {
            [|at| at.cast::<T>().write(T::default()), |at| at.cast::<T>().drop_in_place()]
        };
        let drop = if std::mem::needs_drop::<T>() { Some(drop) } else { None };
        Self {
            rust_type: TypeId::of::<T>(),
            size: size_of::<T>(),
            align: align_of::<T>(),
            initialise,
            drop,
        }
    }
}

/// How a host value can be worked on where it lies.
pub enum HostForm {
    /// Only by converting all of it.
    Whole,
    /// It is a number or a bool.
    Scalar(HostScalar),
    /// It is a `String`.
    Text,
    /// It is a struct with a field at each of these offsets.
    Struct(Vec<(usize, &'static dyn HostAccess)>),
    /// The same, for a struct that also has fields which scripts do not have.
    PartialStruct(Vec<(usize, &'static dyn HostAccess)>),
    /// It is a `Vec`.
    List(&'static dyn GrowingList),
    /// It is an array, whose length cannot change.
    FixedList(&'static dyn HostList),
    /// It is a map or a set.
    Map(&'static dyn HostMap),
}

impl HostForm {
    pub(crate) fn list(&self) -> Option<&'static dyn HostList> {
        match *self {
            Self::List(list) => Some(list),
            Self::FixedList(list) => Some(list),
            _ => None,
        }
    }
}

/// A host type, erased. Every `at` must point to a valid value of that type, which nothing
/// else borrows. Each opaque `reader`, `key` and `element` must be a `Reader` of the matching
/// script type, each `writer` a `Writer`, and each `entry` a `HostEntry`.
pub trait HostAccess: Sync {
    /// The type's form.
    fn form(&self) -> HostForm;
    /// The type's size in bytes.
    fn size(&self) -> usize;
    /// Whether it is known to be `Copy`. A game's own struct may have a `Clone` that does more.
    fn is_copy(&self) -> bool;
    /// The function that checks whether the type can hold a value.
    fn value_check(&self) -> fn(&Value) -> Result<()>;
    /// Converts to script form.
    unsafe fn load(&self, at: *const u8, writer: Opaque<'_>) -> Result<()>;
    /// Converts from script form, and changes nothing if that fails.
    unsafe fn store(&self, at: *mut u8, reader: Opaque<'_>) -> Result<()>;
    /// An owned copy.
    unsafe fn value(&self, at: *const u8) -> Result<Value>;
    /// Whether it is sure to be zero in script form.
    unsafe fn is_empty(&self, at: *const u8) -> bool;
    /// Clones one value over another.
    unsafe fn copy(&self, from: *const u8, at: *mut u8);
    /// Visits the objects that it keeps alive.
    unsafe fn trace(&self, at: *const u8, visit: &mut dyn FnMut(Obj));
    /// The memory that it holds outside itself.
    unsafe fn owned_bytes(&self, at: *const u8) -> usize;
}

/// A `Vec` or an array, erased. As for [`HostAccess`], and every index must be in range.
pub trait HostList: Sync {
    /// The elements' type.
    fn element(&self) -> &'static dyn HostAccess;
    /// How many elements it has.
    unsafe fn length(&self, at: *const u8) -> usize;
    /// An element's address.
    unsafe fn element_at(&self, at: *mut u8, index: usize) -> *mut u8;
    /// In a list of `String`s or of `Name`s, the first that is equal to some text, and how many it has looked at. `None` for any other list.
    unsafe fn find_text(&self, _at: *const u8, _text: &str) -> Option<(Option<usize>, usize)> {
        None
    }
}

/// A `Vec`, erased.
pub trait GrowingList: HostList {
    /// Adds an element.
    unsafe fn push(&self, at: *mut u8, element: Opaque<'_>) -> Result<()>;
    /// Removes an element, and puts the last in its place.
    unsafe fn swap_remove(&self, at: *mut u8, index: usize);
}

/// A map or a set, erased. As for [`HostAccess`].
pub trait HostMap: Sync {
    /// The values' type; for a set, the elements'.
    fn value(&self) -> &'static dyn HostAccess;
    /// How many entries it has.
    unsafe fn length(&self, at: *const u8) -> usize;
    /// The address of a key's value; for a set, some address if it has the key.
    unsafe fn find(&self, at: *mut u8, key: Opaque<'_>) -> Result<Option<*mut u8>>;
    /// Adds or replaces an entry, and says whether it is new.
    unsafe fn insert(&self, at: *mut u8, entry: Opaque<'_>) -> Result<bool>;
    /// Removes an entry, and says whether there was one.
    unsafe fn remove(&self, at: *mut u8, key: Opaque<'_>) -> Result<bool>;
}

/// A Rust number or bool.
pub(crate) trait Scalar: Sized {
    /// `f64` for floats, and `i64` for the rest.
    type Wide;
    /// Fails if the value does not fit.
    fn from_wide(wide: Self::Wide) -> Result<Self>;
    /// Fails for an unsigned integer above `MaxInt`.
    fn to_wide(self) -> Result<Self::Wide>;
}

impl Scalar for bool {
    type Wide = i64;

    #[inline(always)]
    fn from_wide(wide: i64) -> Result<Self> {
        Ok(wide != 0)
    }

    #[inline(always)]
    fn to_wide(self) -> Result<i64> {
        Ok(self.into())
    }
}

macro_rules! integers {
    ($($ty:ident)*) => {$(
        impl Scalar for $ty {
            type Wide = i64;

            #[inline(always)]
            fn from_wide(wide: i64) -> Result<Self> {
                Self::try_from(wide).map_err(|_| does_not_fit(wide, stringify!($ty)))
            }

            #[inline(always)]
            fn to_wide(self) -> Result<i64> {
                i64::try_from(self).map_err(|_| does_not_fit(self, "int"))
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

macro_rules! floats {
    ($($ty:ident)*) => {$(
        impl Scalar for $ty {
            type Wide = f64;

            #[inline(always)]
            fn from_wide(wide: f64) -> Result<Self> {
                Ok(wide as Self)
            }

            #[inline(always)]
            fn to_wide(self) -> Result<f64> {
                Ok(self.into())
            }
        }
    )*};
}

floats!(f32 f64);

/// The two types that scalars have in script.
pub(crate) trait InSlot: Sized {
    fn from_slot(slot: Slot) -> Self;
    fn to_slot(self) -> Slot;
}

impl InSlot for i64 {
    #[inline(always)]
    fn from_slot(slot: Slot) -> Self {
        slot as Self
    }

    #[inline(always)]
    fn to_slot(self) -> Slot {
        self as Slot
    }
}

impl InSlot for f64 {
    #[inline(always)]
    fn from_slot(slot: Slot) -> Self {
        Self::from_bits(slot)
    }

    #[inline(always)]
    fn to_slot(self) -> Slot {
        self.to_bits()
    }
}

macro_rules! host_scalars {
    ($($variant:ident: $ty:ident,)*) => {
        /// A Rust scalar that is read and written in place.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum HostScalar {
            $(#[doc = concat!("`", stringify!($ty), "`.")] $variant,)*
        }

        impl HostScalar {
            /// # Safety
            /// `at` must point to a value of this type.
            #[inline(always)]
            pub(crate) unsafe fn load(self, at: *const u8) -> Result<Slot> {
                match self {
                    // SAFETY: `at` points to a value of this variant's type.
                    $(Self::$variant => unsafe { *at.cast::<$ty>() }.to_wide().map(InSlot::to_slot),)*
                }
            }

            /// Checks that the script's value fits.
            #[inline(always)]
            pub(crate) fn check(self, bits: Slot) -> Result<()> {
                match self {
                    $(Self::$variant => $ty::from_wide(InSlot::from_slot(bits)).map(drop),)*
                }
            }

            /// Stores the value if it fits.
            ///
            /// # Safety
            /// `at` must point to a value of this type that nothing borrows.
            #[inline(always)]
            pub(crate) unsafe fn store(self, at: *mut u8, bits: Slot) {
                match self {
                    $(Self::$variant => if let Ok(value) = $ty::from_wide(InSlot::from_slot(bits)) {
                        // SAFETY: `at` points to a value of this variant's type, which nothing
                        // borrows.
                        unsafe { *at.cast::<$ty>() = value }
                    })*
                }
            }
        }
    };
}

host_scalars! {
    Bool: bool, I8: i8, I16: i16, I32: i32, I64: i64, U8: u8, U16: u16, U32: u32, U64: u64,
    F32: f32, F64: f64,
}

/// A Rust field that is not a property.
#[derive(Clone)]
pub(crate) struct Unreflected {
    /// `Class.field`.
    pub(crate) name: Name,
    /// Bytes from the start of the struct, or once it is linked, from the object's header.
    pub(crate) offset: usize,
    pub(crate) size: usize,
    pub(crate) treatment: Treatment,
}

pub(crate) type Copied = Box<dyn Any + Send>;

pub(crate) type Store = unsafe fn(*const u8, Opaque<'_>);
pub(crate) type Revive = unsafe fn(*mut u8, Opaque<'_>) -> Result<()>;

/// What `#[ustate(…)]` says. Each function takes the field's address, which nothing may borrow.
#[derive(Clone, Copy)]
pub enum Treatment {
    /// Nothing.
    Undeclared,
    /// It stays as it is.
    Kept,
    /// Takes a clone, and puts a clone of that back.
    Cloned(unsafe fn(*const u8) -> Copied, unsafe fn(*mut u8, &dyn Any)),
    /// Writes it to an opaque `Encoder`, and reads it back from an opaque `Decoder`.
    Stored(Store, Revive),
}

impl Treatment {
    /// For a field of this type.
    pub fn cloned<T: Clone + Send + 'static>() -> Self {
        // SAFETY: whoever calls these promises that the address holds a `T`.
        unsafe {
            Self::Cloned(
                |at| Box::new((*at.cast::<T>()).clone()),
                |at, copy| {
                    if let Some(it) = copy.downcast_ref::<T>() {
                        (*at.cast::<T>()).clone_from(it);
                    }
                },
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_outlasts_its_kept_until_the_keeper_frees_it() {
        let witness = Arc::new(7);
        // SAFETY: the links below are not used once their targets are freed.
        let keeper = unsafe { Keeper::new() };
        let link = keeper.keep(witness.clone()).link();
        let part = keeper.keep(witness.clone());
        let whole = keeper.keep(part);
        assert_eq!((**link, Arc::strong_count(&witness)), (7, 3));

        // SAFETY: `link` is not used again.
        unsafe { keeper.free_unused() };
        assert_eq!((*whole.link().part(|part| &***part), Arc::strong_count(&witness)), (7, 2));

        drop(whole);
        // SAFETY: no link is left.
        unsafe { keeper.free_unused() };
        assert_eq!(Arc::strong_count(&witness), 1);
    }
}
