//! Messages on a stream: a header with a length, and then JSON.
//!
//! Threads read, since a script may be running when a request comes. Whoever has something to say writes it at once.

use std::io::{self, BufRead, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::lock;
use crate::Location;

const LONGEST_HEADER: u64 = 256;
const LONGEST_MESSAGE: u64 = 16 << 20;
/// Past this, a reader waits, and so does whoever writes to it.
const MOST_WAITING_MESSAGES: usize = 64;

/// What an editor asks. One that cannot be read has what could be made out of it, and a `mistake`.
#[derive(Default, Deserialize)]
pub struct Request {
    pub seq: i64,
    pub command: String,
    #[serde(default)]
    pub arguments: Json,
    #[serde(skip)]
    pub mistake: Option<String>,
}

impl Request {
    fn parse(bytes: &[u8]) -> Self {
        let json = serde_json::from_slice::<Json>(bytes);
        let seq = json.as_ref().ok().and_then(|json| json["seq"].as_i64()).unwrap_or(0);
        let command =
            json.as_ref().ok().and_then(|json| json["command"].as_str()).unwrap_or("").to_owned();
        json.and_then(serde_json::from_value).unwrap_or_else(|error| Self {
            seq,
            command,
            mistake: Some(format!("this is no request: {error}")),
            ..Self::default()
        })
    }
}

/// The next request. It is an error if the stream has ended or does not begin with the one header that the protocol has. A web page can send nothing that does.
pub fn read_request(input: &mut impl BufRead) -> io::Result<Request> {
    let mut line = || {
        let mut text = String::new();
        input.take(LONGEST_HEADER).read_line(&mut text)?;
        text.strip_suffix('\n')
            .map(|it| it.trim_end().to_ascii_lowercase())
            .ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))
    };
    let length =
        line()?.strip_prefix("content-length:").and_then(|it| it.trim().parse::<u64>().ok());
    let length = length.filter(|it| *it <= LONGEST_MESSAGE).ok_or(io::ErrorKind::InvalidData)?;
    while !line()?.is_empty() {}
    let mut body = Vec::new();
    if input.take(length).read_to_end(&mut body)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(Request::parse(&body))
}

/// The way to an editor. Clones write to the same one.
#[derive(Clone)]
pub struct Editor(Arc<Mutex<Outlet>>);

struct Outlet {
    /// There is none once a write has failed, since half of a message may have gone out.
    stream: Option<Box<dyn Write + Send>>,
    sent: u64,
    first_line: u32,
    first_column: u32,
}

impl Editor {
    pub(super) fn new(stream: impl Write + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Outlet {
            stream: Some(Box::new(stream)),
            sent: 0,
            first_line: 1,
            first_column: 1,
        })))
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn hang_up(&self) {
        lock(&self.0).stream = None;
    }

    fn send(&self, mut message: Json) {
        let mut outlet = lock(&self.0);
        outlet.sent += 1;
        message["seq"] = outlet.sent.into();
        let body = message.to_string();
        let text = format!("Content-Length: {}\r\n\r\n{body}", body.len());
        outlet.stream.take_if(|stream| {
            stream.write_all(text.as_bytes()).and_then(|()| stream.flush()).is_err()
        });
    }

    pub(super) fn event(&self, name: &str, body: Json) {
        self.send(json!({ "type": "event", "event": name, "body": body }));
    }

    pub(super) fn respond(&self, request: &Request, outcome: Result<Json, String>) {
        let mut response = json!({ "type": "response", "request_seq": request.seq, "command": request.command, "success": outcome.is_ok() });
        response["body"] = outcome.unwrap_or_else(|message| {
            response["message"] = message.into();
            json!({})
        });
        self.send(response);
    }

    /// Shows a line in the editor's console. The category is `stdout`, `stderr`, `console` or `important`.
    pub fn output(&self, category: &str, line: &str, location: Option<&Location>) {
        let mut body = json!({ "category": category, "output": format!("{line}\n") });
        if let Some(location) = location
            && let Ok(path) = std::path::absolute(location.file())
        {
            body["source"] = json!({ "path": path.to_string_lossy() });
            body["line"] = self.line(location.line()).into();
        }
        self.event("output", body);
    }

    pub(super) fn count_from(&self, first_line: u32, first_column: u32) {
        let mut outlet = lock(&self.0);
        outlet.first_line = first_line;
        outlet.first_column = first_column;
    }

    /// A line as the editor counts it.
    pub(super) fn line(&self, line: u32) -> u32 {
        line.saturating_sub(1) + lock(&self.0).first_line
    }

    pub(super) fn column(&self, column: u32) -> u32 {
        column.saturating_sub(1) + lock(&self.0).first_column
    }

    /// One of the editor's lines, counted from 1.
    pub(super) fn own_line(&self, line: u32) -> u32 {
        line.saturating_add(1 - lock(&self.0).first_line)
    }

    pub(super) fn own_column(&self, column: u32) -> u32 {
        column.saturating_add(1 - lock(&self.0).first_column)
    }
}

/// A request, or without one the news that an editor has gone.
pub struct Message {
    pub editor: Editor,
    pub request: Option<Request>,
}

/// The readers' end of the inbox.
#[derive(Clone)]
pub struct Post {
    sender: SyncSender<Message>,
    /// Has the VM's thread look into the inbox.
    pub attention: Arc<AtomicBool>,
}

impl Post {
    pub fn new() -> (Self, Receiver<Message>) {
        let (sender, inbox) = sync_channel(MOST_WAITING_MESSAGES);
        (Self { sender, attention: Arc::default() }, inbox)
    }

    /// Says whether the debugger is still there.
    pub fn deliver(&self, editor: &Editor, request: Option<Request>) -> bool {
        let is_taken = self.sender.send(Message { editor: editor.clone(), request }).is_ok();
        self.attention.store(true, Ordering::SeqCst);
        is_taken
    }
}
