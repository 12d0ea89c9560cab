//! The rows in bpvm, with its default limits on.

mod boundary;
mod cliffs;
pub mod operations;
mod pauses;
mod scale;
mod state;

use bpvm::{Tier, Vm};
use bpvm_bench_common::{
    Failure, Measurement, lines_to_compile, milliseconds, program_size, read_program, repeat_unit,
    time_operation,
};

use crate::operations::OPERATIONS;

fn empty_vm(tier: Tier) -> Result<Vm, Failure> {
    Ok(Vm::builder().with_stdlib().tier(tier).build()?)
}

fn world(tier: Tier) -> Result<Vm, Failure> {
    let mut vm = empty_vm(tier)?;
    vm.load_source("world.bp", &read_program("bp", "world")?)?;
    Ok(vm)
}

pub fn measure(tier: Tier, row: &str) -> Result<Measurement, Failure> {
    if let Some(size) = program_size(row) {
        let mut vm = empty_vm(tier)?;
        let source = read_program("bp", row)?;
        return milliseconds(|| {
            vm.load_source(row, &source)?;
            Ok(vm.find_function("Run")?.typed::<(i64,), f64>()?.call(&mut vm, None, (size,))?)
        });
    }
    if row.starts_with("Cliff") || row.starts_with("Plain") {
        return cliffs::twin(empty_vm(tier)?, row);
    }
    if let Some(lines) = lines_to_compile(row) {
        let mut vm = empty_vm(tier)?;
        let source = repeat_unit(&read_program("bp", "unit")?, lines);
        return milliseconds(|| {
            Ok(vm.load_source(row, &source).map(|_| source.lines().count() as f64)?)
        });
    }
    if OPERATIONS.iter().any(|operation| operation.name == row) {
        return time_operation(operations::prepare(tier, row)?.ok_or("the row is missing")?);
    }
    let (name, size) = row
        .rsplit_once('_')
        .and_then(|(name, size)| Some((name, size.parse().ok()?)))
        .unwrap_or((row, 0));
    match name {
        "hot_loop" => cliffs::hot_loop(empty_vm(tier)?, size),
        "frame" => scale::frame(world(tier)?, size),
        "spawn" => scale::spawn(world(tier)?, size),
        "rollback" => state::rollback(world(tier)?, size),
        "state_hash" => state::hash(world(tier)?, size),
        "reload" => state::reload(empty_vm(tier)?, size),
        "full_collection" => pauses::full_collection(tier, size),
        "longest_slice" => pauses::longest_slice(tier, size),
        "longest_frame" => pauses::longest_frame(tier),
        "compile_all" => pauses::compile_all(),
        _ => boundary::measure(tier, row),
    }
}
