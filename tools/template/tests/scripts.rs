//! Runs the `test` blocks in the scripts.

use std::process::Command;

#[test]
fn the_scripts_tests_pass() {
    let status = Command::new(env!("CARGO_BIN_EXE_bp")).args(["test", "scripts"]).status();
    assert!(status.unwrap().success());
}
