//! What `bp test` needs of a VM.

use std::path::Path;

use bpvm_compiler::{Compilation, Test, compile_tests};

use crate::files::read_scripts;
use crate::{Diagnostic, LoadError, Source, Vm};

#[doc(hidden)]
impl Vm {
    /// The sources that [`load_paths`](Self::load_paths) would load.
    pub fn read_sources(
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Vec<Source>, LoadError> {
        read_scripts(paths)
    }

    /// Loads a program with its tests, and lists them. `start_main` then runs the one at the
    /// position `chosen`.
    pub fn load_with_tests(
        &mut self,
        sources: &[Source],
        chosen: Option<usize>,
    ) -> Result<(Vec<Test>, Vec<Diagnostic>), LoadError> {
        let (Compilation { program, diagnostics, .. }, tests) =
            compile_tests(self.engine.registry(), sources, chosen);
        let Some(program) = program else { return Err(LoadError::Compile(diagnostics)) };
        self.engine.install(program).map_err(LoadError::Link)?;
        Ok((tests, diagnostics))
    }
}
