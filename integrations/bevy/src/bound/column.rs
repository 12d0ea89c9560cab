//! One flat component, and keeping it in step with the properties that stand for it.
//!
//! Each side is compared with the row of scalars that both last agreed on, so only what has changed is copied. Where both have
//! changed the same scalar, the component wins. `It.Health` goes through here too, so that scripts never see the two differ.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
use bpvm::{
    Actor, BoundProperty, DynamicFunction, Error, FProperty, FaultKind, Obj, Result, Runtime,
    Scalar,
};
use smallvec::SmallVec;

use super::table::{Agreed, All, Bound, is_same, with_tables};
use crate::changes::{Span, query_with_disabled};
use crate::entity::existing;
use crate::expose::{Described, Exposable};
use crate::frame::report;
use crate::reflect::{Flat, first_entity, with_layout};
use crate::stretch::Stretch;

type Row = SmallVec<[Scalar; 8]>;

/// Whose changes are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Component,
    Both,
}

/// A [`Column`] of any type.
pub trait AnyColumn: Send + Sync {
    fn flat(&self) -> &Flat;

    /// Says whether any class binds it. If none does, `It.Health` need not look for a property.
    fn set_used(&self, is_used: bool);

    /// Whether binding should give the entity a component. A reload does not bring back one that the game has removed.
    fn is_lacking(&self, world: &World, entity: Entity, actor: Obj<Actor>) -> bool;

    /// Gives the entity a component with the property's value.
    fn insert(
        &self,
        runtime: &mut Runtime,
        entity: Entity,
        actor: Obj<Actor>,
        property: &FProperty,
    ) -> Result<()>;

    /// The property starts from the component, as soon as there is one.
    fn bind(&self, runtime: &mut Runtime, entity: Entity, property: BoundProperty) -> Result<()>;

    fn exchange(&self, runtime: &mut Runtime, entity: Entity) -> Result<()>;

    /// Copies the components that have changed to their properties.
    fn pull(&self, world: &mut World, runtime: &mut Runtime);

    /// Copies some of the properties to their components, where they have been assigned to. No script may have run since the `pull`.
    fn push(&self, world: &mut World, runtime: &mut Runtime, stretch: Stretch);

    /// Sees to the entities that those two have passed over. It may move entities between tables, and so must not come between two stretches.
    fn settle(&self, world: &mut World, runtime: &mut Runtime);
}

pub struct Column<T: Component<Mutability = Mutable>> {
    described: Arc<Described<T>>,
    flat: Flat,
    is_used: AtomicBool,
    /// The mutex is never contended. Natives share the column, and so it cannot be borrowed mutably.
    passes: Mutex<Option<Passes<T>>>,
}

struct Passes<T: Component<Mutability = Mutable>> {
    query: QueryState<All<T>>,
    span: Span,
    /// The entities that need a closer look.
    others: Vec<Entity>,
}

impl<T: Component<Mutability = Mutable> + Exposable> Column<T> {
    pub fn new(described: Arc<Described<T>>, flat: Flat) -> Self {
        Self { described, flat, is_used: AtomicBool::new(false), passes: Mutex::default() }
    }

    /// The getter and the setter, without their signatures.
    pub fn accessors(self: &Arc<Self>) -> [DynamicFunction; 2] {
        let name = &self.described.name;
        let it = self.clone();
        let get = DynamicFunction::flat(name, move |runtime, arguments, result| {
            let entity = first_entity(arguments)?;
            if it.is_used.load(Ordering::Relaxed) {
                it.exchange(runtime, entity)?;
            }
            it.flat.read(it.described.component(runtime, entity)?, result)
        });
        let it = self.clone();
        let set = DynamicFunction::flat(name, move |runtime, arguments, _| {
            let entity = first_entity(arguments)?;
            it.write(&mut it.described.component_mut(runtime, entity)?, &arguments[1..])?;
            it.after_assignment(runtime, entity)
        });
        [get, set]
    }

    #[inline(always)]
    fn write(&self, component: &mut Mut<'_, T>, row: &[Scalar]) -> Result<()> {
        if self.flat.write(component.bypass_change_detection(), row)? {
            component.set_changed();
        }
        Ok(())
    }

    /// Gives the property all of a component that a script has just replaced.
    #[inline]
    pub fn after_assignment(&self, runtime: &mut Runtime, entity: Entity) -> Result<()> {
        if !self.is_used.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.agree_on(runtime, entity, Source::Component)
    }

    /// Makes `agreed` what both sides are to be, and gives it to the component. What does not fit there is dropped.
    #[inline]
    fn merge(
        &self,
        agreed: &mut [Scalar],
        component: &mut Mut<'_, T>,
        property: &[Scalar],
    ) -> Result<()> {
        if is_same(property, agreed) {
            return self.flat.read(&**component, agreed);
        }
        let mut before = Row::from_slice(agreed);
        self.flat.round(&mut before)?;
        self.flat.read(&**component, agreed)?;
        let fields = before.iter().zip(&*agreed).zip(property);
        let merged: Row = fields
            .map(|((before, now), assigned)| if now == before { *assigned } else { *now })
            .collect();
        self.write(component, &merged)?;
        agreed.copy_from_slice(&merged);
        Ok(())
    }

    /// Brings one entity in step, if it is bound and has the component.
    #[inline(never)]
    fn agree_on(&self, runtime: &mut Runtime, entity: Entity, source: Source) -> Result<()> {
        let Some(bound) = runtime.shared_context::<World>()?.get::<Bound<T>>(entity) else {
            return Ok(());
        };
        let mut property = bound.property.clone();
        // The actor may have gone, or a reload be under way.
        let Ok(row) = property.get(runtime).map(Row::from_slice) else { return Ok(()) };
        let mut holder = existing(runtime.context()?, entity)?;
        let Ok((mut bound, mut component)) = holder.get_components_mut::<(&mut Bound<T>, &mut T)>()
        else {
            return Ok(());
        };
        let before = bound.agreed.row(row.len());
        let mut agreed = Row::from_slice(before.as_deref().unwrap_or(&row));
        let outcome = match before {
            Some(_) if source == Source::Both => self.merge(&mut agreed, &mut component, &row),
            _ => self.flat.read(&*component, &mut agreed),
        };
        match before {
            Some(kept) => kept.copy_from_slice(&agreed),
            None => bound.agreed = Agreed::new(&agreed),
        }
        property.set(runtime, &agreed)?;
        // The script that asks is not the one that has assigned what does not fit.
        runtime.report(outcome.map_err(|error| self.misfit(entity, &error))).map(drop)
    }

    #[cold]
    fn misfit(&self, entity: Entity, error: &Error) -> Error {
        let name = &self.described.name;
        let reason = error.message();
        let message = format!(
            "the `{name}` of the entity {entity} and its property cannot be brought in step: {reason}"
        );
        Error::new(FaultKind::OutOfRange, message)
    }

    fn with_passes<R>(
        &self,
        world: &mut World,
        work: impl FnOnce(&mut Passes<T>, &mut World) -> R,
    ) -> R {
        let mut passes = self.passes.lock().unwrap_or_else(PoisonError::into_inner);
        let passes = passes.get_or_insert_with(|| Passes {
            query: query_with_disabled(world),
            span: Span::default(),
            others: Vec::new(),
        });
        work(passes, world)
    }
}

impl<T: Component<Mutability = Mutable> + Exposable> AnyColumn for Column<T> {
    fn flat(&self) -> &Flat {
        &self.flat
    }

    fn set_used(&self, is_used: bool) {
        self.is_used.store(is_used, Ordering::Relaxed);
    }

    fn is_lacking(&self, world: &World, entity: Entity, actor: Obj<Actor>) -> bool {
        let bound = world.get::<Bound<T>>(entity);
        let is_new = bound.is_none_or(|bound| bound.property.object() != actor.untyped());
        is_new && self.described.can_make() && world.get::<T>(entity).is_none()
    }

    fn insert(
        &self,
        runtime: &mut Runtime,
        entity: Entity,
        actor: Obj<Actor>,
        property: &FProperty,
    ) -> Result<()> {
        match self.described.make(&runtime.get_property(actor, property.name())?) {
            Ok(made) => _ = existing(runtime.context()?, entity)?.insert(made),
            // The actor is still of use, and a script can insert the component later.
            Err(error) => {
                let name = &self.described.name;
                let message = format!(
                    "the entity {entity} gets no `{name}` from `{}`: {}",
                    property.name(),
                    error.message()
                );
                report(runtime.context()?, message);
            }
        }
        Ok(())
    }

    fn bind(&self, runtime: &mut Runtime, entity: Entity, property: BoundProperty) -> Result<()> {
        existing(runtime.context()?, entity)?.insert(Bound::<T>::new(property));
        self.exchange(runtime, entity)
    }

    fn exchange(&self, runtime: &mut Runtime, entity: Entity) -> Result<()> {
        self.agree_on(runtime, entity, Source::Both)
    }

    fn pull(&self, world: &mut World, runtime: &mut Runtime) {
        self.with_passes(world, |Passes { query, span, others }, world| {
            let span = span.advance(world);
            let copied = with_tables(query, world, Stretch::WHOLE, |table| {
                with_layout!(self.flat, |layout| table.pull(layout, runtime, span, others));
            });
            if copied.is_none() {
                others.extend(query.iter(world).map(|(entity, ..)| entity));
            }
        });
        self.settle(world, runtime);
    }

    fn push(&self, world: &mut World, runtime: &mut Runtime, stretch: Stretch) {
        self.with_passes(world, |Passes { query, span, others }, world| {
            with_tables(query, world, stretch, |table| {
                with_layout!(self.flat, |layout| table.push(layout, runtime, *span, others));
            });
        });
    }

    fn settle(&self, world: &mut World, runtime: &mut Runtime) {
        for entity in self.with_passes(world, |passes, _| std::mem::take(&mut passes.others)) {
            if let Err(error) =
                runtime.with_context(world, |runtime| self.exchange(runtime, entity))
            {
                report(world, error.to_string());
            }
            // Its actor may have gone, or a reload have taken the property away.
            if let Ok(mut holder) = world.get_entity_mut(entity)
                && holder
                    .get_mut::<Bound<T>>()
                    .is_some_and(|mut it| it.property.get(runtime).is_err())
            {
                holder.remove::<Bound<T>>();
            }
        }
    }
}
