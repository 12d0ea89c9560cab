//! The longest that the collector or the JIT holds a game up, in microseconds.

use std::time::Instant;

use bpvm::{Gameplay, Root, Tier, Vm};
use bpvm_bench_common::{DELTA, Failure, Measurement, read_program, repeat_unit};

use super::{empty_vm, world};

fn microseconds<T>(work: impl FnOnce() -> bpvm::Result<T>) -> Result<f64, Failure> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64() * 1e6)
}

/// The longest of a series of times. The series is run three times over and each step counts with
/// its least, since the system stops a process for longer than anything here, but not at one step.
fn longest_step(
    mut series: impl FnMut() -> Result<(Vec<f64>, f64), Failure>,
) -> Result<Measurement, Failure> {
    let (mut least, result) = series()?;
    for _ in 0..2 {
        for (least, time) in least.iter_mut().zip(series()?.0) {
            *least = least.min(time);
        }
    }
    Ok(Measurement { figure: least.into_iter().fold(0.0, f64::max), result })
}

fn forest(tier: Tier, nodes: usize) -> Result<(Vm, Root), Failure> {
    let mut vm = world(tier)?;
    let forest = vm.create("Forest")?;
    vm.call_by_name(&forest, &format!("Plant {nodes}"))?;
    vm.collect_garbage();
    Ok((vm, forest))
}

/// Gives 1 if no node has been lost.
fn share_left(vm: &mut Vm, forest: &Root, nodes: usize) -> Result<f64, Failure> {
    Ok(vm.call_by_name(forest, "Count")?.return_value::<i64>()? as f64 / nodes as f64)
}

pub fn full_collection(tier: Tier, nodes: usize) -> Result<Measurement, Failure> {
    let (mut vm, forest) = forest(tier, nodes)?;
    let replace = vm.class_of(&forest)?.find_function("Replace")?.typed::<(), ()>()?;
    for _ in 0..nodes / 5 {
        replace.call(&mut vm, &forest, ())?;
    }
    vm.collect_garbage();
    let figure = microseconds(|| {
        vm.collect_garbage();
        Ok::<_, bpvm::Error>(())
    })?;
    Ok(Measurement { figure, result: share_left(&mut vm, &forest, nodes)? })
}

/// The longest call that replaces ten nodes, while the heap turns over three times.
pub fn longest_slice(tier: Tier, nodes: usize) -> Result<Measurement, Failure> {
    longest_step(|| {
        let (mut vm, forest) = forest(tier, nodes)?;
        let replace = vm.class_of(&forest)?.find_function("Replace")?.typed::<(), ()>()?;
        let before = vm.statistics().collections;
        let times =
            (0..nodes * 3 / 10).map(|_| microseconds(|| replace.call(&mut vm, &forest, ())));
        let times = times.collect::<Result<_, _>>()?;
        assert!(vm.statistics().collections >= before + 2, "the collector hardly ran");
        Ok((times, share_left(&mut vm, &forest, nodes)?))
    })
}

const TICKING_CLASSES: usize = 200;

fn ticking_classes() -> Result<String, Failure> {
    let unit = read_program("bp", "ticking")?;
    Ok(repeat_unit(&unit, TICKING_CLASSES * unit.lines().count()))
}

/// The longest frame of a game in which hundreds of functions turn hot at once.
pub fn longest_frame(tier: Tier) -> Result<Measurement, Failure> {
    longest_step(|| {
        let mut vm = empty_vm(tier)?;
        vm.load_source("ticking.bp", &ticking_classes()?)?;
        let mut actors = Vec::new();
        for class in 0..TICKING_CLASSES {
            actors.push(vm.spawn(format!("Ticking{class}").as_str())?);
        }
        let times = (0..3000).map(|_| microseconds(|| vm.tick(DELTA))).collect::<Result<_, _>>()?;
        vm.finish_compiling();
        assert!(tier == Tier::Interp || vm.statistics().compiled_functions() >= TICKING_CLASSES);
        let places = actors.iter().map(|actor| vm.get(*actor).map(|actor| actor.location.x));
        Ok((times, places.sum::<Result<_, _>>()?))
    })
}

/// What Cranelift takes for all of that game.
pub fn compile_all() -> Result<Measurement, Failure> {
    let mut vm = empty_vm(Tier::Interp)?;
    vm.load_source("ticking.bp", &ticking_classes()?)?;
    let figure = microseconds(|| {
        vm.set_tier(Tier::Jit);
        Ok::<_, bpvm::Error>(())
    })?;
    Ok(Measurement { figure, result: vm.statistics().compiled_functions() as f64 })
}
