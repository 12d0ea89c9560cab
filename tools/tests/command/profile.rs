//! `bp run --profile`.

use crate::{assert_ran, bp_in, folder_with};

#[test]
fn a_profile_is_a_table_and_a_file_even_after_a_fault() {
    let script = b"function Step() { } event Main() { for I in 0..7 { Step(); await NextFrame(); } Assert(false); }";
    let folder = folder_with(&[("a.bp", script)]);
    let ran = bp_in(folder.path(), "run --profile a.bp --profile-output calls.json");
    assert_ran(&ran, 1, "", "own ms");
    let calls = |name| ran.error.lines().rfind(|it| it.ends_with(name))?.split_whitespace().next();
    let all = ["Main (a.bp)", "Step (a.bp)", "NextFrame (native)"].map(calls);
    assert_eq!(all, ["1", "7", "7"].map(Some), "{}", ran.error);

    let file = std::fs::read(folder.path().join("calls.json")).unwrap();
    let file: serde_json::Value = serde_json::from_slice(&file).unwrap();
    assert!(file["shared"]["frames"].as_array().unwrap().iter().any(|it| it["name"] == "Step"));
    assert!(!bp_in(folder.path(), "run a.bp").error.contains("own ms"));
}

#[test]
fn the_files_events_nest_in_the_order_of_time() {
    let script = b"function Leaf() { } function Branch() { Leaf(); } function Main() { Branch(); Leaf(); Branch(); }";
    let folder = folder_with(&[("a.bp", script)]);
    assert_ran(&bp_in(folder.path(), "run a.bp --profile-output calls.json"), 0, "", "");
    let file = std::fs::read(folder.path().join("calls.json")).unwrap();
    let file: serde_json::Value = serde_json::from_slice(&file).unwrap();
    let events = file["profiles"][0]["events"].as_array().unwrap();
    let spell = |event: &serde_json::Value| {
        let name = &file["shared"]["frames"][event["frame"].as_u64().unwrap() as usize]["name"];
        format!("{}:{} ", event["type"].as_str().unwrap(), name.as_str().unwrap())
    };
    let order = "O:Main O:Branch O:Leaf C:Leaf C:Branch O:Leaf C:Leaf C:Main ";
    assert_eq!(events.iter().map(spell).collect::<String>(), order);
    assert!(events.is_sorted_by_key(|event| event["at"].as_u64().unwrap()));
    assert_eq!(events[7]["at"], file["profiles"][0]["endValue"]);
}
