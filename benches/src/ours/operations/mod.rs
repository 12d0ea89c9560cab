//! Single operations with the types that games use. The same loops are timed and counted.

mod calls;
mod lent;
mod natives;
mod world;

use bpvm::{Tier, Vm};
use bpvm_bench_common::{Failure, Operation, read_program};

/// Sets a row up. `None` if it is not one of these.
pub fn prepare(tier: Tier, row: &str) -> Result<Option<Operation>, Failure> {
    let builder = Vm::builder().with_stdlib().tier(tier);
    if let Some(function) = row.strip_prefix("language_") {
        return language(builder.build()?, function).map(Some);
    }
    let mut vm = builder.register::<natives::Body>().module(lent::module()).build()?;
    vm.load_source("operations.bp", &read_program("bp", "operations")?)?;
    match row.split_once('_') {
        Some(("call", name)) => calls::into_script(vm, name),
        Some(("native", name)) => calls::into_rust(vm, name),
        Some(("world", name)) => world::run(vm, name),
        Some(("state", name)) => world::state(vm, name),
        _ => Ok(None),
    }
}

/// A function of `language.bp`, which takes its number of passes.
fn language(mut vm: Vm, function: &str) -> Result<Operation, Failure> {
    vm.load_source("language.bp", &read_program("bp", "language")?)?;
    let function = function.to_owned();
    Ok(Box::new(move |passes| {
        Ok(vm.call_by_name(None, &format!("{function} {passes}"))?.return_value::<i64>()? as f64)
    }))
}
