//! Bound properties: those that a blueprint marks with `@Meta(Component: "Health")`, and that stand for a component of the actor's entity.
//!
//! Finding an entity's component takes Bevy far longer than a script takes to use it. So a script works on a copy in its own actor,
//! and the two are brought in step for all entities at once, before and after the scripts' frame. This file finds such properties,
//! and `column` and `table` do the copying.

mod column;
mod table;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bevy_ecs::prelude::*;
use bpvm::{Actor, Class, FProperty, Obj, Result, Runtime, UClass};
use column::AnyColumn;
pub use column::Column;
pub use table::note_removal;

use crate::changes::query_with_disabled;
use crate::frame::report;
use crate::links::ScriptActor;
use crate::stretch::Stretch;

/// Each exposed component by its name, with a column if it is flat.
pub type Columns = BTreeMap<String, Option<Arc<dyn AnyColumn>>>;

/// One bound property of a class.
pub struct Binding {
    column: Arc<dyn AnyColumn>,
    property: FProperty,
}

/// The bound properties of each class that has any.
pub type Classes = HashMap<Class, Arc<[Binding]>>;

#[derive(Resource, Default)]
pub struct Bindings {
    columns: Columns,
    /// Those that any class binds.
    used: Arc<[Arc<dyn AnyColumn>]>,
    /// It is empty during a reload, which makes the properties' handles stale.
    pub classes: Classes,
}

impl Bindings {
    pub fn new(columns: Columns) -> Self {
        Self { columns, ..Self::default() }
    }

    fn used(world: &World) -> Arc<[Arc<dyn AnyColumn>]> {
        world.get_resource::<Self>().map(|it| it.used.clone()).unwrap_or_default()
    }

    fn binding(&self, property: &FProperty, component: &str) -> Result<Binding, String> {
        let column = match self.columns.get(component) {
            Some(Some(column)) => column.clone(),
            Some(None) => {
                return Err(format!(
                    "that is not made of numbers, bools, vectors and entities alone: use `Entity.{component}`"
                ));
            }
            None => return Err("the game has not exposed such a component".to_owned()),
        };
        let flat = column.flat();
        if !flat.is_of(&property.ty()) {
            return Err(format!(
                "its type is `{}`, and has to be `{}`",
                property.ty(),
                flat.type_name
            ));
        }
        if property.is_native() {
            return Err("it is not declared in a script".to_owned());
        }
        Ok(Binding { column, property: property.clone() })
    }

    /// A mistake in a parent is met again in each child, so they are kept in a set.
    fn of_class(
        &self,
        class: &UClass,
        is_actor: bool,
        mistakes: &mut BTreeSet<String>,
    ) -> Vec<Binding> {
        let mut bindings = Vec::<Binding>::new();
        for property in class.properties() {
            let Some(component) = property.metadata("Component") else { continue };
            let binding = self.binding(&property, component).and_then(|binding| {
                match bindings.iter().find(|other| Arc::ptr_eq(&other.column, &binding.column)) {
                    Some(other) => Err(format!("`{}` does already", other.property.name())),
                    None if is_actor => Ok(binding),
                    None => Err("only an actor has an entity".to_owned()),
                }
            });
            match binding {
                Ok(binding) => bindings.push(binding),
                Err(reason) => {
                    let owner = property.owner().unwrap_or_else(|| class.clone());
                    let name = format!("{}.{}", owner.name(), property.name());
                    mistakes
                        .insert(format!("`{name}` cannot stand for `{component}`, since {reason}"));
                }
            }
        }
        bindings
    }

    /// Looks through the scripts that have just been loaded, and binds all actors afresh.
    pub fn renew(runtime: &mut Runtime) -> Result<()> {
        let actor_class = runtime.native_class::<Actor>()?;
        let scripted = runtime.classes().filter(|class| !class.is_native());
        let world = runtime.context::<World>()?;
        let mut this = world.get_resource_or_init::<Self>();
        let mut mistakes = BTreeSet::new();
        this.classes.clear();
        for class in scripted {
            let bindings = this.of_class(&class, class.is_a(&actor_class), &mut mistakes);
            if !bindings.is_empty() {
                this.classes.insert(class.handle(), bindings.into());
            }
        }
        let mut used = Vec::new();
        for column in this.columns.values().flatten() {
            let mut bindings = this.classes.values().flat_map(|bindings| bindings.iter());
            let is_used = bindings.any(|binding| Arc::ptr_eq(&binding.column, column));
            column.set_used(is_used);
            used.extend(is_used.then(|| column.clone()));
        }
        this.used = used.into();
        for mistake in mistakes {
            report(world, mistake);
        }
        let mut links = query_with_disabled::<(Entity, &ScriptActor), ()>(world);
        let links: Vec<_> =
            links.iter(world).map(|(entity, link)| (entity, link.actor())).collect();
        for (entity, actor) in links {
            if runtime.is_valid(actor) {
                let outcome = Self::bind(runtime, entity, actor);
                runtime.report(outcome)?;
            }
        }
        Ok(())
    }

    /// Joins an actor's bound properties to its entity.
    pub fn bind(runtime: &mut Runtime, entity: Entity, actor: Obj<Actor>) -> Result<()> {
        let class = runtime.class_of(actor)?.handle();
        let this = runtime.shared_context::<World>()?.get_resource::<Self>();
        let bindings = this.and_then(|it| it.classes.get(&class)).cloned().unwrap_or_default();
        // All are asked first, since one component may require another, and so bring Rust's default for it.
        let world = runtime.shared_context()?;
        let lacking: Vec<_> =
            bindings.iter().filter(|it| it.column.is_lacking(world, entity, actor)).collect();
        for Binding { column, property } in lacking {
            column.insert(runtime, entity, actor, property)?;
        }
        for Binding { column, property } in bindings.iter() {
            let property = property.bind_flat(runtime, actor)?;
            column.bind(runtime, entity, property)?;
        }
        Ok(())
    }

    /// Brings one entity's in step.
    pub fn exchange(runtime: &mut Runtime, entity: Entity) -> Result<()> {
        let used = Self::used(runtime.shared_context()?);
        used.iter().try_for_each(|column| column.exchange(runtime, entity))
    }

    /// Copies the components that have changed to their properties, which needs no look at the other actors.
    pub fn pull_all(world: &mut World, runtime: &mut Runtime) {
        for column in Self::used(world).iter() {
            column.pull(world, runtime);
        }
    }

    /// Brings all in step. `after_each` can do other work on the same actors, but may not move entities between tables.
    pub fn exchange_all(
        world: &mut World,
        runtime: &mut Runtime,
        stretches: impl IntoIterator<Item = Stretch>,
        mut after_each: impl FnMut(&mut World, &mut Runtime, Stretch),
    ) {
        Self::pull_all(world, runtime);
        let used = Self::used(world);
        for stretch in stretches {
            for column in used.iter() {
                column.push(world, runtime, stretch);
            }
            after_each(world, runtime, stretch);
        }
        for column in used.iter() {
            column.settle(world, runtime);
        }
    }
}
