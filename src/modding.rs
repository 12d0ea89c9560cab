//! Loading, reloading and unloading a mod while the game runs.
//!
//! Loading only adds to the program, so it keeps the machine code. The other two take something away, and are reloads.

use bpvm_compiler::compile;
use bpvm_model::bytecode::Program;
use bpvm_model::name::same_name;

use crate::contents::Edit;
use crate::mods::compile_mods;
use crate::{
    Contexts, Diagnostic, LeftOut, Lending, LoadError, LoadedMods, Mod, ModState, Reloaded,
    Severity, Vm,
};

impl Vm {
    /// Adds a mod, and gives the warnings. If it does not compile it is left out, and the game goes on. It may only
    /// lack another mod, so it is tried again as each is loaded.
    pub fn load_mod(&mut self, new: Mod) -> Result<Vec<Diagnostic>, LoadError> {
        let LoadedMods { warnings, mut left_out } = self.load_mods([new]);
        left_out.pop().map_or(Ok(warnings), |it| Err(it.error))
    }

    /// Adds all of these mods that compile, and says which do not.
    pub fn load_mods(&mut self, mods: impl IntoIterator<Item = Mod>) -> LoadedMods {
        let mut names: Vec<String> = Vec::new();
        let mut twice = Vec::new();
        for new in mods {
            let name = new.name.to_string();
            if names.iter().any(|it| same_name(it, &name))
                || self.mod_state(&name).is_some_and(|it| it != ModState::LeftOut)
            {
                let error = LoadError::Refused(format!("there is a mod called `{name}` already"));
                twice.push(LeftOut { name, error });
            } else {
                self.contents.put_mod(new);
                names.push(name);
            }
        }
        let mut report = self.load_waiting_mods(None).unwrap_or_else(|_| {
            // One of them takes the heap past its limit, which need not keep the others out.
            let mut report = LoadedMods::default();
            for name in &names {
                let alone = self.load_waiting_mods(Some(name));
                let alone = alone.unwrap_or_else(|error| {
                    self.contents.mods.retain(|it| *it.name != **name);
                    LoadedMods {
                        warnings: Vec::new(),
                        left_out: vec![LeftOut { name: name.clone(), error }],
                    }
                });
                report.warnings.extend(alone.warnings);
                report.left_out.extend(alone.left_out);
            }
            report
        });
        report.left_out.retain(|it| names.contains(&it.name));
        report.left_out.extend(twice);
        report
    }

    fn load_waiting_mods(&mut self, only: Option<&str>) -> Result<LoadedMods, LoadError> {
        let mut program = Program { registry: self.engine.registry().clone(), bodies: Vec::new() };
        let count = program.registry.mods.len();
        let is_waiting = |it: &&Mod| {
            !program.registry.mods.contains_key(&it.name)
                && only.is_none_or(|name| *it.name == *name)
        };
        let waiting: Vec<_> = self.contents.mods.iter().filter(is_waiting).collect();
        let mut report = compile_mods(&mut program, &waiting, &mut compile);
        if program.registry.mods.len() > count {
            let known =
                self.contents.configure(&mut self.engine.registry().clone(), Severity::Warning);
            let mistakes = self.contents.configure(&mut program.registry, Severity::Warning);
            report.warnings.extend(
                mistakes
                    .into_iter()
                    .filter(|it| known.iter().all(|old| old.location() != it.location())),
            );
            self.engine.install(program).map_err(LoadError::Link)?;
            self.contents.describe_to(&mut self.engine);
        }
        Ok(report)
    }

    /// Puts a new version in place of the mod with its name, by the rules of [`reload`](Self::reload), and lets it run again if it was stopped.
    /// Only its own objects get `PostReload`. After an error the old version runs on.
    pub fn reload_mod(&mut self, new: Mod) -> Result<Reloaded, LoadError> {
        self.lending(&mut Contexts::new()).reload_mod(new)
    }

    /// Removes a mod, and destroys the objects of its classes. The mods that use it are left out until it is loaded again.
    pub fn unload_mod(&mut self, name: &str) -> Result<Reloaded, LoadError> {
        self.lending(&mut Contexts::new()).unload_mod(name)
    }

    /// The names of the mods, in the order in which they were given, with those that are left out.
    pub fn mod_names(&self) -> impl Iterator<Item = &str> {
        self.contents.mods.iter().map(Mod::name)
    }

    /// How a mod is doing; `None` if there is no such mod.
    pub fn mod_state(&self, name: &str) -> Option<ModState> {
        let name = &self.contents.find_mod(name)?.name;
        Some(match self.engine.registry().mods.contains_key(name) {
            false => ModState::LeftOut,
            true if self.engine.is_mod_stopped(name) => ModState::Stopped,
            true => ModState::Running,
        })
    }
}

impl Lending<'_, '_> {
    /// See [`Vm::reload_mod`].
    pub fn reload_mod(&mut self, new: Mod) -> Result<Reloaded, LoadError> {
        let name = new.name.clone();
        let mut reloaded = self.apply(&Edit { mods: vec![new], ..Edit::default() })?;
        match reloaded.left_out.iter().position(|it| *it.name == *name) {
            Some(position) => Err(reloaded.left_out.swap_remove(position).error),
            None => Ok(reloaded),
        }
    }

    /// See [`Vm::unload_mod`].
    pub fn unload_mod(&mut self, name: &str) -> Result<Reloaded, LoadError> {
        let found = self
            .vm
            .contents
            .find_mod(name)
            .ok_or_else(|| LoadError::Refused(format!("there is no mod called `{name}`")))?;
        self.apply(&Edit { unloaded: Some(found.name.to_string()), ..Edit::default() })
    }
}
