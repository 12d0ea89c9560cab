//! Run-time failures of scripts, with the script stack at that moment.
//!
//! The stack is built while a fault unwinds, so a call that does not fault pays nothing for it.

use std::fmt;
use std::sync::Arc;

/// Why a script stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// A reference that is `none` was used.
    NoneAccess,
    /// A destroyed object was used.
    Destroyed,
    /// A bad index or size, or a value that does not fit the host's narrower type.
    OutOfRange,
    /// A map does not have the key.
    MissingKey,
    /// An integer `/` or `%` by zero.
    DivideByZero,
    /// `Assert` or `AssertEqual` failed.
    AssertFailed,
    /// A native function returned an error or panicked.
    Native,
    /// The call depth limit, or the thread's real stack, ran out.
    StackOverflow,
    /// The step limit ran out.
    BudgetExceeded,
    /// The heap limit was reached.
    OutOfMemory,
    /// Another thread pulled the `InterruptHandle`.
    Interrupted,
    /// A mod has used up its steps or the call depth, now or earlier, and has been stopped.
    ModStopped,
}

impl FaultKind {
    /// Limit faults skip `defer` blocks and always reach the host.
    pub fn is_limit(self) -> bool {
        use FaultKind::{BudgetExceeded, Interrupted, OutOfMemory, StackOverflow};
        matches!(self, StackOverflow | BudgetExceeded | OutOfMemory | Interrupted)
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// A place in a script. Lines and columns count from 1, and columns count characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    file: Arc<str>,
    line: u32,
    column: u32,
    mod_name: Option<Arc<str>>,
}

impl Location {
    #[doc(hidden)]
    pub fn new(file: Arc<str>, line: u32, column: u32) -> Self {
        Self { file, line, column, mod_name: None }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn in_mod(self, mod_name: Option<Arc<str>>) -> Self {
        Self { mod_name, ..self }
    }

    /// The mod that the script is a part of, if any.
    pub fn mod_name(&self) -> Option<&str> {
        self.mod_name.as_deref()
    }

    /// The name that the source was loaded under.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The line, from 1.
    pub fn line(&self) -> u32 {
        self.line
    }

    /// The column, from 1.
    pub fn column(&self) -> u32 {
        self.column
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// One call on a fault's stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackEntry {
    #[doc(hidden)]
    pub function: Arc<str>,
    #[doc(hidden)]
    pub location: Option<Location>,
}

impl StackEntry {
    /// The function, as `Class.Function` or `Function`.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// Where the function was; `None` for a native.
    pub fn location(&self) -> Option<&Location> {
        self.location.as_ref()
    }
}

impl fmt::Display for StackEntry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Some(location @ Location { mod_name: Some(name), .. }) => {
                write!(formatter, "{} ({location}, in the mod {name})", self.function)
            }
            Some(location) => write!(formatter, "{} ({location})", self.function),
            None => write!(formatter, "{} (native)", self.function),
        }
    }
}

/// A script's failure: its kind, a message that names the values, and the script stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    kind: FaultKind,
    #[doc(hidden)]
    pub message: String,
    stack: Vec<StackEntry>,
    #[doc(hidden)]
    pub omitted: usize,
    /// A wait that is cancelled unwinds as a fault does, but no `catch` takes it.
    #[doc(hidden)]
    pub is_cancellation: bool,
}

impl Fault {
    const LONGEST_STACK: usize = 32;
    const LONGEST_MESSAGE: usize = 2000;

    #[doc(hidden)]
    pub fn new(kind: FaultKind, mut message: String) -> Self {
        // Faults are not in the script heap, and each `defer` that is running may hold one.
        if message.len() > Self::LONGEST_MESSAGE {
            message =
                format!("{}…", &message[..message.floor_char_boundary(Self::LONGEST_MESSAGE)]);
        }
        Self { kind, message, stack: Vec::new(), omitted: 0, is_cancellation: false }
    }

    #[doc(hidden)]
    pub fn push(&mut self, entry: StackEntry) {
        if self.stack.len() < Self::LONGEST_STACK {
            self.stack.push(entry);
        } else {
            self.omitted += 1;
        }
    }

    /// Why the script stopped.
    pub fn kind(&self) -> FaultKind {
        self.kind
    }

    /// What happened, with the values involved.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The innermost 32 calls that the fault unwound, innermost first.
    pub fn stack(&self) -> &[StackEntry] {
        &self.stack
    }

    /// How many outer calls [`stack`](Self::stack) leaves out.
    pub fn omitted_calls(&self) -> usize {
        self.omitted
    }

    /// The mod of the innermost call that is in one.
    pub fn mod_name(&self) -> Option<&str> {
        self.stack.iter().find_map(|entry| entry.location()?.mod_name())
    }

    #[doc(hidden)]
    #[must_use]
    pub fn recast(self, kind: FaultKind, message: String) -> Self {
        Self { kind, message, ..self }
    }

    /// The innermost place in a script.
    pub fn location(&self) -> Option<&Location> {
        self.stack.iter().find_map(StackEntry::location)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.kind, self.message)?;
        for run in self.stack.chunk_by(|left, right| left == right) {
            write!(formatter, "\n  in {}", run[0])?;
            if run.len() > 1 {
                write!(formatter, ", {} times", run.len())?;
            }
        }
        if self.omitted > 0 {
            write!(formatter, "\n  and {} more calls", self.omitted)?;
        }
        Ok(())
    }
}

impl std::error::Error for Fault {}
