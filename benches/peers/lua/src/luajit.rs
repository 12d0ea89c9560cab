//! The rows in LuaJIT, through mlua.

mod operations;
mod rows;

use bpvm_bench_common::{DELTA, Failure, Measurement, Mover, serve_with_operations, time_frames};
use mlua::{Function, Lua};

fn main() -> Result<(), Failure> {
    // SAFETY: this only adds the FFI, which the programs use on their own arrays and on movers.
    let lua = unsafe { Lua::unsafe_new() };
    serve_with_operations(
        |_, row| if row == "tick" { tick(&lua) } else { rows::measure(&lua, "lua", row) },
        |row| operations::prepare(&lua, row),
    )
}

fn tick(lua: &Lua) -> Result<Measurement, Failure> {
    let tick: Function = rows::boundary(lua, "lua")?.get("tick")?;
    let mut movers = Mover::all();
    let timed = time_frames(|| {
        for mover in &mut movers {
            tick.call::<()>((std::ptr::from_mut(&mut **mover).expose_provenance(), DELTA))?;
        }
        Ok(0.0)
    })?;
    Ok(Measurement { result: movers.iter().map(|mover| mover.digest()).sum(), ..timed })
}
