//! Code that could be much slower than something very like it.

use bpvm::Vm;
use bpvm_bench_common::{Failure, Measurement, milliseconds, read_program};

fn call(vm: &mut Vm, function: &str) -> Result<f64, Failure> {
    Ok(vm.find_function(function)?.typed::<(), f64>()?.call(vm, None, ())?)
}

/// One of the functions in `cliffs.bp`.
pub fn twin(mut vm: Vm, function: &str) -> Result<Measurement, Failure> {
    let fields: String = (0..150).map(|number| format!("var F{number}: float; ")).collect();
    vm.load_source(
        "cliffs.bp",
        &format!("{}\nstruct Wide {{ {fields}}}", read_program("bp", "cliffs")?),
    )?;
    milliseconds(|| call(&mut vm, function))
}

/// A long loop, just after so many other functions have been called often enough to be compiled.
pub fn hot_loop(mut vm: Vm, others: usize) -> Result<Measurement, Failure> {
    const CALLS: usize = 200;
    let function = |name: &str, passes: usize| {
        format!(
            "function {name}() -> float {{ var X = 1; for I in 0..{passes} {{ X = (X * 31 + I) & 65535; }} return X; }}\n"
        )
    };
    let names: Vec<_> = (0..others).map(|number| format!("Warm{number}")).collect();
    vm.load_source(
        "hot.bp",
        &names
            .iter()
            .map(|name| function(name, 2))
            .chain([function("Hot", 100_000_000)])
            .collect::<String>(),
    )?;
    let warm = names
        .iter()
        .map(|name| vm.find_function(name)?.typed::<(), f64>())
        .collect::<Result<Vec<_>, _>>()?;
    for _ in 0..CALLS {
        for function in &warm {
            function.call(&mut vm, None, ())?;
        }
    }
    milliseconds(|| call(&mut vm, "Hot"))
}
