//! What the fuzz targets share.

use std::cell::RefCell;

use bpvm::{Error, Limits, Root, Vm};

/// The VM turns a panic into a fault, which would hide it. libFuzzer's hook aborts before that.
pub fn small_vm() -> Vm {
    let mut limits = Limits::default();
    (limits.steps, limits.call_depth, limits.heap_bytes) = (20_000, 200, 4 << 20);
    let quiet = Vm::builder().on_print(|_| {}).on_warn(|_| {}).on_fault(|it| drop(it.to_string()));
    quiet.with_stdlib().limits(limits).build().unwrap()
}

/// Lends a VM that has `subject.bp`, and a new `Subject` in it.
pub fn with_subject(test: impl FnOnce(&mut Vm, &Root) -> Result<(), Error>) {
    thread_local!(static VM: RefCell<Vm> = {
        let mut vm = small_vm();
        vm.load_source("subject.bp", include_str!("subject.bp")).unwrap();
        RefCell::new(vm)
    });
    VM.with_borrow_mut(|vm| {
        vm.collect_garbage();
        let options = bpvm::CreateOptions::new().name("It");
        let subject = vm.create_with("Subject", &options).unwrap();
        if let Err(error) = test(vm, &subject) {
            assert!(!error.to_string().is_empty());
        }
    });
}
