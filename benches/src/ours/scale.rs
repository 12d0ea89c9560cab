//! What a crowd that does nothing costs the rest of the world.

use bpvm::{Gameplay, Vm};
use bpvm_bench_common::{DELTA, Failure, Measurement, nanoseconds_each};

/// Adds to the crowd, and gives how many actors there are.
fn crowd(vm: &mut Vm, actors: usize, sleepers: usize) -> Result<usize, Failure> {
    Ok(vm.find_function("Crowd")?.typed::<(usize, usize), usize>()?.call(
        vm,
        None,
        (actors, sleepers),
    )?)
}

/// A frame among this many sleeping events, and as many actors without a `Tick`.
pub fn frame(mut vm: Vm, size: usize) -> Result<Measurement, Failure> {
    const FRAMES: usize = 100_000;
    crowd(&mut vm, size, size)?;
    let timed = nanoseconds_each(FRAMES, || {
        for _ in 0..FRAMES {
            vm.tick(DELTA)?;
        }
        Ok(vm.frame_count()? as f64)
    })?;
    assert_eq!((crowd(&mut vm, 0, 0)?, vm.tasks().len()), (size, size));
    Ok(timed)
}

/// Spawning and destroying an actor among this many others, with the collecting that follows.
pub fn spawn(mut vm: Vm, size: usize) -> Result<Measurement, Failure> {
    const FRAMES: usize = 5_000;
    const EACH_FRAME: usize = 100;
    crowd(&mut vm, size, 0)?;
    let churn = vm.find_function("Churn")?.typed::<(usize,), ()>()?;
    let timed = nanoseconds_each(FRAMES * EACH_FRAME, || {
        for _ in 0..FRAMES {
            churn.call(&mut vm, None, (EACH_FRAME,)).and_then(|()| vm.tick(DELTA))?;
        }
        Ok(vm.frame_count()? as f64)
    })?;
    assert_eq!(crowd(&mut vm, 0, 0)?, size);
    Ok(timed)
}
