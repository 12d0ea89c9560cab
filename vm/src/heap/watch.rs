//! Telling the library which objects have changed, so that it can keep what it has worked out from
//! them. This borrows the collector's write barrier, which slows other changes, so it lasts only
//! until the outermost call ends. That also keeps it out of snapshots.

use bpvm_model::handle::{Obj, ObjectKey};
use foldhash::HashSet;

use super::collector::Collector;
use super::object::ObjectRef;

#[derive(Default)]
pub(super) struct Watch {
    /// The indices of the objects whose next change is to be noted.
    watched: HashSet<u32>,
    changed: Vec<Obj>,
}

impl Collector {
    /// Has the next change to this object noted.
    pub fn watch(&mut self, object: ObjectRef) {
        self.watch.get_or_insert_default().watched.insert(object.index());
        self.update_barrier();
    }

    #[inline(never)]
    pub fn is_watched(&self, object: ObjectRef) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.watched.contains(&object.index()))
    }

    pub fn note_change(&mut self, key: ObjectKey) {
        if let Some(watch) = &mut self.watch
            && watch.watched.remove(&key.index)
        {
            watch.changed.push(Obj::from_key(key));
        }
    }

    /// The watched objects that have changed since this was last asked; `None` if none is watched.
    pub fn take_changed(&mut self) -> Option<Vec<Obj>> {
        self.watch.as_mut().map(|watch| std::mem::take(&mut watch.changed))
    }

    pub fn stop_watching(&mut self) {
        self.watch = None;
        self.update_barrier();
    }
}
