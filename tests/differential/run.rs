//! Runs one program twice, and compares.

use std::error::Error;
use std::fmt;
use std::sync::mpsc::channel;

use bpvm::{
    CollectorStress, Fault, FaultKind, Gameplay, Limits, Mod, Random, Result, Source, Tier, Vm,
};

use crate::generate::SCENES;
use crate::leaks::check_for_leaks;
use crate::natives::{MISFOLDED, natives};
use crate::upheaval::Upheaval;

/// How the second run is made, and the limits of both.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub enters_loops: bool,
    /// Whether the program is loaded as a mod, and so runs behind a gate.
    is_mod: bool,
    stress: CollectorStress,
    upheaval: Option<Upheaval>,
    steps: u64,
    depth: u32,
    spare_heap: usize,
}

impl Plan {
    pub fn of(seed: u64) -> Self {
        let mut random = Random::new(!seed);
        // One time in eight, each limit is where programs run into it.
        let mut limit =
            |usual, tight| if random.up_to(7) == 0 { 1 + random.up_to(tight) } else { usual };
        let steps = limit(5000, 150);
        let depth = limit(40, 8);
        let spare_heap = limit(1 << 20, 3000);
        let stress = match random.up_to(7) {
            0 => CollectorStress::EveryAllocation,
            1 => CollectorStress::AlwaysMarking,
            _ => CollectorStress::Off,
        };
        let enters_loops = random.up_to(3) == 0;
        let upheaval = Upheaval::ALL.get(random.up_to(7) as usize).copied();
        let is_mod = random.up_to(5) == 0;
        Self {
            enters_loops,
            is_mod,
            stress,
            upheaval: upheaval.filter(|it| !is_mod || *it != Upheaval::Reload),
            steps,
            depth: depth as u32,
            spare_heap: spare_heap as usize,
        }
    }
}

/// All that can be seen of one run.
#[derive(Default, PartialEq)]
pub struct Run {
    pub output: Vec<String>,
    pub faults: Vec<Fault>,
    /// For each call from the host.
    pub steps: Vec<u64>,
    /// How often machine code took over a loop in mid-call.
    pub loops_entered: u64,
}

pub enum Verdict {
    Agreed(Run),
    Refused(String),
    Differed(String),
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agreed(_) => formatter.write_str("the runs agree"),
            Self::Refused(reason) | Self::Differed(reason) => formatter.write_str(reason),
        }
    }
}

fn first_difference<T: PartialEq + fmt::Debug>(
    what: &str,
    ours: &[T],
    theirs: &[T],
) -> Option<String> {
    let at = (0..ours.len().max(theirs.len())).find(|at| ours.get(*at) != theirs.get(*at))?;
    Some(format!("{what} {at}: interpreted {:?}, but compiled {:?}", ours.get(at), theirs.get(at)))
}

pub fn compare(source: &str, mut plan: Plan) -> Verdict {
    let unstressed =
        Plan { enters_loops: false, stress: CollectorStress::Off, upheaval: None, ..plan };
    let expected = match run(source, Tier::Interp, unstressed) {
        Ok(run) => run,
        Err(verdict) => return verdict,
    };
    // These can tell when the collector runs.
    let has_weak = source.matches("Same_weak").count() > 1 || source.contains(".Get()");
    let meets_limit = |it: &Fault| it.kind().is_limit() || it.kind() == FaultKind::ModStopped;
    if has_weak || expected.faults.iter().any(meets_limit) {
        plan.stress = CollectorStress::Off;
        plan.upheaval = plan.upheaval.filter(|it| *it != Upheaval::Reload);
    }
    let is_stressed =
        plan.stress != CollectorStress::Off || plan.upheaval == Some(Upheaval::Reload);
    if is_stressed {
        // A collection that is under way can cause a copy, and so steps and bytes.
        plan.steps = u64::MAX;
        plan.spare_heap = 1 << 30;
    }
    let found = match run(source, if plan.enters_loops { Tier::Auto } else { Tier::Jit }, plan) {
        Ok(run) => run,
        Err(verdict) => return Verdict::Differed(verdict.to_string()),
    };
    let difference = (expected.output.iter().find(|line| line.starts_with(MISFOLDED)).cloned())
        .or_else(|| first_difference("line", &expected.output, &found.output))
        .or_else(|| first_difference("fault", &expected.faults, &found.faults))
        .or_else(|| {
            first_difference("steps of call", &expected.steps, &found.steps)
                .filter(|_| !is_stressed)
        });
    let agreed = Run { loops_entered: found.loops_entered, ..expected };
    difference.map_or(Verdict::Agreed(agreed), Verdict::Differed)
}

fn run(source: &str, tier: Tier, plan: Plan) -> Result<Run, Verdict> {
    let (printer, output) = channel();
    let (reporter, reported) = channel();
    let builder = Vm::builder()
        .with_stdlib()
        .module(natives())
        .tier(tier)
        .on_print(move |line| _ = printer.send(line.to_owned()))
        .on_fault(move |fault| _ = reporter.send(fault.clone()));
    let mut vm = builder.build().expect("the natives register");
    vm.set_collector_stress(plan.stress);
    if plan.enters_loops {
        vm.enter_every_loop();
    }
    let (loaded, class) = if plan.is_mod {
        let made = Mod::new("Game", &[Source::new("generated.bp", source)]);
        (vm.load_mod(made.steps(plan.steps)), "Game.Node")
    } else {
        (vm.load_source("generated.bp", source), "Node")
    };
    loaded.map_err(|error| Verdict::Refused(error.to_string()))?;
    vm.find_class(class).map_err(|error| Verdict::Refused(error.to_string()))?;
    vm.collect_garbage();
    let before = vm.statistics();
    if cfg!(feature = "jit")
        && tier == Tier::Jit
        && before.compiled_functions() < before.functions.len()
    {
        return Err(Verdict::Differed(format!("not everything was compiled:\n{before}")));
    }

    let mut limits = Limits::default();
    let mut run = Run::default();
    limits.steps = plan.steps;
    limits.call_depth = plan.depth;
    limits.heap_bytes = before.heap_bytes + plan.spare_heap;
    vm.set_limits(limits);
    let upheave =
        |vm: &mut Vm| plan.upheaval.map_or(Ok(()), |it| it.befall(vm, "generated.bp", source));
    let played = play(&mut vm, class, upheave, |vm, outcome| {
        run.steps.push(vm.statistics().steps);
        run.faults.extend(reported.try_iter());
        run.output.extend(output.try_iter());
        match outcome.as_ref().map_err(|error| error.fault().ok_or(error)) {
            Ok(()) => {}
            Err(Ok(fault)) => run.faults.push(fault.clone()),
            Err(Err(error)) => run.output.push(format!("error: {error}")),
        }
    });
    played.map_err(|error| Verdict::Differed(error.to_string()))?;
    run.loops_entered = vm.loops_entered();
    limits.heap_bytes = usize::MAX;
    limits.steps = 5000;
    vm.set_limits(limits);
    check_for_leaks(&mut vm, &before).map_err(Verdict::Differed)?;
    Ok(run)
}

/// Calls each scene twice on a node, with frames between, as separate calls from the host.
fn play(
    vm: &mut Vm,
    class: &str,
    upheave: impl Fn(&mut Vm) -> Result<(), Box<dyn Error>>,
    mut note: impl FnMut(&mut Vm, Result<()>),
) -> Result<(), Box<dyn Error>> {
    let mut home = None;
    for scene in SCENES.iter().chain(&SCENES) {
        if !home.as_ref().is_some_and(|home| vm.is_valid(home)) {
            let created = vm.create(class).map(|node| home = Some(node));
            note(vm, created);
        }
        let Some(node) = &home else { continue };
        for event in [scene, "Show"] {
            let outcome = vm.call_by_name(node, event).map(drop);
            note(vm, outcome);
        }
        let name = vm.name_of(node)?;
        upheave(vm)?;
        home = Some(vm.find_object(&name).and_then(|node| vm.root(node))?);
        for _ in 0..2 {
            let outcome = vm.tick(0.25);
            note(vm, outcome);
        }
    }
    Ok(())
}
