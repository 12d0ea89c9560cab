//! The state hash. It knows objects by class and number, and leaves out garbage, so that it does
//! not depend on when the collector has run, or on rollbacks.

use super::catalog::Catalog;
use super::{Encoder, Purpose};
use crate::error::Result;
use crate::machine::Machine;

impl Machine {
    /// No call may be under way.
    pub(crate) fn state_hash(&mut self) -> Result<u64> {
        let cached = self.state_cache.hash_catalog.take();
        let mut catalog = cached.unwrap_or_else(|| Catalog::new(&self.image, Purpose::Hash));
        let outcome = self.quietly(usize::MAX, |machine| {
            let defaults = machine.classes.iter().filter_map(|class| class.default_object);
            let rooted =
                machine.all_objects().into_iter().filter(|it| machine.objects.is_rooted(*it));
            let roots =
                defaults.chain(rooted).chain(machine.held_objects()).map(|it| it.index()).collect();
            let mut encoder = Encoder::new(machine, &mut catalog);
            encoder.reached = roots;
            // A weak reference counts only if its object is reached, which the first pass finds out.
            encoder.hash_all()?;
            encoder.shared.clear();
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
        for index in self.machine.waits.indices().collect::<Vec<_>>() {
            add(self.hashed(|encoder| {
                encoder.wait(encoder.machine.waits.id(index));
                encoder.wait_head(index);
                encoder.wait_values(index)
            }))?;
        }
        let mut next = 0;
        while let Some(object) =
            self.reached.get_index(next).and_then(|it| self.machine.objects.at(*it as usize))
        {
            next += 1;
            add(self.hashed(|encoder| {
                encoder.object(Some(object));
                encoder.object(object.outer());
                encoder.output.count(object.state() as usize);
                encoder
                    .output
                    .text(encoder.machine.objects.given_name(object).map_or("", |name| name));
                if object.is_usable() { encoder.members(object, None) } else { Ok(()) }
            }))?;
        }
        Ok(sum)
    }
}
