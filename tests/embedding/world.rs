//! Actors, levels and players, from the host's side.

use bpvm::glam::DVec3;
use bpvm::{
    Actor, Class, CreateOptions, ErrorKind, FaultKind, Gameplay, Module, Obj, Result, Runtime,
    UClass, ufunction, ufunctions,
};

use crate::{assert_fails, limit_steps, logged, run};

#[derive(UClass, Default)]
#[repr(C)]
struct Rocket {
    #[uparent]
    base: Actor,
    #[uproperty]
    fuel: u32,
}

#[ufunctions]
impl Rocket {
    #[ufunction(override)]
    fn tick(&mut self, delta_seconds: f64) {
        self.base.location.y += f64::from(self.fuel) * delta_seconds;
    }

    #[ufunction(override)]
    fn before_destroy(runtime: &mut Runtime, this: Obj<Self>) -> Result<()> {
        runtime.print("the engine stops");
        Actor::before_destroy_implementation(runtime, this.upcast())
    }

    #[ufunction]
    fn reset(&mut self) {
        *self = Self::default();
    }
}

#[test]
fn a_native_actor_ticks_and_ends_like_a_scripted_one() {
    let script = r#"
        blueprint Flame : ActorComponent { override event EndPlay() { Print("out"); } }
        blueprint Probe : Rocket {
            override event BeginPlay() { AddComponent(Flame); Print("{self} has {Fuel}"); }
            override event Tick(DeltaSeconds: float) { super.Tick(DeltaSeconds * 2); }
            override event EndPlay() { Print("ends"); }
        }"#;
    logged(&Module::new().register::<Rocket>(), script, |vm, log| {
        let options = CreateOptions::new().set("Fuel", 3).set("Location.X", 1.0);
        let rocket = vm.spawn_with("Rocket", &options)?;
        let probe = vm.spawn_with("Probe", &options.name("Voyager"))?;
        log.expect(&["Voyager has 3"]);
        vm.collect_garbage();
        vm.tick(0.5)?;
        assert_eq!(vm.get(rocket)?.location, DVec3::new(1.0, 1.5, 0.0));
        assert_eq!(vm.get(probe)?.location, DVec3::new(1.0, 3.0, 0.0));
        assert_eq!(
            (vm.actors_of("Actor")?, vm.actors_of("Probe")?),
            (vec![rocket, probe], vec![probe])
        );

        vm.call_by_name(probe, "Reset")?;
        vm.destroy(probe)?;
        log.expect(&["the engine stops", "ends", "out"]);
        assert_eq!(vm.actors_of("Rocket")?, [rocket]);
        assert_fails(vm.spawn("Flame"), ErrorKind::WrongClass, "`Flame` is not a `Actor`");
        Ok(())
    });
}

#[test]
fn a_limit_fault_in_end_play_still_ends_the_actor_and_all_that_is_its_own() {
    let script = r#"
        blueprint Stubborn : Pawn {
            default AIControllerClass = AIController;
            component Mount: ChildActorComponent(ChildClass: Actor);
            override event BeginPlay() {
                AddComponent(ActorComponent);
                defer { Print("cancelled"); }
                await Delay(1.0);
            }
            override event EndPlay() { while true {} }
        }
        blueprint Next : LevelScript {}"#;
    logged(&Module::new(), script, |vm, log| {
        limit_steps(vm, 3000);
        vm.collect_garbage();
        let before = vm.statistics().heap_bytes;
        let actor = vm.spawn("Stubborn")?;
        assert_fails(vm.destroy(actor), FaultKind::BudgetExceeded, "EndPlay");
        vm.tick(2.0)?;
        vm.collect_garbage();
        assert_eq!((vm.actors_of("Actor")?, vm.statistics().heap_bytes), (vec![], before));
        log.expect(&[]);

        // A level change cancels waits before it ends actors, so this time the `defer` runs.
        vm.spawn("Stubborn")?;
        assert_fails(vm.open_level("Next"), FaultKind::BudgetExceeded, "EndPlay");
        log.expect(&["cancelled"]);
        vm.tick(0.1)?;
        assert_eq!((vm.actors_of("Next")?.len(), vm.actors_of("Actor")?.len()), (1, 3));
        Ok(())
    });
}

const LEVELS: &str = r#"
    blueprint Hero : Pawn {
        override event BeginPlay() { BindAxis("Steer", Steer); BindAction("Jump", Jump, InputEvent.Released); }
        function Steer(Value: float) { Location.X += Value; }
        function Jump() { Print("{self} jumps"); }
        override event EndPlay() { Print("{self} ends"); }
    }
    blueprint Rules : GameMode {
        default PawnClass = Hero;
        override function PreLogin(Name: string) -> bool { return Name != "Mallory"; }
    }
    blueprint Field : LevelScript { default GameModeClass = Rules; }
    blueprint Progress : GameInstance {}
    blueprint Other : GameInstance {}"#;

#[test]
fn players_come_and_go() {
    logged(&Module::new(), LEVELS, |vm, log| {
        vm.open_level("Field")?;
        let joined = ["Ada", "Mallory", "Bo"].map(|name| vm.add_player(name).unwrap());
        assert_eq!(joined, [Some(0), None, Some(1)]);
        vm.set_axis(1, "Steer", 0.5)?;
        vm.release_action(1, "jump")?;
        for _ in 0..2 {
            vm.tick(0.1)?;
        }
        log.expect(&["Hero_1 jumps"]);
        let heroes = vm.actors_of("Hero")?;
        assert_eq!([vm.get(heroes[0])?.location.x, vm.get(heroes[1])?.location.x], [0.0, 1.0]);

        vm.remove_player(0)?;
        log.expect(&["Hero_0 ends"]);
        assert_eq!(vm.player_controller(0)?, None);
        assert_fails(vm.remove_player(0), ErrorKind::NotFound, "no player 0");
        assert_fails(vm.press_action(0, "Jump"), ErrorKind::NotFound, "no player 0");
        assert_fails(vm.set_axis(1, "Steer", f64::NAN), FaultKind::OutOfRange, "NaN");
        assert_eq!(vm.add_player("Cy")?, Some(0));
        let flood = (0..5000).try_for_each(|_| vm.press_action(0, "Jump"));
        assert_fails(flood, FaultKind::OutOfRange, "more than 4096 inputs");
        Ok(())
    });
}

#[test]
fn a_level_opens_at_once_between_frames_and_otherwise_at_the_end() {
    logged(&Module::new(), LEVELS, |vm, log| {
        assert_fails(vm.open_level("Hero"), ErrorKind::WrongClass, "LevelScript");
        vm.open_level("Field")?;
        vm.add_player("Ada")?;
        let first = vm.game_mode()?;
        vm.begin_frame(0.1)?;
        vm.open_level("Field")?;
        vm.deliver_input().and_then(|()| vm.tick_actors()).and_then(|()| vm.run_timers())?;
        assert_eq!(vm.game_mode()?, first);
        vm.end_frame()?;
        log.expect(&["Hero_0 ends"]);
        assert!(vm.game_mode()?.is_some_and(|mode| Some(mode) != first));

        vm.close_level()?;
        log.expect(&["Hero_1 ends"]);
        assert_eq!((vm.actors_of("Actor")?, vm.game_state()?), (vec![], None));
        Ok(())
    });
}

#[test]
fn the_host_may_choose_the_game_instance() {
    logged(&Module::new(), LEVELS, |vm, _| {
        assert_fails(vm.game_instance(), FaultKind::Native, "both `Progress` and `Other`");
        vm.set_game_instance_class("Other")?;
        let instance = vm.game_instance()?;
        vm.open_level("Field")?;
        vm.collect_garbage();
        assert_eq!((vm.game_instance()?, vm.name_of(instance)?.as_str()), (instance, "Other_0"));
        assert_fails(vm.set_game_instance_class("Progress"), ErrorKind::WrongOrder, "already");
        Ok(())
    });
}

/// It ignores its class, which a native with a typed result must not.
#[ufunction]
fn everyone(
    runtime: &mut Runtime,
    #[uparam(types_result)] _class: Class<Actor>,
) -> Result<Vec<Obj<Actor>>> {
    runtime.actors_of("Actor")
}

#[test]
fn a_typed_result_is_checked() {
    let script = "
        blueprint Grunt : Actor { var Health = 5; }
        function Health() -> int { return Everyone(Grunt).Last().Health; }";
    logged(&Module::new().register::<everyone>(), script, |vm, _| {
        vm.spawn("Grunt")?;
        assert_eq!(run::<i64>(vm, "Health")?, 5);
        vm.spawn("Pawn")?;
        assert_fails(run::<i64>(vm, "Health"), FaultKind::Native, "Pawn_0, which is not a `Grunt`");
        Ok(())
    });
}

#[test]
fn the_root_set_keeps_objects_until_they_are_taken_out() {
    logged(&Module::new(), "blueprint Note {}", |vm, _| {
        let mut notes = Vec::new();
        for _ in 0..130 {
            let note = *vm.create("Note")?;
            vm.add_to_root(note)?;
            notes.push(note);
        }
        for note in notes.iter().step_by(2) {
            vm.remove_from_root(*note);
        }
        vm.collect_garbage();
        assert!(
            notes.iter().enumerate().all(|(index, note)| vm.is_valid(*note) == (index % 2 == 1))
        );
        Ok(())
    });
}
