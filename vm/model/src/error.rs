//! What goes wrong between the host and the VM.
//!
//! There is one error type for faults and for the host's own mistakes, so that `?` works across any
//! mix of natives and scripts.

use std::fmt;

use bpvm_platform::{Panic, catch_panic};

use crate::fault::{Fault, FaultKind, StackEntry};
use crate::name::closest_name;

/// The result of nearly everything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A script or native faulted, or the host gave a value that is out of range; [`Error::fault`]
    /// has the details. In the second case its stack is empty.
    Fault(FaultKind),
    /// Nothing has the name, index or key that was asked for.
    NotFound,
    /// A value or a signature is not of the type that was needed.
    WrongType,
    /// There were too many or too few arguments.
    WrongCount,
    /// A member was used on an object of another class, or on no object.
    WrongClass,
    /// The handle's object has been collected, or a reload has removed or changed what it names.
    StaleHandle,
    /// The handle belongs to another VM.
    ForeignHandle,
    /// The property cannot be written.
    ReadOnly,
    /// The call is not allowed now, such as a frame's phase out of its turn.
    WrongOrder,
    /// Text could not be read as a value, a path or a command.
    Syntax,
    /// Native types could not be registered.
    Registration,
    /// Scripts could not be read, compiled or linked.
    Load,
    /// A save game or a snapshot is cut off or corrupt, or is not one at all.
    Damaged,
    /// A save game or a snapshot is from a newer bpvm, or does not fit these scripts.
    Incompatible,
    /// A save game or a snapshot is past a limit of its format.
    TooLarge,
    /// A snapshot cannot hold a Rust field, as that is declared.
    Unstorable,
    /// A file could not be read or written.
    Io,
}

/// A script fault, or a mistake in a call from the host.
// One pointer wide, so that results stay in registers and machine code can test for it.
#[derive(Clone)]
#[repr(transparent)]
pub struct Error(Box<Cause>);

#[derive(Clone, Debug)]
enum Cause {
    Fault(Fault),
    Host { kind: ErrorKind, message: String },
}

impl Error {
    /// An error of this kind. A native that returns one of a [`FaultKind`] raises that fault.
    #[cold]
    pub fn new(kind: impl Into<ErrorKind>, message: impl Into<String>) -> Self {
        Self(Box::new(match kind.into() {
            ErrorKind::Fault(kind) => Cause::Fault(Fault::new(kind, message.into())),
            kind => Cause::Host { kind, message: message.into() },
        }))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        match &*self.0 {
            Cause::Fault(fault) => ErrorKind::Fault(fault.kind()),
            Cause::Host { kind, .. } => *kind,
        }
    }

    /// The message alone, without a fault's kind and stack.
    pub fn message(&self) -> &str {
        match &*self.0 {
            Cause::Fault(fault) => fault.message(),
            Cause::Host { message, .. } => message,
        }
    }

    /// The fault, if a script or a native faulted.
    pub fn fault(&self) -> Option<&Fault> {
        match &*self.0 {
            Cause::Fault(fault) => Some(fault),
            Cause::Host { .. } => None,
        }
    }

    #[doc(hidden)]
    pub fn is_limit(&self) -> bool {
        self.fault().is_some_and(|fault| fault.kind().is_limit())
    }

    /// The error as scripts see it: always a fault.
    #[doc(hidden)]
    pub fn into_fault(self) -> Fault {
        match *self.0 {
            Cause::Fault(fault) => fault,
            Cause::Host { kind: ErrorKind::StaleHandle, message } => {
                Fault::new(FaultKind::Destroyed, message)
            }
            Cause::Host { message, .. } => Fault::new(FaultKind::Native, message),
        }
    }

    /// Adds the frame that the error is leaving to its stack.
    #[cold]
    #[doc(hidden)]
    pub fn leaving(self, entry: StackEntry) -> Self {
        let mut fault = self.into_fault();
        fault.push(entry);
        fault.into()
    }

    /// Says what the message is about, unless it is about a limit, which speaks for itself.
    #[cold]
    #[doc(hidden)]
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        if !self.is_limit() {
            let (Cause::Fault(Fault { message, .. }) | Cause::Host { message, .. }) = &mut *self.0;
            *message = format!("{subject}: {message}");
        }
        self
    }

    #[cold]
    #[doc(hidden)]
    pub fn not_found<'a>(
        what: impl fmt::Display,
        name: &str,
        candidates: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let hint = closest_name(name, candidates).map(|name| format!("; did you mean `{name}`?"));
        Self::new(ErrorKind::NotFound, format!("{what} named `{name}`{}", hint.unwrap_or_default()))
    }

    #[cold]
    fn from_panic(panic: Panic) -> Self {
        Self::new(FaultKind::Native, format!("native code panicked: {}", panic.into_message()))
    }
}

/// Runs host code. A panic must never unwind through script frames, least of all machine code.
#[inline(always)]
pub fn guarded<T>(host_code: impl FnOnce() -> Result<T>) -> Result<T> {
    match catch_panic(host_code) {
        Ok(outcome) => outcome,
        Err(panic) => Err(Error::from_panic(panic)),
    }
}

/// Builds an [`Error`] from a kind and a format string, away from the hot path.
#[macro_export]
#[doc(hidden)]
macro_rules! formatted_error {
    ($kind:expr, $($message:tt)*) => {
        $crate::error::Error::formatted($kind.into(), format_args!($($message)*))
    };
}
pub use crate::formatted_error as error;

impl Error {
    #[cold]
    #[inline(never)]
    #[doc(hidden)]
    pub fn formatted(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        Self::new(kind, message.to_string())
    }
}

impl From<FaultKind> for ErrorKind {
    fn from(kind: FaultKind) -> Self {
        Self::Fault(kind)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self(Box::new(Cause::Fault(fault)))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Cause::Fault(fault) => fault.fmt(formatter),
            Cause::Host { message, .. } => formatter.write_str(message),
        }
    }
}

// The same as `Display`, so that `fn main() -> Result<()>` and `unwrap` print something readable.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {
    /// Its kind. A wrapper such as `anyhow`'s hides what it holds, but not that one's source, so this
    /// is how an error that a native has passed through one is known again.
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0)
    }
}

impl std::error::Error for Cause {}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fault(fault) => write!(formatter, "a fault of the kind {}", fault.kind()),
            Self::Host { kind, .. } => write!(formatter, "an error of the kind {kind:?}"),
        }
    }
}

impl Error {
    /// What a native's own error becomes. Its message has its causes too. If one of ours is among
    /// those, it stays what it was, with what has been said around it in front.
    #[cold]
    #[doc(hidden)]
    pub fn from_native(error: &(dyn std::error::Error + 'static)) -> Self {
        /// A chain of causes could lead in a circle.
        const MOST_CAUSES: usize = 32;
        let mut messages: Vec<String> = Vec::new();
        for link in std::iter::successors(Some(error), |link| link.source()).take(MOST_CAUSES) {
            if let Some(own) = link.source().and_then(|source| source.downcast_ref::<Cause>()) {
                let own = Self(Box::new(own.clone()));
                return if messages.is_empty() { own } else { own.about(messages.join(": ")) };
            }
            // Some errors tell of their causes themselves.
            let message = link.to_string();
            if !messages.last().is_some_and(|last| last.ends_with(&message)) {
                messages.push(message);
            }
        }
        Self::new(FaultKind::Native, messages.join(": "))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error.to_string())
    }
}
