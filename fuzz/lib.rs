//! What the fuzz targets share.

pub mod network;

use std::cell::RefCell;

use bpvm::{Error, Limits, Root, Vm};

/// The VM turns a panic into a fault, which would hide it. libFuzzer's hook aborts before that.
pub fn small_vm() -> Vm {
    let mut limits = Limits::default();
    limits.steps = 20_000;
    limits.call_depth = 200;
    limits.heap_bytes = 4 << 20;
    let quiet = Vm::builder().on_print(|_| {}).on_warn(|_| {}).on_fault(|it| drop(it.to_string()));
    quiet.with_stdlib().limits(limits).build().unwrap()
}

/// Lends a VM that has `subject.bp`, and a new `Subject` in it.
pub fn with_subject(test: impl FnOnce(&mut Vm, &Root) -> Result<(), Error>) {
    thread_local!(static VM: RefCell<Vm> = vm_with(include_str!("subject.bp")));
    VM.with_borrow_mut(|vm| {
        vm.collect_garbage();
        let options = bpvm::CreateOptions::new().name("It");
        let subject = vm.create_with("Subject", &options).unwrap();
        if let Err(error) = test(vm, &subject) {
            assert!(!error.to_string().is_empty());
        }
    });
}

/// A save game or a snapshot with its length and its checksum made right, so that the fuzzer gets
/// past those.
pub fn resealed(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    if let Some(end) = bytes.len().checked_sub(4).filter(|end| *end >= 20) {
        bytes[12..20].copy_from_slice(&(end as u64 + 4).to_le_bytes());
        let checksum = crc32fast::hash(&bytes[..end]);
        bytes[end..].copy_from_slice(&checksum.to_le_bytes());
    }
    bytes
}

pub fn vm_with(script: &str) -> RefCell<Vm> {
    let mut vm = small_vm();
    vm.load_source("subject.bp", script).unwrap();
    RefCell::new(vm)
}
