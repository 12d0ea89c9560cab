//! Writing the waits: first their trees, and then what each holds.

use std::rc::Rc;

use smallvec::SmallVec;

use super::catalog::FunctionEntry;
use super::{Encoder, Purpose};
use crate::error::Result;
use crate::fault::{Fault, FaultKind};
use crate::image::Function;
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
    pub(super) fn function(&mut self, function: &Function) -> Rc<FunctionEntry> {
        let entry = self.catalog.function(self.machine, function);
        match self.purpose() {
            Purpose::Hash => self.output.text(&function.name),
            _ => self.output.count(entry.number),
        }
        entry
    }

    pub(super) fn wait(&mut self, id: WaitId) {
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
        let mut order: Vec<_> = waits.indices().filter(|it| waits[*it].parent.is_none()).collect();
        let mut next = 0;
        while let Some(&parent) = order.get(next) {
            order.extend(waits.children(parent));
            next += 1;
        }
        let objects = &self.machine.objects;
        let firsts = objects.first_waits().chain(order.iter().filter_map(|it| waits[*it].joins));
        let rings: Vec<_> = firsts.flat_map(|first| waits.ring(Some(first))).collect();

        for &index in &order {
            self.output.count(index.position());
            self.output.optional(self.machine.waits[index].parent.map(WaitIndex::position));
            self.wait_head(index);
        }
        self.output.list(&rings, |output, index| output.count(index.position()));
        order.into_iter().try_for_each(|index| self.wait_values(index))?;
        let postponed = self.machine.waits.postponed.clone();
        self.output.count(postponed.len());
        Ok(postponed.into_iter().for_each(|id| self.wait(id)))
    }

    pub(super) fn wait_head(&mut self, index: WaitIndex) {
        let wait = &self.machine.waits[index];
        let (kind, state, function, object) = (wait.kind, wait.state, wait.function, wait.object);
        self.output.count(STATES.iter().position(|it| *it == state).unwrap_or_default());
        self.output.number(wait.order.into());
        let (tag, detail) = match kind {
            Kind::Frame { wait } => (0, if state == State::Waiting { wait as usize } else { 0 }),
            Kind::Native => (1, 0),
            Kind::Listener { announces_destruction } => (2, announces_destruction.into()),
            Kind::Join { .. } if self.purpose() == Purpose::Hash => (3, 0),
            Kind::Join { task } => (3, task.position()),
            Kind::Select { winner } => (4, winner.map_or(0, |arm| arm as usize + 1)),
        };
        [tag, detail].into_iter().for_each(|number| self.output.count(number));
        self.output.flag(function.is_some());
        function.into_iter().for_each(|function| _ = self.function(&function));
        self.object(object);
        if state == State::Stopped(Ending::Failed) {
            let fault = self.machine.waits.faults.get(&index).map(|it| it.clone().into_fault());
            self.fault(&fault.unwrap_or_else(|| Fault::new(FaultKind::Native, String::new())));
        }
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

    pub(super) fn wait_values(&mut self, index: WaitIndex) -> Result<()> {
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
            for ty in &self.catalog.function(self.machine, &function).inputs {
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
