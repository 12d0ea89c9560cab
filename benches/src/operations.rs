//! The operations that are both timed and counted, with their budgets of instructions.

pub struct OperationRow {
    pub name: &'static str,
    pub title: &'static str,
    /// The most instructions that one may take in the tier `jit`, with its loop and its body.
    pub budget: u64,
    /// How many thousands the shorter run makes: enough to drown what loading varies by.
    pub thousands: usize,
    pub has_lua_twin: bool,
}

macro_rules! operations {
    (@twin) => { false };
    (@twin lua) => { true };
    ($($name:ident: $budget:literal, $thousands:literal, $title:literal $(, $lua:ident)?;)*) => {
        &[$(OperationRow {
            name: stringify!($name),
            title: $title,
            budget: $budget,
            thousands: $thousands,
            has_lua_twin: operations!(@twin $($lua)?),
        }),*]
    };
}

pub const OPERATIONS: &[OperationRow] = operations! {
    call_ints: 60, 500, "typed call, `(int, int) -> int`", lua;
    call_method: 130, 500, "typed method call, `(f32, Obj<Actor>, Vec3) -> bool`", lua;
    call_text: 200, 500, "typed method call, `(&str) -> int`", lua;
    call_struct: 130, 500, "typed method call, a struct with an enum `-> Vec3`";
    call_name: 230, 500, "typed method call, `(Name) -> bool`";
    call_slice: 210, 500, "typed method call, `(&[f32]) -> f32`, of four";
    call_text_result: 310, 500, "typed method call, `() -> String`";
    call_ref: 140, 500, "typed method call with a `ref` and an `out`";
    call_event: 130, 500, "a generated event, `(f32, Obj<Actor>, Vec3)`";
    call_delegate: 160, 500, "a delegate, `(f32, Obj<Actor>)`";
    call_broadcast: 170, 500, "a broadcast of those to one listener";
    call_by_name: 450, 200, "`process_event` of `(f32, Obj<Actor>, Vec3) -> bool`, set by name", lua;
    call_by_position: 200, 200, "the same, set by position", lua;
    call_text_by_position: 400, 200, "`process_event` of `(&str) -> int`";
    call_slice_by_position: 380, 200, "`process_event` of `(&[f32]) -> f32`";
    call_ref_by_position: 300, 200, "`process_event` with a `ref` and an `out`";
    native_method: 50, 500, "script calls a `&mut self` native, `(Vec3) -> f32`", lua;
    native_runtime: 90, 500, "a native that takes `&mut Runtime` and `Obj<Self>`", lua;
    native_context: 30, 500, "a native with a `#[context]`", lua;
    native_contexts: 45, 500, "one with two, of which one holds borrows";
    native_closure: 30, 500, "a closure that has captured a number";
    native_values: 600, 200, "a native whose signature is data, `(int) -> int`";
    native_foreign: 60, 500, "a native that takes and gives an `Option` of an opaque handle";
    native_property: 100, 500, "`Target.Vitals.Current -= 4` on such a handle: a getter and a setter, with a context";
    native_text: 40, 500, "a native that takes `&str`", lua;
    native_struct: 90, 500, "a native that takes a struct with an enum, and gives a `Vec3`";
    native_object: 90, 500, "a native that takes and gives an object";
    native_name: 100, 500, "a native that takes a `Name`";
    native_slice: 120, 500, "a native that takes `&[f32]`, of four";
    native_out: 50, 500, "a native with an `out Vec3`";
    native_text_result: 200, 500, "a native that gives `&str`";
    native_slice_result: 300, 500, "a native that gives `&[f32]`, of four";
    world_tick: 90, 500, "`Tick` of `Location += Velocity * DeltaSeconds`, two classes in turn", lua;
    world_delay: 500, 200, "waking from `await Delay(…)` in a loop";
    world_mixed_delay: 640, 200, "the same, where each actor has another delay";
    world_next_frame: 500, 200, "waking from `await NextFrame()` in a loop";
    world_spawn: 2000, 50, "`spawn(\"Name\")` and `destroy` of an actor that ticks";
    state_snapshot: 1278, 200, "`snapshot`, for each waiting actor";
    state_hash: 2821, 200, "`state_hash`, for each";
    state_restore: 2477, 200, "`restore`, for each";
};
