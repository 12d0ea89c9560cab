//! Frames, spawning and snapshots, in a world of a thousand actors.

use bpvm::glam::Vec3;
use bpvm::{CreateOptions, Gameplay, Obj, Vm};
use bpvm_bench_common::{CROWD, DELTA, Failure, Operation, read_program, repeated};

use super::natives::Body;

/// Spawns a crowd, of these classes in turn.
fn crowd(vm: &mut Vm, classes: &[&str]) -> Result<Vec<Obj<Body>>, Failure> {
    let mut bodies = Vec::new();
    for class in classes.iter().cycle().take(CROWD) {
        let options = CreateOptions::new().set("Velocity", Vec3::new(3.0, 1.0, 2.0));
        let actor = vm.spawn_with(*class, &options)?;
        bodies.push(vm.cast(actor)?);
    }
    Ok(bodies)
}

/// Each actor's part in a frame is one operation.
fn frames(mut vm: Vm, classes: &[&str]) -> Result<Operation, Failure> {
    let bodies = crowd(&mut vm, classes)?;
    vm.start_main()?;
    Ok(Box::new(move |count| {
        for _ in 0..count / CROWD {
            vm.tick(DELTA)?;
        }
        let last = vm.get(bodies[CROWD - 1])?;
        Ok(last.base.location.y + f64::from(last.health))
    }))
}

pub fn run(mut vm: Vm, name: &str) -> Result<Option<Operation>, Failure> {
    let operation = match name {
        "tick" => frames(vm, &["Arrow", "Stone"])?,
        "delay" => frames(vm, &["Sleeper"])?,
        "mixed_delay" => frames(vm, &["Dozer"])?,
        "next_frame" => frames(vm, &["Watcher"])?,
        "spawn" => repeated(move |_| {
            let arrow = vm.spawn("Arrow")?;
            vm.destroy(arrow).map(|()| !vm.is_valid(arrow))
        }),
        _ => return Ok(None),
    };
    Ok(Some(operation))
}

/// Each actor's part in a snapshot, a hash or a restore is one operation.
pub fn state(mut vm: Vm, name: &str) -> Result<Option<Operation>, Failure> {
    vm.load_source("world.bp", &read_program("bp", "world")?)?;
    for _ in 0..CROWD {
        vm.spawn("Sentry")?;
    }
    for _ in 0..10 {
        vm.tick(DELTA)?;
    }
    let snapshot = vm.snapshot()?;
    let work: fn(&mut Vm, &bpvm::Snapshot) -> bpvm::Result<()> = match name {
        "snapshot" => |vm, _| vm.snapshot().map(drop),
        "hash" => |vm, _| vm.state_hash().map(drop),
        "restore" => |vm, snapshot| vm.restore(snapshot),
        _ => return Ok(None),
    };
    Ok(Some(Box::new(move |count| {
        for _ in 0..count / CROWD {
            work(&mut vm, &snapshot)?;
        }
        Ok(vm.tasks().len() as f64)
    })))
}
