//! Writing the waits: first their trees, and then what each holds.
//!
//! A parent comes before its children, so that a reader can refuse a cycle just by asking for each
//! parent to be there.

use bpvm_model::error::Result;
use bpvm_model::fault::{Fault, FaultKind};
use bpvm_model::types::Type;

use super::catalog::{Catalog, FunctionEntry};
use super::encode::{Encoder, reference_number};
use super::memory::FrameValues;
use super::policy::Fidelity;
use super::wire::{Output, Row};
use crate::exec::{Ending, Kind, Machine, State, Wait, Waits};
use crate::heap::WaitIndex;

/// A position here is a tag in files.
pub(crate) const STATES: [State; 4] = [
    State::Waiting,
    State::Stopped(Ending::Finished),
    State::Stopped(Ending::Failed),
    State::Stopped(Ending::Cancelled),
];

/// The same, for the faults that a wait can end with.
pub(crate) const FAULTS: [FaultKind; 8] = {
    use FaultKind::*;
    [Native, NoneAccess, Destroyed, OutOfRange, MissingKey, DivideByZero, AssertFailed, ModStopped]
};

/// What is left to write of a wait after its head.
#[derive(Clone, Copy)]
enum Values<'a> {
    /// A flag that says that a native keeps nothing.
    None,
    Frame(FrameValues<'a>),
    Other(WaitIndex, &'a FunctionEntry),
}

/// Writes the trees and the rings. Gives what is left of those waits, in the same order.
#[inline(never)]
fn write_heads<'a>(
    machine: &Machine,
    catalog: &'a Catalog,
    output: &mut Output,
) -> Vec<Values<'a>> {
    let waits = &machine.population.waits;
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
            let entry = wait.function().map(|function| catalog.function(machine, function));
            let values = output.row(
                10,
                #[inline(always)]
                |row| {
                    row.count(index.position());
                    row.count(wait.parent.map_or(0, |parent| parent.position() + 1));
                    let values = write_form::<false>(row, (index, wait), entry);
                    row.count(reference_number(wait.object.map(|object| object.index() as usize)));
                    values
                },
            );
            if let Some(values) = values {
                unwritten.push(values);
            }
            if wait.state == State::Stopped(Ending::Failed) {
                write_fault(output, waits, index, catalog.policy.fidelity);
            }
            next = wait.child.or_else(|| waits.after_descendants(wait));
        }
    }
    output.list(&rings, |output, index| output.count(index.position()));
    unwritten
}

/// Writes the part of a head that a snapshot and a hash share, and gives what is left of the wait.
#[inline(always)]
fn write_form<'a, const IS_HASH: bool>(
    row: &mut Row,
    (index, wait): (WaitIndex, &Wait),
    function: Option<&'a FunctionEntry>,
) -> Option<Values<'a>> {
    // The two usual forms come first. For them, most of the numbers are constants.
    if let (State::Waiting, Some(entry)) = (wait.state, function) {
        if wait.kind == Kind::Native && !wait.slots.has_slots() {
            write_numbers::<IS_HASH>(row, (State::Waiting, wait.order), (1, 0), function);
            return Some(Values::None);
        }
        if let Kind::Frame { wait: number } = wait.kind
            && let Some(Some(steps)) = entry.frames.get((number as usize).wrapping_sub(1))
            && let Some(frame) = FrameValues::new(steps, &wait.slots)
        {
            let kind = (0, number as usize);
            write_numbers::<IS_HASH>(row, (State::Waiting, wait.order), kind, function);
            return Some(Values::Frame(frame));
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
    write_numbers::<IS_HASH>(row, (wait.state, wait.order), kind, function);

    function.map(|function| Values::Other(index, function))
}

#[inline(always)]
fn write_numbers<const IS_HASH: bool>(
    row: &mut Row,
    (state, order): (State, u32),
    (kind, detail): (u8, usize),
    function: Option<&FunctionEntry>,
) {
    row.tag(STATES.iter().position(|it| *it == state).unwrap_or_default() as u8);
    row.number(order.into());
    row.tag(kind);
    row.count(detail);
    row.flag(function.is_some());
    match function {
        Some(function) if IS_HASH => row.bits(function.name_hash),
        Some(function) => row.count(function.number),
        None => {}
    }
}

#[cold]
fn write_fault(output: &mut Output, waits: &Waits, index: WaitIndex, fidelity: Fidelity) {
    let fault = waits.faults.get(&index).map(|error| error.clone().into_fault());
    let fault = fault.unwrap_or_else(|| Fault::new(FaultKind::Native, String::new()));
    output.count(FAULTS.iter().position(|kind| *kind == fault.kind()).unwrap_or_default());
    output.text(fault.message());
    // A path may differ between machines.
    let stack = if fidelity == Fidelity::Digest { &[] } else { fault.stack() };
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
    pub(crate) fn all_waits(&mut self) -> Result<()> {
        for values in write_heads(self.machine, self.catalog, &mut self.output) {
            self.wait_values::<false>(values)?;
        }
        let postponed = self.machine.population.waits.postponed.clone();
        self.output.count(postponed.len());
        for id in postponed {
            self.wait(id);
        }
        Ok(())
    }

    pub(crate) fn hash_wait(&mut self, index: WaitIndex) -> Result<()> {
        let wait = &self.machine.population.waits[index];
        let object = wait.object;
        let entry = wait.function().map(|function| self.catalog.function(self.machine, function));
        let values = self.output.row(
            6,
            #[inline(always)]
            |row| write_form::<true>(row, (index, wait), entry),
        );
        self.object(object);
        if self.machine.population.waits[index].state == State::Stopped(Ending::Failed) {
            write_fault(&mut self.output, &self.machine.population.waits, index, Fidelity::Digest);
        }
        values.map_or(Ok(()), |values| self.wait_values::<true>(values))
    }

    #[inline(always)]
    fn wait_values<const IS_HASH: bool>(&mut self, values: Values<'_>) -> Result<()> {
        match values {
            Values::None => {
                self.output.flag(false);
                Ok(())
            }
            Values::Frame(frame) => {
                self.output.flag(true);
                self.frame_values::<IS_HASH>(frame)
            }
            Values::Other(index, entry) => self.any_wait_values(index, entry),
        }
    }

    #[inline(never)]
    fn any_wait_values(&mut self, index: WaitIndex, entry: &FunctionEntry) -> Result<()> {
        let wait = &self.machine.population.waits[index];
        let Some(function) = wait.function() else { return Ok(()) };
        let Wait { kind, state, .. } = *wait;
        let layout = function.wait_layout();
        match (state, kind, &layout.result) {
            (State::Stopped(Ending::Finished), _, Some((range, ty))) => {
                return self.wait_value(index, range.start, ty);
            }
            (State::Stopped(_), ..) => return Ok(()),
            (_, Kind::Listener { .. }, _) => return self.wait_value(index, 0, &layout.types[0]),
            _ => self.output.flag(!layout.kinds.is_empty()),
        }
        if layout.kinds.is_empty() {
            return Ok(());
        }
        let mut slot = 0;
        for ty in &entry.inputs {
            self.wait_value(index, slot, ty)?;
            slot += self.machine.image().registry.width(ty);
        }
        let Kind::Frame { wait: number } = kind else { return Ok(()) };
        let registry = &self.machine.linked_image().registry;
        for value in function.values_at_wait(number) {
            let slot_of = |part| function.slot_at_wait(number, value.register.plus(part));
            if let Some(slot) = slot_of(0).filter(|_| registry.width(&value.ty) == 1) {
                self.wait_value(index, slot, &value.ty)?;
                continue;
            }
            // Of a struct, the wait may keep only a part. The rest is written as zeroes.
            self.with_scratch(&value.ty, |encoder, whole| {
                for (part, leaf) in registry.leaves(&value.ty).iter().enumerate() {
                    if let Some(slot) = slot_of(part) {
                        let kept = encoder.machine.population.waits[index]
                            .slots
                            .value(registry, slot, leaf);
                        whole.part(registry, part, leaf).assign(
                            &mut encoder.machine.heap,
                            registry,
                            kept.get(),
                        );
                    }
                }
                encoder.value(whole.get())
            })?;
        }
        Ok(())
    }

    fn wait_value(&mut self, index: WaitIndex, slot: usize, ty: &Type) -> Result<()> {
        let value = self.machine.population.waits[index].slots.value(
            &self.machine.image().registry,
            slot,
            ty,
        );
        self.value(value.get())
    }
}
