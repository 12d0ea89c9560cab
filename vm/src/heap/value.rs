//! Values in slots, together with their types.
//!
//! Slots carry no tags, so code that holds a bare pointer to some has to know what they are. [`ValueRef`]
//! and [`ValueMut`] carry the type along and check it at each use. With them, code that walks values of any
//! type, such as printing and saving, needs no `unsafe`. Equality by content is here too.
#![expect(unsafe_code, reason = "this is the VM's memory")]

use bpvm_model::error::Result;
use bpvm_model::registry::StructForm;
use bpvm_model::registry::{Field, Registry};
use bpvm_model::types::EnumId;
use bpvm_model::types::{Slot, SlotKind, Type};
use smallvec::{SmallVec, smallvec};

use super::array::ArrayPlace;
use super::cell::{CellRef, empty_cell, length_of};
use super::delegate::{DelegateRef, new_delegate};
use super::object::ObjectRef;
use super::table::{find_entry, insert_entry};
use super::text::{append_text, compare_text, new_text, text_of};
use super::{Heap, Mutator};
use crate::image::{CellKind, Function, Image, Linked, LinkedClass};

/// A value that can be read.
#[derive(Clone, Copy)]
pub(crate) struct ValueRef<'a> {
    slots: *const Slot,
    ty: &'a Type,
}

/// See [`ValueRef::unpack`].
pub(crate) enum Unpacked<'a> {
    Optional(Option<ValueRef<'a>>),
    /// The enum, the entry's number, and its fields as a struct.
    Entry(EnumId, i64, Option<ValueRef<'a>>),
    Other,
}

/// A key and, in a map, its value.
pub(crate) type TableEntry<'a> = (ValueRef<'a>, Option<ValueRef<'a>>);

impl<'a> ValueRef<'a> {
    /// # Safety
    /// The slots must hold a value of this type, or zeroes. Nothing may change or free it while this, or
    /// anything that it gives, is in use.
    #[inline(always)]
    pub unsafe fn new(slots: *const Slot, ty: &'a Type) -> Self {
        Self { slots, ty }
    }

    #[inline(always)]
    pub fn ty(self) -> &'a Type {
        self.ty
    }

    #[inline(always)]
    pub fn slots(self) -> *const Slot {
        self.slots
    }

    /// Its first slot, which is all of anything but a struct.
    #[inline(always)]
    pub fn bits(self) -> Slot {
        // SAFETY: each type fills at least one slot.
        unsafe { *self.slots }
    }

    #[inline(always)]
    pub fn text(self) -> &'a str {
        assert!(matches!(self.ty, Type::String | Type::Name));
        // SAFETY: the slot is text, which stays as it is.
        unsafe { text_of(self.bits()) }
    }

    pub fn object(self) -> Option<ObjectRef> {
        assert!(matches!(self.ty, Type::Object(_)));
        // SAFETY: the slot is a reference, which keeps its object alive.
        unsafe { ObjectRef::from_slot(self.bits()) }
    }

    pub fn class(self) -> Option<Linked<LinkedClass>> {
        assert!(matches!(self.ty, Type::Class(_)));
        // SAFETY: the slot is a class.
        unsafe { Linked::from_slot(self.bits()) }
    }

    /// The cell of text, a container or a delegate, unless the slot is zero.
    #[inline]
    pub fn cell(self) -> Option<CellRef> {
        assert!(self.ty.is_counted());
        // SAFETY: the slot is counted, and holds a count.
        unsafe { CellRef::from_slot(self.bits()) }
    }

    pub fn delegate(self) -> Option<DelegateRef> {
        self.cell().map(CellRef::as_delegate)
    }

    /// Whether it can be assigned to a value of this type: its own, or one that its delegate also has.
    pub fn fits(self, registry: &Registry, wanted: &Type) -> bool {
        self.ty == wanted
            || matches!(self.ty, Type::Delegate(_))
                && self.delegate().is_some_and(|it| it.is_of_type(registry, wanted))
    }

    /// The part that begins so many slots in: a field of a struct, or one of its slots. This can also
    /// give the whole value as another type that has the same slots.
    pub fn part<'b>(self, registry: &Registry, offset: usize, ty: &'b Type) -> ValueRef<'b>
    where
        'a: 'b,
    {
        assert!(registry.leaves(self.ty)[offset..].starts_with(registry.leaves(ty)));
        ValueRef { slots: self.slots.wrapping_add(offset), ty }
    }

    /// A struct's fields, in order.
    pub fn fields(self, registry: &'a Registry) -> impl Iterator<Item = (&'a Field, Self)> {
        let Type::Struct(id) = self.ty else { panic!("only a struct has fields") };
        let mut next = self.slots;
        registry[*id].fields.iter().map(move |field| {
            let value = Self { slots: next, ty: &field.ty };
            next = next.wrapping_add(registry.width(&field.ty));
            (field, value)
        })
    }

    /// What it is, once an optional or an enum with data has been looked into.
    pub fn unpack(self, registry: &'a Registry) -> Unpacked<'a> {
        let part = |field: usize, offset: usize| {
            let Type::Struct(id) = self.ty else { unreachable!("only a struct has a form") };
            self.part(registry, offset, &registry[*id].fields[field].ty)
        };
        match registry.form(self.ty) {
            Some(StructForm::Optional) => {
                Unpacked::Optional((self.bits() != 0).then(|| part(1, 1)))
            }
            Some(StructForm::Variants(id)) => {
                let number = self.bits() as i64;
                Unpacked::Entry(
                    id,
                    number,
                    registry.payload(id, number).map(|it| part(it.field, it.offset)),
                )
            }
            _ => Unpacked::Other,
        }
    }

    /// An array's elements, in order.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        let Type::Array(ty) = self.ty else { panic!("only an array has elements") };
        self.cell().into_iter().flat_map(move |cell| {
            (0..cell.length()).map(move |index| Self { slots: cell.lend_element(index), ty })
        })
    }

    /// What a map or a set has at each of its positions. A removed entry leaves `None` for a while.
    pub fn positions(self) -> impl Iterator<Item = Option<TableEntry<'a>>> {
        let (key, value) = key_and_value(self.ty);
        self.cell().map(CellRef::as_table).into_iter().flat_map(move |table| {
            (0..table.positions()).map(move |position| {
                let key = Self { slots: table.key_at(position), ty: key };
                let value = value.map(|ty| Self { slots: table.value_at(position), ty });
                table.has_entry_at(position).then_some((key, value))
            })
        })
    }

    /// Whether it has the same content as another value of its type.
    pub fn equals(
        self,
        mutator: &mut impl Mutator,
        registry: &Registry,
        other: Self,
    ) -> Result<bool> {
        assert!(self.ty == other.ty);
        let kinds: Kinds = registry.slot_kinds(self.ty).collect();
        // SAFETY: both are values of the type with these kinds.
        unsafe { values_equal(mutator, self.slots, other.slots, &kinds) }
    }

    /// Whether it has the very same slots as another value of its type.
    pub fn is_identical(self, registry: &Registry, other: Self) -> bool {
        assert!(self.ty == other.ty);
        // SAFETY: both fill so many slots.
        (0..registry.width(self.ty))
            .all(|slot| unsafe { *self.slots.add(slot) == *other.slots.add(slot) })
    }
}

type Kinds = SmallVec<[SlotKind; 16]>;

fn key_and_value(table: &Type) -> (&Type, Option<&Type>) {
    match table {
        Type::Map(entry) => (&entry.0, Some(&entry.1)),
        Type::Set(element) => (element, None),
        _ => panic!("only a map or a set has keys"),
    }
}

/// A value that owns its counts, and can be replaced. Each setter panics if it is for another type.
#[derive(Clone, Copy)]
pub(crate) struct ValueMut<'a> {
    slots: *mut Slot,
    ty: &'a Type,
}

impl<'a> ValueMut<'a> {
    /// # Safety
    /// The slots must hold a value of this type, or zeroes, and own its counts. They must stay where they
    /// are while this is in use. If they are in an object, that must have passed the write barrier.
    #[inline(always)]
    pub unsafe fn new(slots: *mut Slot, ty: &'a Type) -> Self {
        Self { slots, ty }
    }

    #[inline(always)]
    pub fn get(self) -> ValueRef<'a> {
        ValueRef { slots: self.slots, ty: self.ty }
    }

    #[inline(always)]
    pub fn ty(self) -> &'a Type {
        self.ty
    }

    #[inline(always)]
    pub fn slots(self) -> *mut Slot {
        self.slots
    }

    /// See [`ValueRef::part`].
    pub fn part<'b>(self, registry: &Registry, offset: usize, ty: &'b Type) -> ValueMut<'b>
    where
        'a: 'b,
    {
        ValueMut { slots: self.get().part(registry, offset, ty).slots.cast_mut(), ty }
    }

    /// Sets a bool, a number, an enum or a weak reference.
    pub fn set_bits(self, bits: Slot) {
        assert!(
            matches!(self.ty, Type::Int | Type::Float | Type::Enum(_) | Type::Weak(_))
                || *self.ty == Type::Bool && bits <= 1
        );
        // SAFETY: the slot is not counted, and these bits are a value of its type.
        unsafe { *self.slots = bits }
    }

    pub fn set_object(self, image: &Image, object: Option<ObjectRef>) {
        assert!(
            matches!(self.ty, Type::Object(wanted) if object.is_none_or(|it| it.class().is_a(image.class(*wanted))))
        );
        // SAFETY: the slot is a reference, and the object is of its class.
        unsafe { *self.slots = object.map_or(0, ObjectRef::to_slot) }
    }

    pub fn set_class(self, image: &Image, class: Option<Linked<LinkedClass>>) {
        assert!(
            matches!(self.ty, Type::Class(wanted) if class.is_none_or(|it| it.is_a(image.class(*wanted))))
        );
        // SAFETY: the slot is a class, and this one is a child of what it asks for.
        unsafe { *self.slots = class.map_or(0, Linked::to_slot) }
    }

    /// Releases what it holds, and leaves zeroes.
    pub fn clear(self, heap: &mut Heap, registry: &Registry) {
        // SAFETY: the slots are of these types, and own their counts.
        unsafe { heap.release_leaves(self.slots, registry.leaves(self.ty)) }
    }

    /// Copies a value of its own type, or a delegate that fits that.
    pub fn assign(self, heap: &mut Heap, registry: &Registry, value: ValueRef<'_>) {
        assert!(value.fits(registry, self.ty));
        let kinds: Kinds = registry.slot_kinds(self.ty).collect();
        // SAFETY: both are values of the type with these kinds, and these slots own their counts.
        unsafe { heap.assign(self.slots, value.slots, &kinds) }
    }

    /// Makes it a string or a name. Only a string can have `spare` room for more.
    pub fn set_text(self, mutator: &mut impl Mutator, text: &str, spare: usize) -> Result<()> {
        let layouts = &mutator.heap().layouts;
        let layout = match self.ty {
            Type::Name => layouts.name,
            Type::String => layouts.string,
            _ => panic!("it is not text"),
        };
        // SAFETY: the slot owns its count, and is given a cell of its type whose one count it takes over.
        unsafe {
            if spare == 0 || *self.ty == Type::Name {
                let cell = new_text(mutator, layout, text)?;
                mutator.heap_mut().replace(self.slots, cell);
                return Ok(());
            }
            let cell = empty_cell(mutator, layout, spare.saturating_add(text.len()))?;
            mutator.heap_mut().replace(self.slots, cell);
            append_text(mutator, self.slots, text)
        }
    }

    /// Makes it an empty container with exactly this much room.
    pub fn set_empty(
        self,
        mutator: &mut impl Mutator,
        registry: &Registry,
        capacity: usize,
    ) -> Result<()> {
        assert!(matches!(self.ty, Type::Array(_) | Type::Map(_) | Type::Set(_)));
        let layout = mutator.heap_mut().layouts.of(registry, self.ty);
        let cell = empty_cell(mutator, layout, capacity)?;
        // SAFETY: the slot owns its count, and takes over the one count of a cell of its type.
        unsafe { mutator.heap_mut().replace(self.slots, cell) };
        Ok(())
    }

    /// Its array, which must have a cell.
    fn array(self) -> ArrayPlace {
        let cell = self
            .get()
            .cell()
            .filter(|_| matches!(self.ty, Type::Array(_)))
            .expect("it is an array with a cell");
        // SAFETY: the slot holds an array with this layout, and owns its count.
        unsafe { ArrayPlace::new(self.slots, cell.layout()) }
    }

    /// Adds an element to an array that has a cell.
    pub fn push(self, mutator: &mut impl Mutator, element: &OwnedValue) -> Result<()> {
        assert!(matches!(self.ty, Type::Array(wanted) if **wanted == element.ty));
        // SAFETY: the element is of the array's type, and has counts of its own.
        unsafe { self.array().push(mutator, element.get().slots) }
    }

    /// Removes the elements that are `none` from an array of delegates.
    pub fn remove_none(self, mutator: &mut impl Mutator) -> Result<()> {
        if self.get().elements().all(|element| element.bits() != 0) {
            return Ok(());
        }
        // SAFETY: each element fills at least one slot.
        self.array().remove_where(mutator, |_, element| Ok(unsafe { *element } == 0)).map(drop)
    }

    /// Adds a key to a map or a set that has a cell. Gives `None` if it was there, and otherwise a map's
    /// zeroed value, which stays where it is until the map is next changed.
    pub fn insert_key(
        self,
        mutator: &mut impl Mutator,
        key: &OwnedValue,
    ) -> Result<Option<Option<Self>>> {
        let (key_type, value_type) = key_and_value(self.ty);
        assert!(*key_type == key.ty);
        let layout = self.get().cell().expect("the table has a cell").layout();
        // SAFETY: the slot holds a table with this layout and owns its count, and the key is of its type.
        let (slots, is_new) =
            unsafe { insert_entry(mutator, self.slots, layout, key.get().slots)? };
        Ok(is_new.then(|| value_type.map(|ty| Self { slots, ty })))
    }

    /// Makes it a new delegate with these leading inputs, which must be rooted.
    pub fn set_delegate(
        self,
        mutator: &mut impl Mutator,
        image: &Image,
        function: Linked<Function>,
        bound: &[OwnedValue],
    ) -> Result<()> {
        let registry = &image.registry;
        let fixed = bound.len().checked_sub(function.is_method().into());
        assert!(
            fixed
                .and_then(|fixed| function.definition.delegate_type(fixed))
                .is_some_and(|it| registry.is_assignable(&it, self.ty))
        );
        for (index, (value, wanted)) in bound.iter().zip(&function.input_types).enumerate() {
            match function.definition.owner.filter(|_| index == 0) {
                Some(owner) => assert!(
                    value.get().object().is_some_and(|it| it.class().is_a(image.class(owner)))
                ),
                None => assert!(registry.leaves(&value.ty) == registry.leaves(wanted)),
            }
        }
        // SAFETY: those are the function's leading inputs, and what is left of it fits the slot, which takes
        // over the delegate's one count.
        unsafe {
            let delegate = new_delegate(
                mutator,
                function,
                bound.iter().flat_map(|value| value.slots.iter().copied()),
            )?;
            mutator.heap_mut().replace(self.slots, delegate);
        }
        Ok(())
    }
}

/// A value outside any frame or object. It holds counts of its cells, but does not root its objects.
/// It has to be given back with [`release`](Self::release), or the cells leak.
pub(crate) struct OwnedValue {
    slots: SmallVec<[Slot; 4]>,
    kinds: Kinds,
    ty: Type,
}

impl OwnedValue {
    pub fn zeroed(registry: &Registry, ty: &Type) -> Self {
        let kinds: Kinds = registry.slot_kinds(ty).collect();
        Self { slots: smallvec![0; kinds.len()], kinds, ty: ty.clone() }
    }

    pub fn copy_of(heap: &mut Heap, registry: &Registry, value: ValueRef<'_>) -> Self {
        let mut copy = Self::zeroed(registry, value.ty);
        copy.get_mut().assign(heap, registry, value);
        copy
    }

    pub fn get(&self) -> ValueRef<'_> {
        ValueRef { slots: self.slots.as_ptr(), ty: &self.ty }
    }

    pub fn get_mut(&mut self) -> ValueMut<'_> {
        ValueMut { slots: self.slots.as_mut_ptr(), ty: &self.ty }
    }

    /// What has to be pinned to keep its objects alive, for no longer than the value is kept as it is.
    pub fn traced(&self) -> impl Iterator<Item = super::Traced> {
        let slots = self.slots.iter().zip(&self.kinds).filter(|(_, kind)| kind.is_traced());
        // SAFETY: each slot is of its kind, and the value holds a count of the counted ones.
        slots.map(|(slot, kind)| unsafe { super::Traced::new(*slot, *kind) })
    }

    pub fn release(mut self, heap: &mut Heap) {
        // SAFETY: the slots are of these kinds, and own their counts.
        unsafe { heap.clear(self.slots.as_mut_ptr(), &self.kinds) }
    }
}

/// Pairs of cells still to compare. A list, since delegates nest without limit.
type Pending = SmallVec<[(CellRef, CellRef); 8]>;

/// Compares what lies in the slots themselves, and leaves pairs of cells for later.
unsafe fn rows_match(
    left: *const Slot,
    right: *const Slot,
    kinds: &[SlotKind],
    pending: &mut Pending,
) -> bool {
    kinds.iter().enumerate().all(|(slot, kind)| {
        // SAFETY: the caller gives two rows with these kinds.
        unsafe {
            let left = *left.add(slot);
            let right = *right.add(slot);
            match kind {
                SlotKind::Float => f64::from_bits(left) == f64::from_bits(right),
                SlotKind::Bool | SlotKind::Bits | SlotKind::Object => left == right,
                SlotKind::Cell | SlotKind::TracedCell => {
                    match (CellRef::from_slot(left), CellRef::from_slot(right)) {
                        (Some(left), Some(right)) => pending.push((left, right)),
                        (None, None) => {}
                        // Zero equals an empty string or container, but no delegate.
                        (Some(cell), None) | (None, Some(cell)) => {
                            return cell.layout().kind != CellKind::Delegate
                                && length_of(left | right) == 0;
                        }
                    }
                    true
                }
            }
        }
    })
}

/// # Safety
/// Both must be values of one type, with these kinds.
pub(crate) unsafe fn values_equal(
    mutator: &mut impl Mutator,
    left: *const Slot,
    right: *const Slot,
    kinds: &[SlotKind],
) -> Result<bool> {
    let mut pending = Pending::new();
    // SAFETY: both have a slot for each kind. Cells in the same place of equal types have equal
    // types.
    unsafe {
        let mut is_equal = rows_match(left, right, kinds, &mut pending);
        while is_equal && let Some((left, right)) = pending.pop() {
            is_equal = cells_match(mutator, left, right, &mut pending)?;
        }
        Ok(is_equal)
    }
}

unsafe fn cells_match(
    mutator: &mut impl Mutator,
    left: CellRef,
    right: CellRef,
    pending: &mut Pending,
) -> Result<bool> {
    let layout = &*left.layout();
    let length = left.length();
    // SAFETY: the cells are of one type, and past these tests of one length, so their rows pair up.
    unsafe {
        if matches!(layout.kind, CellKind::String | CellKind::Name) {
            let (is_equal, steps) = compare_text(left.to_slot(), right.to_slot());
            return mutator.charge(steps).map(|()| is_equal);
        }
        if length != right.length() {
            return Ok(false);
        }
        mutator.charge(layout.steps(length))?;
        let mut pair =
            |at: usize, kinds| rows_match(left.element(at), right.element(at), kinds, pending);
        Ok(match layout.kind {
            CellKind::Delegate => {
                left.as_delegate().function() == right.as_delegate().function()
                    && pair(0, left.rows().1)
            }
            CellKind::Array if layout.stride == 1 => left.packed() == right.packed(),
            CellKind::Array => (0..length).all(|index| pair(index, &layout.slots)),
            _ => {
                let left = left.as_table();
                let right = right.as_table();
                for position in left.live_positions() {
                    let Some(found) = find_entry(mutator, right.to_slot(), left.key_at(position))?
                    else {
                        return Ok(false);
                    };
                    let ours = left.value_at(position);
                    let theirs = right.value_at(found);
                    if !rows_match(ours, theirs, layout.value(), pending) {
                        return Ok(false);
                    }
                }
                true
            }
        })
    }
}
