//! The open files, and what has been read and checked. Whatever comes from the disk is compared
//! with it again on each use, so no editor has to report changes there.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use bpvm::__tooling::{DECLARATIONS, has_ending, read_text};
use bpvm_compiler::analysis::{Analysis, Place};
use bpvm_model::registry::Registry;
use lsp_types::TextDocumentContentChangeEvent;

use super::document::{Document, Units};
use super::mods::Mods;
use super::programs::{self, Editor};
use super::uri;

/// Gives the natives for a program that has these declaration files.
pub type Host<'a> = &'a dyn Fn(&[PathBuf]) -> bpvm::Result<Registry>;

/// A file's time and length; `None` if it is not there.
type Stamp = Option<(SystemTime, u64)>;

fn stamp(path: &Path) -> Stamp {
    path.metadata().and_then(|it| Ok((it.modified()?, it.len()))).ok()
}

struct Natives {
    stamps: Vec<Stamp>,
    registry: Registry,
}

/// Declaration files as the editor has them. The natives are those of the saved ones, so that half a line does not hide them all.
pub struct Declarations {
    pub documents: Vec<Rc<Document>>,
    pub problems: Vec<(Place, bpvm::Diagnostic)>,
}

fn are_same(left: &[Rc<Document>], right: &[Rc<Document>]) -> bool {
    left.iter().map(Rc::as_ptr).eq(right.iter().map(Rc::as_ptr))
}

pub struct Program {
    /// Its folder, or its only file.
    pub root: PathBuf,
    /// The folders of its mods.
    pub mods: Vec<PathBuf>,
    /// In the order of the analysis's scripts.
    pub documents: Vec<Rc<Document>>,
    pub declarations: Vec<PathBuf>,
    pub analysis: Analysis,
    natives: Rc<Natives>,
}

impl Program {
    pub fn position(&self, document: &Rc<Document>) -> Option<usize> {
        self.documents.iter().position(|other| Rc::ptr_eq(other, document))
    }
}

pub struct Workspace<'a> {
    host: Host<'a>,
    pub units: Units,
    pub folders: Vec<PathBuf>,
    mods: Mods,
    /// What the user has yet to be told.
    pub complaints: Vec<String>,
    open: BTreeMap<PathBuf, Rc<Document>>,
    /// The files for which a message from the editor was lost, so that its text may be another.
    doubtful: HashSet<PathBuf>,
    saved: HashMap<PathBuf, (Stamp, Rc<Document>)>,
    natives: HashMap<Vec<PathBuf>, Rc<Natives>>,
    declarations: HashMap<Vec<PathBuf>, Rc<Declarations>>,
    programs: HashMap<PathBuf, Rc<Program>>,
}

impl<'a> Workspace<'a> {
    pub fn new(host: Host<'a>, units: Units, folders: Vec<PathBuf>, mods: Mods) -> Self {
        Self {
            host,
            mods,
            units,
            folders,
            complaints: Default::default(),
            open: Default::default(),
            doubtful: Default::default(),
            saved: Default::default(),
            natives: Default::default(),
            declarations: Default::default(),
            programs: Default::default(),
        }
    }

    pub fn configure(&mut self, settings: &serde_json::Value) {
        self.mods.configure(settings, self.folders.first());
        self.programs.clear();
    }

    pub fn open(&mut self, uri: &str, version: i32, text: &str) {
        let document = Document::new(uri.to_owned(), Some(version), text, self.units);
        self.open.insert(uri::to_path(uri), Rc::new(document));
        self.doubtful.remove(&uri::to_path(uri));
    }

    pub fn change(&mut self, uri: &str, version: i32, changes: &[TextDocumentContentChangeEvent]) {
        for change in changes {
            match self.open.get_mut(&uri::to_path(uri)) {
                _ if change.range.is_none() => self.open(uri, version, &change.text),
                Some(document) => {
                    *document = Rc::new(document.changed(version, change, self.units));
                }
                None => self.distrust(uri),
            }
        }
    }

    pub fn distrust(&mut self, uri: &str) {
        self.doubtful.insert(uri::to_path(uri));
    }

    pub fn distrust_all(&mut self) {
        self.doubtful.extend(self.open.keys().cloned());
    }

    /// An edit that was made for another text than the editor's would destroy the user's work.
    pub fn check_editable(&self, document: &Document) -> Result<(), String> {
        let path = uri::to_path(&document.uri);
        if !self.doubtful.contains(&path) {
            return Ok(());
        }
        Err(format!("an edit of {} could not be read: close it and open it again", path.display()))
    }

    pub fn close(&mut self, uri: &str) {
        self.open.remove(&uri::to_path(uri));
        self.doubtful.remove(&uri::to_path(uri));
        self.saved.clear();
    }

    /// The editor's text if the file is open, and otherwise the disk's.
    pub fn document(&mut self, path: &Path) -> Rc<Document> {
        if let Some(open) = self.open.get(path) {
            return open.clone();
        }
        let stamp = stamp(path);
        if let Some((_, document)) = self.saved.get(path).filter(|saved| saved.0 == stamp) {
            return document.clone();
        }
        let read = if path.is_file() {
            File::open(path).and_then(read_text)
        } else {
            Err(std::io::ErrorKind::NotFound.into())
        };
        // Editors do not count the mark as a column.
        let text = read.as_ref().map_or("", |(text, _)| text.trim_start_matches('\u{FEFF}'));
        let mut document = Document::new(uri::from_path(path), None, text, self.units);
        document.failure = read.err().map(|cause| format!("cannot read this file: {cause}"));
        let document = Rc::new(document);
        self.saved.insert(path.to_owned(), (stamp, document.clone()));
        document
    }

    /// The program that a script is in. Declaration files are in none.
    pub fn program(&mut self, path: &Path) -> Option<Rc<Program>> {
        if has_ending(path, DECLARATIONS) {
            return None;
        }
        let programs::Members { root, scripts, declarations } =
            programs::members(path, &self.mods.clone(), self);
        let natives = self.natives(&declarations);
        let documents: Vec<_> = scripts.iter().map(|script| self.document(script)).collect();
        let known = self.programs.get(&root).filter(|known| Rc::ptr_eq(&known.natives, &natives));
        if let Some(known) = known.filter(|known| are_same(&known.documents, &documents)) {
            return Some(known.clone());
        }
        let mods = self
            .mods
            .folders()
            .filter(|folder| scripts.iter().any(|it| it.starts_with(folder)))
            .map(Path::to_owned)
            .collect();
        let scripts = documents
            .iter()
            .zip(&scripts)
            .map(|(document, path)| document.script.in_mod(self.mods.name_for(path)));
        let analysis = match known {
            Some(known) => known.analysis.edited(scripts.collect()),
            None => {
                let mut registry = natives.registry.clone();
                self.mods.add_to(&mut registry);
                Analysis::new(&registry, scripts.collect())
            }
        };
        let program = Rc::new(Program {
            root: root.clone(),
            mods,
            documents,
            declarations,
            analysis,
            natives,
        });
        self.programs.insert(root, program.clone());
        Some(program)
    }

    /// The programs that have an open file. The others are forgotten.
    pub fn open_programs(&mut self) -> Vec<Rc<Program>> {
        let mut found: Vec<Rc<Program>> = Vec::new();
        for (path, document) in self.open.clone() {
            if found.iter().all(|program| program.position(&document).is_none()) {
                found.extend(self.program(&path));
            }
        }
        self.programs.retain(|_, program| found.iter().any(|other| Rc::ptr_eq(other, program)));
        found
    }

    /// Those of some programs, and those that are open.
    pub fn open_declarations(&mut self, programs: &[Rc<Program>]) -> Vec<Rc<Declarations>> {
        let mut sets: Vec<_> = programs
            .iter()
            .map(|program| program.declarations.clone())
            .filter(|it| !it.is_empty())
            .collect();
        for path in self.open_files().into_iter().filter(|path| has_ending(path, DECLARATIONS)) {
            if sets.iter().all(|set| !set.contains(&path)) {
                let mut set = programs::members(&path, &self.mods.clone(), self).declarations;
                if !set.contains(&path) {
                    set.push(path);
                }
                sets.push(set);
            }
        }
        self.declarations.retain(|paths, _| sets.contains(paths));
        sets.iter().map(|paths| self.declarations(paths)).collect()
    }

    fn declarations(&mut self, paths: &[PathBuf]) -> Rc<Declarations> {
        let documents: Vec<_> = paths.iter().map(|path| self.document(path)).collect();
        if let Some(known) =
            self.declarations.get(paths).filter(|known| are_same(&known.documents, &documents))
        {
            return known.clone();
        }
        let scripts = documents.iter().map(|document| document.script.clone()).collect();
        let problems = Analysis::problems_of_declarations(&self.natives(&[]).registry, scripts);
        let declarations = Rc::new(Declarations { documents, problems });
        self.declarations.insert(paths.to_vec(), declarations.clone());
        declarations
    }

    /// If the declarations are broken, the library is still known.
    fn natives(&mut self, declarations: &[PathBuf]) -> Rc<Natives> {
        let stamps: Vec<_> = declarations.iter().map(|path| stamp(path)).collect();
        if let Some(known) = self.natives.get(declarations).filter(|it| it.stamps == stamps) {
            return known.clone();
        }
        let registry = (self.host)(declarations).or_else(|error| {
            // A mistake is shown where it is.
            if declarations.is_empty()
                || self
                    .declarations(declarations)
                    .problems
                    .iter()
                    .all(|(_, it)| it.severity() != bpvm::Severity::Error)
            {
                self.complaints.push(format!("cannot load the game's natives: {error}"));
            }
            (self.host)(&[])
        });
        let registry = registry.unwrap_or_else(|_| bpvm_vm::Engine::default().registry().clone());
        let natives = Rc::new(Natives { stamps, registry });
        self.natives.insert(declarations.to_vec(), natives.clone());
        natives
    }
}

impl Editor for Workspace<'_> {
    fn is_workspace(&self, folder: &Path) -> bool {
        self.folders.iter().any(|other| other == folder)
    }

    fn open_files(&self) -> Vec<PathBuf> {
        self.open.keys().cloned().collect()
    }

    fn declares_main(&mut self, script: &Path) -> bool {
        self.document(script).declares_main
    }
}
