//! Values in slots, outside any VM.
//!
//! A parameter buffer is filled with no VM at hand, and may move to another thread, so it can hold
//! no cell and no pointer to an object. Bools, numbers and enums lie in its slots just as the VM
//! wants them. Each other slot is left empty, and has a [`Part`] that holds the host's form of its
//! value. Writing over a value uses its parts' memory again.

use bpvm_model::error::{Result, guarded};
use bpvm_model::handle::{Class, Obj, VmId};
use bpvm_model::registry::Registry;
use bpvm_model::types::{Slot, Type};
use bpvm_model::value::DelegateValue;
use bpvm_platform::with_stack;

use super::Footprint;
use super::convert::{Half, Sink, Source};
use super::types::HostType;
use crate::image::{Packed, Part, Position};

impl Packed {
    pub fn new(vm: Option<VmId>) -> Self {
        Self { vm, ..Self::default() }
    }

    /// A sink that only tells whether a value could be written here.
    #[inline(always)]
    pub fn trial(&self) -> FlatSink<'static> {
        FlatSink { slots: [].iter_mut(), vm: self.vm }
    }

    #[inline(always)]
    pub fn packer(&mut self, next: Position) -> Packer<'_> {
        Packer { packed: self, next }
    }

    #[inline(always)]
    pub fn unpacker(&self, next: Position) -> Unpacker<'_> {
        Unpacker { packed: self, next }
    }
}

/// Writes over what is there, and adds what is not.
pub(crate) struct Packer<'a> {
    packed: &'a mut Packed,
    pub next: Position,
}

impl Packer<'_> {
    #[inline(always)]
    fn part(&mut self) -> &mut Part {
        let index = self.next.part;
        self.next = Position { slot: self.next.slot + 1, part: index + 1 };
        if index >= self.packed.parts.len() {
            return add_part(&mut self.packed.parts, index);
        }
        &mut self.packed.parts[index]
    }

    /// `fill` writes a container's rows, and says how many they are.
    #[inline(always)]
    fn rows(&mut self, fill: impl FnOnce(&mut Self) -> Result<usize>) -> Result<()> {
        // `fill` takes a packer of this same type. So the rows change places with all that is packed so far,
        // and back afterwards, whatever happens.
        let (length, rows) = self.rows_part();
        *length = 0;
        let rows = std::mem::take(rows);
        let outer = std::mem::replace(self.packed, rows);
        let next = std::mem::take(&mut self.next);
        let filled = guarded(|| fill(self));
        let rows = std::mem::replace(self.packed, outer);
        self.next = next;
        self.packed.parts[next.part - 1] = Part::Rows(*filled.as_ref().unwrap_or(&0), rows);
        filled.map(drop)
    }

    /// Takes the next part, as a container's.
    #[inline(always)]
    fn rows_part(&mut self) -> (&mut usize, &mut Packed) {
        let vm = self.packed.vm;
        let part = self.part();
        if !matches!(part, Part::Rows(..)) {
            *part = Part::Rows(0, Packed::new(vm));
        }
        let Part::Rows(length, rows) = part else { unreachable!("the part has just been made so") };
        (length, rows)
    }

    /// Copies a value of the type with these leaves.
    #[inline(always)]
    pub fn copy<S: Source>(
        &mut self,
        registry: &Registry,
        leaves: &[Type],
        source: &mut S,
    ) -> Result<()> {
        for leaf in leaves {
            match leaf {
                Type::Array(element) | Type::Set(element) => {
                    self.copy_rows(registry, element, None, source)?
                }
                Type::Map(entry) => self.copy_rows(registry, &entry.0, Some(&entry.1), source)?,
                _ => copy_leaf(leaf, source, self)?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn copy_rows<S: Source>(
        &mut self,
        registry: &Registry,
        first: &Type,
        second: Option<&Type>,
        source: &mut S,
    ) -> Result<()> {
        let copy_rows = |packer: &mut Self| {
            source.rows(std::convert::identity, |_, source| {
                source.count_copy(size_of::<Slot>())?;
                packer.copy(registry, registry.leaves(first), source)?;
                packer.copy(registry, second.map_or(&[], |ty| registry.leaves(ty)), source)
            })
        };
        with_stack(|| self.rows(copy_rows))
    }
}

#[cold]
fn add_part(parts: &mut Vec<Part>, index: usize) -> &mut Part {
    parts.resize(index + 1, Part::Object(None));
    &mut parts[index]
}

/// The slots that are passed over are those of parts, and have to be zero.
#[cold]
fn add_slot(slots: &mut Vec<Slot>, index: usize, bits: Slot) {
    slots.resize(index, 0);
    slots.push(bits);
}

/// Copies anything but a container.
#[inline(always)]
fn copy_leaf(leaf: &Type, source: &mut impl Source, sink: &mut impl Sink) -> Result<()> {
    match leaf {
        Type::String | Type::Name => sink.text(source.text()?),
        Type::Object(_) => sink.object(source.object()),
        Type::Weak(_) => sink.weak(source.strengthened()),
        Type::Class(_) => sink.class(source.class()),
        Type::Delegate(_) => sink.delegate(source.delegate()?.as_ref()),
        _ => {
            sink.bits(source.bits());
            Ok(())
        }
    }
}

impl Sink for Packer<'_> {
    #[inline(always)]
    fn vm(&self) -> Option<VmId> {
        self.packed.vm
    }

    #[inline(always)]
    fn bits(&mut self, bits: Slot) {
        match self.packed.slots.get_mut(self.next.slot) {
            Some(slot) => *slot = bits,
            None => add_slot(&mut self.packed.slots, self.next.slot, bits),
        }
        self.next.slot += 1;
    }

    #[inline]
    fn text(&mut self, text: &str) -> Result<()> {
        match self.part() {
            Part::Text(held) => {
                held.clear();
                held.push_str(text);
            }
            other => *other = Part::Text(text.to_owned()),
        }
        Ok(())
    }

    #[inline(always)]
    fn object(&mut self, object: Option<Obj>) -> Result<()> {
        match self.part() {
            Part::Object(held) => *held = object,
            other => *other = Part::Object(object),
        }
        Ok(())
    }

    #[inline(always)]
    fn weak(&mut self, object: Option<Obj>) -> Result<()> {
        self.object(object)
    }

    fn class(&mut self, class: Option<Class>) -> Result<()> {
        *self.part() = Part::Class(class);
        Ok(())
    }

    fn delegate(&mut self, delegate: Option<&DelegateValue>) -> Result<()> {
        match (self.part(), delegate) {
            (Part::Delegate(Some(held)), Some(delegate)) => held.copy_from(delegate),
            (other, _) => *other = Part::Delegate(delegate.cloned().map(Box::new)),
        }
        Ok(())
    }

    #[inline]
    fn elements<T: Copy>(
        &mut self,
        items: impl ExactSizeIterator<Item = T>,
        mut write: impl FnMut(T, &mut Self) -> Result<()>,
    ) -> Result<()> {
        self.rows(|packer| {
            let length = items.len();
            for item in items {
                write(item, packer)?;
            }
            Ok(length)
        })
    }

    #[inline(always)]
    fn slice<T: HostType>(&mut self, items: &[T]) -> Result<()> {
        if !T::FOOTPRINT.is_flat {
            return self.elements(items.iter(), |element, sink| element.to_script(sink));
        }
        let (length, Packed { slots, vm, .. }) = self.rows_part();
        *length = 0;
        let needed = items.len() * T::FOOTPRINT.slots;
        if slots.len() < needed {
            std::hint::cold_path();
            slots.resize(needed, 0);
        }
        for (item, row) in items.iter().zip(slots[..needed].chunks_exact_mut(T::FOOTPRINT.slots)) {
            item.to_script(&mut FlatSink { slots: row.iter_mut(), vm: *vm })?;
        }
        *length = items.len();
        Ok(())
    }
}

/// Reads what a [`Packer`] has written. Asked for another type, it gives zeroes and `none`.
pub(crate) struct Unpacker<'a> {
    packed: &'a Packed,
    pub next: Position,
}

impl<'a> Unpacker<'a> {
    #[inline(always)]
    fn part(&mut self) -> Option<&'a Part> {
        let index = self.next.part;
        self.next = Position { slot: self.next.slot + 1, part: index + 1 };
        self.packed.parts.get(index)
    }

    /// How many rows the next container has, and a reader of them.
    #[inline(always)]
    fn open_rows(&mut self) -> (usize, Self) {
        match self.part() {
            Some(Part::Rows(length, rows)) => (*length, rows.unpacker(Position::default())),
            _ => (0, self.packed.unpacker(self.next)),
        }
    }

    /// Copies a value of the type with these leaves.
    #[inline(always)]
    pub fn copy<S: Sink>(
        &mut self,
        registry: &Registry,
        leaves: &[Type],
        sink: &mut S,
    ) -> Result<()> {
        for leaf in leaves {
            match leaf {
                Type::Array(_) | Type::Set(_) | Type::Map(_) => {
                    self.copy_rows(registry, leaf, sink)?
                }
                // Unlike `Source::delegate`, this makes no copy.
                Type::Delegate(_) => match self.part() {
                    Some(Part::Delegate(delegate)) => sink.delegate(delegate.as_deref())?,
                    _ => sink.delegate(None)?,
                },
                _ => copy_leaf(leaf, self, sink)?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn copy_rows<S: Sink>(&mut self, registry: &Registry, ty: &Type, sink: &mut S) -> Result<()> {
        let (length, mut rows) = self.open_rows();
        match ty {
            Type::Array(element) | Type::Set(element) => {
                let leaves = registry.leaves(element);
                if let [leaf] = leaves
                    && leaf.is_scalar()
                {
                    return sink.elements(rows.packed.slots.iter().take(length), |bits, sink| {
                        sink.bits(*bits);
                        Ok(())
                    });
                }
                let copy = |_, sink: &mut S| rows.copy(registry, leaves, sink);
                with_stack(|| sink.elements(0..length, copy))
            }
            Type::Map(entry) => {
                let copy = |_, half, sink: &mut S| match half {
                    Half::Key => rows.copy(registry, registry.leaves(&entry.0), sink),
                    Half::Value => rows.copy(registry, registry.leaves(&entry.1), sink),
                };
                with_stack(|| sink.entries(0..length, copy))
            }
            _ => unreachable!("only containers have rows"),
        }
    }
}

impl Source for Unpacker<'_> {
    #[inline(always)]
    fn vm(&self) -> Option<VmId> {
        self.packed.vm
    }

    #[inline(always)]
    fn bits(&mut self) -> Slot {
        self.next.slot += 1;
        self.packed.slots.get(self.next.slot - 1).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn skip(&mut self, Footprint { slots, parts, .. }: Footprint) {
        self.next = Position { slot: self.next.slot + slots, part: self.next.part + parts };
    }

    #[inline(always)]
    fn text(&mut self) -> Result<&str> {
        Ok(if let Some(Part::Text(text)) = self.part() { text } else { "" })
    }

    #[inline(always)]
    fn object(&mut self) -> Option<Obj> {
        if let Some(Part::Object(object)) = self.part() { *object } else { None }
    }

    fn weak(&mut self) -> Option<Obj> {
        self.object()
    }

    fn strengthened(&mut self) -> Option<Obj> {
        self.object()
    }

    fn class(&mut self) -> Option<Class> {
        if let Some(Part::Class(class)) = self.part() { *class } else { None }
    }

    fn delegate(&mut self) -> Result<Option<DelegateValue>> {
        Ok(if let Some(Part::Delegate(held)) = self.part() {
            held.as_deref().cloned()
        } else {
            None
        })
    }

    fn rows<All>(
        &mut self,
        new: impl FnOnce(usize) -> All,
        mut add: impl FnMut(&mut All, &mut Self) -> Result<()>,
    ) -> Result<All> {
        let (length, mut rows) = self.open_rows();
        let mut all = new(length);
        for _ in 0..length {
            add(&mut all, &mut rows)?;
        }
        Ok(all)
    }
}

/// Keeps only bools, numbers and enums, and only as many as it has slots for. With none, it tells
/// whether a value could be written, before anything is changed.
pub(crate) struct FlatSink<'a> {
    pub slots: std::slice::IterMut<'a, Slot>,
    pub vm: Option<VmId>,
}

impl Sink for FlatSink<'_> {
    #[inline(always)]
    fn vm(&self) -> Option<VmId> {
        self.vm
    }

    #[inline(always)]
    fn bits(&mut self, bits: Slot) {
        if let Some(slot) = self.slots.next() {
            *slot = bits;
        }
    }

    #[inline(always)]
    fn text(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn object(&mut self, _: Option<Obj>) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn weak(&mut self, _: Option<Obj>) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn class(&mut self, _: Option<Class>) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn delegate(&mut self, _: Option<&DelegateValue>) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn elements<T: Copy>(
        &mut self,
        items: impl ExactSizeIterator<Item = T>,
        mut write: impl FnMut(T, &mut Self) -> Result<()>,
    ) -> Result<()> {
        for item in items {
            write(item, self)?;
        }
        Ok(())
    }
}
