//! Scripts that were loaded one after another stay apart in a reload.

use bpvm::{Result, Source};

use crate::Game;

const GAME: &str = r#"function Show() { Print("{Lerp(0, 10, 0.5)} {Max(1, 2)}"); }"#;
const MOD: &str = r#"
    function Lerp(A: float, B: float, Alpha: float) -> float { return A + B + Alpha; }
    function Max(A: int, B: int) -> int { return A + B; }
    function ShowMod() { Show(); Print("{Lerp(0, 10, 0.5)} {Max(1, 2)}"); }"#;

#[test]
fn unchanged_text_means_what_it_did() -> Result<()> {
    let mut game = Game::new(GAME);
    game.load_source("mod.bp", MOD)?;
    let shown = ["5.0 2", "10.5 3"];
    assert_eq!(game.run("ShowMod"), shown);
    for sources in [
        [("game.bp", GAME), ("mod.bp", MOD)],
        [("mod.bp", MOD), ("game.bp", GAME)],
        [("renamed.bp", GAME), ("mod.bp", &format!("{MOD} // edited"))],
    ] {
        game.reload(&sources.map(|(name, text)| Source::new(name, text)))?;
        assert_eq!(game.run("ShowMod"), shown);
    }
    Ok(())
}

#[test]
fn taking_over_a_library_function_for_another_file_is_warned_of() -> Result<()> {
    let mut game = Game::new("");
    let warnings = game.load(&[Source::new("show.bp", GAME), Source::new("mod.bp", MOD)])?;
    let messages: Vec<_> = warnings.iter().map(|warning| warning.message()).collect();
    let about = |name| {
        format!("this `{name}` takes the place of the library's, also where show.bp calls it")
    };
    assert_eq!(messages, [about("Lerp"), about("Max")]);
    assert_eq!(game.run("Show"), ["10.5 3"]);
    Ok(())
}
