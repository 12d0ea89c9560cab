//! `bp new`. The crate that it writes is compiled and played in `tests/game.rs`.

use std::fs;
use std::path::Path;

use crate::{assert_ran, bp_in, folder_with};

#[test]
fn a_new_game_checks_and_depends_on_this_checkout() {
    let folder = folder_with(&[]);
    assert_ran(&bp_in(folder.path(), "new games/slime-pit"), 0, "", "cargo run");
    let game = folder.path().join("games/slime-pit");
    let ran = bp_in(&game, "check scripts");
    assert_eq!((ran.status, ran.error.as_str()), (0, ""));

    let manifest = fs::read_to_string(game.join("Cargo.toml")).unwrap();
    let tools = serde_json::json!(Path::new(env!("CARGO_MANIFEST_DIR")));
    assert!(manifest.contains("default-run = \"slime-pit\""), "{manifest}");
    assert!(manifest.contains(&format!("bpvm-cli = {{ path = {tools} }}")), "{manifest}");
}

#[test]
fn a_repository_and_a_name_can_be_given() {
    let folder = folder_with(&[]);
    assert_ran(&bp_in(folder.path(), "new . --name pit --bpvm-git file:///NAME\"s"), 0, "", "");
    let manifest = fs::read_to_string(folder.path().join("Cargo.toml")).unwrap();
    assert!(manifest.contains("name = \"pit\""), "{manifest}");
    assert!(manifest.contains(r#"bpvm = { git = "file:///NAME\"s", features"#), "{manifest}");
}

#[test]
fn a_refusal_writes_nothing() {
    let folder = folder_with(&[("full/notes.txt", b"mine")]);
    for (arguments, words) in [
        ("full", "not an empty folder"),
        ("full/notes.txt --name notes", "not an empty folder"),
        ("3d", "begins with a letter"),
        ("bp", "it is taken"),
        ("pit --bpvm-path full", "not a checkout"),
    ] {
        assert_ran(&bp_in(folder.path(), &format!("new {arguments}")), 2, "", words);
    }
    assert_eq!(walkdir::WalkDir::new(folder.path()).into_iter().count(), 3);
}
