//! Plays the game without a window.

use std::time::{Duration, Instant};

use bevy::input::InputPlugin;
use bevy::prelude::*;
use bevy::time::TimeUpdateStrategy;
use bpvm_bevy::{Script, ScriptError};
use game::{Hero, RoundOver, Score};

/// Plays until a round is over, and says whether it was won.
fn play_round(app: &mut App, mut steer: impl FnMut(&mut World)) -> bool {
    let began = Instant::now();
    loop {
        assert!(began.elapsed() < Duration::from_secs(120), "the round does not end");
        steer(app.world_mut());
        app.update();
        if let Some(error) = app.world_mut().resource_mut::<Messages<ScriptError>>().drain().next()
        {
            panic!("{}", error.message);
        }
        if let Some(round) =
            app.world().resource::<Messages<RoundOver>>().iter_current_update_messages().next()
        {
            return round.is_won;
        }
    }
}

fn headless() -> App {
    let mut app = App::new();
    app.add_plugins((
        MinimalPlugins,
        AssetPlugin::default(),
        InputPlugin,
        game::scripts(),
        game::rules,
    ));
    app.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_millis(20)));
    app
}

/// Presses the keys that lead to the nearest gem, or around the ghost.
fn seek_gem(world: &mut World) {
    let Ok(hero) = world.query_filtered::<&Transform, With<Hero>>().single(world) else { return };
    let here = hero.translation;
    let mut all = world.query::<(&Script, &Transform)>();
    let mut nearest = |class| {
        let ways =
            all.iter(world).filter(|it| it.0.class() == class).map(|it| it.1.translation - here);
        ways.min_by(|left, right| left.length().total_cmp(&right.length())).unwrap_or_default()
    };
    let threat = nearest("Ghost");
    let way = if threat.length() < 100.0 { threat.cross(Vec3::Z) - threat } else { nearest("Gem") };
    let mut keys = world.resource_mut::<ButtonInput<KeyCode>>();
    for (key, distance) in [
        (KeyCode::KeyD, way.x),
        (KeyCode::KeyA, -way.x),
        (KeyCode::KeyW, way.y),
        (KeyCode::KeyS, -way.y),
    ] {
        if distance > 8.0 { keys.press(key) } else { keys.release(key) }
    }
}

#[test]
fn a_hero_who_seeks_the_gems_wins() {
    let mut app = headless();
    assert!(play_round(&mut app, seek_gem));
    assert_eq!(app.world().resource::<Score>().0, 5);
}

#[test]
fn a_hero_who_stands_still_is_caught() {
    assert!(!play_round(&mut headless(), |_| {}));
}

#[test]
fn the_declarations_are_up_to_date() {
    let saved = include_str!("../assets/scripts/game.bpi").replace("\r\n", "\n");
    assert_eq!(game::scripts().declarations().unwrap(), saved, "run the game to write them again");
}
