//! The state hash. It knows objects by class and number, and leaves out garbage, so that it does
//! not depend on when the collector has run, or on rollbacks.

use std::cell::RefCell;

use bpvm_model::error::Result;
use bpvm_model::types::ClassId;
use fixedbitset::FixedBitSet;

use super::codec::{Catalog, Encoder, Fidelity, Naming, Output, Policy};
use super::snapshot::Snapshots;
use crate::exec::{Machine, WaitId};
use crate::heap::{ObjectRef, WaitIndex};

const POLICY: Policy = Policy { fidelity: Fidelity::Digest, ..Policy::EVERYTHING };

/// The objects that a hash has come to. It names each by its class and its number.
///
/// A weak reference counts only if its object is reached, which may be found out later. Nearly
/// always it is. So the first pass takes that for granted, and a second is made only if it was wrong.
struct Reachable(RefCell<Marks>);

struct Marks {
    is_reached: FixedBitSet,
    /// In the order in which they were reached.
    all: Vec<ObjectRef>,
    /// What has been taken for granted. `None` once all that is reached is known.
    assumed: Option<Vec<ObjectRef>>,
}

impl Marks {
    #[inline(always)]
    fn add(&mut self, object: ObjectRef) {
        if !self.is_reached.put(object.index() as usize) {
            self.all.push(object);
        }
    }

    fn has(&self, object: ObjectRef) -> bool {
        self.is_reached.contains(object.index() as usize)
    }

    /// Whether a weak reference to the object is to be written as one.
    #[inline(always)]
    fn counts(&mut self, object: ObjectRef) -> bool {
        if self.has(object) {
            return true;
        }
        let Some(assumed) = &mut self.assumed else { return false };
        assumed.push(object);
        true
    }
}

#[inline(always)]
fn write_name(output: &mut Output, object: Option<ObjectRef>) {
    output.row(
        2,
        #[inline(always)]
        |row| match object {
            Some(object) => {
                row.count(object.class().id.index() + 1);
                row.number(object.number());
            }
            None => row.count(0),
        },
    );
}

impl Naming for Reachable {
    #[inline(always)]
    fn object(&self, encoder: &mut Encoder<'_>, object: Option<ObjectRef>) {
        if let Some(object) = object {
            self.0.borrow_mut().add(object);
        }
        write_name(&mut encoder.output, object);
    }

    fn weak(&self, encoder: &mut Encoder<'_>, object: Option<ObjectRef>) {
        write_name(
            &mut encoder.output,
            object.filter(|it| it.is_valid() && self.0.borrow_mut().counts(*it)),
        );
    }

    fn class(&self, encoder: &mut Encoder<'_>, class: Option<ClassId>) {
        encoder.output.optional(class.map(ClassId::index));
    }

    fn wait(&self, encoder: &mut Encoder<'_>, id: WaitId) {
        match encoder.machine.population.waits.find(id) {
            Some(index) => write_wait_name(encoder, index),
            None => encoder.reference(None),
        }
    }
}

/// A wait is known by when it began. An arm has only its place in its `select`, so its parent counts too.
#[inline(always)]
fn write_wait_name(encoder: &mut Encoder<'_>, index: WaitIndex) {
    let waits = &encoder.machine.population.waits;
    let orders = waits.lineage(index).take(2).map(|it| u64::from(waits[it].order));
    encoder.output.bits(orders.fold(1, |all, order| all << 32 ^ order));
}

impl Snapshots {
    /// No call may be under way.
    pub fn hash(&mut self, machine: &mut Machine) -> Result<u64> {
        let cache = self.cache(machine);
        let catalog =
            cache.hash_catalog.get_or_insert_with(|| Catalog::new(machine.image(), POLICY));
        machine.with_collector_suspended(usize::MAX, |machine| {
            let mut marks = Marks {
                is_reached: FixedBitSet::with_capacity(machine.population.objects.capacity()),
                all: Vec::with_capacity(machine.population.objects.count()),
                assumed: Some(Vec::new()),
            };
            for root in machine
                .population
                .default_objects()
                .chain(machine.population.objects.rooted())
                .chain(machine.roots.held())
            {
                marks.add(root);
            }
            let reachable = Reachable(RefCell::new(marks));
            let hash = reachable.hash_all(&mut Encoder::new(machine, catalog, Some(&reachable)))?;
            let assumed = reachable.0.borrow_mut().assumed.take().unwrap_or_default();
            if assumed.into_iter().all(|object| reachable.0.borrow().has(object)) {
                return Ok(hash);
            }
            reachable.hash_all(&mut Encoder::new(machine, catalog, Some(&reachable)))
        })
    }
}

impl Reachable {
    fn at(&self, position: usize) -> Option<ObjectRef> {
        self.0.borrow().all.get(position).copied()
    }

    /// Adds up a hash of each wait and each object, so that their order in the tables does not matter.
    fn hash_all(&self, encoder: &mut Encoder<'_>) -> Result<u64> {
        let (mut sum, ()) = encoder.hashed(Encoder::machine_state);
        for position in 0..encoder.machine.population.waits.capacity() {
            let Some(index) = encoder.machine.population.waits.at(position) else { continue };
            let (hash, outcome) = encoder.hashed(|encoder| {
                write_wait_name(encoder, index);
                encoder.hash_wait(index)
            });
            outcome?;
            sum = sum.wrapping_add(hash);
        }
        let mut next = 0;
        while let Some(object) = self.at(next) {
            next += 1;
            let (hash, outcome) = encoder.hashed(|encoder| {
                write_name(&mut encoder.output, Some(object));
                self.object(encoder, object.outer());
                encoder.output.count(object.state() as usize);
                match encoder.machine.population.objects.given_name(object) {
                    Some(name) => encoder.output.text(name),
                    None => encoder.output.count(0),
                }
                if object.is_usable() { encoder.whole_object::<true>(object) } else { Ok(()) }
            });
            outcome?;
            sum = sum.wrapping_add(hash);
        }
        Ok(sum)
    }
}
