use bpvm::{UClass, ufunction};

#[derive(Clone, Default)]
struct Sound;

#[derive(UClass, Default)]
struct Speaker {
    #[uproperty]
    sound: Sound,
}

#[ufunction]
fn play(_sound: Sound) {}

fn main() {}
