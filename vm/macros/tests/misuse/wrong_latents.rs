use bpvm::{Latent, ufunction};

#[ufunction]
fn gives_twice(_done: Latent<i32>) -> i32 {
    1
}

#[ufunction]
fn writes_back(count: &mut i32, done: Latent) {}

#[ufunction(pure)]
fn claims_to_be_pure(done: Latent) {}

#[ufunction(on_cancel = drop)]
fn never_waits() {}

fn main() {}
