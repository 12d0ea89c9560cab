//! Writing the waits: first their trees, and then what each holds.

use bpvm_model::error::Result;
use bpvm_model::fault::{Fault, FaultKind};
use bpvm_model::types::{Slot, Type};
use smallvec::SmallVec;

use super::Purpose;
use super::catalog::{Catalog, FunctionEntry};
use super::encode::Encoder;
use super::steps::FrameSteps;
use super::wire::{Cursor, MOST_NUMBER_BYTES, Output};
use crate::exec::{Ending, Kind, Machine, State, Wait, WaitId, WaitIndex, Waits};
use crate::image::{Function, Linked};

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

/// What is left to write of a wait after its head.
#[derive(Clone, Copy)]
enum Values {
    /// A flag that says that a native keeps nothing.
    None,
    Frame(Linked<FrameSteps>, *const Slot),
    Other(WaitIndex, Linked<FunctionEntry>),
}

/// Writes the trees and the rings. Gives what is left of those waits, in the same order.
#[inline(never)]
fn write_heads(machine: &Machine, catalog: &mut Catalog, output: &mut Output) -> Vec<Values> {
    let waits = &machine.waits;
    let mut unwritten = Vec::with_capacity(waits.capacity());
    let mut rings = Vec::new();
    for task in waits.roots() {
        // Each comes after its parent, and after its older siblings.
        let mut next = Some(task);
        while let Some(index) = next {
            let wait = &waits[index];
            // A reader puts the waits that are not listed into their rings itself.
            if wait.has_company(index) && machine.begins_ring(index) {
                rings.extend(waits.ring(Some(index)));
            }
            let entry = wait.function.map(|function| catalog.function(machine, &function));
            let mut cursor = output.open(10 * MOST_NUMBER_BYTES);
            // SAFETY: no more than ten numbers are written.
            let values = unsafe {
                cursor.count(index.position());
                cursor.count(wait.parent.map_or(0, |parent| parent.position() + 1));
                let values = write_form::<false>(&mut cursor, (index, wait), entry);
                cursor.count(wait.object.map_or(0, |object| 2 * object.index() as usize + 1));
                output.close(cursor);
                values
            };
            if let Some(values) = values {
                unwritten.push(values);
            }
            if wait.state == State::Stopped(Ending::Failed) {
                write_fault(output, waits, index, catalog.purpose);
            }
            next = wait.child.or_else(|| waits.after_descendants(wait));
        }
    }
    output.list(&rings, |output, index| output.count(index.position()));
    unwritten
}

/// Writes the part of a head that a snapshot and a hash share, and gives what is left of the wait.
///
/// # Safety
/// The cursor must have room for six numbers.
#[inline(always)]
unsafe fn write_form<const IS_HASH: bool>(
    cursor: &mut Cursor,
    (index, wait): (WaitIndex, &Wait),
    function: Option<Linked<FunctionEntry>>,
) -> Option<Values> {
    // SAFETY: each way writes the numbers once. On the first two, most of them are constants.
    unsafe {
        if let (State::Waiting, Some(entry)) = (wait.state, function) {
            if wait.kind == Kind::Native && !wait.has_slots() {
                write_numbers::<IS_HASH>(cursor, (State::Waiting, wait.order), (1, 0), function);
                return Some(Values::None);
            }
            if let (Kind::Frame { wait: number }, true) = (wait.kind, wait.has_slots())
                && let Some(Some(frame)) = entry.frames.get((number as usize).wrapping_sub(1))
            {
                let kind = (0, number as usize);
                write_numbers::<IS_HASH>(cursor, (State::Waiting, wait.order), kind, function);
                return Some(Values::Frame(Linked::to(frame), wait.slots));
            }
        }
        let kind = match wait.kind {
            Kind::Frame { wait: number } if wait.state == State::Waiting => (0, number as usize),
            Kind::Frame { .. } => (0, 0),
            Kind::Native => (1, 0),
            Kind::Listener { announces_destruction } => (2, announces_destruction.into()),
            Kind::Join { task } => (3, if IS_HASH { 0 } else { task.position() }),
            Kind::Select { winner } => (4, winner.map_or(0, |arm| arm as usize + 1)),
        };
        write_numbers::<IS_HASH>(cursor, (wait.state, wait.order), kind, function);
    }
    function.map(|function| Values::Other(index, function))
}

/// # Safety
/// The cursor must have room for six numbers.
#[inline(always)]
unsafe fn write_numbers<const IS_HASH: bool>(
    cursor: &mut Cursor,
    (state, order): (State, u32),
    (kind, detail): (u8, usize),
    function: Option<Linked<FunctionEntry>>,
) {
    // SAFETY: no more than six numbers are written.
    unsafe {
        cursor.tag(STATES.iter().position(|it| *it == state).unwrap_or_default() as u8);
        cursor.number(order.into());
        cursor.tag(kind);
        cursor.count(detail);
        cursor.flag(function.is_some());
        match function {
            Some(function) if IS_HASH => cursor.bits(function.name_hash),
            Some(function) => cursor.count(function.number),
            None => {}
        }
    }
}

#[cold]
fn write_fault(output: &mut Output, waits: &Waits, index: WaitIndex, purpose: Purpose) {
    let fault = waits.faults.get(&index).map(|error| error.clone().into_fault());
    let fault = fault.unwrap_or_else(|| Fault::new(FaultKind::Native, String::new()));
    output.count(FAULTS.iter().position(|kind| *kind == fault.kind()).unwrap_or_default());
    output.text(fault.message());
    // A path may differ between machines.
    let stack = if purpose == Purpose::Hash { &[] } else { fault.stack() };
    output.list(stack, |output, entry| {
        output.text(entry.function());
        output.list(entry.location().as_slice(), |output, location| {
            output.text(location.file());
            output.number(location.line().into());
            output.number(location.column().into());
        });
    });
    output.count(fault.omitted_calls());
}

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
        for values in write_heads(self.machine, self.catalog, &mut self.output) {
            self.wait_values::<false>(values)?;
        }
        let postponed = self.machine.waits.postponed.clone();
        self.output.count(postponed.len());
        Ok(postponed.into_iter().for_each(|id| self.wait(id)))
    }

    pub(super) fn hash_wait(&mut self, index: WaitIndex) -> Result<()> {
        let wait = &self.machine.waits[index];
        let object = wait.object;
        let entry = wait.function.map(|function| self.catalog.function(self.machine, &function));
        let mut cursor = self.output.open(10 * MOST_NUMBER_BYTES);
        // SAFETY: no more than ten numbers are written.
        let values = unsafe {
            let values = write_form::<true>(&mut cursor, (index, wait), entry);
            self.object_at::<true>(&mut cursor, object);
            self.output.close(cursor);
            values
        };
        if self.machine.waits[index].state == State::Stopped(Ending::Failed) {
            write_fault(&mut self.output, &self.machine.waits, index, Purpose::Hash);
        }
        values.map_or(Ok(()), |values| self.wait_values::<true>(values))
    }

    #[inline(always)]
    fn wait_values<const IS_HASH: bool>(&mut self, values: Values) -> Result<()> {
        match values {
            Values::None => Ok(self.output.flag(false)),
            Values::Frame(frame, slots) => {
                self.output.flag(true);
                // SAFETY: the steps and their parts are for the frame's slots at this wait.
                unsafe {
                    self.follow_steps::<IS_HASH>(&frame.steps, slots.cast(), |encoder, part| {
                        let (slot, ty) = &frame.parts[part];
                        encoder.value(slots.add(*slot), ty)
                    })
                }
            }
            Values::Other(index, entry) => self.any_wait_values(index, &entry),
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
