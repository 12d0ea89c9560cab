//! Any text gives diagnostics or a program, and any program runs within its limits.
#![no_main]

use std::cell::RefCell;

use bpvm::{Gameplay, LoadError, Severity, Source, Vm};
use bpvm_fuzz::small_vm;

thread_local!(static CHECKER: RefCell<Vm> = RefCell::new(small_vm()));

/// A VM takes longer to make than most texts to check. So one is kept, and with a mistake beside
/// the text it loads nothing.
fn has_mistakes(text: &str) -> bool {
    let sources =
        [Source::new("fuzz.bp", text), Source::new("other.bp", "const Bad_0 = Missing_0 + none;")];
    let error = CHECKER.with_borrow_mut(|vm| vm.load(&sources)).unwrap_err();
    let mut errors = error.diagnostics().iter().filter(|it| it.severity() == Severity::Error);
    assert!(error.diagnostics().iter().take(3).all(|it| !it.to_string().is_empty()));
    errors.any(|it| it.location().file() == "fuzz.bp")
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    if has_mistakes(text) {
        return;
    }
    let mut vm = small_vm();
    match vm.load_source("fuzz.bp", text) {
        Err(LoadError::Link(error)) => assert!(!error.message().contains("bytecode"), "{error}"),
        Err(_) => {}
        Ok(_) => {
            _ = vm.start_main();
            for _ in 0..4 {
                _ = vm.tick(0.4);
            }
        }
    }
});
