//! The folders that the editor says are mods, and the game that they belong to.
//!
//! Nothing in a mod's folder says that it is one, or where its game is. So both are settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bpvm::__tooling::{folder_name, mod_rules};
use bpvm::Mod;
use bpvm_model::registry::Registry;
use serde_json::Value;

#[derive(Clone)]
pub struct Mods {
    /// From the command line.
    given: Vec<PathBuf>,
    prepare: fn(Mod) -> Mod,
    all: Vec<(PathBuf, Mod)>,
    /// The folder with the game's scripts.
    pub game: Option<PathBuf>,
}

impl Mods {
    pub fn new(given: &[PathBuf], prepare: fn(Mod) -> Mod) -> Self {
        let given = given.iter().filter_map(|folder| std::path::absolute(folder).ok()).collect();
        Self { given, prepare, all: Vec::new(), game: None }
    }

    /// Takes the settings `mods` and `game`, whose paths start from the workspace.
    pub fn configure(&mut self, settings: &Value, workspace: Option<&PathBuf>) {
        let resolve = |path: &Value| {
            let path = workspace.map_or(Path::new(""), |it| it).join(path.as_str()?);
            // The editor's paths have no `..` in them.
            url::Url::parse(url::Url::from_file_path(path).ok()?.as_str()).ok()?.to_file_path().ok()
        };
        let listed = settings["mods"].as_array().into_iter().flatten().filter_map(resolve);
        let named = |folder: PathBuf| {
            let described = (self.prepare)(Mod::new(&folder_name(&folder), &[]));
            (folder, described)
        };
        self.all = self.given.iter().cloned().chain(listed).map(named).collect();
        self.game = resolve(&settings["game"]).or(workspace.cloned());
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.all.iter().map(|(folder, _)| &**folder)
    }

    /// The mod that a file is in.
    pub fn name_for(&self, file: &Path) -> Option<Arc<str>> {
        self.all.iter().find(|(folder, _)| file.starts_with(folder)).map(|(_, it)| it.name().into())
    }

    pub fn add_to(&self, registry: &mut Registry) {
        registry.mods.extend(self.all.iter().map(|(_, it)| (it.name().into(), mod_rules(it))));
    }
}
