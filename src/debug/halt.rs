//! One stop of the game: why it has stopped, and what the editor has been shown.

use super::history::{Edit, Point};
use super::stack::Frame;
use super::variables::Variables;
use crate::{Console, Fault};

#[derive(Clone)]
pub struct Cause {
    /// One of the protocol's reasons.
    pub reason: &'static str,
    pub description: Option<String>,
    pub breakpoints: Vec<u64>,
    pub fault: Option<Fault>,
}

pub const DATA_BREAKPOINT: &str = "data breakpoint";

impl Cause {
    pub fn new(reason: &'static str) -> Self {
        Self { reason, description: None, breakpoints: Vec::new(), fault: None }
    }
}

pub struct Halt {
    pub cause: Cause,
    /// `None` outside the frames that are recorded.
    pub point: Option<Point>,
}

/// All of it is forgotten as the game stops or goes on.
#[derive(Default)]
pub struct Shown {
    /// By their ids less one.
    pub frames: Vec<Frame>,
    pub variables: Variables,
    pub console: Console,
    /// The lines that have changed nothing so far. They may have declared variables for one that will.
    pub lines: Vec<Edit>,
}
