//! The rows in bpvm, with its default limits on.

use bpvm::{Result, Root, Tier, Vm};

use crate::work::{
    CALLS, DELTA, FIB, FRAMES, MOVERS, Mover, Runner, SIEVE_LIMIT, Work, add, sum_with,
};

pub struct Bpvm {
    vm: Vm,
    movers: Vec<Root<Mover>>,
}

impl Bpvm {
    pub fn new(tier: Tier) -> Result<Self> {
        let mut vm = Vm::builder().tier(tier).register::<add>().register::<Mover>().build()?;
        vm.load_source("work.bp", include_str!("../programs/work.bp"))?;
        let create = |number| {
            let created = vm.create("Drifter")?;
            let mover = vm.cast::<Mover>(&created)?;
            *vm.get_mut(mover)? = Mover::numbered(number);
            vm.root(mover)
        };
        let movers = (0..MOVERS).map(create).collect::<Result<_>>()?;
        Ok(Self { vm, movers })
    }

    fn try_run(&mut self, work: Work) -> Result<i64> {
        let vm = &mut self.vm;
        let mut call = |name, argument| {
            vm.find_function(name)?.typed::<(i64,), i64>()?.call(vm, None, (argument,))
        };
        match work {
            Work::Fib => call("Fib", FIB),
            Work::Sieve => call("Sieve", SIEVE_LIMIT),
            Work::NativeCall => call("CallNative", CALLS),
            Work::TypedCall => {
                let add = vm.find_function("ScriptAdd")?.typed::<(i64, i64), i64>()?;
                Ok(sum_with(|a, b| add.call(vm, None, (a, b)).expect("the call works")))
            }
            Work::BufferedCall => {
                let add = vm.find_function("ScriptAdd")?;
                let mut params = add.params();
                let mut call = |a, b| {
                    vm.process_event(None, &add, params.set_at(0, a)?.set_at(1, b)?)?;
                    params.return_value()
                };
                Ok(sum_with(|a, b| call(a, b).expect("the call works")))
            }
            Work::Tick => {
                let tick =
                    vm.native_class::<Mover>()?.find_function("Tick")?.typed::<(f64,), ()>()?;
                (0..FRAMES).try_for_each(|_| {
                    self.movers.iter().try_for_each(|mover| tick.call(vm, mover, (DELTA,)))
                })?;
                Ok(0)
            }
        }
    }
}

impl Runner for Bpvm {
    fn run(&mut self, work: Work) -> i64 {
        self.try_run(work).expect("the script works")
    }

    fn movers(&mut self) -> u64 {
        Mover::digest(self.movers.iter().map(|mover| self.vm.get(mover).expect("it is rooted")))
    }
}
