//! Adding up calls and time, for each function and for each path of calls.
//!
//! Calls are merged by path as they end, so the memory that a profile takes does not grow with its
//! length.

use std::cmp::Reverse;
use std::time::Duration;

use foldhash::HashMap;

use super::report::{CallPath, FunctionProfile, Profile};

/// Scripts decide how many paths there are. Calls on later ones count as their callers' own time in the tree.
const MOST_PATHS: usize = 100_000;

pub(crate) struct Profiler {
    began: bpvm_platform::Instant,
    /// By name and file, so that a function keeps its figures when scripts are loaded again.
    indices: HashMap<(String, Option<String>), u32>,
    /// Each with how many of its calls are under way.
    functions: Vec<(FunctionProfile, u32)>,
    /// The first stands for the host. A path comes after its caller's.
    paths: Vec<CallPath>,
    /// By the caller's path and the function.
    callees: HashMap<(usize, usize), usize>,
    /// The innermost call's path, unless there was no room for it.
    path: Option<usize>,
    /// How long the innermost call's callees have taken so far.
    in_callees: Duration,
}

/// A call that is under way, with what it has put aside of its caller's.
pub(super) struct Call {
    function: usize,
    callers_path: Option<usize>,
    in_callers_callees: Duration,
    began: bpvm_platform::Instant,
}

impl Profiler {
    pub(crate) fn new() -> Self {
        Self {
            began: bpvm_platform::Instant::now(),
            indices: HashMap::default(),
            functions: Vec::new(),
            paths: vec![CallPath::default()],
            callees: HashMap::default(),
            path: Some(0),
            in_callees: Duration::ZERO,
        }
    }

    pub(super) fn index_of(&mut self, name: String, file: Option<String>) -> u32 {
        *self.indices.entry((name, file)).or_insert_with_key(|(name, file)| {
            self.functions.push((FunctionProfile::new(name.clone(), file.clone()), 0));
            self.functions.len() as u32 - 1
        })
    }

    pub(super) fn count(&mut self, function: usize) {
        self.functions[function].0.calls += 1;
    }

    pub(super) fn begin(&mut self, function: usize, is_call: bool) -> Call {
        let (figures, under_way) = &mut self.functions[function];
        figures.calls += u64::from(is_call);
        *under_way += 1;
        let callers_path = self.path;
        self.path = callers_path.and_then(|caller| self.path_from(caller, function));
        let in_callers_callees = std::mem::take(&mut self.in_callees);
        Call { function, callers_path, in_callers_callees, began: bpvm_platform::Instant::now() }
    }

    fn path_from(&mut self, caller: usize, function: usize) -> Option<usize> {
        let known = self.callees.get(&(caller, function)).copied();
        let next = self.paths.len();
        if known.is_some() || next == MOST_PATHS {
            return known;
        }
        self.paths.push(CallPath { function, ..CallPath::default() });
        self.paths[caller].callees.push(next);
        self.callees.insert((caller, function), next);
        Some(next)
    }

    pub(super) fn end(&mut self, call: Call) {
        let elapsed = call.began.elapsed();
        let (figures, under_way) = &mut self.functions[call.function];
        figures.own_time += elapsed.saturating_sub(self.in_callees);
        *under_way -= 1;
        // A recursive call's time is in the outermost one's already.
        if *under_way == 0 {
            figures.total_time += elapsed;
        }
        if let Some(path) = self.path {
            self.paths[path].time += elapsed;
        }
        self.path = call.callers_path;
        self.in_callees = call.in_callers_callees + elapsed;
    }

    pub(crate) fn profile(&self) -> Profile {
        let all: Vec<_> = self.functions.iter().map(|(figures, _)| figures.clone()).collect();
        let mut is_listed: Vec<_> =
            all.iter().map(|it| it.calls > 0 || !it.total_time.is_zero()).collect();
        for path in &self.paths[1..] {
            is_listed[path.function] = true;
        }
        let mut order: Vec<_> = (0..all.len()).filter(|index| is_listed[*index]).collect();
        order.sort_by_key(|index| Reverse(all[*index].own_time));
        let mut positions = vec![0; all.len()];
        for (position, index) in order.iter().enumerate() {
            positions[*index] = position;
        }
        let mut paths = self.paths.clone();
        for path in &mut paths[1..] {
            path.function = positions[path.function];
        }
        let functions = order.into_iter().map(|index| all[index].clone()).collect();
        Profile { functions, duration: self.began.elapsed(), paths }
    }
}
