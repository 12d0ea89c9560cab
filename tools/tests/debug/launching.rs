//! What `launch` takes, and what an editor may get wrong.

use serde_json::json;

use crate::editor::{Editor, TIERS};
use crate::stepping::{PLAIN, WAITS};

#[test]
fn breakpoints_may_come_before_the_launch() {
    let mut editor = Editor::start(PLAIN);
    editor.ask("initialize", json!({ "linesStartAt1": false }));
    let line = editor.line("print") - 1;
    assert_eq!(editor.set_breakpoints(json!([{ "line": line }]))[0]["verified"], false);
    editor.run();
    editor.ask("launch", json!({ "program": editor.folder.path(), "name": "Any", "type": "bp" }));
    assert_eq!(editor.event("breakpoint")["breakpoint"]["line"], line);
    editor.event("stopped");
    assert_eq!(editor.stack(1)[0]["line"], line);
    editor.ask("disconnect", json!({}));
    assert!(editor.process.as_mut().unwrap().wait().unwrap().success());
}

#[test]
fn a_launch_that_fails_says_why() {
    let mut editor = Editor::start("function Main() { Prnt(1); }");
    editor.ask("initialize", json!({}));
    assert!(editor.refusal("launch", json!({})).contains("`program`"));
    assert!(
        editor
            .refusal("launch", json!({ "program": editor.path(), "tier": "fast" }))
            .contains("interp")
    );
    assert!(editor.refusal("launch", json!({ "program": editor.path() })).contains("`Prnt`"));
}

#[test]
fn a_malformed_request_gets_an_error() {
    let mut editor = Editor::stopped_at(PLAIN, "auto", &["print"]);
    for body in ["", "{", "[]", r#"{"seq":1}"#, r#"{"seq":"x","command":"next"}"#] {
        editor.send_text(body);
        assert!(editor.response().unwrap_err().contains("no request"));
    }
    let commands = "initialize launch attach setBreakpoints setFunctionBreakpoints setDataBreakpoints setExceptionBreakpoints dataBreakpointInfo next stepBack stackTrace scopes variables evaluate setVariable setExpression completions exceptionInfo source goto";
    for command in commands.split(' ') {
        let far = u32::MAX;
        editor.refusal(command, json!(3));
        editor.refusal(command, json!({ "threadId": far, "frameId": far, "variablesReference": far, "name": "", "value": "", "expression": "", "text": "", "column": far }));
    }
    assert_eq!(
        editor.set_breakpoints(json!([{ "line": u32::MAX, "column": 0 }]))[0]["verified"],
        false
    );
    assert_eq!(editor.finish(), "3\n");
}

#[test]
fn one_test_is_debugged_from_its_line() {
    let script = "test \"a\" { Print(\"a\"); }\ntest \"b\" {\n await Delay(0.1); // wait\n Print(\"b\"); // print\n}\ntest \"c\" { Assert(false); }";
    let mut editor = Editor::start(script);
    editor.ask("initialize", json!({}));
    editor.ask(
        "launch",
        json!({ "program": editor.path(), "test": true, "at": format!("{}:3", editor.path()) }),
    );
    editor.break_at(&["print"]);
    editor.run();
    editor.stop("breakpoint");
    editor.steps("stepBack", &["wait"]);
    let output = editor.finish();
    assert!(
        output.starts_with("b\nok") && output.ends_with("1 passed, 0 failed, 2 filtered out\n"),
        "{output}"
    );
}

#[test]
fn no_debug_only_runs() {
    let mut editor = Editor::launch(WAITS, json!({ "noDebug": true, "args": ["--frames", "20"] }));
    editor.break_at(&["note"]);
    editor.run();
    editor.event("exited");
    assert_eq!(editor.said("stdout"), "Guard_1 did 17\n");
}

#[test]
fn stops_use_none_of_the_budget() {
    let passes = |tier, max_steps: u64, is_stopped| {
        let mut editor = Editor::launch(
            &PLAIN.replace("Count(1)", "Count(50)"),
            json!({ "tier": tier, "maxSteps": max_steps, "stopOnEntry": is_stopped }),
        );
        editor.run();
        if is_stopped {
            editor.stop("entry");
            assert_eq!(editor.evaluate("Count(1000)"), "1000");
            editor.steps("stepIn", &["test"]);
            editor.ask("continue", json!({ "threadId": 1 }));
        }
        editor.event("exited")["exitCode"] == 0
    };
    let needed = (50..100).find(|steps| passes("interp", *steps, false)).unwrap();
    for tier in TIERS {
        assert!(passes(tier, needed, true) && !passes(tier, needed - 1, true));
    }
}
