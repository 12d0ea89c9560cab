//! Writing the waits: first their trees, and then what each holds.

use smallvec::SmallVec;

use super::catalog::FunctionEntry;
use super::wire::MOST_NUMBER_BYTES;
use super::{Encoder, Purpose};
use crate::error::Result;
use crate::fault::{Fault, FaultKind};
use crate::image::{Function, Linked};
use crate::types::{Slot, Type};
use crate::waits::{Ending, Kind, State, WaitId, WaitIndex};

/// A position here is a tag in files.
pub(super) const STATES: [State; 4] = [
    State::Waiting,
    State::Stopped(Ending::Finished),
    State::Stopped(Ending::Failed),
    State::Stopped(Ending::Cancelled),
];

/// The same, for the faults that a wait can end with.
pub(super) const FAULTS: [FaultKind; 7] = {
    use FaultKind::*;
    [Native, NoneAccess, Destroyed, OutOfRange, MissingKey, DivideByZero, AssertFailed]
};

impl Encoder<'_> {
    pub(super) fn function(&mut self, function: &Function) -> Linked<FunctionEntry> {
        let entry = self.catalog.function(self.machine, function);
        match self.purpose() {
            Purpose::Hash => self.output.bits(entry.name_hash),
            _ => self.output.count(entry.number),
        }
        entry
    }

    #[inline(always)]
    pub(super) fn wait(&mut self, id: WaitId) {
        match self.machine.waits.find(id) {
            Some(index) if self.purpose() != Purpose::Hash => {
                self.reference(Some(index.position()))
            }
            _ => self.any_wait(id),
        }
    }

    fn any_wait(&mut self, id: WaitId) {
        let waits = &self.machine.waits;
        match (waits.find(id), self.purpose()) {
            (Some(index), Purpose::Hash) => {
                // An arm's order is only its place in its `select`.
                let orders = waits.lineage(index).take(2).map(|it| u64::from(waits[it].order));
                self.output.bits(orders.fold(1, |all, order| all << 32 ^ order));
            }
            (Some(index), _) => self.reference(Some(index.position())),
            (None, purpose) if purpose == Purpose::Hash || id.0 == 0 => self.reference(None),
            (None, _) => {
                let (number, _) = self.stale_waits.insert_full(id.parts());
                self.output.count(2 * number + 2);
            }
        }
    }

    pub(super) fn all_waits(&mut self) -> Result<()> {
        let waits = &self.machine.waits;
        // Each after its parent, and after its older siblings.
        let mut order = Vec::with_capacity(waits.capacity());
        order.extend(waits.indices().filter(|index| waits[*index].parent.is_none()));
        let mut rings = Vec::with_capacity(waits.capacity());
        for first in self.machine.objects.first_waits() {
            rings.extend(waits.members_of_ring(first));
        }
        let mut next = 0;
        while let Some(&parent) = order.get(next) {
            let wait = &waits[parent];
            if let Some(first) = wait.joins {
                rings.extend(waits.members_of_ring(first));
            }
            let mut child = wait.child;
            while let Some(index) = child {
                order.push(index);
                child = waits[index].sibling;
            }
            next += 1;
        }

        let mut functions = Vec::with_capacity(order.len());
        for &index in &order {
            functions.push(self.wait_head::<false>(index));
        }
        self.output.list(&rings, |output, index| output.count(index.position()));
        for (index, function) in order.into_iter().zip(functions) {
            if let Some(function) = function {
                self.wait_values::<false>(index, &function)?;
            }
        }
        let postponed = self.machine.waits.postponed.clone();
        self.output.count(postponed.len());
        Ok(postponed.into_iter().for_each(|id| self.wait(id)))
    }

    /// Gives the entry of the wait's function.
    #[inline(always)]
    pub(super) fn wait_head<const IS_HASH: bool>(
        &mut self,
        index: WaitIndex,
    ) -> Option<Linked<FunctionEntry>> {
        let wait = &self.machine.waits[index];
        let (state, object) = (wait.state, wait.object);
        let entry = wait.function.map(|function| self.catalog.function(self.machine, &function));
        let (tag, detail) = match wait.kind {
            Kind::Frame { wait } => (0, if state == State::Waiting { wait as usize } else { 0 }),
            Kind::Native => (1, 0),
            Kind::Listener { announces_destruction } => (2, announces_destruction.into()),
            Kind::Join { task } => (3, if IS_HASH { 0 } else { task.position() }),
            Kind::Select { winner } => (4, winner.map_or(0, |arm| arm as usize + 1)),
        };
        let mut cursor = self.output.open(10 * MOST_NUMBER_BYTES);
        // SAFETY: no more than ten numbers are written.
        unsafe {
            if !IS_HASH {
                cursor.count(index.position());
                cursor.count(wait.parent.map_or(0, |parent| parent.position() + 1));
            }
            cursor.count(STATES.iter().position(|it| *it == state).unwrap_or_default());
            cursor.number(wait.order.into());
            cursor.count(tag);
            cursor.count(detail);
            cursor.flag(entry.is_some());
            match entry {
                Some(entry) if IS_HASH => cursor.bits(entry.name_hash),
                Some(entry) => cursor.count(entry.number),
                None => {}
            }
            self.object_at::<IS_HASH>(&mut cursor, object);
            self.output.close(cursor);
        }
        if state == State::Stopped(Ending::Failed) {
            self.fault_of(index);
        }
        entry
    }

    #[cold]
    fn fault_of(&mut self, index: WaitIndex) {
        let fault = self.machine.waits.faults.get(&index).map(|it| it.clone().into_fault());
        self.fault(&fault.unwrap_or_else(|| Fault::new(FaultKind::Native, String::new())));
    }

    fn fault(&mut self, fault: &Fault) {
        self.output.count(FAULTS.iter().position(|kind| *kind == fault.kind()).unwrap_or_default());
        self.output.text(fault.message());
        // A path may differ between machines.
        let stack = if self.purpose() == Purpose::Hash { &[] } else { fault.stack() };
        self.output.list(stack, |output, entry| {
            output.text(entry.function());
            output.list(entry.location().as_slice(), |output, location| {
                output.text(location.file());
                output.number(location.line().into());
                output.number(location.column().into());
            });
        });
        self.output.count(fault.omitted_calls());
    }

    /// The entry must be that of the wait's function.
    #[inline(always)]
    pub(super) fn wait_values<const IS_HASH: bool>(
        &mut self,
        index: WaitIndex,
        entry: &FunctionEntry,
    ) -> Result<()> {
        let wait = &self.machine.waits[index];
        match (wait.state, wait.kind) {
            (State::Waiting, Kind::Native) if !wait.has_slots() => Ok(self.output.flag(false)),
            (State::Waiting, Kind::Frame { wait: number })
                if wait.has_slots()
                    && let Some(Some(frame)) =
                        entry.frames.get((number as usize).wrapping_sub(1)) =>
            {
                let slots = wait.slots;
                self.output.flag(true);
                // SAFETY: the steps and their parts are for the frame's slots at this wait.
                unsafe {
                    self.follow_steps::<IS_HASH>(&frame.steps, slots.cast(), |encoder, part| {
                        let (slot, ty) = &frame.parts[part];
                        encoder.value(slots.add(*slot), ty)
                    })
                }
            }
            _ => self.any_wait_values(index, entry),
        }
    }

    #[inline(never)]
    fn any_wait_values(&mut self, index: WaitIndex, entry: &FunctionEntry) -> Result<()> {
        let wait = &self.machine.waits[index];
        let (Some(function), kind, state, slots) =
            (wait.function, wait.kind, wait.state, wait.slots)
        else {
            return Ok(());
        };
        let (registry, layout) = (&self.machine.image().registry, function.get().wait_layout());
        // SAFETY: the slots are laid out so, and each holds zero or a value of its type.
        unsafe {
            match (state, kind, &layout.result) {
                (State::Stopped(Ending::Finished), _, Some((range, ty))) => {
                    return self.value(slots.add(range.start), ty);
                }
                (State::Stopped(_), ..) => return Ok(()),
                (_, Kind::Listener { .. }, _) => {
                    return self.cell(*slots, &Type::delegate(Vec::new(), None));
                }
                _ => self.output.flag(!layout.kinds.is_empty()),
            }
            if layout.kinds.is_empty() {
                return Ok(());
            }
            let mut next = slots;
            for ty in &entry.inputs {
                self.value(next, ty)?;
                next = next.add(registry.width(ty));
            }
            let Kind::Frame { wait: number } = kind else { return Ok(()) };
            for value in function.get().values_at_wait(number) {
                let parts = (0..registry.width(&value.ty)).map(|part| {
                    function
                        .slot_at_wait(number, value.register.plus(part))
                        .map_or(0, |slot| *slots.add(slot))
                });
                match value.ty {
                    Type::Struct(_) => {
                        self.value(parts.collect::<SmallVec<[Slot; 8]>>().as_ptr(), &value.ty)?
                    }
                    _ => self.value(&parts.sum(), &value.ty)?,
                }
            }
        }
        Ok(())
    }
}
