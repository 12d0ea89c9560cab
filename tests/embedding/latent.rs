//! Latent natives.

use bpvm::{
    Error, ErrorKind, FaultKind, Latent, Module, Obj, Result, Runtime, UClass, Vm, ufunction,
    ufunctions,
};

use crate::{assert_fails, logged, start};

/// The clips that are playing.
#[derive(Default)]
struct Player {
    clips: Vec<(String, Latent<u8>)>,
}

#[derive(UClass, Default)]
struct Puppet {
    played: u32,
}

#[ufunctions]
impl Puppet {
    #[ufunction(on_cancel = Self::stop_clip)]
    fn play(&mut self, #[context] player: &mut Player, clip: &str, done: Latent<u8>) -> Result<()> {
        if clip.is_empty() {
            return Err(Error::new(FaultKind::MissingKey, "there is no such clip"));
        }
        self.played += 1;
        player.clips.push((clip.to_owned(), done));
        Ok(())
    }

    fn stop_clip(runtime: &mut Runtime, done: Latent<u8>) -> Result<()> {
        let puppet = done.object(runtime).map(|puppet| runtime.name_of(puppet)).transpose()?;
        let clips = &mut runtime.context::<Player>()?.clips;
        let (clip, _) = clips.remove(clips.iter().position(|it| it.1 == done).unwrap());
        assert!(clip != "cursed", "the clip will not stop");
        assert!(!done.complete(runtime, 1)?, "it is too late to complete it");
        runtime.print(&format!("{clip} of {} stopped", puppet.unwrap_or_default()));
        Ok(())
    }

    #[ufunction]
    fn vanish(runtime: &mut Runtime, this: Obj<Self>, _done: Latent) -> Result<()> {
        runtime.destroy(this)
    }
}

#[ufunction]
fn cached(runtime: &mut Runtime, key: &str, done: Latent<Vec<String>>) -> Result<()> {
    match key {
        "" => done.fail(runtime, Error::new(FaultKind::MissingKey, "not in the cache")).map(drop),
        key => done.complete(runtime, vec![key.to_owned()]).map(drop),
    }
}

#[ufunction]
fn inspect(#[context] waits: &mut Vec<(Obj, Latent<Obj>)>, thing: Obj, done: Latent<Obj>) {
    waits.push((thing, done));
}

#[ufunction]
fn cancel_the_rest(runtime: &mut Runtime, done: Latent) -> Result<()> {
    runtime.cancel_tasks(&runtime.tasks())?;
    done.complete(runtime, ()).map(drop)
}

fn natives() -> Module {
    Module::new()
        .register::<cancel_the_rest>()
        .register::<Puppet>()
        .register::<cached>()
        .register::<inspect>()
}

/// Starts `Act`, and gives the one clip that it plays.
fn act(vm: &mut Vm) -> Result<Latent<u8>> {
    let mut player = Player::default();
    let act = vm.find_function("Act")?;
    vm.with_context(&mut player, |runtime| runtime.start(None, &act, &mut act.params()))?;
    Ok(player.clips[0].1)
}

const ACT: &str = r#"
    event Act() {
        defer { Print("left"); }
        Print("{await new Puppet().Play("wave")} loops");
    }"#;

#[test]
fn completing_runs_the_awaiter_once() {
    logged(&natives(), ACT, |vm, log| {
        let done = act(vm)?;
        vm.collect_garbage();
        let puppet = vm.cast::<Puppet>(done.object(vm).unwrap())?;
        assert_eq!((vm.get(puppet)?.played, done.is_pending(vm)), (1, true));
        log.expect(&[]);
        assert!(done.complete(vm, 3)?);
        log.expect(&["3 loops", "left"]);
        assert_eq!(
            (done.complete(vm, 4)?, done.is_pending(vm), done.object(vm)),
            (false, false, None)
        );

        // A later wait may take its place in the VM, but not its token.
        let next = act(vm)?;
        assert_eq!((done.complete(vm, 5)?, next.is_pending(vm)), (false, true));
        Ok(())
    });
}

#[test]
fn failing_raises_a_fault_at_the_await() {
    logged(&natives(), ACT, |vm, log| {
        assert!(act(vm)?.fail(vm, Error::new(FaultKind::OutOfRange, "no bones"))?);
        log.expect(&[
            "left",
            "OutOfRange: no bones\n  in Puppet.Play (native)\n  in Act (test.bp:4:17)",
        ]);
        assert!(act(vm)?.fail(vm, Error::new(FaultKind::BudgetExceeded, "another call's limit"))?);
        log.expect(&["left", "Native: another call's limit"]);
        Ok(())
    });
}

#[test]
fn a_token_belongs_to_its_vm() {
    logged(&natives(), ACT, |vm, _| {
        let mut other = Vm::builder().with_stdlib().module(natives()).build()?;
        other.load_source("other.bp", ACT)?;
        let own = act(vm)?;
        let foreign = act(&mut other)?;
        assert_fails(foreign.complete(vm, 1), ErrorKind::ForeignHandle, "another VM");
        assert_eq!(
            (own.is_pending(vm), foreign.is_pending(vm), foreign.object(vm)),
            (true, false, None)
        );
        Ok(())
    });
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it catches a panic")]
fn the_host_hears_of_each_way_of_cancelling() {
    let script = r#"
        blueprint Mime : Puppet {
            event Show(Clip: string) { defer { Print("left"); } await Play(Clip); }
        }
        event Act() {
            (start new Mime().Show("task")).Cancel();
            (start new Mime().Play("direct")).Cancel();
            select { case await new Mime().Play("arm") {} case await Task() {} }
            let Doomed = new Mime();
            Doomed.Show("destroyed");
            Doomed.Destroy();
            (start new Mime().Show("cursed")).Cancel();
        }"#;
    logged(&natives(), script, |vm, log| {
        let mut player = Player::default();
        vm.with_context(&mut player, |runtime| runtime.call_by_name(None, "Act"))?;
        log.expect(&[
            "task of Mime_0 stopped",
            "left",
            "direct of Mime_1 stopped",
            "arm of Mime_2 stopped",
            "destroyed of Mime_3 stopped",
            "left",
            "Native: native code panicked: the clip will not stop",
            "left",
        ]);
        assert!(player.clips.is_empty() && vm.tasks().is_empty());
        Ok(())
    });
}

#[test]
fn it_may_end_within_its_own_call() {
    let script = r#"
        event Quick() {
            Print(await Cached("a"));
            Print((start Cached("b")).IsRunning());
            select { case let Found = await Cached("c") { Print(Found); } }
            await CancelTheRest();
            await Cached("");
        }
        event Refused() { await new Puppet().Play(""); }
        event Vanishes() { await new Puppet().Vanish(); }"#;
    logged(&natives(), script, |vm, log| {
        assert_fails(start(vm, "Quick"), FaultKind::MissingKey, "not in the cache");
        log.expect(&[r#"["a"]"#, "false", r#"["c"]"#]);
        let refused =
            vm.with_context(&mut Player::default(), |it| it.call_by_name(None, "Refused"));
        assert_fails(refused, FaultKind::MissingKey, "no such clip");
        assert_fails(
            start(vm, "Vanishes"),
            FaultKind::Destroyed,
            "cannot wait for `Vanish` of Puppet_1",
        );
        assert_eq!(vm.tasks(), []);
        Ok(())
    });
}

#[test]
fn arguments_live_until_the_wait_is_over() {
    let script = "event Act() { Print(await Inspect(new Puppet())); }";
    logged(&natives(), script, |vm, log| {
        let mut waits: Vec<(Obj, Latent<Obj>)> = Vec::new();
        vm.with_context(&mut waits, |runtime| runtime.call_by_name(None, "Act"))?;
        let (thing, done) = waits[0];
        let gone = *vm.create("Object")?;
        vm.collect_garbage();
        assert_eq!(done.argument::<Obj>(vm, 0)?, thing);
        assert_fails(done.argument::<f64>(vm, 0), ErrorKind::WrongType, "`Object`");
        assert_fails(done.argument::<Obj>(vm, 1), ErrorKind::NotFound, "argument 1");
        // A result that cannot be given leaves the wait as it was.
        assert_fails(done.complete(vm, gone), ErrorKind::StaleHandle, "collected");
        assert!(done.complete(vm, thing)?);
        log.expect(&["Puppet_0"]);
        vm.collect_garbage();
        assert!(!vm.is_valid(thing));
        Ok(())
    });
}
