//! The flags of `bp run`.

use bpvm::Limits;
use clap::{Args, ValueEnum};

use crate::arguments::Scripts;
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

#[derive(Clone, Copy, ValueEnum)]
pub enum Tier {
    /// Only interpret
    Interp,
    /// Compile every function to machine code first
    Jit,
    /// Interpret, and compile what is hot in the background
    Auto,
}

fn frame_rate(text: &str) -> Result<f64, &'static str> {
    // A shorter frame would be within the microsecond that times are compared by.
    let rate = text.parse().ok().filter(|rate| (0.001..=100_000.0).contains(rate));
    rate.ok_or("expected a number from 0.001 to 100000")
}

impl Run {
    pub fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        (limits.steps, limits.call_depth, limits.heap_bytes) =
            (self.max_steps, self.max_depth, self.max_heap);
        limits
    }
}

impl From<Tier> for bpvm::Tier {
    fn from(tier: Tier) -> Self {
        match tier {
            Tier::Interp => Self::Interp,
            Tier::Jit => Self::Jit,
            Tier::Auto => Self::Auto,
        }
    }
}
