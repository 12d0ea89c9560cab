//! What needs a host of the test's own. The rest is tested through the command, in `tests/lsp`.

use std::fs;
use std::path::Path;

use super::*;

/// Runs a server beside `a.bp` and `game.bpi`. `talk` gets a function that hovers over `Print`.
fn with_server(
    host: impl Fn(&[PathBuf]) -> bpvm::Result<Registry> + Sync,
    talk: impl FnOnce(&Path, &dyn Fn() -> (Response, Vec<Notification>)),
) {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("a.bp");
    fs::write(&script, "event E() { Print(1); }").unwrap();
    fs::write(folder.path().join("game.bpi"), "").unwrap();
    std::thread::scope(|scope| {
        let (server, client) = Connection::memory();
        scope.spawn(|| serve(server, &host, super::Mods::new(&[], |given| given)).unwrap());
        let ask = |method: &str, parameters: Value| {
            client.sender.send(Request::new(1.into(), method.into(), parameters).into()).unwrap();
            let mut notifications = Vec::new();
            loop {
                match client.receiver.recv().unwrap() {
                    Message::Response(response) => return (response, notifications),
                    Message::Notification(notification) => notifications.push(notification),
                    Message::Request(_) => {}
                }
            }
        };
        ask("initialize", json!({ "capabilities": {} }));
        client.sender.send(Notification::new("initialized".into(), json!({})).into()).unwrap();
        let place = json!({
            "textDocument": { "uri": uri::from_path(&script) },
            "position": { "line": 0, "character": 13 },
        });
        talk(&folder.path().join("game.bpi"), &|| ask("textDocument/hover", place.clone()));
    });
}

fn library() -> bpvm::Result<Registry> {
    Ok(bpvm::__tooling::definitions(&bpvm::Vm::builder().with_core_library().build()?).clone())
}

fn knows_print(response: Response) -> bool {
    response.response_result.unwrap().to_string().contains("Print(")
}

#[test]
fn a_panic_fails_only_its_request() {
    let host = |declarations: &[PathBuf]| {
        assert!(!fs::read(&declarations[0]).unwrap().is_empty(), "the test's own panic");
        library()
    };
    with_server(host, |declarations, hover| {
        assert_eq!(hover().0.response_result.unwrap_err().code, ErrorCode::InternalError as i32);
        fs::write(declarations, "// mended").unwrap();
        assert!(knows_print(hover().0));
    });
}

#[test]
fn natives_are_made_again_when_a_declaration_file_changes_and_only_then() {
    let seen = std::sync::Mutex::new(Vec::new());
    let host = |declarations: &[PathBuf]| {
        seen.lock().unwrap().push(fs::read_to_string(&declarations[0]).unwrap());
        library()
    };
    with_server(host, |declarations, hover| {
        assert!(knows_print(hover().0) && knows_print(hover().0));
        fs::write(declarations, "// new").unwrap();
        assert!(knows_print(hover().0));
    });
    assert_eq!(seen.into_inner().unwrap(), ["", "// new"]);
}

#[test]
fn broken_declarations_are_reported_once_and_leave_the_library() {
    let host = |declarations: &[PathBuf]| match declarations {
        [] => library(),
        _ => Err(bpvm::Error::new(bpvm::ErrorKind::Load, "it is broken")),
    };
    with_server(host, |_, hover| {
        let (response, notifications) = hover();
        assert!(knows_print(response) && hover().1.is_empty());
        assert!(notifications[0].params["message"].as_str().unwrap().contains("it is broken"));
    });
}
