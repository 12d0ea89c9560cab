//! Tells Bevy where the game's assets are, when Cargo runs it.

fn main() {
    println!(
        "cargo::rustc-env=BEVY_ASSET_ROOT={}/../../../tools/template-bevy",
        env!("CARGO_MANIFEST_DIR")
    );
}
