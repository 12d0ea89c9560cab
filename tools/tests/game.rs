//! The crate that `bp new` writes. It is compiled here, under its library's name, so that testing
//! it takes no second build of bpvm.

extern crate self as game;

#[expect(dead_code, reason = "it is only compiled")]
#[path = "../template/src/bin/bp.rs"]
mod command;
#[path = "../template/src/lib.rs"]
mod natives;
#[expect(dead_code, reason = "it plays until it is interrupted")]
#[path = "../template/src/main.rs"]
mod program;

use std::sync::mpsc::channel;

use bpvm::__tooling::{Edit, load_program, start_test};
use bpvm::{Gameplay, Result, Source, read_scripts};
use natives::builder;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/template/scripts");

#[test]
fn its_declarations_are_fresh() -> Result<()> {
    let path = format!("{SCRIPTS}/game.bpi");
    let text = builder().build()?.export_declarations();
    if std::env::var_os("UPDATE_DECLARATIONS").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    let is_fresh = std::fs::read_to_string(&path).unwrap().lines().eq(text.lines());
    assert!(is_fresh, "{path} is stale: run this test with UPDATE_DECLARATIONS=1");
    Ok(())
}

#[test]
fn it_plays() -> Result<()> {
    let (sender, printed) = channel();
    let mut vm = builder().on_print(move |line| _ = sender.send(line.to_owned())).build()?;
    assert!(vm.load_path(SCRIPTS)?.is_empty());
    vm.start_main()?;
    for _ in 0..3 {
        vm.tick(1.0)?;
    }
    let lines: Vec<_> = printed.try_iter().collect();
    assert_eq!(lines[3..], ["Slime_0 melts away", "Slime_0 has 0 health", "Slime_1 appears"]);
    Ok(())
}

#[test]
fn its_scripts_test_passes() -> Result<()> {
    let mut vm = builder().on_print(|_| {}).build()?;
    let mut tests = Vec::new();
    let files = Edit { scripts: Some(read_scripts([SCRIPTS])?), ..Edit::default() };
    load_program(&mut vm, &files, bpvm::Severity::Error, Some(&mut tests))?;
    let task = start_test(&mut vm, &tests[0])?;
    assert!(tests.len() == 1 && !task.is_running(&vm));
    Ok(())
}

#[test]
fn the_tutorials_edits_work() -> Result<()> {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tutorial.md"))
        .unwrap();
    let troll = Source::new(
        "troll.bp",
        page.split("```text").nth(1).and_then(|it| it.split("```").next()).unwrap(),
    );
    let main = include_str!("../template/scripts/main.bp");
    let (sender, printed) = channel();
    let mut vm = builder().on_print(move |line| _ = sender.send(line.to_owned())).build()?;
    vm.load_path(SCRIPTS)?;
    vm.start_main()?;
    for (from, to) in [("Damage(10)", "Damage(5)"), ("spawn Slime", "spawn Troll")] {
        assert_eq!(
            vm.reload(&[Source::new("main.bp", &main.replace(from, to)), troll.clone()])?
                .mismatches,
            []
        );
        for _ in 0..2 {
            vm.tick(1.0)?;
        }
    }
    let lines: Vec<_> = printed.try_iter().collect();
    assert_eq!([&lines[1], &lines[6]], ["Slime_0 has 25 health", "Troll_0 appears"]);

    let mut vm = builder().build()?;
    let mut tests = Vec::new();
    load_program(
        &mut vm,
        &Edit { scripts: Some(([troll]).to_vec()), ..Edit::default() },
        bpvm::Severity::Error,
        Some(&mut tests),
    )?;
    start_test(&mut vm, &tests[0])?;
    for _ in 0..5 {
        vm.tick(1.0)?;
    }
    let troll = vm.actors_of("Troll")?[0];
    assert_eq!((vm.has_quit()?, vm.export_property(troll, "Health")?.as_str()), (true, "20"));
    Ok(())
}
