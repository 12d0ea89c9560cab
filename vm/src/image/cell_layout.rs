//! What a cell holds. With this a cell can be copied, freed, compared and traced without a type.
//!
//! Layouts are interned, and kept for as long as the VM, so a cell needs only a pointer to its own.

use bpvm_model::registry::Registry;
use bpvm_model::types::{SLOT_BYTES, SlotKind, Type};
use foldhash::{HashMap, HashSet};

use super::erased::{Keeper, Kept, Linked};

// The heap defines these three parts of a cell, and asserts that they fit. They have the same room with any width of pointer, so that the heap is counted alike.

/// What every cell begins with: its count, length, capacity, layout, hash and annex.
pub(crate) const CELL_HEADER_BYTES: usize = 40;
/// What follows the header in a delegate: its function, and two flags.
pub(crate) const DELEGATE_HEAD_BYTES: usize = 16;
/// What follows the header in a map or a set: its hash index, and how many positions are used.
pub(crate) const TABLE_HEAD_BYTES: usize = 40;

/// What follows the entries of a map or a set, for each that it has room for.
pub(crate) const INDEX_BYTES_PER_ENTRY: usize = 12;

/// The sorts of cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it")]
pub enum CellKind {
    String,
    Name,
    Array,
    /// A map or a set.
    Table,
    Delegate,
}

/// What lies where in the cells of one type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CellLayout {
    /// Its sort.
    pub kind: CellKind,
    /// An array's element; a table's hash, key and value; a delegate's function's inputs.
    pub slots: Box<[SlotKind]>,
    /// Bytes for each unit of the cell's length.
    pub stride: usize,
    /// Bytes from the cell to its first element.
    pub start: usize,
    /// How many of a table's slots are the key.
    pub key_slots: usize,
    pub(crate) has_counted: bool,
    pub(crate) is_traced: bool,
}

/// The steps that work on an element of so many bytes costs: one, or more for a very wide one.
#[inline(always)]
pub(crate) fn steps_per_element(bytes: usize) -> usize {
    const BYTES_PER_STEP: usize = 256;
    1 + bytes / BYTES_PER_STEP
}

impl CellLayout {
    fn new(kind: CellKind, slots: Box<[SlotKind]>, stride: usize, head: usize) -> Self {
        Self {
            kind,
            stride,
            start: CELL_HEADER_BYTES + head.next_multiple_of(SLOT_BYTES),
            key_slots: 0,
            has_counted: slots.iter().any(|kind| kind.is_counted()),
            is_traced: slots.iter().any(|kind| kind.is_traced()),
            slots,
        }
    }

    pub(crate) fn delegate(inputs: &[SlotKind]) -> Self {
        Self::new(CellKind::Delegate, inputs.into(), SLOT_BYTES, DELEGATE_HEAD_BYTES)
    }

    fn table(registry: &Registry, key: &Type, value: Option<&Type>) -> Self {
        let contents = [key].into_iter().chain(value).flat_map(|ty| registry.slot_kinds(ty));
        let slots: Box<[_]> = [SlotKind::Bits].into_iter().chain(contents).collect();
        let stride = slots.len() * SLOT_BYTES;
        let layout = Self::new(CellKind::Table, slots, stride, TABLE_HEAD_BYTES);
        Self { key_slots: registry.width(key), ..layout }
    }

    /// The bytes up to the end of its elements. Saturates, so that an absurd size fails the heap limit.
    #[inline]
    pub fn bytes(&self, capacity: usize) -> usize {
        capacity.saturating_mul(self.stride).saturating_add(self.start)
    }

    /// The bytes to allocate and to count against the heap limit, with a table's index.
    #[inline]
    pub fn cost(&self, capacity: usize) -> usize {
        let index = if self.kind == CellKind::Table { INDEX_BYTES_PER_ENTRY } else { 0 };
        self.bytes(capacity).saturating_add(capacity.saturating_mul(index))
    }

    /// The steps that work on so many elements costs.
    #[inline]
    pub fn steps(&self, elements: usize) -> usize {
        elements.saturating_mul(steps_per_element(self.stride))
    }

    /// The kinds of a table's key.
    pub fn key(&self) -> &[SlotKind] {
        &self.slots[1..=self.key_slots]
    }

    /// The kinds of a table's value.
    pub fn value(&self) -> &[SlotKind] {
        &self.slots[1 + self.key_slots..]
    }
}

/// Every layout that a VM has needed, kept for as long as it lives.
pub(crate) struct Layouts {
    pub string: Linked<CellLayout>,
    pub name: Linked<CellLayout>,
    by_type: HashMap<Type, Linked<CellLayout>>,
    /// Arrays of one-slot elements, by the elements' kind. They are common, and need no hashing.
    arrays: [Linked<CellLayout>; 6],
    /// Arrays of structs, by the struct's id, once they have been asked for.
    struct_arrays: Vec<Option<Linked<CellLayout>>>,
    all: HashSet<Kept<CellLayout>>,
    keeper: Keeper,
}

impl Layouts {
    pub fn new(keeper: Keeper) -> Self {
        let text = |kind| keeper.keep(CellLayout::new(kind, Box::default(), 1, 0));
        let string = text(CellKind::String);
        let name = text(CellKind::Name);
        let array = |kind| {
            let stride = if kind == SlotKind::Bool { 1 } else { SLOT_BYTES };
            keeper.keep(CellLayout::new(CellKind::Array, [kind].into(), stride, 0))
        };
        use SlotKind::{Bits, Bool, Cell, Float, Object, TracedCell};
        let arrays = [Bool, Bits, Float, Object, Cell, TracedCell].map(array);
        Self {
            string: string.link(),
            name: name.link(),
            arrays: arrays.each_ref().map(Kept::link),
            by_type: HashMap::default(),
            struct_arrays: Vec::new(),
            all: [string, name].into_iter().chain(arrays).collect(),
            keeper,
        }
    }

    /// The layout of a string, a name or a container.
    #[inline(always)]
    pub fn of(&mut self, registry: &Registry, ty: &Type) -> Linked<CellLayout> {
        let Type::Array(element) = ty else { return self.look_up(registry, ty) };
        let kind = match **element {
            Type::Bool => SlotKind::Bool,
            Type::Int | Type::Enum(_) | Type::Weak(_) | Type::Class(_) => SlotKind::Bits,
            Type::Float => SlotKind::Float,
            Type::Object(_) => SlotKind::Object,
            Type::String | Type::Name => SlotKind::Cell,
            Type::Delegate(_) => SlotKind::TracedCell,
            Type::Struct(id) if let Some(Some(layout)) = self.struct_arrays.get(id.index()) => {
                return *layout;
            }
            _ => return self.look_up(registry, ty),
        };
        self.array_of(kind)
    }

    /// The layout of an array whose elements are one slot of this kind, and no struct.
    #[inline(always)]
    pub fn array_of(&self, kind: SlotKind) -> Linked<CellLayout> {
        self.arrays[kind as usize]
    }

    fn look_up(&mut self, registry: &Registry, ty: &Type) -> Linked<CellLayout> {
        if let Some(layout) = self.by_type.get(ty) {
            return *layout;
        }
        let layout = match ty {
            Type::Array(element) => {
                let slots: Box<[_]> = registry.slot_kinds(element).collect();
                let stride = slots.len() * SLOT_BYTES;
                CellLayout::new(CellKind::Array, slots, stride, 0)
            }
            Type::Map(entry) => CellLayout::table(registry, &entry.0, Some(&entry.1)),
            Type::Set(element) => CellLayout::table(registry, element, None),
            Type::Name => return self.name,
            _ => return self.string,
        };
        let kept = self.all.get(&layout).cloned().unwrap_or_else(|| self.keeper.keep(layout));
        let layout = kept.link();
        self.all.insert(kept);
        self.by_type.insert(ty.clone(), layout);
        if let Type::Array(element) = ty
            && let Type::Struct(id) = **element
        {
            self.struct_arrays.resize(self.struct_arrays.len().max(id.index() + 1), None);
            self.struct_arrays[id.index()] = Some(layout);
        }
        layout
    }

    /// After a failed load, whose type ids will be given out again.
    pub fn forget_types(&mut self) {
        self.by_type.clear();
        self.struct_arrays.clear();
    }
}
