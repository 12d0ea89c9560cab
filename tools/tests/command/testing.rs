//! `bp test`.

use crate::{assert_ran, bp, bp_in, folder_with};

#[test]
fn each_test_has_a_fresh_world_and_its_own_time() {
    let body = "{ spawn Actor(); await Delay(60.0); AssertEqual(GetActorsOfClass(Actor).Len(), 1); AssertEqual(FrameCount(), 3600); Print(1); }";
    let script =
        format!("test \"same\" {body}\ntest \"same\" {body}\nfunction Main() {{ Print(2); }}");
    for tier in ["interp", "jit", "auto"] {
        let report = "ok     same (a.bp:1:1)\nok     same (a.bp:2:1)\n\n2 passed, 0 failed\n";
        assert_ran(&bp(&script, &format!("test a.bp --tier {tier}")), 0, report, "");
    }
    assert!(bp(&script, "test a.bp --show-output").output.contains("---- same (a.bp:2:1)\n| 1\n"));
    assert_ran(&bp(&script, "run a.bp --stats"), 0, "2\n", "of 1 functions");
}

#[test]
fn a_failure_shows_what_was_printed_and_the_stack() {
    let script =
        "test \"fails\" { Print(\"so far\"); Warn(1); Assert(false, \"no\"); }\ntest \"\" { }";
    let report = "FAILED fails (a.bp:1:1)
ok      (a.bp:2:1)

---- fails (a.bp:1:1)
| so far
| warning: 1
AssertFailed: no
  in Assert (native)
  in test \"fails\" (a.bp:1:42)

1 passed, 1 failed
";
    assert_ran(&bp(script, "test a.bp"), 1, report, "");
}

#[test]
fn no_test_hangs_and_any_fault_fails_it() {
    for (body, words) in [
        ("await NextFrame(); Assert(false);", "AssertFailed"),
        ("spawn Broken(); await Delay(1.0);", "in Broken.Tick"),
        ("while true { }", "BudgetExceeded"),
        ("await NextFrame(); while true { }", "BudgetExceeded"),
        (
            "await spawn Actor().OnDestroyed;",
            "nothing is left that could wake it\n  in test \"t\" (a.bp:1:12)",
        ),
        ("await Delay(1.01);", "still waiting after 60 frames"),
        ("Quit(); await NextFrame();", "`Quit` was called"),
    ] {
        let script = format!(
            "test \"t\" {{ {body} }} test \"just in time\" {{ await Delay(1.0); }}
            blueprint Broken : Actor {{ override event Tick(DeltaSeconds: float) {{ Assert(false); }} }}"
        );
        let ran = bp(&script, "test a.bp --max-frames 60 --max-steps 10000");
        assert!(
            ran.status == 1 && ran.output.ends_with("1 passed, 1 failed\n"),
            "{}{}",
            ran.output,
            ran.error
        );
        assert_eq!(ran.output.matches(words).count(), 1, "{}", ran.output);
    }
}

#[test]
fn a_test_outlasts_a_level_and_can_call_main() {
    let script = "blueprint Cave : LevelScript { } function Main() { OpenLevel(Cave); }
        test \"moves on\" { Main(); await Delay(1.0); Print(\"arrived\"); }";
    let ran = bp(script, "test a.bp --show-output");
    assert!(ran.status == 0 && ran.output.contains("| arrived"), "{}{}", ran.output, ran.error);
}

#[test]
fn a_filter_picks_tests_and_none_is_an_error() {
    let script = "test \"Doors open\" { } test \"keys\" { Assert(false); } test \"walls\" { }";
    let ran = bp(script, "test a.bp --filter DOOR --filter wall");
    assert!(ran.status == 0 && ran.output.ends_with("2 passed, 0 failed, 1 filtered out\n"));
    assert_ran(&bp(script, "test a.bp --filter roof"), 2, "", "matches the filter");
    assert_ran(&bp("function F() { }", "test a.bp"), 2, "", "no tests");
    assert_ran(&bp("test \"t\" { Nope(); }", "test a.bp"), 2, "", "a.bp:1:12");
}

#[test]
fn junit_escapes_what_scripts_say() {
    let script = br#"test "a <b> & \"c\"\n\\" { Print("]]>\u{1}"); Assert(false, "<&>"); }"#;
    let folder = folder_with(&[("a&.bp", script), ("b.bp", b"test \"fine\" { }")]);
    assert_eq!(bp_in(folder.path(), "test a&.bp b.bp --junit out.xml").status, 1);
    let xml = std::fs::read_to_string(folder.path().join("out.xml")).unwrap();
    for part in [
        r#"<testsuites name="bp test" tests="2" skipped="0" failures="1""#,
        r#"<testsuite name="b.bp" tests="1" skipped="0" errors="0" failures="0""#,
        "<testcase name=\"a &lt;b&gt; &amp; &quot;c&quot;\n\\\" classname=\"a&amp;.bp\"",
        r#"file="a&amp;.bp" line="1""#,
        r#"<failure message="&lt;&amp;&gt;" type="AssertFailed">AssertFailed: &lt;&amp;&gt;"#,
        "<system-out>]]&gt;\u{FFFD}\n</system-out>",
    ] {
        assert!(xml.contains(part), "`{part}` is not in: {xml}");
    }
}

#[test]
fn a_reader_that_leaves_early_does_not_turn_a_failure_into_a_pass() {
    let folder = folder_with(&[("a.bp", b"test \"fine\" { } test \"bad\" { Assert(false); }")]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = crate::command(folder.path(), "test a.bp").stdout(writer).status().unwrap();
    assert_eq!(status.code(), Some(1));
}

#[test]
fn every_limit_can_be_set() {
    let script = "function Dive(N: int) { if N > 0 { Dive(N - 1); } } test \"t\" { Dive(50); }";
    assert_eq!(bp(script, "test a.bp --max-depth 60").status, 0);
    assert!(bp(script, "test a.bp --max-depth 40").output.contains("StackOverflow"));
    let script = "test \"t\" { var Many: Array<int>; Many.Resize(200_000, 0); }";
    assert_eq!(bp(script, "test a.bp --max-heap 4M").status, 0);
    assert!(bp(script, "test a.bp --max-heap 1024k").output.contains("OutOfMemory"));
    assert_ran(&bp(script, "test a.bp --max-heap 99999999999G"), 2, "", "such as");
}

#[test]
fn no_test_sees_what_another_has_done() {
    let body = r#"{
        Assert(!DoesSaveGameExist("slot") && GameTime() == 0);
        SaveGameToSlot(new Kept(), "slot");
        var Dice = RandomStream(0);
        AssertEqual(RandomInt(0, 999999), Dice.RandomInt(0, 999999));
        AssertEqual(spawn Actor().GetName(), "Actor_0");
        GetGameInstance(Game).Runs += 1;
        AssertEqual(GetGameInstance(Game).Runs, 1);
        SetTimer(Quit, 1.5);
        await Delay(1.0);
    }"#;
    let script = format!(
        "blueprint Kept : SaveGame {{}} blueprint Game : GameInstance {{ var Runs = 0; }}
        test \"first\" {body} test \"second\" {body}"
    );
    let ran = bp(&script, "test a.bp");
    assert_eq!(ran.status, 0, "{}{}", ran.output, ran.error);
}
