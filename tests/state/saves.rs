//! Save games as bytes and as JSON, and old ones under new scripts.

use bpvm::{ErrorKind, Gameplay, Loaded, Obj, Result, UClass, Vm};

use crate::{Game, NOTHING, assert_fails, fixture};

pub const SCRIPT: &str = include_str!("fixtures/save.bp");

const SHOWN: [&str; 5] = [
    r#"true -9223372036854775808 [0.1, -0.0, 1e300, inf, NaN] ["Größe \"zählt\"\n𝄞"] MixedCase King Vector(X: 1.0, Y: 2.0, Z: 3.0)"#,
    r#"[Loot(Item: "Gold", Count: 3, Worth: Knight, IsNew: false), Loot(Item: "", Count: 1, Worth: Squire, IsNew: false)] [Mark(), Mark()] [true, false] ["z": [Knight: 2.5], "a": []] ["b", "a"]"#,
    "Ada Bob true true true none",
    "Foe true 2.0 1 80 true",
    "7 none none none false false false",
];

pub fn saved() -> (Vec<u8>, String) {
    let mut game = Game::new(SCRIPT);
    let profile = game.create("Profile").unwrap();
    game.call_by_name(&profile, "Fill").unwrap();
    (game.save_object(&profile).unwrap(), game.save_object_json(&profile).unwrap())
}

fn shown(game: &mut Game, loaded: Loaded) -> Result<Vec<String>> {
    game.collect_garbage();
    game.call_by_name(&loaded.object, "Show")?;
    Ok([loaded.mismatches.iter().map(ToString::to_string).collect(), game.lines()].concat())
}

#[test]
fn saves_of_today_and_of_the_first_format_load_whole() -> Result<()> {
    let (bytes, json) = saved();
    let first =
        (fixture("save-1.sav", || bytes.clone()), fixture("save-1.json", || json.clone().into()));
    for (bytes, json) in [(bytes, json), (first.0, String::from_utf8(first.1).unwrap())] {
        let mut game = Game::new(SCRIPT);
        game.set_collector_stress(bpvm::CollectorStress::EveryAllocation);
        for loaded in [game.load_object(&bytes)?, game.load_object_json(&json)?] {
            assert_eq!(shown(&mut game, loaded)?, SHOWN);
        }
        assert_eq!(game.actors_of("Actor")?, []);
    }
    Ok(())
}

/// Saves a `P` after its `Fill`, and shows it under other scripts, by way of both forms.
#[track_caller]
pub fn migrated(old: &str, new: &str) -> Vec<String> {
    let mut before = Game::new(old);
    let mut after = Game::new(new);
    let object = before.create("P").unwrap();
    before.call_by_name(&object, "Fill").unwrap();
    let loaded = after.load_object(&before.save_object(&object).unwrap()).unwrap();
    let lines = shown(&mut after, loaded).unwrap();
    let mut after = Game::new(new);
    let loaded = after.load_object_json(&before.save_object_json(&object).unwrap()).unwrap();
    assert_eq!(shown(&mut after, loaded).unwrap(), lines);
    lines
}

#[test]
fn fields_are_added_removed_renamed_and_converted() {
    let old = r#"blueprint P { var Gone = [["x"]]; var Hp = 1; var Speed = 1; var Word = ""; var Ratio = 0.0;
        function Fill() { Hp = 5; Speed = 3; Word = "w"; Ratio = 1.5; } }"#;
    let new = r#"@RenamedFrom("P") blueprint Q { var Added = 9; var Hp = -1; @RenamedFrom("Hp") var Health = 0;
        var Speed = 0.0; var Word: name; var Ratio = 4;
        function Show() { Print("{Added} {Hp} {Health} {Speed} {Word} {Ratio}"); } }"#;
    assert_eq!(migrated(old, new), ["`P.Ratio`: `float` cannot become `int`", "9 -1 5 3.0 w 4"]);
}

#[test]
fn structs_and_enums_change_inside_containers() {
    let old = r#"enum E { A, B, C } struct S { var N = 0; var Old = ""; var Kind: E; var T = "t"; }
        blueprint P { var All: Map<E, Array<S>>; var One: E; var Numbers = [1];
        function Fill() { All = [E.A: [S(1, "o", E.C), S(2, "", E.B)], E.B: [], E.C: []]; One = E.B; Numbers = [2, 3]; } }"#;
    let new = r#"enum E { Z, @RenamedFrom("C") D = 7, A } struct S { var T = 8; var Kind = E.A; var N = 0.0; var New = true; }
        blueprint P { var All: Map<E, Array<S>>; var One = E.D; var Numbers = ["n"];
        function Show() { Print("{All} {One} {Numbers}"); } }"#;
    let expected = [
        "`S.T`: `string` cannot become `int` (2 times)",
        "`S.Kind`: there is no entry `B` any more",
        "`P.All`: there is no entry `B` any more",
        "`P.One`: there is no entry `B` any more",
        "`P.Numbers`: `Array<int>` cannot become `Array<string>`",
        r#"[A: [S(T: 8, Kind: D, N: 1.0, New: true), S(T: 8, Kind: A, N: 2.0, New: true)], D: []] D ["n"]"#,
    ];
    assert_eq!(migrated(old, new), expected);
}

#[test]
fn classes_and_components_come_and_go() {
    let old = "blueprint A {} blueprint B : A {} blueprint C : A {} blueprint Part { var N = 0; }
        blueprint P { var All: Array<A>; var Kind: Class<A>; component X: Part(); component Y: Part();
        function Fill() { All = [new A(), new B(), new C()]; Kind = B; X.N = 1; Y.N = 2; } }";
    let new = r#"blueprint A {} blueprint C {} blueprint Part { var N = 0; }
        blueprint P { var All: Array<A>; var Kind: Class<A> = A; @RenamedFrom("Y") component Z: Part(); component W: Part(N: 4);
        function Show() { Print("{All} {Kind} {Z.N} {W.N}"); } }"#;
    let expected = [
        "`B`: its objects cannot be loaded any more",
        "`P.All`: `C` is not a `A`",
        "`P.Kind`: there is no class `B` any more",
        "[A_0, none, none] A 2 4",
    ];
    assert_eq!(migrated(old, new), expected);
    assert_fails(Game::new("").load_object(&saved().0), ErrorKind::Incompatible, "of a `Profile`");
}

#[test]
fn an_actor_is_constructed_and_filled_before_it_begins_play() {
    let script = r#"blueprint P : Actor { var N = 0;
        function Fill() { N = 5; Location.X = 2.0; }
        override event Construct() { Print("construct {N}"); N = 1; }
        override event PostLoad() { Print("loaded {N}"); }
        override event BeginPlay() { Print("begin {N} {Location.X}"); }
        function Show() { Print(GetActorsOfClass(P)); } }"#;
    assert_eq!(migrated(script, script), ["construct 0", "loaded 5", "begin 5 2.0", "[P_0]"]);
}

#[derive(UClass, Default)]
struct Purse {
    #[uproperty]
    coins: u8,
    #[uproperty]
    friends: Vec<Obj<Purse>>,
    #[uproperty(transient)]
    is_open: bool,
}

#[test]
fn rust_properties_are_saved_and_checked() -> Result<()> {
    let mut game = Game::with(Vm::builder().register::<Purse>(), "");
    let purse = game.create_native::<Purse>()?;
    *game.get_mut(&purse)? = Purse { coins: 200, friends: vec![*purse], is_open: true };
    let json = game.save_object_json(&purse)?;
    for (json, coins, mismatches) in [(json.clone(), 200, 0), (json.replace("200", "300"), 0, 1)] {
        let loaded = game.load_object_json(&json)?;
        let copy = game.cast::<Purse>(&loaded.object)?;
        let Purse { coins: found, friends, is_open } = game.get(copy)?;
        assert_eq!(
            (*found, friends, *is_open, loaded.mismatches.len()),
            (coins, &vec![copy], false, mismatches)
        );
    }
    Ok(())
}

#[test]
fn json_can_be_edited_and_its_mistakes_are_named() -> Result<()> {
    let mut game = Game::new(SCRIPT);
    let json = saved().1;
    let edited = json
        .replace(r#""Gold": -9223372036854775808,"#, "")
        .replace("MixedCase", "Edited")
        .replace('\n', "\r\n");
    let loaded = game.load_object_json(&format!("\u{FEFF}{edited}"))?;
    assert_eq!(
        [
            game.export_property(&loaded.object, "Gold")?,
            game.export_property(&loaded.object, "Tag")?
        ],
        ["0", "Edited"]
    );
    for (from, to, kind, words) in [
        (
            r#""IsHard": true"#,
            r#""IsHard": 1"#,
            ErrorKind::Damaged,
            "object 0 of the save game: `IsHard`: expected `bool`, found 1",
        ),
        (
            r#""IsHard": true"#,
            r#""IsSoft": true"#,
            ErrorKind::Damaged,
            r#""IsSoft" is not in `types`"#,
        ),
        (r#""Standing": "King""#, r#""Standing": "Queen""#, ErrorKind::Damaged, "expected `Rank`"),
        (r#""Hero": 0"#, r#""Hero": 99"#, ErrorKind::Damaged, "leads nowhere"),
        (r#""version": 2"#, r#""version": 3"#, ErrorKind::Incompatible, "newer bpvm"),
        ("bpvm save game", "other", ErrorKind::Damaged, "not a bpvm save game"),
        ("}", "", ErrorKind::Damaged, "not valid JSON"),
    ] {
        assert_fails(game.load_object_json(&json.replace(from, to)), kind, words);
    }
    assert_eq!(game.lines(), NOTHING);
    Ok(())
}

#[test]
fn a_long_chain_needs_no_stack_and_a_huge_save_is_refused() -> Result<()> {
    let mut game = Game::new(
        r#"blueprint P { var Next: P; var Words: Array<string>;
            function Chain() { for _I in 0..20000 { Next = new P(Next: Next); } }
            function Swell() { var Word = "x"; for _I in 0..20 { Word += Word; } Words.Resize(65, Word); } }"#,
    );
    let object = game.create("P")?;
    game.call_by_name(&object, "Chain")?;
    let bytes = game.save_object(&object)?;
    let before = game.object_count();
    let _loaded = game.load_object(&bytes)?;
    assert_eq!(game.object_count() - before, 20_001);
    game.call_by_name(&object, "Swell")?;
    assert_fails(game.save_object(&object), ErrorKind::TooLarge, "64 MiB");
    Ok(())
}
