//! From the paths on the command line to a loaded program.

use std::path::Path;

use bpvm::{Diagnostic, LoadError, Vm};
use walkdir::WalkDir;

use crate::arguments::Scripts;

impl Scripts {
    /// Loads the declarations and then the scripts, and gives the warnings of both.
    pub fn load_into(&self, vm: &mut Vm) -> Result<Vec<Diagnostic>, LoadError> {
        let mut warnings = vm.load_declarations(&self.paths)?;
        warnings.extend(vm.load_paths(self.without_declarations())?);
        Ok(warnings)
    }

    /// The paths, but for the `.bpi` files and the folders that have only those.
    pub fn without_declarations(&self) -> Vec<&Path> {
        let holds = |path: &Path, ending: &str| {
            let mut entries = WalkDir::new(path).into_iter().flatten();
            entries.any(|entry| {
                !entry.path().is_dir()
                    && entry.path().extension().is_some_and(|it| it.eq_ignore_ascii_case(ending))
            })
        };
        let paths = self.paths.iter().map(AsRef::as_ref);
        paths.filter(|path| holds(path, "bp") || !holds(path, "bpi")).collect()
    }
}
