//! The game in a window. Without the feature `window`, it only prints.

use bevy::prelude::*;

fn main() -> AppExit {
    let mut scripts = game::scripts();
    if cfg!(debug_assertions) {
        // With this file, `bp check` and editors know the game's types.
        let folder = bevy::asset::io::file::FileAssetReader::get_base_path().join("assets/scripts");
        scripts = scripts
            .with_declarations_in(folder.join("game.bpi"))
            .with_debugger(bpvm::Debugger::PORT);
    }
    let mut app = App::new();
    app.add_plugins((DefaultPlugins, scripts, game::rules));
    #[cfg(feature = "window")]
    app.add_systems(Startup, |mut commands: Commands| _ = commands.spawn(Camera2d))
        .add_systems(PostUpdate, draw);
    app.run()
}

#[cfg(feature = "window")]
fn draw(mut commands: Commands, bodies: Query<(Entity, &game::Body), Changed<game::Body>>) {
    for (entity, body) in &bodies {
        let color = Color::hsl(body.hue, 0.8, 0.6);
        commands.entity(entity).try_insert(Sprite::from_color(color, Vec2::splat(body.size)));
    }
}
