//! Single operations with the types that games use. The same loops are timed and counted.

mod calls;
mod natives;
mod world;

use bpvm::{Tier, Vm};
use bpvm_bench_common::{Failure, Operation, read_program};

/// Sets a row up. `None` if it is not one of these.
pub fn prepare(tier: Tier, row: &str) -> Result<Option<Operation>, Failure> {
    let builder = Vm::builder().with_stdlib().tier(tier);
    let mut vm = builder.register::<natives::Body>().build()?;
    vm.load_source("operations.bp", &read_program("bp", "operations")?)?;
    match row.split_once('_') {
        Some(("call", name)) => calls::into_script(vm, name),
        Some(("native", name)) => calls::into_rust(vm, name),
        Some(("world", name)) => world::run(vm, name),
        Some(("state", name)) => world::state(vm, name),
        _ => Ok(None),
    }
}
