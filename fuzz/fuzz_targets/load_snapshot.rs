//! Any bytes give an error or a world that can run, be collected, and be restored again.
#![no_main]

use std::cell::RefCell;

use bpvm::{Gameplay, Snapshot, Vm};
use bpvm_fuzz::{resealed, vm_with};

thread_local!(static VM: RefCell<Vm> = vm_with(include_str!("../../tests/state/fixtures/world.bp")));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read = Snapshot::from_bytes(bytes).or_else(|_| Snapshot::from_bytes(&resealed(bytes)));
    VM.with_borrow_mut(|vm| {
        if read.and_then(|snapshot| vm.restore(&snapshot)).is_err() {
            return;
        }
        for _ in 0..4 {
            _ = vm.tick(2.0);
            vm.collect_garbage();
        }
        _ = (vm.state_hash(), vm.snapshot().and_then(|snapshot| vm.restore(&snapshot)));
        _ = vm.close_level();
    });
});
