//! The arena's Rust side: things to draw, and collision. The game itself is in `scripts/arena`.

pub mod collision;
pub mod scenery;

use std::path::{Path, PathBuf};

use bpvm::net::Multiplayer;
use bpvm::{Class, Debugger, Gameplay, NativeClass, Obj, Result, Runtime, Vm, VmBuilder};

/// The game runs in fixed steps, so that a seed decides a bot's whole match.
pub const FRAME_SECONDS: f64 = 1.0 / 60.0;

/// The top of the repository.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap_or(Path::new("."))
}

/// The folder with the game's scripts.
pub fn scripts() -> PathBuf {
    checkout().join("scripts/arena")
}

/// A VM with the game's natives and scripts.
pub fn load(builder: VmBuilder) -> Result<Vm> {
    let mut vm = builder.with_stdlib().register_all_in(module_path!()).build()?;
    for warning in vm.load_path(scripts())? {
        vm.warn(&warning.to_string());
    }
    Ok(vm)
}

/// Calls a function of the scripts' `Campaign`.
pub fn call_campaign(vm: &mut Vm, function: &str) -> Result<()> {
    let campaign = vm.game_instance()?;
    vm.call_by_name(campaign, function).map(drop)
}

/// One frame, with collision after the actors have moved. A client leaves that to its server.
pub fn step(vm: &mut Vm) -> Result<()> {
    vm.begin_frame(FRAME_SECONDS)?;
    vm.deliver_input()?;
    vm.tick_actors()?;
    if !vm.is_paused()? && !vm.is_client() {
        collision::resolve(vm)?;
    }
    vm.run_timers()?;
    vm.end_frame()
}

/// The same under a debugger, if there is one.
pub fn step_with(debugger: Option<&mut Debugger>, vm: &mut Vm) -> Result<()> {
    match debugger {
        Some(debugger) => debugger.frame(vm, FRAME_SECONDS, |vm, _| step(vm)),
        None => step(vm),
    }
}

/// Lets the bot play a match, and says whether that ended within this many frames.
pub fn play_with_bot(vm: &mut Vm, most_frames: u64) -> Result<bool> {
    vm.start_main()?;
    while !vm.has_quit()? && vm.frame_count()? < most_frames {
        step(vm)?;
    }
    vm.has_quit()
}

/// Every actor's components of one class, in spawn order.
pub fn all_components<T: NativeClass>(runtime: &mut Runtime) -> Result<Vec<Obj<T>>> {
    let class: Class = runtime.native_class::<T>()?.handle();
    let mut found = Vec::new();
    for actor in runtime.actors_of("Actor")? {
        for component in bpvm::Actor::get_components(runtime, actor, class)? {
            found.push(runtime.cast(component)?);
        }
    }
    Ok(found)
}
