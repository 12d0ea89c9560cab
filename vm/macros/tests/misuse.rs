//! Misuse of the macros, and of what they promise, is a readable compile error.

#[test]
fn misuse_is_a_compile_error() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
