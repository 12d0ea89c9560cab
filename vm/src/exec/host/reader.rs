//! Reading a value out of the VM's slots.
//!
//! The host's copy shares nothing, so it can be far larger than the value is in script. Each read
//! therefore counts its steps, and its bytes against the heap limit.
#![expect(unsafe_code, reason = "a checked signature stands in for tags on the slots")]

use bpvm_model::error::{Error, Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::handle::{Class, Obj, VmId};
use bpvm_model::name::Name;
use bpvm_model::registry::{MAX_NESTING, Registry};
use bpvm_model::types::{Slot, Type};
use bpvm_model::value::{DelegateValue, Value};
use bpvm_platform::with_stack;

use super::convert::{Footprint, Source};
use super::dynamic::read_value;
use super::types::HostType;
use super::writer::wrong_type;
use crate::exec::Machine;
use crate::heap::{CellRef, DelegateRef, ObjectRef, ValueRef, text_of, text_steps};
use crate::image::{CELL_HEADER_BYTES, CellKind, Linked, LinkedClass, Shape};

/// A delegate whose copy takes more bytes is remembered, in case the host gives it back.
const LARGEST_PLAIN_DELEGATE: usize = 1024;

/// Slots that hold values of known types.
pub struct Reader<'a> {
    machine: &'a mut Machine,
    slots: *const Slot,
    /// How many delegates are being read, each as an argument of the one before.
    depth: usize,
    /// Whether the objects that are read have to be pinned.
    pins: bool,
    /// Whether the copy will be kept in a property, and so become a part of the heap.
    is_for_field: bool,
}

impl<'a> Reader<'a> {
    /// # Safety
    /// `slots` must hold a value that stays alive and unchanged during `'a`. Only that one value
    /// may be read, and as its own type.
    #[inline(always)]
    pub(crate) unsafe fn new(machine: &'a mut Machine, slots: *const Slot) -> Self {
        machine.copies.bytes = 0;
        Self { machine, slots, depth: 0, pins: true, is_for_field: false }
    }

    /// A reader for a Rust type, with no work that the type does not need.
    ///
    /// # Safety
    /// As for [`new`](Self::new). Without `pins`, something else should keep the objects that are
    /// read alive, or the host gets handles that soon turn stale.
    #[inline(always)]
    pub(crate) unsafe fn of(
        machine: &'a mut Machine,
        slots: *const Slot,
        footprint: Footprint,
        pins: bool,
    ) -> Self {
        if footprint.is_counted {
            machine.copies.bytes = 0;
        }
        Self { machine, slots, depth: 0, pins, is_for_field: false }
    }

    /// A reader for use within [`Machine::fill_host_field`].
    ///
    /// # Safety
    /// As for [`new`](Self::new). The value must also be rooted, since reading it may collect.
    pub(crate) unsafe fn for_field(machine: &'a mut Machine, slots: *const Slot) -> Self {
        Self { machine, slots, depth: 0, pins: true, is_for_field: true }
    }

    /// An owned copy, whatever the type, which must be the value's.
    pub(crate) fn value(&mut self, ty: &Type) -> Result<Value> {
        read_value(&self.machine.linked_image().registry, ty, self)
    }

    /// The cell of a container or a delegate, with its copy paid for.
    #[inline(always)]
    fn cell(&mut self) -> Result<Option<CellRef>> {
        // SAFETY: the value is read as its own type, so this slot is counted.
        let Some(cell) = (unsafe { CellRef::from_slot(self.bits()) }) else { return Ok(None) };
        // The cell has room for so many, so this cannot overflow.
        self.count_copy(cell.layout().start + cell.length() * cell.layout().stride)?;
        self.machine.charge(cell.layout().steps(cell.length()))?;
        Ok(Some(cell))
    }

    #[inline(always)]
    fn paid_text(&mut self) -> Result<&'a str> {
        // SAFETY: the value is read as its own type, so this slot is text. It stays during `'a`.
        let text = unsafe { text_of(self.bits()) };
        self.count_copy(text.len())?;
        self.machine.charge(text_steps(text.len()))?;
        Ok(text)
    }

    #[inline(always)]
    fn handle_of(&mut self, object: ObjectRef) -> Obj {
        if self.pins {
            self.machine.pin(object);
        }
        Obj::from_key(self.machine.key_of(object))
    }

    fn bound_values(&mut self, delegate: DelegateRef) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        let bound = delegate.bound().as_ptr_range();
        self.slots = bound.start;
        for (ty, _) in delegate.function().definition.inputs() {
            if self.slots >= bound.end {
                break;
            }
            self.count_copy(Value::BYTES)?;
            values.push(self.value(&ty)?);
        }
        Ok(values)
    }
}

impl Source for Reader<'_> {
    #[inline(always)]
    fn vm(&self) -> Option<VmId> {
        Some(self.machine.id)
    }

    #[inline(always)]
    fn bits(&mut self) -> Slot {
        // SAFETY: the value is read as its own type, so it has this slot.
        let bits = unsafe { *self.slots };
        self.slots = self.slots.wrapping_add(1);
        bits
    }

    #[inline(always)]
    fn skip(&mut self, footprint: Footprint) {
        self.slots = self.slots.wrapping_add(footprint.slots);
    }

    #[inline(always)]
    fn text(&mut self) -> Result<&str> {
        self.paid_text()
    }

    #[inline(always)]
    fn name(&mut self) -> Result<Name> {
        // SAFETY: the value is read as its own type, so this slot is text. It stays during `'a`.
        let text = unsafe { text_of(*self.slots) };
        let steps = text_steps(text.len());
        if !self.is_for_field
            && let Some(name) = self.machine.copies.recent_names.recent(text)
            && self.machine.budget.can_spend(steps)
            && self.machine.copies.bytes + text.len() <= self.machine.budget.limits().heap_bytes
        {
            let name = name.clone();
            self.machine.budget.spend(steps);
            self.machine.copies.bytes += text.len();
            self.slots = self.slots.wrapping_add(1);
            return Ok(name);
        }
        self.slots = self.slots.wrapping_add(1);
        self.machine.copy_name(text, self.is_for_field)
    }

    #[inline(always)]
    fn object(&mut self) -> Option<Obj> {
        // SAFETY: the value is read as its own type, so this slot is a reference.
        unsafe { ObjectRef::from_slot(self.bits()) }.map(|object| self.handle_of(object))
    }

    #[inline]
    fn weak(&mut self) -> Option<Obj> {
        let weak = self.bits();
        (weak != 0).then(|| Obj::from_key(self.machine.weak_key(weak)))
    }

    fn strengthened(&mut self) -> Option<Obj> {
        let weak = self.bits();
        self.machine.strengthen(weak).map(|object| self.machine.handle_of(object))
    }

    #[inline]
    fn class(&mut self) -> Option<Class> {
        // SAFETY: the value is read as its own type, so this slot is a class.
        let class = unsafe { Linked::<LinkedClass>::from_slot(self.bits()) }?;
        Some(self.machine.image().registry.class_handle(class.id))
    }

    fn delegate(&mut self) -> Result<Option<DelegateValue>> {
        let Some(cell) = self.cell()?.map(CellRef::as_delegate) else { return Ok(None) };
        if self.depth > 2 * MAX_NESTING {
            let problem = "the value is nested too deeply for the host";
            return Err(error!(FaultKind::OutOfRange, "{problem}"));
        }
        let next = self.slots;
        let copied_before = self.machine.copies.bytes;
        self.depth += 1;
        let bound = with_stack(|| self.bound_values(cell))?;
        self.depth -= 1;
        self.slots = next;
        let mut value = self.machine.image().delegate(&cell.function(), bound);
        let is_large = self.machine.copies.bytes - copied_before > LARGEST_PLAIN_DELEGATE;
        if is_large
            && self.depth == 0
            && self.machine.call.nesting > 0
            && !self.machine.collector.is_suspended()
        {
            value.copy_number = self.machine.roots.remember_delegate(&mut self.machine.heap, cell);
            self.machine.call.has_loose_ends = true;
        }
        Ok(Some(value))
    }

    #[inline(always)]
    fn rows<All>(
        &mut self,
        new: impl FnOnce(usize) -> All,
        mut add: impl FnMut(&mut All, &mut Self) -> Result<()>,
    ) -> Result<All> {
        let cell = self.cell()?;
        let mut all = new(cell.map_or(0, CellRef::length));
        let Some(cell) = cell else { return Ok(all) };
        let next = self.slots;
        let layout = cell.layout();
        if layout.kind == CellKind::Table {
            let table = cell.as_table();
            for position in table.live_positions() {
                self.slots = table.key_at(position);
                add(&mut all, self)?;
            }
        } else if layout.stride == 1 {
            for flag in cell.packed() {
                self.slots = if *flag == 0 { &0 } else { &1 };
                add(&mut all, self)?;
            }
        } else {
            self.slots = cell.at(CELL_HEADER_BYTES);
            for _ in 0..cell.length() {
                add(&mut all, self)?;
            }
        }
        self.slots = next;
        Ok(all)
    }

    /// The host's copy shares nothing, so it can be far larger than the value is in script.
    #[inline(always)]
    fn count_copy(&mut self, bytes: usize) -> Result<()> {
        self.machine.count_copy(bytes, self.is_for_field)
    }
}

impl Machine {
    #[inline(always)]
    fn count_copy(&mut self, bytes: usize, is_for_field: bool) -> Result<()> {
        self.copies.bytes = self.copies.bytes.saturating_add(bytes);
        if is_for_field && bytes > 0 {
            self.reserve(self.copies.bytes)?;
        }
        if self.copies.bytes > self.budget.limits().heap_bytes {
            return Err(too_large_a_copy(self.budget.limits().heap_bytes));
        }
        Ok(())
    }

    /// The host's copy of a name that is long, or new, or read near a limit.
    #[cold]
    #[inline(never)]
    fn copy_name(&mut self, text: &str, is_for_field: bool) -> Result<Name> {
        self.count_copy(text.len(), is_for_field)?;
        self.charge(text_steps(text.len()))?;
        Ok(self.copies.recent_names.share(text))
    }
}

#[cold]
fn too_large_a_copy(limit: usize) -> Error {
    error!(
        FaultKind::OutOfMemory,
        "the host's copy of a value would pass the heap limit of {limit}"
    )
}

/// A type together with its shape, which a Rust type can be compared with in a few instructions.
pub(crate) struct ShapedType {
    ty: Type,
    shape: Shape,
}

impl ShapedType {
    pub fn new(registry: &Registry, ty: &Type) -> Self {
        Self { ty: ty.clone(), shape: Shape::of(registry, ty) }
    }

    /// Checks that it is the value's type, and that a `T` can be read and written as such a value.
    pub(super) fn check<T: HostType>(&self, machine: &Machine, value: ValueRef<'_>) -> Result<()> {
        if self.ty == *value.ty() && T::fits(&self.shape) {
            Ok(())
        } else {
            Err(wrong_type(machine, value.ty()))
        }
    }
}

// The objects in what these read are pinned, if a call is under way.
impl Machine {
    /// An owned copy of a value.
    pub(crate) fn read_value(&mut self, value: ValueRef<'_>) -> Result<Value> {
        // SAFETY: the one value is read as its own type.
        unsafe { Reader::new(self, value.slots()) }.value(value.ty())
    }

    /// A copy of a value as a Rust type.
    pub(crate) fn read_typed<T: HostType>(
        &mut self,
        value: ValueRef<'_>,
        ty: &ShapedType,
    ) -> Result<T> {
        ty.check::<T>(self, value)?;
        // SAFETY: the one value is read as a Rust type that fits its own.
        T::from_script(&mut unsafe { Reader::new(self, value.slots()) })
    }
}
