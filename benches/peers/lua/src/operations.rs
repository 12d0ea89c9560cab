//! The operations that have twins through mlua.

use bpvm_bench_common::{CROWD, DELTA, Failure, Operation, read_program, repeated};
use mlua::{BorrowedStr, Function, Lua, Table, UserData, UserDataFields, UserDataMethods};

#[derive(Default)]
struct Body {
    location: [f64; 3],
    velocity: [f32; 3],
    health: f32,
}

struct Rules {
    bonus: i64,
}

impl UserData for Body {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("health", |_, this| Ok(this.health));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method_mut("push", |_, this, (x, y, z): (f32, f32, f32)| {
            this.velocity = [this.velocity[0] + x, this.velocity[1] + y, this.velocity[2] + z];
            Ok(this.velocity[0])
        });
        methods.add_method_mut("heal", |_, this, ()| {
            this.health += 1.0;
            Ok(())
        });
        methods.add_method_mut("advance", |_, this, delta: f64| {
            for (place, speed) in this.location.iter_mut().zip(this.velocity) {
                *place += f64::from(speed) * delta;
            }
            Ok(())
        });
    }
}

/// Sets a row up. `None` if it is not one of these.
pub fn prepare(lua: &Lua, row: &str) -> Result<Option<Operation>, Failure> {
    let work: Table = lua.load(read_program("lua", "operations")?).eval()?;
    let function = |name| work.get::<Function>(name);
    let body = lua.create_userdata(Body::default())?;
    let operation = match row {
        "call_ints" => {
            let sum = function("sum")?;
            repeated(move |number| sum.call::<i64>((number, 1)))
        }
        // mlua has one way to call a function, which stands in all three rows.
        "call_method" | "call_by_name" | "call_by_position" => {
            let hit = function("take_hit")?;
            let source = lua.create_userdata(Body::default())?;
            repeated(move |_| hit.call::<bool>((&body, 2.0, &source, 1.0, 0.5, 3.0)))
        }
        "call_text" => {
            let hear = function("hear")?;
            repeated(move |_| hear.call::<i64>((&body, "halt, who goes there")))
        }
        "native_method" | "native_runtime" | "native_context" | "native_text" => {
            let run = function(&row["native_".len()..])?;
            let natives = natives(lua)?;
            Box::new(move |count| Ok(run.call((&body, count, &natives))?))
        }
        "world_tick" => frames(lua, function("tick")?)?,
        _ => return Ok(None),
    };
    Ok(Some(operation))
}

fn natives(lua: &Lua) -> mlua::Result<Table> {
    lua.set_app_data(Rules { bonus: 3 });
    let with_bonus = lua.create_function(|lua, score: i64| {
        Ok(lua.app_data_ref::<Rules>().map(|rules| score + rules.bonus))
    })?;
    let bytes = lua.create_function(|_, line: BorrowedStr| Ok(line.len()))?;
    lua.create_table_from([("with_bonus", with_bonus), ("bytes", bytes)])
}

fn frames(lua: &Lua, tick: Function) -> Result<Operation, Failure> {
    let body = || Body { velocity: [0.0, 1.0, 2.0], ..Body::default() };
    let bodies = (0..CROWD).map(|_| lua.create_userdata(body()));
    let bodies = bodies.collect::<Result<Vec<_>, _>>()?;
    Ok(Box::new(move |count| {
        for body in bodies.iter().cycle().take(count) {
            tick.call::<()>((body, DELTA))?;
        }
        Ok(bodies[CROWD - 1].borrow::<Body>()?.location[1])
    }))
}
