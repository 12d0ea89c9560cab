//! `bp check --format json`, and `bp completions`.

use serde_json::{Value, json};

use crate::{assert_ran, bp};

fn diagnostics(script: &str, path: &str, status: i32) -> Value {
    let ran = bp(script, &format!("check {path} --format json"));
    assert_eq!((ran.status, ran.error.as_str()), (status, ""));
    serde_json::from_str::<Value>(&ran.output).unwrap()["diagnostics"].take()
}

#[test]
fn json_has_each_mistake_with_its_place() {
    let all = diagnostics("function F() { let Idle = 1; }\nfunction G() { Prnt(1); }", "a.bp", 2);
    assert_eq!((&all[0]["severity"], all.as_array().unwrap().len()), (&json!("warning"), 2));
    let fields = ["severity", "hint", "file", "line", "column"].map(|key| all[1][key].clone());
    assert_eq!(json!(fields), json!(["error", "did you mean `Print`?", "a.bp", 2, 16]));
    assert!(all[1]["rendered"].as_str().unwrap().contains(all[1]["message"].as_str().unwrap()));
}

#[test]
fn json_is_written_whatever_happens() {
    assert_eq!(diagnostics("function F() { }", "a.bp", 0), json!([]));
    let unread = &diagnostics("", "missing.bp", 2)[0];
    assert_eq!((&unread["file"], &unread["line"]), (&json!("missing.bp"), &Value::Null));
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let ran = bp("", &format!("completions {shell}"));
        assert!(ran.status == 0 && ran.output.contains("max-frames"), "{shell}: {}", ran.error);
    }
    assert_ran(&bp("", "completions dos"), 2, "", "bash");
}
