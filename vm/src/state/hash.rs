//! The state hash. It knows objects by class and number, and leaves out garbage, so that it does
//! not depend on when the collector has run, or on rollbacks.

use bpvm_model::error::Result;
use fixedbitset::FixedBitSet;

use super::Purpose;
use super::catalog::Catalog;
use super::encode::Encoder;
use crate::exec::Machine;
use crate::heap::ObjectRef;

/// The objects that a hash has come to.
///
/// A weak reference counts only if its object is reached, which may be found out later. Nearly
/// always it is. So the first pass takes that for granted, and a second is made only if it was wrong.
#[derive(Default)]
pub(super) struct Reach {
    marks: FixedBitSet,
    /// In the order in which they were reached.
    all: Vec<ObjectRef>,
    /// What has been taken for granted. `None` once all that is reached is known.
    assumed: Option<Vec<ObjectRef>>,
}

impl Reach {
    #[inline(always)]
    pub fn add(&mut self, object: ObjectRef) {
        if !self.marks.put(object.index() as usize) {
            self.all.push(object);
        }
    }

    fn has(&self, object: ObjectRef) -> bool {
        self.marks.contains(object.index() as usize)
    }

    /// Whether a weak reference to the object is to be written as one.
    pub fn counts(&mut self, object: ObjectRef) -> bool {
        self.has(object) || self.assumed.as_mut().map(|assumed| assumed.push(object)).is_some()
    }
}

impl Machine {
    /// No call may be under way.
    pub(crate) fn state_hash(&mut self) -> Result<u64> {
        let cached = self.state_cache.hash_catalog.take();
        let mut catalog = cached.unwrap_or_else(|| Catalog::new(&self.image, Purpose::Hash));
        let outcome = self.quietly(usize::MAX, |machine| {
            let mut reach = Reach {
                marks: FixedBitSet::with_capacity(machine.objects.capacity()),
                all: Vec::with_capacity(machine.objects.count),
                assumed: Some(Vec::new()),
            };
            let defaults = machine.classes.iter().filter_map(|class| class.default_object);
            for root in defaults.chain(machine.objects.rooted()).chain(machine.held_objects()) {
                reach.add(root);
            }
            let mut encoder = Encoder::new(machine, &mut catalog);
            encoder.reach = reach;
            let hash = encoder.hash_all()?;
            let assumed = encoder.reach.assumed.take().unwrap_or_default();
            if assumed.into_iter().all(|object| encoder.reach.has(object)) {
                return Ok(hash);
            }
            encoder.shared.clear();
            encoder.last_text = (0, 0);
            encoder.hash_all()
        });
        self.state_cache.hash_catalog = Some(catalog);
        outcome
    }
}

impl Encoder<'_> {
    fn hash_all(&mut self) -> Result<u64> {
        let (mut sum, ()) = self.hashed(Self::machine_state);
        let mut add =
            |(hash, outcome): (u64, Result<()>)| outcome.map(|()| sum = sum.wrapping_add(hash));
        for position in 0..self.machine.waits.capacity() {
            let Some(index) = self.machine.waits.at(position) else { continue };
            add(self.hashed(|encoder| {
                encoder.wait(encoder.machine.waits.id(index));
                encoder.hash_wait(index)
            }))?;
        }
        let mut next = 0;
        while let Some(&object) = self.reach.all.get(next) {
            next += 1;
            add(self.hashed(|encoder| {
                encoder.object(Some(object));
                encoder.object(object.outer());
                encoder.output.count(object.state() as usize);
                match encoder.machine.objects.given_name(object) {
                    Some(name) => encoder.output.text(name),
                    None => encoder.output.count(0),
                }
                if object.is_usable() { encoder.whole_object::<true>(object) } else { Ok(()) }
            }))?;
        }
        Ok(sum)
    }
}
