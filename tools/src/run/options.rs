//! The flags of `bp run`.
//!
//! Their doc comments are the text of `--help`.

use std::path::PathBuf;

use clap::Args;

use super::network::Network;
use crate::profile::Profiling;
use crate::scripts::Scripts;
use crate::world::World;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub scripts: Scripts,
    #[command(flatten)]
    pub world: World,
    /// Afterwards, say how many functions became machine code, why any did not, and what the network carried
    #[arg(long)]
    pub stats: bool,
    #[command(flatten)]
    pub profiling: Profiling,
    /// Stop after this many frames, even if `Main` still waits
    #[arg(long, value_name = "N")]
    pub frames: Option<u64>,
    /// Run frames at the rate of `--fps`, instead of as fast as can be
    #[arg(long)]
    pub realtime: bool,
    /// Reload the scripts, mods and config files whenever one is saved; frames then run in real time
    #[arg(long, help_heading = "State")]
    pub watch: bool,

    /// When the run stops, write its whole state to a file
    #[arg(long, value_name = "FILE", help_heading = "State", value_parser = crate::output_file::output_file())]
    pub save_state: Option<PathBuf>,

    /// Go on from a state that was saved with the same scripts
    #[arg(long, value_name = "FILE", help_heading = "State")]
    pub load_state: Option<PathBuf>,

    /// Load that state although the scripts have changed, by the rules of a reload
    #[arg(long, requires = "load_state", help_heading = "State")]
    pub migrate: bool,

    /// Keep the slots of `SaveGameToSlot` in a folder, instead of in memory
    #[arg(long, value_name = "FOLDER", help_heading = "State")]
    pub saves: Option<PathBuf>,

    #[command(flatten)]
    pub network: Network,
}
