//! `bp new`, which creates a small game.
//!
//! Its files are those in `tools/template` or `tools/template-bevy`, which are built into the command, so it needs no
//! network.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;

use crate::session::{Session, Status};

struct Template {
    files: &'static [(&'static str, &'static str)],
    manifest: &'static str,
}

macro_rules! template {
    ($folder:literal: $($path:literal),*) => {
        Template {
            files: &[$(($path, include_str!(concat!("../", $folder, "/", $path)))),*],
            // Not under its own name, or Cargo would leave the template out of our package.
            manifest: include_str!(concat!("../", $folder, "/manifest.toml")),
        }
    };
}

const PLAIN: Template = template!("template": "src/lib.rs", "src/main.rs", "src/bin/bp.rs", "scripts/game.bpi", "scripts/main.bp", "tests/scripts.rs");
const BEVY: Template = template!("template-bevy": "src/lib.rs", "src/main.rs", "assets/scripts/game.bpi", "assets/scripts/main.bp", "tests/round.rs");
/// The crates of ours that a template may depend on, each with its folder in a checkout.
const CRATES: [(&str, &str); 3] =
    [("bpvm", ""), ("bpvm-cli", "tools"), ("bpvm-bevy", "integrations/bevy")];

/// Where Cargo finds those.
enum Origin {
    Checkout(PathBuf),
    /// The keys that are the same for all of them.
    Shared(String),
}

/// The crate's own second program, its dependencies, and the folders that Cargo puts beside programs.
const TAKEN_NAMES: [&str; 8] =
    ["bp", "bpvm", "bpvm-cli", "bpvm_cli", "build", "deps", "examples", "incremental"];

#[derive(Args)]
pub struct New {
    /// The folder to create, which must be new or empty
    folder: PathBuf,
    /// Create a game for Bevy, with a window
    #[arg(long)]
    bevy: bool,
    /// The crate's name, instead of the folder's
    #[arg(long)]
    name: Option<String>,
    /// Depend on this checkout of bpvm; by default, on the bpvm that this command came from
    #[arg(long, value_name = "FOLDER")]
    bpvm_path: Option<PathBuf>,
    /// Depend on this git repository of bpvm
    #[arg(long, value_name = "URL", conflicts_with = "bpvm_path")]
    bpvm_git: Option<String>,
}

pub fn run(options: &New, session: &Session) -> Result<(), Status> {
    let folder = &options.folder;
    let template = if options.bevy { &BEVY } else { &PLAIN };
    let manifest = manifest(options, template).map_err(|reason| session.refuse(reason))?;
    // The manifest comes last, so that a folder without it holds an attempt that has failed.
    let files: Vec<_> = template
        .files
        .iter()
        .copied()
        .chain([(".gitignore", "/target\n"), ("Cargo.toml", &*manifest)])
        .collect();
    if folder.exists() && !holds_only(folder, Path::new(""), &files[..files.len() - 1]) {
        return Err(
            session.refuse(format_args!("{} exists, and is not an empty folder", folder.display()))
        );
    }
    for (path, text) in files {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder)).map_err(|error| {
            session.refuse(format_args!("cannot create {}: {error}", folder.display()))
        })?;
        session.write(&path, text)?;
    }
    session.console.say(format_args!(
        "Created a game in {}. There, `cargo run` plays it and `cargo test` tests it.",
        folder.display()
    ));
    Ok(())
}

/// Whether a folder, or the one at `inside` in it, has nothing but some of these files as they are.
fn holds_only(folder: &Path, inside: &Path, files: &[(&str, &str)]) -> bool {
    let is_ours = |entry: fs::DirEntry| {
        let path = inside.join(entry.file_name());
        match files.iter().find(|(name, _)| Path::new(name).starts_with(&path)) {
            Some((name, text)) if Path::new(name) == path => {
                entry.path().is_file()
                    && fs::read(entry.path()).is_ok_and(|it| it == text.as_bytes())
            }
            Some(_) => holds_only(folder, &path, files),
            None => bpvm::__tooling::is_unfinished(&path),
        }
    };
    fs::read_dir(folder.join(inside)).is_ok_and(|mut all| all.all(|entry| entry.is_ok_and(is_ours)))
}

fn manifest(options: &New, template: &Template) -> Result<String, String> {
    let name = crate_name(options)?;
    let origin = origin(options)?;
    let line = |line: &str| {
        let ours = CRATES.into_iter().find(|(name, _)| line.split(" = ").next() == Some(name));
        match (ours, &origin) {
            (Some((_, folder)), Origin::Checkout(top)) => {
                let path: PathBuf = top.join(folder).components().collect();
                line.replacen("SOURCE", &entry("path", &path.to_string_lossy()), 1)
            }
            (Some(_), Origin::Shared(keys)) => line.replacen("SOURCE", keys, 1),
            (None, _) => line.replacen("NAME", &name, 1),
        }
    };
    Ok(template.manifest.lines().map(|it| line(it) + "\n").collect())
}

fn crate_name(options: &New) -> Result<String, String> {
    let folder = std::path::absolute(&options.folder).unwrap_or_default();
    let folder_name = || folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let name = options.name.clone().unwrap_or_else(folder_name);
    let is_word = name.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_'));
    let reason = if !is_word {
        "it takes letters, digits, `-` and `_`, and begins with a letter"
    } else if TAKEN_NAMES.contains(&&*name.to_lowercase())
        || options.bevy && ["bevy", "bpvm-bevy", "bpvm_bevy"].contains(&&*name.to_lowercase())
    {
        "it is taken"
    } else {
        return Ok(name);
    };
    Err(format!("`{name}` cannot be the crate's name, since {reason}: give another with `--name`"))
}

/// It is where Cargo found this command, unless it is told.
fn origin(options: &New) -> Result<Origin, String> {
    if let Some(url) = &options.bpvm_git {
        return Ok(Origin::Shared(entry("git", url)));
    }
    if let Some(path) = &options.bpvm_path {
        return checkout(path).ok_or(format!("{} is not a checkout of bpvm", path.display()));
    }
    // Cargo marks the copies in its cache, and may delete those at any time.
    let built_from = Path::new(env!("CARGO_MANIFEST_DIR")).parent();
    let built_from = built_from.filter(|path| !path.join(".cargo-ok").exists());
    let found = installed_from().map(Origin::Shared).or_else(|| checkout(built_from?));
    found.ok_or("say where bpvm is, with `--bpvm-path` or `--bpvm-git`".to_owned())
}

/// A JSON string is a TOML one too.
fn entry(key: &str, text: &str) -> String {
    format!("{key} = {}", serde_json::Value::from(text))
}

fn checkout(path: &Path) -> Option<Origin> {
    let path = path.canonicalize().ok()?;
    path.join("tools/template/manifest.toml").is_file().then_some(Origin::Checkout(path))
}

/// The repository or the version that `cargo install` has noted, above the folder of its programs.
fn installed_from() -> Option<String> {
    let notes = std::env::current_exe().ok()?.parent()?.with_file_name(".crates2.json");
    let notes: serde_json::Value = serde_json::from_slice(&fs::read(notes).ok()?).ok()?;
    let version = env!("CARGO_PKG_VERSION");
    let mut packages = notes["installs"].as_object()?.keys();
    let package = format!("{} {version} (", env!("CARGO_PKG_NAME"));
    let source = packages.find_map(|it| it.strip_prefix(&package)?.strip_suffix(')'))?;
    match source.split_once('+')? {
        ("git", place) => {
            let (url, commit) = place.rsplit_once('#')?;
            Some(format!("{}, {}", entry("git", url.split('?').next()?), entry("rev", commit)))
        }
        ("registry" | "sparse", _) => Some(entry("version", version)),
        _ => None,
    }
}
