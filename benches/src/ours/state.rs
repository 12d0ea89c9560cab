//! Snapshots, the state hash, and reloading.

use bpvm::{Gameplay, Value, Vm};
use bpvm_bench_common::{DELTA, Failure, Measurement, milliseconds, read_program, repeat_unit};

/// The mean time of some work on a world of actors that each have a waiting event.
fn among_sentries(
    mut vm: Vm,
    size: usize,
    mut work: impl FnMut(&mut Vm) -> bpvm::Result<()>,
) -> Result<Measurement, Failure> {
    let rounds = 100_000 / size;
    for _ in 0..size {
        vm.spawn("Sentry").map(drop)?;
    }
    for _ in 0..10 {
        vm.tick(DELTA)?;
    }
    let hash = vm.state_hash()?;
    work(&mut vm)?;
    let Measurement { figure, result } = milliseconds(|| {
        for _ in 0..rounds {
            work(&mut vm)?;
        }
        Ok(size as f64)
    })?;
    assert_eq!((vm.state_hash()?, vm.tasks().len()), (hash, size));
    Ok(Measurement { figure: figure / rounds as f64, result })
}

pub fn rollback(vm: Vm, size: usize) -> Result<Measurement, Failure> {
    among_sentries(vm, size, |vm| vm.snapshot().and_then(|snapshot| vm.restore(&snapshot)))
}

pub fn hash(vm: Vm, size: usize) -> Result<Measurement, Failure> {
    among_sentries(vm, size, |vm| vm.state_hash().map(drop))
}

/// A program of this many lines, with as many objects, each of whose classes gets another property.
pub fn reload(mut vm: Vm, size: usize) -> Result<Measurement, Failure> {
    let unit = read_program("bp", "unit")?;
    let old = repeat_unit(&unit, size);
    let classes = size / unit.lines().count();
    let new = old.replace("var Health = 100;", "var Armour = 3; var Health = 100;");
    vm.load_source("units.bp", &old)?;
    let mut objects = Vec::new();
    for number in 0..size {
        let object = vm.create(format!("Unit{}", number % classes).as_str())?;
        vm.set_property(&object, "Items", vec![number])?;
        objects.push(object);
    }
    let timed = milliseconds(|| Ok(vm.reload_source("units.bp", &new)?.mismatches.len() as f64))?;
    for (number, object) in objects.iter().enumerate() {
        let found = [vm.get_property(object, "Items[0]")?, vm.get_property(object, "Armour")?];
        assert_eq!(found, [Value::Int(number as i64), Value::Int(3)]);
    }
    Ok(timed)
}
