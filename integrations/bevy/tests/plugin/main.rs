//! The plugin in an app without a window.

mod bound;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bevy_app::prelude::*;
use bevy_asset::prelude::*;
use bevy_ecs::prelude::*;
use bevy_ecs::system::RunSystemOnce;
use bevy_input::prelude::*;
use bevy_math::{Quat, Vec3};
use bevy_reflect::prelude::*;
use bevy_time::{Fixed, Time, TimePlugin, TimeUpdateStrategy};
use bevy_transform::prelude::*;
use bpvm_bevy::bpvm::{self, Tier, ufunction};
use bpvm_bevy::{
    InputMap, Script, ScriptActor, ScriptError, ScriptPlugin, ScriptSource, Scripts, ScriptsLoaded,
    WorldScripts,
};

#[derive(Component, Reflect, Default, Debug, PartialEq)]
struct Health {
    current: u8,
    rate: f32,
}

#[derive(Component, Reflect, Debug, PartialEq)]
struct Velocity(Vec3);

#[derive(Component, Reflect)]
struct Foe;

#[derive(Reflect, Clone, Debug, Default, PartialEq)]
enum Mood {
    #[default]
    Calm,
    Hunting(Entity),
    Fleeing {
        from: Vec3,
        speed: f32,
    },
}

#[derive(Reflect, Clone, Debug, PartialEq)]
struct Pair(i32, String);

#[derive(Component, Reflect, Default, Debug, PartialEq)]
#[reflect(Default)]
struct Mind {
    mood: Mood,
    target: Option<Entity>,
    path: Vec<Pair>,
    corners: [u8; 2],
    grudges: HashMap<String, u32>,
    secret: u128,
}

#[derive(Resource, Reflect, Default)]
struct Score(i64);

#[derive(Message, Reflect, Clone, Debug, PartialEq)]
struct Hit {
    target: Entity,
    damage: i32,
}

#[derive(Message, Reflect)]
struct Bell;

#[derive(Resource, Default)]
struct Log {
    lines: Vec<String>,
    errors: Vec<String>,
    loads: usize,
}

#[ufunction]
fn note(#[context] world: &mut World, #[uparam(printed)] line: &str) {
    world.resource_mut::<Log>().lines.push(line.to_owned());
}

/// A game's native, which names Bevy's own types.
#[ufunction]
fn push(#[context] world: &mut World, entity: Entity, by: Vec3) -> Option<Vec3> {
    let mut transform = world.get_mut::<Transform>(entity)?;
    transform.translation += by;
    Some(transform.translation)
}

fn plugin() -> ScriptPlugin {
    let components = ScriptPlugin::new("scripts")
        .with_component::<Health>()
        .with_component::<Velocity>()
        .with_component::<Foe>()
        .with_component::<Mind>()
        .with_component::<Transform>();
    components
        .with_resource::<Score>()
        .with_message::<Hit>()
        .with_message::<Bell>()
        .with_vm(|vm| vm.register::<note>().register::<push>())
}

struct Game {
    app: App,
    folder: tempfile::TempDir,
}

impl Game {
    fn new(script: &str) -> Self {
        Self::with(plugin(), &[("scripts/game.bp", script.as_bytes())])
    }

    fn with(plugin: ScriptPlugin, files: &[(&str, &[u8])]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, bytes) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| std::fs::write(path, bytes))
                .unwrap();
        }
        let mut app = App::new();
        let assets = AssetPlugin {
            file_path: folder.path().display().to_string(),
            ..AssetPlugin::default()
        };
        app.add_plugins((TaskPoolPlugin::default(), TimePlugin, assets, TransformPlugin, plugin))
            .init_resource::<Log>();
        app.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_millis(100)));
        app.add_systems(
            Last,
            |mut log: ResMut<Log>,
             mut errors: MessageReader<ScriptError>,
             mut loads: MessageReader<ScriptsLoaded>| {
                log.errors.extend(errors.read().map(|it| it.message.clone()));
                log.loads += loads.read().count();
            },
        );
        let mut game = Self { app, folder };
        game.wait_for_load();
        game
    }

    fn wait_for_load(&mut self) {
        let began = Instant::now();
        while self.log().loads == 0 && self.log().errors.is_empty() {
            assert!(began.elapsed() < Duration::from_secs(60));
            self.app.update();
        }
        self.log().loads = 0;
    }

    fn save(&mut self, script: &str) {
        std::fs::write(self.folder.path().join("scripts/game.bp"), script).unwrap();
        self.world().resource::<AssetServer>().reload("scripts/game.bp");
        self.wait_for_load();
    }

    fn world(&mut self) -> &mut World {
        self.app.world_mut()
    }

    fn log(&mut self) -> &mut Log {
        self.app.world_mut().resource_mut::<Log>().into_inner()
    }

    fn spawn(&mut self, bundle: impl Bundle) -> Entity {
        self.world().spawn(bundle).id()
    }

    /// Plays frames, and gives what has been noted since this was last asked.
    #[track_caller]
    fn play(&mut self, frames: usize) -> String {
        for _ in 0..frames {
            self.app.update();
        }
        assert_eq!(self.log().errors, [""; 0]);
        std::mem::take(&mut self.log().lines).join("; ")
    }

    fn errors(&mut self) -> String {
        self.app.update();
        std::mem::take(&mut self.log().errors).join("\n")
    }

    fn place(&mut self, entity: Entity) -> [f32; 3] {
        self.world()
            .get::<Transform>(entity)
            .unwrap()
            .translation
            .to_array()
            .map(|it| (it * 1000.0).round() / 1000.0)
    }
}

const LIVES: &str = r#"
blueprint Imp : EntityActor {
    override event BeginPlay() { Note("{self} begins at {Location.X}"); }
    override event EndPlay() { Note("{self} ends {Entity.IsAlive()}"); }
    event Die() { Destroy(); }
    event Leave() { Entity.Despawn(); }
    event Breed() { spawn Imp(Location: Vector(X: 7)).Entity.Parent = Entity; }
}
blueprint Plain : Pawn { override event BeginPlay() { Note(EntityOf(self)?.Actor); } }"#;

#[test]
fn an_entity_and_its_actor_end_with_each_other() {
    let mut game = Game::new(LIVES);
    let [first, second, third, fourth] = [1.0, 2.0, 3.0, 4.0]
        .map(|x| game.spawn((Script::new("Imp"), Transform::from_xyz(x, 0.0, 0.0))));
    assert_eq!(
        game.play(1),
        "Imp_0 begins at 1.0; Imp_1 begins at 2.0; Imp_2 begins at 3.0; Imp_3 begins at 4.0"
    );
    game.world().despawn(first);
    game.world().entity_mut(second).remove::<Script>();
    assert_eq!(game.play(1), "Imp_0 ends false; Imp_1 ends true");
    game.world().entity_mut(third).insert(Script::new("Plain"));
    assert_eq!(game.play(1), "Imp_2 ends true; Plain_0");

    game.world().call_script::<()>(fourth, "Breed", ()).unwrap();
    assert_eq!(game.play(1), "Imp_4 begins at 7.0");
    let child = game.world().get::<Children>(fourth).unwrap()[0];
    assert_eq!(
        (game.place(child), game.world().get::<Script>(child).unwrap().class()),
        ([3.0, 0.0, 0.0], "Imp")
    );
    game.world().call_script::<()>(child, "Breed", ()).unwrap();
    game.world().call_script::<()>(child, "Die", ()).unwrap();
    assert_eq!(game.play(1), "Imp_5 begins at 7.0; Imp_4 ends true; Imp_5 ends false");
    game.world().call_script::<()>(fourth, "Leave", ()).unwrap();
    assert_eq!(game.play(1), "Imp_3 ends true");
    assert_eq!(
        [first, second, third, fourth, child].map(|it| game.world().get_entity(it).is_ok()),
        [false, true, true, false, false]
    );
}

#[test]
fn transforms_stay_in_step_and_only_changes_are_marked() {
    type AnyChange = Or<(Changed<Transform>, Changed<Health>, Changed<ScriptActor>)>;

    let mut game = Game::new(
        "blueprint Still : EntityActor { var Way = 0.0; override event Tick(Seconds: float) { Location.X += Way; Entity.Health.Current = 3; }\n event Go(By: float) { Way = By; } function Where() -> Vector { return Location; } }",
    );
    let turned = Transform::from_xyz(10.0, 0.0, 0.0)
        .with_rotation(Quat::from_rotation_y(std::f32::consts::FRAC_PI_2));
    let parent = game.spawn((Script::new("Still"), turned, Health::default()));
    let child = game.spawn((
        Script::new("Still"),
        Transform::from_xyz(0.1, 0.0, 2.0),
        ChildOf(parent),
        Health::default(),
    ));
    game.app.add_systems(Last, |mut log: ResMut<Log>, changed: Query<(), AnyChange>| {
        log.lines.push(changed.count().to_string());
    });
    assert_eq!(game.play(5), "2; 0; 0; 0; 0");
    let is_at = |game: &mut Game, entity, wanted: [f32; 3]| {
        game.world()
            .call_script::<Vec3>(entity, "Where", ())
            .unwrap()
            .abs_diff_eq(wanted.into(), 1e-4)
    };
    assert!(is_at(&mut game, child, [12.0, 0.0, -0.1]));

    game.world().call_script::<()>(parent, "Go", (1.0,)).unwrap();
    assert_eq!(game.play(2), "1; 1");
    assert_eq!([game.place(parent), game.place(child)], [[12.0, 0.0, 0.0], [0.1, 0.0, 2.0]]);
    game.world().call_script::<()>(parent, "Go", (0.0,)).unwrap();
    game.world().call_script::<()>(child, "Go", (1.0,)).unwrap();
    game.world().get_mut::<Transform>(parent).unwrap().translation.y = 5.0;
    game.play(1);
    assert_eq!([game.place(parent), game.place(child)], [[12.0, 5.0, 0.0], [0.1, 0.0, 3.0]]);
    assert!(is_at(&mut game, child, [15.0, 5.0, -0.1]));
}

#[test]
fn an_actor_follows_an_entity_that_leaves_its_parent_and_keeps_its_doubles() {
    let mut game = Game::new(
        "blueprint Snail : EntityActor {
            var Pace = 0.0;
            var Seen = 0.0;
            override event Tick(Seconds: float) { Location.X += Pace; Seen = Location.X; }
            event Go(By: float) { Pace = By; }
            function LastSeen() -> float { return Seen; }
        }",
    );
    let seen =
        |game: &mut Game, snail| game.world().call_script::<f64>(snail, "LastSeen", ()).unwrap();
    let parent = game.spawn(Transform::from_xyz(10.0, 0.0, 0.0));
    let snail =
        game.spawn((Script::new("Snail"), Transform::from_xyz(1.0, 0.0, 0.0), ChildOf(parent)));
    game.play(2);
    assert_eq!(seen(&mut game, snail), 11.0);
    game.world().entity_mut(snail).remove::<ChildOf>();
    game.play(1);
    assert_eq!(seen(&mut game, snail), 1.0);

    // Each step is too small for an `f32`, but they add up.
    game.world().call_script::<()>(snail, "Go", (1e-8,)).unwrap();
    game.play(100);
    assert!((seen(&mut game, snail) - 1.000_001).abs() < 1e-12);
    assert_eq!(game.world().get::<Transform>(snail).unwrap().translation.x, 1.000_001);
}

#[test]
fn components_and_resources_are_typed() {
    let script = r#"
    function Try(It: Entity, Other: Entity) {
        It.Health.Current -= 4;
        It.InsertVelocity(Vector(1, 2, 3));
        It.Velocity.Y *= 2;
        It.Mind.Mood = Mood.Fleeing(It.Velocity, 2.0);
        It.Mind.Target = Other;
        It.Mind.Path = [Pair(1, "a")];
        It.Mind.Corners = [3, 4];
        It.Mind.Grudges["z"] = 1;
        Other.InsertFoe();
        Other.InsertMind(It.Mind);
        Other.Mind.Mood = Mood.Hunting(It);
        It.RemoveFoe();
        if !HasScore() { SetScore(5); }
        SetScore(GetScore() + 1);
        let Fresh = SpawnEntity(Vector(X: 2));
        Note("{QueryFoe() == [Other]} {It.HasFoe()} {It.Mind.Grudges} {Push(Fresh, Vector(Y: 1))} {Fresh.Transform.Location.Y}");
    }
    function Overflow(It: Entity) { It.Health = Health(Rate: 9.0, Current: 256); }
    function Lengthen(It: Entity) { It.Mind.Corners = [1]; }
    function Miss(It: Entity) { Note(It.Health); }"#;
    for tier in [Tier::Interp, Tier::Jit] {
        let mut game = Game::with(
            plugin().with_vm(move |vm| vm.tier(tier)),
            &[("scripts/game.bp", script.as_bytes())],
        );
        let grudges = HashMap::from([("m".to_owned(), 2), ("b".to_owned(), 3)]);
        let it = game.spawn((
            Health { current: 10, rate: 0.1 },
            Foe,
            Mind { path: vec![Pair(0, String::new()); 3], grudges, secret: 77, ..Mind::default() },
        ));
        let other = game.spawn(());
        game.world().call_script::<()>(None, "Try", (it, other)).unwrap();
        assert_eq!(
            game.play(1),
            r#"true false ["b": 3, "m": 2, "z": 1] Vector(X: 2.0, Y: 1.0, Z: 0.0) 1.0"#
        );
        for (function, target, words) in [
            ("Overflow", it, "256"),
            ("Lengthen", it, "2 items"),
            ("Miss", other, "has no `Health`"),
        ] {
            let error =
                game.world().call_script::<()>(None, function, (target,)).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
        let world = game.world();
        let [mind, copy] = [it, other].map(|entity| world.get::<Mind>(entity).unwrap());
        assert_eq!(
            (world.get(it), world.resource::<Score>().0),
            (Some(&Health { current: 6, rate: 0.1 }), 6)
        );
        assert_eq!(
            (&mind.mood, mind.target, &mind.path[..], mind.corners, mind.secret),
            (
                &Mood::Fleeing { from: Vec3::new(1.0, 4.0, 3.0), speed: 2.0 },
                Some(other),
                &[Pair(1, "a".to_owned())][..],
                [3, 4],
                77
            )
        );
        assert_eq!(
            (&copy.mood, &copy.grudges, copy.secret),
            (&Mood::Hunting(it), &mind.grudges, 0)
        );
    }
}

const EARS: &str = r#"
blueprint Ear : EntityActor {
    var Sum = 0;
    override event BeginPlay() {
        while true {
            let It = await NextHit();
            Sum += It.Damage;
            Note("old {Sum}");
        }
    }
}
event Main() { await NextBell(); SendHit(Hit(SpawnEntity(), 100)); }"#;

#[test]
fn messages_are_awaited_through_reloads() {
    let mut game = Game::new(EARS);
    let target = game.spawn(Script::new("Ear"));
    game.play(1);
    game.world().write_message_batch([1, 2].map(|damage| Hit { target, damage }));
    assert_eq!(game.play(3), "old 1; old 3");

    game.save("blueprint Ear {");
    assert!(
        game.errors().contains("game.bp:1") && game.world().get::<ScriptActor>(target).is_some()
    );
    game.save(&EARS.replace("old", "new"));
    game.world().write_message(Bell);
    assert_eq!(game.play(3), "new 103");
}

#[test]
fn a_folder_is_one_program_and_mistakes_do_not_stop_the_app() {
    let utf16: Vec<u8> = "\u{FEFF}function Far() -> string { return \"é\"; }"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let main = "blueprint A : Actor { override event Tick(Seconds: float) { Note(Far()); Note([1][FrameCount()]); } }";
    let files: [(&str, &[u8]); 4] = [
        ("scripts/game.bp", b"function F() { Nope(); }"),
        ("scripts/deep/far.bp", &utf16),
        ("scripts/.game.bp", b"junk"),
        ("scripts/game.bpi", b"junk"),
    ];
    let mut game = Game::with(plugin(), &files);
    let entities = ["A", "Later"].map(|class| game.spawn(Script::new(class)));
    let errors = game.errors();
    assert!(errors.contains("`Nope`"), "{errors}");
    game.save(main);
    let errors = game.errors();
    assert!(errors.contains("gets no `Later`") && errors.contains("OutOfRange"), "{errors}");
    assert_eq!(game.log().lines[0], "é");
    game.world().despawn(entities[0]);
    game.errors();
    game.log().lines.clear();
    game.save("blueprint Later : Actor { override event BeginPlay() { Note(1); await NextFrame(); Quit(); } }");
    assert_eq!((game.play(2), game.app.should_exit()), ("1".to_owned(), Some(AppExit::Success)));

    assert!(Game::with(plugin(), &[("scripts/a.bp", b"\xFF\x00")]).errors().contains("UTF-8"));
    assert!(Game::with(plugin(), &[]).errors().contains("cannot be read"));
}

#[test]
fn an_endless_script_is_a_fault() {
    let mut limits = bpvm::Limits::default();
    limits.steps = 10_000;
    let script = b"blueprint Stuck : Actor { override event BeginPlay() { while true {} } }\nblueprint Fine : Actor { override event BeginPlay() { Note(1); } }";
    let mut game =
        Game::with(plugin().with_vm(move |vm| vm.limits(limits)), &[("scripts/game.bp", script)]);
    game.world().spawn_batch(["Stuck", "Fine"].map(Script::new));
    assert!(game.errors().contains("BudgetExceeded"));
    assert_eq!(game.play(2), "1");
}

#[test]
fn systems_and_observers_call_events() {
    let mut game = Game::new(
        "blueprint Door : EntityActor { event Knock(By: Entity, Force: Vector, How: Mood) { Note(\"{By == Entity} {Force.Z} {How}\"); Entity.InsertFoe(); }\n event Marked() { Note(\"marked\"); } }\nevent Hello() { await NextFrame(); Note(\"hello\"); }",
    );
    game.app.add_observer(|added: On<Add, Foe>, mut scripts: Scripts| {
        scripts.call(added.entity, "Marked", ())
    });
    let system = |mut commands: Commands, mut scripts: Scripts| {
        let door = commands.spawn(Script::new("Door")).id();
        scripts.call(door, "Knock", (door, Vec3::Z, Mood::Calm));
        scripts.call(commands.spawn_empty().id(), "Knock", ());
        scripts.call_global("Hello", ());
    };
    game.world().run_system_once(system).unwrap();
    assert_eq!(game.play(1), "true 1.0 Calm; marked; hello");
    game.world()
        .run_system_once(|mut scripts: Scripts| scripts.call_global("Hello", (1,)))
        .unwrap();
    assert!(game.errors().contains("in a call of `Hello`"));
}

#[test]
fn keys_and_pads_are_actions_in_fixed_frames() {
    let script = b"blueprint Hero : Actor {
        override event BeginPlay() { EnableInput(); BindAction(\"Jump\", () => { Note(\"jump\"); }); BindAction(\"Jump\", () => { Note(\"land\"); }, InputEvent.Released); }
        override event Tick(Seconds: float) { Note(\"{Seconds} {GetPlayerController().GetAxis(\"Move\")}\"); } }";
    let mut game = Game::with(plugin().in_schedule(FixedUpdate), &[("scripts/game.bp", script)]);
    let map = InputMap::new()
        .action("Jump", KeyCode::Space)
        .action("Jump", GamepadButton::South)
        .axis("Move", KeyCode::KeyA, -1.0)
        .axis("Move", GamepadAxis::LeftStickX, 1.0);
    game.app
        .insert_resource(map)
        .insert_resource(Time::<Fixed>::from_seconds(0.2))
        .init_resource::<ButtonInput<KeyCode>>();
    game.spawn(Script::new("Hero"));
    let pad = game.spawn(Gamepad::default());
    game.play(4);

    let mut keys = game.world().resource_mut::<ButtonInput<KeyCode>>();
    keys.press(KeyCode::KeyA);
    keys.press(KeyCode::Space);
    keys.release(KeyCode::Space);
    let first = game.play(1);
    game.world().resource_mut::<ButtonInput<KeyCode>>().clear();
    assert_eq!(first + &game.play(1), "jump; land; 0.2 -1.0");
    let mut pad = game.world().get_mut::<Gamepad>(pad).unwrap();
    pad.digital_mut().press(GamepadButton::South);
    pad.analog_mut().set(GamepadAxis::LeftStickX, 0.25);
    assert_eq!(game.play(2), "jump; 0.2 -0.75");
}

#[test]
fn the_declarations_let_tools_check_scripts() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("game.bpi");
    let mut game = Game::with(plugin().with_declarations_in(&path), &[("scripts/game.bp", b"")]);
    assert_eq!(std::fs::read_to_string(&path).unwrap(), plugin().declarations().unwrap());
    let mut vm = bpvm::Vm::builder().with_stdlib().build().unwrap();
    vm.load_declarations([&path]).unwrap();
    vm.load_source(
        "a.bp",
        &[LIVES, EARS, "function F(It: Entity) { It.Health.Current += 1; }"].concat(),
    )
    .unwrap();

    let mut sources = game.world().resource_mut::<Assets<ScriptSource>>();
    sources.iter_mut().next().unwrap().1.text =
        "function F(It: Entity) { It.Mind.Secret = 1; }".to_owned();
    game.wait_for_load();
    assert!(game.errors().contains("`Secret`"));
}

#[test]
fn a_hierarchy_has_no_cycle_and_a_limited_depth() {
    let script = "function Tower(Levels: int) { var Top = SpawnEntity(); for _Level in 1..Levels { let Next = SpawnEntity(); Top.Parent = Next; Top = Next; } Top.Despawn(); }
        function Ring() { let A = SpawnEntity(); let B = SpawnEntity(); A.Parent = B; B.Parent = A; }";
    let mut game = Game::new(script);
    game.world().call_script::<()>(None, "Tower", (64,)).unwrap();
    let too_deep = game.world().call_script::<()>(None, "Tower", (65,)).unwrap_err();
    assert!(too_deep.message().contains("more than 64 levels"), "{too_deep}");
    let ring = game.world().call_script::<()>(None, "Ring", ()).unwrap_err();
    assert!(ring.message().contains("its own ancestor"), "{ring}");
}

#[test]
fn actors_that_never_finish_ending_take_only_a_few_budgets_in_a_frame() {
    let mut limits = bpvm::Limits::default();
    limits.steps = 10_000;
    let script = b"blueprint Stuck : Actor { override event EndPlay() { Note(1); while true {} } }";
    let mut game =
        Game::with(plugin().with_vm(move |vm| vm.limits(limits)), &[("scripts/game.bp", script)]);
    let entities: Vec<_> = (0..20).map(|_| game.spawn(Script::new("Stuck"))).collect();
    game.play(1);
    for entity in entities {
        game.world().despawn(entity);
    }
    assert!(game.errors().contains("BudgetExceeded"));
    assert_eq!(game.log().lines.len(), 2);
    for _ in 0..10 {
        game.errors();
    }
    let left = game.world().with_scripts(|runtime| bpvm::Gameplay::actors_of(runtime, "Stuck"));
    assert_eq!((left.unwrap().len(), game.log().lines.len()), (0, 20));
}

#[test]
fn keys_need_no_reflected_hash_and_a_system_can_loop_over_a_function() {
    #[derive(Reflect, Clone, PartialEq, Eq, Hash, Debug)]
    struct Item(u32);

    #[derive(Component, Reflect, Default, PartialEq, Debug)]
    struct Bag {
        counts: HashMap<Item, u8>,
        seen: std::collections::HashSet<Item>,
    }

    let script = b"function Fill(It: Entity) { It.Bag.Counts[7] = 2; It.Bag.Seen = [8]; }\nfunction Twice(X: float) -> float { return X * 2; }";
    let mut game = Game::with(plugin().with_component::<Bag>(), &[("scripts/game.bp", script)]);
    let it = game.spawn((Bag::default(), Health { current: 0, rate: 1.5 }));
    game.world().call_script::<()>(None, "Fill", (it,)).unwrap();
    assert_eq!(
        game.world().get(it),
        Some(&Bag { counts: [(Item(7), 2)].into(), seen: [Item(8)].into() })
    );
    let looped = game.world().with_scripts_beside(|runtime, world| {
        let twice = runtime.find_function("Twice")?.typed::<(f32,), f32>()?;
        for mut health in world.query::<&mut Health>().iter_mut(world) {
            health.rate = twice.call(runtime, None, (health.rate,))?;
        }
        Ok(())
    });
    looped.unwrap();
    assert_eq!(game.world().get::<Health>(it).unwrap().rate, 3.0);
}
