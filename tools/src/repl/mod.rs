//! `bp repl`, which runs lines of script in a world with the scripts.
//!
//! The lines are the library's `Console`. This adds the commands that begin with a colon, and `prompt` reads the lines.

mod prompt;

use std::cell::RefCell;
use std::io::{self, BufRead, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bpvm::{Console, Contexts, Error, ErrorKind, Gameplay, Value, Vm};
use clap::Args;

use crate::scripts::{Extras, Scripts};
use crate::session::{Session, Status};
use crate::world::World;

const COMMANDS: [(&str, &str); 7] = [
    (":frames [N]", "run one frame, or N"),
    (":main", "call `Main`, up to its first wait"),
    (":self [OBJECT]", "use an object's members without naming it, or stop doing so"),
    (":objects [CLASS]", "list the objects"),
    (":reload", "read the scripts, mods and config files again"),
    (":help", "list these commands"),
    (":quit", "leave, as Ctrl-D does"),
];

#[derive(Args)]
pub struct Options {
    /// Script files, .bpi files, and folders of them; with none, only the library and the natives that are linked in
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    extras: Extras,
    /// Begin with a state that `bp run --save-state` has written
    #[arg(long, value_name = "FILE")]
    load_state: Option<PathBuf>,
    /// Load that state although the scripts have changed, by the rules of a reload
    #[arg(long, requires = "load_state")]
    migrate: bool,
    #[command(flatten)]
    world: World,
}

/// What both the lines and their completion use.
struct Repl {
    vm: Vm,
    console: Console,
}

pub fn run(options: &Options, session: &Session) -> Result<(), Status> {
    let scripts = Scripts { paths: options.paths.clone(), extras: options.extras.clone() };
    let has_failed = Arc::new(AtomicBool::new(false));
    let output = session.console.clone();
    let faults = session.console.clone();
    let reported = has_failed.clone();
    let builder =
        options.world.apply(session.builder()).on_output(move |line| output.write(line)).on_fault(
            move |fault| {
                reported.store(true, Ordering::Relaxed);
                faults.say(format_args!("fault: {fault}"));
            },
        );
    let mut vm = session.load(builder, &scripts)?;
    if let Some(path) = options.load_state.as_ref().filter(|_| !options.migrate) {
        vm.load_state(path).map_err(|error| session.refuse(error))?;
    }
    let repl = RefCell::new(Repl { vm, console: Console::new() });
    let is_terminal = io::stdin().is_terminal();
    if is_terminal {
        // The prompt takes Ctrl-C itself, so this is heard only while a line runs.
        let interrupt = repl.borrow().vm.interrupt_handle();
        ctrlc::set_handler(move || interrupt.interrupt()).map_err(|error| session.refuse(error))?;
    }
    session.in_new_world(|contexts| {
        if let Some(path) = options.load_state.as_ref().filter(|_| options.migrate) {
            let report = repl.borrow_mut().vm.lending(contexts).migrate_state(path);
            session.console.say(report.map_err(|error| session.refuse(error))?);
        }
        // Gives whether to go on.
        let take = |line: &str| {
            if line.trim() == ":quit" {
                return false;
            }
            if let Err(error) = repl.borrow_mut().run(line, contexts, options, &scripts, session) {
                has_failed.store(true, Ordering::Relaxed);
                match error.fault() {
                    Some(fault) => session.console.say(format_args!("fault: {fault}")),
                    None if error.message().starts_with("error: ") => session.console.say(error),
                    None => session.console.say(format_args!("error: {error}")),
                }
            }
            session.console.flush();
            true
        };
        let outcome = if is_terminal {
            prompt::read_lines(&repl, take).map_err(io::Error::other)
        } else {
            read_pipe(take)
        };
        outcome.map_err(|error| session.refuse(format_args!("cannot read the input: {error}")))
    })?;
    if !is_terminal && has_failed.load(Ordering::Relaxed) { Err(Status::Fault) } else { Ok(()) }
}

fn read_pipe(mut take: impl FnMut(&str) -> bool) -> io::Result<()> {
    let mut text = String::new();
    for line in io::stdin().lock().lines() {
        text += &line?;
        if Console::is_unfinished(&text) {
            text.push('\n');
        } else if !take(&std::mem::take(&mut text)) {
            return Ok(());
        }
    }
    take(&text);
    Ok(())
}

impl Repl {
    fn run(
        &mut self,
        line: &str,
        contexts: &mut Contexts<'_>,
        options: &Options,
        scripts: &Scripts,
        session: &Session,
    ) -> bpvm::Result<()> {
        let Self { vm, console } = self;
        let refuse = |message: String| Error::new(ErrorKind::NotFound, message);
        let line = line.trim_start_matches('\u{FEFF}');
        let (command, argument) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        match (command, argument.trim()) {
            ("", _) => {}
            (":frames" | ":frame", count) => {
                let parsed = if count.is_empty() { Ok(1) } else { count.parse::<u64>() };
                for _ in
                    0..parsed.map_err(|_| refuse(format!("`{count}` is no number of frames")))?
                {
                    if vm.has_quit()? {
                        return Err(refuse(
                            "the game has quit, and frames do nothing any more".to_owned(),
                        ));
                    }
                    vm.with_contexts(contexts, |it| {
                        (session.host.frame)(it, options.world.frame_seconds())
                    })?;
                }
            }
            // Not as the game's `Main`, whose end would be that of all frames.
            (":main", "") => drop(vm.with_contexts(contexts, |it| {
                let main = it.find_function("Main")?;
                it.start(None, &main, &mut main.params())
            })?),
            (":self", "") => console.set_self(None),
            (":self", object) => {
                match vm.lending(contexts).eval_in(console, object)?.map(|it| it.value) {
                    Some(Value::Object(object)) => console.set_self(Some(object)),
                    _ => return Err(refuse(format!("`{object}` is no object"))),
                }
            }
            (":objects", class) => {
                for object in vm.objects_of(if class.is_empty() { "Object" } else { class })? {
                    if !vm.class_of(object)?.flags().contains(bpvm::ClassFlags::HIDDEN) {
                        session.console.print(&vm.name_of(object)?);
                    }
                }
            }
            (":reload", "") => {
                session.console.say(vm.lending(contexts).apply(&scripts.read(session)?)?)
            }
            (":help", _) => {
                for (usage, meaning) in COMMANDS {
                    session.console.print(&format!("{usage:18}{meaning}"));
                }
            }
            _ if command.starts_with(':') => {
                return Err(refuse(format!("`{}` is no command: `:help` lists them", line.trim())));
            }
            _ => {
                if let Some(answer) = vm.lending(contexts).eval_in(console, line)? {
                    session.console.print(&answer.text);
                }
            }
        }
        Ok(())
    }
}
