//! The arena: in a window with the feature `window`, and otherwise a bot's match as text.

mod online;
#[cfg(feature = "window")]
mod window;

use bpvm::{Debugger, FolderStore, Vm};
use clap::Parser;

/// A top-down arena whose logic is all in scripts/arena
#[derive(Parser)]
struct Options {
    /// The seed of the random numbers
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Where the high score is kept; for a human, target/arena unless this is given
    #[arg(long, value_name = "FOLDER")]
    saves: Option<std::path::PathBuf>,

    /// Let an editor attach, on 127.0.0.1. Without a window, the game waits for one before it begins
    #[arg(long, value_name = "PORT", num_args = 0..=1, default_missing_value = "4711")]
    debug: Option<u16>,

    /// Watch the bot play
    #[cfg(feature = "window")]
    #[arg(long)]
    bot: bool,

    #[command(flatten)]
    online: online::Online,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = Options::parse();
    let mut builder = Vm::builder().seed(options.seed);
    let is_human = cfg_select! { feature = "window" => !options.bot, _ => false };
    if let Some(folder) = options.saves.or(is_human.then(|| arena::checkout().join("target/arena")))
    {
        builder = builder.save_store(FolderStore::new(folder));
    }
    let mut vm = arena::load(builder)?;
    let is_online = options.online.open(&mut vm)?;
    let debugger = options.debug.map(Debugger::listen).transpose()?;
    if let Some(debugger) = &debugger {
        println!("an editor can attach on port {}", debugger.port());
    }
    cfg_select! {
        feature = "window" => {
            window::open(vm, debugger, options.bot, options.online, is_online);
            Ok(())
        }
        _ => {
            if is_online || debugger.is_some() {
                return Ok(options.online.run_without_window(&mut vm, debugger)?);
            }
            const AN_HOUR: u64 = 60 * 60 * 60;
            let has_ended = arena::play_with_bot(&mut vm, AN_HOUR)?;
            if has_ended { Ok(()) } else { Err("the match did not end in an hour of game time".into()) }
        }
    }
}
