//! Any bytecode that the verifier accepts runs without a crash. The input chooses the changes.
#![no_main]

#[path = "../../tests/verifier/mutation.rs"]
mod mutation;

const SUBJECT: &str = include_str!("../../tests/state/fixtures/world.bp");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let pairs = bytes.as_chunks().0.iter();
    let mut numbers = pairs.map(|pair| usize::from(u16::from_le_bytes(*pair)));
    mutation::try_mutant(SUBJECT, &mut |count| numbers.next().unwrap_or(0) % count);
});
