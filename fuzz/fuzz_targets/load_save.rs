//! Any bytes, and any JSON, give an error or objects that can be used and saved again.
#![no_main]

use std::cell::RefCell;

use bpvm::{Gameplay, Vm};
use bpvm_fuzz::{resealed, vm_with};

thread_local!(static VM: RefCell<Vm> = vm_with(include_str!("../../tests/state/fixtures/save.bp")));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    VM.with_borrow_mut(|vm| {
        let loaded = match str::from_utf8(bytes) {
            Ok(text) if text.starts_with('{') => vm.load_object_json(text),
            _ => vm.load_object(bytes).or_else(|_| vm.load_object(&resealed(bytes))),
        };
        let Ok(loaded) = loaded else { return };
        _ = vm.call_by_name(&loaded.object, "Show");
        if let Ok(json) = vm.save_object_json(&loaded.object) {
            // Only a limit can keep it from loading.
            assert!(vm.load_object_json(&json).err().is_none_or(|error| error.fault().is_some()));
        }
        _ = vm.close_level();
        vm.collect_garbage();
    });
});
