//! The rows in LuaJIT, through mlua.

use mlua::{Function, Lua, Result, Table};

use crate::work::{
    CALLS, DELTA, FIB, FRAMES, MOVERS, Mover, Runner, SIEVE_LIMIT, Work, add, sum_with,
};

pub struct LuaJit {
    lua: Lua,
    work: Table,
    movers: Vec<Box<Mover>>,
}

impl LuaJit {
    pub fn new() -> Result<Self> {
        // SAFETY: this only adds the FFI, which the program uses on its own array and on movers.
        let lua = unsafe { Lua::unsafe_new() };
        let work = lua.load(include_str!("../programs/work.lua")).eval()?;
        Ok(Self {
            lua,
            work,
            movers: (0..MOVERS).map(|number| Box::new(Mover::numbered(number))).collect(),
        })
    }

    fn try_run(&mut self, work: Work) -> Result<i64> {
        let function = |name| self.work.get::<Function>(name);
        match work {
            Work::Fib => function("fib")?.call(FIB),
            Work::Sieve => function("sieve")?.call(SIEVE_LIMIT),
            Work::NativeCall => function("call_native")?
                .call((self.lua.create_function(|_, (a, b)| Ok(add(a, b)))?, CALLS)),
            // mlua has one way to call a function, which stands in both rows.
            Work::TypedCall | Work::BufferedCall => {
                let add = function("add")?;
                Ok(sum_with(|a, b| add.call((a, b)).expect("the call works")))
            }
            Work::Tick => {
                let tick = function("tick")?;
                for _ in 0..FRAMES {
                    for mover in &mut self.movers {
                        let address = std::ptr::from_mut(&mut **mover).expose_provenance();
                        tick.call::<()>((address, DELTA))?;
                    }
                }
                Ok(0)
            }
        }
    }
}

impl Runner for LuaJit {
    fn run(&mut self, work: Work) -> i64 {
        self.try_run(work).expect("the script works")
    }

    fn movers(&mut self) -> u64 {
        Mover::digest(self.movers.iter().map(Box::as_ref))
    }
}
