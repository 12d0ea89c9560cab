//! An editor, as far as the debugger can tell. A script's line is named by the comment at its end.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

pub const TIERS: [&str; 3] = ["interp", "jit", "auto"];

pub struct Editor {
    pub folder: TempDir,
    pub script: String,
    pub process: Option<Child>,
    input: Box<dyn Write>,
    socket: Option<TcpStream>,
    messages: Receiver<Value>,
    events: VecDeque<Value>,
    sent: i64,
    /// Each `output` event's category and text.
    pub output: Vec<(String, String)>,
    /// The innermost frame of the last stop.
    pub frame: Value,
}

fn read_message(input: &mut impl BufRead) -> Option<Value> {
    let mut header = String::new();
    input.read_line(&mut header).and_then(|_| input.read_line(&mut header)).ok()?;
    let mut body = vec![0; header.trim().strip_prefix("Content-Length: ")?.parse().unwrap()];
    input.read_exact(&mut body).ok()?;
    Some(serde_json::from_slice(&body).unwrap())
}

impl Editor {
    fn new(script: &str, input: impl Write + 'static, output: impl Read + Send + 'static) -> Self {
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            let mut output = BufReader::new(output);
            while read_message(&mut output).is_some_and(|message| sender.send(message).is_ok()) {}
        });
        let folder = tempfile::tempdir().unwrap();
        let mut editor = Self {
            folder,
            script: String::new(),
            process: None,
            input: Box::new(input),
            socket: None,
            messages,
            events: VecDeque::new(),
            sent: 0,
            output: Vec::new(),
            frame: Value::Null,
        };
        editor.save(script);
        editor
    }

    /// Starts `bp debug`, and says nothing yet.
    pub fn start(script: &str) -> Self {
        let mut process = Command::new(env!("CARGO_BIN_EXE_bp"))
            .arg("debug")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut editor =
            Self::new(script, process.stdin.take().unwrap(), process.stdout.take().unwrap());
        editor.process = Some(process);
        editor
    }

    /// Nothing runs until [`run`](Self::run).
    pub fn launch(script: &str, mut options: Value) -> Self {
        let mut editor = Self::start(script);
        editor.ask("initialize", json!({ "adapterID": "bp" }));
        editor.event("initialized");
        options["program"] = editor.path().into();
        editor.ask("launch", options);
        editor
    }

    /// Launches, and runs to the first of these lines that is reached.
    pub fn stopped_at(script: &str, tier: &str, marks: &[&str]) -> Self {
        let mut editor = Self::launch(script, json!({ "tier": tier }));
        editor.break_at(marks);
        editor.run();
        editor.stop("breakpoint");
        editor
    }

    pub fn connect(script: &str, port: u16) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_nodelay(true).unwrap();
        let mut editor =
            Self::new(script, socket.try_clone().unwrap(), socket.try_clone().unwrap());
        editor.socket = Some(socket);
        editor
    }

    pub fn attach(script: &str, port: u16) -> Self {
        let mut editor = Self::connect(script, port);
        editor.ask("initialize", json!({}));
        editor.ask("attach", json!({}));
        editor
    }

    pub fn path(&self) -> String {
        self.folder.path().join("game.bp").display().to_string()
    }

    pub fn save(&mut self, script: &str) {
        script.clone_into(&mut self.script);
        std::fs::write(self.path(), script).unwrap();
    }

    pub fn line(&self, mark: &str) -> usize {
        self.script.lines().position(|line| line.ends_with(&format!("// {mark}"))).expect(mark) + 1
    }

    pub fn send_text(&mut self, body: &str) {
        self.input
            .write_all(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
            .unwrap();
    }

    pub fn send(&mut self, command: &str, arguments: Value) {
        self.sent += 1;
        self.send_text(&json!({ "seq": self.sent, "type": "request", "command": command, "arguments": arguments }).to_string());
    }

    fn receive(&mut self) -> Value {
        let message =
            self.messages.recv_timeout(Duration::from_secs(120)).unwrap_or_else(|error| {
                panic!("{error}, after {:?} and {:?}", self.events, self.output)
            });
        if message["event"] == "output" {
            self.output
                .push((text(&message["body"]["category"]), text(&message["body"]["output"])));
        }
        message
    }

    pub fn response(&mut self) -> Result<Value, String> {
        loop {
            let mut message = self.receive();
            if message["type"] == "response" {
                return if message["success"] == true {
                    Ok(message["body"].take())
                } else {
                    Err(text(&message["message"]))
                };
            }
            self.events.push_back(message);
        }
    }

    #[track_caller]
    pub fn ask(&mut self, command: &str, arguments: Value) -> Value {
        self.send(command, arguments);
        self.response().unwrap()
    }

    #[track_caller]
    pub fn refusal(&mut self, command: &str, arguments: Value) -> String {
        self.send(command, arguments);
        self.response().unwrap_err()
    }

    /// The next event with a name. A stop or an end that comes first is a failure.
    #[track_caller]
    pub fn event(&mut self, name: &str) -> Value {
        loop {
            let mut message = self.events.pop_front().unwrap_or_else(|| self.receive());
            if message["event"] == name {
                return message["body"].take();
            }
            assert!(
                message["event"] != "stopped" && message["event"] != "exited",
                "{message} came before {name}, after {:?}",
                self.output
            );
        }
    }

    pub fn set_breakpoints(&mut self, breakpoints: Value) -> Value {
        self.ask(
            "setBreakpoints",
            json!({ "source": { "path": self.path() }, "breakpoints": breakpoints }),
        )["breakpoints"]
            .take()
    }

    #[track_caller]
    pub fn break_at(&mut self, marks: &[&str]) {
        let lines: Vec<_> = marks.iter().map(|mark| json!({ "line": self.line(mark) })).collect();
        let answers = self.set_breakpoints(json!(lines));
        assert!(
            lines.iter().enumerate().all(|(index, it)| answers[index]["line"] == it["line"]),
            "{answers}"
        );
    }

    pub fn run(&mut self) {
        self.ask("configurationDone", Value::Null);
    }

    pub fn stack(&mut self, thread: impl Into<Value>) -> Vec<Value> {
        list(self.ask("stackTrace", json!({ "threadId": thread.into() }))["stackFrames"].take())
    }

    /// The comment on a frame's line, or else its name.
    pub fn mark(&self, frame: &Value) -> String {
        let line = (frame["line"].as_u64().unwrap() as usize)
            .checked_sub(1)
            .map(|index| self.script.lines().nth(index).unwrap());
        line.map_or(text(&frame["name"]), |line| line.rsplit("// ").next().unwrap().to_owned())
    }

    pub fn marks(&mut self, thread: impl Into<Value>) -> Vec<String> {
        self.stack(thread).iter().map(|frame| self.mark(frame)).collect()
    }

    /// Waits for a stop, and gives its mark.
    #[track_caller]
    pub fn stop(&mut self, reason: &str) -> String {
        let stop = self.event("stopped");
        self.frame = self.stack(stop["threadId"].clone()).remove(0);
        assert_eq!(stop["reason"], reason, "at {} after {:?}", self.frame, self.output);
        self.mark(&self.frame)
    }

    /// Sends a request that lets the game go on, and gives the mark of the next stop.
    #[track_caller]
    pub fn go(&mut self, command: &str, reason: &str) -> String {
        self.ask(command, json!({ "threadId": 1 }));
        self.stop(reason)
    }

    #[track_caller]
    pub fn steps(&mut self, command: &str, marks: &[&str]) {
        for mark in marks {
            assert_eq!(self.go(command, "step"), *mark);
        }
    }

    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> String {
        text(
            &self.ask(
                "evaluate",
                json!({ "expression": expression, "frameId": self.frame["id"], "context": "repl" }),
            )["result"],
        )
    }

    pub fn children(&mut self, of: &Value) -> Vec<Value> {
        list(self.ask("variables", json!({ "variablesReference": of["variablesReference"] }))["variables"].take())
    }

    pub fn child(&mut self, of: &Value, name: &str) -> Value {
        self.children(of).into_iter().find(|it| it["name"] == name).expect(name)
    }

    pub fn scope(&mut self, frame: &Value, name: &str) -> Value {
        list(self.ask("scopes", json!({ "frameId": frame["id"] }))["scopes"].take())
            .into_iter()
            .find(|it| it["name"] == name)
            .expect(name)
    }

    /// Each as `Name = value`.
    pub fn locals(&mut self, frame: &Value) -> Vec<String> {
        let scope = self.scope(frame, "Locals");
        self.children(&scope)
            .iter()
            .map(|it| format!("{} = {}", text(&it["name"]), text(&it["value"])))
            .collect()
    }

    pub fn said(&self, category: &str) -> String {
        self.output.iter().filter(|it| it.0 == category).map(|it| &*it.1).collect()
    }

    /// Continues with no breakpoints on lines, and gives all that has been printed.
    #[track_caller]
    pub fn finish(&mut self) -> String {
        self.break_at(&[]);
        self.ask("continue", json!({ "threadId": 1 }));
        assert_eq!(self.event("exited")["exitCode"], 0, "{:?}", self.output);
        self.said("stdout")
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            _ = process.kill();
            _ = process.wait();
        }
        if let Some(socket) = &self.socket {
            _ = socket.shutdown(std::net::Shutdown::Both);
        }
    }
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text")).to_owned()
}

pub fn list(value: Value) -> Vec<Value> {
    serde_json::from_value(value).unwrap()
}
