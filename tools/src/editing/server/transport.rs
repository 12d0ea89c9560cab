//! Messages on standard input and output. The library's own reader ends at the first that it
//! cannot parse, and an editor would lose its server over one bad letter.

use std::io::{self, BufRead, Read, Write};
use std::thread::{self, JoinHandle};

use lsp_server::{Connection, ErrorCode, Message, Notification};
use serde_json::json;

/// The method of what stands in for a message that cannot be parsed, in either direction.
pub const UNREADABLE: &str = "bp/unreadable";

/// The server's end, and the thread that writes, which ends once that is dropped.
pub fn stdio() -> (Connection, JoinHandle<io::Result<()>>) {
    let (server, Connection { sender, receiver }) = Connection::memory();
    thread::spawn(move || {
        let mut input = io::stdin().lock();
        while let Ok(Some(body)) = next_body(&mut input) {
            if sender.send(parse(&body)).is_err() {
                break;
            }
        }
    });
    let writer = thread::spawn(move || receiver.into_iter().try_for_each(write));
    (server, writer)
}

/// `None` at the end of the input. Lines that are no header of a message are passed over.
fn next_body(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    const LENGTH: &str = "content-length:";
    let mut length = None;
    for line in input.by_ref().split(b'\n') {
        let line = String::from_utf8_lossy(&line?).to_ascii_lowercase();
        if let Some((_, digits)) = line.rsplit_once(LENGTH) {
            length = digits.trim().parse().ok();
        } else if let Some(length) = length.filter(|_| line.trim().is_empty()) {
            let mut body = Vec::new();
            return input.take(length).read_to_end(&mut body).map(|_| Some(body));
        }
    }
    Ok(None)
}

fn parse(body: &[u8]) -> Message {
    let text = String::from_utf8_lossy(body);
    let parsed = serde_json::from_str(&text);
    parsed.or_else(|_| serde_json::from_str(&without_lone_surrogates(&text))).unwrap_or_else(
        |error| {
            let may_be_edit = ["didOpen", "didChange\""].iter().any(|method| text.contains(method));
            let details = json!({ "message": error.to_string(), "mayBeEdit": may_be_edit });
            Notification::new(UNREADABLE.to_owned(), details).into()
        },
    )
}

/// An editor's text may hold half of a surrogate pair, which Rust's cannot. The replacement
/// character is as long as that in each unit that positions count, so later edits still fit.
fn without_lone_surrogates(json: &str) -> String {
    const ESCAPE_LENGTH: usize = "\\uD800".len();
    let unit_at = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::new();
    let mut rest = json;
    while let Some(at) = rest.find('\\') {
        mended.push_str(&rest[..at]);
        rest = &rest[at..];
        let length = match (unit_at(rest), rest.get(ESCAPE_LENGTH..).and_then(unit_at)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 2 * ESCAPE_LENGTH,
            (Some(0xD800..0xE000), _) => {
                mended.push(char::REPLACEMENT_CHARACTER);
                rest = &rest[ESCAPE_LENGTH..];
                continue;
            }
            _ => rest.ceil_char_boundary(2),
        };
        mended.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    mended + rest
}

fn write(message: Message) -> io::Result<()> {
    let mut output = io::stdout().lock();
    match message {
        // The protocol answers with an id of `null`, which the library has no value for.
        Message::Notification(Notification { method, params }) if method == UNREADABLE => {
            let error =
                json!({ "code": ErrorCode::ParseError as i32, "message": params["message"] });
            let body = json!({ "jsonrpc": "2.0", "id": null, "error": error }).to_string();
            write!(output, "Content-Length: {}\r\n\r\n{body}", body.len())?;
            output.flush()
        }
        message => message.write(&mut output),
    }
}
