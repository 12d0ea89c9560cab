//! The same work in LuaJIT, through `bevy_mod_scripting`.

use bevy_app::prelude::*;
use bevy_asset::AssetServer;
use bevy_ecs::prelude::*;
use bevy_mod_scripting::core::script::ContextPolicy;
use bevy_mod_scripting::prelude::*;

use crate::{Position, Velocity, base};

callback_labels!(OnUpdate => "on_update");

pub fn scripted(is_on_each: bool) -> App {
    let (mut app, entities) = base();
    // A Lua state for each entity would take minutes to make.
    app.add_plugins(
        BMSPlugin.set(LuaScriptingPlugin::default().set_context_policy(ContextPolicy::shared())),
    );
    let send = |mut callbacks: MessageWriter<ScriptCallbackEvent>| {
        _ = callbacks.write(ScriptCallbackEvent::new_for_all_scripts(OnUpdate, Vec::new()))
    };
    app.register_type::<Position>()
        .register_type::<Velocity>()
        .add_systems(Update, (send, event_handler::<OnUpdate, LuaScriptingPlugin>).chain());
    let script = app.world().resource::<AssetServer>().load(if is_on_each {
        "lua/mover.lua"
    } else {
        "lua/herder.lua"
    });
    let holders = if is_on_each { entities } else { vec![app.world_mut().spawn_empty().id()] };
    app.world_mut().insert_batch(
        holders.into_iter().map(|entity| (entity, ScriptComponent::new(vec![script.clone()]))),
    );
    app
}
