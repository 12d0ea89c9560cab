//! Memory stays flat over a long game, and over many VMs and reloads. `SOAK=full` runs a million
//! frames, 1,000 VMs and 1,000 reloads. It is one test, since it reads the size of the whole process.
#![cfg(target_os = "linux")]

use bpvm::{Gameplay, Result, Tier, Vm};

const BOT: &str = "function BotTurn() {
    if let Self = GetPlayerPawn() as Hero { Decide(GetPlayerController(), Self); }
}";

const SMALL: &str = "event Main() { spawn Actor(); while true { await Delay(1.0); } }";

/// The process's address space and resident memory, in KiB.
fn process_size() -> [i64; 2] {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    ["VmSize:", "VmRSS:"].map(|field| {
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.trim().trim_end_matches(" kB").parse().unwrap()
    })
}

/// Does `work` ten times, and compares the end with how it was after the second.
fn assert_flat(what: &str, mut work: impl FnMut() -> Result<()>) -> Result<()> {
    let sizes = (0..10).map(|_| work().map(|()| process_size())).collect::<Result<Vec<_>>>()?;
    println!(
        "{what}, KiB resident after each tenth: {:?}",
        Vec::from_iter(sizes.iter().map(|it| it[1]))
    );
    // One VM's machine code that is not freed takes 256 MiB of address space.
    assert!(
        sizes[9][0] - sizes[1][0] < 200 << 10 && sizes[9][1] - sizes[1][1] < 4 << 10,
        "{sizes:?}"
    );
    Ok(())
}

#[test]
fn memory_stays_flat() -> Result<()> {
    let is_full = std::env::var("SOAK").is_ok_and(|it| it == "full");
    let (frames, vms) = if is_full { (1_000_000, 1000) } else { (2000, 10) };
    let builder = || Vm::builder().tier(Tier::Jit).on_print(|_| {});

    assert_flat("VMs", || {
        (0..vms / 10).try_for_each(|_| {
            let mut vm = builder().with_stdlib().build()?;
            vm.load_source("vm.bp", SMALL)?;
            assert_eq!(vm.statistics().compiled_functions(), 1);
            vm.start_main().and_then(|_| vm.tick(0.5))
        })
    })?;

    let (reporter, faults) = std::sync::mpsc::channel();
    let vm =
        &mut arena::load(builder().on_fault(move |fault| _ = reporter.send(fault.to_string())))?;
    vm.load_source("soak.bp", BOT)?;
    let turn = vm.find_function("BotTurn")?.typed::<(), ()>()?;
    let campaign = vm.game_instance()?;
    vm.call_by_name(campaign, "Begin")?;
    let player = vm.add_player("Bot")?.unwrap();
    assert_flat("frames", || {
        for _ in 0..frames / 10 {
            // It does nothing until a match is over.
            vm.press_action(player, "Restart")?;
            vm.release_action(player, "Restart")?;
            turn.call(vm, None, ()).and_then(|()| arena::step(vm))?;
        }
        let level = vm.actors_of("LevelScript")?[0];
        println!("in {}, with {} objects", vm.name_of(level)?, vm.object_count());
        Ok(())
    })?;
    let mut small = builder().with_stdlib().build()?;
    let mut edits = 0;
    small.load_source("vm.bp", SMALL)?;
    small.start_main()?;
    assert_flat("reloads", || {
        (0..vms / 10).try_for_each(|_| {
            edits += 1;
            small.reload_source("vm.bp", &SMALL.replace("1.0", &format!("1.{edits}")))?;
            assert_eq!((small.statistics().compiled_functions(), small.tasks().len()), (1, 1));
            small.tick(0.5)
        })
    })?;
    assert_eq!(faults.try_recv().ok(), None);
    Ok(())
}
