//! The `bp` command, with no natives but the library's.

fn main() -> std::process::ExitCode {
    bpvm_cli::main(bpvm::Vm::builder)
}
