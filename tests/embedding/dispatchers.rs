//! Rust binds to a script's dispatcher, and scripts to Rust's.

use std::sync::{Arc, Mutex};

use bpvm::{Error, ErrorKind, FaultKind, Module, UClass, Value, Vm, ufunctions};

use crate::{assert_fails, in_every_mode};

#[derive(UClass, Default)]
#[repr(C)]
struct Button {
    #[uproperty]
    heard: Vec<String>,
}

#[ufunctions]
impl Button {
    #[ufunction(dispatcher)]
    fn on_pressed(who: &str, force: f32);

    #[ufunction]
    fn hear(&mut self, word: String) {
        self.heard.push(word);
    }

    #[ufunction]
    fn reset(&mut self) {
        *self = Self::default();
    }
}

/// Larger than its parent, whose dispatcher must not be in its way.
#[derive(UClass, Default)]
#[repr(C)]
struct BigButton {
    #[uparent]
    base: Button,
    padding: [u64; 4],
}

const SCRIPT: &str = r#"
    blueprint Doorbell : BigButton {
        var Rings = 0;
        dispatcher OnRung(Word: string, Times: Array<int>);
        override event Construct() { OnPressed.Bind(Ring); }
        function Ring(Who: string, Force: float) { Rings += 1; OnRung.Broadcast("{Who} {Force}", [Rings]); }
    }"#;

fn natives() -> Module {
    Module::new().register_all_in(module_path!())
}

#[test]
fn broadcasts_go_from_rust_to_script_and_back() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let created = vm.create("Doorbell")?;
        let listener = vm.create_native::<Button>()?;
        let log = Arc::new(Mutex::new(Vec::new()));
        let bell = vm.cast::<BigButton>(&created)?;
        let sink = log.clone();
        vm.get_mut(bell)?.padding = [u64::MAX; 4];
        let binding = vm.bind(bell, "OnRung", move |_, arguments| {
            sink.lock().unwrap().push(arguments.to_vec());
            Ok(())
        })?;
        vm.bind_function(bell, "OnRung", &listener, "Hear")?;
        // Bindings live outside the struct.
        vm.call_by_name(bell, "Reset")?;
        vm.collect_garbage();

        bell.broadcast_on_pressed(vm, "Ada", 0.5)?;
        assert_eq!(
            *log.lock().unwrap(),
            [[Value::String("Ada 0.5".into()), Value::Array(vec![Value::Int(1)])]]
        );
        vm.unbind(binding);
        assert_eq!(Arc::strong_count(&log), 1, "the closure is dropped");
        vm.broadcast(bell, "OnPressed", &[Value::String("Bo".into()), Value::Int(2)])?;
        vm.unbind_function(bell, "OnRung", &listener, "Hear")?;
        bell.broadcast_on_pressed(vm, "Cy", 1.0)?;
        assert_eq!(vm.get(&listener)?.heard, ["Ada 0.5", "Bo 2.0"]);
        Ok(())
    });
}

#[test]
fn wrong_bindings_and_broadcasts_are_refused() {
    in_every_mode(&natives(), SCRIPT, |vm| {
        let bell = vm.create("Doorbell")?;
        assert_fails(
            vm.bind_function(&bell, "OnRung", &bell, "Ring"),
            ErrorKind::WrongType,
            "expected `function(string, Array<int>)`",
        );
        assert_fails(
            vm.bind(&bell, "Rings", |_, _| Ok(())),
            ErrorKind::WrongType,
            "not a dispatcher",
        );
        assert_fails(vm.broadcast(&bell, "OnRung", &[]), ErrorKind::WrongCount, "is 2, not 0");
        assert_fails(
            vm.broadcast(&bell, "OnPressed", &[Value::Int(1), Value::Int(1)]),
            ErrorKind::WrongType,
            "`Who`",
        );
        assert_fails(vm.get_property(&bell, "OnRung"), ErrorKind::WrongType, "is a dispatcher");
        Ok(())
    });
}

#[test]
fn a_listeners_error_is_reported_and_the_rest_hear() -> bpvm::Result<()> {
    let (sender, reported) = std::sync::mpsc::channel();
    let mut vm = Vm::builder()
        .module(natives())
        .on_fault(move |fault| _ = sender.send(fault.to_string()))
        .build()?;
    let button = vm.create_native::<Button>()?;
    vm.bind(&button, "OnPressed", |_, _| Err(Error::new(FaultKind::Native, "deaf")))?;
    vm.bind_function(&button, "OnPressed", &button, "Hear")?;
    button.broadcast_on_pressed(&mut vm, "Ada", 1.0)?;
    assert_eq!(
        reported.try_iter().collect::<Vec<_>>(),
        ["Native: deaf\n  in HostListener.OnPressed (native)"]
    );
    assert_eq!(vm.get(&button)?.heard, ["Ada"]);
    Ok(())
}
