//! Replacing the program under a running world.
//!
//! New scripts, a mod that goes, a changed config file and a snapshot of older scripts all take this one way, so they follow the same rules.

use std::path::Path;

use bpvm_compiler::compile;
use bpvm_model::bytecode::Program;
use bpvm_vm::{Losses, Migration};

use crate::contents::{Contents, Edit, are_same};
use crate::files::read_scripts;
use crate::{
    Contexts, Diagnostic, Gameplay, LeftOut, Lending, LoadError, LoadedMods, Mismatch, Result,
    Severity, Snapshot, Source, Vm,
};

/// What a reload has to say. Prints as all of that, and then the word "reloaded".
#[derive(Debug)]
#[non_exhaustive]
pub struct Reloaded {
    /// The compiler's warnings.
    pub warnings: Vec<Diagnostic>,
    /// What in the world did not fit the new scripts.
    pub mismatches: Vec<Mismatch>,
    /// The mods that do not compile with them.
    pub left_out: Vec<LeftOut>,
}

impl std::fmt::Display for Reloaded {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for warning in &self.warnings {
            writeln!(formatter, "{warning}\n")?;
        }
        for left_out in &self.left_out {
            writeln!(formatter, "{left_out}")?;
        }
        for mismatch in &self.mismatches {
            writeln!(formatter, "warning: {mismatch}")?;
        }
        formatter.write_str("reloaded")
    }
}

impl Vm {
    /// Reloads from a file or a folder. See [`reload`](Self::reload).
    pub fn reload_path(&mut self, path: impl AsRef<Path>) -> Result<Reloaded, LoadError> {
        self.reload_paths([path])
    }

    /// Reloads from files and folders. See [`reload`](Self::reload).
    pub fn reload_paths(
        &mut self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Reloaded, LoadError> {
        self.reload(&read_scripts(paths)?)
    }

    /// Reloads from one script. See [`reload`](Self::reload).
    pub fn reload_source(&mut self, name: &str, text: &str) -> Result<Reloaded, LoadError> {
        self.reload(&[Source::new(name, text)])
    }

    /// Puts these sources in place of all the scripts that have been loaded, and moves the objects
    /// and the waiting code over to them. After an error the old scripts run on.
    pub fn reload(&mut self, sources: &[Source]) -> Result<Reloaded, LoadError> {
        self.lending(&mut Contexts::new()).reload(sources)
    }

    /// [`reload`](Self::reload), lending a context as [`with_context`](crate::Runtime::with_context)
    /// does. A reload may run `EndPlay`, `defer` blocks, `on_cancel`, and new components' events.
    /// [`read_scripts`] gives the sources in files, and [`lending`](Self::lending) takes several contexts.
    pub fn reload_with_context<C: 'static>(
        &mut self,
        context: &mut C,
        sources: &[Source],
    ) -> Result<Reloaded, LoadError> {
        self.lending(&mut Contexts::new().with_mut(context)).reload(sources)
    }

    /// Gives `@Config` properties their defaults from TOML files, later ones over earlier ones, in place of the files given before. It is a reload, so
    /// objects that are at the old default get the new one. After an error nothing has changed. It needs the feature `config`.
    #[cfg(feature = "config")]
    pub fn load_config(&mut self, files: &[Source]) -> Result<Reloaded, LoadError> {
        self.lending(&mut Contexts::new()).load_config(files)
    }

    /// [`load_config`](Self::load_config), from paths.
    #[cfg(feature = "config")]
    pub fn load_config_paths(
        &mut self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Reloaded, LoadError> {
        self.load_config(&crate::files::read_files(paths)?)
    }
}

impl Lending<'_, '_> {
    /// See [`Vm::reload`].
    pub fn reload(&mut self, sources: &[Source]) -> Result<Reloaded, LoadError> {
        self.apply(&Edit { scripts: Some(sources.to_vec()), ..Edit::default() })
    }

    /// See [`Vm::load_config`].
    #[cfg(feature = "config")]
    pub fn load_config(&mut self, files: &[Source]) -> Result<Reloaded, LoadError> {
        self.apply(&Edit { config: Some(files.to_vec()), ..Edit::default() })
    }

    /// See [`Vm::migrate_state`].
    pub fn migrate_state(&mut self, path: impl AsRef<Path>) -> Result<Reloaded> {
        self.vm.with_state_in(path.as_ref(), |vm, snapshot| {
            vm.lending(self.contexts).migrate(snapshot)
        })
    }

    /// See [`Vm::migrate`].
    pub fn migrate(&mut self, snapshot: &Snapshot) -> Result<Reloaded> {
        if self.vm.restore(snapshot).is_ok() {
            return Ok(Reloaded {
                warnings: Vec::new(),
                mismatches: Vec::new(),
                left_out: Vec::new(),
            });
        }
        let contents = self.vm.contents.clone();
        let (program, _) = contents.compile(
            &self.vm.engine.registry_for_reload(),
            Severity::Warning,
            &mut compile,
        )?;
        bpvm_stdlib::gameplay::before_restore(self.vm)?;
        let before = self.vm.snapshot();
        let Losses { mut mismatches, orphans, cancelled } =
            self.vm.engine.restore_loosely(snapshot, self.contexts)?;
        let has_lost_main = self
            .vm
            .main_task()
            .is_ok_and(|main| main.is_some_and(|main| cancelled.contains(&main)));
        let was_running = self.vm.has_quit().ok().map(|has_quit| has_lost_main || !has_quit);
        match self.replace_program(contents, program, was_running, &orphans) {
            Ok(more) => mismatches.extend(more),
            Err(error) => {
                before.map_or(Ok(()), |before| self.vm.restore(&before))?;
                return Err(error.into());
            }
        }
        self.announce(None);
        Ok(Reloaded { warnings: Vec::new(), mismatches, left_out: Vec::new() })
    }

    #[doc(hidden)]
    pub fn apply(&mut self, edit: &Edit) -> Result<Reloaded, LoadError> {
        let engine = &self.vm.engine;
        let old = &self.vm.contents;
        let contents = old.edited(edit, engine.registry().load_count);
        // An edit of the scripts is not refused for a config file that has yet to follow.
        let severity = if edit.config.is_some() { Severity::Error } else { Severity::Warning };
        let (program, LoadedMods { warnings, mut left_out }) =
            contents.compile(&engine.registry_for_reload(), severity, &mut compile)?;
        // A mod that runs is not given up for a version that does not compile.
        let is_broken_by_edit = |it: &LeftOut| {
            edit.mods.iter().any(|new| {
                *new.name == it.name
                    && old.find_mod(&it.name).is_some_and(|old| {
                        engine.registry().mods.contains_key(&old.name)
                            && (edit.scripts.is_none() || !are_same(&old.sources, &new.sources))
                    })
            })
        };
        if let Some(position) = left_out.iter().position(is_broken_by_edit) {
            return Err(left_out.swap_remove(position).error);
        }
        // Without the gameplay framework, this is an error.
        let was_running = self.vm.has_quit().ok().map(|has_quit| !has_quit);
        let mismatches = self.replace_program(contents, program, was_running, &[])?;
        for name in edit.mods.iter().map(|it| &*it.name).chain(edit.unloaded.as_deref()) {
            self.vm.engine.restart_mod(name);
        }
        if edit.scripts.is_some() || edit.config.is_some() {
            self.announce(None);
        } else {
            self.announce(Some(&Vec::from_iter(edit.mods.iter().map(|it| &*it.name))));
        }
        Ok(Reloaded { warnings, mismatches, left_out })
    }

    /// `was_running` is `None` without the gameplay framework. `orphans` are destroyed once the new scripts are in place.
    fn replace_program(
        &mut self,
        contents: Contents,
        program: Program,
        was_running: Option<bool>,
        orphans: &[crate::Obj],
    ) -> Result<Vec<Mismatch>, LoadError> {
        let Self { vm: Vm { engine, contents: current, .. }, contexts } = self;
        let Migration { mismatches, components } =
            engine.reload(program, contexts).map_err(LoadError::Link)?;
        contents.describe_to(engine);
        *current = contents;

        // The new scripts are in place, so even a limit fault in them can only be reported.
        for orphan in orphans {
            let outcome = engine.with_contexts(contexts, |it| {
                if it.is_valid(*orphan) { it.destroy(*orphan) } else { Ok(()) }
            });
            engine.report_any(outcome);
        }
        for component in &components {
            let outcome = engine.construct_component(*component, contexts);
            engine.report_any(outcome);
        }
        if let Some(was_running) = was_running {
            let outcome = engine.with_contexts(contexts, |it| {
                it.as_one_call(|it| {
                    bpvm_stdlib::gameplay::after_reload(it, was_running, &components)
                })
            });
            engine.report_any(outcome);
        }
        Ok(mismatches)
    }

    /// Raises `PostReload` everywhere, or in some mods.
    fn announce(&mut self, only_mods: Option<&[&str]>) {
        let engine = &mut self.vm.engine;
        engine.announce_reload(only_mods, self.contexts);
        let outcome = engine.with_contexts(self.contexts, |it| it.resume_postponed());
        engine.report_any(outcome);
    }
}
