//! What `bp run --stats` shows: which functions have machine code, why the others do not, and how
//! large the heap is.
//!
//! It is put together when it is asked for, so running code counts nothing for it.

use std::fmt;

use super::Machine;
use crate::image::Function;

impl Machine {
    pub(crate) fn statistics(&self) -> Statistics {
        let entry = |function: &Function| FunctionStatistics {
            name: function.name.to_string(),
            interpreted_because: self.tiering.why_interpreted(&function.machine_code),
        };
        Statistics {
            functions: self.image().script_functions().map(entry).collect(),
            steps: self.budget.steps_used(),
            heap_bytes: self.heap.bytes(),
            objects: self.population.objects.count(),
            collections: self.collector.cycle(),
        }
    }
}

/// What a VM has compiled and what it holds. Prints as `bp run --stats` does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Statistics {
    /// Every script function with a body.
    pub functions: Vec<FunctionStatistics>,
    /// The steps that the last outermost call used.
    pub steps: u64,
    /// The size of the script heap, garbage included.
    pub heap_bytes: usize,
    /// Objects in the heap, garbage and class default objects included.
    pub objects: usize,
    /// Collections begun.
    pub collections: u64,
}

/// Which tier has one function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionStatistics {
    /// `Class.Function`, or a global function's name.
    pub name: String,
    /// Why it has no machine code; `None` if it has, be it only inlined into its callers.
    pub interpreted_because: Option<String>,
}

impl Statistics {
    /// How many functions have machine code.
    pub fn compiled_functions(&self) -> usize {
        self.functions.iter().filter(|function| function.interpreted_because.is_none()).count()
    }
}

impl fmt::Display for Statistics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_NAMES: usize = 8;
        let compiled = self.compiled_functions();
        let all = self.functions.len();
        writeln!(formatter, "machine code: {compiled} of {all} functions")?;
        let mut by_reason = indexmap::IndexMap::<&str, Vec<&str>>::new();
        for function in &self.functions {
            if let Some(reason) = &function.interpreted_because {
                by_reason.entry(reason).or_default().push(&function.name);
            }
        }
        for (reason, names) in by_reason {
            let shown = names[..names.len().min(MOST_NAMES)].join(", ");
            let more = if names.len() > MOST_NAMES { ", …" } else { "" };
            writeln!(formatter, "interpreted: {} ({shown}{more}), because {reason}", names.len())?;
        }
        let Self { steps, heap_bytes, objects, collections, .. } = self;
        writeln!(formatter, "steps: {steps}")?;
        write!(formatter, "heap: {heap_bytes} bytes, {objects} objects, {collections} collections")
    }
}
