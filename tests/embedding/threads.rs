//! A VM can move to another thread between calls.

use bpvm::{Gameplay, Result, Value, Vm};

use crate::modes::Mode;

#[test]
fn waiting_code_goes_on_on_another_thread() -> Result<()> {
    let script = "blueprint Counter {
        var Seen = 0;
        event Wait() { for I in 0..3 { Seen += I; await NextFrame(); } }
    }";
    for mode in Mode::all() {
        let mut vm = mode.build(Vm::builder())?;
        vm.load_source("test.bp", script)?;
        let counter = vm.create("Counter")?;
        vm.call_by_name(&counter, "Wait")?;
        vm.tick(0.1)?;
        let other_thread = std::thread::spawn(move || {
            vm.tick(0.1)?;
            vm.get_property(&counter, "Seen")
        });
        assert_eq!(other_thread.join().unwrap()?, Value::Int(3));
    }
    Ok(())
}
