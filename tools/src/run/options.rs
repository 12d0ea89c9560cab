//! The flags of `bp run`.

use std::path::PathBuf;

use bpvm::Limits;
use clap::Args;

use crate::arguments::{Scripts, Tier, frame_rate};
use crate::profile::Profiling;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub scripts: Scripts,
    /// How to run the scripts; every tier gives the same results
    #[arg(long, value_enum, default_value_t = Tier::Auto)]
    pub tier: Tier,
    /// Afterwards, say how many functions became machine code, and why any did not
    #[arg(long)]
    pub stats: bool,
    #[command(flatten)]
    pub profiling: Profiling,
    /// Stop after this many frames, even if `Main` still waits
    #[arg(long, value_name = "N")]
    pub frames: Option<u64>,

    /// Frames for each second of game time
    #[arg(long, value_name = "N", default_value_t = 60.0, value_parser = frame_rate, allow_negative_numbers = true)]
    pub fps: f64,

    /// Run frames at that rate, instead of as fast as can be
    #[arg(long)]
    pub realtime: bool,

    /// The seed of the random numbers
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Reload the scripts whenever one is saved; frames then run in real time
    #[arg(long, help_heading = "State")]
    pub watch: bool,

    /// When the run stops, write its whole state to a file
    #[arg(long, value_name = "FILE", help_heading = "State")]
    pub save_state: Option<PathBuf>,

    /// Go on from a state that was saved with the same scripts
    #[arg(long, value_name = "FILE", help_heading = "State")]
    pub load_state: Option<PathBuf>,

    /// Keep the slots of `SaveGameToSlot` in a folder, instead of in memory
    #[arg(long, value_name = "FOLDER", help_heading = "State")]
    pub saves: Option<PathBuf>,

    /// The most steps (loop passes, calls and library work) in one frame, before a BudgetExceeded fault
    #[arg(long, value_name = "N", default_value_t = Limits::default().steps, help_heading = "Limits")]
    max_steps: u64,
    /// The deepest nesting of calls before a StackOverflow fault
    #[arg(long, value_name = "N", default_value_t = Limits::default().call_depth, help_heading = "Limits")]
    max_depth: u32,
    /// The largest script heap before an OutOfMemory fault
    #[arg(long, value_name = "BYTES", default_value_t = Limits::default().heap_bytes, help_heading = "Limits")]
    max_heap: usize,
}

impl Run {
    pub fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        (limits.steps, limits.call_depth, limits.heap_bytes) =
            (self.max_steps, self.max_depth, self.max_heap);
        limits
    }
}
