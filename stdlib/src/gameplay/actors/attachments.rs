//! Following scene components up to their actors, at a cost that does not grow with a long chain.
//!
//! A short chain is walked each time. For a long one the results are kept, until a component in it
//! changes or the outermost call ends.

use bpvm::{Obj, Result, Runtime, Transform};
use foldhash::{HashMap, HashSet};

use super::component::ActorComponent;
use super::scene::SceneComponent;
use crate::gameplay::world::World;
use crate::space::Space;

type Node = Obj<SceneComponent>;

/// A chain of up to so many is worked out afresh each time.
const SHORT_CHAIN: usize = 16;

/// The spaces of components in long chains. They are kept until the component or one above it
/// changes, and at most until the outermost call ends.
#[derive(Default)]
pub struct KnownSpaces(HashMap<Obj, Known>);

struct Known {
    space: Space,
    /// The end of its chain, and where that one's actor was. Actors are not watched.
    top: (Node, Transform),
    /// Those whose spaces were worked out from this one.
    below: HashSet<Obj>,
}

/// A parent that was destroyed in this frame still has its place.
fn parent_of(runtime: &Runtime, node: Node) -> Option<Node> {
    runtime.get(node).ok()?.attach_parent.filter(|parent| runtime.get(*parent).is_ok())
}

/// Attaching refuses a cycle, but a damaged file could bring one.
fn ancestors(runtime: &Runtime, node: Node) -> impl Iterator<Item = Node> {
    let parents = std::iter::successors(parent_of(runtime, node), |it| parent_of(runtime, *it));
    parents.take(runtime.object_count())
}

/// Where the actor of a chain's last component is.
fn origin(runtime: &mut Runtime, top: Node) -> Result<Transform> {
    let actor = ActorComponent::get_owner(runtime, top.upcast())?;
    let actor = actor.and_then(|actor| runtime.get(actor).ok());
    Ok(actor.map(|actor| actor.get_transform()).unwrap_or_default())
}

/// The space that a component's own transform is relative to.
pub fn space_around(runtime: &mut Runtime, node: Node) -> Result<Space> {
    let chain: Vec<_> = ancestors(runtime, node).take(SHORT_CHAIN + 1).collect();
    runtime.charge_steps(chain.len())?;
    if chain.len() > SHORT_CHAIN {
        return runtime.as_one_call(|runtime| {
            let mut known = std::mem::take(&mut World::of(runtime)?.known_spaces);
            let space = known.space_of(runtime, chain[0])?;
            World::of(runtime)?.known_spaces = known;
            Ok(space)
        });
    }
    let mut space = Space::of(origin(runtime, *chain.last().unwrap_or(&node))?);
    for ancestor in chain.into_iter().rev() {
        space = space.place(runtime.get(ancestor)?.relative_transform());
    }
    Ok(space)
}

/// Whether `upper` is among the ancestors of `lower`. If it is, it has at least as many components
/// below it as lie between the two, so the way up is followed no further than that.
pub fn is_above(runtime: &mut Runtime, upper: Node, lower: Node) -> Result<bool> {
    let mut lists = vec![(upper, runtime.get(upper)?.attached.iter())];
    let mut has_more_below = || loop {
        let Some((parent, list)) = lists.last_mut() else { return false };
        let parent = *parent;
        let Some(child) = list.next() else {
            lists.pop();
            continue;
        };
        if let Some(found) = runtime.get(*child).ok().filter(|it| it.attach_parent == Some(parent))
        {
            lists.push((*child, found.attached.iter()));
        }
        return true;
    };
    let mut looks = 0;
    let is_above = ancestors(runtime, lower)
        .take_while(|_| {
            looks += 1;
            // Components that have come from a save game and are in no actor are on no list.
            has_more_below() || looks <= SHORT_CHAIN
        })
        .any(|ancestor| ancestor == upper);
    runtime.charge_steps(looks).map(|()| is_above)
}

impl KnownSpaces {
    fn space_of(&mut self, runtime: &mut Runtime, node: Node) -> Result<Space> {
        match runtime.take_changed() {
            Some(changed) => self.forget(changed),
            None => *self = Self::default(),
        }
        let mut unknown = self.unknown_from(runtime, node);
        let nearest = unknown.last().map_or(Some(node), |last| parent_of(runtime, *last));
        let mut base = nearest.and_then(|it| Some((it, self.0.get(&it.untyped())?.top)));
        if let Some((_, (top, then))) = base
            && origin(runtime, top)? != then
        {
            self.forget(vec![top.untyped()]);
            unknown = self.unknown_from(runtime, node);
            base = None;
        }
        runtime.charge_steps(unknown.len())?;

        let mut above = base.map(|(above, _)| above.untyped());
        let (mut space, top) = match above.and_then(|above| self.0.get(&above)) {
            Some(known) => (known.space, known.top),
            None => {
                let top = *unknown.last().unwrap_or(&node);
                let origin = origin(runtime, top)?;
                (Space::of(origin), (top, origin))
            }
        };
        for next in unknown.into_iter().rev() {
            space = space.place(runtime.get(next)?.relative_transform());
            runtime.watch(next)?;
            if let Some(known) = above.and_then(|above| self.0.get_mut(&above)) {
                known.below.insert(next.untyped());
            }
            self.0.insert(next.untyped(), Known { space, top, below: HashSet::default() });
            above = Some(next.untyped());
        }
        Ok(space)
    }

    /// A component and its ancestors, as far as their spaces are not known.
    fn unknown_from(&self, runtime: &Runtime, node: Node) -> Vec<Node> {
        let chain = std::iter::once(node).chain(ancestors(runtime, node));
        chain.take_while(|it| !self.0.contains_key(&it.untyped())).collect()
    }

    fn forget(&mut self, mut changed: Vec<Obj>) {
        while let Some(next) = changed.pop() {
            changed.extend(self.0.remove(&next).into_iter().flat_map(|known| known.below));
        }
    }
}
