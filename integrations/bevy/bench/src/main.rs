//! 10,000 entities that read their `Velocity` and write their `Position` in each frame: as a plain system, as bpvm's scripts, and as Lua under `bevy_mod_scripting`.
//!
//! `cargo run --release --features peer`, in this folder. With a contender's number and a count of frames, it only plays those, for counting instructions.

#[cfg(feature = "peer")]
mod lua;

use std::time::{Duration, Instant};

use bevy_app::prelude::*;
use bevy_asset::AssetPlugin;
use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;
use bevy_time::TimePlugin;
use bevy_transform::prelude::*;
use bpvm_bevy::bpvm::glam::Vec2;
use bpvm_bevy::{Script, ScriptPlugin, WorldScripts};

const ENTITIES: usize = 10_000;
const ROUNDS: usize = 9;
const ROUND: Duration = Duration::from_millis(300);
const MOST_FRAMES_IN_A_ROUND: usize = 500;

#[derive(Component, Reflect, Default)]
#[reflect(Component)]
struct Position {
    x: f32,
    y: f32,
}

#[derive(Component, Reflect)]
#[reflect(Component)]
struct Velocity {
    x: f32,
    y: f32,
}

/// An app with the entities, and nothing that moves them.
fn base() -> (App, Vec<Entity>) {
    let mut app = App::new();
    app.add_plugins((
        TaskPoolPlugin::default(),
        TimePlugin,
        AssetPlugin::default(),
        TransformPlugin,
    ));
    let bundles = (0..ENTITIES).map(|number| {
        (Position::default(), Velocity { x: 1.0, y: (number % 4) as f32 }, Transform::default())
    });
    let entities = app.world_mut().spawn_batch(bundles).collect();
    (app, entities)
}

fn plain() -> App {
    let (mut app, _) = base();
    app.add_systems(Update, |mut movers: Query<(&Velocity, &mut Position)>| {
        for (velocity, mut position) in &mut movers {
            position.x += velocity.x;
            position.y += velocity.y;
        }
    });
    app
}

fn scripted(is_on_each: bool) -> App {
    let (mut app, entities) = base();
    app.add_plugins(
        ScriptPlugin::new("scripts").with_component::<Position>().with_component::<Velocity>(),
    );
    if is_on_each {
        app.world_mut()
            .insert_batch(entities.into_iter().map(|entity| (entity, Script::new("Mover"))));
    } else {
        app.world_mut().spawn(Script::new("Herder"));
    }
    app
}

/// The loop is Rust's, and its body a script's.
fn scripted_body() -> App {
    fn move_all(world: &mut World, movers: &mut QueryState<(&Velocity, &mut Position)>) -> Result {
        Ok(world.with_scripts_beside(|runtime, world| {
            // It is not there until the scripts have loaded.
            let Ok(moved) = runtime.find_function("Moved") else { return Ok(()) };
            let moved = moved.typed::<(Vec2, Vec2), Vec2>()?;
            for (velocity, mut position) in movers.iter_mut(world) {
                let Vec2 { x, y } = moved.call(
                    runtime,
                    None,
                    (Vec2::new(position.x, position.y), Vec2::new(velocity.x, velocity.y)),
                )?;
                *position = Position { x, y };
            }
            Ok(())
        })?)
    }
    let (mut app, _) = base();
    app.add_plugins(
        ScriptPlugin::new("scripts").with_component::<Position>().with_component::<Velocity>(),
    )
    .add_systems(Update, move_all);
    app
}

/// How many frames have moved all the entities. It panics if they disagree, and gives 0 while some have not begun.
fn frames_played(app: &mut App) -> usize {
    let world = app.world_mut();
    let all: Vec<_> = world
        .query::<(&Position, &Velocity)>()
        .iter(world)
        .map(|(position, velocity)| (position.x, position.y == position.x * velocity.y))
        .collect();
    assert!(all.len() == ENTITIES && all.iter().all(|it| it.1), "an entity has moved wrongly");
    all.iter().map(|it| it.0 as usize).min().unwrap_or(0)
}

fn warmed_up(mut app: App) -> App {
    app.finish();
    app.cleanup();
    let began = Instant::now();
    while frames_played(&mut app) < 30 {
        assert!(began.elapsed() < Duration::from_secs(600), "the entities do not move");
        app.update();
    }
    app
}

/// The microseconds of one whole `update`.
fn time_round(app: &mut App, is_idle: bool) -> f64 {
    let before = frames_played(app);
    let began = Instant::now();
    let mut frames = 0;
    while began.elapsed() < ROUND && frames < MOST_FRAMES_IN_A_ROUND {
        app.update();
        frames += 1;
    }
    let micros = began.elapsed().as_secs_f64() * 1e6 / frames as f64;
    assert_eq!(frames_played(app), if is_idle { 0 } else { before + frames });
    micros
}

/// A name, and what builds its app.
type Contender = (&'static str, fn() -> App);

fn main() {
    let contenders: &[Contender] = &[
        ("a plain Bevy system", plain),
        ("bpvm, a script on each entity", || scripted(true)),
        ("bpvm, one script with a query", || scripted(false)),
        ("bpvm, a system that calls a script's function", scripted_body),
        #[cfg(feature = "peer")]
        ("bevy_mod_scripting, a script on each entity", || lua::scripted(true)),
        #[cfg(feature = "peer")]
        ("bevy_mod_scripting, one script with a query", || lua::scripted(false)),
    ];
    let numbers: Vec<usize> =
        std::env::args().skip(1).map(|it| it.parse().expect("a number")).collect();
    if let [contender, frames] = numbers[..] {
        let mut app = warmed_up(contenders[contender].1());
        for _ in 0..frames {
            app.update();
        }
        return;
    }
    let mut apps: Vec<_> =
        contenders.iter().map(|(_, build)| (warmed_up(build()), Vec::new())).collect();
    let (mut idle, _) = base();
    idle.finish();
    idle.cleanup();
    apps.push((idle, Vec::new()));
    // In turns, so that a slow spell of the machine falls on all.
    for _ in 0..ROUNDS {
        for (index, (app, times)) in apps.iter_mut().enumerate() {
            times.push(time_round(app, index == contenders.len()));
        }
    }
    let median = |(_, mut times): (App, Vec<f64>)| {
        *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
    };
    let medians: Vec<_> = apps.into_iter().map(median).collect();
    println!("| One `update` | µs | Times the plain system's |\n|---|--:|--:|");
    let names = contenders.iter().map(|(name, _)| *name).chain(["nothing that moves them"]);
    for (name, micros) in names.zip(&medians) {
        println!("| {name} | {micros:.0} | {:.1} |", micros / medians[0]);
    }
}
