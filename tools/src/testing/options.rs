//! The flags of `bp test`.

use std::path::PathBuf;

use bpvm::Limits;
use clap::Args;

use crate::arguments::{Scripts, Tier, frame_rate};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub scripts: Scripts,
    /// Run only the tests whose titles contain this, whatever its case; may be given several times
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Show what passing tests print too
    #[arg(long)]
    pub show_output: bool,
    /// Also write the results to a file as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// How to run the scripts; every tier gives the same results
    #[arg(long, value_enum, default_value_t = Tier::Auto)]
    pub tier: Tier,
    /// Frames for each second of game time
    #[arg(long, value_name = "N", default_value_t = 60.0, value_parser = frame_rate, allow_negative_numbers = true)]
    pub fps: f64,
    /// The seed of each test's random numbers
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// The most frames that a test may wait before it fails
    #[arg(long, value_name = "N", default_value_t = 36_000, help_heading = "Limits")]
    pub max_frames: u64,
    /// The most steps (loop passes, calls and library work) in one frame, before a BudgetExceeded fault
    #[arg(long, value_name = "N", default_value_t = Limits::default().steps, help_heading = "Limits")]
    max_steps: u64,
}

impl Options {
    pub(super) fn admits(&self, title: &str) -> bool {
        let title = title.to_lowercase();
        self.filter.is_empty()
            || self.filter.iter().any(|part| title.contains(&part.to_lowercase()))
    }

    pub(super) fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.steps = self.max_steps;
        limits
    }
}
