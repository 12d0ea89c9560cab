//! The `bp` command with the game's natives: `cargo run --bin bp -- test scripts`.

fn main() -> std::process::ExitCode {
    bpvm_cli::main(game::builder)
}
