//! Breakpoints of each kind, in each tier.

use serde_json::json;

use crate::editor::{Editor, TIERS, text};

const SUMS: &str = r#"function Square(N: int) -> int {
    // blank
    return N * N; // square
}
function Main() {
    var Sum = 0;
    for Index in 0..10 {
        Sum += Square(Index); // add
    }
    Print([1, 2].Map((It) => It + Sum)); // print
}
// end"#;

#[test]
fn one_on_a_line_without_code_moves_to_the_next_that_has_some() {
    for tier in TIERS {
        let mut editor = Editor::launch(SUMS, json!({ "tier": tier }));
        let answers = editor.set_breakpoints(
            json!([{ "line": editor.line("blank") }, { "line": editor.line("end") }]),
        );
        assert_eq!(
            (&answers[0]["line"], &answers[1]["verified"]),
            (&json!(editor.line("square")), &json!(false))
        );
        editor.run();
        assert_eq!(editor.event("stopped")["hitBreakpointIds"], json!([answers[0]["id"]]));
        assert_eq!(editor.marks(1), ["square", "add"]);
        assert_eq!(editor.stack(1)[0]["source"]["path"], editor.path());
        editor.break_at(&["print"]);
        assert_eq!(editor.go("continue", "breakpoint"), "print");
        editor.ask("continue", json!({ "threadId": 1 }));
        editor.event("exited");
        assert_eq!(editor.said("stdout"), "[286, 287]\n");
    }
}

#[test]
fn conditions_hit_counts_and_messages() {
    for tier in TIERS {
        for (terms, stops) in [
            (json!({ "condition": "N % 4 == 3" }), &[3, 7][..]),
            (json!({ "hitCondition": "3" }), &[2]),
            (json!({ "hitCondition": ">= 9" }), &[8, 9]),
            (json!({ "hitCondition": "% 2", "condition": "N > 4" }), &[6, 8]),
        ] {
            let mut editor = Editor::launch(SUMS, json!({ "tier": tier }));
            let mut breakpoint = terms;
            breakpoint["line"] = editor.line("square").into();
            editor.set_breakpoints(json!([breakpoint, { "line": editor.line("add"), "condition": "Index > 7", "logMessage": "\"sum\" {Sum} at {Index + 1}" }]));
            editor.run();
            for number in stops {
                editor.stop("breakpoint");
                assert_eq!(editor.evaluate("N"), number.to_string());
                editor.ask("continue", json!({ "threadId": 1 }));
            }
            editor.event("exited");
            assert_eq!(editor.said("console"), "\"sum\" 140 at 9\n\"sum\" 204 at 10\n");
        }
    }
}

#[test]
fn mistakes_in_terms_are_shown() {
    let mut editor = Editor::launch(SUMS, json!({}));
    let answers = editor.set_breakpoints(json!([{ "line": 1, "hitCondition": "% 0" }, { "line": editor.line("print"), "condition": "Some > 1" }]));
    assert!(text(&answers[0]["message"]).contains("is no hit count"));
    editor.run();
    assert_eq!(editor.stop("breakpoint"), "print");
    assert!(editor.said("console").contains("`Some`"));
}

#[test]
fn on_functions() {
    for tier in TIERS {
        let mut editor = Editor::launch(SUMS, json!({ "tier": tier }));
        let answers = editor.ask("setFunctionBreakpoints", json!({ "breakpoints": [{ "name": "Square", "condition": "N == 5" }, { "name": "Cube" }] }));
        assert_eq!(
            [0, 1].map(|index| answers["breakpoints"][index]["verified"] == true),
            [true, false]
        );
        editor.run();
        assert_eq!(editor.stop("function breakpoint"), "square");
        assert_eq!(editor.evaluate("N"), "5");
        editor.finish();
    }
}

const FAULTS: &str = r#"function Pick(Items: Array<int>, At: int) -> int {
    defer { Print("unwound"); }
    return Items[At]; // pick
}
latent function Later() -> int {
    await NextFrame();
    return Pick([1], 4); // later
}
event Main() {
    try { Pick([], 3); } catch { Print("caught"); }
    try { await Later(); } catch { Print("caught"); }
    Pick([7, 8], 5); // main
}"#;

#[test]
fn on_a_fault_before_it_unwinds() {
    for tier in TIERS {
        for (filter, indices) in [("fault", &["5"][..]), ("caught", &["3", "4"])] {
            let mut editor = Editor::launch(FAULTS, json!({ "tier": tier }));
            editor.ask("setExceptionBreakpoints", json!({ "filters": [filter] }));
            editor.run();
            for index in indices {
                assert_eq!(editor.stop("exception"), "pick");
                assert_eq!(editor.evaluate("At"), *index);
                assert_eq!(
                    editor.said("stdout").matches("unwound").count(),
                    index.parse::<usize>().unwrap() - 3
                );
                assert_eq!(
                    editor.ask("exceptionInfo", json!({ "threadId": 1 }))["exceptionId"],
                    "OutOfRange"
                );
                editor.ask("continue", json!({ "threadId": 1 }));
            }
            assert_eq!(editor.event("exited")["exitCode"], 1);
            assert_eq!(editor.said("stderr").matches("fault: ").count(), 1);
        }
    }
}

const WATCHED: &str = r#"blueprint Hero : Actor {
    var Health = 10;
    var Bag: Array<int>;
    function Hurt(Amount: int) {
        Health -= Amount; // hurt
        Print(Health);
    }
}
event Main() {
    let First = spawn Hero();
    let Second = spawn Hero();
    First.Hurt(1); // begin
    Second.Hurt(0);
    await Delay(0.1);
    Second.Hurt(2); // second
    Second.Bag.Add(4); // bag
    Second.Location.X = 3.0; // move
    Print("end");
}"#;

#[test]
fn on_a_change_of_one_objects_property() {
    for tier in TIERS {
        let mut editor = Editor::stopped_at(WATCHED, tier, &["begin"]);
        let locals = editor.scope(&editor.frame.clone(), "Locals");
        let second = editor.child(&locals, "Second");
        let mut info =
            |arguments| json!({ "dataId": editor.ask("dataBreakpointInfo", arguments)["dataId"] });
        let breakpoints = ["Health", "Bag", "Location"].map(|name| {
            info(json!({ "variablesReference": second["variablesReference"], "name": name }))
        });
        assert!(info(json!({ "variablesReference": locals["variablesReference"], "name": "First" }))["dataId"].is_null());
        editor.ask("setDataBreakpoints", json!({ "breakpoints": breakpoints }));
        assert_eq!(editor.go("continue", "data breakpoint"), "hurt");
        assert_eq!(editor.evaluate("Health"), "8");
        assert_eq!(editor.go("continue", "data breakpoint"), "bag");
        assert_eq!(editor.go("continue", "data breakpoint"), "move");
        assert_eq!(editor.go("reverseContinue", "data breakpoint"), "bag");
        assert_eq!(editor.go("reverseContinue", "data breakpoint"), "hurt");
        assert_eq!(editor.marks(1), ["hurt", "second"]);
        editor.ask("setDataBreakpoints", json!({ "breakpoints": [] }));
        assert_eq!(editor.finish(), "9\n10\n8\nend\n");
    }
}

#[test]
fn they_follow_a_reload() {
    let script = "function Report() -> int {\n    return 1; // report\n}\nevent Main() {\n    while true {\n        await NextFrame();\n        Report();\n    }\n}\n";
    for tier in TIERS {
        let mut editor = Editor::launch(script, json!({ "tier": tier, "watch": true }));
        let answers = editor
            .set_breakpoints(json!([{ "line": editor.line("report"), "condition": "IsReady" }]));
        editor.run();
        editor.stop("breakpoint");
        editor.save(&format!(
            "const IsReady = true;\n\n{}",
            script.replace("    return 1;", "    let Two = 2;\n    Print(Two);\n    return 1;")
        ));
        let moved = loop {
            editor.ask("continue", json!({ "threadId": 1 }));
            let stop = editor.event("stopped");
            if editor.said("stdout") == "2\n" {
                break stop;
            }
        };
        assert_eq!(moved["hitBreakpointIds"], json!([answers[0]["id"]]));
        assert_eq!(editor.marks(1)[0], "report");
    }
}

#[test]
fn terms_on_a_for_are_about_its_passes() {
    let script = "function Main() {\n for Index in 0..4 { Print(Index); } // short\n for Count in 0..4 { // long\n Print(Count);\n }\n}";
    let mut editor = Editor::launch(script, json!({}));
    editor.set_breakpoints(
        json!([{ "line": 2, "condition": "Index == 2" }, { "line": 3, "logMessage": "{Count}" }]),
    );
    editor.run();
    assert_eq!(editor.stop("breakpoint"), "short");
    assert_eq!(editor.said("stdout"), "0\n1\n");
    editor.ask("continue", json!({ "threadId": 1 }));
    editor.event("exited");
    assert_eq!(editor.said("console"), "0\n1\n2\n3\n");
}
