//! The rules that `docs/architecture.md` gives for the VM's layers, checked against the source.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// Lowest first.
const LAYERS: [&str; 5] = ["image", "heap", "exec", "state", "api"];

const MOST_FILES_WITH_UNSAFE: usize = 40;

struct File {
    /// From the folder that was searched.
    path: PathBuf,
    /// Without comments, and without the unit tests at its end.
    code: String,
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files_in(folder: &str) -> Vec<File> {
    let folder = root().join(folder);
    let mut files = Vec::new();
    for entry in WalkDir::new(&folder).into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let text = fs::read_to_string(entry.path()).unwrap();
            let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
            let code: Vec<_> = lines.filter(|line| !line.trim().starts_with("//")).collect();
            let path = entry.path().strip_prefix(&folder).unwrap().to_owned();
            files.push(File { path, code: code.join("\n") });
        }
    }
    assert!(!files.is_empty(), "{} has no files", folder.display());
    files
}

fn first_word(text: &str) -> &str {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap()
}

/// What a file names at the crate's root, through `crate::` or through enough `super::`.
fn names_at_root(file: &File) -> Vec<&str> {
    let depth = file.path.iter().count() - usize::from(file.path.ends_with("mod.rs"));
    let mut names = Vec::new();
    for prefix in ["crate::".to_owned(), "super::".repeat(depth)] {
        names.extend(file.code.split(&prefix).skip(1).map(first_word));
    }
    names
}

/// The root re-exports from every layer, so going through it counts as an upward import too.
fn upward_imports(file: &File) -> Vec<&str> {
    let own = LAYERS.iter().position(|layer| file.path.starts_with(layer));
    let own = own.unwrap_or_else(|| panic!("{} is in no layer", file.path.display()));
    names_at_root(file).into_iter().filter(|name| !LAYERS[..=own].contains(name)).collect()
}

#[test]
fn no_layer_imports_a_higher_one() {
    for file in files_in("src").iter().filter(|file| file.path != Path::new("lib.rs")) {
        assert_eq!(upward_imports(file), [""; 0], "in {}", file.path.display());
    }
}

#[test]
fn each_way_to_import_upward_is_seen() {
    for (path, code, expected) in [
        ("heap/cell.rs", "use crate::exec::Machine;", &["exec"][..]),
        ("heap/cell.rs", "use super::super::state::Stored;", &["state"]),
        ("heap/mod.rs", "use super::api::Engine;", &["api"]),
        ("image/code.rs", "fn run(_: &crate::Runtime) {}", &["Runtime"]),
        ("image/code.rs", "use crate::{heap::Heap, image::Image};", &[""]),
        ("exec/waits/table.rs", "use crate::heap::Heap; use super::super::Machine;", &[]),
    ] {
        let file = File { path: path.into(), code: code.into() };
        assert_eq!(upward_imports(&file), expected, "{code}");
    }
}

#[test]
fn only_exec_has_methods_of_the_machine() {
    for file in files_in("src").iter().filter(|file| !file.path.starts_with("exec")) {
        let is_impl = |line: &str| line.starts_with("impl") && line.ends_with(" Machine {");
        assert!(!file.code.lines().any(is_impl), "in {}", file.path.display());
    }
}

#[test]
fn unsafe_code_stays_in_few_files() {
    let mut files = files_in("src");
    files.extend(files_in("platform/src"));
    // The lint is denied everywhere else, so no other file can have any.
    files.retain(|file| file.code.contains("unsafe_code"));
    let paths: Vec<_> = files.iter().map(|file| &file.path).collect();
    assert!((1..=MOST_FILES_WITH_UNSAFE).contains(&paths.len()), "{paths:#?}");
    for path in paths {
        let covers_others = path.ends_with("mod.rs") || path.ends_with("lib.rs");
        assert!(!covers_others && !path.starts_with("api"), "in {}", path.display());
    }
}

#[test]
fn the_compiler_sees_only_the_model() {
    let ours = |manifest: &str| -> Vec<String> {
        let text = fs::read_to_string(root().join(manifest)).unwrap();
        let lines = text.lines().filter(|line| line.starts_with("bpvm"));
        lines.map(|line| line.split(['.', ' ']).next().unwrap().to_owned()).collect()
    };
    assert_eq!(ours("../compiler/Cargo.toml"), ["bpvm-model"]);
    assert_eq!(ours("model/Cargo.toml"), ["bpvm-platform"]);
    assert_eq!(ours("platform/Cargo.toml"), [""; 0]);
}
