//! `bp new`. The crate that it writes is compiled and played in `tests/game.rs`.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::{assert_ran, bp_in, folder_with};

#[test]
fn a_new_game_checks_and_depends_on_this_checkout() {
    let folder = folder_with(&[]);
    assert_ran(&bp_in(folder.path(), "new games/slime-pit"), 0, "", "cargo run");
    let game = folder.path().join("games/slime-pit");
    let ran = bp_in(&game, "check scripts");
    assert_eq!((ran.status, ran.error.as_str()), (0, ""));

    let manifest = fs::read_to_string(game.join("Cargo.toml")).unwrap();
    let tools = serde_json::json!(Path::new(env!("CARGO_MANIFEST_DIR")).canonicalize().unwrap());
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

#[test]
fn an_installed_command_depends_on_where_it_came_from() {
    let version = env!("CARGO_PKG_VERSION");
    for (source, wanted) in [
        ("git+file:///a/b?branch=main#0af3", r#"git = "file:///a/b", rev = "0af3""#.to_owned()),
        ("registry+file:///index", format!("version = \"{version}\"")),
    ] {
        // On the build's file system, so that a link will do.
        let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let notes =
            serde_json::json!({ "installs": { format!("bpvm-cli {version} ({source})"): {} } });
        fs::write(root.path().join(".crates2.json"), notes.to_string()).unwrap();
        let program = root.path().join(format!("bin/bp{}", std::env::consts::EXE_SUFFIX));
        fs::create_dir(root.path().join("bin")).unwrap();
        fs::hard_link(env!("CARGO_BIN_EXE_bp"), &program).unwrap();

        let ran = Command::new(program).args(["new", "pit"]).current_dir(&root).output().unwrap();
        assert!(ran.status.success());
        let manifest = fs::read_to_string(root.path().join("pit/Cargo.toml")).unwrap();
        assert!(manifest.contains(&format!("bpvm-cli = {{ {wanted} }}")), "{manifest}");
    }
}

#[test]
fn an_attempt_that_failed_halfway_can_be_made_again() {
    let folder = folder_with(&[]);
    assert_ran(&bp_in(folder.path(), "new pit"), 0, "", "cargo run");
    for unwritten in ["pit/Cargo.toml", "pit/src/main.rs"] {
        fs::remove_file(folder.path().join(unwritten)).unwrap();
    }
    assert_ran(&bp_in(folder.path(), "new pit"), 0, "", "cargo run");
    assert!(folder.path().join("pit/src/main.rs").is_file());
    assert_ran(&bp_in(folder.path(), "new pit"), 2, "", "not an empty folder");
}

#[test]
fn a_game_for_bevy_checks_and_depends_on_the_plugin() {
    let folder = folder_with(&[]);
    assert_ran(&bp_in(folder.path(), "new gems --bevy"), 0, "", "cargo run");
    let ran = bp_in(folder.path(), "check gems/assets/scripts");
    assert_eq!((ran.status, ran.error.as_str()), (0, ""));
    let manifest = fs::read_to_string(folder.path().join("gems/Cargo.toml")).unwrap();
    let line = manifest.lines().find(|line| line.starts_with("bpvm-bevy")).unwrap();
    let path: String = serde_json::from_str(line.split([',', '=']).nth(2).unwrap()).unwrap();
    assert!(Path::new(&path).join("src/plugin.rs").is_file(), "{manifest}");
}
