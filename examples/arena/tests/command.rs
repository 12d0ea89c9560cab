//! The `bp` command with the arena's natives, and the file that stands in for them.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

fn scripts() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../scripts/arena")
}

fn bp(arguments: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_arena-bp"));
    let ran = command.current_dir(scripts()).args(arguments.split(' ')).output().unwrap();
    assert_eq!((ran.status.code(), &*String::from_utf8_lossy(&ran.stderr)), (Some(0), ""));
    String::from_utf8(ran.stdout).unwrap()
}

#[test]
fn the_declarations_are_fresh() {
    let path = scripts().join("arena.bpi");
    let text = bp("declare");
    if std::env::var_os("UPDATE_DECLARATIONS").is_some() {
        fs::write(&path, &text).unwrap();
    }
    let is_fresh = fs::read_to_string(path).is_ok_and(|saved| saved.lines().eq(text.lines()));
    assert!(is_fresh, "scripts/arena/arena.bpi is stale: run this test with UPDATE_DECLARATIONS=1");
}

#[test]
fn the_declarations_do_not_clash_with_the_real_natives() {
    assert_eq!(bp("doc .").matches("### Collider").count(), 1);
}
