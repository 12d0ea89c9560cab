//! Types from other crates, which cannot implement [`HostType`] because of Rust's orphan rule.
//!
//! A game may implement `Foreign<Wrapper>` for one, since the wrapper is its own. The macros then ask
//! `<T as Crosses<_>>::Host` wherever they need a host type, and the Rust compiler infers the way: `T` itself, or a [`Via`]
//! with the same layout that converts it. So a foreign type is declared once, and spelled as it is everywhere else.

#![expect(unsafe_code, reason = "a foreign value is seen through a wrapper of the same layout")]

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash, Hasher};
use std::marker::PhantomData;

use bpvm_model::error::{Error, Result, error, guarded};
use bpvm_model::fault::FaultKind;
use bpvm_model::from_value::FromValue;
use bpvm_model::handle::Obj;
use bpvm_model::value::Value;
use indexmap::{IndexMap, IndexSet};

use super::convert::Wide;
use super::in_place::{Crossing, list_form};
use super::{Borrowed, Footprint, HostType, NativeResult, Outcome, Sink, Source, TypeSpec};
use crate::image::{HostForm, Shape};

/// The way of a type that is a host type itself.
pub struct Own;

/// The way of a type that is `Foreign<M>`.
pub struct Converted<M>(PhantomData<M>);

/// The way of a container or a `Result`, given that of what it holds.
pub struct Holding<M>(PhantomData<M>);

/// A type that is converted to a host type and back. `M` is the wrapper that says how.
///
/// # Safety
/// `form` must describe `Self`'s memory.
pub unsafe trait Foreign<M>: Clone + Send + 'static {
    /// What it is converted to.
    type Proxy: HostType;

    /// Converts it for a script.
    fn to_proxy(&self) -> Self::Proxy;

    /// Converts what a script has given.
    fn from_proxy(proxy: Self::Proxy) -> Result<Self>;

    /// How it can be worked on where it lies.
    fn form() -> HostForm {
        HostForm::Whole
    }
}

/// What the function that converts from scripts may give: a `T`, an `Option` of one, or a `Result`.
#[diagnostic::on_unimplemented(
    message = "`from` has to give a `{T}`, an `Option` of one, or a `Result`"
)]
pub trait Attempt<T> {
    /// `name` is the wrapper's.
    fn or_fault(self, name: &str) -> Result<T>;
}

impl<T> Attempt<T> for T {
    #[inline(always)]
    fn or_fault(self, _: &str) -> Result<T> {
        Ok(self)
    }
}

impl<T> Attempt<T> for Option<T> {
    #[inline(always)]
    fn or_fault(self, name: &str) -> Result<T> {
        #[cold]
        #[inline(never)]
        fn invalid(name: &str) -> Error {
            error!(FaultKind::OutOfRange, "the value is no valid `{name}`")
        }
        self.ok_or_else(|| invalid(name))
    }
}

impl<T, E: Into<Box<dyn std::error::Error>>> Attempt<T> for Result<T, E> {
    #[inline(always)]
    fn or_fault(self, name: &str) -> Result<T> {
        self.map_err(|cause| {
            let cause = Error::from_native(&*cause.into());
            error!(FaultKind::OutOfRange, "the value is no valid `{name}`: {}", cause.message())
        })
    }
}

/// Calls one of the two functions that convert.
#[inline(always)]
pub fn apply<T, Converted>(convert: impl FnOnce(T) -> Converted, value: T) -> Converted {
    convert(value)
}

/// A foreign value as a host type.
#[repr(transparent)]
pub struct Via<T, M>(T, PhantomData<fn() -> M>);

impl<T: Clone, M> Clone for Via<T, M> {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T: PartialEq, M> PartialEq for Via<T, M> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Eq, M> Eq for Via<T, M> {}

impl<T: Ord, M> PartialOrd for Via<T, M> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: Ord, M> Ord for Via<T, M> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<T: Hash, M> Hash for Via<T, M> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher);
    }
}

impl<T: Foreign<M>, M> Via<T, M> {
    #[inline(always)]
    fn of_proxy(proxy: T::Proxy) -> Result<Self> {
        T::from_proxy(proxy).map(|value| Self(value, PhantomData))
    }

    #[inline(always)]
    fn of_slice(values: &[T]) -> &[Self] {
        // SAFETY: `Via` is transparent.
        unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), values.len()) }
    }
}

impl<T: Foreign<M>, M> FromValue for Via<T, M> {
    fn from_value(value: &Value) -> Result<Self> {
        Self::of_proxy(value.to()?)
    }
}

// SAFETY: its slots are its proxy's, and its form is that of `T`, whose layout it has.
unsafe impl<T: Foreign<M>, M: 'static> HostType for Via<T, M> {
    type Wide = <T::Proxy as HostType>::Wide;
    const FOOTPRINT: Footprint = Footprint::converted::<T::Proxy>();
    const IS_NULLABLE: bool = T::Proxy::IS_NULLABLE;

    #[inline(always)]
    fn fits(shape: &Shape) -> bool {
        T::Proxy::fits(shape)
    }

    fn spec() -> TypeSpec {
        <T::Proxy as HostType>::spec()
    }

    fn form() -> HostForm {
        T::form()
    }

    #[inline(always)]
    fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
        self.0.to_proxy().to_script(sink)
    }

    #[inline(always)]
    fn from_script(source: &mut impl Source) -> Result<Self> {
        Self::of_proxy(T::Proxy::from_script(source)?)
    }

    #[inline(always)]
    fn from_script_or_none(source: &mut impl Source) -> Result<Option<Self>> {
        T::Proxy::from_script_or_none(source)?.map(Self::of_proxy).transpose()
    }

    #[inline(always)]
    fn write_zero(sink: &mut impl Sink) -> Result<()> {
        T::Proxy::write_zero(sink)
    }

    fn to_value(&self) -> Result<Value> {
        self.0.to_proxy().to_value()
    }

    // The collector calls these two, and cannot stop halfway. Handles are checked, so one that it misses only goes stale.
    fn trace(&self, visit: &mut dyn FnMut(Obj)) {
        if Self::FOOTPRINT.has_objects
            && let Ok(proxy) = guarded(|| Ok(self.0.to_proxy()))
        {
            proxy.trace(visit);
        }
    }

    fn owned_bytes(&self) -> usize {
        if !Self::FOOTPRINT.is_counted {
            return 0;
        }
        guarded(|| Ok(self.0.to_proxy().owned_bytes())).unwrap_or(0)
    }
}

/// A type that natives and properties can have: a host type, or a foreign one.
///
/// # Safety
/// `Host` must have the layout of `Self`, and the same valid values.
#[diagnostic::on_unimplemented(
    message = "scripts cannot use the type `{Self}`",
    label = "not a host type",
    note = "for a type of your own, derive `UStruct` or `UEnum`, and refer to objects with `Obj<T>`",
    note = "for a type from another crate, declare a wrapper once with `#[derive(UForeign)]`"
)]
pub unsafe trait Crosses<M>: Sized + 'static {
    /// The host type that it is seen as.
    type Host: HostType;

    /// It as that type.
    fn into_host(self) -> Self::Host;

    /// The way back.
    fn from_host(host: Self::Host) -> Self;

    /// A borrow of it as that type.
    #[inline(always)]
    fn as_host(&self) -> &Self::Host {
        // SAFETY: the two types have the same layout and the same values.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }

    /// The same, to be changed.
    #[inline(always)]
    fn as_host_mut(&mut self) -> &mut Self::Host {
        // SAFETY: the two types have the same layout and the same values.
        unsafe { &mut *std::ptr::from_mut(self).cast() }
    }
}

// SAFETY: it is the same type.
#[diagnostic::do_not_recommend]
unsafe impl<T: HostType> Crosses<Own> for T {
    type Host = T;

    #[inline(always)]
    fn into_host(self) -> T {
        self
    }

    #[inline(always)]
    fn from_host(host: T) -> T {
        host
    }
}

// SAFETY: `Via` is transparent.
#[diagnostic::do_not_recommend]
unsafe impl<T: Foreign<M>, M: 'static> Crosses<Converted<M>> for T {
    type Host = Via<T, M>;

    #[inline(always)]
    fn into_host(self) -> Via<T, M> {
        Via(self, PhantomData)
    }

    #[inline(always)]
    fn from_host(host: Via<T, M>) -> T {
        host.0
    }
}

/// The same for what a native takes by shared reference.
#[diagnostic::on_unimplemented(
    message = "scripts cannot pass a `&{Self}`",
    label = "not a host type",
    note = "mark the host's own data `#[context]`, and refer to objects with `Obj<T>`",
    note = "for a type from another crate, declare a wrapper once with `#[derive(UForeign)]`"
)]
pub trait CrossesBorrowed<M> {
    /// The type that it is seen as.
    type Host: Borrowed + ?Sized;

    /// It as that type.
    fn borrow_as_host(&self) -> &Self::Host;

    /// The way back.
    fn borrow_from_host(host: &Self::Host) -> &Self;
}

#[diagnostic::do_not_recommend]
impl<T: Borrowed + ?Sized> CrossesBorrowed<Own> for T {
    type Host = T;

    #[inline(always)]
    fn borrow_as_host(&self) -> &T {
        self
    }

    #[inline(always)]
    fn borrow_from_host(host: &T) -> &T {
        host
    }
}

#[diagnostic::do_not_recommend]
impl<T: Foreign<M>, M: 'static> CrossesBorrowed<Converted<M>> for T {
    type Host = Via<T, M>;

    #[inline(always)]
    fn borrow_as_host(&self) -> &Via<T, M> {
        Crosses::<Converted<M>>::as_host(self)
    }

    #[inline(always)]
    fn borrow_from_host(host: &Via<T, M>) -> &T {
        &host.0
    }
}

#[diagnostic::do_not_recommend]
impl<T: Foreign<M>, M: 'static> CrossesBorrowed<Holding<M>> for [T] {
    type Host = [Via<T, M>];

    #[inline(always)]
    fn borrow_as_host(&self) -> &[Via<T, M>] {
        Via::of_slice(self)
    }

    #[inline(always)]
    fn borrow_from_host(host: &[Via<T, M>]) -> &[T] {
        // SAFETY: `Via` is transparent.
        unsafe { std::slice::from_raw_parts(host.as_ptr().cast(), host.len()) }
    }
}

/// The same for what a native returns.
#[diagnostic::on_unimplemented(
    message = "a native function cannot return `{Self}` to a script",
    label = "not a host type",
    note = "return a host type, `&str`, `&[T]`, `()`, or a `Result` of one of these",
    note = "for a type from another crate, declare a wrapper once with `#[derive(UForeign)]`"
)]
pub trait CrossesReturned<M> {
    /// The type that it is seen as.
    type Host: NativeResult;

    /// It as that type.
    fn return_as_host(self) -> Self::Host;
}

macro_rules! returned {
    ($([$($generics:tt)*] $ty:ty, $way:ty => $host:ty, |$result:ident| $convert:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> CrossesReturned<$way> for $ty {
            type Host = $host;

            #[inline(always)]
            fn return_as_host(self) -> $host {
                let $result = self;
                $convert
            }
        }
    )*};
}

returned! {
    [T: NativeResult] T, Own => T, |result| result;
    [T: Foreign<M>, M: 'static] T, Converted<M> => Via<T, M>, |value| Via(value, PhantomData);
    ['a, T: Foreign<M>, M: 'static] &'a [T], Holding<M> => &'a [Via<T, M>], |values| Via::of_slice(values);
    [T: Foreign<M>, M: 'static, E: Into<Box<dyn std::error::Error>>]
        Result<T, E>, Holding<M> => Result<Via<T, M>, E>, |result| result.map(|value| Via(value, PhantomData));
}

/// Whether an argument of this type travels as a float.
pub const fn takes_float<T: Crosses<M>, M>() -> bool {
    <T::Host as HostType>::Wide::IS_FLOAT
}

/// The same for one that is borrowed.
pub const fn borrows_float<T: CrossesBorrowed<M> + ?Sized, M>() -> bool {
    <T::Host as Borrowed>::Wide::IS_FLOAT
}

/// The same for a result.
pub const fn returns_float<T: CrossesReturned<M>, M>() -> bool {
    <<T::Host as NativeResult>::Output as Outcome>::Returned::IS_FLOAT
}

fn copy_as_host<T: Crosses<M>, M>(value: &T) -> T::Host {
    value.as_host().clone()
}

// SAFETY: it is only ever converted whole.
unsafe impl<T: Foreign<M>, M: 'static> Foreign<Holding<M>> for Option<T> {
    type Proxy = Option<Via<T, M>>;

    #[inline(always)]
    fn to_proxy(&self) -> Self::Proxy {
        self.clone().map(|value| Via(value, PhantomData))
    }

    #[inline(always)]
    fn from_proxy(proxy: Self::Proxy) -> Result<Self> {
        Ok(proxy.map(|value| value.0))
    }
}

// SAFETY: it is only ever converted whole.
unsafe impl<T: Foreign<M>, M: 'static, const N: usize> Foreign<Holding<M>> for [T; N] {
    type Proxy = [Via<T, M>; N];

    fn to_proxy(&self) -> Self::Proxy {
        self.clone().map(|value| Via(value, PhantomData))
    }

    fn from_proxy(proxy: Self::Proxy) -> Result<Self> {
        Ok(proxy.map(|value| value.0))
    }
}

// SAFETY: the form is that of a `Vec<T>`.
unsafe impl<T: Foreign<M>, M: 'static> Foreign<Holding<M>> for Vec<T> {
    type Proxy = Vec<Via<T, M>>;

    fn to_proxy(&self) -> Self::Proxy {
        Via::of_slice(self).to_vec()
    }

    fn from_proxy(proxy: Self::Proxy) -> Result<Self> {
        Ok(proxy.into_iter().map(|value| value.0).collect())
    }

    fn form() -> HostForm {
        list_form::<T, Converted<M>>()
    }
}

/// A map is foreign if its keys are, or else if its values are.
macro_rules! foreign_map {
    ($map:ident $(, $hasher:ident)?: [$($generics:tt)*] $key_way:ty, $value_way:ty) => {
        // SAFETY: the form is that of this map.
        unsafe impl<$($generics)* $(, $hasher: BuildHasher + Default + Clone + Send + 'static)?>
            Foreign<($key_way, $value_way)> for $map<K, V $(, $hasher)?>
        {
            type Proxy = $map<<K as Crosses<$key_way>>::Host, <V as Crosses<$value_way>>::Host $(, $hasher)?>;

            fn to_proxy(&self) -> Self::Proxy {
                let copy = |(key, value)| (copy_as_host::<K, $key_way>(key), copy_as_host::<V, $value_way>(value));
                self.iter().map(copy).collect()
            }

            fn from_proxy(proxy: Self::Proxy) -> Result<Self> {
                let back = |(key, value)| {
                    (<K as Crosses<$key_way>>::from_host(key), <V as Crosses<$value_way>>::from_host(value))
                };
                Ok(proxy.into_iter().map(back).collect())
            }

            fn form() -> HostForm {
                HostForm::Map(&Crossing::<Self, ($key_way, $value_way)>(PhantomData))
            }
        }
    };
}

macro_rules! foreign_maps_and_sets {
    ($($map:ident, $set:ident $(, $hasher:ident)?: [$($bound:tt)*];)*) => {$(
        foreign_map!($map $(, $hasher)?:
            [K: Foreign<M> + $($bound)*, M: 'static, V: Crosses<N> + Clone + Send, N: 'static] Converted<M>, N);
        foreign_map!($map $(, $hasher)?: [K: HostType + $($bound)*, V: Foreign<N>, N: 'static] Own, Converted<N>);

        // SAFETY: the form is that of this set.
        unsafe impl<K: Foreign<M> + $($bound)*, M: 'static $(, $hasher: BuildHasher + Default + Clone + Send + 'static)?>
            Foreign<Holding<M>> for $set<K $(, $hasher)?>
        {
            type Proxy = $set<Via<K, M> $(, $hasher)?>;

            fn to_proxy(&self) -> Self::Proxy {
                self.iter().map(copy_as_host::<K, Converted<M>>).collect()
            }

            fn from_proxy(proxy: Self::Proxy) -> Result<Self> {
                Ok(proxy.into_iter().map(|key| key.0).collect())
            }

            fn form() -> HostForm {
                HostForm::Map(&Crossing::<Self, Converted<M>>(PhantomData))
            }
        }
    )*};
}

foreign_maps_and_sets! {
    BTreeMap, BTreeSet: [Ord];
    HashMap, HashSet, S: [Ord + Hash];
    IndexMap, IndexSet, S: [Eq + Hash];
}
