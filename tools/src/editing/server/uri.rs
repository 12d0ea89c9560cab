//! Between paths and the protocol's URIs.

use std::path::{Path, PathBuf};

/// What is no file, such as an unsaved buffer, gets a relative path, and so is in no folder.
pub fn to_path(uri: &str) -> PathBuf {
    let Some(mut rest) = uri.strip_prefix("file:").map(str::as_bytes) else { return uri.into() };
    let mut bytes = Vec::new();
    while let [first, after @ ..] = rest {
        let digits =
            after.get(..2).filter(|_| *first == b'%').and_then(|it| str::from_utf8(it).ok());
        let escaped = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.push(escaped.unwrap_or(*first));
        rest = if escaped.is_some() { &after[2..] } else { after };
    }
    let text = String::from_utf8_lossy(&bytes);
    // With a host, the two slashes stay, as in a path on a network.
    let local = text.strip_prefix("//localhost").or(text.strip_prefix("//"));
    let path = local.filter(|path| path.starts_with('/')).unwrap_or(&text);
    match path.as_bytes() {
        [b'/', _, b':', ..] if cfg!(windows) => path[1..].into(),
        _ => path.into(),
    }
}

pub fn from_path(path: &Path) -> String {
    let text = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    let slashes = text.len() - text.trim_start_matches('/').len();
    let mut uri = format!("file:{}", ["///", "//", ""][slashes.min(2)]);
    for byte in text.bytes() {
        match byte.is_ascii_alphanumeric() || b"/-._~:".contains(&byte) {
            true => uri.push(byte.into()),
            false => uri += &format!("%{byte:02X}"),
        }
    }
    uri
}
