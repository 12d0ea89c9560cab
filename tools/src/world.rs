//! The flags that `bp run` and `bp test` share: what sort of world scripts run in.
//!
//! They are declared once, so that a test can be run under just the limits that a run has.

use bpvm::{Limits, VmBuilder};
use clap::{Args, ValueEnum};

#[derive(Args)]
pub struct World {
    /// How to run the scripts; every tier gives the same results
    #[arg(long, value_enum, default_value_t = Tier::Auto)]
    tier: Tier,
    /// Name machine code for Linux's perf, in /tmp/perf-PID.map
    #[arg(long)]
    perf_map: bool,
    /// Frames for each second of game time
    #[arg(long, value_name = "N", default_value_t = 60.0, value_parser = frame_rate, allow_negative_numbers = true)]
    fps: f64,
    /// The seed of the random numbers, and of a simulated network
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// The most steps (loop passes, calls and library work) in one frame, before a BudgetExceeded fault
    #[arg(long, value_name = "N", default_value_t = Limits::default().steps, value_parser = clap::value_parser!(u64).range(1..), help_heading = "Limits")]
    max_steps: u64,
    /// The deepest nesting of calls before a StackOverflow fault
    #[arg(long, value_name = "N", default_value_t = Limits::default().call_depth, help_heading = "Limits")]
    max_depth: u32,
    /// The largest script heap before an OutOfMemory fault; K, M and G stand for KiB, MiB and GiB
    #[arg(long, value_name = "BYTES", default_value_t = Limits::default().heap_bytes, value_parser = bytes, help_heading = "Limits")]
    max_heap: usize,
}

impl World {
    pub fn apply(&self, builder: VmBuilder) -> VmBuilder {
        let mut limits = Limits::default();
        limits.steps = self.max_steps;
        limits.call_depth = self.max_depth;
        limits.heap_bytes = self.max_heap;
        let builder = if self.perf_map { builder.with_perf_map() } else { builder };
        builder.tier(self.tier.into()).limits(limits).seed(self.seed)
    }

    pub fn frame_seconds(&self) -> f64 {
        1.0 / self.fps
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Tier {
    /// Only interpret
    Interp,
    /// Compile every function to machine code first
    Jit,
    /// Interpret, and compile what is hot in the background
    Auto,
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

fn frame_rate(text: &str) -> Result<f64, &'static str> {
    // A shorter frame would be within the microsecond that times are compared by.
    let rate = text.parse().ok().filter(|rate| (0.001..=100_000.0).contains(rate));
    rate.ok_or("expected a number from 0.001 to 100000")
}

fn bytes(text: &str) -> Result<usize, &'static str> {
    let units = [("K", 1 << 10), ("M", 1 << 20), ("G", 1 << 30), ("", 1)].into_iter();
    let mut sizes = units.filter_map(|(letter, unit)| {
        text.to_uppercase().strip_suffix(letter)?.parse::<usize>().ok()?.checked_mul(unit)
    });
    sizes.next().ok_or("expected a number of bytes, such as 1000000 or 64M")
}
