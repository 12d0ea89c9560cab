//! A debugger, which editors reach through the Debug Adapter Protocol.
//!
//! It runs on the VM's own thread: between frames, and at the traps that it has had the VM set. So it needs no lock on the game, and costs nothing where there is no trap.

mod breakpoints;
mod describe;
mod evaluate;
mod halt;
mod history;
mod launch;
mod listener;
mod program;
mod protocol;
mod requests;
mod rewind;
mod search;
mod session;
mod stack;
mod stepping;
mod transcript;
mod traps;
mod variables;
mod wire;

use std::cell::Cell;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bpvm_vm::debugging::Sight;
pub use launch::Launch;
use listener::Listener;
use serde_json::json;
use session::Session;
use stepping::Goal;
pub use wire::Editor;
use wire::{Message, Post};

use crate::{Error, ErrorKind, Result, Runtime, Vm};

thread_local! {
    /// It is the thread's and not the session's, since a window can seldom be sent to another thread.
    static WHILE_STOPPED: Cell<Option<Box<dyn FnMut()>>> = const { Cell::new(None) };
}

fn keep_host_alive() {
    if let Some(mut callback) = WHILE_STOPPED.take() {
        callback();
        WHILE_STOPPED.set(Some(callback));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets one editor at a time attach to a running game. Whoever attaches can run any script, and so any native.
///
/// ```
/// use bpvm::{Debugger, Gameplay, Vm};
///
/// let mut vm = Vm::builder().with_stdlib().build()?;
/// # let port = 0; /*
/// let port = Debugger::PORT;
/// # */
/// let mut debugger = Debugger::listen(port)?;
/// for _ in 0..60 {
///     debugger.frame(&mut vm, 1.0 / 60.0, |vm, seconds| vm.tick(seconds))?;
/// }
/// # Ok::<(), bpvm::Error>(())
/// ```
pub struct Debugger {
    session: Arc<Mutex<Session>>,
    attention: Arc<AtomicBool>,
    is_attached: bool,
    listener: Option<Listener>,
}

impl Debugger {
    /// The port that the editors look at, unless they are told of another.
    pub const PORT: u16 = 4711;

    /// Listens on 127.0.0.1, where only this machine can reach it. With port 0, the system chooses one.
    pub fn listen(port: u16) -> Result<Self> {
        Self::listen_at((Ipv4Addr::LOCALHOST, port).into())
    }

    /// Listens at any address, such as a console's on a private network. There is no password and no encryption.
    pub fn listen_at(address: SocketAddr) -> Result<Self> {
        let (post, inbox) = Post::new();
        let attention = post.attention.clone();
        let listener = Listener::bind(address, post).map_err(|cause| {
            Error::new(ErrorKind::Io, format!("the debugger cannot listen at {address}: {cause}"))
        })?;
        Ok(Self::new(inbox, attention, Some(listener)))
    }

    fn new(
        inbox: Receiver<Message>,
        attention: Arc<AtomicBool>,
        listener: Option<Listener>,
    ) -> Self {
        Self {
            session: Arc::new(Mutex::new(Session::new(inbox, attention.clone()))),
            attention,
            is_attached: false,
            listener,
        }
    }

    /// The port that it listens on.
    pub fn port(&self) -> u16 {
        self.listener.as_ref().map_or(0, |listener| listener.address.port())
    }

    /// Whether an editor was attached at the last [`frame`](Self::frame) or [`poll`](Self::poll).
    pub fn is_attached(&self) -> bool {
        self.is_attached
    }

    /// The most memory for going back in time, in bytes. It is 64 MiB at first. With 0, no snapshots are taken.
    pub fn set_history_limit(&mut self, bytes: usize) {
        let history = &mut lock(&self.session).history;
        history.limit = bytes;
        history.clear();
    }

    /// Has a function called about 60 times a second while a game on this thread is stopped, so that it can handle its window's events.
    /// It takes the place of the last one that this thread has given.
    pub fn while_stopped(callback: impl FnMut() + 'static) {
        WHILE_STOPPED.set(Some(Box::new(callback)));
    }

    /// Answers the editor, and plays one frame with `play`. Give the frame its input first.
    ///
    /// To go back in time, it calls `play` again for earlier frames. It also ends a frame with an `Interrupted` fault, which `play` should just return.
    pub fn frame(
        &mut self,
        vm: &mut Vm,
        seconds: f64,
        mut play: impl FnMut(&mut Vm, f64) -> Result<()>,
    ) -> Result<()> {
        self.poll(vm);
        if !self.is_attached || lock(&self.session).wishes.is_passive {
            return play(vm, seconds);
        }
        rewind::play_new_frame(&self.session, vm, seconds, &mut play)
    }

    /// Answers the editor. A game that calls this once a frame in place of [`frame`](Self::frame) has all but going back in time.
    pub fn poll(&mut self, vm: &mut Vm) {
        if !self.is_attached && !self.attention.load(Ordering::Relaxed) {
            return;
        }
        self.observe(vm);
        let mut session = lock(&self.session);
        session.aside(|session| {
            session.follow(vm);
            if let Some(program) = session.program.clone() {
                session.arrive(vm, &program, None, None);
            }
            session.serve(vm);
        });
        session.wishes.is_pause_overdue = matches!(session.wishes.goal, Goal::Anywhere { .. });
        self.is_attached = session.editor.is_some();
        if !self.is_attached {
            session.release(vm);
            vm.detach_observer();
        }
    }

    /// Waits until an editor has attached and set its breakpoints, so that the first line that runs can be stopped at.
    pub fn wait_for_editor(&mut self, vm: &mut Vm) {
        self.observe(vm);
        lock(&self.session).aside(|session| {
            session.follow(vm);
            session.serve_while(vm, |session| {
                !(session.wishes.has_started && session.wishes.is_configured)
            });
        });
        self.is_attached = true;
    }

    fn observe(&self, vm: &mut Vm) {
        if vm.is_observed_with(&self.attention) {
            return;
        }
        let session = self.session.clone();
        let transcript = lock(&session).transcript.clone();
        let observer = move |runtime: &mut Runtime, sight: Sight<'_>| {
            let is_orphan = Arc::strong_count(&session) == 1;
            let mut session = lock(&session);
            if is_orphan {
                session.release(runtime);
                runtime.detach_observer();
            }
            session.aside(|session| session.observe(runtime, sight))
        };
        vm.attach_observer(
            Box::new(observer),
            self.attention.clone(),
            Box::new(move |said| lock(&transcript).hear(said)),
        );
    }
}

/// The editor is told that the game has ended. The VM gives up its traps when it comes to the next.
impl Drop for Debugger {
    fn drop(&mut self) {
        let mut session = lock(&self.session);
        if let Some(editor) = &session.editor {
            editor.event("terminated", json!({}));
        }
        session.on_leave = None;
        session.detach();
        for message in session.inbox.try_iter() {
            message.editor.hang_up();
        }
        self.attention.store(true, Ordering::SeqCst);
    }
}

impl std::fmt::Debug for Debugger {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Debugger")
            .field("port", &self.port())
            .field("is_attached", &self.is_attached)
            .finish_non_exhaustive()
    }
}
