//! The natives through which scripts use the components, resources and messages that a game has chosen.
//!
//! Each is a closure over its type's [`Shape`], so a game writes no wrapper.

use std::marker::PhantomData;
use std::sync::Arc;

use bevy_app::App;
use bevy_ecs::component::Mutable;
use bevy_ecs::message::MessageCursor;
use bevy_ecs::prelude::*;
use bevy_reflect::prelude::ReflectDefault;
use bevy_reflect::{GetTypeRegistration, Reflect, Typed};
use bpvm::{
    DynamicFunction, DynamicLatent, DynamicType, Error, FaultKind, Module, Result, Runtime, Value,
};

use crate::bound::{Column, Columns, note_removal};
use crate::entity::{STEPS_TO_GROW_WORLD, existing};
use crate::foreign::EntityHandle;
use crate::reflect::{Flat, Shape, Shapes};

/// What `#[derive(Reflect)]` gives a type.
pub trait Exposable: Reflect + Typed + GetTypeRegistration {}

impl<T: Reflect + Typed + GetTypeRegistration> Exposable for T {}

/// Gives the messages that have come to the scripts that await them.
pub type Delivery = fn(&mut Runtime, &Shape) -> Result<()>;

#[derive(Default)]
pub struct Exposed {
    pub shapes: Shapes,
    pub natives: Module,
    pub columns: Columns,
    pub deliveries: Vec<(Delivery, Arc<Shape>)>,
    /// What the app has to be told of each type.
    pub setups: Vec<fn(&mut App)>,
    /// Why some types cannot be exposed.
    pub mistakes: Vec<String>,
}

/// One type, as its natives need it.
pub struct Described<T> {
    pub name: String,
    shape: Arc<Shape>,
    default: Option<ReflectDefault>,
    ty: PhantomData<fn() -> T>,
}

impl<T: Exposable> Described<T> {
    /// What scripts do not see of a type comes from its default, so without one they cannot make it.
    pub fn can_make(&self) -> bool {
        self.shape.is_whole || self.default.is_some()
    }

    pub fn make(&self, value: &Value) -> Result<T> {
        let made = match self.default.as_ref().filter(|_| !self.shape.is_whole) {
            Some(default) => {
                let mut made = default.default();
                self.shape.write(made.as_partial_reflect_mut(), value)?;
                made
            }
            None => self.shape.build(value)?,
        };
        made.take().map_err(|_| self.missing("the value"))
    }

    fn overwrite(&self, mut target: Mut<'_, T>, value: &Value) -> Result<Value> {
        if self.shape.differs(&*target, value)? {
            self.shape.write(&mut *target, value)?;
        }
        Ok(Value::None)
    }

    #[cold]
    fn missing(&self, holder: impl std::fmt::Display) -> Error {
        Error::new(FaultKind::Native, format!("{holder} has no `{}`", self.name))
    }

    /// A native that gives nothing, and whose last parameter is a new `T`, unless there is nothing to say of one.
    fn taking(
        self: &Arc<Self>,
        name: &str,
        first: Option<(&str, DynamicType)>,
        body: impl Fn(&mut Runtime, &[Value], T) -> Result<()> + Send + Sync + 'static,
    ) -> DynamicFunction {
        let it = self.clone();
        let position = usize::from(first.is_some());
        let mut function = DynamicFunction::new(name, move |runtime, arguments| {
            let made = it.make(arguments.get(position).unwrap_or(&Value::Struct(Vec::new())))?;
            runtime.charge_steps(STEPS_TO_GROW_WORLD)?;
            body(runtime, arguments, made).map(|()| Value::None)
        });
        for (name, ty) in first
            .into_iter()
            .chain((!self.shape.is_marker()).then(|| ("Value", self.shape.ty.clone())))
        {
            function = function.parameter(name, ty);
        }
        function
    }
}

impl<T: Component<Mutability = Mutable> + Exposable> Described<T> {
    #[cold]
    fn missing_from(&self, entity: Entity) -> Error {
        self.missing(format_args!("the entity {entity}"))
    }

    #[inline(always)]
    pub fn component<'a>(&self, runtime: &'a mut Runtime, entity: Entity) -> Result<&'a T> {
        runtime.shared_context::<World>()?.get(entity).ok_or_else(|| self.missing_from(entity))
    }

    #[inline(always)]
    pub fn component_mut<'a>(
        &self,
        runtime: &'a mut Runtime,
        entity: Entity,
    ) -> Result<Mut<'a, T>> {
        runtime.context::<World>()?.get_mut(entity).ok_or_else(|| self.missing_from(entity))
    }

    /// The getter and the setter, without their signatures.
    fn accessors(self: &Arc<Self>) -> [DynamicFunction; 2] {
        let it = self.clone();
        let get = DynamicFunction::new(&self.name, move |runtime, arguments| {
            it.shape.read(it.component(runtime, entity_in(arguments)?)?)
        });
        let it = self.clone();
        let set = DynamicFunction::new(&self.name, move |runtime, arguments| {
            it.overwrite(it.component_mut(runtime, entity_in(arguments)?)?, &arguments[1])
        });
        [get, set]
    }
}

fn entity_in(arguments: &[Value]) -> Result<Entity> {
    arguments[0].to::<EntityHandle>().map(|handle| handle.0)
}

impl Exposed {
    fn describe<T: Exposable>(&mut self) -> Option<Arc<Described<T>>> {
        self.setups.push(|app| _ = app.register_type::<T>());
        let name = Shapes::name_of(T::type_info());
        let shape = self
            .shapes
            .of::<T>()
            .map_err(|reason| {
                self.mistakes.push(format!("`{name}` cannot be given to scripts, since {reason}"))
            })
            .ok()?;
        let default = self
            .shapes
            .registry
            .get_type_data::<ReflectDefault>(std::any::TypeId::of::<T>())
            .cloned();
        Some(Arc::new(Described { name, shape, default, ty: PhantomData }))
    }

    fn add(&mut self, function: DynamicFunction, tooltip: String) {
        self.natives = std::mem::take(&mut self.natives).function(function.tooltip(&tooltip));
    }

    pub fn component<T: Component<Mutability = Mutable> + Exposable>(&mut self) {
        let Some(described) = self.describe::<T>() else { return };
        let Described { name, shape, .. } = &*described;
        let entity = DynamicType::of::<EntityHandle>;
        let column = Flat::of(shape).map(|flat| Arc::new(Column::new(described.clone(), flat)));
        self.columns.insert(name.clone(), column.clone().map(|column| column as _));
        if column.is_some() {
            self.setups.push(|app| _ = app.add_observer(note_removal::<T>));
        }
        if !shape.is_marker() {
            let [get, set] =
                column.as_ref().map_or_else(|| described.accessors(), Column::accessors);
            self.add(
                get.parameter("Of", entity()).result(shape.ty.clone()).getter(),
                format!("Its `{name}`. It is a fault if it has none."),
            );
            self.add(
                set.parameter("Of", entity()).parameter("Value", shape.ty.clone()).setter(),
                format!("Changes its `{name}`."),
            );
        }
        let has = DynamicFunction::closure(
            &format!("Has{name}"),
            &["Of"],
            |runtime: &mut Runtime, entity: Entity| -> Result<bool> {
                Ok(runtime.shared_context::<World>()?.get::<T>(entity).is_some())
            },
        );
        self.add(has.pure().method(), format!("Whether it has a `{name}`."));
        if described.can_make() {
            let insert = described.taking(
                &format!("Insert{name}"),
                Some(("Into", entity())),
                move |runtime, arguments, made| {
                    let entity = entity_in(arguments)?;
                    existing(runtime.context()?, entity)?.insert(made);
                    column
                        .as_ref()
                        .map_or(Ok(()), |column| column.after_assignment(runtime, entity))
                },
            );
            self.add(insert.method(), format!("Gives it a `{name}`, in place of any that it has."));
        }
        let remove = DynamicFunction::closure(
            &format!("Remove{name}"),
            &["From"],
            |runtime: &mut Runtime, entity: Entity| -> Result<()> {
                existing(runtime.context()?, entity).map(|mut entity| _ = entity.remove::<T>())
            },
        );
        self.add(remove.method(), format!("Takes its `{name}` away, if it has one."));
        let query = DynamicFunction::closure(
            &format!("Query{name}"),
            &[],
            |runtime: &mut Runtime| -> Result<Vec<Entity>> {
                let world = runtime.context::<World>()?;
                let found: Vec<_> = world.query_filtered::<Entity, With<T>>().iter(world).collect();
                runtime.charge_steps(found.len()).map(|()| found)
            },
        );
        self.add(query.pure(), format!("The entities that have a `{name}`."));
    }

    pub fn resource<T: Resource<Mutability = Mutable> + Exposable>(&mut self) {
        let Some(described) = self.describe::<T>() else { return };
        let Described { name, shape, .. } = &*described;
        let it = described.clone();
        let get = DynamicFunction::new(&format!("Get{name}"), move |runtime, _| {
            it.shape.read(
                runtime
                    .shared_context::<World>()?
                    .get_resource::<T>()
                    .ok_or_else(|| it.missing("the world"))?,
            )
        });
        self.add(
            get.result(shape.ty.clone()).pure(),
            format!("The resource `{name}`. It is a fault if there is none."),
        );
        let it = described.clone();
        let set = DynamicFunction::new(&format!("Set{name}"), move |runtime, arguments| {
            let world = runtime.context::<World>()?;
            match world.get_resource_mut::<T>() {
                Some(resource) => return it.overwrite(resource, &arguments[0]),
                None if it.can_make() => world.insert_resource(it.make(&arguments[0])?),
                None => return Err(it.missing("the world")),
            }
            Ok(Value::None)
        });
        self.add(
            set.parameter("Value", shape.ty.clone()),
            format!("Changes the resource `{name}`, or inserts it."),
        );
        let has = DynamicFunction::closure(
            &format!("Has{name}"),
            &[],
            |runtime: &mut Runtime| -> Result<bool> {
                Ok(runtime.shared_context::<World>()?.contains_resource::<T>())
            },
        );
        self.add(has.pure(), format!("Whether there is a resource `{name}`."));
        // Scripts cannot remove one, since Bevy panics if a system then asks for it.
    }

    pub fn message<T: Message + Exposable>(&mut self) {
        let Some(described) = self.describe::<T>() else { return };
        let Described { name, shape, .. } = &*described;
        self.setups.push(|app| {
            _ = app.add_message::<T>().insert_resource(Audience::<T> {
                cursor: MessageCursor::default(),
                waiting: Vec::new(),
            })
        });
        self.deliveries.push((deliver::<T>, shape.clone()));
        if described.can_make() {
            let send = described.taking(&format!("Send{name}"), None, |runtime, _, message| {
                runtime.context::<World>()?.write_message(message);
                Ok(())
            });
            self.add(send, format!("Writes a message `{name}`."));
        }
        let mut next = DynamicFunction::latent(&format!("Next{name}"), |runtime, _, token| {
            let mut waiting = std::mem::take(&mut Audience::<T>::of(runtime)?.waiting);
            // Waits that have been cancelled would pile up while no message comes.
            if waiting.len() == waiting.capacity() {
                waiting.retain(|token| token.is_pending(runtime));
                waiting.reserve(waiting.len());
            }
            waiting.push(token);
            Audience::<T>::of(runtime)?.waiting = waiting;
            Ok(())
        });
        if !shape.is_marker() {
            next = next.result(shape.ty.clone());
        }
        self.add(next, format!("Waits for the next message `{name}`."));
    }
}

/// The scripts that await a message.
#[derive(Resource)]
struct Audience<T: Message> {
    cursor: MessageCursor<T>,
    waiting: Vec<DynamicLatent>,
}

impl<T: Message> Audience<T> {
    fn of(runtime: &mut Runtime) -> Result<&mut Self> {
        let audience = runtime.context::<World>()?.get_resource_mut();
        audience
            .map(Mut::into_inner)
            .ok_or_else(|| Error::new(FaultKind::Native, "this world has no `ScriptPlugin`"))
    }
}

/// A script that waits again at once gets the next message of the same frame too.
fn deliver<T: Message + Exposable>(runtime: &mut Runtime, shape: &Shape) -> Result<()> {
    let audience = Audience::<T>::of(runtime)?;
    let is_awaited = !audience.waiting.is_empty();
    let mut cursor = std::mem::take(&mut audience.cursor);
    let Some(messages) = runtime.shared_context::<World>()?.get_resource::<Messages<T>>() else {
        return Ok(());
    };
    let values: Vec<_> =
        cursor.read(messages).filter(|_| is_awaited).map(|message| shape.read(message)).collect();
    Audience::<T>::of(runtime)?.cursor = cursor;
    for value in values {
        let Some(value) = runtime.report(value)? else { continue };
        let mut waiting = std::mem::take(&mut Audience::<T>::of(runtime)?.waiting).into_iter();
        // After a limit fault, the others wait on.
        let outcome = waiting.try_for_each(|token| token.complete(runtime, &value).map(drop));
        Audience::<T>::of(runtime)?.waiting.splice(..0, waiting);
        outcome?;
    }
    Ok(())
}
