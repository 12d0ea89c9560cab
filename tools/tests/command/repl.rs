//! `bp repl`, from a pipe.

use std::fs::File;

use crate::{Ran, assert_ran, command, finish, folder_with};

fn repl(arguments: &str, input: &str) -> Ran {
    let script = b"blueprint Imp : Actor { var Age = 0; override event Tick(Seconds: float) { Age += 1; } } function Main() { spawn Imp(); }";
    let folder = folder_with(&[("a.bp", script), ("input", input.as_bytes())]);
    finish(
        command(folder.path(), arguments).stdin(File::open(folder.path().join("input")).unwrap()),
    )
}

#[test]
fn variables_last_and_frames_run() {
    let input = ":main\nvar Ages = [Imp_0.Age]\n:frames 3\nif true {\n  Ages.Add(Imp_0.Age);\n}\nAges\n:self Imp_0\nAge + 1\n:objects Imp\n:reload\nAges.Len()\n:quit\n1\n";
    assert_ran(&repl("repl a.bp", input), 0, "[0, 3]\n4\nImp_0\n2\n", "reloaded");
}

#[test]
fn it_goes_on_after_a_mistake_and_says_so_in_its_status() {
    let ran = repl("repl", "Missing\n[1][2]\n:frames many\n:what\n2 * 21\n(1 +");
    assert_ran(&ran, 1, "42\n", "`many` is no number of frames");
    assert_eq!(
        ran.error
            .lines()
            .filter(|line| line.starts_with("error: ") || line.starts_with("fault: "))
            .count(),
        5,
        "{}",
        ran.error
    );
}
