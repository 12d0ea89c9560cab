//! Modules, which take several files, and so cannot be in the corpus.

use bpvm::{LoadError, Result, Source, Vm};

const FROST: &str = "module Frost;
    enum Chill { Mild, Deep(Degrees: int) }
    struct Flake { var Size = 1; static function Big() -> Flake { return Flake(9); } }
    const Bosses = [Boss];
    private const Secret = 7;
    private function Pow(A: float, B: float) -> float { return A * B; }
    function Damage() -> float { return Pow(2, 3) + Secret + Base; }
    latent function Wait() {}
    blueprint Boss : Foe { const Rank = 1; }";
const EMBER: &str = "module Ember; use Frost.Flake;
    blueprint Boss : Foe {}
    function Damage() -> float { return Pow(2, 3) + Flake().Size; }
    function Max(A: int, B: int) -> int { return 0; }";
const GAME: &str = "abstract blueprint Foe {} const Base = 100; private const Own = 1;";

fn load(main: &str) -> Result<(Vm, std::sync::mpsc::Receiver<String>), LoadError> {
    let (printer, lines) = std::sync::mpsc::channel();
    let mut vm = Vm::builder()
        .with_stdlib()
        .on_print(move |line| _ = printer.send(line.to_owned()))
        .build()
        .unwrap();
    let files = [("frost.bp", FROST), ("ember.bp", EMBER), ("game.bp", GAME), ("main.bp", main)];
    let warnings = vm.load(&files.map(|(name, text)| Source::new(name, text)))?;
    assert!(warnings.is_empty(), "{warnings:?}");
    Ok((vm, lines))
}

#[test]
fn a_name_is_looked_for_in_the_module_the_uses_the_root_and_the_natives() -> Result<()> {
    for (heading, value, expected) in [
        (
            "",
            "[Frost.Damage(), Ember.Damage(), Pow(2, 3), Max(1, 2), Own]",
            "[113.0, 9.0, 8.0, 2.0, 1.0]",
        ),
        ("use Frost;", "[Damage(), Pow(2, 3), Boss.Rank]", "[113.0, 8.0, 1.0]"),
        ("use Frost; use Ember.Max;", "Max(1, 2)", "0"),
        ("use Frost; use Frost.Boss;", "new Boss()", "Frost.Boss_0"),
        ("use Frost; use Ember; blueprint Boss {}", "[Boss, Ember . Boss]", "[Boss, Ember.Boss]"),
        ("module Frost; use Ember;", "[Damage(), Secret]", "[113.0, 7.0]"),
        ("module Mod; use Ember.Damage; const Base = 1;", "Damage() + Base", "10.0"),
        ("", "[Frost.Chill.Deep(3), Frost.Chill.Mild]", "[Deep(Degrees: 3), Mild]"),
        (
            "const Flakes: Array<Frost.Flake?> = [Frost.Flake(2)];",
            "Flakes[0] ?? Frost.Flake.Big()",
            "Frost.Flake(Size: 2)",
        ),
        (
            "blueprint Mine : Frost.Boss {}",
            "[new Mine() is Frost.Boss, new Frost.Bosses[0]() is Ember.Boss]",
            "[true, false]",
        ),
        ("", "GetChildClasses(Foe)", "[Ember.Boss, Frost.Boss]"),
        ("", "(start Frost.Wait()).IsRunning()", "false"),
        ("", "[Vector(3)].Map(Frost => Frost.X)", "[3.0]"),
    ] {
        let (mut vm, lines) = load(&format!("{heading} function Main() {{ Print({value}); }}"))?;
        vm.call_by_name(None, "Main")?;
        assert_eq!(lines.try_iter().collect::<Vec<_>>(), [expected], "{heading} {value}");
    }
    Ok(())
}

#[test]
fn each_mistake_about_modules_is_explained() {
    let mistakes = [
        "use Frost; use Ember; const A = Boss;",
        "use Frost; use Ember; function F() { Damage(); }",
        "const A = Frost.Secret;",
        "use Frost; const A = Secret;",
        "use Frost.Secret;",
        "module Mod; const A = Own;",
        "const A = Flake();",
        "function F(A: Frost.Bos) {}",
        "function F(A: Frist.Boss) {}",
        "use Frist;",
        "const A = Frost;",
        "const A = 1; use Frost;",
        "use Frost; module Mod;",
        "module Foe;",
        "module frost;",
        "module Frost; blueprint BOSS {}",
    ];
    let explained = mistakes.map(|main| {
        let error = load(main).err().unwrap_or_else(|| panic!("`{main}` compiles"));
        assert_eq!(error.diagnostics().len(), 1, "{error}");
        error.diagnostics()[0].to_string()
    });
    let (mut vm, _) = load("").unwrap();
    let later = vm.load_source("later.bp", "struct Frost {}").unwrap_err();
    insta::assert_snapshot!(format!("{}\n\n{later}", explained.join("\n\n")));
}

#[test]
fn the_host_finds_a_global_by_its_full_name_or_by_one_that_is_not_in_doubt() -> Result<()> {
    let (mut vm, _) = load("function Damage() -> float { return 0; }")?;
    assert_eq!(vm.find_class("Frost.Boss")?.name(), "Frost.Boss");
    assert_eq!(vm.find_struct("Flake")?.name(), "Frost.Flake");
    assert_eq!(vm.find_class("game.Foe")?.name(), "Foe");
    let error = vm.find_class("Boss").map(drop).unwrap_err().to_string();
    assert!(error.contains("several modules") && error.contains("`Ember.Boss`"), "{error}");
    assert_eq!(vm.call_by_name(None, "Damage")?.return_value::<f64>()?, 0.0);
    assert_eq!(vm.call_by_name(None, "Ember.Damage")?.return_value::<f64>()?, 9.0);
    Ok(())
}
