//! What a script's comments say must happen.
//!
//! ```text
//! // expect: TEXT           the next line of output
//! // expect fault: KIND     a fault, reported or fatal, whose innermost place is this line
//! // expect error: WORD     a compile error on this line whose message or hint holds WORD
//! // expect warning: WORD   the same for a warning
//! // limit steps: N         also `depth` and `heap`
//! // frame rate: N          instead of 60
//! // no stress: WHY         too slow, or able to tell, when the collector runs all the time
//! // clients: N             run it on a server with so many; expected lines begin with `[server]` or `[client 1]`
//! // no loss: WHY           able to tell when the network is bad
//! ```

use bpvm::Limits;

#[derive(Default)]
pub struct Expectations {
    pub output: Vec<String>,
    /// Each with its line.
    pub faults: Vec<(u32, String)>,
    pub diagnostics: Vec<(u32, &'static str, String)>,
    pub limits: Limits,
    pub frame_rate: f64,
    pub avoids_stress: bool,
    pub clients: usize,
    #[cfg_attr(not(feature = "udp"), allow(dead_code))]
    pub avoids_loss: bool,
}

impl Expectations {
    pub fn read(source: &str) -> Result<Self, String> {
        let mut found = Self { frame_rate: 60.0, ..Self::default() };
        for (line, text) in (1..).zip(source.lines()) {
            let starts = [
                "// expect",
                "// limit ",
                "// frame rate",
                "// no stress",
                "// clients:",
                "// no loss",
            ];
            let Some(start) = starts.iter().find_map(|start| text.find(start)) else { continue };
            let (kind, rest) =
                text[start + 3..].split_once(':').ok_or(format!("line {line} lacks its `:`"))?;
            let rest = rest.strip_prefix(' ').unwrap_or(rest).to_owned();
            let number = || rest.parse::<u32>().map_err(|error| format!("line {line}: {error}"));
            match kind {
                "expect" => found.output.push(rest),
                "expect fault" => found.faults.push((line, rest)),
                "expect error" => found.diagnostics.push((line, "error", rest)),
                "expect warning" => found.diagnostics.push((line, "warning", rest)),
                "limit steps" => found.limits.steps = number()?.into(),
                "limit depth" => found.limits.call_depth = number()?,
                "limit heap" => found.limits.heap_bytes = number()? as usize,
                "frame rate" => found.frame_rate = number()?.into(),
                "no stress" => found.avoids_stress = true,
                "clients" => found.clients = number()? as usize,
                "no loss" => found.avoids_loss = true,
                other => return Err(format!("line {line}: `{other}` means nothing")),
            }
        }
        if found.output.is_empty() && found.faults.is_empty() && found.diagnostics.is_empty() {
            return Err("the script expects nothing".to_owned());
        }
        Ok(found)
    }
}
