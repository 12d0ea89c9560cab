//! Telling the library which objects have changed, so that it can keep what it has worked out from them.
//!
//! This borrows the collector's write barrier, which slows other changes. So a watch lasts only until the outermost call
//! ends, which also keeps it out of snapshots. A server has a second one, the journal, which lasts for as long as it listens.

use bpvm_model::handle::{Obj, ObjectKey};
use fixedbitset::FixedBitSet;
use foldhash::HashSet;

use super::collector::Collector;
use super::object::ObjectRef;

#[derive(Default)]
pub(super) struct Watch {
    /// The indices of the objects whose next change is to be noted.
    watched: HashSet<u32>,
    changed: Vec<Obj>,
}

/// The same for a great many objects.
#[derive(Default)]
pub(super) struct Journal {
    watched: FixedBitSet,
    changed: Vec<Obj>,
}

impl Collector {
    /// Has the next change to this object noted.
    pub fn watch(&mut self, object: ObjectRef) {
        self.watch.get_or_insert_default().watched.insert(object.index());
        self.update_barrier();
    }

    /// Has it noted in the journal. If the object is freed first, another that gets its index may be noted in its place.
    pub fn track(&mut self, object: ObjectRef) {
        self.journal.get_or_insert_default().watched.grow_and_insert(object.index() as usize);
        self.update_barrier();
    }

    #[inline(never)]
    pub fn is_watched(&self, object: ObjectRef) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.watched.contains(&object.index()))
            || self
                .journal
                .as_ref()
                .is_some_and(|journal| journal.watched.contains(object.index() as usize))
    }

    pub fn note_change(&mut self, key: ObjectKey) {
        if let Some(watch) = &mut self.watch
            && watch.watched.remove(&key.index)
        {
            watch.changed.push(Obj::from_key(key));
        }
        if let Some(journal) = &mut self.journal
            && journal.watched.contains(key.index as usize)
        {
            journal.watched.remove(key.index as usize);
            journal.changed.push(Obj::from_key(key));
        }
    }

    /// The watched objects that have changed since this was last asked; `None` if none is watched.
    pub fn take_changed(&mut self) -> Option<Vec<Obj>> {
        self.watch.as_mut().map(|watch| std::mem::take(&mut watch.changed))
    }

    pub fn take_journal(&mut self) -> Vec<Obj> {
        self.journal
            .as_mut()
            .map(|journal| std::mem::take(&mut journal.changed))
            .unwrap_or_default()
    }

    pub fn stop_watching(&mut self) {
        self.watch = None;
        self.update_barrier();
    }

    pub fn close_journal(&mut self) {
        self.journal = None;
        self.update_barrier();
    }
}
