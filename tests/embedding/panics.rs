//! A panic in any of the host's code that the VM calls is a fault, and leaves the VM usable.

use std::cell::Cell;

use bpvm::{FaultKind, Obj, Result, UClass, UStruct, Vm, ufunctions};

use crate::modes::Mode;
use crate::{assert_fails, run};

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

const SCRIPT: &str = r#"
    blueprint Base {}
    function Go() {
        for I in 0..3 {
            let It = new Moody();
            It.Keys.Add(Touchy(I));
            It.Friend = new Base();
            Print("{It.Poke(I)} {It.Friend}");
            It.Reset();
            It.Destroy();
        }
        CollectGarbage();
    }"#;

/// Runs the script with a panic in one place, and then again without.
fn survives_a_panic_in(place: &'static str) -> Result<()> {
    for mode in Mode::all() {
        let builder = Vm::builder()
            .register::<Moody>()
            .on_print(|_| may_panic("print"))
            .on_fault(|_| may_panic("drop"));
        let mut vm = mode.build(builder)?;
        vm.load_source("test.bp", SCRIPT)?;
        PANICS_IN.set(place);
        assert_fails(run::<()>(&mut vm, "Go"), FaultKind::Native, place);
        vm.collect_garbage();
        PANICS_IN.set("");
        run::<()>(&mut vm, "Go")?;
    }
    Ok(())
}

#[test]
fn a_panic_in_a_default() -> Result<()> {
    survives_a_panic_in("default")
}

#[test]
fn a_panic_in_a_clone() -> Result<()> {
    survives_a_panic_in("clone")
}

#[test]
fn a_panic_in_a_hash() -> Result<()> {
    survives_a_panic_in("hash")
}

#[test]
fn a_panic_in_a_drop_and_in_the_fault_handler() -> Result<()> {
    survives_a_panic_in("drop")
}

#[test]
fn a_panic_in_a_native() -> Result<()> {
    survives_a_panic_in("native")
}

#[test]
fn a_panic_in_the_print_handler() -> Result<()> {
    survives_a_panic_in("print")
}
