//! Runs the server's `Notify` functions at the end of a frame.
//!
//! It compares the properties of each actor that has any, which costs a step for each. A program without a `Notify` has no such classes.

use bpvm::replication::Notifier;
use bpvm::{Obj, Result, Runtime};

use crate::gameplay::actors::actor::Actor;
use crate::gameplay::world::World;

/// The one for the program that is loaded.
pub fn notifier(runtime: &mut Runtime) -> Result<std::sync::Arc<Notifier>> {
    if let Some(known) =
        World::seen_by(runtime)?.notifier.as_ref().filter(|it| it.is_current(runtime))
    {
        return Ok(known.clone());
    }
    let notifier = Notifier::new(runtime).into();
    Ok(World::of(runtime)?.notifier.insert(notifier).clone())
}

/// The actors that may have something to be told, in spawn order.
fn concerned(runtime: &mut Runtime, notifier: &Notifier) -> Result<Vec<Obj<Actor>>> {
    let World { roster, role, .. } = World::seen_by(runtime)?;
    if notifier.classes().is_empty() {
        return Ok(Vec::new());
    }
    let declared = notifier.classes().iter().flat_map(|class| roster.of_exact_class(*class));
    let with_added = roster
        .added
        .keys()
        .copied()
        .filter_map(|actor| Some((runtime.get(actor).ok()?.order, actor)));
    // A copy is told only of what arrives.
    let mut actors: Vec<_> = declared
        .chain(with_added)
        .filter(|(_, actor)| runtime.is_valid(*actor) && !role.is_copy(*actor))
        .collect();
    actors.sort_unstable();
    actors.dedup();
    Ok(actors.into_iter().map(|(_, actor)| actor).collect())
}

pub fn notify_changes(runtime: &mut Runtime) -> Result<()> {
    let notifier = notifier(runtime)?;
    for actor in concerned(runtime, &notifier)? {
        if runtime.is_valid(actor) {
            notifier.notify(runtime, actor.untyped(), |_| true)?;
            for component in Actor::components_if_any(runtime, actor)? {
                notifier.notify(runtime, component.untyped(), |_| true)?;
            }
        }
    }
    Ok(())
}

/// Whether the next frame will run a `Notify`.
pub fn has_work(runtime: &mut Runtime) -> Result<bool> {
    let notifier = notifier(runtime)?;
    for actor in concerned(runtime, &notifier)? {
        let components = Actor::components_if_any(runtime, actor)?.into_iter().map(Obj::untyped);
        for object in components.chain([actor.untyped()]) {
            if notifier.has_changes(runtime, object)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
