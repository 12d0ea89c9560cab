//! Safe host code can keep a handle that is stale, or that is another VM's. Using one is an error.

use bpvm::{Module, Obj, Result, UClass, Vm};

use crate::in_every_mode;

#[derive(UClass, Default)]
struct Holder {
    #[uproperty]
    friend: Option<Obj>,
}

fn with_a_holder(test: impl Fn(&mut Vm, Obj<Holder>) -> Result<()>) {
    let script =
        "blueprint Base {} function Read(It: Holder) -> bool { return It.Friend != none; }";
    in_every_mode(&Module::new().register::<Holder>(), script, |vm| {
        let holder = vm.create_native::<Holder>()?;
        test(vm, *holder)
    });
}

/// Puts the handle into the holder's field, collects garbage, and has a script read the field.
fn read_back(vm: &mut Vm, holder: Obj<Holder>, friend: Obj) -> Result<bool> {
    vm.get_mut(holder)?.friend = Some(friend);
    vm.collect_garbage();
    vm.find_function("Read")?.typed::<(Obj<Holder>,), bool>()?.call(vm, None, (holder,))
}

#[test]
fn a_field_with_a_stale_handle_cannot_be_read() {
    with_a_holder(|vm, holder| {
        let stale = *vm.create("Base")?;
        vm.collect_garbage();
        assert!(read_back(vm, holder, stale).is_err());
        let fresh = vm.create("Base")?;
        assert!(read_back(vm, holder, *fresh)?);
        Ok(())
    });
}

#[test]
fn a_field_with_a_handle_of_another_vm_cannot_be_read() {
    with_a_holder(|vm, holder| {
        let mut other = Vm::builder().build()?;
        other.load_source("far.bp", "blueprint Far {}")?;
        let far = other.create("Far")?;
        assert!(read_back(vm, holder, *far).is_err());
        Ok(())
    });
}

#[test]
fn a_function_cannot_be_called_in_another_vm() {
    with_a_holder(|vm, holder| {
        let read = vm.find_function("Read")?.typed::<(Obj<Holder>,), bool>()?;
        assert!(read.call(&mut Vm::builder().build()?, None, (holder,)).is_err());
        assert!(!read.call(vm, None, (holder,))?);
        Ok(())
    });
}
