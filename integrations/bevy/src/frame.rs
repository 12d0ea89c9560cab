//! The VM as a resource, and the scripts' turn in each frame.
//!
//! While scripts run, the VM is taken out of the world, so that all of the world can be lent to natives.

use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, PoisonError};

use bevy_app::AppExit;
use bevy_ecs::prelude::*;
use bevy_time::Time;
use bpvm::{Error, ErrorKind, Gameplay, Result, Runtime, Vm};

use crate::bound::Bindings;
use crate::calls::Call;
use crate::expose::Delivery;
use crate::links::{end_actors_without_entities, spawn_new_actors};
use crate::reflect::{Shape, Shapes};
use crate::transforms::Syncer;

/// A mistake in the scripts, or a fault. It has also gone to Bevy's log, and the app runs on.
#[derive(Message, Clone, Debug)]
#[non_exhaustive]
pub struct ScriptError {
    /// All that there is to say, with the place in the scripts.
    pub message: String,
}

/// The scripts have been loaded, or reloaded.
#[derive(Message, Clone, Debug)]
#[non_exhaustive]
pub struct ScriptsLoaded;

pub fn report(world: &mut World, message: String) {
    bevy_log::error!("{message}");
    world.write_message(ScriptError { message });
}

pub struct Host {
    pub vm: Vm,
    pub faults: Receiver<String>,
    pub shapes: Shapes,
    pub deliveries: Vec<(Delivery, Arc<Shape>)>,
    pub syncer: Syncer,
    pub is_loaded: bool,
    #[cfg(feature = "debug")]
    pub debugger: Option<bpvm::Debugger>,
}

#[derive(Resource, Default)]
pub struct HostSlot {
    /// It is empty while scripts run. The mutex is never contended, and only makes it `Sync`.
    pub host: Mutex<Option<Box<Host>>>,
    /// The calls that were made while scripts ran, or before they were loaded.
    pub put_off: Vec<Call>,
}

impl HostSlot {
    pub fn host(&mut self) -> &mut Option<Box<Host>> {
        self.host.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Takes the VM out of the world for some work, and afterwards reports its faults.
pub fn with_host<T>(
    world: &mut World,
    work: impl FnOnce(&mut Host, &mut World) -> Result<T>,
) -> Result<T> {
    let host = world.get_resource_mut::<HostSlot>().and_then(|mut slot| slot.host().take());
    let mut host = host.ok_or_else(|| {
        Error::new(
            ErrorKind::WrongOrder,
            "scripts are running already, or there is no `ScriptPlugin`",
        )
    })?;
    let outcome = work(&mut host, world);
    for fault in host.faults.try_iter() {
        report(world, fault);
    }
    *world.get_resource_or_init::<HostSlot>().host() = Some(host);
    outcome
}

impl Host {
    /// Runs scripts with the world lent to them. An error is reported.
    pub fn run(&mut self, world: &mut World, work: impl FnOnce(&mut Runtime) -> Result<()>) {
        if let Err(error) = self.vm.with_context(world, work) {
            report(world, error.to_string());
        }
    }

    /// Spawns and destroys actors, as their entities have come and gone.
    pub fn catch_up(&mut self, world: &mut World) {
        self.run(world, |runtime| runtime.as_one_call(end_actors_without_entities));
        self.run(world, |runtime| runtime.as_one_call(spawn_new_actors));
    }

    /// Those that they cause in turn are left for the next time, so that two scripts cannot keep a frame from ending.
    fn make_put_off_calls(&mut self, world: &mut World) {
        for call in std::mem::take(&mut world.get_resource_or_init::<HostSlot>().put_off) {
            call(self, world);
        }
    }

    fn play(&mut self, world: &mut World, seconds: f64) {
        #[cfg(feature = "debug")]
        if let Some(debugger) = &mut self.debugger {
            debugger.poll(&mut self.vm);
        }
        self.syncer.pull(world, &mut self.vm);
        Bindings::pull_all(world, &mut self.vm);
        self.catch_up(world);
        self.make_put_off_calls(world);
        for index in 0..self.deliveries.len() {
            let (deliver, shape) = self.deliveries[index].clone();
            self.run(world, |runtime| runtime.as_one_call(|runtime| deliver(runtime, &shape)));
        }
        self.run(world, |runtime| runtime.tick(seconds));
        self.make_put_off_calls(world);
        let stretches = self.syncer.stretches(world);
        Bindings::exchange_all(world, &mut self.vm, stretches, |world, runtime, stretch| {
            self.syncer.push_roots(world, runtime, stretch)
        });
        self.syncer.push_the_rest(world, &mut self.vm);
        self.run(world, |runtime| runtime.as_one_call(end_actors_without_entities));
        if self.vm.has_quit().unwrap_or_default() {
            world.write_message(AppExit::Success);
        }
    }
}

pub fn play_frame(world: &mut World) {
    // In `FixedUpdate`, this is the fixed time.
    let seconds = world.get_resource::<Time>().map_or(0.0, Time::delta_secs_f64);
    _ = with_host(world, |host, world| {
        if host.is_loaded {
            host.play(world, seconds);
        }
        Ok(())
    });
}
