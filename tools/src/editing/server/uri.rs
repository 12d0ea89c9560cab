//! Converts between paths and the protocol's URIs.
//!
//! The server knows files by path, since two URIs may spell one file differently.

use std::path::{Path, PathBuf};

use url::Url;

/// What is no file, such as an unsaved buffer, gets a relative path, and so is in no folder.
pub fn to_path(uri: &str) -> PathBuf {
    let file = Url::parse(uri).ok().filter(|url| url.scheme() == "file");
    file.and_then(|url| url.to_file_path().ok()).unwrap_or_else(|| uri.into())
}

/// The reverse of [`to_path`].
pub fn from_path(path: &Path) -> String {
    Url::from_file_path(path).map_or_else(|()| path.display().to_string(), String::from)
}
