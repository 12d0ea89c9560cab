//! Writing a value into the VM's slots.
//!
//! Writing is where the host's handles become pointers, so each is checked here for staleness and
//! for its class. Writing text or a container may collect, so the objects written so far are
//! pinned.
#![expect(unsafe_code, reason = "a checked signature stands in for tags on the slots")]

use std::any::{Any, TypeId};

use bpvm_model::error::{Error, ErrorKind, Result, error, guarded};
use bpvm_model::fault::FaultKind;
use bpvm_model::handle::{Class, Obj, ObjectKey, VmId};
use bpvm_model::types::{ClassId, SLOT_BYTES, Slot, SlotKind, Type};
use bpvm_model::value::{DelegateValue, Value};
use smallvec::{SmallVec, smallvec};

use super::convert::{Half, Sink, Wide};
use super::dynamic::write_value;
use super::reader::ShapedType;
use super::types::HostType;
use crate::exec::Machine;
use crate::heap::{
    CellRef, Lent, ObjectRef, ValueMut, allocate_paid_array, allocate_short_array, insert_entry,
    lend_array, lend_array_slowly, lend_text, lend_text_slowly, new_delegate, new_short_text,
    new_text, retain,
};
use crate::image::{CELL_HEADER_BYTES, CellLayout, Linked, LinkedClass};

/// Slots that are waiting for values of known types.
pub struct Writer<'a> {
    machine: &'a mut Machine,
    slots: *mut Slot,
    /// The type of each slot. Only references, text and containers look at theirs.
    leaves: *const Type,
    /// Whether the objects that are written have to be pinned.
    pins: bool,
    /// An object that nothing roots yet, and that has to outlive the allocation of a cell.
    receiver: Option<ObjectRef>,
    /// Whether the one value is text or a flat array that is only lent to a call.
    lends: bool,
}

impl<'a> Writer<'a> {
    /// # Safety
    /// `slots` must hold a value of this type, or zeroes, and own its counts; nothing else may use
    /// them during `'a`. Only one value may be written, and of this type. It must be within a
    /// scope, whose pins then root the objects written.
    #[inline(always)]
    pub(crate) unsafe fn new(machine: &'a mut Machine, slots: *mut Slot, ty: &'a Type) -> Self {
        let leaves = machine.image().registry.leaves(ty).as_ptr();
        Self { machine, slots, leaves, pins: true, receiver: None, lends: false }
    }

    /// # Safety
    /// As for [`new`](Self::new), for the types at `leaves`, which are not read for bools, numbers
    /// and enums. Slots that are not counted may be uninitialised. Unless it `pins`, the caller
    /// must root the objects written before the collector can next run.
    #[inline(always)]
    pub(crate) unsafe fn at(
        machine: &'a mut Machine,
        slots: *mut Slot,
        leaves: *const Type,
        pins: bool,
    ) -> Self {
        Self { machine, slots, leaves, pins, receiver: None, lends: false }
    }

    /// Keeps the object alive while text or a flat array is written, at no cost unless the collector runs.
    #[inline(always)]
    pub(crate) fn sparing(self, receiver: Option<ObjectRef>) -> Self {
        Self { receiver, ..self }
    }

    /// # Safety
    /// If it `lends`, the one value must be text or a container of flat elements, whose slot holds
    /// no count yet. It must be given up with `take_back`.
    #[inline(always)]
    pub(crate) unsafe fn lending(self, lends: bool) -> Self {
        Self { lends, ..self }
    }

    /// Writes an owned value, if it fits the type, which must be that of the slots.
    pub(crate) fn value(&mut self, ty: &Type, value: &Value) -> Result<()> {
        write_value(&self.machine.linked_image().registry, ty, value, self)
    }

    /// Writes the type's default.
    pub(crate) fn default(&mut self, ty: &Type) -> Result<()> {
        self.value(ty, &self.machine.image().registry.default_value(ty))
    }

    #[inline(always)]
    fn leaf(&self) -> &'a Type {
        // SAFETY: the next slot is one of those that the writer was made for, and has a leaf.
        unsafe { &*self.leaves }
    }

    #[inline(always)]
    fn advance(&mut self) {
        self.slots = self.slots.wrapping_add(1);
        self.leaves = self.leaves.wrapping_add(1);
    }

    /// # Safety
    /// The next slot must be counted, and `cell` be zero or of its type, with a count to give.
    #[inline(always)]
    unsafe fn put_cell(&mut self, cell: Slot) {
        // SAFETY: the slot owns whatever count it holds.
        unsafe { self.machine.heap.replace(self.slots, cell) };
        self.advance();
    }

    /// Lets `fill` point the writer elsewhere to build a container, which then goes into the next
    /// slot. `fill` may put a cell with one count into the slot that it is given.
    ///
    /// # Safety
    /// That cell must be of the next slot's type.
    #[inline(always)]
    unsafe fn build(
        &mut self,
        fill: impl FnOnce(&mut Self, &mut Slot) -> Result<()>,
    ) -> Result<()> {
        let outer = (self.slots, self.leaves, self.pins);
        // Nothing roots the container until it is done.
        self.pins = true;
        let mut built = 0;
        let outcome = guarded(
            #[inline(always)]
            || fill(self, &mut built),
        );
        (self.slots, self.leaves, self.pins) = outer;
        // SAFETY: `built` is zero or a cell of the slot's type, whose one count is given up here.
        unsafe {
            match outcome {
                Ok(()) => self.put_cell(built),
                Err(_) => self.machine.heap.release(built),
            }
        }
        outcome
    }

    /// Writes an array's elements straight into its new cell.
    ///
    /// # Safety
    /// `layout` must be that of the next slot's type, an array of elements with these `leaves`.
    #[inline(always)]
    unsafe fn array<T>(
        &mut self,
        (layout, leaves): (Linked<CellLayout>, &[Type]),
        items: impl ExactSizeIterator<Item = T>,
        mut write: impl FnMut(T, &mut Self) -> Result<()>,
    ) -> Result<()> {
        let length = items.len();
        // SAFETY: the cell is made with the layout of the slot's type, and has room for `length`
        // elements. Bools are packed, and take a byte each.
        unsafe {
            self.build(
                #[inline(always)]
                |writer, built| {
                    if length == 0 {
                        return Ok(());
                    }
                    let cell = match allocate_short_array(writer.machine, layout, length) {
                        Some(cell) => cell,
                        None => allocate_paid_array(writer.machine, layout, length)?,
                    };
                    *built = cell.to_slot();
                    let first: *mut Slot = cell.at(CELL_HEADER_BYTES);
                    if layout.has_counted {
                        // Zeroed, the elements can be freed with the cell if writing stops halfway.
                        first.write_bytes(0, length * leaves.len());
                        cell.set_length(length);
                    }
                    let mut written = 0;
                    writer.slots = first;
                    if layout.stride == 1 {
                        for item in items.take(length) {
                            let mut flag = 0;
                            writer.slots = &raw mut flag;
                            writer.leaves = leaves.as_ptr();
                            write(item, writer)?;
                            first.cast::<u8>().add(written).write(u8::from(flag != 0));
                            written += 1;
                        }
                    } else {
                        for item in items.take(length) {
                            writer.leaves = leaves.as_ptr();
                            write(item, writer)?;
                            written += 1;
                        }
                    }
                    cell.set_length(written);
                    Ok(())
                },
            )
        }
    }

    /// Writes `char`s. Text has few different letters, so the equal ones share a string.
    fn letters<T: HostType>(&mut self, items: &[T]) -> Result<()> {
        let mut made: [Slot; 128] = [0; _];
        let is_array = matches!(self.leaf(), Type::Array(_));
        self.elements(items.iter(), |item, writer| {
            let letter = (item as &dyn Any).downcast_ref::<char>().filter(|_| is_array);
            let Some(made) = letter.and_then(|letter| made.get_mut(*letter as usize)) else {
                return item.to_script(writer);
            };
            let slot = writer.slots;
            // SAFETY: the slot is for text, and an earlier element of the array holds a count of what has been made.
            unsafe {
                if *made == 0 {
                    item.to_script(writer)?;
                    *made = *slot;
                } else {
                    writer.put_cell(crate::heap::retain(*made));
                }
            }
            Ok(())
        })
    }

    /// A cell for so many flat elements, which have yet to be written. It has one count.
    #[inline(always)]
    fn flat_array(
        &mut self,
        layout: Linked<CellLayout>,
        length: usize,
        bytes: usize,
    ) -> Result<CellRef> {
        let quick = if self.lends {
            lend_array(self.machine, layout, length, bytes)
        } else {
            allocate_short_array(self.machine, layout, length)
        };
        match quick {
            Some(cell) => Ok(cell),
            None => self.machine.new_array_sparing(self.receiver, self.lends, layout, length),
        }
    }

    /// Writes a set or, with a type for its values, a map.
    ///
    /// # Safety
    /// The types must be those of the next slot's.
    unsafe fn table<T: Copy>(
        &mut self,
        (key, value): (&Type, Option<&Type>),
        entries: impl ExactSizeIterator<Item = T>,
        mut write: impl FnMut(T, Half, &mut Self) -> Result<()>,
    ) -> Result<()> {
        let registry = &self.machine.linked_image().registry;
        let layout = self.machine.layout_of(self.leaf());
        let mut key_room: SmallVec<[Slot; 8]> = smallvec![0; layout.key_slots];
        let key_slots = key_room.as_mut_ptr();
        let fill = |writer: &mut Self, built: &mut Slot| {
            writer.machine.charge(entries.len())?;
            for entry in entries {
                writer.slots = key_slots;
                writer.leaves = registry.leaves(key).as_ptr();
                write(entry, Half::Key, writer)?;
                // SAFETY: `built` is zero or a table with this layout, and a key has been written.
                let (slots, _) = unsafe { insert_entry(writer.machine, built, layout, key_slots)? };
                if let Some(value) = value {
                    // Nothing else can reach the table, so it stays where it is meanwhile.
                    writer.slots = slots;
                    writer.leaves = registry.leaves(value).as_ptr();
                    write(entry, Half::Value, writer)?;
                }
            }
            Ok(())
        };
        // SAFETY: the table has the layout of the slot's type. The last key still owns its counts.
        unsafe {
            let outcome = self.build(fill);
            self.machine.heap.clear(key_slots, layout.key());
            outcome
        }
    }

    fn new_delegate(&mut self, delegate: &DelegateValue) -> Result<Slot> {
        let image = self.machine.linked_image();
        let registry = &image.registry;
        let function = image.function(registry.function_of_delegate(delegate)?);
        let fixed = delegate.bound.len().checked_sub(function.is_method().into());
        let found = fixed.and_then(|fixed| function.definition.delegate_type(fixed));
        if !found.is_some_and(|found| registry.is_assignable(&found, self.leaf())) {
            let wanted = registry.type_name(self.leaf());
            let found = registry.signature_text(function.id);
            return Err(error!(ErrorKind::WrongType, "expected `{wanted}`, found `{found}`"));
        }
        if let Some(original) = self.machine.roots.remembered_delegate(delegate.copy_number)
            && original.is_of_type(registry, self.leaf())
        {
            // The machine may forget the original at any time, so its objects need pins of their own.
            let mut objects = Vec::new();
            for value in &delegate.bound {
                value.each_object(&mut |object| objects.push(object));
            }
            for object in objects {
                if let Ok(object) = self.machine.peek(object.key) {
                    self.machine.pin(object);
                }
            }
            // SAFETY: the machine holds a count of it, and its type has been checked.
            return Ok(unsafe { retain(original.to_slot()) });
        }
        let mut bound: SmallVec<[Slot; 8]> = smallvec![0; function.inputs.len()];
        let mut used = 0;
        // SAFETY: the values are written as the function's leading inputs, and released again.
        unsafe {
            let mut values = delegate.bound.iter().zip(function.definition.inputs());
            let written = values.try_for_each(|(value, (ty, _))| {
                let slots = bound.as_mut_ptr().add(used);
                used += registry.width(&ty);
                Writer::new(self.machine, slots, &ty).value(&ty, value)
            });
            let made = written.and_then(|()| match bound.first() {
                Some(0) if function.is_method() => {
                    Err(error!(FaultKind::NoneAccess, "the delegate has no object"))
                }
                _ => new_delegate(
                    self.machine,
                    image.function_link(function.id),
                    bound[..used].iter().copied(),
                ),
            });
            self.machine.heap.clear(bound.as_mut_ptr(), &function.inputs);
            made
        }
    }
}

impl Sink for Writer<'_> {
    #[inline(always)]
    fn vm(&self) -> Option<VmId> {
        Some(self.machine.id)
    }

    #[inline(always)]
    fn bits(&mut self, bits: Slot) {
        // SAFETY: the value that is written is of the slots' type, so this slot is there and is
        // not counted.
        unsafe { self.slots.write(bits) };
        self.advance();
    }

    #[inline(always)]
    fn text(&mut self, text: &str) -> Result<()> {
        let layouts = &self.machine.heap.layouts;
        let layout = if matches!(self.leaf(), Type::Name) { layouts.name } else { layouts.string };
        debug_assert!(matches!(self.leaf(), Type::String | Type::Name));
        let quick = if self.lends {
            lend_text(self.machine, layout, text)
        } else {
            new_short_text(self.machine, layout, text)
        };
        let cell = match quick {
            Some(cell) => cell,
            None => self.machine.new_text_sparing(self.receiver, self.lends, layout, text)?,
        };
        if self.lends {
            self.bits(cell);
        } else {
            // SAFETY: the value that is written is of the slots' type, so this slot is for such text.
            unsafe { self.put_cell(cell) };
        }
        Ok(())
    }

    #[inline(always)]
    fn object(&mut self, handle: Option<Obj>) -> Result<()> {
        let Some(handle) = handle else {
            self.bits(0);
            return Ok(());
        };
        self.some_object(handle)
    }

    #[inline(always)]
    fn some_object(&mut self, handle: Obj) -> Result<()> {
        debug_assert!(matches!(self.leaf(), Type::Object(_)));
        let &Type::Object(wanted) = self.leaf() else {
            // SAFETY: the value that is written is of the slots' type, so this slot is a reference.
            unsafe { std::hint::unreachable_unchecked() }
        };
        let found = self.machine.find_quickly(handle.key);
        let object = match found {
            Some(object) if object.class().is_surely_a(wanted) => object,
            _ => {
                let ObjectKey { vm, index, generation } = handle.key;
                self.machine.admit_slowly(vm, (index, generation), wanted)?
            }
        };
        if self.pins {
            self.machine.pin(object);
        }
        self.bits(object.to_slot());
        Ok(())
    }

    fn weak(&mut self, handle: Option<Obj>) -> Result<()> {
        let &Type::Weak(wanted) = self.leaf() else {
            return Err(wrong_type(self.machine, self.leaf()));
        };
        let bits = match handle.map(|handle| self.machine.peek(handle.key)) {
            Some(Ok(object)) => {
                self.machine.check_class(&object.class(), wanted)?;
                self.machine.weaken(object)
            }
            Some(Err(error)) if error.kind() != ErrorKind::StaleHandle => return Err(error),
            _ => 0,
        };
        self.bits(bits);
        Ok(())
    }

    fn class(&mut self, class: Option<Class>) -> Result<()> {
        let &Type::Class(wanted) = self.leaf() else {
            return Err(wrong_type(self.machine, self.leaf()));
        };
        let mut bits = 0;
        if let Some(class) = class {
            let image = self.machine.linked_image();
            let class = image.class_link(image.registry.class_of_handle(class)?);
            self.machine.check_class(&class, wanted)?;
            bits = class.to_slot();
        }
        self.bits(bits);
        Ok(())
    }

    fn delegate(&mut self, delegate: Option<&DelegateValue>) -> Result<()> {
        if !matches!(self.leaf(), Type::Delegate(_)) {
            return Err(wrong_type(self.machine, self.leaf()));
        }
        let cell = delegate.map_or(Ok(0), |delegate| self.new_delegate(delegate))?;
        // SAFETY: it is `none`, or a new delegate whose signature has been checked.
        unsafe { self.put_cell(cell) };
        Ok(())
    }

    #[inline(always)]
    fn elements<T: Copy>(
        &mut self,
        items: impl ExactSizeIterator<Item = T>,
        mut write: impl FnMut(T, &mut Self) -> Result<()>,
    ) -> Result<()> {
        let registry = &self.machine.linked_image().registry;
        match self.leaf() {
            ty @ Type::Array(element) => {
                let layout = self.machine.layout_of(ty);
                // SAFETY: both come from the next slot's type.
                unsafe { self.array((layout, registry.leaves(element)), items, write) }
            }
            Type::Set(element) => {
                let write = |item, _, writer: &mut Self| write(item, writer);
                // SAFETY: the type comes from the next slot's.
                unsafe { self.table((element, None), items, write) }
            }
            other => Err(wrong_type(self.machine, other)),
        }
    }

    /// Flat elements need no VM, so they go into their cell in one tight loop.
    #[inline(always)]
    fn slice<T: HostType>(&mut self, items: &[T]) -> Result<()> {
        let write = |element: &T, writer: &mut Self| element.to_script(writer);
        if TypeId::of::<T>() == TypeId::of::<char>() {
            return self.letters(items);
        }
        if !T::FOOTPRINT.is_flat {
            return self.elements(items.iter(), write);
        }
        if !matches!(self.leaf(), Type::Array(_)) {
            std::hint::cold_path();
            let slots = self.slots;
            let leaves = self.leaves;
            self.advance();
            // SAFETY: the writer was made for this slot, and has now passed it by.
            return unsafe { self.machine.write_set(self.receiver, slots, leaves, items) };
        }
        if items.is_empty() {
            // SAFETY: zero is an empty array.
            unsafe { self.put_cell(0) };
            return Ok(());
        }
        let width = T::FOOTPRINT.slots;
        let stride = if T::IS_LIKE_AN_ELEMENT { size_of::<T>() } else { width * SLOT_BYTES };
        let layout = match T::FOOTPRINT.is_struct {
            true => self.machine.layout_of(self.leaf()),
            false if stride == 1 => self.machine.heap.layouts.array_of(SlotKind::Bool),
            false => self.machine.heap.layouts.array_of(T::Wide::FLAT_KIND),
        };
        debug_assert!(layout == self.machine.layout_of(self.leaf()));
        debug_assert_eq!(stride, layout.stride);
        let cell = self.flat_array(layout, items.len(), items.len() * stride)?;
        // SAFETY: the slot is an array of `T`s, and the cell has room for them all. It has one
        // count, which goes into the slot or is given up.
        unsafe {
            let first = cell.at::<Slot>(CELL_HEADER_BYTES);
            if T::IS_LIKE_AN_ELEMENT {
                first.cast::<T>().copy_from_nonoverlapping(items.as_ptr(), items.len());
            } else {
                for (index, item) in items.iter().enumerate() {
                    let element = first.add(index * width);
                    let mut writer = Writer::at(self.machine, element, std::ptr::null(), false);
                    if let Err(error) = item.to_script(&mut writer) {
                        self.machine.heap.take_back(Lent::Array, cell.to_slot());
                        return Err(error);
                    }
                }
            }
            cell.set_length(items.len());
            if self.lends { self.bits(cell.to_slot()) } else { self.put_cell(cell.to_slot()) }
        }
        Ok(())
    }

    fn entries<T: Copy>(
        &mut self,
        entries: impl ExactSizeIterator<Item = T>,
        write: impl FnMut(T, Half, &mut Self) -> Result<()>,
    ) -> Result<()> {
        let Type::Map(types) = self.leaf() else {
            return Err(wrong_type(self.machine, self.leaf()));
        };
        // SAFETY: the types come from the next slot's.
        unsafe { self.table((&types.0, Some(&types.1)), entries, write) }
    }
}

/// The error for a conversion that a checked signature should have ruled out.
#[cold]
pub(super) fn wrong_type(machine: &Machine, ty: &Type) -> Error {
    let ty = machine.image().registry.type_name(ty);
    error!(ErrorKind::WrongType, "the Rust type does not match `{ty}`")
}

impl Machine {
    /// The object of a handle that the host gives to a script, which wants this class. The key
    /// comes in parts, which fit into registers.
    #[cold]
    #[inline(never)]
    fn admit_slowly(
        &mut self,
        vm: VmId,
        (index, generation): (u32, u32),
        wanted: ClassId,
    ) -> Result<ObjectRef> {
        let object = self.resolve(ObjectKey { vm, index, generation })?;
        self.check_class(&object.class(), wanted)?;
        Ok(object)
    }

    /// Keeps an object that nothing roots yet alive through work that may collect.
    fn sparing<T>(&mut self, spared: Option<ObjectRef>, work: impl FnOnce(&mut Self) -> T) -> T {
        let pins = self.roots.pin_count();
        if let Some(object) = spared {
            self.pin(object);
        }
        let outcome = work(self);
        self.roots.unpin_to(pins);
        outcome
    }

    #[cold]
    fn new_text_sparing(
        &mut self,
        spared: Option<ObjectRef>,
        lends: bool,
        layout: Linked<CellLayout>,
        text: &str,
    ) -> Result<Slot> {
        self.sparing(spared, |machine| {
            if lends {
                lend_text_slowly(machine, layout, text)
            } else {
                new_text(machine, layout, text)
            }
        })
    }

    #[inline(never)]
    pub(crate) fn new_array_sparing(
        &mut self,
        spared: Option<ObjectRef>,
        lends: bool,
        layout: Linked<CellLayout>,
        length: usize,
    ) -> Result<CellRef> {
        self.sparing(spared, |machine| {
            if lends {
                lend_array_slowly(machine, layout, length)
            } else {
                allocate_paid_array(machine, layout, length)
            }
        })
    }

    /// # Safety
    /// As for [`Writer::at`], with a slot for a set of these flat elements.
    #[inline(never)]
    unsafe fn write_set<T: HostType>(
        &mut self,
        spared: Option<ObjectRef>,
        slot: *mut Slot,
        leaf: *const Type,
        items: &[T],
    ) -> Result<()> {
        self.sparing(spared, |machine| {
            // SAFETY: the slot is of the leaf's type, and owns its count.
            let mut writer = unsafe { Writer::at(machine, slot, leaf, false) };
            writer.elements(items.iter(), |element, writer| element.to_script(writer))
        })
    }

    fn check_class(&self, class: &LinkedClass, wanted: ClassId) -> Result<()> {
        let wanted = self.image().class(wanted);
        if class.is_a(wanted) {
            return Ok(());
        }
        Err(error!(ErrorKind::WrongType, "expected `{}`, found `{}`", wanted.name(), class.name()))
    }
}

// The objects in what these write are pinned, so they are for use within a scope.
impl Machine {
    /// Writes an owned value over another, if it fits that one's type.
    pub(crate) fn write_value(&mut self, target: ValueMut<'_>, value: &Value) -> Result<()> {
        // SAFETY: the slots own their counts, and the value is checked against their type as it is written.
        unsafe { Writer::new(self, target.slots(), target.ty()) }.value(target.ty(), value)
    }

    /// Writes a Rust value over another.
    pub(crate) fn write_typed<T: HostType>(
        &mut self,
        target: ValueMut<'_>,
        ty: &ShapedType,
        value: &T,
    ) -> Result<()> {
        ty.check::<T>(self, target.get())?;
        // SAFETY: the slots own their counts, and the Rust type fits theirs.
        value.to_script(&mut unsafe { Writer::new(self, target.slots(), target.ty()) })
    }
}
