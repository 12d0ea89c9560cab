//! Any console command, on an object or on none, runs or gives an error.
#![no_main]

use bpvm::Gameplay;

libfuzzer_sys::fuzz_target!(|line: &str| {
    bpvm_fuzz::with_subject(|vm, subject| {
        let called = vm.call_by_name(subject, line).or_else(|_| vm.call_by_name(None, line));
        _ = vm.tick(0.1);
        called.map(|params| assert!(!format!("{params:?}").is_empty()))
    });
});
