//! Which files are one program. The rule is in `docs/editors.md`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bpvm::__tooling::{DECLARATIONS, SCRIPT, has_ending, identity, is_file_with, is_hidden, walk};

use super::mods::Mods;

/// A folder with more than this in it is somebody's home, not a game's scripts.
const MOST_ENTRIES: usize = 10_000;

/// What the rule needs to know of the editor.
pub trait Editor {
    fn is_workspace(&self, folder: &Path) -> bool;
    /// They may not have been saved yet.
    fn open_files(&self) -> Vec<PathBuf>;
    fn declares_main(&mut self, script: &Path) -> bool;
}

pub struct Members {
    /// The program's folder, or its only file.
    pub root: PathBuf,
    pub scripts: Vec<PathBuf>,
    pub declarations: Vec<PathBuf>,
}

pub fn members(file: &Path, mods: &Mods, editor: &mut impl Editor) -> Members {
    let scripts_in = |folder: &Path| {
        let open = editor.open_files().into_iter().filter(|open| open.starts_with(folder));
        let mut scripts: Vec<_> =
            files_under(folder, usize::MAX).unwrap_or_default().into_iter().chain(open).collect();
        scripts.retain(|script| has_ending(script, SCRIPT));
        scripts
    };
    let mut of_mods: Vec<_> = mods.folders().flat_map(scripts_in).collect();
    of_mods.sort();
    of_mods.dedup();
    if of_mods.is_empty() {
        return members_of_game(file, mods, editor);
    }
    // The mods go with the program of the game's first file.
    let of_game = mods.game.as_deref().map(scripts_in).unwrap_or_default();
    let first = of_game
        .into_iter()
        .filter(|it| mods.name_for(it).is_none())
        .min_by_key(|it| (it.components().count(), it.clone()));
    let mut game = match first {
        Some(first) => members_of_game(&first, mods, editor),
        None => {
            let beside = mods.game.as_deref().and_then(|folder| files_under(folder, usize::MAX));
            let declarations =
                beside.into_iter().flatten().filter(|it| has_ending(it, DECLARATIONS)).collect();
            Members { root: PathBuf::new(), scripts: Vec::new(), declarations }
        }
    };
    game.scripts.extend(of_mods);
    if game.scripts.iter().any(|script| script == file) {
        game
    } else {
        members_of_game(file, mods, editor)
    }
}

fn members_of_game(file: &Path, mods: &Mods, editor: &mut impl Editor) -> Members {
    let (folders, mut declarations) = candidates(file, editor);
    for folder in folders.into_iter().rev().filter(|_| has_ending(file, SCRIPT)) {
        let Some(saved) = files_under(folder, usize::MAX) else { continue };
        let is_visible = |open: &PathBuf| {
            open.strip_prefix(folder).is_ok_and(|inside| !inside.iter().any(is_hidden))
        };
        let open = editor.open_files().into_iter().filter(is_visible);
        let open = open.filter(|open| has_ending(open, SCRIPT));
        // Of several paths to one file, one that the editor has open has the newest text.
        let asked = Some(file.to_owned()).filter(is_visible);
        let mut files: Vec<_> = asked.into_iter().chain(open).chain(saved).collect();
        let mut seen = HashSet::new();
        files.retain(|file| mods.name_for(file).is_none() && seen.insert(identity(file)));
        files.sort();
        let (scripts, others): (Vec<_>, _) =
            files.into_iter().partition(|it| has_ending(it, SCRIPT));
        let has_two_mains = scripts.iter().filter(|it| editor.declares_main(it)).nth(1).is_some();
        if !has_two_mains && scripts.iter().any(|script| script == file) {
            declarations.extend(others.into_iter().filter(|it| has_ending(it, DECLARATIONS)));
            declarations.sort();
            declarations.dedup();
            return Members { root: folder.to_owned(), scripts, declarations };
        }
    }
    Members { root: file.to_owned(), scripts: vec![file.to_owned()], declarations }
}

/// The scripts and declaration files that `bp run` would find; `None` in a folder that is too full.
fn files_under(folder: &Path, depth: usize) -> Option<Vec<PathBuf>> {
    let mut files =
        walk(folder, depth).take(MOST_ENTRIES + 1).collect::<Result<Vec<_>, _>>().ok()?;
    if files.len() > MOST_ENTRIES {
        return None;
    }
    files.retain(|file| is_file_with(file, SCRIPT) || is_file_with(file, DECLARATIONS));
    Some(files)
}

/// The folders that may be a file's program, innermost first, and the nearest declaration files.
fn candidates<'a>(file: &'a Path, editor: &impl Editor) -> (Vec<&'a Path>, Vec<PathBuf>) {
    let mut folders = Vec::new();
    let mut with_scripts = 0;
    for folder in file.ancestors().skip(1).filter(|_| file.is_absolute()) {
        let mut files = files_under(folder, 1).unwrap_or_default();
        let has_scripts = folders.is_empty() || files.iter().any(|it| has_ending(it, SCRIPT));
        with_scripts += usize::from(has_scripts && with_scripts == folders.len());
        folders.push(folder);
        files.retain(|file| has_ending(file, DECLARATIONS));
        if !files.is_empty() {
            return (folders, files);
        }
        if editor.is_workspace(folder) {
            break;
        }
    }
    folders.truncate(with_scripts);
    (folders, Vec::new())
}
