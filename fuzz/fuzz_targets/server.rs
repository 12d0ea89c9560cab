//! Whatever a server is sent, its frames go on.
#![no_main]

use bpvm_fuzz::network::{Side, feed};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| feed(Side::Server, bytes));
