//! What scripts print, on its way to the editor and the host.
//!
//! A frame's lines are counted, so that a replay repeats none, and hashed, so that a replay that prints something else is found out.

use std::hash::{DefaultHasher, Hash, Hasher};

use bpvm_vm::debugging::Said;

use super::wire::Editor;

/// All that a frame has printed so far.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Printed {
    pub lines: u64,
    digest: u64,
}

/// Who is printing.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Speaker {
    #[default]
    Game,
    /// What a user evaluates, which is no part of the frame.
    User,
    /// A frame that is being abandoned, or a user's line that is replayed.
    Nobody,
}

#[derive(Default)]
pub struct Transcript {
    /// There is none where the host sends output to the editor itself.
    pub editor: Option<Editor>,
    pub printed: Printed,
    /// How many of the frame's lines have been shown already.
    pub shown: u64,
    pub speaker: Speaker,
}

impl Transcript {
    /// Says whether the host is to hear it.
    pub fn hear(&mut self, said: Said<'_>) -> bool {
        if self.speaker == Speaker::Nobody {
            return false;
        }
        if self.speaker == Speaker::Game {
            let mut hasher = DefaultHasher::new();
            let text = match said {
                Said::Line(line) => line.text,
                Said::Fault(fault) => fault.message(),
            };
            (self.printed.digest, text).hash(&mut hasher);
            self.printed = Printed { lines: self.printed.lines + 1, digest: hasher.finish() };
            if self.printed.lines <= self.shown {
                return false;
            }
        }
        match (&self.editor, said) {
            (None, _) => {}
            (Some(editor), Said::Line(line)) if line.is_warning => {
                editor.output("stderr", &format!("warning: {}", line.text), line.location.as_ref())
            }
            (Some(editor), Said::Line(line)) => {
                editor.output("stdout", line.text, line.location.as_ref())
            }
            (Some(editor), Said::Fault(fault)) => {
                editor.output("stderr", &format!("fault: {fault}"), fault.location())
            }
        }
        true
    }
}
