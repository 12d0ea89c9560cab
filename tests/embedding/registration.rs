//! Registering natives: in any order, all at once, later on, and wrongly.

use bpvm::{ErrorKind, Module, Register, Result, UClass, UStruct, Vm, ufunction, ufunctions};

use crate::{assert_fails, run};

mod game {
    use super::*;

    #[derive(UClass, Default)]
    #[repr(C)]
    pub struct Archer {
        #[uparent]
        base: Unit,
    }

    pub mod inner {
        #[bpvm::ufunction]
        fn range() -> i32 {
            30
        }
    }

    #[derive(UClass)]
    pub struct Unit {
        #[uproperty]
        health: i32,
    }

    impl Default for Unit {
        fn default() -> Self {
            Self { health: 70 }
        }
    }
}

#[derive(UClass, Default)]
#[uclass(name = "UNIT")]
struct Rival;

#[derive(UClass, Default)]
#[repr(C)]
struct Shadow {
    #[uparent]
    base: game::Unit,
    #[uproperty]
    health: f32,
}

#[derive(UClass, Default)]
struct Stray;

#[ufunctions]
impl Stray {
    #[ufunction(override)]
    fn construct(&mut self, _extra: i32) {}
}

#[derive(UStruct, Clone, Default)]
struct Tree {
    children: Vec<Tree>,
}

#[ufunction]
fn train(_unit: bpvm::Obj<game::Archer>) {}

#[ufunction(pure)]
fn lerp() -> &'static str {
    "the game's own"
}

#[test]
fn a_module_registers_all_inside_it_in_any_order() -> Result<()> {
    let mut vm = Vm::builder()
        .register::<game::Archer>()
        .register_all_in("embedding::registration::game")
        .build()?;
    vm.load_source("a.bp", "function Sum() -> int { return new Archer().Health + Range(); }")?;
    assert_eq!(run::<i64>(&mut vm, "Sum")?, 100);
    assert!(vm.find_class("Rival").is_err());
    assert_fails(
        Vm::builder().register_all_in("embedding::registration::gam").build(),
        ErrorKind::Registration,
        "nothing is declared",
    );
    Ok(())
}

#[test]
fn a_running_vm_takes_more_natives_or_stays_as_it_was() -> Result<()> {
    let mut vm = Vm::builder().register::<game::Unit>().build()?;
    vm.load_source("a.bp", "blueprint Knight : Unit { } function Train() { }")?;
    let knight = vm.create("Knight")?;
    let clashing = Module::new().register::<game::Archer>().register::<train>();
    assert_fails(
        vm.add_module(&clashing),
        ErrorKind::Registration,
        "`Train` in `embedding::registration` clashes with `Train` in `a.bp`",
    );
    assert!(vm.find_class("Archer").is_err());

    vm.add_module(&Module::new().register::<game::Archer>())?;
    vm.load_source(
        "b.bp",
        "function Both(K: Knight) -> int { return K.Health + new Archer().Health; }",
    )?;
    assert_eq!(
        vm.find_function("Both")?.typed::<(bpvm::Obj,), i64>()?.call(&mut vm, None, (*knight,))?,
        140
    );
    Ok(())
}

#[test]
fn mistakes_name_both_sides() {
    #[track_caller]
    fn assert_refused<T: Register>(others: Module, words: &str) {
        assert_fails(
            Vm::builder().module(others).register::<T>().build(),
            ErrorKind::Registration,
            words,
        );
    }
    let unit = || Module::new().register::<game::Unit>();
    assert_refused::<game::Archer>(
        Module::new(),
        "game::Archer`: its parent: `embedding::registration::game::Unit` is not registered",
    );
    assert_refused::<Rival>(
        unit(),
        "`UNIT` in `embedding::registration` clashes with `Unit` in `embedding::registration::game`",
    );
    assert_refused::<Shadow>(
        unit(),
        "Shadow`: `Health` in `embedding::registration` clashes with `Health` in",
    );
    assert_refused::<train>(
        unit(),
        "`Train`: `Unit`: `embedding::registration::game::Archer` is not registered",
    );
    assert_refused::<Stray>(unit(), "does not match `Construct()`");
    assert_refused::<Tree>(unit(), "contains itself");
}

#[test]
fn a_games_native_hides_the_librarys() -> Result<()> {
    let mut vm = Vm::builder().with_stdlib().register::<lerp>().build()?;
    vm.load_source("a.bp", "function Which() -> string { return Lerp(); }")?;
    assert_eq!(run::<String>(&mut vm, "Which")?, "the game's own");
    assert_eq!(vm.find_function("bpvm.Lerp")?.parameters().len(), 3);
    Ok(())
}
