//! Reading lines at a terminal, with editing, history and completion.
//!
//! It is apart from the commands, since a pipe needs none of it.

use std::cell::RefCell;

use bpvm::Console;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::DefaultHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper};

use super::{COMMANDS, Repl};

/// Gives each line to `take`, until that gives false or the input ends.
pub fn read_lines(
    repl: &RefCell<Repl>,
    mut take: impl FnMut(&str) -> bool,
) -> rustyline::Result<()> {
    let config =
        Config::builder().auto_add_history(true).completion_type(CompletionType::List).build();
    let mut editor = Editor::<_, DefaultHistory>::with_config(config)?;
    editor.set_helper(Some(Assistant(repl)));
    loop {
        match editor.readline("bp> ") {
            Ok(line) if !take(&line) => return Ok(()),
            Ok(_) | Err(ReadlineError::Interrupted) => {}
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

struct Assistant<'a>(&'a RefCell<Repl>);

impl Completer for Assistant<'_> {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        position: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = &line[..position];
        if typed.starts_with(':') && !typed.contains(' ') {
            let commands = COMMANDS.iter().filter_map(|(usage, _)| usage.split(' ').next());
            return Ok((
                0,
                commands.filter(|it| it.starts_with(typed)).map(String::from).collect(),
            ));
        }
        let Repl { vm, console } = &mut *self.0.borrow_mut();
        Ok(console.complete(vm, typed))
    }
}

impl Validator for Assistant<'_> {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        Ok(if Console::is_unfinished(context.input()) {
            ValidationResult::Incomplete
        } else {
            ValidationResult::Valid(None)
        })
    }
}

impl Hinter for Assistant<'_> {
    type Hint = String;
}

impl Highlighter for Assistant<'_> {}

impl Helper for Assistant<'_> {}
