//! Compiles `.bp` text to bytecode. It reads reflection data, and does no IO.
//!
//! The stages are the folders: `syntax` makes a tree, `check` makes typed `ir` from it and adds
//! the program's definitions to the registry, and `emit` makes bytecode from that.
//! For editors, `analysis` runs the first two and answers questions, and `format` lays text out.
#![warn(missing_docs)]

pub mod analysis;
mod budget;
mod check;
pub mod console;
mod diagnostic;
mod emit;
mod format;
mod ir;
mod outline;
mod source;
mod syntax;
mod testing;

use bpvm_model::bytecode::Program;
use bpvm_model::registry::Registry;
pub use diagnostic::{Diagnostic, Severity};
pub use format::{FormatError, format};
pub use outline::{Outline, compile_declarations};
pub use source::{MAX_SOURCE_BYTES, Source};
pub use testing::{Test, compile_tests};

/// What compiling gives.
pub struct Compilation {
    /// The program, unless there was an error.
    pub program: Option<Program>,
    /// Every error and warning, in the order of the source.
    pub diagnostics: Vec<Diagnostic>,
}

/// Compiles files as one program, which may use all that `registry` has.
pub fn compile(registry: &Registry, sources: &[Source]) -> Compilation {
    // Once for the whole, or on a short stack each function would move to another by itself.
    bpvm_model::with_stack(|| compile_on_this_stack(registry, sources))
}

fn compile_on_this_stack(registry: &Registry, sources: &[Source]) -> Compilation {
    let files = match source::Files::new(sources) {
        Ok(files) => files,
        Err(name) => {
            return Compilation { program: None, diagnostics: vec![Diagnostic::too_large(name)] };
        }
    };
    let mut diagnostics = diagnostic::Diagnostics::default();
    let tree = syntax::parse(&files, &mut diagnostics);
    let program = check::check(registry.clone(), &files, &tree, &mut diagnostics);
    let is_sound = diagnostics.errors.is_empty();
    Compilation { program: is_sound.then_some(program), diagnostics: diagnostics.finish(&files) }
}
