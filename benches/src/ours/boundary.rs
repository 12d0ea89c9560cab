//! Calls across the boundary, ticks, and events that wait.

use bpvm::{Actor, Gameplay, Tier, UClass, Vm, ufunction};
use bpvm_bench_common::{
    self as common, ACTORS, CALLS, DELTA, Failure, Measurement, nanoseconds_each, read_program,
    time_calls, time_frames, unknown_row,
};

#[derive(UClass, Default)]
#[repr(C)]
struct Mover {
    #[uparent]
    base: Actor,
    #[uproperty]
    x: f64,
    #[uproperty]
    y: f64,
    #[uproperty]
    speed_x: f64,
    #[uproperty]
    speed_y: f64,
    #[uproperty]
    drag: f64,
    #[uproperty]
    weight: f64,
    #[uproperty]
    frames: i64,
}

#[ufunction(pure)]
fn add(a: i64, b: i64) -> i64 {
    a + b
}

pub fn measure(tier: Tier, row: &str) -> Result<Measurement, Failure> {
    let builder = Vm::builder().with_stdlib().tier(tier);
    let vm = &mut builder.register::<add>().register::<Mover>().build()?;
    vm.load_source("boundary.bp", &read_program("bp", "boundary")?)?;
    match row {
        "typed_call" => {
            let add = vm.find_function("ScriptAdd")?.typed::<(i64, i64), i64>()?;
            time_calls(|a, b| add.call(vm, None, (a, b)))
        }
        "buffered_call" => {
            let add = vm.find_function("ScriptAdd")?;
            let mut params = add.params();
            time_calls(|a, b| {
                vm.process_event(None, &add, params.set_at(0, a)?.set_at(1, b)?)?;
                params.return_value()
            })
        }
        "native_call" => {
            let run = vm.find_function("CallNative")?.typed::<(i64,), i64>()?;
            nanoseconds_each(CALLS as usize, || Ok(run.call(vm, None, (CALLS,))? as f64))
        }
        "tick" => tick(vm),
        "resume" | "waiting_bytes" => events(vm, row == "resume"),
        _ => unknown_row(row),
    }
}

fn tick(vm: &mut Vm) -> Result<Measurement, Failure> {
    let mut movers = Vec::new();
    for common::Mover { speed_x, speed_y, drag, weight, .. } in
        (0..ACTORS).map(common::Mover::numbered)
    {
        let actor = vm.spawn("Drifter")?;
        let mover = vm.cast::<Mover>(actor)?;
        *vm.get_mut(mover)? = Mover { speed_x, speed_y, drag, weight, ..Mover::default() };
        movers.push(mover);
    }
    let timed = time_frames(|| Ok(vm.tick(DELTA).map(|()| 0.0)?))?;
    let digests = movers.iter().map(|mover| {
        vm.get(*mover).map(|&Mover { x, y, frames, .. }| {
            common::Mover { x, y, frames, ..Default::default() }.digest()
        })
    });
    Ok(Measurement { result: digests.sum::<Result<_, _>>()?, ..timed })
}

fn events(vm: &mut Vm, is_timed: bool) -> Result<Measurement, Failure> {
    let class = vm.find_class("Tally")?;
    let tally = vm.create("Tally")?;
    let count = class.find_function("Count")?.typed::<(usize,), ()>()?;
    let total = class.find_path("Total")?.typed::<i64>()?;
    let before = crate::allocator::bytes_held();
    for step in 1..=ACTORS {
        count.call(vm, &tally, (step,))?;
    }
    let mut frame = || Ok(vm.tick(DELTA).and_then(|()| total.get(vm, &tally))? as f64);
    if is_timed {
        return time_frames(frame);
    }
    let result = frame()?;
    Ok(Measurement {
        figure: crate::allocator::bytes_held().wrapping_sub(before) as f64 / ACTORS as f64,
        result,
    })
}
