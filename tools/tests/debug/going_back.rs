//! `stepBack` and `reverseContinue`.

use serde_json::json;

use crate::editor::{Editor, TIERS};
use crate::stepping::{PLAIN, WAITS};

#[test]
fn steps_back_retrace_steps_over() {
    for tier in TIERS {
        let mut editor = Editor::stopped_at(PLAIN, tier, &["print"]);
        editor.break_at(&[]);
        editor.steps("stepBack", &["while", "grow", "while", "for", "add"]);
        assert_eq!(editor.locals(&editor.frame.clone()), ["Total = 1", "Index = 1"]);
        editor.steps("stepBack", &["for", "add", "for", "first"]);
        assert_eq!(editor.go("stepBack", "entry"), "first");
        editor.steps("stepIn", &["test"]);
        editor.steps("stepBack", &["first"]);
        assert_eq!(editor.finish(), "3\n");
    }
}

#[test]
fn a_step_back_over_an_await_stays_with_its_call() {
    for tier in TIERS {
        let mut editor = Editor::stopped_at(WAITS, tier, &["back"]);
        editor.go("continue", "breakpoint");
        editor.break_at(&[]);
        editor.steps("stepBack", &["delay", "note", "begin"]);
        assert_eq!(editor.evaluate("[Pace, GameTime()]"), "[0.5, 0.0]");
        editor.steps("next", &["report"]);
        assert_eq!(editor.finish(), "Guard_1 did 17\nGuard_0 did 32\nend\n");
    }
}

const ROLLS: &str = r#"event Main() {
    var Sum = 0; // start
    for Turn in 0..400 {
        await NextFrame();
        let Roll = RandomInt(1, 6);
        Sum += Roll; // roll
        if Turn % 100 == 0 { Print("{Turn}: {Sum}"); }
    }
    Print(Sum); // end
}"#;

#[test]
fn going_back_finds_breakpoints_and_repeats_no_output() {
    for tier in TIERS {
        let expected = Editor::stopped_at(ROLLS, tier, &["start"]).finish();
        let mut editor = Editor::stopped_at(ROLLS, tier, &["end"]);
        editor.set_breakpoints(
            json!([{ "line": editor.line("roll"), "condition": "Turn % 150 == 1" }]),
        );
        for turn in ["301", "151", "1"] {
            editor.go("reverseContinue", "breakpoint");
            assert_eq!(editor.evaluate("Turn"), turn);
        }
        assert_eq!(editor.go("reverseContinue", "entry"), "start");
        editor.go("continue", "breakpoint");
        assert_eq!(format!("0: {}", editor.evaluate("Sum")), expected.lines().next().unwrap());
        assert_eq!(editor.finish(), expected);
    }
}

#[test]
fn a_change_is_part_of_the_past_until_it_is_gone_back_over() {
    for tier in TIERS {
        let mut editor = Editor::stopped_at(PLAIN, tier, &["while"]);
        editor.break_at(&[]);
        editor.evaluate("let Less = 3");
        editor.evaluate("Total -= Less");
        editor.steps("next", &["grow", "while", "grow"]);
        editor.steps("stepBack", &["while", "grow"]);
        assert_eq!(editor.evaluate("Total"), "-1");
        editor.steps("stepBack", &["while", "for"]);
        assert_eq!(editor.evaluate("Total"), "2");
        editor.steps("next", &["while", "grow", "while", "print"]);
        assert_eq!(editor.said("important"), "");
    }
}

#[test]
fn back_from_a_fault() {
    let script = "function Main() {\n var Left = 2;\n while true {\n Left -= 1; // count\n Print(6 / Left); // divide\n }\n}";
    for tier in TIERS {
        let mut editor = Editor::launch(script, json!({ "tier": tier }));
        editor.ask("setExceptionBreakpoints", json!({ "filters": ["fault"] }));
        editor.run();
        editor.stop("exception");
        editor.steps("stepBack", &["divide", "count"]);
        editor.evaluate("Left = 3");
        editor.go("continue", "exception");
        assert_eq!(
            (editor.said("stdout"), editor.said("stderr")),
            ("6\n3\n6\n".to_owned(), String::new())
        );
    }
}
