//! The flags of `bp test`.
//!
//! Their doc comments are the text of `--help`.

use std::path::PathBuf;

use bpvm_model::fold_case;
use clap::Args;

use crate::scripts::Scripts;
use crate::world::World;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub scripts: Scripts,
    /// Run only the tests whose titles contain this, whatever its case; may be given several times
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Run only the test that a line is in
    #[arg(long, value_name = "FILE:LINE", value_parser = place)]
    pub at: Option<(PathBuf, u32)>,
    /// Show what passing tests print too
    #[arg(long)]
    pub show_output: bool,
    /// Also write the results to a file as JUnit XML
    #[arg(long, value_name = "FILE", value_parser = crate::output_file::output_file())]
    pub junit: Option<PathBuf>,
    #[command(flatten)]
    pub world: World,
    /// The most frames that a test may wait before it fails
    #[arg(long, value_name = "N", default_value_t = 36_000, help_heading = "Limits")]
    pub max_frames: u64,
}

impl Options {
    pub(super) fn admits(&self, title: &str) -> bool {
        let title = fold_case(title);
        self.filter.is_empty() || self.filter.iter().any(|part| title.contains(&fold_case(part)))
    }
}

fn place(text: &str) -> Result<(PathBuf, u32), &'static str> {
    let place =
        text.rsplit_once(':').and_then(|(file, line)| Some((file.into(), line.parse().ok()?)));
    place.ok_or("expected a file and a line, such as scripts/hero.bp:12")
}
