//! From the paths on the command line to a loaded program.
//!
//! Every command that takes scripts comes here, so they all find the same files, and the
//! declarations beside them.

use std::path::{Path, PathBuf};

use bpvm::__tooling::{DECLARATIONS, SCRIPT, files_in};
use bpvm::{Diagnostic, LoadError, Vm};

use clap::Args;

#[derive(Args)]
pub struct Scripts {
    /// Script files, and folders to search for .bp files; together they are one program.
    /// The .bpi files among and beside them declare the game's natives
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

impl Scripts {
    /// Loads the declarations and then the scripts, and gives the warnings of both.
    pub fn load_into(&self, vm: &mut Vm) -> Result<Vec<Diagnostic>, LoadError> {
        let mut warnings = vm.load_declarations(&self.paths)?;
        warnings.extend(vm.load_paths(self.without_declarations())?);
        Ok(warnings)
    }

    /// The paths, but for the `.bpi` files and the folders that have only those.
    pub fn without_declarations(&self) -> Vec<&Path> {
        let holds = |path, ending| files_in(path, ending, usize::MAX).any(|it| it.is_ok());
        let paths = self.paths.iter().map(AsRef::as_ref);
        paths.filter(|path| holds(path, SCRIPT) || !holds(path, DECLARATIONS)).collect()
    }
}
