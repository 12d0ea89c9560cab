//! Accepting editors over TCP.
//!
//! A connection has a thread of its own, and the game hears nothing of it until it has sent `initialize`.

use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::wire::{Editor, Post, read_request};

/// How long a new connection may be silent, and how long an editor that does not read may hold up the game.
const PATIENCE: Duration = Duration::from_secs(5);
const MOST_CONNECTIONS: usize = 16;

/// It listens until it is dropped.
pub struct Listener {
    pub address: SocketAddr,
    is_closed: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    pub fn bind(address: SocketAddr, post: Post) -> io::Result<Self> {
        let socket = TcpListener::bind(address)?;
        let address = socket.local_addr()?;
        let is_closed = Arc::new(AtomicBool::new(false));
        let flag = is_closed.clone();
        let thread = thread::Builder::new()
            .name("bpvm debugger".into())
            .spawn(move || accept(&socket, &post, &flag))?;
        Ok(Self { address, is_closed, thread: Some(thread) })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        // Only a connection wakes the thread.
        let mut own = self.address;
        if own.ip().is_unspecified() {
            own.set_ip(if own.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        if TcpStream::connect_timeout(&own, PATIENCE).is_ok()
            && let Some(thread) = self.thread.take()
        {
            _ = thread.join();
        }
    }
}

fn accept(socket: &TcpListener, post: &Post, is_closed: &AtomicBool) {
    let mut threads: Vec<JoinHandle<_>> = Vec::new();
    for stream in socket.incoming().take_while(|_| !is_closed.load(Ordering::SeqCst)) {
        threads.retain(|thread| !thread.is_finished());
        match stream {
            Ok(stream) if threads.len() < MOST_CONNECTIONS => {
                let post = post.clone();
                threads.extend(thread::Builder::new().spawn(move || converse(stream, &post)));
            }
            Ok(_) => {}
            // The process may be out of file descriptors for a while.
            Err(_) => thread::sleep(Duration::from_millis(100)),
        }
    }
}

fn converse(stream: TcpStream, post: &Post) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let editor = Editor::new(Connection(stream.try_clone()?));
    let mut input = BufReader::new(stream);
    let mut request = read_request(&mut input)?;
    if request.command != "initialize" || request.mistake.is_some() {
        editor.respond(&request, Err("the first request has to be `initialize`".to_owned()));
        return Ok(());
    }
    input.get_ref().set_read_timeout(None)?;
    while post.deliver(&editor, Some(request))
        && let Ok(next) = read_request(&mut input)
    {
        request = next;
    }
    editor.hang_up();
    post.deliver(&editor, None);
    Ok(())
}

/// The half that is written to. Dropping it ends the reader's half too.
struct Connection(TcpStream);

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        _ = self.0.shutdown(Shutdown::Both);
    }
}
