//! `bp debug`, which an editor starts in order to debug a run or a test.
//!
//! The protocol is the library's. This only turns `launch` into a command line, and carries that out with its frames under the debugger.

use std::cell::{Cell, RefCell};

use bpvm::__tooling::Launch;
use bpvm::{Debugger, Vm};
use clap::{CommandFactory, Parser};
use heck::ToLowerCamelCase;
use serde_json::Value as Json;

use crate::arguments::{Arguments, Command};

/// The debugger of a command that an editor has launched.
pub struct Debugging {
    debugger: RefCell<Debugger>,
    /// It is answered as the first frame begins, since only then is it sure that the scripts load.
    launch: Cell<Option<Launch>>,
    /// `bp run` prints the scripts' output as it comes, and `bp test` only afterwards.
    prints_output: bool,
}

impl Debugging {
    /// Waits for a `launch` that makes sense, and gives its command.
    pub fn launched() -> bpvm::Result<(Self, Command, bpvm::__tooling::Editor)> {
        let mut debugger =
            Debugger::over_pipes(std::io::stdin(), std::io::stdout(), || std::process::exit(0));
        loop {
            let launch = debugger.wait_for_launch()?;
            match command_of(launch.arguments()) {
                Ok(command) => {
                    let editor = launch.editor().clone();
                    let prints_output = matches!(command, Command::Run(_));
                    return Ok((
                        Self {
                            debugger: debugger.into(),
                            launch: Some(launch).into(),
                            prints_output,
                        },
                        command,
                        editor,
                    ));
                }
                Err(reason) => launch.refuse(reason),
            }
        }
    }

    pub fn frame(
        &self,
        vm: &mut Vm,
        seconds: f64,
        play: impl FnMut(&mut Vm, f64) -> bpvm::Result<()>,
    ) -> bpvm::Result<()> {
        let mut debugger = self.debugger.borrow_mut();
        if let Some(launch) = self.launch.take() {
            debugger.accept_launch(launch, vm, self.prints_output);
        }
        debugger.frame(vm, seconds, play)
    }

    /// `errors` is what the command has said, which is the answer if it has never got to a frame.
    pub fn finish(&self, exit_code: u8, errors: String) -> bpvm::Result<()> {
        if let Some(launch) = self.launch.take() {
            launch.refuse(errors);
        }
        self.debugger.borrow_mut().finish(exit_code)
    }
}

/// Each flag is a key in camel case, such as `maxSteps`. Editors add keys of their own, so the others are passed over.
fn command_of(launch: &Json) -> Result<Command, String> {
    if let Some(folder) = launch["cwd"].as_str() {
        std::env::set_current_dir(folder)
            .map_err(|error| format!("cannot go into {folder}: {error}"))?;
    }
    let name = if launch["test"] == true { "test" } else { "run" };
    let mut line = vec!["bp".to_owned(), name.to_owned()];
    let all = Arguments::command();
    // Every editor's configuration has a `name`.
    for flag in all
        .find_subcommand(name)
        .into_iter()
        .flat_map(clap::Command::get_arguments)
        .filter_map(clap::Arg::get_long)
        .filter(|it| *it != "name")
    {
        match launch.get(flag.to_lower_camel_case()).unwrap_or(&launch[flag]) {
            Json::Bool(is_set) => line.extend(is_set.then(|| format!("--{flag}"))),
            value => line.extend(words(value).map(|word| format!("--{flag}={word}"))),
        }
    }
    line.extend(words(&launch["args"]));
    if words(&launch["program"]).next().is_none() {
        return Err("`launch` needs a `program`: a script, or a folder of them".to_owned());
    }
    line.push("--".to_owned());
    line.extend(words(&launch["program"]));
    Arguments::try_parse_from(line).map(|it| it.command).map_err(|error| error.to_string())
}

/// A value, or each of a list's.
fn words(value: &Json) -> impl Iterator<Item = String> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values
        .iter()
        .filter(|it| !it.is_null())
        .map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned))
}
