//! Values that only name something: a game's handle structs, and tasks.

use bpvm::{ErrorKind, Module, Result, Task, UClass, UStruct, Value, Vm, ufunction};

use crate::{assert_fails, in_every_tier, run, start};

#[derive(UStruct, Clone, Copy, Debug, Default, PartialEq)]
struct Entity {
    #[uproperty(hidden)]
    bits: u64,
}

const LARGE: Entity = Entity { bits: u64::MAX - 1 };

#[ufunction]
fn large_entity() -> Entity {
    LARGE
}

#[derive(UClass, Default)]
struct Holder {
    #[uproperty]
    entity: Entity,
    #[uproperty]
    job: Task,
}

fn natives() -> Module {
    Module::new().register::<large_entity>().register::<Holder>()
}

const SCRIPT: &str = r#"
    blueprint Keeper : Holder {
        var Other: Entity;
        var Jobs: Array<Task>;
        function Fill() { Entity = LargeEntity(); Other = Entity; }
    }
    function Echo() -> Entity { return [LargeEntity()][0]; }
    event Sleep() { await Delay(1.0); }
    function Stop(Job: Task) { Job.Cancel(); }
    function StopAll(Jobs: Array<Task>) { for Job in Jobs { Job.Cancel(); } }"#;

#[test]
fn a_hidden_u64_keeps_all_of_its_bits_also_as_text() {
    in_every_tier(&natives(), SCRIPT, |vm| {
        assert_eq!(run::<Entity>(vm, "Echo")?, LARGE);
        let [first, second] = [vm.create("Keeper")?, vm.create("Keeper")?];
        vm.call_by_name(&first, "Fill")?;
        assert_eq!(vm.get(vm.cast::<Holder>(&first)?)?.entity, LARGE);
        for property in ["Entity", "Other"] {
            let text = vm.export_property(&first, property)?;
            vm.import_property(&second, property, &text)?;
            let printed = vm.import_property(&second, property, "Entity()");
            assert_fails(printed, ErrorKind::Syntax, "without its hidden field `Bits`");
            assert_eq!(vm.get_property(&second, property)?.to::<Entity>()?, LARGE);
        }
        let loaded = vm.save_object_json(&first).and_then(|json| vm.load_object_json(&json))?;
        assert_eq!(vm.get(vm.cast::<Holder>(&loaded.object)?)?.entity, LARGE);
        Ok(())
    });
}

#[test]
fn a_task_is_foreign_to_other_vms_whichever_way_it_comes() -> Result<()> {
    let mut other = Vm::builder().with_stdlib().module(natives()).build()?;
    other.load_source("other.bp", SCRIPT)?;
    let foreign = start(&mut other, "Sleep")?;
    in_every_tier(&natives(), SCRIPT, |vm| {
        let own = start(vm, "Sleep")?;
        assert_ne!(own, foreign);
        assert!(!foreign.is_running(vm) && foreign.stack(vm).is_empty());

        let stop = vm.find_function("Stop")?;
        let stop_all = vm.find_function("StopAll")?;
        let keeper = vm.create("Keeper")?;
        let outcomes = [
            foreign.cancel(vm),
            vm.cancel_tasks(&[own, foreign]),
            foreign.locals(vm, 0).map(drop),
            stop.typed::<(Task,), ()>()?.call(vm, None, (foreign,)),
            stop_all.typed::<(Vec<Task>,), ()>()?.call(vm, None, (vec![foreign],)),
            stop.params().set("Job", foreign).map(drop),
            stop_all.params().set("Jobs", vec![foreign]).map(drop),
            vm.set_property(&keeper, "Job", foreign),
            vm.set_property(&keeper, "Jobs", vec![foreign]),
        ];
        for outcome in outcomes {
            assert_fails(outcome, ErrorKind::ForeignHandle, "the task belongs to another VM");
        }
        assert!(own.is_running(vm));

        vm.set_property(&keeper, "Jobs", vec![own, Task::default()])?;
        let jobs: Value = vm.get_property(&keeper, "Jobs")?;
        assert_eq!(jobs.to::<Vec<Task>>()?, [own, Task::default()]);
        let text = vm.export_property(&keeper, "Jobs")?;
        assert_fails(vm.import_property(&keeper, "Jobs", &text), ErrorKind::Syntax, "`Task`");
        let mut params = stop_all.params();
        params.set("Jobs", jobs)?;
        assert_eq!(params.get::<Vec<Task>>("Jobs")?[0], own);
        vm.process_event(None, &stop_all, &mut params)?;
        assert!(!own.is_running(vm));
        Ok(())
    });
    assert!(foreign.is_running(&other));
    Ok(())
}
