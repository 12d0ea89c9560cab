//! The `bp` command with the game's natives and contexts: `cargo run -p towers --bin towers-bp -- repl examples/towers/scripts`.

fn main() -> std::process::ExitCode {
    bpvm_cli::main_for::<towers::Data>()
}
