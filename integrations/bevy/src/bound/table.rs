//! The quick way between bound properties and their components: a whole table at a time, where only one side has changed.

use std::marker::PhantomData;

use bevy_ecs::change_detection::{ContiguousMut, Tick};
use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;
use bpvm::{BoundProperty, Runtime, Scalar};

use crate::changes::Span;
use crate::expose::Exposable;
use crate::reflect::Layout;
use crate::stretch::Stretch;

pub type All<T> = (Entity, &'static mut Bound<T>, &'static mut T);

/// It is on an entity whose actor has a property that stands for its `T`.
#[derive(Component)]
pub struct Bound<T: Component> {
    pub property: BoundProperty,
    pub agreed: Agreed,
    ty: PhantomData<T>,
}

/// The row that both sides last agreed on.
pub enum Agreed {
    /// The component is yet to come, and will be taken as it is.
    Nothing,
    Narrow([Scalar; Self::NARROW]),
    Wide(Box<[Scalar]>),
}

impl Agreed {
    const NARROW: usize = 3;

    pub fn new(row: &[Scalar]) -> Self {
        if row.len() > Self::NARROW {
            return Self::Wide(row.into());
        }
        Self::Narrow(std::array::from_fn(|index| row.get(index).copied().unwrap_or_default()))
    }

    /// The width is mostly a constant, and then only one of the arms is left.
    #[inline(always)]
    pub fn row(&mut self, width: usize) -> Option<&mut [Scalar]> {
        match self {
            Self::Narrow(row) => row.get_mut(..width),
            Self::Wide(row) if width > Self::NARROW => row.get_mut(..width),
            _ => None,
        }
    }
}

/// What was agreed on has nothing to do with a component that is inserted later.
pub fn note_removal<T: Component>(event: On<Remove, T>, mut world: DeferredWorld<'_>) {
    if let Some(mut bound) = world.get_mut::<Bound<T>>(event.entity) {
        bound.agreed = Agreed::Nothing;
    }
}

/// Entities that Bevy keeps side by side.
pub struct Table<'a, T: Component> {
    entities: &'a [Entity],
    bounds: &'a mut [Bound<T>],
    components: &'a mut [T],
    /// When each component was last changed.
    ticks: &'a mut [Tick],
}

impl<T: Component + Exposable> Bound<T> {
    pub fn new(property: BoundProperty) -> Self {
        Self { property, agreed: Agreed::Nothing, ty: PhantomData }
    }

    /// Copies a component to its property. It gives `None` where more than that is needed.
    #[inline(always)]
    fn pull(&mut self, layout: impl Layout, runtime: &mut Runtime, component: &T) -> Option<()> {
        let width = layout.width(component);
        let agreed = self.agreed.row(width)?;
        if !is_same(self.property.get(runtime).ok()?.get(..width)?, agreed) {
            return None;
        }
        layout.read(component, agreed).ok()?;
        self.property.set(runtime, agreed).ok()
    }

    /// Copies a property to its component, if it has been assigned to, and says whether that was a change.
    #[inline(always)]
    fn push(
        &mut self,
        layout: impl Layout,
        runtime: &mut Runtime,
        component: &mut T,
    ) -> Option<bool> {
        let width = layout.width(component);
        let row = self.property.get(runtime).ok()?.get(..width)?;
        let agreed = self.agreed.row(width)?;
        if is_same(row, agreed) {
            return Some(false);
        }
        let has_changed = layout.write(component, row).ok()?;
        agreed.copy_from_slice(row);
        Some(has_changed)
    }
}

/// Both add the entities that need a closer look to `others`. They are not inlined, so that their loops have the registers to themselves.
impl<T: Component + Exposable> Table<'_, T> {
    #[inline(never)]
    pub fn pull(
        self,
        layout: impl Layout,
        runtime: &mut Runtime,
        span: Span,
        others: &mut Vec<Entity>,
    ) {
        if !span.has_changes(self.ticks) {
            return;
        }
        let rows = self.bounds.iter_mut().zip(self.components).zip(self.ticks).zip(self.entities);
        for (((bound, component), tick), entity) in rows {
            if span.holds(*tick) && bound.pull(layout, runtime, component).is_none() {
                others.push(*entity);
            }
        }
    }

    #[inline(never)]
    pub fn push(
        self,
        layout: impl Layout,
        runtime: &mut Runtime,
        span: Span,
        others: &mut Vec<Entity>,
    ) {
        let rows = self.bounds.iter_mut().zip(self.components).zip(self.ticks).zip(self.entities);
        for (((bound, component), tick), entity) in rows {
            match bound.push(layout, runtime, component) {
                Some(false) => {}
                Some(true) => *tick = span.now,
                None => others.push(*entity),
            }
        }
    }
}

/// A row is too short for a call of `memcmp` to pay.
#[inline(always)]
pub fn is_same(left: &[Scalar], right: &[Scalar]) -> bool {
    left.iter().zip(right).all(|(left, right)| left == right)
}

/// Gives `copy` the part of each table that is in the stretch. It gives `None` for components in a sparse set, which lie in no table.
pub fn with_tables<'a, T: Component<Mutability = Mutable>>(
    query: &'a mut QueryState<All<T>>,
    world: &'a mut World,
    mut stretch: Stretch,
    mut copy: impl FnMut(Table<'_, T>),
) -> Option<()> {
    for (entities, mut bounds, components) in query.contiguous_iter_mut(world).ok()? {
        let rows = stretch.next_rows(entities.len());
        let (components, mut ticks) = ContiguousMut::bypass_change_detection_split(components);
        copy(Table {
            entities: &entities[rows.clone()],
            bounds: &mut bounds.bypass_change_detection()[rows.clone()],
            components: &mut components[rows.clone()],
            ticks: &mut ticks.changed_mut()[rows],
        });
    }
    Some(())
}
