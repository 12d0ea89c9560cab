//! `bp doc`, which writes a reference as Markdown.
//!
//! It reads a loaded VM's definitions, so natives and scripts are described alike.

mod markdown;
mod page;

use std::path::PathBuf;

use bpvm::__tooling::outline;
use bpvm::Tier;
use clap::Args;

use crate::scripts::{Extras, Scripts};
use crate::session::{Session, Status};

const ABOUT_THE_LIBRARY: &str = "Written by `bp doc --library`. The containers, and the functions that are part of the language, \
such as `Min`, `Floor`, `Sqrt` and `IsValid`, are in [library.md](library.md).";

#[derive(Args)]
pub struct Doc {
    /// Script files, .bpi files, and folders of them; with none, only the natives that are linked in
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    extras: Extras,
    /// Describe the standard library instead
    #[arg(long, conflicts_with = "paths")]
    library: bool,
    /// The page's heading
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Write to a file instead of standard output
    #[arg(long, short, value_name = "FILE", value_parser = crate::output_file::output_file())]
    output: Option<PathBuf>,
}

pub fn run(options: &Doc, session: &Session) -> Result<(), Status> {
    let scripts = Scripts { paths: options.paths.clone(), extras: options.extras.clone() };
    let outline = outline(&mut session.load(session.builder().tier(Tier::Interp), &scripts)?);
    let is_wanted = |global: &_| outline.registry().info(*global).is_library() == options.library;
    let globals: Vec<_> = outline.globals().filter(is_wanted).collect();
    if globals.is_empty() {
        return Err(session.refuse("there is nothing to describe: give scripts, or `--library`"));
    }
    let (title, about) = if options.library {
        ("Library reference", Some(ABOUT_THE_LIBRARY))
    } else {
        ("Reference", None)
    };
    let page = page::write(&outline, globals, options.title.as_deref().unwrap_or(title), about);
    session.deliver(options.output.as_deref(), &page)
}
