//! Which files came with which load.
//!
//! A name in a later load does not change what an earlier one means by it. A reload gets all files
//! as one list, so it has to be told where each belongs.

use std::collections::HashMap;
use std::path::Path;

use crate::Source;

/// Each file that is loaded now, with the number of its load.
#[derive(Clone, Default)]
pub(crate) struct Loads(Vec<(Source, u32)>);

impl Loads {
    pub fn add(&mut self, sources: &[Source], load: u32) {
        self.0.extend(sources.iter().map(|source| (source.clone(), load)));
    }

    /// The loads after a reload of these files. `next` is the number that a new load would get.
    pub fn after_reload(&self, sources: &[Source], next: u32) -> Self {
        let mut found = vec![None; sources.len()];
        let mut is_claimed = vec![false; self.0.len()];
        // Hosts may give several scripts one name, and a file may be renamed or edited.
        let keys: [fn(&Source) -> [&str; 2]; 3] =
            [|it| [it.name(), it.text()], |it| [it.name(), ""], |it| ["", it.text()]];
        for key in keys {
            let mut unclaimed = HashMap::<_, Vec<usize>>::new();
            for index in (0..self.0.len()).rev().filter(|index| !is_claimed[*index]) {
                unclaimed.entry(key(&self.0[index].0)).or_default().push(index);
            }
            for (source, load) in sources.iter().zip(&mut found).filter(|it| it.1.is_none()) {
                if let Some(index) = unclaimed.get_mut(&key(source)).and_then(Vec::pop) {
                    is_claimed[index] = true;
                    *load = Some(self.0[index].1);
                }
            }
        }
        let load_of = |source, found: Option<u32>| found.or_else(|| self.nearest(source));
        let loads = sources.iter().zip(found);
        Self(loads.map(|(it, found)| (it.clone(), load_of(it, found).unwrap_or(next))).collect())
    }

    /// A new file joins the load whose files are nearest to it; of several, the latest.
    fn nearest(&self, source: &Source) -> Option<u32> {
        let shared_folders = |other: &Source| {
            let parts = Path::new(other.name()).iter().zip(Path::new(source.name()));
            parts.take_while(|(left, right)| left == right).count()
        };
        self.0.iter().map(|(other, load)| (shared_folders(other), *load)).max().map(|it| it.1)
    }

    /// The files, marked for the compiler.
    pub fn sources(&self) -> Vec<Source> {
        self.0.iter().map(|(source, load)| source.as_part_of_load(*load)).collect()
    }
}
