//! The `bp` command, as a user runs it.

mod check;
mod declarations;
mod doc;
mod mods_and_config;
mod network;
mod new;
mod profile;
mod repl;
mod testing;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

struct Ran {
    status: i32,
    output: String,
    error: String,
}

fn command(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bp"));
    command.current_dir(folder).args(arguments.split(' '));
    command
}

fn bp_in(folder: &Path, arguments: &str) -> Ran {
    finish(&mut command(folder, arguments))
}

fn finish(command: &mut Command) -> Ran {
    let ran = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: ran.status.code().unwrap(), output: text(ran.stdout), error: text(ran.stderr) }
}

fn folder_with(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, bytes)).unwrap();
    }
    folder
}

/// Runs `bp` beside `a.bp`, which holds the script.
fn bp(script: &str, arguments: &str) -> Ran {
    bp_in(folder_with(&[("a.bp", script.as_bytes())]).path(), arguments)
}

#[track_caller]
fn assert_ran(ran: &Ran, status: i32, output: &str, words: &str) {
    assert_eq!((ran.status, ran.output.as_str()), (status, output), "{}", ran.error);
    assert!(ran.error.contains(words), "`{words}` is not in: {}", ran.error);
}

#[test]
fn print_goes_to_output_and_the_rest_to_error() {
    let ran = bp("function Main() { let Idle = 1; Print(1); Warn([2]); }", "run a.bp");
    assert_ran(&ran, 0, "1\n", "warning: [2]");
    assert!(ran.error.contains("`Idle` is never read"));
}

#[test]
fn a_fault_has_its_kind_and_stack_and_status_1() {
    let script = "function Inner(N: int) -> int { return 10 / N; }\nfunction Main() { Print(Inner(5)); Print(Inner(0)); }";
    for tier in ["interp", "jit", "auto"] {
        let stack = "fault: DivideByZero: cannot divide 10 by zero\n  in Inner (a.bp:1:43)\n  in Main (a.bp:2:42)\n";
        assert_ran(&bp(script, &format!("run a.bp --tier {tier}")), 1, "2\n", stack);
    }
    let reported = "blueprint B { dispatcher On(); } function Bad() { Assert(false); }
        function Main() { let Bell = new B(); Bell.On.Bind(Bad); Bell.On.Broadcast(); Print(1); }";
    assert_ran(&bp(reported, "run a.bp"), 1, "1\n", "AssertFailed");
}

#[test]
fn what_cannot_run_has_status_2() {
    assert_ran(&bp("function Main() { Print(1); Nope(); }", "run a.bp"), 2, "", "a.bp:1:29");
    assert_ran(&bp("function Other() { }", "run a.bp"), 2, "", "no `Main`");
    assert_ran(
        &bp("function Main(Level: int) { }", "run a.bp"),
        2,
        "",
        "needs a value for `Level`",
    );
    assert_ran(&bp("", "run missing.bp"), 2, "", "cannot read missing.bp");
    assert_ran(&bp("", "run a.bp --tier fast"), 2, "", "interp, jit, auto");
    assert_ran(&bp_in(folder_with(&[("notes.txt", b"")]).path(), "run ."), 2, "", "no .bp files");
}

#[test]
fn check_and_disasm_run_nothing() {
    let script = "function Twice(N: int) -> int { return N * 2; }";
    assert_ran(&bp("function Main() { Print(1); }", "check a.bp"), 0, "", "");
    assert_ran(&bp("const A = B; const C = D;", "check a.bp"), 2, "", "2 mistakes");
    let listing = bp(script, "disasm a.bp").output.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(
        listing,
        "function Twice(N: int) -> int // a.bp r0: int N r1: int 0 Int Multiply r1 r0 2 // line 1 1 Return r1 // line 1"
    );
}

#[cfg(feature = "jit")]
#[test]
fn disasm_can_show_the_optimised_form() {
    let listing =
        bp("function Twice(N: int) -> int { return N * 2; }", "disasm --optimised a.bp").output;
    assert!(
        listing.starts_with("function Twice\n")
            && listing.contains("imul v2, 2")
            && listing.contains(": cold"),
        "{listing}"
    );
}

#[cfg(all(feature = "jit", target_os = "linux"))]
#[test]
fn machine_code_is_named_for_perf_on_request() {
    let folder = folder_with(&[("a.bp", b"function Main() { }")]);
    let map_after = |flags: &[&str]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_bp"));
        let mut child = command
            .current_dir(folder.path())
            .args(["run", "a.bp", "--tier", "jit"])
            .args(flags)
            .spawn()
            .unwrap();
        assert!(child.wait().unwrap().success());
        let path = format!("/tmp/perf-{}.map", child.id());
        std::fs::read_to_string(&path)
            .inspect(|_| std::fs::remove_file(&path).unwrap())
            .unwrap_or_default()
    };
    assert_eq!(map_after(&[]), "");
    let map = map_after(&["--perf-map"]);
    let line: Vec<_> =
        map.lines().find(|line| line.ends_with(" bp:Main")).unwrap().split(' ').collect();
    assert!(
        line[..2].iter().all(|number| u64::from_str_radix(number, 16).is_ok_and(|it| it > 0)),
        "{map}"
    );
}

#[test]
fn stats_say_what_was_compiled_and_why_not() {
    let script = "function Helper() { } function Main() { Helper(); }";
    assert_ran(
        &bp(script, "run a.bp --stats --tier interp"),
        0,
        "",
        "interpreted: 2 (Helper, Main), because the tier is `interp`",
    );
    let expected =
        if cfg!(feature = "jit") { "machine code: 2 of 2 functions" } else { "no `jit` feature" };
    assert_ran(&bp(script, "run a.bp --stats --tier jit"), 0, "", expected);
}

#[test]
fn limits_and_the_seed_are_flags() {
    let script = "function Dive(N: int) { if N > 0 { Dive(N - 1); } }
        function Main() { var A: Array<int>; A.Resize(1000, 0); Dive(20); Print(RandomInt(0, MaxInt)); }";
    assert_ran(&bp(script, "run a.bp --max-steps 1010"), 1, "", "BudgetExceeded");
    assert_ran(&bp(script, "run a.bp --max-depth 21"), 1, "", "StackOverflow");
    assert_ran(&bp(script, "run a.bp --max-heap 8000"), 1, "", "OutOfMemory");
    let [plain, zero, one] = ["run a.bp", "run a.bp --seed 0", "run a.bp --seed 1"]
        .map(|arguments| bp(script, arguments).output);
    assert!(plain == zero && zero != one, "{plain} {zero} {one}");
}

#[test]
fn a_folder_is_one_program_however_its_files_were_saved() {
    let utf16: Vec<u8> =
        "\u{FEFF}const B = \"é\";\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let main = "\u{FEFF}function Main() {\r\n\tPrint(A + B);\r\n}";
    let files = [
        ("game/main.bp", main.as_bytes()),
        ("game/déep er/A.BP", b"const A = \"a\";"),
        ("game/b.bp", &utf16),
        ("game/.#main.bp", b"junk"),
    ];
    assert_ran(&bp_in(folder_with(&files).path(), "run game game/main.bp"), 0, "aé\n", "");
    assert_ran(
        &bp_in(folder_with(&[("a.bp", b"\n// caf\xE9")]).path(), "check a.bp"),
        2,
        "",
        "line 2 is not UTF-8",
    );
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let folder = folder_with(&[("a.bp", b"function Main() { while true { Print(1); } }")]);
    let mut child = command(folder.path(), "run a.bp")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "1");
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), &ended.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn the_readmes_duel_ends_the_same_in_every_tier() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let [interp, jit, auto] = ["interp", "jit", "auto"]
        .map(|tier| bp_in(&root, &format!("run scripts/duel --tier {tier}")));
    assert!(
        interp.output.lines().last().is_some_and(|line| line.starts_with("Down goes"))
            && interp.error.is_empty()
    );
    assert_ran(&jit, 0, &interp.output, "");
    assert_ran(&auto, 0, &interp.output, "");
}

#[test]
fn the_quest_ends_the_same_in_every_tier_and_passes_its_tests() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let [interp, jit] =
        ["interp", "jit"].map(|tier| bp_in(&root, &format!("run scripts/quest --tier {tier}")));
    assert!(
        interp.output.contains("the winter wolf") && interp.output.contains("goes home"),
        "{}",
        interp.output
    );
    assert_ran(&jit, 0, &interp.output, "");
    let tested = bp_in(&root, "test scripts/quest");
    assert!(
        tested.status == 0 && tested.output.contains("6 passed"),
        "{}{}",
        tested.output,
        tested.error
    );
}

const COUNTER: &str = "event Main() { while true { await Delay(1.0); Print(\"{FrameCount()} {RandomInt(0, 999999)}\"); } }";

#[test]
fn frames_are_simulated_while_main_waits() {
    let frames = |arguments: &str| {
        let ran = bp(COUNTER, &format!("run a.bp {arguments}"));
        assert_eq!((ran.status, ran.error.as_str()), (0, ""));
        ran.output.lines().filter_map(|line| line.split(' ').next()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(frames("--frames 0"), "");
    assert_eq!(frames("--frames 179"), "60 120");
    assert_eq!(frames("--frames 180"), "60 120 180");
    assert_eq!(frames("--frames 300 --fps 144"), "144 288");
    let with_seed = |seed| bp(COUNTER, &format!("run a.bp --frames 180 --seed {seed}")).output;
    assert!(with_seed(1) == with_seed(1) && with_seed(1) != with_seed(2));
    for rate in ["0", "-60", "NaN", "inf", "fast"] {
        assert_ran(&bp(COUNTER, &format!("run a.bp --fps {rate}")), 2, "", "expected a number");
    }
}

#[test]
fn realtime_takes_at_least_the_game_time() {
    let began = std::time::Instant::now();
    let ran = bp("event Main() { await Delay(0.5); Print(FrameCount()); }", "run a.bp --realtime");
    assert_ran(&ran, 0, "30\n", "");
    assert!(began.elapsed().as_secs_f64() > 0.49);
}

#[test]
fn a_main_that_nothing_can_wake_is_an_error() {
    let script = "latent function Watch() { await spawn Actor().OnDestroyed; }
event Main() { SetTimer(Print.With(\"last\"), 1.0); await Watch(); }";
    let message =
        "nothing is left that could wake it\n  in Watch (a.bp:1:27)\n  in Main (a.bp:2:51)";
    assert_ran(&bp(script, "run a.bp"), 1, "last\n", message);
    let paused = "event Main() { SetPaused(true); await Delay(1.0); }";
    assert_ran(&bp(paused, "run a.bp"), 1, "", "while the game is paused");
}

#[test]
fn quit_and_faults_after_a_wait_set_the_status() {
    assert_ran(
        &bp("event Main() { SetTimer(Quit, 1.0); await Delay(2.0); Print(1); }", "run a.bp"),
        0,
        "",
        "",
    );
    assert_ran(
        &bp("event Main() { await NextFrame(); Assert(false); }", "run a.bp"),
        1,
        "",
        "AssertFailed",
    );
    let endless = "event Main() { await NextFrame(); while true {} }";
    assert_ran(&bp(endless, "run a.bp --max-steps 1000"), 1, "", "BudgetExceeded");
}

#[cfg(all(feature = "jit", target_os = "linux"))]
#[test]
fn without_memory_for_machine_code_it_says_so_once_and_interprets() {
    let script =
        "function Sum(N: int) -> int { var All = 0; for I in 0..N { All += I; } return All; }
        function Main() { Print(Sum(50000) - Sum(49999)); }";
    let folder = folder_with(&[("a.bp", script.as_bytes())]);
    for tier in ["jit", "auto"] {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"ulimit -v 200000 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_bp")]);
        let ran =
            finish(shell.args(["run", "--stats", "--tier", tier, "a.bp"]).current_dir(&folder));
        assert_ran(&ran, 0, "49999\n", "machine code: 0 of 2 functions");
        let warning = "warning: scripts will be interpreted, because no memory could be reserved";
        assert_eq!(ran.error.matches(warning).count(), 1, "{}", ran.error);
    }
}
