use std::sync::Mutex;

use bpvm::ufunction;

static KEPT: Mutex<&str> = Mutex::new("");

#[ufunction]
fn keep(text: &'static str) {
    *KEPT.lock().unwrap() = text;
}

type Forever = &'static str;

#[ufunction]
fn keep_by_alias(text: Forever) {
    *KEPT.lock().unwrap() = text;
}

fn main() {}
