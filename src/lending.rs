//! Lending contexts to what only a `Vm` can do.
//!
//! `with_contexts` gives its closure a `Runtime`, since one that got the whole VM could move it, and the loan, away. So a reload takes its contexts beside the VM instead.

use crate::{Contexts, Vm};

/// A VM with the contexts for whatever scripts a reload or a console's line runs. Made by [`Vm::lending`].
#[derive(Debug)]
pub struct Lending<'a, 'contexts> {
    pub(crate) vm: &'a mut Vm,
    pub(crate) contexts: &'a mut Contexts<'contexts>,
}

impl Vm {
    /// Lends contexts to a reload, a migration or a console's line, as in `vm.lending(&mut contexts).reload(&sources)`.
    pub fn lending<'a, 'contexts>(
        &'a mut self,
        contexts: &'a mut Contexts<'contexts>,
    ) -> Lending<'a, 'contexts> {
        Lending { vm: self, contexts }
    }
}
