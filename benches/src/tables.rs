//! The rows, who runs each, and the tables that they are printed in.

use bpvm_bench_common::{GAME_PROGRAMS, PROGRAMS};

use crate::operations::OPERATIONS;
use crate::runners::Runner::{self, Auto, Interp, Luajit, Luau, LuauNative, Roto, Rust};

pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    pub runners: &'static [Runner],
}

pub struct Table {
    pub title: &'static str,
    pub unit: &'static str,
    pub rows: Vec<Row>,
    /// Whether its ratios are to its first row, and not to each row's first runner.
    pub compares_rows: bool,
}

pub const LANGUAGES: &[Runner] = &[Rust, Auto, Luajit, LuauNative, Interp, Luau];

pub fn all() -> Vec<Table> {
    const CALLERS: &[Runner] = &[Rust, Auto, Roto, Luajit, LuauNative, Interp];
    const TIERS: &[Runner] = &[Auto, Interp];
    const WAITERS: &[Runner] = &[Luajit, Auto, LuauNative, Interp];
    let table = |title, unit, compares_rows, rows: &[(_, _, &'static [Runner])]| Table {
        title,
        unit,
        compares_rows,
        rows: rows.iter().map(|&(name, title, runners)| Row { name, title, runners }).collect(),
    };
    // The state has a table of its own.
    let operations = OPERATIONS.iter().filter(|row| !row.name.starts_with("state_")).map(|row| {
        let runners: &[_] =
            if row.has_lua_twin { &[Auto, Luajit, Interp] } else { &[Auto, Interp] };
        (row.name, row.title, runners)
    });
    vec![
        table(
            "Twelve programs",
            "ms",
            false,
            &PROGRAMS.map(|(name, title, _)| (name, title, LANGUAGES)),
        ),
        table(
            "Six game-like programs",
            "ms",
            false,
            &GAME_PROGRAMS.map(|(name, title, _)| {
                (name, title, &[Luajit, Auto, LuauNative, Interp, Luau][..])
            }),
        ),
        table(
            "Cliff: a delegate",
            "ms",
            true,
            &[
                ("PlainDelegate", "with nothing bound", TIERS),
                ("CliffDelegate", "with an argument bound", TIERS),
            ],
        ),
        table(
            "Cliff: searching an array",
            "ms",
            true,
            &[("PlainContains", "a written loop", TIERS), ("CliffContains", "`Contains`", TIERS)],
        ),
        table(
            "Cliff: searching names",
            "ms",
            true,
            &[
                ("PlainHostList", "in a script's array", TIERS),
                ("CliffHostList", "in a Rust `Vec`", TIERS),
            ],
        ),
        table(
            "Cliff: walking keys and values",
            "ms",
            true,
            &[("PlainMapLoop", "in an array", TIERS), ("CliffMapLoop", "in a map", TIERS)],
        ),
        table(
            "Cliff: passing and changing 150 floats",
            "ms",
            true,
            &[("PlainWideStruct", "as an array", TIERS), ("CliffWideStruct", "as a struct", TIERS)],
        ),
        table(
            "A hot loop that waits for its machine code",
            "ms",
            true,
            &[
                ("hot_loop_0", "alone", &[Auto]),
                ("hot_loop_5000", "behind 5,000 warm functions", &[Auto]),
            ],
        ),
        table(
            "Across the boundary",
            "ns each",
            false,
            &[
                ("typed_call", "Rust calls script `Add`, typed handle", CALLERS),
                (
                    "buffered_call",
                    "Rust calls script `Add`, `process_event`",
                    &[Rust, Auto, Luajit, LuauNative, Interp],
                ),
                ("native_call", "script calls native `Add`", CALLERS),
                ("tick", "`Tick` of 10,000 Rust-defined actors", CALLERS),
            ],
        ),
        table("With a game's types", "ns each", false, &operations.collect::<Vec<_>>()),
        table(
            "Waiting",
            "ns or bytes each",
            false,
            &[
                ("resume", "10,000 events, resumed in each frame", WAITERS),
                ("waiting_bytes", "their memory", WAITERS),
            ],
        ),
        table(
            "A frame",
            "ns",
            true,
            &[
                ("frame_0", "in an empty world", &[Auto]),
                (
                    "frame_100000",
                    "with 100,000 sleeping events and 100,000 actors without `Tick`",
                    &[Auto],
                ),
            ],
        ),
        table(
            "Spawning and destroying an actor",
            "ns",
            true,
            &[
                ("spawn_1000", "among 1,000 others", &[Auto]),
                ("spawn_100000", "among 100,000 others", &[Auto]),
            ],
        ),
        table(
            "The collector",
            "µs",
            true,
            &[
                ("full_collection_100000", "a full collection of 100,000 live objects", &[Auto]),
                ("longest_slice_100000", "the longest slice among 100,000", &[Auto]),
                ("longest_slice_1000000", "the longest slice among 1,000,000", &[Auto]),
            ],
        ),
        table(
            "Compiling to bytecode",
            "ms",
            false,
            &[
                ("compile_10000", "10,000 lines", &[Luau, Interp]),
                ("compile_100000", "100,000 lines", &[Luau, Interp]),
            ],
        ),
        table(
            "Tiering up",
            "µs",
            false,
            &[
                ("longest_frame", "the longest frame while 200 `Tick`s turn hot", &[Interp, Auto]),
                ("compile_all", "Cranelift's time for them, on its own thread", &[Auto]),
            ],
        ),
        table(
            "State",
            "ms",
            false,
            &[
                ("rollback_1000", "a snapshot and a restore of 1,000 waiting actors", &[Auto]),
                ("rollback_10000", "the same for 10,000", &[Auto]),
                ("state_hash_1000", "the state hash of 1,000", &[Auto]),
                ("reload_10000", "reloading 10,000 lines with 10,000 objects", &[Auto]),
            ],
        ),
        table("Start-up", "ms", false, &[("start_up", "`bp run` on one line", &[Auto])]),
    ]
}
