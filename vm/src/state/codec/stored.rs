//! Rust values that a snapshot can write to a file, although scripts cannot see them.
//!
//! They have no schema: a field is its name and its bytes. So a change to such a type is a change
//! of the format.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use bpvm_model::error::Result;
use bpvm_model::handle::{Class, Obj, WeakObj};
use bpvm_model::name::Name;
use bpvm_model::registry::MAX_NESTING;
use bpvm_platform::with_stack;
use glam::{DQuat, DVec2, DVec3, IVec2, IVec3, Quat, Vec2, Vec3, Vec3A};
use indexmap::{IndexMap, IndexSet};

use super::decode::Decoder;
use super::encode::Encoder;
use super::policy::Fidelity;
use super::wire::{damaged, require};
use crate::exec::{Color, Latent, Outcome, Random, Task, Transform, WaitKey};

/// A Rust type for fields that are declared `#[ustate(stored)]`.
///
/// It is implemented for numbers, `bool`, `char`, text, `Duration`, `Option`, `Box`, tuples, arrays,
/// the standard and `indexmap` containers, glam's vectors, handles, [`Task`] and [`Latent`]. Derive
/// it for your own types; the trait's items are not part of the stable API.
#[diagnostic::on_unimplemented(
    message = "a snapshot cannot store the type `{Self}`",
    note = "derive `Stored` for it, or declare the field `#[ustate(cloned)]` or `#[ustate(kept)]`"
)]
pub trait Stored: Sized {
    /// Writes at least one byte.
    #[doc(hidden)]
    fn store(&self, encoder: &mut Encoder<'_>);
    #[doc(hidden)]
    fn revive(decoder: &mut Decoder<'_>) -> Result<Self>;

    /// The number that is all that `store` would write. Most fields of most objects have one, which
    /// saves a snapshot the general way.
    #[doc(hidden)]
    #[inline(always)]
    fn to_number(&self) -> Option<u64> {
        None
    }

    /// The value for which `to_number` gives this.
    #[doc(hidden)]
    #[inline(always)]
    fn from_number(_number: u64) -> Option<Self> {
        None
    }
}

impl Encoder<'_> {
    /// Whether this is for the state hash, which is never read back.
    #[inline]
    pub fn is_hashing(&self) -> bool {
        self.fidelity == Fidelity::Digest
    }

    /// Which of an enum's variants follows.
    #[inline(always)]
    pub fn variant(&mut self, index: usize) {
        self.output.count(index);
    }

    /// Writes a field that is declared `stored`. Its length comes first, so that a reader can pass
    /// over a field that it no longer has.
    #[inline(always)]
    pub(crate) fn field<T: Stored>(&mut self, value: &T) {
        let is_written = !self.is_hashing()
            && value.to_number().is_some_and(|number| self.output.short_field(number));
        if !is_written {
            self.any_field(value);
        }
    }

    #[inline(never)]
    fn any_field<T: Stored>(&mut self, value: &T) {
        if self.is_hashing() {
            return value.store(self);
        }
        let start = self.output.0.len();
        self.output.0.extend_from_slice(&[0; 4]);
        value.store(self);
        if let Some((length, field)) = self.output.0[start..].split_first_chunk_mut() {
            *length = (field.len() as u32).to_le_bytes();
        }
    }

    #[inline]
    fn in_order<'v, T: Stored + 'v>(&mut self, items: impl ExactSizeIterator<Item = &'v T>) {
        self.output.count(items.len());
        for item in items {
            item.store(self);
        }
    }
}

impl Decoder<'_> {
    /// Which of so many variants follows.
    #[inline(always)]
    pub fn variant(&mut self, count: usize) -> Result<usize> {
        if count <= 0x80 { self.input.tag(count) } else { self.input.index(count) }
    }

    /// Reads what [`Encoder::field`] has written.
    #[inline(always)]
    pub(crate) fn field<T: Stored>(&mut self, field: &mut T) -> Result<()> {
        if let Some((number, bytes)) = self.input.peek_short_field()
            && let Some(value) = T::from_number(number)
        {
            *field = value;
            return self.input.take(bytes).map(drop);
        }
        self.any_field(field)
    }

    #[inline(never)]
    fn any_field<T: Stored>(&mut self, field: &mut T) -> Result<()> {
        let length = self.input.field_length()?;
        let start = self.input.position();
        *field = T::revive(self)?;
        require(self.input.position() - start == length, "it has another length")
    }

    /// Only through a box or a container can a Rust type hold itself.
    #[inline(never)]
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        require(self.depth < MAX_NESTING, "a stored field is nested too deeply")?;
        self.depth += 1;
        let outcome = with_stack(|| read(self));
        self.depth -= 1;
        outcome
    }

    fn collect<T: Stored, All: FromIterator<T>>(&mut self) -> Result<All> {
        self.list().map(All::from_iter)
    }

    #[inline(always)]
    fn list<T: Stored>(&mut self) -> Result<Vec<T>> {
        if self.input.skip_zero() {
            return Ok(Vec::new());
        }
        self.nested(|decoder| {
            let count = decoder.input.count()?;
            // A file could ask for far more room than its items then take.
            let mut items = Vec::with_capacity(count.min((1 << 20) / size_of::<T>().max(1)));
            for _ in 0..count {
                items.push(T::revive(decoder)?);
            }
            Ok(items)
        })
    }
}

macro_rules! stored {
    ($([$($generics:tt)*] $ty:ty: |$this:ident, $encoder:ident| $store:expr, |$decoder:ident| $revive:expr
        $(, number: $to_number:expr, |$number:ident| $from_number:expr)?;)*) => {$(
        impl<$($generics)*> Stored for $ty {
            #[inline(always)]
            fn store(&self, $encoder: &mut Encoder<'_>) {
                let $this = self;
                $store
            }

            #[inline(always)]
            fn revive($decoder: &mut Decoder<'_>) -> Result<Self> {
                $revive
            }

            $(
                #[inline(always)]
                fn to_number(&self) -> Option<u64> {
                    let $this = self;
                    $to_number
                }

                #[inline(always)]
                fn from_number($number: u64) -> Option<Self> {
                    $from_number
                }
            )?
        }
    )*};
}

macro_rules! stored_alike {
    (unsigned: $($ty:ty)*) => {
        stored! { $([] $ty: |it, to| to.output.number(*it as u64), |from| from.input.narrow(),
            number: Some(*it as u64), |number| number.try_into().ok();)* }
    };
    (signed: $($ty:ty)*) => {
        stored! { $([] $ty: |it, to| to.output.int(*it as i64),
            |from| from.input.int()?.try_into().map_err(|_| damaged("a number is too large"));)* }
    };
    (glam: $($ty:ty)*) => {
        stored! { $([] $ty: |it, to| it.to_array().store(to), |from| Stored::revive(from).map(Self::from_array);)* }
    };
    (tuples: $(($($part:ident $index:tt)*))*) => {
        stored! { $([$($part: Stored),*] ($($part,)*): |it, to| { $(it.$index.store(to);)* },
            |from| Ok(($($part::revive(from)?,)*));)* }
    };
}

stored_alike!(unsigned: u8 u16 u32 u64 usize);
stored_alike!(signed: i8 i16 i32 i64 isize);
stored_alike!(glam: Vec2 Vec3 Vec3A Quat DVec2 DVec3 DQuat IVec2 IVec3);
stored_alike!(tuples: (A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3));

fn store_entry<K: Stored, V: Stored>(encoder: &mut Encoder<'_>, (key, value): (&K, &V)) {
    key.store(encoder);
    value.store(encoder);
}

stored! {
    [] bool: |it, to| to.output.flag(*it), |from| from.input.flag(),
        number: Some((*it).into()), |number| (number < 2).then_some(number == 1);
    [] char: |it, to| u32::from(*it).store(to),
        |from| char::from_u32(from.input.narrow()?).ok_or_else(|| damaged("a character is invalid"));
    [] f64: |it, to| to.float(it.to_bits()), |from| from.input.bits().map(f64::from_bits);
    [] f32: |it, to| f64::from(*it).store(to), |from| f64::revive(from).map(|it| it as f32);
    [] String: |it, to| to.output.text(it), |from| from.input.text().map(Self::from);
    [] Name: |it, to| to.output.text(it), |from| from.input.text().map(Self::from);
    [] Duration: |it, to| (it.as_secs(), it.subsec_nanos()).store(to),
        |from| Ok(Self::new(from.input.number()?, from.input.index(1_000_000_000)? as u32));
    [] Random: |it, to| to.output.bits(it.state()), |from| from.input.bits().map(Self::new);
    [] Color: |it, to| [it.r, it.g, it.b, it.a].store(to),
        |from| Stored::revive(from).map(|[r, g, b, a]: [f64; 4]| Self { r, g, b, a });
    [] Transform: |it, to| (it.location, it.rotation, it.scale).store(to),
        |from| Stored::revive(from).map(|(location, rotation, scale)| Self { location, rotation, scale });

    [T: Stored] Option<T>: |it, to| { to.output.flag(it.is_some()); if let Some(it) = it { it.store(to) } },
        |from| from.input.flag()?.then(|| T::revive(from)).transpose(),
        number: it.is_none().then_some(0), |number| (number == 0).then_some(None);
    [T: Stored] Box<T>: |it, to| T::store(it, to), |from| from.nested(T::revive).map(Box::new);
    [T: Stored, const N: usize] [T; N]: |it, to| to.in_order(it.iter()),
        |from| Vec::revive(from)?.try_into().map_err(|_| damaged("an array has another length"));
    [T: Stored] Box<[T]>: |it, to| to.in_order(it.iter()), |from| from.list().map(Vec::into_boxed_slice),
        number: it.is_empty().then_some(0), |number| (number == 0).then(Box::default);
    [T: Stored] Vec<T>: |it, to| to.in_order(it.iter()), |from| from.list(),
        number: it.is_empty().then_some(0), |number| (number == 0).then(Vec::new);
    [T: Stored] VecDeque<T>: |it, to| to.in_order(it.iter()), |from| from.collect();
    [T: Stored + Ord] BinaryHeap<T>: |it, to| to.in_order(it.iter()), |from| from.collect();
    [T: Stored + Ord] BTreeSet<T>: |it, to| to.unordered(it.len(), it.iter(), |to, it| it.store(to)), |from| from.collect();
    [K: Stored + Ord, V: Stored] BTreeMap<K, V>: |it, to| to.unordered(it.len(), it.iter(), store_entry), |from| from.collect();
    [T: Stored + Eq + Hash, S: BuildHasher + Default] HashSet<T, S>:
        |it, to| to.unordered(it.len(), it.iter(), |to, it| it.store(to)), |from| from.collect();
    [K: Stored + Eq + Hash, V: Stored, S: BuildHasher + Default] HashMap<K, V, S>:
        |it, to| to.unordered(it.len(), it.iter(), store_entry), |from| from.collect();
    [T: Stored + Eq + Hash, S: BuildHasher + Default] IndexSet<T, S>: |it, to| to.in_order(it.iter()), |from| from.collect();
    [K: Stored + Eq + Hash, V: Stored, S: BuildHasher + Default] IndexMap<K, V, S>:
        |it, to| {
            to.output.count(it.len());
            for entry in it {
                store_entry(to, entry);
            }
        },
        |from| from.collect();

    [T] Obj<T>: |it, to| to.weak(it.key), |from| from.handle().map(Self::from_key);
    [T] WeakObj<T>: |it, to| to.weak(it.key), |from| from.handle().map(Self::from_key);
    [T] Class<T>: |it, to| to.class(to.machine.image().registry.class_of_handle(*it).ok()),
        |from| from.class_handle().map(|class| Self::from_key(class.key));
    [] Task: |it, to| to.wait(it.id_in(Some(to.machine.id)).unwrap_or_default()),
        |from| from.wait().map(|id| Self::of(from.machine.id, id));
}

impl<T: Outcome> Stored for Latent<T> {
    #[inline]
    fn store(&self, encoder: &mut Encoder<'_>) {
        let WaitKey { vm, id } = self.key();
        encoder.wait(if vm == encoder.machine.id { id } else { Default::default() });
    }

    #[inline]
    fn revive(decoder: &mut Decoder<'_>) -> Result<Self> {
        let id = decoder.wait()?;
        let token = Self::from_key(WaitKey { vm: decoder.machine.id, id });
        require(
            token.has_right_result(decoder.machine),
            "a token is for a wait with another result",
        )
        .map(|()| token)
    }
}
