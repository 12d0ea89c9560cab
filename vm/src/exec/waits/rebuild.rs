//! What snapshots and reloads need in order to put waits together again.
//!
//! They put each wait back at the index that it had, since tasks and tokens name waits by that.

use bpvm_model::error::Result;

use super::entries::cost;
use super::frames::out_of_order;
use super::slots::WaitSize;
use super::table::{FreeEntries, Kind, State, Wait, Waits};
use crate::exec::Machine;
use crate::heap::{Spent, WaitIndex};

impl Waits {
    /// None of its entries is in use, or on the free list.
    pub fn vacant(generations: impl Iterator<Item = u32>, spent: Spent) -> Self {
        let wait = |generation| Wait { generation, state: State::Free, ..Wait::RUNNING_NATIVE };
        Self { all: generations.map(wait).collect(), spent, ..Self::default() }
    }

    /// Each entry's generation, and whether it is in use.
    pub fn generations(&self) -> impl ExactSizeIterator<Item = (u32, bool)> {
        self.all.iter().map(|wait| (wait.generation, wait.state != State::Free))
    }

    pub fn free(&self) -> impl Iterator<Item = u32> {
        self.free.rest.iter().chain(&self.free.woken).map(|index| index.position() as u32)
    }

    /// The entries must be vacant.
    pub fn set_free(&mut self, free: &[u32]) {
        let rest = free.iter().filter_map(|position| WaitIndex::at(*position as usize)).collect();
        self.free = FreeEntries { rest, woken: None };
    }
}

impl Machine {
    /// Puts a wait into an entry, unless that is in use. It is
    /// linked to nothing yet. The collector must be suspended.
    #[inline(always)]
    pub(crate) fn new_wait_at(
        &mut self,
        index: WaitIndex,
        state: State,
        size: WaitSize,
    ) -> Result<Option<&mut Wait>> {
        let mut slots = self.allocate_wait(size)?;
        let wait = &mut self.population.waits[index];
        if wait.state != State::Free {
            slots.release(&mut self.heap);
            self.heap.subtract(cost(0));
            return Ok(None);
        }
        wait.state = state;
        wait.mark = self.collector.wait_mark();
        wait.slots = slots;
        Ok(Some(wait))
    }

    #[inline(always)]
    pub(crate) fn ensure_in_ring(&mut self, index: WaitIndex) {
        let wait = &self.population.waits[index];
        let belongs_in_one = wait.object.is_some() || matches!(wait.kind, Kind::Join { .. });
        if wait.ring.is_none() && belongs_in_one && !wait.has_stopped() {
            self.enter_ring(index);
        }
    }

    /// Takes a frame away from its awaiter, and postpones a call with the same arguments in its place.
    pub(crate) fn replace_with_fresh_call(&mut self, old: WaitIndex) -> Result<()> {
        let Wait { object, parent, order, .. } = self.population.waits[old];
        let (function, parent) =
            self.population.waits[old].function().zip(parent).ok_or_else(out_of_order)?;
        let new = self.new_wait(Kind::Frame { wait: 0 }, State::Waiting, Some(function), object)?;
        self.population.waits[new]
            .slots
            .copy_inputs(&mut self.heap, &self.population.waits[old].slots);
        let waits = &mut self.population.waits;
        let before = waits.children(parent).find(|child| waits[*child].sibling == Some(old));
        match before {
            Some(before) => waits[before].sibling = Some(new),
            None => waits[parent].child = Some(new),
        }
        waits[new].parent = waits[old].parent.take();
        waits[new].sibling = waits[old].sibling.take();
        waits[new].order = order;
        waits.postponed.push(waits.id(new));
        Ok(())
    }
}
