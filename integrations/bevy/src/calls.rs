//! Calling scripts from systems.
//!
//! A script may touch any part of the world, so a call needs all of it. An exclusive system can call at once, and any other has its calls made with its commands.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use bevy_reflect::tuple::Tuple;
use bevy_reflect::{GetTypeRegistration, Reflect};
use bpvm::{Error, ErrorKind, Result, Runtime, Value};

use crate::bound::Bindings;
use crate::frame::{Host, HostSlot, report, with_host};
use crate::links::ScriptActor;

pub type Call = Box<dyn FnOnce(&mut Host, &mut World) + Send + Sync>;

/// Scripts with a mistake may never load, while systems call them in each frame.
const MOST_CALLS_BEFORE_LOADING: usize = 100_000;

/// Calls scripts from a system. The calls are made with the system's commands, or once the scripts have been loaded, and their errors go to the log.
/// Only the first 100,000 wait for that.
///
/// The arguments are a tuple of reflected values, such as `(other, 2.5)` or `()`.
#[derive(SystemParam)]
pub struct Scripts<'w, 's> {
    commands: Commands<'w, 's>,
}

impl Scripts<'_, '_> {
    /// Calls an event or a function of an entity's actor. It does nothing if the entity has none by then.
    pub fn call(
        &mut self,
        entity: Entity,
        function: &str,
        arguments: impl Tuple + GetTypeRegistration,
    ) {
        self.queue(Some(entity), function, arguments);
    }

    /// Calls a global event or function.
    pub fn call_global(&mut self, function: &str, arguments: impl Tuple + GetTypeRegistration) {
        self.queue(None, function, arguments);
    }

    fn queue(
        &mut self,
        target: Option<Entity>,
        function: &str,
        arguments: impl Tuple + GetTypeRegistration,
    ) {
        let function = function.to_owned();
        let call: Call = Box::new(move |host, world| {
            host.catch_up(world);
            if target.is_none_or(|entity| {
                world.get::<ScriptActor>(entity).is_some_and(|it| host.vm.is_valid(it.actor()))
            }) && let Err(error) = host.call(world, target, &function, &arguments)
            {
                report(world, format!("in a call of `{function}`: {error}"));
            }
        });
        self.commands.queue(move |world: &mut World| {
            let Some(mut slot) = world.get_resource_mut::<HostSlot>() else { return };
            if !slot.host().as_ref().is_some_and(|host| host.is_loaded) {
                if slot.put_off.len() < MOST_CALLS_BEFORE_LOADING || slot.host().is_none() {
                    slot.put_off.push(call);
                }
                return;
            }
            _ = with_host(world, |host, world| {
                call(host, world);
                Ok(())
            });
        });
    }
}

/// Calls scripts at once, from an exclusive system or a test. It is an error while scripts are running, as in an observer that one of them has triggered.
pub trait WorldScripts: Sealed {
    /// Calls an event or a function of an entity's actor, or with `None` a global one, and gives its result. `R` is `()` where that is not wanted.
    fn call_script<R: Reflect + GetTypeRegistration>(
        &mut self,
        target: impl Into<Option<Entity>>,
        function: &str,
        arguments: impl Tuple + GetTypeRegistration,
    ) -> Result<R>;

    /// Lends the VM, with the world as its context.
    fn with_scripts<T>(&mut self, work: impl FnOnce(&mut Runtime) -> Result<T>) -> Result<T>;

    /// Lends the VM and the world side by side, so that a script's function can be the body of a loop over a query. Natives that need the world fault meanwhile.
    fn with_scripts_beside<T>(
        &mut self,
        work: impl FnOnce(&mut Runtime, &mut World) -> Result<T>,
    ) -> Result<T>;
}

pub trait Sealed {}

impl Sealed for World {}

impl WorldScripts for World {
    fn call_script<R: Reflect + GetTypeRegistration>(
        &mut self,
        target: impl Into<Option<Entity>>,
        function: &str,
        arguments: impl Tuple + GetTypeRegistration,
    ) -> Result<R> {
        with_host(self, |host, world| {
            if host.is_loaded {
                host.catch_up(world);
            }
            let result = host.call(world, target.into(), function, &arguments)?;
            let nothing: Box<dyn Reflect> = Box::new(());
            nothing.take().or_else(|_| {
                let built = host.shapes.of::<R>().map_err(wrong_type)?.build(&result)?;
                built.take().map_err(|_| wrong_type("the result is of another type".to_owned()))
            })
        })
    }

    fn with_scripts<T>(&mut self, work: impl FnOnce(&mut Runtime) -> Result<T>) -> Result<T> {
        with_host(self, |host, world| host.vm.with_context(world, work))
    }

    fn with_scripts_beside<T>(
        &mut self,
        work: impl FnOnce(&mut Runtime, &mut World) -> Result<T>,
    ) -> Result<T> {
        with_host(self, |host, world| work(&mut host.vm, world))
    }
}

fn wrong_type(reason: String) -> Error {
    Error::new(ErrorKind::WrongType, reason)
}

impl Host {
    fn call<A: Tuple + GetTypeRegistration>(
        &mut self,
        world: &mut World,
        target: Option<Entity>,
        name: &str,
        arguments: &A,
    ) -> Result<Value> {
        let actor = target
            .map(|entity| {
                world.get::<ScriptActor>(entity).map(ScriptActor::actor).ok_or_else(|| {
                    Error::new(ErrorKind::NotFound, format!("the entity {entity} has no actor"))
                })
            })
            .transpose()?;
        let function = match actor {
            Some(actor) => self.vm.class_of(actor)?.find_function(name)?,
            None => self.vm.find_function(name)?,
        };
        let mut params = function.params();
        self.shapes.registry.register::<A>();
        for (position, argument) in arguments.iter_fields().enumerate() {
            params.set_at(
                position,
                self.shapes.of_value(argument).map_err(wrong_type)?.read(argument)?,
            )?;
        }
        // Bevy may have moved the entity since the scripts' last turn.
        if let Some(entity) = target {
            crate::transforms::pull_one(world, &mut self.vm, entity);
        }
        let object = actor.map(|actor| actor.untyped());
        let exchange = |runtime: &mut Runtime| {
            target.map_or(Ok(()), |entity| Bindings::exchange(runtime, entity))
        };
        self.vm.with_context(world, |runtime| {
            exchange(runtime)?;
            let outcome = match function.flags().contains(bpvm::FunctionFlags::LATENT) {
                true => runtime.start(object, &function, &mut params).map(drop),
                false => runtime.process_event(object, &function, &mut params),
            };
            outcome.and(exchange(runtime))
        })?;
        Ok(params.result().unwrap_or(Value::None))
    }
}
