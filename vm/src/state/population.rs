//! All of a VM's objects and waits as one thing, so that a new set can be built beside the old and
//! then take its place, or be thrown away.

use std::any::TypeId;
use std::sync::Arc;

use bpvm_model::error::Result;
use bpvm_platform::with_stack;

use super::encode::Encoder;
use super::numbering::{Numbering, Spent};
use super::survivors::Survivors;
use crate::exec::{InterruptHandle, Limits, Machine, Waits};
use crate::heap::{ClassState, ObjectRef, Objects};

pub(super) struct Population {
    pub objects: Objects,
    pub waits: Waits,
    pub classes: Vec<ClassState>,
    pub singletons: Vec<(TypeId, ObjectRef)>,
    pub destroyed: Vec<ObjectRef>,
}

/// For the objects, and for the waits.
pub(super) type Both<T> = [T; 2];

impl Population {
    /// Vacant tables with these generations, of which no entry is free yet.
    pub fn vacant([objects, waits]: &Both<Numbering>, spent: Both<Spent>, classes: usize) -> Self {
        let [spent_objects, spent_waits] = spent;
        Self {
            objects: Objects::vacant(objects.opening(&spent_objects), spent_objects.clone()),
            waits: Waits::vacant(waits.opening(&spent_waits), spent_waits.clone()),
            classes: (0..classes).map(|_| ClassState::default()).collect(),
            singletons: Vec::new(),
            destroyed: Vec::new(),
        }
    }
}

impl Encoder<'_> {
    /// What has been written, and the tables that it refers to.
    pub(super) fn finish(self) -> (Vec<u8>, Both<Numbering>) {
        let Machine { objects, waits, .. } = self.machine;
        let objects = Numbering::new(objects.generations(), objects.free(), self.stale_objects);
        (
            self.output.0,
            [objects, Numbering::new(waits.generations(), waits.free(), self.stale_waits)],
        )
    }
}

impl Machine {
    pub(super) fn spent(&self) -> Both<Spent> {
        [
            self.objects.spent.with(self.objects.generations()),
            self.waits.spent.with(self.waits.generations()),
        ]
    }

    /// The collector must be suspended until the roots refer to the population that is in place.
    pub(super) fn swap_population(&mut self, other: &mut Population) {
        std::mem::swap(&mut self.objects, &mut other.objects);
        std::mem::swap(&mut self.waits, &mut other.waits);
        std::mem::swap(&mut self.classes, &mut other.classes);
        std::mem::swap(&mut self.singletons, &mut other.singletons);
        std::mem::swap(&mut self.destroyed, &mut other.destroyed);
        self.has_loose_ends = true;
        self.end_lease();
    }

    /// Frees a population that nothing refers to. No script runs, and no native is told.
    pub(super) fn discard(&mut self, mut population: Population, survivors: &Survivors) {
        self.swap_population(&mut population);
        self.free_all_waits();
        // SAFETY: only the population's own objects refer to them, and its table is dropped next.
        unsafe { self.free_listed_objects(survivors.addresses()) };
        self.swap_population(&mut population);
    }

    /// Points each of the host's roots at the object that its handle finds now, if any.
    pub(super) fn move_roots(&mut self, old: &Population) {
        let mut roots = std::mem::take(&mut self.roots);
        roots.retain_mut(|(guard, object)| {
            let found = self.objects.find(object.index(), old.objects.generation(*object));
            found.filter(|_| Arc::strong_count(guard) > 1).map(|found| *object = found).is_some()
        });
        if !self.unclaimed_roots.is_empty() {
            let kept: foldhash::HashSet<_> =
                roots.iter().map(|(guard, _)| Arc::as_ptr(guard)).collect();
            self.unclaimed_roots.retain(|_, guard| kept.contains(&Arc::as_ptr(guard)));
        }
        self.roots = roots;
    }

    /// Does work that runs no script, between calls, and that the collector neither disturbs nor
    /// notices. It may allocate `room` bytes, and has no other limit.
    pub(super) fn quietly<T>(
        &mut self,
        room: usize,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        assert_eq!(self.nesting, 0, "a call is under way");
        // Or the end of the scope would do this, while the write barrier is off.
        if !self.holds_destroyed {
            self.bury_destroyed();
        }
        let (limits, limit_faults, pace) = (self.limits, self.limit_fault_count, self.pace());
        let interrupt = std::mem::replace(&mut self.interrupt, InterruptHandle::new());
        let was_marking = self.collector.is_marking();
        self.collector.set_marking(false);
        self.collector.is_suspended = true;
        self.set_limits(Limits {
            steps: u64::MAX,
            heap_bytes: self.heap.bytes.saturating_add(room),
            ..limits
        });
        let outcome = with_stack(|| self.scope(work));
        self.collector.is_suspended = false;
        self.collector.set_marking(was_marking);
        (self.interrupt, self.limit_fault_count) = (interrupt, limit_faults);
        self.set_limits(limits);
        self.set_pace(pace);
        outcome
    }
}
