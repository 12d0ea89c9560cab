//! Steps, pauses, stacks and tasks.

use serde_json::json;

use crate::editor::{Editor, TIERS, list, text};

pub const PLAIN: &str = r#"function Count(N: int) -> int {
    if N == 0 { // test
        return 0; // zero
    }
    let Rest = Count(N - 1); // recurse
    return Rest + 1; // sum
}
function Main() {
    var Total = Count(1); // first
    for Index in 0..2 { // for
        Total += Index; // add
    }
    while Total < 3 { // while
        Total += 1; // grow
    }
    Print(Total); // print
}"#;

#[test]
fn in_over_and_out() {
    for tier in TIERS {
        let mut editor = Editor::launch(PLAIN, json!({ "tier": tier, "stopOnEntry": true }));
        editor.run();
        assert_eq!(editor.stop("entry"), "first");
        editor.steps("stepIn", &["test", "recurse", "test", "zero"]);
        assert_eq!(editor.marks(1), ["zero", "recurse", "first"]);
        editor.go("stepOut", "step");
        assert_eq!(editor.stack(1).len(), 2);
        editor.go("stepOut", "step");
        assert_eq!(editor.stack(1).len(), 1);
        while editor.mark(&editor.frame) != "add" {
            editor.go("next", "step");
        }
        editor.steps("next", &["for", "add", "for", "while", "grow", "while", "print"]);
        assert_eq!(editor.finish(), "3\n");

        let mut editor = Editor::stopped_at(PLAIN, tier, &["recurse"]);
        editor.break_at(&[]);
        editor.steps("next", &["sum"]);
        assert_eq!(editor.evaluate("N"), "1");
        editor.steps("next", &["for"]);
    }
}

pub const WAITS: &str = r#"blueprint Guard : Actor {
    var Pace = 0.0;
    override event BeginPlay() {
        let Laps = await Patrol(2); // begin
        Print("{self} did {Laps}"); // report
    }
    latent function Patrol(Laps: int) -> int {
        let Began = FrameCount(); // note
        await Delay(Pace); // delay
        return FrameCount() - Began + Laps; // back
    }
}
event Main() {
    spawn Guard(Pace: 0.5); // slow
    spawn Guard(Pace: 0.25); // quick
    await Delay(1.0); // rest
    Print("end"); // end
}"#;

#[test]
fn a_step_over_an_await_stops_where_the_same_call_goes_on() {
    for tier in TIERS {
        let mut editor = Editor::stopped_at(WAITS, tier, &["delay"]);
        editor.break_at(&[]);
        editor.steps("next", &["back"]);
        assert_eq!(editor.evaluate("Pace"), "0.5");
        assert_eq!(editor.said("stdout"), "Guard_1 did 17\n");
        assert_eq!(editor.marks(1), ["back", "begin"]);
        let awaiter = editor.stack(1).remove(1);
        assert_eq!(editor.locals(&awaiter), ["self = Guard_0"]);
        editor.steps("next", &["report", "end"]);

        let mut editor = Editor::stopped_at(WAITS, tier, &["note"]);
        editor.break_at(&[]);
        editor.steps("stepOut", &["report"]);
        assert_eq!(editor.evaluate("Laps"), "32");
    }
}

#[test]
fn each_waiting_task_is_a_thread() {
    for tier in TIERS {
        let mut editor = Editor::stopped_at(WAITS, tier, &["back"]);
        let threads = list(editor.ask("threads", json!(null))["threads"].take());
        let names: Vec<_> = threads.iter().map(|it| text(&it["name"])).collect();
        assert_eq!(names, ["Game", "Guard_0.BeginPlay awaits Delay", "Main awaits Delay"]);
        assert_eq!(editor.marks(threads[1]["id"].clone()), ["delay", "begin"]);
        editor.frame = editor.stack(threads[1]["id"].clone()).remove(0);
        assert_eq!(
            editor.locals(&editor.frame.clone()),
            ["self = Guard_0", "Laps = 2", "Began = 0"]
        );
        editor.evaluate("Began = 20");
        editor.break_at(&[]);
        editor.ask("next", json!({ "threadId": threads[1]["id"] }));
        assert_eq!(editor.stop("step"), "back");
        assert_eq!(editor.finish(), "Guard_1 did 17\nGuard_0 did 12\nend\n");
    }
}

#[test]
fn a_stack_goes_through_natives() {
    let script = "blueprint Crate : Actor {\n override event EndPlay() {\n Print(1); // ended\n }\n}\nfunction Break(It: Crate) {\n It.Destroy(); // destroy\n}\nfunction Main() {\n Break(spawn Crate()); // main\n}";
    for tier in TIERS {
        let mut editor = Editor::stopped_at(script, tier, &["ended"]);
        let marks = editor.marks(1);
        assert!(
            matches!(&marks[..], [first, native, third, last] if first == "ended" && native.ends_with("Destroy") && third == "destroy" && last == "main"),
            "{marks:?}"
        );
    }
}

#[test]
fn a_pause_reaches_an_endless_loop_and_a_game_that_only_waits() {
    let spinning = "function Main() {\n var Count = 0;\n Print(1);\n while Count >= 0 { // loop\n Count += 1; // loop\n }\n}";
    for tier in TIERS {
        let mut editor = Editor::launch(spinning, json!({ "tier": tier, "maxSteps": 1_u64 << 60 }));
        editor.run();
        editor.event("output");
        assert_eq!(editor.go("pause", "pause"), "loop");
        editor.evaluate("Count = -5");
        editor.finish();

        let mut editor =
            Editor::launch("event Main() { Print(1); await Delay(1e9); }", json!({ "tier": tier }));
        editor.run();
        editor.event("output");
        assert_eq!(editor.go("pause", "pause"), "between frames");
        assert_eq!(editor.ask("threads", json!({}))["threads"][1]["name"], "Main awaits Delay");
    }
}
