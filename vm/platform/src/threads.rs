//! Background threads. A system may have none, so starting one can fail, and the VM has to go on
//! without it.

use std::io;
use std::thread::{Builder, JoinHandle};

/// Starts a named thread with a stack of this size.
pub fn spawn_worker(
    name: &str,
    stack_bytes: usize,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    Builder::new().name(name.to_owned()).stack_size(stack_bytes).spawn(work)
}
