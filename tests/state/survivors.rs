//! The objects that are there both before and after a restore.

use std::cell::Cell;
use std::sync::Arc;

use bpvm::{FaultKind, Obj, Result, UClass, Value, Vm};

use crate::{Game, assert_fails};

thread_local! {
    /// How many more lamps can be made.
    static OIL: Cell<usize> = const { Cell::new(usize::MAX) };
}

#[derive(UClass)]
#[repr(align(32))]
struct Lamp {
    #[uproperty]
    words: Vec<String>,
    #[ustate(kept)]
    owner: Arc<()>,
}

impl Default for Lamp {
    fn default() -> Self {
        OIL.set(OIL.get().checked_sub(1).expect("the oil has run out"));
        Self { words: vec!["new".into()], owner: Arc::default() }
    }
}

const SCRIPT: &str =
    r#"blueprint Lantern : Lamp { var Title = ""; var Next: Lantern; var Lit = 0; }"#;

fn lanterns(game: &mut Game, count: usize, owner: &Arc<()>) -> Result<Vec<Obj<Lamp>>> {
    let mut all: Vec<Obj<Lamp>> = Vec::new();
    for _ in 0..count {
        let lantern = game.create("Lantern")?;
        game.add_to_root(&lantern)?;
        game.set_property(&lantern, "Next", all.last().copied())?;
        let lantern = game.cast::<Lamp>(&lantern)?;
        game.get_mut(lantern)?.owner = owner.clone();
        all.push(lantern);
    }
    Ok(all)
}

fn write_on(game: &mut Game, lanterns: &[Obj<Lamp>], word: &str) -> Result<()> {
    for lantern in lanterns {
        game.get_mut(*lantern)?.words = vec![word.into()];
        game.set_property(*lantern, "Title", word)?;
        game.set_property(*lantern, "Lit", word.len())?;
    }
    Ok(())
}

fn assert_written(game: &mut Game, lanterns: &[Obj<Lamp>], word: &str) -> Result<()> {
    for lantern in lanterns {
        assert_eq!(game.get(*lantern)?.words, [word]);
        assert_eq!(game.get_property(*lantern, "Title")?, Value::String(word.into()));
        assert_eq!(game.get_property(*lantern, "Lit")?.to::<usize>()?, word.len());
    }
    Ok(())
}

#[test]
fn a_survivor_stays_where_it_is_and_keeps_what_is_kept() -> Result<()> {
    let mut game = Game::with(Vm::builder().register::<Lamp>(), SCRIPT);
    let owner = Arc::default();
    let all = lanterns(&mut game, 300, &owner)?;
    let addresses = |game: &Game| -> Result<Vec<*const Lamp>> {
        all[1..].iter().map(|lantern| game.get(*lantern).map(std::ptr::from_ref)).collect()
    };
    let snapshot = game.snapshot()?;
    let before = (addresses(&game)?, game.state_hash()?);
    write_on(&mut game, &all, "later")?;
    game.set_property(all[2], "Next", all[200])?;
    game.destroy(all[0])?;
    lanterns(&mut game, 5, &owner)?;

    game.restore(&snapshot)?;
    assert_eq!((addresses(&game)?, game.state_hash()?), before);
    // The destroyed one is back, but with nothing to keep; the later ones are gone.
    assert_eq!(Arc::strong_count(&owner), 1 + 299);
    Ok(())
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it catches a panic")]
fn a_restore_that_fails_at_any_object_leaves_the_survivors_as_they_were() -> Result<()> {
    let mut game = Game::with(Vm::builder().register::<Lamp>(), SCRIPT);
    let owner = Arc::default();
    let all = lanterns(&mut game, 10, &owner)?;
    write_on(&mut game, &all, "old")?;
    let snapshot = game.snapshot()?;
    write_on(&mut game, &all, "later")?;
    let before = (game.state_hash()?, game.statistics().heap_bytes);
    // Two more are the default objects of the two classes.
    for oil in 0..all.len() + 2 {
        OIL.set(oil);
        assert_fails(game.restore(&snapshot), FaultKind::Native.into(), "the oil has run out");
        assert_eq!((game.state_hash()?, game.statistics().heap_bytes), before);
        assert_written(&mut game, &all, "later")?;
        assert_eq!(Arc::strong_count(&owner), 1 + all.len());
    }
    OIL.set(usize::MAX);
    game.restore(&snapshot)?;
    assert_written(&mut game, &all, "old")
}
