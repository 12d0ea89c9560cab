//! All that a VM's program is made of: the game's scripts, the mods and the config files.
//!
//! A reload replaces the whole program, whichever part has changed. So the VM keeps the text of each.

use bpvm_model::bytecode::Program;
use bpvm_model::name::same_name;
use bpvm_model::registry::Registry;
use bpvm_vm::Engine;

use crate::loads::Loads;
use crate::mods::{Compiler, LoadedMods, Mod, compile_mods};
use crate::{Diagnostic, LoadError, Severity, Source};

#[derive(Clone, Default)]
pub(crate) struct Contents {
    pub loads: Loads,
    /// Those that are left out too.
    pub mods: Vec<Mod>,
    pub config: Vec<Source>,
}

/// What is to change in a reload. It is not stable.
#[derive(Clone, Default)]
pub struct Edit {
    /// In place of all the game's scripts.
    pub scripts: Option<Vec<Source>>,
    /// Each in place of the one with its name, if there is one.
    pub mods: Vec<Mod>,
    /// The name of a mod to unload.
    pub unloaded: Option<String>,
    /// In place of all the config files.
    pub config: Option<Vec<Source>>,
}

pub(crate) fn are_same(left: &[Source], right: &[Source]) -> bool {
    left.iter().map(|it| (it.name(), it.text())).eq(right.iter().map(|it| (it.name(), it.text())))
}

impl Contents {
    /// By its name, or its folder's.
    pub fn find_mod(&self, name: &str) -> Option<&Mod> {
        let name = Mod::new(name, &[]).name;
        self.mods.iter().find(|it| same_name(&it.name, &name))
    }

    pub fn put_mod(&mut self, new: Mod) {
        match self.mods.iter_mut().find(|it| same_name(&it.name, &new.name)) {
            Some(old) => *old = new,
            None => self.mods.push(new),
        }
    }

    /// `next_load` is the number that a new load would get.
    pub fn edited(&self, edit: &Edit, next_load: u32) -> Self {
        let mut edited = self.clone();
        if let Some(scripts) = &edit.scripts {
            edited.loads = self.loads.after_reload(scripts, next_load);
        }
        for new in &edit.mods {
            edited.put_mod(new.clone());
        }
        edited
            .mods
            .retain(|it| edit.unloaded.as_ref().is_none_or(|name| !same_name(&it.name, name)));
        edited.config = edit.config.clone().unwrap_or(edited.config);
        edited
    }

    /// Compiles all of it on top of the natives. `severity` is that of mistakes in the config files.
    pub fn compile(
        &self,
        natives: &Registry,
        severity: Severity,
        compile: Compiler<'_>,
    ) -> Result<(Program, LoadedMods), LoadError> {
        let game = compile(natives, &self.loads.sources());
        let Some(mut program) = game.program else {
            return Err(LoadError::Compile(game.diagnostics));
        };
        let mut report = compile_mods(&mut program, &Vec::from_iter(&self.mods), compile);
        let mistakes = self.configure(&mut program.registry, severity);
        if mistakes.iter().any(|it| it.severity() == Severity::Error) {
            return Err(LoadError::Compile(mistakes));
        }
        report.warnings = [game.diagnostics, report.warnings, mistakes].concat();
        Ok((program, report))
    }

    /// Puts the config files' defaults into a registry, and gives the mistakes in them.
    pub fn configure(&self, registry: &mut Registry, severity: Severity) -> Vec<Diagnostic> {
        cfg_select! {
            feature = "config" => crate::config::configure(registry, &self.config, severity),
            _ => {
                _ = (registry, severity);
                Vec::new()
            }
        }
    }

    /// Tells an engine what it runs, so that it refuses a snapshot of anything else.
    pub fn describe_to(&self, engine: &mut Engine) {
        let loaded: Vec<_> =
            self.mods.iter().filter(|it| engine.registry().mods.contains_key(&it.name)).collect();
        let scripts = self.loads.sources().into_iter().map(|it| it.text().to_owned());
        let mods = loaded.iter().flat_map(|it| {
            it.sources.iter().map(|source| format!("{}\n{}", it.name, source.text()))
        });
        let config = self
            .config
            .iter()
            .enumerate()
            .map(|(position, file)| format!("{position}\n{}", file.text()));
        engine.set_source_texts(scripts.chain(mods).chain(config));
    }
}
