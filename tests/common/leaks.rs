//! Finding memory that a run has left behind.

use bpvm::gameplay::GameInstance;
use bpvm::{Gameplay, Statistics, Vm};

/// Empties the world, and checks that the heap is then as it was `before` anything ran.
pub fn check_for_leaks(vm: &mut Vm, before: &Statistics) -> Result<(), String> {
    empty_the_world(vm).map_err(|error| error.to_string())?;
    let after = vm.statistics();
    if (after.heap_bytes, after.objects) != (before.heap_bytes, before.objects) {
        return Err(format!("something is still allocated:\n{before}\n\n{after}"));
    }
    Ok(())
}

/// Ends all that is a root by right, so that whatever stays allocated has leaked.
fn empty_the_world(vm: &mut Vm) -> bpvm::Result<()> {
    // A script's `EndPlay` may meet a limit, and that ends one try.
    for _ in 0..100 {
        let class = vm.native_class::<GameInstance>()?;
        let instances = vm.objects_of(&class)?;
        let emptied = vm.as_one_call(|runtime| {
            for instance in instances {
                runtime.destroy(instance)?;
            }
            runtime.cancel_tasks(&runtime.tasks())?;
            runtime.close_level()?;
            runtime.resume_postponed()
        });
        if emptied.is_ok() {
            break;
        }
    }
    vm.collect_garbage();
    Ok(())
}
