//! A server and two bots, as processes that talk UDP on loopback.
#![cfg(not(feature = "window"))]

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

struct Process {
    child: Child,
    lines: Receiver<String>,
}

impl Process {
    fn start(arguments: &[&str]) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_arena"));
        let child = command
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            BufReader::new(reader)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self { child, lines }
    }

    /// The next line with these words. No fault and no warning may come before it.
    #[track_caller]
    fn wait_for(&self, words: &str) -> String {
        loop {
            let line = self
                .lines
                .recv_timeout(Duration::from_secs(120))
                .unwrap_or_else(|_| panic!("`{words}` does not come"));
            println!("{line}");
            assert!(
                !["fault", "warning", "error", "panicked"].iter().any(|word| line.contains(word)),
                "{line}"
            );
            if line.contains(words) {
                return line;
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[test]
fn one_bot_joins_late_and_plays_on_when_the_other_is_killed() {
    let server = Process::start(&["--listen", "127.0.0.1:0"]);
    let address = server.wait_for("listening on").replace("listening on ", "");
    let early = Process::start(&["--connect", &address, "--name", "Early"]);
    server.wait_for("Early has joined as player 0");
    early.wait_for("Wave 1");

    let late = Process::start(&["--connect", &address, "--name", "Late"]);
    late.wait_for("Late has joined as player 1");
    // Only a bot whose input reaches the server can score.
    early.wait_for("Late has slain");
    drop(early);
    server.wait_for("Early has left: the connection has timed out");
    let deed = server.wait_for("Late has slain");
    late.wait_for(deed.split_once(": ").unwrap().1);
}
