//! `bp lsp`: the language server's life, and its loop of messages.
//!
//! It has one thread. A request is answered from the text as it is, and diagnostics wait until no
//! message does, so typing never queues up work.

mod decorations;
mod diagnostics;
mod document;
mod mods;
mod notifications;
mod programs;
mod requests;
mod symbols;
#[cfg(test)]
mod tests;
mod transport;
mod uri;
mod workspace;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Duration;

use bpvm_model::registry::Registry;
use document::Units;
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use mods::Mods;
use serde_json::{Value, json};
use workspace::{Host, Workspace};

use crate::session::{Session, Status};

/// An editor sends an edit and then its request. This long is left for the request to come first.
const PAUSE: Duration = Duration::from_millis(5);
/// Some editors report no changes on disk, so an idle server looks for them this often.
const IDLE: Duration = Duration::from_secs(1);

pub fn run(session: &Session, mods: &[PathBuf]) -> Result<(), Status> {
    let (connection, writer) = transport::stdio();
    let outcome = serve(
        connection,
        &|declarations| natives(session, declarations),
        Mods::new(mods, session.host.prepare_mod),
    );
    // If the last answers cannot be written, the editor has gone, and nobody is left to tell.
    _ = writer.join();
    let was_shut_down = outcome.map_err(|error| session.refuse(error))?;
    if was_shut_down { Ok(()) } else { Err(Status::Fault) }
}

/// What a program may use: the library, the linked natives, and those in these `.bpi` files.
fn natives(session: &Session, declarations: &[PathBuf]) -> bpvm::Result<Registry> {
    let mut vm = session.builder().tier(bpvm::Tier::Interp).build()?;
    vm.load_declarations(declarations)?;
    Ok(bpvm::__tooling::definitions(&vm).clone())
}

/// Gives whether the client asked for a shutdown before it left.
fn serve(
    connection: Connection,
    host: Host<'_>,
    mods: Mods,
) -> Result<bool, lsp_server::ProtocolError> {
    let (id, client) = connection.initialize_start()?;
    let offered = client["capabilities"]["general"]["positionEncodings"].as_array();
    let has_utf8 = offered.is_some_and(|names| names.iter().any(|name| name == "utf-8"));
    let units = if has_utf8 { Units::Utf8 } else { Units::Utf16 };
    let information = json!({ "name": "bp", "version": env!("CARGO_PKG_VERSION") });
    let answer = json!({ "capabilities": capabilities(units), "serverInfo": information });
    connection.initialize_finish(id, answer)?;

    let listed = client["workspaceFolders"].as_array().into_iter().flatten().map(|it| &it["uri"]);
    let folders = listed.chain([&client["rootUri"]]).filter_map(Value::as_str).map(uri::to_path);
    let mut server = Server {
        workspace: Workspace::new(host, units, folders.collect(), mods),
        connection,
        capabilities: client["capabilities"].clone(),
        published: diagnostics::Published::default(),
        is_shut_down: false,
    };
    server.workspace.configure(&client["initializationOptions"]);
    server.watch_files();
    server.take_messages();
    Ok(server.is_shut_down)
}

fn capabilities(units: Units) -> Value {
    json!({
        "positionEncoding": if units == Units::Utf8 { "utf-8" } else { "utf-16" },
        "textDocumentSync": {
            "openClose": true,
            "change": lsp_types::TextDocumentSyncKind::INCREMENTAL,
            "save": true,
        },
        "completionProvider": { "triggerCharacters": [".", "@"] },
        "signatureHelpProvider": { "triggerCharacters": ["(", ","], "retriggerCharacters": [":"] },
        "hoverProvider": true,
        "semanticTokensProvider": {
            "legend": { "tokenTypes": decorations::TOKEN_TYPES, "tokenModifiers": decorations::TOKEN_MODIFIERS },
            "full": true,
            "range": true,
        },
        "inlayHintProvider": true,
        "codeActionProvider": { "codeActionKinds": ["quickfix"] },
        "definitionProvider": true,
        "referencesProvider": true,
        "documentHighlightProvider": true,
        "renameProvider": { "prepareProvider": true },
        "documentSymbolProvider": true,
        "workspaceSymbolProvider": true,
        "documentFormattingProvider": true,
        "workspace": { "workspaceFolders": { "supported": true, "changeNotifications": true } },
    })
}

struct Server<'a> {
    connection: Connection,
    workspace: Workspace<'a>,
    /// The client's.
    capabilities: Value,
    published: diagnostics::Published,
    is_shut_down: bool,
}

impl Server<'_> {
    /// If the client is gone, the next `recv` says so.
    fn send(&self, message: impl Into<Message>) {
        _ = self.connection.sender.send(message.into());
    }

    fn notify(&self, method: &str, parameters: Value) {
        self.send(Notification::new(method.to_owned(), parameters));
    }

    /// Files are looked at afresh after every message. This makes a change on disk a message too.
    fn watch_files(&self) {
        if self.capabilities["workspace"]["didChangeWatchedFiles"]["dynamicRegistration"] == true {
            let watchers = json!([{ "globPattern": "**/*.bp" }, { "globPattern": "**/*.bpi" }]);
            let parameters = json!({ "registrations": [{
                "id": "scripts",
                "method": "workspace/didChangeWatchedFiles",
                "registerOptions": { "watchers": watchers },
            }] });
            self.send(Request::new(0.into(), "client/registerCapability".to_owned(), parameters));
        }
    }

    fn take_messages(&mut self) {
        let messages = self.connection.receiver.clone();
        let mut patience = PAUSE;
        loop {
            let message = messages.recv_timeout(patience);
            patience = if message.is_ok() { PAUSE } else { IDLE };
            match message {
                Err(error) if error.is_disconnected() => return,
                Err(_) if self.is_shut_down => {}
                // After a panic it waits for a message, rather than meet the same bug each second.
                Err(_) if self.guarded(Self::publish_diagnostics).is_none() => {
                    patience = Duration::MAX
                }
                Err(_) => {}
                Ok(Message::Notification(notification)) if notification.method == "exit" => return,
                Ok(Message::Notification(Notification { method, params })) => {
                    if let Some(Err((_, error))) =
                        self.guarded(|server| server.hear(&method, &params))
                    {
                        let message = format!("cannot read `{method}`: {error}");
                        self.notify("window/logMessage", json!({ "type": 1, "message": message }));
                    }
                }
                Ok(Message::Request(request)) => self.respond(request),
                Ok(Message::Response(_)) => {}
            }
        }
    }

    /// `None` after a panic. What is cached is only ever replaced whole, so it stays sound.
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self))).ok();
        for message in std::mem::take(&mut self.workspace.complaints) {
            self.notify("window/showMessage", json!({ "type": 1, "message": message }));
        }
        outcome
    }

    fn respond(&mut self, Request { id, method, params }: Request) {
        let outcome = match method.as_str() {
            _ if self.is_shut_down => {
                Err((ErrorCode::InvalidRequest, "the server has been shut down".to_owned()))
            }
            "shutdown" => {
                self.is_shut_down = true;
                Ok(Value::Null)
            }
            _ => self.guarded(|server| server.answer(&method, params)).unwrap_or_else(|| {
                Err((
                    ErrorCode::InternalError,
                    format!("`{method}` met a bug; see the server's log"),
                ))
            }),
        };
        self.send(match outcome {
            Ok(value) => Response { id, response_result: Ok(value) },
            Err((code, message)) => Response::new_err(id, code as i32, message),
        });
    }
}
