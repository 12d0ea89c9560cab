//! Rust fields that scripts use where they lie, and Rust's containers.
//!
//! A script reads and writes a property in the host's own struct, through an accessor with the
//! field's type erased. A container is indexed in place too, and is copied only when it is passed.
//!
//! Scripts see a `HashMap` or a `HashSet` in the order of its keys, since its own order would
//! differ from run to run.
#![expect(unsafe_code, reason = "the host's values are reached by their offsets")]

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;

use bpvm_model::error::{Result, guarded};
use bpvm_model::from_value::fixed_array;
use bpvm_model::handle::Obj;
use bpvm_model::name::{Name, begin_differently, same_name, same_short_bytes};
use bpvm_model::types::Slot;
use bpvm_model::value::Value;
use indexmap::{IndexMap, IndexSet};

use super::convert::{Footprint, Half, Sink, Source};
use super::reader::Reader;
use super::spec::TypeSpec;
use super::types::HostType;
use super::writer::Writer;
use super::{Crosses, Own};
use crate::exec::Machine;
use crate::image::GrowingList;
use crate::image::{HostAccess, HostForm, HostList, HostMap, OWNING_FIELD_BYTES, Opaque, Shape};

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
        // SAFETY: each part is a rooted value, which stays as it is for as long as the entry.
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
        !std::mem::needs_drop::<T>()
            && (is_handle || T::IS_ALWAYS_READ || matches!(T::form(), HostForm::Scalar(_)))
    }

    fn value_check(&self) -> fn(&Value) -> Result<()> {
        |value| guarded(|| T::from_value(value).map(drop))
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
        // SAFETY: `at` points to a `T` that nothing changes.
        unsafe { &*at.cast::<T>() }.to_value()
    }

    unsafe fn is_empty(&self, at: *const u8) -> bool {
        // SAFETY: `at` points to a `T` that nothing changes.
        unsafe { &*at.cast::<T>() }.is_nothing()
    }

    unsafe fn copy(&self, from: *const u8, at: *mut u8) {
        // SAFETY: both point to a `T`. They are two different values, and nothing borrows either.
        let (from, at) = unsafe { (&*from.cast::<T>(), &mut *at.cast::<T>()) };
        if !(from.is_nothing() && at.is_nothing()) {
            clone_over(from, at);
        }
    }

    unsafe fn trace(&self, at: *const u8, visit: &mut dyn FnMut(Obj)) {
        // SAFETY: `at` points to a `T` that nothing changes.
        unsafe { &*at.cast::<T>() }.trace(visit);
    }

    unsafe fn owned_bytes(&self, at: *const u8) -> usize {
        // SAFETY: `at` points to a `T` that nothing changes.
        unsafe { &*at.cast::<T>() }.owned_bytes()
    }
}

/// What an element counts as. The size of one that owns memory would depend on the width of a pointer.
fn counted_size<T: HostType>() -> usize {
    if std::mem::needs_drop::<T>() {
        T::FOOTPRINT.slots * OWNING_FIELD_BYTES
    } else {
        size_of::<T>()
    }
}

/// Counts one more element, and the spare room that comes with it.
fn check_growth<T>(reader: &mut Reader<'_>) -> Result<()> {
    reader.count_copy(
        2 * if std::mem::needs_drop::<T>() { OWNING_FIELD_BYTES } else { size_of::<T>() },
    )
}

/// The room for these values, and what they hold in turn. It goes by their number and not by a
/// capacity, which a restored container would not have again; removing keeps that in proportion.
fn bytes_of<'a, T: HostType>(values: impl ExactSizeIterator<Item = &'a T>) -> usize {
    let room = if values.len() == 0 { 0 } else { values.len().next_power_of_two() };
    let held = if std::mem::needs_drop::<T>() { values.map(T::owned_bytes).sum() } else { 0 };
    room * counted_size::<T>() + held
}

fn read<T: Crosses<M>, M>(reader: &mut Reader<'_>) -> Result<T> {
    T::Host::from_script(reader).map(T::from_host)
}

/// A key that the host's type cannot hold is in no map.
///
/// # Safety
/// `key` must be a reader.
unsafe fn key_if_it_fits<K: Crosses<M>, M>(key: Opaque<'_>) -> Result<Option<K>> {
    // SAFETY: it was made from a reader.
    match read::<K, M>(unsafe { key.get::<Reader<'_>>() }) {
        Ok(key) => Ok(Some(key)),
        Err(error) if error.is_limit() => Err(error),
        Err(_) => Ok(None),
    }
}

// SAFETY: the form is that of a `Vec<T>`.
unsafe impl<T: HostType> HostType for Vec<T> {
    type Wide = Slot;
    const FOOTPRINT: Footprint = Footprint::CELL;
    const AS_ARGUMENT: Footprint = Footprint::of_array(T::FOOTPRINT);

    #[inline(always)]
    fn fits(shape: &Shape) -> bool {
        matches!(shape, Shape::Array(element) | Shape::Set(element) if T::fits(element))
    }

    fn spec() -> TypeSpec {
        TypeSpec::Array(Box::new(T::spec()))
    }

    fn form() -> HostForm {
        list_form::<T, Own>()
    }

    fn is_nothing(&self) -> bool {
        self.is_empty()
    }

    fn write_zero(sink: &mut impl Sink) -> Result<()> {
        write_empty(sink)
    }

    #[inline]
    fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
        sink.slice(self)
    }

    #[inline]
    fn from_script(source: &mut impl Source) -> Result<Self> {
        source
            .rows(Self::with_capacity, |all, source| T::from_script(source).map(|it| all.push(it)))
    }

    fn to_value(&self) -> Result<Value> {
        self.iter().map(T::to_value).collect::<Result<_>>().map(Value::Array)
    }

    fn trace(&self, visit: &mut dyn FnMut(Obj)) {
        for element in self {
            element.trace(visit);
        }
    }

    fn owned_bytes(&self) -> usize {
        bytes_of(self.iter())
    }
}

fn write_empty(sink: &mut impl Sink) -> Result<()> {
    sink.elements(std::iter::empty::<()>(), |(), _| Ok(()))
}

pub(super) fn list_form<T: Crosses<M>, M: 'static>() -> HostForm {
    HostForm::List(&Crossing::<Vec<T>, M>(PhantomData))
}

/// The erased face of a container whose items cross in this way.
pub(super) struct Crossing<T, M>(pub PhantomData<fn() -> (T, M)>);

impl<T: Crosses<M>, M> HostList for Crossing<Vec<T>, M> {
    fn element(&self) -> &'static dyn HostAccess {
        access_of::<T::Host>()
    }

    unsafe fn length(&self, at: *const u8) -> usize {
        // SAFETY: `at` points to a `Vec<T>` that nothing changes.
        unsafe { &*at.cast::<Vec<T>>() }.len()
    }

    unsafe fn element_at(&self, at: *mut u8, index: usize) -> *mut u8 {
        // SAFETY: `at` points to a `Vec<T>` that nothing borrows, and the index is within it.
        unsafe { (*at.cast::<Vec<T>>()).as_mut_ptr().add(index).cast() }
    }

    unsafe fn find_text(&self, at: *const u8, text: &str) -> Option<(Option<usize>, usize)> {
        // SAFETY: `at` points to a `Vec<T>` that nothing changes.
        let list: &dyn Any = unsafe { &*at.cast::<Vec<T>>() };
        let (found, length) = if let Some(names) = list.downcast_ref::<Vec<Name>>() {
            let is_same = |name: &Name| {
                let [own, other] = [name.as_bytes(), text.as_bytes()];
                !begin_differently(own, other)
                    && (same_short_bytes(own, other) == Some(true) || same_name(name, text))
            };
            (names.iter().position(is_same), names.len())
        } else {
            let strings = list.downcast_ref::<Vec<String>>()?;
            (strings.iter().position(|string| string == text), strings.len())
        };
        Some((found, found.map_or(length, |index| index + 1)))
    }
}

impl<T: Crosses<M>, M> GrowingList for Crossing<Vec<T>, M> {
    unsafe fn push(&self, at: *mut u8, element: Opaque<'_>) -> Result<()> {
        // SAFETY: the element is a reader of a `T`, and `at` points to a `Vec<T>`. Reading may
        // collect, which is done before the vector is borrowed.
        unsafe {
            let reader = element.get::<Reader<'_>>();
            check_growth::<T>(reader)?;
            let element = read::<T, M>(reader)?;
            (*at.cast::<Vec<T>>()).push(element);
        }
        Ok(())
    }

    unsafe fn swap_remove(&self, at: *mut u8, index: usize) {
        // SAFETY: `at` points to a `Vec<T>` that nothing borrows.
        let list = unsafe { &mut *at.cast::<Vec<T>>() };
        list.swap_remove(index);
        list.trim();
    }
}

fn in_own_order<T, K>(
    items: impl ExactSizeIterator<Item = T>,
    _: fn(&T) -> &K,
) -> impl ExactSizeIterator<Item = T> {
    items
}

fn in_key_order<T, K: Ord>(
    items: impl Iterator<Item = T>,
    key: fn(&T) -> &K,
) -> impl ExactSizeIterator<Item = T> {
    let mut items: Vec<_> = items.collect();
    items.sort_unstable_by(|left, right| key(left).cmp(key(right)));
    items.into_iter()
}

/// Gives room back once a container has shrunk to a quarter of it.
trait Trim {
    fn trim(&mut self) -> &mut Self {
        self
    }
}

/// As `shrink_to`, but into a new block: shrunk in place, a list's remnant would strand the large
/// block behind it.
pub fn move_to_smaller_block<T>(list: &mut Vec<T>, capacity: usize) {
    let mut smaller = Vec::with_capacity(capacity);
    smaller.append(list);
    *list = smaller;
}

macro_rules! trim {
    ($([$($generics:tt)*] $ty:ty: $shrink:path;)*) => {$(
        impl<$($generics)*> Trim for $ty {
            fn trim(&mut self) -> &mut Self {
                if self.capacity() / 4 > self.len() + 4 {
                    let capacity = 2 * self.len();
                    $shrink(self, capacity);
                }
                self
            }
        }
    )*};
}

trim! {
    [T] Vec<T>: move_to_smaller_block;
    [K: Eq + Hash, V, S: BuildHasher] HashMap<K, V, S>: Self::shrink_to;
    [K: Eq + Hash, S: BuildHasher] HashSet<K, S>: Self::shrink_to;
    [K, V, S] IndexMap<K, V, S>: Self::shrink_to;
    [K, S] IndexSet<K, S>: Self::shrink_to;
}

impl<K, V> Trim for BTreeMap<K, V> {}
impl<K> Trim for BTreeSet<K> {}

macro_rules! maps_and_sets {
    ($($map:ident, $set:ident $(, $hasher:ident)?: [$($bound:tt)*], $ordered:ident, $remove:ident;)*) => {$(
        // SAFETY: the form is that of this map.
        unsafe impl<K: HostType + $($bound)*, V: HostType $(, $hasher: BuildHasher + Default + Clone + Send + 'static)?>
            HostType for $map<K, V $(, $hasher)?>
        {
            type Wide = Slot;
            const FOOTPRINT: Footprint = Footprint::CELL;

            fn fits(shape: &Shape) -> bool {
                matches!(shape, Shape::Map(entry) if K::fits(&entry.0) && V::fits(&entry.1))
            }

            fn spec() -> TypeSpec {
                TypeSpec::Map(Box::new((K::spec(), V::spec())))
            }

            fn form() -> HostForm {
                HostForm::Map(&Crossing::<Self, (Own, Own)>(PhantomData))
            }

            fn write_zero(sink: &mut impl Sink) -> Result<()> {
                sink.entries(std::iter::empty::<()>(), |(), _, _| Ok(()))
            }

            fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
                sink.entries($ordered(self.iter(), |entry| entry.0), |(key, value), half, sink| match half {
                    Half::Key => key.to_script(sink),
                    Half::Value => value.to_script(sink),
                })
            }

            fn from_script(source: &mut impl Source) -> Result<Self> {
                source.rows(|_| Self::default(), |all, source| {
                    all.insert(K::from_script(source)?, V::from_script(source)?);
                    Ok(())
                })
            }

            fn to_value(&self) -> Result<Value> {
                let entries = $ordered(self.iter(), |entry| entry.0);
                let entries = entries.map(|(key, value)| Ok((key.to_value()?, value.to_value()?)));
                entries.collect::<Result<_>>().map(Value::Map)
            }

            fn trace(&self, visit: &mut dyn FnMut(Obj)) {
                for key in self.keys() {
                    key.trace(visit);
                }
                for value in self.values() {
                    value.trace(visit);
                }
            }

            fn owned_bytes(&self) -> usize {
                bytes_of(self.keys()) + bytes_of(self.values())
            }
        }

        impl<K: Crosses<KeyWay> + $($bound)*, V: Crosses<ValueWay>, KeyWay, ValueWay $(, $hasher: BuildHasher)?> HostMap
            for Crossing<$map<K, V $(, $hasher)?>, (KeyWay, ValueWay)> {
            fn value(&self) -> &'static dyn HostAccess {
                access_of::<V::Host>()
            }

            unsafe fn length(&self, at: *const u8) -> usize {
                // SAFETY: `at` points to this map, which nothing borrows.
                unsafe { self.at(at.cast_mut()) }.len()
            }

            unsafe fn find(&self, at: *mut u8, key: Opaque<'_>) -> Result<Option<*mut u8>> {
                // SAFETY: the key is a reader, and `at` points to this container, which nothing borrows.
                let value = unsafe { key_if_it_fits::<K, KeyWay>(key)?.and_then(|key| self.at(at).get_mut(&key)) };
                Ok(value.map(|value| std::ptr::from_mut(value).cast()))
            }

            unsafe fn insert(&self, at: *mut u8, entry: Opaque<'_>) -> Result<bool> {
                // SAFETY: the entry has this map's key and value types, and `at` points to the map.
                // Reading may collect, which is done before the map is borrowed.
                unsafe {
                    let entry = entry.get::<HostEntry<'_>>();
                    check_growth::<(K, V)>(&mut entry.key())?;
                    let key = read::<K, KeyWay>(&mut entry.key())?;
                    let value = read::<V, ValueWay>(&mut entry.value())?;
                    Ok(self.at(at).insert(key, value).is_none())
                }
            }

            unsafe fn remove(&self, at: *mut u8, key: Opaque<'_>) -> Result<bool> {
                // SAFETY: the key is a reader, and `at` points to this container, which nothing borrows.
                Ok(unsafe { key_if_it_fits::<K, KeyWay>(key)?.is_some_and(|key| self.at(at).trim().$remove(&key).is_some()) })
            }
        }

        // SAFETY: the form is that of this set.
        unsafe impl<K: HostType + $($bound)* $(, $hasher: BuildHasher + Default + Clone + Send + 'static)?>
            HostType for $set<K $(, $hasher)?>
        {
            type Wide = Slot;
            const FOOTPRINT: Footprint = Footprint::CELL;

            fn fits(shape: &Shape) -> bool {
                matches!(shape, Shape::Set(element) if K::fits(element))
            }

            fn spec() -> TypeSpec {
                TypeSpec::Set(Box::new(K::spec()))
            }

            fn form() -> HostForm {
                HostForm::Map(&Crossing::<Self, Own>(PhantomData))
            }

            fn write_zero(sink: &mut impl Sink) -> Result<()> {
                write_empty(sink)
            }

            fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
                sink.elements($ordered(self.iter(), |key| *key), |key, sink| key.to_script(sink))
            }

            fn from_script(source: &mut impl Source) -> Result<Self> {
                source.rows(|_| Self::default(), |all, source| {
                    all.insert(K::from_script(source)?);
                    Ok(())
                })
            }

            fn to_value(&self) -> Result<Value> {
                $ordered(self.iter(), |key| *key).map(K::to_value).collect::<Result<_>>().map(Value::Set)
            }

            fn trace(&self, visit: &mut dyn FnMut(Obj)) {
                for key in self {
                    key.trace(visit);
                }
            }

            fn owned_bytes(&self) -> usize {
                bytes_of(self.iter())
            }
        }

        impl<K: Crosses<KeyWay> + $($bound)*, KeyWay $(, $hasher: BuildHasher)?> HostMap for Crossing<$set<K $(, $hasher)?>, KeyWay> {
            fn value(&self) -> &'static dyn HostAccess {
                access_of::<K::Host>()
            }

            unsafe fn length(&self, at: *const u8) -> usize {
                // SAFETY: `at` points to this set, which nothing borrows.
                unsafe { self.at(at.cast_mut()) }.len()
            }

            unsafe fn find(&self, at: *mut u8, key: Opaque<'_>) -> Result<Option<*mut u8>> {
                // SAFETY: the key is a reader, and `at` points to this container, which nothing borrows.
                Ok(unsafe { key_if_it_fits::<K, KeyWay>(key)?.filter(|key| self.at(at).contains(key)).map(|_| at) })
            }

            unsafe fn insert(&self, at: *mut u8, entry: Opaque<'_>) -> Result<bool> {
                // SAFETY: the entry has this set's element type, and `at` points to the set.
                // Reading may collect, which is done before the set is borrowed.
                unsafe {
                    let entry = entry.get::<HostEntry<'_>>();
                    check_growth::<K>(&mut entry.key())?;
                    let key = read::<K, KeyWay>(&mut entry.key())?;
                    Ok(self.at(at).insert(key))
                }
            }

            unsafe fn remove(&self, at: *mut u8, key: Opaque<'_>) -> Result<bool> {
                // SAFETY: the key is a reader, and `at` points to this container, which nothing borrows.
                Ok(unsafe { key_if_it_fits::<K, KeyWay>(key)?.is_some_and(|key| self.at(at).trim().$remove(&key)) })
            }
        }
    )*};
}

impl<T, M> Crossing<T, M> {
    /// # Safety
    /// `at` must point to a `T` that nothing else uses during `'a`.
    unsafe fn at<'a>(&self, at: *mut u8) -> &'a mut T {
        // SAFETY: `at` points to a `T` that nothing else uses during `'a`.
        unsafe { &mut *at.cast() }
    }
}

maps_and_sets! {
    BTreeMap, BTreeSet: [Ord], in_own_order, remove;
    HashMap, HashSet, S: [Ord + Hash], in_key_order, remove;
    IndexMap, IndexSet, S: [Eq + Hash], in_own_order, shift_remove;
}

// SAFETY: it is written and read as a `Vec<T>` is, and its form is that of a Rust array.
unsafe impl<T: HostType, const N: usize> HostType for [T; N] {
    type Wide = Slot;
    const FOOTPRINT: Footprint = Footprint::CELL;
    const AS_ARGUMENT: Footprint = Vec::<T>::AS_ARGUMENT;

    #[inline(always)]
    fn fits(shape: &Shape) -> bool {
        Vec::<T>::fits(shape)
    }

    fn spec() -> TypeSpec {
        Vec::<T>::spec()
    }

    fn form() -> HostForm {
        HostForm::FixedList(&Erased::<Self>(PhantomData))
    }

    #[inline]
    fn to_script(&self, sink: &mut impl Sink) -> Result<()> {
        sink.slice(self)
    }

    #[inline]
    fn from_script(source: &mut impl Source) -> Result<Self> {
        fixed_array(Vec::from_script(source)?)
    }

    fn write_zero(sink: &mut impl Sink) -> Result<()> {
        Vec::<T>::write_zero(sink)
    }

    fn to_value(&self) -> Result<Value> {
        self.iter().map(T::to_value).collect::<Result<_>>().map(Value::Array)
    }

    fn trace(&self, visit: &mut dyn FnMut(Obj)) {
        for element in self {
            element.trace(visit);
        }
    }

    fn owned_bytes(&self) -> usize {
        self.iter().map(T::owned_bytes).sum()
    }
}

impl<T: HostType, const N: usize> HostList for Erased<[T; N]> {
    fn element(&self) -> &'static dyn HostAccess {
        access_of::<T>()
    }

    unsafe fn length(&self, _: *const u8) -> usize {
        N
    }

    unsafe fn element_at(&self, at: *mut u8, index: usize) -> *mut u8 {
        at.cast::<T>().wrapping_add(index).cast()
    }
}
