//! The host's handles and structs, through a reload.

use std::sync::Arc;

use bpvm::{Class, Delegate, ErrorKind, Module, Result, UClass, Value, Vm, ufunction};

use crate::{Game, NOTHING, TIERS, assert_fails};

#[derive(UClass, Default)]
struct Turret {
    #[uproperty]
    ammo: i32,
    #[uproperty]
    shell: Option<Class>,
    #[uproperty]
    aim: Option<Delegate<(), i64>>,
    // Undeclared, and not even `Clone`.
    sound: Option<std::sync::Mutex<Arc<()>>>,
}

const OLD: &str = "
    enum Mode { Slow, Fast }
    blueprint Bolt {}
    blueprint Laser : Turret {
        default Shell = Bolt;
        var Heat = [1];
        var Range = 1;
        dispatcher OnFired(N: int);
        override event Construct() { Aim = Rate; }
        function Rate() -> int { OnFired.Broadcast(Range); return 1; }
        function Hit(Damage: int) -> int { return Damage; }
        function Set(To: Mode) {}
    }
    function Gone() {}";

#[test]
fn handles_go_on_working_or_say_what_has_changed() -> Result<()> {
    for tier in TIERS {
        let mut game = Game::with(Vm::builder().tier(tier).register::<Turret>(), OLD);
        let sound = Arc::new(());
        let laser = game.create("Laser")?;
        let class = game.find_class("Laser")?;
        let shell = game.find_class("Bolt")?;
        let turret = game.cast::<Turret>(&laser)?;
        let defaults = game.default_object("Laser")?;
        game.get_mut(turret)?.sound = Some(sound.clone().into());
        let native_defaults = game.default_object("Turret")?;
        game.set_property(native_defaults, "Ammo", 6)?;
        game.bind(&laser, "OnFired", |runtime, values| {
            runtime.print(&format!("{values:?}"));
            Ok(())
        })?;
        let rate = class.find_function("Rate")?;
        let hit = class.find_function("Hit")?;
        let set = class.find_function("Set")?;
        let typed_rate = rate.typed::<(), i64>()?;
        let typed_hit = hit.typed::<(i64,), i64>()?;
        let heat = class.find_path("Heat[0]")?.typed::<i64>()?;
        let range = class.find_property("Range")?.typed::<i64>()?;
        let gone = game.find_function("Gone")?;
        let mut params = rate.params();
        let mut mode = set.params();
        mode.set("To", Value::Enum("Fast".into()))?;
        heat.set(&mut game, &laser, 5)?;

        let new = OLD
            .replace("Slow, Fast", "Fast, Slow")
            .replace("return 1", "return 2")
            .replace("function Gone() {}", "");
        let new = new
            .replace("var Heat", "@RenamedFrom(\"Heat\") var Warmth")
            .replace("Range = 1", "Range = 1.5")
            .replace("(Range)", "(3)");
        let new = format!(
            "blueprint First {{ function Other() {{}} }} {}",
            new.replace("Damage: int", "Damage: int, More: int")
        );
        for _ in 0..2 {
            assert_eq!(game.edit(&new), NOTHING);
            assert_eq!(
                (typed_rate.call(&mut game, &laser, ())?, heat.get(&mut game, &laser)?),
                (2, 5)
            );
            game.process_event(&laser, &rate, &mut params)?;
            assert_eq!(
                (
                    params.return_value::<i64>()?,
                    game.get(turret)?.aim.clone().unwrap().call(&mut game, ())?
                ),
                (2, 2)
            );
            assert_eq!(game.lines(), ["[Int(3)]"; 3]);
        }
        let now = game.class_of(&laser)?;
        assert!(now == class && now.is_a(&class) && class.is_a(&now) && !now.is_a(&shell));
        assert_eq!(
            (game.get(turret)?.shell, game.default_object(&class)?),
            (Some(shell.handle()), defaults)
        );
        let another = game.create(&class)?;
        assert_eq!(
            (game.name_of(&another)?, game.get_property(&another, "Ammo")?),
            ("Laser_1".to_owned(), Value::Int(6))
        );
        assert_eq!(Arc::strong_count(&sound), 2);

        let stale = ErrorKind::StaleHandle;
        assert_fails(
            typed_hit.call(&mut game, &laser, (1,)),
            stale,
            "changed it to `Hit(Damage: int, More: int) -> int`",
        );
        assert_fails(range.get(&mut game, &laser), stale, "it was `int`, and is `float` now");
        assert_fails(game.process_event(None, &gone, &mut gone.params()), stale, "removed `Gone`");
        assert_fails(
            game.process_event(&laser, &now.find_function("Set")?, &mut mode),
            stale,
            "changed its types",
        );
        game.edit("");
        assert_fails(game.create(&class), stale, "removed the class");
        assert_eq!((game.is_valid(&laser), Arc::strong_count(&sound)), (false, 1));
    }
    Ok(())
}

#[ufunction]
fn late() -> i64 {
    7
}

#[test]
fn natives_that_were_added_between_loads_stay() -> Result<()> {
    let mut game = Game::new("blueprint A {}");
    game.add_module(&Module::new().register::<late>().register::<Turret>())?;
    game.load_source("more.bp", "blueprint B : Turret { default Ammo = 2; }")?;
    let turret = game.create("B")?;
    let class = game.native_class::<Turret>()?;
    let late = game.find_function("Late")?;
    assert_eq!(
        game.edit("blueprint B : Turret { default Ammo = 3; } function Show() { Print(Late()); }"),
        NOTHING
    );
    assert!(game.class_of(&turret)?.is_a(&class) && game.find_class("A").is_err());
    assert_eq!(
        (game.run("Show"), game.get_property(&turret, "Ammo")?),
        (vec!["7".to_owned()], Value::Int(3))
    );
    assert_eq!(late.typed::<(), i64>()?.call(&mut game, None, ())?, 7);
    Ok(())
}
