//! Mods: folders of scripts that come and go while the game runs.
//!
//! They are compiled after the game and apart from it, so no mistake in one can keep the game from loading. They are compiled with each other, so they may use each other in any order.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bpvm_compiler::Compilation;
use bpvm_model::bytecode::Program;
use bpvm_model::name::same_name;
use bpvm_model::registry::{ModRules, Registry};
use heck::ToUpperCamelCase;

use crate::files::{identity, read_scripts};
use crate::{Diagnostic, LoadError, Permissions, Severity, Source};

/// A mod's save slots begin with its name, and a slot's name is short.
const LONGEST_NAME_BYTES: usize = 32;

/// A mod's scripts, and the terms on which it runs. [`Vm::load_mod`](crate::Vm::load_mod) takes it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Mod {
    pub(crate) name: Arc<str>,
    pub(crate) sources: Vec<Source>,
    pub(crate) rules: ModRules,
    #[cfg_attr(
        not(feature = "watch"),
        expect(dead_code, reason = "only a watcher reads it again")
    )]
    pub(crate) folder: Option<PathBuf>,
    /// Why its folder could not be read.
    pub(crate) trouble: Option<String>,
}

impl Mod {
    /// A mod with these scripts. They are one module, which is named in `UpperCamelCase`: `more-towers` is `MoreTowers`.
    pub fn new(name: &str, sources: &[Source]) -> Self {
        let is_kept = name.starts_with(char::is_uppercase) && is_identifier(name);
        let name: Arc<str> = if is_kept { name.into() } else { name.to_upper_camel_case().into() };
        let sources = sources.iter().map(|source| source.as_part_of_mod(&name)).collect();
        Self { name, sources, rules: ModRules::default(), folder: None, trouble: None }
    }

    /// Reads the `.bp` files in a folder and the folders inside it. The mod is named after the folder.
    pub fn from_folder(folder: impl AsRef<Path>) -> Result<Self, LoadError> {
        let folder = folder.as_ref();
        if folder.is_file() {
            return Err(LoadError::Read {
                path: folder.to_owned(),
                cause: std::io::ErrorKind::NotADirectory.into(),
            });
        }
        Ok(Self {
            folder: Some(folder.to_owned()),
            ..Self::new(&folder_name(folder), &read_scripts([folder])?)
        })
    }

    /// Stands for a folder that cannot be read, and is left out for that reason.
    #[doc(hidden)]
    pub fn unreadable(folder: &Path, error: &LoadError) -> Self {
        Self {
            folder: Some(folder.to_owned()),
            trouble: Some(error.to_string()),
            ..Self::new(&folder_name(folder), &[])
        }
    }

    /// Says which natives it may use. The default is all of them.
    pub fn permissions(mut self, permissions: Permissions) -> Self {
        self.rules.permissions = permissions;
        self
    }

    /// Says how many steps it may take in each frame, or other call from the host. The default is a tenth of [`Limits::steps`](crate::Limits::steps).
    pub fn steps(mut self, steps: u64) -> Self {
        self.rules.steps = Some(steps);
        self
    }

    /// The name of its module.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Why it cannot have its name beside these definitions.
    fn check_name(&self, registry: &Registry) -> Result<(), LoadError> {
        if let Some(trouble) = &self.trouble {
            return Err(LoadError::Refused(trouble.clone()));
        }
        let name = &*self.name;
        let problem = if !is_identifier(name) || name.len() > LONGEST_NAME_BYTES {
            format!("a mod's name begins with a letter, and has at most {LONGEST_NAME_BYTES} bytes")
        } else if registry.modules.iter().any(|module| same_name(module, name)) {
            "there is a module with that name".to_owned()
        } else if registry.globals_named(name).next().is_some() {
            "the game or the library declares something with that name".to_owned()
        } else {
            return Ok(());
        };
        Err(LoadError::Refused(format!(
            "a mod cannot be called `{name}`: {problem}; rename its folder"
        )))
    }
}

/// The last part of a path, also of `.` or `..`.
pub fn folder_name(folder: &Path) -> String {
    let resolved = identity(folder);
    folder.file_name().or(resolved.file_name()).unwrap_or_default().to_string_lossy().into_owned()
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(char::is_alphabetic)
        && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

/// How a mod is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModState {
    /// It is loaded, and runs.
    Running,
    /// It has used up its steps or the call depth. Its objects are there, but its code runs no more until it is reloaded.
    Stopped,
    /// It does not compile. It is tried again whenever a mod is loaded or anything is reloaded.
    LeftOut,
}

/// A mod that does not compile. Prints with its mistakes.
#[derive(Debug)]
#[non_exhaustive]
pub struct LeftOut {
    /// The mod's name.
    pub name: String,
    /// What is wrong with it.
    pub error: LoadError,
}

impl fmt::Display for LeftOut {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.error {
            LoadError::Compile(_) => {
                write!(formatter, "{}\n\nwarning: the mod `{}` is left out", self.error, self.name)
            }
            error => write!(formatter, "warning: the mod `{}` is left out: {error}", self.name),
        }
    }
}

/// What loading several mods has to say.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct LoadedMods {
    /// The compiler's warnings about those that were loaded.
    pub warnings: Vec<Diagnostic>,
    /// Those that were not.
    pub left_out: Vec<LeftOut>,
}

/// Compiles sources on top of a registry.
pub(crate) type Compiler<'a> = &'a mut dyn FnMut(&Registry, &[Source]) -> Compilation;

/// Adds to a program all of the mods that compile.
pub(crate) fn compile_mods(
    program: &mut Program,
    mods: &[&Mod],
    compile: Compiler<'_>,
) -> LoadedMods {
    let mut report = LoadedMods::default();
    let mut candidates = Vec::new();
    for &candidate in mods {
        match candidate.check_name(&program.registry) {
            Ok(()) => candidates.push(candidate),
            Err(error) => report.left_out.push(LeftOut { name: candidate.name.to_string(), error }),
        }
    }
    let mut suspects = Vec::new();
    while !candidates.is_empty() {
        let Err(diagnostics) = add_together(program, &candidates, compile, &mut report) else {
            break;
        };
        let own = |it: &Mod| {
            let all = diagnostics
                .iter()
                .filter(|diagnostic| diagnostic.location().mod_name() == Some(&it.name));
            all.cloned().collect::<Vec<_>>()
        };
        let has_error =
            |it: &Mod| own(it).iter().any(|diagnostic| diagnostic.severity() == Severity::Error);
        // An error that is in no mod's file, as when one is too large, may be anyone's.
        let is_anyones = !candidates.iter().any(|it| has_error(it));
        let failed = candidates.extract_if(.., |it| is_anyones || has_error(it));
        suspects.extend(failed.map(|it| (it, own(it))));
    }
    // A mod may only have seemed wrong beside another that was.
    let is_alone = mods.len() == 1;
    for (suspect, diagnostics) in suspects {
        let outcome = match is_alone && !diagnostics.is_empty() {
            true => Err(Vec::new()),
            false => add_together(program, &[suspect], compile, &mut report),
        };
        if let Err(again) = outcome {
            let error =
                LoadError::Compile(if diagnostics.is_empty() { again } else { diagnostics });
            report.left_out.push(LeftOut { name: suspect.name.to_string(), error });
        }
    }
    report
}

/// All of them, or none.
fn add_together(
    program: &mut Program,
    mods: &[&Mod],
    compile: Compiler<'_>,
    report: &mut LoadedMods,
) -> Result<(), Vec<Diagnostic>> {
    let mut registry = program.registry.clone();
    registry.mods.extend(mods.iter().map(|it| (it.name.clone(), it.rules.clone())));
    let sources: Vec<_> = mods.iter().flat_map(|it| it.sources.clone()).collect();
    let Compilation { program: added, diagnostics } = compile(&registry, &sources);
    let Some(Program { registry, bodies }) = added else { return Err(diagnostics) };
    program.registry = registry;
    program.bodies.extend(bodies);
    report.warnings.extend(diagnostics);
    Ok(())
}
