//! The waits in a snapshot that changed scripts cannot go on with.
//!
//! A reload ends such a wait under its old code, before anything is written. A file has it written already. So it is read
//! as a stand-in, which keeps the tree of waits whole until that is cancelled.

use bpvm_model::error::Result;

use super::Decoder;
use super::decode_heads::Form;
use super::decode_waits::check_owner;
use super::schema::Shape;
use crate::heap::WaitIndex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OldKind {
    Frame,
    Native,
    Listener,
}

#[derive(Clone, Copy)]
pub(crate) struct LostWait {
    /// Its function's number in the schema.
    pub function: usize,
    pub was: OldKind,
    /// Whether it can be called again from its start. The stand-in then has the function and its arguments.
    pub can_restart: bool,
    /// Whether it is lost with its object.
    pub has_lost_object: bool,
}

impl<'a> Decoder<'a> {
    /// Passes over what the wait held, but for the arguments that it may be called with again.
    pub(super) fn lost_values(&mut self, index: WaitIndex, form: &Form<'a>) -> Result<()> {
        let LostWait { function, was, can_restart, .. } = self.lost_waits[&index];
        let old = &self.matching.schema.functions[function];
        if was == OldKind::Listener {
            return self.skip(&Shape::Delegate);
        }
        if self.input.flag()? {
            self.subject = [&old.label.name, ""];
            match self.matching.functions[function]
                .as_ref()
                .filter(|it| can_restart && !it.function.wait_layout().kinds.is_empty())
            {
                Some(found) => self.inputs(index, function, found)?,
                None => self.skip_all(&old.inputs)?,
            }
            if let Some(wait) = form.old_wait.checked_sub(1).filter(|_| was == OldKind::Frame) {
                self.skip_all(&old.waits[wait].values)?;
            }
        }
        check_owner(&self.machine.population.waits[index])
    }
}
