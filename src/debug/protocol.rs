//! The part of the Debug Adapter Protocol that we speak: the requests' arguments, and what we can do.
//!
//! The names are the specification's. Fields that we have no use for are passed over.

use serde::Deserialize;
use serde_json::{Value as Json, json};

/// The filter for faults that no `try` will catch.
pub const FAULTS: &str = "fault";
/// The filter for the others.
pub const CAUGHT_FAULTS: &str = "caught";

pub fn capabilities() -> Json {
    json!({
        "supportsConfigurationDoneRequest": true,
        "supportsFunctionBreakpoints": true,
        "supportsConditionalBreakpoints": true,
        "supportsHitConditionalBreakpoints": true,
        "supportsLogPoints": true,
        "supportsDataBreakpoints": true,
        "supportsEvaluateForHovers": true,
        "supportsSetVariable": true,
        "supportsSetExpression": true,
        "supportsCompletionsRequest": true,
        "completionTriggerCharacters": ["."],
        "supportsExceptionInfoRequest": true,
        "supportsDelayedStackTraceLoading": true,
        "supportsStepBack": true,
        "exceptionBreakpointFilters": [
            { "filter": FAULTS, "label": "Faults", "default": true, "description": "Stop at a fault that no `try` catches. All scripts are interpreted while this is on." },
            { "filter": CAUGHT_FAULTS, "label": "Caught faults", "default": false },
        ],
    })
}

macro_rules! arguments {
    ($($name:ident { $($(#[$option:meta])* $field:ident: $ty:ty),* })*) => {$(
        #[derive(Clone, Default, PartialEq, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            $($(#[$option])* pub $field: $ty),*
        }
    )*};
}

arguments! {
    Initialize { lines_start_at1: Option<bool>, columns_start_at1: Option<bool> }
    Start { #[serde(default)] stop_on_entry: bool, #[serde(default)] no_debug: bool }
    Source { path: Option<String>, source_reference: Option<usize> }
    Terms { condition: Option<String>, hit_condition: Option<String>, log_message: Option<String> }
    SourceBreakpoint { line: u32, column: Option<u32>, #[serde(flatten)] terms: Terms }
    FunctionBreakpoint { name: String, #[serde(flatten)] terms: Terms }
    DataBreakpoint { data_id: String, #[serde(flatten)] terms: Terms }
    SetBreakpoints { source: Source, breakpoints: Option<Vec<SourceBreakpoint>>, lines: Option<Vec<u32>> }
    SetFunctionBreakpoints { breakpoints: Vec<FunctionBreakpoint> }
    SetDataBreakpoints { breakpoints: Vec<DataBreakpoint> }
    SetExceptionBreakpoints { filters: Vec<String> }
    DataBreakpointInfo { name: String, variables_reference: Option<usize>, frame_id: Option<usize> }
    OfThread { thread_id: u64 }
    StackTrace { thread_id: u64, start_frame: Option<usize>, levels: Option<usize> }
    Scopes { frame_id: usize }
    Variables { variables_reference: usize, filter: Option<String>, start: Option<usize>, count: Option<usize> }
    Evaluate { expression: String, frame_id: Option<usize>, context: Option<String> }
    SetVariable { variables_reference: usize, name: String, value: String }
    SetExpression { expression: String, value: String, frame_id: Option<usize> }
    Completions { text: String, column: u32, line: Option<u32>, frame_id: Option<usize> }
}

/// A response's body, or the message of one that has failed.
pub type Outcome<T = Json> = Result<T, String>;

/// A page of a list. No count, or zero, means all the rest.
pub fn page(length: usize, start: Option<usize>, count: Option<usize>) -> std::ops::Range<usize> {
    let start = start.unwrap_or(0).min(length);
    start..start.saturating_add(count.filter(|it| *it > 0).unwrap_or(usize::MAX)).min(length)
}
