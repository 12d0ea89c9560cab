//! The `bp` command with the arena's natives: `cargo run -p arena --bin arena-bp -- check scripts/arena`.

// Nothing here names the natives, and an unused crate would not be linked.
use arena as _;

fn main() -> std::process::ExitCode {
    bpvm_cli::main(|| bpvm::Vm::builder().register_all_in("arena"))
}
