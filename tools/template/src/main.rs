//! The game: it runs frames until the scripts quit, and reloads those as they are saved.

use std::time::Duration;

use bpvm::{Debugger, Gameplay, Watcher};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts");
const FRAME_SECONDS: f64 = 1.0 / 60.0;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut vm = game::builder().build()?;
    // With this file, `bp check` and editors know the natives too.
    std::fs::write(format!("{SCRIPTS}/game.bpi"), vm.export_declarations())?;
    let mut watcher = Watcher::new([SCRIPTS])?;
    for warning in vm.load_path(SCRIPTS)? {
        eprintln!("{warning}");
    }

    // Whoever attaches can run any script, so a release build does not listen.
    let debugger = cfg!(debug_assertions).then(|| Debugger::listen(Debugger::PORT));
    let mut debugger = debugger.and_then(|it| it.inspect_err(|error| eprintln!("{error}")).ok());
    if let Some(debugger) = &mut debugger
        && std::env::args().any(|argument| argument == "--wait-for-editor")
    {
        debugger.wait_for_editor(&mut vm);
    }

    vm.start_main()?;
    while !vm.has_quit()? {
        match watcher.poll(&mut vm) {
            Some(Ok(reloaded)) => eprintln!("{reloaded}"),
            Some(Err(error)) => eprintln!("{error}"),
            None => {}
        }
        match &mut debugger {
            Some(debugger) => {
                debugger.frame(&mut vm, FRAME_SECONDS, |vm, seconds| vm.tick(seconds))?
            }
            None => vm.tick(FRAME_SECONDS)?,
        }
        std::thread::sleep(Duration::from_secs_f64(FRAME_SECONDS));
    }
    Ok(())
}
