//! From the paths on the command line to a loaded program.
//!
//! Every command that takes scripts comes here, so they all find the same files, and the
//! declarations beside them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bpvm::__tooling::{
    DECLARATIONS, Edit, SCRIPT, definitions, files_in, identity, load_program, read_files,
};
use bpvm::{LoadError, LoadedMods, Mod, Severity, Source, Vm, Watcher, read_scripts};
use bpvm_compiler::Test;
use clap::Args;

use crate::session::Session;

/// The config file that is read without being asked for.
const CONFIG: &str = "config.toml";

#[derive(Args)]
pub struct Scripts {
    /// Script files, and folders to search for .bp files; together they are one program.
    /// The .bpi files among and beside them declare the game's natives
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub extras: Extras,
}

#[derive(Args, Clone)]
pub struct Extras {
    /// Load a folder as a mod, which is named after it; may be given several times
    #[arg(long = "mod", value_name = "FOLDER")]
    pub mods: Vec<PathBuf>,
    /// Take the defaults of @Config properties from a TOML file, over those in config.toml beside the scripts; may be given several times
    #[arg(long, value_name = "FILE")]
    pub config: Vec<PathBuf>,
}

impl Scripts {
    /// Loads the declarations and then all the rest.
    pub fn load_into(&self, vm: &mut Vm, session: &Session) -> Result<LoadedMods, LoadError> {
        self.load_read(vm, &self.read(session)?, None)
    }

    /// The same with what [`read`](Self::read) has given, and with the tests if there is a list for them.
    pub fn load_read(
        &self,
        vm: &mut Vm,
        files: &Edit,
        mut tests: Option<&mut Vec<Test>>,
    ) -> Result<LoadedMods, LoadError> {
        let warnings = vm.load_declarations(&self.paths)?;
        let mut report = match load_program(vm, files, Severity::Error, tests.as_deref_mut()) {
            // A file with that name may be about something else, where scripts have no use for one.
            Err(LoadError::Compile(mistakes))
                if self.extras.config.is_empty() && is_foreign_config(vm, files, &mistakes) =>
            {
                if let Some(tests) = &mut tests {
                    tests.clear();
                }
                load_program(vm, files, Severity::Warning, tests)?
            }
            outcome => outcome?,
        };
        report.warnings.splice(..0, warnings);
        Ok(report)
    }

    pub fn read(&self, session: &Session) -> Result<Edit, LoadError> {
        let present = self.usual_config().into_iter().filter(|path| path.is_file());
        Ok(Edit {
            scripts: Some(self.without_mods(read_scripts(self.without_declarations())?)),
            mods: self.read_mods(session)?,
            config: Some(read_files(present.chain(self.extras.config.iter().cloned()))?),
            unloaded: None,
        })
    }

    fn read_mods(&self, session: &Session) -> Result<Vec<Mod>, LoadError> {
        let mut seen = HashSet::new();
        let folders = self.extras.mods.iter().filter(|folder| seen.insert(identity(folder)));
        let mods = folders
            .map(|folder| {
                match Mod::from_folder(folder) {
                    // A folder that is not there is more likely a slip in the command.
                    Err(error) if folder.is_dir() => Ok(Mod::unreadable(folder, &error)),
                    outcome => outcome,
                }
                .map(session.host.prepare_mod)
            })
            .collect::<Result<Vec<_>, _>>()?;
        let mut names = HashSet::new();
        match mods.iter().find(|it| !names.insert(bpvm_model::fold_case(it.name()).to_string())) {
            Some(twice) => Err(LoadError::Refused(format!(
                "two mods are called `{}`: rename one folder",
                twice.name()
            ))),
            None => Ok(mods),
        }
    }

    /// A mod's folder may lie inside the game's.
    pub fn without_mods(&self, mut sources: Vec<Source>) -> Vec<Source> {
        for folder in self.extras.mods.iter().map(|folder| identity(folder)) {
            sources.retain(|source| !identity(Path::new(source.name())).starts_with(&folder));
        }
        sources
    }

    /// Where a config file would be: in each folder, and beside each file.
    fn usual_config(&self) -> Vec<PathBuf> {
        let mut seen: HashSet<_> = self.extras.config.iter().map(|path| identity(path)).collect();
        let beside = |path: &PathBuf| {
            if path.is_dir() { path.join(CONFIG) } else { path.with_file_name(CONFIG) }
        };
        self.paths.iter().map(beside).filter(|path| seen.insert(identity(path))).collect()
    }

    pub fn watch(&self, session: &Session) -> Result<Watcher, LoadError> {
        let watcher = self
            .read_mods(session)?
            .iter()
            .fold(Watcher::new(self.without_declarations())?, Watcher::with_mod);
        Ok(self
            .usual_config()
            .iter()
            .chain(&self.extras.config)
            .fold(watcher, Watcher::with_config))
    }

    /// The paths, but for the `.bpi` files and the folders that have only those.
    fn without_declarations(&self) -> Vec<&Path> {
        let holds = |path, ending| files_in(path, ending, usize::MAX).any(|it| it.is_ok());
        let paths = self.paths.iter().map(AsRef::as_ref);
        paths.filter(|path| holds(path, SCRIPT) || !holds(path, DECLARATIONS)).collect()
    }
}

/// Whether the mistakes are in a config file, although neither the scripts nor the game's natives have a property that one could set.
fn is_foreign_config(vm: &Vm, files: &Edit, mistakes: &[bpvm::Diagnostic]) -> bool {
    let registry = definitions(vm);
    let mut fields = registry
        .class_ids()
        .flat_map(|class| registry[class].properties())
        .map(|id| &registry[id].field);
    mistakes.iter().all(|it| it.location().file().ends_with(CONFIG))
        && files.mods.is_empty()
        && !files.scripts.iter().flatten().any(|source| source.text().contains("@Config"))
        && !fields.any(|field| {
            field.flags.contains(bpvm::PropertyFlags::CONFIG) && !field.info.is_library()
        })
}
