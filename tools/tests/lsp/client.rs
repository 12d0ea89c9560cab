//! An editor, as far as the server can tell.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use lsp_server::{Message, Notification, Request, ResponseError};
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Client {
    pub folder: TempDir,
    /// The answer to `initialize`.
    pub greeting: Value,
    pub server: Child,
    output: BufReader<ChildStdout>,
    version: i32,
    /// The last `publishDiagnostics` for each URI.
    pub reports: BTreeMap<String, Value>,
}

impl Client {
    /// Runs `program lsp` in a new workspace with these files.
    pub fn start(program: &Path, files: &[(&str, &str)], capabilities: Value) -> Self {
        let mut command = Command::new(program);
        command.arg("lsp").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let mut client = Self {
            folder: tempfile::tempdir().unwrap(),
            greeting: Value::Null,
            output: BufReader::new(server.stdout.take().unwrap()),
            server,
            version: 0,
            reports: BTreeMap::new(),
        };
        for (name, text) in files {
            client.save(name, text);
        }
        let parameters = json!({ "capabilities": capabilities, "rootUri": client.uri("") });
        client.greeting = client.request("initialize", parameters).unwrap();
        client.notify("initialized", json!({}));
        client
    }

    pub fn save(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }

    pub fn uri(&self, name: &str) -> String {
        let folder = self.folder.path().display().to_string().replace('\\', "/");
        let uri = format!("file:///{}/{name}", folder.trim_start_matches('/'));
        uri.replace(' ', "%20").replace('é', "%C3%A9")
    }

    fn send(&mut self, message: impl Into<Message>) {
        message.into().write(self.server.stdin.as_mut().unwrap()).unwrap();
    }

    /// Sends a message that the library would not write.
    pub fn send_text(&mut self, body: &str) {
        let input = self.server.stdin.as_mut().unwrap();
        write!(input, "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    }

    /// Waits for the answer to a message that could not be parsed, which the library cannot read.
    pub fn skip_parse_error(&mut self) {
        while Message::read(&mut self.output).is_ok_and(|message| message.is_some()) {}
    }

    pub fn notify(&mut self, method: &str, parameters: Value) {
        self.send(Notification::new(method.to_owned(), parameters));
    }

    fn receive(&mut self) -> Message {
        let message = Message::read(&mut self.output).unwrap().expect("the server has ended");
        if let Message::Notification(Notification { method, params }) = &message
            && method == "textDocument/publishDiagnostics"
        {
            self.reports.insert(params["uri"].as_str().unwrap().to_owned(), params.clone());
        }
        message
    }

    pub fn request(&mut self, method: &str, parameters: Value) -> Result<Value, ResponseError> {
        self.send(Request::new(1.into(), method.to_owned(), parameters));
        loop {
            if let Message::Response(response) = self.receive() {
                return response.response_result;
            }
        }
    }

    pub fn open(&mut self, name: &str, text: &str) {
        self.version += 1;
        let document = json!({ "uri": self.uri(name), "languageId": "bp", "version": self.version, "text": text });
        self.notify("textDocument/didOpen", json!({ "textDocument": document }));
    }

    pub fn edit(&mut self, name: &str, [start, end]: [(usize, usize); 2], text: &str) {
        self.version += 1;
        let position = |(line, character)| json!({ "line": line, "character": character });
        let change =
            json!({ "range": { "start": position(start), "end": position(end) }, "text": text });
        let document = json!({ "uri": self.uri(name), "version": self.version });
        let parameters = json!({ "textDocument": document, "contentChanges": [change] });
        self.notify("textDocument/didChange", parameters);
    }

    /// The parameters of a request about a place.
    pub fn at(&self, name: &str, (line, character): (usize, usize)) -> Value {
        json!({
            "textDocument": { "uri": self.uri(name) },
            "position": { "line": line, "character": character },
        })
    }

    /// Waits for the diagnostics of the file that was last opened or edited.
    pub fn diagnostics(&mut self, name: &str) -> Vec<Value> {
        let version = self.version;
        self.report_that(name, |report| report["version"] == version)
    }

    pub fn report_that(&mut self, name: &str, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        loop {
            match self.reports.get(&self.uri(name)).filter(|report| is_wanted(report)) {
                Some(report) => return report["diagnostics"].as_array().unwrap().clone(),
                None => _ = self.receive(),
            }
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // Waiting closes the server's input, which ends it.
        _ = self.server.wait();
    }
}
