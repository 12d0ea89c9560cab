//! Options that name a file to write. They refuse the endings of files that users write by hand.

use std::path::PathBuf;

use bpvm::__tooling::{DECLARATIONS, SCRIPT, has_ending};
use clap::builder::{PathBufValueParser, TypedValueParser};

/// A file to write, which a slip must not make one of the user's scripts.
pub fn output_file() -> impl TypedValueParser<Value = PathBuf> {
    file_without(&[SCRIPT, DECLARATIONS])
}

pub fn file_without(endings: &'static [&str]) -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        match endings.iter().find(|it| has_ending(&path, it)) {
            Some(ending) => Err(format!("this does not write .{ending} files")),
            None => Ok(path),
        }
    })
}
