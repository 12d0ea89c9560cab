//! Which actors there are, listed by their exact class.
//!
//! So asking for the actors of one class looks at no others. Each has its place in the spawn order,
//! by which the lists are merged.

use bpvm::{Class, Obj, Result, Runtime, Stored};
use foldhash::HashMap;

use super::actor::Actor;
use super::child_actor::ChildActorComponent;
use super::component::ActorComponent;
use super::ticking::Tickers;
use super::weak_list::WeakList;
use crate::gameplay::objects::destroy_if_valid;
use crate::gameplay::world::World;

#[derive(Default, Stored)]
pub struct Roster {
    /// Each exact class's actors, with their places in the spawn order.
    by_class: HashMap<Class, WeakList<(u64, Obj<Actor>)>>,
    pub last_order: u64,
    pub tickers: Tickers,
    /// The VM's count of limit faults, when the leftovers were last looked for.
    limit_faults: u64,
    /// What `AddComponent` has made. These are in the root set.
    pub added: HashMap<Obj<Actor>, WeakList<Obj<ActorComponent>>>,
    pub followers: WeakList<Obj<ChildActorComponent>>,
}

impl Roster {
    #[inline(always)]
    fn of(runtime: &mut Runtime) -> Result<&mut Self> {
        Ok(&mut World::of(runtime)?.roster)
    }

    pub fn next_order(&mut self) -> u64 {
        self.last_order = self.last_order.wrapping_add(1);
        self.last_order
    }

    /// Adds to one of the roster's weak lists.
    #[inline(always)]
    pub fn append<T>(
        runtime: &mut Runtime,
        list: impl Fn(&mut Self) -> &mut WeakList<T>,
        item: T,
        object_of: impl Fn(&T) -> Obj,
    ) -> Result<()> {
        let items = list(Self::of(runtime)?);
        if !items.is_due_for_pruning() {
            items.push(item);
            return Ok(());
        }
        Self::prune_and_append(runtime, list, item, object_of)
    }

    #[inline(never)]
    fn prune_and_append<T>(
        runtime: &mut Runtime,
        list: impl Fn(&mut Self) -> &mut WeakList<T>,
        item: T,
        object_of: impl Fn(&T) -> Obj,
    ) -> Result<()> {
        let mut items = std::mem::take(list(Self::of(runtime)?));
        items.add(item, |item| runtime.is_valid(object_of(item)));
        *list(Self::of(runtime)?) = items;
        Ok(())
    }

    pub fn note_component_ended(runtime: &mut Runtime, actor: Obj<Actor>) -> Result<()> {
        let Some(mut added) = Self::of(runtime)?.added.get_mut(&actor).map(std::mem::take) else {
            return Ok(());
        };
        added.note_departure(|component| runtime.is_valid(*component));
        Self::of(runtime)?.added.insert(actor, added);
        Ok(())
    }

    /// Makes the world keep an actor, and gives its place in the spawn order.
    #[inline(always)]
    pub fn enrol(runtime: &mut Runtime, actor: Obj<Actor>) -> Result<u64> {
        let class = runtime.class_handle_of(actor)?;
        runtime.add_to_root(actor)?;
        let roster = Self::of(runtime)?;
        let order = roster.next_order();
        match roster.by_class.get_mut(&class).filter(|actors| !actors.is_due_for_pruning()) {
            Some(actors) => actors.push((order, actor)),
            None => Self::prune_and_append(
                runtime,
                |it| it.by_class.entry(class).or_default(),
                (order, actor),
                |it| it.1.untyped(),
            )?,
        }
        Ok(order)
    }

    /// The actors of exactly one class, with their places in the spawn order. Some may have been destroyed.
    pub fn of_exact_class(&self, class: Class) -> impl Iterator<Item = (u64, Obj<Actor>)> {
        self.by_class.get(&class).into_iter().flat_map(|actors| actors.iter().copied())
    }

    /// The valid actors of a class or an interface, in spawn order.
    pub fn actors_of(runtime: &mut Runtime, class: Class) -> Result<Vec<Obj<Actor>>> {
        let wanted = runtime.class(class)?;
        let mut by_class = std::mem::take(&mut Self::of(runtime)?.by_class);
        let mut found = Vec::new();
        let classes = by_class.len();
        for (class, actors) in &mut by_class {
            if runtime.class(*class).is_ok_and(|class| class.is_a(&wanted)) {
                actors.retain(|(_, actor)| runtime.is_valid(*actor));
                found.extend_from_slice(actors);
            }
        }
        Self::of(runtime)?.by_class = by_class;
        runtime.charge_steps(classes)?;
        found.sort_by_key(|(order, _)| *order);
        Ok(found.into_iter().map(|(_, actor)| actor).collect())
    }

    /// A limit fault in an `EndPlay` ends the actor, but stops it from taking along what should
    /// end with it. This ends those.
    pub fn destroy_leftovers(runtime: &mut Runtime) -> Result<()> {
        let count = runtime.limit_fault_count();
        if std::mem::replace(&mut Self::of(runtime)?.limit_faults, count) == count {
            return Ok(());
        }
        let mut added: Vec<_> = Self::of(runtime)?.added.clone().into_iter().collect();
        added.retain(|(actor, _)| !runtime.is_valid(*actor));
        // By name, since handles differ between VMs.
        added.sort_by_cached_key(|(_, components)| {
            components.iter().find_map(|it| runtime.name_of(*it).ok())
        });
        for (actor, components) in added {
            for component in components.iter() {
                destroy_if_valid(runtime, *component)?;
            }
            Self::of(runtime)?.added.remove(&actor);
        }
        for actor in Self::actors_of(runtime, runtime.native_class::<Actor>()?.handle())? {
            let Ok(&Actor { sublevel, ends_with, .. }) = runtime.get(actor) else { continue };
            if sublevel
                .map(Obj::untyped)
                .into_iter()
                .chain(ends_with)
                .any(|it| !runtime.is_valid(it))
            {
                runtime.destroy(actor)?;
            }
        }
        Ok(())
    }

    /// After a reload, which may have removed classes.
    pub fn renew(runtime: &mut Runtime) -> Result<()> {
        let mut by_class = std::mem::take(&mut Self::of(runtime)?.by_class);
        by_class.retain(|class, _| runtime.class(*class).is_ok());
        Self::of(runtime)?.by_class = by_class;
        Tickers::renew(runtime)
    }
}
