//! Carries out a command.
//!
//! Those that take only a few lines are here, and the others have modules of their own.

use bpvm::Tier;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::arguments::{Arguments, Command};
use crate::session::{Session, Status};

pub fn run(command: Command, session: &Session) -> Result<(), Status> {
    let builder = || session.builder().tier(Tier::Interp);
    match &command {
        Command::Run(options) => crate::run::run(options, session),
        Command::Check(options) => crate::check::run(options, session),
        Command::Test(options) => crate::testing::run(options, session),
        Command::Repl(options) => crate::repl::run(options, session),
        Command::Debug => Err(session.refuse("a debugger cannot launch another")),
        Command::Doc(options) => crate::doc::run(options, session),
        Command::Disasm { scripts, optimised } => {
            let mut vm = session.load(builder(), scripts)?;
            let listing = if *optimised {
                vm.disassemble_optimised().map_err(|error| session.refuse(error))?
            } else {
                vm.disassemble()
            };
            session.deliver(None, &listing)
        }
        Command::New(options) => crate::new::run(options, session),
        Command::Declare { output } => {
            let text = session.build(builder())?.export_declarations();
            // Or the wrong `bp` would empty a game's file.
            if text.lines().all(|line| line.starts_with("//")) {
                return Err(session
                    .refuse("this `bp` has no game's natives to declare: run the game's own"));
            }
            session.deliver(output.as_deref(), &text)
        }
        Command::Completions { shell } => session.deliver(None, &completions(*shell)),
        Command::Editing(command) => crate::editing::run(command, session),
    }
}

fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "bp", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use crate::arguments::Arguments;
    use crate::console::Console;
    use crate::session::Session;

    #[test]
    fn tests_leave_the_games_own_saves_alone() {
        let folder = tempfile::tempdir().unwrap();
        let script = folder.path().join("a.bp");
        let saves = folder.path().join("saves");
        let test = r#"test "t" { Assert(!DoesSaveGameExist("a") && SaveGameToSlot(new SaveGame(), "a")); }"#;
        std::fs::write(&script, test.repeat(2)).unwrap();
        let store = bpvm::FolderStore::new(&saves);
        let host =
            crate::game::Host::with_natives(move || bpvm::Vm::builder().save_store(store.clone()));
        let command = Arguments::parse_from(["bp", "test", script.to_str().unwrap()]).command;
        assert!(
            super::run(command, &Session { console: Console::new(false), host, debugging: None })
                .is_ok()
        );
        assert!(!saves.exists());
    }
}
