//! Catching panics. The host's code may panic anywhere, but a panic must never unwind through machine
//! code, so each call of the host's code passes through here.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A panic that has been caught.
pub struct Panic(Box<dyn Any + Send>);

impl Panic {
    /// The text that it was raised with.
    pub fn into_message(self) -> String {
        let payload = match self.0.downcast::<String>() {
            Ok(message) => return *message,
            Err(payload) => payload,
        };
        match payload.downcast::<&str>() {
            Ok(message) => (*message).to_owned(),
            Err(payload) => {
                // Its `Drop` could panic again, with nothing left to catch that.
                std::mem::forget(payload);
                "no message".to_owned()
            }
        }
    }
}

/// Runs `work`, and stops a panic in it from unwinding any further.
#[inline(always)]
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, Panic> {
    catch_unwind(AssertUnwindSafe(work)).map_err(Panic)
}
