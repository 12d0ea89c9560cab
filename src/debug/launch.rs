//! What `bp debug` needs: an editor on a pair of pipes, which says what to run before there is a VM. None of it is stable.

use std::io::{BufReader, Read, Write};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::wire::{Editor, Message, Post, read_request};
use super::{Debugger, lock};
use crate::{Result, Vm};

/// Editors send their breakpoints and `launch` in either order. Breakpoints wait this long for scripts to be placed in.
const WAIT_FOR_LAUNCH: Duration = Duration::from_millis(300);
/// How long the VM's thread has to answer an editor that leaves. It may be in machine code, or in a native.
const WAIT_FOR_FAREWELL: Duration = Duration::from_secs(1);

/// A `launch` that has yet to be answered.
pub struct Launch(Message);

impl Launch {
    /// Its arguments.
    pub fn arguments(&self) -> &Json {
        self.0.request.as_ref().map_or(&Json::Null, |request| &request.arguments)
    }

    /// Who has sent it.
    pub fn editor(&self) -> &Editor {
        &self.0.editor
    }

    /// Answers that it has failed.
    pub fn refuse(self, reason: String) {
        if let Some(request) = &self.0.request {
            self.0.editor.respond(request, Err(reason));
        }
    }
}

#[doc(hidden)]
impl Debugger {
    /// `on_leave` has to end the process. It may be called on any thread.
    pub fn over_pipes(
        input: impl Read + Send + 'static,
        output: impl Write + Send + 'static,
        on_leave: fn(),
    ) -> Self {
        let (post, inbox) = Post::new();
        let debugger = Self::new(inbox, post.attention.clone(), None);
        lock(&debugger.session).on_leave = Some(on_leave);
        std::thread::spawn(move || {
            let editor = Editor::new(output);
            let mut input = BufReader::new(input);
            while let Ok(request) = read_request(&mut input) {
                let is_last = request.command == "disconnect";
                if !post.deliver(&editor, Some(request)) || is_last {
                    break;
                }
            }
            post.deliver(&editor, None);
            std::thread::sleep(WAIT_FOR_FAREWELL);
            on_leave();
        });
        debugger
    }

    /// Answers requests as if there were no scripts, until one is `launch`.
    pub fn wait_for_launch(&mut self) -> Result<Launch> {
        let nothing = &mut Vm::builder().build()?;
        let mut session = lock(&self.session);
        session.follow(nothing);
        loop {
            let received = session.inbox.recv_timeout(WAIT_FOR_LAUNCH);
            let command = received
                .as_ref()
                .ok()
                .and_then(|it| it.request.as_ref())
                .filter(|it| it.mistake.is_none())
                .map_or("", |it| &it.command);
            let is_launch = command == "launch" && session.editor.is_some();
            let can_wait = command.starts_with("set") || command == "configurationDone";
            match received {
                Ok(message) if is_launch => return Ok(Launch(message)),
                Ok(message) => session.put_off.push_back(message),
                Err(RecvTimeoutError::Timeout) => {}
                Err(error) => return Err(std::io::Error::other(error).into()),
            }
            while !can_wait && let Some(message) = session.put_off.pop_front() {
                session.receive(nothing, message);
            }
        }
    }

    /// Answers that the scripts are loaded, and waits for the editor's breakpoints.
    pub fn accept_launch(&mut self, launch: Launch, vm: &mut Vm, is_output_forwarded: bool) {
        let mut session = lock(&self.session);
        session.put_off.push_front(launch.0);
        session.is_output_forwarded = is_output_forwarded;
        lock(&session.transcript).editor.take_if(|_| is_output_forwarded);
        drop(session);
        self.wait_for_editor(vm);
    }

    /// Says that the run is over, and answers requests until the editor leaves.
    pub fn finish(&mut self, exit_code: u8) -> Result<()> {
        let nothing = &mut Vm::builder().build()?;
        let mut session = lock(&self.session);
        if let Some(editor) = &session.editor {
            editor.event("exited", json!({ "exitCode": exit_code }));
            editor.event("terminated", json!({}));
        }
        session.wishes.breakpoints = Default::default();
        session.follow(nothing);
        session.serve_while(nothing, |session| session.editor.is_some());
        Ok(())
    }
}
