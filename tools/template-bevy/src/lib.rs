//! The game's Rust side: things move, and they notice each other. The rules are in `assets/scripts`.

use bevy::prelude::*;
use bpvm_bevy::{InputMap, Script, ScriptPlugin, ScriptSystems, Scripts};

/// In units a second.
#[derive(Component, Reflect, Default)]
pub struct Velocity(pub Vec3);

/// A coloured square, which can touch others.
#[derive(Component, Reflect)]
pub struct Body {
    pub size: f32,
    /// In degrees.
    pub hue: f32,
}

#[derive(Resource, Reflect, Default)]
pub struct Score(pub u32);

#[derive(Message, Reflect)]
pub struct RoundOver {
    pub is_won: bool,
}

/// The scripts, with the types that they may use.
pub fn scripts() -> ScriptPlugin {
    ScriptPlugin::new("scripts")
        .with_component::<Velocity>()
        .with_component::<Body>()
        .with_resource::<Score>()
        .with_message::<RoundOver>()
}

/// All else that the game needs, but for a window.
pub fn rules(app: &mut App) {
    let controls = InputMap::new()
        .axis("MoveX", KeyCode::KeyD, 1.0)
        .axis("MoveX", KeyCode::KeyA, -1.0)
        .axis("MoveX", GamepadAxis::LeftStickX, 1.0)
        .axis("MoveY", KeyCode::KeyW, 1.0)
        .axis("MoveY", KeyCode::KeyS, -1.0)
        .axis("MoveY", GamepadAxis::LeftStickY, 1.0)
        .action("Dash", KeyCode::Space)
        .action("Dash", GamepadButton::South);
    app.insert_resource(controls)
        .init_resource::<Score>()
        .add_systems(Startup, spawn_hero)
        .add_systems(Update, (move_bodies, find_touches).chain().after(ScriptSystems));
}

#[derive(Component)]
pub struct Hero;

fn spawn_hero(mut commands: Commands) {
    commands.spawn((Hero, Script::new("Hero")));
}

fn move_bodies(time: Res<Time>, mut movers: Query<(&Velocity, &mut Transform)>) {
    for (velocity, mut transform) in &mut movers {
        transform.translation += velocity.0 * time.delta_secs();
    }
}

fn find_touches(
    hero: Single<(&Transform, &Body), With<Hero>>,
    others: Query<(Entity, &Transform, &Body), Without<Hero>>,
    mut scripts: Scripts,
) {
    let (hero_place, hero_body) = *hero;
    for (entity, place, body) in &others {
        let gap = (place.translation - hero_place.translation).abs().max_element();
        if gap < (body.size + hero_body.size) / 2.0 {
            scripts.call(entity, "OnTouched", ());
        }
    }
}
