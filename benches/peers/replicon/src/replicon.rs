//! `bevy_replicon`'s side, at its best: locations are hundredths too, and the game's decisions on who sees what are not timed.

use std::time::{Duration, Instant};

use bevy::prelude::*;
use bevy::state::app::StatesPlugin;
use bevy::time::TimePlugin;
use bevy_replicon::prelude::*;
use bevy_replicon::server::visibility::client_visibility::ClientVisibility;
use bevy_replicon::server::visibility::filters_mask::FilterBit;
use bevy_replicon::server::visibility::registry::FilterRegistry;
use bevy_replicon::shared::replication::registry::ReplicationRegistry;
use bevy_replicon::test_app::{ServerTestAppExt, TestClientEntity};
use bpvm::glam::DVec3;
use bpvm_bench_common::Failure;
use serde::{Deserialize, Serialize};

use crate::Game;
use crate::scene::{CLIENTS, MOVERS, RANGE, Scene};

#[derive(Component, Serialize, Deserialize)]
struct Location([i32; 3]);

#[derive(Component, Serialize, Deserialize)]
struct Health(i64);

impl Location {
    fn new(location: DVec3) -> Self {
        Self((location * 100.0).round().to_array().map(|steps| steps as i32))
    }
}

pub struct Replicon {
    server: App,
    clients: Vec<App>,
    entities: Vec<Entity>,
    in_range: FilterBit,
    /// For each client and entity.
    is_visible: Vec<Vec<bool>>,
}

fn app() -> App {
    let mut app = App::new();
    app.add_plugins((TimePlugin, StatesPlugin, RepliconPlugins.set(ServerPlugin::new(PostUpdate))));
    app.replicate::<Location>().replicate::<Health>();
    app
}

impl Replicon {
    pub fn start(scene: &Scene) -> Result<Self, Failure> {
        let mut server = app();
        let in_range =
            server.world_mut().resource_scope(|world, mut filters: Mut<FilterRegistry>| {
                world.resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
                    filters.register_scope::<Entity>(world, &mut registry)
                })
            });
        server.finish();
        let mut clients = Vec::new();
        for _ in 0..CLIENTS {
            let mut client = app();
            client.finish();
            server.connect_client(&mut client);
            clients.push(client);
        }
        let spawn = |index| {
            server
                .world_mut()
                .spawn((Replicated, Location::new(scene.actor(index, 0)), Health(100)))
                .id()
        };
        let entities: Vec<_> = (0..scene.homes.len()).map(spawn).collect();
        Ok(Self {
            server,
            clients,
            is_visible: vec![vec![true; entities.len()]; CLIENTS],
            entities,
            in_range,
        })
    }

    fn decide_visibility(&mut self, scene: &Scene, frame: usize) -> Result<(), Failure> {
        let locations: Vec<_> =
            (0..self.entities.len()).map(|index| scene.actor(index, frame)).collect();
        for (index, client) in self.clients.iter().enumerate() {
            let viewpoint = scene.player(index, frame);
            let connection = **client.world().resource::<TestClientEntity>();
            let mut visibility = self
                .server
                .world_mut()
                .get_mut::<ClientVisibility>(connection)
                .ok_or("a client has not been let in")?;
            for ((entity, location), was_visible) in
                self.entities.iter().zip(&locations).zip(&mut self.is_visible[index])
            {
                let is_visible = location.distance_squared(viewpoint) <= RANGE * RANGE;
                if std::mem::replace(was_visible, is_visible) != is_visible {
                    visibility.set(*entity, self.in_range, is_visible);
                }
            }
        }
        Ok(())
    }
}

impl Game for Replicon {
    fn play(&mut self, scene: &Scene, frame: usize) -> Result<(Duration, usize), Failure> {
        self.decide_visibility(scene, frame)?;
        let moves: Vec<_> = (0..MOVERS)
            .map(|index| (self.entities[index], Location::new(scene.actor(index, frame))))
            .collect();
        let began = Instant::now();
        for (entity, location) in moves {
            *self.server.world_mut().get_mut::<Location>(entity).ok_or("an entity is gone")? =
                location;
        }
        self.server.update();
        let time = began.elapsed();
        let bytes = self
            .server
            .world()
            .resource::<ServerMessages>()
            .iter_sent()
            .map(|(_, _, message)| message.len())
            .sum();
        for client in &mut self.clients {
            self.server.exchange_with_client(client);
            client.update();
            self.server.exchange_with_client(client);
        }
        Ok((time, bytes))
    }

    fn copies(&mut self, client: usize) -> Result<Vec<DVec3>, Failure> {
        let world = self.clients[client].world_mut();
        Ok(world
            .query::<&Location>()
            .iter(world)
            .map(|location| DVec3::from_array(location.0.map(f64::from)) / 100.0)
            .collect())
    }
}
