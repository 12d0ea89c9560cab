//! The rows that are the same in both Luas.

use bpvm_bench_common::{
    ACTORS, CALLS, Failure, Measurement, milliseconds, nanoseconds_each, program_size,
    read_program, time_calls, time_frames, unknown_row,
};
use mlua::{Function, Lua, Table};

pub fn boundary(lua: &Lua, language: &str) -> Result<Table, Failure> {
    Ok(lua.load(read_program(language, "boundary")?).eval()?)
}

pub fn measure(lua: &Lua, language: &str, row: &str) -> Result<Measurement, Failure> {
    if let Some(size) = program_size(row) {
        let source = read_program(language, row)?;
        return milliseconds(|| Ok(lua.load(source).eval::<Function>()?.call(size)?));
    }
    let work = boundary(lua, language)?;
    let function = |name| work.get::<Function>(name);
    let used_memory = || lua.gc_collect().map(|()| lua.used_memory() as f64);
    match row {
        // mlua has one way to call a function, which stands in both rows.
        "typed_call" | "buffered_call" => {
            let add = function("add")?;
            time_calls(|a, b| add.call((a, b)))
        }
        "native_call" => {
            let run = function("call_native")?;
            let add = lua.create_function(|_, (a, b): (i64, i64)| Ok(a + b))?;
            nanoseconds_each(CALLS as usize, || Ok(run.call((&add, CALLS))?))
        }
        "resume" => {
            let resume = function("resume_events")?;
            function("start_events")?.call::<()>(ACTORS)?;
            time_frames(|| Ok(resume.call(())?))
        }
        "waiting_bytes" => {
            let before = used_memory()?;
            function("start_events")?.call::<()>(ACTORS)?;
            let result = function("resume_events")?.call(())?;
            Ok(Measurement { figure: (used_memory()? - before) / ACTORS as f64, result })
        }
        _ => unknown_row(row),
    }
}
