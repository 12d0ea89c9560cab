//! Diagnostics, positions, which files are one program, formatting, and the server's life.

use lsp_server::ErrorCode;
use serde_json::{Value, json};

use crate::{Client, covered, start, start_with, with_edits};

fn messages(client: &mut Client, name: &str, text: &str) -> Vec<String> {
    client.open(name, text);
    crate::strings(&client.diagnostics(name).into(), "message")
}

#[test]
fn diagnostics_follow_edits_in_utf16() {
    let mut client = start(&[]);
    assert_eq!(client.greeting["capabilities"]["positionEncoding"], "utf-16");
    let text = "event E() {\r\n  Print(\"😀é\"); Prnt(1); let A = 1;\r\n}";
    client.open("my café/a.bp", text);
    let found = client.diagnostics("my café/a.bp");
    assert_eq!(found[0]["message"], "there is nothing named `Prnt`\ndid you mean `Print`?");
    assert_eq!((covered(text, &found[0]["range"]), &found[0]["severity"]), ("Prnt", &json!(1)));
    client.edit("my café/a.bp", [(1, 18), (1, 18)], "i");
    let found = client.diagnostics("my café/a.bp");
    assert_eq!((found.len(), &found[0]["severity"]), (1, &json!(2)));
    client.edit("my café/a.bp", [(1, 25), (1, 999)], "");
    assert_eq!(client.diagnostics("my café/a.bp"), [Value::Null; 0]);
}

#[test]
fn positions_are_bytes_if_the_client_offers_that() {
    let mut client =
        start_with(&[], json!({ "general": { "positionEncodings": ["utf-16", "utf-8"] } }));
    assert_eq!(client.greeting["capabilities"]["positionEncoding"], "utf-8");
    client.open("a.bp", "const A = \"😀\" + B;");
    assert_eq!(client.diagnostics("a.bp")[0]["range"]["start"]["character"], 19);
    client.edit("a.bp", [(0, 19), (0, 20)], "\"\"");
    assert!(client.diagnostics("a.bp").is_empty());
}

#[test]
fn other_files_are_checked_too_and_cleared_again() {
    let mut client = start(&[("é b.bp", "\u{FEFF}const B = A;"), ("c.bp", "\0")]);
    client.open("a.bp", "");
    let is_empty = |report: &Value| report["diagnostics"] == json!([]);
    assert_eq!(
        client.report_that("é b.bp", |it| !is_empty(it))[0]["range"]["start"]["character"],
        10
    );
    assert!(client.report_that("c.bp", |_| true)[0].to_string().contains("not UTF-8 text"));
    client.edit("a.bp", [(0, 0), (0, 0)], "const A = 1;");
    assert!(client.report_that("é b.bp", is_empty).is_empty());

    client.save("é b.bp", "const B = Changed;");
    client.notify("workspace/didChangeWatchedFiles", json!({ "changes": [] }));
    assert!(client.report_that("é b.bp", |it| !is_empty(it))[0].to_string().contains("Changed"));
    client
        .notify("textDocument/didClose", json!({ "textDocument": { "uri": client.uri("a.bp") } }));
    assert!(client.report_that("é b.bp", is_empty).is_empty());
}

#[test]
fn a_program_is_a_folder_unless_it_has_two_mains() {
    const MAIN: &str = "function Main() {}\n";
    let sees_other = |files: &[(&str, &str)], name: &str, own: &str| {
        messages(&mut start(files), name, &format!("{own}const Own = Other;")).is_empty()
    };
    let other = "const Other = 1;";
    assert!(sees_other(&[("game/deep/b.bp", other)], "game/a.bp", MAIN));
    assert!(sees_other(&[("game/b.bp", other)], "game/deep/a.bp", ""));
    assert!(!sees_other(&[("duel/b.bp", other)], "arena/a.bp", ""));
    assert!(sees_other(&[("duel/b.bp", other), ("game.bpi", "")], "arena/a.bp", ""));
    assert!(!sees_other(&[("game/.b.bp", other)], "game/a.bp", ""));
    assert!(!sees_other(&[("b.bp", other), ("c.bp", MAIN)], "a.bp", MAIN));
    assert!(sees_other(&[("game/b.bp", other), ("c.bp", MAIN)], "game/a.bp", MAIN));
}

#[test]
fn a_buffer_without_a_file_is_a_program_of_its_own() {
    let mut client = start(&[]);
    let document =
        json!({ "uri": "untitled:One", "languageId": "bp", "version": 1, "text": "const A = Pi;" });
    client.notify("textDocument/didOpen", json!({ "textDocument": document }));
    let place = json!({ "textDocument": document, "position": { "line": 0, "character": 11 } });
    assert!(client.request("textDocument/hover", place).unwrap().to_string().contains("3.14"));
}

#[test]
fn formatting_edits_only_what_it_must() {
    let mut client = start(&[]);
    let text = "const A = 1;\nconst  B=\"😀\";\n\n\nconst C = 3;\n";
    let edits = client.ask("formatting", &format!("¦{text}"));
    assert_eq!(with_edits(text, &edits), "const A = 1;\nconst B = \"😀\";\n\nconst C = 3;\n");
    assert_eq!(edits[0]["newText"], "const B = \"😀\";\n");
    assert_eq!(client.ask("formatting", "¦const A = 1;\n"), json!([]));
    assert!(client.ask("formatting", "¦const  A = ;").is_null());
}

#[test]
fn bad_messages_do_not_end_the_server() {
    let mut client = start(&[]);
    let mut code = |method| client.request(method, json!({ "position": 3 })).unwrap_err().code;
    assert_eq!(code("textDocument/unheardOf"), ErrorCode::MethodNotFound as i32);
    assert_eq!(code("textDocument/hover"), ErrorCode::InvalidParams as i32);
    client.notify("textDocument/didOpen", json!([1]));
    client.edit("closed.bp", [(0, 0), (0, 0)], "x");
    assert!(
        client.request("textDocument/hover", client.at("missing.bp", (9, 9))).unwrap().is_null()
    );
    client.open("a.bp", "// 😀");
    client.edit("a.bp", [(0, 4), (0, 1)], "");
    client.edit("a.bp", [(7, 7), (9, 9)], "\nconst A = 1;");
    assert!(client.diagnostics("a.bp").is_empty());
}

#[test]
fn the_status_says_whether_the_server_was_shut_down() {
    for (is_polite, status) in [(true, 0), (false, 1)] {
        let mut client = start(&[]);
        if is_polite {
            assert!(client.request("shutdown", Value::Null).unwrap().is_null());
            assert!(client.request("workspace/symbol", json!({ "query": "" })).is_err());
        }
        client.notify("exit", Value::Null);
        assert_eq!(client.server.wait().unwrap().code(), Some(status));
    }
}

fn formatted(client: &mut Client, name: &str) -> Result<Value, lsp_server::ResponseError> {
    client.request("textDocument/formatting", client.at(name, (0, 0)))
}

#[test]
fn a_path_with_brackets_is_formatted_from_the_editors_text() {
    let name = "[mod] x^2/a.bp";
    let unsaved = "const  Unsaved=2;\n";
    let mut client = start(&[(name, "const  Saved=1;\n")]);
    client.open(name, unsaved);
    assert_eq!(with_edits(unsaved, &formatted(&mut client, name).unwrap()), "const Unsaved = 2;\n");
}

#[test]
fn half_of_a_surrogate_pair_is_one_letter() {
    let mut client = start(&[]);
    let document = json!({ "uri": client.uri("a.bp"), "version": 0, "text": "const A = \"HALF\"" });
    let open = json!({ "method": "textDocument/didOpen", "params": { "textDocument": document } });
    client.send_text(&open.to_string().replace("HALF", r"\ud83d"));
    client.edit("a.bp", [(0, 13), (0, 13)], ";");
    assert!(client.diagnostics("a.bp").is_empty());
}

#[test]
fn after_a_lost_edit_the_server_goes_on_but_changes_no_text() {
    let mut client = start(&[]);
    client.open("a.bp", "const  A=1;\n");
    client.send_text(r#"{ "method": "textDocument/didChange", "params": { "#);
    client.skip_parse_error();
    assert!(formatted(&mut client, "a.bp").unwrap_err().message.contains("open it again"));
    client.open("a.bp", "const A = 1;\n");
    assert_eq!(formatted(&mut client, "a.bp").unwrap(), json!([]));
}

#[test]
fn a_plain_client_gets_no_markdown_and_no_parameter_past_the_last() {
    let mut client = start_with(&[], json!({}));
    let declared = "/// Gives `Count` back.\nfunction Same(Count: int) -> int { return Count; }";
    let hover = client.ask("hover", &format!("{declared} const A = Sa¦me;"));
    assert_eq!(hover["contents"]["kind"], "plaintext");
    assert!(!hover["contents"]["value"].as_str().unwrap().contains('`'), "{hover}");
    let help = client.ask("signatureHelp", &format!("{declared} function F() {{ Same(1, ¦); }}"));
    assert!(help["signatures"].is_array() && help["activeParameter"].is_null(), "{help}");
}

#[test]
#[cfg(unix)]
fn a_file_that_is_also_linked_counts_once() {
    let mut client = start(&[("a.bp", ""), ("b.bp", "const B = 1;")]);
    std::os::unix::fs::symlink("b.bp", client.folder.path().join("link.bp")).unwrap();
    assert!(messages(&mut client, "a.bp", "const A = B;").is_empty());
    assert!(messages(&mut client, "b.bp", "const B = 2;").is_empty());
}
