//! How much a script may use before it is stopped.
//!
//! The limits are counts, and not times, so a script is stopped at the same place on every machine.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// How much scripts may use. Start from `Limits::default()` and change fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Steps per outermost call from the host: loop passes, calls, and library work at one per
    /// element or 8 bytes of text. Past it: `BudgetExceeded`.
    pub steps: u64,
    /// Nested calls, through natives too. Past it: `StackOverflow`.
    pub call_depth: u32,
    /// Bytes of objects, strings, names, containers and waiting frames. Past it: a collection,
    /// then `OutOfMemory`.
    pub heap_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { steps: 500_000_000, call_depth: 10_000, heap_bytes: 1 << 30 }
    }
}

/// Stops a running script from another thread.
#[derive(Clone, Debug)]
pub struct InterruptHandle(Arc<AtomicBool>);

impl InterruptHandle {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// Makes the call that is running now end with an `Interrupted` fault. Does nothing to a
    /// call that starts later.
    pub fn interrupt(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_pulled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn reset(&self) {
        self.0.store(false, Ordering::Relaxed);
    }
}
