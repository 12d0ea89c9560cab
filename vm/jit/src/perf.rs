//! Naming machine code for Linux's `perf`, which reads the names from a file that it finds by the process's id.

use std::fs::File;
use std::io::{self, Write};

pub struct PerfMap(File);

impl PerfMap {
    /// Several VMs of one process add to the same file.
    pub fn open() -> io::Result<Self> {
        File::options()
            .append(true)
            .create(true)
            .open(format!("/tmp/perf-{}.map", std::process::id()))
            .map(Self)
    }

    pub fn add(&mut self, start: usize, bytes: usize, name: &str) {
        // In one write, so that lines do not mix. A full disk only loses a name.
        _ = self
            .0
            .write_all(format!("{start:x} {bytes:x} bp:{}\n", name.escape_debug()).as_bytes());
    }
}
