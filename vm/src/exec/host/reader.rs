//! Reading a value out of the VM's slots.

use bpvm_model::error::{Error, Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::handle::{Class, Obj, VmId};
use bpvm_model::name::Name;
use bpvm_model::registry::MAX_NESTING;
use bpvm_model::types::{Slot, Type};
use bpvm_model::value::{DelegateValue, Value};
use bpvm_platform::with_stack;

use super::convert::{Footprint, Source};
use super::dynamic::read_value;
use crate::exec::Machine;
use crate::heap::{CellRef, ObjectRef, text_of, text_steps};
use crate::image::{CELL_HEADER_BYTES, CellKind, Linked, LinkedClass};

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
        machine.bytes_copied = 0;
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
            machine.bytes_copied = 0;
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
        read_value(&self.machine.image().registry, ty, self)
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

    fn bound_values(&mut self, delegate: CellRef) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        let bound = delegate.bound().as_ptr_range();
        self.slots = bound.start;
        for (ty, _) in delegate.function().definition.inputs() {
            if self.slots >= bound.end {
                break;
            }
            self.count_copy(size_of::<Value>())?;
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
    fn text(&mut self) -> Result<&str> {
        self.paid_text()
    }

    #[inline(always)]
    fn name(&mut self) -> Result<Name> {
        // SAFETY: the value is read as its own type, so this slot is text. It stays during `'a`.
        let text = unsafe { text_of(*self.slots) };
        let steps = text_steps(text.len());
        if !self.is_for_field
            && let Some(name) = self.machine.recent_names.recent(text)
            && self.machine.has_fuel_for(steps)
            && self.machine.bytes_copied + text.len() <= self.machine.limits.heap_bytes
        {
            let name = name.clone();
            self.machine.fuel -= steps as i64;
            self.machine.bytes_copied += text.len();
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
        Some(self.machine.image.registry.class_handle(class.id))
    }

    fn delegate(&mut self) -> Result<Option<DelegateValue>> {
        let Some(cell) = self.cell()? else { return Ok(None) };
        if self.depth > 2 * MAX_NESTING {
            let problem = "the value is nested too deeply for the host";
            return Err(error!(FaultKind::OutOfRange, "{problem}"));
        }
        let (next, copied_before) = (self.slots, self.machine.bytes_copied);
        self.depth += 1;
        let bound = with_stack(|| self.bound_values(cell))?;
        self.depth -= 1;
        self.slots = next;
        let mut value = self.machine.image.delegate(&cell.function(), bound);
        let is_large = self.machine.bytes_copied - copied_before > LARGEST_PLAIN_DELEGATE;
        if is_large
            && self.depth == 0
            && self.machine.nesting > 0
            && !self.machine.collector.is_suspended
        {
            value.copy_number = self.machine.remember_delegate(Some(cell));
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
        let (next, layout) = (self.slots, cell.layout().get());
        if layout.kind == CellKind::Table {
            for position in cell.live_positions() {
                self.slots = cell.key_at(position);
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
        self.bytes_copied = self.bytes_copied.saturating_add(bytes);
        if is_for_field && bytes > 0 {
            self.reserve(self.bytes_copied)?;
        }
        if self.bytes_copied > self.limits.heap_bytes {
            return Err(too_large_a_copy(self.limits.heap_bytes));
        }
        Ok(())
    }

    /// The host's copy of a name that is long, or new, or read near a limit.
    #[cold]
    #[inline(never)]
    fn copy_name(&mut self, text: &str, is_for_field: bool) -> Result<Name> {
        self.count_copy(text.len(), is_for_field)?;
        self.charge(text_steps(text.len()))?;
        Ok(self.recent_names.share(text))
    }
}

#[cold]
fn too_large_a_copy(limit: usize) -> Error {
    error!(
        FaultKind::OutOfMemory,
        "the host's copy of a value would pass the heap limit of {limit}"
    )
}
