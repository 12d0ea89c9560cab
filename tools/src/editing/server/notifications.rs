//! What the editor tells of its files and folders.
//!
//! URIs are read as plain text. Editors leave letters such as `[` unescaped, which a strict parser
//! refuses; and without the editor's text, an answer would be about the older one on the disk.

use lsp_types::TextDocumentContentChangeEvent;
use serde_json::Value;

use super::requests::{Failure, field};
use super::{Server, transport, uri};

impl Server<'_> {
    pub(super) fn hear(&mut self, method: &str, parameters: &Value) -> Result<(), Failure> {
        let uri = || field::<String>(parameters, "/textDocument/uri");
        let version = parameters["textDocument"]["version"].as_i64().unwrap_or_default() as i32;
        match method {
            "textDocument/didOpen" => {
                let uri = uri()?;
                let text: String = field(parameters, "/textDocument/text")
                    .inspect_err(|_| self.workspace.distrust(&uri))?;
                self.workspace.open(&uri, version, &text);
            }
            "textDocument/didChange" => {
                let uri = uri()?;
                let changes: Vec<TextDocumentContentChangeEvent> =
                    field(parameters, "/contentChanges")
                        .inspect_err(|_| self.workspace.distrust(&uri))?;
                self.workspace.change(&uri, version, &changes);
            }
            "textDocument/didClose" => self.workspace.close(&uri()?),
            "workspace/didChangeWorkspaceFolders" => {
                let paths = |list: &str| -> Vec<_> {
                    let folders = parameters["event"][list].as_array().into_iter().flatten();
                    folders.filter_map(|folder| folder["uri"].as_str()).map(uri::to_path).collect()
                };
                let removed = paths("removed");
                self.workspace.folders.retain(|folder| !removed.contains(folder));
                self.workspace.folders.extend(paths("added"));
            }
            "workspace/didChangeConfiguration" => {
                let settings = &parameters["settings"];
                // Some editors send a part of them under the server's name, and some send none.
                let settings = settings.get("bpvm").unwrap_or(settings);
                if settings.get("mods").or(settings.get("game")).is_some() {
                    self.workspace.configure(settings);
                }
            }
            transport::UNREADABLE => {
                if parameters["mayBeEdit"] == true {
                    self.workspace.distrust_all();
                }
                self.notify(method, parameters.clone());
            }
            _ => {}
        }
        Ok(())
    }
}
