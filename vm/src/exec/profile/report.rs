//! A finished profile, as a table and as a file.
//!
//! It holds only names and times, so it outlives the VM that it came from.

use std::fmt;
use std::time::Duration;

use serde_json::json;

/// Where scripts spent their time. Prints as a table; a precision, as in `{:.20}`, limits its rows.
#[derive(Clone, Debug)]
pub struct Profile {
    pub(super) functions: Vec<FunctionProfile>,
    pub(super) duration: Duration,
    /// The first stands for the host.
    pub(super) paths: Vec<CallPath>,
}

/// What one script function or native has taken.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionProfile {
    /// `Class.Function`, or a global function's name.
    pub name: String,
    /// The script that it is in; `None` for a native.
    pub file: Option<String>,
    /// How often it was called. Going on after a wait is not a call.
    pub calls: u64,
    /// The time in it, without that in the functions that it called, and without its waits.
    pub own_time: Duration,
    /// The time in it and in the functions that it called.
    pub total_time: Duration,
}

/// All calls of one function through the same callers.
#[derive(Clone, Debug, Default)]
pub(super) struct CallPath {
    pub function: usize,
    pub time: Duration,
    pub callees: Vec<usize>,
}

impl FunctionProfile {
    pub(super) fn new(name: String, file: Option<String>) -> Self {
        Self { name, file, calls: 0, own_time: Duration::ZERO, total_time: Duration::ZERO }
    }
}

impl Profile {
    /// Every function that ran, by own time, the longest first.
    pub fn functions(&self) -> &[FunctionProfile] {
        &self.functions
    }

    /// The time from the profile's start to its end, the host's own included.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// The tree of calls in the JSON format of [speedscope](https://www.speedscope.app). Calls with
    /// the same callers are merged, so it shows where time went, and not when.
    pub fn to_speedscope(&self) -> String {
        let frame = |function: &FunctionProfile| match &function.file {
            Some(file) => json!({ "name": function.name, "file": file }),
            None => json!({ "name": function.name }),
        };
        let mut events = Vec::new();
        let mut now = 0;
        // Not by recursion, since scripts decide the depth. Each path has its callees to come, and its end.
        let mut open = vec![(&self.paths[0], self.paths[0].callees.iter(), 0)];
        while let Some((path, callees, end)) = open.last_mut() {
            if let Some(callee) = callees.next().map(|index| &self.paths[*index]) {
                events.push(json!({ "type": "O", "frame": callee.function, "at": now }));
                open.push((callee, callee.callees.iter(), now + callee.time.as_nanos() as u64));
                continue;
            }
            now = now.max(*end);
            let function = path.function;
            open.pop();
            if !open.is_empty() {
                events.push(json!({ "type": "C", "frame": function, "at": now }));
            }
        }
        let file = json!({
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "exporter": "bpvm",
            "shared": { "frames": self.functions.iter().map(frame).collect::<Vec<_>>() },
            "profiles": [{
                "type": "evented",
                "name": "scripts",
                "unit": "nanoseconds",
                "startValue": 0,
                "endValue": now,
                "events": events,
            }],
        });
        file.to_string()
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let milliseconds = |time: Duration| time.as_secs_f64() * 1000.0;
        let in_scripts: Duration = self.functions.iter().map(|function| function.own_time).sum();
        let (shown, rest) = self
            .functions
            .split_at(self.functions.len().min(formatter.precision().unwrap_or(usize::MAX)));
        writeln!(
            formatter,
            "{:>12} {:>11} {:>6} {:>11}  function",
            "calls", "own ms", "own %", "total ms"
        )?;
        for FunctionProfile { name, file, calls, own_time, total_time } in shown {
            let share = 100.0 * own_time.div_duration_f64(in_scripts.max(Duration::from_nanos(1)));
            let own = milliseconds(*own_time);
            let total = milliseconds(*total_time);
            let place = file.as_deref().unwrap_or("native");
            writeln!(
                formatter,
                "{calls:>12} {own:>11.3} {share:>6.1} {total:>11.3}  {name} ({place})"
            )?;
        }
        if !rest.is_empty() {
            writeln!(formatter, "and {} more", rest.len())?;
        }
        let in_scripts = milliseconds(in_scripts);
        let all = milliseconds(self.duration);
        write!(formatter, "{in_scripts:.3} ms in scripts and their natives, of {all:.3} ms")
    }
}
