//! Telling the library which objects have changed, so that it can keep what it has worked out from
//! them. This borrows the collector's write barrier, which slows other changes, so it lasts only
//! until the outermost call ends. That also keeps it out of snapshots.

use bpvm_model::error::Result;
use bpvm_model::handle::Obj;
use foldhash::HashSet;

use super::object::ObjectRef;
use crate::api::Runtime;
use crate::exec::{Handle, Machine};

#[derive(Default)]
pub(super) struct Watch {
    /// The indices of the objects whose next change is to be noted.
    watched: HashSet<u32>,
    changed: Vec<Obj>,
}

impl Machine {
    #[inline(never)]
    pub(super) fn is_watched(&self, object: ObjectRef) -> bool {
        self.collector.watch.as_ref().is_some_and(|watch| watch.watched.contains(&object.index()))
    }

    pub(super) fn note_change(&mut self, object: ObjectRef) {
        let key = self.key_of(object);
        if let Some(watch) = &mut self.collector.watch
            && watch.watched.remove(&object.index())
        {
            watch.changed.push(Obj::from_key(key));
        }
    }

    pub(crate) fn stop_watching(&mut self) {
        self.collector.watch = None;
        self.collector.update_barrier();
    }
}

impl Runtime {
    /// Has the next change to an object noted: one by Rust, or a script's to a `watched` property.
    /// A call must be under way.
    #[doc(hidden)]
    pub fn watch(&mut self, object: impl Handle) -> Result<()> {
        let machine = &mut self.machine;
        let index = machine.peek(object.handle().key)?.index();
        machine.collector.watch.get_or_insert_default().watched.insert(index);
        machine.collector.update_barrier();
        machine.has_loose_ends = true;
        Ok(())
    }

    /// The watched objects that have changed since this was last asked. `None` if nothing has been
    /// watched in this outermost call, so that anything may have.
    #[doc(hidden)]
    pub fn take_changed(&mut self) -> Option<Vec<Obj>> {
        self.machine.collector.watch.as_mut().map(|watch| std::mem::take(&mut watch.changed))
    }
}
