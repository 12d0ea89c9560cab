//! The rows in Luau, through mlua: interpreted, or as native code.

mod rows;

use bpvm_bench_common::{
    ACTORS, DELTA, Failure, Measurement, Mover, lines_to_compile, milliseconds, read_program,
    repeat_unit, serve, time_frames,
};
use mlua::chunk::Compiler;
use mlua::{Function, Lua, UserData, UserDataFields};

fn main() -> Result<(), Failure> {
    serve(|runner, row| {
        let lua = Lua::new();
        let is_native = runner == "luau_native";
        let compiler =
            Compiler::new().set_optimization_level(2).set_type_info_level(is_native.into());
        if let Some(lines) = lines_to_compile(row) {
            let source = repeat_unit(&read_program("luau", "unit")?, lines);
            return milliseconds(|| {
                Ok(compiler.compile(&source).map(|_| source.lines().count() as f64)?)
            });
        }
        lua.set_compiler(compiler);
        lua.enable_jit(is_native);
        lua.sandbox(true)?;
        if row == "tick" { tick(&lua) } else { rows::measure(&lua, "luau", row) }
    })
}

struct Fields(Mover);

impl UserData for Fields {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        macro_rules! expose {
            ($($name:ident)*) => {$(
                fields.add_field_method_get(stringify!($name), |_, this| Ok(this.0.$name));
                fields.add_field_method_set(stringify!($name), |_, this, value| {
                    this.0.$name = value;
                    Ok(())
                });
            )*};
        }
        expose!(x y speed_x speed_y drag weight frames);
    }
}

fn tick(lua: &Lua) -> Result<Measurement, Failure> {
    let tick: Function = rows::boundary(lua, "luau")?.get("tick")?;
    let movers = (0..ACTORS).map(|number| lua.create_userdata(Fields(Mover::numbered(number))));
    let movers = movers.collect::<Result<Vec<_>, _>>()?;
    let timed = time_frames(|| {
        Ok(movers.iter().try_for_each(|it| tick.call((it, DELTA))).map(|()| 0.0)?)
    })?;
    let digests = movers.iter().map(|mover| mover.borrow::<Fields>().map(|it| it.0.digest()));
    Ok(Measurement { result: digests.sum::<Result<_, _>>()?, ..timed })
}
