//! The `bp` command, with no natives but the library's.
//!
//! All of it is in the library, which a game's own command calls in the same way.

fn main() -> std::process::ExitCode {
    bpvm_cli::main(bpvm::Vm::builder)
}
