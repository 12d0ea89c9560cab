//! A game's natives as a `.bpi` file, so that tools know them without the game.

use std::path::{Path, PathBuf};

use bpvm_compiler::{Compilation, Outline, compile_declarations};
use walkdir::{DirEntry, WalkDir};

use crate::files::read_scripts;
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
        self.outline().declarations()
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

    #[doc(hidden)]
    pub fn outline(&mut self) -> Outline {
        let registry = self.engine.registry().clone();
        Outline::new(registry, |class, property| {
            let defaults = self.default_object(self.engine.registry().class_handle(class)).ok()?;
            self.get_property(defaults, property).ok()
        })
    }
}

/// A folder that cannot be read is passed over here, and reported when its scripts are loaded.
fn declarations_for(path: &Path) -> Vec<PathBuf> {
    let is_declarations = |path: &Path| {
        path.extension().is_some_and(|it| it.eq_ignore_ascii_case("bpi")) && !path.is_dir()
    };
    let is_visible = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let walk = match path.is_dir() {
        true => WalkDir::new(path),
        // With the dot, a bare file name has a folder too.
        false => WalkDir::new(path.with_file_name(".")).max_depth(1),
    };
    let entries = walk.sort_by_file_name().into_iter().filter_entry(is_visible).flatten();
    let found = entries.map(|entry| match path.is_dir() {
        true => entry.into_path(),
        false => path.with_file_name(entry.file_name()),
    });
    [path.to_owned()].into_iter().chain(found).filter(|path| is_declarations(path)).collect()
}
