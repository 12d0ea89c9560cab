//! `bp run` with saved states, slots, and scripts that are edited as it runs.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

fn bp(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bp"));
    command.current_dir(folder).args(arguments.split(' '));
    command
}

/// The status, the output, and the errors.
fn run(folder: &Path, arguments: &str) -> (i32, String, String) {
    let ran = bp(folder, arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (ran.status.code().unwrap(), text(ran.stdout), text(ran.stderr))
}

const COUNTER: &str =
    r#"event Main() { for I in 0..6 { Print("{I} {RandomInt(0, 999)}"); await NextFrame(); } }"#;

#[test]
fn a_run_goes_on_from_its_saved_state() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("a.bp"), COUNTER).unwrap();
    let parts = [
        "--seed 4 --frames 2 --save-state s",
        "--load-state s --frames 1 --tier jit --save-state s",
        "--load-state s",
    ];
    let parts = parts.map(|flags| run(folder, &format!("run a.bp {flags}")));
    assert!(parts.iter().all(|part| part.0 == 0 && !part.1.is_empty()), "{parts:?}");
    assert_eq!(parts.map(|part| part.1).concat(), run(folder, "run a.bp --seed 4").1);

    let state = fs::read(folder.join("s")).unwrap();
    fs::write(folder.join("cut"), &state[..state.len() - 1]).unwrap();
    fs::write(folder.join("b.bp"), COUNTER.replace('6', "7")).unwrap();
    for (arguments, words) in [
        (
            "b.bp --load-state s --save-state s",
            "cannot load s: the snapshot was made from other scripts",
        ),
        ("a.bp --load-state cut", "cannot load cut: the snapshot is cut off"),
        ("a.bp --load-state a.bp", "this is not a bpvm snapshot"),
        ("a.bp --load-state nothing", "cannot load nothing"),
        ("a.bp --save-state no/such/folder", "cannot write no/such/folder"),
    ] {
        let (status, _, error) = run(folder, &format!("run {arguments}"));
        assert!(status == 2 && error.contains(words), "{error}");
    }
    assert_eq!(fs::read(folder.join("s")).unwrap(), state);
}

#[test]
fn slots_last_only_in_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"function Main() { Print(DoesSaveGameExist("a")); SaveGameToSlot(new SaveGame(), "a"); }"#;
    fs::write(folder.path().join("a.bp"), script).unwrap();
    let outputs = ["", " --saves here", " --saves here", ""]
        .map(|it| run(folder.path(), &format!("run a.bp{it}")).1);
    assert_eq!(outputs, ["false\n", "false\n", "true\n", "false\n"]);
}

#[test]
fn watching_reloads_and_outlasts_mistakes() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"event Main() { Print("start"); var N = 0; while true { await NextFrame(); N += 1; if Done() { break; } } Print(N > 1); }
        function Done() -> bool { return false; }"#;
    let save = |text: &str| {
        fs::write(folder.path().join("a.tmp"), text).unwrap();
        fs::rename(folder.path().join("a.tmp"), folder.path().join("a.bp")).unwrap();
    };
    save(script);
    let mut command = bp(folder.path(), "run . --watch --frames 3600");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut errors = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(output.next().unwrap(), "start");
    save("event Main( {");
    assert!(errors.any(|line| line == "the old scripts run on"));
    save("");
    assert!(errors.any(|line| line.contains("no `Main`")));
    let other_wait = script.replace("NextFrame()", "Delay(0.01)");
    save(&other_wait);
    assert!(errors.any(|line| line == "`Main` starts again, in a new world"));
    assert_eq!(output.next().unwrap(), "start");
    save(&other_wait.replace("false", "true"));
    assert_eq!(Vec::from_iter(output), ["true"]);
    assert!(child.wait().unwrap().success());
}
