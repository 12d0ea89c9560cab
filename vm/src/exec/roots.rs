//! What the host keeps alive: the objects that it holds a `Root` of, and its pins.
//!
//! A handle is no root. So whatever the host has been given, or has passed in, during a call is pinned
//! until that call ends. The pins are a stack, and a scope lets go of its own by cutting that back.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::heap::{CountedDelegate, DelegateRef, Heap, ObjectRef, Objects, Traced};

#[derive(Default)]
pub(crate) struct Roots {
    pins: Vec<Traced>,
    /// Each with the guard whose other ends are the host's `Root`s.
    held: Vec<(Arc<()>, ObjectRef)>,
    /// By their objects' indices, the guards of the roots that another VM's snapshot has brought.
    unclaimed: HashMap<u32, Arc<()>>,
    /// The last large delegate that was copied for the host, after its number. It is a root too.
    recent_delegate: Option<(u64, CountedDelegate)>,
    delegates_copied: u64,
}

impl Roots {
    #[inline(always)]
    pub fn pin(&mut self, slot: Traced) {
        self.pins.push(slot);
    }

    #[inline(always)]
    pub fn pin_count(&self) -> usize {
        self.pins.len()
    }

    /// Lets go of all pins but the first so many.
    #[inline(always)]
    pub fn unpin_to(&mut self, count: usize) {
        self.pins.truncate(count);
    }

    /// The pins, and the delegate that is remembered.
    pub fn pins(&self) -> impl Iterator<Item = Traced> {
        let delegate =
            self.recent_delegate.as_ref().map(|(_, delegate)| Traced::cell(*delegate.get()));
        self.pins.iter().copied().chain(delegate)
    }

    /// Keeps an object alive for as long as a clone of the guard that it gives.
    pub fn hold(&mut self, object: ObjectRef) -> Arc<()> {
        if !self.unclaimed.is_empty() {
            self.unclaimed.remove(&object.index());
        }
        // Tidying only when the list is full keeps the cost for each root constant.
        if self.held.len() == self.held.capacity() {
            self.forget_dropped();
            self.held.reserve(self.held.len());
        }
        let guard = Arc::new(());
        self.held.push((guard.clone(), object));
        guard
    }

    /// Keeps an object that was held in the VM that a snapshot came from, until this host roots it.
    pub fn hold_until_claimed(&mut self, object: ObjectRef) {
        let guard = self.unclaimed.entry(object.index()).or_default();
        self.held.push((guard.clone(), object));
    }

    /// The objects that the host holds a `Root` of.
    pub fn held(&self) -> impl Iterator<Item = ObjectRef> {
        self.held
            .iter()
            .filter(|(guard, _)| Arc::strong_count(guard) > 1)
            .map(|(_, object)| *object)
    }

    pub fn forget_dropped(&mut self) {
        self.held.retain(|(guard, _)| Arc::strong_count(guard) > 1);
    }

    /// Points each root at the object that its handle finds in a new table, and drops it if there is none.
    pub fn move_to(&mut self, old: &Objects, new: &Objects) {
        self.forget_dropped();
        self.held.retain_mut(|(_, object)| {
            let Some(found) = new.find(object.index(), old.generation(*object)) else {
                return false;
            };
            *object = found;
            true
        });
        if !self.unclaimed.is_empty() {
            let kept: HashSet<_> = self.held.iter().map(|(guard, _)| Arc::as_ptr(guard)).collect();
            self.unclaimed.retain(|_, guard| kept.contains(&Arc::as_ptr(guard)));
        }
    }

    /// Keeps a delegate that the host is about to get a copy of, in place of the last. Gives the number
    /// by which that copy is known again.
    pub fn remember_delegate(&mut self, heap: &mut Heap, delegate: DelegateRef) -> u64 {
        let counted = CountedDelegate::new(delegate);
        self.forget_delegate(heap);
        self.delegates_copied += 1;
        self.recent_delegate = Some((self.delegates_copied, counted));
        self.delegates_copied
    }

    /// The delegate that the copy with this number was made from, if it is still remembered.
    pub fn remembered_delegate(&self, number: u64) -> Option<DelegateRef> {
        self.recent_delegate.as_ref().filter(|it| it.0 == number).map(|it| it.1.get())
    }

    pub fn forget_delegate(&mut self, heap: &mut Heap) {
        if let Some((_, delegate)) = self.recent_delegate.take() {
            delegate.release(heap);
        }
    }
}
