//! Properties that stand for components.

use bevy_ecs::entity_disabling::Disabled;
use bevy_math::IVec2;

use super::*;

const TROLL: &str = r#"
blueprint Troll : EntityActor {
    @Meta(Component: "Health") var Life = Health(Current: 9);
    @Meta(Component: "Velocity") var Pace: Vector;
    var Healing = 0;

    override event BeginPlay() { Note("begins with {Life.Current}"); }
    override event Tick(Seconds: float) { Life.Current += Healing; }
    override event EndPlay() { Life.Rate = -1; }
    event Heal(By: int) { Healing = By; }
    function Current() -> int { return Life.Current; }
    function Speed() -> float { return Pace.X; }
}"#;

fn health(game: &mut Game, entity: Entity) -> (u8, f32) {
    let health = game.world().get::<Health>(entity).unwrap();
    (health.current, health.rate)
}

fn troll(game: &mut Game, current: u8) -> Entity {
    game.spawn((Script::new("Troll"), Health { current, rate: 0.5 }, Velocity(Vec3::X)))
}

#[test]
fn each_side_sees_what_the_other_has_changed_and_only_changes_are_marked() {
    let mut game = Game::new(TROLL);
    let troll = troll(&mut game, 3);
    game.app.add_systems(Last, |mut log: ResMut<Log>, changed: Query<(), Changed<Health>>| {
        log.lines.push(changed.count().to_string());
    });
    assert_eq!(game.play(3), "begins with 3; 1; 0; 0");

    game.world().call_script::<()>(troll, "Heal", (2,)).unwrap();
    assert_eq!(game.play(2), "1; 1");
    assert_eq!(health(&mut game, troll), (7, 0.5));

    game.world().get_mut::<Health>(troll).unwrap().current = 20;
    game.play(1);
    assert_eq!(health(&mut game, troll), (22, 0.5));

    // A call between two frames sees a change at once.
    game.world().get_mut::<Velocity>(troll).unwrap().0.x = 4.0;
    assert_eq!(game.world().call_script::<f32>(troll, "Speed", ()).unwrap(), 4.0);
}

#[test]
fn a_missing_component_comes_from_the_property_and_a_removed_one_stays_away() {
    let mut game = Game::new(TROLL);
    let troll = game.spawn(Script::new("Troll"));
    assert_eq!(game.play(1), "begins with 9");
    assert_eq!(health(&mut game, troll), (9, 0.0));

    game.world().entity_mut(troll).remove::<Health>();
    game.save(&format!("{TROLL}\n"));
    game.play(1);
    assert!(game.world().get::<Health>(troll).is_none());

    game.world().entity_mut(troll).insert(Health { current: 2, rate: 0.0 });
    game.world().call_script::<()>(troll, "Heal", (1,)).unwrap();
    game.play(1);
    assert_eq!(health(&mut game, troll), (3, 0.0));

    // What the script has assigned meanwhile is dropped, even if the new component is just like the old one.
    game.world().entity_mut(troll).remove::<Health>();
    game.play(5);
    game.world().entity_mut(troll).insert(Health { current: 3, rate: 0.0 });
    game.play(1);
    assert_eq!(health(&mut game, troll), (4, 0.0));
}

#[test]
fn a_script_never_sees_the_property_and_the_component_differ() {
    let mut game = Game::new(
        r#"blueprint Troll : EntityActor {
            @Meta(Component: "Health") var Life: Health;
            override event BeginPlay() {
                Life.Current = 5;
                Note(Entity.Health.Current);
                Entity.Health.Current += 1;
                Note(Life.Current);
                Life.Rate = 8;
                Entity.InsertHealth(Health(Current: 30, Rate: 2));
                Note("{Life.Current} {Life.Rate}");
            }
        }"#,
    );
    let troll = troll(&mut game, 1);
    assert_eq!(game.play(2), "5; 6; 30 2.0");
    assert_eq!(health(&mut game, troll), (30, 2.0));
}

#[test]
fn changes_to_different_fields_are_both_kept_and_on_the_same_one_the_component_wins() {
    #[ufunction]
    fn hurt(#[context] world: &mut World, entity: Entity) {
        world.get_mut::<Health>(entity).unwrap().current -= 1;
    }

    let script = r#"blueprint Troll : EntityActor {
        @Meta(Component: "Health") var Life: Health;
        override event Tick(Seconds: float) { Life.Rate += 0.1; Life.Current = 100; Hurt(Entity); }
    }"#;
    let plugin = plugin().with_vm(|vm| vm.register::<hurt>());
    let mut game = Game::with(plugin, &[("scripts/game.bp", script.as_bytes())]);
    let troll = troll(&mut game, 10);
    game.play(1);
    let before = health(&mut game, troll);
    game.play(2);
    let after = health(&mut game, troll);
    assert_eq!(after.0, before.0 - 2);
    assert!((after.1 - before.1 - 0.2).abs() < 1e-6, "{before:?} and then {after:?}");
}

#[test]
fn a_number_that_does_not_fit_is_reported_and_the_property_is_put_back() {
    let mut game = Game::new(TROLL);
    let troll = troll(&mut game, 200);
    game.play(1);
    game.world().call_script::<()>(troll, "Heal", (100,)).unwrap();
    let errors = game.errors();
    assert!(errors.contains("the `Health` of the entity") && errors.contains("300"), "{errors}");
    assert_eq!(health(&mut game, troll), (200, 0.5));
    assert_eq!(game.world().call_script::<i64>(troll, "Current", ()).unwrap(), 200);
}

#[test]
fn a_reload_may_bind_move_and_unbind_a_property() {
    let unbound = TROLL.replace(r#"@Meta(Component: "Health")"#, "");
    let mut game = Game::new(&unbound);
    let troll = troll(&mut game, 3);
    let current = |game: &mut Game| game.world().call_script::<i64>(troll, "Current", ()).unwrap();
    assert_eq!(game.play(1), "begins with 9");

    game.save(TROLL);
    assert_eq!(current(&mut game), 3);

    game.save(&TROLL.replace("EntityActor {", "EntityActor { var First = [1];"));
    game.world().call_script::<()>(troll, "Heal", (1,)).unwrap();
    game.play(2);
    assert_eq!(health(&mut game, troll), (5, 0.5));

    // The old scripts run on after a mistake, and are still bound.
    game.save("blueprint {");
    game.errors();
    let before = health(&mut game, troll).0;
    game.play(2);
    assert_eq!(health(&mut game, troll).0, before + 2);

    game.save(&unbound);
    let before = health(&mut game, troll);
    game.play(2);
    assert_eq!(health(&mut game, troll), before);
    assert!(current(&mut game) >= i64::from(before.0) + 2);
}

#[test]
fn an_entity_that_loses_its_script_keeps_what_end_play_has_assigned() {
    let mut game = Game::new(TROLL);
    let troll = troll(&mut game, 3);
    game.play(1);
    game.world().entity_mut(troll).remove::<Script>();
    game.play(2);
    assert_eq!(health(&mut game, troll), (3, -1.0));

    game.world().entity_mut(troll).insert((Script::new("Troll"), Health { current: 4, rate: 0.0 }));
    assert_eq!(game.play(1), "begins with 4");
    // The new actor takes over before the old one's memory is used again.
    game.world().entity_mut(troll).insert(Script::new("Troll"));
    assert_eq!(game.play(1), "begins with 4");
    assert_eq!(health(&mut game, troll), (4, -1.0));
}

#[test]
fn a_component_in_a_sparse_set_is_bound_too() {
    #[derive(Component, Reflect, Debug, PartialEq)]
    #[component(storage = "SparseSet")]
    struct Burning {
        seconds: f64,
        is_spreading: bool,
        source: Entity,
    }

    let script = r#"blueprint Log : EntityActor {
        @Meta(Component: "Burning") var Fire: Burning;
        override event Tick(Seconds: float) {
            Fire.Seconds += 1;
            if Fire.IsSpreading { Fire.Source = Entity; }
        }
    }"#;
    let plugin = plugin().with_component::<Burning>();
    let mut game = Game::with(plugin, &[("scripts/game.bp", script.as_bytes())]);
    let source = game.spawn(());
    let log =
        game.spawn((Script::new("Log"), Burning { seconds: 0.0, is_spreading: false, source }));
    game.play(1);
    game.world().entity_mut(log).insert(Burning { seconds: 10.0, is_spreading: true, source });
    game.play(2);
    let wanted = Burning { seconds: 12.0, is_spreading: true, source: log };
    assert_eq!(game.world().get(log), Some(&wanted));
}

#[test]
fn a_property_that_cannot_stand_for_its_component_is_reported_as_the_scripts_load() {
    let mut game = Game::new(
        r#"blueprint Wrong : EntityActor {
            @Meta(Component: "Helth") var Misspelt: Health;
            @Meta(Component: "Health") var Number: int;
            @Meta(Component: "Mind") var Deep: Mind;
            @Meta(Component: "Velocity") var First: Vector;
            @Meta(Component: "Velocity") var Second: Vector;
        }
        blueprint Child : Wrong {}
        blueprint Letter { @Meta(Component: "Health") var Life: Health; }"#,
    );
    assert_eq!(
        game.errors().lines().collect::<Vec<_>>(),
        [
            "`Letter.Life` cannot stand for `Health`, since only an actor has an entity",
            "`Wrong.Deep` cannot stand for `Mind`, since that is not made of numbers, bools, vectors and entities alone: use `Entity.Mind`",
            "`Wrong.Misspelt` cannot stand for `Helth`, since the game has not exposed such a component",
            "`Wrong.Number` cannot stand for `Health`, since its type is `int`, and has to be `Health`",
            "`Wrong.Second` cannot stand for `Velocity`, since `First` does already",
        ]
    );
    let child = game.spawn(Script::new("Child"));
    game.play(1);
    assert_eq!(game.world().get(child), Some(&Velocity(Vec3::ZERO)));
}

#[test]
fn thousands_in_several_tables_all_stay_in_step() {
    let mut game = Game::new(
        r#"blueprint Runner : EntityActor {
            @Meta(Component: "Health") var Life: Health;
            @Meta(Component: "Velocity") var Pace: Vector;
            override event Tick(Seconds: float) {
                Location += Pace;
                Life.Current += 1;
                // Objects are freed meanwhile, so that the others have to be found again.
                if Pace.X == 7.0 && Life.Current == 2 { Destroy(); }
            }
        }"#,
    );
    let runners: Vec<_> = (0..2000_u16)
        .map(|number| {
            let pace = Velocity(Vec3::X * f32::from(number));
            let mut runner = game.world().spawn((Script::new("Runner"), pace));
            if number % 3 == 0 {
                runner.insert(Foe);
            }
            runner.id()
        })
        .collect();
    game.play(4);
    game.world()
        .with_scripts(|runtime| {
            runtime.collect_garbage();
            Ok(())
        })
        .unwrap();
    game.play(1);
    let frames = health(&mut game, runners[0]).0;
    assert!(frames >= 4);
    for (number, runner) in (0_u16..).zip(runners) {
        if number == 7 {
            assert!(game.world().get_entity(runner).is_err());
            continue;
        }
        assert_eq!(health(&mut game, runner).0, frames);
        assert_eq!(game.place(runner)[0].round(), f32::from(number) * f32::from(frames));
    }
}

#[test]
fn a_disabled_entity_stays_in_step_through_changes_and_reloads() {
    #[derive(Component)]
    #[component(storage = "SparseSet")]
    struct Pooled;

    let script = TROLL
        .replace("Life.Current += Healing;", "Life.Current += Healing; Location.Y += Healing;");
    let mut game = Game::new(&script);
    game.world().register_disabling_component::<Pooled>();
    let trolls = [troll(&mut game, 3), troll(&mut game, 3)];
    game.play(1);
    game.world().entity_mut(trolls[0]).insert(Disabled);
    game.world().entity_mut(trolls[1]).insert(Pooled);
    game.save(&format!("{script}\n"));
    for troll in trolls {
        game.world()
            .entity_mut(troll)
            .insert((Health { current: 50, rate: 2.0 }, Transform::from_xyz(7.0, 0.0, 0.0)));
    }
    game.play(2);
    for troll in trolls {
        game.world().entity_mut(troll).remove::<(Disabled, Pooled)>();
    }
    game.play(1);
    for troll in trolls {
        game.world().call_script::<()>(troll, "Heal", (1,)).unwrap();
    }
    game.play(1);
    for troll in trolls {
        assert_eq!((health(&mut game, troll), game.place(troll)), ((51, 2.0), [7.0, 1.0, 0.0]));
    }
}

#[test]
fn an_observer_sees_what_an_actor_has_assigned_last() {
    let mut game = Game::new(
        r#"blueprint Troll : EntityActor {
            @Meta(Component: "Health") var Life: Health;
            override event Tick(Seconds: float) {
                Life.Current += 10;
                if Life.Current == 11 { Destroy(); } else { Entity.Despawn(); }
            }
        }"#,
    );
    game.app.add_observer(
        |event: On<Remove, Health>, all: Query<&Health>, mut log: ResMut<Log>| {
            log.lines.push(all.get(event.entity).unwrap().current.to_string());
        },
    );
    troll(&mut game, 1);
    assert_eq!(game.play(2), "11");
    troll(&mut game, 2);
    assert_eq!(game.play(2), "12");
}

#[test]
fn a_first_value_outranks_a_required_default_and_one_that_does_not_fit_is_only_reported() {
    #[derive(Component, Reflect)]
    #[require(Health)]
    struct Armour(f32);

    let script = r#"
        blueprint Knight : EntityActor {
            @Meta(Component: "Armour") var Plate = 2.0;
            @Meta(Component: "Health") var Life = Health(Current: 40);
        }
        blueprint Giant : EntityActor {
            @Meta(Component: "Health") var Life = Health(Current: 300);
            function Shrink() -> int { Entity.InsertHealth(Health(Current: 30)); return Life.Current; }
        }"#;
    let plugin = plugin().with_component::<Armour>();
    let mut game = Game::with(plugin, &[("scripts/game.bp", script.as_bytes())]);
    let knight = game.spawn(Script::new("Knight"));
    game.play(1);
    assert_eq!(health(&mut game, knight), (40, 0.0));

    let giant = game.spawn(Script::new("Giant"));
    let errors = game.errors();
    assert!(errors.contains("gets no `Health` from `Life`") && errors.contains("300"), "{errors}");
    assert_eq!(game.world().call_script::<i64>(giant, "Shrink", ()).unwrap(), 30);
}

#[test]
fn nested_mixed_and_long_components_cross_whole() {
    #[derive(Component, Reflect, Default, Debug, PartialEq)]
    struct Mixed {
        cell: IVec2,
        is_lit: bool,
        way: Vec3,
        depth: i8,
        age: f64,
    }

    #[derive(Component, Reflect, Default, Debug, PartialEq)]
    struct Nested {
        count: u16,
        inner: Mixed,
    }

    #[derive(Component, Reflect, Default, Debug, PartialEq)]
    struct Digits {
        a: u8,
        b: u8,
        c: u8,
        d: u8,
        e: u8,
        f: u8,
        g: u8,
        h: u8,
        i: u8,
    }

    let script = r#"blueprint Probe : EntityActor {
        @Meta(Component: "Mixed") var Flat: Mixed;
        @Meta(Component: "Nested") var Deep: Nested;
        @Meta(Component: "Digits") var Row: Digits;
        event Copy() {
            Flat.IsLit = true;
            Flat.Depth -= 1;
            Deep = Nested(Count: Row.A + Row.I, Inner: Flat);
            Row.H = Flat.Cell.Y;
        }
        event Overflow() { Flat.Cell.X = 5; Flat.Depth = 128; Deep.Count = 5; Deep.Inner.Depth = 128; }
    }"#;
    let plugin =
        plugin().with_component::<Mixed>().with_component::<Nested>().with_component::<Digits>();
    let mut game = Game::with(plugin, &[("scripts/game.bp", script.as_bytes())]);
    let mixed =
        |is_lit, depth| Mixed { cell: IVec2::new(-1, 2), is_lit, way: Vec3::Z, depth, age: 0.1 };
    let digits = |h| Digits { a: 1, h, i: 9, ..Digits::default() };
    let probe = game.spawn((Script::new("Probe"), mixed(false, -3), digits(0)));
    let check = |game: &mut Game| {
        assert_eq!(game.world().get(probe), Some(&mixed(true, -4)));
        assert_eq!(game.world().get(probe), Some(&Nested { count: 10, inner: mixed(true, -4) }));
        assert_eq!(game.world().get(probe), Some(&digits(2)));
    };
    game.world().call_script::<()>(probe, "Copy", ()).unwrap();
    check(&mut game);

    // No field is written if a later one does not fit.
    game.world().call_script::<()>(probe, "Overflow", ()).unwrap();
    assert_eq!(game.errors().matches("cannot be brought in step").count(), 2);
    check(&mut game);
}
