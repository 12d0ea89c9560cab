//! The two ends of a conversion between a Rust value and slots.
//!
//! A host type writes itself to a [`Sink`] and reads itself from a [`Source`], one slot after
//! another, in the order of its fields. Where each slot lies therefore follows from the Rust type,
//! and is settled when the game is compiled. That the script's type is the same is checked once:
//! when a native is registered, a handle is made, or a [`Shape`] is compared.

use bpvm_model::error::Result;
use bpvm_model::handle::{Class, Obj, VmId};
use bpvm_model::name::Name;
use bpvm_model::types::{Slot, SlotKind};
use bpvm_model::value::DelegateValue;

use super::types::HostType;
use crate::exec::abi::NATIVE_FAULTED;
use crate::heap::Lent;

/// Takes a value's slots in order. Each method fills one.
pub trait Sink: Sized {
    /// The VM that the slots are for.
    fn vm(&self) -> Option<VmId>;

    /// A `bool`, an `int`, a `float` or an enum.
    fn bits(&mut self, bits: Slot);
    /// A string or a name.
    fn text(&mut self, text: &str) -> Result<()>;
    /// A reference that keeps its object alive.
    fn object(&mut self, object: Option<Obj>) -> Result<()>;
    /// The same with no test for `none`, which the optimiser cannot leave out by itself.
    #[inline(always)]
    fn some_object(&mut self, object: Obj) -> Result<()> {
        self.object(Some(object))
    }
    /// A weak reference. To it, an object that is gone is `none`.
    fn weak(&mut self, object: Option<Obj>) -> Result<()>;
    /// A class.
    fn class(&mut self, class: Option<Class>) -> Result<()>;
    /// A delegate.
    fn delegate(&mut self, delegate: Option<&DelegateValue>) -> Result<()>;

    /// An array or a set.
    fn elements<T: Copy>(
        &mut self,
        items: impl ExactSizeIterator<Item = T>,
        write: impl FnMut(T, &mut Self) -> Result<()>,
    ) -> Result<()>;

    /// The same for elements that lie in a row.
    #[inline(always)]
    fn slice<T: HostType>(&mut self, items: &[T]) -> Result<()> {
        self.elements(items.iter(), |element, sink| element.to_script(sink))
    }

    /// A map. `write` is called twice for each entry.
    fn entries<T: Copy>(
        &mut self,
        entries: impl ExactSizeIterator<Item = T>,
        mut write: impl FnMut(T, Half, &mut Self) -> Result<()>,
    ) -> Result<()> {
        self.elements(entries, |entry, sink| {
            write(entry, Half::Key, sink)?;
            write(entry, Half::Value, sink)
        })
    }
}

/// A part of a map's entry.
#[derive(Clone, Copy)]

pub enum Half {
    Key,
    Value,
}

/// Gives a value's slots in order. Each method but `skip` and `count_copy` takes one.
pub trait Source: Sized {
    /// The VM that the slots are from.
    fn vm(&self) -> Option<VmId>;

    /// A `bool`, an `int`, a `float` or an enum.
    fn bits(&mut self) -> Slot;
    /// A string's or a name's text, to be copied.
    fn text(&mut self) -> Result<&str>;
    /// A reference that keeps its object alive.
    fn object(&mut self) -> Option<Obj>;
    /// A weak reference, whether or not its object is still there.
    fn weak(&mut self) -> Option<Obj>;
    /// A weak reference's object, if that is still there.
    fn strengthened(&mut self) -> Option<Obj>;
    /// A class.
    fn class(&mut self) -> Option<Class>;
    /// A delegate.
    fn delegate(&mut self) -> Result<Option<DelegateValue>>;

    /// A container. `new` is told how many rows it has, and `add` reads each: an element, or a key
    /// and then its value.
    fn rows<All>(
        &mut self,
        new: impl FnOnce(usize) -> All,
        add: impl FnMut(&mut All, &mut Self) -> Result<()>,
    ) -> Result<All>;

    /// Passes over the unused slots of an optional or an enum.
    fn skip(&mut self, footprint: Footprint);

    /// A name.
    fn name(&mut self) -> Result<Name> {
        self.text().map(Name::new)
    }

    /// Counts memory that the copy takes, besides what the other methods count.
    fn count_copy(&mut self, _bytes: usize) -> Result<()> {
        Ok(())
    }
}

/// What a Rust type, or a row of them, takes in slots.
#[derive(Clone, Copy)]
pub struct Footprint {
    /// How many it fills.
    pub slots: usize,
    /// How many of those are no bools, numbers or enums.
    pub parts: usize,
    /// Whether all are bools, numbers and enums, which need no VM.
    pub is_flat: bool,
    /// Whether any is text, a container or a delegate. Writing those allocates, and so may collect.
    pub is_counted: bool,
    /// Whether it may keep an object alive.
    pub has_objects: bool,
    /// Whether it is one struct.
    pub is_struct: bool,
    /// Whether it is one array that is known to have flat elements.
    pub is_flat_array: bool,
}

impl Footprint {
    /// No value.
    pub const NOTHING: Self = Self {
        slots: 0,
        parts: 0,

        is_flat: true,
        is_counted: false,
        has_objects: false,
        is_struct: false,
        is_flat_array: false,
    };
    /// A bool, a number or an enum.
    pub const SCALAR: Self = Self { slots: 1, ..Self::NOTHING };
    /// A class or a weak reference.
    pub const HANDLE: Self = Self { is_flat: false, parts: 1, ..Self::SCALAR };
    /// A reference.
    pub const OBJECT: Self = Self { has_objects: true, ..Self::HANDLE };
    /// A string or a name.
    pub const TEXT: Self = Self { is_counted: true, ..Self::HANDLE };
    /// A container or a delegate. Its contents are not asked, since a struct that holds itself has
    /// to compile in order to be refused with a clear error.
    pub const CELL: Self = Self { has_objects: true, ..Self::TEXT };

    /// An array of such elements as an argument of the host's, where they may be asked.
    pub const fn of_array(element: Self) -> Self {
        if element.is_flat { Self { is_flat_array: true, ..Self::TEXT } } else { Self::CELL }
    }

    /// The kind of kept cell that it may be lent in, as a by-value argument of the host's.
    #[inline(always)]
    pub(crate) const fn lent(self) -> Option<Lent> {
        if self.is_flat_array {
            Some(Lent::Array)
        } else if self.is_counted && !self.has_objects && !self.is_struct && self.slots == 1 {
            Some(Lent::Text)
        } else {
            None
        }
    }

    /// That of a type which is converted to a `T`, and need not lie in memory as that does.
    pub const fn converted<T: HostType>() -> Self {
        // An array packs bools into bytes, which the quick way with flat elements does only for `bool` itself.
        let is_bool = T::IS_LIKE_AN_ELEMENT && size_of::<T>() == 1;
        Self { is_flat: T::FOOTPRINT.is_flat && !is_bool, ..T::FOOTPRINT }
    }

    /// These values, one after another.
    pub const fn of_row(values: &[Self]) -> Self {
        let [first, rest @ ..] = values else { return Self::NOTHING };
        let mut row = Self { is_struct: false, is_flat_array: false, ..*first };
        let mut index = 0;
        while index < rest.len() {
            row.slots += rest[index].slots;
            row.parts += rest[index].parts;
            row.is_flat &= rest[index].is_flat;
            row.is_counted |= rest[index].is_counted;
            row.has_objects |= rest[index].has_objects;
            index += 1;
        }
        row
    }

    /// A struct with these fields. One with none still fills a slot.
    pub const fn of_struct(fields: &[Self]) -> Self {
        let row = if fields.is_empty() { Self::SCALAR } else { Self::of_row(fields) };
        Self { is_struct: true, ..row }
    }
}

/// How one slot travels in a register: a float as `f64`, and anything else as its bits.
pub trait Wide: Copy {
    /// What a native's direct entry gives after a fault. It is also a valid result, though a rare
    /// one, so whoever gets it has to look for the pending fault.
    const FAULTED: Self;
    /// Whether it is `f64`.
    const IS_FLOAT: bool = matches!(Self::FLAT_KIND, SlotKind::Float);

    /// The kind of a flat slot that travels so, unless it is a bool.
    const FLAT_KIND: SlotKind;

    /// The slot's value.
    fn from_slot(slot: Slot) -> Self;
    /// The value's slot.
    fn to_slot(self) -> Slot;
}

impl Wide for Slot {
    const FAULTED: Self = NATIVE_FAULTED as Self;
    const FLAT_KIND: SlotKind = SlotKind::Bits;

    #[inline(always)]
    fn from_slot(slot: Slot) -> Self {
        slot
    }

    #[inline(always)]
    fn to_slot(self) -> Slot {
        self
    }
}

impl Wide for f64 {
    const FAULTED: Self = Self::NAN;
    const FLAT_KIND: SlotKind = SlotKind::Float;

    #[inline(always)]
    fn from_slot(slot: Slot) -> Self {
        Self::from_bits(slot)
    }

    #[inline(always)]
    fn to_slot(self) -> Slot {
        self.to_bits()
    }
}

/// `f64` or a slot. A signature cannot infer how a foreign type crosses, but a constant in it can.
pub type WideIf<const IS_FLOAT: bool> = <Choice<IS_FLOAT> as Chooses>::Wide;

/// See [`WideIf`].
pub struct Choice<const IS_FLOAT: bool>;

/// See [`WideIf`].
pub trait Chooses {
    /// How the slot travels.
    type Wide: Wide;
}

impl Chooses for Choice<true> {
    type Wide = f64;
}

impl Chooses for Choice<false> {
    type Wide = Slot;
}

/// Goes between two names for the same one of those types.
#[inline(always)]
pub fn same_wide<From: Wide, To: Wide>(wide: From) -> To {
    To::from_slot(wide.to_slot())
}
