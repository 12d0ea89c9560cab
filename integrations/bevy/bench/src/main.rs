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
const ROUNDS: usize = 99;
const ROUND: Duration = Duration::from_millis(40);
const MOST_FRAMES_IN_A_ROUND: usize = 200;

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

/// Bevy then has to work out each `GlobalTransform` again.
fn plain_with_transforms() -> App {
    let (mut app, _) = base();
    app.add_systems(Update, |mut movers: Query<(&Velocity, &mut Transform)>| {
        for (velocity, mut transform) in &mut movers {
            transform.translation.x += velocity.x;
            transform.translation.y += velocity.y;
        }
    });
    app
}

fn with_scripts(folder: &str) -> (App, Vec<Entity>) {
    let (mut app, entities) = base();
    app.add_plugins(
        ScriptPlugin::new(folder).with_component::<Position>().with_component::<Velocity>(),
    );
    (app, entities)
}

fn on_each(folder: &str, class: &'static str) -> App {
    let (mut app, entities) = with_scripts(folder);
    app.world_mut().insert_batch(entities.into_iter().map(|entity| (entity, Script::new(class))));
    app
}

fn herded() -> App {
    let (mut app, _) = with_scripts("scripts");
    app.world_mut().spawn(Script::new("Herder"));
    app
}

/// Both components then have to be copied in each frame, one in and one out.
fn steered() -> App {
    let mut app = on_each("bound", "Mover");
    app.add_systems(PreUpdate, |mut velocities: Query<&mut Velocity>| {
        for mut velocity in &mut velocities {
            velocity.set_changed();
        }
    });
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
    let (mut app, _) = with_scripts("scripts");
    app.add_systems(Update, move_all);
    app
}

/// How many frames have moved all the entities. It panics if they disagree, and gives 0 while some have not begun.
fn frames_played(app: &mut App) -> usize {
    let world = app.world_mut();
    let all: Vec<_> = world
        .query::<(&Position, &Transform, &Velocity)>()
        .iter(world)
        .map(|(position, transform, velocity)| {
            // Each contender moves one of the two.
            let x = position.x + transform.translation.x;
            (x, position.y + transform.translation.y == x * velocity.y)
        })
        .collect();
    assert!(all.len() == ENTITIES && all.iter().all(|it| it.1), "an entity has moved wrongly");
    all.iter().map(|it| it.0 as usize).min().unwrap_or(0)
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

struct Contender {
    name: &'static str,
    build: fn() -> App,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Those that follow it are compared with it.
    Baseline,
    Scripted,
    Idle,
}

impl Contender {
    fn warmed_up(&self) -> App {
        let mut app = (self.build)();
        app.finish();
        app.cleanup();
        let began = Instant::now();
        while self.role != Role::Idle && frames_played(&mut app) < 30 {
            assert!(began.elapsed() < Duration::from_secs(600), "the entities do not move");
            app.update();
        }
        app
    }
}

fn contenders() -> Vec<Contender> {
    let new = |role, name, build| Contender { name, build, role };
    let scripted = |name, build| new(Role::Scripted, name, build);
    vec![
        new(Role::Baseline, "**a plain Bevy system** that writes `Position`", plain),
        scripted("a script on each entity, with bound properties", || on_each("bound", "Mover")),
        scripted("the same, while a system changes each `Velocity`", steered),
        scripted("a script on each entity, with `Entity.Position`", || on_each("scripts", "Mover")),
        scripted("one script with a query", herded),
        scripted("a system that calls a script's function", scripted_body),
        #[cfg(feature = "peer")]
        scripted("bevy_mod_scripting, a script on each entity", || lua::scripted(true)),
        #[cfg(feature = "peer")]
        scripted("bevy_mod_scripting, one script with a query", || lua::scripted(false)),
        new(Role::Idle, "nothing that moves them", || base().0),
        new(
            Role::Baseline,
            "**a plain Bevy system** that writes `Transform`",
            plain_with_transforms,
        ),
        scripted("a script on each entity, which moves its actor", || on_each("bound", "Walker")),
    ]
}

fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

fn main() {
    let contenders = contenders();
    let numbers: Vec<usize> =
        std::env::args().skip(1).map(|it| it.parse().expect("a number")).collect();
    if let [contender, frames] = numbers[..] {
        let mut app = contenders[contender].warmed_up();
        for _ in 0..frames {
            app.update();
        }
        return;
    }
    let mut apps: Vec<_> = contenders.iter().map(Contender::warmed_up).collect();
    let mut times = vec![Vec::new(); apps.len()];
    // In short turns, so that a slow spell of the machine falls on all.
    for _ in 0..ROUNDS {
        for ((contender, app), times) in contenders.iter().zip(&mut apps).zip(&mut times) {
            times.push(time_round(app, contender.role == Role::Idle));
        }
    }
    println!("| One `update` | µs | Times the plain system's |\n|---|--:|--:|");
    let mut baseline = &times[0];
    for (contender, times) in contenders.iter().zip(&times) {
        if contender.role == Role::Baseline {
            baseline = times;
        }
        let ratio = median(times.iter().zip(baseline).map(|(time, base)| time / base).collect());
        println!("| {} | {:.0} | {ratio:.1} |", contender.name, median(times.clone()));
    }
}
