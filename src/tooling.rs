//! What the language server needs of a VM. None of it is stable.

use bpvm_vm::registry::Registry;

use crate::Vm;

impl Vm {
    /// Everything that is defined so far.
    #[doc(hidden)]
    pub fn definitions(&self) -> &Registry {
        self.engine.registry()
    }
}
