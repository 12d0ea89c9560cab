//! Carrying out a command.

use bpvm::Tier;

use crate::arguments::Command;
use crate::session::{Session, Status};

pub fn run(command: Command, session: &Session) -> Result<(), Status> {
    let compiled = |scripts| session.load(session.builder().tier(Tier::Interp), scripts);
    match &command {
        Command::Run(options) => crate::run::run(options, session),
        Command::Check(scripts) => compiled(scripts).map(drop),
        Command::Disasm(scripts) => {
            compiled(scripts).map(|vm| session.console.print(vm.disassemble().trim_end()))
        }
        Command::Editing(command) => crate::editing::run(command, session),
    }
}
