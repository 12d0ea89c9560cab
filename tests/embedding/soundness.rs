//! The worst that safe host code can do.

use std::cell::Cell;

use bpvm::{Gameplay, Obj, Result, UClass, UStruct, Vm, ufunctions};

use crate::modes::Mode;
use crate::run;

thread_local!(static PANICS_IN: Cell<&'static str> = const { Cell::new("") });

fn may_panic(place: &str) {
    assert!(PANICS_IN.get() != place, "in {place}");
}

#[derive(UStruct, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Touchy {
    id: i64,
}

impl Clone for Touchy {
    fn clone(&self) -> Self {
        may_panic("clone");
        Self { id: self.id }
    }
}

impl std::hash::Hash for Touchy {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        may_panic("hash");
        self.id.hash(hasher)
    }
}

#[derive(UClass)]
struct Moody {
    #[uproperty]
    key: Touchy,
    #[uproperty]
    keys: std::collections::HashSet<Touchy>,
    #[uproperty]
    friend: Option<Obj>,
}

impl Default for Moody {
    fn default() -> Self {
        may_panic("default");
        Self { key: Touchy::default(), keys: Default::default(), friend: None }
    }
}

impl Drop for Moody {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            may_panic("drop")
        }
    }
}

#[ufunctions]
impl Moody {
    #[ufunction]
    fn reset(&mut self) {
        *self = Self::default();
    }
    #[ufunction]
    fn poke(&self, by: i32) -> i32 {
        may_panic("native");
        by
    }
}

#[test]
fn panics_foreign_handles_threads_and_loads_leave_the_vm_usable() -> Result<()> {
    let mut other = Vm::builder().build()?;
    other.load_source("far.bp", "blueprint Far {}")?;
    let far = other.create("Far")?;
    for mode in Mode::all() {
        let builder = Vm::builder()
            .register::<Moody>()
            .on_print(|_| may_panic("print"))
            .on_fault(|_| may_panic("drop"));
        let mut vm = mode.build(builder)?;
        vm.load_source("test.bp", r#"
            blueprint Base { function Size() -> int { return 1; } }
            blueprint Box { var It: Base; var Seen = 0; event Wait() { await NextFrame(); for _I in 0..3 { Seen += It.Size(); } } }
            function Read(It: Moody) { Print(It.Friend); }
            function Go() { for I in 0..3 { let It = new Moody(); It.Keys.Add(Touchy(I)); It.Friend = new Base();
                Print("{It.Poke(I)} {It.Friend}"); It.Reset(); It.Destroy(); } CollectGarbage(); }"#)?;
        for place in ["default", "clone", "hash", "drop", "native", "print"] {
            PANICS_IN.set(place);
            assert!(run::<()>(&mut vm, "Go").is_err(), "{place}");
            vm.collect_garbage();
            PANICS_IN.set("");
            run::<()>(&mut vm, "Go")?;
        }
        let (moody, stale) = (vm.create_native::<Moody>()?, *vm.create("Base")?);
        vm.collect_garbage();
        let read = vm.find_function("Read")?.typed::<(Obj<Moody>,), ()>()?;
        for handle in [stale, *far] {
            vm.get_mut(&moody)?.friend = Some(handle);
            vm.collect_garbage();
            assert!(read.call(&mut vm, None, (*moody,)).is_err());
        }
        assert!(read.call(&mut other, None, (*moody,)).is_err());
        let holder = vm.create("Box")?;
        vm.call_by_name(&holder, "Wait")?;
        assert!(vm.load_source("bad.bp", "blueprint Bad : Nothing {}").is_err());
        vm.load_source(
            "more.bp",
            "blueprint Big : Base { override function Size() -> int { return 10; } }",
        )?;
        let big = vm.create("Big")?;
        vm.set_property(&holder, "It", *big)?;
        let seen = std::thread::spawn(move || {
            vm.tick(0.1).and_then(|()| vm.get_property(&holder, "Seen"))
        });
        assert_eq!(seen.join().unwrap()?, bpvm::Value::Int(30));
    }
    Ok(())
}
