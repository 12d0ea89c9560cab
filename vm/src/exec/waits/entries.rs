//! Making and freeing the entries of the table of waits, and keeping each in its ring.
//!
//! A ring links all the waits that end with one object, or all the joins of one task. So destroying an object
//! finds its waits without a search, in the order in which they began.

use bpvm_model::error::{Error, Result, error};
use bpvm_model::fault::FaultKind;
use bpvm_model::types::SLOT_BYTES;

use super::slots::{WaitSize, WaitSlots};
use super::table::{Ending, FreeEntries, Kind, State, Wait};
use crate::exec::Machine;
use crate::heap::{ObjectRef, Spent, WaitIndex};
use crate::image::{Function, Linked};

#[inline(always)]
pub(super) fn cost(slots: usize) -> usize {
    // The same with any width of pointer.
    const WAIT_BYTES: usize = 72;
    #[cfg(target_pointer_width = "64")]
    const _: [(); WAIT_BYTES] = [(); size_of::<Wait>()];
    WAIT_BYTES + slots * SLOT_BYTES
}

#[cold]
fn too_many() -> Error {
    error!(FaultKind::OutOfMemory, "too much code is waiting")
}

impl Wait {
    /// Frees the entry of a wait that has no slots, and that the collector need not scan. Says
    /// whether the entry has a generation left, and so can be used again.
    #[inline(always)]
    pub(super) fn vacate(&mut self, index: WaitIndex, spent: &Spent) -> bool {
        self.state = State::Free;
        let Some(generation) = spent.after(index.position(), self.generation) else { return false };
        self.generation = generation;
        true
    }
}

impl Machine {
    /// Zeroed slots for a wait, with the wait itself counted too.
    #[inline(always)]
    pub(super) fn allocate_wait(&mut self, size: WaitSize) -> Result<WaitSlots> {
        self.reserve(cost(size.slots()))?;
        let slots = WaitSlots::allocate(&mut self.heap, size).ok_or_else(too_many)?;
        self.heap.add(cost(size.slots()));
        Ok(slots)
    }

    /// A wait with zero in its slots. The object must be rooted.
    #[inline]
    pub(crate) fn new_wait(
        &mut self,
        kind: Kind,
        state: State,
        function: Option<Linked<Function>>,
        object: Option<ObjectRef>,
    ) -> Result<WaitIndex> {
        let reused = self.population.waits.free.last();
        let index = reused
            .or_else(|| WaitIndex::at(self.population.waits.all.len()))
            .ok_or_else(too_many)?;
        // A collection frees no waits, so the entry stays free meanwhile.
        let slots = self.allocate_wait(WaitSize::of(function))?;
        let waits = &mut self.population.waits;
        waits.count = waits.count.wrapping_add(1);
        waits.free.pop();
        let wait = Wait {
            generation: reused.map_or_else(
                || waits.spent.first(index.position()),
                |index| waits[index].generation,
            ),
            kind,
            state,
            mark: self.collector.wait_mark(),
            order: waits.count,
            object,
            slots,
            ..Wait::RUNNING_NATIVE
        };
        match reused {
            Some(index) => waits[index] = wait,
            None => {
                // By a quarter: doubling would be most of what a wait costs.
                if waits.all.len() == waits.all.capacity() {
                    waits.all.reserve_exact(waits.all.len() / 4 + 16);
                }
                waits.all.push(wait)
            }
        }
        if !matches!(state, State::Stopped(_)) {
            self.enter_ring(index);
        }
        Ok(index)
    }

    /// Frees a wait that has stopped, with its children. A fault that nobody took is reported.
    #[inline]
    pub(crate) fn free_wait(&mut self, index: WaitIndex) {
        // A stopped frame has no child, so this goes no deeper than a `select`'s arms, but for a migration's stand-ins.
        while let Some(child) = self.population.waits[index].child {
            self.population.waits[index].child = self.population.waits[child].sibling;
            bpvm_model::with_stack(|| self.free_wait(child));
        }
        if self.population.waits[index].state == State::Stopped(Ending::Failed)
            && let Some(fault) = self.population.waits.faults.remove(&index)
        {
            self.handlers.report(fault);
        }
        self.release_wait(index);
    }

    #[inline]
    pub(super) fn release_wait(&mut self, index: WaitIndex) {
        self.before_wait_changes(index);
        self.population.waits[index].slots.release(&mut self.heap);
        self.heap.subtract(cost(0));
        let waits = &mut self.population.waits;
        if waits.all[index.position()].vacate(index, &waits.spent) {
            waits.free.push(index);
        }
    }

    pub(super) fn empty_wait(&mut self, index: WaitIndex) {
        self.before_wait_changes(index);
        self.population.waits[index].slots.clear(&mut self.heap);
    }

    /// Frees every wait as the VM ends. No script runs, and no native is told.
    pub(crate) fn free_all_waits(&mut self) {
        for mut wait in std::mem::take(&mut self.population.waits.all) {
            if wait.state != State::Free {
                self.heap.subtract(cost(0));
                wait.slots.release(&mut self.heap);
            }
        }
        self.population.waits.free = FreeEntries::default();
    }

    /// Where the ring that a wait belongs in begins.
    #[inline]
    fn ring_start(&mut self, index: WaitIndex) -> Option<&mut Option<WaitIndex>> {
        match (self.population.waits[index].kind, self.population.waits[index].object) {
            (Kind::Join { task }, _) => Some(&mut self.population.waits[task].joins),
            (_, object) => object.map(|object| self.population.objects.first_wait(object)),
        }
    }

    pub(crate) fn begins_ring(&self, index: WaitIndex) -> bool {
        let start = match (self.population.waits[index].kind, self.population.waits[index].object) {
            (Kind::Join { task }, _) => self.population.waits[task].joins,
            (_, object) => object.and_then(|object| self.population.objects.oldest_wait(object)),
        };
        start == Some(index)
    }

    #[inline(always)]
    pub(super) fn enter_ring(&mut self, index: WaitIndex) {
        let Some(start) = self.ring_start(index) else { return };
        if let Some(first) = *start {
            return self.enter_ring_before(first, index);
        }
        *start = Some(index);
        self.population.waits[index].ring = Some([index; 2]);
    }

    #[inline(never)]
    fn enter_ring_before(&mut self, first: WaitIndex, index: WaitIndex) {
        let last = self.population.waits[first].ring.map_or(index, |ring| ring[0]);
        self.population.waits[index].ring = Some([last, first]);
        self.population.waits.set_neighbour(last, 1, index);
        self.population.waits.set_neighbour(first, 0, index);
    }

    /// Ends a wait without telling its parent.
    #[inline]
    pub(super) fn mark_stopped(&mut self, index: WaitIndex, ending: Ending) {
        self.population.waits.endings = self.population.waits.endings.wrapping_add(1);
        self.population.waits[index].state = State::Stopped(ending);
        let Some([previous, next]) = self.population.waits[index].ring.take() else { return };
        self.population.waits.set_neighbour(previous, 1, next);
        self.population.waits.set_neighbour(next, 0, previous);
        if let Some(start) = self.ring_start(index).filter(|start| **start == Some(index)) {
            *start = (next != index).then_some(next);
        }
    }
}
