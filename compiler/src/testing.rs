//! Compiling a program with its `test` blocks.
//!
//! A test becomes a hidden event whose name no script can spell, so the VM needs to know nothing of
//! tests.

use bpvm_model::Location;
use bpvm_model::registry::{FunctionFlags, Global, Info, Registry};

use crate::source::{Purpose, Source};
use crate::{Compilation, compile};

/// One `test` block.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Test {
    /// The string after the word `test`.
    pub title: String,
    /// Where the block is.
    pub location: Location,
    /// The name by which the host finds its function. No script can spell it.
    pub function: String,
    /// How many clients join its world, as `@Clients` says.
    pub clients: usize,
}

/// Compiles as [`compile`] does, and also lists the tests.
pub fn compile_tests(registry: &Registry, sources: &[Source]) -> (Compilation, Vec<Test>) {
    let mut compilation = compile(registry, &Source::all_for(Purpose::Tests, sources));
    let mut tests = Vec::new();
    if let Some(program) = &mut compilation.program {
        for id in program.registry.function_ids().skip(registry.function_ids().len()) {
            let function = &program.registry[id];
            if function.flags.contains(FunctionFlags::HIDDEN)
                && let Some(test) = described(&function.info, id.index())
            {
                program.registry.publish_as(test.function.as_str().into(), Global::Function(id));
                tests.push(test);
            }
        }
    }
    (compilation, tests)
}

/// Names a test's function as a fault's stack shows it, and notes what a report needs.
pub(crate) fn describe(info: &mut Info, title: &str, (line, column): (u32, u32), clients: usize) {
    info.name = format!("test {}", crate::outline::quoted(title)).into();
    info.metadata = [
        ("Title", title),
        ("Line", &line.to_string()),
        ("Column", &column.to_string()),
        ("Clients", &clients.to_string()),
    ]
    .map(|(key, value)| (key.into(), value.into()))
    .into();
}

fn described(info: &Info, position: usize) -> Option<Test> {
    let [(_, title), (_, line), (_, column), (_, clients)] = &info.metadata[..] else {
        return None;
    };
    let location = Location::new(info.origin.clone(), line.parse().ok()?, column.parse().ok()?);
    Some(Test {
        title: title.to_string(),
        location,
        function: format!("test #{position}"),
        clients: clients.parse().ok()?,
    })
}
