//! The events that the VM raises as an object begins and ends.
//!
//! They are ordinary events of `Object`. That is how the library's `Actor` hears of its creation
//! and its end, although the VM knows no actors.

use bpvm_model::error::{Error, Result};
use bpvm_model::handle::Obj;
use smallvec::{SmallVec, smallvec};

use super::Machine;
use super::call::LifecycleEvent;
use crate::heap::ObjectRef;
use crate::image::VirtualSlot;

impl Machine {
    /// Finishes a rooted object that has its properties.
    #[inline]
    pub(crate) fn construct(
        &mut self,
        object: ObjectRef,
        creator: Option<ObjectRef>,
    ) -> Result<()> {
        self.begin_construction(object, creator)?;
        self.finish_construction(object)
    }

    #[inline(always)]
    pub(crate) fn finish_construction(&mut self, object: ObjectRef) -> Result<()> {
        self.raise(LifecycleEvent::AfterConstruct, object, None)
    }

    #[inline]
    pub(crate) fn begin_construction(
        &mut self,
        object: ObjectRef,
        creator: Option<ObjectRef>,
    ) -> Result<()> {
        self.raise(LifecycleEvent::BeforeConstruct, object, creator)?;
        if object.class().memory.components.is_empty() {
            return self.raise(LifecycleEvent::Construct, object, None);
        }
        self.construct_parts(object)
    }

    /// Tells a save game's objects that they have their values, the one that was saved last; and
    /// ends the construction of those that are not components.
    pub(crate) fn finish_loading(
        &mut self,
        made: &[ObjectRef],
        all: &[Option<ObjectRef>],
    ) -> Result<()> {
        for object in all.iter().flatten().rev() {
            self.raise(LifecycleEvent::PostLoad, *object, None)?;
        }
        for object in made {
            self.raise(LifecycleEvent::AfterConstruct, *object, None)?;
        }
        Ok(())
    }

    pub(crate) fn raise_post_reload(&mut self, object: ObjectRef) -> Result<()> {
        self.raise(LifecycleEvent::PostReload, object, None)
    }

    /// The objects whose `PostReload` does something, in the order of the table.
    pub(crate) fn listeners_for_reload(&self) -> Vec<Obj> {
        let slot = VirtualSlot { interface: None, index: LifecycleEvent::PostReload as u32 };
        let listens = |it: &ObjectRef| {
            it.is_valid() && !it.is_template() && !it.class().dispatch(slot).is_empty
        };
        self.live_objects().filter(listens).map(|it| Obj::from_key(self.key_of(it))).collect()
    }

    pub(crate) fn construct_parts(&mut self, object: ObjectRef) -> Result<()> {
        for component in object.components() {
            self.with_room(|machine| machine.construct_parts(component))?;
        }
        self.raise(LifecycleEvent::Construct, object, None)
    }

    /// Ends a rooted object and its components, and then their waits. Default objects cannot be
    /// destroyed. With a limit fault, given or met, they are still ended, but no script runs.
    pub(crate) fn destroy(&mut self, object: ObjectRef, mut limit: Option<Error>) -> Result<()> {
        if self.is_protected(object) {
            return limit.map_or(Ok(()), Err);
        }
        if object.class().memory.components.is_empty() {
            return self.destroy_alone(object, limit);
        }
        let mut ending: SmallVec<[ObjectRef; 4]> = SmallVec::new();
        let mut found: SmallVec<[ObjectRef; 4]> = smallvec![object];
        while let Some(next) = found.pop() {
            if next.is_template() || next.is_ending() {
                continue;
            }
            ending.push(next);
            limit = self.begin_ending(next, limit);
            let first = found.len();
            found.extend(next.components());
            found[first..].reverse();
        }
        for object in &ending {
            self.mark_destroyed(*object);
        }
        self.settle_after(limit, |machine| {
            for object in &ending {
                machine.end_waits_of(*object);
            }
        })
    }

    /// The same for an object with no components, which needs no lists.
    #[inline(always)]
    fn destroy_alone(&mut self, object: ObjectRef, limit: Option<Error>) -> Result<()> {
        if object.is_template() || object.is_ending() {
            return limit.map_or(Ok(()), Err);
        }
        let limit = self.begin_ending(object, limit);
        self.mark_destroyed(object);
        if self.population.objects.first_wait(object).is_none() {
            return limit.map_or(Ok(()), Err);
        }
        self.settle_after(limit, |machine| machine.end_waits_of(object))
    }

    /// Gives the limit fault that there was, or that the object's own end has met.
    #[inline(always)]
    fn begin_ending(&mut self, object: ObjectRef, limit: Option<Error>) -> Option<Error> {
        object.begin_ending();
        limit.or_else(|| self.raise(LifecycleEvent::BeforeDestroy, object, None).err())
    }
}
