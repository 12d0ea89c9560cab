//! A game's natives as a `.bpi` file, so that tools know them without the game.
//!
//! The file is ordinary `.bp` syntax without bodies, so the same compiler reads it back.

use std::path::{Path, PathBuf};

use bpvm_compiler::{Compilation, compile_declarations};

use crate::files::{DECLARATIONS, files_in, has_ending, read_scripts};
use crate::{Diagnostic, LoadError, Vm};

impl Vm {
    /// The game's own natives, with their signatures, defaults and doc comments, as the text of a
    /// declaration file. Saved among the scripts with the ending `.bpi`, it lets `bp` and editors
    /// work without the game.
    ///
    /// ```
    /// /// Rings the bell.
    /// #[bpvm::ufunction]
    /// fn ring(#[uparam(default = 3)] times: i32) {}
    ///
    /// let mut vm = bpvm::Vm::builder().register::<ring>().build()?;
    /// assert!(vm.export_declarations().contains("function Ring(Times: int = 3);"));
    /// # Ok::<(), bpvm::Error>(())
    /// ```
    pub fn export_declarations(&mut self) -> String {
        crate::__tooling::outline(self).declarations()
    }

    /// Adds the natives that are declared for the scripts at these paths, and gives the warnings.
    /// It reads each `.bpi` file that is given, that is in a folder given or the folders inside it,
    /// or that is beside a file given. Call it before loading the scripts.
    ///
    /// Scripts are checked against declared natives as against real ones. They can create their
    /// objects and use their stored properties, but calling one is a [`Native`](crate::FaultKind::Native)
    /// fault. What is declared for a crate that the VM has natives of already is passed over. After
    /// an error the VM is as it was.
    pub fn load_declarations(
        &mut self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Vec<Diagnostic>, LoadError> {
        let files = paths.into_iter().flat_map(|path| declarations_for(path.as_ref()));
        let sources = read_scripts(files)?;
        if sources.is_empty() {
            return Ok(Vec::new());
        }
        let Compilation { program, diagnostics, .. } =
            compile_declarations(self.engine.registry(), &sources);
        let Some(program) = program else { return Err(LoadError::Compile(diagnostics)) };
        self.engine.add_declarations(program).map_err(LoadError::Link)?;
        Ok(diagnostics)
    }
}

/// A folder that cannot be read is passed over here, and reported when its scripts are loaded.
fn declarations_for(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return files_in(path, DECLARATIONS, usize::MAX).flatten().collect();
    }
    // With the dot, a bare file name has a folder too.
    let folder = path.with_file_name(".");
    let beside = files_in(&folder, DECLARATIONS, 1).flatten();
    let beside = beside.filter_map(|found| Some(path.with_file_name(found.file_name()?)));
    let given = has_ending(path, DECLARATIONS).then(|| path.to_owned());
    given.into_iter().chain(beside).collect()
}
